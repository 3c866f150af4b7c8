"""Decorators that compile CPU loops with numba. The loops release the GIL, so `threads.py` can run them in parallel."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on its first call, and cache the machine code on disk if that is possible."""
    loop = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        loop.enable_caching()
    return cast(Callable[..., Any], loop)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inline a small function into its callers. Reference counting is off, so it must not allocate an array."""
    return cast(Callable[..., Any], numba.njit(nogil=True, forceinline=True, _nrt=False)(function))


class _CompilationLogger(event.Listener):  # type: ignore[misc]
    """Logs each compilation, so that a command can explain the pause without importing numba itself."""

    def on_start(self, _: Any) -> None:
        logging.getLogger(__name__).debug("compiling")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompilationLogger())
