"""Convert answers to Python's own lists and numbers, so that any two can be compared and shown."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeAlias

import numpy as np

from explainer.base.report import Finding
from explainer.simulator import Buffer

Index: TypeAlias = tuple[Any, ...]


class Placeholder(Enum):
    UNWRITTEN = "in an answer, an element that the kernel never wrote"
    ANYTHING = "in the expected answer, an element that does not matter"

    def __repr__(self) -> str:
        return self.name.lower()


UNWRITTEN, ANYTHING = Placeholder.UNWRITTEN, Placeholder.ANYTHING
_shortener = reprlib.Repr()
_shortener.maxlist = _shortener.maxtuple = 12


@dataclass(frozen=True)
class WrongAnswer(Finding):
    """A case that a function gets wrong. `is_unwritten` is true if its first wrong element was never written."""

    case: tuple[Any, ...]
    expected: Any
    found: Any
    bits: int = field(default=64, repr=False)
    is_unwritten: bool = field(default=False, repr=False)


def to_python(value: Any) -> Any:
    """Return a value as Python's own lists and numbers, so that a tuple or an array can equal a list."""
    if isinstance(value, Buffer):
        is_written = value.written_bytes().any(axis=-1)
        return np.where(is_written, value.values.astype(object), np.array(UNWRITTEN)).tolist()
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {key: to_python(part) for key, part in value.items()}
    is_sequence = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return [to_python(part) for part in value] if is_sequence else value


def short_repr(value: Any, limit: int = 70) -> str:
    """Return a value's repr, cut to at most `limit` characters."""
    text = _shortener.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def elements(value: Any, index: Index = ()) -> Iterator[tuple[Index, Any]]:
    """Yield everything in nested lists, tuples and dictionaries, with its index."""
    if isinstance(value, list | tuple | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from elements(part, (*index, key))
    else:
        yield index, value


def has_a_float(value: Any) -> bool:
    """Return whether a converted value contains a float."""
    return any(isinstance(part, float | complex) for _, part in elements(value))


def first_difference(
    expected: Any, found: Any, allowed: Mapping[Index, float], index: Index = ()
) -> tuple[Index, Any, Any] | None:
    """Return the first index at which two converted values differ by more than `allowed`, and both values there."""
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        expected, found = dict(enumerate(expected)), dict(enumerate(found))
    if isinstance(expected, dict) and isinstance(found, dict) and expected.keys() == found.keys():
        inner = (first_difference(expected[key], found[key], allowed, (*index, key)) for key in expected)
        return next(filter(None, inner), None)
    if isinstance(expected, float | complex) and isinstance(found, int | float | complex):
        both_nan = expected != expected and found != found
        is_same = both_nan or expected == found or abs(expected - found) <= allowed.get(index, 0)
    else:
        # An object that claims to equal everything is not an answer, so it is compared with a wrong value too.
        wrong = expected + 1 if isinstance(expected, int) else object()
        is_same = expected is ANYTHING or bool(expected == found and not wrong == found)  # noqa: SIM201
    return None if is_same else (index, expected, found)


def case_size(case: Any) -> tuple[int, float]:
    """Return how many numbers a case holds, and the sum of their magnitudes. Cases are sorted by this."""
    value = to_python(case)
    if isinstance(value, list):
        sizes = [case_size(part) for part in value]
        return sum(count for count, _ in sizes), sum(total for _, total in sizes)
    return 1, abs(value) if isinstance(value, int | float) else len(str(value))
