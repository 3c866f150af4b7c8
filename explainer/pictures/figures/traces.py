"""Pictures of a simulated launch's trace: one thread's steps, and the memory sectors that a warp touches."""

import re
from collections import defaultdict
from math import ceil, prod
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import whole_number
from explainer.base.tables import counted
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, TITLE_HEIGHT, Box, Live, Point, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, MUTED, ORANGE
from explainer.pictures.drawing.still import expect, new_sheet, to_figure
from explainer.pictures.figures.bars import OVERVIEW_HEIGHT, draw_overview, named
from explainer.simulator import SECTOR_BYTES, WARP_SIZE, Event, Index, Launch
from explainer.simulator.labels import VERBS

MAX_LINES, MAX_ARRAYS, MAX_DRAWN_CELLS, MAX_DRAWN_SECTORS = 22, 14, 128, 64
LIVE_STEPS, STILL_STEPS = 72, 400  # The steps on one page of an explorer, and of a still picture.
GUTTER, LIVE_HEIGHT = 112, 376
KEY_ARRAYS = re.compile(r"\.((xy|yz|xz)_)?[xyz]$|^triangles$")  # The join's arrays that hold keys.


def plot_trace(
    launch: Launch, block: Index | None = None, thread: Index | None = None, step: int | None = None
) -> Figure:
    """Return a picture of one thread's steps beside its source lines, and of the elements that it touches.

    By default it shows the first thread. With `step`, that step is highlighted.
    """
    expect(launch, Launch, "simulate or run.launches")
    first = next(iter(launch.trace.threads()), (0, 0))
    steps = Steps(launch, first[0] if block is None else block, first[1] if thread is None else thread)
    if steps.events and step is not None:
        step = whole_number("step", step, low=0, high=len(steps.events) - 1)
    sheet = Sheet()
    steps.draw(sheet, step)
    return to_figure(sheet)


