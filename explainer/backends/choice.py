"""Choose where a join runs: on the GPU, on the simulator or on the CPU.

Every function that takes `backend=` calls `choose_backend`, so that "auto" is decided in one place.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import BackendError, GpuOutOfMemory, InputError, unknown_name
from explainer.base.tracebacks import brief_if_stopped

Result = TypeVar("Result")

BACKENDS = ("auto", "cuda", "simulator", "cpu")
# Below this many rows, the CPU finishes within the second that it takes to start CUDA and compile the kernels.
# It is an estimate: benchmarks/gpu.py measures the crossover point on a GPU.
GPU_MIN_ROWS = 16_000_000
# The simulator runs this many of the steps that `RunOptions.simulated_steps` counts in a few seconds.
QUICK_SIMULATION_STEPS = 200_000_000


class Choice(NamedTuple):
    """Where a join runs, why, and whether it may move to the CPU if the GPU runs out of memory."""

    backend: str
    reason: str
    may_fall_back: bool = False

    def fall_back(self, error: GpuOutOfMemory) -> "Choice":
        """Return the choice of the CPU, or raise the error if the join must stay on the GPU."""
        if not self.may_fall_back:
            raise error
        return Choice("cpu", error.reason)


def choose_backend(
    requested: str, row_count: int | None = None, *, steps: float | None = None, needs_kernels: bool = False
) -> Choice:
    """Return where a join runs. "auto" takes the first of these that applies:

    1. The CPU, if `row_count` is given and is too small to be worth starting a GPU.
    2. The GPU, if there is one that works.
    3. The simulator, if the join `needs_kernels`, or if its simulation's `steps` are given and are few.
    4. The CPU.

    >>> choose_backend("auto", row_count=100).backend
    'cpu'
    """
    if requested not in BACKENDS:
        raise unknown_name("backend", requested, BACKENDS)
    if requested == "cpu" and needs_kernels:
        raise InputError("backend 'cpu' runs no kernels; use 'auto', 'cuda' or 'simulator'")
    if requested == "cpu":
        return Choice("cpu", "asked for")
    if requested == "auto" and row_count is not None and row_count < GPU_MIN_ROWS:
        return Choice("cpu", "the input is too small to pay for starting a GPU")

    may_use_cpu = requested == "auto" and not needs_kernels
    try:
        require_cuda_target()
    except BackendError as error:
        if not may_use_cpu:
            raise
        return Choice("cpu", str(error))
    if requested == "simulator":
        return Choice("simulator", "asked for")
    from explainer.backends import device  # It imports numba.cuda.

    gpu = device.find_gpu()
    if gpu.available:
        return Choice("cuda", f"a test launch on {gpu.detail} succeeded", may_fall_back=may_use_cpu)
    if requested == "cuda":
        raise BackendError(f"backend 'cuda' is not available: {gpu.detail}. {device.HOW_TO_GET_CUDA}")
    if needs_kernels or (steps is not None and steps <= QUICK_SIMULATION_STEPS):
        # Never numba's own simulator: it allocates shared arrays without a lock, and so is sometimes wrong.
        return Choice("simulator", gpu.detail)
    if steps is not None:
        return Choice("cpu", f"{gpu.detail}, and the plan is too large to simulate in a few seconds")
    return Choice("cpu", gpu.detail)


@brief_if_stopped()
def with_fallback(choice: Choice, work: Callable[[Choice], Result]) -> Result:
    """Return `work(choice)`. If "auto" chose a GPU that runs out of memory, repeat the work on the CPU."""
    try:
        return work(choice)
    except GpuOutOfMemory as error:
        choice = choice.fall_back(error)
    return work(choice)  # Outside the `except` block, the failed attempt's arrays have been freed.
