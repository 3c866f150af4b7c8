"""Device arrays: views of a Buffer, which allow only what numba's own allow."""

from collections.abc import Iterator
from copy import copy as shallow_copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer.base.memory import allocate
from explainer.base.report import InputError
from explainer.simulator.buffers import Buffer, poison
from explainer.simulator.frontend.internals import prepare_shape_strides_dtype
from explainer.simulator.host.errors import OUT_OF_MEMORY, CudaAPIError, Lacking, Partial

NOT_CONTIGUOUS = (
    "Array contains non-contiguous buffer and cannot be copied to or from a device; use np.ascontiguousarray"
)


class DeviceNDArray(Partial):
    """With `gpu_data` it is a view that starts where that does, and otherwise new and uninitialised."""

    __cuda_ndarray__ = True

    def __init__(
        self, shape: Any, strides: Any, dtype: DTypeLike, stream: Any = 0, gpu_data: Buffer | None = None
    ) -> None:
        shape, strides, dtype = layout(shape, strides, dtype, "C")
        whole = _new_buffer(extent(shape, strides, dtype), dtype) if gpu_data is None else gpu_data
        values = np.ndarray(shape, dtype, whole.data, whole.offset, strides)
        self.gpu_data, self.stream = replace(whole, values=values), stream

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "strides", "dtype", "ndim", "size", "nbytes", "flags"):
            return getattr(self.gpu_data.values, name)
        if name in ("get_ipc_handle", "device_ctypes_pointer", "__cuda_array_interface__"):
            return super().__getattr__(name)
        raise AttributeError(f"a device array has no {name}; copy_to_host() gives a NumPy array")

    @property
    def alloc_size(self) -> int:
        return extent(self.shape, self.strides, self.dtype)

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self.gpu_data.values)

    def is_c_contiguous(self) -> bool:
        return bool(self.flags.c_contiguous)

    def is_f_contiguous(self) -> bool:
        return bool(self.flags.f_contiguous)

    def __len__(self) -> int:
        return len(self.gpu_data)

    def __repr__(self) -> str:
        return f"<simulated device array of {self.dtype}, shape {self.shape}>"

    # Copies.

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> Any:
        values = self.gpu_data.values
        if any(stride < 0 for stride in values.strides):
            raise NotImplementedError(f"D->H copy not implemented for negative strides: {values.strides}")
        if ary is None:
            return values.copy(order="K")
        _check_alike(values, ary, with_strides=True)
        np.asarray(ary)[...] = values.reshape(ary.shape)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        if ary.size == 0:
            return
        is_on_device = isinstance(ary, DeviceNDArray)
        source = ary.gpu_data.values if is_on_device else np.asarray(ary)
        for each in (self.gpu_data.values, source)[: 1 + is_on_device]:
            check_contiguous(each)
        _check_alike(self.gpu_data.values, source, with_strides=is_on_device)
        self._assign(ary._viewing(source.reshape(self.shape)) if is_on_device else source.reshape(self.shape))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("`copy=False` is not supported: a device array is always copied to the host")
        return np.asarray(self.copy_to_host(), dtype)

    def __getitem__(self, key: Any, stream: Any = 0) -> Any:
        part = self._part(key)
        return part if part.ndim or part.dtype.names else part.gpu_data.values[()]

    def __setitem__(self, key: Any, value: Any, stream: Any = 0) -> None:
        self._part(key)._assign(value if isinstance(value, DeviceNDArray) else np.asarray(value))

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

    def reshape(self, *shape: Any, order: Any = "C") -> "DeviceNDArray":
        values = self.gpu_data.values.reshape(*shape, order=order)
        if values.size and not np.may_share_memory(values, self.gpu_data.data):
            raise NotImplementedError("operation requires copying")
        return self._viewing(values)

    def ravel(self, order: str = "C", stream: Any = 0) -> "DeviceNDArray":
        return self.reshape(-1, order=order)

    def squeeze(self, axis: Any = None, stream: Any = 0) -> "DeviceNDArray":
        return self._viewing(self.gpu_data.values.squeeze(axis))

    def view(self, dtype: DTypeLike) -> "DeviceNDArray":
        return self._viewing(self.gpu_data.values.view(dtype))

    def split(self, section: int, stream: Any = 0) -> Iterator["DeviceNDArray"]:
        if self.ndim != 1:
            raise ValueError("only a 1-D array can be split")
        return (self[start : start + section] for start in range(0, len(self), section))

    def bind(self, stream: Any = 0) -> "DeviceNDArray":
        bound = shallow_copy(self)
        bound.stream = stream
        return bound

    def _viewing(self, values: NDArray[Any]) -> "DeviceNDArray":
        view = object.__new__(DeviceRecord if values.dtype.names and not values.ndim else DeviceNDArray)
        view.gpu_data, view.stream = replace(self.gpu_data, values=values), self.stream
        return view

    def _part(self, key: Any) -> "DeviceNDArray":
        if isinstance(self, DeviceRecord):
            return self._viewing(self.gpu_data.values[key])
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(each, Integral | slice) for each in keys):
            raise TypeError(f"a device array takes only integers and slices as indices, not {key!r}")
        return self._viewing(self.gpu_data.values[(*keys, ...)])

    def _assign(self, source: "DeviceNDArray | NDArray[Any]") -> None:
        """What is copied from an element that was never written is not written either."""
        own = self.gpu_data
        if source.ndim > self.ndim:
            raise ValueError(f"Can't assign {source.ndim}-D array to {self.ndim}-D self")
        if isinstance(source, DeviceNDArray):
            flags = source.gpu_data.written_bytes()
            own.values[...] = source.gpu_data.values
            own.written_bytes()[...] = flags if source.dtype == self.dtype else flags.all(-1, keepdims=True)
        else:
            own.values[...], own.written_bytes()[...] = source, 1


