"""Count and list a graph's triangles, with the edges among its hubs in a matrix of bits.

Numbering by degree puts the hubs last, so a hub's higher neighbours are all hubs, and make one row of bits. The
triangles on an edge (x, y) to a hub are then the bits that y's row shares with x's, counted 512 at a time. Any other
y has few higher neighbours, and they are looked up in x's marks.

Requires what `orientation.orient` gives: each edge once, at its lower end. Only listing needs sorted ranges.
"""

from math import isqrt
from typing import Any, TypeAlias

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from explainer.backends.cpu.instructions import WORDS_PER_LINE, common_bits, prefetch
from explainer.base.compiling import compiled
from explainer.base.memory import allocate_triangles
from explainer.base.threads import even_cuts, run_jobs, thread_count
from explainer.data.columns import Column, Keys
from explainer.data.relation import read_only

Words: TypeAlias = NDArray[np.uint64]

BITS_PER_LINE = 64 * WORDS_PER_LINE
# The matrix weighs less than the edges do, unless it is small enough for a core's own cache.
BITS_PER_EDGE, CACHED_HUBS = 24, 2048
# A miss in the cache takes about as long as this many edges.
EDGES_AHEAD = 8
# A job is small enough to balance the threads and to let Ctrl-C be heard.
JOBS_PER_THREAD, MAX_JOB_EDGES = 8, 1 << 17
# An edge costs at least this many simple steps, which decides when threads pay.
STEPS_PER_EDGE = 4
_TOTAL_ONLY = np.empty(0, np.uint32)


