"""The facts about a plan that pictures show: where its items lie, and how evenly its work is spread."""

from functools import cache

import numpy as np

from explainer.plan import Numbers, WorkPlan
from explainer.simulator import WARP_SIZE, device_array, simulate


def row_of(plan: WorkPlan, item: int) -> int:
    """Return the row that an item belongs to."""
    return int(plan.xy_work_prefix.searchsorted(item, "right")) - 1


def pair_of(plan: WorkPlan, row: int) -> tuple[int, int]:
    """Return a row's x and y."""
    return int(plan.xy.col0[row]), int(plan.xy.col1[row])


def items_of(plan: WorkPlan, row: int, count: int = 1) -> range:
    """Return the items of `count` rows, starting at `row`."""
    return range(plan.xy_work_prefix[row], plan.xy_work_prefix[row + count])


def ranges_of(plan: WorkPlan, row: int) -> dict[str, range]:
    """Return a row's range in yz and its range in xz."""
    return {
        "yz": range(plan.xy_yz_start[row], plan.xy_yz_end[row]),
        "xz": range(plan.xy_xz_start[row], plan.xy_xz_end[row]),
    }


def block_contents(plan: WorkPlan, block: int, count: int = 1) -> tuple[range, range]:
    """Return the items and the rows of `count` blocks, starting at `block`."""
    unit = plan.block_work_unit
    items = range(block * unit, min((block + count) * unit, plan.total_work))
    return items, range(row_of(plan, items[0]), row_of(plan, items[-1]) + 1)


def largest_block(plan: WorkPlan) -> int:
    """Return the number of items in the largest block."""
    return min(plan.block_work_unit, plan.total_work)


def imbalance(plan: WorkPlan) -> tuple[float, float]:
    """Return the maximum work divided by the mean: first over the rows, then over the blocks. 1 is ideal."""
    if not (total := plan.total_work):
        return 1, 1
    return int(plan.work.max()) * plan.row_count / total, largest_block(plan) * plan.block_count / total


def warp_times(plan: WorkPlan) -> Numbers:
    """Return how long each row's warp runs with one thread per row. A warp waits for its slowest thread."""
    longest = np.maximum.reduceat(plan.work, np.arange(0, plan.row_count, WARP_SIZE))
    return np.repeat(longest, WARP_SIZE)[: plan.row_count]


@cache
def scan_coverage(count: int) -> list[list[range]]:
    """Return which values each thread has added up, at the start and after each round of the real scan kernel.

    The kernel is run on powers of two, so the bits of each sum that it writes show which values went into it.

    >>> scan_coverage(3)[1]
    [range(0, 1), range(0, 2), range(1, 3)]
    """
    from explainer.kernels.plain import scan_tiles

    outputs = device_array(count, np.int64), device_array(1, np.int64)
    launch = simulate(scan_tiles, 1, count, 2 ** np.arange(count, dtype=np.int64), *outputs)
    sums = [event.value for event in launch.trace if event.kind == "write" and event.space == "shared"]
    covered = [range(bits.bit_length() - bits.bit_count(), bits.bit_length()) for bits in sums]
    return [covered[first : first + count] for first in range(0, len(covered), count)]
