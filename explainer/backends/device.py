"""Run the join's kernels on a GPU through numba.cuda, and find out whether there is a GPU that works."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from explainer.backends.choice import GpuOutOfMemory, RunOptions
from explainer.backends.machine import Machine
from explainer.kernels import MAX_THREADS, Array, Kernel

REGISTERS_PER_BLOCK = 65_536
JIT_OPTIONS = ("fastmath", "debug", "opt", "lineinfo", "launch_bounds", "max_registers")
# The rest is left for the driver, which rounds each allocation up and still has to load the kernels.
SHARE_OF_FREE_MEMORY = 0.8
CUDA_ERROR_OUT_OF_MEMORY = 2
OLDEST_FOR_CUDA_13 = (7, 5)
HOW_TO_GET_CUDA = (
    "With an NVIDIA GPU and its driver, run pip install '.[cuda12]' in the project's folder. '.[cuda13]' works "
    "only if nvidia-smi shows CUDA 13 and the GPU has compute capability 7.5 or more, unlike Pascal and Volta"
)


class GpuMachine(Machine):
    """A GPU, or numba's own simulator under NUMBA_ENABLE_CUDASIM=1."""

    def upload(self, values: NDArray[Any]) -> Array:
        with _reporting_out_of_memory(f"{values.nbytes:,} bytes"):
            return cuda.to_device(values)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        if (
            self.options.user_kernels
        ):  # Poison it: what an earlier run left there could pass for their output.
            from explainer.simulator import device_array

            return self.upload(device_array(shape, dtype).values)
        with _reporting_out_of_memory(f"{int(np.prod(shape)) * np.dtype(dtype).itemsize:,} bytes"):
            return cuda.device_array(shape, np.dtype(dtype))

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        return np.asarray((array[start:] if start else array).copy_to_host())

    def run(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        with warnings.catch_warnings(), _reporting_out_of_memory("a launch"):
            warnings.filterwarnings(
                "ignore", message=".*Grid size"
            )  # The lessons use small grids on purpose.
            _with_register_limit(kernel)[blocks, threads](*arguments)

    def available_bytes(self) -> int:
        free = cuda.current_context().get_memory_info().free
        return int(min(self.options.memory_budget, SHARE_OF_FREE_MEMORY * free))


class Availability(NamedTuple):
    """Whether a backend can run, with the device's name or the reason that it cannot."""

    available: bool
    detail: str


def uses_numba_simulator() -> bool:
    """Return whether numba.cuda is numba's own simulator. numba decides that once, on import."""
    return hasattr(cuda, "simulator_init") and not hasattr(cuda, "IS_STAND_IN")


def find_gpu() -> Availability:
    """Return whether there is a GPU that works. A driver alone does not prove it, so a kernel is launched."""
    if hasattr(cuda, "IS_STAND_IN"):
        return Availability(False, "the simulated runtime has replaced numba.cuda, which hides any GPU")
    if uses_numba_simulator():
        return Availability(False, "NUMBA_ENABLE_CUDASIM=1 hides any GPU")
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        return Availability(False, "NUMBA_ENABLE_CUDASIM=1 was set too late to start numba's simulator")
    try:
        return _try_gpu()
    except GpuOutOfMemory as error:  # This is not cached, since memory may be freed later.
        return Availability(False, str(error))


@cache
def _try_gpu() -> Availability:
    try:
        if not cuda.is_available():
            return Availability(False, _why_unavailable())
        if not hasattr(np, "row_stack"):
            # numba-cuda 0.30 looks up this alias when it first compiles, and NumPy 2.5 removed it.
            vars(np)["row_stack"] = np.vstack
        device = GpuMachine(RunOptions())
        flag = device.upload(np.zeros(1, np.int64))
        device.run(_set_flag, 1, 1, flag)
        if device.last(flag) != 1:
            return Availability(False, "a test launch on the GPU gave a wrong result")
        name = cuda.get_current_device().name
        return Availability(True, name.decode() if isinstance(name, bytes) else str(name))
    except GpuOutOfMemory:
        raise
    except Exception as error:  # The driver, the compiler and the linker each have their own exceptions.
        failure = f"a test launch on the GPU failed with {type(error).__name__}: {_one_line(error)}"
        return Availability(False, failure + _advice_for_an_old_gpu())


def _why_unavailable() -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides any GPU"
    cause = cuda.cuda_error()
    if cause is None:
        return "the CUDA driver works, but its compiler library, NVVM, is missing" + _advice_for_an_old_gpu()
    if "cannot be found" in cause or "NO_DEVICE" in cause:  # numba gives only the text of this error.
        return "no CUDA GPU found"
    return f"the CUDA driver did not start: {_one_line(cause)}"


def _advice_for_an_old_gpu() -> str:
    try:
        major, minor = cuda.get_current_device().compute_capability
    except Exception:  # The driver cannot even describe the GPU, so there is no advice to add.
        return ""
    if (major, minor) >= OLDEST_FOR_CUDA_13:
        return ""
    return f". This GPU has compute capability {major}.{minor}, so it needs the cuda12 extra and not cuda13"


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split())[:200]


@contextmanager
def _reporting_out_of_memory(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # numba and cuda.core each have their own exception for it.
        if getattr(error, "code", None) != CUDA_ERROR_OUT_OF_MEMORY and "OUT_OF_MEMORY" not in str(error):
            raise
        raise GpuOutOfMemory(f"the GPU ran out of memory, with no room for {what}") from None


@cuda.jit
def _set_flag(flag: Array) -> None:
    flag[0] = 1


@cache
def _with_register_limit(kernel: Any) -> Any:
    """Return the kernel, compiled with few enough registers that a block of 1024 threads can launch."""
    if uses_numba_simulator():
        return kernel
    given = getattr(kernel, "targetoptions", {})
    options = {name: given[name] for name in JIT_OPTIONS if given.get(name) is not None}
    options.setdefault("max_registers", REGISTERS_PER_BLOCK // MAX_THREADS)
    return cuda.jit(**options)(getattr(kernel, "py_func", kernel))
