"""What a simulated launch did: one thread's steps, a warp's sectors, and the traffic of whole runs."""

import linecache
import re
from collections import Counter
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.backends.run import PlanRun
from explainer.base.report import InputError, unknown_name, whole_number
from explainer.base.tables import counted
from explainer.pictures.drawing.palette import ALERT, FAINT, INK, LINE, MUTED, RELATIONS, tint
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import Scene, boxes, write
from explainer.simulator import Event, Launch
from explainer.simulator.checks.cost import SECTOR_BYTES
from explainer.simulator.checks.findings import VERBS
from explainer.simulator.interpreter.events import WARP, Index

MAX_LINES = 22
MAX_ARRAYS = 14
MAX_DRAWN_CELLS = 128
SOURCE_CHARACTERS = 74
STEP_OF_KERNEL = {
    "index_keys": "plan",
    "plan_rows": "plan",
    "find_rows": "count",
    "count_hits": "count",
    "write_triangles": "write",
}
KEY_ARRAYS = re.compile(r"\.((xy|yz|xz)_)?[xyz]$|^triangles$")
MEASURES = {"loads": "Elements loaded from", "sectors": "32-byte sectors touched in"}
MARKS = {
    "read": ("o", RELATIONS["xy"]),
    "write": ("s", ALERT),
    "atomic": ("D", ALERT),
    "barrier": ("|", INK),
    "warp": ("+", INK),
}


def plot_trace(
    launch: Launch, block: Index | None = None, thread: Index | None = None, step: int | None = None
) -> Figure:
    """Return the picture of one thread's steps beside its source lines, and of the elements that it touches.

    By default it is the first thread. With `step`, that step is lit.
    """
    canvas.expect(launch, Launch, "simulate or run.launches")
    first = next(iter(launch.trace.threads()), (0, 0))
    scene = trace_scene(launch, first[0] if block is None else block, first[1] if thread is None else thread)
    if step is not None:
        scene.light(step)
    return scene.figure


