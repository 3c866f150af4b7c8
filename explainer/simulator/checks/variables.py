"""Follow some threads through the source: the lines that they run, and what their variables hold."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.engine.events import Indices, Plugin, Threads
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import Form, Numbers, Variable

NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")
TARGETS = re.compile(r"^[\w, ]+=(?!=)")

Scopes: TypeAlias = Mapping[tuple[str, Location | None], Mapping[str, Any]]
"""By function and caller, and then by name: each followed thread's latest Assignment. It is never changed."""


@dataclass(frozen=True, repr=False)
class ArrayValue:
    """A variable that holds all or part of the array `name`, from byte `start` of it."""

    name: str
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    start: int = 0

    def __repr__(self) -> str:
        return f"<{self.element}[{', '.join(map(str, self.shape))}] in {self.name}>"


@dataclass(frozen=True)
class Frame:
    """One call under way: the line that it has got to, and its variables by name."""

    file: str
    function: str
    line: int
    variables: dict[str, Any] = field(default_factory=dict, hash=False)

    def named(self, code: str) -> Iterator[tuple[str, Any]]:
        """Yield the variables that a line reads, and members such as `plan.prefix`. With no source, yield all."""
        for name in dict.fromkeys(NAME.findall(TARGETS.sub("", code))) if code else self.variables:
            first, *members = name.split(".")
            value = self.variables.get(first)
            while members and members[0] in getattr(value, "__dict__", ()) and type(value) is SimpleNamespace:
                first, value = f"{first}.{members[0]}", getattr(value, members.pop(0))
            if first.partition(".")[0] in self.variables:
                yield first, value


class Assignment:
    """One run of an assignment, by some of the followed threads."""

    def __init__(self, form: Form, slots: Indices, operands: list[Numbers], memories: list[Memory]) -> None:
        self._form, self._slots, self._operands, self._memories = form, slots, operands, memories

    def value(self, slot: int) -> Any:
        """Return what one of them assigned."""
        position = (self._slots == slot).argmax()
        numbers = ((each[position] if each.ndim else each).item() for each in self._operands)
        return self._assembled(self._form, numbers)

    def _assembled(self, form: Form, numbers: Iterator[Any]) -> Any:
        if form.kind == "number":
            return next(numbers)
        if form.kind == "array":
            memory, start, *axes = (next(numbers) for _ in range(2 + 2 * form.ndim))
            shape, strides = tuple(axes[: form.ndim]), tuple(axes[form.ndim :])
            return ArrayValue(self._memories[memory].name, form.type_name, shape, strides, start)
        is_there = next(numbers) if form.kind == "optional" else True
        parts = tuple(self._assembled(part, numbers) for part in form.parts)
        if form.kind == "optional":
            return parts[0] if is_there else None
        return SimpleNamespace(**dict(zip(form.fields, parts, strict=True))) if form.fields else parts


class Moment(NamedTuple):
    """A followed thread, and all the variables as they were then."""

    slot: int
    location: Location
    scopes: Scopes

    def assignments(self, location: Location) -> dict[str, Assignment]:
        """Return the thread's latest assignments in one frame."""
        scope = self.scopes.get((location.function, location.caller), {})
        return {name: owners[self.slot] for name, owners in scope.items() if owners[self.slot]}

    def stack(self) -> tuple[Frame, ...]:
        """Return the frames, from the kernel inward."""
        return tuple(
            Frame(
                *location[:3],
                {name: each.value(self.slot) for name, each in self.assignments(location).items()},
            )
            for location in self.location.stack()
        )


class Follower(Plugin):
    """Follows the threads with some sorted `numbers`. A thread's *slot* is its place among those."""

    def __init__(self, numbers: Indices) -> None:
        self.numbers, self.lines_run = numbers, np.zeros(len(numbers), np.int64)
        """Each thread's count of lines is its own clock, which is the same in any order of threads."""
        self.scopes: Scopes = {}

    def launch(self, memories: list[Memory]) -> None:
        self.memories = memories

    def start(self, threads: Threads) -> None:
        places = self.numbers.searchsorted(threads.numbers) % len(self.numbers)
        self._slots = np.where(self.numbers[places] == threads.numbers, places, -1)
        self.batch, self.wants_marks = threads, bool((self._slots >= 0).any())
        self._latest: tuple[Any, ...] = (None,)

    def among(self, active: Indices) -> tuple[Indices, Indices]:
        """Return the positions in `active` of the followed threads, and their slots."""
        if active is not self._latest[0]:
            positions = np.flatnonzero(self._slots[active] >= 0)
            self._latest = active, positions, self._slots[active[positions]]
        return self._latest[1:]

    def line(self, location: Location, active: Indices) -> None:
        self.lines_run[self.among(active)[1]] += 1

    def frame(self, location: Location, active: Indices) -> None:
        self._assign(location, list(self.scopes.get((location.function, location.caller), ())), active, None)

    def variable(self, variable: Variable, active: Indices, operands: tuple[Numbers, ...]) -> None:
        positions, slots = self.among(active)
        own = [each[positions] if each.ndim else each for each in operands]
        self._assign(
            variable.location, [variable.name], active, Assignment(variable.form, slots, own, self.memories)
        )

    def _assign(
        self, location: Location, names: list[str], active: Indices, assignment: Assignment | None
    ) -> None:
        key, slots = (location.function, location.caller), self.among(active)[1]
        if len(slots):
            scope = dict(self.scopes.get(key, {}))
            for name in names:
                scope[name] = scope[name].copy() if name in scope else np.full(len(self.numbers), None)
                scope[name][slots] = assignment
            self.scopes = {**self.scopes, key: scope}


def shown(value: Any) -> str:
    """Return a variable's value as it would be written, with a float cut short.

    >>> shown((1, 1 / 3, None))
    '(1, 0.333333, None)'
    """
    if isinstance(value, SimpleNamespace):
        return f"({', '.join(f'{name}={shown(part)}' for name, part in vars(value).items())})"
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value))})"
    return f"{value:.6}" if isinstance(value, float | complex) else repr(value)
