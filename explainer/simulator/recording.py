"""Run a kernel with a list of plugins, and keep what is needed to run it again.

A launch is deterministic, so nothing has to be logged while it runs. To look inside it later, its recording runs it
again on a copy of its arrays as they were. That is how findings get their variables, and how the debugger works.
"""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary, ref

import numpy as np
from numpy.typing import NDArray

from explainer.base.report import InputError
from explainer.base.simulator_options import STEP_LIMIT
from explainer.simulator.engine.batch import Run
from explainer.simulator.engine.events import Grid, Plugin
from explainer.simulator.engine.execute import Grouping, execute
from explainer.simulator.engine.memory import Allocation, Memory, Snapshot
from explainer.simulator.engine.progress import Limit
from explainer.simulator.frontend.ir import Program
from explainer.simulator.settings import Settings

# The limit for all the recordings that a program still refers to.
MAX_KEPT_BYTES = 256 << 20
# A launch with no finding is kept only if it is this small, so that copying costs it just a few percent.
FREE_BYTES, BYTES_PER_ACCESS = 256 << 10, 32

DID_NOT_RUN = "this kernel did not run, so there is nothing to replay"
TOO_OLD = "this launch is too old to replay: its saved arrays were dropped to make room for later ones. Launch it again"
TOO_LARGE = (
    f"this launch is too large to replay: its arrays take over {MAX_KEPT_BYTES >> 20} MB. Use smaller ones"
)
NOT_KEPT = (
    "this launch is too large to replay: it touches little of its arrays, so they were not saved. "
    "Put breakpoint() in the kernel, and launch it again"
)


class KernelCall(NamedTuple):
    """Everything that decides how a launch runs, except for its arrays. With no `grouping`, it runs in lockstep."""

    program: Program
    grid: Grid
    scalars: list[Any]
    settings: Settings
    grouping: Grouping | None = None

    def run(self, memories: list[Memory], plugins: Sequence[Plugin]) -> tuple[Run, bool]:
        """Run the kernel on some arrays, which it changes. Return the run, and whether every thread finished."""
        seed, step_limit = self.settings.seed, self.settings.step_limit
        random = None if seed is None else np.random.default_rng(seed)
        limit = Limit(step_limit, step_limit < STEP_LIMIT)
        run = Run(self.grid, list(memories), self.scalars, plugins, limit, random)
        try:
            return run, execute(self.program, run, self.grouping)
        finally:
            for memory in run.memories[len(memories) :]:  # The local arrays of recursive calls.
                memory.forget()


