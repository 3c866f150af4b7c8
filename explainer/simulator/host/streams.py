"""numba.cuda's streams and events. They are only handles: the current runtime's `Timeline` knows their state."""

import asyncio
import dis
import itertools
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from explainer.simulator.host.callers import frames, is_users
from explainer.simulator.host.errors import INVALID_HANDLE, NOT_READY, CudaAPIError
from explainer.simulator.host.runtime import current
from explainer.simulator.host.timeline import DEFAULT_HANDLE, Moment, has_finished
from explainer.simulator.host.unsupported import PartlySimulated

LEGACY_HANDLE, PER_THREAD_HANDLE = 1, 2  # The driver's special handles.
NEW_HANDLES = itertools.count(0x51_0000_0000, 16)
NOT_GPU_TIME = (
    "the device is simulated, so elapsed_time is the time that the simulation took, and not GPU time"
)


class Stream(PartlySimulated):
    """A queue of work. With no `handle` it is a new one."""

    def __init__(self, handle: int | None = None) -> None:
        self.handle = next(NEW_HANDLES) if handle is None else handle

    def __int__(self) -> int:
        return self.handle

    def __repr__(self) -> str:
        return "<simulated default stream>" if self.handle == DEFAULT_HANDLE else "<simulated stream>"

    def synchronize(self) -> None:
        current().synchronize(self.handle)

    @contextmanager
    def auto_synchronize(self) -> Iterator["Stream"]:
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[..., object], arg: Any = None) -> None:
        """Queue a function, and return at once."""
        with current().cuda_call() as device:
            device.add_callback(self.handle, lambda: callback(self, 0, arg))

    def async_done(self) -> "asyncio.Future[Stream]":
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Stream] = loop.create_future()

        def resolve() -> None:
            if not future.done():
                future.set_result(self)

        self.add_callback(lambda *_: loop.call_soon_threadsafe(resolve))
        return future


class Event(PartlySimulated):
    """A point in a stream. Until it is recorded, waiting for it waits for nothing."""

    def __init__(self, timing: bool = True) -> None:
        self._has_timing = timing
        self._moment: Moment = {}
        self._nanoseconds: int | None = None
        self._was_queried = False

    def record(self, stream: Any = 0) -> None:
        with current().cuda_call() as device:
            self._moment = device.timeline.record(handle_of(stream))
        self._nanoseconds, self._was_queried = time.perf_counter_ns(), False

    def wait(self, stream: Any = 0) -> None:
        with current().cuda_call() as device:
            device.timeline.make_wait(handle_of(stream), self._moment)

    def synchronize(self) -> None:
        with current().cuda_call() as device:
            device.wait(self._moment)

    def query(self) -> bool:
        """Answer False the first time, as a GPU may. A program that asks again and uses the answer has waited."""
        if has_finished(self._moment) or (self._was_queried and not answer_is_ignored()):
            self.synchronize()
            return True
        self._was_queried = True
        return False

    def elapsed_time(self, evtend: "Event") -> float:
        """Return the milliseconds that the simulation took between two events. It fails where the driver fails."""
        for event in (self, evtend):
            if event._nanoseconds is None or not event._has_timing:
                why = "has not been recorded" if event._has_timing else "was made with timing=False"
                raise CudaAPIError(
                    INVALID_HANDLE, f"CUDA_ERROR_INVALID_HANDLE: an event {why}, so it has no time"
                )
            if not has_finished(event._moment):
                why = "an event may not have happened yet. Call its synchronize() before elapsed_time"
                raise CudaAPIError(NOT_READY, f"CUDA_ERROR_NOT_READY: {why}")
        wrappers = sum(1 for _ in itertools.takewhile(lambda frame: not is_users(frame), frames()))
        warnings.warn(NOT_GPU_TIME, stacklevel=2 + wrappers)
        return ((evtend._nanoseconds or 0) - (self._nanoseconds or 0)) / 1e6


def answer_is_ignored() -> bool:
    """Return whether the program's call of `query` is a statement by itself, so that its result is thrown away."""
    frame = next(frame for frame in frames() if frame.f_code.co_name != "query")
    following = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    return next(following).opname == "POP_TOP"


def handle_of(stream: Any) -> int:
    """Return the handle of the stream that an argument means."""
    if isinstance(stream, Stream):
        return stream.handle
    if stream not in (0, None):
        raise TypeError(f"expected a stream or 0, not {stream!r}")
    return DEFAULT_HANDLE


def new_stream(is_blocking: bool = True) -> Stream:
    """Return a new stream. One that is not blocking does not synchronise with the default stream."""
    stream = Stream()
    with current().cuda_call() as device:
        if not is_blocking:
            device.timeline.non_blocking.add(stream.handle)
    return stream


def external_stream(ptr: int) -> Stream:
    """Return the stream with some handle."""
    if not isinstance(ptr, int):
        raise TypeError("ptr for external stream must be an int")
    special = {LEGACY_HANDLE: DEFAULT_HANDLE, PER_THREAD_HANDLE: threading.get_ident()}
    return Stream(special.get(ptr, ptr))


NAMES: dict[str, Any] = {
    "stream": lambda: new_stream(),
    "default_stream": lambda: Stream(DEFAULT_HANDLE),
    "legacy_default_stream": lambda: Stream(DEFAULT_HANDLE),
    "per_thread_default_stream": lambda: external_stream(PER_THREAD_HANDLE),
    "external_stream": external_stream,
    "synchronize": lambda: current().synchronize(),
    "event": lambda timing=True: Event(timing),
    "event_elapsed_time": lambda evtstart, evtend: evtstart.elapsed_time(evtend),
}
