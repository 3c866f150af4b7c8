"""The tuned kernels in the place of the plain ones. Each first launches a small kernel of its own."""

import numpy as np

from explainer.backends.machine import Machine, Stage
from explainer.kernels import Array, Kernel, plain, tuned
from explainer.kernels.plain import Items, Plan, Scratch


def plan_rows(machine: Machine, blocks: int, threads: int, plan: Plan, work: Array) -> None:
    """Index the keys of yz and xz, and then look each row's ranges up."""
    in_yz = _directory(machine, plan.yz_y)
    in_xz = in_yz if plan.xz_x is plan.yz_y else _directory(machine, plan.xz_x)
    machine.run(tuned.plan_rows, blocks, threads, plan, work, in_yz, in_xz)


def count_hits(
    machine: Machine, blocks: int, threads: int, plan: Plan, items: Items, scratch: Scratch, counts: Array
) -> None:
    """Find each block's rows, and then probe its items."""
    rows = machine.empty((blocks, 2), np.int64)
    machine.run(tuned.find_rows, -(-blocks // threads), threads, plan.prefix, items, rows)
    machine.run(tuned.count_hits, blocks, threads, plan, items, scratch, counts, rows)


def _directory(machine: Machine, column: Array) -> tuned.Directory:
    """Return the directory of a sorted column, with no more buckets than the column has rows."""
    largest = machine.last(column)
    shift = (largest // (len(column) + 1)).bit_length()
    directory = tuned.Directory(shift, machine.empty((largest >> shift) + 3, np.int64))
    blocks = -(-len(directory.starts) // machine.threads)
    machine.run(tuned.index_keys, blocks, machine.threads, column, directory)
    return directory


STAGES: dict[Kernel, Stage] = {plain.plan_rows: plan_rows, plain.count_hits: count_hits}
