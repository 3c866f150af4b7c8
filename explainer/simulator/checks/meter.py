"""Count what cost.py and lines.py describe."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from explainer.base.compiling import compiled, inlined
from explainer.simulator.checks.cost import SECTOR_BYTES, ArrayCost, Cost
from explainer.simulator.checks.lines import Line, Lines
from explainer.simulator.checks.paths import Paths
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import WARP_SIZE, Program, Site

BANKS = 32
WORD_SHIFT = 2
KINDS = ("read", "write", "atomic", "barrier")


class Meter(Plugin):
    """Counts a launch's cost."""

    def __init__(self, program: Program, memories: list[Memory]) -> None:
        self._program, self.threads, self._warps = (
            program,
            [0] * len(program.blocks),
            [0] * len(program.blocks),
        )
        """The threads that have run each basic block."""
        self.first_breakpoint: int | None = None
        self._active: Indices | None = None
        self._arrays = {
            m.name: ArrayCost(m.space)
            for m in memories
            if m.space in ("global", "shared") and not m.dtype.fields
        }
        self._places: dict[AccessPoint, tuple[Indices, int, int, int, int]] = {}
        self._most = np.zeros(5, np.int64)
        self._banks = np.empty(BANKS, np.int64)

    def cost(self) -> Cost:
        """Return the launch's cost."""
        for place, (tally, *_) in self._places.items():
            array = self._arrays.setdefault(place.name, ArrayCost(place.memory.space))
            count, requests, units, turns, _ = tally.tolist()
            vars(array)[{"read": "loads", "write": "stores", "atomic": "atomics"}[place.site.kind]] += count
            array.requests += requests
            array.sectors += units * (array.space == "global")
            array.bank_conflicts += turns * (array.space == "shared")
        loads, stores, _, barriers, accesses = self._most.tolist()
        return Cost(self._arrays, loads, stores, accesses, barriers)

    def paths(self) -> Paths:
        """Return the ways that threads took through the source."""
        return Paths(self._program, self.threads, self._warps)

    def lines(self) -> Lines:
        """Return the cost by line."""
        costs = tuple(
            (place.site.location, place.name, place.memory.space, *tally[2:].tolist())
            for place, (tally, *_) in self._places.items()
        )
        return Lines(partial(_rows, self._program, self.threads, self._warps, costs))

    def step(self, number: int, active: Indices) -> None:
        if active is not self._active:
            self._active, self._active_warps = (
                active,
                1 if len(active) == 1 else _warps(active, self._numbers),
            )
        self.threads[number] += len(active)
        self._warps[number] += self._active_warps

    def breakpoint(self, active: Indices) -> None:
        if self.first_breakpoint is None:
            self.first_breakpoint = int(self._numbers[active[0]])

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        self._by_thread = np.zeros((len(KINDS), len(threads.numbers)), np.int64)

    def wants_accesses(self, place: AccessPoint) -> bool:
        memory, site = place.memory, place.site
        if memory.space in ("global", "shared"):
            shift = SECTOR_BYTES.bit_length() - 1 if memory.space == "global" else WORD_SHIFT
            # A device allocation starts on a sector, wherever the host's copy happens to lie.
            backwards = (
                (n - 1) * stride for n, stride in zip(memory.shape, memory.strides, strict=True) if stride < 0
            )
            base, tally = memory.base + sum(backwards) if memory.base else 0, np.zeros(5, np.int64)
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


def _rows(program: Program, threads: list[int], warps: list[int], costs: tuple[Any, ...]) -> Iterator[Line]:
    yield from Paths(program, threads, warps).rows()
    for (file, function, line, _), array, space, sectors, conflicts, fewest in costs:
        row = Line(file, function, line)
        if space == "global":
            extra = Counter({array: sectors - fewest})
            yield replace(row, sectors=sectors, fewest_sectors=fewest, extra_sectors_by_array=extra)
        else:
            yield replace(row, bank_conflicts=conflicts, bank_conflicts_by_array=Counter({array: conflicts}))


@compiled
def _warps(active: Indices, numbers: Indices) -> int:
    count, previous = 0, -1
    for thread in active:
        warp = numbers[np.uint64(thread)] >> 5
        count, previous = count + (warp != previous), warp
    return count


@compiled
def _charge(
    active: Indices, addresses: Indices, numbers: Indices, by_thread: Indices, banks: Indices,
    tally: Indices, kind: int, base: int, size: int, shift: int,
) -> None:  # fmt: skip
    """Add to `tally` the accesses, the requests, their sectors or words, their surplus turns, and their fewest.

    Most requests are the one before, moved by whole sectors or words, and so cost the same.
    """
    start, before, offsets = np.uint64(0), np.uint64(0), np.empty(WARP_SIZE, np.int64)
    one, total, units, turns, fewest = np.uint64(1), np.uint64(len(active)), 0, 0, 0
    while start < total:
        warp, end = numbers[np.uint64(active[start])] >> 5, min(start + np.uint64(WARP_SIZE), total)
        while numbers[np.uint64(active[end - one])] >> 5 != warp:
            end -= one
        move = addresses[start] - addresses[before]
        differs = np.int64(end - start != start - before) | move & (1 << shift) - 1
        for lane in range(end - start):
            differs |= addresses[start + lane] - addresses[before + lane] ^ move
            by_thread[kind, np.uint64(active[start + lane])] += 1
        if differs:
            for lane in range(end - start):
                offsets[lane] = addresses[start + lane] - base
            units, turns, fewest = _request(offsets, _sort_distinct(offsets, end - start), banks, size, shift)
        tally[1], tally[2], tally[3], tally[4] = (
            tally[1] + 1,
            tally[2] + units,
            tally[3] + turns,
            tally[4] + fewest,
        )
        before, start = start, end
    tally[0] += len(active)


@inlined
def _request(offsets: Indices, count: int, banks: Indices, size: int, shift: int) -> tuple[int, int, int]:
    """Return the cost of distinct offsets that are in order. Words within a span of 32 cannot conflict."""
    units, last, busiest = 0, (offsets[0] >> shift) - 1, 0
    is_spread = shift == WORD_SHIFT and (offsets[count - 1] + size - 1 >> shift) - last > BANKS
    for bank in range(BANKS if is_spread else 0):
        banks[bank] = 0
    for place in range(count):
        first, end = max(offsets[place] >> shift, last + 1), (offsets[place] + size - 1 >> shift) + 1
        units, last = units + end - first, end - 1
        for unit in range(first, end if is_spread else first):
            banks[np.uint64(unit & BANKS - 1)] += 1
            busiest = max(busiest, banks[np.uint64(unit & BANKS - 1)])
    return units, max(0, busiest - (units + BANKS - 1) // BANKS), min(units, (count * size - 1 >> shift) + 1)


@inlined
def _sort_distinct(values: Indices, count: np.uint64) -> int:
    """Sort by insertion, without the repeats, and return how many are left."""
    kept = 1
    for next_ in range(1, np.int64(count)):
        value, place = values[np.uint64(next_)], kept
        while place and values[np.uint64(place - 1)] > value:
            place -= 1
        if not place or values[np.uint64(place - 1)] != value:
            for moved in range(kept, place, -1):
                values[np.uint64(moved)] = values[np.uint64(moved - 1)]
            values[np.uint64(place)], kept = value, kept + 1
    return kept