class Steps:
    """One thread's steps, drawn a page at a time: on a timeline beside the source, and on the arrays."""

    def __init__(self, launch: Launch, block: Index, thread: Index) -> None:
        self.launch, self.who = launch, f"block {block} thread {thread}"
        self.events = launch.trace.of_thread(block, thread)
        self.shapes = launch.trace.arrays()

    def draw(self, sheet: Sheet, step: int | None) -> None:
        """Draw the page that holds a step, and highlight the step."""
        events = self.events
        truncated = ", from a truncated trace" if self.launch.trace.truncated else ""
        sheet.summary = f"{self.launch.kernel}, {self.who}: {counted(len(events), 'step')}{truncated}"
        sheet.title(sheet.summary, room=sheet.width - 200)
        sheet.limits["step"] = max(len(events) - 1, 0)
        if not events:
            sheet.caption = f"{self.who.capitalize()} has no steps."
            sheet.nothing("The trace has no read, write or barrier for this thread.")
            return
        focus = min(step or 0, len(events) - 1)
        self._chosen = None if step is None else focus
        shown = page_of(focus, STILL_STEPS if sheet.is_still else LIVE_STEPS, len(events))
        top = TITLE_HEIGHT
        if len(shown) < len(events):
            heading = f"Writes and barriers in all {len(events):,} steps"
            area = Box(2, top, sheet.width - 4, 0)
            draw_overview(sheet, area, heading, "step", len(events), shown, self._bar)
            top += OVERVIEW_HEIGHT
        lines = _group_nearest({n: (events[n].file, events[n].line) for n in shown}, focus, MAX_LINES)
        arrays = _group_nearest({n: events[n].array for n in shown if events[n].array}, focus, MAX_ARRAYS)
        height = 20 if sheet.is_still else (LIVE_HEIGHT - top) / (len(lines) + len(arrays))
        line = Box(GUTTER, top, sheet.width - GUTTER - 2, min(20, max(12.5, height)))
        # The timeline's column for step 0, which is off the sheet on later pages.
        timeline = line.column(0.58, 0.41).split(len(shown)).column(-shown.start)
        timeline = timeline._replace(height=line.height * len(lines))
        for row, location in enumerate(sorted(lines)):
            self._draw_source_line(sheet, line.lowered(row * line.height), lines[location], timeline, row)
        for number in shown:
            live = Live(f"time{number}", self._describe(number), f"step{number} at{number}", {"step": number})
            sheet.shape("box", timeline.column(number), INK, 0, live)
        line = line.lowered(timeline.height + 22)
        sheet.text((2, line.y - 10), "The elements that it touches", INK, "start")
        sheet.note((sheet.width - 4, line.y - 14), "time →", "end")
        for row, (name, steps) in enumerate(arrays.items()):
            self._draw_array(sheet, line.lowered(row * line.height), name, steps)
        for index, kind in enumerate(("read", "write", "barrier")):  # The legend.
            _draw_symbol(sheet, (sheet.width - 190 + 62 * index, 11), kind, INERT)
            sheet.note((sheet.width - 182 + 62 * index, 11), kind, "start")
        sheet.height = line.y + line.height * len(arrays) + 2
        sheet.caption = self._describe(focus)

    def _bar(self, steps: range) -> tuple[float, Live]:
        not_reads = sum(self.events[step].kind != "read" for step in steps) / len(steps)
        return 0.2 + not_reads, Live(f"run{steps[0]}", named("Step", steps), sets={"step": steps[0]})

    def _draw_source_line(self, sheet: Sheet, box: Box, steps: list[int], timeline: Box, row: int) -> None:
        event, y = self.events[steps[0]], box.y + box.height / 2
        tip = f"{event.source}\nLine {event.line} of {event.function}: {counted(len(steps), 'step')}.".strip()
        live = Live(f"line{row} {tagged('at', steps)}", tip, tagged("step", steps), {"step": steps[0]})
        stripe = FAINT, 0 if row % 2 else 0.6
        colour, strength = (ORANGE, 0.25) if self._chosen in steps else stripe
        sheet.shape("box", box, colour, strength, live)
        sheet.note((box.x - 6, y), lettering.shortened(event.function, GUTTER - 8, 10.5), "end")
        sheet.code((box.x + 2, y), f"{event.line:>3} {event.location.code.strip()}", 0.57 * box.width)
        for step in steps:
            self._draw_step(sheet, (timeline.column(step + 0.5).x, y), step)

    def _draw_array(self, sheet: Sheet, box: Box, name: str, steps: list[int]) -> None:
        """Draw an array as a strip. If only the start of a long array is used, only the start is drawn."""
        shape, _ = self.shapes[name]
        steps_by_element = defaultdict(list)
        for step in steps:
            steps_by_element[_flat_index(self.events[step], shape)].append(step)
        length, used = prod(shape), max(steps_by_element) + 1
        if length > max(MAX_DRAWN_CELLS, 4 * used):
            length = max(16, used)
            name += f"[:{length}]"
        sheet.note((box.x - 6, box.y + box.height / 2), lettering.shortened(name, GUTTER - 8, 10.5), "end")
        cell = box.split(length)
        fill = (ORANGE, 0.25) if self._chosen in steps else (FAINT, 1)
        for part in map(cell.column, range(length)) if length <= MAX_DRAWN_CELLS else [box]:
            sheet.cell(part, *fill)
        for element, touches in steps_by_element.items():
            x, y = cell.column(element).at(0.5, 0.5)
            width = max(cell.width, 8)  # Wide enough to point at.
            more = f"\nIt is touched at {len(touches)} steps on this page." if len(touches) > 1 else ""
            tags, tip = tagged("step", touches), self._describe(touches[0]) + more
            live = Live(tags, tip, f"{tags} {tagged('at', touches)}", {"step": touches[0]})
            sheet.shape("box", Box(x - width / 2, box.y, width, box.height), INK, 0, live)
            for step in touches:
                self._draw_step(sheet, (x, y), step)

    def _draw_step(self, sheet: Sheet, point: Point, step: int) -> None:
        _draw_symbol(sheet, point, self.events[step].kind, Live(f"step{step}"))
        if step == self._chosen:
            sheet.outline(Box(point[0] - 7, point[1] - 7, 14, 14), INK, 1.4, "pill")

    def _describe(self, step: int) -> str:
        event = self.events[step]
        labels = getattr(self.launch, "labels", None)  # Only a launch of the join has them.
        action = "waits for its block" if event.kind == "barrier" else "waits for its warp"
        if event.kind in VERBS:
            value = event.value if event.kind == "read" else f"now {event.value}"
            if labels is not None and KEY_ARRAYS.search(str(event.array)) and 0 <= event.value < len(labels):
                value = f"{value} (the key of {labels[event.value]})"
            action = f"{VERBS[event.kind]} {event.element}, which is {value},"
        return f"Step {step}: {event.who} {action} at {event.location.with_code()}."


