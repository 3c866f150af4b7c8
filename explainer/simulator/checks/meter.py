"""The plugin that counts requests, sectors and bank conflicts, for `launch.cost` and `launch.lines`."""

from functools import partial

import numpy as np

from explainer.base.compiling import compiled, inlined
from explainer.simulator.checks.cost import BANKS, SECTOR_BYTES, ArrayCost, Cost
from explainer.simulator.checks.measurements import Measurements, Traffic
from explainer.simulator.checks.paths import Paths
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Memory, lowest_offset
from explainer.simulator.frontend.ir import WARP_SIZE, Program, Site

# Traffic is counted in *units* of 2 ** shift bytes: sectors in global memory, and 4-byte words in shared memory.
SECTOR_SHIFT, WORD_SHIFT = SECTOR_BYTES.bit_length() - 1, 2
UNIT_SHIFTS = {"global": SECTOR_SHIFT, "shared": WORD_SHIFT}
KINDS = ("read", "write", "atomic", "barrier")
# The counters of an access point, which `Traffic` explains.
ACCESSES, REQUESTS, UNITS, CONFLICTS, FEWEST_UNITS, STRIDED_WASTE, WORST_WASTE, STRIDE = COUNTERS = range(8)


class Meter(Plugin):
    """Measures a launch. `threads` has the number of times that a thread ran each basic block."""

    def __init__(self, program: Program, memories: list[Memory]) -> None:
        self._program, self._memories = program, memories
        self.threads = [0] * len(program.blocks)
        self._warps = [0] * len(program.blocks)
        self.paths = partial(Paths, program, self.threads, self._warps)  # Call it after the launch.
        self.first_breakpoint: int | None = None  # The number of the first thread to reach one.
        self._last_active: Indices | None = None
        self._counters: dict[AccessPoint, Indices] = {}
        self._arguments: dict[AccessPoint, tuple[Indices, int, int, int, int]] = {}  # For `_count_requests`.
        self._maximums = np.zeros(len(KINDS) + 1, np.int64)  # For each kind, and for all accesses together.

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        self._per_thread = np.zeros((len(KINDS), len(threads.numbers)), np.int64)

    def step(self, number: int, active: Indices) -> None:
        if active is not self._last_active:
            self._last_active = active
            self._active_warps = 1 if len(active) == 1 else _count_warps(active, self._numbers)
        self.threads[number] += len(active)
        self._warps[number] += self._active_warps

    def breakpoint(self, active: Indices) -> None:
        if self.first_breakpoint is None:
            self.first_breakpoint = int(self._numbers[active[0]])

    def wants_accesses(self, point: AccessPoint) -> bool:
        memory, site = point.memory, point.site
        if memory.space not in UNIT_SHIFTS:
            return False
        # On a GPU an allocation starts on a sector boundary, wherever the host's copy happens to be.
        base = memory.base + lowest_offset(memory.shape, memory.strides) if memory.base else 0
        counters = self._counters[point] = np.zeros(len(COUNTERS), np.int64)
        shift = UNIT_SHIFTS[memory.space]
        self._arguments[point] = counters, KINDS.index(site.kind), base, site.dtype.itemsize, shift
        return True

    def access(self, access: Access) -> None:
        point, active, addresses, _ = access
        _count_requests(active, addresses, self._numbers, self._per_thread, *self._arguments[point])

    def arrive(self, site: Site, active: Indices) -> None:
        if site.kind == "barrier":
            threads = slice(None) if len(active) == len(self._numbers) else active  # A slice is faster.
            self._per_thread[KINDS.index("barrier")][threads] += 1

    def finish(self) -> None:
        accesses = self._per_thread[: KINDS.index("barrier")].sum(axis=0)
        self._maximums = np.maximum(self._maximums, [*self._per_thread.max(axis=1), accesses.max()])

    def cost(self) -> Cost:
        """Return the launch's cost."""
        measured = (memory for memory in self._memories if memory.space in UNIT_SHIFTS)
        arrays = {memory.name: ArrayCost(memory.space) for memory in measured if not memory.dtype.fields}
        for point, counters in self._counters.items():
            array = arrays.setdefault(point.name, ArrayCost(point.memory.space))
            accesses, requests, units, conflicts = counters[:FEWEST_UNITS].tolist()
            attribute = {"read": "loads", "write": "stores", "atomic": "atomics"}[point.site.kind]
            setattr(array, attribute, getattr(array, attribute) + accesses)
            array.requests += requests
            array.sectors += units if array.space == "global" else 0
            array.bank_conflicts += conflicts
        loads, stores, _, barriers, accesses = self._maximums.tolist()
        return Cost(arrays, loads, stores, accesses, barriers)

    def measurements(self) -> Measurements:
        """Return the counts, in a form that keeps neither the meter nor any array alive."""
        traffic = []
        for point, counters in self._counters.items():
            strides = [abs(stride) for stride in point.memory.strides]
            contiguous_axis = strides.index(min(strides)) if strides else 0
            array = point.name, point.memory.space, point.shape, contiguous_axis, min(strides, default=0)
            traffic.append(Traffic(point.site, *array, *counters.tolist()))
        return Measurements(self._program, self.threads, self._warps, traffic)


