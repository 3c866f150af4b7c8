"""PyTorch with no GPU. A "cuda" tensor is a CPU tensor whose storage is marked, so its views and gradients are too.

Only the program is told so. Inside its own functions torch sees CPU tensors, and takes its CPU paths.
"""

import re
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode
from torch.utils import _device
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from explainer.simulator.buffers import Buffer
from explainer.simulator.host import arrays, devices, runtime
from explainer.simulator.host.regions import Region, bytes_at
from explainer.simulator.host.unsupported import NotSimulated

CUDA = torch.device("cuda", 0)
RAN_ON_THE_CPU = "torch's own operations, which ran on the CPU, in order and without autocast"
ANSWERS = {"is_cuda": True, "is_cpu": False, "device": CUDA, "get_device": 0}
EMPTY = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
WAIT = ("item", "tolist", "__bool__", "__float__", "__int__", "__repr__", "__format__")
# These may be given tensors from both sides. So may any function, if those on the CPU are scalars or indices.
MAY_MIX = re.compile(r"copy_|__set|backward|grad|_has_|is_|new_|\w+_as_?$")

_REPORTED: WeakSet[runtime.Runtime] = WeakSet()


def is_on_device(value: Any) -> bool:
    """Return whether something is a tensor, or a storage, that is marked."""
    return hasattr(value if isinstance(value, torch.UntypedStorage) else _storage(value), "region")


def mark(storage: Any, region: Region | None = None) -> Any:
    """Return a storage, now on the device. It needs no region until a kernel uses it."""
    if runtime.OPEN and runtime.current() not in _REPORTED:
        _REPORTED.add(runtime.current())
        runtime.report_not_checked(RAN_ON_THE_CPU, "other-library", "torch")
    storage.region = region
    return storage


def buffer_of(tensor: Any) -> Buffer | None:
    """Return the memory of a tensor on the device, for a kernel."""
    with torch._C.DisableTorchFunction():
        if not isinstance(tensor, torch.Tensor) or not is_on_device(tensor):
            return None
        if tensor.requires_grad:
            raise RuntimeError("a kernel cannot take a tensor that requires grad. Give it tensor.detach()")
        if (name := str(tensor.dtype).removeprefix("torch.")) not in np.sctypeDict:
            raise NotSimulated(f"a tensor of {name} in a kernel")
        return _buffer(tensor, np.dtype(name))


def _buffer(tensor: Any, dtype: np.dtype[Any], is_written: bool = True) -> Buffer:
    storage = _storage(tensor)
    data = (
        bytes_at(storage.data_ptr(), storage.nbytes(), storage) if storage.nbytes() else np.empty(0, np.uint8)
    )
    start, region = data.ctypes.data, storage.region
    if not region or not region.start <= start <= region.start + len(region.written) - len(
        data
    ):  # Or resized.
        region = storage.region = Region(
            "device", start, np.full(len(data), is_written, np.uint8), runtime.current().device.context
        )
    offset = tensor.storage_offset() * dtype.itemsize if tensor.numel() else 0
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    buffer: Buffer = region.buffer(np.ndarray(tuple(tensor.shape), dtype, data, offset, strides))
    return buffer


def _storage(value: Any) -> Any:
    has_one = isinstance(value, torch.Tensor) and torch._C._has_storage(value)
    return value.untyped_storage() if has_one else None


