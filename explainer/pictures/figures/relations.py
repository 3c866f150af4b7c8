"""The three relations, a row's two ranges, and how the work grows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import InputError, whole_number
from explainer.base.tables import counted
from explainer.data.columns import Column
from explainer.data.graph import Graph
from explainer.pictures.drawing.palette import ALERT, FAINT, INK, MUTED, RELATIONS, ink_on, tint
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import boxes, write
from explainer.pictures.figures.naming import Names
from explainer.pictures.figures.network import draw_network
from explainer.plan import WorkPlan, build_plan

MAX_DRAWN_ROWS = 96
# With more, a cell is too narrow for a tag, so only a stretch of each relation is shown.
MAX_COLUMNS = 32
BAND = 3.4


def plot_relations(plan: WorkPlan | Graph, row: int | None = None) -> Figure:
    """Return the picture of a graph beside its three relations. With `row`, its two ranges are lit.

    Large relations are summarised by the lengths of their ranges.

    >>> import explainer as ex
    >>> plot_relations(ex.datasets.lesson_graph(), row=2)
    <Figure: Row 2 has 2 candidates in yz and 3 in xz, so its work is 2>
    """
    if isinstance(plan, Graph):
        plan = build_plan(*plan.relations())
    canvas.expect(plan, WorkPlan, "build_plan")
    sizes = [len(getattr(plan, name)) for name in RELATIONS]
    summary, lit = "xy, yz and xz have {:,}, {:,} and {:,} rows".format(*sizes), {}
    if row is not None:
        row = whole_number("row", row, low=0, high=plan.row_count - 1)
        in_yz = range(plan.xy_yz_start[row], plan.xy_yz_end[row])
        in_xz = range(plan.xy_xz_start[row], plan.xy_xz_end[row])
        lit = {"xy": range(row, row + 1), "yz": in_yz, "xz": in_xz}
        lengths = f"{counted(len(in_yz), 'candidate')} in yz and {len(in_xz):,} in xz"
        summary = f"Row {row:,} has {lengths}, so its work is {plan.work[row]:,}"
    figure = canvas.new_picture(3.3, summary)
    side, ax = figure.subplots(1, 2, width_ratios=[1, 2.3])
    names = Names(plan)
    side.set_aspect("equal")
    network = draw_network(side, plan, names)
    canvas.title(side, "The graph")
    if not network:
        figure.clear()
        ax = figure.add_subplot()
    canvas.title(ax, summary)
    if max(sizes) > MAX_DRAWN_ROWS:
        _draw_range_lengths(ax, plan)
    else:
        _draw_columns(ax, plan, lit, names)
    for name in reversed(lit) if network and row is not None else ():
        relation = getattr(plan, name)
        if lit[name] and network:
            network.light_edges(relation.col0[lit[name][0]], relation.col1[lit[name]], RELATIONS[name], 2.4)
    names.legend(ax)
    return figure


def _draw_columns(ax: Axes, plan: WorkPlan, lit: dict[str, range], names: Names) -> None:
    relations = {name: getattr(plan, name) for name in RELATIONS}
    longest = max(map(len, relations.values()))
    span = min(max(12, longest), MAX_COLUMNS)
    rows = {
        BAND * band + 0.5 + level: f"{name}.{name[level]}"
        for band, name in enumerate(relations)
        for level in (0, 1)
    }
    canvas.diagram(ax, (-0.1, span + 0.1), (3 * BAND - 0.4, -1), rows | {-0.5: "row" * (longest <= span)})
    keys = np.concatenate([np.ravel(relation) for relation in relations.values()])
    size = (
        canvas.size_to_fit([*names.tags(keys), span - 1], canvas.panel_points(ax) / span)
        or canvas.SMALLEST_FONT
    )
    for position in range(span) if longest <= span else ():
        write(ax, position + 0.5, -0.5, position, size - 1, color=MUTED)
    shorter = min(("yz", "xz"), key=lambda name: len(lit[name])) if lit else None
    for band, (name, relation) in enumerate(relations.items()):
        colour, top, within = RELATIONS[name], BAND * band, lit.get(name, range(0))
        shown = range(len(relation))[max(0, min(within.start - 2, len(relation) - span)) :][:span]
        groups = np.cumsum(np.diff(relation.col0, prepend=relation.col0[:1]) != 0)
        fills: list[canvas.Colour] = [
            FAINT if lit else tint(colour, 0.18 + 0.2 * (group % 2)) for group in groups
        ]
        for position in within:
            fills[position] = colour if name in ("xy", shorter) else tint(colour, 0.4)
        for level, column in enumerate((relation.col0, relation.col1)):
            boxes(ax, np.arange(len(shown)), top + level, 1, 1, [fills[row] for row in shown])
            for place, row in enumerate(shown):
                write(
                    ax,
                    place + 0.5,
                    top + level + 0.5,
                    names.show(column[row]),
                    size,
                    color=ink_on(fills[row]),
                )
        if longest > span and shown:
            write(
                ax,
                0,
                top - 0.35,
                f"rows {shown[0]} to {shown[-1]} of {len(relation)}",
                canvas.FONT - 2,
                ha="left",
                color=MUTED,
            )
        if lit and name != "xy":
            note = f"[{within.start}, {within.stop}): {'walk' if name == shorter else 'search'} this one"
            is_left = within.start - shown.start < span / 2
            edge = min(span, (within.start if is_left else within.stop) - shown.start)
            write(ax, edge, top + 2.4, note, ha="left" if is_left else "right")


def _draw_range_lengths(ax: Axes, plan: WorkPlan) -> None:
    for (name, colour), width in zip(RELATIONS.items(), (5, 3, 1.2), strict=True):
        lengths = np.sort(np.unique(getattr(plan, name).col0, return_counts=True)[1])[::-1]
        if len(lengths):
            edges, most = canvas.peaks(lengths)
            ax.stairs(most, edges, baseline=None, color=colour, linewidth=width, label=name)
    ax.set_ylim(bottom=0)
    canvas.chart(ax, "first keys, from the longest range to the shortest", "rows with that key")
    ax.legend(frameon=False, fontsize=canvas.FONT, loc="upper right")


def plot_growth(plans: Sequence[WorkPlan], ax: Axes | None = None) -> Figure:
    """Return the picture of the rows that joining xy to yz would make, against the plan's work, as N grows."""
    for plan in plans:
        canvas.expect(plan, WorkPlan, "build_plan")
    if not any(plan.total_work for plan in plans):
        raise InputError("plot_growth needs plans with some work")
    sizes: Column = np.array([max(len(plan.xy), len(plan.yz), len(plan.xz)) for plan in plans])
    pairwise = [int((plan.xy_yz_end - plan.xy_yz_start).sum()) for plan in plans]
    work = [plan.total_work for plan in plans]
    summary = (
        f"At N = {sizes[-1]:,}, two joins make {pairwise[-1]:,} rows and the shorter side tries {work[-1]:,}"
    )
    figure, ax = canvas.one_panel(ax, 3.3, summary)
    canvas.chart(ax, "N, the rows in each relation", "rows made or tried")
    ax.loglog(sizes, pairwise, "o-", color=ALERT, label="xy joined to yz first")
    ax.loglog(sizes, sizes**1.5, "--", color=INK, linewidth=1, label="N to the power 1.5")
    ax.loglog(sizes, work, "o-", color=RELATIONS["xy"], label="the shorter side of each row")
    ax.minorticks_off()
    ax.legend(frameon=False, fontsize=canvas.FONT, loc="upper left")
    canvas.title(ax, summary)
    return figure
