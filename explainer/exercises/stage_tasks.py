"""The exercises of lesson 4, in which a student writes each stage of the join.

The right answers come from the table in backends/stages.py. Given a `mistake`, an oracle returns the answer of a
kernel with that mistake instead, so that the checker can recognise and explain it.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from numba import cuda
from numpy.random import Generator

from explainer.backends.stages import STAGES, probe_range
from explainer.exercises.answers import ANYTHING, UNWRITTEN
from explainer.exercises.exercise import Case, Cases, Exercise
from explainer.kernels import Array, plain
from explainer.kernels.plain import Items, Plan, Scratch, lower_bound
from explainer.plan import build_plan, exclusive_scan
from explainer.simulator import device_array

Pairs = list[tuple[int, int]]
LaunchArguments = tuple[Any, ...]  # The blocks, the threads, and then the kernel's arguments.
LARGEST_KEY, SPARSE_ROWS = 2**32 - 1, 1500


@cuda.jit
def shorter_length(yz_lengths: Array, xz_lengths: Array, work: Array) -> None:
    row = cuda.grid(1)
    if row < len(work):
        work[row] = min(yz_lengths[row], xz_lengths[row])


@cuda.jit
def probe_items(plan: Plan, candidates: Array, hits: Array) -> None:
    item = cuda.grid(1)
    if item < len(hits):
        row = lower_bound(plan.prefix, 0, len(plan.prefix), item + 1) - 1
        offset = item - plan.prefix[row]
        yz_start, yz_end = plan.yz_start[row], plan.yz_end[row]
        xz_start, xz_end = plan.xz_start[row], plan.xz_end[row]
        if yz_end - yz_start <= xz_end - xz_start:
            z, longer, start, end = plan.yz_z[yz_start + offset], plan.xz_z, xz_start, xz_end
        else:
            z, longer, start, end = plan.xz_z[xz_start + offset], plan.yz_z, yz_start, yz_end
        found = lower_bound(longer, start, end, z)
        candidates[item] = z
        hits[item] = found < end and longer[found] == z


def _empty(length: int) -> Any:
    return device_array(length, np.int64)


def _search_steps(*lengths: int) -> int:
    """Return the most steps that binary searches of these lengths take."""
    return sum(length.bit_length() + 1 for length in lengths)


def _value_cases(random: Generator) -> Iterator[Case]:
    for count, threads in ((1, 2), (2, 2), (3, 2), (4, 4), (7, 3), (40, 8), (300, 256)):
        yield random.integers(1, 9, size=count).tolist(), threads


def _join_cases(random: Generator) -> Iterator[Case]:
    """Yield three relations, the unit and the threads."""
    yield [(0, 1)], [(1, 2)], [(0, 2)], 1, 1
    yield [(0, 1)], [(1, 2), (1, 3)], [(0, 3), (0, 4)], 1, 2
    yield [(0, 1)], [(1, 2), (1, 3), (1, 4)], [(0, 4)], 2, 2
    yield [(0, 1)], [(1, 3)], [(0, 2), (1, 3)], 2, 1
    yield [(0, 0), (0, 1), (0, 5)], [(1, 2), (1, 3)], [(0, 2), (0, 3)], 2, 1
    yield [(LARGEST_KEY, LARGEST_KEY)], [(LARGEST_KEY, LARGEST_KEY)], [(LARGEST_KEY, LARGEST_KEY)], 1, 2
    for keys, rows, unit, threads in ((4, 9, 4, 4), (6, 20, 8, 3), (6, 20, 5, 32), (40, 200, 256, 256)):
        tables = random.integers(keys, size=(3, rows, 2)).tolist()
        yield *(sorted({(a, b) for a, b in table} | {(0, 0)}) for table in tables), unit, threads
    yield [(0, 1)], [(1, z) for z in range(0, 1200, 2)], [(0, z) for z in range(0, 1500, 3)], 256, 256


def _wave_cases(random: Generator) -> Iterator[Case]:
    """Yield the join's cases with the launch's first item, which is not 0 in a later wave."""
    for xy, yz, xz, unit, threads in _join_cases(random):
        total_work = build_plan(xy, yz, xz).total_work
        yield from ((xy, yz, xz, unit, threads, first) for first in (0, unit) if first < total_work)
    # Rows with no work let one block span more rows than it has room for in shared memory.
    yield [(0, y) for y in range(SPARSE_ROWS + 1)], [(0, 1), (SPARSE_ROWS, 1)], [(0, 1)], 256, 256, 0


def _count_cases(random: Generator) -> Iterator[Case]:
    """Yield the blocks' counts, the unit and the threads."""
    yield from (([1], 1, 1), ([1, 1], 2, 2), ([2], 2, 1), ([0, 2, 1], 3, 2))
    for unit, threads in ((8, 3), (5, 32), (200, 64)):
        yield [unit, *random.integers(unit, size=3).tolist()], unit, threads


