"""The bytes behind a kernel's arrays. Arguments that overlap share one allocation, and so race as they would."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import gcd
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.base.memory import allocate
from explainer.simulator.buffers import Buffer, poison
from explainer.simulator.frontend.ir import c_strides

WIDEST_CELL = 8
PAGE_SHIFT, WIDEST_ACCESS = 16, 16


@dataclass(eq=False)
class Allocation:
    """Bytes, and which have been written if any may not have been. No access covers part of a `cell` of bytes."""

    data: NDArray[np.uint8]
    written: NDArray[np.uint8] | None = None
    cell: int = WIDEST_CELL
    may_change: bool = False
    before_writing: Callable[[NDArray[np.int64]], None] | None = None
    _views: dict[Any, NDArray[Any]] = field(default_factory=dict)

    def renew(self, data: NDArray[np.uint8]) -> None:
        """Take other bytes, none of them written."""
        self.data, self.written, self._views = data, np.zeros(len(data), np.uint8), {}

    def at_each_byte(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return a view whose entry i is the value that starts at byte i, so any address is an index."""
        if dtype not in self._views:
            length = max(0, len(self.data) - dtype.itemsize + 1)
            self._views[dtype] = np.ndarray((length,), dtype, self.data, strides=(1,))
        return self._views[dtype]


class Snapshot:
    """An allocation as it was before a launch. A large one is copied a page at a time, as each is first written."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self._arrays = [each for each in (allocation.data, allocation.written) if each is not None]
        self._is_saved = np.zeros((len(allocation.data) >> PAGE_SHIFT) + 1, bool)
        self._pages: list[tuple[int, list[NDArray[np.uint8]]]] = []
        if len(self._is_saved) == 1:
            self._save(np.zeros(1, np.int64))
        else:
            allocation.before_writing = self._save

    def restore(self, arrays: list[NDArray[np.uint8]] | None = None) -> None:
        """Undo the launch, in the allocation or in copies of its `data` and `written`."""
        for start, copies in reversed(self._pages):  # Pages overlap a little, and the oldest copy is right.
            for array, copy in zip(arrays or self._arrays, copies, strict=True):
                array[start : start + len(copy)] = copy

    def _save(self, addresses: NDArray[np.int64]) -> None:
        pages = addresses >> PAGE_SHIFT
        if not (is_saved := self._is_saved[pages]).all():
            for start in (np.unique(pages[~is_saved]) << PAGE_SHIFT).tolist():
                end = start + (1 << PAGE_SHIFT) + WIDEST_ACCESS
                self._pages.append((start, [each[start:end].copy() for each in self._arrays]))
            self._is_saved[pages] = True


@dataclass(eq=False)
class Memory:
    """An array as it was given or declared, in `global`, `shared`, `local` or `constant` space.

    Its first element is at byte `start`. Each block has its own copy of a shared array, and each thread of a local
    one, `pitch` bytes apart; `starts` then has each thread's. On a card, byte `base` would be well aligned.
    """

    name: str
    space: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    allocation: Allocation
    start: int = 0
    pitch: int = 0
    starts: NDArray[np.int64] | None = None
    base: int = 0

    def give_to(self, owners: NDArray[np.int64], is_new: bool) -> None:
        """Give each thread the copy of a shared or local array that `owners` says, in new bytes if `is_new`."""
        self.starts = owners * self.pitch
        if is_new:
            size, what = int(self.starts[-1]) + self.pitch, f"the {self.space} array {self.name}"
            data = allocate((size,), np.uint8, what, "Use smaller blocks.")
            poison(data.view(self.dtype) if self.dtype.fields is None else data)
            self.allocation.renew(data)

    def forget(self) -> None:
        """Let go of the bytes. A trace keeps its memories, for their names and shapes."""
        self.allocation.renew(np.empty(0, np.uint8))
        self.starts = self.allocation.before_writing = None

    def element(self, address: int) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
        """Return the name, the shape and the index of what is at an address. A struct's field has its own name."""
        offset = (address % self.pitch if self.pitch else address) - self.start
        index, offset = index_at(offset, self.shape, self.strides)
        name, shape, dtype = self.name, self.shape, self.dtype
        while dtype.fields:
            members = [
                (start, key, inner) for key, (inner, start, *_) in dtype.fields.items() if start <= offset
            ]
            start, key, dtype = (
                max(members, key=lambda member: member[0]) if members else (0, "", np.dtype("u1"))
            )
            inner, offset = index_at(offset - start, dtype.shape, c_strides(dtype.shape, dtype.base.itemsize))
            name, shape, index, dtype = f"{name}.{key}", shape + dtype.shape, index + inner, dtype.base
        return name, shape, index


def cell_of(dtype: np.dtype[Any]) -> int:
    """Return the most bytes that divide the size and the offset of every number in an element."""
    members = [(inner.base, start) for inner, start, *_ in (dtype.fields or {}).values()]
    size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    return gcd(WIDEST_CELL, size, *(gcd(cell_of(inner), start) for inner, start in members))


def global_memories(arrays: Mapping[str, NDArray[Any] | Buffer], space: str = "global") -> list[Memory]:
    """Return a Memory for each array, which reads and writes the array's own bytes."""
    values = {name: array.values if isinstance(array, Buffer) else array for name, array in arrays.items()}
    memories = {}
    for low, high, names in _overlapping(arrays):
        buffers = [buffer for name in names if isinstance(buffer := arrays[name], Buffer)]
        if buffers:
            allocation = Allocation(buffers[0].data, buffers[0].written)
        else:
            block = (ctypes.c_uint8 * (high - low)).from_address(low)
            vars(block)["owners"] = [values[name] for name in names]  # They must outlive it.
            allocation = Allocation(np.ctypeslib.as_array(block))
        for name in names:
            array = values[name]
            start = array.__array_interface__["data"][0] - low if array.size else 0
            allocation.cell = gcd(allocation.cell, cell_of(array.dtype), start, *array.strides)
            base = 0 if buffers else start  # A host array would be copied to an allocation of its own.
            memories[name] = Memory(
                name, space, array.dtype, array.shape, array.strides, allocation, start, base=base
            )
    return [memories[name] for name in arrays]


def _overlapping(arrays: Mapping[str, NDArray[Any] | Buffer]) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each run of addresses that some arrays cover, with their names."""
    wholes = {name: array.data if isinstance(array, Buffer) else array for name, array in arrays.items()}
    low, high, names = 0, 0, list[str]()
    for first, end, name in sorted((*byte_bounds(whole), name) for name, whole in wholes.items()):
        if not wholes[name].size:
            yield first, first, [name]
            continue
        if first >= high:
            if names:
                yield low, high, names
            low, names = first, []
        high = max(high, end)
        names.append(name)
    if names:
        yield low, high, names


def index_at(offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """Return the index of the element that holds a byte, and the byte's offset within it."""
    index = [0] * len(shape)
    offset -= sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True) if stride < 0)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if strides[axis] and shape[axis] > 1:
            steps, offset = divmod(offset, abs(strides[axis]))
            index[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
    return tuple(index), offset