class DeviceRecord(DeviceNDArray):
    """One struct, indexed by its fields' names."""

    @property
    def _numba_type_(self) -> Any:
        return numba.from_dtype(self.dtype)


def layout(shape: Any, strides: Any, dtype: DTypeLike, order: str) -> Any:
    """Return the shape, the strides and the dtype of a new array."""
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
    """Return a new array that holds rubbish until it is written."""
    shape, strides, dtype = layout(shape, strides, dtype, order)
    return DeviceNDArray(shape, strides, dtype, stream)


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: DeviceNDArray | None = None) -> DeviceNDArray:
    """Return a device array with the contents of a host array, a struct, a list or a number."""
    if to is not None:
        if copy:
            to.copy_to_device(obj)
        return to
    if isinstance(obj, DeviceNDArray):
        return obj
    if hasattr(obj, "__cuda_array_interface__"):
        raise Lacking(f"a real GPU's arrays, such as this {type(obj).__name__}")
    host = np.asarray(obj)
    if host.dtype.hasobject:
        raise TypeError("a device cannot hold Python objects; use an array of numbers or structs")
    check_contiguous(host)
    array = (DeviceRecord if isinstance(obj, np.void) else DeviceNDArray)(
        host.shape, host.strides, host.dtype, stream
    )
    if copy:
        array.gpu_data.values[...], array.gpu_data.written[:] = host, 1
    return array


def transpose(a: DeviceNDArray, b: DeviceNDArray | None = None) -> DeviceNDArray:
    """Return the transpose of a matrix, in `b` or in a new array."""
    b = device_array(a.shape[::-1], a.dtype) if b is None else b
    b[:] = DeviceNDArray(a.shape[::-1], a.strides[::-1], a.dtype, gpu_data=a.gpu_data)
    return b


def _new_buffer(size: int, dtype: np.dtype[Any]) -> Buffer:
    try:
        data = allocate((size,), np.uint8, "a simulated device array", "Use a smaller problem.")
    except InputError as error:
        raise CudaAPIError(OUT_OF_MEMORY, f"CUDA_ERROR_OUT_OF_MEMORY: {error}") from None
    poison(data if size % dtype.itemsize else data.view(dtype))
    return Buffer(data, data, np.zeros(size, np.uint8))


def _check_alike(one: NDArray[Any], other: NDArray[Any], with_strides: bool) -> None:
    if one.dtype != other.dtype:
        raise TypeError(f"incompatible dtype: {one.dtype} vs. {other.dtype}")
    if one.squeeze().shape != other.squeeze().shape:
        raise ValueError(f"incompatible shape: {one.shape} vs. {other.shape}")
    if with_strides and one.size and one.squeeze().strides != other.squeeze().strides:
        raise ValueError(f"incompatible strides: {one.strides} vs. {other.strides}")


def _as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    if not _is_cuda_array(obj):
        raise TypeError("*obj* doesn't implement the cuda array interface.")
    return to_device(obj)


def _is_cuda_array(obj: Any) -> bool:
    return isinstance(obj, DeviceNDArray) or hasattr(obj, "__cuda_array_interface__")


NAMES: dict[str, Any] = {
    "device_array": device_array,
    "to_device": to_device,
    "is_cuda_array": _is_cuda_array,
    "as_cuda_array": _as_cuda_array,
    "cudadrv.devicearray.DeviceNDArray": DeviceNDArray,
    "cudadrv.devicearray.DeviceRecord": DeviceRecord,
    "kernels.transpose.transpose": transpose,
}