class HubJoin:
    """An oriented graph with its hubs' matrix, cut into jobs."""

    def __init__(self, starts: Keys, neighbours: Keys) -> None:
        nodes, edges = len(starts) - 1, len(neighbours)
        hubs = min(nodes, max(CACHED_HUBS, isqrt(BITS_PER_EDGE * edges)) // BITS_PER_LINE * BITS_PER_LINE)
        # Rows of an odd number of lines spread over the cache, and each starts where a line does.
        stride = (-(-hubs // BITS_PER_LINE) | 1) * WORDS_PER_LINE
        room = np.empty(hubs * stride + WORDS_PER_LINE, np.uint64)
        matrix = room[-room.ctypes.data // 8 % WORDS_PER_LINE :]
        self._graph = starts, read_only(neighbours.view()), uint64(nodes - hubs), matrix, uint64(stride)
        self._threads = threads = thread_count(STEPS_PER_EDGE * edges)
        # The last jobs have the most work, so they go first.
        self._jobs = even_cuts(starts, max(threads * JOBS_PER_THREAD, edges // MAX_JOB_EDGES))[::-1]
        shares = even_cuts(starts[nodes - hubs :] - starts[nodes - hubs], threads)
        run_jobs(lambda share: _fill_matrix(*share, *self._graph), shares, threads)

    def count(self) -> int:
        """Return the number of triangles."""
        return sum(self._count_jobs(_TOTAL_ONLY))

    def rows(self, labels: Column) -> NDArray[Any]:
        """Return the sorted triangles, as their labels. Counting first sizes the array exactly."""
        edge_hits = np.empty(len(self._graph[1]), np.uint32)
        counts = self._count_jobs(edge_hits)
        triangles = allocate_triangles(sum(counts), labels.dtype)
        ends = (len(triangles) - np.cumsum([0, *counts])).tolist()
        # Numbers are copied as bits, so that two compilations serve every dtype.
        is_bits = labels.dtype.kind in "iuf" and labels.itemsize in (4, 8)
        written = labels.view(f"u{labels.itemsize}") if is_bits else np.arange(len(labels), dtype=np.uint32)

        def fill(job: int) -> None:
            rows = triangles[ends[job + 1] : ends[job]]
            out = rows.view(written.dtype) if is_bits else np.empty(rows.shape, np.uint32)
            _write(*self._jobs[job], *self._graph, edge_hits, read_only(written), out.reshape(-1))
            if not is_bits:
                rows[:] = labels[out]

        run_jobs(fill, np.flatnonzero(counts).tolist(), thread_count(len(edge_hits) + len(triangles)))
        return triangles

    def _count_jobs(self, edge_hits: Keys) -> list[int]:
        return run_jobs(lambda job: int(_count(*job, *self._graph, edge_hits)), self._jobs, self._threads)


@compiled
def _fill_matrix(
    first: int, last: int, starts: Keys, neighbours: Keys, first_hub: uint64, matrix: Words, stride: uint64
) -> None:
    for hub in range(uint64(first), uint64(last)):
        row = matrix[hub * stride :][:stride]
        row[hub // uint64(BITS_PER_LINE) * uint64(WORDS_PER_LINE) :] = 0  # Earlier lines are never read.
        for edge in range(uint64(starts[first_hub + hub]), uint64(starts[first_hub + hub + uint64(1)])):
            bit = neighbours[edge] - first_hub
            row[bit // uint64(64)] |= uint64(1) << bit % uint64(64)


@compiled
def _count(
    first: int, last: int, starts: Keys, neighbours: Keys, first_hub: uint64, matrix: Words, stride: uint64,
    edge_hits: Keys,
) -> uint64:  # fmt: skip
    """Count the triangles whose lowest node is in [first, last), and those of each edge if there is room."""
    one, word_bits, line_bits, line = uint64(1), uint64(64), uint64(BITS_PER_LINE), uint64(WORDS_PER_LINE)
    width = (uint64(len(starts)) - first_hub + line_bits - uint64(2)) // line_bits * line
    # The spare word of x's row takes the neighbours that are not hubs, whose bit numbers wrap round.
    marks, own_row = np.zeros(len(starts), np.uint8), np.zeros(width + one, np.uint64)
    last_edge, total = uint64(len(neighbours) - 1), uint64(0)
    for x in range(uint64(first), uint64(last)):
        start, end = uint64(starts[x]), uint64(starts[x + one])
        if end - start <= one and not len(edge_hits):
            continue
        for edge in range(start, end):
            marks[neighbours[edge]], bit = 1, neighbours[edge] - first_hub
            own_row[min(bit // word_bits, width)] |= one << bit % word_bits
        for edge in range(start, end):
            # Without branches: whichever of a row and a range `soon` has no use for, the first is fetched instead.
            prefetch(starts, neighbours[min(edge + uint64(3 * EDGES_AHEAD), last_edge)])
            soon = uint64(neighbours[min(edge + uint64(EDGES_AHEAD), last_edge)])
            its_hub, its_range = max(soon, first_hub) - first_hub, starts[soon * uint64(soon < first_hub)]
            prefetch(matrix, its_hub * stride + its_hub // word_bits)
            prefetch(matrix, its_hub * stride + width - one)
            prefetch(neighbours, its_range)
            prefetch(neighbours, its_range + uint64(16))

            y, hits = uint64(neighbours[edge]), uint64(0)
            if y >= first_hub:
                for word in range((y - first_hub) // line_bits * line, width, line):
                    hits += common_bits(matrix, (y - first_hub) * stride + word, own_row, word)
            else:
                for place in range(uint64(starts[y]), uint64(starts[y + one])):
                    hits += marks[neighbours[place]]
            total += hits
            if len(edge_hits):
                edge_hits[edge] = hits
        for edge in range(start, end):
            marks[neighbours[edge]] = own_row[min((neighbours[edge] - first_hub) // word_bits, width)] = 0
    return total


@compiled
def _write(
    first: int, last: int, starts: Keys, neighbours: Keys, first_hub: uint64, matrix: Words, stride: uint64,
    edge_hits: Keys, labels: Column, out: Column,
) -> None:  # fmt: skip
    """Write each candidate, and move on only after a hit: no branch. An edge's count says when to stop."""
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
            if y >= first_hub:  # Walk the rest of x's range, and ask y's row.
                place, row = edge + one, (y - first_hub) * stride
                while slot < stop:
                    z, place = neighbours[place], place + one
                    out[slot], out[slot + one], out[slot + two] = x_label, y_label, labels[z]
                    bit = z - first_hub
                    slot += three * (matrix[row + bit // word_bits] >> bit % word_bits & one)
            else:  # Walk y's range, and ask x's marks.
                place = uint64(starts[y])
                while slot < stop:
                    z, place = neighbours[place], place + one
                    out[slot], out[slot + one], out[slot + two] = x_label, y_label, labels[z]
                    slot += three * marks[z]
        for edge in range(start, end):
            marks[neighbours[edge]] = 0
