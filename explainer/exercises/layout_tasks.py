"""The exercises of lesson 1: first their solutions, then their cases. A field is a (size, alignment) pair."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from numpy.random import Generator

from explainer.base.report import Finding, InputError
from explainer.base.tables import counted
from explainer.exercises.exercise import Case, Exercise
from explainer.layouts import TARGETS, Field, Layout, parse_rust, rules
from explainer.layouts.parts import Scalar

Fields = list[tuple[int, int]]
BROKEN_BINDING = "#[repr(C)] pub struct Long2 { pub x: i64, pub y: i64 }"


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


def long2_binding() -> str:
    return "#[repr(C)] pub struct Long2 { pub x: c_long, pub y: c_long }"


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


def _review_binding(answer: Any) -> list[Finding]:
    """Return the first thing that is wrong with a binding of Long2.

    It is compared with the solution, which has the header's layout on every target. So clang is not needed.
    """
    if not isinstance(answer, str):
        return [Finding("wrong-type", f"return the Rust source as a string, not {type(answer).__name__}")]
    if answer.split() == BROKEN_BINDING.split():
        return [
            Finding("unfinished", "this is still the original binding; change it and run this cell again")
        ]
    try:
        binding, solution = parse_rust(answer), parse_rust(long2_binding())
        pairs = [(binding.layout("Long2", target), solution.layout("Long2", target)) for target in TARGETS]
    except InputError as error:
        return [Finding("invalid-rust", str(error))]
    problem = _binding_problem(pairs)
    return [Finding("wrong-layout", problem)] if problem else []


def _binding_problem(pairs: list[tuple[Layout, Layout]]) -> str:
    """Return how the student's layouts differ from the header's, or an empty string. Each target has a pair."""
    if any([field.name for field in yours.fields] != ["x", "y"] for yours, _ in pairs):
        return "the header has two fields, x and then y, so the binding must have the same two in that order"
    problems: dict[str, str] = {}
    for name, (yours, header) in product("xy", pairs):
        if problem := _field_problem(yours[name], header[name], header.target):
            problems.setdefault(name, problem)
    if len(problems) == 1:
        ((wrong, problem),) = problems.items()
        return f"{'y' if wrong == 'x' else 'x'} is now right on every target, but {wrong} is not. {problem}"
    if problems:
        return f"neither field is right on every target. {problems['x']}"
    for yours, header in pairs:
        if (yours.size, yours.align, yours["y"].offset) != (header.size, header.align, header["y"].offset):
            shapes = [f"{layout.size} bytes aligned to {layout.align}" for layout in (yours, header)]
            return f"on {header.target}, your struct is {shapes[0]}, but C's is {shapes[1]}. Use plain #[repr(C)]"
    return ""


def _field_problem(yours: Field, header: Field, target: str) -> str:
    field = f"{yours.name}: {yours.type_name}"
    if yours.size != header.size:
        return f"On {target}, `{field}` takes {counted(yours.size, 'byte')}, but C's long takes {header.size}"
    if not isinstance(yours.type, Scalar) or yours.type.kind != "signed":
        return f"C's long is a whole number that can be negative, and `{field}` is not"
    return ""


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
    Exercise(
        "long2_binding",
        [()],
        long2_binding,
        long2_binding,
        task="long2_binding(): return Rust source that matches `struct Long2 { long x; long y; };` on every target.",
        hints=[
            "The size of C's `long` depends on the target, so no type with a fixed size can always match it.",
            "Rust has a type for each of C's number types. For example, `c_int` always matches C's `int`.",
            "Both fields need the type that matches `long`. Its name is made in the same way as `c_int`.",
        ],
        review=_review_binding,
    ),
)
