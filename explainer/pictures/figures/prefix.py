"""The prefix sum: what it means, and how a block computes it."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import InputError
from explainer.base.tables import counted, preview
from explainer.pictures import measures
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Drag, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import (
    ALERT,
    BLUE,
    FAINT,
    INK,
    LINE,
    MUTED,
    ORANGE,
    PAPER,
    block_colour,
)
from explainer.pictures.drawing.still import expect, plot
from explainer.pictures.figures.bars import spelt
from explainer.pictures.figures.charts import plot_prefix_curve
from explainer.plan import WorkPlan

MAX_DRAWN_ROWS, MAX_DRAWN_ITEMS, MAX_SCANNED = 100, 60, 32
GUTTER, STAIRS = 108, 250
# Lines that reach further back than this many cells merge into a band, unless they are few.
MAX_CLEAR_STRIDE, MAX_LONG_LINES = 2, 4


def plot_prefix_sum(plan: WorkPlan, ax: Axes | None = None) -> Figure:
    """Return the picture of each row's work, starting where the rows before it end. A large plan gives a curve.

    >>> import explainer as ex
    >>> plot_prefix_sum(ex.build_plan(*ex.datasets.lesson_graph().relations()))
    <Figure: The work of 20 rows, end to end, is 25 items>
    """
    expect(plan, WorkPlan, "build_plan")
    rows, total = plan.row_count, plan.total_work
    summary = f"The work of {counted(rows, 'row')}, end to end, is {counted(total, 'item')}"

    def draw(sheet: Sheet) -> None:
        sheet.summary = summary
        sheet.title(summary)
        if not rows:
            sheet.nothing("xy has no rows, so the prefix sum is just 0.")
            return
        prefix, tall = plan.xy_work_prefix.tolist(), STAIRS / max(total, 4)
        floor = Box(GUTTER, TITLE_HEIGHT + 8 + STAIRS, (sheet.width - GUTTER) / (rows + 1), 20)
        sheet.label(floor.lowered(-total * tall - 10), counted(total, "item"))
        for row, work in enumerate(plan.work.tolist()):
            bar, top = floor.column(row + 0.1, 0.8), floor.y - prefix[row + 1] * tall
            sheet.line([(bar.x, top), (bar.x + 1.8 * floor.width, top)], LINE)
            for height, count in [(tall, work) if total <= MAX_DRAWN_ITEMS else (work * tall + 1, work > 0)]:
                for item in range(count):
                    sheet.cell(Box(bar.x, top + item * height, bar.width, height), BLUE)
        size = lettering.size_to_fit(str(max(total, rows)), floor.width - 5)
        lines = {"row": range(rows), "work": plan.work, "xy_work_prefix": prefix}
        for level, (name, values) in enumerate(lines.items() if size else [("row", range(0, rows, 5))]):
            sheet.label(line := floor.lowered(6 + 22 * level), name)
            for place, value in enumerate(values):
                at, style = line.column(place if size else value).at(0.5, 0.5), "bold" if level == 2 else ""
                sheet.text(at, value, INK if level else MUTED, style, size or lettering.SMALL_FONT)
        sheet.height = floor.y + (74 if size else 30)

    return plot_prefix_curve(plan, summary, ax) if rows > MAX_DRAWN_ROWS else plot(draw, ax)


def plot_scan(values: WorkPlan | Any, ax: Axes | None = None) -> Figure:
    """Return the picture of the scan kernel, round by round, on some numbers or on a plan's work.

    It shows the first 32 at most.

    >>> plot_scan([3, 0, 0, 9, 1, 0, 2, 1])
    <Figure: 8 threads scan 8 values in 3 rounds>
    """
    given = values.work if isinstance(values, WorkPlan) else np.asarray(values)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError("plot_scan takes a WorkPlan or a list of whole numbers")
    shown, count = given[:MAX_SCANNED].tolist(), min(len(given), MAX_SCANNED)
    which = counted(count, "value") if count == len(given) else f"the first {count} of {len(given):,} values"
    rounds, verb = max(count - 1, 0).bit_length(), "scans" if count == 1 else "scan"

    def draw(sheet: Sheet) -> None:
        sheet.summary = f"{counted(count, 'thread')} {verb} {which} in {counted(rounds, 'round')}"
        sheet.title(sheet.summary)
        if not count:
            sheet.nothing("There is nothing to scan.")
            return
        first = Box(GUTTER + 14, TITLE_HEIGHT + 6, (sheet.width - GUTTER - 16) / max(count, 10), 26)
        sheet.label(first, "values")
        for thread, value in enumerate(shown):
            sheet.cell(first.column(thread), FAINT, 1, value)
        sheet.height = draw_scan(sheet, first, 58, shown, rounds + 1, count - 1).y + 30

    return plot(draw, ax)


def draw_scan(sheet: Sheet, first: Box, pitch: float, values: list[int], reached: int, chosen: int) -> Box:
    """Draw the rounds under a line of values, up to a step, and return the first cell of the result's line.

    Each cell is joined to the two that it adds. Where such lines would merge, only the chosen thread's stays.
    """
    coverage, count = measures.scan_coverage(len(values)), len(values)
    sums = [[sum(values[rows.start : rows.stop]) for rows in level] for level in coverage]
    for level in range(1, len(coverage) + 1):
        line, above, stride = (
            first.lowered(level * pitch),
            first.lowered((level - 1) * pitch),
            2 ** (level - 1),
        )
        is_last = level == len(coverage)
        sheet.label(line, "prefix" if is_last else f"round {level}")
        sheet.note(
            (line.x - 7, line.y - 3), "less its own value" if is_last else f"add from {stride} back", "end"
        )
        for thread, own in enumerate(sums[level - 1]):
            cell, name, back = line.column(thread), f"sum{level}.{thread}", thread - stride
            if level > reached:
                sheet.cell(cell, FAINT, 0.4)
                continue
            arrow, lights = Live(f"to-{name}"), f"to-{name} sum{level - 1}.{thread}"
            sheet.line([above.column(thread).at(0.5, 1), cell.at(0.5, 0)], LINE, 1.2, arrow)
            if is_last:
                value, rows, name = own - values[thread], range(thread), f"prefix{thread}"
                tip = f"{own:,} − {values[thread]:,} = {value:,}: the cell above, less its own value"
            elif back >= 0:
                value, rows = sums[level][thread], coverage[level][thread]
                tip = f"{sums[level - 1][back]:,} + {own:,} = {value:,}: the cell {stride} back, and its own"
                lights += f" sum{level - 1}.{back}"
                is_clear = stride <= MAX_CLEAR_STRIDE or (count - stride <= MAX_LONG_LINES and stride <= 4)
                slant = [above.column(back).at(0.5, 1), cell.at(0.5, 0)]
                if is_clear or thread == max(chosen, stride):
                    sheet.line(slant, BLUE, 1.2, arrow)
                else:
                    sheet.layer(arrow.tags).line(slant, ALERT, 3)
            else:
                value, rows, tip = (
                    own,
                    coverage[level][thread],
                    f"{own:,} stays: there is no cell {stride} back",
                )
            tip += f".\nIt is the work of {spelt('row', rows) if rows else 'no rows'}."
            colour, strength = (BLUE, 1) if is_last else (BLUE, 0.28) if back >= 0 else (FAINT, 1)
            sheet.cell(cell, colour, strength, value, Live(name, tip, f"{lights} {tagged('row', rows)}"))
    return first.lowered(len(coverage) * pitch)


MAX_DRAWN_BLOCKS = 100
PIXELS_AN_ITEM = 8


def draw_sums(sheet: Sheet, work: list[int], row: int, unit: int, step: int, item: int, room: int) -> None:
    """Draw the items, the work, the scan up to a step and the search for an item. The line holds `room` items."""
    prefix, rows, rounds = [0, *accumulate(work)], len(work), (len(work) - 1).bit_length()
    total, span = prefix[-1], sheet.width - GUTTER - 8
    sheet.limits["item"] = max(total - 1, 0)
    item = min(item, sheet.limits["item"])
    line = Box(GUTTER + 6, 2, span / max(room, total), 22)
    first = Box(GUTTER + 6, 102, span / max(rows + 1, 10), 21)
    _draw_blocks(sheet, line, prefix, unit, item)
    _draw_rows(sheet, line.lowered(24), first, prefix, row, room)
    result = draw_scan(sheet, first, min(44, 204 / (rounds + 1)), work, step, row)
    sheet.height = result.y + 28 + 14 * (rows + 1).bit_length()
    done = min(step, rounds)
    blocks = f"{counted(total, 'item')} in {counted(-(-total // unit), 'block')} of {unit:,}"
    scanned = f"After {counted(done, 'round')}, each thread has the sum of up to {counted(2**done, 'value')}."
    if step <= rounds:
        sheet.caption = f"{blocks}. {scanned}"
        return
    sheet.caption = f"The prefix sum is {preview(prefix)}: {blocks}. {scanned}"
    tip, last = f"{total:,} is the total, which the last thread had.", f"sum{rounds}.{rows - 1}"
    sheet.cell(
        result.column(rows),
        BLUE,
        1,
        total,
        Live(f"prefix{rows}", tip, f"{last} {tagged('row', range(rows))}"),
    )
    if total:
        found = _draw_search(sheet, result, prefix, item)
        sheet.outline(line.column(item).lowered(23, 24), ORANGE, 2.5)
        sheet.caption += (
            f" The last entry ≤ {item:,} is row {found}'s, so item {item:,} is offset {item - prefix[found]:,}"
            f" of it, in block {item // unit:,}."
        )


def _draw_blocks(sheet: Sheet, line: Box, prefix: list[int], unit: int, item: int) -> None:
    total, cuts = prefix[-1], []
    sheet.label(line, "block")
    sheet.cell(line.column(0, total), FAINT)
    for block in page_of(item // unit, MAX_DRAWN_BLOCKS, -(-total // unit)):
        items = range(block * unit, min((block + 1) * unit, total))
        rows = range(bisect_right(prefix, items[0]) - 1, bisect_right(prefix, items[-1]))
        tip, box = (
            f"Block {block:,} has {spelt('item', items)}, of {spelt('row', rows)}.",
            line.column(items[0], len(items)),
        )
        drag = Drag("move its cut", "unit", unit, (1 / line.width / (block + 1), 0))
        live = Live(f"block{block}", tip, tagged("row", rows), {"item": items[0]}, drag)
        sheet.cell(box, block_colour(block), 1, (f"block {block}", block), live)
        tip = (
            f"This cut is at item {block + 1:,} × {unit:,} = {(block + 1) * unit:,}, whatever the rows' work."
        )
        if len(items) == unit and box.width > 14:
            cuts.append((box.at(1, 0), Live(f"cut{block}", tip, drag=drag._replace(hint="move it"))))
    for (x, y), live in cuts:
        sheet.shape("pill", Box(x - 4, y + 2, 8, 18), PAPER, 1, live)
        sheet.outline(Box(x - 4, y + 2, 8, 18), INK, 1, "pill")
        sheet.line([(x, y + 20), (x, y + 52)], INK, 1.2)


def _draw_rows(sheet: Sheet, line: Box, first: Box, prefix: list[int], chosen: int, room: int) -> None:
    """Draw each row twice, as a stretch of the items and as a cell of the table, with a band between the two."""
    sheet.label(line, "items, by row")
    sheet.label(first.lowered(-17), "row")
    sheet.label(first, "work")
    shade = 0.42
    for row in range(len(prefix) - 1):
        items, cell = range(prefix[row], prefix[row + 1]), first.column(row)
        tip = f"Row {row} has " + (f"work {len(items):,}: {spelt('item', items)}." if items else "no work.")
        sets = {"row": row} | ({"item": items[0]} if items else {})
        upward = Drag("change its work", "work", len(items), (0, -max(1, room // 200) / PIXELS_AN_ITEM))
        live = Live(f"sum0.{row} row{row}", tip, f"row{row} prefix{row}", sets, upward)
        piece = line.column(items.start, len(items))
        band = [piece.at(0, 1), piece.at(1, 1), (cell.x + cell.width, cell.y - 15), (cell.x, cell.y - 15)]
        if items:
            shade = 0.62 - shade
            sideways = live._replace(tags=f"row{row}", drag=upward._replace(per_pixel=(1 / line.width, 0)))
            sheet.shape("polygon", band, BLUE, shade / 2.5)
            sheet.cell(piece, BLUE, shade, "", sideways)
            # Within its first item, where no cut can cross it.
            sheet.cell(piece._replace(width=min(piece.width, max(line.width, 18))), BLUE, 0, row)
        sheet.layer(f"row{row}").shape("polygon", band, ORANGE, 0.4)
        sheet.note((cell.x + cell.width / 2, cell.y - 7), row)
        sheet.cell(cell, BLUE if items else FAINT, shade if items else 1, len(items), live)
    sheet.outline(first.column(chosen), INK, 1.5)


def _draw_search(sheet: Sheet, result: Box, prefix: list[int], item: int) -> int:
    """Draw a line for each step of the binary search, and return the row that it finds."""
    start, end, line = 0, len(prefix), result.lowered(27, 14)
    sheet.label(line, f"search for {item:,}" if item < 10**4 else "search")
    while start < end:
        middle = (start + end) // 2
        sign, side = (">", "left") if prefix[middle] > item else ("≤", "right")
        tip = f"prefix[{middle}] = {prefix[middle]:,} {sign} {item:,}, so the search goes {side}."
        sheet.cell(line.column(start, end - start), ORANGE, 0.2)
        sheet.cell(line.column(middle), ORANGE, 1, sign, Live(f"probe{middle}", tip, f"prefix{middle}"))
        (start, end), line = (start, middle) if sign == ">" else (middle + 1, end), line.lowered(14)
    sheet.outline(result.column(start - 1), ORANGE, 2.5)
    return start - 1
