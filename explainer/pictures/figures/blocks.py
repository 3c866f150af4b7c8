"""Pictures of how the items are cut into equal blocks, and of how that balances the load."""

from collections.abc import Iterator
from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.tables import counted
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import BLUE, FAINT, INK, LINE, PAPER, block_colour
from explainer.pictures.drawing.still import expect, new_sheet, to_figure
from explainer.pictures.figures.bars import OVERVIEW_HEIGHT, bins_of, draw_bars, draw_overview, named, peaks
from explainer.pictures.measures import block_contents, imbalance, items_of, largest_block, row_of, warp_times
from explainer.plan import WorkPlan

NO_WORK = "There is no work, so there are no blocks to launch."
# In pixels. Where an item is narrower than NARROWEST_ROW, short rows are drawn together in groups.
NARROWEST_ROW, GROUP_WIDTH = 9, 64
SHORTEST_LINE, TALLEST_LINE, NARROWEST_ITEM = 21, 40, 22
MAX_COLOURED_BLOCKS, MAX_HIGHLIGHTED_BLOCKS = 80, 64


def plot_blocks(plan: WorkPlan, ax: Axes | None = None) -> Figure:
    """Return a picture of the rows cut into blocks. For a large plan it shows an overview and the first blocks.

    >>> import explainer as ex
    >>> plot_blocks(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    <Figure: 25 items from 20 rows, cut into 4 blocks with a unit of 8>
    """
    expect(plan, WorkPlan, "build_plan")
    sheet = new_sheet(ax, describe_plan(plan))
    sheet.title(sheet.summary)
    if plan.total_work:
        height = min(TALLEST_LINE * plan.block_count, 320)
        BlockDiagram(sheet, plan).draw_blocks(Box(2, TITLE_HEIGHT, sheet.width - 4, height), chosen=0)
        sheet.height = TITLE_HEIGHT + height
    else:
        sheet.nothing(NO_WORK)
    return to_figure(sheet, ax)


def plot_balance(plan: WorkPlan) -> Figure:
    """Return a picture of each thread's work with one thread per row, beside the work of each block.

    >>> import explainer as ex
    >>> plot_balance(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=5))
    <Figure: The largest row is 3.2 times the average row, and the largest block is 1.0 times the average block>
    """
    expect(plan, WorkPlan, "build_plan")
    sheet = Sheet()
    BlockDiagram(sheet, plan).draw_charts(height=180)
    return to_figure(sheet)


def describe_plan(plan: WorkPlan) -> str:
    """Return a plan's sizes in words."""
    blocks = f"{counted(plan.block_count, 'block')} with a unit of {plan.block_work_unit:,}"
    return f"{counted(plan.total_work, 'item')} from {counted(plan.row_count, 'row')}, cut into {blocks}"


