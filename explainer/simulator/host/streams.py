"""Streams and events. Work runs at once, but each stream has a clock, which says what a GPU would have waited for.

All work gets a *tick* from one counter. The default stream is the legacy one: its work waits for all earlier work and
holds up all later, so one number, the `barrier`, stands for all that it orders.
"""

import asyncio
import itertools
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from explainer.simulator.host.errors import PartlySimulated

LEGACY_HANDLES, PER_THREAD_HANDLE = (0, 1), 2  # The driver's.


class Clock:
    """The ticks of the latest work on the default stream, of the latest event, and of all that the host knows done."""

    ticks = itertools.count(1)
    barrier = recorded = done = 0


class Moment(NamedTuple):
    """A point in a stream. Before it come all work up to `floor`, and other work up to a tick for each stream."""

    floor: int
    ticks: dict["Stream", int]

    def await_on_host(self) -> None:
        """Let the host know that it has come."""
        Clock.done = max(Clock.done, self.floor)
        for stream, tick in self.ticks.items():
            stream.done = max(stream.done, tick)


class Stream(PartlySimulated):
    """`after` has the work of other streams that it has waited for, and `done` what the host has seen it finish."""

    def __init__(self, handle: int | None = None) -> None:
        self.is_default, self.done = handle in LEGACY_HANDLES, 0
        self.handle = id(self) if handle is None else handle
        self.after: dict[Stream, int] = {}

    def __int__(self) -> int:
        return self.handle

    def __repr__(self) -> str:
        return "<simulated default stream>" if self.is_default else "<simulated stream>"

    def enqueue(self) -> int:
        """Return the tick of new work."""
        tick = next(Clock.ticks)
        if self.is_default:
            Clock.barrier = tick
        return tick

    def follows(self, other: "Stream", tick: int) -> bool:
        """Return whether what it was last given waits for some earlier work."""
        return (
            other is self or tick <= max(Clock.barrier, self.after.get(other, 0)) or other.has_finished(tick)
        )

    def has_finished(self, tick: int) -> bool:
        """Return whether the host has waited for some of its work."""
        return tick <= max(Clock.done, self.done)

    def now(self) -> Moment:
        """Return the point that it has got to."""
        tick = self.enqueue()
        self.after = {
            other: last
            for other, last in self.after.items()
            if last > Clock.barrier and not other.has_finished(last)
        }
        return Moment(Clock.barrier, self.after | {self: tick})

    def synchronize(self) -> None:
        self.now().await_on_host()

    @contextmanager
    def auto_synchronize(self) -> Iterator["Stream"]:
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[..., None], arg: Any = None) -> None:
        self.synchronize()  # What the callback tells the program cannot be seen, so it is taken to have been told.
        callback(self, 0, arg)

    def async_done(self) -> "asyncio.Future[Stream]":
        future: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
        self.add_callback(lambda *_: future.set_result(self))
        return future


class Event(PartlySimulated):
    """It has no time. Until it is recorded, waiting for it waits for nothing."""

    def __init__(self, timing: bool = True) -> None:
        self._moment = Moment(0, {})

    def record(self, stream: Any = 0) -> None:
        self._moment = stream_of(stream).now()
        Clock.recorded = next(Clock.ticks)

    def wait(self, stream: Any = 0) -> None:
        waiting = stream_of(stream)
        waiting.enqueue()
        for other, tick in self._moment.ticks.items():
            waiting.after[other] = max(tick, waiting.after.get(other, 0))

    def synchronize(self) -> None:
        self._moment.await_on_host()

    def query(self) -> bool:
        self.synchronize()  # A program that is told yes may go on.
        return True

    def elapsed_time(self, evtend: "Event") -> float:
        warnings.warn("the device is simulated, so there is no GPU time: elapsed_time is NaN", stacklevel=2)
        return math.nan


DEFAULT = Stream(0)
_OF_THREAD = threading.local()


def stream_of(given: Any) -> Stream:
    """Return the stream that an argument means."""
    if not isinstance(given, Stream) and given not in (0, None):
        raise TypeError(f"expected a stream or 0, not {given!r}")
    return given or DEFAULT


def per_thread_default_stream() -> Stream:
    """Return this thread's own stream."""
    return vars(_OF_THREAD).setdefault("stream", Stream())  # type: ignore[no-any-return]


def external_stream(ptr: int) -> Stream:
    """Return the stream with a handle."""
    if not isinstance(ptr, int):
        raise TypeError("ptr for external stream must be an int")
    if ptr in (*LEGACY_HANDLES, PER_THREAD_HANDLE):
        return DEFAULT if ptr in LEGACY_HANDLES else per_thread_default_stream()
    return _OWN.get(ptr) or _external(ptr)


def _new_stream() -> Stream:
    stream = Stream()
    return _OWN.setdefault(stream.handle, stream)


_external = cache(Stream)
_OWN: WeakValueDictionary[int, Stream] = WeakValueDictionary()

NAMES: dict[str, Any] = {
    "stream": _new_stream,
    "default_stream": lambda: DEFAULT,
    "legacy_default_stream": lambda: DEFAULT,
    "per_thread_default_stream": per_thread_default_stream,
    "external_stream": external_stream,
    "synchronize": lambda: DEFAULT.synchronize(),
    "event": lambda timing=True: Event(),
    "event_elapsed_time": lambda evtstart, evtend: evtstart.elapsed_time(evtend),
}
