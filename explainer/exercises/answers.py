"""Compare an answer with the right one, and say in a few words where they differ."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from explainer.simulator import Buffer

MAX_CHARACTERS = 70
Index: TypeAlias = tuple[Any, ...]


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
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    is_sequence = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return [plain(part) for part in value] if is_sequence else value


def brief(value: Any, most: int = MAX_CHARACTERS) -> str:
    """Return a value's repr, cut short."""
    text = _brief.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def elements(value: Any, index: Index = ()) -> Iterator[tuple[Index, Any]]:
    """Yield everything in nested lists, tuples and dictionaries, with its index."""
    if isinstance(value, list | tuple | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from elements(part, (*index, key))
    else:
        yield index, value


def has_a_float(value: Any) -> bool:
    """Return whether a plain value holds a float anywhere."""
    return any(isinstance(part, float | complex) for _, part in elements(value))


def first_difference(
    expected: Any, found: Any, allowed: Mapping[Index, float], index: Index = ()
) -> tuple[Index, Any, Any] | None:
    """Return the first index at which two plain values differ by more than is `allowed`, and both values there."""
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        expected, found = dict(enumerate(expected)), dict(enumerate(found))
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        inner = (first_difference(expected[key], found[key], allowed, (*index, key)) for key in expected)
        return next(filter(None, inner), None)
    if isinstance(expected, float | complex) and isinstance(found, int | float | complex):
        are_nan = expected != expected and found != found
        is_same = are_nan or expected == found or abs(expected - found) <= allowed.get(index, 0)
    else:
        other = expected + 1 if isinstance(expected, int) else object()  # What equals that too is no answer.
        is_same = expected is ANYTHING or bool(expected == found and not other == found)  # noqa: SIM201
    return None if is_same else (index, expected, found)


def size(case: Any) -> tuple[int, float]:
    """Return how many numbers a case holds and how large they are."""
    value = plain(case)
    if isinstance(value, list):
        sizes = [size(part) for part in value]
        return sum(count for count, _ in sizes), sum(total for _, total in sizes)
    return 1, abs(value) if isinstance(value, int | float) else len(str(value))
