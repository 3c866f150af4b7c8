"""Small inputs stay in NumPy, since loading numba takes a second, and compiling on a new machine several."""

import sys

import numpy as np
from numpy.typing import NDArray

from explainer.data.columns import Keys
from explainer.data.relation import Oriented

# A step is a candidate to search for, and an edge to sort costs as much as a few.
STEPS_PER_EDGE = 8
# About a millisecond in NumPy, which compiled loops could not save much of.
FREE_STEPS = 20_000
# A process may spend a third of a second in all on larger inputs, and a tenth of that if it has imported numba.
ALLOWED_STEPS = 6_000_000
_spent = 0


def is_small(steps: int) -> bool:
    """Return whether to do some work in NumPy, and charge it to the process. Once one is refused, so are the rest."""
    global _spent
    if steps <= FREE_STEPS:
        return True
    _spent += steps
    return _spent <= ALLOWED_STEPS // (10 if "numba" in sys.modules else 1)


def packed(first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.uint64]:
    """Return pairs of keys as numbers that sort as the pairs do."""
    return np.asarray(first.astype(np.uint64) << np.uint64(32) | second.astype(np.uint64))


def orient(edges: Keys, id_count: int, keep_isolated: bool) -> Oriented:
    """Return what `orientation.orient` does, with each range sorted."""

    def sorted_edges(one: Keys, other: Keys) -> tuple[Keys, Keys]:
        pairs = np.sort(packed(np.minimum(one, other), np.maximum(one, other)))
        pairs = np.delete(pairs, np.flatnonzero(pairs[1:] == pairs[:-1]))
        return (pairs >> np.uint64(32)).astype(np.uint32), pairs.astype(np.uint32)

    is_loop = edges[:, 0] == edges[:, 1]
    low, high = sorted_edges(*edges[~is_loop].T)
    degrees = np.bincount(np.concatenate([low, high]), minlength=id_count)
    is_node = (degrees > 0) | keep_isolated
    is_node[edges[is_loop, 0]] = True
    ids = np.flatnonzero(is_node)[np.argsort(degrees[is_node], kind="stable")].astype(np.uint32)
    ranks = np.empty(id_count, np.uint32)
    ranks[ids] = np.arange(len(ids))
    low, high = sorted_edges(ranks[low], ranks[high])
    starts = np.searchsorted(low, np.arange(len(ids) + 1)).astype(np.uint32)
    return Oriented(starts, high, ids, int(is_loop.sum()))
