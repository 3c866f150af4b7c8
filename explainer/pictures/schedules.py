"""Measures of a plan that the lessons compare: how even its work is, and how its scan proceeds."""

from typing import NamedTuple

import numpy as np

from explainer.plan import Numbers, WorkPlan
from explainer.simulator import device_array, simulate
from explainer.simulator.interpreter.events import WARP


class Balance(NamedTuple):
    """The work that each worker gets."""

    loads: Numbers

    @property
    def busiest_to_mean(self) -> float:
        """1 is perfect. The join takes as long as its busiest worker."""
        return float(self.loads.max() / self.loads.mean()) if self.loads.any() else 1.0


def by_row(plan: WorkPlan) -> Balance:
    """Return the balance with one thread a row."""
    return Balance(plan.work)


def by_block(plan: WorkPlan) -> Balance:
    """Return the balance with one block for each unit of items."""
    unit = min(plan.block_work_unit, plan.total_work)
    return Balance(np.diff(np.arange(plan.block_count) * unit, append=plan.total_work))


def warp_times(plan: WorkPlan) -> Numbers:
    """Return how long each row's thread is held, with one thread a row: a warp waits for its longest lane."""
    longest = (
        np.maximum.reduceat(plan.work, np.arange(0, plan.row_count, WARP)) if plan.row_count else plan.work
    )
    return np.repeat(longest, WARP)[: plan.row_count]


def rows_by_block(plan: WorkPlan) -> Numbers:
    """Return how many rows with work each block touches."""
    ends = np.cumsum(by_block(plan).loads)
    starts = np.unique(plan.xy_work_prefix)
    return (
        np.searchsorted(starts, ends - 1, "right")
        - np.searchsorted(starts, ends - by_block(plan).loads, "right")
        + 1
    )


def scan_rounds(values: Numbers) -> tuple[Numbers, Numbers]:
    """Return shared memory after each round of the real scan kernel, from its trace, and the exclusive result."""
    from explainer.kernels.plain import scan_tiles

    prefix, total = device_array(len(values), np.int64), device_array(1, np.int64)
    launch = simulate(scan_tiles, 1, len(values), values, prefix, total)
    writes = [event.value for event in launch.trace if event.kind == "write" and event.space == "shared"]
    return np.array(writes).reshape(-1, len(values)), prefix.values
