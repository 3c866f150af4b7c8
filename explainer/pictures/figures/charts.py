"""Line and bar charts. They have ordinary axes, so matplotlib draws them directly, without a sheet."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from explainer.backends.run import PlanRun
from explainer.base.report import InputError, unknown_name
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.palette import ALERT, BLUE, INK, LINE, MUTED
from explainer.pictures.drawing.still import DPI, expect, new_picture
from explainer.plan import WorkPlan

FONT_POINTS = 9
STEP_COLOURS = {"plan": INK, "count": BLUE, "write": "#8CC0DC", "scans": LINE}
STEP_OF_KERNEL = dict.fromkeys(("index_keys", "plan_rows"), "plan") | {"write_triangles": "write"}
STEP_OF_KERNEL |= dict.fromkeys(("find_rows", "count_hits"), "count")
MEASURES = {"loads": "Elements loaded from", "sectors": "32-byte sectors touched in"}


def plot_growth(plans: Sequence[WorkPlan], ax: Axes | None = None) -> Figure:
    """Return a chart that compares the size of xy joined to yz with the plan's work, as the input grows."""
    for plan in plans:
        expect(plan, WorkPlan, "build_plan")
    if not any(plan.total_work for plan in plans):
        raise InputError("plot_growth needs plans with some work")
    sizes = np.array([max(len(plan.xy), len(plan.yz), len(plan.xz)) for plan in plans])
    joined = [int((plan.xy_yz_end - plan.xy_yz_start).sum()) for plan in plans]
    work = [plan.total_work for plan in plans]
    title = f"With {sizes[-1]:,} rows, two joins build {joined[-1]:,} paths."
    title += f" The shorter ranges have {work[-1]:,} candidates."
    ax = _styled_axes(ax, 316, title, "N, the number of rows in each relation", "paths or candidates")
    ax.loglog(sizes, joined, "o-", color=ALERT, label="paths that two joins build")
    ax.loglog(sizes, sizes**1.5, "--", color=INK, linewidth=1, label="N to the power 1.5")
    ax.loglog(sizes, work, "o-", color=BLUE, label="candidates in the shorter ranges")
    ax.minorticks_off()
    return _with_title_and_legend(ax, title)


def plot_prefix_curve(plan: WorkPlan, summary: str, ax: Axes | None) -> Figure:
    """Return a chart of the prefix sum, for a plan with too many rows to draw one by one."""
    ax = _styled_axes(ax, 345, summary, "row", "items before the row")
    rows, total = plan.row_count, plan.total_work
    at = np.unique(np.linspace(0, rows, 1500).astype(np.int64))
    ax.fill_between(at, plan.xy_work_prefix[at], color=(BLUE, 0.15), linewidth=0)
    ax.plot(at, plan.xy_work_prefix[at], color=BLUE, label="xy_work_prefix: steep where rows have much work")
    ax.plot([0, rows], [0, total], "--", color=MUTED, linewidth=1, label="if all rows had the same work")
    ax.set(xlim=(0, rows), ylim=(0, 1.2 * max(total, 4)))
    return _with_title_and_legend(ax, summary)


def plot_traffic(runs: Mapping[str, PlanRun], ax: Axes | None = None, *, measure: str = "loads") -> Figure:
    """Return a chart of each step's global memory "loads" or "sectors". `runs` maps names to simulated runs."""
    if measure not in MEASURES:
        raise unknown_name("measure", measure, MEASURES)
    traffic: dict[str, Counter[str]] = {name: Counter() for name in runs}
    for name, run in runs.items():
        expect(run, PlanRun, "run_plan")
        if not run.launches:
            raise InputError(f"{name} has no cost to draw; run it with backend='simulator'")
        for launch in run.launches:
            amount = launch.cost.global_loads if measure == "loads" else launch.cost.sectors
            traffic[name][STEP_OF_KERNEL.get(launch.kernel, "scans")] += amount
    totals = ", ".join(f"{name} {by_step.total():,}" for name, by_step in traffic.items())
    ax = _styled_axes(ax, 125 + 43 * len(runs), f"Global {measure}: {totals}", "", "")
    bar_ends = np.zeros(len(runs))
    for step, colour in STEP_COLOURS.items():
        widths = [by_step[step] for by_step in traffic.values()]
        ax.barh(np.arange(len(runs)), widths, 0.7, left=bar_ends, color=colour, label=step)
        bar_ends += widths
    for row, total in enumerate(bar_ends):
        ax.text(total, row, f"  {total:,.0f}", va="center", size=FONT_POINTS, color=INK)
    names = [lettering.drawable(lettering.shortened(name, 150)) for name in runs]
    ax.set_yticks(range(len(runs)), names, parse_math=False)
    ax.set(xlim=(0, 1.12 * bar_ends.max(initial=1)), ylim=(len(runs) - 0.5, -1.1))
    return _with_title_and_legend(ax, f"{MEASURES[measure]} global memory, by step", len(STEP_COLOURS))


def _styled_axes(ax: Axes | None, height: float, summary: str, xlabel: str, ylabel: str) -> Axes:
    """Return the user's axes or new ones, with ticks at integers."""
    ax = ax or new_picture(height, summary).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(LINE)
    ax.tick_params(labelsize=FONT_POINTS - 0.5, colors=MUTED, length=2)
    for axis, label, ticks in ((ax.xaxis, xlabel, 8), (ax.yaxis, ylabel, 4)):
        axis.set_label_text(label, fontsize=FONT_POINTS, color=MUTED)
        axis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(EngFormatter(sep=""))
    return ax


def _with_title_and_legend(ax: Axes, title: str, legend_columns: int = 1) -> Figure:
    pixels = lettering.size_to_fit(title, ax.bbox.width / ax.figure.dpi * DPI, 13.5)
    ax.set_title(title, loc="left", fontsize=max(pixels, lettering.SMALLEST_FONT) * 72 / DPI, color=INK)
    ax.legend(frameon=False, fontsize=FONT_POINTS, loc="upper left", ncols=legend_columns, borderaxespad=0.1)
    return cast(Figure, ax.get_figure(root=True))
