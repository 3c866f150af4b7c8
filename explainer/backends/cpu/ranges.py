"""Find each row's ranges in a lookup table, instead of by binary searches of a whole column.

A *directory* says where each bucket of keys starts in a sorted column. Dense keys get a bucket each, so a
range costs two loads, which is cheaper than storing it. Sparse keys share buckets by their top bits and finish with
a short search, so memory use depends on the number of rows and not on the largest key.
"""

from typing import NamedTuple

import numpy as np

from explainer.base.compiling import compiled, inlined
from explainer.base.threads import run_jobs, thread_count
from explainer.data.columns import Keys
from explainer.data.relation import Relation
from explainer.plan import Numbers, WorkPlan

BUCKETS_PER_ROW = 2


class KeyDirectory(NamedTuple):
    """Where each bucket starts in a column. Key k is in bucket `k >> shift`, or if too large in the empty last one."""

    column: Keys
    shift: int
    starts: Keys


def plan_work(xy: Relation, yz: Relation, xz: Relation) -> tuple[KeyDirectory, KeyDirectory, Numbers]:
    """Return the directories of yz and xz, and the prefix sum of the rows' work."""
    threads = thread_count(len(xy))
    directories = run_jobs(_directory, [yz] if yz is xz else [yz, xz], threads)
    in_yz, in_xz = directories[0], directories[-1]
    prefix = np.empty(len(xy) + 1, np.int64)
    prefix[0] = 0
    # As on the GPU: each thread scans one tile of the rows, and then the earlier tiles' totals are added.
    x, y = np.array_split(xy.col0, threads), np.array_split(xy.col1, threads)
    sums = np.array_split(prefix[1:], threads)
    totals = run_jobs(lambda i: _scan_work(x[i], y[i], in_yz, in_xz, sums[i]), range(threads), threads)
    for tile in range(1, threads):
        sums[tile] += sum(totals[:tile])
    return in_yz, in_xz, prefix


def build_plan_quickly(xy: Relation, yz: Relation, xz: Relation, unit: int) -> WorkPlan:
    """Return the same plan as `build_plan`."""
    in_yz, in_xz, prefix = plan_work(xy, yz, xz)
    yz_start, yz_end = _key_ranges(xy.col1, in_yz)
    xz_start, xz_end = _key_ranges(xy.col0, in_xz)
    return WorkPlan(xy, yz, xz, prefix, yz_start, yz_end, xz_start, xz_end, unit)


@inlined
def lower_bound(values: Keys, start: np.uint64, end: np.uint64, key: np.int64) -> np.uint64:
    """Return the first position in [start, end) whose value is at least `key`, or else `end`."""
    while start < end:
        middle = (start + end) >> np.uint64(1)
        if values[middle] < key:
            start = middle + np.uint64(1)
        else:
            end = middle
    return start


@inlined
def key_range(directory: KeyDirectory, key: np.uint32) -> tuple[np.uint64, np.uint64]:
    """Return where a key's rows start and end."""
    column, shift, starts = directory
    bucket = np.uint64(min(int(np.int64(key) >> shift), len(starts) - 2))
    start, end = np.uint64(starts[bucket]), np.uint64(starts[bucket + np.uint64(1)])
    if shift:
        start = lower_bound(column, start, end, np.int64(key))
        end = lower_bound(column, start, end, np.int64(key) + 1)
    return start, end


def _directory(relation: Relation) -> KeyDirectory:
    largest = int(relation.col0[-1]) if len(relation) else 0
    shift = (largest // (BUCKETS_PER_ROW * len(relation) + 1)).bit_length()
    directory = KeyDirectory(relation.col0, shift, np.zeros((largest >> shift) + 3, np.uint32))
    _fill_directory(*directory)
    return directory


@compiled
def _fill_directory(column: Keys, shift: int, starts: Keys) -> None:
    for row in range(len(column)):
        starts[np.uint64((column[row] >> shift) + 1)] = row + 1
    for bucket in range(1, len(starts)):
        starts[bucket] = max(starts[bucket], starts[bucket - 1])


@compiled
def _key_ranges(keys: Keys, directory: KeyDirectory) -> Numbers:
    ranges = np.empty((2, len(keys)), np.int64)
    for row in range(len(keys)):
        ranges[0, row], ranges[1, row] = key_range(directory, keys[row])
    return ranges


@compiled
def _scan_work(xy_x: Keys, xy_y: Keys, in_yz: KeyDirectory, in_xz: KeyDirectory, sums: Numbers) -> np.int64:
    total = np.int64(0)
    for row in range(len(xy_x)):
        yz_first, yz_last = key_range(in_yz, xy_y[row])
        xz_first, xz_last = key_range(in_xz, xy_x[row])
        total += min(np.int64(yz_last - yz_first), np.int64(xz_last - xz_first))
        sums[row] = total
    return total
