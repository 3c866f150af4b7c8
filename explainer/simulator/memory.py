"""Allocations, and the checks on each load and store."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer.base.report import InputError
from explainer.simulator.cost import Cost
from explainer.simulator.findings import Findings
from explainer.simulator.races import Shadow
from explainer.simulator.trace import Access, Site, Thread, Trace, instruction

POISON_BYTE = 0x5A
UNWRITTEN = "nothing has written it, and on a GPU it holds whatever was there before"


@dataclass(frozen=True, eq=False)
class Buffer:
    """Device memory that no one has cleared. It remembers, across launches, which elements were written."""

    values: NDArray[Any]
    written: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)


def device_array(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Buffer:
    """Return what `cuda.device_array` would: a kernel argument that holds rubbish until it is written.

    >>> hex(device_array(4, np.uint32).values[0])
    '0x5a5a5a5a'
    """
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = POISON_BYTE
    if values.dtype.kind in "fcb":
        values[...] = np.nan
    return Buffer(values, np.zeros(values.size, np.uint8))


@dataclass
class Recorder:
    """Everything that watches one launch, and the thread that is running now."""

    findings: Findings
    trace: Trace
    cost: Cost = field(default_factory=Cost)
    thread: Thread = field(default_factory=lambda: Thread(0, 0, 0))

    def __post_init__(self) -> None:
        self.shadows = {space: Shadow(self.findings, space == "global") for space in ("global", "shared")}

    def barrier(self) -> None:
        """Note that the block has passed a barrier, or has ended."""
        self.cost.settle()
        for shadow in self.shadows.values():
            shadow.barrier()


class Memory:
    """One allocation. A position counts its elements in C order; an address counts bytes in its space.

    Races are found by address, so they are found between two arguments that overlap. Where those differ in
    element size, an access covers several cells of `cell_bytes`.
    """

    def __init__(
        self,
        recorder: Recorder,
        name: str,
        space: str,
        buffer: NDArray[Any] | Buffer,
        address: int = 0,
        cell_bytes: int | None = None,
    ) -> None:
        values = buffer.values if isinstance(buffer, Buffer) else buffer
        if values.dtype.kind not in "iufcb":
            raise InputError(f"{name} is an array of {values.dtype}, which the simulator does not support")
        self.recorder, self.space, self.values = recorder, space, values
        self.shadow = recorder.shadows.get(space)
        self.name = recorder.cost.add_array(name, space) if self.shadow else name
        self.written = buffer.written.data if isinstance(buffer, Buffer) else None
        self.all_written = int(np.iinfo(buffer.written.dtype).max) if isinstance(buffer, Buffer) else 0
        self.addresses = _addresses(values, address)
        self.cells = range(0, values.itemsize, cell_bytes or values.itemsize)
        self.sites: dict[str, dict[int, Site]] = {"read": {}, "write": {}, "atomic": {}}
        self.narrow = narrowing(values.dtype)
        self.widen = widening(values.dtype)

    def load(self, position: int, frame: FrameType) -> Any:
        """Return an element, widened as a compiled kernel would."""
        site = self.sites["read"].get(id(frame.f_code) + frame.f_lasti) or self.site("read", frame)
        recorder = self.recorder
        thread = recorder.thread
        value = self.values.item(position)
        access = site, thread, thread.tick, position, value
        recorder.trace.record(access)
        if self.written is not None and not self.written[position]:
            recorder.findings.add("uninitialized-read", access, UNWRITTEN)
        if self.shadow:
            address = self.addresses[position]
            site.lanes[thread.number].append(address)
            for cell in self.cells:
                self.shadow.read(address + cell, access)
        return self.widen(value) if self.widen else value

    def store(self, position: int, value: Any, frame: FrameType, kind: str = "write") -> Access:
        """Write an element, wrapped to the array's type."""
        site = self.sites[kind].get(id(frame.f_code) + frame.f_lasti) or self.site(kind, frame)
        thread = self.recorder.thread
        self.values.flat[position] = value = self.narrow(value)
        access = site, thread, thread.tick, position, value
        self.recorder.trace.record(access)
        if self.written is not None:
            self.written[position] = self.all_written
        if self.shadow:
            address = self.addresses[position]
            site.lanes[thread.number].append(address)
            for cell in self.cells:
                self.shadow.change(kind, address + cell, access)
        return access

    def update(self, position: int, change: Callable[[Any], Any], frame: FrameType, reads: bool) -> Any:
        """Replace an element by `change(old)` in one step, and return the old value."""
        was_written = self.written is None or self.written[position]
        old = self.values.item(position)
        access = self.store(position, change(old), frame, "atomic")
        if reads and not was_written:
            self.recorder.findings.add("uninitialized-read", access, UNWRITTEN)
        return self.widen(old) if self.widen else old

    def site(self, kind: str, frame: FrameType) -> Site:
        """Return the site of the instruction that `frame` is at."""
        sites, key = self.sites[kind], instruction(frame)
        if key not in sites:
            sites[key] = Site.at(frame, kind, self.name, self.space, self.values.shape, self.values.itemsize)
            if self.shadow:
                # A device allocation starts on a sector, wherever the host's copy happens to lie.
                base = self.addresses.start if isinstance(self.addresses, range) else min(self.addresses)
                self.recorder.cost.watch(sites[key], base, self.values.itemsize)
        sites[id(frame.f_code) + frame.f_lasti] = sites[key]  # What `load` and `store` look for first.
        return sites[key]


def narrowing(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    """Return the conversion of a number to `dtype` that a store or a cast makes.

    >>> narrowing(np.dtype("uint8"))(257), narrowing(np.dtype("int8"))(200), narrowing(np.dtype("int32"))(-2.7)
    (1, -56, -2)
    """
    if dtype.kind not in "iu":
        return lambda value: dtype.type(value + 0).item()
    mask = (1 << 8 * dtype.itemsize) - 1
    sign = (mask + 1) // 2 if dtype.kind == "i" else 0

    def wrap(value: Any) -> int:
        if type(value) is not int:
            value = int(value) if isfinite(value) else 0
        return int(((value + sign) & mask) - sign)

    return wrap


def widening(dtype: np.dtype[Any]) -> Callable[[Any], Any] | None:
    """Return what a loaded value becomes, where Python's own number would not behave as a compiled one.

    A NumPy float divides by zero without raising, and a NumPy uint64 wraps.
    """
    return np.float64 if dtype.kind == "f" else np.uint64 if dtype == np.uint64 else None


def _addresses(values: NDArray[Any], first: int) -> range | list[int]:
    if values.flags.c_contiguous:
        return range(first, first + values.nbytes, values.itemsize)
    steps = np.ix_(
        *(np.arange(length) * stride for length, stride in zip(values.shape, values.strides, strict=True))
    )
    return list(np.ravel(sum(steps) + first).tolist())
