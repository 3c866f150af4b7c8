"""The three relations, and a row's two ranges."""

import numpy as np
from matplotlib.figure import Figure

from explainer.base.report import whole_number
from explainer.base.tables import counted
from explainer.data.graph import Graph
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Sheet
from explainer.pictures.drawing.palette import FAINT, INK, RELATIONS
from explainer.pictures.drawing.still import expect, plot
from explainer.pictures.figures.bars import draw_bars, peaks, runs_of, spelt
from explainer.pictures.figures.items import ranges_of
from explainer.pictures.figures.naming import Names
from explainer.pictures.figures.network import Network, whole_graph
from explainer.plan import WorkPlan, build_plan

MAX_DRAWN_ROWS = 96
SIDE, GUTTER, BAND, NARROWEST_CELL = 280, 46, 94, 21


def plot_relations(plan: WorkPlan | Graph, row: int | None = None) -> Figure:
    """Return the picture of a graph beside its three relations. With `row`, its two ranges are lit.

    Without `row`, large relations are summarised by the lengths of their ranges.

    >>> import explainer as ex
    >>> plot_relations(ex.datasets.lesson_graph(), row=2)
    <Figure: Row 2 has ranges of 2 in yz and 3 in xz, so its work is 2>
    """
    if isinstance(plan, Graph):
        plan = build_plan(*plan.relations())
    expect(plan, WorkPlan, "build_plan")
    row = None if row is None else whole_number("row", row, low=0, high=plan.row_count - 1)
    return plot(lambda sheet: _draw_relations(sheet, plan, row))


def _draw_relations(sheet: Sheet, plan: WorkPlan, row: int | None) -> None:
    sizes, names, lit = [len(getattr(plan, name)) for name in RELATIONS], Names(plan), {}
    sheet.summary, sheet.height = "xy, yz and xz have {:,}, {:,} and {:,} rows".format(*sizes), 3 * BAND + 28
    if row is not None:
        lit = {"xy": range(row, row + 1)} | ranges_of(plan, row)
        lengths = f"ranges of {len(lit['yz']):,} in yz and {len(lit['xz']):,} in xz"
        sheet.summary = f"Row {row:,} has {lengths}, so its work is {plan.work[row]:,}"
    if edges := whole_graph(plan):
        network = Network(Box(2, TITLE_HEIGHT, SIDE - 10, SIDE), edges)
        sheet.title("The graph")
        network.draw_edges(sheet)
        for name in reversed(lit):
            for pair in np.asarray(getattr(plan, name))[lit[name].start : lit[name].stop].tolist():
                sheet.line(network.points(*pair), RELATIONS[name], 3.2)
        network.draw_nodes(sheet, names)
    left = GUTTER + (SIDE if edges else 0)
    sheet.title(sheet.summary, left - 2)
    for band, name in enumerate(RELATIONS):
        area = Box(left, TITLE_HEIGHT + 18 + band * BAND, sheet.width - left - 2, 56)
        if lit or max(sizes) <= MAX_DRAWN_ROWS:
            _draw_columns(sheet, area, plan, name, lit, names)
        elif sizes[band]:
            ordered = np.sort(np.unique(getattr(plan, name).col0, return_counts=True)[1])[::-1]
            most = peaks(ordered, runs_of(len(ordered), area.width / 3))
            draw_bars(sheet, area, [each / most[0] for each in most], [RELATIONS[name]] * len(most))
            sheet.label(area, name)
            words = (
                f"The ranges of {counted(len(ordered), 'first key')}, from {counted(most[0], 'row')} down to"
            )
            sheet.note((left, area.y + 66), f"{words} {ordered[-1]:,}", "start")


def _draw_columns(
    sheet: Sheet, area: Box, plan: WorkPlan, name: str, lit: dict[str, range], names: Names
) -> None:
    relation, colour, within = getattr(plan, name), RELATIONS[name], lit.get(name, range(0))
    longest, room = max(len(plan.xy), len(plan.yz), len(plan.xz)), names.typical_room
    span = max(
        1,
        min(
            longest,
            int(area.width / (NARROWEST_CELL if longest <= MAX_DRAWN_ROWS else max(min(room, 48), 28))),
        ),
    )
    cell = Box(area.x, area.y, min(area.width / span, max(room + 8, 52)), 26)
    shown = range(len(relation))[max(0, min(within.start - 2, len(relation) - span)) :][:span]
    is_walked, shade = bool(lit) and name == min(("yz", "xz"), key=lambda each: len(lit[each])), 0.38
    for level in (0, 1):
        sheet.label(cell.lowered(26 * level), f"{name}.{name[level]}")
    if longest > span and shown:
        sheet.note((area.x, area.y - 8), f"{spelt('row', shown)} of {len(relation):,}", "start")
    elif name == "xy":
        sheet.label(cell.lowered(-21), "row")
        for place in range(span):
            sheet.note((cell.x + (place + 0.5) * cell.width, area.y - 8), place)
    for place, row in enumerate(shown):
        shade = 0.56 - shade if not place or relation.col0[row] != relation.col0[row - 1] else shade
        fill = (colour, 1 if is_walked or name == "xy" else 0.4) if row in within else (FAINT, 1)
        for level, column in enumerate((relation.col0, relation.col1)):
            text = names.within(sheet, int(column[row]), cell.width)
            sheet.cell(cell.column(place).lowered(26 * level), *(fill if lit else (colour, shade)), text)
    if lit and name != "xy":
        note = f"[{within.start:,}, {within.stop:,}): {'walk' if is_walked else 'search'} this one"
        is_left = (within.start - shown.start) * cell.width < area.width / 2
        edge = cell.column(min(span, (within.start if is_left else within.stop) - shown.start))
        sheet.text((edge.x, area.y + 63), note, INK, "start" if is_left else "end")
