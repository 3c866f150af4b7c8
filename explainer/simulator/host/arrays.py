"""Device arrays: each is a view of a Buffer, and allows only what numba's own device arrays allow."""

from collections.abc import Callable, Iterator
from copy import copy as shallow_copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer.base.memory import allocate
from explainer.base.report import InputError
from explainer.simulator.advice.transfers import LEAST_BYTES
from explainer.simulator.buffers import Buffer, poison
from explainer.simulator.frontend.internals import dummyarray, prepare_shape_strides_dtype
from explainer.simulator.host import copies
from explainer.simulator.host.callers import caller
from explainer.simulator.host.errors import OUT_OF_MEMORY, CudaAPIError
from explainer.simulator.host.regions import Region, allocated_region
from explainer.simulator.host.runtime import current
from explainer.simulator.host.unsupported import NotSimulated, PartlySimulated, note_numpy_integers

ADAPTERS: list[Callable[[Any], Buffer | None]] = []
"""Each gives the Buffer of another library's array, if that is on the simulated device."""
NOT_CONTIGUOUS = (
    "Array contains non-contiguous buffer and cannot be copied to or from a device; use np.ascontiguousarray"
)


class DeviceNDArray(PartlySimulated):
    """With `gpu_data` it is a view that starts where that does, and otherwise new and uninitialised."""

    __cuda_ndarray__ = True

    def __init__(
        self, shape: Any, strides: Any, dtype: DTypeLike, stream: Any = 0, gpu_data: Buffer | None = None
    ) -> None:
        shape, strides, dtype = layout(shape, strides, dtype, "C")
        whole = _new_buffer(extent(shape, strides, dtype), dtype) if gpu_data is None else gpu_data
        values = np.ndarray(shape, dtype, whole.data, whole.offset, strides)
        self.gpu_data, self.stream = replace(whole, values=values), stream

    @staticmethod
    def over(buffer: Buffer, stream: Any = 0) -> "DeviceNDArray":
        """Return the array that is a Buffer's view."""
        is_record = buffer.values.dtype.names and not buffer.values.ndim
        array = object.__new__(DeviceRecord if is_record else DeviceNDArray)
        array.gpu_data, array.stream = buffer, stream
        return array

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "strides", "dtype", "ndim", "size", "nbytes"):
            return getattr(self.gpu_data.values, name)
        if name in ("get_ipc_handle", "device_ctypes_pointer", "__cuda_array_interface__"):
            return super().__getattr__(name)
        raise AttributeError(f"a device array has no {name}; copy_to_host() gives a NumPy array")

    @property
    def flags(self) -> dict[str, bool]:
        return dict(self._outline().flags)

    @property
    def alloc_size(self) -> int:
        return extent(self.shape, self.strides, self.dtype)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self.gpu_data.values)

    def is_c_contiguous(self) -> bool:
        return self.flags["C_CONTIGUOUS"]

    def is_f_contiguous(self) -> bool:
        return self.flags["F_CONTIGUOUS"]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __repr__(self) -> str:
        return f"<simulated device array of {self.dtype}, shape {self.shape}>"

    # Copies.

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> Any:
        values = self.gpu_data.values
        if any(stride < 0 for stride in values.strides):
            raise NotImplementedError(f"D->H copy not implemented for negative strides: {values.strides}")
        if ary is not None:
            _check_alike(values, ary, with_strides=True)
        target = np.empty_like(values, order="K") if ary is None else ary
        copies.to_host(self.gpu_data, np.asarray(target).reshape(self.shape), stream or self.stream)
        return target

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        if ary.size == 0:
            return
        stream, source = stream or self.stream, on_device(ary)
        values = np.asarray(ary) if source is None else source.gpu_data.values
        check_contiguous(self.gpu_data.values)
        if source is not None:
            check_contiguous(values)
        _check_alike(self.gpu_data.values, values, with_strides=source is not None)
        if source is None:
            copies.to_device(values.reshape(self.shape), self.gpu_data, stream)
        else:
            copies.within_device(
                replace(source.gpu_data, values=values.reshape(self.shape)), self.gpu_data, stream
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("`copy=False` is not supported: a device array is always copied to the host")
        return np.asarray(self.copy_to_host(), dtype)

    def __getitem__(self, key: Any, stream: Any = 0) -> Any:
        part = self._part(key, stream)
        if part.ndim or part.dtype.names:
            return part
        element = np.empty((), part.dtype)
        copies.to_host(part.gpu_data, element, part.stream)
        return element[()]

    def __setitem__(self, key: Any, value: Any, stream: Any = 0) -> None:
        part = self._part(key, stream)
        source = to_device(value, part.stream)
        if source.ndim > part.ndim:
            raise ValueError(f"Can't assign {source.ndim}-D array to {part.ndim}-D self")
        source.reshape((1,) * (part.ndim - source.ndim) + source.shape)  # numba does, and may refuse to.
        copies.within_device(source.gpu_data, part.gpu_data, part.stream, is_awaited=not part.stream)

    getitem, setitem = __getitem__, __setitem__

    def transpose(self, axes: Any = None) -> "DeviceNDArray":
        """Return a copy, as numba does."""
        if axes and tuple(axes) == tuple(range(self.ndim)):
            return self
        if self.ndim != 2:
            raise NotImplementedError("transposing a non-2D DeviceNDArray isn't supported")
        if axes is not None and set(axes) != {0, 1}:
            raise ValueError(f"invalid axes list {axes!r}")
        return transpose(self)

    T = property(transpose)

    # Views.

    def reshape(self, *shape: Any, **options: Any) -> "DeviceNDArray":
        """It forgets the array's stream, as numba's does."""
        shape = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        if shape == self.shape:
            return self.bind(0)
        return self._rearranged(self._outline().reshape(*shape, **options), 0)

    def ravel(self, order: str = "C", stream: Any = 0) -> "DeviceNDArray":
        return self._rearranged(self._outline().ravel(order=order), stream or self.stream)

    def squeeze(self, axis: Any = None, stream: Any = 0) -> "DeviceNDArray":
        return self._viewing(self.gpu_data.values.squeeze(axis), stream)

    def view(self, dtype: DTypeLike) -> "DeviceNDArray":
        if np.dtype(dtype).itemsize != self.dtype.itemsize and not self.is_c_contiguous():
            raise ValueError("To change to a dtype of a different size, the array must be C-contiguous")
        return self._viewing(self.gpu_data.values.view(dtype))

    def split(self, section: int, stream: Any = 0) -> Iterator["DeviceNDArray"]:
        if self.strides != (self.dtype.itemsize,):
            raise ValueError("only a 1-D array with unit stride can be split")
        for start in range(0, len(self), section):
            yield self._part(slice(start, start + section), stream)

    def bind(self, stream: Any = 0) -> "DeviceNDArray":
        bound = shallow_copy(self)
        bound.stream = stream
        return bound

    def _outline(self) -> Any:
        """Return numba's own description of its shape and strides, which decides what can be a view."""
        return dummyarray.Array.from_desc(0, self.shape, self.strides, self.dtype.itemsize)

    def _rearranged(self, answer: Any, stream: Any) -> "DeviceNDArray":
        outline, extents = answer
        if extents != [self._outline().extent]:
            raise NotImplementedError("operation requires copying")
        return DeviceNDArray(outline.shape, outline.strides, self.dtype, stream, self.gpu_data)

    def _viewing(self, values: NDArray[Any], stream: Any = 0) -> "DeviceNDArray":
        return DeviceNDArray.over(replace(self.gpu_data, values=values), stream or self.stream)

    def _part(self, key: Any, stream: Any) -> "DeviceNDArray":
        if isinstance(self, DeviceRecord):
            return self._viewing(self.gpu_data.values[key], stream)
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(index, Integral | slice) for index in keys):
            raise TypeError(f"a device array takes only integers and slices as indices, not {key!r}")
        return self._viewing(self.gpu_data.values[(*keys, ...)], stream)


