"""The kernel explorer's source: the lines near one step, what each one costs, and a tested fix at its lines."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from textwrap import wrap

from explainer.base.locations import Location
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Box, Live, Sheet
from explainer.pictures.drawing.palette import ALERT, BLUE, GREEN, INK, LINE, MUTED, ORANGE
from explainer.simulator import Fix, Lines
from explainer.simulator.diffs import DiffLine

ROW, NUMBER_WIDTH, COST_WIDTH = 15, 36, 50
# The rows that are normally shown. A long fix may take more, up to the height that the listing is given.
USUAL_ROWS = 10
COSTS = {"sectors": "sectors", "conflicts": "bank_conflicts"}
"""The heading of each column, and its field in `launch.lines`."""


class Listing:
    """Draws the source of one launch. `visited` has lines that ran, for a stopped launch that has no profile."""

    def __init__(self, profile: Lines, visited: Iterable[Location]) -> None:
        self._costs = {row.location: row for row in profile}
        self._highest = {
            heading: highest
            for heading, field in COSTS.items()
            if (highest := max((getattr(row, field) for row in profile), default=0))
        }
        self._numbers: dict[tuple[str, str], set[int]] = defaultdict(set)
        for location in (*self._costs, *visited):
            self._numbers[location.file, location.function].add(location.line)

    def draw(
        self,
        sheet: Sheet,
        box: Box,
        current: Location,
        marked: Sequence[Location],
        fix: Fix | None,
        link: Callable[[Location], Live],
    ) -> float:
        """Draw the current line, its callers, a finding's `marked` lines and a fix. Return where they end.

        `link` gives what pointing at a line and clicking it do.
        """
        stack = [_alone(call) for call in current.stack()]
        del stack[1:-2]  # There is room only for the kernel's call and the latest one.
        marked = [_alone(location) for location in marked]
        changes = [line for hunk in fix.hunks(0) for line in hunk] if fix else []
        wanted = [stack[-1], *marked, *(line.location for line in changes), *stack]
        functions = dict.fromkeys(location[:2] for location in (*stack, *wanted))
        rows = [row for function in functions for row in self._rows(function, wanted, changes)]
        code_width = box.width - NUMBER_WIDTH - COST_WIDTH * len(self._highest)
        chosen, is_whole = _choose(rows, wanted, len(functions) - 1, box._replace(width=code_width))
        box = box._replace(height=ROW)
        for column, heading in enumerate(reversed(self._highest)):
            sheet.note((box.x + box.width - COST_WIDTH * column - 3, box.y + 7), heading, "end")
        previous = None
        for position, pieces in chosen.items():
            row = rows[position]
            if previous is None or rows[previous].location[:2] != row.location[:2]:
                name = lettering.shortened(f"in {row.location.function}", code_width)
                sheet.note((6, box.y + 7), name, "start")
                box = box.lowered(ROW)
            elif position > previous + 1:  # Some lines are left out here.
                sheet.line([(6, box.y), (box.width, box.y)], LINE)
            area = box._replace(height=ROW * len(pieces))
            self._draw_row(sheet, area, row, pieces, stack, link(row.location))
            if row.sign != "+" and row.location in marked:
                sheet.shape("box", area._replace(width=3), ALERT)
            box, previous = box.lowered(area.height), position
        if fix and not is_whole:
            sheet.note((6, box.y + 8), "The fix goes on. Print the report to see all of it.", "start")
            box = box.lowered(ROW)
        return box.y

    def _rows(
        self, function: tuple[str, str], wanted: list[Location], changes: list[DiffLine]
    ) -> list[DiffLine]:
        """Return all the lines of a function, with the changes among them and without their common indent."""
        numbers = self._numbers[function] | {place.line for place in wanted if place[:2] == function}
        rows = []
        for number in range(min(numbers), max(numbers) + 1):
            location = Location(*function, number)
            here = [line for line in changes if line.location[:3] == location[:3]]
            if all(line.sign == "+" for line in here) and (number in numbers or location.code):
                rows.append(DiffLine(" ", location, location.code))
            rows += [line._replace(location=location) for line in here]
        indent = min((len(row.text) - len(row.text.lstrip()) for row in rows if row.text), default=0)
        return [row._replace(text=row.text[indent:]) for row in rows]

    def _draw_row(
        self, sheet: Sheet, area: Box, row: DiffLine, pieces: list[str], stack: list[Location], live: Live
    ) -> None:
        cost = self._costs.get(row.location)
        if row.sign == "+":
            tip = f"The fix adds this line:\n{row.text.strip()}"
            sheet.shape("box", area, GREEN, 0.25, Live("fix", tip))
        else:
            colour, strength = ORANGE, 0.0
            if row.location in stack:
                strength = 0.3 if row.location == stack[-1] else 0.12
            if row.sign == "-":
                colour, strength = ALERT, max(strength, 0.15)
            tip = live.tip + self._cost_in_words(row.location)
            sheet.shape("box", area, colour, strength, live._replace(tip=tip))
            self._draw_costs(sheet, area, row.location)
        ink = MUTED if row.sign == "-" or (row.sign == " " and cost and not cost.runs) else INK
        number = "" if row.sign == "+" else row.location.line
        sheet.code((3, area.y + ROW / 2), f"{number:>4}{row.sign}", 2 * NUMBER_WIDTH, ink)
        for line, piece in enumerate(pieces):
            sheet.code((NUMBER_WIDTH + 2, area.y + (line + 0.5) * ROW), piece, area.width, ink)

    def _draw_costs(self, sheet: Sheet, area: Box, location: Location) -> None:
        """Draw each cost as a number on a bar, which is full on the most expensive line."""
        for column, (heading, highest) in enumerate(reversed(self._highest.items())):
            if count := getattr(self._costs.get(location), COSTS[heading], 0):
                right, length = area.width - COST_WIDTH * column, max(1, (COST_WIDTH - 3) * count / highest)
                colour = BLUE if heading == "sectors" else ALERT
                sheet.shape("box", Box(right - length, area.y + 1, length, ROW - 2), colour, 0.25)
                text = f"{count:,}" if count < 1_000_000 else f"{count / 1e6:.1f}M"
                sheet.text((right - 3, area.y + ROW / 2), text, INK, "end", lettering.SMALL_FONT)

    def _cost_in_words(self, location: Location) -> str:
        if not (cost := self._costs.get(location)):
            return ""
        if not cost.runs:
            return "\nIt never ran in this launch."
        parts = [f"runs: {cost.runs:,}", f"lanes active: {cost.lane_utilisation:.0%}"]
        if cost.sectors:
            parts.append(f"sectors: {cost.sectors:,} ({cost.fewest_sectors:,} if coalesced)")
        if cost.bank_conflicts:
            parts.append(f"bank conflicts: {cost.bank_conflicts:,}")
        return "\n".join(
            ["\nIn the whole launch, by the cost model, with any functions that it calls:", *parts]
        )


def _alone(location: Location) -> Location:
    return location._replace(caller=None)


def _choose(
    rows: list[DiffLine], wanted: list[Location], headings: int, area: Box
) -> tuple[dict[int, list[str]], bool]:
    """Return the rows that fit, wrapped and by position, and whether all the wanted lines are among them.

    The wanted lines come first, then those between them, and then their neighbours. Only the current function,
    which is that of `wanted[0]`, shows more than its wanted lines.
    """
    needed = [at for location in wanted for at, row in enumerate(rows) if row.location == location]
    near = [at for at, row in enumerate(rows) if row.location[:2] == wanted[0][:2]]
    between = range(min(needed), max(needed))
    near.sort(key=lambda at: (at not in between, min(abs(at - other) for other in needed)))
    columns = int(area.width / (lettering.SMALL_FONT * lettering.MONOSPACE_EMS))
    chosen: dict[int, list[str]] = {}
    used = headings
    for at in dict.fromkeys([*needed, *near]):
        text = rows[at].text
        hanging = " " * min(len(text) - len(text.lstrip()) + 4, columns // 2)
        pieces = wrap(text, columns, subsequent_indent=hanging, max_lines=3, placeholder="…") or [""]
        used += len(pieces)
        if chosen and used > (max(area.height // ROW - 2, USUAL_ROWS) if at in needed else USUAL_ROWS):
            break
        chosen[at] = pieces
    return dict(sorted(chosen.items())), chosen.keys() >= set(needed)
