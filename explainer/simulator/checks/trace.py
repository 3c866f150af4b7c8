"""The trace of a launch: which thread did what, in what order, and on which line.

To keep tracing fast, it is stored as arrays for each instruction. An `Event` is made only when one is asked for.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from explainer.base.locations import Location
from explainer.base.tables import ShownAsTable, Table, counted
from explainer.simulator.engine.events import (
    ONE_THREAD,
    Access,
    AccessPoint,
    Grid,
    Index,
    Indices,
    Plugin,
    Threads,
)
from explainer.simulator.frontend.ir import WARP_SIZE, Numbers, Site
from explainer.simulator.labels import format_element

SHOWN_EVENTS = 12


class Event(NamedTuple):
    """A `read`, `write`, `atomic`, `barrier` or `warp` operation by one thread."""

    kind: str
    block: Index
    thread: Index
    location: Location
    array: str | None = None
    index: Index | None = None  # type: ignore[assignment]
    value: Any = None
    space: str | None = None

    @classmethod
    def at(cls, grid: Grid, site: Site, thread: int) -> "Event":
        """Return the event of a thread, given by its number, at a site that accesses no array."""
        return cls(site.kind, *grid.indices_of(thread), site.location)

    @classmethod
    def of(cls, grid: Grid, point: AccessPoint, thread: int, address: int, value: Any) -> "Event":
        """Return the event of a thread's access to an address."""
        name, _, index = point.memory.element(int(address))
        site, shown = point.site, index[0] if len(index) == 1 else index
        return cls(
            site.kind, *grid.indices_of(thread), site.location, name, shown, value.item(), point.memory.space
        )

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def function(self) -> str:
        return self.location.function

    @property
    def source(self) -> str:
        return self.location.source.strip()

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def element(self) -> str:
        """The element that was accessed, as it would be written: `tile[2, 3]`."""
        return format_element(self.array, self.index) if self.array else ""

    @property
    def who(self) -> str:
        """The thread, in words."""
        return f"block {self.block} thread {self.thread}"


class Request(NamedTuple):
    """One access to a shared array by a warp. `offsets` has the byte offset in the array for each active lane."""

    array: str
    location: Location
    itemsize: int
    offsets: dict[int, int]


class EventGroup(NamedTuple):
    """The events of all the threads that ran one instruction. `source` is an AccessPoint, or a Site for a barrier."""

    source: Any
    threads: Indices
    addresses: Numbers
    values: Numbers

    def part(self, chosen: Any, copy: bool = True) -> "EventGroup":
        """Return some of the events. Without a copy, the arrays of all of them stay in memory."""

        def select(column: Numbers) -> Numbers:
            # A barrier has no addresses or values, and a value that all the threads share is stored once.
            return np.array(column[chosen], copy=copy) if np.ndim(column) else column

        return EventGroup(self.source, select(self.threads), select(self.addresses), select(self.values))

    def event(self, grid: Grid, position: int) -> Event:
        """Return the event of the thread at a position in `threads`."""
        if self.addresses is None:
            return Event.at(grid, self.source, self.threads[position])
        value = self.values[position] if self.values.ndim else self.values
        return Event.of(grid, self.source, self.threads[position], self.addresses[position], value)


