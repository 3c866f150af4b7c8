"""What each line of the source did: how often it ran, and what its memory traffic cost."""

import linecache
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from explainer.base.tables import ShownAsTable, Table
from explainer.simulator.frontend.ir import WARP_SIZE

# A line's cost is worth a remark if it is this many times the least possible.
WASTEFUL = 2
MAX_REMARKS = 3


@dataclass(frozen=True)
class Line:
    """`runs` counts each time that a thread comes to the line, as a profiler of Python would."""

    file: str
    function: str
    line: int
    runs: int = 0
    sectors: int = 0
    fewest_sectors: int = 0
    """What the same requests would take if each one's elements lay side by side."""
    bank_conflicts: int = 0
    lanes: int = field(default=0, repr=False)
    warps: int = field(default=0, repr=False)
    extra_sectors_by_array: Counter[str] = field(default_factory=Counter, repr=False, hash=False)
    bank_conflicts_by_array: Counter[str] = field(default_factory=Counter, repr=False, hash=False)

    @property
    def lane_utilisation(self) -> float:
        """The share of a warp's 32 lanes that are active when it runs the line."""
        return self.lanes / (WARP_SIZE * self.warps) if self.warps else 0.0

    @property
    def source(self) -> str:
        """The line of code, or nothing where the source is not at hand."""
        return linecache.getline(self.file, self.line).rstrip()

    def __add__(self, other: "Line") -> "Line":
        return replace(
            self, **{name: value + vars(other)[name] for name, value in list(vars(self).items())[3:]}
        )


class Lines(ShownAsTable, Sequence[Line]):
    """A row for each line that has code, worked out when it is first read. Those of several launches add up."""

    def __init__(self, rows: Callable[[], Iterator[Line]] | Sequence[Line] = ()) -> None:
        self._given = rows

    @cached_property
    def _rows(self) -> list[Line]:
        functions: dict[tuple[str, str], dict[int, Line]] = defaultdict(dict)
        for row in self._given() if callable(self._given) else self._given:
            rows = functions[row.file, row.function]
            rows[row.line] = rows[row.line] + row if row.line in rows else row
        return [rows[line] for rows in functions.values() for line in sorted(rows)]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: Any) -> Any:
        return self._rows[position]

    def __add__(self, other: "Lines") -> "Lines":
        return Lines([*self._rows, *other])

    def __radd__(self, _: int) -> "Lines":  # For sum.
        return self

    def __reduce__(self) -> Any:
        return Lines, (self._rows,)

    def _table(self) -> Table:
        dearest = max((row.sectors + row.bank_conflicts for row in self), default=0) or 1
        header = "line", "runs", "sectors", "fewest", "conflicts", "lanes %", "", "source"
        rows: list[Sequence[object]] = []
        for (_, function), some in groupby(self, lambda row: (row.file, row.function)):
            own = list(some)
            indent = min(len(row.source) - len(row.source.lstrip()) for row in own)
            rows.append((*[""] * 7, f"def {function}:"))
            for row in own:
                cost = row.sectors + row.bank_conflicts
                counts = (each or "" for each in (row.sectors, row.fewest_sectors, row.bank_conflicts))
                lanes = round(100 * row.lane_utilisation) if row.warps else ""
                bar = "█" * -(-8 * cost // dearest) if row.runs else "never ran"
                rows.append((row.line, row.runs, *counts, lanes, bar, f"  {row.source[indent:]}"))
        title = f"{self[0].function}, by line (the cost is a model)" if self else "No line ran"
        return Table(title, header, rows, list(self._remarks()), is_code=True)

    def _remarks(self) -> Iterator[str]:
        """Yield a sentence on the worst line of each array, for the few arrays that waste most."""
        worst: dict[str, _Remark] = {}
        for remark in sorted((remark for row in self for remark in _remarks_on(row)), reverse=True):
            worst.setdefault(remark.array, remark)
        for remark in list(worst.values())[:MAX_REMARKS]:
            yield remark.text
        if never := sum(not row.runs for row in self):
            yield f"Nothing was checked on the {'line' if never == 1 else f'{never} lines'} that never ran."


class _Remark(NamedTuple):
    extra_transactions: int
    array: str
    text: str


def _remarks_on(row: Line) -> Iterator[_Remark]:
    """Sectors are blamed only on a global array, and bank conflicts only on a shared one."""
    place = f"Line {row.line} of {row.function}"
    if row.sectors >= WASTEFUL * row.fewest_sectors > 0:
        [(array, extra_sectors)] = row.extra_sectors_by_array.most_common(1)
        text = (
            f"{place} fetches {row.sectors / row.fewest_sectors:.1f} times the fewest sectors: neighbouring "
            f"threads touch elements of {array} that lie apart in memory."
        )
        yield _Remark(extra_sectors, array, text)
    if row.bank_conflicts:
        [(array, conflicts)] = row.bank_conflicts_by_array.most_common(1)
        text = f"{place} has bank conflicts: threads of a warp touch different words of {array} in one bank."
        yield _Remark(conflicts, array, text)
