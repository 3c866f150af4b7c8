"""From an item to its block, its row, its two ranges and its candidate."""

from bisect import bisect_left
from itertools import groupby, product

import numpy as np

from explainer.base.tables import counted
from explainer.data.columns import Keys
from explainer.pictures.drawing.marks import INERT, TITLE_HEIGHT, Box, Live, Sheet, page_of, tagged
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, MUTED, RELATIONS, block_colour
from explainer.pictures.figures import blocks
from explainer.pictures.figures.bars import spelt
from explainer.pictures.figures.blocks import pair_of
from explainer.pictures.figures.naming import Names
from explainer.pictures.figures.network import Network, room_to_point, whole_graph
from explainer.plan import WorkPlan, probe

GUTTER, UPPER = 70, 208
# The graph's share of the width.
SIDE = 0.32
MAX_ITEMS, MAX_HIDDEN_ROWS, MAX_LISTED = 32, 48, 6


def draw_items(sheet: Sheet, plan: WorkPlan, names: Names, item: int) -> None:
    """Draw the blocks and the graph, above the items around the chosen one, above its row's two ranges."""
    sheet.limits["item"] = max(plan.total_work - 1, 0)
    sheet.title(blocks.summary(plan))
    if plan.total_work:
        _Items(sheet, plan, names, min(item, plan.total_work - 1)).draw()
    else:
        sheet.nothing(blocks.NO_WORK)
        sheet.caption = "This plan has no items."


def ranges_of(plan: WorkPlan, row: int) -> dict[str, range]:
    """Return a row's two ranges, by relation."""
    yz, xz = (plan.xy_yz_start, plan.xy_yz_end), (plan.xy_xz_start, plan.xy_xz_end)
    return {"yz": range(yz[0][row], yz[1][row]), "xz": range(xz[0][row], xz[1][row])}


def _point_at(sheet: Sheet, box: Box, colour: str) -> None:
    """Mark an item from below, which leaves its row's name clear."""
    (x, y), under = box.at(0.5, 1), box.lowered(box.height - 2, 3)
    sheet.shape("polygon", [(x - 6, y + 1), (x, y - 7), (x + 6, y + 1)], colour)
    sheet.shape("box", under, colour)


