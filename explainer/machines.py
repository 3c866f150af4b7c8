"""The places where a kernel can run, behind the four calls that gpu.py needs."""

import os
import warnings
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import config, cuda
from numpy.typing import DTypeLike, NDArray

from explainer import simulator
from explainer.kernels import MAX_THREADS, Array, Kernel
from explainer.simulator import Launch

REGISTERS_A_BLOCK = 65_536
HOW_TO_GET_CUDA = (
    "With an NVIDIA GPU and its driver, install the extra for the CUDA version that nvidia-smi shows: "
    "pip install '.[cuda12]' or '.[cuda13]' in the project's folder"
)


class Machine(Protocol):
    """Memory, and a way to launch kernels on it."""

    @property
    def launches(self) -> list[Launch]: ...
    def upload(self, values: NDArray[Any]) -> Array: ...
    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array: ...
    def download(self, array: Array, start: int = 0) -> NDArray[Any]: ...
    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None: ...


@dataclass
class Device:
    """Whatever numba.cuda drives: a GPU, or its own simulator under NUMBA_ENABLE_CUDASIM=1."""

    launches: list[Launch] = field(default_factory=list)

    def upload(self, values: NDArray[Any]) -> Array:
        return cuda.to_device(values)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return cuda.device_array(shape, np.dtype(dtype))

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        return np.asarray((array[start:] if start else array).copy_to_host())

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        with warnings.catch_warnings():
            # A lesson's grids are small on purpose.
            warnings.filterwarnings("ignore", message=".*Grid size")
            _for_any_thread_count(kernel)[blocks, threads](*arguments)


@dataclass
class Simulator:
    """Our simulator. It keeps each launch's report."""

    seed: int | None = None
    launches: list[Launch] = field(default_factory=list)
    trace_room: int = simulator.TRACE_LIMIT
    """The events still to be kept. The launches share one limit, so a long run's memory is bounded too."""

    def upload(self, values: NDArray[Any]) -> Array:
        return values

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return simulator.device_array(shape, dtype)

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        return np.array(array.values[start:])

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        # gpu.py bounds the work of the whole plan, so a block needs no limit of its own.
        launch = simulator.simulate(
            kernel, blocks, threads, *arguments, seed=self.seed, trace_limit=self.trace_room, step_limit=2**40
        )
        self.trace_room -= len(launch.trace)
        self.launches.append(launch)
        launch.raise_if_failed()


class Availability(NamedTuple):
    """Whether a backend can run, with the device's name or the reason that it cannot."""

    available: bool
    detail: str


def uses_numba_simulator() -> bool:
    """Return whether the user has switched numba.cuda to its own simulator."""
    return bool(config.ENABLE_CUDASIM)


@cache
def find_gpu() -> Availability:
    """Return whether there is a GPU that works. Only a real launch shows that: a driver alone does not."""
    if uses_numba_simulator():
        return Availability(False, "NUMBA_ENABLE_CUDASIM=1 hides any GPU")
    try:
        if not cuda.is_available():
            hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
            return Availability(
                False, "CUDA_VISIBLE_DEVICES hides any GPU" if hidden else "no CUDA GPU found"
            )
        if not hasattr(np, "row_stack"):
            # numba-cuda 0.30 looks this alias up when it first compiles, and NumPy 2.5 removed it.
            vars(np)["row_stack"] = np.vstack
        device = Device()
        flag = device.upload(np.zeros(1, np.int64))
        device.launch(_raise_flag, 1, 1, flag)
        if device.download(flag)[0] != 1:
            return Availability(False, "a test launch on the GPU gave a wrong result")
        name = cuda.get_current_device().name
        return Availability(True, name.decode() if isinstance(name, bytes) else str(name))
    except Exception as error:  # The driver, the compiler and the linker each fail in their own way.
        cause = " ".join(str(error).split())[:200]
        return Availability(False, f"a test launch on the GPU failed with {type(error).__name__}: {cause}")


@cuda.jit
def _raise_flag(flag: Array) -> None:
    flag[0] = 1


@cache
def _for_any_thread_count(kernel: Any) -> Any:
    """Return the kernel held to so few registers that a block of 1024 threads can still launch."""
    if uses_numba_simulator():
        return kernel
    return cuda.jit(max_registers=REGISTERS_A_BLOCK // MAX_THREADS)(kernel.py_func)
