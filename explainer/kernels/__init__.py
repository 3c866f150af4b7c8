"""The join as ordinary numba.cuda kernels: `plain` is written to be read, and `tuned` to be fast."""

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A device array. numba takes a kernel's types from its arguments, not from annotations."""

Kernel: TypeAlias = Callable[..., None]

MAX_THREADS = 1024
