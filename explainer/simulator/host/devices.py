"""numba.cuda's functions about devices and contexts. There is one simulated device."""

import os
from collections import deque
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

import psutil

from explainer.base.memory import free_bytes
from explainer.simulator.frontend.internals import device_attribute_names
from explainer.simulator.host.attributes import ATTRIBUTES, CUDA_VERSION
from explainer.simulator.host.callers import caller
from explainer.simulator.host.regions import Lifetime
from explainer.simulator.host.runtime import current
from explainer.simulator.host.unsupported import PartlySimulated


def close(*_: Any) -> None:
    """End the context, and with it every array that was made in it."""
    with current().cuda_call() as device:
        device.wait(device.timeline.everything())
        device.context.ended_by = caller().with_code()
        device.context = Lifetime()


class _Name(str):
    """numba gives a device's name as bytes and numba-cuda as text, so programs may decode it."""

    def decode(self, *_: Any, **__: Any) -> str:
        return str(self)


class Device(PartlySimulated):
    """numba wraps a device in something that has it as `_device`, and this is both."""

    id, name, uuid = 0, _Name("explainer simulator (simulated, not a GPU)"), "GPU-simulated"
    compute_capability = ATTRIBUTES["COMPUTE_CAPABILITY_MAJOR"], ATTRIBUTES["COMPUTE_CAPABILITY_MINOR"]
    supports_float16 = supports_bfloat16 = supports_fp8 = False
    reset = close

    def __getattr__(self, name: str) -> Any:
        if name in ATTRIBUTES or name in device_attribute_names():
            return ATTRIBUTES.get(name, 0)
        if name.isupper():
            raise AttributeError(f"no device has the attribute {name}")
        return self if name == "_device" else super().__getattr__(name)

    def get_primary_context(self) -> "Context":
        return CONTEXT

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def __repr__(self) -> str:
        return f"<CUDA device 0 '{self.name}'>"


class _Devices(tuple[Device]):
    @property
    def current(self) -> Device:
        return self[0]

    @property
    def lst(self) -> list[Device]:
        return list(self)


class MemoryInfo(NamedTuple):
    """Bytes of the host's memory, which is the simulated device's too."""

    free: int
    total: int


GPUS = _Devices([Device()])


class Context(PartlySimulated):
    """Memory is given back as soon as an array is dropped, so no deallocation is ever pending."""

    device = GPUS[0]
    deallocations: deque[Any] = deque()  # noqa: RUF012
    memory_manager = SimpleNamespace(deallocations=deallocations)

    def get_memory_info(self) -> MemoryInfo:
        return MemoryInfo(free_bytes(), psutil.virtual_memory().total)

    def synchronize(self) -> None:
        current().synchronize()

    reset = close

    def defer_cleanup(self) -> AbstractContextManager[None]:
        return nullcontext()


CONTEXT = Context()


def select_device(device_id: int) -> Device:
    """Return the device, if that is the one asked for."""
    if device_id != 0:
        raise IndexError(f"there is no device {device_id}: the simulator has one")
    with current().cuda_call():
        return GPUS[0]


def current_context(devnum: int | None = None) -> Context:
    """Return the context."""
    select_device(devnum or 0)
    return CONTEXT


def is_available() -> bool:
    """Return True, unless this is a child that was forked after CUDA was initialised. Asking initialises it."""
    device = current().device
    device.process = device.process or os.getpid()
    return device.process == os.getpid()


def detect() -> bool:
    """Print the device, as numba would."""
    print(f"Found 1 CUDA devices\nid 0    {Device.name}    [SUPPORTED]")
    return True


NAMES: dict[str, Any] = {
    "gpus": GPUS,
    "list_devices": lambda: GPUS,
    "get_current_device": lambda: select_device(0),
    "select_device": select_device,
    "current_context": current_context,
    "require_context": lambda function: function,
    "detect": detect,
    "is_available": is_available,
    "is_supported_version": lambda: True,
    "is_float16_supported": lambda: False,
    "cuda_error": lambda: None,
    "close": lambda: close(),
    "defer_cleanup": lambda: nullcontext(),
    "profiling": lambda: nullcontext(),
    "profile_start": lambda: None,
    "profile_stop": lambda: None,
    "cudadrv.devices.reset": lambda: close(),
    "runtime": SimpleNamespace(get_version=lambda: CUDA_VERSION, is_supported_version=lambda: True),
    "cudadrv.runtime.get_version": lambda: CUDA_VERSION,
}
