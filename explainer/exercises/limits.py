"""Limits on a student's Python function: stop an infinite loop, cut long output, and count what it reads."""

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


class StepLimitReached(BaseException):
    """The function has run for too long. This is a BaseException so that `except Exception` cannot catch it."""


def call_with_step_limit(function: Callable[..., Any], arguments: Sequence[Any], input_size: int) -> Any:
    """Return `function(*arguments)`, or raise StepLimitReached with the line that it was running.

    It counts bytecode instructions and not lines, because `while True: pass` never reaches another line.
    """
    remaining = MAX_INSTRUCTIONS + MAX_INSTRUCTIONS_PER_NUMBER * input_size

    def count_instruction(frame: FrameType, _event: str, _argument: Any) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0:
            raise StepLimitReached(f"line {frame.f_lineno} of {frame.f_code.co_name}")
        return count_instruction

    def enter_function(frame: FrameType, _event: str, _argument: Any) -> Any:
        if frame.f_code.co_filename.startswith(INSTALLED_FOLDERS):
            return None
        caller = frame.f_back
        if frame.f_code.co_filename == "<string>" and caller and caller is not here and not caller.f_trace:
            return None  # A library calls code that it generated, such as a dataclass's __init__.
        frame.f_trace = count_instruction
        frame.f_trace_opcodes = True
        return count_instruction

    previous_tracer, here = sys.gettrace(), sys._getframe()
    here.f_trace_opcodes = True  # Python 3.12 reports instructions only if asked before settrace.
    sys.settrace(enter_function)
    try:
        result = function(*arguments)
        if hasattr(result, "__next__"):
            limit = remaining
            result = list(islice(result, limit))
            if len(result) == limit:
                raise StepLimitReached("the iterator that it returned")
        return result
    finally:
        sys.settrace(previous_tracer)


class _CappedText(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(0, MAX_PRINTED_CHARACTERS + 1 - self.tell())])
        return len(text)


@contextmanager
def capped_output() -> Iterator[None]:
    """Show only the start of what is printed, because a function is called many times and may loop forever."""
    printed = _CappedText()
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
        caller_searches = NUMPY_SEARCHES.intersection(sys._getframe(1).f_code.co_names)
        return np.array(self._values if caller_searches else list(self), dtype)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        def unwrapped(value: Any) -> Any:
            if not isinstance(value, CountedList):
                return value
            return value._values if function.__name__ in NUMPY_SEARCHES else list(value)

        options = {name: unwrapped(value) for name, value in options.items()}
        return function(*map(unwrapped, arguments), **options)

    def __repr__(self) -> str:
        return repr(self._values)
