"""Count each node's triangles, without listing them.

A triangle x < y < z is met once, at x, whose higher neighbours are marked. A mark is also the counter of its z, so
a candidate costs one load and one store, and no branch.
"""

import numpy as np

from explainer.base.compiling import compiled
from explainer.base.threads import even_cuts, run_jobs, thread_count
from explainer.data.columns import Keys
from explainer.plan import Numbers

# A job is small enough to balance the threads and to let Ctrl-C be heard.
JOBS_PER_THREAD, MAX_JOB_EDGES, STEPS_PER_EDGE = 8, 1 << 17, 8


def count_by_node(starts: Keys, neighbours: Keys) -> tuple[Numbers, Numbers]:
    """Return each node's degree and triangles, from what `orientation.orient` gives."""
    nodes, threads = len(starts) - 1, thread_count(STEPS_PER_EDGE * len(neighbours))
    spare = [(np.zeros(nodes, np.uint32), np.zeros((2, nodes), np.int64)) for _ in range(threads)]

    def count(job: tuple[int, int]) -> None:
        own = spare.pop()
        _count(*job, starts, neighbours, *own)
        spare.append(own)

    run_jobs(
        count,
        even_cuts(starts, max(threads * JOBS_PER_THREAD, len(neighbours) // MAX_JOB_EDGES))[::-1],
        threads,
    )
    degrees, triangles = np.sum([tallies for _, tallies in spare], axis=0)
    return degrees, triangles


@compiled
def _count(first: int, last: int, starts: Keys, neighbours: Keys, marks: Keys, tallies: Numbers) -> None:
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
            tallies[1, x] += hits
            tallies[1, y] += hits
        tallies[0, x] += len(higher)
        for z in higher:
            tallies[0, z] += 1
            tallies[1, z] += marks[z] >> 1
            marks[z] = 0
