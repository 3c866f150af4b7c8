"""The options of a run, which every backend reads, and the error for a GPU that is too full for one."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, log2
from typing import Any

from explainer.backends.stages import STAGES
from explainer.base.report import BackendError, InputError, unknown_name, whole_number
from explainer.kernels import MAX_THREADS
from explainer.plan import WorkPlan

KERNELS = ("plain", "tuned")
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