class _Items:
    """What is chosen is drawn plainly. What the hand might point at is drawn too, in layers that it lights."""

    def __init__(self, sheet: Sheet, plan: WorkPlan, names: Names, item: int) -> None:
        self.sheet, self.plan, self.names, self.item = sheet, plan, names, item
        self.edges, span = whole_graph(plan, room_to_point(SIDE * sheet.width)), sheet.width - GUTTER - 2
        self.room = max(names.typical_room, 18)
        narrowest = 18 if plan.total_work <= MAX_ITEMS else min(self.room, 48)
        self.shown = page_of(item, min(MAX_ITEMS, int(span // narrowest)), plan.total_work)
        rows, keys = plan.candidates(np.array(self.shown))
        found = zip(rows.tolist(), keys.tolist(), probe(plan, rows, keys).tolist(), strict=True)
        self.probes = dict(zip(self.shown, found, strict=True))
        wide = min(span / len(self.shown), max(self.room, 44))
        self.cell = Box(GUTTER, TITLE_HEIGHT + UPPER + 26, wide, 22)
        self.hidden_rows: dict[int, None] = {}

    def draw(self) -> None:
        sheet, item, unit, side = self.sheet, self.item, self.plan.block_work_unit, SIDE * self.sheet.width
        hand = blocks.Hand(lambda item: {"item": item}, self._row)
        area = Box(2, TITLE_HEIGHT, sheet.width - side - 14, UPPER - 4)
        places = blocks.draw_blocks(sheet, area, self.plan, item // unit, hand)
        _point_at(sheet, places[item // unit].column(item % unit), INK)
        self._draw_graph(Box(sheet.width - side, TITLE_HEIGHT - 4, side, UPPER))
        self._draw_strip()
        for each, (row, z, _) in self.probes.items():
            self._draw_ranges(layer := sheet.layer(f"ranges{each}"), row, z)
            if each // unit in places:
                _point_at(layer, places[each // unit].column(each % unit), ALERT)
        for row in self.hidden_rows:
            self._draw_ranges(sheet.layer(f"row-ranges{row}"), row, None)
        self._draw_ranges(sheet.layer("other-ranges", "hidden"), *self.probes[item][:2])
        sheet.height, sheet.caption = self.cell.y + 114, self._in_words(item)

    def _draw_strip(self) -> None:
        sheet, origin = self.sheet, self.cell.column(-self.shown.start)
        for down, name in ((-22, "row"), (0, "candidate"), (18, "item")):
            sheet.label(self.cell.lowered(down), name)
        for number, (rows, part) in enumerate(blocks.pieces(self.plan, self.shown, origin.width)):
            box, row = origin.column(part.start, len(part)).lowered(-22), rows[0]
            sheet.cell(
                box, BLUE, 0.16 if number % 2 else 0.34, (f"row {row:,}", row), self._row(row, part[0])
            )
        for item, (row, z, is_hit) in self.probes.items():
            block, text = item // self.plan.block_work_unit, self.names.within(sheet, z, origin.width)
            tags = f"item{item} of-row{row} of-block{block} key{z}"
            lights = f"row{row} block{block} node{z} ranges{item} other-ranges {self._edges_of(row)}"
            live = Live(tags, self._in_words(item), lights, {"item": item})
            sheet.cell(origin.column(item), block_colour(block) if is_hit else FAINT, 1, text, live)
        apart = 1 + int(7 * len(f"{self.shown.stop:,}") // origin.width)
        for item in self.shown[apart // 2 : len(self.shown) - apart // 2 : apart]:
            sheet.note(origin.column(item).lowered(19).at(0.5, 0.5), f"{item:,}")
        sheet.outline(origin.column(self.item))

    def _keys(self, row: int) -> dict[str, Keys]:
        ranges = ranges_of(self.plan, row)
        return {name: getattr(self.plan, name).col1[each.start : each.stop] for name, each in ranges.items()}

    def _edges_of(self, row: int) -> str:
        return "other-edges xz{} yz{}".format(*pair_of(self.plan, row))

    def _in_words(self, item: int) -> str:
        row, z, is_hit = self.probes[item]
        offset, pair = item - self.plan.xy_work_prefix[row], self.names.listed(*pair_of(self.plan, row))
        return (
            f"Item {item:,} is in block {item // self.plan.block_work_unit:,}. It is offset {offset:,} of row {row:,}, "
            f"which is {pair}. Its candidate {self.names.whole(z)} is a {'hit' if is_hit else 'miss'}."
        )

    def _row(self, row: int, item: int) -> Live:
        items = blocks.items_of(self.plan, range(row, row + 1))
        owners = blocks.blocks_of(self.plan, items)[: blocks.MAX_LIT_BLOCKS]
        tip = f"Row {row:,} is {self.names.listed(*pair_of(self.plan, row))}, with "
        tip += f"{spelt('item', items)}." if items else "no work."
        for name, keys in self._keys(row).items():
            more = f" and {len(keys) - MAX_LISTED:,} more" if len(keys) > MAX_LISTED else ""
            tip += f"\nz in {name}: {', '.join(map(self.names.whole, keys[:MAX_LISTED].tolist())) or 'none'}{more}"
        lights = f"row{row} of-row{row} {tagged('block', owners)} {self._edges_of(row)}"
        if row in self.hidden_rows or len(self.hidden_rows) < MAX_HIDDEN_ROWS:
            self.hidden_rows[row], lights = None, f"{lights} row-ranges{row} other-ranges"
        return Live(f"row{row}", tip, lights, {"item": item} if items else None)

    def _edge(self, *ends: int) -> Live:
        """An edge of the graph is a row, if xy has it either way round."""
        xy = self.plan.xy
        for x, y in (ends, ends[::-1]):
            start, stop = (int(xy.col0.searchsorted(np.uint32(x), side)) for side in ("left", "right"))
            if (row := bisect_left(xy.col1, y, start, stop)) < stop and xy.col1[row] == y:
                items = blocks.items_of(self.plan, range(row, row + 1))
                owners = tagged("of-block", blocks.blocks_of(self.plan, items)[: blocks.MAX_LIT_BLOCKS])
                return self._row(row, items.start)._replace(tags=f"row{row} {owners}")
        return INERT

    def _draw_graph(self, area: Box) -> None:
        sheet, plan, rows = self.sheet, self.plan, []
        pairs = {name: set(getattr(plan, name) if self.edges else ()) for name in ("yz", "xz")}
        if not self.edges:  # Only the edges that the items shown depend on.
            for row, z, _ in self.probes.values():
                (x, y), keys = pair_of(plan, row), self._keys(row)
                rows.append((x, y))
                for name, start in (("yz", y), ("xz", x)):
                    pairs[name] |= {(start, z)} if z in keys[name] else set()
            sheet.note((area.x + area.width - 2, 11), f"the graph at {spelt('item', self.shown)}", "end")
        network = Network(area, self.edges or [*rows, *pairs["yz"], *pairs["xz"]], bool(self.edges))
        lives = {edge: self._edge(*edge) for edge in network.edges}
        network.draw_edges(sheet, lives)
        (x, y), at_rest = pair_of(plan, self.probes[self.item][0]), sheet.layer("other-edges", "hidden")
        for name, chosen, stroke in (("xz", x, 3.2), ("yz", y, 2.4)):
            for start, edges in groupby(sorted(pairs[name]), key=lambda pair: pair[0]):
                layers = [sheet.layer(f"{name}{start}"), *([at_rest] if start == chosen else [])]
                for edge, layer in product(edges, layers):
                    layer.line(network.points(*edge), RELATIONS[name], stroke)
        at_rest.line(network.points(x, y), BLUE, 3.2)
        for edge, live in lives.items():
            sheet.layer(live.tags).line(network.points(*edge), BLUE, 3.6)
        network.draw_nodes(sheet, self.names)

    def _draw_ranges(self, sheet: Sheet, row: int, z: int | None) -> None:
        """Draw the stretch of each of a row's ranges that is around a candidate, or else its start."""
        ranges, line = self._keys(row), Box(GUTTER, self.cell.y + 64, max(self.room, 44), 23)
        shorter = min(ranges, key=lambda name: len(ranges[name]))
        cells = min(9, int((sheet.width - 250) // line.width))
        sheet.title(
            f"Row {row:,} walks its shorter range, and seeks each candidate in the other", y=line.y - 24
        )
        for name, keys in ranges.items():
            first = max(0, min(bisect_left(keys, z or 0) - cells // 2, len(keys) - cells))
            shown = keys[first : first + cells].tolist()
            sheet.label(line, f"z in {name}")
            for place, key in enumerate(shown):
                text, strength = self.names.within(sheet, key, line.width), 1 if key == z else 0.25
                sheet.cell(
                    line.column(place), RELATIONS[name], strength, text, Live(tip=self.names.whole(key))
                )
            verdict = "" if z is None else ": a hit" if z in shown else ": a miss"
            role = "empty" if not shown else "walked" if name == shorter else f"searched{verdict}"
            role += f" ({len(shown)} of {counted(len(keys), 'key')})" if len(shown) < len(keys) else ""
            sheet.text(line.column(len(shown)).at(8 / line.width, 0.5), role, MUTED, "start", 11)
            line = line.lowered(24)
