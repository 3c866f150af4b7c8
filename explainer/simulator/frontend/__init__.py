"""Part 1 of the simulator: from a function and its arguments' types to numba's typed IR, or to a refusal."""

from typing import NamedTuple


class Where(NamedTuple):
    """A line of a function."""

    file: str
    function: str
    line: int
