"""What a kernel is translated into: basic blocks of calls on registers.

A register holds one number for each thread. Anything larger, such as a tuple or an array's shape and strides, is
taken apart into registers as it is translated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from explainer.simulator.engine.events import Site
from explainer.simulator.frontend import Where


@dataclass(frozen=True, eq=False)
class Register:
    """A uniform one is the same for all threads, and is worked out once, before the kernel starts."""

    number: int
    is_uniform: bool = False


@dataclass(frozen=True, eq=False)
class Constant:
    """A value that is known now. One that `is_memory` is the number of an array in the launch's list."""

    value: Any
    is_memory: bool = False


Operand: TypeAlias = Register | Constant


class Instruction(NamedTuple):
    """`targets = function(*operands)`. One that `uses_batch` gets the batch and the lanes first."""

    targets: tuple[Register, ...]
    function: Callable[..., Any]
    operands: tuple[Operand, ...]
    uses_batch: bool = False
    has_effect: bool = False
    site: Site | None = None
    """For an access, whose operands are then its site, its memory, its offset and any values."""


@dataclass(eq=False)
class BasicBlock:
    """Lines, and then an `end`: `jump`, `branch`, `meet`, `call`, `return`, `exit`, or a loop's `turn`."""

    lines: list[Instruction] = field(default_factory=list)
    end: str = "exit"
    successors: list["BasicBlock"] = field(default_factory=list)
    operands: tuple[Operand, ...] = ()
    results: tuple[Register, ...] = ()
    detail: Any = None
    where: Where | None = None
    starts_a_for_loop: bool = False


class Declared(NamedTuple):
    """A shared, local or constant array of the kernel's own. Only a constant one has `values`."""

    name: str
    space: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    values: Any = None


def integer(value: int) -> Constant:
    """Return an int64 constant."""
    return Constant(np.int64(value))


def same(*values: Any) -> Any:
    """Return what is given: the function of a line that copies."""
    return values[0] if len(values) == 1 else values


class Code:
    """A kernel's translation, as it is being written."""

    def __init__(self, where: Where) -> None:
        self.where = where
        self.variable = ""
        """What the statement in hand assigns to, which names an array that it declares."""
        self.statement: Any = None
        self.prologue, self.block = BasicBlock(), BasicBlock()
        self.prologue.end, self.prologue.successors = "jump", [self.block]
        self.zeros: list[Any] = []
        """What each register holds until it is assigned."""
        self.arguments = 0
        """How many arrays the kernel is given. Those that it declares are numbered after them."""
        self.declared: dict[Any, Declared] = {}
        self.features: set[str] = set()
        self.finest_view = 8
        self._known: dict[Any, Operand] = {}

    def register(self, dtype: Any = np.int64, is_uniform: bool = False) -> Register:
        """Return a new register."""
        self.zeros.append(np.dtype(dtype).type(0))
        return Register(len(self.zeros) - 1, is_uniform)

    def site(self, type_: str = "step", dtype: Any = None, reads: bool = False) -> Site:
        """Return a new site on the line in hand."""
        return Site(type_, self.where, dtype, reads)

    def apply(self, function: Callable[..., Any], *operands: Operand) -> Operand:
        """Return the result of a pure function, which is worked out as early as its operands allow."""
        return self.apply_many(1, function, *operands)[0]

    def apply_many(self, count: int, function: Callable[..., Any], *operands: Operand) -> tuple[Operand, ...]:
        """Return the `count` results of a pure function."""
        if all(isinstance(each, Constant) and not each.is_memory for each in operands):
            with np.errstate(all="ignore"):
                values = function(*(each.value for each in operands if isinstance(each, Constant)))
            return tuple(map(Constant, [values] if count == 1 else values))
        is_uniform = all(isinstance(each, Constant) or each.is_uniform for each in operands)
        targets = tuple(self.register(is_uniform=is_uniform) for _ in range(count))
        (self.prologue if is_uniform else self.block).lines.append(Instruction(targets, function, operands))
        return targets

    def at_launch(self, function: Callable[..., Any], *facts: Any, is_uniform: bool = False) -> Operand:
        """Return a register that `function(batch, lanes, *facts)` fills once, before the kernel starts."""
        if (function, facts) not in self._known:
            self._known[function, facts] = target = self.register(is_uniform=is_uniform)
            self.prologue.lines.append(Instruction((target,), function, tuple(map(Constant, facts)), True))
        return self._known[function, facts]

    def act(self, function: Callable[..., Any], *operands: Operand, site: Site | None = None) -> Register:
        """Add `function(batch, lanes, *operands)`, which runs here whether or not its result is used."""
        target = self.register()
        self.block.lines.append(Instruction((target,), function, operands, True, True, site))
        return target

    def move(self, targets: Sequence[Register], sources: Sequence[Operand]) -> None:
        """Assign registers, all at once."""
        if targets:
            self.block.lines.append(Instruction(tuple(targets), same, tuple(sources)))

    def end(self, how: str, *successors: BasicBlock, **fields: Any) -> None:
        """End the block in hand, and go on in its first successor."""
        vars(self.block).update(fields, end=how, successors=list(successors), where=self.where)
        self.block = successors[0] if successors else BasicBlock()

    def declare(self, key: Any, array: Declared) -> Constant:
        """Return the memory of an array of the kernel's own. One key is one array."""
        self.declared.setdefault(key, array)
        return Constant(np.int64(self.arguments + list(self.declared).index(key)), is_memory=True)
