"""The queued work that may still be using one allocation, and what the host sees of that work.

NumPy cannot tell us about every access by the host, so races with the host are found from the bytes themselves:

- What queued work writes to host memory is *held back* until the host has waited for that work. A read that comes too
  early sees the old values, as it may on a GPU. Later queued work does see the new values.
- The bytes that queued work uses are remembered. If they have changed by the time of the wait, the host changed them.

Each step costs time in proportion to the bytes that the work touches, and not to the size of the allocation.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.base.locations import Location
from explainer.simulator.checks.footprint import Spans, first_shared, merged
from explainer.simulator.host.timeline import StreamState

NO_SPANS = np.empty((0, 2), np.int64)
# Spans of this many bytes are quicker to copy one by one than through an index, which takes eight bytes for each byte.
LONG_SPAN = 256


class ArrayOutline(NamedTuple):
    """What a message needs in order to name an element of an array. `start` is the offset of its first element."""

    name: str
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(eq=False)
class Use:
    """Bytes that one piece of queued work reads or writes. `spans` count from the start of the allocation."""

    operation: str
    location: Location
    kind: str
    spans: Spans
    arrays: set[ArrayOutline]
    """The views that the work used. There are several if its line ran in a loop over slices."""
    stream: StreamState
    number: int
    has_raced_with: set[Location] = field(default_factory=set)
    is_reported: bool = False

    def __post_init__(self) -> None:
        self.low, self.high = _bounds(self.spans)

    def absorb(self, later: "Use") -> None:
        """Make this stand for a later use from the same line and stream as well."""
        self.number, self.spans = later.number, merged(np.concatenate([self.spans, later.spans]))
        self.low, self.high = _bounds(self.spans)
        self.arrays |= later.arrays
        self.has_raced_with.clear()

    def array_at(self, offset: int) -> ArrayOutline:
        """Return the view that starts closest before a byte, so that a message can name the element."""
        return min(self.arrays, key=lambda array: (array.start > offset, abs(offset - array.start), array))

    @property
    def has_finished(self) -> bool:
        return self.number <= self.stream.finished


class PendingUses:
    """The unfinished uses of one allocation. The methods that take `host`, its bytes, apply only to host memory."""

    def __init__(self, host_size: int) -> None:
        self.uses: list[Use] = []
        # The pages of these two that are never touched take no memory.
        self._seen_by_host = np.empty(host_size, np.uint8)
        self._seen_by_gpu = np.empty(host_size, np.uint8)

    def add(self, new: Use) -> None:
        """Add a use. It absorbs an earlier one from its line, unless the host has a way to wait for that one alone."""
        observed = new.stream.observed
        for old in self.uses:
            if old.stream is not new.stream:
                continue
            has_same_bytes = old.low == new.low and np.array_equal(old.spans, new.spans)
            if (old.number > observed or has_same_bytes) and (old.location, old.kind) == (
                new.location,
                new.kind,
            ):
                old.absorb(new)
                return
        self.uses.append(new)

    def near(self, spans: Spans) -> list[Use]:
        """Return the uses that may share a byte with some spans. This quick test saves most of the exact ones."""
        low, high = _bounds(spans)
        return [use for use in self.uses if use.low < high and low < use.high]

    def remember(self, spans: Spans, host: NDArray[np.uint8]) -> None:
        """Remember what the host has in some bytes that new work will use, unless earlier work already uses them."""
        for index in _indices(_without(spans, self.near(spans))):
            self._seen_by_host[index] = host[index]

    def reveal(self, spans: Spans, host: NDArray[np.uint8]) -> None:
        """Put held-back bytes in the host's memory for a moment, so that new work can run on them."""
        for index in _indices(spans):
            host[index] = self._seen_by_gpu[index]

    def held_back(self, low: int, high: int) -> Spans:
        """Return the spans between two offsets that unfinished work has written."""
        uses = self.near(np.array([[low, high]]))
        parts = [_clipped(use.spans, low, high) for use in uses if use.kind != "read"]
        return merged(np.concatenate([NO_SPANS, *parts]))

    def hold_back(self, spans: Spans, host: NDArray[np.uint8]) -> None:
        """Take the results of queued work out of the host's memory, and put back what the host had there."""
        for index in _indices(spans):
            self._seen_by_gpu[index] = host[index]
            host[index] = self._seen_by_host[index]

    def take_changes(self, spans: Spans, host: NDArray[np.uint8]) -> list[tuple[Use, int]]:
        """If the host has changed any of these bytes, return the uses that it disturbed, each with its first byte."""
        if self._first_change(spans, host) is None:
            return []
        offsets = [(use, self._first_change(use.spans, host)) for use in self.near(spans)]
        for index in _indices(spans):
            self._seen_by_host[index] = host[index]
        return [(use, offset) for use, offset in offsets if offset is not None]

    def _first_change(self, spans: Spans, host: NDArray[np.uint8]) -> int | None:
        for index in _indices(spans):
            is_changed = host[index] != self._seen_by_host[index]
            if is_changed.any():
                first = is_changed.argmax()
                return int(index.start + first if isinstance(index, slice) else index[first])
        return None

    def remove_finished(self, host: NDArray[np.uint8] | None) -> None:
        """Forget the work that the host has waited for, and give the host its results."""
        finished = [use for use in self.uses if use.has_finished]
        self.uses = [use for use in self.uses if not use.has_finished]
        for use in finished:
            if host is not None and use.kind != "read":
                later_writers = [other for other in self.near(use.spans) if other.kind != "read"]
                for index in _indices(_without(use.spans, later_writers)):
                    host[index] = self._seen_by_host[index] = self._seen_by_gpu[index]


def _bounds(spans: Spans) -> tuple[int, int]:
    return (int(spans[0, 0]), int(spans[-1, 1])) if len(spans) else (0, 0)


def _indices(spans: Spans) -> list[Any]:
    """Return indices that together pick the bytes of some spans: a slice for each span, or one array for all."""
    lengths = spans[:, 1] - spans[:, 0]
    if len(spans) == 1 or lengths.sum() >= LONG_SPAN * len(spans):
        return [slice(start, end) for start, end in spans.tolist()]
    return [np.arange(lengths.sum()) + np.repeat(spans[:, 1] - lengths.cumsum(), lengths)]


def _clipped(spans: Spans, low: int, high: int) -> Spans:
    first, end = spans[:, 1].searchsorted(low, "right"), spans[:, 0].searchsorted(high)
    return np.clip(spans[first:end], low, high)


def _without(spans: Spans, uses: Iterable[Use]) -> Spans:
    """Return the parts of some spans that none of the uses covers."""
    for use in uses:
        if first_shared(spans, use.spans) is not None:
            others = _clipped(use.spans, spans[0, 0], spans[-1, 1])
            edges = np.union1d(spans, others)
            pieces = np.column_stack([edges[:-1], edges[1:]])
            spans = pieces[_covers(spans, edges[:-1]) & ~_covers(others, edges[:-1])]
    return spans


def _covers(spans: Spans, offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray(spans.ravel().searchsorted(offsets, "right") % 2 == 1)
