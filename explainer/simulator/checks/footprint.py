"""The bytes that a launch or a copy reads and writes, as *spans*: sorted rows of a first address and an end."""

from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.simulator.engine.events import Access, AccessPoint, Plugin
from explainer.simulator.engine.memory import Memory

Spans: TypeAlias = NDArray[np.int64]


class Footprint(Plugin):
    """Marks the cells that are touched in some of a launch's arrays, given by name."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._marks: dict[tuple[Memory, str], NDArray[np.bool_]] = {}

    def wants_accesses(self, place: AccessPoint) -> bool:
        memory = place.memory
        if memory.space != "global" or memory.name not in self._names:
            return False
        cells = len(memory.allocation.data) // memory.allocation.cell + 1
        # Pages that are never touched cost nothing.
        self._marks.setdefault((memory, place.site.kind), np.zeros(cells, bool))
        return True

    def access(self, access: Access) -> None:
        memory, site = access.point.memory, access.point.site
        cells = access.addresses // memory.allocation.cell
        for part in range(site.dtype.itemsize // memory.allocation.cell):
            self._marks[memory, site.kind][cells + part] = True

    def spans(self) -> Iterator[tuple[str, str, Spans]]:
        """Yield an array's name, a kind of access, and its spans from the start of the allocation."""
        for (memory, kind), marks in self._marks.items():
            cell = memory.allocation.cell
            reach = [
                (length - 1) * stride for length, stride in zip(memory.shape, memory.strides, strict=True)
            ]
            first = (memory.start + sum(min(each, 0) for each in reach)) // cell
            end = (memory.start + sum(max(each, 0) for each in reach) + memory.dtype.itemsize) // cell + 1
            edges = np.flatnonzero(np.diff(marks[first:end], prepend=False, append=False))
            yield memory.name, kind, (edges.reshape(-1, 2) + first) * cell


def spans_of(array: NDArray[Any], key: Any = ...) -> Spans:
    """Return the addresses of an array, or of the elements that an index picks from it."""
    if key is ... and (array.flags.c_contiguous or array.flags.f_contiguous):
        return np.array([byte_bounds(array)] if array.size else [], np.int64).reshape(-1, 2)
    starts: Any = np.int64(array.ctypes.data)
    axes: Any = np.indices(array.shape, sparse=True)
    for places, stride in zip(axes, array.strides, strict=True):
        starts = starts + np.broadcast_to(places, array.shape)[key] * stride
    return merged(np.ravel(starts)[:, None] + [0, array.itemsize])


def merged(spans: Spans) -> Spans:
    """Return any spans in order, with those that meet made one.

    >>> merged(np.array([[8, 12], [0, 4], [2, 8], [20, 24]])).tolist()
    [[0, 12], [20, 24]]
    """
    starts, ends = np.sort(spans, axis=0).T
    is_gap = starts[1:] > ends[:-1]
    return np.column_stack([np.r_[starts[:1], starts[1:][is_gap]], np.r_[ends[:-1][is_gap], ends[-1:]]])


def first_shared(one: Spans, other: Spans) -> int | None:
    """Return the first address that is in both, if there is one."""
    if not len(one) or not len(other) or one[0, 0] >= other[-1, 1] or other[0, 0] >= one[-1, 1]:
        return None
    rivals = other.take(other[:, 1].searchsorted(one[:, 0], "right"), axis=0, mode="clip")
    starts = np.maximum(one[:, 0], rivals[:, 0])
    return next(map(int, starts[starts < np.minimum(one[:, 1], rivals[:, 1])]), None)
