"""Find races from the accesses themselves, whatever order the threads happened to run in.

Two accesses to one byte race if they are by different threads, not both reads, not both atomic, and nothing orders
them. A barrier orders a block's threads or the grid's, a syncwarp orders its threads, and fences.py has the rest.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from explainer.simulator.checks import shadow
from explainer.simulator.checks.fences import Fences
from explainer.simulator.checks.findings import Findings
from explainer.simulator.checks.shadow import (
    ADDRESS,
    IS_SAME_VALUE,
    NEXT,
    PLACE,
    POSITION,
    THREAD,
    TIME,
    WITNESS,
    Shadow,
)
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import WARP, Access, Indices, Listener, Numbers, Place, Threads
from explainer.simulator.engine.memory import Allocation

KINDS = {"read": shadow.READ, "write": shadow.WRITE, "atomic": shadow.ATOMIC}
CROWD = 128
UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
NOBODY = np.empty(0, np.int64)


class Races(Listener):
    """Time moves on at each barrier and fence, so an access is ordered before one whose clock is past its time."""

    def __init__(self, findings: Findings, places: list[Place], features: Collection[str]) -> None:
        self._findings, self._places, self._shift = findings, places, findings.grid.shift
        self._has_syncwarp = "warp barrier" in features
        self._scopes = [scope for scope in ("grid", "block") if f"{scope} fence" in features]
        self._fences = [Fences(scope, self._shift) for scope in self._scopes]
        self._shadows: dict[Allocation, Shadow] = {}
        self._shared: set[Allocation] = set()
        self._now, self._grid_time = 1, 0

    def start(self, threads: Threads) -> None:
        self._threads = threads
        self._clocks = np.zeros((len(threads.numbers), 1 + WARP * self._has_syncwarp), np.int32)
        self._clashes = np.empty((4 * len(threads.numbers), shadow.CLASH_COLUMNS), np.int64)
        while self._shared:
            del self._shadows[self._shared.pop()]
        for fences in self._fences:
            fences.start(threads)

    def synchronise(self, scope: str, active: Indices, groups: Indices) -> None:
        self._now += 1
        if scope == "grid":
            self._grid_time = self._now
        elif scope == "block":
            self._clocks[slice(None) if len(active) == len(self._clocks) else active, 0] = self._now
        else:
            # Join the threads' vector clocks: each now comes after all that the others have done or seen.
            self._clocks[active, 1 + self._threads.numbers[active] % WARP] = self._now
            order = groups.argsort(kind="stable")
            is_first = np.diff(groups[order], prepend=-1) != 0
            joined = np.maximum.reduceat(self._clocks[active[order]], np.flatnonzero(is_first))
            self._clocks[active[order]] = joined[is_first.cumsum() - 1]
        for fences in self._fences:
            fences.join(active, groups)

    def fence(self, scope: str, active: Indices) -> None:
        self._now += 1
        for fences in self._fences:
            if scope in ("grid", fences.scope):
                fences.fence(active, self._clocks, self._now)

    def access(self, access: Access) -> None:
        place, active, addresses, values = access
        memory, site = place.memory, place.site
        allocation = memory.allocation
        if not allocation.may_change or memory.space == "local":
            return
        known = self._shadows.get(allocation)
        if known is None:
            known = self._shadows[allocation] = Shadow(len(allocation.data) // allocation.cell + 1)
            self._shared |= {allocation} if memory.space == "shared" else set()
        kind, cells, cell_shift = (
            KINDS[site.kind],
            site.dtype.itemsize // allocation.cell,
            allocation.cell.bit_length() - 1,
        )
        known.make_room(len(active) * cells)
        excused = self._excused(known, access, cell_shift, cells) if self._fences else NOBODY
        count, is_unsure = shadow.record(
            known.heads, known.witnesses, self._clashes, self._clocks, excused,
            active, addresses, _bits(values), self._threads.numbers,
            kind, place.number, cell_shift, cells, self._shift, self._now, self._grid_time,
            CROWD if self._fences else 0,
        )  # fmt: skip
        if count:
            self._report(access, self._clashes[:count])
        if is_unsure:
            self._findings.not_checked[
                f"races on {place.name} among more than {CROWD} threads that fences order"
            ] = None
        if self._fences and kind == shadow.ATOMIC:
            self._now += 1
            for fences in self._fences:
                fences.atomic(access)

    def _excused(self, known: Shadow, access: Access, cell_shift: int, cells: int) -> Indices:
        """Return the pairs of an access and a witness that a fence orders."""
        kind, pairs = KINDS[access.place.site.kind], []
        lists = [listed for listed in KINDS.values() if listed != kind or kind == shadow.WRITE]
        for fences in self._fences:
            has_witness = known.heads[access.addresses >> cell_shift][:, lists].any(axis=1) | (cells > 1)
            for position in np.flatnonzero(fences.has_heard[access.active] & has_witness).tolist():
                thread, address = int(access.active[position]), int(access.addresses[position])
                first = address >> cell_shift
                for (_, column), row in np.ndenumerate(known.heads[first : first + cells, lists]):
                    while row:
                        witness = known.witnesses[row].tolist()
                        own_cell = (
                            (access.place.memory.allocation, address)
                            if lists[column] == shadow.ATOMIC
                            else None
                        )
                        if fences.orders(witness[THREAD], witness[TIME], thread, own_cell):
                            pairs.append(position << 32 | int(row))
                        row = witness[NEXT]
        return np.sort(np.array(pairs, np.int64))

    def _report(self, access: Access, clashes: Indices) -> None:
        keys = 2 * clashes[:, WITNESS + PLACE] + clashes[:, IS_SAME_VALUE]
        _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            clash = clashes[first]
            kind = "same-value-race" if clash[IS_SAME_VALUE] else "race"
            sites = [access.place.site, self._places[clash[WITNESS + PLACE]].site]
            self._findings.add(kind, access.place.name, sites, count, lambda: self._describe(access, clash))  # noqa: B023

    def _describe(self, access: Access, clash: Indices) -> tuple[Event, str, Event]:
        grid, position, witness = self._findings.grid, clash[POSITION], clash[WITNESS:]
        value = np.broadcast_to(access.values, len(access.active))[position]
        event = Event.of(
            grid,
            access.place,
            self._threads.numbers[access.active[position]],
            access.addresses[position],
            value,
        )
        place = self._places[witness[PLACE]]
        stored: Any = witness[shadow.VALUE_LOW :].astype(np.int32)
        other = Event.of(
            grid, place, witness[THREAD], clash[ADDRESS], np.resize(stored, 4).view(place.site.dtype)[0]
        )
        other = other._replace(value=None) if place.site.dtype.itemsize > 8 else other
        detail = "no barrier stands between the two"
        if other.block != event.block:
            detail = "blocks run in any order, and no barrier spans them"
        return event, f"both store {event.value}; {detail}" if clash[IS_SAME_VALUE] else detail, other


def _bits(values: Numbers) -> Any:
    """Return values as 64-bit words that are equal where they are."""
    values = np.asarray(values).reshape(-1)
    if values.itemsize == 16:
        return values.real.view(np.uint64) ^ values.imag.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return values.view(UNSIGNED[values.itemsize]).astype(np.uint64)
