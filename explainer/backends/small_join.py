"""Join small relations in NumPy, so that nothing is compiled. Many candidates are searched for in one call."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.threads import even_cuts
from explainer.data.columns import Column, Keys
from explainer.data.relation import Relation
from explainer.data.small import packed
from explainer.plan import exclusive_scan, key_ranges

# This many candidates fit in one core's cache.
PIECE_ITEMS = 1 << 15


class SmallJoin:
    """A planned join. Check `total_work` before running it, since small relations can still make a large join."""

    def __init__(self, xy: Relation, yz: Relation, xz: Relation) -> None:
        yz_start, yz_end = key_ranges(yz, xy.col1)
        xz_start, xz_end = key_ranges(xz, xy.col0)
        yz_is_shorter = yz_end - yz_start <= xz_end - xz_start
        self._xy, self._work = xy, np.minimum(yz_end - yz_start, xz_end - xz_start)
        self._prefix = exclusive_scan(self._work)
        self.total_work = int(self._prefix[-1])
        # The z columns of yz and xz are laid end to end, and every position below is in that one array.
        self._z = np.concatenate([yz.col1, xz.col1])
        xz_start += len(yz)
        self._longer_start = np.where(yz_is_shorter, xz_start, yz_start)
        # An item's candidate is at the item's number plus its row's shift.
        self._shifts = np.where(yz_is_shorter, yz_start, xz_start) - self._prefix[:-1]
        # Pairing each z with the start of its range makes one sorted array, in which any range can be searched.
        starts = [np.searchsorted(yz.col0, yz.col0), len(yz) + np.searchsorted(xz.col0, xz.col0)]
        self._pairs = packed(np.concatenate(starts), self._z)

    def count(self) -> int:
        """Return the number of triangles."""
        return sum(len(rows) for rows, _ in self._hits())

    def rows(self, labels: Column | None = None) -> NDArray[Any]:
        """Return the sorted triangles, as keys or as their labels."""
        keys = np.concatenate([np.empty((0, 3), np.uint32), *self.pieces()])
        return keys if labels is None else labels[keys]

    def pieces(self) -> Iterator[Keys]:
        """Yield the sorted triangles, a few rows of xy at a time."""
        return (np.column_stack([self._xy.col0[rows], self._xy.col1[rows], z]) for rows, z in self._hits())

    def _hits(self) -> Iterator[tuple[NDArray[np.intp], Keys]]:
        for first, last in even_cuts(self._prefix, self.total_work // PIECE_ITEMS + 1):
            rows = np.repeat(np.arange(first, last), self._work[first:last])
            z = self._z[np.arange(self._prefix[first], self._prefix[last]) + self._shifts[rows]]
            wanted = packed(self._longer_start[rows], z)
            is_hit = self._pairs.take(np.searchsorted(self._pairs, wanted), mode="clip") == wanted
            yield rows[is_hit], z[is_hit]
