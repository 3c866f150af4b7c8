"""Tell a user's own lines from a library's, so that a notebook need not show a screenful of ours."""

import os
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    "<frozen",
    f"{Path(__file__).parent.parent}{os.sep}",
)


def users_line(error: BaseException) -> str:
    """Return the last line of the user's own that an exception passed through, in words, or else nothing."""
    frames = traceback.extract_tb(error.__traceback__)
    for frame in (each for each in reversed(frames) if not each.filename.startswith(LIBRARY_FOLDERS)):
        function = "" if frame.name == "<module>" else f" of {frame.name}"
        return f"line {frame.lineno}{function}" + (f" (`{frame.line}`)" if frame.line else "")
    return ""


def in_brief(error: BaseException) -> list[str]:
    """Return what IPython shows for an exception that has this as its `_render_traceback_`."""
    name, line = f"\x1b[31m{type(error).__name__}\x1b[0m", users_line(error)
    return [f"{name}: {str(error) or 'it was stopped'}", *([f"at {line}"] if line else [])]


@contextmanager
def brief_if_stopped() -> Iterator[None]:
    """Have a notebook's stop button show only the user's line. It decorates whatever can take long."""
    try:
        yield
    except KeyboardInterrupt as stop:
        vars(stop)["_render_traceback_"] = partial(in_brief, stop)
        raise


def is_our_error(failure: Any) -> bool:
    """As a module's `__tracebackhide__`, have pytest skip its frames when the message says it all."""
    return bool(failure) and hasattr(failure.value, "_render_traceback_")
