"""The launch sequence, from top to bottom: plan, scan, count, scan, write.

A *machine* is a GPU or the simulator. It holds arrays, and `machine.launch(kernel, blocks, threads, *arguments)`
is numba's `kernel[blocks, threads](*arguments)`. Nothing comes back to the host but totals and the output.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from explainer.backends.choice import Choice, choose_backend
from explainer.backends.device import Machine
from explainer.backends.machines import open_machine
from explainer.backends.run import PlanRun, RunOptions, check_plan
from explainer.backends.waves import Waves
from explainer.data.relation import Relations
from explainer.kernels import Array, Kernel, plain
from explainer.kernels.plain import Items, Plan, Scratch
from explainer.plan import WorkPlan

__all__ = ["run_kernels"]


def plan_work(machine: Machine, relations: Relations) -> Plan:
    """Plan, and scan: a thread for each row finds its ranges and its work, which is then summed."""
    rows, threads = len(relations[0]), machine.threads
    columns = machine.upload_columns(relations)
    ranges = [machine.empty(rows, np.int64) for _ in range(4)]
    plan = Plan._make([*columns, *ranges, machine.empty(rows + 1, np.int64)])
    work = machine.empty(rows, np.int64)
    if rows:
        machine.launch(plain.plan_rows, -(-rows // threads), threads, plan, work)
    exclusive_scan(machine, work, plan.prefix)
    return plan


def exclusive_scan(machine: Machine, values: Array, prefix: Array) -> None:
    """Fill `prefix` with the sums: scan each tile, scan the tiles' totals, and add those back."""
    threads = max(machine.threads, 2)  # Tiles of one value would never get fewer.
    tiles = -(-len(prefix) // threads)
    totals = machine.empty(tiles, np.int64)
    machine.launch(plain.scan_tiles, tiles, threads, values, prefix, totals)
    if tiles > 1:
        offsets = machine.empty(tiles, np.int64)
        exclusive_scan(machine, totals, offsets)
        machine.launch(plain.add_tile_offsets, tiles, threads, prefix, offsets)


def count_blocks(machine: Machine, plan: Plan, items: Items, scratch: Scratch) -> Array:
    """Count, and scan: each block packs its hits into scratch. Return the blocks' offsets, and last the total."""
    blocks = -(-(items.end - items.first) // items.unit)
    counts, offsets = machine.empty(blocks, np.int64), machine.empty(blocks + 1, np.int64)
    machine.launch(plain.count_hits, blocks, machine.threads, plan, items, scratch, counts)
    exclusive_scan(machine, counts, offsets)
    return offsets


def write_blocks(machine: Machine, items: Items, scratch: Scratch, offsets: Array) -> Array:
    """Write: now that the total is known, each block copies its hits to its offset. Return the triangles."""
    triangles = machine.empty((machine.last(offsets), 3), np.uint32)
    if len(triangles):
        machine.launch(
            plain.write_triangles, len(offsets) - 1, machine.threads, scratch, items.unit, offsets, triangles
        )
    return triangles


def start_join(machine: Machine, relations: Relations, unit: int) -> Waves:
    """Return the planned join. Its blocks count and write in *waves*, as many at once as memory allows."""
    plan = plan_work(machine, relations)
    return Waves(machine, plan, unit, partial(count_blocks, machine, plan), partial(write_blocks, machine))


def run_on(choice: Choice, plan: WorkPlan, options: RunOptions) -> PlanRun:
    """Return the run of all five steps. The kernels take only the relations and the unit from `plan`."""
    machine = open_machine(choice.backend, options, plan)
    return start_join(machine, (plan.xy, plan.yz, plan.xz), plan.block_work_unit).record(plan, choice)


def run_kernels(
    plan: WorkPlan,
    *,
    backend: str = "auto",
    kernels: str | Mapping[str, Kernel] = "plain",
    threads_per_block: int = 256,
    memory_budget: int = 1 << 30,
    seed: int | None = None,
) -> PlanRun:
    """Return the run of the plan's kernels on the GPU, or else on the simulator, and never on the CPU.

    A wave's scratch and output fit `memory_budget` bytes and the GPU's free memory, one block at the least.
    On the simulator, `seed` shuffles the order of blocks and threads.

    >>> import explainer as ex
    >>> edges = [(0, 1), (0, 2), (1, 2)]
    >>> run_kernels(ex.build_plan(edges, edges, edges)).triangles.tolist()
    [[0, 1, 2]]
    """
    check_plan(plan)
    options = RunOptions(kernels, threads_per_block, memory_budget, seed)
    return run_on(choose_backend(backend, needs_kernels=True), plan, options)
