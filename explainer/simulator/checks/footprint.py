"""Records which bytes a launch or a copy touches, so that work on different streams can be checked for races.

A set of bytes is held as *spans*: a sorted array with a row of (first address, end address) for each range.
"""

import mmap
from collections.abc import Collection, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.simulator.engine.events import Access, AccessPoint, Plugin
from explainer.simulator.engine.memory import Memory

Spans: TypeAlias = NDArray[np.int64]


class Footprint(Plugin):
    """Records the cells that a launch touches in the global arrays that have the given names."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._touched: dict[tuple[Memory, str], NDArray[np.bool_]] = {}
        self._bounds: dict[tuple[Memory, str], tuple[int, int]] = {}

    def wants_accesses(self, point: AccessPoint) -> bool:
        memory = point.memory
        if memory.space != "global" or memory.name not in self._names:
            return False
        cells = len(memory.allocation.data) // memory.allocation.cell + 1
        if (memory, point.site.kind) not in self._touched:
            # The unused pages of a mapping cost nothing, while np.zeros may reuse memory and have to clear all of it.
            self._touched[memory, point.site.kind] = np.frombuffer(mmap.mmap(-1, cells), bool)
        return True

    def access(self, access: Access) -> None:
        memory, site = access.point.memory, access.point.site
        cells = access.addresses // memory.allocation.cell
        if not cells.size:
            return
        key, parts = (memory, site.kind), site.dtype.itemsize // memory.allocation.cell
        for part in range(parts):
            self._touched[key][cells + part] = True
        first, end = self._bounds.get(key, (len(self._touched[key]), 0))
        self._bounds[key] = min(first, int(cells.min())), max(end, int(cells.max()) + parts)

    def spans(self) -> Iterator[tuple[str, str, Spans]]:
        """Yield an array's name, a kind of access, and the spans as offsets from the start of the allocation."""
        for (memory, kind), touched in self._touched.items():
            # Scan only the range that was used, since it may be a small part of a large allocation.
            first, end = self._bounds.get((memory, kind), (0, 0))
            edges = np.flatnonzero(np.diff(touched[first:end], prepend=False, append=False))
            yield memory.name, kind, (edges.reshape(-1, 2) + first) * memory.allocation.cell


def spans_of(array: NDArray[Any], key: Any = ...) -> Spans:
    """Return the addresses of an array, or of the elements of `array[key]`."""
    parts = key if isinstance(key, tuple) else (key,)
    if all(isinstance(part, int | np.integer | slice) and not isinstance(part, bool) for part in parts):
        array, key = array[(*parts, ...)], ...  # A view costs nothing, however large the array is.
    if key is ... and (array.flags.c_contiguous or array.flags.f_contiguous):
        return np.array([byte_bounds(array)] if array.size else [], np.int64).reshape(-1, 2)
    starts: Any = np.int64(array.ctypes.data)
    axes: Any = np.indices(array.shape, sparse=True)
    for indices, stride in zip(axes, array.strides, strict=True):
        starts = starts + np.broadcast_to(indices, array.shape)[key] * stride
    return merged(np.ravel(starts)[:, None] + [0, array.itemsize])


def merged(spans: Spans) -> Spans:
    """Sort spans, and join those that touch or overlap.

    >>> merged(np.array([[8, 12], [0, 4], [2, 8], [20, 24]])).tolist()
    [[0, 12], [20, 24]]
    """
    starts, ends = np.sort(spans, axis=0).T
    is_gap = starts[1:] > ends[:-1]
    return np.column_stack([np.r_[starts[:1], starts[1:][is_gap]], np.r_[ends[:-1][is_gap], ends[-1:]]])


def first_shared(one: Spans, other: Spans) -> int | None:
    """Return the lowest address that is in both sets of spans, or None."""
    if not len(one) or not len(other) or one[0, 0] >= other[-1, 1] or other[0, 0] >= one[-1, 1]:
        return None
    # For each span of `one`, the first span of `other` that ends after it starts.
    candidates = other.take(other[:, 1].searchsorted(one[:, 0], "right"), axis=0, mode="clip")
    starts, ends = np.maximum(one[:, 0], candidates[:, 0]), np.minimum(one[:, 1], candidates[:, 1])
    return next(map(int, starts[starts < ends]), None)
