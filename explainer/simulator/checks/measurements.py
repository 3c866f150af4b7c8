"""What the meter counted in one launch. The cost of each line, and the advice, are worked out from this on demand."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from explainer.simulator.frontend.ir import Program, Site


class Traffic(NamedTuple):
    """What one instruction did to one array. A *unit* is a sector of global memory, or a word of shared memory."""

    site: Site
    array: str
    space: str
    shape: tuple[int, ...]
    contiguous_axis: int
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

    def __reduce__(self) -> Any:  # A program cannot be pickled, so a copy of a report has None here.
        return type(None), ()
