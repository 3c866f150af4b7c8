"""Compare an answer with the right one, and say in a few words where they differ."""

import reprlib
from math import isclose
from typing import Any

import numpy as np

from explainer.exercises.limits import CountedList
from explainer.simulator import Buffer

MAX_CHARACTERS = 70


class _Marker:
    def __init__(self, words: str) -> None:
        self._words = words

    def __repr__(self) -> str:
        return self._words


UNWRITTEN = _Marker("unwritten")
"""In an answer, an element that the kernel never wrote."""
ANYTHING = _Marker("anything")
"""In the right answer, an element that does not matter."""

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = 12


def plain(value: Any) -> Any:
    """Return a value as Python's own lists and numbers, so that a tuple or an array is as good as a list."""
    if isinstance(value, Buffer):
        return np.where(
            value.written_bytes().any(axis=-1), value.values.astype(object), np.array(UNWRITTEN)
        ).tolist()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(part) for part in value] if isinstance(value, list | tuple | range | CountedList) else value


def brief(value: Any, most: int = MAX_CHARACTERS) -> str:
    """Return a value's repr, cut short."""
    text = _brief.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def has_a_float(value: Any) -> bool:
    """Return whether a plain value holds a float anywhere."""
    return any(map(has_a_float, value)) if isinstance(value, list) else isinstance(value, float)


def first_difference(expected: Any, found: Any) -> tuple[tuple[int, ...], Any, Any] | None:
    """Return the index of the first part of two plain values that differs, and both sides' there."""
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            if inner := first_difference(*pair):
                return (index, *inner[0]), inner[1], inner[2]
        return None
    if isinstance(expected, float) and isinstance(found, int | float):
        is_same = isclose(expected, found, rel_tol=1e-5, abs_tol=1e-8) or (
            expected != expected and found != found
        )
    else:
        other = expected + 1 if isinstance(expected, int) else object()  # What equals that too is no answer.
        is_same = expected is ANYTHING or bool(expected == found and not other == found)  # noqa: SIM201
    return None if is_same else ((), expected, found)


def size(case: Any) -> tuple[int, float]:
    """Return how many numbers a case holds and how large they are."""
    value = plain(case)
    if isinstance(value, list):
        sizes = [size(part) for part in value]
        return sum(count for count, _ in sizes), sum(total for _, total in sizes)
    return 1, abs(value) if isinstance(value, int | float) else len(str(value))
