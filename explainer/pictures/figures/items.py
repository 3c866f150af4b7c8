"""The diagram of `explore_plan`, which links an item to its block, its row, its two ranges and its candidate."""

from bisect import bisect_left
from itertools import groupby

import numpy as np

from explainer.base.tables import counted
from explainer.data.columns import Keys
from explainer.pictures.drawing.marks import INERT, TITLE_HEIGHT, Box, Live, Sheet, page_of
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK, MUTED, RELATIONS, block_colour
from explainer.pictures.figures.bars import named
from explainer.pictures.figures.blocks import NO_WORK, BlockDiagram, describe_plan
from explainer.pictures.figures.naming import KeyNames
from explainer.pictures.figures.network import Network, whole_graph
from explainer.pictures.measures import items_of, pair_of, ranges_of
from explainer.plan import WorkPlan, probe

GUTTER, BLOCKS_HEIGHT = 70, 208
GRAPH_FRACTION = 0.32  # Of the sheet's width.
MAX_ITEMS, MAX_ROW_LAYERS, MAX_LISTED_KEYS = 32, 48, 6


def draw_items(sheet: Sheet, plan: WorkPlan, names: KeyNames, item: int) -> None:
    """Draw the blocks and the graph, then the items around the chosen one, and then its row's two ranges."""
    sheet.limits["item"] = max(plan.total_work - 1, 0)
    sheet.title(describe_plan(plan), room=(1 - GRAPH_FRACTION) * sheet.width)
    if plan.total_work:
        _ItemDiagram(sheet, plan, names, min(item, plan.total_work - 1)).draw()
    else:
        sheet.nothing(NO_WORK)
        sheet.caption = "This plan has no items."


def _draw_arrow(sheet: Sheet, box: Box, colour: str) -> None:
    """Mark an item from below, so that its row's label stays readable."""
    x, y = box.at(0.5, 1)
    sheet.shape("polygon", [(x - 6, y + 1), (x, y - 7), (x + 6, y + 1)], colour)
    sheet.shape("box", box.lowered(box.height - 2, 3), colour)


