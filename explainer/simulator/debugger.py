"""Replay one block of a launch step by step, for the kernel explorer. A *step* is some threads running one line.

The launch's recording is run twice. A `StepCounter` finds the steps that are worth keeping, and the elements that the
block touches. Then a `StepRecorder` keeps those steps, and every write to those elements by any block.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.checks.variables import Assignment, Follower, Scopes, ThreadState
from explainer.simulator.engine.events import (
    Access,
    AccessPoint,
    BadIndex,
    Grid,
    Indices,
    StopLaunch,
    Threads,
)
from explainer.simulator.frontend.ir import Numbers, Site, Variable
from explainer.simulator.host.report import Launch
from explainer.simulator.labels import Label

MAX_STEPS, MAX_THREAD_STEPS = 5000, 1_000_000
# A line that loops on itself becomes another step after so many accesses.
MOST_TOUCHES = 16
# An array with no more elements than this is kept whole, touched or not.
SMALL_ARRAY = 64
READY, WAITING, RETURNED = range(3)


class Touch(NamedTuple):
    """An access by threads of the block. One that is out of bounds has no addresses."""

    kind: str
    array: str
    slots: Indices
    addresses: Any


class Write(NamedTuple):
    """A value that an element took. What it held before the launch has no `thread`, and no value if unwritten."""

    step: int
    value: Any
    thread: int | None = None
    location: Location | None = None


@dataclass
class Step:
    """`scopes` and `states` are as they were at its end, and `lines` has the line that each thread was last on."""

    location: Location
    slots: Indices
    scopes: Scopes
    states: Any
    lines: Any
    touches: list[Touch] = field(default_factory=list)
    waits: str = ""
    """The kind of barrier or warp operation that it comes to, if any."""

    def assignments(self, location: Location, thread: int) -> dict[str, Assignment]:
        """Return a thread's latest assignment of each variable, in the call that a location belongs to."""
        return ThreadState(thread, location, self.scopes).assignments(location)


def replay_block(launch: Launch, block: int) -> "StepRecorder":
    """Return the steps of a block, given by its flat number, around its first breakpoint or else its first finding."""
    grid, recording = launch.grid, launch.recording
    block_index = grid.indices_of(block << grid.shift)[0]
    labels = [label for finding in launch.findings for label in finding.labels if label.block == block_index]
    counter = StepCounter(grid, block, labels, recording.first_breakpoint is not None)
    recording.rerun([counter])
    recorder = StepRecorder(grid, block, counter)
    recording.rerun([recorder])
    return recorder


