"""What the comparison asks of a source (C, Rust or Python), and how a source says what it could not read.

Reasons are data. `ignore=` matches the names in `causes`, and never the text of a message.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from explainer.base.report import InputError
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Signature

NameGroup: TypeAlias = tuple[str, ...]
"""All the names of one thing, such as a struct's tag and its typedefs."""
SizedInteger: TypeAlias = tuple[int, int]
"""A value, and its width in bits."""

# Comparing uses about five of Python's 1,000 stack frames for each level of nested structs.
MAX_LEVELS = 100


class UnspecifiedLayout(InputError):
    """The type is declared, but Rust does not specify its layout."""


class MisspeltAttribute(InputError):
    """A ctypes binding sets an attribute that ctypes ignores, instead of the one that was meant."""


class ClangError(InputError):
    """clang rejected the header. `output` is everything that it printed."""

    output = ""


class Unresolved(InputError):
    """A type or constant cannot be evaluated. `causes` names the root cause, and then the types that contain it."""

    def __init__(self, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.causes = causes


def causes_of(error: InputError) -> tuple[str, ...]:
    """Return the names of the macros and types behind an error, the root cause first."""
    return error.causes if isinstance(error, Unresolved) else ()


def with_enum_width(value: int) -> SizedInteger:
    """Return a value with the width that C gives an enum constant: that of an int, unless it needs more."""
    return value, 32 if value < 2**32 else 64


class Gap(NamedTuple):
    """Something that could not be checked. It is suppressed if the user ignores one of its `causes`."""

    subject: str
    reason: str
    causes: tuple[str, ...] = ()
    is_shared_struct: bool = False
    """Whether the subject is a struct that both sides declare. The comparison is then incomplete."""

    def __str__(self) -> str:
        return f"{self.subject} ({self.reason})"


class Function(NamedTuple):
    """A function that is linked by its `symbol`, or a named function type, which has no symbol."""

    name: str
    symbol: str | None
    read: Callable[[], Signature]
    link_warning: str = ""
    """Why it may not link to the function that it is compared with."""


class BindingConstant(NamedTuple):
    """A constant of a binding. Its `owner` is the enum, type or module that it belongs to, if any."""

    owner: str
    name: str
    read: Callable[[], SizedInteger | None]
    """Returns its value, or None if it is not an integer, or raises InputError."""
    is_standalone: bool = False
    """Whether it is named without its owner, as a C constant is."""

    def __str__(self) -> str:
        return self.name if self.is_standalone else f"{self.owner}::{self.name}"


class HeaderConstants(NamedTuple):
    """The names in a header that may be integers, and the members of each enum under each of its names."""

    names: list[str]
    enums: Mapping[str, Mapping[str, int]]
    evaluate: Callable[[Iterable[str]], dict[str, SizedInteger]]
    """Returns the values of some names, leaving out those that are not integers."""


@runtime_checkable
class LayoutSource(Protocol):
    """One side of a comparison. A source inherits the defaults for whatever its language does not have."""

    language: str
    """What messages call this side."""
    is_binding: bool = True
    """False for a header, whose fields are never padding and whose constants are the reference."""
    is_single_struct: bool = False
    """Whether it is one Python struct given alone, which may be paired whatever its name."""

    def struct_names(self, target: str) -> list[NameGroup]:
        """Return the names of each struct and union."""

    def layout(self, name: str, target: str) -> Layout:
        """Return the layout of a struct or union."""

    def functions(self, target: str) -> Iterable[Function]:
        """Return the functions and the named function types."""

    def has_alignment(self, name: str, target: str) -> bool:
        """Return whether a struct has an alignment of its own to compare."""
        return True

    def type_names(self, target: str) -> Collection[str]:
        """Return the names of the declared types, including those that have no fields to compare."""
        return ()

    def unreadable_structs(self, target: str) -> Mapping[str, Unresolved]:
        """Return the names that may be structs but are not in `struct_names`, each with the reason."""
        return {}

    def unread(self, target: str) -> list[Gap]:
        """Return the parts of the source text that could not be read."""
        return []

    def macros(self, target: str) -> Mapping[str, str]:
        """Return the body of each macro that takes no arguments."""
        return {}

    def binding_constants(self, target: str) -> Iterable[BindingConstant]:
        """Return the constants to check against a header."""
        return ()

    def header_constants(self, target: str) -> HeaderConstants | None:
        """Return the constants that a binding is checked against, or None if this is not a header."""
        return None


@dataclass
class NestingLimit:
    """Rejects deeply nested structs before other code recurses into them."""

    structs_inside: Callable[[Any], Iterable[Any]]
    _levels: dict[int, tuple[Any, int]] = field(default_factory=dict)
    """Each struct and its number of levels, by id. Keeping the struct alive keeps its id unique."""

    def check(self, struct: Any, allowed: int = MAX_LEVELS) -> int:
        """Return the number of levels in a struct. Raise InputError if there are more than `allowed`."""
        if allowed and id(struct) not in self._levels:
            below = [self.check(inner, allowed - 1) for inner in self.structs_inside(struct)]
            self._levels[id(struct)] = struct, max(below, default=0) + 1
        if not allowed or self._levels[id(struct)][1] > allowed:
            raise InputError(f"its structs are nested too deeply; the limit is {MAX_LEVELS} levels")
        return self._levels[id(struct)][1]
