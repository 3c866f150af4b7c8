"""Barriers and warp operations: lanes wait until their whole group has come, and then exchange values."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.events import WARP, Lanes, Numbers, Site, Wait
from explainer.simulator.frontend.arithmetic import bits_of


class Members(NamedTuple):
    """The lanes that have met: each one's group, and its place in its warp."""

    groups: Lanes
    lane_ids: Lanes
    complain: Callable[[NDArray[np.bool_], str], None]
    """Reports that some of them got a value that is undefined."""

    def total(self, values: Numbers) -> Lanes:
        """Return the sum of the values over each lane's group."""
        return np.bincount(self.groups, values).astype(np.int64)[self.groups]


class Operation(NamedTuple):
    """What meets: a `warp`, whose first operand is its mask, a `block` or the `grid`. It may order memory."""

    scope: str
    orders_memory: bool
    combine: Callable[..., tuple[Numbers, ...]] | None = None


class Party(NamedTuple):
    """Lanes that wait at one instruction, with their operands. `step` is the scheduler's."""

    step: Any
    site: Site
    lanes: Lanes
    operands: tuple[Numbers, ...]

    def part(self, chosen: NDArray[np.bool_]) -> "Party":
        """Return some of the lanes."""
        return self._replace(lanes=self.lanes[chosen], operands=tuple(each[chosen] for each in self.operands))


Leaving = Iterator[tuple[Party, tuple[Numbers, ...]]]


class Meetings:
    """The lanes of one batch that are waiting.

    A barrier is one instruction, even in a function that is called twice. Lanes meet at any warp operation of
    one kind with the same mask, and that mask binds only the lanes that have not exited.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.waiting: dict[Any, tuple[Operation, list[Party]]] = {}
        size = batch.run.grid.block_size
        threads = batch.everyone - batch.threads.blocks * size
        self._lane_ids = threads % WARP
        self._warps = batch.threads.blocks * -(-size // WARP) + threads // WARP
        self._is_running = np.ones(len(batch.everyone), bool)
        self._running_lanes: Lanes | None = None

    def exit(self, lanes: Lanes) -> None:
        """Note that lanes have left the kernel."""
        self._is_running[lanes], self._running_lanes = False, None

    def arrive(self, operation: Operation, party: Party) -> Leaving:
        """Add lanes, and yield those that can now go on, with their results."""
        self._batch.announce("arrive", party.site, party.lanes)
        party = party._replace(
            operands=tuple(np.broadcast_to(each, len(party.lanes)) for each in party.operands)
        )
        key: Any = party.site
        if operation.scope == "warp":
            key = operation, tuple(each.dtype for each in party.operands)
            left_out = party.operands[0] >> self._lane_ids[party.lanes] & 1 == 0
            if left_out.any():
                lanes, mask = party.lanes[left_out], party.operands[0][left_out][0]
                detail = f"its own lane, {self._lane_ids[lanes[0]]}, is not in the mask {mask:#010x}"
                self._batch.announce("fault", "divergent-barrier", party.site, lanes, detail)
        self.waiting.setdefault(key, (operation, []))[1].append(party)
        return self._leave(key)

    def retry(self) -> Leaving:
        """Yield the lanes whose warp operation no longer waits for anyone, since others have exited."""
        for key, (operation, _) in list(self.waiting.items()):
            if operation.scope == "warp":
                yield from self._leave(key)

    def give_up(self) -> Leaving:
        """Report lanes that wait in vain, and yield them all the same."""
        # A stuck warp operation holds up the block's barrier too, so it is the cause.
        key = min(self.waiting, key=lambda key: self.waiting[key][0].scope != "warp")
        operation, parties = self.waiting[key]
        lanes, operands = _together(parties)
        groups, _ = self._groups(operation, lanes, operands)
        first, mask = int(lanes[0]), int(operands[0][0]) if operation.scope == "warp" else None
        if mask is not None:
            awaited = (
                (self._warps == self._warps[first]) & (mask >> self._lane_ids & 1 == 1) & self._is_running
            )
        else:
            blocks = self._batch.threads.blocks
            awaited = (blocks == blocks[first]) | (operation.scope == "grid")
        awaited[lanes[groups == groups[0]]] = False
        absent = int(awaited.argmax())
        others = [party for _, each in self.waiting.values() for party in each if absent in party.lanes]
        if self._batch.run.raised is None:  # After an exception, it is no news that threads are missing.
            elsewhere = Wait(others[0].site, absent, None) if others else None
            self._batch.announce(
                "stuck", Wait(parties[0].site, first, mask), absent, elsewhere, len(np.unique(groups))
            )
        for other in [key] if mask is not None else list(self.waiting):
            yield from self._leave(other, is_forced=True)

    def _groups(self, operation: Operation, lanes: Lanes, operands: list[Numbers]) -> tuple[Lanes, Any]:
        """Return each lane's group, and whether the whole of it is here."""
        batch = self._batch
        if operation.scope == "grid":
            return np.zeros(len(lanes), np.int64), np.bool_(len(lanes) == len(batch.everyone))
        if operation.scope == "block":
            if len(lanes) == len(batch.everyone):
                return batch.threads.blocks[lanes], np.True_
            groups = batch.threads.blocks[lanes]
            return groups, np.bincount(groups)[groups] == batch.run.grid.block_size
        if self._running_lanes is None:
            self._running_lanes = np.bincount(self._warps, self._is_running << self._lane_ids).astype(
                np.int64
            )
        warps, masks = self._warps[lanes], operands[0]
        groups = np.unique(warps << WARP | masks, return_inverse=True)[1]
        present = np.bincount(groups, 1 << self._lane_ids[lanes]).astype(np.int64)[groups]
        return groups, masks & self._running_lanes[warps] & ~present == 0

    def _leave(self, key: Any, is_forced: bool = False) -> Leaving:
        operation, parties = self.waiting[key]
        lanes, operands = _together(parties)
        groups, is_complete = self._groups(operation, lanes, operands)
        if is_forced or is_complete.all():
            del self.waiting[key]
        elif is_complete.any():
            chosen = np.split(is_complete, np.cumsum([len(party.lanes) for party in parties[:-1]], dtype=int))
            pairs = list(zip(parties, chosen, strict=True))
            self.waiting[key] = operation, [party.part(~flags) for party, flags in pairs if not flags.all()]
            parties = [party.part(flags) for party, flags in pairs if flags.any()]
            (lanes, operands), groups = _together(parties), groups[is_complete]
        else:
            return

        def complain(chosen: NDArray[np.bool_], detail: str) -> None:
            self._batch.announce("fault", "uninitialized-read", parties[0].site, lanes[chosen], detail)

        if operation.orders_memory:
            self._batch.announce("synchronise", operation.scope, lanes, groups)
        results: tuple[Numbers, ...] = ()
        if operation.combine:
            results = operation.combine(Members(groups, self._lane_ids[lanes], complain), *operands)
        start = 0
        for party in parties:
            yield party, tuple(result[start : start + len(party.lanes)] for result in results)
            start += len(party.lanes)


