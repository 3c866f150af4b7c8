"""Run the join's kernels on the simulator. Every launch's report is kept, and any finding raises CheckFailed."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer import simulator
from explainer.backends.device import Machine
from explainer.backends.run import RunOptions
from explainer.base.report import InputError
from explainer.base.simulator_options import STEP_LIMIT
from explainer.data.columns import Column
from explainer.kernels import Array, Kernel
from explainer.plan import WorkPlan
from explainer.simulator import Launch

# A plan of more steps than this would take over a few minutes, and too much memory.
MAX_SIMULATED_STEPS = 2_000_000_000
# A plan with this few accesses needs little memory, so it is simulated even if very few threads share the work.
ALWAYS_SIMULATED_ACCESSES = 30_000_000
# The loop iterations that a user's kernel gets for each item: enough for any sensible searches and scans.
ITERATIONS_PER_ITEM = 200


@dataclass(frozen=True, repr=False)
class JoinLaunch(Launch):
    """A launch's report with the keys' labels, for the pictures. The simulator itself knows nothing about joins."""

    labels: Column | None = field(default=None, compare=False)


class SimulatedMachine(Machine):
    """The simulator. A plan that would take too long to simulate raises InputError."""

    def __init__(self, options: RunOptions, plan: WorkPlan | None = None) -> None:
        super().__init__(options)
        self._labels = plan.labels if plan else None
        # All launches of a kernel share one trace limit, so that a long run's memory is bounded.
        self._events_traced: Counter[Kernel] = Counter()
        self._step_limit = 2**40  # Our own kernels always end, so they need no limit.
        if plan:
            _refuse_a_long_simulation(plan, options)
        if plan and options.user_kernels:
            self._step_limit = STEP_LIMIT + ITERATIONS_PER_ITEM * min(plan.block_work_unit, plan.total_work)

    def upload(self, values: NDArray[Any]) -> Array:
        return values

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return simulator.device_array(shape, dtype)

    def download(self, array: Array, start: int = 0) -> NDArray[Any]:
        values = array.values if isinstance(array, simulator.Buffer) else array
        return np.array(values[start:])

    def available_bytes(self) -> int:
        return int(self.options.memory_budget)

    def run(self, kernel: Kernel, blocks: int, threads: int, *arguments: Any) -> None:
        launch = simulator.simulate(
            kernel,
            blocks,
            threads,
            *arguments,
            seed=self.options.seed,
            trace_limit=simulator.TRACE_LIMIT - self._events_traced[kernel],
            step_limit=self._step_limit,
        )
        self._events_traced[kernel] += len(launch.trace)
        report = {field.name: getattr(launch, field.name) for field in fields(launch)}
        self.launches.append(JoinLaunch(**report, labels=self._labels))
        launch.raise_if_failed()


def _refuse_a_long_simulation(plan: WorkPlan, options: RunOptions) -> None:
    accesses = options.simulated_steps(plan, threads_per_step=0)
    if accesses > ALWAYS_SIMULATED_ACCESSES and options.simulated_steps(plan) > MAX_SIMULATED_STEPS:
        raise InputError(
            f"this plan is too large to simulate: {plan.row_count:,} rows and {plan.total_work:,} items in "
            f"{plan.block_count:,} blocks of {options.threads_per_block:,} threads. Use backend='cpu' or less data"
        )
