"""The cut of the items into blocks, and what it does for balance."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.tables import counted
from explainer.pictures import measures
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, TITLE_HEIGHT, Box, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import BLUE, FAINT, INK, LINE, PAPER, block_colour
from explainer.pictures.drawing.still import expect, plot
from explainer.pictures.figures.bars import OVERVIEW_HEIGHT, draw_bars, draw_overview, peaks, runs_of, spelt
from explainer.plan import WorkPlan

NO_WORK = "No work, so no blocks and no launch."
# In pixels. Where items are narrower than the first, thin rows are drawn in groups as wide as the second.
NARROWEST_ROW, GROUP = 9, 64
SHORTEST_LINE, TALLEST_LINE, NARROWEST_ITEM = 21, 40, 22
MAX_COLOURED_BLOCKS, MAX_LIT_BLOCKS = 80, 64


class Hand(NamedTuple):
    """How the blocks answer the hand: what a click on an item's place sets, and what a row does from there."""

    sets: Callable[[int], dict[str, int]] = lambda item: {}
    row: Callable[[int, int], Live] = lambda row, item: INERT


def plot_blocks(plan: WorkPlan, ax: Axes | None = None) -> Figure:
    """Return the picture of the rows cut into blocks. A large plan gives its first blocks under an overview.

    >>> import explainer as ex
    >>> plot_blocks(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    <Figure: 25 items of 20 rows, in 4 blocks of 8>
    """
    expect(plan, WorkPlan, "build_plan")

    def draw(sheet: Sheet) -> None:
        sheet.summary = summary(plan)
        sheet.title(sheet.summary)
        sheet.height = TITLE_HEIGHT + min(TALLEST_LINE * plan.block_count, 320)
        if plan.total_work:
            draw_blocks(
                sheet, Box(2, TITLE_HEIGHT, sheet.width - 4, sheet.height - TITLE_HEIGHT), plan, 0, Hand()
            )
        else:
            sheet.nothing(NO_WORK)

    return plot(draw, ax)


def plot_balance(plan: WorkPlan) -> Figure:
    """Return the picture of the work with one thread a row, beside the work of each block.

    >>> import explainer as ex
    >>> plot_balance(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=5))
    <Figure: Busiest to mean: 3.2 by row, 1.0 by block>
    """
    expect(plan, WorkPlan, "build_plan")
    return plot(lambda sheet: _draw_schedules(sheet, plan, 180))