class DeviceRecord(DeviceNDArray):
    """One struct, indexed by its fields' names."""

    @property
    def _numba_type_(self) -> Any:
        return numba.from_dtype(self.dtype)


def layout(shape: Any, strides: Any, dtype: DTypeLike, order: str) -> Any:
    """Return the shape, the strides and the dtype of a new array."""
    note_numpy_integers("an array's whole shape", shape)
    shape = int(shape) if isinstance(shape, Integral) else shape
    shape, strides, dtype = prepare_shape_strides_dtype(shape, strides, dtype, order)
    if not all(isinstance(length, Integral) for length in shape):
        raise TypeError(f"shape must be an integer or tuple of integers, not {shape!r}")
    return tuple(map(int, shape)), tuple(map(int, strides)), dtype


def extent(shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """Return the bytes from an array's first element to the end of its last."""
    reach = sum((length - 1) * abs(stride) for length, stride in zip(shape, strides, strict=True))
    return reach + dtype.itemsize if all(shape) else 0


def check_contiguous(values: NDArray[Any]) -> None:
    """Raise as numba does for an array that is not one run of bytes, apart from any broadcasting."""
    core = values[(*(slice(None) if stride else slice(1) for stride in values.strides), ...)]
    if not (core.flags.c_contiguous or core.flags.f_contiguous):
        raise ValueError(NOT_CONTIGUOUS)


def device_array(
    shape: Any, dtype: DTypeLike = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceNDArray:
    """Return a new array that holds poison until it is written."""
    shape, strides, dtype = layout(shape, strides, dtype, order)
    return DeviceNDArray(shape, strides, dtype, stream)


def on_device(value: Any) -> DeviceNDArray | None:
    """Return a device array over the memory of anything that a kernel uses in place, or None for anything else."""
    if isinstance(value, DeviceNDArray):
        return value
    if isinstance(value, np.ndarray):
        region = allocated_region(value)
        is_shared = region and region.kind in ("mapped", "managed") and type(value) is not np.ndarray
        return DeviceNDArray.over(region.buffer(np.asarray(value))) if region and is_shared else None
    for adapt in ADAPTERS:
        if (buffer := adapt(value)) is not None:
            return DeviceNDArray.over(buffer)
    return None


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceNDArray | None = None) -> DeviceNDArray:
    """Return a device array with the contents of a host array, a struct, a list or a number."""
    if to is not None:
        if copy:
            to.copy_to_device(obj, stream)
        return to
    if (array := on_device(obj)) is not None:
        return array
    if hasattr(obj, "__cuda_array_interface__"):
        raise NotSimulated(
            f"a real GPU's arrays, such as this {type(obj).__module__.partition('.')[0]} {type(obj).__name__}"
        )
    host = np.asarray(obj)
    if host.dtype.hasobject:
        raise TypeError("a device cannot hold Python objects; use an array of numbers or structs")
    check_contiguous(host)
    array = (DeviceRecord if isinstance(obj, np.void) else DeviceNDArray)(
        host.shape, host.strides, host.dtype, stream
    )
    if copy:
        copies.to_device(host, array.gpu_data, stream)
        if host.nbytes >= LEAST_BYTES:  # The first launch that uses the array takes this, for its advice.
            vars(array)["copied_from"] = caller(), host.ctypes.data
    return array


def transpose(a: DeviceNDArray, b: DeviceNDArray | None = None) -> DeviceNDArray:
    """Return the transpose of a matrix, in `b` or in a new array."""
    b = device_array(a.shape[::-1], a.dtype, stream=a.stream) if b is None else b
    copies.within_device(replace(a.gpu_data, values=a.gpu_data.values.T), b.gpu_data, a.stream)
    return b


def new_bytes(size: int) -> NDArray[np.uint8]:
    """Return memory, or raise as a full GPU does."""
    try:
        return allocate((size,), np.uint8, "a simulated device array", "Use a smaller problem.")
    except InputError as error:
        raise CudaAPIError(OUT_OF_MEMORY, f"CUDA_ERROR_OUT_OF_MEMORY: {error}") from None


def _new_buffer(size: int, dtype: np.dtype[Any]) -> Buffer:
    data, written = new_bytes(size), np.zeros(size, np.uint8)
    poison(data if size % dtype.itemsize else data.view(dtype))
    with current().cuda_call() as device:
        return Buffer(data, data, written, Region("device", data.ctypes.data, written, device.context))


def _check_alike(one: NDArray[Any], other: NDArray[Any], with_strides: bool) -> None:
    if one.dtype != other.dtype:
        raise TypeError(f"incompatible dtype: {one.dtype} vs. {other.dtype}")
    if one.squeeze().shape != other.squeeze().shape:
        raise ValueError(f"incompatible shape: {one.shape} vs. {other.shape}")
    if with_strides and one.size and one.squeeze().strides != other.squeeze().strides:
        raise ValueError(f"incompatible strides: {one.strides} vs. {other.strides}")


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """Return a device array over another library's memory."""
    if not _is_cuda_array(obj):
        raise TypeError("*obj* doesn't implement the cuda array interface. A tensor needs .cuda() first.")
    array = to_device(obj)
    if sync and array.stream:
        array.stream.synchronize()
    return array


def _is_cuda_array(obj: Any) -> bool:
    return on_device(obj) is not None or hasattr(obj, "__cuda_array_interface__")


NAMES: dict[str, Any] = {
    "device_array": device_array,
    "to_device": to_device,
    "is_cuda_array": _is_cuda_array,
    "as_cuda_array": as_cuda_array,
    "cudadrv.devicearray.DeviceNDArray": DeviceNDArray,
    "cudadrv.devicearray.DeviceRecord": DeviceRecord,
    "kernels.transpose.transpose": transpose,
}
