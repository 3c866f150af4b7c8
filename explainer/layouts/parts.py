"""Types with their bytes placed. Rust, C, ctypes and NumPy are all read into these same classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import InitVar, dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from explainer.base.report import InputError, unknown_name

Kind: TypeAlias = Literal["signed", "unsigned", "float", "bool", "pointer", "opaque"]


class Unspecified(InputError):
    """The type is known, and Rust does not say where its bytes are."""


@dataclass(frozen=True)
class Scalar:
    """A number, a pointer, an enum, or bytes whose inside is unknown. `name` is the type behind any alias."""

    name: str
    size: int
    align: int
    kind: Kind
    constants: Mapping[str, int] = field(default_factory=dict, hash=False)
    is_closed: bool = False
    """Whether only the constants are valid values, as in a Rust enum."""
    is_never_zero: bool = field(default=False, compare=False)
    """Whether Rust promises that an Option of it is no larger."""
    is_in_a_struct: bool = field(default=False, compare=False)
    """Whether it is the only field of a repr(C) tuple struct, which has its layout but is passed as a struct."""
    follow: InitVar[Callable[[], Type | Signature | None] | None] = None
    """Gives what a pointer points to, or None for void. It holds on to the source, so it is no part of the value."""

    def __post_init__(self, follow: Any) -> None:
        vars(self)["follow"] = follow

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"follow": None}


@dataclass(frozen=True)
class Array:
    """Elements end to end."""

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
    """A member of a struct. `align` is what it gets there, after any packing.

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
    """A struct or union on one target. Every one is a `Layout`, which adds what a user does with it."""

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

    __iter__ = None  # Else Python would try layout[0], layout[1], ...

    def members(self) -> list[Field]:
        """Return the fields, with each anonymous one replaced by its own."""
        found = []
        for outer in self.fields:
            if outer.is_anonymous and isinstance(outer.type, Struct):
                found += [
                    replace(inner, offset=outer.offset + inner.offset) for inner in outer.type.members()
                ]
            else:
                found.append(outer)
        return found


Type: TypeAlias = Scalar | Array | Struct


class Parameter(NamedTuple):
    """A parameter or a result. `read` gives its type, or None for void, or raises InputError."""

    name: str
    type_name: str
    read: Callable[[], Type | None]

    def __str__(self) -> str:
        return self.name or self.type_name


class Signature(NamedTuple):
    """How a function is called. A part is None where the source does not say."""

    parameters: tuple[Parameter, ...] | None
    result: Parameter
    is_variadic: bool | None
    convention: str | None = None
    """The calling convention, as `Target.convention` names it."""
    target: str | None = None
    may_return_nothing: bool = False


class Function(NamedTuple):
    """A function, which is linked by its `symbol`, or with none a name for a function's type."""

    name: str
    symbol: str | None
    read: Callable[[], Signature]
    doubt: str = ""
    """Why it may not link to the function that it is compared with."""


def innermost(kind: Type) -> tuple[Type, tuple[int, ...]]:
    """Return what is at the bottom of any arrays, and their lengths."""
    lengths = []
    while isinstance(kind, Array):
        lengths.append(kind.length)
        kind = kind.element
    return kind, tuple(lengths)