def draw_balance(sheet: Sheet, plan: WorkPlan, block: int) -> None:
    """Draw both schedules above the cut that makes the second, with one block chosen."""
    sheet.limits["block"] = max(plan.block_count - 1, 0)
    block = min(block, sheet.limits["block"])
    _draw_schedules(sheet, plan, 110, block)
    sheet.caption += f"{sheet.summary}."
    if plan.total_work:
        hand = Hand(
            lambda item: {"block": item // plan.block_work_unit}, lambda row, item: _row(plan, row, item)
        )
        sheet.title(summary(plan), y=sheet.height)
        area = Box(2, sheet.height + TITLE_HEIGHT, sheet.width - 4, 195)
        sheet.outline(
            draw_blocks(sheet, area, plan, block, hand)[block].column(0, measures.full_block(plan))
        )
        sheet.height, sheet.caption = (
            area.y + area.height + 2,
            f"{sheet.caption} {_block(plan, block, hand).tip}",
        )


def summary(plan: WorkPlan) -> str:
    """Return a plan's sizes in words."""
    blocks = f"{counted(plan.block_count, 'block')} of {plan.block_work_unit:,}"
    return f"{counted(plan.total_work, 'item')} of {counted(plan.row_count, 'row')}, in {blocks}"


def row_of(plan: WorkPlan, item: int) -> int:
    """Return an item's row."""
    return int(plan.xy_work_prefix.searchsorted(item, "right")) - 1


def pair_of(plan: WorkPlan, row: int) -> tuple[int, int]:
    """Return a row's x and y."""
    return int(plan.xy.col0[row]), int(plan.xy.col1[row])


def items_of(plan: WorkPlan, rows: range) -> range:
    """Return the items of some rows."""
    return range(plan.xy_work_prefix[rows.start], plan.xy_work_prefix[rows.stop])


def blocks_of(plan: WorkPlan, items: range) -> range:
    """Return the blocks that own some items."""
    return (
        range(items[0] // plan.block_work_unit, items[-1] // plan.block_work_unit + 1) if items else range(0)
    )


def draw_blocks(sheet: Sheet, area: Box, plan: WorkPlan, chosen: int, hand: Hand) -> dict[int, Box]:
    """Draw the blocks around the chosen one, each as its rows. Return the place of each one's first item."""
    unit, count = measures.full_block(plan), plan.block_count
    head = lettering.width(f"block {count:,}") + 10
    most_across = max(1, int(area.width // (head - 34 + NARROWEST_ITEM * max(unit, 2.2))))
    if is_part := count > most_across * (area.height // SHORTEST_LINE):
        overview, area = area, area.lowered(OVERVIEW_HEIGHT, area.height - OVERVIEW_HEIGHT)
    lines = int(area.height // SHORTEST_LINE)
    across = min(most_across, -(-count // lines))
    shown, places = page_of(chosen, lines * across, count), {}

    def bar(blocks: range) -> tuple[float, Live]:
        items, rows = _span(plan, blocks)
        tip = f"{spelt('Block', blocks)}: {spelt('item', items)}, of {spelt('row', rows)}."
        return len(rows) / len(blocks), Live(f"run{blocks[0]}", tip, sets=hand.sets(items[0]))

    if is_part:
        draw_overview(sheet, overview, "block", count, shown, bar, f"Rows in all {count:,} blocks")
    head -= 34 if across > 1 else 0
    tall = min(TALLEST_LINE, area.height / -(-len(shown) // across))
    for place, block in enumerate(shown):
        line, column = divmod(place, across)
        name = Box(area.x + column * area.width / across, area.y + line * tall, head, tall - 3)
        cell = Box(
            name.x + head, name.y, (area.width / across - head - (6 if across > 1 else 0)) / unit, name.height
        )
        places[block], items, colour = cell, _span(plan, range(block, block + 1))[0], block_colour(block)
        sheet.cell(
            name, colour, 1, f"{block:,}" if across > 1 else f"block {block:,}", _block(plan, block, hand)
        )
        if len(items) < unit:
            sheet.cell(cell.column(len(items), unit - len(items)), FAINT)
        for number, (rows, part) in enumerate(pieces(plan, items, cell.width)):
            if len(rows) == 1:
                text, live = (f"row {rows[0]:,}", str(rows[0])), hand.row(rows[0], part[0])
            else:
                tip = f"{spelt('Row', rows)}, each with little work: {spelt('item', part)}."
                text, live = (
                    (counted(len(rows), "row"), "…"),
                    Live(f"part{part[0]}", tip, sets=hand.sets(part[0])),
                )
            box = cell.column(part.start - items.start, len(part))
            sheet.cell(
                box,
                colour,
                0.2 if number % 2 else 0.42,
                text,
                live._replace(tags=f"{live.tags} of-block{block}"),
            )
        if cell.width > 2 * NARROWEST_ROW:  # A notch between each two items.
            notches = [cell.at(slot, down) for slot in range(len(items) + 1) for down in (1, 0.84, 1)]
            sheet.line(notches, PAPER)
    return places


def pieces(plan: WorkPlan, items: range, pixels: float) -> Iterator[tuple[range, range]]:
    """Yield the rows and items of each piece of a stretch, given an item's width. Thin rows go together."""
    start = items.start
    while start < items.stop:
        row = row_of(plan, start)
        stop = int(plan.xy_work_prefix[row + 1])
        thin = (lettering.width(str(row), lettering.SMALLEST_FONT) + 3) / pixels
        if pixels < NARROWEST_ROW and stop - start < thin:
            reach = row_of(plan, min(start + int(GROUP / pixels), items.stop - 1))
            last = items_of(plan, range(reach, reach + 1))
            stop = max(stop, last.stop if len(last) < thin else last.start)
        stop = min(stop, items.stop)
        yield range(row, row_of(plan, stop - 1) + 1), range(start, stop)
        start = stop


def _span(plan: WorkPlan, blocks: range) -> tuple[range, range]:
    items = range(
        blocks.start * plan.block_work_unit, min(blocks.stop * plan.block_work_unit, plan.total_work)
    )
    return items, range(row_of(plan, items[0]), row_of(plan, items[-1]) + 1)


def _block(plan: WorkPlan, block: int, hand: Hand) -> Live:
    items, rows = _span(plan, range(block, block + 1))
    tip = f"Block {block:,} has {spelt('item', items)}, of {spelt('row', rows)}."
    return Live(f"block{block}", tip, f"block{block} of-block{block}", hand.sets(items[0]))


def _row(plan: WorkPlan, row: int, item: int) -> Live:
    items = items_of(plan, range(row, row + 1))
    blocks = blocks_of(plan, items)
    tip = f"Row {row:,} has " + (
        f"{counted(len(items), 'item')}, in {spelt('block', blocks)}." if items else "no work."
    )
    sets = {"block": item // plan.block_work_unit} if items else None
    return Live(f"row{row}", tip, f"row{row} {tagged('block', blocks[:MAX_LIT_BLOCKS])}", sets)


def _draw_schedules(sheet: Sheet, plan: WorkPlan, tall: float, chosen: int | None = None) -> None:
    by_row, by_block = measures.busiest_to_mean(plan)
    sheet.summary = f"Busiest to mean: {by_row:,.1f} by row, {by_block:,.1f} by block"
    if not (total := plan.total_work):
        sheet.nothing(NO_WORK)
        return
    held, half, hand = (
        measures.warp_times(plan),
        sheet.width / 2,
        Hand(lambda item: {"block": item // plan.block_work_unit}),
    )
    left, right = (Box(x + 44, TITLE_HEIGHT + 18, half - 60, tall) for x in (0, half))
    runs, most = runs_of(plan.row_count, max(left.width / 3, 128)), int(held.max())
    works, waits, lives = peaks(plan.work, runs), peaks(held, runs), []
    for rows, work, wait in zip(runs, works, waits, strict=True):
        items = items_of(plan, rows)
        live = _row(plan, rows[0], items.start)._replace(sets=hand.sets(items[0]) if items else None)
        tip = (
            live.tip if len(rows) == 1 else f"{spelt('Row', rows)}: the busiest has {counted(work, 'item')}."
        )
        tags = f"{live.tags} {tagged('of-block', blocks_of(plan, items)[:MAX_LIT_BLOCKS])}"
        lives.append(live._replace(tags=tags, tip=f"{tip}\nIts warp is held for {wait:,}."))
    draw_bars(sheet, left, [wait / most for wait in waits], [FAINT] * len(runs))
    draw_bars(sheet, left, [work / most for work in works], [BLUE] * len(runs), lives)
    idle = f"{1 - total / held.sum():.0%}"
    why = ", waiting for its warp," if left.width > 280 else ""
    sheet.note((left.x, left.y - 10), f"grey: idle{why} {idle}", "start")
    sheet.caption = f"By row, threads are idle {idle} of the time. "
    _draw_axes(
        sheet, left, f"One thread a row: busiest is {by_row:,.1f} × mean", "row", plan.row_count, most, total
    )

    runs, most = runs_of(plan.block_count, MAX_COLOURED_BLOCKS), measures.full_block(plan)
    colours = [block_colour(run[0]) if len(runs) == plan.block_count else LINE for run in runs]
    shares = [len(_span(plan, run[:1])[0]) / most for run in runs]
    draw_bars(sheet, right, shares, colours, [_block(plan, run[0], hand) for run in runs])
    _draw_axes(
        sheet,
        right,
        f"Equal blocks: busiest is {by_block:,.1f} × mean",
        "block",
        plan.block_count,
        most,
        total,
    )
    if chosen is not None:
        rows = _span(plan, range(chosen, chosen + 1))[1]
        sheet.outline(right._replace(width=right.width / plan.block_count).column(chosen), INK, 1.5)
        under = left._replace(width=left.width / plan.row_count).lowered(tall + 1, 5)
        sheet.cell(under.column(rows.start, len(rows)), block_colour(chosen))
    sheet.height = left.y + tall + 24


def _draw_axes(sheet: Sheet, area: Box, title: str, noun: str, count: int, most: int, total: int) -> None:
    sheet.title(title, area.x - 44, room=area.width + 56)
    mean = 1 - total / count / most
    sheet.line([area.at(0, mean), area.at(1, mean)], INK, 0.8)
    sheet.note((area.x + area.width, area.y - 10), "line: mean", "end")
    for share, text in ((0, f"{most:,}" if most < 10**5 else f"{most:.0e}"), (0.5, "items"), (1, 0)):
        sheet.note((area.x - 5, area.y + share * area.height), text, "end")
    for share, text, style in ((0, 0, "start"), (0.5, noun, ""), (1, f"{count - 1:,}", "end")):
        sheet.note((area.x + share * area.width, area.y + area.height + 13), text, style)
