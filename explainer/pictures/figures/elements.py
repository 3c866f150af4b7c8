"""The kernel explorer's arrays at one step: their values, the threads that access them, and any finding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from explainer.base.tables import preview
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Box, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, LINE, ORANGE, PAPER
from explainer.simulator import SourceFinding
from explainer.simulator.debugger import BlockAccess, StepRecorder
from explainer.simulator.labels import VERBS, Label, as_tuple, format_element, format_value

GUTTER, MOST_ARRAYS, HEIGHT, FINDING_HEIGHT = 104, 4, 35, 30
# How far back to look for the element that a thread last accessed.
RECENT_STEPS = 200


class Elements:
    """Draws a row for each array. Of a large array, it knows only the elements that the block accesses."""

    def __init__(
        self, record: StepRecorder, step: int, thread: int, found: tuple[SourceFinding, Label] | None
    ) -> None:
        self._record, self._step, self._thread = record, step, thread
        self._finding = found[0] if found else None
        self._label = found[1] if found else None
        self._accesses = record.steps[step].accesses

    def draw(self, sheet: Sheet, cell: Box, columns: int) -> float:
        """Draw the arrays that this step accesses, then shared ones, then recent ones. Return where they end."""
        points = self._record.counter.points
        wanted = [
            self._label and self._label.array,
            *(access.array for access in self._accesses),
            *(name for name, point in points.items() if point.memory.space == "shared"),
            *(access.array for access in self._recent_accesses()),
            *points,
        ]
        kept = list(dict.fromkeys(name for name in wanted if name in self._record.cells))[:MOST_ARRAYS]
        for name in (name for name in points if name in kept):
            cell = cell.lowered(FINDING_HEIGHT if self._label_on(name) else 0)
            self._draw_array(sheet, cell.lowered(16, HEIGHT - 17), name, columns)
            cell = cell.lowered(HEIGHT)
        if any(access.addresses is not None for access in self._accesses):
            for column, (kind, colour) in enumerate((("read", BLUE), ("written", ORANGE))):
                sheet.cell(Box(GUTTER + 150 * column, cell.y + 3, 11, 11), colour, 0.4)
                sheet.note((GUTTER + 15 + 150 * column, cell.y + 8.5), f"{kind} in this step", "start")
        return cell.y + 15

    def _label_on(self, array: str) -> Label | None:
        return self._label if self._label and self._label.array == array else None

    def _recent_accesses(self) -> Iterator[BlockAccess]:
        for step in reversed(self._record.steps[max(0, self._step - RECENT_STEPS) : self._step + 1]):
            yield from reversed(step.accesses)

    def _recent_addresses(self, array: str, thread: int | None = None) -> Iterator[int]:
        """Yield the addresses in an array that one thread, or any thread, has accessed, with the latest first."""
        for _, name, slots, addresses in self._recent_accesses():
            if name == array and addresses is not None:
                yield from (addresses if thread is None else addresses[slots == thread]).tolist()

    def _focus(self, name: str) -> int | None:
        """Return the address to keep in view: the finding's, or else the thread's latest, or else any thread's."""
        if label := self._label_on(name):
            memory = self._record.counter.points[name].memory
            for address in self._recent_addresses(name, self._record.grid.number(0, label.thread or 0)):
                if memory.element(address)[2] == as_tuple(label.index):
                    return address
        return next(chain(self._recent_addresses(name, self._thread), self._recent_addresses(name)), None)

    def _draw_array(self, sheet: Sheet, cell: Box, name: str, columns: int) -> None:
        record, point = self._record, self._record.counter.points[name]
        cells, focus = record.cells[name], self._focus(name)
        if point.memory.space == "local":
            owner = np.argmax(record.batch.numbers == record.numbers[self._thread])
            cells = cells[cells // point.memory.pitch == owner]
        label = self._label_on(name)
        finding = self._finding if label else None
        is_outside = finding is not None and finding.kind == "out-of-bounds"
        near = len(cells) if is_outside else int(cells.searchsorted(focus or 0))
        addresses = cells[page_of(near, columns - 2 if is_outside else columns, len(cells))].tolist()
        sheet.label(cell, lettering.shortened(name, GUTTER - 8))
        sheet.note((cell.x - 7, cell.y - 5), f"{point.memory.space} {list(point.shape)}"[:18], "end")
        by_address: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for kind, array, slots, accessed in self._accesses:
            if array == name and accessed is not None:
                for position in np.flatnonzero(np.isin(accessed, addresses)).tolist():
                    by_address[accessed[position]][kind].append(int(slots[position]))
        for column, address in enumerate(addresses):
            index = ",".join(map(str, point.memory.element(address)[2]))
            self._draw_element(sheet, cell.column(column), name, index, address, by_address[address])
        if label and is_outside:
            box = cell.column(len(addresses) + 0.3, 1.6)
            tip = f"{format_element(*label.alias or (name, label.index))} is outside the array."
            sheet.cell(box, ALERT, 0.15, "outside", Live("outside", tip))
            sheet.note(box.lowered(-15).at(0.5, 0.5), str(label.index).strip("()").replace(" ", ""))
            self._draw_labels(sheet, box, [label])
        elif finding and focus in addresses:
            self._draw_labels(sheet, cell.column(addresses.index(focus)), finding.labels[::-1])

    def _draw_element(
        self, sheet: Sheet, box: Box, name: str, index: str, address: int, accessors: dict[str, list[int]]
    ) -> None:
        record, sets = self._record, {}
        write = record.latest(name, address, self._step)
        tip = f"{name}[{index}] " + (f"is {format_value(write.value)}" if write else "has not been written.")
        if write and write.thread is not None and write.location:
            block, thread = record.grid.indices_of(write.thread)
            is_own = write.thread >> record.grid.shift == record.block
            tip += f". It was last written by {'' if is_own else f'block {block} '}thread {thread}, "
            tip += f"at {write.location}."
            if is_own and write.step >= record.first:
                sets = {"step": write.step - record.first, "thread": thread}
                tip += " Click to go there."
        elif write:
            tip += ", as it was before the launch."
        for kind, threads in accessors.items():
            who = preview([record.grid.indices_of(slot)[1] for slot in dict.fromkeys(threads)], 6)
            tip += f"\nNow {'read' if kind == 'read' else 'written'} by thread {who}."
        tags = tagged("t", {slot for slots in accessors.values() for slot in slots})
        colour = BLUE if list(accessors) == ["read"] else ORANGE
        fill = (colour, 0.4) if accessors else (FAINT, 1.0)
        text = long_and_short(format_value(write.value), box.width) if write else ""
        sheet.cell(box, *fill, text, Live(f"e{int(box.x)}-{int(box.y)} {tags}", tip, tags, sets))
        if not write:
            sheet.shape("hatch", box, LINE)
        short_index = lettering.shortened(index, box.width, lettering.SMALL_FONT)
        sheet.note((box.at(0.5, 0)[0], box.y - 6), short_index)

    def _draw_labels(self, sheet: Sheet, cell: Box, labels: Sequence[Label]) -> None:
        """Draw the finding's threads above its element, each with a line to it."""
        own_block = self._record.grid.indices_of(self._record.numbers[0])[0]
        texts = [f"{label.who} {VERBS[label.kind]}, line {label.line}" for label in labels]
        widths = [lettering.width(text, 11) + 14 for text in texts]
        x = max(2, min(cell.at(0.5, 0)[0] - sum(widths) / 2 - 6, sheet.width - sum(widths) - 14))
        for number, (label, text, width) in enumerate(zip(labels, texts, widths, strict=True)):
            pill = Box(x, cell.y - 40, width, 18)
            tag = f"t{self._record.grid.number(0, label.thread or 0)}" if label.block == own_block else "far"
            sheet.line([pill.at(0.5, 1), cell.at(0.12 + 0.76 * number, 0)], ALERT, 1.5)
            tip = f"{label.who} {label.action} at {label.location.with_code()}"
            sheet.shape("pill", pill, ALERT, 1, Live(tag, tip))
            sheet.text(pill.at(0.5, 0.5), text, PAPER, size=11)
            x += width + 12
        sheet.outline(cell, ALERT, 2.2)


def long_and_short(text: str, width: float) -> tuple[str, str]:
    """Return the text of a cell, and a shortened form to use if that does not fit."""
    return text, lettering.shortened(text, width - 3, lettering.SMALLEST_FONT)
