"""The line of the program that has called the stand-in."""

import linecache
import sys
import traceback
from collections.abc import Iterator
from itertools import chain, takewhile
from types import FrameType
from typing import NamedTuple

from explainer.base.tracebacks import LIBRARY_FOLDERS

GO_BETWEENS = (
    "explainer",
    "numba",
    "numpy",
    "torch",
    "contextlib",
    "importlib",
    "subprocess",
    "multiprocessing",
)
RUNNERS = ("_pytest", "runpy")  # What calls these is no part of the program.


class Caller(NamedTuple):
    """A line of host code."""

    file: str
    function: str
    line: int

    def __str__(self) -> str:
        code = linecache.getline(self.file, self.line).split("  #")[0].strip()
        function = "" if self.function == "<module>" else f" of {self.function}"
        return f"line {self.line}{function}" + (f" (`{code}`)" if code else "")


def frames() -> Iterator[FrameType]:
    """Yield the calls that led to the calling function, the innermost first.

    That function's own frame is left out. If it kept a reference to itself, the whole stack with all its arrays would
    stay in memory until the garbage collector ran.
    """
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))


def is_users(frame: FrameType) -> bool:
    """Return whether a frame is of no installed library."""
    return not frame.f_code.co_filename.startswith(LIBRARY_FOLDERS)


def caller() -> Caller:
    """Return the innermost line that is the user's own, or if the program is installed, that is not a go-between's."""
    calls = list(takewhile(lambda each: _package(each) not in RUNNERS, frames()))
    outside = (each for each in calls if _package(each) not in GO_BETWEENS)
    frame = next(chain(filter(is_users, calls), outside, reversed(calls)), None)
    return (
        Caller(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno) if frame else Caller("", "", 0)
    )


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
