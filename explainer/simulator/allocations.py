"""Where a kernel's arrays come from: its arguments, and `cuda.shared`, `cuda.local` and `cuda.const`."""

import dis
from collections.abc import Mapping
from itertools import pairwise
from math import prod
from sys import _getframe
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.report import InputError
from explainer.simulator.arrays import Array, Records
from explainer.simulator.memory import Buffer, Memory, device_array, widening
from explainer.simulator.scheduler import Scheduler, Stop
from explainer.simulator.trace import instruction

MAX_SHARED_BYTES = 48 * 1024
KNOWN_AT_LAUNCH = ("blockDim", "gridDim", "threadIdx", "blockIdx")
MAX_LOCAL_BYTES = 512 * 1024
# Past every static array, so that the two never seem to overlap.
DYNAMIC_ADDRESS = 2 * MAX_SHARED_BYTES


class Allocator:
    """Makes the arrays of one launch."""

    def __init__(self, scheduler: Scheduler, dynamic_bytes: int) -> None:
        self._scheduler, self._recorder = scheduler, scheduler.recorder
        self._dynamic = device_array(dynamic_bytes, np.uint8)
        self._shared: dict[tuple[int, np.dtype[Any]], Array] = {}
        self._calls: dict[tuple[Any, ...], Array] = {}
        self._shared_buffers = [self._dynamic]
        self._static_bytes = 0
        self._parameters: set[str] = set()
        self._declared: dict[int, tuple[str, tuple[int, ...]]] = {}

    def arguments(self, given: Mapping[str, Any]) -> list[Any]:
        """Return the kernel's arguments as it will see them."""
        self._parameters = set(given)
        arrays = [v.values if isinstance(v, Buffer) else v for v in given.values()]
        arrays = [array for array in arrays if isinstance(array, np.ndarray)]
        return [self._argument(name, value, arrays) for name, value in given.items()]

    def new_block(self) -> None:
        """Forget what the last block left in shared memory."""
        for buffer in self._shared_buffers:
            buffer.values[...] = device_array(1, buffer.values.dtype).values[0]
            buffer.written[:] = 0

    def shared(self, shape: Any, dtype: Any, alignment: int | None = None) -> Array:
        """`cuda.shared.array`: one array a block for each call in the source. Shape 0 means dynamic."""
        frame = _getframe(1)
        call = id(frame.f_code) + frame.f_lasti, shape, dtype
        if call in self._calls:  # Every thread makes it.
            return self._calls[call]
        dtype = np.dtype(dtype)
        name, shape = self._declare(frame, shape)
        key = instruction(frame), dtype
        if key not in self._shared:
            self._shared[key] = Array(
                self._dynamic_view(name, dtype) if shape == (0,) else self._static(name, shape, dtype, frame)
            )
        self._calls[call] = self._shared[key]
        return self._shared[key]

    def local(self, shape: Any, dtype: Any, alignment: int | None = None) -> Array:
        """`cuda.local.array`: a new array for this thread alone."""
        frame = _getframe(1)
        name, shape = self._declare(frame, shape)
        if (size := prod(shape) * np.dtype(dtype).itemsize) > MAX_LOCAL_BYTES:
            self._refuse(frame, f"a local array of {size:,} bytes is over the limit of {MAX_LOCAL_BYTES:,}")
        return Array(Memory(self._recorder, name, "local", device_array(shape, dtype)))

    def constant(self, name: str, values: NDArray[Any]) -> Array:
        """Return an array that the kernel takes from its globals or closure. Compiled, it is read-only."""
        frozen = np.array(values)
        frozen.flags.writeable = False
        return Array(Memory(self._recorder, name, "constant", frozen))

    def _argument(self, name: str, value: Any, arrays: list[NDArray[Any]]) -> Any:
        if isinstance(value, tuple):
            arrays = arrays + [part for part in value if isinstance(part, np.ndarray)]
            parts = [
                self._argument(
                    f"{name}.{value._fields[i]}" if hasattr(value, "_fields") else f"{name}[{i}]",
                    part,
                    arrays,
                )
                for i, part in enumerate(value)
            ]
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
        if value is None or isinstance(value, int | float | complex | np.number | np.bool_):
            return scalar(value)
        values = value.values if isinstance(value, Buffer) else value
        if not isinstance(values, np.ndarray):
            raise InputError(f"argument {name} is a {type(value).__name__}; pass NumPy arrays and numbers")
        if values.dtype.names:
            fields = {
                field: self._argument(f"{name}.{field}", values[field], []) for field in values.dtype.names
            }
            return Records(fields, values.shape)
        overlapping = [other.itemsize for other in arrays if np.may_share_memory(other, values)]
        cell_bytes = min(overlapping, default=values.itemsize)
        return Array(Memory(self._recorder, name, "global", value, values.ctypes.data, cell_bytes))

    def _declare(self, frame: FrameType, shape: Any) -> tuple[str, tuple[int, ...]]:
        """Return the name of the variable that a call's array is assigned to, and its shape as a tuple."""
        lengths = tuple(shape) if isinstance(shape, tuple) else (shape,)
        key = instruction(frame)
        if key not in self._declared:
            if varying := _varying_part(frame, self._parameters):
                raise TypeError(
                    f"the shape of a shared or local array must be a constant, and this one uses {varying}"
                )
            later = (i for i in dis.get_instructions(frame.f_code) if i.offset > frame.f_lasti)
            stored = next(
                (i.argval for i in later if i.opname.startswith(("STORE_FAST", "STORE_DEREF"))), "array"
            )
            self._declared[key] = stored[0] if isinstance(stored, tuple) else stored, lengths
        if self._declared[key][1] != lengths or not all(isinstance(n, int) and n >= 0 for n in lengths):
            raise TypeError(
                f"the shape of a shared or local array must be constant whole numbers, not {shape}"
            )
        return self._declared[key]

    def _static(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], frame: FrameType) -> Memory:
        address = -(-self._static_bytes // dtype.itemsize) * dtype.itemsize
        self._static_bytes = address + prod(shape) * dtype.itemsize
        if (size := self._static_bytes + len(self._dynamic.values)) > MAX_SHARED_BYTES:
            self._refuse(frame, f"{size:,} bytes of shared memory is over the limit of {MAX_SHARED_BYTES:,}")
        self._shared_buffers.append(device_array(shape, dtype))
        return Memory(self._recorder, name, "shared", self._shared_buffers[-1], address)

    def _dynamic_view(self, name: str, dtype: np.dtype[Any]) -> Memory:
        # Every dynamic array starts at the same byte, whatever its type, so they are tracked by the byte.
        used = len(self._dynamic.values) // dtype.itemsize * dtype.itemsize
        written = self._dynamic.written[:used].view(f"u{dtype.itemsize}")
        view = Buffer(self._dynamic.values[:used].view(dtype), written)
        return Memory(self._recorder, name, "shared", view, DYNAMIC_ADDRESS, cell_bytes=1)

    def _refuse(self, frame: FrameType, reason: str) -> None:
        self._recorder.findings.add("invalid-launch", self._scheduler.here(frame), reason)
        raise Stop


def _varying_part(frame: FrameType, parameters: set[str]) -> str | None:
    """Return a name in the arguments of the call at `frame` that is known only at launch, as numba refuses."""
    varying = {
        *KNOWN_AT_LAUNCH,
        *parameters.intersection(frame.f_code.co_varnames[: frame.f_code.co_argcount]),
    }
    used: list[str] = []
    for step, following in pairwise(dis.get_instructions(frame.f_code)):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if step.offset > frame.f_lasti:
            break
        if step.opname.startswith("STORE_FAST"):
            # A variable is as constant as what it was made from.
            is_one_of_several = following.opname.startswith("STORE") or step.opname.count("STORE") > 1
            varying |= {names[0]} if varying.intersection(used) and not is_one_of_several else set()
            used = list(names[1:]) if "LOAD" in step.opname else []
        elif step.argval in ("shared", "local") or step.opname.startswith(("STORE", "JUMP", "POP", "FOR")):
            used = []
        elif step.opname == "LOAD_ATTR" and step.argval == "dtype":
            used = used[:-1]
        elif step.opname.startswith("LOAD_") and "CONST" not in step.opname:
            used += [name for name in names if isinstance(name, str)]
    return next((name for name in used if name in varying), None)


def scalar(value: Any) -> Any:
    """Return a number as a kernel would hold it: widened, like a loaded element."""
    if isinstance(value, float):
        return np.float64(value)
    if isinstance(value, np.generic):
        return (widening(value.dtype) or type(value.item()))(value)
    return value
