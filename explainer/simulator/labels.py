"""The parts of a finding that point at the source: which thread did what, on which line, with which variables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from explainer.base.locations import Location
from explainer.simulator.engine.events import Index

VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}
PAST_VERBS = {"read": "read", "write": "wrote", "atomic": "atomically updated"}
DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")
ASSIGNED_NAMES = re.compile(r"^\s*[\w, ]+=(?!=)")
MOST_VARIABLES = 6


@dataclass(frozen=True, repr=False)
class ArrayValue:
    """The value of a variable that holds all or part of the array `name`, from byte `start` of that array."""

    name: str
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    start: int = 0

    def __repr__(self) -> str:
        return f"<{self.element}[{', '.join(map(str, self.shape))}] in {self.name}>"


@dataclass(frozen=True)
class Frame:
    """One function call of a thread: the line that it has reached, and its variables by name."""

    location: Location
    variables: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def function(self) -> str:
        return self.location.function

    @property
    def line(self) -> int:
        return self.location.line

    def used_variables(self) -> Iterator[tuple[str, Any]]:
        """Yield the variables that the line reads, and members such as `plan.prefix`. Without source, yield all."""
        if not (code := self.location.code):
            yield from self.variables.items()
            return
        for dotted_name in dict.fromkeys(DOTTED_NAME.findall(ASSIGNED_NAMES.sub("", code))):
            name, *members = dotted_name.split(".")
            if name not in self.variables:
                continue
            value = self.variables[name]
            for member in members:
                if not isinstance(value, SimpleNamespace) or not hasattr(value, member):
                    break
                name, value = f"{name}.{member}", getattr(value, member)
            yield name, value

    def values_in_words(self) -> str:
        """Return the numbers that the line uses, to follow a sentence: " (t = 0, stride = 32)", or else nothing."""
        used = dict(self.used_variables()).items()
        pairs = [f"{name} = {format_value(value)}" for name, value in used if not holds_an_array(value)]
        return f" ({', '.join(pairs[:MOST_VARIABLES])})" if pairs else ""


@dataclass(frozen=True)
class Label:
    """One place that a finding points at. `who` and `action` are shown under the line: "thread 3" "reads a[8]".

    `stack` has a frame for each call, from the kernel inward. A label on host code has no `block` or `thread`.
    """

    stack: tuple[Frame, ...]
    who: str = ""
    action: str = ""
    kind: str = ""
    """For a memory access: "read", "write" or "atomic"."""
    array: str | None = None
    index: Index | None = None
    block: Index | None = None
    thread: Index | None = None
    value: Any = None
    alias: tuple[str, Index] | None = None
    """The array's name and the index as this line has them, if it uses a view or another name for the array."""
    lines_run: int = 0
    """How many lines the thread had run. The debugger uses this to find the same moment again."""
    target: str = ""
    """For a memory access, the words of `action` that follow its verb."""

    @property
    def present_action(self) -> str:
        """The action in the present tense. A replay needs it, since it may run a race's accesses in either order."""
        return f"{VERBS[self.kind]} {self.target}" if self.target else self.action

    @property
    def location(self) -> Location:
        """The innermost line."""
        return self.stack[-1].location

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def user_frames(self) -> tuple[Frame, ...]:
        """The stack without the calls inside numba or explainer, unless it has no other calls."""
        return tuple(frame for frame in self.stack if not frame.location.is_internal) or self.stack


def frames_at(location: Location) -> tuple[Frame, ...]:
    """Return the stack of a line and its callers, with no variables."""
    return tuple(Frame(call) for call in location.stack())


def as_tuple(index: Index | None) -> tuple[Any, ...]:
    """Return an index with one entry for each dimension."""
    return index if isinstance(index, tuple) else (index,)


def format_element(array: str, index: Index | None) -> str:
    """Return an element of an array as it would be written.

    >>> format_element("tile", (2, 3))
    'tile[2, 3]'
    """
    parts = [":" if isinstance(part, slice) else str(part) for part in as_tuple(index)]
    return f"{array}[{', '.join(parts)}]" if parts else array


def format_value(value: Any) -> str:
    """Return a variable's value as it would be written, with floats cut to six digits.

    >>> format_value((1, 1 / 3, None))
    '(1, 0.333333, None)'
    """
    if isinstance(value, SimpleNamespace):
        members = [f"{name}={format_value(member)}" for name, member in vars(value).items()]
        return f"({', '.join(members)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(format_value, value))})"
    return f"{value:.6}" if isinstance(value, float | complex) else repr(value)


def holds_an_array(value: object) -> bool:
    """Return whether a variable's value is an array, or a tuple that contains one."""
    if isinstance(value, SimpleNamespace):
        value = tuple(vars(value).values())
    if isinstance(value, tuple):
        return any(map(holds_an_array, value))
    return isinstance(value, ArrayValue)