def _group_nearest(keys: dict[int, Any], chosen: int, max_groups: int) -> dict[Any, list[int]]:
    """Group steps by their keys, and keep the groups that come nearest to the chosen step."""
    groups = defaultdict(list)
    for step, key in keys.items():
        groups[key].append(step)
    kept = sorted(groups, key=lambda key: min(abs(step - chosen) for step in groups[key]))[:max_groups]
    return {key: steps for key, steps in groups.items() if key in kept}


def _draw_symbol(sheet: Sheet, point: Point, kind: str, live: Live) -> None:
    x, y = point
    if kind == "atomic":
        sheet.shape("polygon", [(x - 4, y), (x, y - 4), (x + 4, y), (x, y + 4)], ALERT, 1, live)
    elif kind in VERBS:
        shape, colour = ("pill", BLUE) if kind == "read" else ("box", ALERT)
        sheet.shape(shape, Box(x - 3, y - 3, 6, 6), colour, 1, live)
    else:
        sheet.line([(x, y - 5), (x, y + 5)], INK if kind == "barrier" else MUTED, 1.4, live)


def _flat_index(event: Event, shape: tuple[int, ...]) -> int:
    """Return the index, in the flattened array, of the element that an event touches."""
    is_tuple = isinstance(event.index, tuple)
    return int(np.ravel_multi_index(event.index, shape) if is_tuple else event.index or 0)  # type: ignore[arg-type]


def plot_sectors(launch: Launch, ax: Axes | None = None) -> Figure:
    """Return a picture of the 32-byte sectors that the first warp touches, in each small global array."""
    expect(launch, Launch, "simulate or run.launches")
    warp, arrays = set(launch.trace.threads()[:WARP_SIZE]), launch.trace.arrays()
    lengths = {name: ceil(prod(shape) * size / SECTOR_BYTES) for name, (shape, size) in arrays.items()}
    touched = defaultdict(set)  # The byte offsets in each array.
    for event in launch.trace:
        if event.space == "global" and event.index is not None and (event.block, event.thread) in warp:
            name = str(event.array)
            shape, itemsize = arrays[name]
            if lengths[name] <= MAX_DRAWN_SECTORS:
                touched[name].add(_flat_index(event, shape) * itemsize)
    sectors = {name: {offset // SECTOR_BYTES for offset in offsets} for name, offsets in touched.items()}
    counts = ", ".join(f"{len(found)} of {name}" for name, found in sectors.items())
    sheet = new_sheet(ax, f"Sectors that one warp touches: {counts}")
    sheet.height = TITLE_HEIGHT + 6 + 40 * len(touched)
    sheet.title("What one warp asks for (dark), and the 32-byte sectors that are fetched for it (light)")
    if not touched:
        sheet.nothing("The first warp touches no global array that is small enough to draw.")
    longest = max((lengths[name] for name in touched), default=1)
    for row, (name, offsets) in enumerate(touched.items()):
        line = Box(GUTTER, TITLE_HEIGHT + 6 + 40 * row, (sheet.width - GUTTER - 84) / longest, 34)
        sheet.label(line, lettering.shortened(name, GUTTER - 8))
        for sector in range(lengths[name]):
            fill = (BLUE, 0.25) if sector in sectors[name] else (FAINT, 1)
            sheet.cell(line.column(sector + 0.01, 0.98), *fill)
        for offset in sorted(offsets):
            sheet.cell(line.split(SECTOR_BYTES).column(offset, arrays[name][1]).lowered(8, 18), BLUE)
        sheet.text((sheet.width - 76, line.y + 17), counted(len(sectors[name]), "sector"), INK, "start")
    return to_figure(sheet, ax)
