"""Turn raw edges into a range of neighbours for each node, with the nodes numbered by rising degree.

Each edge is kept once, at its lower-numbered end, so a hub keeps few: no node keeps more than sqrt(2m) of m edges.
Nothing is sorted. The edges are grouped with a histogram and a scatter, assuming that none is repeated. If one is,
the degrees were wrong, and the edges are grouped again. Each thread has its own histogram, so no atomics are needed.
"""

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled
from explainer.base.threads import even_cuts, run_jobs, thread_count
from explainer.data.columns import Keys
from explainer.data.relation import Oriented

# As 64-bit numbers, this many edges stay in a core's own cache.
SORTED_AT_ONCE = 1 << 15
# A chunk's scratch buffer has a slot for each end of its edges, and is indexed with 32 bits.
MAX_CHUNK_EDGES = 1 << 30


def orient(edges: Keys, id_count: int, keep_isolated: bool) -> Oriented:
    """Return the graph of `edges`, an (m, 2) array of ids below `id_count`."""
    edges = np.ascontiguousarray(edges).view()
    edges.flags.writeable = False  # numba then sees one array type, and compiles each loop once.
    # A thread's histogram should not be much larger than its chunk of the edges.
    threads = min(thread_count(2 * len(edges)), len(edges) // max(id_count, 1) + 2)
    chunks = np.array_split(edges, max(threads, len(edges) // MAX_CHUNK_EDGES + 1))

    jobs = range(len(chunks))
    counts = np.zeros((len(chunks), id_count), np.uint32)
    run_jobs(lambda i: _count_ends(chunks[i].reshape(-1), counts[i]), jobs, threads)
    ids, ranks = _rank_by_degree(counts.sum(axis=0, dtype=np.uint32), keep_isolated)
    # A node keeps at most as many edges as it has ends, so its count says how much scratch space it needs.
    scratch = np.empty((len(chunks), chunks[0].size), np.uint32)
    spans = np.empty((len(chunks), len(ids), 2), np.uint32)
    run_jobs(lambda i: _scatter_edges(chunks[i], ids, ranks, counts[i], spans[i], scratch[i]), jobs, threads)
    starts = _starts_of(spans)
    cuts = even_cuts(starts, threads)
    ends, grouped = np.empty(len(ids), np.uint32), np.empty(len(edges), np.uint32)
    groups = starts, ends, grouped  # The neighbours of node x are `grouped[starts[x]:ends[x]]`.
    self_loops = sum(run_jobs(lambda cut: _gather_distinct(*cut, spans, scratch, *groups), cuts, threads))
    if np.array_equal(ends, starts[1:]):
        return Oriented(starts, grouped, ids, 0)

    # Some edges were repeats or self-loops. Rank the nodes by their true degrees, and group the edges again.
    scratch = spans = np.empty((0, 0), np.uint32)  # Free their memory first.
    jobs = range(len(cuts))
    counts = np.zeros((len(cuts), len(ids)), np.uint32)
    run_jobs(lambda i: _count_degrees(*cuts[i], *groups, counts[i]), jobs, threads)
    by_id = np.sort(ids)  # Ties are broken by id, and not by the first ranking.
    order, _ = _rank_by_degree(counts.sum(axis=0, dtype=np.uint32)[ranks[by_id]], True)
    ids, true_ranks = by_id[order], np.empty(len(ids), np.uint32)
    true_ranks[ranks[ids]] = np.arange(len(ids))
    counts[:] = 0
    run_jobs(lambda i: _renumber_and_count(*cuts[i], *groups, true_ranks, counts[i]), jobs, threads)
    true_starts = _counts_to_cursors(counts)
    neighbours = np.empty(true_starts[-1], np.uint32)
    run_jobs(lambda i: _scatter_ranked(*cuts[i], *groups, true_ranks, counts[i], neighbours), jobs, threads)
    return Oriented(true_starts, neighbours, ids, self_loops)


def sorted_columns(starts: Keys, neighbours: Keys) -> tuple[Keys, Keys]:
    """Return the edges as two sorted columns. Only the ranges need sorting, so a few are sorted at a time."""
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
def _count_ends(ends: Keys, counts: Keys) -> None:
    for position in range(len(ends)):
        counts[ends[position]] += 1


@compiled
def _counts_to_cursors(counts: Keys) -> Keys:
    """Replace each thread's counts with where it writes (a prefix sum), and return where each group starts."""
    threads, groups = counts.shape
    starts = np.empty(groups + 1, np.uint32)
    total = 0
    for group in range(groups):
        starts[group] = total
        for thread in range(threads):
            count = counts[thread, group]
            counts[thread, group] = total
            total += count
    starts[groups] = total
    return starts


@compiled
def _scatter_edges(edges: Keys, ids: Keys, ranks: Keys, counts: Keys, spans: Keys, scratch: Keys) -> None:
    """Put each edge's higher rank in its lower rank's span of `scratch`. A span is a start and an end."""
    start = 0
    for node in range(len(ids)):
        spans[node, 0] = spans[node, 1] = start
        start += counts[ids[node]]
    for row in range(len(edges)):
        one, other = ranks[edges[row, 0]], ranks[edges[row, 1]]
        slot = spans[min(one, other), 1]
        spans[min(one, other), 1] = slot + 1
        scratch[slot] = max(one, other)


@compiled
def _starts_of(spans: Keys) -> Keys:
    """Return where each node's group starts, once the chunks' spans are put together."""
    starts, total = np.zeros(spans.shape[1] + 1, np.uint32), np.int64(0)
    for node in range(spans.shape[1]):
        for chunk in range(len(spans)):
            total += np.int64(spans[chunk, node, 1] - spans[chunk, node, 0])
        starts[node + 1] = total
    return starts


@compiled
def _gather_distinct(
    first: int, last: int, spans: Keys, scratch: Keys, starts: Keys, ends: Keys, out: Keys
) -> int:
    """Put each node's spans together, without repeats and self-loops, and return the number of self-loops."""
    seen_from = np.zeros(len(ends), np.uint32)  # For each neighbour, 1 + the last node that listed it.
    self_loops = 0
    for node in range(first, last):
        seen_from[node] = stamp = np.uint32(node + 1)
        end = np.uint64(starts[node])
        for chunk in range(len(scratch)):
            for slot in range(np.uint64(spans[chunk, node, 0]), np.uint64(spans[chunk, node, 1])):
                out[end] = other = scratch[chunk, slot]
                end += np.uint64(seen_from[other] != stamp)  # A repeat is overwritten, with no branch.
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
    most = min(most, np.uint32(len(degrees)))  # A larger degree includes repeats, so it is wrong anyway.
    cursors = np.zeros(np.int64(most) + 2, np.uint32)
    for node in range(len(degrees)):
        cursors[np.uint64(min(degrees[node], most)) + np.uint64(1)] += 1
    for degree in range(most):
        cursors[degree + 1] += cursors[degree]
    absent = np.uint32(0 if keep_isolated else cursors[1])
    ids, ranks = np.empty_like(degrees), np.empty_like(degrees)
    for node in range(len(degrees)):
        place = cursors[min(degrees[node], most)]
        cursors[min(degrees[node], most)] = place + 1
        ids[place], ranks[node] = node, place - absent
    return ids[absent:], ranks


@compiled
def _count_degrees(first: int, last: int, starts: Keys, ends: Keys, grouped: Keys, degrees: Keys) -> None:
    for node in range(first, last):
        degrees[node] += ends[node] - starts[node]
        for slot in range(np.uint64(starts[node]), np.uint64(ends[node])):
            degrees[grouped[slot]] += 1


@compiled
def _renumber_and_count(
    first: int, last: int, starts: Keys, ends: Keys, grouped: Keys, ranks: Keys, counts: Keys
) -> None:
    """Renumber the groups' members in place, and count each edge at its lower end."""
    for node in range(first, last):
        rank = ranks[node]
        for slot in range(np.uint64(starts[node]), np.uint64(ends[node])):
            other = grouped[slot] = ranks[grouped[slot]]
            counts[min(rank, other)] += 1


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
