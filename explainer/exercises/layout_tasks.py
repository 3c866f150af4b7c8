"""The exercises of lesson 1: first their solutions, then their cases. A field is a (size, alignment) pair."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from numpy.random import Generator

from explainer.exercises.exercise import Case, Exercise
from explainer.layouts import rules

Fields = list[tuple[int, int]]


def round_up(offset: int, align: int) -> int:
    return (offset + align - 1) // align * align


def field_offsets(fields: Fields) -> list[int]:
    offsets, end = [], 0
    for size, align in fields:
        offsets.append(round_up(end, align))
        end = offsets[-1] + size
    return offsets


def smallest_order(fields: Fields) -> Fields:
    return sorted(fields, key=lambda field: field[1], reverse=True)


def _offset_cases(random: Generator) -> Iterator[Case]:
    yield from product(range(10), (1, 2, 4, 8))
    for _ in range(20):
        yield int(random.integers(5000)), 2 ** int(random.integers(8))


def _field_cases(random: Generator) -> Iterator[Case]:
    kinds = [(1, 1), (2, 2), (4, 4), (8, 8), (3, 1), (8, 4)]
    for count in range(4):
        yield from ((list(fields),) for fields in product(kinds, repeat=count))
    for _ in range(20):
        aligns = 2 ** random.integers(5, size=random.integers(4, 7))
        yield ([(int(align * random.integers(1, 4)), int(align)) for align in aligns],)


def _lay_out(fields: Any) -> tuple[list[int], rules.Extent]:
    """Return the offsets of the fields, and the size and alignment of the whole struct."""
    return rules.place([rules.Extent(*field) for field in fields])


def _is_smallest(answer: Any, fields: Fields) -> bool:
    given = sorted(str(list(field)) for field in fields)
    if not isinstance(answer, list) or sorted(map(str, answer)) != given:
        return False
    # The best order has no holes. Only the tail padding is left, and no order avoids that.
    smallest = rules.round_up(sum(size for size, _ in fields), max(align for _, align in fields))
    return _lay_out(answer)[1].size == smallest


EXERCISES = (
    Exercise(
        "round_up",
        _offset_cases,
        lambda offset, align: offset + -offset % align,
        round_up,
        task="round_up(offset, align): return the first multiple of align at or after offset.",
        hints=[
            "How many whole groups of `align` bytes does it take to reach `offset`?",
            "`//` rounds down. Add `align - 1` first and it rounds up.",
        ],
        mistakes={
            "an offset that is already a multiple must stay where it is": (
                lambda offset, align: (offset // align + 1) * align
            ),
            "this rounds down, so fields would overlap": lambda offset, align: offset // align * align,
            "this is the size of the hole; add it to the offset": lambda offset, align: -offset % align,
        },
    ),
    Exercise(
        "field_offsets",
        _field_cases,
        lambda fields: _lay_out(fields)[0],
        field_offsets,
        task="field_offsets(fields): return the offset of each (size, align) pair in a repr(C) struct.",
        hints=[
            "Keep track of where the last field ended.",
            "Round that up to this field's alignment, then add its size.",
        ],
        mistakes={
            "this leaves no holes: each field must start at a multiple of its alignment": (
                lambda fields: field_offsets([(size, 1) for size, _ in fields])
            ),
            "this aligns each field to its size, but an array has the alignment of one element": (
                lambda fields: field_offsets([(size, size) for size, _ in fields])
            ),
        },
    ),
    Exercise(
        "smallest_order",
        lambda random: (case for case in _field_cases(random) if case[0]),
        smallest_order,
        smallest_order,
        task="smallest_order(fields): return the (size, align) pairs in an order that gives the smallest struct.",
        hints=["A hole appears when a field ends where the next one may not start.", "Sort by alignment."],
        mistakes={
            "this keeps the declared order": lambda fields: fields,
            "this sorts by size; holes come from alignment": partial(sorted, key=lambda field: -field[0]),
            "this sorts by size first; holes come from alignment": partial(sorted, reverse=True),
        },
        accept=_is_smallest,
    ),
)
