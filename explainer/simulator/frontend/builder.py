"""The builder collects instructions and basic blocks while a kernel is being translated."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from types import CodeType
from typing import Any

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.frontend.ir import (
    BasicBlock,
    DeclaredArray,
    Immediate,
    Instruction,
    Operand,
    Register,
    Site,
)


def integer(value: int) -> Immediate:
    """Return an int64 immediate."""
    return Immediate(np.int64(value))


ZERO, ONE = integer(0), integer(1)
FALSE, TRUE = Immediate(np.False_), Immediate(np.True_)


class Builder:
    """New instructions go at the end of `block`, and belong to the line `location`. Most lists become `Program`'s."""

    def __init__(self, location: Location, is_debugged: bool) -> None:
        self.location = location
        self.block = BasicBlock()
        self.prologue = BasicBlock(end="jump", successors=[self.block])
        self.statement_id = 0  # Identifies the current assignment, and so any shared array that it declares.
        self.array_name = ""  # The name for an array that the current assignment declares.
        self.is_debugged = is_debugged  # Whether the current function has debug=True.
        self.is_recursive = False  # Whether the current code is inside a recursive function.
        self.array_argument_count = 0
        self.for_loop_headers: set[BasicBlock] = set()
        self.recursive_functions: dict[Any, Any] = {}
        self.zeros: list[Any] = []
        self.declared: dict[Any, DeclaredArray] = {}
        self.features: set[str] = set()
        self.origins = [""]
        self.sources: dict[CodeType, None] = {}
        self.finest_view = 8
        self._launch_values: dict[Any, Register] = {}

    def register(self, dtype: Any = np.int64, is_uniform: bool = False) -> Register:
        """Return a new register."""
        self.zeros.append(np.dtype(dtype).type(0))
        return Register(len(self.zeros) - 1, is_uniform)

    def site(self, kind: str = "step", dtype: Any = None, operation: str = "") -> Site:
        """Return a new site on the current line."""
        return Site(kind, self.location, dtype, operation)

    def origin(self, reason: str) -> int:
        """Return the number of a reason why a value is undefined."""
        if reason not in self.origins:
            self.origins.append(reason)
        return self.origins.index(reason)

    def compute(self, function: Callable[..., Any], *operands: Operand) -> Operand:
        """Return the result of a NumPy function that has no side effects."""
        return self.compute_many(1, function, *operands)[0]

    def compute_many(self, count: int, function: Any, *operands: Operand) -> tuple[Operand, ...]:
        """Return `count` results. They are computed now if possible, or else in the prologue if they are uniform."""
        known = [item.value for item in operands if isinstance(item, Immediate) and not item.is_memory]
        if len(known) == len(operands):
            with np.errstate(all="ignore"):
                results = function(*known)
            return tuple(map(Immediate, [results] if count == 1 else results))
        is_uniform = all(isinstance(operand, Immediate) or operand.is_uniform for operand in operands)
        targets = tuple(self.register(is_uniform=is_uniform) for _ in range(count))
        block = self.prologue if is_uniform else self.block
        block.instructions.append(Instruction("compute", targets, operands, function))
        return targets

    def reduce(self, function: Callable[..., Any], operands: Sequence[Operand]) -> Operand:
        """Combine the operands from left to right with a function of two values."""
        return reduce(partial(self.compute, function), operands)

    def launch_value(self, operation: str, which: Any, is_uniform: bool = True) -> Register:
        """Return a register that the prologue fills from the launch, such as a scalar argument."""
        if (operation, which) not in self._launch_values:
            target = self._launch_values[operation, which] = self.register(is_uniform=is_uniform)
            self.prologue.instructions.append(Instruction(operation, (target,), (), which))
        return self._launch_values[operation, which]

    def position(self, name: str, axis: int = 0) -> Register:
        """Return laneid, or one axis of threadIdx, blockIdx, blockDim or gridDim."""
        return self.launch_value("position", (name, axis), is_uniform=name in ("blockDim", "gridDim"))

    def emit(self, operation: str, detail: Any, *operands: Operand) -> Register:
        """Add an instruction that has a side effect, and return the register of its result."""
        target = self.register()
        self.block.instructions.append(Instruction(operation, (target,), operands, detail))
        return target

    def mark(self, operation: str, detail: Any, *operands: Operand) -> None:
        """Add an instruction that only carries debug information."""
        self.block.instructions.append(Instruction(operation, (), operands, detail))

    def copy(self, targets: Sequence[Register], sources: Sequence[Operand]) -> None:
        """Assign registers all at once, as `a, b = b, a` does."""
        if targets:
            self.block.instructions.append(Instruction("copy", tuple(targets), tuple(sources)))

    def end(self, end: str, *successors: BasicBlock, **fields: Any) -> None:
        """End the current block, setting any other `fields` of it, and continue in its first successor."""
        vars(self.block).update(fields, end=end, successors=list(successors), location=self.location)
        self.block = successors[0] if successors else BasicBlock()

    def require(self, condition: Operand, error_type: type[BaseException], *error_arguments: Any) -> None:
        """Add a run-time check. The threads for which the condition is false raise an exception."""
        if isinstance(condition, Immediate) and condition.value:
            return
        failed, passed = BasicBlock(), BasicBlock()
        self.end("branch", failed, passed, operands=(self.compute(np.logical_not, condition),))
        self.end("exit", detail=(self.site(), error_type, error_arguments))
        self.block = passed

    def declare(self, key: Any, array: DeclaredArray) -> Immediate:
        """Return the memory of an array that the kernel declares. The same key gives the same memory."""
        self.declared.setdefault(key, array)
        return Immediate(np.int64(self.array_argument_count + list(self.declared).index(key)), is_memory=True)
