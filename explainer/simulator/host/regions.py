"""An allocation's life: whether it is still there, which of its bytes were written, and what work may be using it.

The host can write some memory unseen, as through `np.asarray`. There, bytes that were never written are filled with
*poison* that no program would write, and count as written once they differ from it.
"""

import ctypes
import weakref
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.simulator.buffers import Buffer

# Read as floats of either size, it is NaN. Elements that are smaller than a `WORD` are judged eight bytes at a time.
POISON, WORD = np.frombuffer(bytes.fromhex("a79ac37f d3b5f97f"), np.uint8), 4


@dataclass
class Life:
    """What a context, or a `with cuda.mapped`, gives its arrays. `ended_by` has the call, in words."""

    ended_by: str = ""


@dataclass(eq=False)
class Region:
    """Bytes from an address on. `written` has a 0 or a 1 for each, and `pending` has the `order.Use`s of them.

    `kind` is "device", or for the host's memory "plain", "pinned", "mapped" or "managed".
    """

    kind: str
    start: int
    written: NDArray[np.uint8]
    life: Life = field(default_factory=lambda: Region.context)
    pending: list[Any] = field(default_factory=list)
    unit: int = 0
    """How many bytes of poison are judged together, or 0 if it holds none."""
    places_read: set[Any] = field(default_factory=set)
    """The lines after which `unseen.py` has read the program for it."""
    context: ClassVar[Life] = Life()

    def buffer(self, values: NDArray[Any]) -> Buffer:
        """Return the Buffer of a view of it."""
        return Buffer(values, bytes_at(self.start, len(self.written), values), self.written, self)

    def poison_unwritten(self, values: NDArray[Any]) -> None:
        """Put poison in the bytes under a view that were never written."""
        self.unit = self.unit or (values.itemsize if values.itemsize >= WORD else len(POISON))
        data, written, poison = self._under(values)
        np.copyto(data, poison, where=written == 0)

    def notice_writes(self, values: NDArray[Any]) -> None:
        """Mark as written each element under a view that has lost some of its poison."""
        if not self.unit:
            return
        data, written, poison = self._under(values)
        if not written.all():
            whole = len(data) // self.unit * self.unit
            is_changed = (data != poison) & (written == 0)
            written[:whole].reshape(-1, self.unit)[is_changed[:whole].reshape(-1, self.unit).any(axis=1)] = 1
            written[whole:] |= len(data) - whole < WORD or is_changed[whole:].any()

    def _under(self, values: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint8]]:
        low, high = (bound - self.start for bound in byte_bounds(values)) if values.size else (0, 0)
        low, high = low - low % self.unit, min(high + -high % self.unit, len(self.written))
        poison = np.tile(POISON, (high - low) // len(POISON) + 2)[low % len(POISON) :][: high - low]
        return bytes_at(self.start + low, high - low, values), self.written[low:high], poison


_OF_HOST: dict[int, Region] = {}


def bytes_at(address: int, size: int, owner: Any) -> NDArray[np.uint8]:
    """Return an array over some memory, which keeps its owner alive."""
    block: Any = (ctypes.c_uint8 * size).from_address(address)
    vars(block)["owner"] = owner
    return np.frombuffer(block, np.uint8)


def region_of(array: Any) -> Region | None:
    """Return the region behind a host array, if the simulated runtime has had reason to make one."""
    root = _root(array)
    region = _OF_HOST.get(id(root))
    # An array can be resized in place.
    return (
        region if region and byte_bounds(root) == (region.start, region.start + len(region.written)) else None
    )


def host_region(array: NDArray[Any], is_written: bool = True) -> Region:
    """Return the region behind a host array, which is made if there is none."""
    if (region := region_of(array)) is None:
        root = _root(array)
        low, high = byte_bounds(root)
        written = np.ones(high - low, np.uint8) if is_written else np.zeros(high - low, np.uint8)
        region = _OF_HOST[id(root)] = Region("plain", low, written, Life())
        weakref.finalize(root, _OF_HOST.pop, id(root), None)
    return region


def _root(array: Any) -> Any:
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    return array
