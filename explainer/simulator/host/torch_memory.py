"""Where a PyTorch tensor lives. A "cuda" tensor is a CPU tensor whose storage is marked, so its views are too.

A storage on the device has the attribute `region`. A pinned one has `pinned_bytes`, the pinned array that holds it.
"""

from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._pytree import tree_leaves

from explainer.simulator.buffers import Buffer
from explainer.simulator.host import host_arrays, runtime, streams
from explainer.simulator.host.regions import Region, allocated_region, bytes_at, root_of
from explainer.simulator.host.unsupported import NotSimulated

CUDA = torch.device("cuda", 0)
RAN_ON_THE_CPU = "the results of torch's own operations, which ran on the CPU and without autocast"

_STARTED: WeakSet[runtime.Runtime] = WeakSet()
_from_numpy = torch.from_numpy


def tensors_in(*trees: Any) -> list[Any]:
    """Return the tensors in some nested lists, tuples and dictionaries."""
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def storage_of(value: Any) -> Any:
    """Return a tensor's storage, or None for a sparse tensor and for anything that is not a tensor."""
    has_one = isinstance(value, torch.Tensor) and torch._C._has_storage(value)
    return value.untyped_storage() if has_one else None


def is_on_device(value: Any) -> bool:
    """Return whether something is a tensor, or a storage, on the device."""
    return hasattr(value if isinstance(value, torch.UntypedStorage) else storage_of(value), "region")


def is_pinned(value: Any) -> bool:
    return hasattr(storage_of(value), "pinned_bytes")


def mark(storage: Any, region: Region | None = None) -> Any:
    """Return a storage, which is now on the device. Without a region, it gets one when work first uses it."""
    if runtime.OPEN and runtime.current() not in _STARTED:
        _STARTED.add(runtime.current())
        runtime.report_not_checked(RAN_ON_THE_CPU, "other-library", "torch")
        # Work on the default stream must be remembered from now on: a side stream that is made later can race with it.
        streams.new_stream(is_blocking=False)
    storage.region = region
    return storage


def unmark(tensor: Any) -> None:
    """Say that a new tensor is on the CPU after all."""
    vars(storage_of(tensor)).pop("region", None)


def mark_results(results: Any, given: list[Any]) -> list[Any]:
    """Put the new tensors that were computed from tensors on the device there too, and return them."""
    old = {id(storage_of(tensor)) for tensor in given}
    new = [
        tensor
        for tensor in tensors_in(results)
        if storage_of(tensor) is not None and id(storage_of(tensor)) not in old and not tensor.is_meta
    ]
    for tensor in new:
        if not is_on_device(tensor):
            mark(storage_of(tensor))
    return new


def mark_unwritten(tensor: Any) -> None:
    """Say that nothing has written a new tensor on the device."""
    storage_of(tensor).region = None
    region_of(tensor, is_written=False).poison_unwritten(values_of(tensor))


def region_of(tensor: Any, is_written: bool = True) -> Region:
    """Return the region of a tensor that is pinned or on the device. A resized storage gets a new one."""
    storage = storage_of(tensor)
    if is_pinned(tensor) and (pinned := allocated_region(storage.pinned_bytes)):
        return pinned
    region: Region | None = storage.region
    start, size = storage.data_ptr(), storage.nbytes()
    if region is None or not region.start <= start <= region.start + len(region.written) - size:
        written = np.full(size, is_written, np.uint8)
        region = storage.region = Region("device", start, written, runtime.current().device.context)
    return region


def values_of(tensor: Any, dtype: Any = None) -> NDArray[Any]:
    """Return an array over a tensor's memory. Without a dtype, its elements are raw bytes."""
    storage, size = storage_of(tensor), tensor.element_size()
    data = (
        storage.pinned_bytes if is_pinned(tensor) else bytes_at(storage.data_ptr(), storage.nbytes(), storage)
    )
    offset = tensor.storage_offset() * size if tensor.numel() else 0
    strides = [stride * size for stride in tensor.stride()]
    return np.ndarray(tuple(tensor.shape), dtype or f"V{size}", data, offset, strides)


def buffer_of(tensor: Any) -> Buffer | None:
    """Return the memory of a tensor on the device, for a kernel."""
    with torch._C.DisableTorchFunction():
        if not isinstance(tensor, torch.Tensor) or not is_on_device(tensor):
            return None
        if tensor.requires_grad:
            raise RuntimeError("a kernel cannot take a tensor that requires grad. Give it tensor.detach()")
        if (name := str(tensor.dtype).removeprefix("torch.")) not in np.sctypeDict:
            raise NotSimulated(f"a tensor of {name} in a kernel")
        return region_of(tensor).buffer(values_of(tensor, name))


def tensor_over(buffer: Buffer) -> Any:
    """Return a tensor that shares the memory of a device array."""
    buffer.region.poison_unwritten(buffer.values)  # Then we can see which elements torch writes.
    tensor = _from_numpy(buffer.values)
    mark(storage_of(tensor), buffer.region)
    return tensor


def from_numpy(array: Any) -> Any:
    """Do what `torch.from_numpy` does. The tensor is pinned if the array is."""
    tensor = _from_numpy(array)
    if (region := allocated_region(array)) and array.size:
        storage = storage_of(tensor)
        storage.pinned_bytes = root_of(array)[storage.data_ptr() - region.start :]
    return tensor


def pinned_like(tensor: Any) -> Any:
    """Return an unwritten pinned tensor with the shape, the dtype and the order of another."""
    result = torch.empty_like(tensor)
    unmark(result)
    if not result.numel():
        return result
    pinned = from_numpy(host_arrays.pinned_array(result.nbytes, np.uint8))
    return result.set_(storage_of(pinned), 0, result.shape, result.stride())
