"""A program, as it is being written."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.frontend.ir import (
    BasicBlock,
    Constant,
    Declared,
    Instruction,
    Operand,
    Register,
    Site,
)


def integer(value: int) -> Constant:
    """Return an int64 constant."""
    return Constant(np.int64(value))


class Code:
    """Instructions go at the end of `block`, and belong to the line `location`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.variable = ""
        """What the statement in hand assigns to, which names an array that it declares."""
        self.statement: Any = None
        self.is_debugged = self.is_recursive = False
        """Of the function in hand. Under debug=True, a division by zero raises."""
        self.prologue, self.block = BasicBlock(), BasicBlock()
        self.prologue.end, self.prologue.successors = "jump", [self.block]
        self.zeros: list[Any] = []
        """What each register holds until it is assigned."""
        self.arguments = 0
        """How many arrays the kernel is given. Those that it declares are numbered after them."""
        self.declared: dict[Any, Declared] = {}
        self.features: set[str] = set()
        self.counted_loops: set[BasicBlock] = set()
        """The headers of the `for` loops."""
        self.origins = [""]
        self.sources: dict[Any, None] = {}
        self.finest_view = 8
        self._known: dict[Any, Operand] = {}

    def register(self, dtype: Any = np.int64, is_uniform: bool = False) -> Register:
        """Return a new register."""
        self.zeros.append(np.dtype(dtype).type(0))
        return Register(len(self.zeros) - 1, is_uniform)

    def site(self, kind: str = "step", dtype: Any = None, operation: str = "") -> Site:
        """Return a new site on the line in hand."""
        return Site(kind, self.location, dtype, operation)

    def origin(self, cause: str) -> int:
        """Return the number of a cause of undefined values."""
        if cause not in self.origins:
            self.origins.append(cause)
        return self.origins.index(cause)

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
        block = self.prologue if is_uniform else self.block
        block.instructions.append(Instruction("compute", targets, operands, function))
        return targets

    def at_launch(self, operation: str, detail: Any, is_uniform: bool = False) -> Operand:
        """Return a register that is filled once, before the kernel starts."""
        if (operation, detail) not in self._known:
            self._known[operation, detail] = target = self.register(is_uniform=is_uniform)
            self.prologue.instructions.append(Instruction(operation, (target,), (), detail))
        return self._known[operation, detail]

    def act(self, operation: str, detail: Any, *operands: Operand) -> Register:
        """Add an operation that has an effect, and return its result."""
        target = self.register()
        self.block.instructions.append(Instruction(operation, (target,), operands, detail))
        return target

    def mark(self, operation: str, detail: Any, *operands: Operand) -> None:
        """Add a mark of the source."""
        self.block.instructions.append(Instruction(operation, (), operands, detail))

    def move(self, targets: Sequence[Register], sources: Sequence[Operand]) -> None:
        """Assign registers, all at once."""
        if targets:
            self.block.instructions.append(Instruction("copy", tuple(targets), tuple(sources)))

    def end(self, how: str, *successors: BasicBlock, **fields: Any) -> None:
        """End the block in hand, and go on in its first successor."""
        vars(self.block).update(fields, end=how, successors=list(successors), location=self.location)
        self.block = successors[0] if successors else BasicBlock()

    def declare(self, key: Any, array: Declared) -> Constant:
        """Return the memory of an array of the kernel's own. One key is one array."""
        self.declared.setdefault(key, array)
        return Constant(np.int64(self.arguments + list(self.declared).index(key)), is_memory=True)