class Recording:
    """A launch's call, and its arrays as they were before it ran. It must be made before the launch runs.

    At first it refers to the program's own arrays, and saves each page before the kernel changes it. Then either
    `keep` makes it a copy that stands alone, or `discard` releases the arrays.
    """

    def __init__(self, call: KernelCall | None = None, memories: list[Memory] | None = None) -> None:
        self.call = call
        self.first_breakpoint: int | None = None
        """The number of the first thread that passed a `breakpoint()`."""
        self.why_unavailable = "" if call else DID_NOT_RUN
        self._memories = memories or []
        allocations = {memory.allocation for memory in self._memories if memory.space == "global"}
        self._snapshots = [Snapshot(allocation) for allocation in allocations if allocation.may_change]

    @classmethod
    def unavailable(cls, reason: str) -> "Recording":
        """Return a recording that can only say why it cannot be run."""
        recording = cls()
        recording.discard(reason)
        return recording

    def __reduce__(self) -> Any:
        return Recording.unavailable, ("a copy of a report, or one from a child process, cannot be replayed",)

    def rerun(self, plugins: Sequence[Plugin], call: KernelCall | None = None) -> tuple[Run, bool]:
        """Run the launch again, or a variant `call` of it, on a copy of the saved arrays."""
        memories, call = self._memories, call or self.call
        if self.why_unavailable or call is None:
            raise InputError(self.why_unavailable)
        return call.run(_copy(memories, self._snapshots), plugins)

    def snapshots_by_name(self) -> dict[str, Snapshot]:
        """Return the snapshot of each array that the kernel may change."""
        snapshot_of = {snapshot.allocation: snapshot for snapshot in self._snapshots}
        changing = [memory for memory in self._memories if memory.allocation in snapshot_of]
        return {memory.name: snapshot_of[memory.allocation] for memory in changing}

    def undo(self) -> None:
        """Put the program's arrays back as they were before the launch."""
        for snapshot in self._snapshots:
            snapshot.restore()

    def keep(self, accesses: int, is_needed: bool) -> None:
        """Copy the arrays, if that `is_needed` or is cheap compared with the launch's `accesses`."""
        allocations = {memory.allocation for memory in self._memories if not memory.pitch}
        size = sum(len(allocation.data) for allocation in allocations)
        if size > MAX_KEPT_BYTES:
            self.discard(TOO_LARGE)
        elif is_needed or size <= FREE_BYTES + BYTES_PER_ACCESS * accesses:
            self._memories, self._snapshots = _copy(self._memories, self._snapshots, copies_inputs=True), []
            _BUDGET.add(self, size)
        else:
            self.discard(NOT_KEPT)

    def discard(self, reason: str) -> None:
        """Release the arrays. From now on, `rerun` raises an InputError with this reason."""
        self.why_unavailable, self._memories, self._snapshots = reason, [], []


def _copy(memories: list[Memory], snapshots: Sequence[Snapshot], copies_inputs: bool = False) -> list[Memory]:
    """Return memories that a kernel can change freely, as they were when the snapshots began.

    Arrays that the kernel only reads are shared with the originals, unless `copies_inputs` is set.
    """
    snapshot_of = {snapshot.allocation: snapshot for snapshot in snapshots}
    private = {memory.allocation for memory in memories if memory.pitch}
    copies = {}
    for old in dict.fromkeys(memory.allocation for memory in memories):
        data, written = old.data, old.written
        if old in private:  # Shared and local arrays get new bytes for each batch anyway.
            data, written = np.empty(0, np.uint8), None
        elif old.may_change:
            data, written = data.copy(), None if written is None else written.copy()
            if old in snapshot_of:
                snapshot_of[old].restore([data] if written is None else [data, written])
        elif copies_inputs:
            data = _BUDGET.copy_input(data)
            written = None if written is None or written.all() else _BUDGET.copy_input(written)
        copies[old] = Allocation(data, written, old.cell, old.may_change)
    return [replace(memory, allocation=copies[memory.allocation], starts=None) for memory in memories]


class _MemoryBudget:
    """Keeps the recordings of the process within MAX_KEPT_BYTES, by discarding the oldest."""

    def __init__(self) -> None:
        self._recordings: deque[tuple[ref[Recording], int]] = deque()
        self._inputs: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._size = 0
        self._lock = threading.Lock()

    def copy_input(self, data: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return a copy of bytes that a kernel only reads. Launches that read the same bytes share one copy."""
        copy = self._inputs.get(len(data))
        if copy is None or not np.array_equal(copy, data):
            copy = self._inputs[len(data)] = data.copy()
        return copy

    def add(self, recording: Recording, size: int) -> None:
        with self._lock:
            self._recordings.append((ref(recording), size))
            self._size += size
            if self._size > MAX_KEPT_BYTES or len(self._recordings) % 64 == 0:
                # A recording that the program no longer refers to takes no room.
                self._recordings = deque((weak, size) for weak, size in self._recordings if weak())
                self._size = sum(size for _, size in self._recordings)
            while self._size > MAX_KEPT_BYTES:
                reference, size = self._recordings.popleft()
                self._size -= size
                if oldest := reference():
                    oldest.discard(TOO_OLD)


_BUDGET = _MemoryBudget()
