"""The kernel explorer's arrays at one step: their values, the threads that access them, and any finding."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np

from explainer.base.tables import preview
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Box, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, LINE, MUTED, ORANGE, PAPER
from explainer.simulator import WARP_SIZE, SourceFinding
from explainer.simulator.debugger import BlockAccess, StepRecorder
from explainer.simulator.labels import VERBS, Label, as_tuple, format_element, format_value

GUTTER, MOST_ARRAYS, HEIGHT, FINDING_HEIGHT = 104, 4, 41, 26
# How far back to look for the element that a thread last accessed.
RECENT_STEPS = 200
# How close an element is to the chosen thread, by who accesses it in this step, and the strength of its colour.
NOBODY, BLOCK, WARP, THREAD = range(4)
STRENGTHS = {BLOCK: 0.22, WARP: 0.65, THREAD: 0.65}
# An unwritten element is paler than the others, so that its hatching shows through in a still picture.
UNWRITTEN_STRENGTH = 0.3
OVERVIEW_PARTS = 128
KEY_SPACING = 40  # A swatch, and a gap that is still clear if the font is wider than measured.
POISON_TEXT = ("uninitialised", "uninit.")
Uses = dict[int, dict[str, list[int]]]
"""For each address and kind of access, the threads that make it."""


class Look(NamedTuple):
    """How an element is drawn, in a row or in a grid."""

    colour: str
    strength: float
    text: Any
    tip: str
    tags: str
    sets: dict[str, Any]
    is_uninitialised: bool
    is_the_threads: bool


class Elements:
    """Draws a row for each array. Of a large array, it knows only the elements that the block accesses.

    `go_to` gives the controls that show one of the finding's labels.
    """

    def __init__(
        self,
        record: StepRecorder,
        step: int,
        thread: int,
        found: tuple[SourceFinding, Label] | None,
        go_to: Callable[[Label], dict[str, Any]],
    ) -> None:
        self.record, self._step, self._thread, self._go_to = record, step, thread, go_to
        self._finding = found[0] if found else None
        self._label = found[1] if found else None
        self._accesses = record.steps[step].accesses
        self._uses: dict[str, Uses] = {}

    def by_importance(self) -> list[str]:
        """Return the finding's array, then those that this step accesses, then shared ones, then recent ones."""
        points = self.record.counter.points
        wanted = [
            self._label and self._label.array,
            *(access.array for access in self._accesses),
            *(name for name, point in points.items() if point.memory.space == "shared"),
            *(access.array for access in self._recent_accesses()),
            *points,
        ]
        return list(dict.fromkeys(name for name in wanted if name in self.record.cells))

    def height(self, count: int) -> float:
        """Return the height of the rows of the `count` most important arrays."""
        names = self.by_importance()[:count]
        return len(names) * HEIGHT + (FINDING_HEIGHT if any(map(self._label_on, names)) else 0)

    def draw(self, sheet: Sheet, cell: Box, columns: int, count: int) -> float:
        """Draw the `count` most important arrays, in the order of their first use. Return where they end."""
        kept = self.by_importance()[:count]
        for name in (name for name in self.record.counter.points if name in kept):
            cell = cell.lowered(FINDING_HEIGHT if self._label_on(name) else 0)
            self._draw_array(sheet, cell.lowered(16, 18), name, columns)
            cell = cell.lowered(HEIGHT)
        return cell.y

    def draw_key(self, sheet: Sheet, y: float) -> None:
        """Draw one line that says what the colours mean."""
        x, who = 6.0, self.record.grid.indices_of(self._thread)[1]
        entries = [
            ("box", BLUE, STRENGTHS[BLOCK], "read now"),
            ("box", ORANGE, STRENGTHS[BLOCK], "written now"),
            ("box", MUTED, STRENGTHS[WARP], f"strong colour: warp {self._thread // WARP_SIZE}"),
            ("outline", INK, 1, f"by thread {who}"),
            ("hatch", LINE, 1, "uninitialised"),
        ]
        for shape, colour, strength, text in entries:
            swatch = Box(x, y + 2, 11, 11)
            if shape == "outline":
                sheet.outline(swatch, colour, 1.5)
            else:
                sheet.shape(shape, swatch, colour, strength)
            sheet.note((x + 15, y + 7.5), text, "start")
            x += lettering.width(text, lettering.SMALL_FONT) + KEY_SPACING

    def uses(self, name: str) -> Uses:
        """Return this step's accesses of an array."""
        if name not in self._uses:
            uses: Uses = defaultdict(lambda: defaultdict(list))
            for kind, array, slots, addresses in self._accesses:
                if array == name and addresses is not None:
                    for slot, address in zip(slots.tolist(), addresses.tolist(), strict=True):
                        uses[address][kind].append(slot)
            self._uses[name] = dict(uses)
        return self._uses[name]

    def closeness(self, uses: Uses, address: int) -> int:
        """Return whether the chosen THREAD accesses an element in this step, or its WARP, its BLOCK or NOBODY."""
        if address not in uses:
            return NOBODY
        slots = list(chain(*uses[address].values()))
        if self._thread in slots:
            return THREAD
        return WARP if any(slot // WARP_SIZE == self._thread // WARP_SIZE for slot in slots) else BLOCK

    def look(self, name: str, address: int) -> Look:
        """Return how to draw an element, and what pointing at it says."""
        record, uses = self.record, self.uses(name)
        write, sets = record.latest(name, address, self._step), {}
        text: Any = format_value(write.value) if write else ""
        tip = f"{name}[{self._index(name, address)}] is {text or 'uninitialised: it has not been written.'}"
        if write and write.is_poisoned:
            text, tip = POISON_TEXT, f"{tip}, which comes from an uninitialised value"
        if write and write.thread is not None and write.location:
            block, slot = divmod(write.thread, 1 << record.grid.shift)
            thread, is_own = record.thread_indices[slot], block == record.block
            where = "" if is_own else f"block {record.grid.indices_of(write.thread)[0]} "
            tip += f". It was last written by {where}thread {thread}, "
            tip += f"at {write.location}."
            if is_own and write.step >= record.first:
                sets = {"step": write.step - record.first, "thread": thread}
                tip += " Click to go there."
        elif write:
            tip += ", as it was before the launch."
        if address not in uses:
            return Look(FAINT, 1 if write else UNWRITTEN_STRENGTH, text, tip, "", sets, not write, False)
        for kind, slots in uses[address].items():
            who = preview([record.thread_indices[slot] for slot in dict.fromkeys(slots)], 6)
            tip += f"\nNow {'read' if kind == 'read' else 'written'} by thread {who}."
        tags = tagged("t", set(chain(*uses[address].values())))
        colour = BLUE if list(uses[address]) == ["read"] else ORANGE
        closeness = self.closeness(uses, address)
        return Look(colour, STRENGTHS[closeness], text, tip, tags, sets, not write, closeness == THREAD)

    def _index(self, name: str, address: int) -> str:
        return ",".join(map(str, self.record.index_of(name, address)))

    def _label_on(self, array: str) -> Label | None:
        return self._label if self._label and self._label.array == array else None

    def _recent_accesses(self) -> Iterator[BlockAccess]:
        for step in reversed(self.record.steps[max(0, self._step - RECENT_STEPS) : self._step + 1]):
            yield from reversed(step.accesses)

    def _recent_addresses(self, array: str, thread: int | None = None) -> Iterator[int]:
        """Yield the addresses in an array that one thread, or any thread, has accessed, with the latest first."""
        for _, name, slots, addresses in self._recent_accesses():
            if name == array and addresses is not None:
                yield from (addresses if thread is None else addresses[slots == thread]).tolist()

    def finding_address(self, name: str) -> int | None:
        """Return the address of the finding's element, if it is in this array."""
        if label := self._label_on(name):
            memory = self.record.counter.points[name].memory
            for address in self._recent_addresses(name, self.record.grid.number(0, label.thread or 0)):
                if memory.element(address)[2] == as_tuple(label.index):
                    return address
        return None

    def _focus(self, name: str) -> int | None:
        """Return the address to keep in view: the finding's, or else the thread's latest, or else any thread's."""
        is_findings_thread = (
            self._label and self.record.grid.number(0, self._label.thread or 0) == self._thread
        )
        if is_findings_thread and (address := self.finding_address(name)) is not None:
            return address
        return next(chain(self._recent_addresses(name, self._thread), self._recent_addresses(name)), None)

    def _draw_array(self, sheet: Sheet, cell: Box, name: str, columns: int) -> None:
        record, point = self.record, self.record.counter.points[name]
        cells, focus = record.cells[name], self._focus(name)
        if point.memory.space == "local":
            owner = np.argmax(record.batch.numbers == record.numbers[self._thread])
            cells = cells[cells // point.memory.pitch == owner]
        label, right = self._label_on(name), cell.column(columns).x
        finding = self._finding if label else None
        is_outside = finding is not None and finding.kind == "out-of-bounds"
        near = len(cells) if is_outside else int(cells.searchsorted(focus or 0))
        addresses = cells[page_of(near, columns - 2 if is_outside else columns, len(cells))].tolist()
        sheet.label(cell, lettering.shortened(name, GUTTER - 8))
        sheet.note((cell.x - 7, cell.y - 5), f"{point.memory.space} {list(point.shape)}"[:18], "end")
        for column, address in enumerate(addresses):
            self._draw_element(sheet, cell.column(column), name, address)
        if addresses and point.memory.space != "local" and prod(point.shape) > len(addresses):
            self._draw_overview(sheet, cell.column(0, columns).lowered(cell.height + 2, 4), name, addresses)
        if label and is_outside:
            box = cell.column(len(addresses) + 0.3, 1.6)
            tip = f"{format_element(*label.alias or (name, label.index))} is outside the array."
            sheet.cell(box, ALERT, 0.15, "outside", Live("outside", tip))
            sheet.note(box.lowered(-15).at(0.5, 0.5), str(label.index).strip("()").replace(" ", ""))
            self._draw_labels(sheet, box, [label], right)
        elif finding and (faulty := self.finding_address(name)) in addresses:
            self._draw_labels(sheet, cell.column(addresses.index(faulty)), finding.labels[::-1], right)

    def _draw_element(self, sheet: Sheet, box: Box, name: str, address: int) -> None:
        look = self.look(name, address)
        text = look.text if look.text == POISON_TEXT else long_and_short(look.text, box.width)
        live = Live(f"e{int(box.x)}-{int(box.y)} {look.tags}", look.tip, look.tags, look.sets)
        sheet.cell(box, look.colour, look.strength, text, live)
        if look.is_uninitialised:
            sheet.shape("hatch", box, LINE)
        if look.is_the_threads:
            sheet.outline(box, INK, 1.5)
        index = lettering.shortened(self._index(name, address), box.width, lettering.SMALL_FONT)
        sheet.note((box.at(0.5, 0)[0], box.y - 6), index)

    def _draw_overview(self, sheet: Sheet, bar: Box, name: str, in_view: list[int]) -> None:
        """Draw a whole array as a thin bar, with this step's accesses and an outline of the part in view."""
        memory, uses = self.record.counter.points[name].memory, self.uses(name)
        reaches = (np.array(memory.shape) - 1) * memory.strides
        lowest, size = memory.start + int(reaches[reaches < 0].sum()), int(abs(reaches).sum())
        parts = min(OVERVIEW_PARTS, prod(memory.shape))

        def part_of(address: int) -> int:
            offset = (address % memory.pitch if memory.pitch else address) - lowest
            return int(offset * parts // (size + memory.dtype.itemsize))

        tip = f"All of {name}, in the order of memory. The outline is the part that is shown above."
        sheet.shape("box", bar, FAINT, 1, Live(f"all{int(bar.y)}", tip))
        closest_last = sorted(uses, key=lambda address: self.closeness(uses, address))
        for part, address in {part_of(address): address for address in closest_last}.items():
            colour = BLUE if list(uses[address]) == ["read"] else ORANGE
            strength = 0.35 if self.closeness(uses, address) == BLOCK else 1
            sheet.shape("box", bar.split(parts).column(part), colour, strength)
        first, last = part_of(in_view[0]), part_of(in_view[-1])
        sheet.outline(bar.split(parts).column(first, last + 1 - first), MUTED, 1)

    def _draw_labels(self, sheet: Sheet, cell: Box, labels: Sequence[Label], right: float) -> None:
        """Draw the finding's threads above its element, each with a line to it."""
        own_block = self.record.grid.indices_of(self.record.numbers[0])[0]
        texts = [f"{label.who} {VERBS[label.kind]}, line {label.line}" for label in labels]
        if sum(lettering.width(text, 11) + 20 for text in texts) > right:
            texts = [f"{label.kind}, line {label.line}" for label in labels]
        widths = [lettering.width(text, 11) + 14 for text in texts]
        x = max(2, min(cell.at(0.5, 0)[0] - sum(widths) / 2 - 6, right - sum(widths) - 12))
        for number, (label, text, width) in enumerate(zip(labels, texts, widths, strict=True)):
            pill = Box(x, cell.y - 37, width, 18)
            tag = f"t{self.record.grid.number(0, label.thread or 0)}" if label.block == own_block else "far"
            sheet.line([pill.at(0.5, 1), cell.at(0.12 + 0.76 * number, 0)], ALERT, 1.5)
            tip = f"{label.who} {label.present_action} at {label.location.with_code()}"
            if sets := self._go_to(label):
                tip += ". Click to go there."
            sheet.shape("pill", pill, ALERT, 1, Live(tag, tip, sets=sets))
            sheet.text(pill.at(0.5, 0.5), text, PAPER, size=11)
            x += width + 12
        sheet.outline(cell, ALERT, 2.2)


def long_and_short(text: str, width: float) -> tuple[str, str]:
    """Return the text of a cell, and a shortened form to use if that does not fit."""
    return text, lettering.shortened(text, width - 3, lettering.SMALLEST_FONT)
