"""Pictures of a run: the hits that each block found, and how they reached the output."""

from collections import Counter
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.backends.run import PlanRun
from explainer.base.report import one_of
from explainer.base.tables import counted
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Live, Sheet, page_of
from explainer.pictures.drawing.palette import ALERT, FAINT, INK, block_colour
from explainer.pictures.drawing.still import expect, new_sheet, to_figure
from explainer.pictures.figures.bars import OVERVIEW_HEIGHT, bins_of, draw_overview, named
from explainer.pictures.figures.blocks import NO_WORK
from explainer.pictures.figures.naming import KeyNames
from explainer.pictures.figures.network import Network, whole_graph
from explainer.pictures.measures import largest_block, pair_of

PHASES = ("probe", "count", "scan", "write")
# A block of more than MAX_WHOLE_BLOCK items is shown one stretch of STRETCH items at a time.
MAX_WHOLE_BLOCK, STRETCH = 32, 16
MAX_DRAWN_BLOCKS, MAX_DRAWN_HITS, MAX_NAMED_HITS = 16, 64, 40
GUTTER, CELL_HEIGHT = 88, 20
GRAPH_FRACTION = 0.29  # Of the sheet's width.
# The top of each array, in pixels below the blocks' labels.
CANDIDATES, SCRATCH, COUNTS, OFFSETS, OUTPUT, BOTTOM = 20, 64, 130, 150, 198, 276
LABELS = {"candidates": CANDIDATES, "block_counts": COUNTS, "block_offsets": OFFSETS}
LABELS |= {"triangles": OUTPUT + CELL_HEIGHT}
LABELS |= {f"scratch_{axis}": SCRATCH + CELL_HEIGHT * level for level, axis in enumerate("xyz")}


def plot_block_output(run: PlanRun, block: int | None = None) -> Figure:
    """Return a picture of a run's hits, scratch, offsets and output, with one block's triangles on the graph.

    `block` defaults to the one with the most hits. For a large run it shows an overview and the nearby blocks.

    >>> import explainer as ex
    >>> run = ex.run_plan(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    >>> plot_block_output(run)
    <Figure: 11 triangles from 4 blocks>
    """
    expect(run, PlanRun, "run_plan")
    fullest = int(run.block_counts.argmax()) if run.plan.block_count else 0
    chosen = fullest if block is None else one_of(run.plan.block_count, "block", block)
    sheet = Sheet()
    draw_output(sheet, run, KeyNames(run.plan), chosen, "write", first_stretch(run, chosen))
    return to_figure(sheet)


def plot_hits(run: PlanRun, ax: Axes | None = None) -> Figure:
    """Return a picture of the first blocks' hits and misses, with the thread that probes each item."""
    expect(run, PlanRun, "run_plan")
    plan, names, slots = run.plan, KeyNames(run.plan), largest_block(run.plan)
    sheet = new_sheet(ax, f"{counted(len(run.triangles), 'hit')} among {counted(plan.total_work, 'item')}")
    blocks = min(plan.block_count, MAX_DRAWN_BLOCKS)
    bins = bins_of(slots, MAX_DRAWN_HITS)
    which = f": the first {blocks} blocks" if blocks < plan.block_count else ""
    key = ". A stronger colour means more hits." if len(bins) < slots else ""
    sheet.title(f"{sheet.summary}{which}{key}")
    if not blocks:
        sheet.nothing(NO_WORK)
        return to_figure(sheet, ax)
    first = Box(64, TITLE_HEIGHT + 20, (sheet.width - 150) / len(bins), 30)
    sheet.label(first.lowered(-24), "thread")
    for index in range(0, len(bins), 1 if first.width > 22 else 8):
        sheet.note(first.column(index).at(0.5, -0.3), bins[index].start % run.threads_per_block)
    for block in range(blocks):
        line = first.lowered(32 * block)
        _, _, candidates, hits = run.block(block)
        sheet.label(line, f"block {block}")
        for index, items in enumerate(items for items in bins if items.start < len(hits)):
            text = names.fitted(sheet, int(candidates[index]), line.width) if slots <= MAX_NAMED_HITS else ""
            hit_rate = float(hits[items.start : items.stop].mean())
            sheet.cell(line.column(index), block_colour(block) if hit_rate else FAINT, hit_rate or 1, text)
        total = counted(int(run.block_counts[block]), "hit")
        sheet.text((sheet.width - 78, line.y + 15), total, INK, "start")
    sheet.height = first.y + 32 * blocks
    return to_figure(sheet, ax)


