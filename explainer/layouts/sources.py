"""Why something was not compared, as data: `ignore` goes by these names, and never by a message."""

from typing import NamedTuple

from explainer.base.report import InputError


class Unresolved(InputError):
    """A type or constant cannot be worked out. `causes` are the macro or type at the root, and then what holds it."""

    def __init__(self, message: str, causes: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.causes = causes


class Misspelt(InputError):
    """A ctypes binding sets an attribute that ctypes ignores, in place of the one that was meant."""


class Gap(NamedTuple):
    """Something that was not checked. Ignoring one of its `causes` excuses it."""

    message: str
    causes: tuple[str, ...] = ()
    struct: str = ""
    """The struct, if both sides declare it and it could not be laid out. The comparison is then incomplete."""


def causes_of(error: InputError) -> tuple[str, ...]:
    """Return the names of the macros and types that are behind an error, the root first."""
    return error.causes if isinstance(error, Unresolved) else ()