def trace_scene(launch: Launch, block: Index, thread: Index) -> Scene:
    """Return the scene behind `plot_trace`. Its `light` takes a step."""
    events = launch.trace.of_thread(block, thread)
    summary = f"{launch.kernel}, block {block} thread {thread}: {counted(len(events), 'step')}"
    summary += ", of a trace that was cut" * launch.trace.truncated
    if not events:
        figure, ax = canvas.one_panel(None, 1.5, summary)
        canvas.title(ax, summary)
        canvas.nothing_to_draw(ax, "The trace has no read, write or barrier of this thread's.")
        return Scene(figure, lambda step: f"Block {block} thread {thread} has no steps.")

    places = sorted(list(dict.fromkeys((e.file, e.line, e.function) for e in events))[:MAX_LINES])
    arrays = list(dict.fromkeys(event.array for event in events if event.array))[:MAX_ARRAYS]
    heights = [0.21 * len(places) + 0.2, 0.21 * len(arrays) + 0.1]
    figure = canvas.new_picture(sum(heights) + 1.1, summary)
    code, memory = figure.subplots(2, 1, height_ratios=heights)
    line_of, strip_of = ({key: row for row, key in enumerate(keys)} for keys in (places, arrays))
    shapes = launch.trace.arrays()
    positions = [_position(event, shapes[event.array][0]) if event.array else None for event in events]
    spans, names = {}, []
    for name in arrays:
        # Where only the start of a long array is used, only the start is drawn.
        used = max(p for e, p in zip(events, positions, strict=True) if e.array == name and p is not None) + 1
        length = prod(shapes[name][0])
        spans[name] = length if length <= max(MAX_DRAWN_CELLS, 4 * used) else max(16, used)
        names.append(canvas.shortened(name, 16) + f"[:{spans[name]}]" * (spans[name] < length))

    def in_time(step: int) -> tuple[float, float] | None:
        row = line_of.get((events[step].file, events[step].line, events[step].function))
        return None if row is None else (0.59 + 0.4 * (step + 0.5) / len(events), row + 0.5)

    def in_memory(step: int) -> tuple[float, float] | None:
        name, position = events[step].array, positions[step]
        if not name or name not in strip_of or position is None:
            return None
        return (position + 0.5) / spans[name], strip_of[name] + 0.5

    canvas.title(code, summary)
    canvas.diagram(
        code,
        (0, 1),
        (len(places), -1),
        {row + 0.5: canvas.shortened(place[2], 16) for row, place in enumerate(places)},
    )
    boxes(code, 0, np.arange(0, len(places), 2), 1, 1, [tint(FAINT, 0.6)], linewidths=0, zorder=0)
    for row, (file, line, _) in enumerate(places):
        text = canvas.shortened(linecache.getline(file, line).split("  #")[0], SOURCE_CHARACTERS)
        write(code, 0.003, row + 0.5, f"{line:>3}  {text}", canvas.FONT - 1.5, ha="left", family="monospace")
    write(code, 0.59, -0.5, "time →", ha="left", color=MUTED)
    canvas.title(memory, "The elements that it touches")
    canvas.diagram(
        memory,
        (0, 1),
        (max(len(arrays), 1), 0),
        {row + 0.5: name for row, name in enumerate(names)},
    )
    for row, name in enumerate(arrays):
        cells = spans[name] if spans[name] <= MAX_DRAWN_CELLS else 1
        boxes(memory, np.arange(cells) / cells, row + 0.08, 1 / cells, 0.84, FAINT)
    for kind, (marker, colour) in MARKS.items():
        steps = [step for step, event in enumerate(events) if event.kind == kind]
        for ax, place in ((code, in_time), (memory, in_memory)):
            if points := sorted({point for step in steps if (point := place(step))}):
                size = 7 if marker == "|" else 4
                ax.plot(
                    *zip(*points, strict=True),
                    marker,
                    color=colour,
                    markersize=size,
                    label=kind,
                    clip_on=False,
                )
    code.legend(
        frameon=False, fontsize=canvas.FONT - 1, loc="upper right", ncols=5, borderaxespad=0, borderpad=0,
        columnspacing=0.6, handletextpad=0,
    )  # fmt: skip

    def light(step: int) -> str:
        step = whole_number("step", step, low=0, high=len(events) - 1)
        for ax, point in ((code, in_time(step)), (memory, in_memory(step))):
            if point:
                boxes(ax, 0, point[1] - 0.5, 1, 1, [(RELATIONS["yz"], 0.22)], linewidths=0)
                ax.plot(*point, "o", markersize=10, markerfacecolor="none", color=INK, clip_on=False)
        return f"Step {step}: {_in_words(events[step], launch.labels)} at {events[step].where}."

    return Scene(figure, light)


def _position(event: Event, shape: tuple[int, ...]) -> int:
    return int(
        np.ravel_multi_index(event.index, shape) if isinstance(event.index, tuple) else event.index or 0
    )


def _in_words(event: Event, labels: Any) -> str:
    if event.kind in VERBS:
        value = event.value if event.kind == "read" else f"now {event.value}"
        if labels is not None and KEY_ARRAYS.search(str(event.array)) and 0 <= event.value < len(labels):
            value = f"{value} (the key of {labels[event.value]})"
        return f"{event.who} {VERBS[event.kind]} {event.element}, which is {value},"
    return f"{event.who} waits for its {'block' if event.kind == 'barrier' else 'warp'}"