class _ItemDiagram(BlockDiagram):
    """The details of the other items and rows are drawn too, in layers that appear when they are pointed at."""

    def __init__(self, sheet: Sheet, plan: WorkPlan, names: KeyNames, item: int) -> None:
        super().__init__(sheet, plan)
        self.names, self.chosen = names, item
        strip_width = sheet.width - GUTTER - 2
        narrowest = 18 if plan.total_work <= MAX_ITEMS else min(max(names.cell_width, 18), 48)
        self.shown = page_of(item, min(MAX_ITEMS, int(strip_width // narrowest)), plan.total_work)
        rows, keys = plan.candidates(np.array(self.shown))
        results = zip(rows.tolist(), keys.tolist(), probe(plan, rows, keys).tolist(), strict=True)
        self.probes = dict(zip(self.shown, results, strict=True))  # item: (row, candidate, is a hit)
        cell_width = min(strip_width / len(self.shown), max(names.cell_width, 44))
        self.cell = Box(GUTTER, TITLE_HEIGHT + BLOCKS_HEIGHT + 26, cell_width, 22)
        self.rows_with_layers: list[int] = []

    def select(self, item: int) -> dict[str, int]:
        return {"item": item}

    def row_live(self, row: int, item: int) -> Live:
        items = items_of(self.plan, row)
        work = named("item", items) if items else "no work"
        tip = f"Row {row:,} is {self.names.listed(*pair_of(self.plan, row))}, with {work}."
        for relation, keys in self._keys_in_ranges(row).items():
            listed = ", ".join(map(self.names.full, keys[:MAX_LISTED_KEYS].tolist())) or "none"
            more = f" and {len(keys) - MAX_LISTED_KEYS:,} more" if len(keys) > MAX_LISTED_KEYS else ""
            tip += f"\nz in {relation}: {listed}{more}"
        lights = f"row{row} of-row{row} {self.block_tags('block', items)} {self._edge_tags(row)}"
        if row not in self.rows_with_layers and len(self.rows_with_layers) < MAX_ROW_LAYERS:
            self.rows_with_layers.append(row)
        if row in self.rows_with_layers:
            lights += f" row-ranges{row} other-ranges"
        return Live(f"row{row}", tip, lights, self.select(item) if items else None)

    def draw(self) -> None:
        sheet, chosen, unit = self.sheet, self.chosen, self.unit
        graph_width = GRAPH_FRACTION * sheet.width
        area = Box(2, TITLE_HEIGHT, sheet.width - graph_width - 14, BLOCKS_HEIGHT - 4)
        first_cells = self.draw_blocks(area, chosen // unit)
        _draw_arrow(sheet, first_cells[chosen // unit].column(chosen % unit), INK)
        self._draw_graph(Box(sheet.width - graph_width, TITLE_HEIGHT - 4, graph_width, BLOCKS_HEIGHT))
        self._draw_strip()
        for item, (row, _, _) in self.probes.items():
            layer = sheet.layer(f"ranges{item}")
            self._draw_ranges(layer, row, item)
            if item // unit in first_cells:
                _draw_arrow(layer, first_cells[item // unit].column(item % unit), ALERT)
        for row in self.rows_with_layers:
            self._draw_ranges(sheet.layer(f"row-ranges{row}"), row, None)
        self._draw_ranges(sheet.layer("other-ranges", "hidden"), self.probes[chosen][0], chosen)
        sheet.height = self.cell.y + 114
        sheet.caption = f"Selected: {self._describe(chosen)}"

    def _draw_strip(self) -> None:
        """Draw the items in view, each with its row above it and its number below."""
        sheet, origin = self.sheet, self.cell.column(-self.shown.start)
        for down, name in ((-22, "row"), (0, "candidate"), (18, "item")):
            sheet.label(self.cell.lowered(down), name)
        for number, (rows, part) in enumerate(self.split_by_row(self.shown, origin.width)):
            box = origin.column(part.start, len(part)).lowered(-22)
            label = f"row {rows[0]:,}", rows[0]
            sheet.cell(box, BLUE, 0.16 if number % 2 else 0.34, label, self.row_live(rows[0], part[0]))
        for item, (row, z, is_hit) in self.probes.items():
            block = item // self.unit
            tags = f"item{item} of-row{row} of-block{block} key{z}"
            lights = f"row{row} block{block} node{z} ranges{item} other-ranges {self._edge_tags(row)}"
            live = Live(tags, self._describe(item), lights, self.select(item))
            text = self.names.fitted(sheet, z, origin.width)
            sheet.cell(origin.column(item), block_colour(block) if is_hit else FAINT, 1, text, live)
        step = 1 + int(7 * len(f"{self.shown.stop:,}") // origin.width)  # Skip numbers that would overlap.
        for item in self.shown[step // 2 : len(self.shown) - step // 2 : step]:
            sheet.note(origin.column(item).lowered(19).at(0.5, 0.5), f"{item:,}")
        sheet.outline(origin.column(self.chosen))

    def _keys_in_ranges(self, row: int) -> dict[str, Keys]:
        ranges = ranges_of(self.plan, row)
        return {name: getattr(self.plan, name).col1[rows.start : rows.stop] for name, rows in ranges.items()}

    def _edge_tags(self, row: int) -> str:
        return "other-edges xz{} yz{}".format(*pair_of(self.plan, row))

    def _describe(self, item: int) -> str:
        row, z, is_hit = self.probes[item]
        offset = item - self.plan.xy_work_prefix[row]
        x, y = pair_of(self.plan, row)
        ranges = {"yz": f"range of {self.names.full(y)} in yz", "xz": f"range of {self.names.full(x)} in xz"}
        shorter, longer = self._shorter_first(row)
        result = "has it too, so it is a hit" if is_hit else "does not have it, so it is a miss"
        return (
            f"Item {item:,} is in block {item // self.unit:,}. "
            f"It is at offset {offset:,} in row {row:,}, which is {self.names.listed(x, y)}. "
            f"Its candidate {self.names.full(z)} comes from the {ranges[shorter]}. The {ranges[longer]} {result}."
        )

    def _shorter_first(self, row: int) -> list[str]:
        """Return "yz" and "xz", starting with the relation that the row's candidates come from."""
        ranges = ranges_of(self.plan, row)
        return sorted(ranges, key=lambda relation: len(ranges[relation]))

    def _edge_live(self, edge: tuple[int, int]) -> Live:
        """An edge responds as a row does, if xy has it in either direction."""
        xy = self.plan.xy
        for x, y in (edge, edge[::-1]):
            start, stop = (int(xy.col0.searchsorted(np.uint32(x), side)) for side in ("left", "right"))
            row = bisect_left(xy.col1, y, start, stop)
            if row < stop and xy.col1[row] == y:
                items = items_of(self.plan, row)
                tags = f"row{row} {self.block_tags('of-block', items)}"
                return self.row_live(row, items.start)._replace(tags=tags)
        return INERT

    def _draw_graph(self, area: Box) -> None:
        sheet, plan = self.sheet, self.plan
        if edges := whole_graph(plan, area.width):
            pairs = {"yz": set(plan.yz), "xz": set(plan.xz)}
            network = Network(area, edges)
        else:  # The graph is too large, so draw only the edges that the items in view depend on.
            pairs = {"xy": set(), "yz": set(), "xz": set()}
            for row, z, _ in self.probes.values():
                x, y = pair_of(plan, row)
                pairs["xy"].add((x, y))
                for relation, keys in self._keys_in_ranges(row).items():
                    if z in keys:
                        pairs[relation].add((y if relation == "yz" else x, z))
            sheet.note((area.x + area.width - 2, 11), f"the edges of {named('item', self.shown)}", "end")
            network = Network(area, set.union(*pairs.values()), is_whole=False)
        lives = {edge: self._edge_live(edge) for edge in network.edges}
        network.draw_edges(sheet, lives)
        x, y = pair_of(plan, self.probes[self.chosen][0])
        default_layer = sheet.layer("other-edges", "hidden")
        for relation, chosen_key, stroke in (("xz", x, 3.2), ("yz", y, 2.4)):
            for key, group in groupby(sorted(pairs[relation]), key=lambda pair: pair[0]):
                layer = sheet.layer(f"{relation}{key}")
                for edge in group:
                    layer.line(network.points(*edge), RELATIONS[relation], stroke)
                if key == chosen_key:
                    default_layer.marks += layer.marks
        default_layer.line(network.points(x, y), BLUE, 3.2)
        for edge, live in lives.items():
            sheet.layer(live.tags).line(network.points(*edge), BLUE, 3.6)
        network.draw_nodes(sheet, self.names)

    def _draw_ranges(self, sheet: Sheet, row: int, item: int | None) -> None:
        """Draw the part of each of a row's ranges that is around the item's candidate, or else its start."""
        ranges = self._keys_in_ranges(row)
        shorter, _ = self._shorter_first(row)
        line = Box(GUTTER, self.cell.y + 64, max(self.names.cell_width, 44), 23)
        cells = min(9, int((sheet.width - 250) // line.width))
        if item is None:
            z, title = None, f"The two ranges of row {row:,}"
        else:
            z, title = (
                self.probes[item][1],
                f"The two ranges of row {row:,}, with the candidate of item {item:,}",
            )
        sheet.title(title, y=line.y - 24)
        for relation, keys in ranges.items():
            first = max(0, min(bisect_left(keys, z or 0) - cells // 2, len(keys) - cells))
            shown = keys[first : first + cells].tolist()
            sheet.label(line, f"z in {relation}")
            for index, key in enumerate(shown):
                text, live = self.names.fitted(sheet, key, line.width), Live(tip=self.names.full(key))
                sheet.cell(line.column(index), RELATIONS[relation], 1 if key == z else 0.25, text, live)
            role = "candidates" if relation == shorter else "searched"
            if not shown:
                role = "empty"
            elif relation != shorter and z is not None:
                role += ": a hit" if z in shown else ": a miss"
            if len(shown) < len(keys):
                role += f" ({len(shown)} of {counted(len(keys), 'key')})"
            sheet.text(line.column(len(shown)).at(8 / line.width, 0.5), role, MUTED, "start", 11)
            line = line.lowered(24)
