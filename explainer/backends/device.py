"""Run the join's kernels on a GPU through numba.cuda, and find out whether there is a GPU that works."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from explainer.backends.run import RunOptions
from explainer.base.report import GpuOutOfMemory
from explainer.data.relation import Relations
from explainer.kernels import MAX_THREADS, Array, Kernel

if TYPE_CHECKING:
    from explainer.simulator import Launch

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


class Machine:
    """The GPU, set up for one join. `SimulatedMachine` overrides the methods that call numba.cuda."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.threads = int(options.threads_per_block)
        # Functions that run in place of plain kernels. Each takes the machine, the launch's size and its arguments.
        self.replacements: dict[Kernel, Callable[..., None]] = {}
        self.unused_stages = list(options.user_kernels)  # Those of the user's kernels that have not run yet.
        self.launches: list[Launch] = []

    def upload(self, values: NDArray[Any]) -> Array:
        """Return a copy of a host array that kernels can read."""
        with _reporting_out_of_memory(f"{values.nbytes:,} bytes"):
            return cuda.to_device(values)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an uninitialised array."""
        if self.options.user_kernels:  # Poison it, or old contents could pass for their output.
            from explainer.simulator import device_array

            return self.upload(device_array(shape, dtype).values)
        with _reporting_out_of_memory(f"{int(np.prod(shape)) * np.dtype(dtype).itemsize:,} bytes"):
            return cuda.device_array(shape, np.dtype(dtype))

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        """Return a host copy of an array from `start` on."""
        return np.asarray((array[start:] if start else array).copy_to_host())

    def run(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        """Run exactly this kernel."""
        with warnings.catch_warnings(), _reporting_out_of_memory("a launch"):
            warnings.filterwarnings("ignore", message=".*Grid size")  # Lessons use small grids on purpose.
            _with_register_limit(kernel)[blocks, threads](*arguments)

    def available_bytes(self) -> int:
        """Return how much memory a wave of blocks may use."""
        free = cuda.current_context().get_memory_info().free
        return int(min(self.options.memory_budget, SHARE_OF_FREE_MEMORY * free))

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        """Run a plain kernel, or its replacement."""
        if kernel in self.replacements:
            self.replacements[kernel](self, blocks, threads, *arguments)
        else:
            self.run(kernel, blocks, threads, *arguments)

    def last(self, array: Array) -> int:
        """Return an array's last number, or 0 if it is empty."""
        return int(self.download(array, len(array) - 1)[0]) if len(array) else 0

    def upload_columns(self, relations: Relations) -> list[Array]:
        """Upload the six columns. A graph's three relations are one object, which is uploaded only once."""
        uploaded: dict[int, tuple[Array, Array]] = {}
        for relation in relations:
            if id(relation) not in uploaded:
                uploaded[id(relation)] = self.upload(relation.col0), self.upload(relation.col1)
        return [column for relation in relations for column in uploaded[id(relation)]]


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
        device = Machine(RunOptions())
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