def _together(parties: list[Party]) -> tuple[Lanes, list[Numbers]]:
    if len(parties) == 1:
        return parties[0].lanes, list(parties[0].operands)
    columns = zip(*(party.operands for party in parties), strict=True)
    return np.concatenate([party.lanes for party in parties]), [np.concatenate(column) for column in columns]


def ballot(members: Members, votes: Numbers) -> Lanes:
    """Return the bits of the lanes in each one's group that vote yes."""
    return members.total(votes << members.lane_ids)


def shuffle(members: Members, values: Numbers, sources: Lanes) -> Numbers:
    """Return each lane's source's value. A source past the warp's end gives a lane its own."""
    own = np.arange(len(values))
    positions = np.full((members.groups.max() + 1, WARP), -1)
    positions[members.groups, members.lane_ids] = own
    found = np.where((sources >= 0) & (sources < WARP), positions[members.groups, sources % WARP], own)
    if (is_absent := found < 0).any():
        detail = (
            f"it shuffles from lane {sources[is_absent][0]}, which takes no part, so the value is undefined"
        )
        members.complain(is_absent, detail)
    return values[np.where(is_absent, own, found)]


def match(members: Members, values: Numbers) -> Lanes:
    """Return the bits of the lanes in each one's group that have its value."""
    kinds = np.unique(bits_of(values), return_inverse=True)[1]
    alike = np.unique(members.groups * len(values) + kinds, return_inverse=True)[1]
    return ballot(members._replace(groups=alike), np.True_)
