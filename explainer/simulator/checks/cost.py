"""A model of what a launch's memory traffic would cost on a GPU.

One execution of an instruction by a warp is a *request*. A request to global memory fetches each 32-byte sector that
it touches. A request to shared memory takes a turn for each different word that it needs from the busiest of 32
banks. Caches, latency and arithmetic are left out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field

from explainer.base.tables import ShownAsTable, Table
from explainer.simulator.frontend.ir import WARP_SIZE

SECTOR_BYTES = 32


@dataclass
class ArrayCost:
    """The traffic of one array. An atomic counts as neither a load nor a store."""

    space: str
    loads: int = 0
    stores: int = 0
    atomics: int = 0
    requests: int = 0
    sectors: int = 0
    bank_conflicts: int = 0

    @property
    def lane_utilisation(self) -> float:
        """The share of a warp's 32 lanes that take part in an average request."""
        return (
            (self.loads + self.stores + self.atomics) / (WARP_SIZE * self.requests) if self.requests else 0.0
        )


@dataclass(repr=False)
class Cost(ShownAsTable, Mapping[str, ArrayCost]):
    """Each global and shared array's traffic by name, the totals, and the most that any one thread does."""

    _arrays: dict[str, ArrayCost] = field(default_factory=dict)
    max_thread_loads: int = 0
    max_thread_stores: int = 0
    max_thread_accesses: int = 0
    """Loads, stores and atomics together, in global and shared memory."""
    barriers: int = 0
    """The most barriers of its block or the grid that a thread passes."""

    def __getitem__(self, name: str) -> ArrayCost:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    @property
    def global_loads(self) -> int:
        """Elements read from global memory."""
        return self._total("global").loads

    @property
    def global_stores(self) -> int:
        """Elements written to global memory."""
        return self._total("global").stores

    @property
    def sectors(self) -> int:
        """32-byte sectors touched, summed over requests."""
        return self._total("global").sectors

    @property
    def bank_conflicts(self) -> int:
        """Turns at shared memory beyond the fewest that each request could take."""
        return self._total("shared").bank_conflicts

    @property
    def lane_utilisation(self) -> float:
        """The share of lanes that take part in an average request."""
        return self._total("global", "shared").lane_utilisation

    def _total(self, *spaces: str) -> ArrayCost:
        rows = [astuple(array)[1:] for array in self.values() if array.space in spaces]
        return ArrayCost(spaces[0], *map(sum, zip(*rows, strict=True)))

    def _table(self) -> Table:
        header = "array", "memory", "loads", "stores", "atomics", "sectors", "bank conflicts", "lanes %"
        rows = [
            (name, a.space, a.loads, a.stores, a.atomics, a.sectors, a.bank_conflicts, round(100 * a.lane_utilisation))
            for name, a in self.items()
            if a.requests
        ]  # fmt: skip
        totals = (
            f"{self.global_loads:,} global loads, {self.global_stores:,} stores, {self.sectors:,} sectors"
        )
        return Table(f"Cost (a model): {totals}", header, rows)
