"""A plugin that records how a trial used memory. The rules that reject a misleading edit read this."""

from collections import Counter
from math import prod

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.engine.events import Access, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Allocation, Memory
from explainer.simulator.frontend.ir import Site


class Usage(Plugin):
    """Arrays are known by their names."""

    def __init__(self) -> None:
        self.barriers = 0
        """How many times any thread passed a barrier."""
        self.wasted: set[str] = set()
        """The arrays in which one thread overwrote what another had stored, before anybody read it."""
        self.atomics: Counter[str] = Counter()
        self.shapes: dict[str, tuple[int, ...]] = {}
        """The shape of each global array."""
        self._used: dict[tuple[str, str], NDArray[np.bool_]] = {}
        self._unread_store_by: dict[Allocation, Indices] = {}

    def launch(self, memories: list[Memory]) -> None:
        self.shapes = {memory.name: memory.shape for memory in memories if memory.space == "global"}
        self._shared = [memory.allocation for memory in memories if memory.space == "shared"]

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        for allocation in self._shared:
            self._unread_store_by.pop(allocation, None)

    def arrive(self, site: Site, active: Indices) -> None:
        if site.kind == "barrier":
            self.barriers += len(active)

    def access(self, access: Access) -> None:
        memory, kind = access.point.memory, access.point.site.kind
        allocation = memory.allocation
        cells, cell_count = access.addresses // allocation.cell, len(allocation.data) // allocation.cell + 1
        if memory.space == "global":
            if (memory.name, kind) not in self._used:
                self._used[memory.name, kind] = np.zeros(cell_count, bool)
            self._used[memory.name, kind][cells] = True
            if kind == "atomic":
                self.atomics[memory.name] += len(cells)
        if allocation.may_change and memory.space != "local":
            if allocation not in self._unread_store_by:
                self._unread_store_by[allocation] = np.zeros(cell_count, np.int64)
            writers = self._unread_store_by[allocation]  # A thread's number plus 1, or 0 for none.
            threads = self._numbers[access.active] + 1
            if kind == "write" and np.any((writers[cells] != 0) & (writers[cells] != threads)):
                self.wasted.add(access.point.name)
            writers[cells] = threads if kind == "write" else 0

    def covers(self, other: "Usage") -> bool:
        """Return whether every global element that another trial read, wrote or updated was used so here too."""
        for (array, kind), theirs in other._used.items():
            kinds = (kind, "atomic")  # An edit may have made a read and a write into one atomic.
            if np.any(theirs & ~self._cells(array, kinds)):
                return False
        return True

    def uses_all_of(self, array: str, kinds: tuple[str, ...] = ("read", "write", "atomic")) -> bool:
        """Return whether every element of a global array had an access of one of these kinds."""
        return bool(np.count_nonzero(self._cells(array, kinds)) >= prod(self.shapes[array]))

    def fills_its_outputs(self) -> bool:
        """Return whether each global array that the kernel stores to was stored to everywhere."""
        return all(self.uses_all_of(array, ("write",)) for array, kind in self._used if kind == "write")

    def _cells(self, array: str, kinds: tuple[str, ...]) -> NDArray[np.bool_]:
        used = [self._used[array, kind] for kind in kinds if (array, kind) in self._used]
        return np.asarray(np.logical_or.reduce(used), bool)
