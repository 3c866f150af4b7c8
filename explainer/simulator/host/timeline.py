"""Keep track of which queued work waits for which, and of which work the host has waited for.

The simulator runs all work at once, in the order in which it is queued. A GPU promises much less, and this file knows
what it does promise. The work on each stream is numbered from 1. A `Moment` holds one such number for each stream, and
stands for all the work up to those numbers. This is known as a vector clock.

The default stream is CUDA's legacy one: its work waits for all earlier work, and all later work waits for it. That does
not apply to *non-blocking* streams, such as those that PyTorch makes.
"""

from dataclasses import dataclass, field
from typing import TypeAlias

DEFAULT_HANDLE = 0


@dataclass(eq=False)
class StreamState:
    """How far one stream has got."""

    handle: int
    queued: int = 0
    finished: int = 0
    """The host has waited for the work up to this number."""
    observed: int = 0
    """The latest work that an event or another stream refers to, and so that the host can wait for by itself."""
    waits_for: "Moment" = field(default_factory=dict)


Moment: TypeAlias = dict[StreamState, int]


def has_finished(moment: Moment) -> bool:
    """Return whether the host has waited for all the work up to a moment."""
    return all(number <= stream.finished for stream, number in moment.items())


class Timeline:
    """The streams of one device, each known by its handle."""

    def __init__(self) -> None:
        self.non_blocking: set[int] = set()
        self._streams: dict[int, StreamState] = {}
        self._ahead_of_default: set[StreamState] = set()

    def state(self, handle: int) -> StreamState:
        if handle not in self._streams:
            self._streams[handle] = StreamState(handle)
        return self._streams[handle]

    def now(self, handle: int) -> Moment:
        """Return all the unfinished work that new work on a stream would wait for."""
        stream = self.state(handle)
        if handle == DEFAULT_HANDLE:
            while self._ahead_of_default:
                _join(stream, _observe(self._ahead_of_default.pop()))
        elif handle not in self.non_blocking:
            _join(stream, _observe(self.state(DEFAULT_HANDLE)))
        return _unfinished(stream)

    def everything(self) -> Moment:
        """Return all the work that has been queued on any stream."""
        return {stream: stream.queued for stream in self._streams.values()}

    def enqueue(self, handle: int) -> Moment:
        """Add a piece of work to a stream, and return the moment at which it ends."""
        stream, moment = self.state(handle), self.now(handle)
        stream.queued += 1
        self._mark_ahead(stream)
        return moment | {stream: stream.queued}

    def record(self, handle: int) -> Moment:
        """Return the moment that an event stands for, if it is recorded on a stream now."""
        self.now(handle)
        return _observe(self.state(handle))

    def make_wait(self, handle: int, moment: Moment) -> None:
        """Make all later work on a stream wait for a moment."""
        self.now(handle)
        _join(self.state(handle), moment)
        self._mark_ahead(self.state(handle))

    def finish(self, moment: Moment) -> None:
        """Mark all work up to a moment as synchronised with the host, and forget the streams that are now idle."""
        for stream, number in moment.items():
            stream.finished = max(stream.finished, number)
        self._streams = {handle: stream for handle, stream in self._streams.items() if _unfinished(stream)}
        self._ahead_of_default.intersection_update(self._streams.values())

    def comes_before_all_later_work(self, stream: StreamState, number: int) -> bool:
        """Return whether some work is certain to end before any work that is queued from now on."""
        if self.non_blocking:
            return False
        return stream.handle == DEFAULT_HANDLE or number <= self.state(DEFAULT_HANDLE).waits_for.get(
            stream, 0
        )

    def _mark_ahead(self, stream: StreamState) -> None:
        if stream.handle != DEFAULT_HANDLE and stream.handle not in self.non_blocking:
            self._ahead_of_default.add(stream)


def _unfinished(stream: StreamState) -> Moment:
    moment = stream.waits_for | {stream: stream.queued}
    return {other: number for other, number in moment.items() if number > other.finished}


def _observe(stream: StreamState) -> Moment:
    stream.observed = stream.queued
    return _unfinished(stream)


def _join(stream: StreamState, moment: Moment) -> None:
    stream.waits_for = _unfinished(stream)
    for other, number in moment.items():
        stream.waits_for[other] = max(number, stream.waits_for.get(other, 0))
