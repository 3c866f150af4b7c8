"""`launch.cost`: a model of what a launch's memory traffic would cost on a GPU. meter.py does the counting.

One execution of an instruction by a warp is a *request*. A request to global memory fetches each 32-byte sector that
it touches. A request to shared memory takes one transaction for each different word in the busiest of the 32 banks.
The banks serve 128 bytes at a time, so for 8-byte elements each half of a warp is counted by itself.
The model leaves out caches, latency and arithmetic.
"""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field

from explainer.base.tables import Percent, ShownAsTable, Table
from explainer.simulator.frontend.ir import WARP_SIZE

SECTOR_BYTES = 32
BANKS = 32
WORD_BYTES = 4
MAX_SHARED_BYTES = 48 * 1024  # In one block's shared arrays.
KEY = "Loads and stores count elements. A sector is 32 bytes. The cost of device functions is included."


@dataclass(slots=True)
class ArrayCost:
    """The memory traffic of one array. An atomic counts as neither a load nor a store."""

    space: str
    loads: int = 0
    stores: int = 0
    atomics: int = 0
    requests: int = 0
    sectors: int = 0
    bank_conflicts: int = 0

    @property
    def lane_utilisation(self) -> float:
        """The fraction of a warp's 32 lanes that are active in an average request."""
        accesses = self.loads + self.stores + self.atomics
        return accesses / (WARP_SIZE * self.requests) if self.requests else 0.0


@dataclass(repr=False)
class Cost(ShownAsTable, Mapping[str, ArrayCost]):
    """Maps the name of each global and shared array to its traffic. It also has totals, and per-thread maximums."""

    _arrays: dict[str, ArrayCost] = field(default_factory=dict)
    max_thread_loads: int = 0
    max_thread_stores: int = 0
    max_thread_accesses: int = 0  # Loads, stores and atomics together, in global and shared memory.
    barriers: int = 0  # The largest number of block and grid barriers that one thread passes.

    def __getitem__(self, name: str) -> ArrayCost:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    @property
    def global_loads(self) -> int:
        """The number of elements read from global memory."""
        return self._total("global").loads

    @property
    def global_stores(self) -> int:
        """The number of elements written to global memory."""
        return self._total("global").stores

    @property
    def sectors(self) -> int:
        """The number of 32-byte sectors touched, summed over all requests to global memory."""
        return self._total("global").sectors

    @property
    def bank_conflicts(self) -> int:
        """The number of extra shared-memory transactions caused by bank conflicts."""
        return self._total("shared").bank_conflicts

    @property
    def lane_utilisation(self) -> float:
        """The fraction of a warp's 32 lanes that are active in an average request."""
        return self._total("global", "shared").lane_utilisation

    def _total(self, *spaces: str) -> ArrayCost:
        counts = [astuple(array)[1:] for array in self.values() if array.space in spaces]
        return ArrayCost(spaces[0], *map(sum, zip(*counts, strict=True)))

    def _table(self) -> Table:
        header = "array", "memory", "loads", "stores", "atomics", "sectors", "bank conflicts", "active lanes"
        rows = []
        for name, array in self.items():
            if array.requests:
                counts = array.loads, array.stores, array.atomics, array.sectors, array.bank_conflicts
                rows.append((name, array.space, *counts, Percent(round(100 * array.lane_utilisation))))
        elements = f"{self.global_loads:,} global loads, {self.global_stores:,} stores"
        return Table(
            f"Cost (a model): {elements}, {self.sectors:,} sectors", header, rows, [KEY] if rows else []
        )
