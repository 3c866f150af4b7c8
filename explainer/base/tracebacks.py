"""Tell a user's own lines from a library's."""

import os
import sysconfig
import traceback
from pathlib import Path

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
