"""Find the line of the user's program that called the simulated runtime."""

import sys
import traceback
from collections.abc import Iterator
from itertools import chain, takewhile
from types import FrameType

from explainer.base.locations import INSTALLED_FOLDERS, Location

# These packages only pass a call along, so a line in one of them is not the cause of it.
INTERMEDIARIES = (
    "explainer",
    "numba",
    "numpy",
    "torch",
    "contextlib",
    "importlib",
    "subprocess",
    "multiprocessing",
)
# These start the program, so whatever called them is not part of it.
RUNNERS = ("_pytest", "runpy")


def frames() -> Iterator[FrameType]:
    """Yield the calls that led to the calling function, the innermost first.

    That function's own frame is left out. If it kept a reference to itself, the whole stack with all its arrays would
    stay in memory until the garbage collector ran.
    """
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))


def is_users(frame: FrameType) -> bool:
    """Return whether a frame is outside Python itself and all installed packages."""
    return not frame.f_code.co_filename.startswith(INSTALLED_FOLDERS)


def caller() -> Location:
    """Return the user's innermost line. If the program is itself installed, return its innermost line."""
    calls = list(takewhile(lambda frame: _package(frame) not in RUNNERS, frames()))
    installed = (frame for frame in calls if _package(frame) not in INTERMEDIARIES)
    frame = next(chain(filter(is_users, calls), installed, reversed(calls)), None)
    if frame is None:
        return Location("", "", 0)
    return Location(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
