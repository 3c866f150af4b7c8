"""Find races from the accesses themselves, whatever order the threads happened to run in.

Two accesses to one byte race if they are by different threads, are not both reads or both atomic, and nothing orders
them. A barrier orders the threads of a block or of the grid, a syncwarp orders its lanes, and `fences.py` handles
fences. `shadow.py` remembers some earlier accesses to each element, the *witnesses*, and compares new ones with them.
"""

from functools import partial
from typing import Any

import numpy as np

from explainer.simulator.checks import shadow
from explainer.simulator.checks.collector import Collector, Description
from explainer.simulator.checks.fences import Fences
from explainer.simulator.checks.shadow import IS_SAME_VALUE, POINT, POSITION, THREAD, TIME, WITNESS
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Allocation
from explainer.simulator.findings import SCOPES, NotChecked
from explainer.simulator.frontend.ir import WARP_SIZE, Numbers, Program

KINDS = {"read": shadow.READ, "write": shadow.WRITE, "atomic": shadow.ATOMIC}
# When fences order accesses, each element remembers up to this many threads.
MOST_ORDERED_THREADS = 128
UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
NO_PAIRS = np.empty(0, np.int64)
MISSING_FENCE = {
    "release": "The release is missing: {earlier} needs a cuda.threadfence() between its access and the atomic that "
    "signals it.",
    "acquire": "The acquire is missing: {later} needs a cuda.threadfence() after the atomic that sees the signal.",
    "scope": "cuda.threadfence_block() reaches only its own block, so {earlier} needs cuda.threadfence().",
    "signal": "There is a fence and an atomic in {earlier}, but {later} has not waited for that signal. "
    "It must see the signal in an atomic's result, and then pass a fence.",
    "both": "If the atomic on line {line} is meant to order them, it needs two calls of cuda.threadfence(): one before "
    "the atomic that signals (to release), and one after the atomic that sees the signal (to acquire).",
}
ACROSS_BLOCKS = "Blocks run in any order, and cuda.syncthreads() orders only the threads of one block."


