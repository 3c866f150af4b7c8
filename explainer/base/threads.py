"""Run compiled CPU loops on several host threads.

They are ordinary Python threads, not numba's `parallel=True`. Loops compile faster that way, are safe to call from
several threads at once, and Ctrl-C takes effect between jobs.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Job = TypeVar("Job")
Result = TypeVar("Result")

# Waking a thread takes about as long as this many simple steps.
STEPS_WORTH_A_THREAD = 1 << 16
MAX_WORKERS = 256


def thread_count(steps: int) -> int:
    """Return how many threads are worth using for this much work, up to numba's setting."""
    if (most := steps // STEPS_WORTH_A_THREAD) <= 1:
        return 1
    import numba

    return min(most, int(numba.get_num_threads()))


def run_jobs(task: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """Return `task(job)` for each job, in order. A thread that finishes one job takes the next.

    The caller works too, so it never waits for a pool that others keep busy. No job outlives the call.
    """
    waiting = deque(enumerate(jobs))
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        try:
            while True:
                try:
                    number, job = waiting.popleft()
                except IndexError:
                    return
                results[number] = task(job)
        finally:
            waiting.clear()  # After an error or Ctrl-C, the other threads stop as well.

    workers: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # No thread can start, as when Python is shutting down.
            workers.extend(_pool().submit(work) for _ in range(min(threads, len(results)) - 1))
        work()
    finally:
        waiting.clear()
        if workers := [worker for worker in workers if not worker.cancel()]:
            wait(workers)
    for worker in workers:
        worker.result()
    return results


@cache
def _pool() -> ThreadPoolExecutor:
    """Return the shared pool. Starting new threads for each call would take a fifth of the time of a small count."""
    return ThreadPoolExecutor(min(MAX_WORKERS, (os.cpu_count() or 1) + 1), "explainer")


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def even_cuts(prefix: NDArray[Any], parts: int) -> list[tuple[int, int]]:
    """Return at most `parts` ranges of rows with about equal work, given the prefix sum of their work.

    >>> even_cuts(np.array([0, 1, 2, 3, 6]), 2)
    [(0, 3), (3, 4)]
    """
    targets = np.array([int(prefix[-1]) * part // parts for part in range(1, parts)], prefix.dtype)
    return list(pairwise(sorted({0, *np.searchsorted(prefix, targets).tolist(), len(prefix) - 1})))
