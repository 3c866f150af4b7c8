"""The launch sequence (plan, count, scan, write), written once for a device and for the simulator."""

from collections.abc import Iterator
from math import log2
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.columns import Column, Keys
from explainer.kernels import MAX_THREADS, Array, Kernel, plain, tuned
from explainer.machines import HOW_TO_GET_CUDA, Device, Machine, Simulator, find_gpu, uses_numba_simulator
from explainer.memory import allocate_triangles
from explainer.plan import Numbers, PlanRun, WorkPlan, build_plan
from explainer.relation import Relation, Relations
from explainer.report import BackendError, InputError, unknown_name, whole_number

__all__ = ["run_kernels"]

KERNELS = ("plain", "tuned")
ANSWER_UNIT = 1024
MEMORY_BUDGET = 1 << 30
MAX_BLOCKS = 2**31 - 1
# An item takes three u32 of scratch, and as many of output if it is a hit.
# A block has a count, an offset and two rows.
BYTES_AN_ITEM = 24
BYTES_A_BLOCK = 32
# In the steps that `simulated_steps` counts: a few seconds, and a few minutes.
LESSON_STEPS = 600_000
MAX_SIMULATED_STEPS = 30_000_000


def run_kernels(
    plan: WorkPlan,
    *,
    backend: str = "auto",
    kernels: str = "plain",
    threads_per_block: int = 256,
    memory_budget: int = MEMORY_BUDGET,
    seed: int | None = None,
) -> PlanRun:
    """Return the run of the plan's kernels on the GPU, or else on the simulator.

    Blocks run in waves whose scratch and output fit `memory_budget` bytes, one block at the least. On the
    simulator, `seed` shuffles the order of blocks and threads.

    >>> import explainer as ex
    >>> edges = [(0, 1), (0, 2), (1, 2)]
    >>> run_kernels(ex.build_plan(edges, edges, edges)).triangles.tolist()
    [[0, 1, 2]]
    """
    check_options(plan, kernels, threads_per_block, memory_budget)
    backend, reason = choose_backend(backend, kernels)
    machine = open_machine(backend, plan, threads_per_block, seed)
    relations = plan.xy, plan.yz, plan.xz
    join = KernelJoin(
        machine, relations, plan.block_work_unit, kernels, int(threads_per_block), memory_budget
    )
    counts, offsets, triangles = join.run()
    prefix, *ranges = map(machine.download, (join.prefix, *join.ranges))
    rebuilt = WorkPlan(*relations, prefix, ranges[0], ranges[1], ranges[2], ranges[3], plan.block_work_unit)
    return PlanRun(
        rebuilt, triangles, counts, offsets, backend, reason, join.threads, tuple(machine.launches)
    )


def prepare_answer(relations: Relations, backend: str) -> "KernelJoin":
    """Return the join behind an answer function. On a GPU, even the plan is never built on the host."""
    if choose_backend(backend, "tuned")[0] == "cuda":
        return KernelJoin(Device(), relations, ANSWER_UNIT, "tuned")
    plan = build_plan(*relations)
    return KernelJoin(open_machine("simulator", plan, 32), relations, ANSWER_UNIT, "tuned", threads=32)


def check_options(plan: WorkPlan, kernels: str, threads_per_block: int, memory_budget: int) -> None:
    """Raise InputError for an argument of `run_kernels` that no backend could use."""
    if not isinstance(plan, WorkPlan):
        raise InputError(f"plan must be a WorkPlan from build_plan, not {type(plan).__name__}")
    if kernels not in KERNELS:
        raise unknown_name("kernels", kernels, KERNELS)
    whole_number("threads_per_block", threads_per_block, low=1, high=MAX_THREADS)
    whole_number("memory_budget", memory_budget, low=1)


def choose_backend(backend: str, kernels: str) -> tuple[str, str]:
    """Return where the kernels will run, and why."""
    if backend == "simulator":
        return backend, "asked for"
    if backend not in ("auto", "cuda"):
        raise unknown_name("backend for kernels", backend, ("auto", "cuda", "simulator"))
    gpu = find_gpu()
    if gpu.available:
        return "cuda", f"a test launch on {gpu.detail} succeeded"
    if backend == "cuda":
        raise BackendError(f"backend 'cuda' is not available: {gpu.detail}. {HOW_TO_GET_CUDA}")
    if not uses_numba_simulator():
        return "simulator", gpu.detail
    if kernels == "plain":
        return "numba-simulator", "NUMBA_ENABLE_CUDASIM=1 is set"
    return "simulator", "NUMBA_ENABLE_CUDASIM=1 is set, and numba's simulator has no warp ballots"


