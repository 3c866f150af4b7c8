"""Barriers and warp operations: threads wait until their whole group has come, and then exchange values."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.events import Indices, Wait
from explainer.simulator.frontend.arithmetic import bits_of
from explainer.simulator.frontend.ir import WARP_SIZE, Collective, Numbers, Site


class Arrival(NamedTuple):
    """Threads that wait at one instruction, with their operands. `step` is the scheduler's."""

    step: Any
    site: Site
    active: Indices
    operands: tuple[Numbers, ...]

    def part(self, chosen: NDArray[np.bool_]) -> "Arrival":
        """Return some of the threads."""
        return self._replace(
            active=self.active[chosen], operands=tuple(each[chosen] for each in self.operands)
        )


Leaving = Iterator[tuple[Arrival, tuple[Numbers, ...]]]


class Collectives:
    """The threads of one batch that are waiting.

    A barrier is one instruction, even in a function that is called twice. Threads meet at any warp operation of
    one kind with the same mask, and that mask binds only the threads that have not exited.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.waiting: dict[Any, tuple[Collective, list[Arrival]]] = {}
        size = batch.run.grid.block_size
        threads = batch.everyone - batch.threads.blocks * size
        self._lane_ids = threads % WARP_SIZE
        self._warps = batch.threads.blocks * -(-size // WARP_SIZE) + threads // WARP_SIZE
        self._is_running = np.ones(len(batch.everyone), bool)
        self.exited = 0
        self._running_lanes: Indices | None = None

    def exit(self, active: Indices) -> None:
        """Note that threads have left the kernel."""
        self._is_running[active], self._running_lanes = False, None
        self.exited += len(active)

    def arrive(self, collective: Collective, arrival: Arrival) -> Leaving:
        """Add threads, and yield those that can now go on, with their results."""
        self._batch.announce("arrive", arrival.site, arrival.active)
        arrival = arrival._replace(
            operands=tuple(np.broadcast_to(each, len(arrival.active)) for each in arrival.operands)
        )
        key: Any = arrival.site
        if collective.scope == "warp":
            key = collective, tuple(each.dtype for each in arrival.operands)
            left_out = arrival.operands[0] >> self._lane_ids[arrival.active] & 1 == 0
            if left_out.any():
                active, mask = arrival.active[left_out], arrival.operands[0][left_out][0]
                self._batch.announce("outside_mask", arrival.site, active, int(mask))
        self.waiting.setdefault(key, (collective, []))[1].append(arrival)
        return self._leave(key)

    def retry(self) -> Leaving:
        """Yield the threads whose warp operation no longer waits for anyone, since others have exited."""
        for key, (collective, _) in list(self.waiting.items()):
            if collective.scope == "warp":
                yield from self._leave(key)

    def give_up(self) -> Leaving:
        """Report threads that wait in vain, and yield them all the same."""
        # A stuck warp operation holds up the block's barrier too, so it is the cause.
        key = min(self.waiting, key=lambda key: self.waiting[key][0].scope != "warp")
        collective, arrivals = self.waiting[key]
        active, operands = _together(arrivals)
        groups, _ = self._groups(collective, active, operands)
        first, mask = int(active[0]), int(operands[0][0]) if collective.scope == "warp" else None
        if mask is not None:
            awaited = (
                (self._warps == self._warps[first]) & (mask >> self._lane_ids & 1 == 1) & self._is_running
            )
        else:
            blocks = self._batch.threads.blocks
            awaited = (blocks == blocks[first]) | (collective.scope == "grid")
        awaited[active[groups == groups[0]]] = False
        absent = int(awaited.argmax())
        others = [
            arrival for _, each in self.waiting.values() for arrival in each if absent in arrival.active
        ]
        if self._batch.run.raised is None:  # After an exception, it is no news that threads are missing.
            elsewhere = Wait(others[0].site, absent, None) if others else None
            self._batch.announce(
                "stuck", Wait(arrivals[0].site, first, mask), absent, elsewhere, len(np.unique(groups))
            )
        for other in [key] if mask is not None else list(self.waiting):
            yield from self._leave(other, is_forced=True)

    def _groups(
        self, collective: Collective, active: Indices, operands: list[Numbers]
    ) -> tuple[Indices, Any]:
        """Return each thread's group, and whether the whole of it is here."""
        batch = self._batch
        if collective.scope == "grid":
            return np.zeros(len(active), np.int64), np.bool_(len(active) == len(batch.everyone))
        if collective.scope == "block":
            if len(active) == len(batch.everyone):
                return batch.threads.blocks[active], np.True_
            groups = batch.threads.blocks[active]
            return groups, np.bincount(groups)[groups] == batch.run.grid.block_size
        if self._running_lanes is None:
            self._running_lanes = np.bincount(self._warps, self._is_running << self._lane_ids).astype(
                np.int64
            )
        warps, masks = self._warps[active], operands[0]
        groups = np.unique(warps << WARP_SIZE | masks, return_inverse=True)[1]
        present = np.bincount(groups, 1 << self._lane_ids[active]).astype(np.int64)[groups]
        return groups, masks & self._running_lanes[warps] & ~present == 0

    def _leave(self, key: Any, is_forced: bool = False) -> Leaving:
        collective, arrivals = self.waiting[key]
        active, operands = _together(arrivals)
        groups, is_complete = self._groups(collective, active, operands)
        if is_forced or is_complete.all():
            del self.waiting[key]
        elif is_complete.any():
            chosen = np.split(
                is_complete, np.cumsum([len(arrival.active) for arrival in arrivals[:-1]], dtype=int)
            )
            pairs = list(zip(arrivals, chosen, strict=True))
            self.waiting[key] = (
                collective,
                [arrival.part(~flags) for arrival, flags in pairs if not flags.all()],
            )
            arrivals = [arrival.part(flags) for arrival, flags in pairs if flags.any()]
            (active, operands), groups = _together(arrivals), groups[is_complete]
        else:
            return

        if collective.orders_memory:
            self._batch.announce("synchronize", collective.scope, active, groups)
        results = EXCHANGES[collective.name](Members(groups, self._lane_ids[active]), *operands)
        start = 0
        for arrival in arrivals:
            yield arrival, tuple(result[start : start + len(arrival.active)] for result in results)
            start += len(arrival.active)


