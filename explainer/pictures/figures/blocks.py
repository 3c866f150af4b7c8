"""The cut of the items into blocks, and what it does for balance."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.tables import counted
from explainer.pictures import schedules
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import Scene, boxes, write
from explainer.pictures.figures.palette import (
    FAINT,
    INK,
    LINE,
    MUTED,
    PAPER,
    RELATIONS,
    block_colour,
    ink_on,
    tint,
)
from explainer.plan import WorkPlan

MAX_DRAWN_BLOCKS = 40
MAX_DRAWN_PIECES = 1500
MAX_NAMED_PIECES = 150
RANGE_CELLS = 7


def plot_blocks(plan: WorkPlan, ax: Axes | None = None) -> Figure:
    """Return the picture of the rows cut into blocks, one line a block. A large plan gives rows per block.

    >>> import explainer as ex
    >>> plot_blocks(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    <Figure: 25 items of 20 rows, in 4 blocks of 8>
    """
    canvas.expect(plan, WorkPlan, "build_plan")
    figure, ax = canvas.one_panel(ax, float(np.clip(1.0 + 0.35 * plan.block_count, 1.8, 3.8)), _summary(plan))
    _draw_blocks(ax, plan)
    return figure


def plot_balance(plan: WorkPlan) -> Figure:
    """Return the picture of the work with one thread a row, beside the work of each block.

    >>> import explainer as ex
    >>> plot_balance(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=5))
    <Figure: Busiest to mean: 3.2 by row, 1.0 by block>
    """
    canvas.expect(plan, WorkPlan, "build_plan")
    figure = canvas.new_picture(2.7, _balance_summary(plan))
    _draw_balance(*figure.subplots(1, 2), plan=plan)
    return figure


def balance_scene(plan: WorkPlan) -> Scene:
    """Return both schedules above the cut that makes the second."""
    figure = canvas.new_picture(5.0, _balance_summary(plan))
    panels = figure.subplot_mosaic("ab;cc", height_ratios=[1, 1.15])
    _draw_balance(panels["a"], panels["b"], plan=plan)
    _draw_blocks(panels["c"], plan)
    return Scene(figure, lambda: f"{_balance_summary(plan)}.")


def item_scene(plan: WorkPlan) -> Scene:
    """Return the blocks above one row's two ranges. Its `light` takes an item."""
    figure = canvas.new_picture(4.2, _summary(plan))
    ax, below = figure.subplots(2, 1, height_ratios=[2.4, 1])
    is_detailed = _draw_blocks(ax, plan)
    canvas.diagram(below, (0, RANGE_CELLS + 3), (2.3, -0.1), {0.5: "z in yz", 1.7: "z in xz"})
    canvas.title(
        below,
        "The item's row: its offset picks a candidate from the shorter range, to be sought in the other",
    )

    def light(item: int) -> str:
        if not plan.total_work:
            return "This plan has no items."
        (row, offset), (block, slot) = plan.locate(item), divmod(item, plan.block_work_unit)
        if is_detailed:
            outline = {"edgecolors": [PAPER, INK], "linewidths": [5, 2], "zorder": 6, "clip_on": False}
            boxes(ax, [slot, slot], block + 0.04, 1, 0.92, "none", **outline)
        else:
            ax.axvline(block + 0.5, color=block_colour(block))
        z, is_hit = _light_ranges(below, plan, row, item)
        x, y, name = canvas.names_of([plan.xy.col0[row], plan.xy.col1[row], z], plan.labels)
        return (
            f"Item {item:,} is in block {block:,}. It is offset {offset:,} of row {row:,}, which is ({x}, {y}). "
            f"Its candidate {name} is {'a hit' if is_hit else 'a miss'}."
        )

    return Scene(figure, light)


def _summary(plan: WorkPlan) -> str:
    blocks = f"{counted(plan.block_count, 'block')} of {plan.block_work_unit:,}"
    return f"{counted(plan.total_work, 'item')} of {counted(plan.row_count, 'row')}, in {blocks}"


def _balance_summary(plan: WorkPlan) -> str:
    rows, blocks = schedules.by_row(plan), schedules.by_block(plan)
    return f"Busiest to mean: {rows.busiest_to_mean:,.1f} by row, {blocks.busiest_to_mean:,.1f} by block"


