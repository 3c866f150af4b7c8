"""Small inputs are handled in NumPy, since importing numba takes a second, and a first compilation several.

NumPy and the compiled loops give the same results. Once loaded, the loops are up to 50 times faster, so a process
that keeps doing work in NumPy eventually loads them. That is why the work done so far is counted.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from explainer.data.columns import Keys
from explainer.data.relation import Oriented

# A step is the search for one candidate. Sorting one edge costs about this many.
STEPS_PER_EDGE = 8
# This much takes about a millisecond in NumPy, so compiled loops could save very little.
FREE_STEPS = 20_000
# A process may spend this much, about a third of a second in total, on larger inputs.
ALLOWED_STEPS = 6_000_000
_spent = 0


def stays_in_numpy(steps: int, steps_so_far: int, numba_is_loaded: bool) -> bool:
    """Return whether some work is quicker to do in NumPy than to load the compiled loops for."""
    allowed = ALLOWED_STEPS // 10 if numba_is_loaded else ALLOWED_STEPS
    return steps <= FREE_STEPS or steps_so_far + steps <= allowed


def is_small(steps: int) -> bool:
    """Return `stays_in_numpy` for this process, and add the work to the process's total."""
    global _spent
    stays = stays_in_numpy(steps, _spent, "numba" in sys.modules)
    if steps > FREE_STEPS:
        _spent += steps
    return stays


def packed(first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.uint64]:
    """Return each pair of keys as one 64-bit number. The numbers sort in the same order as the pairs."""
    return np.asarray(first.astype(np.uint64) << np.uint64(32) | second.astype(np.uint64))


def orient(edges: Keys, id_count: int, keep_isolated: bool) -> Oriented:
    """Return the same graph as `orientation.orient`, with each node's neighbours sorted."""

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