def bank_conflicts(access: Access, numbers: Indices) -> int:
    """Return the bank conflicts of one access to shared memory, given the numbers of the batch's threads."""
    counters, per_thread = np.zeros(len(COUNTERS), np.int64), np.zeros((1, len(numbers)), np.int64)
    size = access.point.site.dtype.itemsize
    _count_requests(access.active, access.addresses, numbers, per_thread, counters, 0, 0, size, WORD_SHIFT)
    return int(counters[CONFLICTS])


# The compiled loops index with unsigned numbers, so that numba does not test for a negative index.
@compiled
def _count_warps(active: Indices, numbers: Indices) -> int:
    count, previous = 0, -1
    for thread in active:
        warp = numbers[np.uint64(thread)] >> 5
        count += warp != previous
        previous = warp
    return count


@compiled
def _count_requests(
    active: Indices,
    addresses: Indices,
    numbers: Indices,
    per_thread: Indices,
    counters: Indices,
    kind: int,
    base: int,
    size: int,
    shift: int,
) -> None:
    """Split an access of `size`-byte elements into one request for each warp, and add their cost to `counters`."""
    offsets, banks = np.empty(WARP_SIZE, np.int64), np.empty(BANKS, np.int64)
    previous, start, one, total = np.uint64(0), np.uint64(0), np.uint64(1), np.uint64(len(active))
    units, conflicts, fewest, waste, last_warp = 0, 0, 0, 0, -1
    # Shared memory serves wide elements to a half or a quarter of a warp at a time: 2 ** group_shift lanes.
    group_shift = 5 - (size >= 8) - (size >= 16) if shift == WORD_SHIFT else 5
    while start < total:
        number = numbers[np.uint64(active[start])]
        end = min(start + np.uint64(1 << group_shift), total)
        while numbers[np.uint64(active[end - one])] >> group_shift != number >> group_shift:
            end -= one
        # Most requests are the previous one moved by a whole number of units, and so cost the same.
        moved_by = addresses[start] - addresses[previous]
        differs = np.int64(end - start != start - previous) | (moved_by & ((1 << shift) - 1))
        for lane in range(end - start):
            differs |= (addresses[start + lane] - addresses[previous + lane]) ^ moved_by
            per_thread[kind, np.uint64(active[start + lane])] += 1
        if differs:
            for lane in range(end - start):
                offsets[lane] = addresses[start + lane] - base
            count = _sort_distinct(offsets, end - start)
            units, conflicts, fewest = _request_cost(offsets, count, banks, size, shift)
            waste = conflicts if shift == WORD_SHIFT else units - fewest
            stride = _usual_stride(addresses, start, end) if waste else 0
            if abs(stride) <= size:
                waste = 0
            elif waste > counters[WORST_WASTE]:
                counters[WORST_WASTE], counters[STRIDE] = waste, stride
        counters[REQUESTS] += number >> 5 != last_warp
        last_warp = number >> 5
        counters[STRIDED_WASTE] += waste
        counters[UNITS] += units
        counters[CONFLICTS] += conflicts
        counters[FEWEST_UNITS] += fewest
        previous, start = start, end
    counters[ACCESSES] += len(active)


@inlined
def _request_cost(offsets: Indices, count: int, banks: Indices, size: int, shift: int) -> tuple[int, ...]:
    """Return the units, the bank conflicts and the fewest possible units, for sorted distinct offsets."""
    units, busiest_bank = 0, 0
    next_unit = offsets[0] >> shift  # The units before this one have been counted.
    span = ((offsets[count - 1] + size - 1) >> shift) + 1 - next_unit
    may_conflict = shift == WORD_SHIFT and span > BANKS  # Any 32 consecutive words are in different banks.
    for bank in range(BANKS if may_conflict else 0):
        banks[bank] = 0
    for position in range(count):
        first = max(offsets[position] >> shift, next_unit)
        next_unit = ((offsets[position] + size - 1) >> shift) + 1
        units += next_unit - first
        for word in range(first, next_unit if may_conflict else first):
            banks[np.uint64(word & (BANKS - 1))] += 1
            busiest_bank = max(busiest_bank, banks[np.uint64(word & (BANKS - 1))])
    conflicts = max(0, busiest_bank - (units + BANKS - 1) // BANKS)
    return units, conflicts, min(units, ((count * size - 1) >> shift) + 1)


@inlined
def _usual_stride(addresses: Indices, start: np.uint64, end: np.uint64) -> int:
    """Return the bytes between a request's first two threads, if most of its threads are that far apart, or else 0."""
    first, last = np.int64(start), np.int64(end) - 1
    if last - first < 2:
        return 0
    stride, matches = addresses[first + 1] - addresses[first], 0
    for position in range(first, last):
        matches += addresses[position + 1] - addresses[position] == stride
    return int(stride) if 3 * matches >= 2 * (last - first) else 0


@inlined
def _sort_distinct(values: Indices, count: np.uint64) -> int:
    """Insertion-sort the first `count` values in place, dropping duplicates. Return how many are left."""
    kept = 1
    for unsorted in range(1, np.int64(count)):
        value, position = values[np.uint64(unsorted)], kept
        while position and values[np.uint64(position - 1)] > value:
            position -= 1
        if not position or values[np.uint64(position - 1)] != value:
            for moved in range(kept, position, -1):
                values[np.uint64(moved)] = values[np.uint64(moved - 1)]
            values[np.uint64(position)] = value
            kept += 1
    return kept
