"""Work out the correct plan and output by different methods from the code that is being checked.

That code sorts packed keys, searches and marks. This sorts by two keys, counts by merging, and looks up pairs in a
hash table. It shares nothing with plan.py, backends/ or kernels/, so a bug there cannot hide itself.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.base.memory import allocate
from explainer.data.columns import Keys

# Hits are found this many items at a time, so memory use does not grow with the size of the join.
ITEMS_AT_ONCE = 1 << 18


class Oracle:
    """The correct arrays for three relations, each given as two columns in any order."""

    def __init__(self, xy: tuple[Keys, Keys], yz: tuple[Keys, Keys], xz: tuple[Keys, Keys]) -> None:
        self.xy, self.yz, self.xz = (_sorted_set(*columns) for columns in (xy, yz, xz))
        self.ranges = {
            "xy_yz_start": _count_below(self.yz[:, 0], self.xy[:, 1], count_equal=False),
            "xy_yz_end": _count_below(self.yz[:, 0], self.xy[:, 1], count_equal=True),
            "xy_xz_start": _count_below(self.xz[:, 0], self.xy[:, 0], count_equal=False),
            "xy_xz_end": _count_below(self.xz[:, 0], self.xy[:, 0], count_equal=True),
        }
        self.yz_lengths = self.ranges["xy_yz_end"] - self.ranges["xy_yz_start"]
        self.xz_lengths = self.ranges["xy_xz_end"] - self.ranges["xy_xz_start"]
        self.work = np.where(self.yz_lengths <= self.xz_lengths, self.yz_lengths, self.xz_lengths)
        self.prefix = np.add.accumulate(np.append(0, self.work))
        self.total_work = int(self.work.sum())

    def output(self, unit: int | None, keep: int) -> "Output":
        """Return the first `keep` hits and how many there are, with each block's count if there is a `unit`."""
        blocks = (self.total_work + unit - 1) // unit if unit else 0
        advice = "Is block_work_unit right?"
        counts, ends = allocate((2, blocks), np.int64, f"checking {blocks:,} blocks", advice)
        counts[:] = 0
        items, triangles, total = [np.empty(0, np.int64)], [np.empty((0, 3), np.uint32)], 0
        for first in range(0, self.total_work, ITEMS_AT_ONCE):
            numbers, rows, z = self._hits(first, min(first + ITEMS_AT_ONCE, self.total_work))
            if unit:
                new_hits = np.bincount(numbers // unit - first // unit)
                counts[first // unit :][: len(new_hits)] += new_hits
            if (room := keep - total) > 0:
                items.append(numbers[:room])
                triangles.append(np.column_stack([self.xy[rows[:room]], z[:room]]))
            total += len(numbers)
        np.cumsum(counts, out=ends)
        return Output(np.concatenate(items), np.concatenate(triangles), total, counts, ends)

    def are_triangles(self, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return which of these (x, y, z) are in the join."""
        x, y, z = rows.T
        are_keys = ((rows >= 0) & (rows < 2**32)).all(axis=1)
        yz_set, xz_set = self._pair_sets
        return are_keys & _has(_pair_set(self.xy), x, y) & _has(yz_set, y, z) & _has(xz_set, x, z)

    @cached_property
    def _pair_sets(self) -> tuple[Any, Any]:
        return _pair_set(self.yz), _pair_set(self.xz)

    def _hits(self, first: int, end: int) -> tuple[NDArray[np.int64], NDArray[np.int64], Keys]:
        """Return the hits among the items from `first` up to `end`, with their rows and their z."""
        low, high = np.searchsorted(self.prefix, [first, end - 1], "right")
        rows = np.repeat(np.arange(low - 1, high), np.diff(self.prefix[low - 1 : high + 1].clip(first, end)))
        numbers = np.arange(first, end)
        z, is_hit = np.empty(len(rows), np.uint32), np.empty(len(rows), bool)
        from_yz = self.yz_lengths[rows] <= self.xz_lengths[rows]
        offsets = numbers - self.prefix[rows]
        yz_set, xz_set = self._pair_sets
        for side, shorter, starts, longer_set, key_column in (
            (from_yz, self.yz, self.ranges["xy_yz_start"], xz_set, 0),
            (~from_yz, self.xz, self.ranges["xy_xz_start"], yz_set, 1),
        ):
            z[side] = shorter[starts[rows[side]] + offsets[side], 1]
            is_hit[side] = _has(longer_set, self.xy[rows[side], key_column], z[side])
        return numbers[is_hit], rows[is_hit], z[is_hit]


class Output(NamedTuple):
    """The items and triangles of the first hits, the total number of hits, and each block's count and end."""

    items: NDArray[np.int64]
    triangles: Keys
    total: int
    block_counts: NDArray[np.int64]
    block_ends: NDArray[np.int64]


def _pair_set(relation: Keys) -> Any:
    import pandas as pd

    return pd.Index(_hash_pairs(*relation.T))


def _has(pair_set: Any, first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(pair_set.get_indexer(_hash_pairs(first, second)) >= 0)


def _sorted_set(first: Keys, second: Keys) -> Keys:
    pairs = np.column_stack([first, second])[np.lexsort((second, first))]
    is_new = np.ones(len(pairs), bool)
    is_new[1:] = (pairs[1:] != pairs[:-1]).any(axis=1)
    return pairs[is_new]


def _count_below(column: Keys, keys: Keys, count_equal: bool) -> NDArray[np.int64]:
    """Return, for each key, how many of the column's values are below it, or with `count_equal` at most it."""
    values = np.concatenate([column, keys])
    is_key = np.arange(len(values)) >= len(column)
    order = np.lexsort((is_key if count_equal else ~is_key, values))
    counts = np.empty(len(values), np.int64)
    counts[order] = np.cumsum(~is_key[order])
    return counts[len(column) :]


def _hash_pairs(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    # Multiplying by an odd number never makes two pairs equal, and it spreads small keys over the whole hash table.
    packed = first.astype(np.uint64) << np.uint64(32) | second.astype(np.uint64)
    return np.asarray(packed * np.uint64(0x9E3779B97F4A7C15))
