"""One launch's measurements, in the forms that the rules of advice ask for."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import NamedTuple

from explainer.base.locations import Location
from explainer.simulator.checks.measurements import Measurements, Traffic
from explainer.simulator.engine.events import Grid
from explainer.simulator.frontend.ir import ACCESSES, WARP_SIZE, BasicBlock
from explainer.simulator.recording import Recording

# An access counts as this many operations, because it must also compute its address and wait for the memory.
OPERATIONS_PER_ACCESS = 4


class BlockRuns(NamedTuple):
    """How many threads and warps ran a basic block, which has some number of `operations`."""

    block: BasicBlock
    threads: int
    warps: int
    operations: int


@dataclass(frozen=True)
class Profile:
    """`location` is the line that launched the kernel."""

    measurements: Measurements
    grid: Grid
    location: Location
    recording: Recording

    @property
    def blocks(self) -> int:
        return prod(self.grid.blocks)

    @property
    def threads(self) -> int:
        return self.blocks * self.grid.block_size

    @property
    def lanes_per_warp(self) -> float:
        """The threads in an average warp. It is less than 32 unless the block size is a multiple of 32."""
        return self.grid.block_size / ceil(self.grid.block_size / WARP_SIZE)

    @cached_property
    def basic_blocks(self) -> list[BlockRuns]:
        """The basic blocks that ran."""
        counts = zip(
            self.measurements.program.blocks, self.measurements.threads, self.measurements.warps, strict=True
        )
        return [
            BlockRuns(block, threads, warps, _operations(block))
            for block, threads, warps in counts
            if threads
        ]

    @property
    def thread_operations(self) -> int:
        return sum(runs.threads * runs.operations for runs in self.basic_blocks)

    @property
    def warp_operations(self) -> int:
        return sum(runs.warps * runs.operations for runs in self.basic_blocks)

    def traffic(self, space: str | None = None, kind: str | None = None) -> list[Traffic]:
        """Return the traffic of each instruction, or of those in one memory space or of one kind."""
        everything = self.measurements.traffic
        return [part for part in everything if space in (None, part.space) and kind in (None, part.site.kind)]

    def by_array(self, space: str, kind: str | None = None) -> dict[str, list[Traffic]]:
        """Return the same, grouped by the array's name."""
        groups = defaultdict(list)
        for part in self.traffic(space, kind):
            groups[part.array].append(part)
        return groups


def total(parts: Iterable[Traffic], count: str) -> int:
    """Return the sum of one count, such as "accesses", over some instructions."""
    return sum(getattr(part, count) for part in parts)


def users_line(location: Location) -> Location:
    """Return a line, or if it is inside numba or explainer, the user's line that called it."""
    own = [line for line in location.stack() if not line.is_internal]
    return (own[-1] if own else location)._replace(caller=None)


def _operations(block: BasicBlock) -> int:
    operations = [instruction.operation for instruction in block.instructions]
    accesses = sum(operation in ACCESSES for operation in operations)
    return (
        operations.count("compute")
        + OPERATIONS_PER_ACCESS * accesses
        + (block.end in ("branch", "collective"))
    )
