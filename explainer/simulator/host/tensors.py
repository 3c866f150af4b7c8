"""Answer a program's calls of PyTorch as a build for CUDA would, although every tensor is really on the CPU.

Only the program is told that a tensor is on the device. Inside its own functions, torch takes its CPU paths.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from explainer.simulator.host import arrays, devices, host_arrays, torch_memory, torch_operators
from explainer.simulator.host.torch_memory import CUDA, is_on_device, is_pinned, storage_of, tensors_in

CPU = torch.device("cpu")
DEVICE_ANSWERS = {"is_cuda": True, "is_cpu": False, "device": CUDA, "get_device": 0}
MOVES = ("to", "type_as", "cuda", "cpu")
FROM_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")
# These read a tensor's elements with no operator that `torch_operators.py` could see.
READ_ON_HOST = ("tolist", "__repr__", "__format__")
INDEX = ("__getitem__", "__setitem__", "index_put", "index_put_")
# These may be given tensors from both sides: they copy, or look only at shapes and types.
MAY_MIX = re.compile(
    r"copy_|__set__|backward|grad$|_has_|is_|new_|\w+_as_?$|_foreach_|result_type|broadcast_tensors|atleast_"
)
# These take lengths or positions as integer tensors on the CPU.
TAKE_CPU_INTEGERS = re.compile(r"_pack_padded|_pad_packed|lstm$|gru$|rnn_(tanh|relu)$|ctc_loss|tensor_split")
ARITHMETIC_IN_PLACE = re.compile(r"(add|sub|mul|div)_$|__i(add|sub|mul|truediv|div)__")


class CallMode(TorchFunctionMode):  # type: ignore[misc]
    """Sees the program's calls. A backward pass from some `roots` has a mode of its own."""

    def __init__(self, roots: Any = ()) -> None:
        super().__init__()
        self.is_backward = any(map(is_on_device, roots))

    def __torch_function__(self, function: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        options, name = dict(options or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return _attribute(args[0], function)
        if name in ("device", "_parse_to"):
            return function(*map(_named, args[:1]), *args[1:], **options)
        if name in DEVICE_ANSWERS and is_on_device(args[0]):
            return DEVICE_ANSWERS[name]
        if name == "is_pinned":
            return is_pinned(args[0])
        if name == "pin_memory":
            return _pin(args[0])
        if name in MOVES:
            return _move(name, args[0], args[1:], options)
        if name == "type" and (dtype := getattr(args[-1], "simulated_dtype", None)):
            return _move("to", args[0], (CUDA, dtype), {})
        if name == "type" and isinstance(args[-1], type(torch.FloatTensor)):
            return _move("to", args[0], (CPU, args[-1].dtype), {})
        if name in ("numpy", "__array__"):
            return _as_numpy(function, args, options)
        if name in FROM_DATA and args and isinstance(args[0], arrays.DeviceNDArray):
            args = (torch_memory.tensor_over(args[0].gpu_data), *args[1:])
            function = torch.clone if name == "tensor" and not options else function
        if function in _device._device_constructors() or "device" in options or "pin_memory" in options:
            return _create(name, function, args, options)
        return _compute(name, function, args, options)


def _attribute(tensor: Any, get: Any) -> Any:
    name = getattr(getattr(get.__self__, "fget", get.__self__), "__name__", "")
    if name in DEVICE_ANSWERS and is_on_device(tensor):
        return DEVICE_ANSWERS[name]
    if name == "__cuda_array_interface__" and (buffer := torch_memory.buffer_of(tensor)) is not None:
        address = tensor.data_ptr() if tensor.numel() else 0
        return {**buffer.values.__array_interface__, "data": (address, False), "version": 2}
    return get(tensor)


# Calls that stay on one side.


def _compute(name: str, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """Make a call whose results are wherever its arguments are."""
    # The second argument of a deep copy holds everything that has been copied so far.
    given = [args[0]] if name == "__deepcopy__" else tensors_in(args, options)
    if name in READ_ON_HOST:
        torch_operators.read_on_host(args[0])
    if not any(map(is_on_device, given)):
        return function(*args, **options)
    if _mixes_devices(name, args, given):
        raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu")
    result = function(*args, **options)
    if name != "grad":  # A gradient is wherever its tensor is.
        torch_memory.mark_results(result, given)
    if name in ("_pack_padded_sequence", "_pad_packed_sequence"):  # The lengths stay on the CPU.
        torch_memory.unmark(result[1])
    if name in torch_operators.EMPTY and is_on_device(result) and "out" not in options:
        torch_memory.mark_unwritten(result)
    return _with_device_named(name, result) if isinstance(result, str) and is_on_device(given[0]) else result


def _mixes_devices(name: str, args: Any, given: list[Any]) -> bool:
    """Return whether torch refuses a call, one of whose tensors is on the device, for another that is on the CPU."""
    if name in INDEX:  # Indices may be on the CPU, and an assignment copies.
        return not is_on_device(args[0]) and any(i.ndim and is_on_device(i) for i in tensors_in(args[1:2]))
    if MAY_MIX.match(name):
        return False
    on_cpu = [tensor for tensor in given if storage_of(tensor) is not None and not is_on_device(tensor)]
    if TAKE_CPU_INTEGERS.match(name):
        on_cpu = [tensor for tensor in on_cpu if tensor.is_floating_point()]
    if ARITHMETIC_IN_PLACE.match(name) and on_cpu and on_cpu[0] is given[0]:
        return True
    return any(tensor.ndim for tensor in on_cpu)  # One with no dimensions is passed as a number.


def _as_numpy(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    tensor = args[0]
    if is_on_device(tensor):
        if not options.get("force"):
            raise TypeError("a cuda:0 tensor cannot become a NumPy array. Use Tensor.cpu() first")
        tensor = _Transfer.apply(tensor, False)
    array = function(tensor, *args[1:], **options)
    if is_pinned(tensor) and array.ctypes.data == tensor.data_ptr():
        return torch_memory.values_of(tensor, array.dtype).view(host_arrays.HostArray)
    torch_operators.read_on_host(tensor)
    return array


def _with_device_named(name: str, text: str) -> str:
    if name == "type":
        return text.replace("torch.", "torch.cuda.")
    ending = r"(,\s+(dtype|grad_fn|requires_grad)=.*)?\)$"
    return re.sub(ending, r", device='cuda:0'\g<0>", text, count=1, flags=re.S)


# Calls that say where their result goes.


class _Transfer(torch.autograd.Function):  # type: ignore[misc]
    """A copy to the other side. Its gradient is copied back."""

    @staticmethod
    def forward(_: Any, tensor: Any, non_blocking: bool) -> Any:
        with torch._C.DisableTorchFunction():
            if not is_on_device(tensor):
                copy = torch.empty_like(tensor)
                torch_memory.mark(storage_of(copy))
            elif non_blocking:
                copy = torch_memory.pinned_like(tensor)
            else:
                copy = torch.empty_like(tensor)
                torch_memory.unmark(copy)
            return copy.copy_(tensor, non_blocking)

    @staticmethod
    def backward(_: Any, gradient: Any) -> Any:
        return _Transfer.apply(gradient, False), None


def _move(name: str, tensor: Any, args: Any, options: dict[str, Any]) -> Any:
    """Do what `to`, `type_as`, `cuda` or `cpu` does."""
    must_copy = options.pop("copy", False)
    if name == "cuda":
        options = dict(zip(("device", "non_blocking"), args, strict=False)) | options
        args, options["device"] = (), options.get("device") or CUDA
    elif name == "cpu":
        options["device"] = CPU
    elif name == "type_as":
        args, options = tensors_in(args, options), {}
    if "device" in options:
        options["device"] = _named(options["device"])
    device, dtype, non_blocking, order = torch._C._nn._parse_to(*map(_named, args[:1]), *args[1:], **options)
    if any(map(is_on_device, tensors_in(args, options))):
        device = CUDA
    conversion = {"dtype": dtype, "memory_format": order or torch.preserve_format}
    if device is not None and device.type not in ("cpu", "cuda"):
        return tensor.to(device, **conversion)
    if device is None or storage_of(tensor) is None or _selects_device(device) == is_on_device(tensor):
        return tensor.to(copy=must_copy, **conversion)
    if is_on_device(tensor):  # The device converts, so that the host need not read what is being copied.
        return _Transfer.apply(tensor.to(**conversion), non_blocking)
    return _Transfer.apply(tensor, non_blocking).to(**conversion)


def _pin(tensor: Any) -> Any:
    if is_on_device(tensor):
        raise RuntimeError("only a tensor on the CPU can be pinned, and this one is on cuda:0")
    return tensor if is_pinned(tensor) else torch_memory.pinned_like(tensor).copy_(tensor)


def _create(name: str, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """Make a call such as `torch.zeros` or `torch.tensor`, which takes a device for its result."""
    is_constructor = function in _device._device_constructors()
    device = _named(options.pop("device", None)) or (_device.CURRENT_DEVICE if is_constructor else None)
    wants_pinned = options.pop("pin_memory", False)
    follows_argument = "out" in options or (
        name in FROM_DATA and storage_of(next(iter(args), None)) is not None
    )
    if device is None and (follows_argument or not is_constructor):
        result = _compute(name, function, args, options)
    elif (device := torch.device(device or CPU)).type in ("cpu", "cuda"):
        if name in FROM_DATA and args and isinstance(args[0], list | tuple):
            for item in args[0]:
                torch_operators.read_on_host(item)
        result = _place(name, function(*args, **options, device=CPU), _selects_device(device), options)
    else:
        result = function(*args, **options, device=device)
    return _pin(result.detach()).requires_grad_(result.requires_grad) if wants_pinned else result


def _place(name: str, result: Any, on_device: bool, options: dict[str, Any]) -> Any:
    """Return a result that was made on the CPU, on the side that the program asked for."""
    if storage_of(result) is None or "out" in options:
        return result
    if name in FROM_DATA:  # It may share the memory of its argument, so it is copied.
        if on_device == is_on_device(result):
            return result
        if options.get("requires_grad"):
            return _Transfer.apply(result.detach(), False).requires_grad_()
        return _Transfer.apply(result, False)
    if not on_device:
        torch_memory.unmark(result)
    elif name in torch_operators.EMPTY:
        torch_memory.mark(storage_of(result))
        torch_memory.mark_unwritten(result)
    elif not is_on_device(result):
        torch_memory.mark(storage_of(result))
        torch_operators.fill_on_device(name, result)
    return result


def _selects_device(device: Any) -> bool:
    """Return whether a `torch.device` is the GPU. Raise if it is a GPU that does not exist."""
    if device.type == "cuda":
        devices.select_device(device.index or 0)
    return bool(device.type == "cuda")


def _named(device: Any) -> Any:
    """A CPU build does not know that a number means a GPU."""
    return f"cuda:{device}" if isinstance(device, int) else device
