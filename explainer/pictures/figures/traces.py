"""What a simulated launch did: one thread's steps, and a warp's sectors."""

import re
from collections import defaultdict
from math import prod
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import whole_number
from explainer.base.tables import counted
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, TITLE_HEIGHT, Box, Live, Point, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, MUTED, ORANGE
from explainer.pictures.drawing.still import expect, plot
from explainer.pictures.figures.bars import OVERVIEW_HEIGHT, draw_overview, spelt
from explainer.simulator import Event, Launch
from explainer.simulator.checks.cost import SECTOR_BYTES
from explainer.simulator.engine.events import Index
from explainer.simulator.frontend.ir import WARP_SIZE
from explainer.simulator.labels import VERBS

MAX_LINES, MAX_ARRAYS, MAX_DRAWN_CELLS = 22, 14, 128
# The steps on one page of a live picture, and of a still one.
LIVE_STEPS, STILL_STEPS = 72, 400
GUTTER, LIVE_HEIGHT = 112, 376
KEY_ARRAYS = re.compile(r"\.((xy|yz|xz)_)?[xyz]$|^triangles$")


def plot_trace(
    launch: Launch, block: Index | None = None, thread: Index | None = None, step: int | None = None
) -> Figure:
    """Return the picture of one thread's steps beside its source lines, and of the elements that it touches.

    By default it is the first thread. With `step`, that step is lit.
    """
    expect(launch, Launch, "simulate or run.launches")
    first = next(iter(launch.trace.threads()), (0, 0))
    steps = Steps(launch, first[0] if block is None else block, first[1] if thread is None else thread)
    if steps.events and step is not None:
        step = whole_number("step", step, low=0, high=len(steps.events) - 1)
    return plot(lambda sheet: steps.draw(sheet, step))


