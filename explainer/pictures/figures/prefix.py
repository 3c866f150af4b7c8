"""The prefix sum: what it means, and how a block computes it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.pictures import schedules
from explainer.pictures.drawing.palette import FAINT, LINE, MUTED, RELATIONS, ink_on, tint
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import boxes, write
from explainer.plan import WorkPlan

MAX_DRAWN_ROWS = 100
MAX_SCANNED = 32
COLOUR = RELATIONS["xy"]


def plot_prefix_sum(plan: WorkPlan, ax: Axes | None = None) -> Figure:
    """Return the picture of each row's work, starting where the rows before it end. A large plan gives a curve.

    >>> import explainer as ex
    >>> plot_prefix_sum(ex.build_plan(*ex.datasets.lesson_graph().relations()))
    <Figure: The work of 20 rows, end to end, is 25 items>
    """
    canvas.expect(plan, WorkPlan, "build_plan")
    rows, total, prefix, work = plan.row_count, plan.total_work, plan.xy_work_prefix, plan.work
    summary = f"The work of {counted(rows, 'row')}, end to end, is {counted(total, 'item')}"
    figure, ax = canvas.one_panel(ax, 3.6, summary)
    canvas.title(ax, summary)
    size = canvas.size_to_fit([total, rows], canvas.panel_points(ax) / (rows + 1))
    if not rows:
        canvas.nothing_to_draw(ax, "xy has no rows, so the prefix sum is just 0.")
        return figure
    if rows > MAX_DRAWN_ROWS:
        at = np.unique(np.linspace(0, rows, 1500).astype(np.int64))
        ax.fill_between(at, prefix[at], color=tint(COLOUR, 0.15))
        ax.plot(at, prefix[at], color=COLOUR, label="xy_work_prefix: steep where rows are heavy")
        ax.plot([0, rows], [0, total], "--", color=MUTED, linewidth=1, label="if all rows had the same work")
        ax.legend(frameon=False, fontsize=canvas.FONT, loc="upper left")
    else:
        ax.hlines(prefix[1:], np.arange(rows), np.arange(rows) + 1.4, color=LINE, linewidth=0.8, zorder=0)
        # While there is room, a bar is one box an item.
        owners = np.repeat(np.arange(rows), work) if total <= 60 else np.arange(rows)
        bottoms, heights = (np.arange(total), 1) if total <= 60 else (prefix[:-1], work)
        boxes(ax, owners - 0.4, bottoms, 0.8, heights, COLOUR, linewidths=0.8 * (total <= 60))
    height = max(total, 4)
    if size and rows <= MAX_DRAWN_ROWS:
        lines = {"row": range(rows), "work": work, "xy_work_prefix": prefix}
        levels = {-height * (0.07 + 0.09 * level): name for level, name in enumerate(lines)}
        canvas.diagram(
            ax,
            (-0.6, rows + 0.6),
            (-0.3 * height, 1.03 * height),
            levels | {total: counted(total, "item")},
        )
        for level, name in levels.items():
            style: dict[str, Any] = {"xy_work_prefix": {"weight": "bold"}, "row": {"color": MUTED}}.get(
                name, {}
            )
            for position, value in enumerate(lines[name]):
                write(ax, position, level, value, size, **style)
    else:
        ax.set(xlim=(-0.6, rows + 0.6), ylim=(0, 1.2 * height))
        canvas.chart(ax, "row", "items before the row")
    return figure


def plot_scan(values: WorkPlan | Any, ax: Axes | None = None) -> Figure:
    """Return the picture of the scan kernel, round by round, on some numbers or on a plan's work.

    It shows the first 32 at most.

    >>> plot_scan([3, 0, 0, 9, 1, 0, 2, 1])
    <Figure: 8 threads scan 8 values in 3 rounds>
    """
    given = values.work if isinstance(values, WorkPlan) else np.asarray(values)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError("plot_scan takes a WorkPlan or a list of whole numbers")
    count = min(len(given), MAX_SCANNED)
    which = counted(count, "value") if count == len(given) else f"the first {count} of {len(given):,} values"
    rounds = max(count - 1, 0).bit_length()
    summary = f"{counted(count, 'thread')} scan{'s' * (count == 1)} {which} in {counted(rounds, 'round')}"
    figure, ax = canvas.one_panel(ax, 1.4 + 0.55 * rounds, summary)
    canvas.title(ax, summary)
    if not count:
        canvas.nothing_to_draw(ax, "There is nothing to scan.")
        return figure
    states, exclusive = schedules.scan_rounds(given[:count].astype(np.int64))
    names = ["values", *(f"add from {2**level} back" for level in range(rounds)), "less its own value"]
    span = max(count, 12)
    canvas.diagram(
        ax,
        (0, span),
        (2 * len(names) - 0.9, -0.1),
        {2 * level + 0.5: name for level, name in enumerate(names)},
    )
    size = canvas.size_to_fit(states.ravel(), canvas.panel_points(ax) / span)
    for level, state in enumerate([*states, exclusive]):
        stride = 2 ** (level - 1) if 0 < level <= rounds else count
        fills = [
            COLOUR if level > rounds else tint(COLOUR, 0.3) if t >= stride else FAINT for t in range(count)
        ]
        boxes(ax, np.arange(count) + 0.06, 2 * level, 0.88, 1, fills)
        for thread, value in enumerate(state if size else ()):
            write(ax, thread + 0.5, 2 * level + 0.5, value, size or 0, color=ink_on(fills[thread]))
        for back, colour in ((0, LINE), (stride, COLOUR)) if level else ():
            lines = [[(t - back + 0.5, 2 * level - 1), (t + 0.5, 2 * level)] for t in range(back, count)]
            ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.9))
    return figure
