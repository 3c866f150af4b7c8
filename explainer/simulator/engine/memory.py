"""The bytes behind a kernel's arrays. Arguments that overlap share one allocation, so races between them are found."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import gcd
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.base.memory import allocate
from explainer.simulator.buffers import Buffer, poison
from explainer.simulator.frontend.ir import c_strides

MAX_CELL_BYTES = 8
MAX_ACCESS_BYTES = 16
PAGE_SHIFT = 16

ArrayArgument: TypeAlias = NDArray[Any] | Buffer


@dataclass(eq=False)
class Allocation:
    """A contiguous range of bytes. The checks track it in *cells*, which no access covers only part of."""

    data: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    written: NDArray[np.uint8] | None = None  # 1 for each initialised byte, or None if all are initialised.
    cell: int = MAX_CELL_BYTES  # The size of a cell in bytes.
    may_change: bool = False
    before_writing: Callable[[NDArray[np.int64]], None] | None = None
    _views: dict[Any, NDArray[Any]] = field(default_factory=dict)

    def reset(self, data: NDArray[np.uint8]) -> None:
        """Replace the bytes with `data`, and mark them all as uninitialised."""
        self.data, self.written, self._views = data, np.zeros(len(data), np.uint8), {}

    def at_each_byte(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return a view whose entry i is the value that starts at byte i, so that any address can index it."""
        if dtype not in self._views:
            length = max(0, len(self.data) - dtype.itemsize + 1)
            self._views[dtype] = np.ndarray((length,), dtype, self.data, strides=(1,))
        return self._views[dtype]


class Snapshot:
    """An allocation as it was before a launch. In a large one, each page is copied only when it is first written."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self._arrays = [array for array in (allocation.data, allocation.written) if array is not None]
        self._is_saved = np.zeros((len(allocation.data) >> PAGE_SHIFT) + 1, bool)
        self._pages: list[tuple[int, list[NDArray[np.uint8]]]] = []
        if len(self._is_saved) == 1:
            self._save(np.zeros(1, np.int64))
        else:
            allocation.before_writing = self._save

    def restore(self, arrays: list[NDArray[np.uint8]] | None = None) -> None:
        """Undo the launch's writes, in the allocation or else in `arrays`, copies of its `data` and `written`."""
        for start, copies in reversed(self._pages):  # Where saved pages overlap, the oldest copy is right.
            for array, copy in zip(arrays or self._arrays, copies, strict=True):
                array[start : start + len(copy)] = copy

    def _save(self, addresses: NDArray[np.int64]) -> None:
        pages = addresses >> PAGE_SHIFT
        if not (is_saved := self._is_saved[pages]).all():
            for start in (np.unique(pages[~is_saved]) << PAGE_SHIFT).tolist():
                end = start + (1 << PAGE_SHIFT) + MAX_ACCESS_BYTES  # An access may cross the end of its page.
                self._pages.append((start, [array[start:end].copy() for array in self._arrays]))
            self._is_saved[pages] = True


class Part(NamedTuple):
    """An array, or a field in all of its structs, with the index of one address in it.

    A field is named `array.field`. It has the array's axes, followed by its own if it is an array itself.
    """

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    position: tuple[int, ...]


