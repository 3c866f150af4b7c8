"""Compiled loops, and the threads that run them.

The loops release the GIL and run on ordinary Python threads, not under numba's `parallel=True`. They compile
faster that way, are safe to call from several threads at once, and Ctrl-C is heard between any two jobs.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Job = TypeVar("Job")
Result = TypeVar("Result")

# Starting threads takes about as long as this many simple steps.
STEPS_WORTH_A_THREAD = 1 << 17


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on its first call, and keep the machine code on disk if there is anywhere to."""
    loop = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        loop.enable_caching()
    return cast(Callable[..., Any], loop)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into the loops that call it. It owns no array, so it counts no references."""
    return cast(Callable[..., Any], numba.njit(nogil=True, forceinline=True, _nrt=False)(function))


def thread_count(steps: int) -> int:
    """Return how many threads this much work deserves, within numba's setting."""
    most = steps // STEPS_WORTH_A_THREAD
    return min(most, int(numba.get_num_threads())) if most > 1 else 1


def run_jobs(task: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """Return `task(job)` for each job, in order. A thread that finishes one job takes the next."""
    if threads <= 1:
        return [task(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, jobs))


def even_cuts(prefix: NDArray[Any], parts: int) -> list[tuple[int, int]]:
    """Return at most `parts` runs of rows with about equal work, given the prefix sum of their work.

    >>> even_cuts(np.array([0, 1, 2, 3, 6]), 2)
    [(0, 3), (3, 4)]
    """
    shares = np.linspace(0, int(prefix[-1]), parts + 1)[1:-1].astype(prefix.dtype)
    return list(pairwise(sorted({0, *np.searchsorted(prefix, shares).tolist(), len(prefix) - 1})))
