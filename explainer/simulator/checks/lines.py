"""`launch.lines`: a profile that shows how often each source line ran, and what its memory traffic cost."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from math import ceil
from typing import Any

from explainer.base.locations import Location
from explainer.base.tables import Percent, ShownAsTable, Table
from explainer.simulator.frontend.ir import WARP_SIZE

BAR_WIDTH = 5
HEADINGS = (
    "\nline",
    "times\nrun",
    "sectors\nfetched",
    "sectors\nneeded",
    "bank\nconflicts",
    "active\nlanes",
    "\ncost",
    "\nsource",
)
KEY = 'A sector is 32 bytes, and "needed" assumes coalesced access. A call includes its function\'s cost.'


@dataclass(frozen=True)
class Line:
    """The counts for one source line, summed over all threads. Its cost includes the functions that it calls."""

    file: str
    function: str
    line: int
    runs: int = 0  # How often a thread reached the line, as a Python profiler would count it.
    sectors: int = 0
    fewest_sectors: int = 0  # What the same requests would fetch if each one's elements were adjacent.
    bank_conflicts: int = 0
    lanes: int = field(default=0, repr=False)
    warps: int = field(default=0, repr=False)

    @property
    def lane_utilisation(self) -> float:
        """The fraction of a warp's 32 lanes that are active when it runs the line."""
        return self.lanes / (WARP_SIZE * self.warps) if self.warps else 0.0

    @property
    def location(self) -> Location:
        return Location(self.file, self.function, self.line)

    @property
    def source(self) -> str:
        """The text of the line, or an empty string if the source is not available."""
        return self.location.source

    def __add__(self, other: "Line") -> "Line":
        counts = vars(self).keys() - {"file", "function", "line"}
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in counts})


class Lines(ShownAsTable, Sequence[Line]):
    """One row for each line that has code, computed on first use. The profiles of several launches can be added."""

    def __init__(self, parts: Callable[[], Iterator[Line]] | Sequence[Line] = ()) -> None:
        self._parts = parts  # The parts for the same line are summed to make its row.

    @cached_property
    def _rows(self) -> list[Line]:
        functions: dict[tuple[str, str], dict[int, Line]] = defaultdict(dict)
        for part in self._parts() if callable(self._parts) else self._parts:
            rows = functions[part.file, part.function]
            rows[part.line] = rows[part.line] + part if part.line in rows else part
        return [rows[line] for rows in functions.values() for line in sorted(rows)]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: Any) -> Any:
        return self._rows[position]

    def __add__(self, other: "Lines") -> "Lines":
        return Lines([*self._rows, *other])

    def __radd__(self, _: int) -> "Lines":  # `sum` starts from 0.
        return self

    def __reduce__(self) -> Any:
        return Lines, (self._rows,)

    def _table(self) -> Table:
        if not self:
            return Table("No line ran")
        highest_cost = max(row.sectors + row.bank_conflicts for row in self) or 1
        cells: list[Sequence[object]] = []
        for (_, function), group in groupby(self, lambda row: (row.file, row.function)):
            rows = list(group)
            indent = min(len(row.source) - len(row.source.lstrip()) for row in rows)
            cells.append(["" for _ in HEADINGS[:-1]] + [f"def {function}:"])
            for row in rows:
                counts = (count or "" for count in (row.sectors, row.fewest_sectors, row.bank_conflicts))
                lanes = Percent(round(100 * row.lane_utilisation)) if row.warps else ""
                width = ceil(BAR_WIDTH * (row.sectors + row.bank_conflicts) / highest_cost)
                source = f"  {row.source[indent:]}" if row.runs else f"  {row.source[indent:]}  ← never ran"
                cells.append((row.line, row.runs, *counts, lanes, "█" * width, source))
        # An empty column is left out, to make room for the source.
        shown = [column for column in range(len(HEADINGS)) if any(row[column] != "" for row in cells)]
        header = [HEADINGS[column] for column in shown]
        cells = [[row[column] for column in shown] for row in cells]
        title = f"{self[0].function}, by line (the cost is a model)"
        return Table(title, header, cells, [KEY, *self._notes()], is_code=True)

    def _notes(self) -> list[str]:
        count = sum(not row.runs for row in self)
        lines = "line" if count == 1 else f"{count} lines"
        return [f"Nothing was checked on the {lines} that never ran."] if count else []
