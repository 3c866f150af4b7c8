"""Loops compiled with numba. They release the GIL, so that `threads.py` can run them side by side."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop on its first call, and keep the machine code on disk if there is anywhere to."""
    loop = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache can be written.
        loop.enable_caching()
    return cast(Callable[..., Any], loop)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into the loops that call it. It owns no array, so it counts no references."""
    return cast(Callable[..., Any], numba.njit(nogil=True, forceinline=True, _nrt=False)(function))


class _Logger(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        logging.getLogger(__name__).debug("compiling")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Logger())
