"""The prefix sum: what it means, and how a block computes it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.pictures import schedules
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Live, Sheet, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, LINE, MUTED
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
    coverage, count = schedules.scan_coverage(len(values)), len(values)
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