class Trace(ShownAsTable, Sequence[Event]):
    """A launch's events in the order in which they ran. Past `limit`, those of its first blocks are kept."""

    def __init__(
        self, limit: int, grid: Grid = ONE_THREAD, groups: Sequence[EventGroup] = (), total: int = 0
    ) -> None:
        self.limit, self._grid, self._groups = limit, grid, groups
        self.total = total
        """The number of events, kept or not."""

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(len(group.threads) for group in self._groups)])

    @cached_property
    def _threads(self) -> Indices:
        return np.concatenate([np.empty(0, np.int64), *(group.threads for group in self._groups)])

    @cached_property
    def _numbers(self) -> dict[tuple[Index, Index], int]:
        return {self._grid.indices_of(number): number for number in np.unique(self._threads).tolist()}

    @property
    def truncated(self) -> bool:
        """Whether the trace was cut. Findings and cost cover the whole launch either way."""
        return self.total > self.limit

    def of_thread(self, block: Index, thread: Index) -> list[Event]:
        """Return one thread's events."""
        positions = np.flatnonzero(self._threads == self._numbers.get((block, thread), -1))
        return [self[position] for position in positions.tolist()]

    def shared_requests(self) -> Iterator[Request]:
        """Yield each access to shared memory by the first warp of the first block."""
        for point, threads, addresses, _ in self._groups:
            in_warp = threads < WARP_SIZE
            if addresses is not None and point.memory.space == "shared" and in_warp.any():
                offsets = dict(zip(threads[in_warp].tolist(), addresses[in_warp].tolist(), strict=True))
                yield Request(point.name, point.site.location, point.site.dtype.itemsize, offsets)

    def arrays(self) -> dict[str, tuple[tuple[int, ...], int]]:
        """Return the shape and element size of each array that has an event."""
        arrays = {}
        for point in dict.fromkeys(group.source for group in self._groups if group.addresses is not None):
            dtype = point.site.dtype if point.memory.dtype.fields else point.memory.dtype
            arrays[point.name] = point.shape, dtype.itemsize
        return arrays

    def threads(self) -> list[tuple[Index, Index]]:
        """Return every (block, thread) that has an event, sorted."""
        return sorted(self._numbers)

    def __len__(self) -> int:
        return min(self.total, self.limit)

    def __iter__(self) -> Iterator[Event]:
        for group in self._groups:
            for position in range(len(group.threads)):
                yield group.event(self._grid, position)

    @overload
    def __getitem__(self, position: int) -> Event: ...
    @overload
    def __getitem__(self, position: slice) -> list[Event]: ...
    def __getitem__(self, position: int | slice) -> Event | list[Event]:
        if isinstance(position, slice):
            return [self[number] for number in range(len(self))[position]]
        position = range(len(self))[position]
        group = int(self._starts.searchsorted(position, "right")) - 1
        return self._groups[group].event(self._grid, position - int(self._starts[group]))

    def __eq__(self, other: object) -> bool:
        # Compare the events' reprs, because a NaN is not equal to itself.
        return isinstance(other, Trace) and list(map(repr, self)) == list(map(repr, other))

    def _table(self) -> Table:
        cut = f", cut at the first {self.limit:,}" if self.truncated else ""
        rows = []
        for event in self[:SHOWN_EVENTS]:
            value = "" if event.value is None else event.value
            rows.append((event.block, event.thread, event.line, event.kind, event.element, value))
        header = "block", "thread", "line", "event", "element", "value"
        more = ["…"] if len(self) > SHOWN_EVENTS else []
        return Table(f"Trace of {counted(self.total, 'event')}{cut}", header, rows, more)


class Tracer(Plugin):
    """Keeps up to `limit` events. The blocks of a batch run together, so it makes room by dropping the later blocks."""

    def __init__(self, grid: Grid, limit: int) -> None:
        self._grid, self._limit = grid, limit
        self._room = limit  # What the finished batches have left of the limit.
        self._groups: list[EventGroup] = []
        self.total = 0

    def trace(self) -> Trace:
        """Return the events that were kept."""
        return Trace(self._limit, self._grid, self._groups, self.total)

    def start(self, threads: Threads) -> None:
        self._batch, self._kept = threads, 0
        self._pending: list[EventGroup] = []  # Their threads are positions in the batch, and not yet numbers.
        self._end = len(threads.numbers) if self._room else 0  # Only the threads before this one are traced.

    def access(self, access: Access) -> None:
        self._add(*access)

    def arrive(self, site: Site, active: Indices) -> None:
        self._add(site, active, None, None)

    def finish(self) -> None:
        self._trim()
        numbers, _, ranks = self._batch
        for group in self._pending:
            if ranks is not None and len(group.threads) > 1:
                group = group.part(ranks[group.threads].argsort())
            elif self._end < len(numbers):
                group = group.part(slice(None))  # Free the events that `_trim` dropped.
            self._groups.append(group._replace(threads=numbers[group.threads]))
        self._room -= self._kept

    def _add(self, source: Any, active: Indices, addresses: Numbers, values: Numbers) -> None:
        self.total += len(active)
        if not self._end or active[0] >= self._end:
            return
        group = EventGroup(source, active, addresses, values)
        if active[-1] >= self._end:
            group = group.part(slice(active.searchsorted(self._end)))
        self._pending.append(group)
        self._kept += len(group.threads)
        # Several blocks may overshoot the limit for a while, so that trimming is rare.
        has_one_block = len(self._batch.numbers) == self._grid.block_size
        if self._kept > (self._room if has_one_block else 2 * self._room):
            self._trim()

    def _trim(self) -> None:
        """Keep exactly what there is room for: whole blocks, and then the start of one more."""
        if self._kept <= self._room:
            return
        size = self._grid.block_size
        block_starts = np.arange(0, self._end + size + 1, size)
        events_before = sum(group.threads.searchsorted(block_starts) for group in self._pending)
        cut_block = int(np.searchsorted(events_before, self._room, "right")) - 1
        remaining = self._room - int(np.take(events_before, cut_block))
        kept = []
        for group in self._pending:
            start, end = group.threads.searchsorted(block_starts[cut_block : cut_block + 2]).tolist()
            taken = min(end - start, remaining)
            remaining -= taken
            if start + taken:
                kept.append(group.part(slice(start + taken), copy=False))
        self._pending, self._kept, self._end = kept, self._room, cut_block * size