def _together(arrivals: list[Arrival]) -> tuple[Indices, list[Numbers]]:
    if len(arrivals) == 1:
        return arrivals[0].active, list(arrivals[0].operands)
    columns = zip(*(arrival.operands for arrival in arrivals), strict=True)
    return np.concatenate([arrival.active for arrival in arrivals]), [
        np.concatenate(column) for column in columns
    ]


class Members(NamedTuple):
    """The threads that have come: each one's group, and its lane."""

    groups: Indices
    lanes: Indices

    def total(self, values: Numbers) -> Indices:
        """Return the sum of the values over each thread's group."""
        return np.bincount(self.groups, values).astype(np.int64)[self.groups]

    def ballot(self, votes: Numbers) -> Indices:
        """Return the bits of the lanes in each one's group that vote yes."""
        return self.total(votes << self.lanes)

    def match(self, values: Numbers) -> Indices:
        """Return the bits of the lanes in each one's group that have its value."""
        kinds = np.unique(bits_of(values), return_inverse=True)[1]
        alike = np.unique(self.groups * len(values) + kinds, return_inverse=True)[1]
        return self._replace(groups=alike).ballot(np.True_)


def _shuffle(source: Callable[..., Indices], members: Members, *operands: Numbers) -> tuple[Numbers, Numbers]:
    """Return each lane's source's value, and its origin if it is undefined. Past the warp's end a lane gets its own."""
    _, values, amounts, origins, if_absent = operands
    own, sources = np.arange(len(values)), source(members.lanes, amounts % WARP_SIZE)
    positions = np.full((members.groups.max() + 1, WARP_SIZE), -1)
    positions[members.groups, members.lanes] = own
    found = np.where(
        (sources >= 0) & (sources < WARP_SIZE), positions[members.groups, sources % WARP_SIZE], own
    )
    return values[np.where(found < 0, own, found)], np.where(found < 0, if_absent, origins[found])


def _match_all(members: Members, _: Numbers, values: Numbers) -> tuple[Numbers, Numbers]:
    present = members.ballot(np.True_)
    agree = members.match(values) == present
    return np.int32(present * agree), agree


# A warp's operands start with its mask.
EXCHANGES: dict[str, Callable[..., tuple[Numbers, ...]]] = {
    "barrier": lambda *_: (),
    "count": lambda members, votes: (np.int32(members.total(votes != 0)),),
    "and": lambda members, votes: (np.int32(members.total(votes == 0) == 0),),
    "or": lambda members, votes: (np.int32(members.total(votes != 0) > 0),),
    "ballot": lambda members, _, votes: (np.int32(members.ballot(votes)),),
    "all": lambda members, _, votes: (members.total(~votes) == 0,),
    "any": lambda members, _, votes: (members.total(votes) != 0,),
    "eq": lambda members, _, votes: ((members.total(votes) == 0) | (members.total(~votes) == 0),),
    "shfl": partial(_shuffle, lambda _, lane: lane),
    "shfl_up": partial(_shuffle, operator.sub),
    "shfl_down": partial(_shuffle, operator.add),
    "shfl_xor": partial(_shuffle, operator.xor),
    "match_any": lambda members, _, values: (np.int32(members.match(values)),),
    "match_all": _match_all,
}
