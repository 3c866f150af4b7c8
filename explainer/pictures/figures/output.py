"""What each block found, and how it reached the output."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from explainer.backends.run import PlanRun
from explainer.base.report import unknown_name
from explainer.base.tables import counted
from explainer.data.columns import Column
from explainer.pictures.drawing.palette import FAINT, INK, LINE, MUTED, PAPER, block_colour, ink_on, tint
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import Scene, boxes, write
from explainer.pictures.figures.naming import Names
from explainer.pictures.figures.network import MAX_LIT_TRIANGLES, draw_network, draw_triangles_alone

PHASES = ("probe", "count", "scan", "write")
MAX_DRAWN_SLOTS = 256
MAX_DRAWN_BLOCKS = 32
MAX_DRAWN_RUNS = 2048
MAX_LISTED = 3
# The top of each band of the detailed picture, in cells.
ITEMS, SCRATCH, COUNTS, OFFSETS, OUTPUT, BOTTOM = 1.0, 3.2, 6.6, 7.6, 10.2, 13.3
PHASE_ENDS = {"probe": ITEMS + 1.05, "count": OFFSETS, "scan": OFFSETS + 1, "write": BOTTOM}


def plot_block_output(run: PlanRun, block: int | None = None) -> Figure:
    """Return the picture of a run's hits, scratch, offsets and output, with one block's triangles on the graph.

    `block` defaults to the one with the most hits. A large run is summarised.

    >>> import explainer as ex
    >>> run = ex.run_plan(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    >>> plot_block_output(run)
    <Figure: 11 triangles from 4 blocks>
    """
    scene = output_scene(run)
    if run.plan.block_count or block is not None:
        scene.light(int(run.block_counts.argmax()) if block is None else block, "write")
    return scene.figure


def plot_hits(run: PlanRun, ax: Axes | None = None) -> Figure:
    """Return the picture of the first blocks' hits and misses, by the thread that probes each item."""
    canvas.expect(run, PlanRun, "run_plan")
    plan, threads = run.plan, run.threads_per_block
    blocks = [run.block(b) for b in range(min(plan.block_count, MAX_DRAWN_BLOCKS // 2))]
    summary = f"{counted(len(run.triangles), 'hit')} among {counted(plan.total_work, 'item')}"
    figure, ax = canvas.one_panel(ax, 1.0 + 0.32 * max(2, len(blocks)), summary)
    canvas.title(
        ax, summary + (f": the first {len(blocks)} blocks" if len(blocks) < plan.block_count else "")
    )
    if not blocks:
        canvas.nothing_to_draw(ax, "No work, so no blocks and no launch.")
        return figure
    unit = len(blocks[0].items)
    rows = {-0.4: "thread"} | {b + 0.5: f"block {b}" for b in range(len(blocks))}
    canvas.diagram(ax, (0, 1.14 * unit), (len(blocks), -0.8), rows)
    cell = canvas.panel_points(ax) / (1.14 * unit)
    names = Names(plan)
    tags = (
        names.tags(np.concatenate([block.candidates for block in blocks]))
        if unit <= MAX_DRAWN_SLOTS
        else ["0" * 9]
    )
    size = canvas.size_to_fit([*tags, min(threads, unit)], cell)
    for slot in range(0, unit, 1 if size else -(-unit // 8)):
        write(
            ax,
            slot + 0.5 * bool(size),
            -0.4,
            slot % threads,
            size or canvas.FONT,
            color=MUTED,
            ha="center" if size else "left",
        )
    for b, block in enumerate(blocks):
        boxes(ax, 0, b + 0.05, len(block.items), 0.9, FAINT)
        _draw_runs(ax, block.hits, b + 0.05, 0.9, block_colour(b))
        for slot, key in enumerate(block.candidates.tolist() if size else ()):
            boxes(ax, slot, b + 0.05, 1, 0.9, "none")
            write(
                ax,
                slot + 0.5,
                b + 0.5,
                names.show(key),
                size or 0,
                color=ink_on(block_colour(b)) if block.hits[slot] else MUTED,
            )
        write(ax, 1.02 * unit, b + 0.5, counted(int(run.block_counts[b]), "hit"), ha="left")
    names.legend(ax)
    return figure


def _draw_runs(ax: Axes, hits: Column, top: float, height: float, colour: str) -> None:
    step = len(hits) // MAX_DRAWN_RUNS + 1
    turns = step * np.flatnonzero(np.diff(hits[::step], prepend=False, append=False)).reshape(-1, 2)
    boxes(ax, turns[:, 0], top, turns[:, 1] - turns[:, 0], height, colour, linewidths=0)


def output_scene(run: PlanRun) -> Scene:
    """Return the scene behind `plot_block_output`. Its `light` takes a block and a phase."""
    canvas.expect(run, PlanRun, "run_plan")
    plan = run.plan
    summary = f"{counted(len(run.triangles), 'triangle')} from {counted(plan.block_count, 'block')}"
    figure = canvas.new_picture(3.9, summary)
    unit = min(plan.block_work_unit, plan.total_work)
    is_detailed = plan.block_count * unit <= MAX_DRAWN_SLOTS and plan.block_count <= MAX_DRAWN_BLOCKS
    mosaic = [["top", "graph"]] + ([] if is_detailed else [["offsets", "graph"], ["hits", "graph"]])
    panels = figure.subplot_mosaic(mosaic, width_ratios=[2.5, 1])  # type: ignore[arg-type]
    top, side = panels["top"], panels["graph"]
    canvas.title(top, f"{summary} of {plan.block_work_unit:,} items")
    names = Names(plan)
    network, is_named = draw_network(side, plan, names), False
    side.set_aspect("equal")
    canvas.title(side, "The block's triangles")
    if not plan.block_count:
        canvas.nothing_to_draw(top, "No work, so no blocks and no launch.")
    elif is_detailed:
        is_named = _draw_flow(top, run, unit, names)
    else:
        _draw_summary(panels, run)
    names.legend(top)

    def light(block: int, phase: str) -> str:
        if phase not in PHASES:
            raise unknown_name("phase", phase, PHASES)
        hits = run.block(block).hits
        offset, count, colour = (
            int(run.block_offsets[block]),
            int(run.block_counts[block]),
            block_colour(block),
        )
        triangles = run.triangles[offset : offset + count]
        if network:
            network.light(triangles, colour)
        else:
            draw_triangles_alone(side, triangles, colour)
        sample = ", some drawn" if count > MAX_LIT_TRIANGLES else ""
        write(side, 0, -1.3, f"block {block:,}: {counted(count, 'triangle')}{sample}", in_layout=False)
        if is_detailed:
            _light_flow(top, run, unit, block, phase)
        else:
            _light_summary(panels, run, block, phase, hits)
        listed = [
            f"({', '.join(map(names.whole, row))})" for row in triangles[: 0 if is_named else MAX_LISTED]
        ]
        first = f" It starts with {', '.join(listed)}." * bool(listed)
        return {
            "probe": f"Block {block:,} probes {counted(len(hits), 'item')} and has {counted(count, 'hit')}.",
            "count": f"It packs its hits into scratch from slot {block * unit:,}: block_counts[{block}] = {count:,}.",
            "scan": f"The blocks before it have {counted(offset, 'hit')}: block_offsets[{block}] = {offset:,}.",
            "write": f"Block {block:,} copies {counted(count, 'triangle')} to the output, from row {offset:,}.{first}",
        }[phase]

    return Scene(figure, light)


def _draw_flow(ax: Axes, run: PlanRun, unit: int, names: Names) -> bool:
    """Draw every slot, and return whether there is room to name what is in them."""
    plan, counts, offsets = run.plan, run.block_counts, run.block_offsets
    slots = plan.block_count * unit
    span = max(slots, 16)
    rows = {ITEMS + 0.5: "candidates", COUNTS + 0.5: "block_counts", OFFSETS + 0.5: "block_offsets"}
    rows |= {SCRATCH + 0.5 + i: f"scratch_{axis}" for i, axis in enumerate("xyz")} | {
        OUTPUT + 1.5: "triangles"
    }
    canvas.diagram(ax, (-0.2, span + 0.2), (BOTTOM, 0), rows)
    cell = canvas.panel_points(ax) / span
    blocks = [run.block(b) for b in range(plan.block_count)]
    keys = np.unique(np.concatenate([run.triangles.ravel(), *(block.candidates for block in blocks)]))
    size = canvas.size_to_fit(names.tags(keys), cell)
    gap = 0.8 if cell > 4 else 0

    def cells(left: Column, top: float, values: Column, colours: list[str]) -> None:
        """Draw a column of cells at each `left`, one for each key in its row of `values`."""
        for level in range(values.shape[1]):
            boxes(ax, left, top + level, 1, 1, colours, linewidths=gap)
            for x, key, colour in zip(left, values[:, level].tolist(), colours, strict=True):
                if size:
                    write(ax, x + 0.5, top + level + 0.5, names.show(key), size, color=ink_on(colour))

    boxes(ax, np.arange(slots), SCRATCH, 1, 3, FAINT, linewidths=gap)
    number_size = canvas.size_to_fit([len(run.triangles), plan.block_count], cell * unit)
    has_room = canvas.size_to_fit([f"block {plan.block_count}"], cell * min(unit, span))
    for b, block in enumerate(blocks):
        colour, start, count, offset = block_colour(b), b * unit, int(counts[b]), int(offsets[b])
        cells(block.items, ITEMS, block.candidates[:, None], [colour if hit else FAINT for hit in block.hits])
        triangles, places = run.triangles[offset : offset + count], np.arange(count)
        cells(start + places, SCRATCH, triangles, [colour] * count)
        cells(offset + places, OUTPUT, triangles, [colour] * count)
        pairs = zip(block.items[block.hits] + 0.5, start + places + 0.5, strict=True)
        for item, slot in pairs:
            ax.plot([item, slot], [ITEMS + 1.05, SCRATCH - 0.05], color=colour, linewidth=0.9)
        boxes(ax, start, [COUNTS, OFFSETS], unit, 1, [tint(colour, 0.18)])
        band = [
            (start, OFFSETS + 1),
            (start + count, OFFSETS + 1),
            (offset + count, OUTPUT),
            (offset, OUTPUT),
        ]
        ax.add_collection(PolyCollection([band], facecolors=[tint(colour, 0.4)], edgecolors="none"))
        if number_size:
            write(
                ax,
                start + unit / 2,
                0.45,
                f"block {b}" if has_room else b,
                has_room or number_size,
                color=MUTED,
            )
            write(ax, start + unit / 2, COUNTS + 0.5, count, number_size)
            write(ax, start + unit / 2, OFFSETS + 0.5, offset, number_size)
    ax.vlines(np.arange(1, plan.block_count) * unit, 0.1, SCRATCH + 3, color=LINE, linewidth=0.8)
    return bool(size)


def _light_flow(ax: Axes, run: PlanRun, unit: int, block: int, phase: str) -> None:
    end, count = PHASE_ENDS[phase], run.block_counts[block]
    outline = {"edgecolors": INK, "linewidths": 1.4, "zorder": 6}
    boxes(ax, block * unit, ITEMS, unit, min(end, OFFSETS + 1) - ITEMS, "none", **outline)
    if phase == "write":
        boxes(ax, run.block_offsets[block], OUTPUT, count, 3, "none", **outline)
    else:
        boxes(ax, -1, end, ax.get_xlim()[1] + 1, BOTTOM, [(PAPER, 0.92)], zorder=5)


def _draw_summary(panels: dict[str, Axes], run: PlanRun) -> None:
    blocks = run.plan.block_count
    edges, most = canvas.peaks(run.block_counts)
    panels["top"].stairs(most, edges, fill=True, color=LINE)
    canvas.chart(panels["top"], "", "block_counts")
    offsets = np.append(run.block_offsets, len(run.triangles))
    panels["offsets"].stairs(offsets[edges[:-1]], edges, fill=True, color=LINE)
    canvas.chart(
        panels["offsets"],
        "block" + (" (each bar is the most of several)" if len(most) < blocks else ""),
        "block_offsets",
    )
    panels["top"].set(xlim=(0, blocks), ylim=(0, 1.08 * max(1, most.max())))
    panels["offsets"].set(xlim=(0, blocks), ylim=(0, 1.08 * max(1, offsets[-1])))
    unit = min(run.plan.block_work_unit, run.plan.total_work)
    canvas.chart(panels["hits"], "item of this block, or slot of its scratch", "")
    panels["hits"].set(xlim=(0, unit), ylim=(2, 0))
    panels["hits"].set_yticks([0.5, 1.5], ["hits", "scratch"])
    boxes(panels["hits"], 0, [0.1, 1.1], unit, 0.8, FAINT)


def _light_summary(panels: dict[str, Axes], run: PlanRun, block: int, phase: str, hits: Column) -> None:
    colour, reached = block_colour(block), PHASES.index(phase)
    _draw_runs(panels["hits"], hits, 0.1, 0.8, colour)
    if reached >= PHASES.index("count"):
        boxes(panels["hits"], 0, 1.1, run.block_counts[block], 0.8, colour, linewidths=0)
    for name, values, first_phase in (
        ("top", run.block_counts, "count"),
        ("offsets", run.block_offsets, "scan"),
    ):
        if reached >= PHASES.index(first_phase):
            style = {"color": colour, "marker": "o", "markevery": [1], "markersize": 5, "clip_on": False}
            panels[name].plot([block + 0.5] * 2, [0, values[block]], scalex=False, scaley=False, **style)  # type: ignore[arg-type]
