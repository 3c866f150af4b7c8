"""Follow some threads through the source: the lines that they run, and the values of their variables.

A followed thread is known by its *slot*, which is its position among the followed threads.
"""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.engine.events import Indices, Plugin, Threads
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import Form, Numbers, Variable
from explainer.simulator.labels import ArrayValue

Scopes: TypeAlias = Mapping[tuple[str, Location | None], Mapping[str, Any]]
"""For each function call and variable name, the latest Assignment of every slot.

It is replaced and never changed, so keeping a reference to it keeps the variables as they were at that moment.
"""


class Assignment:
    """One execution of an assignment by some followed threads. Its values are put together only when asked for."""

    def __init__(self, form: Form, slots: Indices, operands: list[Numbers], memories: list[Memory]) -> None:
        self._form, self._slots, self._operands, self._memories = form, slots, operands, memories

    def value(self, slot: int) -> Any:
        """Return the value that one thread assigned."""
        position = (self._slots == slot).argmax()
        numbers = ((operand[position] if operand.ndim else operand).item() for operand in self._operands)
        return self._assemble(self._form, numbers)

    def _assemble(self, form: Form, numbers: Iterator[Any]) -> Any:
        if form.kind == "number":
            return next(numbers)
        if form.kind == "array":
            memory, start, *axes = (next(numbers) for _ in range(2 + 2 * form.ndim))
            shape, strides = tuple(axes[: form.ndim]), tuple(axes[form.ndim :])
            return ArrayValue(self._memories[memory].name, form.type_name, shape, strides, start)
        if form.kind == "optional":
            is_present, value = next(numbers), self._assemble(form.parts[0], numbers)
            return value if is_present else None
        parts = tuple(self._assemble(part, numbers) for part in form.parts)
        return SimpleNamespace(**dict(zip(form.fields, parts, strict=True))) if form.fields else parts


def assignments_at(location: Location, scopes: Scopes, slot: int) -> dict[str, Assignment]:
    """Return a thread's latest assignment of each variable, in the call that a location belongs to."""
    scope = scopes.get((location.function, location.caller), {})
    return {name: by_slot[slot] for name, by_slot in scope.items() if by_slot[slot]}


def values_at(location: Location, scopes: Scopes, slot: int) -> dict[str, Any]:
    """Return the values of a thread's variables, in the call that a location belongs to."""
    return {name: latest.value(slot) for name, latest in assignments_at(location, scopes, slot).items()}


class Follower(Plugin):
    """Follows the threads that have some `numbers`, which must be sorted."""

    def __init__(self, numbers: Indices) -> None:
        self.numbers = numbers
        self.lines_run = np.zeros(len(numbers), np.int64)
        """How many lines each has run. That identifies a moment of a thread, whatever the order of the threads."""
        self.scopes: Scopes = {}

    def launch(self, memories: list[Memory]) -> None:
        self.memories = memories

    def start(self, threads: Threads) -> None:
        candidates = self.numbers.searchsorted(threads.numbers) % len(self.numbers)
        self._slots = np.where(self.numbers[candidates] == threads.numbers, candidates, -1)
        self.batch = threads
        self.wants_marks = bool((self._slots >= 0).any())
        self._cached_active: Indices | None = None

    def among(self, active: Indices) -> tuple[Indices, Indices]:
        """Return the positions in `active` of the followed threads, and their slots."""
        if active is not self._cached_active:
            positions = np.flatnonzero(self._slots[active] >= 0)
            self._cached_active, self._cached_answer = active, (positions, self._slots[active[positions]])
        return self._cached_answer

    def line(self, location: Location, active: Indices) -> None:
        self.lines_run[self.among(active)[1]] += 1

    def frame(self, location: Location, active: Indices) -> None:
        """Forget the variables of an earlier call from the same line."""
        self._assign(location, list(self.scopes.get((location.function, location.caller), ())), active, None)

    def variable(self, variable: Variable, active: Indices, operands: tuple[Numbers, ...]) -> None:
        positions, slots = self.among(active)
        followed = [operand[positions] if operand.ndim else operand for operand in operands]
        assignment = Assignment(variable.form, slots, followed, self.memories)
        self._assign(variable.location, [variable.name], active, assignment)

    def _assign(
        self, location: Location, names: list[str], active: Indices, assignment: Assignment | None
    ) -> None:
        call, slots = (location.function, location.caller), self.among(active)[1]
        if len(slots):
            scope = dict(self.scopes.get(call, {}))
            for name in names:
                scope[name] = scope[name].copy() if name in scope else np.full(len(self.numbers), None)
                scope[name][slots] = assignment
            self.scopes = {**self.scopes, call: scope}
