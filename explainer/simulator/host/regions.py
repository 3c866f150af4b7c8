"""What the simulated runtime knows about an allocation: its kind, whether it is freed, and which bytes were written.

The host can write some memory without our knowledge, for example through `np.asarray`. There, the bytes that were never
written are filled with a poison pattern that no program would write. They count as written once they differ from it.
"""

import ctypes
from dataclasses import dataclass
from typing import Any
from weakref import ref

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.simulator.buffers import Buffer

# Read as a float of either size, this is NaN.
POISON = np.frombuffer(bytes.fromhex("a79ac37f d3b5f97f"), np.uint8)
# A smaller element could match the pattern by chance, so those are compared eight bytes at a time.
SMALLEST_COMPARED_ELEMENT = 4


@dataclass
class Lifetime:
    """What the arrays of one context, or of one `with cuda.mapped`, share. `ended_by` says in words what freed them."""

    ended_by: str = ""


@dataclass(eq=False)
class Region:
    """The bytes of one allocation, from the address `start` on. `written` has a 0 or a 1 for each of them.

    `kind` is "device", or for host memory "pageable", "pinned", "mapped" or "managed".
    """

    kind: str
    start: int
    written: NDArray[np.uint8]
    lifetime: Lifetime
    host_array: "ref[NDArray[Any]] | None" = None
    """For host memory, the array that owns it."""
    mapping_of: "Region | None" = None
    """In a `with cuda.mapped`, the host's own region for the same bytes."""
    poison_unit: int = 0
    """How many bytes are compared with the poison pattern together, or 0 if the region holds none."""

    def buffer(self, values: NDArray[Any]) -> Buffer:
        """Return the Buffer for a view of this region."""
        return Buffer(values, bytes_at(self.start, len(self.written), values), self.written, self)

    def host_bytes(self) -> NDArray[np.uint8] | None:
        """Return all the bytes of a host region, or None if its array has been freed or resized."""
        array = self.host_array() if self.host_array else None
        if array is None or byte_bounds(array) != (self.start, self.start + len(self.written)):
            return None
        return bytes_at(self.start, len(self.written), array)

    def poison_unwritten(self, values: NDArray[Any]) -> None:
        """Put the poison pattern in those bytes of a view that were never written."""
        if not self.poison_unit:
            self.poison_unit = (
                values.itemsize if values.itemsize >= SMALLEST_COMPARED_ELEMENT else len(POISON)
            )
        low, high = self._bounds(values)
        data = bytes_at(self.start + low, high - low, values)
        np.copyto(data, _poison_between(low, high), where=self.written[low:high] == 0)

    def notice_writes(self, values: NDArray[Any]) -> None:
        """Mark as written each element of a view that no longer holds the poison pattern."""
        if not (unit := self.poison_unit):
            return
        low, high = self._bounds(values)
        written = self.written[low:high]
        if written.view(bool).all():
            return
        data = bytes_at(self.start + low, high - low, values)
        is_changed = (data != _poison_between(low, high)) & (written == 0)
        whole = len(data) // unit * unit
        written[:whole].reshape(-1, unit)[is_changed[:whole].reshape(-1, unit).any(axis=1)] = 1
        # A few bytes at the end of the region may be too few to compare. Then they count as written.
        written[whole:] |= len(data) - whole < SMALLEST_COMPARED_ELEMENT or is_changed[whole:].any()

    def _bounds(self, values: NDArray[Any]) -> tuple[int, int]:
        """Return the offsets between which a view lies, rounded outwards to the poison unit."""
        low, high = (bound - self.start for bound in byte_bounds(values)) if values.size else (0, 0)
        return low - low % self.poison_unit, min(high + -high % self.poison_unit, len(self.written))


def _poison_between(low: int, high: int) -> NDArray[np.uint8]:
    return np.tile(POISON, (high - low) // len(POISON) + 2)[low % len(POISON) :][: high - low]


class HostAllocation:
    """The owner of a pinned, mapped or managed array's bytes. Every view of that array leads back to it."""

    region: Region

    def __init__(self, data: NDArray[np.uint8]) -> None:
        self._data, self.__array_interface__ = data, data.__array_interface__


def bytes_at(address: int, size: int, owner: Any) -> NDArray[np.uint8]:
    """Return an array over some memory, which keeps the owner of that memory alive."""
    block: Any = (ctypes.c_uint8 * size).from_address(address)
    vars(block)["owner"] = owner
    return np.frombuffer(block, np.uint8)


def allocated_region(array: Any) -> Region | None:
    """Return the region of an array that came from `cuda.pinned_array`, `mapped_array` or `managed_array`."""
    owner = getattr(root_of(array), "base", None)
    return owner.region if isinstance(owner, HostAllocation) else None


def root_of(array: Any) -> Any:
    """Return the array that a view was taken from."""
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array
