"""The five stages of the join: what each kernel is asked to do, and the output that it must produce.

Both `run_plan(kernels={...})` and the exercises of lesson 4 check a user's kernel against this one table.
Each function below takes a launch as the stage's kernel gets it, with the arrays on the host. It returns
what each output array must hold afterwards. An entry that may hold anything is masked.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer.data.columns import Keys
from explainer.data.relation import Relation
from explainer.plan import Flags, Numbers, WorkPlan, exclusive_scan, probe

if TYPE_CHECKING:
    from explainer.kernels.plain import Items, Plan, Scratch

Outputs: TypeAlias = dict[str, NDArray[Any]]


def _plan_rows(blocks: int, threads: int, plan: "Plan", work: Numbers) -> Outputs:
    yz_start, yz_end = (np.searchsorted(plan.yz_y, plan.xy_y, side) for side in ("left", "right"))
    xz_start, xz_end = (np.searchsorted(plan.xz_x, plan.xy_x, side) for side in ("left", "right"))
    return {
        "plan.yz_start": yz_start,
        "plan.yz_end": yz_end,
        "plan.xz_start": xz_start,
        "plan.xz_end": xz_end,
        "work": np.minimum(yz_end - yz_start, xz_end - xz_start),
    }


def _scan_tiles(blocks: int, threads: int, values: Numbers, prefix: Numbers, tile_totals: Numbers) -> Outputs:
    tiles = np.pad(values, (0, blocks * threads - len(values))).reshape(blocks, threads)
    sums_before = tiles.cumsum(axis=1) - tiles
    return {"prefix": sums_before.ravel()[: len(prefix)], "tile_totals": tiles.sum(axis=1)}


def _add_tile_offsets(blocks: int, threads: int, prefix: Numbers, tile_offsets: Numbers) -> Outputs:
    return {"prefix": prefix + tile_offsets[np.arange(len(prefix)) // threads]}


def _count_hits(
    blocks: int, threads: int, plan: "Plan", items: "Items", scratch: "Scratch", block_counts: Numbers
) -> Outputs:
    triples, is_hit = probe_range(plan, items.first, items.end)
    counts = np.bincount(np.flatnonzero(is_hit) // items.unit, minlength=blocks)
    packed = np.ma.masked_array(np.zeros((3, len(scratch.x)), np.uint32), mask=True)
    packed[:, _scratch_slots(exclusive_scan(counts), items.unit)] = triples[is_hit].T
    return {"scratch.x": packed[0], "scratch.y": packed[1], "scratch.z": packed[2], "block_counts": counts}


def _write_triangles(
    blocks: int, threads: int, scratch: "Scratch", unit: int, block_offsets: Numbers, triangles: Keys
) -> Outputs:
    slots = _scratch_slots(block_offsets, unit)
    return {"triangles": np.column_stack([column[slots] for column in scratch])}


def probe_range(plan: "Plan", first: int, end: int) -> tuple[Keys, Flags]:
    """Return the (x, y, z) of each item from `first` up to `end`, and which of them are hits."""
    columns = (plan.xy_x, plan.xy_y), (plan.yz_y, plan.yz_z), (plan.xz_x, plan.xz_z)
    xy, yz, xz = (Relation.of_sorted(*pair, labels=np.empty(0)) for pair in columns)
    work_plan = WorkPlan(xy, yz, xz, plan.prefix, plan.yz_start, plan.yz_end, plan.xz_start, plan.xz_end, 1)
    rows, z = work_plan.candidates(np.arange(first, end))
    return np.column_stack([plan.xy_x[rows], plan.xy_y[rows], z]), probe(work_plan, rows, z)


def _scratch_slots(block_offsets: Numbers, unit: int) -> Numbers:
    """Return the slot of scratch that holds each row of the output."""
    blocks = np.repeat(np.arange(len(block_offsets) - 1), np.diff(block_offsets))
    return blocks * unit + np.arange(len(blocks)) - block_offsets[blocks]


class Stage(NamedTuple):
    """One stage of the join. `kernels/plain.py` has a kernel of the same name that does it."""

    expected_output: Callable[..., Outputs]
    task: str


STAGES = {
    "plan_rows": Stage(
        _plan_rows,
        "plan_rows(plan, work): each thread handles one row. It stores the row's two ranges in plan.yz_start, "
        "plan.yz_end, plan.xz_start and plan.xz_end, and the length of the shorter range in work.",
    ),
    "scan_tiles": Stage(
        _scan_tiles,
        "scan_tiles(values, prefix, tile_totals): each block scans one tile in shared memory, with one value for "
        "each thread. It stores the tile's exclusive prefix sum in prefix, and its total in tile_totals. prefix has "
        "one more entry than values, and a thread that is past the end of values uses 0.",
    ),
    "add_tile_offsets": Stage(
        _add_tile_offsets,
        "add_tile_offsets(prefix, tile_offsets): each thread of block b adds tile_offsets[b] to one entry of prefix.",
    ),
    "count_hits": Stage(
        _count_hits,
        "count_hits(plan, items, scratch, block_counts): block b probes items.unit items, starting at "
        "items.first + b * items.unit and stopping early at items.end. It packs its hits into scratch in item order, "
        "starting at slot b * items.unit, and sets block_counts[b] to the number of hits.",
    ),
    "write_triangles": Stage(
        _write_triangles,
        "write_triangles(scratch, unit, block_offsets, triangles): block b copies its hits, which start at slot "
        "b * unit of scratch, to triangles. They go to the rows from block_offsets[b] up to, but not including, "
        "block_offsets[b + 1].",
    ),
}