class StepCounter(Follower):
    """Counts steps until it has `room` of them around the opening: the first breakpoint, or else the first label."""

    def __init__(self, grid: Grid, block: int, labels: Sequence[Label], has_breakpoint: bool) -> None:
        super().__init__(np.arange(grid.block_size) | block << grid.shift)
        self.room, self.count = min(MAX_STEPS, MAX_THREAD_STEPS // grid.block_size), 0
        self.steps_of: dict[int, int] = {}
        """The step of each label, by its place in `labels`."""
        self.breakpoints: list[int] = []
        self.touched: dict[str, tuple[AccessPoint, set[int]]] = {}
        self.is_cut = False
        self.labels, self._has_breakpoint = labels, has_breakpoint
        self._labels = [
            (label, grid.number(label.block or 0, label.thread or 0) - self.numbers[0]) for label in labels
        ]
        self._opening, self._end = 0, None if has_breakpoint or labels else self.room
        self._where: Location | None = None
        self._is_in_step, self._touches = np.zeros(grid.block_size, bool), 0

    def wants_accesses(self, place: AccessPoint) -> bool:
        return True

    def line(self, location: Location, active: Indices) -> None:
        super().line(location, active)
        if not len(slots := self.among(active)[1]):
            return
        if location != self._where or self._touches >= MOST_TOUCHES or not self._is_in_step[slots].all():
            if self.count == self._end:
                self.is_cut = True
                raise StopLaunch
            self.count, self._where, self._touches = self.count + 1, location, 0
            self._is_in_step[:], self._is_in_step[slots] = False, True
            self.begin(location, slots)
        for place, (label, slot) in enumerate(self._labels):
            # A race may lead a thread elsewhere in this order, and then its next visit to the line must do.
            is_due = place not in self.steps_of and self.lines_run[slot] >= label.lines_run
            if (
                is_due
                and self._is_in_step[slot]
                and (location.file, location.line) == (label.file, label.line)
            ):
                self.steps_of[place] = self.count - 1
                if place == 0 and not self._has_breakpoint:
                    self._open()

    def begin(self, location: Location, slots: Indices) -> None:
        """A new step begins."""

    def breakpoint(self, active: Indices) -> None:
        if len(self.among(active)[1]) and len(self.breakpoints) < MAX_STEPS:
            self.breakpoints.append(self.count - 1)
            self._open()

    def _open(self) -> None:
        if self._end is None:
            self._opening, self._end = self.count - 1, max(self.room, self.count + self.room // 2)

    def window(self) -> range:
        """Return the steps to keep."""
        first = max(0, min(self._opening - self.room // 2, self.count - self.room))
        return range(first, min(first + self.room, self.count))

    def arrive(self, site: Site, active: Indices) -> None:
        self._touches += MOST_TOUCHES if len(self.among(active)[1]) else 0

    def access(self, access: Access) -> None:
        if len(positions := self.among(access.active)[0]):
            self._touches += 1
            addresses = self.touched.setdefault(access.point.name, (access.point, set()))[1]
            addresses.update(access.addresses[positions].tolist())

    def bad_index(self, bad_index: BadIndex) -> None:
        if len(self.among(bad_index.active)[0]) and not bad_index.memory.dtype.fields:
            place = AccessPoint(
                bad_index.site, bad_index.memory, bad_index.memory.name, bad_index.memory.shape
            )
            self.touched.setdefault(place.name, (place, set()))

    def finish(self) -> None:
        if self.wants_marks:
            raise StopLaunch


class StepRecorder(StepCounter):
    """`steps` starts at the step `first` of the block. `cells` has the addresses that are known of each array."""

    def __init__(self, grid: Grid, block: int, counter: StepCounter) -> None:
        super().__init__(grid, block, (), False)
        self.grid, self.block, self.counter = grid, block, counter
        self.first, self._end = counter.window().start, counter.window().stop
        self.steps: list[Step] = []
        self.cells: dict[str, Indices] = {}
        self._states, self._lines = np.zeros(grid.block_size, np.int8), np.zeros(grid.block_size, np.int32)
        self._history: dict[tuple[Any, int], list[Write]] = defaultdict(list)
        self._known: dict[Any, Indices] = {}
        self._allocations: dict[str, Any] = {}

    def start(self, threads: Threads) -> None:
        super().start(threads)
        for name, (place, touched) in self.counter.touched.items():
            memory = next((each for each in self.memories if each.name == place.memory.name), place.memory)
            if name in self.cells or (memory.pitch and not self.wants_marks):
                continue
            more = (
                [] if memory.dtype.fields or memory.space == "local" else self._worth_showing(memory, touched)
            )
            self.cells[name] = cells = np.array(sorted({*touched, *more}), np.int64)
            self._allocations[name] = allocation = memory.allocation
            self._known[allocation] = np.union1d(cells, self._known.get(allocation, cells))
            if not memory.pitch:
                values = allocation.at_each_byte(place.site.dtype if memory.dtype.fields else memory.dtype)
                for address in cells[cells < len(values)].tolist():
                    if allocation.written is None or allocation.written[address]:
                        self._history[allocation, address] = [Write(-1, values[address].item())]

    def _worth_showing(self, memory: Any, touched: set[int]) -> list[int]:
        """Return all of a small array, and the end of one that the block only overruns."""
        size, own = np.prod(memory.shape, dtype=int), self.batch.numbers == self.numbers[0]
        flat = np.arange(size if size <= SMALL_ARRAY else 0) if touched else np.arange(max(0, size - 8), size)
        if not len(flat) or not memory.shape:
            return []
        start = int(memory.starts[own][0]) if memory.pitch else memory.start
        return list((start + np.dot(memory.strides, np.unravel_index(flat, memory.shape))).tolist())

    def latest(self, array: str, address: int, step: int) -> Write | None:
        """Return the last write to an element, up to the end of one of `steps`."""
        writes = self._history.get((self._allocations[array], address), [])
        place = bisect_right(writes, self.first + step, key=attrgetter("step"))
        return writes[place - 1] if place else None

    def begin(self, location: Location, slots: Indices) -> None:
        self._states, self._lines = self._states.copy(), self._lines.copy()
        self._states[slots], self._lines[slots] = READY, location.line
        if self.count > self.first:
            self.steps.append(Step(location, slots, self.scopes, self._states, self._lines))

    def variable(self, variable: Variable, active: Indices, operands: tuple[Numbers, ...]) -> None:
        super().variable(variable, active, operands)
        if self.steps:
            self.steps[-1].scopes = self.scopes

    def arrive(self, site: Site, active: Indices) -> None:
        super().arrive(site, active)
        self._states[slots := self.among(active)[1]] = WAITING
        if self.steps and len(slots):
            self.steps[-1].waits = site.kind

    def synchronize(self, scope: str, active: Indices, groups: Indices) -> None:
        self._states = self._states.copy()  # The step that came to the barrier still shows them waiting.
        self._states[self.among(active)[1]] = READY

    def exit(self, active: Indices) -> None:
        self._states[self.among(active)[1]] = RETURNED

    def bad_index(self, bad_index: BadIndex) -> None:
        if self.steps and len(slots := self.among(bad_index.active)[1]) and bad_index.is_outside:
            self.steps[-1].touches.append(Touch(bad_index.site.kind, bad_index.memory.name, slots, None))

    def access(self, access: Access) -> None:
        place, active, addresses, values = access
        positions, slots = self.among(active)
        self._touches += len(slots) > 0
        if self.steps and len(slots):
            self.steps[-1].touches.append(Touch(place.site.kind, place.name, slots, addresses[positions]))
        known = self._known.get(allocation := place.memory.allocation, ())
        if place.site.kind == "read" or not len(known) or (place.memory.pitch and not self.wants_marks):
            return
        chosen = np.flatnonzero(known[np.searchsorted(known, addresses) % len(known)] == addresses)
        if self.batch.ranks is not None:  # Where threads collide, the last one wins.
            chosen = chosen[self.batch.ranks[active[chosen]].argsort()]
        columns = np.broadcast_to(values, len(active))[chosen], self.batch.numbers[active[chosen]]
        winners = dict(
            zip(
                addresses[chosen].tolist(),
                zip(*(each.tolist() for each in columns), strict=True),
                strict=True,
            )
        )
        for address, (value, thread) in winners.items():
            writes = self._history[allocation, address]
            if writes and (self.count <= self.first or writes[-1].step == self.count - 1):
                writes.pop()
            writes.append(Write(self.count - 1, value, thread, place.site.location))
