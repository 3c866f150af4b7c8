"""Barriers and warp operations. A thread waits here until its whole group has arrived, and then gets its result."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.events import Indices, Wait
from explainer.simulator.engine.steps import CompiledStep
from explainer.simulator.frontend.arithmetic import bits_of
from explainer.simulator.frontend.ir import WARP_SIZE, Collective, Numbers, Site


class Arrival(NamedTuple):
    """Threads that are waiting at one instruction, with their operands. A warp operation's first is its mask."""

    step: CompiledStep
    site: Site
    active: Indices
    operands: list[Numbers]

    def select(self, is_chosen: Numbers) -> "Arrival":
        """Return the arrival of only the chosen threads."""
        operands = [operand[is_chosen] for operand in self.operands]
        return self._replace(active=self.active[is_chosen], operands=operands)


Released = Iterator[tuple[Arrival, tuple[Numbers, ...]]]  # Threads that may continue, and their results.


class Collectives:
    """Holds the waiting threads of one batch.

    Threads meet at a barrier only if it is the same instruction, so a function that is called twice has two. They
    meet at any warp operations of the same kind and mask, and do not wait for lanes in the mask that have exited.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.waiting: dict[tuple[Collective, Any], list[Arrival]] = {}
        self.exited = 0
        block_size = batch.run.grid.block_size
        threads = batch.all_threads - batch.threads.blocks * block_size
        self._lanes = threads % WARP_SIZE
        self._warps = batch.threads.blocks * ceil(block_size / WARP_SIZE) + threads // WARP_SIZE
        self._is_running = np.ones(len(threads), bool)
        self._running_masks: Indices | None = None  # The lanes of each warp that have not exited.

    def exit(self, active: Indices) -> None:
        """Record that threads have left the kernel."""
        self._is_running[active] = False
        self._running_masks = None
        self.exited += len(active)

    def arrive(self, step: CompiledStep, active: Indices, values: tuple[Numbers, ...]) -> Released:
        """Add threads at the collective that ends a step, and release every group that is now complete."""
        site, collective = step.block.detail
        self._batch.notify("arrive", site, active)
        operands = [np.broadcast_to(value, len(active)) for value in values]
        key = collective, site
        if collective.scope == "warp":
            key = collective, tuple(operand.dtype for operand in operands)
            masks = operands[0]
            is_left_out = (masks >> self._lanes[active]) & 1 == 0
            if is_left_out.any():
                self._batch.notify("outside_mask", site, active[is_left_out], int(masks[is_left_out][0]))
        self.waiting.setdefault(key, []).append(Arrival(step, site, active, operands))
        return self._release(key)

    def retry(self) -> Released:
        """Release the warp operations that were waiting only for lanes that have since exited."""
        for key in self._warp_keys():
            yield from self._release(key)

    def break_deadlock(self) -> Released:
        """Report threads that can never continue, and release them so that the rest of the kernel is checked."""
        # A stuck warp operation also holds up its block's barrier, so it is the one to report.
        keys = self._warp_keys()[:1] or list(self.waiting)
        if self._batch.run.raised is None:  # Otherwise the exception already explains the missing threads.
            self._report_deadlock(keys[0][0], self.waiting[keys[0]])
        for key in keys:
            yield from self._release(key, is_forced=True)

    def _warp_keys(self) -> list[tuple[Collective, Any]]:
        return [key for key in self.waiting if key[0].scope == "warp"]

    def _report_deadlock(self, collective: Collective, arrivals: list[Arrival]) -> None:
        active, operands = _concatenate(arrivals)
        groups, _ = self._groups(collective, active, operands)
        first, mask, blocks = int(active[0]), None, self._batch.threads.blocks
        if collective.scope == "warp":
            mask = int(operands[0][0])
            is_in_mask = (mask >> self._lanes) & 1 == 1
            is_awaited = (self._warps == self._warps[first]) & is_in_mask & self._is_running
        else:
            is_awaited = (blocks == blocks[first]) | (collective.scope == "grid")
        is_awaited[active[groups == groups[0]]] = False
        absent = int(is_awaited.argmax())
        sites = [other.site for others in self.waiting.values() for other in others if absent in other.active]
        waiting = Wait(arrivals[0].site, first, mask)
        elsewhere = Wait(sites[0], absent, None) if sites else None
        self._batch.notify("stuck", waiting, absent, elsewhere, len(np.unique(groups)))

    def _groups(self, collective: Collective, active: Indices, operands: list[Any]) -> tuple[Indices, Any]:
        """Return the number of each thread's group, and whether all of that group has arrived."""
        is_whole_batch = np.bool_(len(active) == len(self._batch.all_threads))
        if collective.scope == "grid":
            return np.zeros(len(active), np.int64), is_whole_batch
        if collective.scope == "block":
            groups = self._batch.threads.blocks[active]
            return groups, is_whole_batch or np.bincount(groups)[groups] == self._batch.run.grid.block_size
        if self._running_masks is None:
            self._running_masks = np.bincount(self._warps, self._is_running << self._lanes).astype(np.int64)
        warps, masks = self._warps[active], operands[0]
        groups = np.unique(warps << WARP_SIZE | masks, return_inverse=True)[1]
        arrived = Members(groups, self._lanes[active]).ballot(np.True_)
        return groups, (masks & self._running_masks[warps] & ~arrived) == 0

    def _release(self, key: tuple[Collective, Any], is_forced: bool = False) -> Released:
        collective, arrivals = key[0], self.waiting[key]
        active, operands = _concatenate(arrivals)
        groups, is_complete = self._groups(collective, active, operands)
        if is_forced or is_complete.all():
            del self.waiting[key]
        elif is_complete.any():
            parts = [(arrival, is_complete[span]) for arrival, span in _spans(arrivals)]
            self.waiting[key] = [arrival.select(~leaves) for arrival, leaves in parts if not leaves.all()]
            arrivals = [arrival.select(leaves) for arrival, leaves in parts if leaves.any()]
            active, operands = _concatenate(arrivals)
            groups = groups[is_complete]
        else:
            return
        if collective.orders_memory:
            self._batch.notify("synchronize", collective.scope, active, groups)
        results = RESULTS[collective.name](Members(groups, self._lanes[active]), *operands)
        for arrival, span in _spans(arrivals):
            yield arrival, tuple(result[span] for result in results)


