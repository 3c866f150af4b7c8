"""Refuse an array that cannot fit, before the operating system kills the process for allocating it."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from explainer.base.report import InputError

# Up to this size, allocating is faster than asking the system how much memory is free.
ALWAYS_FITS = 64 << 20
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> int:
    """Return how much more memory this process can take, within a container's limit if there is one."""
    import psutil

    free = int(psutil.virtual_memory().available)
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - int(psutil.Process().memory_info().rss))
    return free


def allocate(shape: tuple[int, ...], dtype: DTypeLike, what: str, advice: str) -> NDArray[Any]:
    """Return an uninitialised array, or raise InputError with its size and `advice`."""
    size = prod(shape) * np.dtype(dtype).itemsize
    refusal = InputError(f"{what} would take {size / 1e9:,.1f} GB, more memory than is free. {advice}")
    if size > ALWAYS_FITS and size > free_bytes():
        raise refusal
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        raise refusal from None


def allocate_triangles(count: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
    """Return an uninitialised array for a join's whole result."""
    advice = "Stream the rows with iter_join, or to a file with the commands' --out or --list."
    return allocate((count, 3), dtype, f"the result's {count:,} rows", advice)
