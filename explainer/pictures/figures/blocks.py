"""The cut of the items into blocks, and what it does for balance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.tables import counted
from explainer.pictures import schedules
from explainer.pictures.drawing.palette import (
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
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import Scene, boxes, write
from explainer.pictures.figures.naming import Names
from explainer.plan import WorkPlan

# Past MAX_LINES, blocks share lines, so that a line stays tall enough for its rows' numbers.
MAX_LINES, MAX_DRAWN_BLOCKS, MAX_COLOURED_BLOCKS = 14, 420, 80
MAX_DRAWN_PIECES = 1500
MAX_NAMED_PIECES = 420
BLOCK_PITCH = 1.06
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
    figure = canvas.new_picture(5.4, _balance_summary(plan))
    panels = figure.subplot_mosaic("ab;cc", height_ratios=[1, 1.4])
    _draw_balance(panels["a"], panels["b"], plan=plan)
    _draw_blocks(panels["c"], plan)
    return Scene(figure, lambda: f"{_balance_summary(plan)}.")


def item_scene(plan: WorkPlan) -> Scene:
    """Return the blocks above one row's two ranges. Its `light` takes an item."""
    figure = canvas.new_picture(4.2, _summary(plan))
    ax, below = figure.subplots(2, 1, height_ratios=[2.4, 1])
    is_detailed, names = _draw_blocks(ax, plan), Names(plan)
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
            left, line = _corner(plan, block)
            boxes(ax, [left + slot] * 2, line + 0.04, 1, 0.92, "none", **outline)
        else:
            ax.axvline(block + 0.5, color=block_colour(block))
        z, is_hit, legend = _light_ranges(below, plan, row, item, names)
        x, y, name = map(names.whole, (plan.xy.col0[row], plan.xy.col1[row], z))
        return (
            f"Item {item:,} is in block {block:,}. It is offset {offset:,} of row {row:,}, which is ({x}, {y}). "
            f"Its candidate {name} is {'a hit' if is_hit else 'a miss'}.{legend}"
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
        canvas.title(ax, f"{_summary(plan)}: too many to draw, so this is how many rows each block spans")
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
    per_line, (lefts, lines) = -(-plan.block_count // MAX_LINES), _corner(plan, blocks)
    canvas.chart(ax, "item within the block" if per_line == 1 else f"{per_line} blocks to a line", "")
    ax.spines[:].set_visible(False)
    firsts = range(0, plan.block_count, per_line)
    ax.set_yticks(np.arange(len(firsts)) + 0.5, [f"block {first}" + "…" * (per_line > 1) for first in firsts])
    ax.set(xlim=(0, _corner(plan, per_line - 1)[0] + unit), ylim=(max(len(firsts), 2), 0))
    if per_line > 1:
        ax.set_xticks([])
    cell, (starts_of_blocks, lines_of_blocks) = (
        canvas.panel_points(ax) / ax.get_xlim()[1],
        _corner(plan, np.unique(blocks)),
    )
    boxes(ax, starts_of_blocks, lines_of_blocks + 0.06, unit, 0.88, FAINT, linewidths=0)
    boxes(ax, lefts + slots, lines + 0.06, widths, 0.88, fills, linewidths=0.8 if cell > 2 else 0)
    size = canvas.FONT - (0.5 if len(firsts) <= 10 else 2)
    for row, line, left, width, fill in (
        zip(rows, lines, lefts + slots, widths, fills, strict=True) if len(starts) <= MAX_NAMED_PIECES else ()
    ):
        fitting = [
            name for name in (f"row {row}", str(row)) if canvas.text_points(name, size) + 5 < cell * width
        ]
        if fitting:
            write(ax, left + 3 / cell, line + 0.52, fitting[0], size, color=ink_on(fill), ha="left")
    return True


def _corner(plan: WorkPlan, block: Any) -> tuple[Any, Any]:
    """Return where a block starts on its line, and that line."""
    line, place = divmod(block, -(-plan.block_count // MAX_LINES))
    return place * min(plan.block_work_unit, plan.total_work) * BLOCK_PITCH, line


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
        if ax is right and plan.block_count <= MAX_COLOURED_BLOCKS:
            boxes(ax, edges[:-1], 0, 1, most, [block_colour(block) for block in edges[:-1]])
        else:
            ax.stairs(most, edges, fill=True, color=RELATIONS["xy"] if ax is left else LINE)
        ax.axhline(float(balance.loads.mean()), color=INK, linewidth=0.9, linestyle="--", label="mean")
        ax.set(xlim=(0, len(balance.loads)), ylim=(0, 1.25 * most.max()))
        canvas.chart(ax, "row" if ax is left else "block", "items")
        ax.legend(frameon=False, fontsize=canvas.FONT - 1, loc="upper right", ncols=2, borderaxespad=0)


def _light_ranges(ax: Axes, plan: WorkPlan, row: int, item: int, names: Names) -> tuple[int, bool, str]:
    """Draw the stretch of each range around the item's candidate. Return that, whether both have it, and a legend."""
    z = int(plan.candidates(np.array([item]))[1][0])
    ranges = {
        "yz": plan.yz.col1[plan.xy_yz_start[row] : plan.xy_yz_end[row]],
        "xz": plan.xz.col1[plan.xy_xz_start[row] : plan.xy_xz_end[row]],
    }
    shorter, is_hit = (
        min(ranges, key=lambda name: len(ranges[name])),
        all(z in keys for keys in ranges.values()),
    )
    legend: dict[str, None] = {}
    for top, (name, keys) in zip((0, 1.2), ranges.items(), strict=True):
        first = max(0, min(int(np.searchsorted(keys, z)) - RANGE_CELLS // 2, len(keys) - RANGE_CELLS))
        shown = keys[first : first + RANGE_CELLS]
        fills = [RELATIONS[name] if key == z else tint(RELATIONS[name], 0.25) for key in shown]
        boxes(ax, np.arange(len(shown)), top, 1, 1, fills)
        for position, text in enumerate(map(names.whole, shown)):
            size = canvas.can_draw(text) and canvas.size_to_fit(
                [text], canvas.panel_points(ax) / (RANGE_CELLS + 3)
            )
            if not size:
                (tag,) = names.tags(shown[position : position + 1])
                legend[f" {tag} is {text}."], text = None, tag
            write(ax, position + 0.5, top + 0.5, text, size or canvas.FONT, color=ink_on(fills[position]))
        role = "walked" if name == shorter else f"searched: {'a hit' if is_hit else 'a miss'}"
        part = f" ({len(shown)} of {len(keys):,})" if len(shown) < len(keys) else ""
        write(ax, len(shown) + 0.3, top + 0.5, role + part, ha="left", color=MUTED)
    return z, is_hit, "".join(legend)
