"""The exercises of lesson 4: the join's own stages. A keyword on an oracle makes it one of the named mistakes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numba import cuda
from numpy.random import Generator

from explainer.exercises.answers import ANYTHING, UNWRITTEN
from explainer.exercises.exercise import Case, Exercise
from explainer.kernels import Array, plain
from explainer.kernels.plain import Items, Plan, Scratch, lower_bound
from explainer.plan import build_plan
from explainer.simulator import device_array

Pairs = list[tuple[int, int]]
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


def _blocks(count: int, size: int) -> int:
    return -(-count // size)


def _empty(count: Any, dtype: Any = np.int64) -> Any:
    return device_array(count, dtype)


def _halvings(*lengths: int) -> int:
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
    yield *[[(LARGEST_KEY, LARGEST_KEY)]] * 3, 1, 2
    for keys, rows, unit, threads in ((4, 9, 4, 4), (6, 20, 8, 3), (6, 20, 5, 32), (40, 200, 256, 256)):
        tables = random.integers(keys, size=(3, rows, 2)).tolist()
        yield *(sorted({(a, b) for a, b in table} | {(0, 0)}) for table in tables), unit, threads
    yield [(0, 1)], [(1, z) for z in range(0, 1200, 2)], [(0, z) for z in range(0, 1500, 3)], 256, 256


def _plan(xy: Pairs, yz: Pairs, xz: Pairs, is_filled: bool = True) -> Plan:
    built = build_plan(xy, yz, xz)
    columns = [
        np.array(column) for each in (built.xy, built.yz, built.xz) for column in (each.col0, each.col1)
    ]
    arrays = built.xy_yz_start, built.xy_yz_end, built.xy_xz_start, built.xy_xz_end, built.xy_work_prefix
    return Plan._make([*columns, *(np.array(each) if is_filled else _empty(len(each)) for each in arrays)])


def _ranges(
    xy: Pairs,
    yz: Pairs,
    xz: Pairs,
    unit: int,
    threads: int,
    *,
    choose: Callable[..., int] = min,
    past: int = 0,
    keys: str = "yx",
) -> list[Any]:
    columns = []
    for relation, key in zip((yz, xz), keys, strict=True):
        firsts, wanted = [first for first, _ in relation], [row["xy".index(key)] for row in xy]
        columns += [
            [bisect_left(firsts, k) for k in wanted],
            [bisect_right(firsts, k) + past for k in wanted],
        ]
    return [*columns, ANYTHING, [choose(b - a, d - c) for a, b, c, d in zip(*columns, strict=True)]]


def _tile_scan(values: list[int], threads: int, own: int = 0, last: int = 0) -> list[Any]:
    padded = [*values, 0]
    tiles = [padded[start : start + threads] for start in range(0, len(padded), threads)]
    prefix = [sum(tile[: thread + own]) for tile in tiles for thread in range(len(tile))]
    return [prefix, [sum(tile[: threads + last]) for tile in tiles]]


def _tile_offsets(values: list[int], threads: int) -> list[int]:
    return [10 * (tile + 1) for tile in range(_blocks(len(values), threads))]


def _with_offsets(values: list[int], threads: int, kept: int = 1, shift: int = 0) -> list[int]:
    offsets = [*_tile_offsets(values, threads), 0]
    return [kept * value + offsets[index // threads + shift] for index, value in enumerate(values)]


def _items(
    xy: Pairs, yz: Pairs, xz: Pairs, tie: int = 1, seeks: str = "range"
) -> list[tuple[int, int, int, bool]]:
    """Return each item's x, y and z, and whether it is a hit."""
    items = []
    for x, y in xy:
        sides = [([z for first, z in pairs if first == key], pairs, key) for pairs, key in ((yz, y), (xz, x))]
        (shorter, _, _), (longer, pairs, key) = sorted(sides[::tie], key=lambda side: len(side[0]))
        for z in shorter:
            landed = [found for _, found in pairs[bisect_left(pairs, (key, z)) :][:1]]
            items.append(
                (x, y, z, {"range": z in longer, "past the end": landed == [z], "nowhere": True}[seeks])
            )
    return items


def _probes(xy: Pairs, yz: Pairs, xz: Pairs, *_: int, **mistake: Any) -> list[Any]:
    items = _items(xy, yz, xz, **mistake)
    return [[item[2] for item in items], [int(item[3]) for item in items]]


def _wave_cases(random: Generator) -> Iterator[Case]:
    """Yield the join's cases with the launch's first item, which in a later wave is not 0."""
    for xy, yz, xz, unit, threads in _join_cases(random):
        yield from (
            (xy, yz, xz, unit, threads, first) for first in (0, unit) if first < len(_items(xy, yz, xz))
        )
    # Rows with no work let one block span more rows than it has room for in shared memory.
    yield [(0, y) for y in range(SPARSE_ROWS + 1)], [(0, 1), (SPARSE_ROWS, 1)], [(0, 1)], 256, 256, 0


