"""Count a graph's triangles 64 candidates at a time.

Numbering by degree puts the hubs side by side, so a node's higher neighbours crowd into few 64-bit words.
Each range is packed as (word index, bits). To count for x, lay its words out in a mark array; each neighbour
y then costs one AND and one population count a word. A range that fills much of its span is stored with its
empty words too, which drops the indices and lets the loop use vector instructions.

Requires what `orientation.orient` gives: each edge once, at its lower end. Ranges need not be sorted.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from explainer.base.threads import compiled, even_cuts, run_jobs, thread_count
from explainer.data.columns import Keys

Words: TypeAlias = NDArray[np.uint64]

# A word read in sequence costs about this fraction of one read through its index.
DENSE_GAIN = 3
# A job is small enough to balance the threads and to let Ctrl-C be heard.
JOBS_PER_THREAD = 8
MAX_JOB_EDGES = 1 << 17
# An edge costs at least this many simple steps, which decides when threads pay.
STEPS_PER_EDGE = 4


def count_oriented(starts: Keys, neighbours: Keys) -> int:
    """Return the number of triangles of an oriented graph."""
    nodes, edges = len(starts) - 1, len(neighbours)
    threads = thread_count(STEPS_PER_EDGE * edges)
    spans = np.empty((nodes, 2), np.uint32)
    # A range never has more words than neighbours, so a run of nodes packs into the room of its edges.
    packed = spans, np.empty(edges, np.uint32), np.empty(edges, np.uint64)
    run_jobs(lambda job: _pack(*job, starts, neighbours, *packed), even_cuts(starts, threads), threads)
    jobs = even_cuts(starts, max(threads * JOBS_PER_THREAD, edges // MAX_JOB_EDGES))
    counts: list[int] = run_jobs(lambda job: _count(*job, starts, neighbours, *packed), jobs[::-1], threads)
    return sum(counts)


@intrinsic
def _population_count(_typing: Any, _word: Any) -> Any:
    return types.uint64(types.uint64), lambda _context, builder, _signature, words: builder.ctpop(words[0])


@compiled
def _pack(
    first: int, last: int, starts: Keys, neighbours: Keys, spans: Keys, indices: Keys, bits: Words
) -> None:
    one, six = np.uint64(1), np.uint64(6)
    words = np.zeros(len(spans) // 64 + 1, np.uint64)
    start = np.uint64(starts[first])
    for node in range(first, last):
        end = start
        for edge in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            other = np.uint64(neighbours[edge])
            indices[end] = index = other >> six
            end += np.uint64(words[index] == 0)
            words[index] |= one << (other & np.uint64(63))
        span = len(words) - node // 64
        if span <= min(DENSE_GAIN * np.int64(end - start), np.int64(starts[node + 1] - starts[node])):
            end = start + np.uint64(span)
            for slot in range(start, end):
                indices[slot] = node // 64 + np.int64(slot - start)
        for slot in range(start, end):
            bits[slot] = words[indices[slot]]
            words[indices[slot]] = 0
        spans[node, 0], spans[node, 1] = start, end
        start = end


@compiled
def _count(
    first: int, last: int, starts: Keys, neighbours: Keys, spans: Keys, indices: Keys, bits: Words
) -> int:
    marks = np.zeros(len(spans) // 64 + 1, np.uint64)
    total = np.uint64(0)
    for x in range(first, last):
        if starts[x + 1] - starts[x] < 2:
            continue
        for slot in range(np.uint64(spans[x, 0]), np.uint64(spans[x, 1])):
            marks[indices[slot]] = bits[slot]
        for edge in range(np.uint64(starts[x]), np.uint64(starts[x + 1])):
            y = neighbours[edge]
            start, end = np.uint64(spans[y, 0]), np.uint64(spans[y, 1])
            first_word = np.uint64(y >> 6)
            if end - start + first_word == np.uint64(len(marks)):
                for word in range(end - start):
                    total += _population_count(bits[start + word] & marks[first_word + word])
            else:
                for slot in range(start, end):
                    total += _population_count(bits[slot] & marks[indices[slot]])
        for slot in range(np.uint64(spans[x, 0]), np.uint64(spans[x, 1])):
            marks[indices[slot]] = 0
    return int(total)
