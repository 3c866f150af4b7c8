"""Switch PyTorch's simulated device on: replace the functions of `torch.cuda`, and watch torch in every thread.

`tensors.py` answers the program's calls, `torch_operators.py` queues their work on the streams of `torch_streams.py`,
and `torch_memory.py` knows where each tensor lives.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_map_only

from explainer.simulator.host import arrays, devices, runtime, torch_memory, torch_streams
from explainer.simulator.host.tensors import CallMode
from explainer.simulator.host.torch_memory import CUDA
from explainer.simulator.host.torch_operators import OperatorMode
from explainer.simulator.host.unsupported import (
    NotSimulatedAttribute,
    PartlySimulated,
    is_spelled_out,
    not_simulated,
)

DEVICE = devices.GPUS[0]
OLD_TYPES = {
    "BFloat16Tensor": torch.bfloat16,
    "HalfTensor": torch.float16,
    "FloatTensor": torch.float32,
    "DoubleTensor": torch.float64,
    "CharTensor": torch.int8,
    "ShortTensor": torch.int16,
    "IntTensor": torch.int32,
    "LongTensor": torch.int64,
    "ByteTensor": torch.uint8,
    "BoolTensor": torch.bool,
}
# In a CPU build, these fail with errors of their own. The others reach `_lazy_init` or `MissingFunctions`.
NOT_SIMULATED = """CUDAGraph graph graph_pool_handle make_graphed_callables CUDAPluggableAllocator MemPool
caching_allocator_alloc check_error cudart memory_summary clock_rate device_memory_used memory_usage power_draw
temperature utilization"""
NOT_SIMULATED_IN_ACCELERATOR = """Graph current_device_idx set_device_idx get_device_capability empty_host_cache
get_memory_info memory_stats memory_allocated max_memory_allocated memory_reserved max_memory_reserved
reset_accumulated_memory_stats reset_peak_memory_stats"""


class Generator(torch.Generator):  # type: ignore[misc]
    """The CPU's generator, whatever the device."""

    def __new__(cls, device: Any = None) -> Any:
        return super().__new__(cls)


class CudaDeviceProperties(PartlySimulated):
    """What `torch.cuda.get_device_properties` returns."""

    def __init__(self) -> None:
        self.name = str(DEVICE.name)
        self.major, self.minor = DEVICE.compute_capability
        self.total_memory = devices.CONTEXT.get_memory_info().total
        self.multi_processor_count = DEVICE.MULTIPROCESSOR_COUNT
        self.warp_size = DEVICE.WARP_SIZE

    def __repr__(self) -> str:
        return f"CudaDeviceProperties({vars(self)})"


def _scatter(_: Any, *given: Any) -> Any:
    """For `DataParallel`, whose one device takes the whole batch."""
    return tuple([tree_map_only(torch.Tensor, torch.Tensor.cuda, inputs)] for inputs in given[:2])


def _select(device: Any = None) -> None:
    """Raise unless an index, a name or a `torch.device` means the only GPU. A negative index means no change."""
    index = torch.device(device).index if isinstance(device, str | torch.device) else device
    devices.select_device(max(index or 0, 0))


def _use_device(device: Any) -> AbstractContextManager[None]:
    _select(device)
    return nullcontext()


