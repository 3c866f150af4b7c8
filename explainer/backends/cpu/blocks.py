"""Run a plan on the CPU. The CPU has no blocks, so their offsets are worked out from the finished output.

Items are in (x, y, candidate) order, like the triangles. So a block's offset is the number of triangles that
sort before its first item, however the CPU divided the work among its threads.
"""

import numpy as np

from explainer.backends.choice import Choice
from explainer.backends.cpu.marks import MarkJoin
from explainer.backends.cpu.ranges import build_plan_quickly
from explainer.backends.run import PlanRun, RunOptions
from explainer.base.compiling import compiled
from explainer.base.memory import allocate
from explainer.data.columns import Keys
from explainer.plan import Numbers, WorkPlan

# This limits the size of the temporary arrays when the unit is tiny.
BLOCKS_AT_ONCE = 1 << 20


def run_on(choice: Choice, plan: WorkPlan, options: RunOptions) -> PlanRun:
    """Return the run of a plan. Like the kernels, it takes only the relations and the unit from it."""
    relations = plan.xy, plan.yz, plan.xz
    built = build_plan_quickly(*relations, plan.block_work_unit)
    triangles = MarkJoin(*relations).rows()
    offsets = block_offsets(built, triangles)
    counts = np.diff(offsets, append=len(triangles))
    return PlanRun(built, triangles, counts, offsets, "cpu", choice.reason, int(options.threads_per_block))


def block_offsets(plan: WorkPlan, triangles: Keys) -> Numbers:
    """Return `block_offsets` for a plan and its sorted triangles."""
    what = f"the offsets of {plan.block_count:,} blocks"
    offsets = allocate((plan.block_count,), np.int64, what, "Use a larger block_work_unit.")
    for first in range(0, plan.block_count, BLOCKS_AT_ONCE):
        blocks = np.arange(first, min(first + BLOCKS_AT_ONCE, plan.block_count))
        rows, candidates = plan.candidates(blocks * min(plan.block_work_unit, plan.total_work))
        _count_before(triangles, plan.xy.col0[rows], plan.xy.col1[rows], candidates, offsets[first:])
    return offsets


@compiled
def _count_before(triangles: Keys, x: Keys, y: Keys, z: Keys, counts: Numbers) -> None:
    for block in range(len(x)):
        first_item = x[block], y[block], z[block]
        start, end = 0, len(triangles)
        while start < end:
            middle = (start + end) // 2
            if (triangles[middle, 0], triangles[middle, 1], triangles[middle, 2]) < first_item:
                start = middle + 1
            else:
                end = middle
        counts[block] = start