class Steps:
    """One thread's steps, to be drawn a page at a time: against its lines in time, and against its arrays."""

    def __init__(self, launch: Launch, block: Index, thread: Index) -> None:
        self.launch, self.who = launch, f"block {block} thread {thread}"
        self.events, self.shapes = launch.trace.of_thread(block, thread), launch.trace.arrays()

    def draw(self, sheet: Sheet, step: int | None) -> None:
        """Draw the page that has a step, and light it."""
        events, top = self.events, TITLE_HEIGHT
        cut = ", of a trace that was cut" if self.launch.trace.truncated else ""
        sheet.summary = f"{self.launch.kernel}, {self.who}: {counted(len(events), 'step')}{cut}"
        sheet.title(sheet.summary, room=sheet.width - 200)
        sheet.limits["step"] = max(len(events) - 1, 0)
        if not events:
            sheet.caption = f"{self.who.capitalize()} has no steps."
            sheet.nothing("The trace has no read, write or barrier of this thread's.")
            return
        near = min(step or 0, len(events) - 1)
        shown = page_of(near, STILL_STEPS if sheet.is_still else LIVE_STEPS, len(events))
        if len(shown) < len(events):
            area, heading = Box(2, top, sheet.width - 4, 0), f"Writes and waits in all {len(events):,} steps"
            draw_overview(sheet, area, "step", len(events), shown, self._bar, heading)
            top += OVERVIEW_HEIGHT
        lines = _nearest({each: (events[each].file, events[each].line) for each in shown}, near, MAX_LINES)
        arrays = _nearest(
            {each: events[each].array for each in shown if events[each].array}, near, MAX_ARRAYS
        )
        room = 20 if sheet.is_still else (LIVE_HEIGHT - top) / (len(lines) + len(arrays))
        line = Box(GUTTER, top, sheet.width - GUTTER - 2, min(20, max(12.5, room)))
        time = Box(*line.at(0.58, 0), 0.41 * line.width / len(shown), line.height * len(lines))
        self._chosen = None if step is None else near
        for row, place in enumerate(sorted(lines)):
            self._draw_line(
                sheet, line.lowered(row * line.height), lines[place], time.column(-shown.start), row
            )
        for each in shown:
            live = Live(f"time{each}", self._in_words(each), f"step{each} at{each}", {"step": each})
            sheet.shape("box", time.column(each - shown.start), INK, 0, live)
        line = line.lowered(time.height + 22)
        sheet.text((2, line.y - 10), "The elements that it touches", INK, "start")
        sheet.note((sheet.width - 4, line.y - 14), "time →", "end")
        for row, (name, steps) in enumerate(arrays.items()):
            self._draw_array(sheet, line.lowered(row * line.height), name, steps)
        for place, kind in enumerate(("read", "write", "barrier")):
            _draw_sign(sheet, (sheet.width - 190 + 62 * place, 11), kind, INERT)
            sheet.note((sheet.width - 182 + 62 * place, 11), kind, "start")
        sheet.height, sheet.caption = line.y + line.height * len(arrays) + 2, self._in_words(near)

    def _bar(self, steps: range) -> tuple[float, Live]:
        writes = sum(self.events[each].kind != "read" for each in steps) / len(steps)
        return 0.2 + writes, Live(f"run{steps[0]}", spelt("Step", steps), sets={"step": steps[0]})

    def _draw_line(self, sheet: Sheet, box: Box, steps: list[int], time: Box, row: int) -> None:
        event, y = self.events[steps[0]], box.y + box.height / 2
        tip = f"{event.source}\nLine {event.line} of {event.function}: {counted(len(steps), 'step')}.".strip()
        live = Live(f"line{row} {tagged('at', steps)}", tip, tagged("step", steps), {"step": steps[0]})
        colour, strength = (ORANGE, 0.25) if self._chosen in steps else (FAINT, 0 if row % 2 else 0.6)
        sheet.shape("box", box, colour, strength, live)
        sheet.note((box.x - 6, y), lettering.shortened(event.function, GUTTER - 8, 10.5), "end")
        sheet.code((box.x + 2, y), f"{event.line:>3} {event.source.split('  #')[0]}", 0.57 * box.width)
        for step in steps:
            self._draw_step(sheet, (time.column(step).at(0.5, 0)[0], y), step)

    def _draw_array(self, sheet: Sheet, box: Box, name: str, steps: list[int]) -> None:
        """Draw an array as a strip. Where only the start of a long one is used, only the start is drawn."""
        shape, touches = self.shapes[name][0], defaultdict(list)
        for step in steps:
            touches[position_of(self.events[step], shape)].append(step)
        length, used = prod(shape), max(touches) + 1
        span = length if length <= max(MAX_DRAWN_CELLS, 4 * used) else max(16, used)
        name += f"[:{span}]" if span < length else ""
        sheet.note((box.x - 6, box.y + box.height / 2), lettering.shortened(name, GUTTER - 8, 10.5), "end")
        cell, fill = (
            box._replace(width=box.width / span),
            (ORANGE, 0.25) if self._chosen in steps else (FAINT, 1),
        )
        for each in map(cell.column, range(span)) if span <= MAX_DRAWN_CELLS else [box]:
            sheet.cell(each, *fill)
        for position, some in touches.items():
            (x, y), wide, tags = cell.column(position).at(0.5, 0.5), max(cell.width, 8), tagged("step", some)
            tip = self._in_words(some[0]) + (
                f"\nIt is touched at {len(some)} steps here." if some[1:] else ""
            )
            live = Live(tags, tip, f"{tags} {tagged('at', some)}", {"step": some[0]})
            sheet.shape("box", Box(x - wide / 2, box.y, wide, box.height), INK, 0, live)
            for step in some:
                self._draw_step(sheet, (x, y), step)

    def _draw_step(self, sheet: Sheet, point: Point, step: int) -> None:
        _draw_sign(sheet, point, self.events[step].kind, Live(f"step{step}"))
        if step == self._chosen:
            sheet.outline(Box(point[0] - 7, point[1] - 7, 14, 14), INK, 1.4, "pill")

    def _in_words(self, step: int) -> str:
        event, labels = self.events[step], self.launch.labels
        does = f"waits for its {'block' if event.kind == 'barrier' else 'warp'}"
        if event.kind in VERBS:
            value = event.value if event.kind == "read" else f"now {event.value}"
            if labels is not None and KEY_ARRAYS.search(str(event.array)) and 0 <= event.value < len(labels):
                value = f"{value} (the key of {labels[event.value]})"
            does = f"{VERBS[event.kind]} {event.element}, which is {value},"
        return f"Step {step}: {event.who} {does} at {event.location}."


