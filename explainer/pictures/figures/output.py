"""What each block found, and how it reached the output."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.backends.run import PlanRun
from explainer.base.report import one_of
from explainer.base.tables import counted
from explainer.pictures import measures
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Live, Sheet, page_of
from explainer.pictures.drawing.palette import ALERT, FAINT, INK, block_colour
from explainer.pictures.drawing.still import expect, plot
from explainer.pictures.figures.bars import OVERVIEW_HEIGHT, draw_overview, runs_of, spelt
from explainer.pictures.figures.blocks import NO_WORK, pair_of
from explainer.pictures.figures.naming import Names
from explainer.pictures.figures.network import Network, room_to_point, whole_graph

PHASES = ("probe", "count", "scan", "write")
# A block of more items than the first is shown a stretch at a time, of as many as the second.
MAX_WHOLE_BLOCK, STRETCH = 32, 16
MAX_DRAWN_BLOCKS, MAX_DRAWN_HITS, MAX_NAMED_HITS = 16, 64, 40
GUTTER, TALL = 88, 20
# The graph's share of the width.
SIDE = 0.29
# The top of each band, below that of the blocks' names.
CANDIDATES, SCRATCH, COUNTS, OFFSETS, OUTPUT, BOTTOM = 20, 64, 130, 150, 198, 276
BANDS = {
    "candidates": CANDIDATES,
    "block_counts": COUNTS,
    "block_offsets": OFFSETS,
    "triangles": OUTPUT + TALL,
}
BANDS |= {f"scratch_{axis}": SCRATCH + TALL * level for level, axis in enumerate("xyz")}


def plot_block_output(run: PlanRun, block: int | None = None) -> Figure:
    """Return the picture of a run's hits, scratch, offsets and output, with one block's triangles on the graph.

    `block` defaults to the one with the most hits. A large run gives that block's surroundings under an overview.

    >>> import explainer as ex
    >>> run = ex.run_plan(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    >>> plot_block_output(run)
    <Figure: 11 triangles from 4 blocks>
    """
    expect(run, PlanRun, "run_plan")
    fullest = int(run.block_counts.argmax()) if run.plan.block_count else 0
    chosen = fullest if block is None else one_of(run.plan.block_count, "block", block)
    return plot(
        lambda sheet: draw_output(sheet, run, Names(run.plan), chosen, "write", first_stretch(run, chosen))
    )


def plot_hits(run: PlanRun, ax: Axes | None = None) -> Figure:
    """Return the picture of the first blocks' hits and misses, by the thread that probes each item."""
    expect(run, PlanRun, "run_plan")
    plan, names, unit = run.plan, Names(run.plan), measures.full_block(run.plan)

    def draw(sheet: Sheet) -> None:
        sheet.summary = f"{counted(len(run.triangles), 'hit')} among {counted(plan.total_work, 'item')}"
        blocks, runs = min(plan.block_count, MAX_DRAWN_BLOCKS), runs_of(unit, MAX_DRAWN_HITS)
        title = sheet.summary + (f": the first {blocks} blocks" if blocks < plan.block_count else "")
        sheet.title(title + (". A darker cell has more of them." if len(runs) < unit else ""))
        if not blocks:
            sheet.nothing(NO_WORK)
            return
        first = Box(64, TITLE_HEIGHT + 20, (sheet.width - 150) / len(runs), 30)
        sheet.label(first.lowered(-24), "thread")
        for place in range(0, len(runs), 1 if first.width > 22 else 8):
            sheet.note(first.column(place).at(0.5, -0.3), runs[place].start % run.threads_per_block)
        for block in range(blocks):
            line, (_, _, keys, hits) = first.lowered(32 * block), run.block(block)
            sheet.label(line, f"block {block}")
            for place, slots in enumerate(slots for slots in runs if slots.start < len(hits)):
                text = names.within(sheet, int(keys[place]), first.width) if unit <= MAX_NAMED_HITS else ""
                share = float(hits[slots.start : slots.stop].mean())
                sheet.cell(line.column(place), block_colour(block) if share else FAINT, share or 1, text)
            sheet.text(
                (sheet.width - 78, line.y + 15), counted(int(run.block_counts[block]), "hit"), INK, "start"
            )
        sheet.height = first.y + 32 * blocks

    return plot(draw, ax)


def first_stretch(run: PlanRun, block: int) -> int:
    """Return the stretch of a long block that has its first hit."""
    return int(run.block(block).hits.argmax()) // STRETCH if run.plan.block_count else 0


def draw_output(sheet: Sheet, run: PlanRun, names: Names, block: int, phase: str, stretch: int) -> None:
    """Draw the blocks around the chosen one, from candidates down to output. It alone stops at `phase`."""
    sheet.summary = f"{counted(len(run.triangles), 'triangle')} from {counted(run.plan.block_count, 'block')}"
    sheet.title(f"{sheet.summary} of {counted(run.plan.block_work_unit, 'item')}")
    if run.plan.block_count:
        _Flow(sheet, run, names, block, phase).draw(stretch)
    else:
        sheet.caption = "This run has no blocks."
        sheet.nothing(NO_WORK)


class _Flow:
    """The same slots of some neighbouring blocks: all of them, or one stretch of a block that is long."""

    def __init__(self, sheet: Sheet, run: PlanRun, names: Names, block: int, phase: str) -> None:
        self.sheet, self.run, self.names, self.chosen, self.phase = sheet, run, names, block, phase
        self.unit, self.side, self.own = measures.full_block(run.plan), SIDE * sheet.width, run.block(block)
        self.edges = (
            whole_graph(run.plan) if sheet.is_still else whole_graph(run.plan, room_to_point(self.side))
        )
        self.hits: list[
            tuple[int, int, list[int]]
        ] = []  # The block, item and triangle of each that is drawn.

    def draw(self, stretch: int) -> None:
        sheet, run, span = self.sheet, self.run, self.sheet.width - self.side - GUTTER - 8
        blocks, slots, top = self._draw_overviews(span, stretch)
        cell = Box(GUTTER, top, min(span / (len(slots) * len(blocks)), 80), TALL)
        for name, down in BANDS.items():
            sheet.label(cell.lowered(down), name)
        before = int(np.count_nonzero(self.own.hits[: slots.start]))
        first_row = int(run.block_offsets[blocks[0]]) + before
        self.row_zero = cell.column(-first_row).lowered(OUTPUT)
        for place, block in enumerate(blocks):
            self._draw_block(block, slots, before, cell.column(place * len(slots)))
        if rows := range(first_row, first_row + len(self.hits)):
            sheet.note((GUTTER, top + BOTTOM - 9), f"{spelt('row', rows)} of the output", "start")
        self._draw_graph(Box(sheet.width - self.side, top + 6, self.side, min(BOTTOM - 28, 1.25 * self.side)))
        sheet.height, sheet.caption = top + BOTTOM, self._in_words()

    def _in_words(self) -> str:
        block, items = self.chosen, counted(len(self.own.items), "item")
        offset, count = int(self.run.block_offsets[block]), int(self.run.block_counts[block])
        first = f" It starts with {self.names.listed(*self.run.triangles[offset])}." if count else ""
        return {
            "probe": f"Block {block:,} probes {items} and has {counted(count, 'hit')}.",
            "count": f"It packs its hits into scratch from slot {block * self.unit:,}: "
            f"block_counts[{block}] = {count:,}.",
            "scan": f"The blocks before it have {counted(offset, 'hit')}: block_offsets[{block}] = {offset:,}.",
            "write": f"Block {block:,} copies {counted(count, 'triangle')} to the output, from row {offset:,}.{first}",
        }[self.phase]

    def _draw_overviews(self, span: float, stretch: int) -> tuple[range, range, float]:
        """Return the blocks and slots that there is room for, and their top, under an overview of the rest."""
        sheet, unit, count = self.sheet, self.unit, self.run.plan.block_count
        narrowest = max(9, min(self.names.typical_room - 6, 30))
        # A still picture has no other way to show the rest, so it gives up its letters for the whole run.
        if sheet.is_still and self.edges and narrowest < 16 and count * unit * 6 <= span:
            narrowest = 6
        blocks = page_of(
            self.chosen, 1 if unit > MAX_WHOLE_BLOCK else max(1, int(span / narrowest / unit)), count
        )
        area = Box(2, TITLE_HEIGHT, sheet.width - 4, 0)
        if len(blocks) < count:
            draw_overview(
                sheet, area, "block", count, blocks, self._of_blocks, f"Hits in all {count:,} blocks"
            )
            area = area.lowered(OVERVIEW_HEIGHT)
        if unit <= MAX_WHOLE_BLOCK:
            return blocks, range(unit), area.y + 2
        last = sheet.limits["stretch"] = (len(self.own.hits) - 1) // STRETCH
        shown, heading = (
            page_of(stretch, 1, last + 1),
            f"Hits in block {self.chosen:,}, by stretches of {STRETCH}",
        )
        draw_overview(sheet, area, "stretch", last + 1, shown, self._of_stretches, heading)
        return blocks, range(shown.start * STRETCH, shown.stop * STRETCH), area.y + OVERVIEW_HEIGHT + 2

    def _of_blocks(self, some: range) -> tuple[float, Live]:
        hits, offset = (
            int(self.run.block_counts[some.start : some.stop].sum()),
            self.run.block_offsets[some[0]],
        )
        tip = f"{spelt('Block', some)}: {counted(hits, 'hit')}, from row {offset:,} of the output."
        return hits / len(some), Live(f"run{some[0]}", tip, sets={"block": some[0]})

    def _of_stretches(self, some: range) -> tuple[float, Live]:
        hits = self.own.hits[some.start * STRETCH : some.stop * STRETCH]
        tip = f"{counted(int(hits.sum()), 'hit')} in {len(hits):,} items, from slot {some[0] * STRETCH:,}."
        return float(hits.mean()), Live(f"stretch{some[0]}", tip, sets={"stretch": some[0]})

    def _draw_block(self, block: int, slots: range, before: int, cell: Box) -> None:
        """Draw some of a block's slots, which `before` of its hits come before."""
        sheet, run, colour, whole = self.sheet, self.run, block_colour(block), cell.column(0, len(slots))
        count, offset, rank = int(run.block_counts[block]), int(run.block_offsets[block]), before
        reached = PHASES[: PHASES.index(self.phase) + 1] if block == self.chosen else PHASES
        tip = f"Block {block:,} has {counted(count, 'hit')}, and the blocks before it have {offset:,}."
        live = Live(f"block{block}", tip, f"block{block} hits-of{block} other-hit", {"block": block})
        sheet.cell(whole.lowered(0, 18), colour, 0.2, (f"block {block:,}", block), live)
        for phase, down, number in (("count", COUNTS, count), ("scan", OFFSETS, offset)):
            text = f"{number:,}" if phase in reached else ""
            sheet.cell(whole.lowered(down), colour, 0.2, text, live._replace(tags=f"block{block} {phase}"))
        for place in range(len(slots)):
            sheet.cell(cell.column(place).lowered(SCRATCH, 3 * TALL), FAINT)
        columns = self.own if block == self.chosen else run.block(block)
        probes = zip(*(column[slots.start : slots.stop].tolist() for column in columns), strict=True)
        for place, (item, row, z, is_hit) in enumerate(probes):
            candidate, pair = (
                cell.column(place).lowered(CANDIDATES),
                self.names.listed(*pair_of(run.plan, row)),
            )
            tip = f"Item {item:,} tries {self.names.whole(z)} for row {row:,}, {pair}"
            live = Live(f"miss{item} key{z}", f"{tip}: a miss.", f"node{z}", {"block": block})
            if is_hit:
                tip += f": a hit. It takes slot {block * self.unit + rank:,} of scratch, "
                tip += f"and then row {offset:,} + {rank:,} = {offset + rank:,} of the output."
                live = live._replace(tags=f"hit{item} key{z}", tip=tip, lights=f"hit{item} other-hit")
                self.hits.append((block, item, run.triangles[offset + rank].tolist()))
                scratch = cell.column(rank - before).lowered(SCRATCH)
                self._draw_hit(live, (candidate, scratch, self.row_zero.column(offset + rank)), reached)
                rank += 1
            sheet.cell(
                candidate, colour if is_hit else FAINT, 1, self.names.within(sheet, z, cell.width), live
            )
        if rank > before and "scan" in reached:
            source = cell.column(0, rank - before).lowered(OFFSETS)
            target = self.row_zero.column(offset + before, rank - before).lowered(0, 3 * TALL)
            band = [source.at(0, 1), source.at(1, 1), target.at(1, 0), target.at(0, 0)]
            sheet.shape("polygon", band, colour, 0.35)
            if block == self.chosen:
                sheet.outline(target, INK, 1.6)
        if block == self.chosen:
            sheet.outline(whole.lowered(0, OFFSETS + TALL), INK, 1.6)

    def _draw_hit(self, live: Live, places: tuple[Box, Box, Box], reached: tuple[str, ...]) -> None:
        """Draw the latest hit in scratch and in the output. In the phase that puts it there, it moves there."""
        sheet, (block, item, triangle), (candidate, scratch, output) = self.sheet, self.hits[-1], places
        sheet.layer(f"hit{item}").line(
            [scratch.at(0.5, 3), scratch.at(0.5, 5.3), output.at(0.5, 0)], ALERT, 2
        )
        if "count" in reached:
            sheet.line(
                [candidate.at(0.5, 1), scratch.at(0.5, 0)], block_colour(block), 1.2, Live(f"hit{item}")
            )
        for phase, source, box in (("count", candidate, scratch), ("write", scratch, output)):
            is_moving = (block, phase) == (self.chosen, self.phase)
            moves = (source.x - box.x, source.y - box.y) if is_moving else None
            for level, key in enumerate(triangle if phase in reached else ()):
                text, tags = self.names.within(sheet, key, box.width), f"hit{item} {phase}{level} key{key}"
                each = live._replace(tags=tags, comes_from=moves)
                sheet.cell(box.lowered(level * TALL), block_colour(block), 1, text, each)

    def _draw_graph(self, area: Box) -> None:
        sheet, own = self.sheet, sum(block == self.chosen for block, _, _ in self.hits)
        sides = [edge for _, _, triangle in self.hits for edge in combinations(triangle, 2)]
        network = Network(area, self.edges or sides, bool(self.edges))
        network.draw_edges(sheet)
        at_rest = sheet.layer("other-hit", "hidden")
        for block, item, triangle in self.hits:
            layers = [(sheet.layer(f"hit{item} hits-of{block}"), ALERT), (at_rest, block_colour(block))]
            for layer, colour in layers if block == self.chosen else layers[:1]:
                layer.shape("polygon", network.points(*triangle), colour, 0.2 if own < 12 else 0.1)
                layer.outline(network.points(*triangle), colour, 1.6, "polygon")
        network.draw_nodes(sheet, self.names)
        count = int(self.run.block_counts[self.chosen])
        words = f"block {self.chosen:,}: {'' if own == count else f'{own} of '}{counted(count, 'triangle')}"
        sheet.note((area.x + area.width / 2, area.y + BOTTOM - 15), words)