def _packed(
    xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int, first: int, *,
    tie: int = 1, rounds: str = "all", packs: bool = True, skips: bool = True,
) -> list[Any]:  # fmt: skip
    items = _items(xy, yz, xz, tie)
    items = items[first:] if skips else items[: len(items) - first]
    scratch: list[Any] = []
    counts = []
    for start in range(0, len(items), unit):
        block = items[start : start + (unit if rounds == "all" else min(unit, threads))]
        hits = [item for item in block if item[3]]
        kept = hits if packs else [item if item[3] else [ANYTHING] * 3 for item in block]
        scratch += kept + [[ANYTHING] * 3] * (min(unit, len(items) - start) - len(kept))
        counts.append(len(hits))
    return [*([slot[axis] for slot in scratch] for axis in range(3)), counts]


def _launch_count(xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int, first: int) -> tuple[Any, ...]:
    plan = _plan(xy, yz, xz)
    count = int(plan.prefix[-1]) - first
    scratch, blocks = Scratch._make(_empty(count, np.uint32) for _ in "xyz"), _blocks(count, unit)
    return blocks, threads, plan, Items(first, first + count, unit), scratch, _empty(blocks)


def _launch_probes(xy: Pairs, yz: Pairs, xz: Pairs, unit: int, threads: int) -> tuple[Any, ...]:
    plan = _plan(xy, yz, xz)
    total = int(plan.prefix[-1])
    return _blocks(total, threads), threads, plan, _empty(total), _empty(total)


def _search_loads(xy: Pairs, yz: Pairs, xz: Pairs, *_: int) -> int:
    return 2 * _halvings(len(xy), len(yz), len(xz)) + 20


def _count_cases(random: Generator) -> Iterator[Case]:
    """Yield the blocks' counts, the unit and the threads."""
    yield from (([1], 1, 1), ([1, 1], 2, 2), ([2], 2, 1), ([0, 2, 1], 3, 2))
    for unit, threads in ((8, 3), (5, 32), (200, 64)):
        yield [unit, *random.integers(unit, size=3).tolist()], unit, threads


def _written(
    counts: list[int], unit: int, threads: int, *, is_one_round: bool = False, is_dense: bool = False
) -> Any:
    hits = [(block * unit + hit, hit) for block, count in enumerate(counts) for hit in range(count)]
    return [
        [
            UNWRITTEN if is_one_round and hit >= threads else (row if is_dense else slot) + 1000 * axis
            for axis in range(3)
        ]
        for row, (slot, hit) in enumerate(hits)
    ]


def _launch_write(counts: list[int], unit: int, threads: int) -> tuple[Any, ...]:
    scratch = Scratch._make(np.arange(len(counts) * unit, dtype=np.uint32) + 1000 * axis for axis in range(3))
    offsets = np.array([0, *accumulate(counts)])
    return len(counts), threads, scratch, unit, offsets, _empty((sum(counts), 3), np.uint32)


