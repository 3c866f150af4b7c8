"""Whatever numba.cuda drives as a machine, and whether that is a GPU that works."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from explainer.backends.machine import Machine
from explainer.base.report import DeviceFull
from explainer.kernels import MAX_THREADS, Array, Kernel
from explainer.simulator import device_array

REGISTERS_PER_BLOCK = 65_536
USERS_OPTIONS = ("fastmath", "debug", "opt", "lineinfo", "launch_bounds", "max_registers")
# The rest is left for the driver, which rounds each allocation up and has kernels still to load.
SHARE_OF_FREE_MEMORY = 0.8
OUT_OF_MEMORY = 2  # The driver's code for it.
OLDEST_FOR_CUDA_13 = (7, 5)
HOW_TO_GET_CUDA = (
    "With an NVIDIA GPU and its driver, run pip install '.[cuda12]' in the project's folder. '.[cuda13]' serves "
    "only where nvidia-smi shows CUDA 13 and the card has compute capability 7.5 or more, unlike Pascal and Volta"
)


class Device(Machine):
    """A GPU, or numba's own simulator under NUMBA_ENABLE_CUDASIM=1."""

    def upload(self, values: NDArray[Any]) -> Array:
        with _reporting_a_full_device(f"{values.nbytes:,} bytes"):
            return cuda.to_device(values)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        if self.checks_stages:  # What an earlier run left there could pass for an answer.
            return self.upload(device_array(shape, dtype).values)
        with _reporting_a_full_device(f"{int(np.prod(shape)) * np.dtype(dtype).itemsize:,} bytes"):
            return cuda.device_array(shape, np.dtype(dtype))

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        return np.asarray((array[start:] if start else array).copy_to_host())

    def run(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        with warnings.catch_warnings(), _reporting_a_full_device("a launch"):
            # A lesson's grids are small on purpose.
            warnings.filterwarnings("ignore", message=".*Grid size")
            _for_any_thread_count(kernel)[blocks, threads](*arguments)

    def room(self) -> int:
        free = cuda.current_context().get_memory_info().free
        return int(min(self.memory_budget, SHARE_OF_FREE_MEMORY * free))


class Availability(NamedTuple):
    """Whether a backend can run, with the device's name or the reason that it cannot."""

    available: bool
    detail: str


def uses_numba_simulator() -> bool:
    """Return whether numba.cuda is numba's own simulator. It settles that once, when it is imported."""
    return hasattr(cuda, "simulator_init") and not hasattr(cuda, "IS_STAND_IN")


def find_gpu() -> Availability:
    """Return whether there is a GPU that works. Only a real launch shows that: a driver alone does not."""
    if hasattr(cuda, "IS_STAND_IN"):
        return Availability(False, "the simulator is standing in for numba.cuda, which hides any GPU")
    if uses_numba_simulator():
        return Availability(False, "NUMBA_ENABLE_CUDASIM=1 hides any GPU")
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        return Availability(False, "NUMBA_ENABLE_CUDASIM=1 was set too late to start numba's simulator")
    try:
        return _try_gpu()
    except DeviceFull as error:  # Not remembered, since memory may come free.
        return Availability(False, str(error))


@cache
def _try_gpu() -> Availability:
    try:
        if not cuda.is_available():
            return Availability(False, _why_unavailable())
        if not hasattr(np, "row_stack"):
            # numba-cuda 0.30 looks this alias up when it first compiles, and NumPy 2.5 removed it.
            vars(np)["row_stack"] = np.vstack
        device = Device()
        flag = device.upload(np.zeros(1, np.int64))
        device.run(_raise_flag, 1, 1, flag)
        if device.last(flag) != 1:
            return Availability(False, "a test launch on the GPU gave a wrong result")
        name = cuda.get_current_device().name
        return Availability(True, name.decode() if isinstance(name, bytes) else str(name))
    except DeviceFull:
        raise
    except Exception as error:  # The driver, the compiler and the linker each fail in their own way.
        failure = f"a test launch on the GPU failed with {type(error).__name__}: {_one_line(error)}"
        return Availability(False, failure + _advice_for_an_old_card())


def _why_unavailable() -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides any GPU"
    cause = cuda.cuda_error()
    if cause is None:
        return "the CUDA driver works, but its compiler library, NVVM, is missing" + _advice_for_an_old_card()
    if "cannot be found" in cause or "NO_DEVICE" in cause:
        return "no CUDA GPU found"
    return f"the CUDA driver did not start: {_one_line(cause)}"


def _advice_for_an_old_card() -> str:
    try:
        major, minor = cuda.get_current_device().compute_capability
    except Exception:  # Then the cause that is being reported is all that can be said.
        return ""
    if (major, minor) >= OLDEST_FOR_CUDA_13:
        return ""
    return f". This card has compute capability {major}.{minor}, so it needs the cuda12 extra and not cuda13"


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split())[:200]


@contextmanager
def _reporting_a_full_device(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # numba and cuda.core each have a class of their own for it.
        if getattr(error, "code", None) != OUT_OF_MEMORY and "OUT_OF_MEMORY" not in str(error):
            raise
        raise DeviceFull(
            f"the GPU ran out of memory, with no room for {what}. Free some, or use backend='cpu'"
        ) from None


@cuda.jit
def _raise_flag(flag: Array) -> None:
    flag[0] = 1


@cache
def _for_any_thread_count(kernel: Any) -> Any:
    """Return the kernel held to so few registers that a block of 1024 threads can still launch."""
    if uses_numba_simulator():
        return kernel
    given = getattr(kernel, "targetoptions", {})
    options = {name: given[name] for name in USERS_OPTIONS if given.get(name) is not None}
    options.setdefault("max_registers", REGISTERS_PER_BLOCK // MAX_THREADS)
    return cuda.jit(**options)(getattr(kernel, "py_func", kernel))