def _plan(xy: Pairs, yz: Pairs, xz: Pairs, allocate: Callable[[Any], Any] = np.array) -> Plan:
    built = build_plan(xy, yz, xz)
    columns = built.xy.col0, built.xy.col1, built.yz.col0, built.yz.col1, built.xz.col0, built.xz.col1
    arrays = built.xy_yz_start, built.xy_yz_end, built.xy_xz_start, built.xy_xz_end, built.xy_work_prefix
    return Plan._make([*map(np.array, columns), *map(allocate, arrays)])


def _with_sides_swapped(plan: Plan) -> Plan:
    """Return the plan with yz and xz exchanged, so that a tie takes its candidates from the wrong side."""
    ranges = plan.xz_start, plan.xz_end, plan.yz_start, plan.yz_end
    return Plan(plan.xy_x, plan.xy_y, plan.xz_x, plan.xz_z, plan.yz_y, plan.yz_z, *ranges, plan.prefix)


def _expected(stage: str, *launch: Any) -> list[Any]:
    return list(STAGES[stage].expected_output(*launch).values())


def _launch_shorter_length(values: list[int], threads: int) -> LaunchArguments:
    xz_lengths = np.array([*values[1:], 5])
    return ceil(len(values) / threads), threads, np.array(values), xz_lengths, _empty(len(values))


def _launch_plan_rows(xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int) -> LaunchArguments:
    plan = _plan(xy, yz, xz, allocate=lambda array: _empty(len(array)))
    return ceil(len(xy) / threads), threads, plan, _empty(len(xy))


def _plan_rows(xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int, mistake: str = "") -> list[Any]:
    blocks, threads, plan, work = _launch_plan_rows(xy, yz, xz, unit, threads)
    if mistake == "swapped keys":
        plan = plan._replace(xy_x=plan.xy_y, xy_y=plan.xy_x)
    yz_start, yz_end, xz_start, xz_end, work = _expected("plan_rows", blocks, threads, plan, work)
    if mistake == "longer side":
        work = np.maximum(yz_end - yz_start, xz_end - xz_start)
    elif mistake == "always yz":
        work = yz_end - yz_start
    elif mistake == "inclusive end":
        yz_end, xz_end, work = yz_end - 1, xz_end - 1, work - 1
    return [yz_start, yz_end, xz_start, xz_end, ANYTHING, work]  # plan.prefix is filled in by the scan.


def _launch_scan_tiles(values: list[int], threads: int) -> LaunchArguments:
    tiles = ceil((len(values) + 1) / threads)
    return tiles, threads, np.array(values), _empty(len(values) + 1), _empty(tiles)


