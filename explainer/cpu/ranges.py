"""The plan's ranges and work, by table look-up in place of four binary searches a row.

A *directory* says where each bucket of keys starts in a sorted column. Dense keys get a bucket each, so a
range costs two loads. Sparse keys share buckets by their top bits and finish with a short search, so memory
follows the number of rows and not the largest key.
"""

from typing import NamedTuple

import numpy as np

from explainer.columns import Keys
from explainer.plan import Numbers
from explainer.relation import Relation
from explainer.threads import compiled, run_jobs, thread_count

BUCKETS_A_ROW = 2


class Ranges(NamedTuple):
    """Each xy row's range in another relation."""

    start: Keys
    end: Keys


def plan_ranges(xy: Relation, yz: Relation, xz: Relation) -> tuple[Ranges, Ranges, Numbers]:
    """Return each row's ranges of yz and of xz, and the prefix sum of work."""

    def find(job: tuple[Relation, Keys]) -> Ranges:
        column, keys = job[0].col0, job[1]
        ranges = Ranges(np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint32))
        largest = int(column[-1]) if len(column) else 0
        shift = (largest // (BUCKETS_A_ROW * len(column) + 1)).bit_length()
        directory = np.zeros((largest >> shift) + 3, np.uint32)
        _find_ranges(column, directory, shift, keys, *ranges)
        return ranges

    in_yz, in_xz = run_jobs(find, [(yz, xy.col1), (xz, xy.col0)], thread_count(len(xy)))
    prefix = np.empty(len(xy) + 1, np.int64)
    _sum_work(*in_yz, *in_xz, prefix)
    return in_yz, in_xz, prefix


@compiled
def lower_bound(values: Keys, start: np.uint64, end: np.uint64, key: np.int64) -> np.uint64:
    """Return the first position in [start, end) whose value is at least `key`, or else `end`."""
    while start < end:
        middle = (start + end) >> np.uint64(1)
        if values[middle] < key:
            start = middle + np.uint64(1)
        else:
            end = middle
    return start


@compiled
def _find_ranges(column: Keys, directory: Keys, shift: int, keys: Keys, starts: Keys, ends: Keys) -> None:
    for row in range(len(column)):
        directory[np.uint64((column[row] >> shift) + 1)] = row + 1
    for bucket in range(1, len(directory)):
        directory[bucket] = max(directory[bucket], directory[bucket - 1])
    past_the_keys = len(directory) - 2
    for row in range(len(keys)):
        bucket_index = np.uint64(min(keys[row] >> shift, past_the_keys))
        starts[row], ends[row] = directory[bucket_index], directory[bucket_index + np.uint64(1)]
    if shift:
        for row in range(len(keys)):
            key, end = np.int64(keys[row]), np.uint64(ends[row])
            start = lower_bound(column, np.uint64(starts[row]), end, key)
            starts[row], ends[row] = start, lower_bound(column, start, end, key + 1)


@compiled
def _sum_work(yz_start: Keys, yz_end: Keys, xz_start: Keys, xz_end: Keys, prefix: Numbers) -> None:
    total = prefix[0] = np.int64(0)
    for row in range(len(yz_start)):
        total += np.int64(min(yz_end[row] - yz_start[row], xz_end[row] - xz_start[row]))
        prefix[row + 1] = total
