"""Find races from the accesses themselves, whatever order the threads happened to run in.

Two accesses to one byte race if they are by different threads, not both reads, not both atomic, and nothing orders
them. A barrier orders a block's threads or the grid's, a syncwarp orders its lanes, and fences.py has the rest.
"""

from functools import partial
from typing import Any

import numpy as np

from explainer.simulator.checks import shadow
from explainer.simulator.checks.collector import Findings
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
from explainer.simulator.findings import SCOPES
from explainer.simulator.frontend.ir import WARP_SIZE, Numbers, Program

KINDS = {"read": shadow.READ, "write": shadow.WRITE, "atomic": shadow.ATOMIC}
CROWD = 128
UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
NOBODY = np.empty(0, np.int64)
MISSING = {
    "release": "{earlier} needs a cuda.threadfence() between its access and the atomic that signals it, to release it",
    "acquire": "{later} needs a cuda.threadfence() after the atomic that sees the signal, to acquire it",
    "scope": "cuda.threadfence_block() reaches only its own block, so {earlier} needs cuda.threadfence()",
    "signal": "{earlier} has a fence and an atomic, but {later} has not waited for that signal: "
    "it must see it in an atomic's result, and then pass a fence",
    "both": "if the atomic on line {line} is meant to order them, it takes a cuda.threadfence() before the atomic "
    "that signals, to release, and another after the one that sees the signal, to acquire",
}


