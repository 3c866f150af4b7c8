"""From raw edges to ranges of neighbours, with nodes numbered by rising degree.

Each edge is kept once, at its lower-numbered end, so a hub keeps few: no node keeps more than sqrt(2m) of
m edges. Counting needs no sorting. Edges are grouped twice by tally and scatter, first by id to drop repeats and
learn the true degrees, then by the new numbers. Each thread has its own row of tallies, so none share a
counter.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.base.threads import compiled, even_cuts, run_jobs, thread_count
from explainer.data.columns import Keys

# As 64-bit numbers, this many edges stay in a core's own cache.
SORTED_AT_ONCE = 1 << 15


class Oriented(NamedTuple):
    """Node `x` has the higher neighbours `neighbours[starts[x]:starts[x + 1]]`, and was `ids[x]`."""

    starts: Keys
    neighbours: Keys
    ids: Keys
    self_loops: int


def orient(edges: Keys, id_count: int, keep_isolated: bool) -> Oriented:
    """Return the graph of `edges`, an (m, 2) array of ids below `id_count`."""
    edges = np.ascontiguousarray(edges).view()
    edges.flags.writeable = False  # One array type, so one compilation.
    # A thread's tallies should not outweigh its share of the edges.
    threads = min(thread_count(len(edges)), len(edges) // max(id_count, 1) + 2)

    shares = np.array_split(edges, threads)
    cursors = np.zeros((threads, id_count), np.uint32)
    run_jobs(lambda i: _tally_edges(shares[i], cursors[i]), range(threads), threads)
    starts = _tallies_to_cursors(cursors)
    grouped = np.empty(len(edges), np.uint32)
    run_jobs(lambda i: _scatter_edges(shares[i], cursors[i], grouped), range(threads), threads)

    cuts = even_cuts(starts, threads)
    parts = range(len(cuts))
    ends = np.empty(id_count, np.uint32)
    degrees = np.zeros((threads, id_count), np.uint32)
    loops = run_jobs(lambda i: _drop_repeats(*cuts[i], starts, ends, grouped, degrees[i]), parts, threads)
    ids, ranks = _rank_by_degree(degrees.sum(axis=0, dtype=np.uint32), starts, keep_isolated)

    cursors = np.zeros((threads, len(ids)), np.uint32)
    run_jobs(lambda i: _tally_ranked(*cuts[i], starts, ends, grouped, ranks, cursors[i]), parts, threads)
    ranked_starts = _tallies_to_cursors(cursors)
    neighbours = np.empty(ranked_starts[-1], np.uint32)
    run_jobs(
        lambda i: _scatter_ranked(*cuts[i], starts, ends, grouped, ranks, cursors[i], neighbours),
        parts,
        threads,
    )
    return Oriented(ranked_starts, neighbours, ids, sum(loops))


def sorted_columns(graph: Oriented) -> tuple[Keys, Keys]:
    """Return the edges as two sorted columns. Only the ranges need sorting, so it goes a few at a time."""
    starts, neighbours = graph.starts, graph.neighbours
    lower, higher = np.empty_like(neighbours), np.empty_like(neighbours)

    def sort(nodes: tuple[int, int]) -> None:
        edges = slice(starts[nodes[0]], starts[nodes[1]])
        packed = _pack_edges(*nodes, starts, neighbours, lower)
        packed.sort()
        higher[edges] = packed  # The cast keeps the low half.

    run_jobs(sort, even_cuts(starts, len(neighbours) // SORTED_AT_ONCE + 1), thread_count(len(neighbours)))
    return lower, higher


@compiled
def _pack_edges(first: int, last: int, starts: Keys, neighbours: Keys, lower: Keys) -> NDArray[np.uint64]:
    """Return some nodes' edges as 64-bit numbers that sort as the pairs do, and fill in `lower`."""
    start = np.uint64(starts[first])
    packed = np.empty(starts[last] - starts[first], np.uint64)
    for node in range(first, last):
        for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            lower[edge] = node
            packed[edge - start] = np.uint64(node) << np.uint64(32) | np.uint64(neighbours[edge])
    return packed


