"""Find races from the accesses themselves, whatever order the threads happened to run in.

Two accesses to one byte race if they are by different threads, not both reads, not both atomic, and nothing orders
them. A barrier orders a block's threads or the grid's, a syncwarp orders its lanes, and fences.py has the rest.
"""

from functools import partial
from typing import Any

import numpy as np

from explainer.simulator.checks import shadow
from explainer.simulator.checks.collector import Collector, Description
from explainer.simulator.checks.fences import Fences
from explainer.simulator.checks.shadow import (
    ADDRESS,
    BARRIER,
    IS_SAME_VALUE,
    PLACE,
    POSITION,
    THREAD,
    TIME,
    WITNESS,
)
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin, Threads
from explainer.simulator.engine.memory import Allocation
from explainer.simulator.findings import SCOPES, NotChecked
from explainer.simulator.frontend.ir import WARP_SIZE, Numbers, Program

KINDS = {"read": shadow.READ, "write": shadow.WRITE, "atomic": shadow.ATOMIC}
# When fences order accesses, each element remembers up to this many threads.
MOST_ORDERED_THREADS = 128
UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
NOBODY = np.empty(0, np.int64)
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
    """Time moves on at each barrier and fence, so an access is ordered before one whose clock is past its time."""

    def __init__(self, collector: Collector, program: Program) -> None:
        self._collector, self._shift = collector, collector.grid.shift
        self._deciding_atomic = program.deciding_atomic
        self._columns = shadow.SYNCWARPS + (WARP_SIZE if "warp barrier" in program.features else 0)
        has_fences = not program.features.isdisjoint(("grid fence", "block fence"))
        self._fences = Fences(collector.grid, "block fence" in program.features) if has_fences else None
        self._shadows: dict[Allocation, shadow.Shadow] = {}
        self._facts: dict[AccessPoint, Indices] = {}
        self._points: list[AccessPoint] = []
        self._raced: set[tuple[int, int]] = set()
        self._now, self._grid_time = 1, 0
        self.has_lost_a_write = False
        """Whether two threads stored to one point in one instruction, so that the arrays show a race's damage."""

    def wants_accesses(self, point: AccessPoint) -> bool:
        allocation, site = point.memory.allocation, point.site
        if not allocation.may_change or point.memory.space == "local":
            return False
        cells = allocation.cell.bit_length() - 1, site.dtype.itemsize // allocation.cell
        most_threads = MOST_ORDERED_THREADS if self._fences else 0
        self._facts[point] = np.array(
            [KINDS[site.kind], len(self._points), *cells, self._shift, most_threads, 0, 0]
        )
        self._points.append(point)
        return True

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        self._clocks = np.zeros((len(threads.numbers), self._columns), np.int32)
        self._clocks[:, shadow.NUMBER] = threads.numbers
        self._conflicts = np.empty((4 * len(threads.numbers), shadow.CLASH_COLUMNS), np.int64)
        for point in self._points:
            if point.memory.space == "shared":
                self._shadows.pop(point.memory.allocation, None)
        if self._fences:
            self._fences.start(threads, self._clocks[:, BARRIER:])

    def synchronize(self, scope: str, active: Indices, groups: Indices) -> None:
        self._now += 1
        if scope == "grid":
            self._grid_time = self._now
        elif scope == "block":
            self._clocks[slice(None) if len(active) == len(self._clocks) else active, BARRIER] = self._now
        else:
            # Join the threads' vector clocks: each now comes after all that the others have done or seen.
            self._clocks[active, shadow.SYNCWARPS + self._numbers[active] % WARP_SIZE] = self._now
            order = groups.argsort(kind="stable")
            is_first = np.diff(groups[order], prepend=-1) != 0
            joined = np.maximum.reduceat(self._clocks[active[order], BARRIER:], np.flatnonzero(is_first))
            self._clocks[active[order], BARRIER:] = joined[is_first.cumsum() - 1]
        if self._fences and scope != "grid":
            self._fences.synchronize(active, groups)

    def fence(self, scope: str, active: Indices) -> None:
        self._now += 1
        if self._fences:
            self._fences.fence(scope, active, self._now)

    def access(self, access: Access) -> None:
        point, active, addresses, values = access
        allocation, facts = point.memory.allocation, self._facts[point]
        known = self._shadows.get(allocation)
        if known is None:
            known = self._shadows[allocation] = shadow.Shadow(len(allocation.data) // allocation.cell + 1)
        known.make_room(len(active) * (point.site.dtype.itemsize // allocation.cell))
        facts[shadow.NOW], facts[shadow.GRID_TIME] = self._now, self._grid_time
        given = known.heads, known.witnesses, self._clocks, facts, active, addresses
        ordered = self._ordered_by_fences(self._fences, access, given) if self._fences else NOBODY
        count, is_unsure = shadow.record(*given, _bits(values), ordered, self._conflicts)
        if count:
            self._report(access, self._conflicts[:count])
        if is_unsure:
            text = f"races on {point.name} among more than {MOST_ORDERED_THREADS} threads that fences order"
            self._collector.not_checked[NotChecked(text, "too-many-threads", point.name)] = None
        if self._fences and point.site.kind == "atomic":
            self._fences.atomic(access, self._now)
            self._now += 1

    def _ordered_by_fences(self, fences: Fences, access: Access, given: tuple[Any, ...]) -> Indices:
        """Return the pairs of an access and a witness that fences order."""
        chosen, pairs = np.flatnonzero(fences.has_observed[access.active]), []
        witnesses, own = given[1], int(self._facts[access.point][shadow.OWN_PLACE])
        for position, listed, row in shadow.suspects(*given, chosen) if len(chosen) else ():
            other, time, point = witnesses[row, : shadow.NEXT].tolist()
            # Showing that there is no order takes long, so it is shown once for each pair of instructions.
            if (own, point) not in self._raced and (
                (listed == shadow.ATOMIC and fences.has_seen(access, position, time))
                or fences.orders(other, time, access.active[position])
            ):
                pairs.append(position << 32 | row)
        return np.sort(np.array(pairs, np.int64))

    def _report(self, access: Access, conflicts: Indices) -> None:
        keys = 2 * conflicts[:, WITNESS + PLACE] + conflicts[:, IS_SAME_VALUE]
        apart = conflicts[:, WITNESS + THREAD] ^ self._numbers[access.active[conflicts[:, POSITION]]]
        widths = (apart >= WARP_SIZE).astype(int) + (apart >> self._shift > 0)
        order = np.argsort(-widths, kind="stable")
        _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        for first, count in sorted(zip(order[firsts].tolist(), counts.tolist(), strict=True)):
            conflict, point = conflicts[first], access.point
            kind = "same-value-race" if conflict[IS_SAME_VALUE] else "race"
            other = self._points[conflict[WITNESS + PLACE]]
            self._raced.add((int(self._facts[point][shadow.OWN_PLACE]), int(conflict[WITNESS + PLACE])))
            scope = SCOPES[widths[first]]
            describe = partial(self._describe, access, conflict, scope)
            entry = self._collector.add(kind, point.name, [point.site, other.site], count, describe, scope)
            if other is point and len(np.unique(access.addresses)) < len(access.active):
                self.has_lost_a_write = entry.is_collision = True

    def _describe(self, access: Access, conflict: Indices, scope: str) -> Description:
        position, witness = conflict[POSITION], conflict[WITNESS:]
        later, earlier = self._collector.event_of(access, position), self._earlier_event(conflict)
        does = (
            f"both store {later.value} in {later.element}"
            if conflict[IS_SAME_VALUE]
            else f"use {later.element}"
        )
        if scope == "grid":
            summary, notes = f"threads of different blocks {does} with nothing to order them", [ACROSS_BLOCKS]
        else:
            group = "one warp" if scope == "warp" else f"block {later.block}"
            summary, notes = f"two threads of {group} {does} with no barrier between them", []
        if self._fences:
            missing = self._fences.what_is_missing(
                int(witness[THREAD]), int(witness[TIME]), access.active[position]
            )
        else:
            missing = "both" if self._deciding_atomic else ""
        if missing:
            line = self._deciding_atomic and self._deciding_atomic.location.line
            notes.append(MISSING_FENCE[missing].format(earlier=earlier.who, later=later.who, line=line))
        return Description(summary, [later, earlier], notes)

    def _earlier_event(self, conflict: Indices) -> Event:
        witness = conflict[WITNESS:]
        point = self._points[witness[PLACE]]
        stored = np.resize(witness[shadow.VALUE_LOW :].astype(np.int32), 4).view(point.site.dtype)[0]
        event = Event.of(self._collector.grid, point, witness[THREAD], conflict[ADDRESS], stored)
        # Of a wider value, only a hash is remembered.
        return event if point.site.dtype.itemsize <= 8 else event._replace(value=None)


def _bits(values: Numbers) -> Any:
    """Return values as 64-bit words that are equal where they are."""
    values = np.asarray(values).reshape(-1)
    if values.itemsize == 16:
        return values.real.view(np.uint64) ^ values.imag.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return values.view(UNSIGNED[values.itemsize]).astype(np.uint64)
