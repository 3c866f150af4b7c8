"""The types and function signatures that are compared, with their sizes and offsets on one target.

Rust, C, ctypes and NumPy are all read into these classes, so the comparison is written only once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import InitVar, dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from explainer.base.report import unknown_name

Kind: TypeAlias = Literal["signed", "unsigned", "float", "bool", "pointer", "opaque"]
FUNCTION_POINTER = "fn"
"""The name of every Scalar that points to a function."""


@dataclass(frozen=True)
class Scalar:
    """A number, a pointer, an enum, or bytes with unknown contents. `name` is the type behind any alias."""

    name: str
    size: int
    align: int
    kind: Kind
    constants: Mapping[str, int] = field(default_factory=dict, hash=False)
    is_closed: bool = False
    """Whether only the constants are valid values, as in a Rust enum."""
    is_never_zero: bool = field(default=False, compare=False)
    """Whether Rust promises that an Option of this type is no larger than the type."""
    is_in_a_struct: bool = field(default=False, compare=False)
    """Whether it is the only field of a repr(C) tuple struct, which has its layout but is passed as a struct."""
    follow: InitVar[Callable[[], Type | Signature | None] | None] = None
    """Returns what a pointer points to, or None for void. It refers to the source, so it is not compared or saved."""

    def __post_init__(self, follow: Any) -> None:
        vars(self)["follow"] = follow

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"follow": None}


@dataclass(frozen=True)
class Array:
    """An array of fixed length. A C flexible array has length 0."""

    element: Type
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def align(self) -> int:
        return self.element.align


@dataclass(frozen=True)
class Field:
    """A member of a struct. `align` is its alignment in that struct, after any packing.

    A bit-field has `bits`, its first bit within the byte at `offset` and its width; `size` is the bytes it touches.
    """

    name: str
    offset: int
    size: int
    align: int
    type_name: str
    type: Type = field(repr=False)
    bits: tuple[int, int] | None = None
    is_anonymous: bool = False

    @property
    def end(self) -> int:
        return self.offset + self.size

    def overlaps(self, other: Field) -> bool:
        return self.offset < other.end and other.offset < self.end


@dataclass(frozen=True, repr=False)
class Struct:
    """A struct or union on one target. Every instance is a `Layout`, which adds the methods for users."""

    name: str
    target: str
    size: int
    align: int
    fields: tuple[Field, ...]
    is_union: bool = False
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Field:
        """Return a field by name. The members of an anonymous struct or union count as fields, as in C."""
        members = {member.name: member for member in (*self.fields, *self.members())}
        if name not in members:
            raise unknown_name(f"field of {self.name}", name, members)
        return members[name]

    __iter__ = None  # Otherwise Python would try layout[0], layout[1], ...

    def members(self) -> list[Field]:
        """Return the fields, with each anonymous struct or union replaced by its own members."""
        members = []
        for outer in self.fields:
            if outer.is_anonymous and isinstance(outer.type, Struct):
                for inner in outer.type.members():
                    members.append(replace(inner, offset=outer.offset + inner.offset))
            else:
                members.append(outer)
        return members


Type: TypeAlias = Scalar | Array | Struct


class Parameter(NamedTuple):
    """A parameter or a result. `read` returns its type, or None for void, or raises InputError."""

    name: str
    type_name: str
    read: Callable[[], Type | None]

    def __str__(self) -> str:
        return self.name or self.type_name


class Signature(NamedTuple):
    """How a function is called. A part is None where the source does not specify it."""

    parameters: tuple[Parameter, ...] | None
    result: Parameter
    is_variadic: bool | None
    convention: str | None = None
    """The calling convention, as `Target.convention` names it."""
    target: str | None = None
    may_return_nothing: bool = False


def array_of(element: Type, lengths: tuple[int, ...]) -> Type:
    """Return nested arrays with these lengths, outermost first. With no lengths, return the element."""
    return Array(array_of(element, lengths[1:]), lengths[0]) if lengths else element


def innermost(type_: Type) -> tuple[Type, tuple[int, ...]]:
    """Return the element type inside any nested arrays, and the lengths of those arrays."""
    lengths = []
    while isinstance(type_, Array):
        lengths.append(type_.length)
        type_ = type_.element
    return type_, tuple(lengths)


def scalars_in(type_: Type) -> Iterator[Scalar]:
    """Yield the scalar types inside a type. A struct is visited once, however many fields hold it."""
    pending, visited = [type_], set()
    while pending:
        element, _ = innermost(pending.pop())
        if isinstance(element, Scalar):
            yield element
        elif isinstance(element, Struct) and id(element) not in visited:
            visited.add(id(element))
            pending += [member.type for member in element.fields if member.size]
