"""Count and list a graph's triangles, keeping the edges between its hubs (nodes of high degree) in a bit matrix.

Numbering by degree puts the hubs last, so a hub's higher neighbours are all hubs, and make one row of bits. The
triangles on an edge (x, y) to a hub are then the bits that y's row shares with x's, counted 512 at a time. Any other
y has few higher neighbours, and they are looked up in an array that marks x's neighbours.

The input comes from `orientation.orient`: each edge once, at its lower end. Only listing needs sorted neighbours.
"""

from math import ceil, isqrt
from typing import Any, TypeAlias

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from explainer.backends.cpu.instructions import WORDS_PER_LINE, common_bits, prefetch
from explainer.backends.cpu.marks import JOBS_PER_THREAD, as_bits
from explainer.base.compiling import compiled
from explainer.base.memory import allocate_triangles
from explainer.base.threads import even_cuts, run_jobs, thread_count
from explainer.data.columns import Column, Keys
from explainer.data.relation import read_only

# A graph's `starts` and `neighbours`, its first hub, the bit matrix, and the words in each row of that.
HubGraph: TypeAlias = tuple[Keys, Keys, uint64, NDArray[np.uint64], uint64]

BITS_PER_LINE = 64 * WORDS_PER_LINE
# The matrix takes less memory than the edges, unless it is small enough for one core's cache.
BITS_PER_EDGE, CACHED_HUBS = 24, 2048
# Prefetch this far ahead, since a cache miss takes about as long as this many edges.
EDGES_AHEAD = 8
# A job is small enough to balance the threads and to respond to Ctrl-C.
MAX_JOB_EDGES = 1 << 17
# An edge costs at least this many simple steps, which decides how many threads are worth starting.
STEPS_PER_EDGE = 4
_TOTAL_ONLY = np.empty(0, np.uint32)