class BlockDiagram:
    """Draws a plan's blocks. A subclass can change what a click selects, and how a row responds."""

    def __init__(self, sheet: Sheet, plan: WorkPlan) -> None:
        self.sheet, self.plan, self.unit = sheet, plan, plan.block_work_unit

    def select(self, item: int) -> dict[str, int]:
        """Return the control values that a click on an item sets."""
        return {"block": item // self.unit}

    def row_live(self, row: int, item: int) -> Live:
        """Return how a row responds to the pointer, where the part that is drawn starts at `item`."""
        items = items_of(self.plan, row)
        if not items:
            return Live(f"row{row}", f"Row {row:,} has no work.", f"row{row}")
        tip = f"Row {row:,} has {counted(len(items), 'item')}, in {named('block', self._blocks_of(items))}."
        return Live(f"row{row}", tip, f"row{row} {self.block_tags('block', items)}", self.select(item))

    def block_tags(self, prefix: str, items: range) -> str:
        """Return a tag for each block that owns some of the items."""
        return tagged(prefix, self._blocks_of(items)[:MAX_HIGHLIGHTED_BLOCKS]) if items else ""

    def _blocks_of(self, items: range) -> range:
        return range(items[0] // self.unit, items[-1] // self.unit + 1)

    def _block_live(self, block: int) -> Live:
        items, rows = block_contents(self.plan, block)
        tip = f"Block {block:,} has {named('item', items)}, from {named('row', rows)}."
        return Live(f"block{block}", tip, f"block{block} of-block{block}", self.select(items[0]))

    def draw_balance(self, block: int) -> None:
        """Draw the two charts above the blocks, with one block selected."""
        sheet, plan = self.sheet, self.plan
        sheet.limits["block"] = max(plan.block_count - 1, 0)
        block = min(block, sheet.limits["block"])
        self.draw_charts(height=110, chosen=block)
        sheet.caption += f"{sheet.summary}."
        if plan.total_work:
            sheet.title(describe_plan(plan), y=sheet.height)
            area = Box(2, sheet.height + TITLE_HEIGHT, sheet.width - 4, 195)
            first_cells = self.draw_blocks(area, block)
            sheet.outline(first_cells[block].column(0, largest_block(plan)))
            sheet.height = area.y + area.height + 2
            sheet.caption += f" Selected: {self._block_live(block).tip}"

    def draw_blocks(self, area: Box, chosen: int) -> dict[int, Box]:
        """Draw as many blocks around the chosen one as fit. Return the cell of each one's first item."""
        slots, count = largest_block(self.plan), self.plan.block_count
        number_width = lettering.width(f"block {count:,}") - 24
        max_columns = max(1, int(area.width // (number_width + NARROWEST_ITEM * max(slots, 2.2))))
        overview = area
        needs_overview = count > max_columns * (area.height // SHORTEST_LINE)
        if needs_overview:
            area = area.lowered(OVERVIEW_HEIGHT, area.height - OVERVIEW_HEIGHT)
        lines = int(area.height // SHORTEST_LINE)
        columns = min(max_columns, ceil(count / lines))
        shown = page_of(chosen, lines * columns, count)
        if needs_overview:
            heading = f"The number of rows in each of the {count:,} blocks"
            draw_overview(self.sheet, overview, heading, "block", count, shown, self._overview_bar)
        # In a single column, there is room for the word "block" before each number.
        word, label_width, gap = ("", number_width, 6) if columns > 1 else ("block ", number_width + 34, 0)
        line_height = min(TALLEST_LINE, area.height / ceil(len(shown) / columns))
        first_cells = {}
        for index, block in enumerate(shown):
            line, column = divmod(index, columns)
            box = area.split(columns).column(column).lowered(line * line_height, line_height - 3)
            label = box._replace(width=label_width)
            self.sheet.cell(label, block_colour(block), 1, f"{word}{block:,}", self._block_live(block))
            rest = box._replace(x=box.x + label_width, width=box.width - label_width - gap)
            first_cells[block] = rest.split(slots)
            self._draw_rows_of(block, first_cells[block])
        return first_cells

    def _overview_bar(self, blocks: range) -> tuple[float, Live]:
        items, rows = block_contents(self.plan, blocks[0], len(blocks))
        tip = f"{named('Block', blocks)}: {named('item', items)}, from {named('row', rows)}."
        return len(rows) / len(blocks), Live(f"run{blocks[0]}", tip, sets=self.select(items[0]))

    def _draw_rows_of(self, block: int, cell: Box) -> None:
        items, _ = block_contents(self.plan, block)
        if unused := largest_block(self.plan) - len(items):
            self.sheet.cell(cell.column(len(items), unused), FAINT)
        for number, (rows, part) in enumerate(self.split_by_row(items, cell.width)):
            if len(rows) == 1:
                text = f"row {rows[0]:,}", str(rows[0])
                live = self.row_live(rows[0], part[0])
            else:
                text = counted(len(rows), "row"), "…"
                tip = f"{named('Row', rows)}, each with little work: {named('item', part)}."
                live = Live(f"part{part[0]}", tip, sets=self.select(part[0]))
            live = live._replace(tags=f"{live.tags} of-block{block}")
            box = cell.column(part.start - items.start, len(part))
            self.sheet.cell(box, block_colour(block), 0.2 if number % 2 else 0.42, text, live)
        if cell.width > 2 * NARROWEST_ROW:  # There is room for a notch between items.
            notches = [cell.at(slot, down) for slot in range(len(items) + 1) for down in (1, 0.84, 1)]
            self.sheet.line(notches, PAPER)

    def split_by_row(self, items: range, item_width: float) -> Iterator[tuple[range, range]]:
        """Yield the rows and the items of each cell. A cell is one row, or a group of rows too short to label."""
        plan, start = self.plan, items.start
        while start < items.stop:
            row = row_of(plan, start)
            stop = items_of(plan, row).stop
            items_for_label = (lettering.width(str(row), lettering.SMALLEST_FONT) + 3) / item_width
            if item_width < NARROWEST_ROW and stop - start < items_for_label:
                group_end = min(start + int(GROUP_WIDTH / item_width), items.stop - 1)
                last = items_of(plan, row_of(plan, group_end))  # A long last row keeps a cell of its own.
                stop = max(stop, last.stop if len(last) < items_for_label else last.start)
            stop = min(stop, items.stop)
            yield range(row, row_of(plan, stop - 1) + 1), range(start, stop)
            start = stop

    def draw_charts(self, height: float, chosen: int | None = None) -> None:
        """Draw a bar chart of the work of each row, beside one of the work of each block."""
        sheet, plan = self.sheet, self.plan
        by_row, by_block = imbalance(plan)
        sheet.summary = (
            f"The largest row is {by_row:,.1f} times the average row, "
            f"and the largest block is {by_block:,.1f} times the average block"
        )
        if not plan.total_work:
            sheet.nothing(NO_WORK)
            return
        left = Box(44, TITLE_HEIGHT + 18, sheet.width / 2 - 60, height)
        right = left._replace(x=sheet.width / 2 + 44)
        self._draw_row_bars(left)
        self._draw_axes(left, "One thread per row", "row", plan.row_count, int(plan.work.max()))
        bins = bins_of(plan.block_count, MAX_COLOURED_BLOCKS)
        firsts = [blocks[0] for blocks in bins]
        colours = [block_colour(block) if len(bins) == plan.block_count else LINE for block in firsts]
        heights = [len(block_contents(plan, block)[0]) / largest_block(plan) for block in firsts]
        draw_bars(sheet, right, heights, colours, [self._block_live(block) for block in firsts])
        self._draw_axes(right, "Equal blocks", "block", plan.block_count, largest_block(plan))
        if chosen is not None:
            _, rows = block_contents(plan, chosen)
            sheet.outline(right.split(plan.block_count).column(chosen), INK, 1.5)
            underline = left.split(plan.row_count).column(rows.start, len(rows)).lowered(height + 1, 5)
            sheet.cell(underline, block_colour(chosen))
        sheet.height = left.y + height + 24

    def _draw_row_bars(self, area: Box) -> None:
        """Draw each row's work in blue, in front of the time that its warp runs in grey."""
        sheet, plan, times = self.sheet, self.plan, warp_times(self.plan)
        bins = bins_of(plan.row_count, max(area.width / 3, 128))
        works, waits = peaks(plan.work, bins), peaks(times, bins)
        lives = []
        for rows, work, wait in zip(bins, works, waits, strict=True):
            items = items_of(plan, rows[0], len(rows))
            tags, tip, lights, *_ = self.row_live(rows[0], items.start)
            if len(rows) > 1:
                tip = f"{named('Row', rows)}: the largest has {counted(work, 'item')}."
            tip += f"\nAll threads in this warp wait for the slowest one, which has {counted(wait, 'item')}."
            tags += f" {self.block_tags('of-block', items)}"
            lives.append(Live(tags, tip, lights, self.select(items[0]) if items else None))
        longest = max(waits)
        draw_bars(sheet, area, [wait / longest for wait in waits], [FAINT] * len(bins))
        draw_bars(sheet, area, [work / longest for work in works], [BLUE] * len(bins), lives)
        idle = f"{1 - plan.total_work / times.sum():.0%}"
        key = f"grey: threads are idle, {idle} of the time" if area.width > 300 else f"grey: idle, {idle}"
        sheet.note((area.x, area.y - 10), key, "start")
        sheet.caption = f"With one thread per row, threads are idle {idle} of the time. "

    def _draw_axes(self, area: Box, title: str, noun: str, count: int, most: int) -> None:
        sheet = self.sheet
        ratio = most * count / self.plan.total_work
        sheet.title(f"{title} (tallest bar: {ratio:,.1f} × average)", area.x - 44, room=area.width + 56)
        sheet.line([area.at(0, 1 - 1 / ratio), area.at(1, 1 - 1 / ratio)], INK, 0.8)
        sheet.note((area.x + area.width, area.y - 10), "line: average", "end")
        for down, text in ((0, f"{most:,}" if most < 10**5 else f"{most:.0e}"), (0.5, "items"), (1, "0")):
            sheet.note((area.x - 5, area.y + down * area.height), text, "end")
        for across, text, style in ((0, "0", "start"), (0.5, noun, ""), (1, f"{count - 1:,}", "end")):
            sheet.note(area.lowered(13).at(across, 1), text, style)
