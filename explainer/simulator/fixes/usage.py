"""A plugin that records how a trial used memory. The rules that reject a misleading edit read this."""

from collections import Counter
from math import prod

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Allocation, Memory
from explainer.simulator.frontend.ir import Site

NOBODY = 0  # In a table of threads, each is stored as its number plus 1.


class UnreadStores:
    """For each cell of an allocation whose value has not been read yet, who stored it, and when."""

    def __init__(self, cell_count: int) -> None:
        self.threads = np.zeros(cell_count, np.int64)
        self.times = np.zeros(cell_count, np.int64)  # The count of barriers serves as the clock.


class Usage(Plugin):
    """How one launch used its arrays, which are known by their names."""

    def __init__(self) -> None:
        self.barriers = 0
        """How many times any thread passed a barrier."""
        self.overwritten: set[str] = set()
        """The arrays in which one thread overwrote what another had stored, before anybody read it."""
        self.abandoned: set[str] = set()
        """The arrays with a stored value that was never read, although stores went on after the next barrier."""
        self.atomics: Counter[str] = Counter()
        self.shapes: dict[str, tuple[int, ...]] = {}
        """The shape of each global array."""
        self._used: dict[tuple[str, str], NDArray[np.bool_]] = {}
        self._unread: dict[Allocation, UnreadStores] = {}
        self._readers: dict[AccessPoint, Indices] = {}
        self._overlapping_reads: set[AccessPoint] = set()

    def launch(self, memories: list[Memory]) -> None:
        self.shapes = {memory.name: memory.shape for memory in memories if memory.space == "global"}
        self._shared = [memory for memory in memories if memory.space == "shared"]

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers

    def finish(self) -> None:
        for memory in self._shared:
            unread = self._unread.pop(memory.allocation, None)
            if unread and np.any(unread.times[unread.threads != NOBODY] < unread.times.max()):
                self.abandoned.add(memory.name)

    def arrive(self, site: Site, active: Indices) -> None:
        if site.kind == "barrier":
            self.barriers += len(active)

    def access(self, access: Access) -> None:
        point, allocation = access.point, access.point.memory.allocation
        cells, cell_count = access.addresses // allocation.cell, len(allocation.data) // allocation.cell + 1
        threads = self._numbers[access.active] + 1
        if point.memory.space == "global":
            self._record_use(point, cells, cell_count)
            if point.site.kind == "read":
                self._record_readers(point, cells, cell_count, threads)
        if allocation.may_change and point.memory.space != "local":
            self._record_stores(point, cells, cell_count, threads)

    def _record_use(self, point: AccessPoint, cells: Indices, cell_count: int) -> None:
        array, kind = point.memory.name, point.site.kind
        if (array, kind) not in self._used:
            self._used[array, kind] = np.zeros(cell_count, bool)
        self._used[array, kind][cells] = True
        if kind == "atomic":
            self.atomics[array] += len(cells)

    def _record_readers(self, point: AccessPoint, cells: Indices, cell_count: int, threads: Indices) -> None:
        if point not in self._readers:
            self._readers[point] = np.zeros(cell_count, np.int64)
        readers = self._readers[point]
        was_read_by_another = _has_another(readers[cells], threads)
        readers[cells] = threads
        if was_read_by_another or _has_another(readers[cells], threads):  # Or another is reading it now.
            self._overlapping_reads.add(point)

    def _record_stores(self, point: AccessPoint, cells: Indices, cell_count: int, threads: Indices) -> None:
        if point.memory.allocation not in self._unread:
            self._unread[point.memory.allocation] = UnreadStores(cell_count)
        unread = self._unread[point.memory.allocation]
        if point.site.kind != "write":
            unread.threads[cells] = NOBODY
            return
        if _has_another(unread.threads[cells], threads):
            self.overwritten.add(point.name)
        if np.any((unread.threads[cells] != NOBODY) & (unread.times[cells] < self.barriers)):
            self.abandoned.add(point.name)
        unread.threads[cells], unread.times[cells] = threads, self.barriers

    def divides_its_input(self) -> bool:
        """Return whether at least one global load gives each thread its own elements, or there is no such load."""
        return not self._readers or any(point not in self._overlapping_reads for point in self._readers)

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


def _has_another(recorded: Indices, threads: Indices) -> bool:
    return bool(np.any((recorded != NOBODY) & (recorded != threads)))