@compiled
def _tally_edges(edges: Keys, tallies: Keys) -> None:
    for row in range(len(edges)):
        tallies[min(edges[row, 0], edges[row, 1])] += 1


@compiled
def _tallies_to_cursors(tallies: Keys) -> Keys:
    """Turn each thread's tallies into where it writes, and return where each group starts."""
    threads, groups = tallies.shape
    starts = np.empty(groups + 1, np.uint32)
    total = 0
    for group in range(groups):
        starts[group] = total
        for thread in range(threads):
            tally = tallies[thread, group]
            tallies[thread, group] = total
            total += tally
    starts[groups] = total
    return starts


@compiled
def _scatter_edges(edges: Keys, cursors: Keys, grouped: Keys) -> None:
    for row in range(len(edges)):
        low, high = min(edges[row, 0], edges[row, 1]), max(edges[row, 0], edges[row, 1])
        slot = cursors[low]
        cursors[low] = slot + 1
        grouped[slot] = high


@compiled
def _drop_repeats(first: int, last: int, starts: Keys, ends: Keys, grouped: Keys, degrees: Keys) -> int:
    """Close up each group over its repeats and self-loops, and return the number of self-loops."""
    seen_from = np.zeros(len(ends), np.uint32)
    self_loops = 0
    for node in range(first, last):
        stamp = np.uint32(node + 1)
        seen_from[node] = stamp
        end = np.uint64(starts[node])
        for slot in range(end, np.uint64(starts[node + 1])):
            other = grouped[slot]
            is_new = seen_from[other] != stamp
            seen_from[other] = stamp
            grouped[end] = other
            end += np.uint64(is_new)
            degrees[other] += is_new
            self_loops += other == node
        ends[node] = end
        degrees[node] += end - starts[node]
    return self_loops


@compiled
def _rank_by_degree(degrees: Keys, starts: Keys, keep_isolated: bool) -> tuple[Keys, Keys]:
    """Return the ids by rising degree, ties by id, and each id's place among them: a counting sort."""
    present = np.empty(len(degrees), np.bool_)
    cursors = np.zeros(len(degrees) + 1, np.uint32)
    for node in range(len(degrees)):
        present[node] = keep_isolated or degrees[node] > 0 or starts[node + 1] > starts[node]
        cursors[degrees[node] + 1] += present[node]
    for degree in range(len(degrees)):
        cursors[degree + 1] += cursors[degree]
    ids = np.empty(cursors[-1], np.uint32)
    ranks = np.empty(len(degrees), np.uint32)
    for node in range(len(degrees)):
        rank = ranks[node] = cursors[degrees[node]]
        if present[node]:
            ids[rank] = node
            cursors[degrees[node]] += 1
    return ids, ranks


@compiled
def _tally_ranked(
    first: int, last: int, starts: Keys, ends: Keys, grouped: Keys, ranks: Keys, tallies: Keys
) -> None:
    """Renumber the groups' members in place, and tally each edge at its lower end."""
    for node in range(first, last):
        rank = ranks[node]
        for slot in range(np.uint64(starts[node]), np.uint64(ends[node])):
            other = grouped[slot] = ranks[grouped[slot]]
            tallies[min(rank, other)] += 1


@compiled
def _scatter_ranked(
    first: int, last: int, starts: Keys, ends: Keys, grouped: Keys, ranks: Keys, cursors: Keys, out: Keys
) -> None:
    for node in range(first, last):
        rank = ranks[node]
        for slot in range(np.uint64(starts[node]), np.uint64(ends[node])):
            low, high = min(rank, grouped[slot]), max(rank, grouped[slot])
            position = cursors[low]
            cursors[low] = position + 1
            out[position] = high
