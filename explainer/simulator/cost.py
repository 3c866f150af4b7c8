"""A model of what a launch's memory traffic would cost on a GPU.

The k-th time that the lanes of a warp reach one instruction, between two barriers, is one *request*. A request
to global memory fetches each 32-byte sector that it touches. A request to shared memory takes a turn for each
different word that it needs from the busiest of 32 banks. Caches, latency and arithmetic are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from functools import lru_cache
from itertools import zip_longest

from explainer.base.tables import ShownAsTable, Table
from explainer.simulator.trace import WARP, Site

SECTOR_BYTES = 32
BANKS = 32
BANK_BYTES = 4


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
        return (self.loads + self.stores + self.atomics) / (WARP * self.requests) if self.requests else 0.0


class Cost(ShownAsTable, Mapping[str, ArrayCost]):
    """Each global and shared array's traffic by name, and the totals."""

    def __init__(self) -> None:
        self._arrays: dict[str, ArrayCost] = {}
        self._sites: list[tuple[Site, ArrayCost, int, int]] = []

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

    def add_array(self, name: str, space: str) -> str:
        """Start an array's account, and return its name, primed if another array has it."""
        while name in self._arrays:
            name += "'"
        self._arrays[name] = ArrayCost(space)
        return name

    def watch(self, site: Site, base: int, itemsize: int) -> None:
        self._sites.append((site, self._arrays[str(site.array)], base, itemsize))

    def settle(self) -> None:
        """Charge for what the block has done since its last barrier."""
        for site, array, base, itemsize in self._sites:
            if not site.lanes:
                continue
            warps = defaultdict(list)
            for thread, addresses in site.lanes.items():
                warps[thread // WARP].append(addresses)
            counter = {"read": "loads", "write": "stores", "atomic": "atomics"}[site.kind]
            vars(array)[counter] += sum(map(len, site.lanes.values()))
            for lanes in warps.values():
                for request in zip_longest(*lanes):
                    offsets = {address - base for address in request if address is not None}
                    array.requests += 1
                    if array.space == "global":
                        array.sectors += len({offset // SECTOR_BYTES for offset in offsets})
                    else:
                        array.bank_conflicts += _bank_conflicts(frozenset(offsets), itemsize)
            site.lanes.clear()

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


@lru_cache(maxsize=1024)
def _bank_conflicts(offsets: frozenset[int], itemsize: int) -> int:
    words = {(offset + part) // BANK_BYTES for offset in offsets for part in range(0, itemsize, BANK_BYTES)}
    turns = max(Counter([word % BANKS for word in words]).values())
    return turns - -(-len(words) // BANKS)
