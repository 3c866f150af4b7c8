"""Who did what, and where in the source."""

import linecache
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from dis import opmap
from types import FrameType
from typing import Any, NamedTuple, TypeAlias, overload

import numpy as np

from explainer.base.tables import ShownAsTable, Table, counted

CACHE = opmap["CACHE"]
WARP = 32
SHOWN_EVENTS = 12
ACCESS_PARTS = 5

Index: TypeAlias = int | tuple[int, ...]
"""A position in an array, a block or a grid: a number in one dimension, and a tuple in more."""


class Thread:
    """One simulated thread. `tick` counts its syncwarps; `seen` is each lane's tick when they last met."""

    __slots__ = ("block", "index", "number", "seen", "tick")

    def __init__(self, block: Index, index: Index, number: int) -> None:
        self.block, self.index, self.number = block, index, number
        self.tick = 0
        self.seen: Sequence[int] = (0,) * WARP


@dataclass(eq=False, slots=True)
class Site:
    """One instruction of a kernel, acting on one array."""

    kind: str
    file: str
    function: str
    line: int
    array: str | None = None
    space: str | None = None
    shape: tuple[int, ...] = ()
    itemsize: int = 0
    lanes: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """For the cost model: the addresses that each thread has touched here since the last barrier."""

    @classmethod
    def at(cls, frame: FrameType, kind: str, *array: Any) -> "Site":
        return cls(kind, frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno or 0, *array)


def instruction(frame: FrameType) -> int:
    """Return a number for the instruction that a frame is at: its address, which is quick to find."""
    code, offset = frame.f_code, frame.f_lasti
    # Once Python has specialised an instruction, a frame may point into the cache entries that follow it.
    while code.co_code[offset] == CACHE:
        offset -= 2
    return id(code) + offset


Access: TypeAlias = tuple[Site, Thread, int, Any, Any]
"""An event as it is recorded, in a bare tuple for speed: site, thread, tick, flat position and value."""


class Event(NamedTuple):
    """A `read`, `write`, `atomic`, `barrier` or `warp` operation by one thread."""

    kind: str
    block: Index
    thread: Index
    line: int
    array: str | None
    index: Index | None  # type: ignore[assignment]
    value: Any
    space: str | None
    function: str
    file: str

    @classmethod
    def of(cls, access: Access) -> "Event":
        site, thread, _, index, value = access
        if isinstance(index, int) and len(site.shape) > 1:
            index = tuple(map(int, np.unravel_index(index, site.shape)))
        if isinstance(value, np.generic):
            value = value.item()
        place = site.space, site.function, site.file
        return cls(site.kind, thread.block, thread.index, site.line, site.array, index, value, *place)

    @property
    def source(self) -> str:
        """The line of code, or nothing where the source is not at hand."""
        return linecache.getline(self.file, self.line).strip()

    @property
    def element(self) -> str:
        """The element touched, as it would be written: `tile[2, 3]`."""
        parts = self.index if isinstance(self.index, tuple) else (self.index,)
        return f"{self.array}[{', '.join(map(str, parts))}]" if self.array else ""

    @property
    def who(self) -> str:
        """The thread, in words."""
        return f"block {self.block} thread {self.thread}"

    @property
    def where(self) -> str:
        """The line, in words."""
        code = self.source.split("  #")[0]
        return f"line {self.line} of {self.function}" + (f" (`{code}`)" if code else "")


class Trace(ShownAsTable, Sequence[Event]):
    """A launch's events in the order in which they ran, up to `limit` of them."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0
        """The number of events, kept or not."""
        # The accesses end to end: a tuple each would keep the garbage collector busy.
        self._parts: list[Any] = []

    def record(self, access: Access) -> None:
        self.total += 1
        if self.total <= self.limit:
            self._parts += access

    def _accesses(self) -> Iterator[Any]:
        return zip(*[iter(self._parts)] * ACCESS_PARTS, strict=True)

    @property
    def truncated(self) -> bool:
        """Whether the trace was cut. Findings and cost cover the whole launch either way."""
        return self.total > self.limit

    def of_thread(self, block: Index, thread: Index) -> list[Event]:
        """Return one thread's events."""
        return [Event.of(a) for a in self._accesses() if a[1].index == thread and a[1].block == block]

    def arrays(self) -> dict[str, tuple[tuple[int, ...], int]]:
        """Return the shape and element size of each array that has an event."""
        sites = dict.fromkeys(self._parts[::ACCESS_PARTS])
        return {site.array: (site.shape, site.itemsize) for site in sites if site.array}

    def threads(self) -> list[tuple[Index, Index]]:
        """Return every (block, thread) that has an event, sorted."""
        return sorted({(access[1].block, access[1].index) for access in self._accesses()})

    def __len__(self) -> int:
        return min(self.total, self.limit)

    def __iter__(self) -> Iterator[Event]:
        return map(Event.of, self._accesses())

    @overload
    def __getitem__(self, position: int) -> Event: ...
    @overload
    def __getitem__(self, position: slice) -> list[Event]: ...
    def __getitem__(self, position: int | slice) -> Event | list[Event]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        start = range(0, len(self._parts), ACCESS_PARTS)[position]
        return Event.of(tuple(self._parts[start : start + ACCESS_PARTS]))

    def __eq__(self, other: object) -> bool:
        # By repr, since a NaN is not equal to itself.
        return isinstance(other, Trace) and list(map(repr, self)) == list(map(repr, other))

    def _table(self) -> Table:
        cut = f", cut at the first {self.limit:,}" if self.truncated else ""
        rows = [
            (e.block, e.thread, e.line, e.kind, e.element, "" if e.value is None else e.value)
            for e in self[:SHOWN_EVENTS]
        ]
        header = "block", "thread", "line", "event", "element", "value"
        more = ["…"] if len(self) > SHOWN_EVENTS else []
        return Table(f"Trace of {counted(self.total, 'event')}{cut}", header, rows, more)
