"""Check a run's options, and choose where it runs: on the GPU, on the simulator or on the CPU.

Every function that takes `backend=` calls `choose_backend`, so that "auto" is decided in one place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil, log2
from typing import Any, NamedTuple, TypeVar

from explainer.backends.stages import STAGES
from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import BackendError, InputError, unknown_name, whole_number
from explainer.base.tracebacks import brief_if_stopped
from explainer.kernels import MAX_THREADS
from explainer.plan import WorkPlan

Result = TypeVar("Result")

BACKENDS = ("auto", "cuda", "simulator", "cpu")
KERNELS = ("plain", "tuned")
# Below this many rows, the CPU finishes within the second that it takes to start CUDA and compile the kernels.
# It is an estimate: benchmarks/gpu.py measures the crossover point on a GPU.
GPU_MIN_ROWS = 16_000_000
# The simulator runs this many of the steps that `simulated_steps` counts in a few seconds.
QUICK_SIMULATION_STEPS = 200_000_000
# The simulator runs many threads at once, so an instruction takes as long for one thread as for this many.
THREADS_PER_STEP = 1000


@dataclass(frozen=True)
class RunOptions:
    """How to run a plan. A bad value raises InputError whichever backend is chosen."""

    kernels: str | Mapping[str, Any] = "plain"
    threads_per_block: int = 256
    memory_budget: int = 1 << 30
    seed: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernels, Mapping) and self.kernels not in KERNELS:
            raise unknown_name("kernels", self.kernels, KERNELS)
        for stage, kernel in self.user_kernels.items():
            if stage not in STAGES:
                raise unknown_name("stage", stage, STAGES)
            if not hasattr(getattr(kernel, "py_func", kernel), "__code__"):
                raise InputError(f"the stage {stage} must be a kernel, not {type(kernel).__name__}")
        whole_number("threads_per_block", self.threads_per_block, low=1, high=MAX_THREADS)
        whole_number("memory_budget", self.memory_budget, low=1)
        if self.seed is not None:
            whole_number("seed", self.seed, low=0)

    @property
    def user_kernels(self) -> Mapping[str, Any]:
        """The user's own kernels, by the name of their stage."""
        return self.kernels if isinstance(self.kernels, Mapping) else {}

    def simulated_steps(self, plan: WorkPlan, threads_per_step: int = THREADS_PER_STEP) -> float:
        """Estimate the plain kernels' memory accesses and barriers, which decide how long a simulation takes."""
        threads = int(self.threads_per_block)
        search = log2(max(plan.row_count, len(plan.yz), len(plan.xz)) + 2)
        rounds = ceil(min(plan.block_work_unit, plan.total_work) / threads)
        scan = 4 * log2(threads) + 8
        searches = search * (4 * plan.row_count + 2 * plan.total_work)
        scans = scan * (plan.row_count + plan.block_count * rounds * threads)
        return searches + scans + threads_per_step * rounds * (2 * search + scan)


class GpuOutOfMemory(BackendError):
    """The GPU has too little free memory. `reason` is the message without its advice."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.reason}. Free some, or use backend='cpu'"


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


choose_for_answer = choose_backend


@brief_if_stopped()
def with_fallback(choice: Choice, work: Callable[[Choice], Result]) -> Result:
    """Return `work(choice)`. If "auto" chose a GPU that runs out of memory, repeat the work on the CPU."""
    try:
        return work(choice)
    except GpuOutOfMemory as error:
        choice = choice.fall_back(error)
    return work(choice)  # Outside the `except` block, the failed attempt's arrays have been freed.
