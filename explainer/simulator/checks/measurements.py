"""What the meter counted in one launch. The cost of each line, and the advice, are worked out from this on demand."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from explainer.simulator.checks.lines import Line
from explainer.simulator.checks.paths import Paths
from explainer.simulator.frontend.ir import Program, Site


class Traffic(NamedTuple):
    """What one instruction did to one array. A *unit* is a sector of global memory, or a word of shared memory."""

    site: Site
    array: str
    space: str
    shape: tuple[int, ...]
    contiguous_axis: int
    element_spacing: int
    """The bytes from one element to the next along that axis. A view such as `a[:, 0]` has gaps."""
    accesses: int
    requests: int
    units: int
    conflicts: int
    fewest_units: int
    strided_waste: int
    """The extra sectors or the bank conflicts of those requests whose threads are evenly spaced, with gaps."""
    worst_waste: int
    """The most in any one such request."""
    stride: int
    """The bytes from one thread's element to the next thread's, in that request."""


@dataclass(frozen=True, slots=True)
class Measurements:
    """`threads` and `warps` say how many of each ran each of the program's basic blocks."""

    program: Program
    threads: list[int]
    warps: list[int]
    traffic: list[Traffic]

    def line_parts(self) -> Iterator[Line]:
        """Yield partial rows for `Lines`. The cost of a device function also counts for each line that called it."""
        yield from Paths(self.program, self.threads, self.warps).line_parts()
        for part in self.traffic:
            for line in {location[:3] for location in part.site.location.stack()}:
                if part.space == "global":
                    yield Line(*line, sectors=part.units, fewest_sectors=part.fewest_units)
                else:
                    yield Line(*line, bank_conflicts=part.conflicts)

    def __reduce__(self) -> Any:  # A program cannot be pickled, so a copy of a report has None here.
        return type(None), ()