class MissingFunctions:
    """Looks up the names that `torch._C` lacks. A build for CUDA has the functions behind torch.cuda there."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_cuda_", "_host_", "_graph_pool")):
            raise NotSimulatedAttribute(f"this part of torch.cuda ({name})", is_spelled_out())
        raise AttributeError(f"module 'torch._C' has no attribute {name!r}")


def _old_type(dtype: Any) -> Callable[..., Any]:
    """Return a constructor such as `torch.cuda.FloatTensor`, which takes sizes or data."""

    def new(*given: Any) -> Any:
        is_data = given and not isinstance(given[0], int | torch.Size)
        return (torch.tensor if is_data else torch.empty)(*given or [0], dtype=dtype, device=CUDA)

    vars(new)["simulated_dtype"] = dtype
    return new


# Two names never share a function here, because dynamo tells them apart by identity.
CUDA_NAMES: dict[str, Any] = {
    "is_available": lambda: True,
    "init": lambda: None,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "set_device": _select,
    "device": _use_device,
    "device_of": lambda tensor: nullcontext(),
    "get_device_properties": lambda device=None: CudaDeviceProperties(),
    "mem_get_info": lambda device=None: tuple(devices.CONTEXT.get_memory_info()),
    "reset_peak_memory_stats": lambda device=None: None,
    "is_current_stream_capturing": lambda: False,
    **torch_streams.NAMES,
    **{name: _old_type(dtype) for name, dtype in OLD_TYPES.items()},
    **{name: not_simulated(f"torch.cuda.{name}") for name in NOT_SIMULATED.split()},
}
# A DataLoader asks these whether to pin its batches.
ACCELERATOR_NAMES: dict[str, Any] = {
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "current_accelerator": lambda check_available=False: torch.device("cuda"),
    "current_device_index": lambda: 0,
    "set_device_index": lambda device: _select(device),
    "current_stream": lambda device=None: torch_streams.THREAD.stream,
    "set_stream": lambda stream: torch_streams.set_stream(stream),
    "synchronize": lambda device=None: runtime.current().synchronize(),
    "empty_cache": lambda: None,
    **{name: not_simulated(f"torch.accelerator.{name}") for name in NOT_SIMULATED_IN_ACCELERATOR.split()},
}
# Labels for a profiler change nothing in a program.
NVTX_NAMES: dict[str, Any] = {
    name: lambda *_: 0 for name in ("range_push", "range_pop", "range_start", "range_end", "mark")
}


def install(undo: ExitStack) -> None:
    """Offer "cuda" tensors until `undo` closes."""
    start, backward = threading.Thread.start, torch.autograd._engine_run_backward

    def start_with_modes(thread: threading.Thread) -> None:
        vars(thread)["run"] = partial(_with_modes, thread.run)
        start(thread)

    def run_backward(roots: Any, *args: Any, **options: Any) -> Any:
        # The pass calls the program's own Functions and hooks, so it needs a mode too.
        with torch_streams.streams_of_forward_pass(roots), CallMode(roots):
            return backward(roots, *args, **options)

    needs_gpu = not_simulated("this part of torch.cuda")
    for change in (
        patch.multiple(torch.cuda, create=True, **CUDA_NAMES),
        patch.multiple(torch.accelerator, create=True, **ACCELERATOR_NAMES),
        patch.multiple(torch.cuda.nvtx, **NVTX_NAMES),
        *(
            patch.object(module, "_lazy_init", needs_gpu)
            for module in (torch.cuda, torch.cuda.memory, torch.cuda.random)
        ),
        patch.object(torch._C, "__getattr__", MissingFunctions().__getattr__, create=True),
        patch.multiple(torch, Generator=Generator, from_numpy=torch_memory.from_numpy),
        patch.multiple(torch, Stream=torch_streams.AnyDeviceStream, Event=torch_streams.AnyDeviceEvent),
        patch.object(
            torch.Tensor, "record_stream", lambda tensor, stream: None
        ),  # Memory is never reused early.
        patch.object(torch.backends.cudnn, "is_acceptable", lambda tensor: False),
        patch.object(torch.nn.DataParallel, "scatter", _scatter),
        patch.object(torch.autograd, "_engine_run_backward", run_backward),
        patch.object(torch.serialization, "_package_registry", [*torch.serialization._package_registry]),
        patch.object(threading.Thread, "start", start_with_modes),
        patch.object(arrays, "ADAPTERS", [*arrays.ADAPTERS, torch_memory.buffer_of]),
        patch.object(torch_streams, "THREAD", torch_streams.ThreadStreams()),
        OperatorMode(),
        CallMode(),
    ):
        undo.enter_context(change)
    torch.serialization.register_package(0, _saved_location, _restore_location)


def _with_modes(run: Callable[[], None]) -> None:
    with OperatorMode(), CallMode():
        run()


def _saved_location(storage: Any) -> str | None:
    """`torch.save` copies a storage to the host, and so it waits for the current stream."""
    if not torch_memory.is_on_device(storage):
        return None
    runtime.current().synchronize(torch_streams.current_handle())
    return str(CUDA)


def _restore_location(storage: Any, location: str) -> Any:
    return torch_memory.mark(storage) if location.startswith("cuda") else None
