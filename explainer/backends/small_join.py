"""The join of small relations in NumPy: every candidate of a run of rows is searched for at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.threads import even_cuts
from explainer.data.columns import Column, Keys
from explainer.data.relation import Relation
from explainer.data.small import packed

# So many candidates stay in a core's own cache.
PIECE_ITEMS = 1 << 15


class SmallJoin:
    """One join, planned. `total_work` says whether it is as small as its relations are."""

    def __init__(self, xy: Relation, yz: Relation, xz: Relation) -> None:
        (yz_start, yz_end), (xz_start, xz_end) = (
            (np.searchsorted(table.col0, keys), np.searchsorted(table.col0, keys, "right"))
            for table, keys in ((yz, xy.col1), (xz, xy.col0))
        )
        self._xy, self._walks_yz = xy, yz_end - yz_start <= xz_end - xz_start
        self._work = np.minimum(yz_end - yz_start, xz_end - xz_start)
        self._prefix = np.concatenate([[0], np.cumsum(self._work)])
        self.total_work = int(self._prefix[-1])
        # An item's candidate is at its own number plus its row's shift.
        self._candidates = np.concatenate([yz.col1, xz.col1])
        self._shifts = np.where(self._walks_yz, yz_start, len(yz) + xz_start) - self._prefix[:-1]
        # Both relations as one sorted array, in which a range goes by the place where it starts.
        starts = [np.searchsorted(yz.col0, yz.col0), len(yz) + np.searchsorted(xz.col0, xz.col0)]
        self._pairs = packed(np.concatenate(starts), self._candidates)
        self._searched = np.where(self._walks_yz, len(yz) + xz_start, yz_start)

    def count(self) -> int:
        """Return the number of triangles."""
        return sum(len(rows) for rows, _ in self._hits())

    def rows(self, labels: Column | None = None) -> NDArray[Any]:
        """Return the sorted triangles, as keys or as their labels."""
        keys = np.concatenate([np.empty((0, 3), np.uint32), *self.pieces()])
        return keys if labels is None else labels[keys]

    def pieces(self) -> Iterator[Keys]:
        """Yield the sorted triangles, a run of rows at a time."""
        return (np.column_stack([self._xy.col0[rows], self._xy.col1[rows], z]) for rows, z in self._hits())

    def _hits(self) -> Iterator[tuple[NDArray[np.intp], Keys]]:
        for first, last in even_cuts(self._prefix, self.total_work // PIECE_ITEMS + 1):
            rows = np.repeat(np.arange(first, last), self._work[first:last])
            z = self._candidates[np.arange(self._prefix[first], self._prefix[last]) + self._shifts[rows]]
            sought = packed(self._searched[rows], z)
            is_hit = self._pairs.take(np.searchsorted(self._pairs, sought), mode="clip") == sought
            yield rows[is_hit], z[is_hit]