class Races(Plugin):
    """Time advances at each barrier and fence. Accesses older than a thread's clock are ordered before that thread."""

    def __init__(self, collector: Collector, program: Program) -> None:
        self._collector, self._shift = collector, collector.grid.shift
        self._deciding_atomic = program.deciding_atomic
        self._clock_columns = shadow.SYNCWARPS + (WARP_SIZE if "warp barrier" in program.features else 0)
        has_fences = not program.features.isdisjoint(("grid fence", "block fence"))
        self._fences = Fences(collector.grid, "block fence" in program.features) if has_fences else None
        self._shadows: dict[Allocation, shadow.Shadow] = {}
        self._facts: dict[AccessPoint, Indices] = {}
        self._points: list[AccessPoint] = []
        self._racing_points: set[tuple[AccessPoint, AccessPoint]] = set()
        self._now, self._grid_time = 1, 0
        self.has_lost_a_write = False
        """Whether two threads stored to one element in one instruction, so that a race has affected the output."""

    def wants_accesses(self, point: AccessPoint) -> bool:
        allocation, site = point.memory.allocation, point.site
        if not allocation.may_change or point.memory.space == "local":
            return False
        cell_shift, cells = allocation.cell.bit_length() - 1, site.dtype.itemsize // allocation.cell
        list_limit = MOST_ORDERED_THREADS if self._fences else 0
        facts = KINDS[site.kind], len(self._points), cell_shift, cells, self._shift, list_limit
        self._facts[point] = np.array([*facts, self._now, self._grid_time])
        self._points.append(point)
        return True

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        self._clocks = np.zeros((len(threads.numbers), self._clock_columns), np.int32)
        self._clocks[:, shadow.NUMBER] = threads.numbers
        self._conflicts = np.empty((4 * len(threads.numbers), shadow.CONFLICT_COLUMNS), np.int64)
        for point in self._points:
            if point.memory.space == "shared":
                self._shadows.pop(point.memory.allocation, None)
        if self._fences:
            self._fences.start(threads, self._clocks[:, shadow.BARRIER :])

    def synchronize(self, scope: str, active: Indices, groups: Indices) -> None:
        self._now += 1
        if scope == "grid":
            self._grid_time = self._now
        elif scope == "block":
            threads = slice(None) if len(active) == len(self._clocks) else active  # A slice is faster.
            self._clocks[threads, shadow.BARRIER] = self._now
        else:
            # Each lane now comes after all that its group has done or seen, so it gets the maximum of their clocks.
            self._clocks[active, shadow.SYNCWARPS + self._numbers[active] % WARP_SIZE] = self._now
            order = groups.argsort(kind="stable")
            lanes, is_first = active[order], np.diff(groups[order], prepend=-1) != 0
            maxima = np.maximum.reduceat(self._clocks[lanes, shadow.BARRIER :], np.flatnonzero(is_first))
            self._clocks[lanes, shadow.BARRIER :] = maxima[is_first.cumsum() - 1]
        if self._fences and scope != "grid":
            self._fences.synchronize(active, groups)

    def fence(self, scope: str, active: Indices) -> None:
        self._now += 1
        if self._fences:
            self._fences.fence(scope, active, self._now)

    def access(self, access: Access) -> None:
        point, active, addresses, values = access
        allocation, facts = point.memory.allocation, self._facts[point]
        if allocation not in self._shadows:
            self._shadows[allocation] = shadow.Shadow(len(allocation.data) // allocation.cell + 1)
        history = self._shadows[allocation]
        history.make_room(len(active) * (point.site.dtype.itemsize // allocation.cell))
        facts[shadow.NOW], facts[shadow.GRID_TIME] = self._now, self._grid_time
        tables = history.heads, history.witnesses, self._clocks, facts, active, addresses
        ordered = self._ordered_by_fences(self._fences, access, tables) if self._fences else NO_PAIRS
        count, may_have_missed = shadow.record(*tables, _as_words(values), ordered, self._conflicts)
        if count:
            self._report(access, self._conflicts[:count])
        if may_have_missed:
            text = f"races on {point.name} among more than {MOST_ORDERED_THREADS} threads that fences order"
            self._collector.not_checked[NotChecked(text, "too-many-threads", point.name)] = None
        if self._fences and point.site.kind == "atomic":
            self._fences.atomic(access, self._now)
            self._now += 1

    def _ordered_by_fences(self, fences: Fences, access: Access, tables: tuple[Any, ...]) -> Indices:
        """Return `position << 32 | row`, sorted, for each thread of an access and each witness that fences order."""
        acquirers = np.flatnonzero(fences.has_observed[access.active])
        if not len(acquirers):
            return NO_PAIRS
        witnesses, pairs = self._shadows[access.point.memory.allocation].witnesses, []
        for position, kind, row in shadow.unordered_conflicts(*tables, acquirers):
            thread, time, point = witnesses[row, : shadow.NEXT].tolist()
            # Proving that there is no order is slow, so it is done only once for each pair of instructions.
            if (access.point, self._points[point]) in self._racing_points:
                continue
            has_seen = kind == shadow.ATOMIC and fences.has_seen(access, position, time)
            if has_seen or fences.orders(thread, time, access.active[position]):
                pairs.append(position << 32 | row)
        return np.sort(np.array(pairs, np.int64))

    def _report(self, access: Access, conflicts: Indices) -> None:
        """Group conflicts by kind and earlier instruction. Report each group by the threads that are furthest apart."""
        groups = 2 * conflicts[:, WITNESS + POINT] + conflicts[:, IS_SAME_VALUE]
        different_bits = conflicts[:, WITNESS + THREAD] ^ self._numbers[access.active[conflicts[:, POSITION]]]
        scopes = (different_bits >= WARP_SIZE).astype(int) + (different_bits >> self._shift > 0)
        widest_first = np.argsort(-scopes, kind="stable")
        _, firsts, counts = np.unique(groups[widest_first], return_index=True, return_counts=True)
        for row, count in sorted(zip(widest_first[firsts].tolist(), counts.tolist(), strict=True)):
            conflict, scope = conflicts[row], SCOPES[scopes[row]]
            kind = "same-value-race" if conflict[IS_SAME_VALUE] else "race"
            point, other = access.point, self._points[conflict[WITNESS + POINT]]
            self._racing_points.add((point, other))
            describe = partial(self._describe, access, conflict, scope)
            entry = self._collector.add(kind, point.name, [point.site, other.site], count, describe, scope)
            if other is point and len(np.unique(access.addresses)) < len(access.active):
                self.has_lost_a_write = entry.is_collision = True

    def _describe(self, access: Access, conflict: Indices, scope: str) -> Description:
        position, witness = conflict[POSITION], conflict[WITNESS:]
        later, earlier = self._collector.event_of(access, position), self._earlier_event(conflict)
        action = f"both store {later.value} in" if conflict[IS_SAME_VALUE] else "use"
        if scope == "grid":
            summary = f"threads of different blocks {action} {later.element} with nothing to order them"
        else:
            group = "one warp" if scope == "warp" else f"block {later.block}"
            summary = f"two threads of {group} {action} {later.element} with no barrier between them"
        notes = [ACROSS_BLOCKS] if scope == "grid" else []
        if self._fences:
            thread, time = int(witness[THREAD]), int(witness[TIME])
            missing = self._fences.what_is_missing(thread, time, access.active[position])
        else:
            missing = "both" if self._deciding_atomic else ""
        if missing:
            line = self._deciding_atomic and self._deciding_atomic.location.line
            notes.append(MISSING_FENCE[missing].format(earlier=earlier.who, later=later.who, line=line))
        return Description(summary, [later, earlier], notes)

    def _earlier_event(self, conflict: Indices) -> Event:
        witness = conflict[WITNESS:]
        point = self._points[witness[POINT]]
        stored = np.resize(witness[shadow.VALUE_LOW :].astype(np.int32), 4).view(point.site.dtype)[0]
        event = Event.of(self._collector.grid, point, witness[THREAD], conflict[shadow.ADDRESS], stored)
        # A witness has only a hash of a value that is wider than 8 bytes.
        return event if point.site.dtype.itemsize <= 8 else event._replace(value=None)


def _as_words(values: Numbers) -> Any:
    """Return a 64-bit word for each value, so that equal values have equal words."""
    values = np.asarray(values).reshape(-1)
    if values.itemsize == 16:
        return values.real.view(np.uint64) ^ values.imag.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return values.view(UNSIGNED[values.itemsize]).astype(np.uint64)
