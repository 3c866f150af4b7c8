"""One device, its context, and streams and events. All work is done by the time that its call returns."""

import asyncio
import math
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple

import psutil

from explainer.base.memory import free_bytes
from explainer.simulator.frontend.ir import WARP
from explainer.simulator.host import resources
from explainer.simulator.host.errors import Partial


class _Name(str):
    """numba gives a device's name as bytes and numba-cuda as text, so programs may decode it."""

    def decode(self, *_: Any, **__: Any) -> str:
        return str(self)


class Device(Partial):
    """The limits are those that launches are held to. Programs size their grids by the multiprocessors."""

    id, name, uuid = 0, _Name("explainer simulator (simulated, not a GPU)"), "GPU-simulated"
    compute_capability = (7, 5)
    supports_float16 = supports_bfloat16 = supports_fp8 = False
    WARP_SIZE, MULTIPROCESSOR_COUNT, COOPERATIVE_LAUNCH = WARP, 4, 1
    MAX_THREADS_PER_BLOCK = MAX_THREADS_PER_MULTI_PROCESSOR = resources.MAX_BLOCK_THREADS
    MAX_BLOCK_DIM_X, MAX_BLOCK_DIM_Y, MAX_BLOCK_DIM_Z = resources.MAX_BLOCK
    MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z = resources.MAX_GRID
    MAX_SHARED_MEMORY_PER_BLOCK = resources.MAX_BYTES["shared"]

    def reset(self) -> None:
        """Do nothing: arrays are freed when they are dropped."""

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


class Stream(Partial):
    """Its work runs at once, in the order in which it is asked for."""

    def __init__(self, is_default: bool = False) -> None:
        self.is_default = is_default

    def synchronize(self) -> None:
        """Do nothing, as nothing is pending."""

    def auto_synchronize(self) -> AbstractContextManager["Stream"]:
        return nullcontext(self)

    def add_callback(self, callback: Callable[..., None], arg: Any = None) -> None:
        callback(self, 0, arg)

    def async_done(self) -> "asyncio.Future[Stream]":
        future: asyncio.Future[Stream] = asyncio.get_running_loop().create_future()
        future.set_result(self)
        return future


class Event(Partial):
    """It has always happened, and has no time."""

    def __init__(self, timing: bool = True) -> None:
        pass

    def record(self, stream: Any = 0) -> None:
        """Do nothing, as nothing is pending."""

    wait = synchronize = record

    def query(self) -> bool:
        return True

    def elapsed_time(self, evtend: "Event") -> float:
        warnings.warn("the device is simulated, so there is no GPU time: elapsed_time is NaN", stacklevel=2)
        return math.nan


GPUS = _Devices([Device()])
DEFAULT_STREAM = Stream(is_default=True)


class Context(Partial):
    """Memory is given back as soon as an array is dropped, so no deallocation is ever pending."""

    device = GPUS[0]
    deallocations: deque[Any] = deque()  # noqa: RUF012
    memory_manager = SimpleNamespace(deallocations=deallocations)

    def get_memory_info(self) -> MemoryInfo:
        return MemoryInfo(free_bytes(), psutil.virtual_memory().total)

    def synchronize(self) -> None:
        """Do nothing, as nothing is pending."""

    reset = synchronize

    def defer_cleanup(self) -> AbstractContextManager[None]:
        return nullcontext()


CONTEXT = Context()


def select_device(device_id: int) -> Device:
    """Return the device, if that is the one asked for."""
    if device_id != 0:
        raise IndexError(f"there is no device {device_id}: the simulator has one")
    return GPUS[0]


def current_context(devnum: int | None = None) -> Context:
    """Return the context."""
    select_device(devnum or 0)
    return CONTEXT


def detect() -> bool:
    """Print the device, as numba would."""
    print(f"Found 1 CUDA devices\nid 0    {Device.name}    [SUPPORTED]")
    return True


NAMES: dict[str, Any] = {
    "gpus": GPUS,
    "list_devices": lambda: GPUS,
    "get_current_device": lambda: GPUS[0],
    "select_device": select_device,
    "current_context": current_context,
    "require_context": lambda function: function,
    "detect": detect,
    "is_available": lambda: True,
    "is_supported_version": lambda: True,
    "is_float16_supported": lambda: False,
    "cuda_error": lambda: None,
    "synchronize": lambda: None,
    "close": lambda: None,
    "defer_cleanup": lambda: nullcontext(),
    "profiling": lambda: nullcontext(),
    "profile_start": lambda: None,
    "profile_stop": lambda: None,
    "stream": lambda: Stream(),
    "default_stream": lambda: DEFAULT_STREAM,
    "legacy_default_stream": lambda: DEFAULT_STREAM,
    "per_thread_default_stream": lambda: DEFAULT_STREAM,
    "event": lambda timing=True: Event(),
    "event_elapsed_time": lambda evtstart, evtend: evtstart.elapsed_time(evtend),
    "cudadrv.devices.reset": lambda: None,
}
