"""The kernel explorer's picture of one block at one step: the source, the threads, their variables and the arrays."""

from bisect import bisect_left
from collections import Counter
from math import ceil

import numpy as np

from explainer.base.locations import Location
from explainer.base.tables import counted
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, Box, Live, Sheet, page_of
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, LINE, MUTED, ORANGE
from explainer.pictures.figures.elements import GUTTER, Elements, long_and_short
from explainer.simulator import WARP_SIZE, Launch, SourceFinding
from explainer.simulator.debugger import RETURNED, WAITING, replay_block
from explainer.simulator.labels import DOTTED_NAME, Label, format_value, holds_an_array

SOURCE_ROWS, VARIABLE_ROWS, ROW, COLUMN = 11, 6, 16, 46
STATES = {"active": BLUE, "at a barrier": ORANGE, "on another line": LINE, "returned": FAINT}


class Stepping:
    """Draws a replayed block. A `thread` is a flat index within the block, and a `step` is an index into `steps`."""

    def __init__(self, launch: Launch, block: int) -> None:
        self.launch, self.record = launch, replay_block(launch, block)
        record, counter = self.record, self.record.counter
        self.steps, self.block = record.steps, record.grid.indices_of(record.numbers[0])[0]
        steps = {label: step - record.first for label, step in counter.label_steps.items()}
        self.found: dict[int, tuple[SourceFinding, Label]] = {}
        """The finding that is shown at a step, with its label there."""
        stops = []
        for finding in launch.findings:
            labels = [label for label in finding.labels if self._is_kept(steps.get(id(label), -1))]
            for label in labels:
                self.found.setdefault(steps[id(label)], (finding, label))
            if labels:
                stops.append(max(steps[id(label)] for label in labels))
        breakpoints = [
            step - record.first for step in counter.breakpoints if self._is_kept(step - record.first)
        ]
        self.stops = {
            "barrier": [number for number, step in enumerate(self.steps) if step.waits_at == "barrier"],
            "breakpoint": breakpoints,
            "finding": sorted(stops),
        }
        self.opening = next(iter(breakpoints or stops), 0)

    def _is_kept(self, step: int) -> bool:
        return 0 <= step < len(self.steps)

    def thread_at(self, step: int) -> int:
        """Return the thread to look at first."""
        if step in self.found:
            return self.record.grid.number(0, self.found[step][1].thread or 0)
        return int(self.steps[step].slots[0]) if self.steps else 0

    def draw(self, sheet: Sheet, step: int, thread: int) -> None:
        """Draw a step, with the variables and array elements of one thread and its neighbours."""
        step = min(step, len(self.steps) - 1)
        sheet.limits["step"], now = len(self.steps) - 1, self.steps[step]
        sheet.summary = f"{self.launch.kernel}, block {self.block}, step {self.record.first + step:,}"
        sheet.title(sheet.summary, room=self._draw_buttons(sheet, step))
        left, columns = 0.58 * sheet.width, min(16, int((sheet.width - GUTTER) / COLUMN))
        bottom = max(
            self._draw_source(sheet, Box(0, 28, left, ROW), step),
            self._draw_threads(sheet, Box(left + 52, 28, sheet.width - left - 54, ROW), step, thread),
        )
        cell = Box(GUTTER, bottom + 8, (sheet.width - GUTTER - 2) / columns, ROW + 1)
        bottom = self._draw_variables(sheet, cell, step, page_of(thread, columns, len(now.states)), thread)
        elements = Elements(self.record, step, thread, self.found.get(step))
        sheet.height = elements.draw(sheet, cell._replace(y=bottom + 4), columns) + 2
        sheet.caption = self._caption(step)

    def _caption(self, step: int) -> str:
        now, record = self.steps[step], self.record
        if step in self.found:
            finding = self.found[step][0]
            labels = [
                f"Line {label.line}: {label.who} {label.action}{label.stack[-1].values_in_words()}."
                for label in finding.labels
            ]
            text = "\n".join([f"{finding.kind}: {finding.summary}.", *labels, *finding.notes])
        elif len(now.slots) > 1:
            text = f"Step {record.first + step:,}: {counted(len(now.slots), 'thread')} ran {now.location}."
        else:
            text = f"Step {record.first + step:,}: thread {self._who(now.slots[0])} ran {now.location}."
        if record.first or record.counter.is_cut:
            text += f"\nThe block has too many steps to keep. These are {record.first:,} to "
            text += f"{record.first + len(self.steps) - 1:,}; breakpoint() in the kernel picks others."
        return text

    def _who(self, thread: int) -> object:
        return self.record.grid.indices_of(thread)[1]

    def _controls_for(self, step: int) -> dict[str, object]:
        return {"step": step} | ({"thread": self._who(self.thread_at(step))} if step in self.found else {})

    def _draw_buttons(self, sheet: Sheet, step: int) -> float:
        """Draw the buttons from right to left, and return the x at which they start."""
        buttons = {"◀ back": step - 1, "step ▶": step + 1}
        for name, steps in self.stops.items():
            if steps:
                buttons[f"{name} ▶"] = steps[bisect_left(steps, step + 1) % len(steps)]
        x = sheet.width
        for name, target in reversed(buttons.items()):
            width = lettering.width(name) + 14
            x -= width + 3
            tip = f"Go to step {self.record.first + target:,}"
            live = (
                Live(f"go{name[2]}", tip, sets=self._controls_for(target)) if self._is_kept(target) else INERT
            )
            colour = ALERT if name == "finding ▶" else LINE
            sheet.cell(Box(x, 1, width, 21), colour, 0.15 if live is INERT else 0.45, name, live)
        return x

    def _draw_source(self, sheet: Sheet, box: Box, step: int) -> float:
        """Draw the lines that called this function, and then its own. Return where they end."""
        location = self.steps[step].location
        own = [row.line for row in self.launch.lines if (row.file, row.function) == location[:2]]
        span = range(min(own, default=location.line), max(own, default=location.line) + 1)
        lines = [line for line in span if line in (*own, location.line) or location._replace(line=line).code]
        callers = list(location.stack())[:-1]
        del callers[1:-1]  # There is room only for the kernel's call and the latest one.
        near = bisect_left(lines, location.line)
        room = SOURCE_ROWS - len(callers)
        first = max(0, min(near // 4 * 4 - (room - 4) // 2, len(lines) - room))
        rows = [location._replace(line=line) for line in lines[first : first + room]]
        indent = min(len(row.code) - len(row.code.lstrip()) for row in rows)
        finding_lines, gap_after, gap_text = self._finding_lines(step)
        for caller in callers:
            self._draw_line(sheet, box, caller, caller.code.strip(), step, 0.12)
            box = box.lowered(ROW)
        if callers:
            sheet.note((2, box.y + 8), f"↳ in {location.function}", "start")
            box = box.lowered(ROW)
        for row in rows:
            if gap_after == row.line - 0.5:
                box = _draw_gap(sheet, box, gap_text)
            self._draw_line(sheet, box, row, row.code[indent:], step, 0.3 if row == location else 0)
            if row.line in finding_lines:
                sheet.shape("box", box._replace(width=3), ALERT)
            box = box.lowered(ROW)
            if gap_after == row.line:
                box = _draw_gap(sheet, box, gap_text)
        return box.y

    def _finding_lines(self, step: int) -> tuple[list[int], float, str]:
        """Return the finding's lines in this function, and for a race where a barrier is missing and what to say."""
        if step not in self.found:
            return [], 0, ""
        finding, location = self.found[step][0], self.steps[step].location
        lines = []
        for label in finding.labels:
            in_function = [frame.line for frame in label.stack if frame.location[:2] == location[:2]]
            lines.append(in_function[-1] if in_function else 0)
        if finding.scope not in ("warp", "block") or finding.is_collision or not all(lines):
            return lines, 0, ""
        later, earlier = lines
        if later == earlier:
            return lines, later, "a barrier is missing between this line's read and its write"
        return lines, later - 0.5 if later > earlier else earlier, "a barrier is missing here"

    def _draw_line(
        self, sheet: Sheet, box: Box, location: Location, code: str, step: int, strength: float
    ) -> None:
        visits = [number for number, other in enumerate(self.steps) if other.location[:3] == location[:3]]
        target = visits[bisect_left(visits, step + 1) % len(visits)] if visits else None
        tip = f"{code.strip()}\n{counted(len(visits), 'step')} on {location}."
        tip += " Click for the next." if visits else ""
        sets = None if target is None else self._controls_for(target)
        sheet.shape("box", box, ORANGE, strength, Live(f"line{location.line}", tip, sets=sets))
        colour = INK if visits else MUTED
        sheet.code((6, box.y + ROW / 2), f"{location.line:>3}  {code}", box.width - 8, colour)

    def _draw_threads(self, sheet: Sheet, area: Box, step: int, chosen: int) -> float:
        now = self.steps[step]
        names = np.where(now.states == RETURNED, "returned", "on another line")
        names[now.slots] = "active"
        names[now.states == WAITING] = "at a barrier"
        warps = ceil(len(names) / WARP_SIZE)
        height = min(ROW + 2, (SOURCE_ROWS - 2) * ROW / warps)
        cell = Box(area.x, area.y, area.width / min(WARP_SIZE, max(len(names), 12)), height)
        for thread, name in enumerate(names):
            box = cell.column(thread % WARP_SIZE).lowered(thread // WARP_SIZE * height)
            who = self._who(thread)
            line = f", at line {now.lines[thread]}" if now.lines[thread] and name != "returned" else ""
            live = Live(f"t{thread}", f"Thread {who}: {name}{line}", sets={"thread": who})
            sheet.cell(box, STATES[name], 1, thread if height > 12 and cell.width > 15 else "", live)
        for warp in range(0, warps, ceil(12 / int(height))):
            sheet.note((area.x - 4, area.y + (warp + 0.5) * height), f"warp {warp}", "end")
        sheet.outline(cell.column(chosen % WARP_SIZE).lowered(chosen // WARP_SIZE * height), INK, 1.5)
        key, counts = area.lowered(warps * height + 4), Counter(names)
        for number, (name, colour) in enumerate(STATES.items()):
            x, y = key.x - 44 + number % 2 * (key.width + 44) / 2, key.y + number // 2 * 15
            sheet.cell(Box(x, y + 2, 11, 11), colour)
            sheet.note((x + 15, y + 7.5), f"{counts[name]:,} {name}", "start")
        return key.y + 30

    def _draw_variables(self, sheet: Sheet, cell: Box, step: int, threads: range, chosen: int) -> float:
        """Draw a table of variables by thread. It prefers those on this line, and tints those that were assigned."""
        now, before = self.steps[step], self.steps[max(step - 1, 0)]
        latest = {thread: now.assignments(now.location, thread) for thread in threads}
        values: dict[int, dict[str, str]] = {thread: {} for thread in threads}
        numbers: dict[str, None] = {}  # The names of the variables that hold no array, in order.
        for thread in threads:
            for name, assignment in latest[thread].items():
                values[thread][name] = format_value(value := assignment.value(thread))
                if not holds_an_array(value):
                    numbers[name] = None
        used = [name for name in DOTTED_NAME.findall(now.location.code) if name in numbers]
        kept = list(dict.fromkeys([*used, *reversed(numbers)]))[:VARIABLE_ROWS]
        names = [name for name in numbers if name in kept]
        sheet.label(cell, "threadIdx")
        for column, thread in enumerate(threads):
            box, who, is_active = cell.column(column), self._who(thread), thread in now.slots
            pairs = [f"{name} = {text[:60]}" for name, text in values[thread].items()]
            live = Live(f"t{thread}", "\n".join([f"Thread {who}", *pairs]), sets={"thread": who})
            fill = (BLUE, 0.3) if is_active else (FAINT, 1.0)
            sheet.cell(box, *fill, str(who).replace(" ", ""), live)
            old = before.assignments(now.location, thread) if step else {}
            for row, name in enumerate(names, 1):
                text, is_new = values[thread].get(name, ""), latest[thread].get(name) is not old.get(name)
                tip = f"Thread {who}: {name} = {text}" if text else f"Thread {who} has not assigned {name}"
                live = Live(f"v{row}-{thread}", tip, f"t{thread}", {"thread": who})
                fill = (ORANGE, 0.35) if is_new else (FAINT, 0.6)
                sheet.cell(box.lowered(row * cell.height), *fill, long_and_short(text, cell.width), live)
        for row, name in enumerate(names, 1):
            sheet.label(cell.lowered(row * cell.height), lettering.shortened(name, GUTTER - 8))
        table = cell._replace(height=cell.height * (len(names) + 1))
        sheet.outline(table.column(chosen - threads.start), INK, 1.2)
        return table.y + table.height


def _draw_gap(sheet: Sheet, box: Box, text: str) -> Box:
    sheet.shape("box", box, ALERT, 0.15)
    text = lettering.shortened(f"▸ {text}", box.width - 40, 11)
    sheet.text((38, box.y + ROW / 2), text, ALERT, "start bold", 11)
    return box.lowered(ROW)