def split_nodes(starts: Keys, threads: int) -> list[tuple[int, int]]:
    """Return ranges of nodes with about equal numbers of edges. The last have the most work, so they go first."""
    return even_cuts(starts, max(threads * JOBS_PER_THREAD, int(starts[-1]) // MAX_JOB_EDGES))[::-1]


class HubJoin:
    """An oriented graph with its hubs' bit matrix, split into jobs."""

    def __init__(self, starts: Keys, neighbours: Keys) -> None:
        nodes, edges = len(starts) - 1, len(neighbours)
        hubs = min(nodes, max(CACHED_HUBS, isqrt(BITS_PER_EDGE * edges)) // BITS_PER_LINE * BITS_PER_LINE)
        # Rows of an odd number of cache lines spread evenly over the cache. The matrix is aligned to a line.
        stride = (ceil(hubs / BITS_PER_LINE) | 1) * WORDS_PER_LINE
        words = np.empty(hubs * stride + WORDS_PER_LINE, np.uint64)
        matrix = words[-words.ctypes.data // 8 % WORDS_PER_LINE :]
        self._graph = starts, read_only(neighbours.view()), uint64(nodes - hubs), matrix, uint64(stride)
        self._threads = threads = thread_count(STEPS_PER_EDGE * edges)
        self._jobs = split_nodes(starts, threads)
        shares = even_cuts(starts[nodes - hubs :] - starts[nodes - hubs], threads)
        run_jobs(lambda share: _fill_matrix(*share, self._graph), shares, threads)

    def count(self) -> int:
        """Return the number of triangles."""
        return sum(self._count_jobs(_TOTAL_ONLY))

    def rows(self, labels: Column) -> NDArray[Any]:
        """Return the sorted triangles, as their labels. They are counted first, to size the array."""
        edge_hits = np.empty(len(self._graph[1]), np.uint32)
        counts = self._count_jobs(edge_hits)
        triangles = allocate_triangles(sum(counts), labels.dtype)
        ends = (len(triangles) - np.cumsum([0, *counts])).tolist()
        bits = as_bits(labels)
        written = read_only(np.arange(len(labels), dtype=np.uint32)) if bits is None else bits

        def fill(job: int) -> None:
            rows = triangles[ends[job + 1] : ends[job]]
            out = np.empty(rows.shape, np.uint32) if bits is None else rows.view(bits.dtype)
            _write(*self._jobs[job], self._graph, edge_hits, written, out.reshape(-1))
            if bits is None:
                rows[:] = labels[out]

        run_jobs(fill, np.flatnonzero(counts).tolist(), thread_count(len(edge_hits) + len(triangles)))
        return triangles

    def _count_jobs(self, edge_hits: Keys) -> list[int]:
        return run_jobs(lambda job: int(_count(*job, self._graph, edge_hits)), self._jobs, self._threads)


@compiled
def _fill_matrix(first: int, last: int, graph: HubGraph) -> None:
    starts, neighbours, first_hub, matrix, stride = graph
    for hub in range(uint64(first), uint64(last)):
        row = matrix[hub * stride :][:stride]
        row[hub // uint64(BITS_PER_LINE) * uint64(WORDS_PER_LINE) :] = 0  # Earlier lines are never read.
        for edge in range(uint64(starts[first_hub + hub]), uint64(starts[first_hub + hub + uint64(1)])):
            bit = neighbours[edge] - first_hub
            row[bit // uint64(64)] |= uint64(1) << bit % uint64(64)


@compiled
def _count(first: int, last: int, graph: HubGraph, edge_hits: Keys) -> uint64:
    """Count the triangles whose lowest node is in [first, last), and fill in `edge_hits` unless it is empty."""
    starts, neighbours, first_hub, matrix, stride = graph
    one, word_bits, line_bits, line = uint64(1), uint64(64), uint64(BITS_PER_LINE), uint64(WORDS_PER_LINE)
    width = (uint64(len(starts)) - first_hub + line_bits - uint64(2)) // line_bits * line
    # x's row has a spare last word for the neighbours that are not hubs, whose unsigned bit numbers wrap around.
    marks, own_row = np.zeros(len(starts), np.uint8), np.zeros(width + one, np.uint64)
    last_edge, total = uint64(len(neighbours) - 1), uint64(0)
    for x in range(uint64(first), uint64(last)):
        start, end = uint64(starts[x]), uint64(starts[x + one])
        if end - start <= one and not len(edge_hits):
            continue
        for edge in range(start, end):
            bit = neighbours[edge] - first_hub
            marks[neighbours[edge]] = 1
            own_row[min(bit // word_bits, width)] |= one << bit % word_bits
        for edge in range(start, end):
            # Prefetch a later neighbour's row if it is a hub, or else its range. To avoid a branch, the other
            # prefetches go to row 0 or range 0.
            prefetch(starts, neighbours[min(edge + uint64(3 * EDGES_AHEAD), last_edge)])
            later = uint64(neighbours[min(edge + uint64(EDGES_AHEAD), last_edge)])
            its_hub = max(later, first_hub) - first_hub
            its_range = starts[later * uint64(later < first_hub)]
            prefetch(matrix, its_hub * stride + its_hub // word_bits)
            prefetch(matrix, its_hub * stride + width - one)
            prefetch(neighbours, its_range)
            prefetch(neighbours, its_range + uint64(16))

            y, hits = uint64(neighbours[edge]), uint64(0)
            if y >= first_hub:
                for word in range((y - first_hub) // line_bits * line, width, line):
                    hits += common_bits(matrix, (y - first_hub) * stride + word, own_row, word)
            else:
                for position in range(uint64(starts[y]), uint64(starts[y + one])):
                    hits += marks[neighbours[position]]
            total += hits
            if len(edge_hits):
                edge_hits[edge] = hits
        for edge in range(start, end):
            marks[neighbours[edge]] = own_row[min((neighbours[edge] - first_hub) // word_bits, width)] = 0
    return total


@compiled
def _write(first: int, last: int, graph: HubGraph, edge_hits: Keys, labels: Column, out: Column) -> None:
    """Write every candidate but advance only after a hit, which needs no branch. `edge_hits` says when to stop."""
    starts, neighbours, first_hub, matrix, stride = graph
    one, two, three, word_bits = uint64(1), uint64(2), uint64(3), uint64(64)
    marks, slot = np.zeros(len(starts), np.uint8), uint64(0)
    for x in range(uint64(first), uint64(last)):
        start, end = uint64(starts[x]), uint64(starts[x + one])
        for edge in range(start, end):
            marks[neighbours[edge]] = 1
        for edge in range(start, end):
            if not edge_hits[edge]:
                continue
            y, stop = uint64(neighbours[edge]), slot + three * edge_hits[edge]
            x_label, y_label = labels[x], labels[y]
            if y >= first_hub:  # Test the rest of x's neighbours against y's row.
                position, row = edge + one, (y - first_hub) * stride
                while slot < stop:
                    z, position = neighbours[position], position + one
                    out[slot], out[slot + one], out[slot + two] = x_label, y_label, labels[z]
                    bit = z - first_hub
                    slot += three * (matrix[row + bit // word_bits] >> bit % word_bits & one)
            else:  # Test y's neighbours against x's marks.
                position = uint64(starts[y])
                while slot < stop:
                    z, position = neighbours[position], position + one
                    out[slot], out[slot + one], out[slot + two] = x_label, y_label, labels[z]
                    slot += three * marks[z]
        for edge in range(start, end):
            marks[neighbours[edge]] = 0
