"""Count what cost.py describes."""

import numpy as np

from explainer.base.threads import compiled
from explainer.simulator.checks.cost import SECTOR_BYTES, ArrayCost, Cost
from explainer.simulator.engine.events import Access, Indices, Listener, Place, Threads
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import WARP, Site

BANKS = 32
BANK_BYTES = 4
KINDS = ("read", "write", "atomic", "barrier")
# The most words that a request can need: 16 bytes a thread, not aligned.
MOST_WORDS = 5 * WARP


class Meter(Listener):
    """Counts a launch's cost."""

    def __init__(self, memories: list[Memory]) -> None:
        self._arrays = {
            m.name: ArrayCost(m.space)
            for m in memories
            if m.space in ("global", "shared") and not m.dtype.fields
        }
        self._places: dict[Place, tuple[Indices, int, int, int, int]] = {}
        self._most = np.zeros(5, np.int64)
        self._banks = np.zeros((BANKS, MOST_WORDS + 1), np.int64)

    def cost(self) -> Cost:
        """Return the launch's cost."""
        for place, (tally, *_) in self._places.items():
            array = self._arrays.setdefault(place.name, ArrayCost(place.memory.space))
            count, requests, units, turns = tally.tolist()
            vars(array)[{"read": "loads", "write": "stores", "atomic": "atomics"}[place.site.kind]] += count
            array.requests += requests
            array.sectors += units * (array.space == "global")
            array.bank_conflicts += turns * (array.space == "shared")
        loads, stores, _, barriers, accesses = self._most.tolist()
        return Cost(self._arrays, loads, stores, accesses, barriers)

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        self._by_thread = np.zeros((len(KINDS), len(threads.numbers)), np.int64)

    def hears(self, place: Place) -> bool:
        memory, site = place.memory, place.site
        if memory.space in ("global", "shared"):
            shift = (SECTOR_BYTES if memory.space == "global" else BANK_BYTES).bit_length() - 1
            # A device allocation starts on a sector, wherever the host's copy happens to lie.
            backwards = (
                (n - 1) * stride for n, stride in zip(memory.shape, memory.strides, strict=True) if stride < 0
            )
            base, tally = memory.base + sum(backwards) if memory.base else 0, np.zeros(4, np.int64)
            self._places[place] = tally, KINDS.index(site.kind), base, site.dtype.itemsize, shift
        return place in self._places

    def access(self, access: Access) -> None:
        place, active, addresses, _ = access
        _charge(active, addresses, self._numbers, self._by_thread, self._banks, *self._places[place])

    def arrive(self, site: Site, active: Indices) -> None:
        if site.kind == "barrier":
            self._by_thread[KINDS.index("barrier")][
                slice(None) if len(active) == len(self._numbers) else active
            ] += 1

    def finish(self) -> None:
        self._most = np.maximum(
            self._most, [*self._by_thread.max(axis=1), self._by_thread[:3].sum(axis=0).max()]
        )


@compiled
def _charge(
    active: Indices, addresses: Indices, numbers: Indices, by_thread: Indices, banks: Indices,
    tally: Indices, kind: int, base: int, size: int, shift: int,
) -> None:  # fmt: skip
    """Add to `tally` the accesses, the requests, their different sectors or words, and their surplus turns.

    Row b of `banks` holds how many of a request's units fall in bank b, and then which they are.
    """
    position = 0
    while position < len(active):
        warp, units, turns, used, previous = numbers[active[position]] >> 5, 0, 0, 0, -1
        while position < len(active) and numbers[np.uint64(active[position])] >> 5 == warp:
            by_thread[kind, np.uint64(active[position])] += 1
            offset = addresses[position] - base
            position += 1
            for unit in range(offset >> shift, ((offset + size - 1) >> shift) + 1):
                if unit == previous:
                    continue
                previous, bank = unit, np.uint64(unit & (BANKS - 1))
                count = banks[bank, 0] if used >> (unit & (BANKS - 1)) & 1 else 0
                slot = count
                while slot and banks[bank, np.uint64(slot)] != unit:
                    slot -= 1
                if not slot:
                    banks[bank, 0], banks[bank, np.uint64(count + 1)] = count + 1, unit
                    used |= 1 << (unit & (BANKS - 1))
                    units, turns = units + 1, max(turns, count + 1)
        tally[1] += 1
        tally[2] += units
        tally[3] += turns - (units + BANKS - 1) // BANKS
    tally[0] += len(active)
