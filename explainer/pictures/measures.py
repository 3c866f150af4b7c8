"""Measures of a plan that the lessons compare: how even its work is, and how its scan proceeds."""

from functools import cache

import numpy as np

from explainer.plan import Numbers, WorkPlan
from explainer.simulator import device_array, simulate
from explainer.simulator.frontend.ir import WARP_SIZE


def busiest_to_mean(plan: WorkPlan) -> tuple[float, float]:
    """Return the busiest worker's share with one thread a row, and with equal blocks. 1 is perfect."""
    if not (total := plan.total_work):
        return 1, 1
    return int(plan.work.max()) * plan.row_count / total, full_block(plan) * plan.block_count / total


def full_block(plan: WorkPlan) -> int:
    """Return the number of items in the fullest block."""
    return min(plan.block_work_unit, plan.total_work)


def warp_times(plan: WorkPlan) -> Numbers:
    """Return how long each row's thread is held, with one thread a row: a warp waits for its longest lane."""
    longest = np.maximum.reduceat(plan.work, np.arange(0, plan.row_count, WARP_SIZE))
    return np.repeat(longest, WARP_SIZE)[: plan.row_count]


@cache
def scan_coverage(count: int) -> list[list[range]]:
    """Return which values each thread has added up, at the start and after each round of the real scan kernel.

    The kernel is run on powers of two, so the bits of each sum that it writes say what went into it.

    >>> scan_coverage(3)[1]
    [range(0, 1), range(0, 2), range(1, 3)]
    """
    from explainer.kernels.plain import scan_tiles

    outputs = device_array(count, np.int64), device_array(1, np.int64)
    launch = simulate(scan_tiles, 1, count, 2 ** np.arange(count, dtype=np.int64), *outputs)
    sums = [event.value for event in launch.trace if event.kind == "write" and event.space == "shared"]
    covered = [range(each.bit_length() - each.bit_count(), each.bit_length()) for each in sums]
    return [covered[first : first + count] for first in range(0, len(covered), count)]