class Races(Plugin):
    """Time moves on at each barrier and fence, so an access is ordered before one whose clock is past its time."""

    def __init__(self, findings: Findings, program: Program) -> None:
        self._findings, self._shift, self._deciding_atomic = (
            findings,
            findings.grid.shift,
            program.deciding_atomic,
        )
        self._columns = shadow.SYNCWARPS + (WARP_SIZE if "warp barrier" in program.features else 0)
        has_fences = not program.features.isdisjoint(("grid fence", "block fence"))
        self._fences = Fences(findings.grid, "block fence" in program.features) if has_fences else None
        self._shadows: dict[Allocation, shadow.Shadow] = {}
        self._facts: dict[AccessPoint, Indices] = {}
        self._places: list[AccessPoint] = []
        self._raced: set[tuple[int, int]] = set()
        self._now, self._grid_time = 1, 0
        self.has_lost_a_write = False
        """Whether two threads stored to one place in one instruction, so that the arrays show a race's damage."""

    def wants_accesses(self, place: AccessPoint) -> bool:
        allocation, site = place.memory.allocation, place.site
        if not allocation.may_change or place.memory.space == "local":
            return False
        cells = allocation.cell.bit_length() - 1, site.dtype.itemsize // allocation.cell
        crowd = CROWD if self._fences else 0
        self._facts[place] = np.array([KINDS[site.kind], len(self._places), *cells, self._shift, crowd, 0, 0])
        self._places.append(place)
        return True

    def start(self, threads: Threads) -> None:
        self._numbers = threads.numbers
        self._clocks = np.zeros((len(threads.numbers), self._columns), np.int32)
        self._clocks[:, shadow.NUMBER] = threads.numbers
        self._clashes = np.empty((4 * len(threads.numbers), shadow.CLASH_COLUMNS), np.int64)
        for place in self._places:
            if place.memory.space == "shared":
                self._shadows.pop(place.memory.allocation, None)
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
        place, active, addresses, values = access
        allocation, facts = place.memory.allocation, self._facts[place]
        known = self._shadows.get(allocation)
        if known is None:
            known = self._shadows[allocation] = shadow.Shadow(len(allocation.data) // allocation.cell + 1)
        known.make_room(len(active) * (place.site.dtype.itemsize // allocation.cell))
        facts[shadow.NOW], facts[shadow.GRID_TIME] = self._now, self._grid_time
        given = known.heads, known.witnesses, self._clocks, facts, active, addresses
        excused = self._excused(self._fences, access, given) if self._fences else NOBODY
        count, is_unsure = shadow.record(*given, _bits(values), excused, self._clashes)
        if count:
            self._report(access, self._clashes[:count])
        if is_unsure:
            note = f"races on {place.name} among more than {CROWD} threads that fences order"
            self._findings.not_checked[note] = None
        if self._fences and place.site.kind == "atomic":
            self._fences.atomic(access, self._now)
            self._now += 1

    def _excused(self, fences: Fences, access: Access, given: tuple[Any, ...]) -> Indices:
        """Return the pairs of an access and a witness that fences order."""
        chosen, pairs = np.flatnonzero(fences.has_observed[access.active]), []
        witnesses, own = given[1], int(self._facts[access.point][shadow.OWN_PLACE])
        for position, listed, row in shadow.suspects(*given, chosen) if len(chosen) else ():
            other, time, place = witnesses[row, : shadow.NEXT].tolist()
            # Showing that there is no order takes long, so it is shown once for each pair of instructions.
            if (own, place) not in self._raced and (
                (listed == shadow.ATOMIC and fences.has_seen(access, position, time))
                or fences.orders(other, time, access.active[position])
            ):
                pairs.append(position << 32 | row)
        return np.sort(np.array(pairs, np.int64))

    def _report(self, access: Access, clashes: Indices) -> None:
        keys = 2 * clashes[:, WITNESS + PLACE] + clashes[:, IS_SAME_VALUE]
        apart = clashes[:, WITNESS + THREAD] ^ self._numbers[access.active[clashes[:, POSITION]]]
        widths = (apart >= WARP_SIZE).astype(int) + (apart >> self._shift > 0)
        order = np.argsort(-widths, kind="stable")
        _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        for first, count in sorted(zip(order[firsts].tolist(), counts.tolist(), strict=True)):
            clash, place = clashes[first], access.point
            kind, other = (
                "same-value-race" if clash[IS_SAME_VALUE] else "race",
                self._places[clash[WITNESS + PLACE]],
            )
            self._raced.add((int(self._facts[place][shadow.OWN_PLACE]), int(clash[WITNESS + PLACE])))
            describe, scope = partial(self._describe, access, clash), list(SCOPES)[widths[first]]
            tally = self._findings.add(kind, place.name, [place.site, other.site], count, describe, scope)
            if other is place and len(np.unique(access.addresses)) < len(access.active):
                self.has_lost_a_write = tally.is_collision = True

    def _describe(self, access: Access, clash: Indices) -> tuple[Event, str, Event]:
        grid, position, witness = self._findings.grid, clash[POSITION], clash[WITNESS:]
        thread, place = access.active[position], self._places[witness[PLACE]]
        event = self._findings.of(access, position)
        stored = np.resize(witness[shadow.VALUE_LOW :].astype(np.int32), 4).view(place.site.dtype)[0]
        other = Event.of(grid, place, witness[THREAD], clash[ADDRESS], stored)
        other = other._replace(value=None) if place.site.dtype.itemsize > 8 else other
        detail = "no barrier stands between the two"
        if other.block != event.block:
            detail = "blocks run in any order, and no barrier spans them"
        if self._fences:
            missing = self._fences.what_is_missing(int(witness[THREAD]), int(witness[TIME]), thread)
        else:
            missing = "both" if self._deciding_atomic else ""
        if missing:
            line = self._deciding_atomic and self._deciding_atomic.location.line
            detail += "; " + MISSING[missing].format(earlier=other.who, later=event.who, line=line)
        return event, f"{detail}; both store {event.value}" if clash[IS_SAME_VALUE] else detail, other


def _bits(values: Numbers) -> Any:
    """Return values as 64-bit words that are equal where they are."""
    values = np.asarray(values).reshape(-1)
    if values.itemsize == 16:
        return values.real.view(np.uint64) ^ values.imag.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return values.view(UNSIGNED[values.itemsize]).astype(np.uint64)
