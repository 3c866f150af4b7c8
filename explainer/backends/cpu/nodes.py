"""Count each node's triangles, without listing them.

A triangle x < y < z is found once, at x, whose higher neighbours are marked. Bit 0 is the mark, and the other bits
count that node's hits, so a candidate costs one load and one store, and no branch.
"""

import numpy as np

from explainer.backends.cpu.hubs import split_nodes
from explainer.base.compiling import compiled
from explainer.base.threads import run_jobs, thread_count
from explainer.data.columns import Keys
from explainer.plan import Numbers

# An edge costs about this many simple steps, which decides how many threads are worth starting.
STEPS_PER_EDGE = 8


def count_by_node(starts: Keys, neighbours: Keys) -> tuple[Numbers, Numbers]:
    """Return each node's degree and triangles, given the output of `orientation.orient`."""
    nodes, threads = len(starts) - 1, thread_count(STEPS_PER_EDGE * len(neighbours))
    free_buffers = [(np.zeros(nodes, np.uint32), np.zeros((2, nodes), np.int64)) for _ in range(threads)]

    def count(job: tuple[int, int]) -> None:
        marks, totals = free_buffers.pop()
        _count(*job, starts, neighbours, marks, totals)
        free_buffers.append((marks, totals))

    run_jobs(count, split_nodes(starts, threads), threads)
    degrees, triangles = np.sum([totals for _, totals in free_buffers], axis=0)
    return degrees, triangles


@compiled
def _count(first: int, last: int, starts: Keys, neighbours: Keys, marks: Keys, totals: Numbers) -> None:
    degrees, triangles = totals[0], totals[1]
    for x in range(first, last):
        higher = neighbours[starts[x] : starts[x + 1]]
        for y in higher:
            marks[y] = 1
        for y in higher:
            hits = np.uint32(0)
            for edge in range(np.uint64(starts[y]), np.uint64(starts[y + 1])):
                z = neighbours[edge]
                is_hit = marks[z] & np.uint32(1)
                marks[z] += is_hit << np.uint32(1)
                hits += is_hit
            triangles[x] += hits
            triangles[y] += hits
        degrees[x] += len(higher)
        for z in higher:
            degrees[z] += 1
            triangles[z] += marks[z] >> 1
            marks[z] = 0
