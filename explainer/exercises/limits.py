"""Watch a student's plain Python: stop it if it never ends, cap what it prints, and count what it reads."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np

from explainer.base.locations import INSTALLED_FOLDERS

MAX_INSTRUCTIONS, MAX_INSTRUCTIONS_PER_NUMBER = 3_000_000, 1000
NUMPY_SEARCHES = {"searchsorted", "digitize"}
MAX_PRINTED_LINES, MAX_PRINTED_CHARACTERS = 20, 2000


class Endless(BaseException):
    """The function has run for too long. No `except Exception` in it can catch this."""


def call_bounded(function: Callable[..., Any], arguments: Sequence[Any], numbers: int) -> Any:
    """Return `function(*arguments)`, or raise Endless with its line. The limit grows with the input's `numbers`.

    It counts instructions, not lines: a `while True: pass` on one line never reaches another.
    """
    left = MAX_INSTRUCTIONS + MAX_INSTRUCTIONS_PER_NUMBER * numbers

    def step(frame: FrameType, _event: str, _argument: Any) -> Any:
        nonlocal left
        left -= 1
        if left < 0:
            raise Endless(f"line {frame.f_lineno} of {frame.f_code.co_name}")
        return step

    def enter(frame: FrameType, _event: str, _argument: Any) -> Any:
        if frame.f_code.co_filename.startswith(INSTALLED_FOLDERS):
            return None
        caller = frame.f_back
        if frame.f_code.co_filename == "<string>" and caller and caller is not here and not caller.f_trace:
            return None  # A library calls code that it generated, such as a dataclass's __init__.
        frame.f_trace = step
        frame.f_trace_opcodes = True
        return step

    before, here = sys.gettrace(), sys._getframe()
    here.f_trace_opcodes = True  # Python 3.12 reports instructions only if asked before settrace.
    sys.settrace(enter)
    try:
        result = function(*arguments)
        if hasattr(result, "__next__"):
            most = left
            if len(result := list(islice(result, most))) == most:
                raise Endless("the iterator that it returned")
        return result
    finally:
        sys.settrace(before)


class _Capped(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(0, MAX_PRINTED_CHARACTERS + 1 - self.tell())])
        return len(text)


@contextmanager
def capped_output() -> Iterator[None]:
    """Show only the start of what is printed: a function is called many times, and may loop for ever."""
    printed = _Capped()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            yield
    finally:
        shown = "".join(printed.getvalue()[:MAX_PRINTED_CHARACTERS].splitlines(True)[:MAX_PRINTED_LINES])
        if shown != printed.getvalue():
            shown = f"{shown.rstrip()}\n(The rest is cut.)\n"
        print(end=shown)


class CountedList(Sequence[Any]):
    """A read-only list that counts the elements read from it, and from its slices."""

    def __init__(self, values: Sequence[Any], whole: "CountedList | None" = None) -> None:
        self._values, self._whole = values, self if whole is None else whole
        self.reads = 0

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return CountedList(self._values[index], self._whole)
        self._whole.reads += 1
        return self._values[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __add__(self, other: Sequence[Any]) -> list[Any]:
        return [*self, *other]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # NumPy needs an array for its own binary search, so a copy made for that is not counted.
        is_for_a_search = NUMPY_SEARCHES.intersection(sys._getframe(1).f_code.co_names)
        return np.array(self._values if is_for_a_search else list(self), dtype)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        def unwrapped(value: Any) -> Any:
            if not isinstance(value, CountedList):
                return value
            return value._values if function.__name__ in NUMPY_SEARCHES else list(value)

        return function(
            *map(unwrapped, arguments), **{name: unwrapped(value) for name, value in options.items()}
        )

    def __repr__(self) -> str:
        return repr(self._values)
