"""Pinned, mapped and managed arrays. They are NumPy's, so the host's writes to them cannot be watched.

Instead a new one is filled with a pattern, and what still holds the pattern at a launch counts as unwritten.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer.simulator.buffers import POISON_BYTE, Buffer
from explainer.simulator.host.arrays import DeviceNDArray, check_contiguous, extent, layout

# A shorter run of the pattern is too likely to be data.
PATTERN_BYTES = 4


class _Pages(bytearray):
    """The memory behind such an array. A kernel uses it in place if it `is_mapped`."""

    is_mapped = False


class MappedNDArray(np.ndarray[Any, Any]):
    """An array that the host and kernels both use."""

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> Any:
        return _over(self).copy_to_host(ary)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        _over(self).copy_to_device(ary)


def pinned_array(
    shape: Any, dtype: DTypeLike = np.float64, strides: Any = None, order: str = "C"
) -> NDArray[Any]:
    """Return a new host array that holds the pattern."""
    shape, strides, dtype = layout(shape, strides, dtype, order)
    pages = _Pages(extent(shape, strides, np.dtype(dtype)))
    np.frombuffer(pages, np.uint8)[:] = POISON_BYTE
    return np.ndarray(shape, dtype, pages, 0, strides)


def mapped_array(
    shape: Any, dtype: DTypeLike = np.float64, strides: Any = None, order: str = "C", *_: Any, **__: Any
) -> MappedNDArray:
    """Return a new array that kernels use in place."""
    array = pinned_array(shape, dtype, strides, order)
    _owner(array).is_mapped = True
    return array.view(MappedNDArray)


@contextmanager
def mapped(*arrays: NDArray[Any], stream: Any = 0) -> Iterator[Any]:
    """Give device arrays that are these host arrays' own memory."""
    views = list(map(_over, arrays))
    yield views[0] if len(views) == 1 else views


def in_place(array: NDArray[Any]) -> Buffer | None:
    """Return the Buffer of a view of mapped memory, or None for any other array."""
    pages = _owner(array)
    if not (isinstance(pages, _Pages) and pages.is_mapped):
        return None
    data = np.frombuffer(pages, np.uint8)
    return Buffer(np.asarray(array), data, _written(data, array.dtype))


def mark_unwritten(copy: DeviceNDArray, source: Any) -> None:
    """Carry to a copy on the device what a pinned or mapped array has never been given."""
    if isinstance(source, np.ndarray) and isinstance(_owner(source), _Pages):
        copy.gpu_data.written[:] = _written(copy.gpu_data.data, copy.dtype)


def _written(data: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    """Elements too small to tell by themselves are unwritten only while all of them hold the pattern."""
    differs = data != POISON_BYTE
    if dtype.itemsize < PATTERN_BYTES or len(data) % dtype.itemsize:
        return np.full(len(data), len(data) < PATTERN_BYTES or differs.any(), np.uint8)
    return np.repeat(differs.reshape(-1, dtype.itemsize).any(axis=1), dtype.itemsize).view(np.uint8)


def _owner(array: Any) -> Any:
    while isinstance(array, np.ndarray) and array.base is not None:
        array = array.base
    return array


def _over(array: NDArray[Any]) -> DeviceNDArray:
    check_contiguous(array)
    data = np.asarray(array).ravel(order="K").view(np.uint8)
    return DeviceNDArray(array.shape, array.strides, array.dtype, 0, Buffer(data, data, np.ones_like(data)))


NAMES: dict[str, Any] = {
    "pinned_array": pinned_array,
    "mapped_array": mapped_array,
    "managed_array": lambda *args, **options: mapped_array(*args, **options),
    "pinned": lambda *arrays: nullcontext(),
    "mapped": mapped,
}
