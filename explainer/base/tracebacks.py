"""Show an error with only the user's own line, so that a notebook does not fill the screen with ours."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from explainer.base.locations import Location


def users_line(error: BaseException) -> Location | None:
    """Return the innermost line of the user's own code that an exception passed through."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        location = Location(frame.f_code.co_filename, frame.f_code.co_name, line)
        # Code that a library generates or compiles has a made-up file name, but its globals give it away.
        module = Location(frame.f_globals.get("__file__") or "", "", 0)
        has_file = bool(location.source) or Path(location.file).is_absolute()
        is_typed_in = frame.f_globals.get("__name__") == "__main__"
        if not location.is_installed and not module.is_installed and (has_file or is_typed_in):
            return location
    return None


def brief_traceback(error: BaseException, message: str = "") -> list[str]:
    """Return the lines that IPython shows for an exception whose `_render_traceback_` is this function."""
    lines = [f"\x1b[31m{type(error).__name__}\x1b[0m: {message or error}"]
    if location := users_line(error):
        lines.append(f"at {location.with_code()}")
    return lines


@contextmanager
def brief_if_stopped() -> Iterator[None]:
    """Make a notebook's stop button show only the user's line. This decorates whatever can take a long time."""
    try:
        yield
    except KeyboardInterrupt as stop:
        vars(stop)["_render_traceback_"] = partial(brief_traceback, stop, "it was stopped")
        raise


def is_our_error(failure: Any) -> bool:
    """As a module's `__tracebackhide__`, make pytest skip that module's frames when the message says everything."""
    return bool(failure) and hasattr(failure.value, "_render_traceback_")
