"""From raw edges to ranges of neighbours, with nodes numbered by rising degree.

Each edge is kept once, at its lower-numbered end, so a hub keeps few: no node keeps more than sqrt(2m) of
m edges. Counting needs no sorting. The edges are grouped by tally and scatter, on the guess that none is repeated. If
one is, the degrees were wrong, and they are grouped again. Each thread has its own tallies, so none share a counter.
"""

from collections.abc import Callable, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled
from explainer.base.threads import even_cuts, run_jobs, thread_count
from explainer.data.columns import Keys
from explainer.data.relation import Oriented

# As 64-bit numbers, this many edges stay in a core's own cache.
SORTED_AT_ONCE = 1 << 15
# A share's room has a slot for each end of its edges, and is indexed with 32 bits.
MAX_SHARE_EDGES = 1 << 30


def orient(edges: Keys, id_count: int, keep_isolated: bool) -> Oriented:
    """Return the graph of `edges`, an (m, 2) array of ids below `id_count`."""
    edges = np.ascontiguousarray(edges).view()
    edges.flags.writeable = False  # One array type, so one compilation.
    # A thread's tallies should not outweigh its share of the edges.
    threads = min(thread_count(2 * len(edges)), len(edges) // max(id_count, 1) + 2)
    shares = np.array_split(edges, max(threads, len(edges) // MAX_SHARE_EDGES + 1))

    def each(task: Callable[[int], Any], parts: Sized) -> list[Any]:
        return run_jobs(task, range(len(parts)), threads)

    tallies = np.zeros((len(shares), id_count), np.uint32)
    each(lambda i: _tally_ends(shares[i].reshape(-1), tallies[i]), shares)
    ids, ranks = _rank_by_degree(tallies.sum(axis=0, dtype=np.uint32), keep_isolated)
    # A node keeps no more edges than it has ends, so that tally says how much room to give it.
    rooms = np.empty((len(shares), shares[0].size), np.uint32)
    spans = np.empty((len(shares), len(ids), 2), np.uint32)
    each(lambda i: _scatter_edges(shares[i], ids, ranks, tallies[i], spans[i], rooms[i]), shares)
    starts = _starts_of(spans)
    cuts = even_cuts(starts, threads)
    ends, grouped = np.empty(len(ids), np.uint32), np.empty(len(edges), np.uint32)
    self_loops = sum(each(lambda i: _gather_distinct(*cuts[i], spans, rooms, starts, ends, grouped), cuts))
    if np.array_equal(ends, starts[1:]):
        return Oriented(starts, grouped, ids, 0)
    rooms = spans = np.empty((0, 0), np.uint32)  # The memory is needed again.

    tallies = np.zeros((len(cuts), len(ids)), np.uint32)
    each(lambda i: _tally_degrees(*cuts[i], starts, ends, grouped, tallies[i]), cuts)
    by_id = np.sort(ids)  # Ties go by id, and not by the guess.
    order, _ = _rank_by_degree(tallies.sum(axis=0, dtype=np.uint32)[ranks[by_id]], True)
    ids, true_ranks = by_id[order], np.empty(len(ids), np.uint32)
    true_ranks[ranks[ids]] = np.arange(len(ids))
    tallies[:] = 0
    each(lambda i: _tally_ranked(*cuts[i], starts, ends, grouped, true_ranks, tallies[i]), cuts)
    true_starts = _tallies_to_cursors(tallies)
    neighbours = np.empty(true_starts[-1], np.uint32)
    each(lambda i: _scatter_ranked(*cuts[i], starts, ends, grouped, true_ranks, tallies[i], neighbours), cuts)
    return Oriented(true_starts, neighbours, ids, self_loops)


def sorted_columns(starts: Keys, neighbours: Keys) -> tuple[Keys, Keys]:
    """Return the edges as two sorted columns. Only the ranges need sorting, so it goes a few at a time."""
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
def _tally_ends(ends: Keys, tallies: Keys) -> None:
    for place in range(len(ends)):
        tallies[ends[place]] += 1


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
def _scatter_edges(edges: Keys, ids: Keys, ranks: Keys, tallies: Keys, spans: Keys, room: Keys) -> None:
    """Put each edge's higher rank in its lower rank's span of `room`. A span is its start and its end."""
    start = 0
    for node in range(len(ids)):
        spans[node, 0] = spans[node, 1] = start
        start += tallies[ids[node]]
    for row in range(len(edges)):
        one, other = ranks[edges[row, 0]], ranks[edges[row, 1]]
        slot = spans[min(one, other), 1]
        spans[min(one, other), 1], room[slot] = slot + 1, max(one, other)


@compiled
def _starts_of(spans: Keys) -> Keys:
    """Return where each node's group starts, once the shares' spans are put together."""
    starts, total = np.zeros(spans.shape[1] + 1, np.uint32), np.int64(0)
    for node in range(spans.shape[1]):
        for share in range(len(spans)):
            total += np.int64(spans[share, node, 1] - spans[share, node, 0])
        starts[node + 1] = total
    return starts


@compiled
def _gather_distinct(
    first: int, last: int, spans: Keys, rooms: Keys, starts: Keys, ends: Keys, out: Keys
) -> int:
    """Put each node's spans together, less repeats and self-loops, and return the number of self-loops."""
    seen_from = np.zeros(len(ends), np.uint32)
    self_loops = 0
    for node in range(first, last):
        seen_from[node] = stamp = np.uint32(node + 1)
        end = np.uint64(starts[node])
        for share in range(len(rooms)):
            for slot in range(np.uint64(spans[share, node, 0]), np.uint64(spans[share, node, 1])):
                out[end] = other = rooms[share, slot]
                end += np.uint64(seen_from[other] != stamp)
                seen_from[other] = stamp
                self_loops += other == node
        ends[node] = end
    return self_loops


@compiled
def _rank_by_degree(degrees: Keys, keep_isolated: bool) -> tuple[Keys, Keys]:
    """Return the ids by rising degree, ties by id, and each id's place among them: a counting sort."""
    most = np.uint32(0)
    for node in range(len(degrees)):
        most = max(most, degrees[node])
    most = min(most, np.uint32(len(degrees)))  # A greater degree has repeats in it, and is only a guess.
    cursors = np.zeros(np.int64(most) + 2, np.uint32)
    for node in range(len(degrees)):
        cursors[np.uint64(min(degrees[node], most)) + np.uint64(1)] += 1
    for degree in range(most):
        cursors[degree + 1] += cursors[degree]
    absent = np.uint32(0 if keep_isolated else cursors[1])
    ids, ranks = np.empty_like(degrees), np.empty_like(degrees)
    for node in range(len(degrees)):
        place = cursors[min(degrees[node], most)]
        cursors[min(degrees[node], most)], ids[place], ranks[node] = place + 1, node, place - absent
    return ids[absent:], ranks


@compiled
def _tally_degrees(first: int, last: int, starts: Keys, ends: Keys, grouped: Keys, degrees: Keys) -> None:
    for node in range(first, last):
        degrees[node] += ends[node] - starts[node]
        for slot in range(np.uint64(starts[node]), np.uint64(ends[node])):
            degrees[grouped[slot]] += 1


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
