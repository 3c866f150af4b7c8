"""The prefix sum at work: its scan, the search of it, and the line of items that it lays out."""

from bisect import bisect_right
from itertools import accumulate

from explainer.base.tables import counted, preview
from explainer.pictures.drawing.marks import Box, Drag, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import BLUE, FAINT, INK, ORANGE, PAPER, block_colour
from explainer.pictures.figures.bars import spelt
from explainer.pictures.figures.prefix import GUTTER, draw_scan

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
