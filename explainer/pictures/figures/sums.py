"""The prefix sum at work: its scan, the search of it, and the line of items that it lays out."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from explainer.base.tables import counted, preview
from explainer.pictures import schedules
from explainer.pictures.drawing.palette import (
    FAINT,
    INK,
    LINE,
    MUTED,
    PAPER,
    RELATIONS,
    block_colour,
    ink_on,
    tint,
)
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import Scene, boxes, write
from explainer.plan import Numbers, exclusive_scan

COLOUR, SOUGHT = RELATIONS["xy"], RELATIONS["yz"]
MAX_DRAWN_CUTS = 200
# The distance from one round of the scan to the next, in cells. The rest of it is for the arrows.
ROUND = 1.7


def sums_scene(work: Numbers, edited: int, unit: int) -> Scene:
    """Return a table with a column a row, above the items. Its `light` takes the scan's round and an item."""
    rows, prefix = len(work), exclusive_scan(work)
    states, total = schedules.scan_rounds(work)[0], int(prefix[-1])
    rounds, probes, span = len(states) - 1, (rows + 1).bit_length(), max(rows + 1, 12)
    prefix_top = rounds * ROUND + 1.6
    search_top = prefix_top + 1.3
    blocks = -(-total // unit)
    summary = f"The prefix sum is {preview(prefix)}: {counted(total, 'item')} in {counted(blocks, 'block')} of {unit:,}"
    figure = canvas.new_picture(0.24 * (search_top + probes) + 1.9, summary)
    table, line = figure.subplots(2, 1, height_ratios=[search_top + probes + 1, 3.6])
    names = {-0.5: "row", 0.5: "work", prefix_top + 0.5: "prefix"}
    names |= {
        ROUND * level + 0.5: f"round {level}: add from {2 ** (level - 1)} back"
        for level in range(1, rounds + 1)
    }
    names |= {search_top + step + 0.5: f"search, step {step + 1}" for step in range(probes)}
    canvas.diagram(table, (0, span), (search_top + probes, -1), names)
    canvas.title(table, "A scan makes the prefix sum, and a binary search of it finds an item's row")
    size = canvas.size_to_fit([total, rows], canvas.panel_points(table) / span)

    def cells(top: float, values: Numbers, fills: list[canvas.Colour]) -> None:
        boxes(table, np.arange(len(values)) + 0.04, top, 0.92, 1, fills)
        for column, (value, fill) in enumerate(zip(values, fills, strict=True)) if size else ():
            write(table, column + 0.5, top + 0.5, value, size or 0, color=ink_on(fill))

    for column in range(rows + 1):
        write(table, column + 0.5, -0.5, column if column < rows else "end", canvas.FONT - 1.5, color=MUTED)
    cells(0, work, [FAINT] * rows)
    boxes(table, edited + 0.04, 0, 0.92, 1, "none", edgecolors=INK, linewidths=1.4, zorder=5)
    cells(prefix_top, prefix, [COLOUR] * (rows + 1))
    _draw_items(line, prefix, unit)

    def light(reached: int, item: int) -> str:
        for level in range(1, reached + 1):
            stride, top, colour = 2 ** (level - 1), ROUND * level, COLOUR if level == reached else LINE
            cells(top, states[level], [tint(colour, 0.3) if row >= stride else FAINT for row in range(rows)])
            _arrows(table, [(row - stride, row) for row in range(stride, rows)], top - ROUND + 1, top, colour)
        if reached == rounds:
            _arrows(table, [(row, row + 1) for row in range(rows)], prefix_top - 0.6, prefix_top, COLOUR)
        scanned = f"After {counted(reached, 'round')}, each thread has the sum of up to {counted(2**reached, 'value')}."
        if not total:
            return f"{summary}. {scanned}"
        start, end = 0, rows + 1
        for step in range(probes):
            if start < end:
                middle, top = (start + end) // 2, search_top + step
                boxes(table, start, top + 0.1, end - start, 0.8, [tint(SOUGHT, 0.2)])
                boxes(table, middle, top + 0.1, 1, 0.8, SOUGHT)
                is_past = prefix[middle] > item
                write(table, middle + 0.5, top + 0.5, ">" if is_past else "≤")
                start, end = (start, middle) if is_past else (middle + 1, end)
        row = start - 1
        boxes(table, row + 0.04, prefix_top, 0.92, 1, "none", edgecolors=SOUGHT, linewidths=2.5, zorder=5)
        boxes(
            line,
            [item, item],
            0,
            1,
            2,
            "none",
            edgecolors=[PAPER, SOUGHT],
            linewidths=[4.5, 2.5],
            zorder=6,
            clip_on=False,
        )
        found = f"The last entry ≤ {item:,} is row {row}'s, so item {item:,} is offset {item - prefix[row]:,} of it"
        return f"{summary}. {scanned} {found}, in block {item // unit:,}."

    return Scene(figure, light)


def _arrows(ax: Axes, columns: list[tuple[int, int]], top: float, bottom: float, colour: str) -> None:
    lines = [[(start + 0.5, top), (end + 0.5, bottom)] for start, end in columns]
    ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.8), autolim=False)


def _draw_items(ax: Axes, prefix: Numbers, unit: int) -> None:
    total = int(prefix[-1])
    canvas.title(ax, "The items end to end: the prefix sum cuts them into rows, and the unit into blocks")
    if not total:
        canvas.nothing_to_draw(ax, "No work, so no items.")
        return
    canvas.chart(ax, "", "")
    ax.spines[:].set_visible(False)
    ax.set(xlim=(0, max(total, 12)), ylim=(2.1, -0.1))
    ax.set_yticks([0.5, 1.5], ["row", "block"])
    rows, cuts = (
        np.flatnonzero(np.diff(prefix)),
        np.append(np.arange(0, min(total, unit * MAX_DRAWN_CUTS), unit), total),
    )
    shades = [tint(COLOUR, 0.25 + 0.25 * (place % 2)) for place in range(len(rows))]
    colours: list[canvas.Colour] = [*map(block_colour, range(len(cuts) - 1))]
    if total > unit * MAX_DRAWN_CUTS:  # The rest are too many to draw.
        colours[-1] = FAINT
    bands: Any = (
        (rows, prefix[rows], np.diff(prefix)[rows], shades),
        (range(len(colours)), cuts[:-1], np.diff(cuts), colours),
    )
    cell = 0.85 * canvas.panel_points(ax) / max(total, 12)
    for top, (numbers, starts, widths, fills) in enumerate(bands):
        boxes(ax, starts, top + 0.04, widths, 0.92, fills)
        for number, start, width, fill in zip(numbers, starts, widths, fills, strict=True):
            if fill != FAINT and (size := canvas.size_to_fit([number], cell * width)):
                write(ax, start + width / 2, top + 0.5, number, size, color=ink_on(fill))
