"""Uninitialised device memory, which holds a poison value and remembers which of its bytes have been written."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

POISON_BYTE = 0x5A


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array that remembers, across launches, which of its bytes were written.

    `values` may be any view of `data`, the bytes of the whole allocation. `written` has a 0 or a 1 for each of those.
    """

    values: NDArray[Any]
    data: NDArray[np.uint8]
    written: NDArray[np.uint8]
    region: Any = field(default=None, repr=False)
    """The simulated runtime's `Region` for this allocation, if the runtime made it."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def offset(self) -> int:
        """The byte of `data` at which `values` starts."""
        return self.values.ctypes.data - self.data.ctypes.data if self.values.size else 0

    def written_bytes(self) -> NDArray[np.uint8]:
        """Return a view of `written` that is shaped like `values`, with one more axis for an element's bytes."""
        values = self.values
        return np.ndarray(
            (*values.shape, values.itemsize), np.uint8, self.written, self.offset, (*values.strides, 1)
        )


def device_array(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Buffer:
    """Return what `cuda.device_array` would: a kernel argument that holds a poison value until it is written.

    >>> hex(device_array(4, np.uint32).values[0])
    '0x5a5a5a5a'
    """
    values = np.empty(shape, dtype)
    data = values.reshape(-1).view(np.uint8)
    poison(values)
    return Buffer(values, data, np.zeros(len(data), np.uint8))


def poison(values: NDArray[Any]) -> None:
    """Fill a contiguous array with a value that nobody would mistake for a result."""
    values.reshape(-1).view(np.uint8)[:] = POISON_BYTE
    if values.dtype.kind in "fcb":
        values[...] = np.nan
