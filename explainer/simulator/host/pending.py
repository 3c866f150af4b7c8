"""The queued work that may still be using one allocation, and what the host sees of that work.

NumPy cannot tell us about every access by the host, so races with the host are found from the bytes themselves:

- What queued work writes to host memory is *held back* until the host has waited for that work. A read that comes too
  early sees the old values, as it may on a GPU. Later queued work does see the new values.
- The bytes that queued work uses are remembered. If they have changed by the time of the wait, the host changed them.

Each step costs time in proportion to the bytes that the work touches, and not to the size of the allocation.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.base.locations import Location
from explainer.simulator.checks.footprint import Spans, first_shared, merged
from explainer.simulator.host.timeline import StreamState

NO_SPANS = np.empty((0, 2), np.int64)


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
    array: ArrayOutline
    stream: StreamState
    number: int
    has_raced_with: set[Location] = field(default_factory=set)
    is_reported: bool = False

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
        for old in self.uses:
            is_alike = old.stream is new.stream and (old.location, old.kind) == (new.location, new.kind)
            if is_alike and (old.number > old.stream.observed or np.array_equal(old.spans, new.spans)):
                old.number, old.spans = new.number, merged(np.concatenate([old.spans, new.spans]))
                old.has_raced_with.clear()
                return
        self.uses.append(new)

    def remember(self, spans: Spans, host: NDArray[np.uint8]) -> None:
        """Remember what the host has in some bytes that new work will use, unless earlier work already uses them."""
        new = _index(_without(spans, self.uses))
        self._seen_by_host[new] = host[new]

    def reveal(self, spans: Spans, host: NDArray[np.uint8]) -> None:
        """Put held-back bytes in the host's memory for a moment, so that new work can run on them."""
        index = _index(spans)
        host[index] = self._seen_by_gpu[index]

    def held_back(self, low: int, high: int) -> Spans:
        """Return the spans between two offsets that unfinished work has written."""
        parts = [_clipped(use.spans, low, high) for use in self.uses if use.kind != "read"]
        return merged(np.concatenate([NO_SPANS, *parts]))

    def hold_back(self, spans: Spans, host: NDArray[np.uint8]) -> None:
        """Take the results of queued work out of the host's memory, and put back what the host had there."""
        index = _index(spans)
        self._seen_by_gpu[index] = host[index]
        host[index] = self._seen_by_host[index]

    def changes(self, spans: Spans, host: NDArray[np.uint8]) -> Iterator[tuple[Use, int]]:
        """Yield each use that the host has changed some of these bytes under, with the offset of the first one."""
        index = _index(spans)
        is_changed = host[index] != self._seen_by_host[index]
        if is_changed.any():
            self._seen_by_host[index] = host[index]
            offsets = (
                np.flatnonzero(is_changed) + index.start if isinstance(index, slice) else index[is_changed]
            )
            changed = merged(offsets[:, None] + [0, 1])
            for use in self.uses:
                if (offset := first_shared(changed, use.spans)) is not None:
                    yield use, offset

    def remove_finished(self, host: NDArray[np.uint8] | None) -> None:
        """Forget the work that the host has waited for, and give the host its results."""
        finished = [use for use in self.uses if use.has_finished]
        self.uses = [use for use in self.uses if not use.has_finished]
        writers = [use for use in self.uses if use.kind != "read"]
        for use in finished:
            if host is not None and use.kind != "read":
                index = _index(_without(use.spans, writers))
                host[index] = self._seen_by_host[index] = self._seen_by_gpu[index]


def _index(spans: Spans) -> Any:
    """Return an index that picks the bytes of some spans."""
    if len(spans) == 1:
        return slice(*spans[0].tolist())
    lengths = spans[:, 1] - spans[:, 0]
    return np.arange(lengths.sum()) + np.repeat(spans[:, 1] - lengths.cumsum(), lengths)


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
