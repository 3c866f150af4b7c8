"""Switch PyTorch's simulated device on: `torch.cuda`'s functions, and the modes of `tensors.py` in every thread."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_map_only

from explainer.simulator.host import arrays, devices, runtime, streams, tensors
from explainer.simulator.host.unsupported import not_simulated

DEVICE = devices.GPUS[0]
TYPES = {
    "Float": "float32",
    "Double": "float64",
    "Int": "int32",
    "Long": "int64",
    "Byte": "uint8",
    "Bool": "bool",
}


class Stream(nullcontext[None]):
    """Torch's work is done in order, so each of its streams is the default one."""

    cuda_stream, device = 0, tensors.CUDA

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def synchronize(self) -> None:
        runtime.current().synchronize()

    def wait_stream(self, _: Any) -> None:
        pass

    wait_event = wait_stream


class Event(streams.Event):
    """numba's, on that stream."""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def record(self, stream: Any = None) -> None:
        super().record()

    def wait(self, stream: Any = None) -> None:
        super().wait()


class Generator(torch.Generator):  # type: ignore[misc]
    """The CPU's, whatever the device."""

    def __new__(cls, device: Any = None) -> Any:
        return super().__new__(cls)


def _scatter(_: Any, *given: Any) -> Any:
    """For `DataParallel`, whose one device takes the whole batch."""
    return tuple([tree_map_only(torch.Tensor, torch.Tensor.cuda, inputs)] for inputs in given[:2])


def _properties(device: Any = None) -> SimpleNamespace:
    (major, minor), memory = DEVICE.compute_capability, devices.CONTEXT.get_memory_info().total
    return SimpleNamespace(
        name=str(DEVICE.name), major=major, minor=minor, total_memory=memory,
        multi_processor_count=DEVICE.MULTIPROCESSOR_COUNT, warp_size=DEVICE.WARP_SIZE,
    )  # fmt: skip


def _old_type(dtype: Any) -> Callable[..., Any]:
    """Return the like of `torch.cuda.FloatTensor`, which takes sizes or data."""

    def new(*given: Any) -> Any:
        is_data = given and not isinstance(given[0], int | torch.Size)
        return (torch.tensor if is_data else torch.empty)(*given or [0], dtype=dtype, device=tensors.CUDA)

    vars(new)["simulated_dtype"] = dtype
    return new


NAMES: dict[str, Any] = {
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "get_device_properties": _properties,
    "mem_get_info": lambda device=None: tuple(devices.CONTEXT.get_memory_info()),
    "synchronize": lambda device=None: runtime.current().synchronize(),
    "is_current_stream_capturing": lambda: False,
    "Event": Event,
    "_lazy_init": not_simulated("this part of torch.cuda"),  # All that needs a real GPU comes here first.
    "Stream": Stream,
    # Each is an object of its own, since dynamo tells them apart by identity.
    **{
        name: type(name, (Stream,), {})
        for name in ("current_stream", "default_stream", "stream", "device", "device_of")
    },
    **{name: lambda device=None: None for name in ("init", "set_device", "reset_peak_memory_stats")},
    **{f"{name}Tensor": _old_type(getattr(torch, dtype)) for name, dtype in TYPES.items()},
}


def install(undo: ExitStack) -> None:
    """Offer "cuda" tensors until `undo` closes."""
    start, backward = threading.Thread.start, torch.autograd._engine_run_backward

    def start_with_modes(thread: threading.Thread) -> None:
        vars(thread)["run"] = partial(_with_modes, thread.run)
        start(thread)

    def answering_backward(roots: Any, *args: Any, **options: Any) -> Any:
        with tensors.Answering(roots):  # The pass calls the program's own Functions and hooks.
            return backward(roots, *args, **options)

    for change in (
        patch.multiple(torch.cuda, **NAMES),
        patch.object(torch.cuda.random, "_lazy_init", NAMES["_lazy_init"]),
        patch.object(torch, "Generator", Generator),
        patch.object(torch.nn.DataParallel, "scatter", _scatter),
        patch.object(torch.autograd, "_engine_run_backward", answering_backward),
        patch.object(torch.serialization, "_package_registry", [*torch.serialization._package_registry]),
        patch.object(threading.Thread, "start", start_with_modes),
        patch.object(arrays, "ADAPTERS", [*arrays.ADAPTERS, tensors.buffer_of]),
        tensors.Spreading(),
        tensors.Answering(),
    ):
        undo.enter_context(change)
    torch.serialization.register_package(
        0,
        lambda storage: "cuda:0" if tensors.is_on_device(storage) else None,
        lambda storage, place: tensors.mark(storage) if place.startswith("cuda") else None,
    )


def _with_modes(run: Callable[[], None]) -> None:
    with tensors.Spreading(), tensors.Answering():
        run()