def _concatenate(arrivals: list[Arrival]) -> tuple[Indices, list[Numbers]]:
    """Return the threads of all the arrivals, and their operands."""
    if len(arrivals) == 1:
        return arrivals[0].active, arrivals[0].operands
    operands = zip(*(arrival.operands for arrival in arrivals), strict=True)
    return np.concatenate([arrival.active for arrival in arrivals]), list(map(np.concatenate, operands))


def _spans(arrivals: list[Arrival]) -> Iterator[tuple[Arrival, slice]]:
    """Yield each arrival with its slice of the concatenated threads."""
    start = 0
    for arrival in arrivals:
        yield arrival, slice(start, start + len(arrival.active))
        start += len(arrival.active)


class Members(NamedTuple):
    """The threads that take part in a collective: the number of each one's group, and its lane."""

    groups: Indices
    lanes: Indices

    def total(self, values: Numbers) -> Indices:
        """Return, for each thread, the sum of the values in its group."""
        return np.bincount(self.groups, values).astype(np.int64)[self.groups]

    def ballot(self, votes: Numbers) -> Indices:
        """Return, for each thread, the mask of the lanes in its group whose vote is true."""
        return self.total(votes << self.lanes)

    def match(self, values: Numbers) -> Indices:
        """Return, for each thread, the mask of the lanes in its group that have the same value as it has."""
        value_numbers = np.unique(bits_of(values), return_inverse=True)[1]
        subgroups = np.unique(self.groups * len(values) + value_numbers, return_inverse=True)[1]
        return Members(subgroups, self.lanes).ballot(np.True_)


def _shuffle(source_lane: Callable[..., Indices], members: Members, *operands: Numbers) -> tuple[Any, Any]:
    """Return the value that each thread reads, and its origin. A value from a lane that is absent is undefined."""
    _, values, amounts, origins, origin_if_absent = operands
    own = np.arange(len(values))
    member_at = np.full((members.groups.max() + 1, WARP_SIZE), -1)
    member_at[members.groups, members.lanes] = own
    lanes = source_lane(members.lanes, amounts % WARP_SIZE)
    is_in_warp = (lanes >= 0) & (lanes < WARP_SIZE)  # Past either end, a thread reads its own value.
    sources = np.where(is_in_warp, member_at[members.groups, lanes % WARP_SIZE], own)
    is_absent = sources < 0
    return values[np.where(is_absent, own, sources)], np.where(is_absent, origin_if_absent, origins[sources])


def _match_all(members: Members, _: Numbers, values: Numbers) -> tuple[Numbers, Numbers]:
    arrived = members.ballot(np.True_)
    all_match = members.match(values) == arrived
    return np.where(all_match, arrived, 0).astype(np.int32), all_match


# What each collective returns, given its members and their operands.
RESULTS: dict[str, Callable[..., tuple[Numbers, ...]]] = {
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
