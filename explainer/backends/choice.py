"""The one place where options are checked and a backend is chosen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import log2
from typing import Any, NamedTuple, TypeVar

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import BackendError, DeviceFull, InputError, unknown_name, whole_number
from explainer.base.tracebacks import brief_if_stopped
from explainer.kernels import MAX_THREADS
from explainer.plan import WorkPlan

Result = TypeVar("Result")

BACKENDS = ("auto", "cuda", "simulator", "cpu")
KERNELS = ("plain", "tuned")
STAGES = ("plan_rows", "scan_tiles", "add_tile_offsets", "count_hits", "write_triangles")
# Below this the CPU is done in about the second that starting CUDA and compiling the kernels takes. It is an
# estimate: benchmarks/gpu.py measures the crossing point on a card.
GPU_MIN_ROWS = 16_000_000
# In the steps that `simulated_steps` counts: a few seconds, and the most that is worth the time and the memory.
LESSON_STEPS = 200_000_000
MAX_SIMULATED_STEPS = 2_000_000_000
# A plan of so few accesses needs little memory, so it is simulated however few threads share the work.
ALWAYS_SIMULATED_ACCESSES = 30_000_000
# Our simulator does a step for many threads at once, and takes as long over it for one as for so many.
THREADS_PER_STEP = 1000


@dataclass(frozen=True)
class Options:
    """The arguments of `run_plan`. One that no backend could use is an InputError on all of them."""

    backend: str = "auto"
    kernels: str | Mapping[str, Any] = "plain"
    threads_per_block: int = 256
    memory_budget: int = 1 << 30
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise unknown_name("backend", self.backend, BACKENDS)
        if not isinstance(self.kernels, Mapping) and self.kernels not in KERNELS:
            raise unknown_name("kernels", self.kernels, KERNELS)
        for stage, kernel in self.own_kernels.items():
            if stage not in STAGES:
                raise unknown_name("stage", stage, STAGES)
            if not hasattr(getattr(kernel, "py_func", kernel), "__code__"):
                raise InputError(f"the stage {stage} must be a kernel, not {type(kernel).__name__}")
        if self.own_kernels and self.backend == "cpu":
            raise InputError("backend 'cpu' runs no kernels, so it cannot run yours; use 'auto'")
        whole_number("threads_per_block", self.threads_per_block, low=1, high=MAX_THREADS)
        whole_number("memory_budget", self.memory_budget, low=1)
        if self.seed is not None:
            whole_number("seed", self.seed, low=0)

    @property
    def own_kernels(self) -> Mapping[str, Any]:
        """The user's kernels, by stage."""
        return self.kernels if isinstance(self.kernels, Mapping) else {}


class Choice(NamedTuple):
    """Where a join runs, and why."""

    backend: str
    reason: str
    may_fall_back: bool = False

    def instead(self, error: DeviceFull) -> "Choice":
        """Return the choice to go on with after the GPU has run out of memory, or raise if it was asked for."""
        if not self.may_fall_back:
            raise error
        return Choice("cpu", str(error).partition(". ")[0])


@brief_if_stopped()
def with_fallback(choice: Choice, work: Callable[[Choice], Result]) -> Result:
    """Return `work(choice)`, done again on the CPU if "auto" took a GPU that proved too full."""
    try:
        return work(choice)
    except DeviceFull as error:
        choice = choice.instead(error)
    return work(choice)  # Out here, the failed attempt's arrays have been let go.


def choose_for_kernels(plan: WorkPlan, options: Options) -> Choice:
    """Return where `run_kernels` runs: "auto" is the GPU, or else a simulator."""
    if options.backend == "cpu":
        raise unknown_name("backend for kernels", "cpu", ("auto", "cuda", "simulator"))
    _check_plan(plan)
    return _choose(options)


def choose_for_plan(plan: WorkPlan, options: Options) -> Choice:
    """Return where `run_plan` runs: "auto" is the GPU, or else a simulator if that is quick, or else the CPU."""
    _check_plan(plan)
    choice = _choose(options)
    if options.own_kernels:
        return choice._replace(may_fall_back=False)
    if options.backend != "auto" or choice.backend in ("cuda", "cpu"):
        return choice
    if simulated_steps(plan, options.threads_per_block) > LESSON_STEPS:
        return Choice("cpu", f"{choice.reason}, and the plan is too large to simulate in a few seconds")
    return choice


def choose_for_answer(backend: str, row_count: int) -> Choice:
    """Return where an answer function runs: "auto" is the GPU for a large input, and never a simulator."""
    options = Options(backend, "tuned")
    if backend == "auto" and row_count < GPU_MIN_ROWS:
        return Choice("cpu", "the input is too small to pay for starting a GPU")
    choice = _choose(options)
    return Choice("cpu", choice.reason) if backend == "auto" and choice.backend != "cuda" else choice


def refuse_a_long_simulation(plan: WorkPlan, threads: int, backend: str) -> None:
    """Raise InputError for a plan that a simulator would take more than a few minutes over."""
    accesses = simulated_steps(plan, threads, threads_per_step=0)
    if accesses > ALWAYS_SIMULATED_ACCESSES and simulated_steps(plan, threads) > MAX_SIMULATED_STEPS:
        raise InputError(
            f"this plan is too large to simulate: {plan.row_count:,} rows and {plan.total_work:,} items in "
            f"{plan.block_count:,} blocks of {threads:,} threads. Use backend='cpu', or a smaller input "
            f"for {backend!r}"
        )


def simulated_steps(plan: WorkPlan, threads: int, threads_per_step: int = THREADS_PER_STEP) -> float:
    """Estimate the memory accesses and barriers of the plain kernels: what a simulator's time follows."""
    search = log2(max(plan.row_count, len(plan.yz), len(plan.xz)) + 2)
    rounds = -(-min(plan.block_work_unit, plan.total_work) // threads)
    scan = 4 * log2(threads) + 8
    searches = search * (4 * plan.row_count + 2 * plan.total_work)
    scans = scan * (plan.row_count + plan.block_count * rounds * threads)
    return searches + scans + threads_per_step * rounds * (2 * search + scan)


def _check_plan(plan: object) -> None:
    if not isinstance(plan, WorkPlan):
        raise InputError(f"plan must be a WorkPlan from build_plan, not {type(plan).__name__}")


def _choose(options: Options) -> Choice:
    try:
        if options.backend != "cpu":
            require_cuda_target()
    except BackendError as error:
        if options.backend != "auto" or options.own_kernels:
            raise
        return Choice("cpu", str(error))
    if options.backend in ("simulator", "cpu"):
        return Choice(options.backend, "asked for")
    from explainer.backends import device  # It imports numba.cuda.

    gpu = device.find_gpu()
    if gpu.available:
        return Choice("cuda", f"a test launch on {gpu.detail} succeeded", options.backend == "auto")
    if options.backend == "cuda":
        raise BackendError(f"backend 'cuda' is not available: {gpu.detail}. {device.HOW_TO_GET_CUDA}")
    # Never numba's own simulator: it allocates shared arrays without a lock, and so is sometimes wrong.
    return Choice("simulator", gpu.detail)
