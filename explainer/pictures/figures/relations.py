"""The picture of the join's input: the three sorted relations, and the two ranges that one row looks up."""

import numpy as np
from matplotlib.figure import Figure

from explainer.base.report import whole_number
from explainer.base.tables import counted
from explainer.data.graph import Graph
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Sheet
from explainer.pictures.drawing.palette import FAINT, INK, RELATIONS
from explainer.pictures.drawing.still import expect, to_figure
from explainer.pictures.figures.bars import bins_of, draw_bars, named, peaks
from explainer.pictures.figures.naming import KeyNames
from explainer.pictures.figures.network import Network, whole_graph
from explainer.pictures.measures import ranges_of
from explainer.plan import WorkPlan, build_plan

MAX_DRAWN_ROWS = 96
GRAPH_SIZE, GUTTER, RELATION_HEIGHT, NARROWEST_CELL = 280, 46, 94, 21


def plot_relations(plan: WorkPlan | Graph, row: int | None = None) -> Figure:
    """Return a picture of a graph beside its three relations. With `row`, its two ranges are highlighted.

    Without `row`, large relations are summarised by the lengths of their ranges.

    >>> import explainer as ex
    >>> plot_relations(ex.datasets.lesson_graph(), row=2)
    <Figure: Row 2 of xy has a range of 2 rows in yz and 3 rows in xz, so its work is 2>
    """
    if isinstance(plan, Graph):
        plan = build_plan(*plan.relations())
    expect(plan, WorkPlan, "build_plan")
    sizes = len(plan.xy), len(plan.yz), len(plan.xz)
    sheet = Sheet(height=3 * RELATION_HEIGHT + 28)
    sheet.summary = "xy, yz and xz have {:,}, {:,} and {:,} rows".format(*sizes)
    names = KeyNames(plan)
    ranges = {}  # The rows to highlight in each relation.
    if row is not None:
        row = whole_number("row", row, low=0, high=plan.row_count - 1)
        ranges = {"xy": range(row, row + 1)} | ranges_of(plan, row)
        lengths = f"{counted(len(ranges['yz']), 'row')} in yz and {counted(len(ranges['xz']), 'row')} in xz"
        sheet.summary = f"Row {row:,} of xy has a range of {lengths}, so its work is {plan.work[row]:,}"
    if edges := whole_graph(plan):
        network = Network(Box(2, TITLE_HEIGHT, GRAPH_SIZE - 10, GRAPH_SIZE), edges)
        sheet.title("The graph")
        network.draw_edges(sheet)
        for name, rows in reversed(ranges.items()):
            for pair in list(getattr(plan, name))[rows.start : rows.stop]:
                sheet.line(network.points(*pair), RELATIONS[name], 3.2)
        network.draw_nodes(sheet, names)
    left = GUTTER + GRAPH_SIZE if edges else GUTTER
    sheet.title(sheet.summary, left - 2)
    for index, name in enumerate(RELATIONS):
        area = Box(left, TITLE_HEIGHT + 18 + index * RELATION_HEIGHT, sheet.width - left - 2, 56)
        if ranges or max(sizes) <= MAX_DRAWN_ROWS:
            _draw_columns(sheet, area, plan, name, ranges, names)
        elif sizes[index]:
            _draw_range_lengths(sheet, area, plan, name)
    return to_figure(sheet)


def _draw_range_lengths(sheet: Sheet, area: Box, plan: WorkPlan, name: str) -> None:
    lengths = np.sort(np.unique(getattr(plan, name).col0, return_counts=True)[1])[::-1]
    bars = peaks(lengths, bins_of(len(lengths), area.width / 3))
    draw_bars(sheet, area, [length / bars[0] for length in bars], [RELATIONS[name]] * len(bars))
    sheet.label(area, name)
    note = f"The range lengths of {counted(len(lengths), 'key')}, from {counted(bars[0], 'row')} down to"
    sheet.note((area.x, area.y + 66), f"{note} {lengths[-1]:,}", "start")


def _draw_columns(
    sheet: Sheet, area: Box, plan: WorkPlan, name: str, ranges: dict[str, range], names: KeyNames
) -> None:
    """Draw as much of one relation as fits, around its highlighted rows."""
    relation, highlighted = getattr(plan, name), ranges.get(name, range(0))
    longest = max(len(plan.xy), len(plan.yz), len(plan.xz))
    narrowest = NARROWEST_CELL if longest <= MAX_DRAWN_ROWS else max(min(names.cell_width, 48), 28)
    cells = max(1, min(longest, int(area.width / narrowest)))
    cell = Box(area.x, area.y, min(area.width / cells, max(names.cell_width + 8, 52)), 26)
    first = max(0, min(highlighted.start - 2, len(relation) - cells))
    shown = range(first, min(first + cells, len(relation)))
    has_candidates = bool(ranges) and name == min(("yz", "xz"), key=lambda side: len(ranges[side]))
    for level in (0, 1):
        sheet.label(cell.lowered(26 * level), f"{name}.{name[level]}")
    if longest > cells and shown:
        sheet.note((area.x, area.y - 8), f"{named('row', shown)} of {len(relation):,}", "start")
    elif name == "xy":
        sheet.label(cell.lowered(-21), "row")
        for row in range(cells):
            sheet.note(cell.lowered(-8).at(row + 0.5, 0), row)
    shade = 0.38
    for row in shown:
        if ranges:
            strength = 1 if has_candidates or name == "xy" else 0.4
            fill = (RELATIONS[name], strength) if row in highlighted else (FAINT, 1)
        elif row == first or relation.col0[row] != relation.col0[row - 1]:
            shade = 0.56 - shade  # Two shades alternate from one range to the next.
            fill = RELATIONS[name], shade
        for level, column in enumerate((relation.col0, relation.col1)):
            text = names.fitted(sheet, int(column[row]), cell.width)
            sheet.cell(cell.column(row - first).lowered(26 * level), *fill, text)
    if ranges and name != "xy":
        role = "the candidates" if has_candidates else "search here"
        note = f"{named('row', highlighted)}: {role}" if highlighted else "the range is empty"
        is_left = (highlighted.start - first) * cell.width < area.width / 2
        anchor, style = (highlighted.start, "start") if is_left else (highlighted.stop, "end")
        sheet.text((cell.column(min(cells, anchor - first)).x, area.y + 63), note, INK, style)
