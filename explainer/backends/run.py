"""The result of running a plan, which is the same on every backend: the triangles, and what each block did."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from explainer.base.report import InputError, one_of
from explainer.base.tables import ShownAsTable, Table, counted, preview
from explainer.data import plan_struct
from explainer.data.columns import Keys
from explainer.plan import Flags, Numbers, WorkPlan, block_items, probe

if TYPE_CHECKING:
    from explainer.simulator import Launch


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