def _tensors(*trees: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def _spread(result: Any, given: list[Any]) -> None:
    """What is computed from a tensor on the device is there too."""
    if any(map(is_on_device, given)):
        runtime.current().device.timeline.enqueue(0)
        old = {id(_storage(each)) for each in given}
        for storage in map(_storage, _tensors(result)):
            if storage is not None and id(storage) not in old and not is_on_device(storage):
                mark(storage)


class Spreading(TorchDispatchMode):  # type: ignore[misc]
    """Sees torch's operators, those of the backward pass among them."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operator would import dynamo, which takes seconds.

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = operator(*args, **options or {})
            _spread(result, _tensors(args, options))
            # The gradient of an output that was not used is made from nothing, and by no call of the program's.
            is_backward = getattr(_get_current_function_mode(), "roots", None)
            if is_backward and operator is torch.ops.aten.zeros.default:
                mark(_storage(result))
        return result


class _Crossing(torch.autograd.Function):  # type: ignore[misc]
    """A copy to the other side, whose gradient crosses back."""

    @staticmethod
    def forward(_: Any, tensor: Any) -> Any:
        with torch._C.DisableTorchFunction():
            copy = tensor.clone()
            if is_on_device(tensor):
                runtime.current().synchronize(0)
                del _storage(copy).region
            else:
                mark(_storage(copy))
        return copy

    @staticmethod
    def backward(_: Any, gradient: Any) -> Any:
        return _Crossing.apply(gradient)


class Answering(TorchFunctionMode):  # type: ignore[misc]
    """Sees the program's calls, and answers them as a build for CUDA would. A backward pass has `roots`."""

    def __init__(self, roots: Any = ()) -> None:
        super().__init__()
        self.roots = [root for root in roots if is_on_device(root)]

    def __torch_function__(self, function: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        options, name = dict(options or {}), getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(getattr(function.__self__, "fget", function.__self__), "__name__", "")
            return _attribute(args[0], name, function)
        if name in ("as_tensor", "asarray", "tensor") and args and isinstance(args[0], arrays.DeviceNDArray):
            args = (_shared(args[0].gpu_data), *args[1:])
            function = torch.clone if name == "tensor" and not options else function
        if name in ("device", "_parse_to"):
            return function(*map(_named, args[:1]), *args[1:], **options)
        given = _tensors(args, options)
        function, args, options, device = _destination(name, function, args, options)
        if any(map(is_on_device, given)):
            if name in ANSWERS:
                return ANSWERS[name]
            if device is None:
                _check(name, given, options)
        result = function(*args, **options)
        if name != "grad":  # A gradient is wherever its tensor is.
            _spread(result, given)
        if name == "_pack_padded_sequence":  # Its sizes stay on the CPU.
            vars(_storage(result[1])).pop("region", None)
        if isinstance(result, str) and given and is_on_device(given[0]):
            return _worded(name, result)
        if (
            device is not None
            and _storage(result) is not None
            and is_on_device(result) != (device.type == "cuda")
        ):
            is_leaf = options.get("requires_grad")
            result = _Crossing.apply(result.detach()).requires_grad_() if is_leaf else _Crossing.apply(result)
        if name in EMPTY and is_on_device(result) and "out" not in options:
            _storage(result).region = None
            buffer = _buffer(result, np.dtype(f"V{result.element_size()}"), is_written=False)
            buffer.region.poison_unwritten(buffer.values)
        return result


def _attribute(tensor: Any, name: str, get: Callable[[Any], Any]) -> Any:
    if name in ANSWERS and is_on_device(tensor):
        return ANSWERS[name]
    if name == "__cuda_array_interface__" and (buffer := buffer_of(tensor)):
        return {**buffer.values.__array_interface__, "version": 2}
    return get(tensor)


def _destination(name: str, function: Any, args: Any, options: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
    """Return a call as the CPU can make it, and the device that it names for its result, if it names one."""
    device, is_named = options.get("device"), "device" in options
    if name in ("to", "type_as"):
        is_copied, tensor = options.pop("copy", False), next(iter(_tensors(args[1:], options)), None)
        place = [_named(argument) for argument in args[1:2]]
        options |= {"device": _named(device)} if is_named else {}
        device, dtype, _, layout = torch._C._nn._parse_to(*place, *args[2:], **options)
        device = CUDA if is_on_device(tensor) else device
        options = {"dtype": dtype, "copy": is_copied, "memory_format": layout or torch.preserve_format}
        function, args, is_named = torch.Tensor.to, args[:1], False
    elif name in ("cuda", "cpu", "pin_memory"):
        device = (
            "cpu"
            if name != "cuda"
            else next((choice for choice in (*args[1:2], device) if choice is not None), 0)
        )
        function, args, options, is_named = torch.Tensor.to, args[:1], {}, False
    elif name == "type" and (kind := getattr(args[-1], "simulated_dtype", None)):
        function, args, device = torch.Tensor.to, (args[0], kind), CUDA
    elif device is None and function in _device._device_constructors() and _device.CURRENT_DEVICE:
        device, is_named = _device.CURRENT_DEVICE, True
    device = None if device is None else torch.device(_named(device))
    if device and device.type == "cuda":
        devices.select_device(device.index or 0)
        options |= {"device": "cpu"} if is_named else {}
    elif device and device.type != "cpu":
        options |= {"device": device}
    options |= {"pin_memory": False} if "pin_memory" in options else {}
    return function, args, options, device


def _named(device: Any) -> Any:
    return f"cuda:{device}" if isinstance(device, int) else device


def _check(name: str, given: list[Any], options: dict[str, Any]) -> None:
    """Raise what torch would for a call that has a tensor on the device."""
    if name in ("numpy", "__array__") and not options.get("force"):
        raise TypeError("a cuda:0 tensor cannot become a NumPy array. Use Tensor.cpu() first")
    if name in WAIT:
        runtime.current().synchronize(0)
    on_cpu = [each for each in given if each.ndim and each.is_floating_point() and not is_on_device(each)]
    if not MAY_MIX.match(name) and any(_storage(each) is not None for each in on_cpu):
        raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu")


def _shared(buffer: Buffer) -> Any:
    """Return a tensor over a device array, which torch can then write unseen."""
    buffer.region.poison_unwritten(buffer.values)
    tensor = torch.from_numpy(buffer.values)
    mark(_storage(tensor), buffer.region)
    return tensor


def _worded(name: str, text: str) -> str:
    if name == "type":
        return text.replace("torch.", "torch.cuda.")
    return re.sub(
        r"(,\s+(dtype|grad_fn|requires_grad)=.*)?\)$", r", device='cuda:0'\g<0>", text, count=1, flags=re.S
    )
