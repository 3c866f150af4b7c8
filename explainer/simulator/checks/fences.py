"""A fence followed by an atomic orders what came before the fence ahead of whoever sees that atomic.

At a fence a thread packs a *parcel*: how far it, its block and its warp have got, and all that it has heard. Each
atomic that it then makes leaves the parcel at that cell, which is a *channel*. Any later atomic there hears of it.
Barriers pool what their threads have heard and packed.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from explainer.simulator.engine.events import WARP, Access, Indices, Threads

Clock: TypeAlias = dict[Any, int]
"""A time for each ("thread", number) and ("block", number), and a turn for each Channel. It is never changed."""


class Channel:
    """What has been left at one cell: for each key, rising times and the turns at which they were left."""

    def __init__(self) -> None:
        self.history: dict[Any, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        self.sources: set[Channel] = set()
        self._parcels: dict[int, Clock] = {}

    def leave(self, parcel: Clock, thread: int, turn: int) -> None:
        """Add a parcel, and that its thread's atomics here are in order too."""
        news = {} if id(parcel) in self._parcels else parcel
        self._parcels[id(parcel)] = parcel
        for key, time in (*news.items(), (("atomics", thread), 1)):
            turns, times = self.history[key]
            if key is not self and (not times or time > times[-1]):
                turns.append(turn)
                times.append(time)
                if isinstance(key, Channel):
                    self.sources.add(key)

    def before(self, key: Any, turn: int) -> int:
        """Return the latest time left for a key before a turn, or 0."""
        turns, times = self.history.get(key, ((), ()))
        count = bisect_left(turns, turn)
        return times[count - 1] if count else 0


class Fences:
    """The order that fences make across the `grid`, or within each `block`. A turn counts atomics."""

    def __init__(self, scope: str, shift: int) -> None:
        self.scope, self._shift, self._turn = scope, shift, 1
        self._channels: list[Channel] = []
        self._numbers: dict[Any, int] = {}

    def start(self, threads: Threads) -> None:
        """Begin a batch."""
        count, self._threads = len(threads.numbers), threads
        self.has_heard = np.zeros(count, bool)
        self._heard: Any = np.full(count, {}, object)
        self._parcels: Any = np.full(count, {}, object)
        # A spinning thread hears from one channel again and again, so its latest is kept apart, in arrays.
        self._latest, self._latest_turn = np.full(count, -1), np.zeros(count, np.int64)
        self._has_parcel, self._left_at, self._has_news = (
            np.zeros(count, bool),
            np.full(count, -1),
            np.zeros(count, bool),
        )

    def fence(self, active: Indices, clocks: Any, now: int) -> None:
        """Pack the threads' parcels."""
        for lane, thread, (barrier, *met) in zip(
            active.tolist(), self._threads.numbers[active].tolist(), clocks[active].tolist(), strict=True
        ):
            warp = {
                ("thread", thread // WARP * WARP + other): time
                for other, time in enumerate(met)
                if time > barrier
            }
            self._parcels[lane] = (
                self._knows(lane)
                | warp
                | {("thread", thread): now, ("block", thread >> self._shift): barrier}
            )
        self._has_parcel[active], self._left_at[active], self._has_news[active] = True, -1, True

    def atomic(self, access: Access) -> None:
        """Have threads leave their parcels at the cells that they update, and hear what is there."""
        active, ranks, memory = access.active, self._threads.ranks, access.place.memory
        turns = self._turn + (np.arange(len(active)) if ranks is None else ranks[active].argsort().argsort())
        self._turn += len(active)
        is_per_block = self.scope == "block" or memory.space != "global"
        owners = (self._threads.numbers[active] >> self._shift) * is_per_block
        cells, which = np.unique(owners << 40 | access.addresses, return_inverse=True)
        is_used = np.bincount(which, self._has_parcel[active]) > 0
        found = [
            self._channel((memory.allocation, cell), create)
            for cell, create in zip(cells.tolist(), is_used.tolist(), strict=True)
        ]
        channels = np.array(found)[which]
        leaving = np.flatnonzero(self._has_parcel[active] & (self._left_at[active] != channels))
        for position in leaving[turns[leaving].argsort()].tolist():
            lane = active[position]
            self._channels[channels[position]].leave(
                self._parcels[lane], int(self._threads.numbers[lane]), int(turns[position])
            )
            self._left_at[lane] = channels[position]
        active, turns, channels = (each[channels >= 0] for each in (active, turns, channels))
        for lane in active[(self._latest[active] >= 0) & (self._latest[active] != channels)].tolist():
            self._heard[lane] = self._knows(lane)
        self._latest[active], self._latest_turn[active] = channels, turns
        self.has_heard[active] = self._has_news[active] = True

    def join(self, active: Indices, groups: Indices) -> None:
        """Pool what the threads of each group have heard and packed."""
        order = groups.argsort(kind="stable")
        wanted = np.unique(groups[self._has_news[active]])
        firsts, ends = groups[order].searchsorted(wanted), groups[order].searchsorted(wanted, "right")
        for first, end in zip(firsts, ends, strict=True):
            members = active[order[first:end]]
            heard = _merged(self._knows(lane) for lane in members[self.has_heard[members]].tolist())
            parcel = _merged(self._parcels[members[self._has_parcel[members]]])
            self._heard[members], self._latest[members], self.has_heard[members] = heard, -1, bool(heard)
            self._parcels[members], self._left_at[members], self._has_parcel[members] = (
                parcel,
                -1,
                bool(parcel),
            )
            self._has_news[members] = (
                len(members) <= WARP
            )  # What a warp has pooled is still news to its block.

    def orders(self, thread: int, time: int, lane: int, atomic_at: tuple[Any, int] | None) -> bool:
        """Return whether a thread's access at a time is ordered before what a thread does now."""
        keys = ("thread", thread), ("block", thread >> self._shift)
        own = None
        if atomic_at:
            allocation, address = atomic_at
            numbers = (
                self._numbers.get((allocation, owner << 40 | address)) for owner in (0, thread >> self._shift)
            )
            own = next((self._channels[number] for number in numbers if number is not None), None)
        waiting, visited = list(self._knows(lane).items()), dict[Channel, int]()
        while waiting:
            channel, turn = waiting.pop()
            if turn <= visited.get(channel, 0):
                continue
            visited[channel] = turn
            is_own_atomic = channel.before(("atomics", thread), turn) and channel is own
            if is_own_atomic or any(time < channel.before(key, turn) for key in keys):
                return True
            waiting += [(source, channel.before(source, turn)) for source in channel.sources]
        return False

    def _knows(self, lane: int) -> Clock:
        heard: Clock = self._heard[lane]
        latest = self._latest[lane]
        return heard | ({self._channels[latest]: int(self._latest_turn[lane])} if latest >= 0 else {})

    def _channel(self, cell: Any, create: bool) -> int:
        if create and cell not in self._numbers:
            self._numbers[cell] = len(self._channels)
            self._channels.append(Channel())
        return self._numbers.get(cell, -1)


def _merged(clocks: Iterable[Clock]) -> Clock:
    merged: Clock = {}
    for clock in {id(each): each for each in list(clocks)}.values():
        for key, time in clock.items():
            merged[key] = max(time, merged.get(key, 0))
    return merged