def open_machine(backend: str, plan: WorkPlan, threads: int, seed: int | None = None) -> Machine:
    """Return the machine for a chosen backend, unless it is a simulator and the plan is beyond it."""
    if backend != "cuda" and simulated_steps(plan, threads) > MAX_SIMULATED_STEPS:
        raise InputError(
            f"this plan is too large to simulate: {plan.row_count:,} rows and {plan.total_work:,} items in "
            f"{plan.block_count:,} blocks of {threads:,} threads. Use backend='cpu', or a smaller input"
        )
    return Simulator(seed) if backend == "simulator" else Device()


def simulated_steps(plan: WorkPlan, threads: int) -> float:
    """Estimate the memory accesses and barriers of the plain kernels: what a simulator's time follows."""
    search = log2(max(plan.row_count, len(plan.yz), len(plan.xz)) + 2)
    rounds = plan.block_count * -(-min(plan.block_work_unit, plan.total_work) // threads)
    scan = 4 * log2(threads) + 8
    return (4 * search + scan) * plan.row_count + 2 * search * plan.total_work + scan * rounds * threads


class Wave(NamedTuple):
    """The output of some consecutive blocks, with offsets from the start of the wave."""

    block_counts: Numbers
    block_offsets: Numbers
    triangles: Keys


class KernelJoin:
    """One join on one machine. Making it runs the plan's kernels, and their arrays stay there."""

    def __init__(
        self,
        machine: Machine,
        relations: Relations,
        unit: int,
        kernels: str,
        threads: int = 256,
        memory_budget: int = MEMORY_BUDGET,
    ) -> None:
        self.machine, self.kernels, self.threads = machine, kernels, threads
        # A graph's three relations are one object, so it is sent once.
        distinct = {id(relation): relation for relation in relations}
        sent = {key: (machine.upload(r.col0), machine.upload(r.col1)) for key, r in distinct.items()}
        (xy_x, xy_y), (yz_y, yz_z), (xz_x, xz_z) = (sent[id(relation)] for relation in relations)
        self.keys = xy_x, xy_y, yz_z, xz_z

        rows = len(relations[0])
        *self.ranges, work = (machine.empty(rows, np.int64) for _ in range(5))
        if rows and kernels == "plain":
            self.for_each(rows, plain.plan_rows, xy_x, xy_y, yz_y, xz_x, *self.ranges, work)
        elif rows:
            in_yz = self.directory(relations[1], yz_y)
            in_xz = in_yz if xz_x is yz_y else self.directory(relations[2], xz_x)
            self.for_each(rows, tuned.plan_rows, xy_x, xy_y, *in_yz, *in_xz, *self.ranges, work)
        self.prefix = self.exclusive_scan(work, rows)
        self.total_work = int(machine.download(self.prefix, start=rows)[0])
        self.unit = max(1, min(unit, self.total_work))
        self.memory_budget = memory_budget

    def for_each(self, count: int, kernel: Kernel, *arguments: Any) -> None:
        """Launch a kernel with a thread for each of `count` things."""
        self.machine.launch(kernel, -(-count // self.threads), self.threads, *arguments)

    def directory(self, relation: Relation, column: Array) -> tuple[Array, int, Array]:
        """Return a relation's first column with its directory, which has no more buckets than it has rows."""
        largest = int(relation.col0[-1]) if len(relation) else 0
        shift = (largest // (len(relation) + 1)).bit_length()
        buckets = (largest >> shift) + 3
        directory = self.machine.empty(buckets, np.int64)
        self.for_each(buckets, tuned.index_keys, column, shift, directory)
        return column, shift, directory

    def wave_bounds(self, bytes_an_item: int) -> list[tuple[int, int]]:
        """Return the first and end item of each wave. With no work there is no wave, and so no launch."""
        blocks = self.memory_budget // (bytes_an_item * self.unit + BYTES_A_BLOCK)
        items = min(max(1, blocks), MAX_BLOCKS) * self.unit
        return [(first, min(first + items, self.total_work)) for first in range(0, self.total_work, items)]

    def exclusive_scan(self, values: Array, length: int) -> Array:
        """Return the `length + 1` prefix sums: scan each tile, scan the tiles' totals, and add them back."""
        threads = max(self.threads, 2)  # Tiles of one value would never get fewer.
        tiles = length // threads + 1
        prefix, totals = self.machine.empty(length + 1, np.int64), self.machine.empty(tiles, np.int64)
        self.machine.launch(plain.scan_tiles, tiles, threads, values, prefix, totals)
        if tiles > 1:
            # No offset includes the last tile's total, and leaving it out makes each level shorter.
            offsets = self.exclusive_scan(totals, tiles - 1)
            self.machine.launch(plain.add_tile_offsets, tiles, threads, prefix, offsets)
        return prefix

    def count_blocks(self, first_item: int, end_item: int, scratch: list[Array]) -> tuple[Array, int]:
        """Probe the items of one wave. Return its blocks' counts, still on the machine, and their number."""
        blocks = -(-(end_item - first_item) // self.unit)
        counts = self.machine.empty(blocks, np.int64)
        items = first_item, end_item, self.unit
        plan = *self.keys, self.prefix, *self.ranges, *items
        if self.kernels == "plain":
            self.machine.launch(plain.count_hits, blocks, self.threads, *plan, *scratch, counts)
        else:
            rows = self.machine.empty((blocks, 2), np.int64)
            self.for_each(blocks, tuned.find_rows, self.prefix, *items, rows)
            self.machine.launch(tuned.count_hits, blocks, self.threads, *plan, rows, *scratch, counts)
        return counts, blocks

    def count(self) -> int:
        """Return the number of triangles. Only each wave's total leaves the machine."""
        needs_scratch = self.kernels == "plain"
        bounds = self.wave_bounds(BYTES_AN_ITEM * needs_scratch)
        scratch, total = self.scratch(bounds if needs_scratch else []), 0
        for first_item, end_item in bounds:
            counts, blocks = self.count_blocks(first_item, end_item, scratch)
            total += int(self.machine.download(self.exclusive_scan(counts, blocks), start=blocks)[0])
        return total

    def scratch(self, bounds: list[tuple[int, int]]) -> list[Array]:
        """Return scratch for these waves to take turns with. The first is the largest."""
        return [self.machine.empty(bounds[0][1] if bounds else 0, np.uint32) for _ in "xyz"]

    def waves(self) -> Iterator[Wave]:
        """Yield the output wave by wave: count, scan, write."""
        machine, bounds = self.machine, self.wave_bounds(BYTES_AN_ITEM)
        scratch = self.scratch(bounds)
        for first_item, end_item in bounds:
            counts, blocks = self.count_blocks(first_item, end_item, scratch)
            offsets = self.exclusive_scan(counts, blocks)
            starts = machine.download(offsets)
            triangles = np.empty((0, 3), np.uint32)
            if starts[-1]:
                out = machine.empty((int(starts[-1]), 3), np.uint32)
                machine.launch(
                    plain.write_triangles, blocks, self.threads, *scratch, counts, offsets, self.unit, out
                )
                triangles = machine.download(out)
                del out  # Before the next wave allocates its own.
            yield Wave(machine.download(counts), starts[:-1], triangles)

    def pieces(self) -> Iterator[Keys]:
        """Yield the sorted triangles a wave at a time."""
        return (wave.triangles for wave in self.waves())

    def rows(self, labels: Column | None = None) -> NDArray[Any]:
        """Return the sorted triangles, as keys or as their labels."""
        return self.run(labels).triangles

    def run(self, labels: Column | None = None) -> Wave:
        """Return all the waves as one."""
        if labels is None and len(self.wave_bounds(BYTES_AN_ITEM)) == 1:
            return next(self.waves())
        # Counting first refuses a result that cannot fit, and saves holding it twice.
        triangles = allocate_triangles(self.count(), np.uint32 if labels is None else labels.dtype)
        counts, offsets, written = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for wave in self.waves():
            counts.append(wave.block_counts)
            offsets.append(wave.block_offsets + written)
            rows = wave.triangles if labels is None else labels[wave.triangles]
            triangles[written : written + len(rows)] = rows
            written += len(rows)
        return Wave(np.concatenate(counts), np.concatenate(offsets), triangles)