def _scan_tiles(values: list[int], threads: int, mistake: str = "") -> list[Any]:
    prefix, totals = _expected("scan_tiles", *_launch_scan_tiles(values, threads))
    if mistake == "inclusive":
        prefix[:-1] += values
    elif mistake == "short total":
        totals[: len(values) // threads] -= np.array(values)[threads - 1 :: threads]
    return [prefix, totals]


def _launch_add_tile_offsets(values: list[int], threads: int) -> LaunchArguments:
    tiles = ceil(len(values) / threads)
    return tiles, threads, np.array(values), 10 * np.arange(1, tiles + 1)


def _add_tile_offsets(values: list[int], threads: int, mistake: str = "") -> Any:
    tiles, threads, prefix, offsets = _launch_add_tile_offsets(values, threads)
    if mistake == "replaces":
        prefix[:] = 0
    elif mistake == "previous offset":
        offsets = np.append(0, offsets)
    return _expected("add_tile_offsets", tiles, threads, prefix, offsets)[0]


def _launch_probe_items(xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int) -> LaunchArguments:
    plan = _plan(xy, yz, xz)
    total = int(plan.prefix[-1])
    return ceil(total / threads), threads, plan, _empty(total), _empty(total)


def _probe_items(xy: Pairs, yz: Pairs, xz: Pairs, *_: int, mistake: str = "") -> list[Any]:
    def lands_on(pairs: Pairs, key: int, z: int) -> bool:
        position = bisect_left(pairs, (key, z))
        return position < len(pairs) and pairs[position][1] == z

    plan = _with_sides_swapped(_plan(xy, yz, xz)) if mistake == "tie" else _plan(xy, yz, xz)
    triples, is_hit = probe_range(plan, 0, plan.prefix[-1])
    if mistake == "past the end":
        is_hit[:] = [lands_on(yz, y, z) and lands_on(xz, x, z) for x, y, z in triples.tolist()]
    elif mistake == "no search":
        is_hit[:] = True
    return [triples[:, 2], is_hit.astype(int)]


def _probe_loads(xy: Pairs, yz: Pairs, xz: Pairs, *_: int) -> int:
    return 2 * _search_steps(len(xy), len(yz), len(xz)) + 20


def _launch_count_hits(
    xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int, first: int
) -> LaunchArguments:
    plan = _plan(xy, yz, xz)
    items = Items(first, int(plan.prefix[-1]), unit)
    scratch = Scratch._make(device_array(items.end - first, np.uint32) for _ in "xyz")
    blocks = ceil((items.end - first) / unit)
    return blocks, threads, plan, items, scratch, _empty(blocks)


def _count_hits(
    xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int, first: int, mistake: str = ""
) -> list[Any]:
    blocks, threads, plan, items, *outputs = _launch_count_hits(xy, yz, xz, unit, threads, first)
    if mistake == "tie":
        plan = _with_sides_swapped(plan)
    elif mistake == "starts at 0":
        items = Items(0, min(blocks * unit, items.end), unit)
    *scratch, counts = _expected("count_hits", blocks, threads, plan, items, *outputs)
    triples, is_hit = probe_range(plan, items.first, items.end)
    block, place = np.divmod(np.arange(len(scratch[0])), unit)
    if mistake == "one round":
        counts = np.bincount(block[is_hit & (place < threads)], minlength=blocks)
    elif mistake == "not packed":
        return [*np.where(is_hit, triples.T, np.array(ANYTHING)), counts]
    return [*np.where(place < counts[block], scratch, np.array(ANYTHING)), counts]


def _count_hits_budget(for_probe: Callable[..., int]) -> Callable[..., int]:
    """Return a budget that allows one scan of the block in each round, and `for_probe` more for the probe."""
    return lambda xy, yz, xz, unit, threads, first: (
        ceil(unit / threads) * (4 * _search_steps(threads) + for_probe(xy, yz, xz))
    )


def _launch_write_triangles(counts: list[int], unit: int, threads: int) -> LaunchArguments:
    scratch = Scratch._make(np.arange(len(counts) * unit, dtype=np.uint32) + 1000 * axis for axis in range(3))
    triangles = device_array((sum(counts), 3), np.uint32)
    return len(counts), threads, scratch, unit, exclusive_scan(np.array(counts)), triangles


def _write_triangles(counts: list[int], unit: int, threads: int, mistake: str = "") -> Any:
    blocks, threads, scratch, unit, offsets, output = _launch_write_triangles(counts, unit, threads)
    (triangles,) = _expected("write_triangles", blocks, threads, scratch, unit, offsets, output)
    if mistake == "reads at offset":
        return np.column_stack(scratch)[: len(triangles)]
    if mistake == "one round":
        triangles = triangles.astype(object)
        for start, end in pairwise(offsets):
            triangles[start + threads : end] = UNWRITTEN
    return triangles


def _exercise(
    name: str,
    cases: Cases,
    oracle: Callable[..., Any],
    hints: list[str],
    mistakes: dict[str, str],
    **options: Any,
) -> Exercise:
    """Return an exercise. `mistakes` has the explanation of each mistake that the oracle knows."""
    if name in STAGES:
        options |= {"solution": getattr(plain, name), "task": STAGES[name].task}
    wrong_oracles = {explanation: partial(oracle, mistake=key) for key, explanation in mistakes.items()}
    return Exercise(name, cases, oracle, hints=hints, mistakes=wrong_oracles, **options)


TIE = "on a tie, when both ranges have the same length, take the candidate from yz: compare them with <="
EXERCISES = (
    Exercise(
        "shorter_length",
        _value_cases,
        lambda values, threads: list(map(min, values, [*values[1:], 5])),
        shorter_length,
        "shorter_length(yz_lengths, xz_lengths, work): each thread handles one row. It sets work[row] to the "
        "smaller of yz_lengths[row] and xz_lengths[row].",
        [
            "You need no loop, because each thread handles one row. Start with row = cuda.grid(1).",
            "There may be more threads than rows. Use the arrays only if row < len(work).",
        ],
        {
            "your kernel takes the larger length": lambda values, _: list(map(max, values, [*values[1:], 5])),
            "your kernel always takes yz_lengths[row], which can be the larger": lambda values, _: values,
        },
        launch=_launch_shorter_length,
        max_loads=4,
        max_stores=2,
    ),
    _exercise(
        "plan_rows",
        _join_cases,
        _plan_rows,
        [
            "Read the row's x and y. Its range in yz starts at lower_bound(plan.yz_y, 0, len(plan.yz_y), y). "
            "For its range in xz, search for x in plan.xz_x.",
            "The range of y ends at the first key that is larger than y, so search for y + 1 to find the end. "
            "A range's length is its end minus its start.",
        ],
        {
            "longer side": "your kernel takes the length of the longer range, but the work is that of the shorter",
            "always yz": "your kernel always takes the length of the range in yz, but the range in xz can be shorter",
            "inclusive end": "your ends are 1 too small: a range's end is the position after its last pair",
            "swapped keys": "x and y are swapped: search for y in plan.yz_y, and for x in plan.xz_x",
        },
        launch=_launch_plan_rows,
        answer=(0, 1),
        max_loads=lambda xy, yz, xz, *_: 4 * _search_steps(len(yz), len(xz)) + 12,
        max_stores=10,
    ),
    _exercise(
        "scan_tiles",
        _value_cases,
        _scan_tiles,
        [
            "Each thread stores its value in sums[cuda.threadIdx.x], in shared memory. Then, in a loop, it adds the "
            "entry 1 place to its left, then 2 places, then 4, and so on, if there is such an entry.",
            "Each round has four steps: read, barrier, write, barrier. Every thread must reach every barrier, so a "
            "thread with no value must not return early. Let it use the value 0.",
            "After the last round, a thread's sum includes its own value. Subtract that value to get its entry of "
            "prefix. The sum of the block's last thread is the tile's total.",
        ],
        {
            "inclusive": "your sums are inclusive: each one includes the thread's own value, so subtract that value",
            "short total": "your total leaves out the tile's last value, but it must include every value",
        },
        launch=_launch_scan_tiles,
        answer=(1, 2),
        max_loads=lambda values, threads: 4 * _search_steps(threads) + 4,
        max_stores=lambda values, threads: 4 * _search_steps(threads) + 4,
        max_barriers=lambda values, threads: 4 * _search_steps(threads),
        needs_shared=True,
        forbids=[plain.block_scan],
    ),
    _exercise(
        "add_tile_offsets",
        _value_cases,
        _add_tile_offsets,
        [
            "The thread's entry is prefix[cuda.grid(1)], and its tile's offset is tile_offsets[cuda.blockIdx.x].",
            "The last block may have more threads than entries. Check that the index is less than len(prefix).",
        ],
        {
            "replaces": "your kernel replaces the entry of prefix, but it must add to it: use +=",
            "previous offset": "block b adds tile_offsets[b - 1], but it must add tile_offsets[b]",
        },
        launch=_launch_add_tile_offsets,
        answer=0,
        max_loads=4,
        max_stores=2,
    ),
    _exercise(
        "probe_items",
        _join_cases,
        _probe_items,
        [
            "Find the first entry of plan.prefix that is larger than the item, and go back by one: "
            "row = lower_bound(plan.prefix, 0, len(plan.prefix), item + 1) - 1.",
            "Let offset = item - plan.prefix[row]. If the range in yz is shorter or has the same length, the "
            "candidate is plan.yz_z[plan.yz_start[row] + offset]. Otherwise, take it from plan.xz_z in the same way.",
            "Use lower_bound to search for the candidate between the start and the end of the other range. It is a "
            "hit if the position that you get is less than that end, and the z there equals the candidate.",
        ],
        {
            "tie": TIE,
            "past the end": "lower_bound can return the range's end, and the pair there is outside the range: "
            "check that the position is less than the end",
            "no search": "your kernel calls every candidate a hit, but it is a hit only if the other range has it too",
        },
        solution=probe_items,
        task="probe_items(plan, candidates, hits): each thread probes one item. It sets candidates[item] to the "
        "item's candidate z, and hits[item] to 1 for a hit or 0 for a miss.",
        launch=_launch_probe_items,
        answer=(1, 2),
        max_loads=_probe_loads,
        max_stores=4,
    ),
    _exercise(
        "count_hits",
        _wave_cases,
        _count_hits,
        [
            "Work out where the block's items start and end. Then loop over range(start, end, cuda.blockDim.x). In "
            "each round, a thread's item is the loop's number plus cuda.threadIdx.x.",
            "In each round, every thread calls block_scan, with 1 for a hit, and 0 for a miss or if it has no item. "
            "It returns the number of hits before this thread, and the number of hits in the round.",
            "A hit's slot is the sum of three numbers: cuda.blockIdx.x * items.unit, the number of hits in earlier "
            "rounds, and the number of hits before it in this round.",
        ],
        {
            "tie": TIE,
            "starts at 0": "your kernel starts at item 0, but it must start at items.first, which is not always 0",
            "one round": "your kernel does one round, but a block with more items than threads needs several rounds",
            "not packed": "each hit is stored at its item's position, which leaves gaps: get its slot from block_scan",
        },
        launch=_launch_count_hits,
        answer=(2, 3),
        max_loads=_count_hits_budget(_probe_loads),
        max_stores=_count_hits_budget(lambda *_: 8),
        max_barriers=_count_hits_budget(lambda *_: 4),
    ),
    _exercise(
        "write_triangles",
        _count_cases,
        _write_triangles,
        [
            "Block b has block_offsets[b + 1] - block_offsets[b] hits to copy.",
            "Share the hits with `for hit in range(cuda.threadIdx.x, count, cuda.blockDim.x)`. Each one goes from "
            "slot b * unit + hit to row block_offsets[b] + hit.",
        ],
        {
            "one round": "each thread copies only one hit, but a block can have more hits than threads: use a loop",
            "reads at offset": "in scratch, block b's hits start at slot b * unit, and not at its offset in the output",
        },
        launch=_launch_write_triangles,
        max_loads=lambda counts, unit, threads: 8 * ceil(unit / threads) + 6,
        max_stores=lambda counts, unit, threads: 3 * ceil(unit / threads) + 3,
    ),
)
