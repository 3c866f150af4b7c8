"""The kernel explorer's picture of one block at one step: the source, the threads, their variables and the arrays."""

from bisect import bisect_left
from collections import Counter, defaultdict
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from explainer.base.locations import Location
from explainer.base.tables import counted, preview
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, Box, Live, Sheet, page_of
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, LINE, ORANGE
from explainer.pictures.figures.elements import GUTTER, MOST_ARRAYS, POISON_TEXT, Elements, long_and_short
from explainer.pictures.figures.listing import ROW, USUAL_ROWS, Listing
from explainer.pictures.figures.tiles import draw_tile
from explainer.simulator import WARP_SIZE, Launch, SourceFinding
from explainer.simulator.debugger import RETURNED, WAITING, replay_block
from explainer.simulator.diffs import WHAT_WAS_TESTED
from explainer.simulator.labels import DOTTED_NAME, Label, format_value, holds_an_array

TOP, VARIABLE_ROW, COLUMN, KEY_HEIGHT = 26, 17, 46, 17
FEWEST_VARIABLES, MOST_VARIABLES, MOST_TILES = 2, 6, 2
# The picture and its caption fit in this height, which JupyterLab has under the controls in a window of 660 pixels.
SCREEN_HEIGHT = 495
CAPTION_FONT, CAPTION_LINE = 13, 17  # As in view.css.
# A tile is never drawn smaller than this. With less than SMALLEST_DATA_HEIGHT left, a long fix is shown alone.
SMALLEST_TILE_HEIGHT, SMALLEST_DATA_HEIGHT = 125, 95
SKIPPING = "will skip it"
STATES = {"active": BLUE, "at a barrier": ORANGE, "on another line": LINE, "returned": FAINT, SKIPPING: ALERT}
Found = tuple[SourceFinding, Label]


