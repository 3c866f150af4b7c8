"""Pictures of the prefix sum: what it means, how a block's scan computes it, and how an item searches it."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import InputError
from explainer.base.tables import counted, preview
from explainer.pictures.drawing import lettering, palette
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Drag, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, LINE, MUTED, ORANGE, PAPER
from explainer.pictures.drawing.still import expect, new_sheet, to_figure
from explainer.pictures.figures.bars import named
from explainer.pictures.figures.charts import plot_prefix_curve
from explainer.pictures.measures import scan_coverage
from explainer.plan import WorkPlan

MAX_DRAWN_ROWS, MAX_DRAWN_ITEMS, MAX_DRAWN_BLOCKS, MAX_SCANNED = 100, 60, 100, 32
GUTTER, STAIRS_HEIGHT, DRAG_PIXELS_PER_ITEM = 108, 250, 8
# The scan's diagonal lines merge into a band at strides above MAX_CLEAR_STRIDE, unless there are few of them.
MAX_CLEAR_STRIDE, MAX_LONG_LINES = 2, 4


def plot_prefix_sum(plan: WorkPlan, ax: Axes | None = None) -> Figure:
    """Return a picture of each row's work, starting where the rows before it end. A large plan gives a curve.

    >>> import explainer as ex
    >>> plot_prefix_sum(ex.build_plan(*ex.datasets.lesson_graph().relations()))
    <Figure: The work of 20 rows adds up to 25 items>
    """
    expect(plan, WorkPlan, "build_plan")
    rows, total = plan.row_count, plan.total_work
    summary = f"The work of {counted(rows, 'row')} adds up to {counted(total, 'item')}"
    if rows > MAX_DRAWN_ROWS:
        return plot_prefix_curve(plan, summary, ax)
    sheet = new_sheet(ax, summary)
    sheet.title(summary)
    if not rows:
        sheet.nothing("xy has no rows, so the prefix sum is just 0.")
        return to_figure(sheet, ax)
    prefix = plan.xy_work_prefix.tolist()
    item_height = STAIRS_HEIGHT / max(total, 4)
    floor = Box(GUTTER, TITLE_HEIGHT + 8 + STAIRS_HEIGHT, (sheet.width - GUTTER) / (rows + 1), 20)
    sheet.label(floor.lowered(-total * item_height - 10), counted(total, "item"))
    for row, work in enumerate(plan.work.tolist()):
        top = floor.column(row + 0.1, 0.8).lowered(-prefix[row + 1] * item_height, item_height)
        sheet.line([(top.x, top.y), (top.x + 1.8 * floor.width, top.y)], LINE)
        if total <= MAX_DRAWN_ITEMS:
            for item in range(work):
                sheet.cell(top.lowered(item * item_height), BLUE)
        elif work:
            sheet.cell(top.lowered(0, work * item_height + 1), BLUE)
    size = lettering.size_to_fit(str(max(total, rows)), floor.width - 5)
    table = {"row": range(rows), "work": plan.work, "xy_work_prefix": prefix}
    if not size:  # The numbers do not fit, so label only every fifth row.
        table = {"row": range(0, rows, 5)}
    for level, (name, values) in enumerate(table.items()):
        line = floor.lowered(6 + 22 * level)
        sheet.label(line, name)
        for index, value in enumerate(values):
            at = line.column(index if size else value).at(0.5, 0.5)
            style = "bold" if values is prefix else ""
            sheet.text(at, value, INK if level else MUTED, style, size or lettering.SMALL_FONT)
    sheet.height = floor.y + 8 + 22 * len(table)
    return to_figure(sheet, ax)


def plot_scan(values: WorkPlan | Any, ax: Axes | None = None) -> Figure:
    """Return a picture of each round of the scan kernel, on the first 32 of some numbers or of a plan's work.

    >>> plot_scan([3, 0, 0, 9, 1, 0, 2, 1])
    <Figure: 8 threads scan 8 values in 3 rounds>
    """
    given = values.work if isinstance(values, WorkPlan) else np.asarray(values)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError("plot_scan takes a WorkPlan or a list of integers")
    shown = given[:MAX_SCANNED].tolist()
    count = len(shown)
    which = counted(count, "value") if count == len(given) else f"the first {count} of {len(given):,} values"
    rounds = max(count - 1, 0).bit_length()
    threads_scan = counted(count, "thread scans", "threads scan")
    sheet = new_sheet(ax, f"{threads_scan} {which} in {counted(rounds, 'round')}")
    sheet.title(sheet.summary)
    if count:
        first = Box(GUTTER + 14, TITLE_HEIGHT + 6, (sheet.width - GUTTER - 16) / max(count, 10), 26)
        sheet.label(first, "values")
        for thread, value in enumerate(shown):
            sheet.cell(first.column(thread), FAINT, 1, value)
        sheet.height = _draw_scan(sheet, first, 58, shown, rounds + 1, count - 1).y + 30
    else:
        sheet.nothing("There is nothing to scan.")
    return to_figure(sheet, ax)


def _draw_scan(sheet: Sheet, first: Box, pitch: float, values: list[int], step: int, chosen: int) -> Box:
    """Draw the rounds up to `step`, each `pitch` pixels below the last. Return the result's first cell.

    Lines join each cell to the two that it adds. Where they would merge, only the chosen thread's is drawn.
    """
    coverage, count = scan_coverage(len(values)), len(values)
    sums = [[sum(values[rows.start : rows.stop]) for rows in level] for level in coverage]
    for level in range(1, len(coverage) + 1):
        line, above = first.lowered(level * pitch), first.lowered((level - 1) * pitch)
        stride = 2 ** (level - 1)
        is_result = level == len(coverage)
        is_clear = stride <= MAX_CLEAR_STRIDE or (count - stride <= MAX_LONG_LINES and stride <= 4)
        sheet.label(line, "prefix" if is_result else f"round {level}")
        operation = "minus own value" if is_result else f"distance {stride}"
        sheet.note((line.x - 7, line.y - 3), operation, "end")
        sets = {"round": level}
        invitation = (
            "Click to see the whole scan." if is_result else f"Click to see the scan after round {level}."
        )
        sheet.shape(
            "box",
            Box(0, line.y, line.x - 2, line.height),
            INK,
            0,
            Live(f"round{level}", invitation, sets=sets),
        )
        if level > step:
            sheet.cell(line.column(0, count), FAINT, 0.6, live=Live(f"round{level}", invitation, sets=sets))
            continue
        for thread, own in enumerate(sums[level - 1]):
            cell, tag, back = line.column(thread), f"sum{level}.{thread}", thread - stride
            arrow, lights = Live(f"to-{tag}"), f"to-{tag} sum{level - 1}.{thread}"
            sheet.line([above.column(thread).at(0.5, 1), cell.at(0.5, 0)], LINE, 1.2, arrow)
            rows = range(thread) if is_result else coverage[level][thread]
            value = own - values[thread] if is_result else sums[level][thread]
            if is_result:
                tag, fill = f"prefix{thread}", (BLUE, 1.0)
                tip = (
                    f"{own:,} − {values[thread]:,} = {value:,}: the sum above, minus this thread's own value"
                )
            elif back >= 0:
                fill = BLUE, 0.28
                tip = f"{sums[level - 1][back]:,} + {own:,} = {value:,}: thread {back}'s sum, plus this thread's"
                lights += f" sum{level - 1}.{back}"
                diagonal = [above.column(back).at(0.5, 1), cell.at(0.5, 0)]
                if is_clear or thread == max(chosen, stride):
                    sheet.line(diagonal, BLUE, 1.2, arrow)
                else:
                    sheet.layer(arrow.tags).line(diagonal, ALERT, 3)
            else:
                fill = FAINT, 1
                tip = f"{own:,} is unchanged: there is no thread {counted(stride, 'place')} to the left"
            tip += f".\nIt is the total work of {named('row', rows) if rows else 'no rows'}."
            sheet.cell(cell, *fill, value, Live(tag, tip, f"{lights} {tagged('row', rows)}", sets))
    return first.lowered(len(coverage) * pitch)


def draw_sums(sheet: Sheet, work: list[int], row: int, unit: int, step: int, item: int, room: int) -> None:
    """Draw the items on a line with room for `room` of them, the scan up to `step`, and the search for `item`."""
    prefix = [0, *accumulate(work)]
    rows, total = len(work), prefix[-1]
    rounds = (rows - 1).bit_length()
    sheet.limits["item"] = max(total - 1, 0)
    item = min(item, sheet.limits["item"])
    area = Box(GUTTER + 6, 2, sheet.width - GUTTER - 8, 22)
    item_cell = area.split(max(room, total))
    row_cell = area.split(max(rows + 1, 10)).lowered(100, 21)
    _draw_rows(sheet, item_cell.lowered(24), row_cell, prefix, room)
    _draw_blocks(sheet, item_cell, prefix, unit, item)
    sheet.outline(row_cell.column(row), INK, 1.5)
    result = _draw_scan(sheet, row_cell, min(44, 204 / (rounds + 1)), work, step, row)
    sheet.height = result.y + 28 + 14 * (rows + 1).bit_length()
    if step <= rounds:
        sheet.caption = _describe_round(step, rounds)
        return
    blocks = counted(len(range(0, total, unit)), "block")
    sheet.caption = (
        f"The prefix sum is {preview(prefix)}. That makes {counted(total, 'item')} in {blocks} of {unit:,}."
    )
    tip = f"{total:,} is the total work. It is the last thread's sum after the last round."
    lights = f"sum{rounds}.{rows - 1} {tagged('row', range(rows))}"
    sheet.cell(result.column(rows), BLUE, 1, total, Live(f"prefix{rows}", tip, lights))
    if total:
        found = _draw_search(sheet, result, prefix, item)
        sheet.outline(item_cell.column(item).lowered(23, 24), ORANGE, 2.5)
        sheet.caption += (
            f" The search finds that item {item:,} is at offset {item - prefix[found]:,} in row {found}."
        )
        sheet.caption += f" It is in block {item // unit:,}."


def _describe_round(step: int, rounds: int) -> str:
    if step == 0:
        return "Before the first round, each thread has only its own value."
    return (
        f"In round {step} of {rounds}, each thread adds the sum that is {counted(2 ** (step - 1), 'place')} to its "
        f"left. It now has the sum of up to {2**step} values. Click the line “prefix” to see the whole scan."
    )


def _draw_blocks(sheet: Sheet, item_cell: Box, prefix: list[int], unit: int, item: int) -> None:
    total = prefix[-1]
    sheet.label(item_cell, "block")
    sheet.cell(item_cell.column(0, total), FAINT)
    for block in page_of(item // unit, MAX_DRAWN_BLOCKS, len(range(0, total, unit))):
        items = range(block * unit, min((block + 1) * unit, total))
        rows = range(bisect_right(prefix, items[0]) - 1, bisect_right(prefix, items[-1]))
        box = item_cell.column(items[0], len(items))
        tip = f"Block {block:,} has {named('item', items)}, from {named('row', rows)}."
        drag = Drag("change the unit", "unit", unit, (1 / item_cell.width / (block + 1), 0))
        live = Live(f"block{block}", tip, tagged("row", rows), {"item": items[0]}, drag)
        sheet.cell(box, palette.block_colour(block), 1, (f"block {block}", block), live)
        if len(items) == unit and box.width > 14:
            tip = f"This cut is at item {block + 1:,} × {unit:,} = {items.stop:,}, wherever the rows end."
            x, y = box.at(1, 0)
            handle = Box(x - 5, y + 50, 10, 18)  # It hangs below the items, where it covers no number.
            sheet.line([(x, y), (x, handle.y)], INK, 1.2)
            sheet.shape("pill", handle, PAPER, 1, Live(f"cut{block}", tip, drag=drag))
            sheet.outline(handle, INK, 1, "pill")


def _draw_rows(sheet: Sheet, item_cell: Box, row_cell: Box, prefix: list[int], room: int) -> None:
    """Draw each row twice, on the line of items and as a cell of the table, with a band that joins the two."""
    sheet.label(item_cell, "items, by row")
    sheet.label(row_cell.lowered(-17), "row")
    sheet.label(row_cell, "work")
    shade = 0.42
    for row in range(len(prefix) - 1):
        items = range(prefix[row], prefix[row + 1])
        cell, span = row_cell.column(row), item_cell.column(items.start, len(items))
        band = [span.at(0, 1), span.at(1, 1), (cell.x + cell.width, cell.y - 15), (cell.x, cell.y - 15)]
        drag = Drag("change its work", "work", len(items), (0, -max(1, room // 200) / DRAG_PIXELS_PER_ITEM))
        tip = f"Row {row} has no work."
        live = Live(f"sum0.{row} row{row}", tip, f"row{row} prefix{row}", {"row": row}, drag)
        if items:
            tip = f"Row {row} has work {len(items):,}: {named('item', items)}."
            live = live._replace(tip=tip, sets={"row": row, "item": items[0]})
            sideways = drag._replace(per_pixel=(1 / item_cell.width, 0))
            shade = 0.62 - shade  # Two shades alternate.
            sheet.shape("polygon", band, BLUE, shade / 2.5)
            sheet.cell(span, BLUE, shade, "", live._replace(tags=f"row{row}", drag=sideways))
            # The row's number goes in its first item, where no cut can cross it.
            sheet.cell(span._replace(width=min(span.width, max(item_cell.width, 18))), BLUE, 0, row)
        sheet.layer(f"row{row}").shape("polygon", band, ORANGE, 0.4)
        sheet.note((cell.x + cell.width / 2, cell.y - 7), row)
        sheet.cell(cell, BLUE if items else FAINT, shade if items else 1, len(items), live)


def _draw_search(sheet: Sheet, result: Box, prefix: list[int], item: int) -> int:
    """Draw a line for each step of the binary search, and return the row that it finds."""
    line = result.lowered(27, 14)
    sheet.label(line, f"find item {item:,}" if item < 10**4 else "find the item")
    start, end = 0, len(prefix)
    while start < end:
        middle = (start + end) // 2
        goes_left = prefix[middle] > item
        sign, side = (">", "left") if goes_left else ("≤", "right")
        tip = f"prefix[{middle}] = {prefix[middle]:,} {sign} {item:,}, so the search goes {side}."
        sheet.cell(line.column(start, end - start), ORANGE, 0.2)
        sheet.cell(line.column(middle), ORANGE, 1, sign, Live(f"probe{middle}", tip, f"prefix{middle}"))
        start, end = (start, middle) if goes_left else (middle + 1, end)
        line = line.lowered(14)
    sheet.outline(result.column(start - 1), ORANGE, 2.5)
    return start - 1
