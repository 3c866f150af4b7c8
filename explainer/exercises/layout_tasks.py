"""The exercises of lesson 1. A field is a (size, alignment) pair."""

from collections.abc import Iterator
from itertools import accumulate, product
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
    yield from ((int(random.integers(5000)), 2 ** int(random.integers(8))) for _ in range(20))


def _field_cases(random: Generator) -> Iterator[Case]:
    kinds = [(1, 1), (2, 2), (4, 4), (8, 8), (3, 1), (8, 4)]
    yield from ((list(fields),) for count in range(4) for fields in product(kinds, repeat=count))
    for _ in range(20):
        aligns = 2 ** random.integers(5, size=random.integers(4, 7))
        yield ([(int(align * random.integers(1, 4)), int(align)) for align in aligns],)


def _placed(fields: Any) -> tuple[list[int], rules.Extent]:
    return rules.place([rules.Extent(*field) for field in fields])


def _is_smallest(answer: Any, fields: Fields) -> bool:
    is_an_order = isinstance(answer, list) and sorted(map(str, answer)) == sorted(
        str(list(f)) for f in fields
    )
    # With no holes, only the tail padding is left, and no order avoids that.
    whole = _placed(fields)[1]
    return is_an_order and _placed(answer)[1].size == rules.round_up(
        sum(size for size, _ in fields), whole.align
    )


EXERCISES = (
    Exercise(
        "round_up",
        _offset_cases,
        lambda offset, align: offset + -offset % align,
        round_up,
        "round_up(offset, align): return the first multiple of align at or after offset.",
        [
            "How many whole groups of `align` bytes does it take to reach `offset`?",
            "`//` rounds down. Add `align - 1` first and it rounds up.",
        ],
        {
            "an offset that is already a multiple must stay where it is": lambda o, a: (o // a + 1) * a,
            "this rounds down, so the field would overlap the one before it": lambda o, a: o // a * a,
            "this is the size of the hole; add it to the offset": lambda o, a: -o % a,
        },
    ),
    Exercise(
        "field_offsets",
        _field_cases,
        lambda fields: _placed(fields)[0],
        field_offsets,
        "field_offsets(fields): return the offset of each (size, align) pair in a repr(C) struct.",
        [
            "Keep track of where the last field ended.",
            "Round that up to this field's alignment, then add its size.",
        ],
        {
            "this leaves no holes: each field must start at a multiple of its alignment": lambda fields: [
                *accumulate((size for size, _ in fields), initial=0)
            ][:-1],
            "this aligns each field to its size; an array's alignment is its element's": lambda fields: (
                field_offsets([(size, size) for size, _ in fields])
            ),
        },
    ),
    Exercise(
        "smallest_order",
        lambda random: (case for case in _field_cases(random) if case[0]),
        smallest_order,
        smallest_order,
        "smallest_order(fields): return the (size, align) pairs in an order that gives the smallest struct.",
        ["A hole opens when a field is stricter than the end of the one before it.", "Sort by alignment."],
        {
            "this keeps the declared order": lambda fields: fields,
            "this sorts by size; holes come from alignment": lambda fields: sorted(
                fields, key=lambda f: -f[0]
            ),
            "this sorts by size first; holes come from alignment": lambda fields: sorted(
                fields, reverse=True
            ),
        },
        accept=_is_smallest,
    ),
)
