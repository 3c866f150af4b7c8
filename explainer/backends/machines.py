"""Set up the machine for a run: the GPU or the simulator, with the plain, the tuned or the user's kernels.

A run on the GPU does not need the simulator, so the modules that import it are imported where they are used.
"""

from functools import partial
from math import ceil

import numpy as np

from explainer.backends.device import Machine
from explainer.backends.run import RunOptions
from explainer.kernels import Array, plain, tuned
from explainer.kernels.plain import Items, Plan, Scratch
from explainer.plan import WorkPlan


def open_machine(backend: str, options: RunOptions, plan: WorkPlan | None = None) -> Machine:
    """Return a machine that runs the kernels that the options name. The simulator first checks `plan`'s size."""
    if backend == "simulator":
        from explainer.backends.simulated import SimulatedMachine

        machine: Machine = SimulatedMachine(options, plan)
    else:
        machine = Machine(options)
    if options.kernels == "tuned":
        machine.replacements = {plain.plan_rows: _tuned_plan_rows, plain.count_hits: _tuned_count_hits}
    for stage, kernel in options.user_kernels.items():
        from explainer.backends.own_stages import run_checked

        machine.replacements[getattr(plain, stage)] = partial(run_checked, stage, kernel)
    return machine


def _tuned_plan_rows(machine: Machine, blocks: int, threads: int, plan: Plan, work: Array) -> None:
    """Build the directories of yz and xz, and then look up each row's ranges."""
    in_yz = _build_directory(machine, plan.yz_y)
    in_xz = in_yz if plan.xz_x is plan.yz_y else _build_directory(machine, plan.xz_x)
    machine.run(tuned.plan_rows, blocks, threads, plan, work, in_yz, in_xz)


def _tuned_count_hits(
    machine: Machine, blocks: int, threads: int, plan: Plan, items: Items, scratch: Scratch, counts: Array
) -> None:
    """Find each block's first and last row, and then probe its items."""
    rows = machine.empty((blocks, 2), np.int64)
    machine.run(tuned.find_rows, ceil(blocks / threads), threads, plan.prefix, items, rows)
    machine.run(tuned.count_hits, blocks, threads, plan, items, scratch, counts, rows)


def _build_directory(machine: Machine, column: Array) -> tuned.DeviceDirectory:
    """Return the directory of a sorted column, with no more buckets than the column has rows."""
    largest = machine.last(column)
    shift = (largest // (len(column) + 1)).bit_length()
    directory = tuned.DeviceDirectory(shift, machine.empty((largest >> shift) + 3, np.int64))
    blocks = ceil(len(directory.starts) / machine.threads)
    machine.run(tuned.index_keys, blocks, machine.threads, column, directory)
    return directory