TIE = "on a tie the candidates come from yz: compare the lengths with <="
EXERCISES = (
    Exercise(
        "shorter_length",
        _value_cases,
        lambda values, threads: list(map(min, values, [*values[1:], 5])),
        shorter_length,
        "shorter_length(yz_lengths, xz_lengths, work): one thread a row sets its work to the smaller length.",
        [
            "cuda.grid(1) is the thread's row.",
            "There may be more threads than rows, so test row < len(work).",
        ],
        {
            "this takes the longer side": lambda values, threads: list(map(max, values, [*values[1:], 5])),
            "this always takes yz, which is sometimes the longer side": lambda values, threads: values,
        },
        launch=lambda values, threads: (
            _blocks(len(values), threads),
            threads,
            np.array(values),
            np.array([*values[1:], 5]),
            _empty(len(values)),
        ),
        max_loads=4,
        max_stores=2,
    ),
    Exercise(
        "plan_rows",
        _join_cases,
        _ranges,
        plain.plan_rows,
        "plan_rows(plan, work): one thread a row fills in plan.yz_start, yz_end, xz_start and xz_end, and its work.",
        [
            "The row's y starts its range in plan.yz_y, and its x starts its range in plan.xz_x.",
            "A range ends where key + 1 would start. lower_bound finds both ends.",
        ],
        {
            "the work is the shorter length, not the longer": partial(_ranges, choose=max),
            "the work is the shorter length, which is not always yz's": partial(
                _ranges, choose=lambda yz, xz: yz
            ),
            "a range's end is one past its last pair": partial(_ranges, past=-1),
            "the keys are swapped: y is sought in yz, and x in xz": partial(_ranges, keys="xy"),
        },
        launch=lambda xy, yz, xz, unit, threads: (
            _blocks(len(xy), threads),
            threads,
            _plan(xy, yz, xz, is_filled=False),
            _empty(len(xy)),
        ),
        answer=(0, 1),
        max_loads=lambda xy, yz, xz, *_: 4 * _halvings(len(yz), len(xz)) + 12,
        max_stores=10,
    ),
    Exercise(
        "scan_tiles",
        _value_cases,
        _tile_scan,
        plain.scan_tiles,
        "scan_tiles(values, prefix, tile_totals): each block scans its own tile, one value a thread, in shared "
        "memory. prefix is one longer than values, and a value past the end counts as 0.",
        [
            "Put each value in shared memory. Then add the entry 1 back, then 2 back, then 4, as in lesson 2.",
            "In each round: read, barrier, write, barrier. No thread may return early, or it would miss them.",
            "The rounds give an inclusive sum. Subtract the thread's own value; the last entry is the total.",
        ],
        {
            "this is an inclusive scan: subtract each thread's own value": partial(_tile_scan, own=1),
            "a tile's total includes its last value": partial(_tile_scan, last=-1),
        },
        launch=lambda values, threads: (
            tiles := _blocks(len(values) + 1, threads),
            threads,
            np.array(values),
            _empty(len(values) + 1),
            _empty(tiles),
        ),
        answer=(1, 2),
        max_loads=lambda values, threads: 4 * _halvings(threads) + 4,
        max_stores=lambda values, threads: 4 * _halvings(threads) + 4,
        max_barriers=lambda values, threads: 4 * _halvings(threads),
        needs_shared=True,
        forbids=[plain.block_scan],
    ),
    Exercise(
        "add_tile_offsets",
        _value_cases,
        _with_offsets,
        plain.add_tile_offsets,
        "add_tile_offsets(prefix, tile_offsets): one thread an entry adds its block's offset to it.",
        ["Block b is tile b, so its offset is tile_offsets[cuda.blockIdx.x].", "The last tile may be short."],
        {
            "this replaces the entry; add to it": partial(_with_offsets, kept=0),
            "the offsets are exclusive sums already, so block b adds entry b": partial(
                _with_offsets, shift=-1
            ),
        },
        launch=lambda values, threads: (
            _blocks(len(values), threads),
            threads,
            np.array(values),
            np.array(_tile_offsets(values, threads)),
        ),
        answer=0,
        max_loads=4,
        max_stores=2,
    ),
    Exercise(
        "probe_items",
        _join_cases,
        _probes,
        probe_items,
        "probe_items(plan, candidates, hits): one thread an item writes its candidate z, and 1 or 0 for a hit.",
        [
            "The row is lower_bound(plan.prefix, 0, len(plan.prefix), item + 1) - 1, as in lesson 2's locate.",
            "The candidate is at the item's offset in the shorter range, of plan.yz_z or plan.xz_z.",
            "Search only the row's other range, and test found < end before you read what was found.",
        ],
        {
            TIE: partial(_probes, tie=-1),
            "lower_bound may return the range's end, which is another row's pair: test found < end": partial(
                _probes, seeks="past the end"
            ),
            "every candidate is called a hit: seek it in the other range": partial(_probes, seeks="nowhere"),
        },
        launch=_launch_probes,
        answer=(1, 2),
        max_loads=_search_loads,
        max_stores=4,
    ),
    Exercise(
        "count_hits",
        _wave_cases,
        _packed,
        plain.count_hits,
        "count_hits(plan, items, scratch, block_counts): each block probes its items.unit items, packs the hits "
        "into scratch in item order from slot blockIdx.x * items.unit, and writes their number.",
        [
            "Go through the block's items in rounds of blockDim.x. Every thread makes every round, item or not.",
            "In each round, block_scan of the hits gives a hit its place among that round's, and their number.",
            "A hit's slot is the block's first, plus the hits of earlier rounds, plus those before it in this one.",
        ],
        {
            TIE: partial(_packed, tie=-1),
            "the launch's items start at items.first, which is not always 0": partial(_packed, skips=False),
            "the unit is not the thread count: a block may need several rounds": partial(
                _packed, rounds="one"
            ),
            "each hit is in its item's slot, which leaves gaps: scan the hits": partial(_packed, packs=False),
        },
        launch=_launch_count,
        answer=(2, 3),
        max_loads=lambda *case: _blocks(case[3], case[4]) * (_search_loads(*case) + 4 * _halvings(case[4])),
        max_stores=lambda *case: _blocks(case[3], case[4]) * (4 * _halvings(case[4]) + 8),
        max_barriers=lambda *case: _blocks(case[3], case[4]) * (4 * _halvings(case[4]) + 4),
    ),
    Exercise(
        "write_triangles",
        _count_cases,
        _written,
        plain.write_triangles,
        "write_triangles(scratch, unit, block_offsets, triangles): block b copies its hits from slot b * unit of "
        "scratch to the rows from block_offsets[b] up to block_offsets[b + 1].",
        [
            "The block's number of hits is the difference of two offsets.",
            "Let thread t copy hits t, t + blockDim.x, and so on.",
        ],
        {
            "a block may have more hits than threads, so loop": partial(_written, is_one_round=True),
            "a block's hits start at slot b * unit of scratch, not at its offset": partial(
                _written, is_dense=True
            ),
        },
        launch=_launch_write,
        max_loads=lambda counts, unit, threads: 8 * _blocks(unit, threads) + 6,
        max_stores=lambda counts, unit, threads: 3 * _blocks(unit, threads) + 3,
    ),
)
