"""The options that a run takes and the result that it gives, which are the same on every backend."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, log2
from typing import TYPE_CHECKING, Any, NamedTuple

from explainer.backends.stages import STAGES
from explainer.base.report import InputError, one_of, unknown_name, whole_number
from explainer.base.tables import ShownAsTable, Table, counted, preview
from explainer.data import plan_struct
from explainer.data.columns import Keys
from explainer.kernels import MAX_THREADS
from explainer.plan import Flags, Numbers, WorkPlan, block_items, probe

KERNELS = ("plain", "tuned")
# The simulator runs many threads at once, so an instruction takes as long for one thread as for this many.
THREADS_PER_STEP = 1000
if TYPE_CHECKING:
    from explainer.simulator import Launch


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


def check_plan(plan: object) -> None:
    """Raise InputError unless this is a WorkPlan."""
    if not isinstance(plan, WorkPlan):
        raise InputError(f"plan must be a WorkPlan from build_plan, not {type(plan).__name__}")


class Block(NamedTuple):
    """What one block did. Each array has one entry per item."""

    items: Numbers
    rows: Numbers
    candidates: Keys
    hits: Flags


@dataclass(frozen=True, eq=False, repr=False)
class PlanRun(ShownAsTable):
    """What `run_plan` returns. `plan` is the one that the backend itself built from the relations."""

    plan: WorkPlan
    triangles: Keys
    block_counts: Numbers
    block_offsets: Numbers
    backend: str
    reason: str
    threads_per_block: int = 256
    launches: tuple["Launch", ...] = ()
    """On the simulator, each launch's report, with its `trace` and `cost`."""

    def block(self, b: int) -> Block:
        """Return block b's items, their rows and candidates, and which of them are hits."""
        items = block_items(self.plan, one_of(self.plan.block_count, "block", b))
        rows, candidates = self.plan.candidates(items)
        return Block(items, rows, candidates, probe(self.plan, rows, candidates))

    def to_struct(self) -> dict[str, Any]:
        """Return the 13 fields of `WcojTriangleHgWorkPlanU32` as u32. Unused scratch slots are zero."""
        names = (*plan_struct.PLAN_ARRAYS, *plan_struct.SCALARS)
        fields = {name: getattr(self.plan, name) for name in names}
        return plan_struct.to_u32(fields, self.block_counts, self.block_offsets, self.triangles)

    def _table(self) -> Table:
        title = f"PlanRun: {counted(len(self.triangles), 'triangle')} from {counted(self.plan.block_count, 'block')}"
        rows = [(name, preview(getattr(self, name), 24)) for name in plan_struct.BLOCK_ARRAYS]
        return Table(title, rows=rows, notes=[f"Backend: {self.backend} ({self.reason})"])