def first_stretch(run: PlanRun, block: int) -> int:
    """Return the stretch of a long block that holds its first hit."""
    return int(run.block(block).hits.argmax()) // STRETCH if run.plan.block_count else 0


def draw_output(sheet: Sheet, run: PlanRun, names: KeyNames, block: int, phase: str, stretch: int) -> None:
    """Draw the blocks around the chosen one, from candidates down to output. The chosen one stops at `phase`."""
    sheet.summary = f"{counted(len(run.triangles), 'triangle')} from {counted(run.plan.block_count, 'block')}"
    sheet.title(f"{sheet.summary} of {counted(run.plan.block_work_unit, 'item')}")
    if run.plan.block_count:
        _OutputDiagram(sheet, run, names, block, phase).draw(stretch)
    else:
        sheet.caption = "This run has no blocks."
        sheet.nothing(NO_WORK)


class _OutputDiagram:
    """Shows either several whole blocks side by side, or one stretch of a single long block."""

    def __init__(self, sheet: Sheet, run: PlanRun, names: KeyNames, block: int, phase: str) -> None:
        self.sheet, self.run, self.names, self.chosen, self.phase = sheet, run, names, block, phase
        self.block_size = largest_block(run.plan)
        self.chosen_block = run.block(block)
        self.graph_width = GRAPH_FRACTION * sheet.width
        self.edges = whole_graph(run.plan, None if sheet.is_still else self.graph_width)
        self.drawn_hits: list[tuple[int, int, list[int]]] = []  # Each is (block, item, triangle).

    def draw(self, stretch: int) -> None:
        sheet, graph_width = self.sheet, self.graph_width
        width = sheet.width - graph_width - GUTTER - 8
        blocks, slots, top = self._draw_overviews(width, stretch)
        cell = Box(GUTTER, top, min(width / (len(slots) * len(blocks)), 80), CELL_HEIGHT)
        for name, down in LABELS.items():
            sheet.label(cell.lowered(down), name)
        earlier_hits = int(np.count_nonzero(self.chosen_block.hits[: slots.start]))
        first_row = int(self.run.block_offsets[blocks[0]]) + earlier_hits
        self.output_origin = cell.column(-first_row).lowered(OUTPUT)  # Where output row 0 would be.
        for index, block in enumerate(blocks):
            self._draw_block(block, slots, earlier_hits, cell.column(index * len(slots)))
        if rows := range(first_row, first_row + len(self.drawn_hits)):
            sheet.note((GUTTER, top + BOTTOM - 9), f"{named('row', rows)} of the output", "start")
        graph_height = min(BOTTOM - 28, 1.25 * graph_width)
        graph = Box(sheet.width - graph_width, top + 6, graph_width, graph_height)
        self._draw_graph(graph)
        self._draw_graph_notes(graph, blocks)
        sheet.height = top + BOTTOM
        sheet.caption = f"Selected: {self._caption()}"

    def _caption(self) -> str:
        block, items = self.chosen, counted(len(self.chosen_block.items), "item")
        offset, count = int(self.run.block_offsets[block]), int(self.run.block_counts[block])
        first = f" The first is {self.names.listed(*self.run.triangles[offset])}." if count else ""
        return {
            "probe": f"Block {block:,} probes {items} and finds {counted(count, 'hit')}.",
            "count": f"Block {block:,} stores its hits side by side in the scratch buffers, starting at slot "
            f"{block * self.block_size:,}. It has {counted(count, 'hit')}, so block_counts[{block}] = {count:,}.",
            "scan": f"Block {block:,} must leave room in the output for the blocks before it. "
            f"They have {counted(offset, 'hit')}, so block_offsets[{block}] = {offset:,}.",
            "write": f"Block {block:,} copies {counted(count, 'triangle')} to the output, "
            f"starting at row {offset:,}.{first}",
        }[self.phase]

    def _draw_overviews(self, width: float, stretch: int) -> tuple[range, range, float]:
        """Draw an overview of whatever does not fit. Return the blocks and slots that do, and their top."""
        sheet, size, count = self.sheet, self.block_size, self.run.plan.block_count
        narrowest = max(9, min(self.names.cell_width - 6, 30))
        # A still picture cannot scroll, so it drops the names if the whole run then fits.
        if sheet.is_still and self.edges and narrowest < 16 and count * size * 6 <= width:
            narrowest = 6
        per_page = 1 if size > MAX_WHOLE_BLOCK else max(1, int(width / narrowest / size))
        blocks = page_of(self.chosen, per_page, count)
        area = Box(2, TITLE_HEIGHT, sheet.width - 4, 0)
        if len(blocks) < count:
            heading = f"The number of hits in each of the {count:,} blocks"
            draw_overview(sheet, area, heading, "block", count, blocks, self._blocks_bar)
            area = area.lowered(OVERVIEW_HEIGHT)
        if size <= MAX_WHOLE_BLOCK:
            return blocks, range(size), area.y + 2
        last = sheet.limits["stretch"] = (len(self.chosen_block.hits) - 1) // STRETCH
        shown = page_of(stretch, 1, last + 1)
        heading = f"Hits in block {self.chosen:,}, in stretches of {STRETCH} items"
        draw_overview(sheet, area, heading, "stretch", last + 1, shown, self._stretches_bar)
        return blocks, range(shown.start * STRETCH, shown.stop * STRETCH), area.y + OVERVIEW_HEIGHT + 2

    def _blocks_bar(self, blocks: range) -> tuple[float, Live]:
        hits = int(self.run.block_counts[blocks.start : blocks.stop].sum())
        offset = self.run.block_offsets[blocks[0]]
        tip = f"{named('Block', blocks)}: {counted(hits, 'hit')}, from row {offset:,} of the output."
        return hits / len(blocks), Live(f"run{blocks[0]}", tip, sets={"block": blocks[0]})

    def _stretches_bar(self, stretches: range) -> tuple[float, Live]:
        first = stretches[0]
        hits = self.chosen_block.hits[first * STRETCH : stretches.stop * STRETCH]
        tip = f"{counted(int(hits.sum()), 'hit')} in {len(hits):,} items, from slot {first * STRETCH:,}."
        return float(hits.mean()), Live(f"stretch{first}", tip, sets={"stretch": first})

    def _has_reached(self, block: int, phase: str) -> bool:
        return block != self.chosen or PHASES.index(phase) <= PHASES.index(self.phase)

    def _draw_block(self, block: int, slots: range, earlier_hits: int, cell: Box) -> None:
        """Draw some of a block's slots. `earlier_hits` is the number of its hits in the slots before them."""
        sheet, run, names, colour = self.sheet, self.run, self.names, block_colour(block)
        count, offset = int(run.block_counts[block]), int(run.block_offsets[block])
        whole = cell.column(0, len(slots))
        tip = f"Block {block:,} has {counted(count, 'hit')}, and the blocks before it have {offset:,}."
        live = Live(f"block{block}", tip, f"block{block} hits-of{block} other-hit", {"block": block})
        sheet.cell(whole.lowered(0, 18), colour, 0.2, (f"block {block:,}", block), live)
        for phase, down, number in (("count", COUNTS, count), ("scan", OFFSETS, offset)):
            text = f"{number:,}" if self._has_reached(block, phase) else ""
            sheet.cell(whole.lowered(down), colour, 0.2, text, live._replace(tags=f"block{block} {phase}"))
        for index in range(len(slots)):
            sheet.cell(cell.column(index).lowered(SCRATCH, 3 * CELL_HEIGHT), FAINT)
        columns = self.chosen_block if block == self.chosen else run.block(block)
        probes = zip(*(column[slots.start : slots.stop].tolist() for column in columns), strict=True)
        rank = earlier_hits  # The next hit's position among the block's hits.
        for index, (item, row, z, is_hit) in enumerate(probes):
            box = cell.column(index).lowered(CANDIDATES)
            tip = f"Item {item:,} tries {names.full(z)} for row {row:,}, {names.listed(*pair_of(run.plan, row))}"
            live = Live(f"miss{item} key{z}", f"{tip}: a miss.", f"node{z}", {"block": block})
            if is_hit:
                tip += f": a hit. It takes slot {block * self.block_size + rank:,} of scratch, "
                tip += f"and then row {offset:,} + {rank:,} = {offset + rank:,} of the output."
                live = Live(f"hit{item} key{z}", tip, f"hit{item} other-hit", {"block": block})
                scratch = cell.column(rank - earlier_hits).lowered(SCRATCH)
                self._draw_hit(block, item, offset + rank, box, scratch, live)
                rank += 1
            sheet.cell(box, colour if is_hit else FAINT, 1, names.fitted(sheet, z, cell.width), live)
        if rank > earlier_hits and self._has_reached(block, "scan"):  # Join the offset to its output rows.
            source = cell.column(0, rank - earlier_hits).lowered(OFFSETS)
            target = self.output_origin.column(offset + earlier_hits, rank - earlier_hits)
            band = [source.at(0, 1), source.at(1, 1), target.at(1, 0), target.at(0, 0)]
            sheet.shape("polygon", band, colour, 0.35)
            if block == self.chosen:
                sheet.outline(target.lowered(0, 3 * CELL_HEIGHT), INK, 1.6)
        if block == self.chosen:
            sheet.outline(whole.lowered(0, OFFSETS + CELL_HEIGHT), INK, 1.6)

    def _draw_hit(self, block: int, item: int, row: int, candidate: Box, scratch: Box, live: Live) -> None:
        """Draw a hit in scratch and in its output row. It slides there in the phase that writes it."""
        sheet, colour, tag = self.sheet, block_colour(block), f"hit{item}"
        triangle, output = self.run.triangles[row].tolist(), self.output_origin.column(row)
        self.drawn_hits.append((block, item, triangle))
        sheet.layer(tag).line([scratch.at(0.5, 3), scratch.at(0.5, 5.3), output.at(0.5, 0)], ALERT, 2)
        if self._has_reached(block, "count"):
            sheet.line([candidate.at(0.5, 1), scratch.at(0.5, 0)], colour, 1.2, Live(tag))
        for phase, source, box in (("count", candidate, scratch), ("write", scratch, output)):
            if not self._has_reached(block, phase):
                break
            is_moving = block == self.chosen and phase == self.phase
            offset = (source.x - box.x, source.y - box.y) if is_moving else None
            for level, key in enumerate(triangle):
                text = self.names.fitted(sheet, key, box.width)
                live = live._replace(tags=f"{tag} {phase}{level} key{key}", comes_from=offset)
                sheet.cell(box.lowered(level * CELL_HEIGHT), colour, 1, text, live)

    def _draw_graph(self, area: Box) -> None:
        sheet = self.sheet
        sides = [edge for _, _, triangle in self.drawn_hits for edge in combinations(triangle, 2)]
        network = Network(area, self.edges or sides, is_whole=bool(self.edges))
        network.draw_edges(sheet)
        drawn = [block for block, _, _ in self.drawn_hits].count(self.chosen)
        default_layer = sheet.layer("other-hit", "hidden")
        for block, item, triangle in self.drawn_hits:
            layers = [(sheet.layer(f"hit{item} hits-of{block}"), ALERT)]
            if block == self.chosen:
                layers.append((default_layer, block_colour(block)))
            for layer, colour in layers:
                layer.shape("polygon", network.points(*triangle), colour, 0.2 if drawn < 12 else 0.1)
                layer.outline(network.points(*triangle), colour, 1.6, "polygon")
        network.draw_nodes(sheet, self.names)

    def _draw_graph_notes(self, area: Box, blocks: range) -> None:
        """Say which triangles the graph shows: those under the pointer, or else the chosen block's."""
        sheet, at = self.sheet, (area.x + area.width / 2, area.y + BOTTOM - 15)
        drawn = Counter(block for block, _, _ in self.drawn_hits)
        for block in blocks:
            count = int(self.run.block_counts[block])
            part = "" if drawn[block] == count else f"{drawn[block]} of "
            note = f"block {block:,}: {part}{counted(count, 'triangle')}"
            sheet.layer(f"hits-of{block}").note(at, note)
            if block == self.chosen:
                sheet.layer("other-hit", "hidden").note(at, note)
        for block, item, triangle in self.drawn_hits:
            note = f"block {block:,}: triangle {self.names.listed(*triangle)}"
            sheet.layer(f"hit{item}").note(at, lettering.shortened(note, area.width, lettering.SMALL_FONT))
