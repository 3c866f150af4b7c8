"""Replay one block of a launch step by step, for the kernel explorer. A *step* is some threads running one line.

A block may take millions of steps, so its launch is run twice. First a `StepCounter` chooses the steps to keep, and
finds the elements that the block accesses. Then a `StepRecorder` keeps those steps, and every write to those elements.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.checks.variables import Assignment, Follower, Scopes, assignments_at
from explainer.simulator.engine.events import Access, AccessPoint, BadIndex, Indices, StopLaunch, Threads
from explainer.simulator.engine.memory import Allocation, Memory
from explainer.simulator.frontend.ir import Numbers, Site, Variable
from explainer.simulator.host.report import Launch

# The limits on the number of steps that are kept, and on that number times the threads of the block.
MAX_STEPS, MAX_THREAD_STEPS = 5000, 1_000_000
# A loop on a single line starts a new step after this many accesses.
MAX_STEP_ACCESSES = 16
# An array with up to SMALL_ARRAY elements is kept whole. One that the block only overruns keeps its LAST_ELEMENTS.
SMALL_ARRAY, LAST_ELEMENTS = 64, 8
# A poison value is NaN or is far larger than this, and so is nearly everything that is computed from one.
SMALLEST_POISON = 1 << 24
READY, WAITING, RETURNED = range(3)


class BlockAccess(NamedTuple):
    """An access by some threads of the block. It has no addresses if it is out of bounds."""

    kind: str
    array: str
    slots: Indices
    addresses: Any


class Write(NamedTuple):
    """A value that was stored in an element. The value from before the launch has no `thread` or `location`."""

    step: int
    value: Any
    thread: int | None = None
    location: Location | None = None
    is_poisoned: bool = False
    """Whether it looks like poison, and its thread had loaded some."""


@dataclass
class LineStep:
    """The threads `slots` ran a line. `scopes`, `states` and `lines` describe every thread of the block after that."""

    location: Location
    slots: Indices
    scopes: Scopes
    states: Any
    lines: Any
    accesses: list[BlockAccess] = field(default_factory=list)
    waits_at: str = ""
    """The kind of barrier or warp operation that the threads reached, if any."""

    def assignments(self, location: Location, thread: int) -> dict[str, Assignment]:
        """Return a thread's latest assignment of each variable, in the call that a location belongs to."""
        return assignments_at(location, self.scopes, thread)


def replay_block(launch: Launch, block: int) -> "StepRecorder":
    """Return the steps of a block, given by its flat number, around its first breakpoint or else its first finding."""
    counter = StepCounter(launch, block)
    launch.recording.rerun([counter])
    recorder = StepRecorder(launch, block, counter)
    launch.recording.rerun([recorder])
    return recorder


def looks_like_poison(values: Any) -> Any:
    """Return whether a number, or each one of an array, could have been computed from a poison value."""
    return np.logical_not(abs(values) < SMALLEST_POISON)


class BlockFollower(Follower):
    """Follows the threads of one block, and counts their steps. It ends the run when `count` reaches `limit`."""

    def __init__(self, launch: Launch, block: int, limit: int | None) -> None:
        self.grid, self.block, self.limit = launch.grid, block, limit
        super().__init__(np.arange(self.grid.block_size) | block << self.grid.shift)
        self.count, self.is_cut = 0, False
        self._location: Location | None = None
        self._is_in_step = np.zeros(self.grid.block_size, bool)
        self._accesses_in_step = 0

    def line(self, location: Location, active: Indices) -> None:
        super().line(location, active)
        slots = self.among(active)[1]
        is_same_step = location == self._location and self._is_in_step[slots].all()
        if not len(slots) or (is_same_step and self._accesses_in_step < MAX_STEP_ACCESSES):
            return
        if self.count == self.limit:
            self.is_cut = True
            raise StopLaunch
        self.count += 1
        self._location, self._accesses_in_step = location, 0
        self._is_in_step[:], self._is_in_step[slots] = False, True
        self.begin_step(location, slots)

    def begin_step(self, location: Location, slots: Indices) -> None:
        """Some threads of the block begin a new step."""

    def arrive(self, site: Site, active: Indices) -> None:
        if len(self.among(active)[1]):
            self._accesses_in_step = MAX_STEP_ACCESSES  # A barrier ends the step.

    def access(self, access: Access) -> None:
        if len(self.among(access.active)[1]):
            self._accesses_in_step += 1

    def finish(self) -> None:
        if self.wants_marks:  # The block was in this batch, so the later batches do not matter.
            raise StopLaunch