def _draw_blocks(ax: Axes, plan: WorkPlan) -> bool:
    """Draw the cut, and return whether it shows each block."""
    canvas.title(ax, _summary(plan))
    if not plan.total_work:
        canvas.nothing_to_draw(ax, "No work, so no blocks and no launch.")
        return False
    if plan.block_count > MAX_DRAWN_BLOCKS or np.count_nonzero(plan.work) > MAX_DRAWN_PIECES:
        edges, most = canvas.peaks(schedules.rows_by_block(plan))
        ax.stairs(most, edges, fill=True, color=tint(RELATIONS["xy"], 0.55))
        ax.set(xlim=(-0.005 * plan.block_count, plan.block_count), ylim=(0, 1.08 * most.max()))
        canvas.chart(
            ax,
            "block" + " (each bar is the most of several)" * (len(most) < plan.block_count),
            "rows in the block",
        )
        return False
    unit = min(plan.block_work_unit, plan.total_work)
    cuts = np.union1d(plan.xy_work_prefix, np.arange(plan.block_count) * unit)
    starts, widths = cuts[:-1], np.diff(cuts)
    rows, (blocks, slots) = plan.candidates(starts)[0], np.divmod(starts, unit)
    # A row keeps its shade where it runs on into the next block.
    is_dark = np.cumsum(np.diff(rows, prepend=rows[0]) != 0) % 2 == 0
    fills = [
        tint(block_colour(block), 0.9 if dark else 0.45) for block, dark in zip(blocks, is_dark, strict=True)
    ]
    canvas.chart(ax, "item within the block", "")
    ax.spines[:].set_visible(False)
    named = range(0, plan.block_count, -(-plan.block_count // 10))
    ax.set_yticks([block + 0.5 for block in named], [f"block {block}" for block in named])
    ax.set(xlim=(0, unit), ylim=(max(plan.block_count, 2), 0))
    cell = canvas.panel_points(ax) / unit
    boxes(ax, 0, np.arange(plan.block_count) + 0.06, unit, 0.88, FAINT, linewidths=0)
    boxes(ax, slots, blocks + 0.06, widths, 0.88, fills, linewidths=0.8 if cell > 2 else 0)
    if plan.block_count <= 14 and len(starts) <= MAX_NAMED_PIECES:
        for row, block, slot, width, fill in zip(rows, blocks, slots, widths, fills, strict=True):
            name = next(
                (n for n in (f"row {row}", str(row)) if canvas.text_points(n) + 5 < cell * width), None
            )
            if name:
                write(
                    ax, slot + 4 / cell, block + 0.5, name, canvas.FONT - 0.5, color=ink_on(fill), ha="left"
                )
    return True


def _draw_balance(left: Axes, right: Axes, *, plan: WorkPlan) -> None:
    rows, blocks = schedules.by_row(plan), schedules.by_block(plan)
    for ax, balance, what in ((left, rows, "One thread a row"), (right, blocks, "Equal blocks")):
        canvas.title(ax, f"{what}: the busiest has {balance.busiest_to_mean:,.1f} times the mean")
        if not plan.total_work:
            canvas.nothing_to_draw(ax, "No work.")
            continue
        edges, most = canvas.peaks(balance.loads)
        if ax is left:
            held = schedules.warp_times(plan)
            idle = f"idle, waiting for its warp: {1 - plan.total_work / held.sum():.0%}"
            ax.stairs(canvas.peaks(held)[1], edges, fill=True, color=tint(LINE, 0.5), label=idle)
        if ax is right and plan.block_count <= 2 * MAX_DRAWN_BLOCKS:
            boxes(ax, edges[:-1], 0, 1, most, [block_colour(block) for block in edges[:-1]])
        else:
            ax.stairs(most, edges, fill=True, color=RELATIONS["xy"] if ax is left else LINE)
        ax.axhline(float(balance.loads.mean()), color=INK, linewidth=0.9, linestyle="--", label="mean")
        ax.set(xlim=(0, len(balance.loads)), ylim=(0, 1.25 * most.max()))
        canvas.chart(ax, "row" if ax is left else "block", "items")
        ax.legend(frameon=False, fontsize=canvas.FONT - 1, loc="upper right", ncols=2, borderaxespad=0)


def _light_ranges(ax: Axes, plan: WorkPlan, row: int, item: int) -> tuple[int, bool]:
    """Draw the stretch of each range around the item's candidate. Return that, and whether both have it."""
    z = int(plan.candidates(np.array([item]))[1][0])
    ranges = {
        "yz": plan.yz.col1[plan.xy_yz_start[row] : plan.xy_yz_end[row]],
        "xz": plan.xz.col1[plan.xy_xz_start[row] : plan.xy_xz_end[row]],
    }
    shorter, is_hit = (
        min(ranges, key=lambda name: len(ranges[name])),
        all(z in keys for keys in ranges.values()),
    )
    for top, (name, keys) in zip((0, 1.2), ranges.items(), strict=True):
        first = max(0, min(int(np.searchsorted(keys, z)) - RANGE_CELLS // 2, len(keys) - RANGE_CELLS))
        shown = keys[first : first + RANGE_CELLS]
        fills = [RELATIONS[name] if key == z else tint(RELATIONS[name], 0.25) for key in shown]
        boxes(ax, np.arange(len(shown)), top, 1, 1, fills)
        names = canvas.names_of(shown, plan.labels)
        size = canvas.size_to_fit(names, canvas.panel_points(ax) / (RANGE_CELLS + 3))
        for position, text in enumerate(names if size else ()):
            write(ax, position + 0.5, top + 0.5, text, size or 0, color=ink_on(fills[position]))
        role = "walked" if name == shorter else f"searched: {'a hit' if is_hit else 'a miss'}"
        part = f" ({len(shown)} of {len(keys):,})" if len(shown) < len(keys) else ""
        write(ax, len(shown) + 0.3, top + 0.5, role + part, ha="left", color=MUTED)
    return z, is_hit
