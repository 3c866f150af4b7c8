"""Pinned, mapped and managed arrays: ordinary NumPy arrays that report the host's reads and writes.

NumPy lets a subclass see most accesses, but not all. `pending.py` finds the races that this file cannot see.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer.simulator.buffers import Buffer
from explainer.simulator.host import arrays
from explainer.simulator.host.arrays import DeviceNDArray, check_contiguous, extent, layout
from explainer.simulator.host.callers import caller
from explainer.simulator.host.regions import HostAllocation, Lifetime, Region, allocated_region
from explainer.simulator.host.runtime import OPEN, current
from explainer.simulator.host.stream_races import THE_HOST
from explainer.simulator.host.work import Work

# Methods that do not go through a ufunc. One that returns a view has read nothing.
READERS = """argmax argmin argpartition argsort astype byteswap choose compress copy dot dump dumps flatten nonzero
ravel repeat reshape round searchsorted take tobytes tofile tolist __bool__ __complex__ __contains__ __copy__
__deepcopy__ __float__ __format__ __index__ __int__ __reduce_ex__ __repr__ __str__"""
CHANGERS = "fill partition put sort"
# NumPy's functions that look at no element, and those that change their first argument.
READ_NOTHING = (
    "empty_like full_like ones_like zeros_like may_share_memory shares_memory ndim shape size result_type"
)
FILLERS = "copyto fill_diagonal place put put_along_axis putmask"


def _touch(array: Any, kind: str, key: Any = ...) -> None:
    if not isinstance(array, HostArray) or (region := allocated_region(array)) is None:
        return
    values = np.asarray(array)
    if OPEN and (region in (runtime := current()).device.pending or region.lifetime.ended_by):
        with runtime.host_access() as device:
            Work(device, runtime.settings.ignore, THE_HOST, None).touch(region, kind, values, key)
    if kind == "write" and values.size:
        # See each element's flags as one item, so that any index picks from them what it picks from the array.
        element, offset = np.dtype(f"V{values.itemsize}"), values.ctypes.data - region.start
        flags = np.ndarray(values.shape, element, region.written, offset, values.strides)
        flags[key] = np.void(b"\1" * values.itemsize)


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, HostArray) else value


def _flattened(values: Any) -> Iterator[Any]:
    for value in values:
        yield from _flattened(value) if isinstance(value, list | tuple) else [value]


def _is_a_view(result: Any, array: NDArray[Any]) -> bool:
    return any(
        isinstance(operand, np.ndarray) and np.may_share_memory(_plain(operand), _plain(array))
        for operand in _flattened([result])
    )


class HostArray(np.ndarray[Any, Any]):
    """Its views are watched too, and anything that is computed from it is an ordinary array."""

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if isinstance(part, np.ndarray) and (not part.size or _is_a_view(part, self)):
            return part.view(type(self))
        _touch(self, "read", key)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        _touch(value, "read")
        np.asarray(self)[key] = _plain(value)
        first_key = key[0] if isinstance(key, list) and key else key
        if self.dtype.names and isinstance(first_key, str):  # Fields are picked by name.
            _touch(self[key], "write")
        else:
            _touch(self, "write", key)

    def item(self, *index: Any) -> Any:
        value = np.asarray(self).item(*index)
        if len(np.ravel(index)) == self.ndim:
            _touch(self, "read", tuple(np.ravel(index)))
        else:  # The index counts through the flattened array, or there is only one element.
            _touch(self, "read", np.unravel_index(int(np.sum(index)) % self.size, self.shape))
        return value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.pop("out", ())
        for operand in inputs:
            _touch(operand, "read", inputs[1] if method == "at" and operand is inputs[0] else ...)
        plain = {name: _plain(value) for name, value in options.items()}
        plain |= {"out": tuple(map(_plain, outputs))} if outputs else {}
        result = getattr(ufunc, method)(*map(_plain, inputs), **plain)
        for operand in outputs:
            _touch(operand, "write")
        if method == "at":
            _touch(inputs[0], "write", inputs[1])
        return outputs[0] if len(outputs) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        def plain(value: Any) -> Any:
            return type(value)(map(plain, value)) if type(value) in (list, tuple) else _plain(value)

        result = function(*plain(args), **{name: plain(value) for name, value in options.items()})
        if function.__name__ in READ_NOTHING.split():
            return result
        changed = args[0] if args and function.__name__ in FILLERS.split() else options.get("out")
        for operand in _flattened([*args, *options.values()]):
            if operand is changed:
                _touch(operand, "write")
            elif isinstance(operand, HostArray) and _is_a_view(result, operand):
                parts = [
                    part.view(type(operand)) if _is_a_view(part, operand) else part
                    for part in _flattened([result])
                ]
                result = parts[0] if isinstance(result, np.ndarray) else type(result)(parts)
            else:
                _touch(operand, "read")
        return result


def _watching(name: str, kind: str) -> Callable[..., Any]:
    def method(self: HostArray, *args: Any, **options: Any) -> Any:
        result = getattr(np.asarray(self), name)(*args, **options)
        if isinstance(result, np.ndarray) and _is_a_view(result, self):
            return result.view(type(self))
        _touch(self, kind)
        return result

    return method


for _name in (*READERS.split(), *CHANGERS.split()):
    setattr(HostArray, _name, _watching(_name, "write" if _name in CHANGERS.split() else "read"))


class MappedNDArray(HostArray):
    """An array that the host and kernels both use."""

    stream: Any = 0

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> Any:
        return arrays.as_cuda_array(self).copy_to_host(ary, stream or self.stream)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        arrays.as_cuda_array(self).copy_to_device(ary, stream or self.stream)


def _new(kind: str, shape: Any, dtype: DTypeLike, strides: Any, order: str, stream: Any = 0) -> Any:
    shape, strides, element = layout(shape, strides, dtype, order)
    owner = HostAllocation(arrays.new_bytes(extent(shape, strides, element)))
    data = np.asarray(owner)
    with current().cuda_call() as device:
        region = owner.region = Region(kind, data.ctypes.data, np.zeros_like(data), device.context, ref(data))
    values = np.ndarray(shape, element, data, 0, strides)
    region.poison_unwritten(values)
    array = values.view(HostArray if kind == "pinned" else MappedNDArray)
    vars(array)["stream"] = stream
    return array


def pinned_array(shape: Any, dtype: DTypeLike = np.float64, strides: Any = None, order: str = "C") -> Any:
    """Return a new host array, for which copies on a stream are asynchronous."""
    return _new("pinned", shape, dtype, strides, order)


def mapped_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = 0,
    portable: bool = False,
    wc: bool = False,
) -> Any:
    """Return a new host array that kernels use in place."""
    return _new("mapped", shape, dtype, strides, order, stream)


def managed_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = 0,
    attach_global: bool = True,
) -> Any:
    """Return a new array in managed memory, which CUDA moves between the host and the GPU as each one uses it."""
    return _new("managed", shape, dtype, strides, order, stream)


@contextmanager
def pinned(*given: NDArray[Any]) -> Iterator[None]:
    """Pin ordinary arrays for a while, so that copies to and from them are asynchronous."""
    with current().cuda_call() as device:
        regions = [region for region in map(device.region_of, given) if region.kind == "pageable"]
    for region in regions:
        region.kind = "pinned"
    try:
        yield
    finally:
        for region in regions:
            region.kind = "pageable"


@contextmanager
def mapped(*given: NDArray[Any], stream: Any = 0) -> Iterator[Any]:
    """Give device arrays that are these host arrays' own memory, until the `with` ends."""
    lifetime, views = Lifetime(), []
    ending = f"the end of the `with` on {caller().with_code()}"
    for array in given:
        check_contiguous(array)
        region = current().device.region_of(array)
        mapping = replace(region, kind="mapped", lifetime=lifetime, mapping_of=region)
        buffer: Buffer = mapping.buffer(np.asarray(array))
        views.append(DeviceNDArray.over(buffer, stream))
    try:
        with pinned(*given):
            yield views[0] if len(views) == 1 else views
    finally:
        lifetime.ended_by = ending


NAMES: dict[str, Any] = {
    "pinned_array": pinned_array,
    "mapped_array": mapped_array,
    "managed_array": managed_array,
    "pinned": pinned,
    "mapped": mapped,
}
