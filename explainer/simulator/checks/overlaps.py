"""Find dynamic shared arrays that overwrite each other. They all start at the same byte.

That is legal, and kernels use it on purpose: for different data in different phases, or to give the same data two
names. So only this sequence is reported: one array has a value in some bytes, another array stores to those bytes
without having read that value, and then the first array is read there again.
"""

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.checks.collector import Collector
from explainer.simulator.checks.initialisation import KIND
from explainer.simulator.engine.events import Access, AccessPoint, Plugin, Threads
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import Program

SAME_START = (
    "Every cuda.shared.array(0, ...) starts at the first byte of the block's dynamic shared memory. "
    "Slice the arrays so that each has its own bytes."
)
NONE = -1


class Overlaps(Plugin):
    """Each table has a row for each dynamic shared array, and a column for each cell of their one allocation."""

    def __init__(self, collector: Collector, program: Program) -> None:
        self._collector, self._numbers = collector, program.dynamic_memories
        # An array that the kernel never reads holds no data of its own. It is a second name to write through.
        self._is_read = [number in program.read_memories for number in self._numbers]

    def launch(self, memories: list[Memory]) -> None:
        self._arrays = [memories[number] for number in self._numbers]

    def start(self, threads: Threads) -> None:
        allocation = self._arrays[0].allocation
        shape = len(self._arrays), len(allocation.data) // allocation.cell
        self._has_value = np.zeros(shape, bool)  # Whether the array has stored or read what the cell holds.
        self._overwritten_by = np.full(shape, NONE, np.int16)  # The row of the array that replaced its value.

    def wants_accesses(self, point: AccessPoint) -> bool:
        return point.memory in self._arrays

    def access(self, access: Access) -> None:
        site, memory = access.point.site, access.point.memory
        row, cell = self._arrays.index(memory), memory.allocation.cell
        cells = access.addresses[:, None] // cell + np.arange(site.dtype.itemsize // cell)
        if site.kind != "write":
            self._report(access, self._overwritten_by[row, cells].max(axis=1))
        elif self._is_read[row]:
            replaced = cells[~self._has_value[row, cells]]
            owners, positions = np.nonzero(self._has_value[:, replaced])
            self._overwritten_by[owners, replaced[positions]] = row
            self._has_value[:, replaced] = False
        if site.kind == "write":
            self._overwritten_by[row, cells] = NONE
        self._has_value[row, cells] = True

    def _report(self, access: Access, overwriters: NDArray[np.int16]) -> None:
        if len(positions := np.flatnonzero(overwriters != NONE)):
            other = self._arrays[overwriters[positions[0]]].name
            problem = f"has lost its value, because a store to {other} overwrote the same bytes"
            self._collector.add_at_access(KIND, access, positions[0], len(positions), problem, SAME_START)