@dataclass(eq=False)
class Memory:
    """An array argument or a declared array. Each block has a copy of a shared one, and each thread of a local one."""

    name: str
    space: str  # "global", "shared", "local" or "constant".
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    allocation: Allocation
    start: int = 0  # The address of the first element.
    pitch: int = 0  # The bytes from one copy to the next. It is 0 in global and constant memory.
    starts: NDArray[np.int64] | None = None  # The address of the copy that each thread of the batch uses.
    base: int = 0  # The address at which the allocation would begin on a GPU. Alignment is measured from it.

    def assign_copies(self, owners: NDArray[np.int64], needs_allocating: bool) -> None:
        """Make thread i use copy number `owners[i]` of a shared or local array."""
        self.starts = owners * self.pitch
        if needs_allocating:
            size = int(self.starts[-1]) + self.pitch
            data = allocate((size,), np.uint8, f"the {self.space} array {self.name}", "Use smaller blocks.")
            poison(data.view(self.dtype) if self.dtype.fields is None else data)
            self.allocation.reset(data)

    def forget(self) -> None:
        """Release the bytes. A report keeps its launch's memories, but needs only their names and shapes."""
        self.allocation.reset(np.empty(0, np.uint8))
        self.starts = self.allocation.before_writing = None

    def element(self, address: int) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
        """Return the array's name and shape, and the index of an address. A struct's field is named `array.field`."""
        *_, (name, shape, _, index) = self.parts_at(address)
        return name, shape, index

    def parts_at(self, address: int) -> Iterator[Part]:
        """Yield the whole array, and then each field that holds an address, from the outermost inward."""
        offset = (address % self.pitch if self.pitch else address) - self.start
        index, offset = index_at(offset, self.shape, self.strides)
        name, shape, strides, dtype = self.name, self.shape, self.strides, self.dtype
        yield Part(name, shape, strides, index)
        while dtype.fields:
            fields = [(start, key, type_) for key, (type_, start, *_) in dtype.fields.items()]
            earlier = (entry for entry in fields if entry[0] <= offset)
            start, key, dtype = max(earlier, key=lambda entry: entry[0], default=(0, "", np.dtype("u1")))
            inner_strides = c_strides(dtype.shape, dtype.base.itemsize)
            inner, offset = index_at(offset - start, dtype.shape, inner_strides)
            name, shape, strides = f"{name}.{key}", shape + dtype.shape, strides + inner_strides
            index, dtype = index + inner, dtype.base
            yield Part(name, shape, strides, index)


def cell_size(dtype: np.dtype[Any]) -> int:
    """Return the largest cell size that divides the size and the offset of every number in an element."""
    size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    for field_type, offset, *_ in (dtype.fields or {}).values():
        size = gcd(size, cell_size(field_type.base), offset)
    return gcd(size, MAX_CELL_BYTES)


def global_memories(arrays: Mapping[str, ArrayArgument], space: str = "global") -> list[Memory]:
    """Return a Memory for each array, which reads and writes the array's own bytes."""
    values = {name: array.values if isinstance(array, Buffer) else array for name, array in arrays.items()}
    memories = {}
    for low, high, names in _overlapping(arrays):
        buffers = [buffer for name in names if isinstance(buffer := arrays[name], Buffer)]
        if buffers:
            allocation = Allocation(buffers[0].data, buffers[0].written)
        else:
            raw_bytes = (ctypes.c_uint8 * (high - low)).from_address(low)
            vars(raw_bytes)["owners"] = [values[name] for name in names]  # This keeps the arrays alive.
            allocation = Allocation(np.ctypeslib.as_array(raw_bytes))
        for name in names:
            array = values[name]
            start = array.__array_interface__["data"][0] - low if array.size else 0
            allocation.cell = gcd(allocation.cell, cell_size(array.dtype), start, *array.strides)
            memories[name] = Memory(name, space, array.dtype, array.shape, array.strides, allocation, start)
            if not buffers:  # numba would copy a host array to an allocation of its own.
                memories[name].base = start
    return [memories[name] for name in arrays]


def _overlapping(arrays: Mapping[str, ArrayArgument]) -> Iterator[tuple[int, int, list[str]]]:
    """Group the arrays that overlap. Yield each group's first address, its end, and the names of its arrays."""
    storage = {name: array.data if isinstance(array, Buffer) else array for name, array in arrays.items()}
    low, high, names = 0, 0, list[str]()
    for first, end, name in sorted((*byte_bounds(array), name) for name, array in storage.items()):
        if not storage[name].size:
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


def lowest_offset(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """Return the offset from an array's first element to its lowest one. It is 0 unless a stride is negative."""
    return sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True) if stride < 0)


def index_at(offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """Return the index of the element that holds a byte, and the byte's offset within that element."""
    index = [0] * len(shape)
    offset -= lowest_offset(shape, strides)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if strides[axis] and shape[axis] > 1:
            steps, offset = divmod(offset, abs(strides[axis]))
            index[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
    return tuple(index), offset
