"""What a plan and its output must be, worked out by other means than the code that is checked.

Where that code sorts packed keys, searches and marks, this sorts by two keys, counts by merging and looks
pairs up in a hash table. It shares nothing with plan.py, cpu/ or kernels/.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.columns import Keys

ITEMS_AT_ONCE = 1 << 21


class Oracle:
    """The right arrays for three relations, each given as two columns in any order."""

    def __init__(self, xy: tuple[Keys, Keys], yz: tuple[Keys, Keys], xz: tuple[Keys, Keys]) -> None:
        self.xy, self.yz, self.xz = (_sorted_set(*columns) for columns in (xy, yz, xz))
        self.ranges = {
            "xy_yz_start": _how_many(self.yz[:, 0], self.xy[:, 1], count_equal=False),
            "xy_yz_end": _how_many(self.yz[:, 0], self.xy[:, 1], count_equal=True),
            "xy_xz_start": _how_many(self.xz[:, 0], self.xy[:, 0], count_equal=False),
            "xy_xz_end": _how_many(self.xz[:, 0], self.xy[:, 0], count_equal=True),
        }
        self.yz_lengths = self.ranges["xy_yz_end"] - self.ranges["xy_yz_start"]
        self.xz_lengths = self.ranges["xy_xz_end"] - self.ranges["xy_xz_start"]
        self.work = np.where(self.yz_lengths <= self.xz_lengths, self.yz_lengths, self.xz_lengths)
        self.prefix = np.add.accumulate(np.append(0, self.work))
        self.total_work = int(self.work.sum())

    @cached_property
    def hits(self) -> tuple[NDArray[np.int64], Keys]:
        """The items that are hits, in order, and their triangles."""
        import pandas as pd

        yz_pairs, xz_pairs = (pd.Index(_paired(*relation.T)) for relation in (self.yz, self.xz))
        items, triangles = [np.empty(0, np.int64)], [np.empty((0, 3), np.uint32)]
        parts = self.prefix[:-1] // ITEMS_AT_ONCE
        for group in np.split(np.arange(len(self.xy)), np.flatnonzero(np.diff(parts)) + 1):
            rows = np.repeat(group, self.work[group])
            if not len(rows):
                continue
            numbers = self.prefix[rows[0]] + np.arange(len(rows))
            x, y = self.xy[rows].T
            z = np.empty(len(rows), np.uint32)
            from_yz = self.yz_lengths[rows] <= self.xz_lengths[rows]
            for side, relation, start in (
                (from_yz, self.yz, "xy_yz_start"),
                (~from_yz, self.xz, "xy_xz_start"),
            ):
                z[side] = relation[(self.ranges[start][rows] + numbers - self.prefix[rows])[side], 1]
            is_hit = (yz_pairs.get_indexer(_paired(y, z)) >= 0) & (xz_pairs.get_indexer(_paired(x, z)) >= 0)
            items.append(numbers[is_hit])
            triangles.append(np.column_stack([x, y, z])[is_hit])
        return np.concatenate(items), np.concatenate(triangles)

    def block_counts(self, unit: int) -> NDArray[np.int64]:
        """Return the number of hits in each block."""
        return np.bincount(
            self.hits[0] // min(unit, self.total_work + 1), minlength=-(-self.total_work // unit)
        )


def _sorted_set(first: Keys, second: Keys) -> Keys:
    pairs = np.column_stack([first, second])[np.lexsort((second, first))]
    is_new = np.ones(len(pairs), bool)
    is_new[1:] = (pairs[1:] != pairs[:-1]).any(axis=1)
    return pairs[is_new]


def _how_many(column: Keys, keys: Keys, count_equal: bool) -> NDArray[np.int64]:
    """Return, for each key, how many of the column's values are below it, or at most it."""
    values = np.concatenate([column, keys])
    is_key = np.arange(len(values)) >= len(column)
    order = np.lexsort((is_key if count_equal else ~is_key, values))
    counts = np.empty(len(values), np.int64)
    counts[order] = np.cumsum(~is_key[order])
    return counts[len(column) :]


def _paired(first: Keys, second: Keys) -> NDArray[Any]:
    # An odd multiplier is one-to-one, and it spreads small keys over the whole hash table.
    return (first.astype(np.uint64) * np.uint64(2**32) + second) * np.uint64(0x9E3779B97F4A7C15)