class StepCounter(BlockFollower):
    """Chooses the steps to keep: those around the first breakpoint, or else around the first label of a finding."""

    def __init__(self, launch: Launch, block: int) -> None:
        index = launch.grid.indices_of(block << launch.grid.shift)[0]
        self._labels = [
            label for finding in launch.findings for label in finding.labels if label.block == index
        ]
        self._label_slots = [launch.grid.number(0, label.thread or 0) for label in self._labels]
        self._has_breakpoint = launch.recording.first_breakpoint is not None
        self._capacity = min(MAX_STEPS, MAX_THREAD_STEPS // launch.grid.block_size)
        self._centre = 0
        super().__init__(launch, block, None if self._has_breakpoint or self._labels else self._capacity)
        self.label_steps: dict[int, int] = {}
        """The step of each label, by the label's `id()`."""
        self.breakpoints: list[int] = []
        self.points: dict[str, AccessPoint] = {}
        """The first access point of each array that the block uses."""
        self.addresses: dict[str, set[int]] = defaultdict(set)

    def line(self, location: Location, active: Indices) -> None:
        super().line(location, active)
        if not len(self.among(active)[1]):
            return
        for label, slot in zip(self._labels, self._label_slots, strict=True):
            # In this order of threads, a race may send the thread another way. Then its next visit to the line is used.
            is_due = id(label) not in self.label_steps and self.lines_run[slot] >= label.lines_run
            if (
                is_due
                and self._is_in_step[slot]
                and (location.file, location.line) == (label.file, label.line)
            ):
                self.label_steps[id(label)] = self.count - 1
                if label is self._labels[0] and not self._has_breakpoint:
                    self._centre_here()

    def breakpoint(self, active: Indices) -> None:
        if len(self.among(active)[1]) and len(self.breakpoints) < MAX_STEPS:
            self.breakpoints.append(self.count - 1)
            self._centre_here()

    def _centre_here(self) -> None:
        if self.limit is None:
            self._centre = self.count - 1
            self.limit = max(self._capacity, self.count + self._capacity // 2)

    def steps_to_keep(self) -> range:
        first = max(0, min(self._centre - self._capacity // 2, self.count - self._capacity))
        return range(first, min(first + self._capacity, self.count))

    def access(self, access: Access) -> None:
        super().access(access)
        if len(positions := self.among(access.active)[0]):
            self.points.setdefault(access.point.name, access.point)
            self.addresses[access.point.name].update(access.addresses[positions].tolist())

    def bad_index(self, bad_index: BadIndex) -> None:
        memory = bad_index.memory
        if len(self.among(bad_index.active)[0]) and not memory.dtype.fields:
            self.points.setdefault(
                memory.name, AccessPoint(bad_index.site, memory, memory.name, memory.shape)
            )


class StepRecorder(BlockFollower):
    """`steps` starts at the block's step number `first`. `cells` has the addresses that are kept of each array."""

    def __init__(self, launch: Launch, block: int, counter: StepCounter) -> None:
        super().__init__(launch, block, counter.steps_to_keep().stop)
        self.counter, self.first = counter, counter.steps_to_keep().start
        self.steps: list[LineStep] = []
        self.cells: dict[str, Indices] = {}
        self.thread_indices = [self.grid.indices_of(slot)[1] for slot in range(self.grid.block_size)]
        self._indices: dict[tuple[str, int], tuple[int, ...]] = {}
        self._states = np.full(self.grid.block_size, READY, np.int8)
        self._lines = np.zeros(self.grid.block_size, np.int32)
        self._allocations: dict[str, Allocation] = {}
        self._watched: dict[Allocation, Indices] = {}
        self._writes: dict[tuple[Allocation, int], list[Write]] = defaultdict(list)
        self._before_poison: dict[int, tuple[int, Scopes]] = {}
        """For each slot that has loaded a poison value, the step of its first such load and the variables then."""

    def start(self, threads: Threads) -> None:
        super().start(threads)
        memories = {memory.name: memory for memory in reversed(self.memories)}
        for name, point in self.counter.points.items():
            memory = memories.get(point.memory.name, point.memory)
            # Shared and local arrays, which have a pitch, exist only during the block's own batch.
            if name not in self.cells and (self.wants_marks or not memory.pitch):
                self._watch(point, memory)

    def _watch(self, point: AccessPoint, memory: Memory) -> None:
        """Choose the elements to keep of an array, and save their values from before the launch."""
        accessed = self.counter.addresses[point.name]
        cells = np.array(sorted({*accessed, *self._also_shown(memory, bool(accessed))}), np.int64)
        allocation = memory.allocation
        self.cells[point.name], self._allocations[point.name] = cells, allocation
        self._watched[allocation] = np.union1d(cells, self._watched.get(allocation, cells))
        if not memory.pitch:
            values = allocation.at_each_byte(point.site.dtype if memory.dtype.fields else memory.dtype)
            for address in cells[cells < len(values)].tolist():
                if allocation.written is None or allocation.written[address]:
                    self._writes[allocation, address] = [Write(-1, values[address].item())]

    def _also_shown(self, memory: Any, is_accessed: bool) -> list[int]:
        """Return the addresses of all of a small array, or of the end of one that the block only overruns."""
        size = prod(memory.shape)
        if memory.dtype.fields or memory.space == "local" or not (memory.shape and size):
            return []
        if is_accessed and size > SMALL_ARRAY:
            return []
        elements = np.arange(0 if is_accessed else max(0, size - LAST_ELEMENTS), size)
        is_first_thread = self.batch.numbers == self.numbers[0]
        start = memory.starts[is_first_thread][0] if memory.pitch else memory.start
        return list((start + np.dot(memory.strides, np.unravel_index(elements, memory.shape))).tolist())

    def latest(self, array: str, address: int, step: int) -> Write | None:
        """Return the last write to an element up to the end of `steps[step]`, or None if it is uninitialised."""
        writes = self._writes.get((self._allocations[array], address), [])
        position = bisect_right(writes, self.first + step, key=attrgetter("step"))
        return writes[position - 1] if position else None

    def index_of(self, array: str, address: int) -> tuple[int, ...]:
        """Return an element's index. It is remembered, since a tile needs a thousand for each picture."""
        if (array, address) not in self._indices:
            self._indices[array, address] = self.counter.points[array].memory.element(address)[2]
        return self._indices[array, address]

    def is_poisoned(self, step: int, slot: int, name: str, assignment: Assignment) -> bool:
        """Return whether a variable looks like poison, and was assigned after its thread had loaded some."""
        if slot not in self._before_poison:
            return False
        (since, scopes), value = self._before_poison[slot], assignment.value(slot)
        earlier = assignments_at(self.steps[step].location, scopes, slot).get(name)
        is_later = self.first + step >= since and assignment is not earlier
        return is_later and isinstance(value, int | float | complex) and bool(looks_like_poison(value))

    def _note_poison(self, access: Access) -> None:
        """Remember the threads that load an uninitialised element, or one that was computed from poison."""
        positions, slots = self.among(access.active)
        values = np.broadcast_to(access.values, len(access.active))[positions].astype(complex)
        for at in np.flatnonzero(looks_like_poison(values)).tolist():
            writes = self._writes.get((access.point.memory.allocation, int(access.addresses[positions[at]])))
            if not writes or writes[-1].is_poisoned:
                self._before_poison.setdefault(int(slots[at]), (self.count - 1, self.scopes))

    def begin_step(self, location: Location, slots: Indices) -> None:
        self._states, self._lines = self._states.copy(), self._lines.copy()
        self._states[slots], self._lines[slots] = READY, location.line
        if self.count > self.first:
            self.steps.append(LineStep(location, slots, self.scopes, self._states, self._lines))

    def variable(self, variable: Variable, active: Indices, operands: tuple[Numbers, ...]) -> None:
        super().variable(variable, active, operands)
        if self.steps:
            self.steps[-1].scopes = self.scopes

    def arrive(self, site: Site, active: Indices) -> None:
        super().arrive(site, active)
        self._states[slots := self.among(active)[1]] = WAITING
        if self.steps and len(slots):
            self.steps[-1].waits_at = site.kind

    def synchronize(self, scope: str, active: Indices, groups: Indices) -> None:
        self._states = (
            self._states.copy()
        )  # The step that reached the barrier still shows the threads waiting.
        self._states[self.among(active)[1]] = READY

    def exit(self, active: Indices) -> None:
        self._states[slots := self.among(active)[1]] = RETURNED
        if self.steps:  # A barrier that their exit releases is reported first, and has made `_states` a copy.
            shown = self.steps[-1].states
            shown[slots[shown[slots] != WAITING]] = RETURNED

    def bad_index(self, bad_index: BadIndex) -> None:
        slots = self.among(bad_index.active)[1]
        if bad_index.is_outside and bad_index.site.kind != "write":
            for slot in slots.tolist():
                self._before_poison.setdefault(slot, (self.count - 1, self.scopes))
        if self.steps and len(slots) and bad_index.is_outside:
            self.steps[-1].accesses.append(
                BlockAccess(bad_index.site.kind, bad_index.memory.name, slots, None)
            )

    def access(self, access: Access) -> None:
        super().access(access)
        point, active, addresses, values = access
        positions, slots = self.among(active)
        if self.steps and len(slots):
            self.steps[-1].accesses.append(
                BlockAccess(point.site.kind, point.name, slots, addresses[positions])
            )
        if len(slots) and point.site.kind != "write":
            self._note_poison(access)
        watched = self._watched.get(point.memory.allocation, ())
        if point.site.kind == "read" or not len(watched) or (point.memory.pitch and not self.wants_marks):
            return
        chosen = np.flatnonzero(watched[np.searchsorted(watched, addresses) % len(watched)] == addresses)
        if self.batch.ranks is not None:
            chosen = chosen[self.batch.ranks[active[chosen]].argsort()]
        values, threads = np.broadcast_to(values, len(active)), self.batch.numbers[active]
        # If several threads store to one address, the last one wins.
        for address, last in dict(zip(addresses[chosen].tolist(), chosen.tolist(), strict=True)).items():
            writes = self._writes[point.memory.allocation, address]
            # One write is kept for each step, and one for all the steps before `first`.
            if writes and (self.count <= self.first or writes[-1].step == self.count - 1):
                writes.pop()
            value, thread = values[last].item(), int(threads[last])
            has_loaded_poison = thread - (self.block << self.grid.shift) in self._before_poison
            is_poisoned = has_loaded_poison and bool(looks_like_poison(value))
            writes.append(Write(self.count - 1, value, thread, point.site.location, is_poisoned))