class Stepping:
    """Draws a replayed block. A `thread` is a flat index within the block, and a `step` is an index into `steps`.

    `preface` starts every caption.
    """

    def __init__(self, launch: Launch, block: int, preface: str = "") -> None:
        self.launch, self.record = launch, replay_block(launch, block)
        self._preface = preface
        record, counter = self.record, self.record.counter
        self.steps, self.block = record.steps, record.grid.indices_of(record.numbers[0])[0]
        steps = {label: step - record.first for label, step in counter.label_steps.items()}
        self._label_steps = {label: step for label, step in steps.items() if self._is_kept(step)}
        self._found: dict[int, list[Found]] = defaultdict(list)
        """The findings that have a label at a step, each with that label."""
        stops = []
        for finding in launch.findings:
            labels = [label for label in finding.labels if id(label) in self._label_steps]
            for label in labels:
                self._found[steps[id(label)]].append((finding, label))
            if labels:
                stops.append(max(steps[id(label)] for label in labels))
        self._visits: dict[Location, list[int]] = defaultdict(list)
        for number, step in enumerate(self.steps):
            self._visits[step.location._replace(caller=None)].append(number)
        self._listing = Listing(launch.lines, self._visits)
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

    def _thread_of(self, label: Label) -> int:
        return self.record.grid.number(0, label.thread or 0)

    def _found_at(self, step: int, thread: int) -> Found | None:
        """Return the finding to show at a step, preferring one that is about the thread."""
        return min(
            self._found.get(step, ()), key=lambda found: self._thread_of(found[1]) != thread, default=None
        )

    def thread_at(self, step: int) -> int:
        """Return the thread to look at first."""
        if step in self._found:
            return self._thread_of(self._found[step][0][1])
        return int(self.steps[step].slots[0]) if self.steps else 0

    def draw(self, sheet: Sheet, step: int, thread: int) -> None:
        """Draw a step, with the variables and array elements of one thread and its neighbours."""
        step = min(step, len(self.steps) - 1)
        found, sheet.limits["step"] = self._found_at(step, thread), len(self.steps) - 1
        sheet.destinations = [self._go_to(label) for pairs in self._found.values() for _, label in pairs]
        states = self._states(step, found)
        sheet.caption = self._preface + self._caption(step, found, int(np.sum(states == SKIPPING)))
        sheet.summary = f"{self.launch.kernel}, block {self.block}, step {self.record.first + step:,}"
        sheet.title(sheet.summary, room=self._draw_buttons(sheet, step, found))
        left = sheet.width - max(170, 0.28 * sheet.width)
        marked = [label.user_frames[-1].location for label in found[0].labels] if found else []
        fix, link = found[0].fix if found else None, partial(self._link, step)
        source = Box(0, TOP, left, SCREEN_HEIGHT - _caption_height(sheet) - TOP)
        bottom = max(
            self._listing.draw(sheet, source, self.steps[step].location, marked, fix, link),
            self._draw_threads(
                sheet, Box(left + 50, TOP, sheet.width - left - 52, ROW), step, states, thread
            ),
        )
        data = Box(0, bottom + 8, sheet.width, TOP + source.height - KEY_HEIGHT - bottom - 8)
        if fix and data.height < SMALLEST_DATA_HEIGHT:
            sheet.note(
                (6, bottom + 9), "The fix fills this step. Other steps show variables and arrays.", "start"
            )
            sheet.height = bottom + KEY_HEIGHT
        else:
            self._draw_data(sheet, data, step, thread, found)

    def _draw_data(self, sheet: Sheet, area: Box, step: int, thread: int, found: Found | None) -> None:
        """Draw as many variables and arrays as fit in an area, with shared tiles to their right."""
        elements, points = Elements(self.record, step, thread, found, self._go_to), self.record.counter.points
        tiles = [name for name in elements.by_importance() if self._is_tile(name)][:MOST_TILES]
        tile_width = area.width * (0.34 if len(tiles) == 1 else 0.24)
        right = area.width - tile_width * len(tiles)
        columns = min(16, int((right - GUTTER) / COLUMN))
        cell = Box(GUTTER, area.y, (right - GUTTER - 2) / columns, VARIABLE_ROW)
        arrays = MOST_ARRAYS
        while arrays > 1 and elements.height(arrays) > area.height - (MOST_VARIABLES - 1) * VARIABLE_ROW:
            arrays -= 1
        variables = int((area.height - elements.height(arrays) - 4) / VARIABLE_ROW) - 1
        variables = min(max(variables, FEWEST_VARIABLES), MOST_VARIABLES)
        threads = page_of(thread, columns, self.record.grid.block_size)
        bottom = self._draw_variables(sheet, cell, step, threads, thread, variables)
        bottom = elements.draw(sheet, cell._replace(y=bottom + 4), columns, arrays)
        tile = Box(right, area.y, tile_width - 2, max(area.height - 4, SMALLEST_TILE_HEIGHT))
        for column, name in enumerate(name for name in points if name in tiles):
            bottom = max(bottom, draw_tile(sheet, tile.column(column), elements, name) + 4)
        if elements.by_importance():
            elements.draw_key(sheet, bottom)
        sheet.height = bottom + KEY_HEIGHT

    def _is_tile(self, name: str) -> bool:
        memory = self.record.counter.points[name].memory
        is_plain = len(memory.shape) > 1 and not memory.dtype.fields
        return memory.space == "shared" and is_plain and len(self.record.cells[name]) > 0

    def _caption(self, step: int, found: Found | None, skipping: int) -> str:
        now, record = self.steps[step], self.record
        if found:
            finding = found[0]
            lines = [f"{finding.kind}: {finding.summary}."]
            for label in finding.labels:
                values = label.stack[-1].values_in_words()
                lines.append(f"Line {label.line}: {label.who} {label.present_action}{values}.")
            if skipping:
                lines[-1] += f" Step on to see {counted(skipping, 'thread')} finish without it."
            lines += finding.notes
            if finding.fix:
                lines.append(f"Fix: {finding.fix.description}. {WHAT_WAS_TESTED}")
        else:
            who = (
                counted(len(now.slots), "thread")
                if len(now.slots) > 1
                else f"thread {self._who(now.slots[0])}"
            )
            lines = [f"Step {record.first + step:,}: {who} ran {now.location}.", self._verdict()]
        if record.first or record.counter.is_cut:
            lines.append(
                f"The block has too many steps to keep. These are {record.first:,} to "
                f"{record.first + len(self.steps) - 1:,}; breakpoint() in the kernel picks others."
            )
        return "\n".join(lines)

    def _verdict(self) -> str:
        """Say what the whole launch found, for a step that has no finding."""
        findings, gaps = self.launch.findings, self.launch.not_checked
        not_checked = f"Not checked: {preview(gaps, 2)}." if gaps else ""
        if not findings:
            return (
                f"This launch has no findings. {not_checked}".strip() if self.launch.checked else not_checked
            )
        count = f"This launch has {counted(len(findings), 'finding')}"
        if self.stops["finding"]:
            return f'{count}. Click "finding" to go there.'
        if findings[0].block not in (None, self.block):
            return f"{count}. Choose block {findings[0].block} to see the first."
        return f"{count}, at none of these steps. {findings[0].kind}: {findings[0].summary}."

    def _who(self, thread: int) -> object:
        return self.record.thread_indices[thread]

    def _controls_for(self, step: int) -> dict[str, Any]:
        if not self._is_kept(step):
            return {}
        return {"step": step} | ({"thread": self._who(self.thread_at(step))} if step in self._found else {})

    def _go_to(self, label: Label) -> dict[str, Any]:
        """Return the controls that show a label, or none if its step was not kept."""
        if id(label) in self._label_steps:
            return {"step": self._label_steps[id(label)], "thread": self._who(self._thread_of(label))}
        return {} if label.block in (None, self.block) else {"block": label.block}

    def _draw_buttons(self, sheet: Sheet, step: int, found: Found | None) -> float:
        """Draw the buttons from right to left, and return the x at which they start."""
        buttons = {}
        if found and found[0].other:
            other = next(label for label in found[0].labels if label is not found[1])
            buttons["other access" if other.array else "other thread"] = self._go_to(other)
        buttons |= {"◀ back": self._controls_for(step - 1), "step ▶": self._controls_for(step + 1)}
        for name, steps in self.stops.items():
            if steps:
                buttons[f"{name} ▶"] = self._controls_for(_next_of(steps, step))
        x = sheet.width
        for name, sets in reversed(buttons.items()):
            width = lettering.width(name) + 8
            x -= width + 3
            live = INERT
            if "step" in sets:
                live = Live(f"go{name[2]}", f"Go to step {self.record.first + sets['step']:,}", sets=sets)
            elif sets:
                live = Live(f"go{name[2]}", f"Go to block {sets['block']}", sets=sets)
            is_about_a_finding = name in ("finding ▶", "other access", "other thread")
            sheet.cell(
                Box(x, 1, width, 21),
                ALERT if is_about_a_finding else LINE,
                0.45 if sets else 0.15,
                name,
                live,
            )
        return x

    def _link(self, step: int, location: Location) -> Live:
        """Return how a line of source responds: a click goes to the next step on it."""
        visits = self._visits.get(location, [])
        tip = f"{location.code.strip()}\n{counted(len(visits), 'step')} on {location}."
        if not visits:
            return Live(f"line{location.line}", tip)
        sets = self._controls_for(_next_of(visits, step))
        return Live(f"line{location.line}", f"{tip} Click for the next.", sets=sets)

    def _states(self, step: int, found: Found | None) -> Any:
        """Return the name of each thread's state."""
        now = self.steps[step]
        names = np.where(now.states == RETURNED, "returned", "on another line")
        names[now.slots] = "active"
        names[now.states == WAITING] = "at a barrier"
        if found and found[0].kind == "divergent-barrier":
            # The finding tells of threads that finish without arriving. At this step they may still be running.
            waiting = self._thread_of(found[1])
            for later in self.steps[step + 1 :]:
                if waiting in later.slots:
                    break
                names[(later.states == RETURNED) & (names == "on another line")] = SKIPPING
        return names

    def _draw_threads(self, sheet: Sheet, area: Box, step: int, names: Any, chosen: int) -> float:
        now, warps = self.steps[step], ceil(len(names) / WARP_SIZE)
        counts = Counter(names.tolist())
        height = min(ROW + 2, (USUAL_ROWS - 2) * ROW / warps)
        cell = Box(area.x, area.y, area.width / min(WARP_SIZE, max(len(names), 12)), height)
        for thread, name in enumerate(names.tolist()):
            box = cell.column(thread % WARP_SIZE).lowered(thread // WARP_SIZE * height)
            who = self._who(thread)
            line = f", at line {now.lines[thread]}" if now.lines[thread] and name != "returned" else ""
            live = Live(f"t{thread}", f"Thread {who}: {name}{line}", sets={"thread": who})
            sheet.cell(box, STATES[name], 1, thread if height > 12 and cell.width > 15 else "", live)
        for warp in range(0, warps, ceil(12 / int(height))):
            sheet.note((area.x - 4, area.y + (warp + 0.5) * height), f"warp {warp}", "end")
        sheet.outline(cell.column(chosen % WARP_SIZE).lowered(chosen // WARP_SIZE * height), INK, 1.5)
        x, y = area.x - 40, area.y + warps * height + 4
        for name in (name for name in STATES if counts[name]):
            sheet.cell(Box(x, y + 2, 11, 11), STATES[name])
            sheet.note((x + 15, y + 7.5), f"{counts[name]:,} {name}", "start")
            y += 14
        return y

    def _draw_variables(
        self, sheet: Sheet, cell: Box, step: int, threads: range, chosen: int, rows: int
    ) -> float:
        """Draw a table of variables by thread. It prefers those on this line, and tints those that were assigned."""
        now, before = self.steps[step], self.steps[max(step - 1, 0)]
        latest = {thread: now.assignments(now.location, thread) for thread in threads}
        values: dict[int, dict[str, str]] = {thread: {} for thread in threads}
        poisoned = set()
        numbers: dict[str, None] = {}  # The names of the variables that hold no array, in order.
        for thread in threads:
            for name, assignment in latest[thread].items():
                values[thread][name] = format_value(value := assignment.value(thread))
                if self.record.is_poisoned(step, thread, name, assignment):
                    values[thread][name] += ", which comes from an uninitialised value"
                    poisoned.add((thread, name))
                if not holds_an_array(value):
                    numbers[name] = None
        used = [name for name in DOTTED_NAME.findall(now.location.code) if name in numbers]
        kept = list(dict.fromkeys([*used, *reversed(numbers)]))[:rows]
        names = [name for name in numbers if name in kept]
        sheet.label(cell, "threadIdx")
        for column, thread in enumerate(threads):
            box, who, is_active = cell.column(column), self._who(thread), thread in now.slots
            pairs = [f"{name} = {text[:70]}" for name, text in values[thread].items()]
            live = Live(f"t{thread}", "\n".join([f"Thread {who}", *pairs]), sets={"thread": who})
            fill = (BLUE, 0.3) if is_active else (FAINT, 1.0)
            sheet.cell(box, *fill, str(who).replace(" ", ""), live)
            old = before.assignments(now.location, thread) if step else {}
            for row, name in enumerate(names, 1):
                text, is_new = values[thread].get(name, ""), latest[thread].get(name) is not old.get(name)
                tip = f"Thread {who}: {name} = {text}" if text else f"Thread {who} has not assigned {name}"
                live = Live(f"v{row}-{thread}", tip, f"t{thread}", {"thread": who})
                fill = (ORANGE, 0.35) if is_new else (FAINT, 0.6)
                forms = POISON_TEXT if (thread, name) in poisoned else long_and_short(text, cell.width)
                sheet.cell(box.lowered(row * cell.height), *fill, forms, live)
        for row, name in enumerate(names, 1):
            sheet.label(cell.lowered(row * cell.height), lettering.shortened(name, GUTTER - 8))
        table = cell._replace(height=cell.height * (len(names) + 1))
        sheet.outline(table.column(chosen - threads.start), INK, 1.2)
        return table.y + table.height


def _next_of(steps: list[int], step: int) -> int:
    """Return the first of some steps that comes after `step`, or else start again from the first."""
    return steps[bisect_left(steps, step + 1) % len(steps)]


def _caption_height(sheet: Sheet) -> float:
    lines = sum(
        ceil(lettering.width(line, CAPTION_FONT) / sheet.width) for line in sheet.caption.splitlines()
    )
    return CAPTION_LINE * max(lines, 2)
