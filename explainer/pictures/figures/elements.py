"""The arrays at one step of a replayed block: what they hold, who touches them, and any finding among them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from explainer.base.tables import preview
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Box, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, LINE, ORANGE, PAPER
from explainer.simulator import SourceFinding
from explainer.simulator.debugger import StepRecorder, Touch
from explainer.simulator.labels import VERBS, Label, as_tuple, format_element, format_value

GUTTER, MOST_ARRAYS, HEIGHT, FINDING_HEIGHT = 104, 4, 35, 30
# How far back to look for the element that a thread last touched.
RECENT_STEPS = 200


class Elements:
    """Of a large array, only the elements that the block ever touches are known."""

    def __init__(
        self, record: StepRecorder, step: int, thread: int, found: tuple[SourceFinding, Label] | None
    ) -> None:
        self._record, self._step, self._thread, self._found = record, step, thread, found
        self._touches = record.steps[step].touches

    @staticmethod
    def fitted(text: str, room: float) -> tuple[str, str]:
        """Return a cell's long form and its short."""
        return text, lettering.shortened(text, room - 3, lettering.SMALLEST_FONT)

    def draw(self, sheet: Sheet, cell: Box, columns: int) -> float:
        """Draw the arrays that this step touches, then shared ones, then recent ones. Return where they end."""
        places = {name: place for name, (place, _) in self._record.counter.touched.items()}
        wanted = [
            *([self._found[1].array] if self._found else []),
            *(each.array for each in self._touches),
            *(name for name, place in places.items() if place.memory.space == "shared"),
            *(each.array for each in self._recent()),
            *places,
        ]
        kept = list(dict.fromkeys(name for name in wanted if name in self._record.cells))[:MOST_ARRAYS]
        for name in (name for name in places if name in kept):
            is_found = self._found and self._found[1].array == name
            cell = cell.lowered(FINDING_HEIGHT if is_found else 0)
            self._draw_array(sheet, cell.lowered(16, HEIGHT - 17), name, columns)
            cell = cell.lowered(HEIGHT)
        if any(each.addresses is not None for each in self._touches):
            for place, (kind, colour) in enumerate((("read", BLUE), ("written", ORANGE))):
                sheet.cell(Box(GUTTER + 150 * place, cell.y + 3, 11, 11), colour, 0.4)
                sheet.note((GUTTER + 15 + 150 * place, cell.y + 8.5), f"{kind} in this step", "start")
        return cell.y + 15

    def _recent(self) -> Iterator[Touch]:
        for step in reversed(self._record.steps[max(0, self._step - RECENT_STEPS) : self._step + 1]):
            yield from reversed(step.touches)

    def _focus(self, name: str) -> int | None:
        """Return the address to keep in view: the finding's, or the thread's latest, or anyone's."""
        memory, label = self._record.counter.touched[name][0].memory, self._found and self._found[1]
        touches = [each for each in self._recent() if each.array == name and each.addresses is not None]
        if label and label.array == name:
            thread = self._record.grid.number(0, label.thread or 0)
            for address in (one for each in touches for one in each.addresses[each.slots == thread].tolist()):
                if memory.element(address)[2] == as_tuple(label.index):
                    return int(address)
        own = (one for each in touches for one in each.addresses[each.slots == self._thread].tolist())
        return next(own, int(touches[0].addresses[0]) if touches else None)

    def _draw_array(self, sheet: Sheet, cell: Box, name: str, columns: int) -> None:
        record, place = self._record, self._record.counter.touched[name][0]
        cells, focus = record.cells[name], self._focus(name)
        if place.memory.space == "local":
            own = np.argmax(record.batch.numbers == record.numbers[self._thread])
            cells = cells[cells // place.memory.pitch == own]
        finding, label = self._found if self._found and self._found[1].array == name else (None, None)
        is_outside = finding is not None and finding.kind == "out-of-bounds"
        near = len(cells) if is_outside else int(cells.searchsorted(focus or 0))
        addresses = cells[page_of(near, columns - 2 if is_outside else columns, len(cells))].tolist()
        sheet.label(cell, lettering.shortened(name, GUTTER - 8))
        sheet.note((cell.x - 7, cell.y - 5), f"{place.memory.space} {list(place.shape)}"[:18], "end")
        by_address: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for touch in (each for each in self._touches if each.array == name and each.addresses is not None):
            for position in np.flatnonzero(np.isin(touch.addresses, addresses)).tolist():
                by_address[touch.addresses[position]][touch.kind].append(int(touch.slots[position]))
        for column, address in enumerate(addresses):
            index = ",".join(map(str, place.memory.element(address)[2]))
            self._draw_element(sheet, cell.column(column), name, index, address, by_address[address])
        if label and is_outside:
            box = cell.column(len(addresses) + 0.3, 1.6)
            live = Live(
                "outside", f"{format_element(*label.alias or (name, label.index))} is outside the array."
            )
            sheet.cell(box, ALERT, 0.15, "outside", live)
            sheet.note(box.lowered(-15).at(0.5, 0.5), str(label.index).strip("()").replace(" ", ""))
            self._draw_labels(sheet, box, [label])
        elif finding and label and focus in addresses:
            labels = list(reversed(finding.labels))
            self._draw_labels(sheet, cell.column(addresses.index(focus)), labels)

    def _draw_element(
        self, sheet: Sheet, box: Box, name: str, index: str, address: int, touching: dict[str, list[int]]
    ) -> None:
        record, sets = self._record, dict[str, Any]()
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
        for kind, threads in touching.items():
            who = preview([record.grid.indices_of(each)[1] for each in dict.fromkeys(threads)], 6)
            tip += f"\nNow {'read' if kind == 'read' else 'written'} by thread {who}."
        tags = tagged("t", {one for each in touching.values() for one in each})
        fill = (FAINT, 1.0) if not touching else (BLUE if list(touching) == ["read"] else ORANGE, 0.4)
        text = self.fitted(format_value(write.value), box.width) if write else ""
        sheet.cell(box, *fill, text, Live(f"e{int(box.x)}-{int(box.y)} {tags}", tip, tags, sets))
        if not write:
            sheet.shape("hatch", box, LINE)
        sheet.note(
            (box.at(0.5, 0)[0], box.y - 6), lettering.shortened(index, box.width, lettering.SMALL_FONT)
        )

    def _draw_labels(self, sheet: Sheet, cell: Box, labels: list[Label]) -> None:
        """Draw the finding's threads above its element, each with a line to it."""
        own_block = self._record.grid.indices_of(self._record.numbers[0])[0]
        texts = [f"{label.who} {VERBS[label.kind]}, line {label.line}" for label in labels]
        widths = [lettering.width(text, 11) + 14 for text in texts]
        x = max(2, min(cell.at(0.5, 0)[0] - sum(widths) / 2 - 6, sheet.width - sum(widths) - 14))
        for place, (label, text, width) in enumerate(zip(labels, texts, widths, strict=True)):
            pill = Box(x, cell.y - 40, width, 18)
            tag = f"t{self._record.grid.number(0, label.thread or 0)}" if label.block == own_block else "far"
            sheet.line([pill.at(0.5, 1), cell.at(0.12 + 0.76 * place, 0)], ALERT, 1.5)
            sheet.shape(
                "pill",
                pill,
                ALERT,
                1,
                Live(tag, f"{label.who} {label.action} at {label.location.with_code()}"),
            )
            sheet.text(pill.at(0.5, 0.5), text, PAPER, size=11)
            x += width + 12
        sheet.outline(cell, ALERT, 2.2)