def _nearest(keys: dict[int, Any], chosen: int, most: int) -> dict[Any, list[int]]:
    """Return the steps of each key, for as many keys as there is room for: those nearest the chosen step."""
    steps = defaultdict(list)
    for step, key in keys.items():
        steps[key].append(step)
    kept = sorted(steps, key=lambda key: min(abs(step - chosen) for step in steps[key]))[:most]
    return {key: some for key, some in steps.items() if key in kept}


def _draw_sign(sheet: Sheet, point: Point, kind: str, live: Live) -> None:
    x, y = point
    if kind == "atomic":
        sheet.shape("polygon", [(x - 4, y), (x, y - 4), (x + 4, y), (x, y + 4)], ALERT, 1, live)
    elif kind in VERBS:
        shape, colour = ("pill", BLUE) if kind == "read" else ("box", ALERT)
        sheet.shape(shape, Box(x - 3, y - 3, 6, 6), colour, 1, live)
    else:
        sheet.line([(x, y - 5), (x, y + 5)], INK if kind == "barrier" else MUTED, 1.4, live)


def position_of(event: Event, shape: tuple[int, ...]) -> int:
    """Return the place in its array, laid flat, of the element that an event touches."""
    is_tuple = isinstance(event.index, tuple)
    return int(np.ravel_multi_index(event.index, shape) if is_tuple else event.index or 0)  # type: ignore[arg-type]


def plot_sectors(launch: Launch, ax: Axes | None = None) -> Figure:
    """Return the picture of the 32-byte sectors that the first warp touches, in each small global array."""
    expect(launch, Launch, "simulate or run.launches")
    warp, shapes = set(launch.trace.threads()[:WARP_SIZE]), launch.trace.arrays()
    sizes = {name: prod(shape) * itemsize for name, (shape, itemsize) in shapes.items()}
    touched: dict[str, set[int]] = {}
    for event in launch.trace:
        if event.space == "global" and event.index is not None and (event.block, event.thread) in warp:
            shape, itemsize = shapes[name := str(event.array)]
            if sizes[name] <= 64 * SECTOR_BYTES:
                touched.setdefault(name, set()).add(position_of(event, shape) * itemsize)
    sectors = {name: {offset // SECTOR_BYTES for offset in offsets} for name, offsets in touched.items()}

    def draw(sheet: Sheet) -> None:
        counts = ", ".join(f"{len(found)} of {name}" for name, found in sectors.items())
        sheet.summary = f"Sectors that one warp touches: {counts}"
        sheet.height = TITLE_HEIGHT + 6 + 40 * len(touched)
        sheet.title("What one warp asks for (dark), and the 32-byte sectors that are fetched for it (light)")
        if not touched:
            sheet.nothing("The first warp touches no global array that is small enough to draw.")
        longest = max((-(-sizes[name] // SECTOR_BYTES) for name in touched), default=1)
        for row, (name, offsets) in enumerate(touched.items()):
            line = Box(GUTTER, TITLE_HEIGHT + 6 + 40 * row, (sheet.width - GUTTER - 84) / longest, 34)
            sheet.label(line, lettering.shortened(name, GUTTER - 8))
            for sector in range(-(-sizes[name] // SECTOR_BYTES)):
                fill = (BLUE, 0.25) if sector in sectors[name] else (FAINT, 1)
                sheet.cell(line.column(sector + 0.01, 0.98), *fill)
            for offset in sorted(offsets):
                element = line.column(offset / SECTOR_BYTES, shapes[name][1] / SECTOR_BYTES)
                sheet.cell(element.lowered(8, 18), BLUE)
            sheet.text((sheet.width - 76, line.y + 17), counted(len(sectors[name]), "sector"), INK, "start")

    return plot(draw, ax)
