"""A launch is deterministic, so to look inside one it is run again, from a copy of its arrays as they were."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.debugger import Recorder, Survey
from explainer.simulator.engine.events import Grid, Plugin
from explainer.simulator.engine.memory import Allocation, Memory, Snapshot
from explainer.simulator.findings import Hazard

MAX_KEPT_BYTES = 256 << 20
"""For all the launches that a program still has."""
# Copying so much costs a launch with no finding a few percent.
FREE_BYTES, BYTES_AN_ACCESS = 256 << 10, 32
TOO_OLD = "this launch is too old to replay, since later ones took its room. Launch it again"
TOO_LARGE = (
    f"this launch is too large to replay: its arrays take over {MAX_KEPT_BYTES >> 20} MB. Use smaller ones"
)
NOT_KEPT = (
    "this launch is too large to replay: it touches little of its arrays, so they were not kept. "
    "Put breakpoint() in the kernel, and launch it again"
)


@dataclass(eq=False)
class Replay:
    """Without its `memories`, it says `why_not`. `breakpoint` is the first thread that came to one."""

    why_not: str = "this kernel did not run, so there is nothing to replay"
    grid: Grid = field(default_factory=lambda: Grid((1,), (1,)))
    run: Any = None
    """Runs the launch as it ran, given memories and listeners."""
    memories: list[Memory] | None = None
    breakpoint: int | None = None

    def __reduce__(self) -> Any:
        return Replay, ("a copy of a report cannot be replayed", self.grid)

    def keep(
        self, memories: list[Memory], snapshots: Sequence[Snapshot], accesses: int, is_wanted: bool
    ) -> None:
        """Copy the arrays as they were before the launch, if that is worth it, and drop the oldest copies."""
        size = sum(len(each.data) for each in {memory.allocation for memory in memories if not memory.pitch})
        if size > MAX_KEPT_BYTES or not (is_wanted or size <= FREE_BYTES + BYTES_AN_ACCESS * accesses):
            self.why_not = TOO_LARGE if size > MAX_KEPT_BYTES else NOT_KEPT
            return
        self.memories, self.why_not = copied(memories, snapshots, is_to_keep=True), TOO_OLD
        _KEPT.add(self, size)

    def record(self, block: int, findings: Sequence[Hazard]) -> Recorder:
        """Return the steps of a block, by its number, around its first breakpoint or else its first finding."""
        shown = self.grid.indices_of(block << self.grid.shift)[0]
        sides = [side for each in findings for side in (each.own, each.other) if side and side.block == shown]
        survey = self._heard_by(Survey(self.grid, block, sides, self.breakpoint is not None))
        return self._heard_by(Recorder(self.grid, block, survey))  # type: ignore[no-any-return]

    def _heard_by(self, listener: Plugin) -> Any:
        if (memories := self.memories) is None:
            raise InputError(self.why_not)
        self.run(copied(memories), [listener])
        return listener


def copied(
    memories: list[Memory], snapshots: Sequence[Snapshot] = (), is_to_keep: bool = False
) -> list[Memory]:
    """Return memories that can be run on without changing these, with what the snapshots saw undone."""
    copies, undoing = {}, {snapshot.allocation: snapshot for snapshot in snapshots}
    for old in dict.fromkeys(memory.allocation for memory in memories):
        arrays = [each for each in (old.data, old.written) if each is not None]
        if any(memory.pitch for memory in memories if memory.allocation is old):
            arrays = [np.empty(0, np.uint8)]
        elif old.may_change:
            arrays = [each.copy() for each in arrays]
            if old in undoing:
                undoing[old].restore(arrays)
        elif is_to_keep:
            arrays = list(map(_KEPT.copy, arrays[:1] if arrays[-1].all() else arrays))
        copies[old] = Allocation(arrays[0], arrays[1] if arrays[1:] else None, old.cell, old.may_change)
    return [replace(memory, allocation=copies[memory.allocation], starts=None) for memory in memories]


class _Kept:
    """The replays that have their arrays, oldest first. One that the program has dropped takes no room."""

    def __init__(self) -> None:
        self._replays: deque[tuple[ref[Replay], int]] = deque()
        self._inputs: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._size, self._lock = 0, threading.Lock()

    def copy(self, data: Any) -> Any:
        """Return a copy of bytes that no launch changes. Launch after launch reads the same, so they share one."""
        if (known := self._inputs.get(len(data))) is None or not np.array_equal(known, data):
            known = self._inputs[len(data)] = data.copy()
        return known

    def add(self, replay: Replay, size: int) -> None:
        with self._lock:
            self._replays.append((ref(replay), size))
            self._size += size
            if self._size > MAX_KEPT_BYTES or len(self._replays) % 64 == 0:
                self._replays = deque(each for each in self._replays if each[0]())
                self._size = sum(size for _, size in self._replays)
            while self._size > MAX_KEPT_BYTES:
                oldest, size = self._replays.popleft()
                self._size -= size
                if old := oldest():
                    old.memories = None


_KEPT = _Kept()