def plot_sectors(launch: Launch, ax: Axes | None = None) -> Figure:
    """Return the picture of the 32-byte sectors that the first warp touches, in each small global array."""
    canvas.expect(launch, Launch, "simulate or run.launches")
    warp, shapes = set(launch.trace.threads()[:WARP]), launch.trace.arrays()
    touched: dict[str, set[int]] = {}
    for event in launch.trace:
        if event.space == "global" and event.index is not None and (event.block, event.thread) in warp:
            shape, itemsize = shapes[str(event.array)]
            if prod(shape) * itemsize <= 64 * SECTOR_BYTES:
                touched.setdefault(str(event.array), set()).add(_position(event, shape) * itemsize)
    sectors = {
        name: sorted({offset // SECTOR_BYTES for offset in offsets}) for name, offsets in touched.items()
    }
    summary = "Sectors that one warp touches: " + ", ".join(
        f"{len(found)} of {name}" for name, found in sectors.items()
    )
    figure, ax = canvas.one_panel(ax, 0.9 + 0.45 * max(1, len(touched)), summary)
    canvas.title(ax, "What one warp asks for (dark), and the 32-byte sectors that are fetched for it (light)")
    if not touched:
        canvas.nothing_to_draw(ax, "The first warp touches no global array that is small enough to draw.")
        return figure
    sizes = {name: prod(shapes[name][0]) * shapes[name][1] for name in touched}
    width = max(*sizes.values(), SECTOR_BYTES)
    canvas.diagram(
        ax,
        (0, 1.14 * width),
        (len(touched), 0),
        {row + 0.5: canvas.shortened(name) for row, name in enumerate(touched)},
    )
    for row, (name, offsets) in enumerate(touched.items()):
        starts = np.arange(0, sizes[name], SECTOR_BYTES)
        fills = [
            tint(RELATIONS["xy"], 0.25) if start // SECTOR_BYTES in sectors[name] else FAINT
            for start in starts
        ]
        boxes(ax, starts, row + 0.1, SECTOR_BYTES, 0.8, fills, linewidths=2)
        boxes(ax, sorted(offsets), row + 0.27, shapes[name][1], 0.46, RELATIONS["xy"], linewidths=0.5)
        write(ax, 1.015 * width, row + 0.5, counted(len(sectors[name]), "sector"), ha="left")
    return figure


def plot_traffic(runs: Mapping[str, PlanRun], ax: Axes | None = None, *, measure: str = "loads") -> Figure:
    """Return the picture of each step's global "loads" or "sectors", for simulated runs by name."""
    if measure not in MEASURES:
        raise unknown_name("measure", measure, MEASURES)
    loads: dict[str, Counter[str]] = {name: Counter() for name in runs}
    for name, run in runs.items():
        canvas.expect(run, PlanRun, "run_plan")
        if not run.launches:
            raise InputError(f"{name} has no cost to draw; run it with backend='simulator'")
        for launch in run.launches:
            loads[name][STEP_OF_KERNEL.get(launch.kernel, "scans")] += (
                launch.cost.global_loads if measure == "loads" else launch.cost.sectors
            )
    summary = f"Global {measure}: " + ", ".join(
        f"{name} {by_step.total():,}" for name, by_step in loads.items()
    )
    figure, ax = canvas.one_panel(ax, 1.3 + 0.45 * len(runs), summary)
    canvas.title(ax, f"{MEASURES[measure]} global memory, by step")
    canvas.chart(ax, "", "")
    left = np.zeros(len(runs))
    for step, colour in zip(
        ("plan", "count", "write", "scans"),
        (INK, RELATIONS["xy"], tint(RELATIONS["xy"], 0.45), LINE),
        strict=True,
    ):
        widths = [by_step[step] for by_step in loads.values()]
        ax.barh(np.arange(len(runs)), widths, 0.7, left=left, color=colour, label=step)
        left += widths
    for row, total in enumerate(left):
        write(ax, total, row, f"  {total:,.0f}", ha="left")
    ax.set_yticks(range(len(runs)), [canvas.shortened(name) for name in runs], parse_math=False)
    ax.set(xlim=(0, 1.12 * left.max(initial=1)), ylim=(len(runs) - 0.5, -1.1))
    ax.legend(frameon=False, fontsize=canvas.FONT, loc="upper left", ncols=4, borderaxespad=0)
    return figure
