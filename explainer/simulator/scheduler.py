"""Run one block: each thread is a greenlet that runs until it must wait for others."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from math import prod
from operator import attrgetter
from random import Random
from traceback import walk_stack
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
from greenlet import getcurrent, greenlet

from explainer.base.report import InputError
from explainer.simulator.memory import Recorder
from explainer.simulator.trace import WARP, Access, Index, Site, Thread, instruction

Combine: TypeAlias = Callable[[dict[Thread, "Wait"]], dict[Thread, Any]]
"""From the threads that met to what the call returns to each."""


class Stop(BaseException):
    """Ends the launch early, after a finding. No `except Exception` in a kernel can catch it."""


@dataclass(slots=True)
class Dim3:
    """`threadIdx`, `blockIdx`, `blockDim` or `gridDim`."""

    x: int = 1
    y: int = 1
    z: int = 1


@dataclass(slots=True)
class Wait:
    """A thread at a barrier or a warp operation. Threads with one `meeting` wait for each other."""

    meeting: Hashable
    mask: int | None
    value: Any
    combine: Combine
    access: Access


class Scheduler:
    """The state of one launch's threads."""

    def __init__(self, recorder: Recorder, grid: tuple[int, ...], block: tuple[int, ...], seed: int | None):
        self.recorder, self._grid, self._block = recorder, grid, block
        self.grid_dim, self.block_dim = Dim3(*grid), Dim3(*block)
        self.block_index, self.thread_index = Dim3(), Dim3()
        self._random = None if seed is None else Random(seed)
        self._coordinates = [_coordinates(number, block) for number in range(prod(block))]
        self._places: dict[tuple[int, ...], tuple[Site, Hashable]] = {}
        self._main = getcurrent()
        self.kernel_files: set[str] = set()

    def block_order(self) -> list[int]:
        """Return the numbers of the blocks, in the order in which to run them."""
        return self._shuffled(list(range(prod(self._grid))))

    def run_block(self, number: int, kernel: Callable[..., Any], arguments: list[Any]) -> None:
        """Run every thread of one block to its end."""
        at = self.block_index.x, self.block_index.y, self.block_index.z = _coordinates(number, self._grid)
        block = _shown(at, self._grid)
        threads = [Thread(block, _shown(at, self._block), n) for n, at in enumerate(self._coordinates)]
        body = partial(self._run_thread, kernel, arguments)
        fibers = [greenlet(body) for _ in threads]
        ready: dict[Thread, Any] = dict.fromkeys(threads)
        waiting: dict[Thread, Wait] = {}
        index = self.thread_index
        try:
            while ready:
                for thread in self._shuffled(sorted(ready, key=attrgetter("number"))):
                    self.recorder.thread = thread
                    index.x, index.y, index.z = self._coordinates[thread.number]
                    if wait := fibers[thread.number].switch(ready[thread]):
                        waiting[thread] = wait
                ready = self._release(waiting, threads) if waiting else {}
        finally:
            for fiber in fibers:
                if fiber:
                    fiber.throw()  # A suspended greenlet is never collected.
            self.recorder.barrier()

    def wait(self, frame: FrameType, name: str, mask: int | None, value: Any, combine: Combine) -> Any:
        """Suspend this thread until its block meets, or with a `mask` those lanes of its warp."""
        # One line of a device function, reached from two branches, is two barriers.
        path, caller = [], frame
        while caller.f_back:
            path.append(id(caller.f_code) + caller.f_lasti)
            caller = caller.f_back
        site, meeting = self._places.get(tuple(path)) or self._new_place(tuple(path), frame, mask)
        thread = self.recorder.thread
        access = site, thread, thread.tick, None, None
        self.recorder.trace.record(access)
        if mask is not None:
            meeting = name, thread.number // WARP, mask
        return self._main.switch(Wait(meeting, mask, value, combine, access))

    def _new_place(self, path: tuple[int, ...], frame: FrameType, mask: int | None) -> tuple[Site, Hashable]:
        meeting = frozenset(
            (depth, instruction(caller))
            for depth, (caller, _) in enumerate(walk_stack(frame))
            if caller.f_back
        )
        self._places[path] = Site.at(frame, "barrier" if mask is None else "warp"), meeting
        return self._places[path]

    def here(self, frame: FrameType) -> Access:
        """Return the running thread at `frame`, for a finding that is about no array."""
        return Site.at(frame, "step"), self.recorder.thread, 0, None, None

    def _run_thread(self, kernel: Callable[..., Any], arguments: list[Any], _sent: None) -> None:
        try:
            with np.errstate(all="ignore"):  # A GPU makes infinities and wraps without a word.
                returned = kernel(*arguments)
            if returned is not None:
                raise InputError("a kernel cannot return a value; it writes its results to an array")
        except Exception as error:
            site, traceback = None, error.__traceback__
            while traceback:
                code = traceback.tb_frame.f_code
                if code.co_filename in self.kernel_files:
                    site = Site("step", code.co_filename, code.co_name, traceback.tb_lineno)
                traceback = traceback.tb_next
            if site is None:
                raise
            if isinstance(error, InputError):
                raise InputError(f"{error} (line {site.line} of {site.function})") from None
            access = site, self.recorder.thread, 0, None, None
            self.recorder.findings.add("kernel-error", access, f"{type(error).__name__}: {error}")
            raise Stop from None

    def _release(self, waiting: dict[Thread, Wait], threads: list[Thread]) -> dict[Thread, Any]:
        """Return the threads that can go on. Where none can, report it and let some go all the same."""
        meetings: dict[Hashable, dict[Thread, Wait]] = defaultdict(dict)
        for thread, wait in waiting.items():
            meetings[wait.meeting][thread] = wait
        groups = list(meetings.values())
        complete = [group for group in groups if not _absent(group, threads)]
        if not complete:
            # A stuck warp operation holds up the block's barrier too, so it is the cause.
            complete = [group for group in groups if _first(group).mask is not None] or groups
            self._report_divergence(complete[0], waiting, threads)
        ready: dict[Thread, Any] = {}
        for group in complete:
            ready |= _first(group).combine(group)
        for thread in ready:
            del waiting[thread]
        if _first(complete[0]).mask is None:
            self.recorder.barrier()
        return ready

    def _report_divergence(
        self, group: dict[Thread, Wait], waiting: dict[Thread, Wait], threads: list[Thread]
    ) -> None:
        absent = _absent(group, threads)
        wait = _first(group)
        whom = "its whole block" if wait.mask is None else f"the lanes in mask {wait.mask:#010x}"
        if absent[0] in waiting:
            detail = f"the first waits for {whom}, and the second is waiting elsewhere"
            self.recorder.findings.add("divergent-barrier", wait.access, detail, waiting[absent[0]].access)
        else:
            detail = f"it waits for {whom}, but thread {absent[0].index} has returned"
            self.recorder.findings.add("divergent-barrier", wait.access, detail)

    def _shuffled(self, values: list[Any]) -> list[Any]:
        if self._random:
            self._random.shuffle(values)
        return values


def _first(group: dict[Thread, Wait]) -> Wait:
    return next(iter(group.values()))


def _absent(group: dict[Thread, Wait], threads: list[Thread]) -> list[Thread]:
    """Return the threads that a group is still waiting for."""
    if len(group) == len(threads):
        return []
    if (mask := _first(group).mask) is not None:
        warp_start = next(iter(group)).number // WARP * WARP
        threads = [t for t in threads[warp_start : warp_start + WARP] if mask >> t.number % WARP & 1]
    return [thread for thread in threads if thread not in group]


def _coordinates(number: int, shape: tuple[int, ...]) -> tuple[int, int, int]:
    width, height, *_ = *shape, 1
    return number % width, number // width % height, number // (width * height)


def _shown(coordinates: tuple[int, int, int], shape: tuple[int, ...]) -> Index:
    return coordinates[0] if len(shape) == 1 else coordinates[: len(shape)]
