"""A program's basic blocks, each compiled to a Python function."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from explainer.simulator.engine.events import Indices
from explainer.simulator.frontend import flow
from explainer.simulator.frontend.ir import (
    ACCESSES,
    EFFECTS,
    MARKS,
    BasicBlock,
    Instruction,
    Numbers,
    Operand,
    Program,
    Register,
)

# About how many microseconds an access or a collective takes, where any other instruction takes one at most.
ACCESS_COST = 12


class Step(NamedTuple):
    """`run(batch, active, registers)` does a block's instructions, and returns the operands of its end."""

    run: Callable[..., Any]
    end: str
    successors: tuple[int, ...]
    cost: int
    block: BasicBlock


_COMPILED: WeakKeyDictionary[Program, dict[bool, list[Step]]] = WeakKeyDictionary()


def steps_of(program: Program, with_marks: bool = False) -> list[Step]:
    """Return the steps. Marks keep more values alive, but change neither the blocks nor their cost."""
    known = _COMPILED.setdefault(program, {})
    if with_marks not in known:
        plain = _live(program, EFFECTS)
        live = _live(program, (*EFFECTS, *MARKS)) if with_marks else plain
        numbers = {block: number for number, block in enumerate(program.blocks)}
        carried = {register for block in live for register in _inputs(live[block], block)}
        known[with_marks] = [
            Step(
                _compile(live[block], block, carried),
                "test" if block.end == "branch" and len(block.operands) > 1 else block.end,
                tuple(numbers[successor] for successor in block.successors),
                _cost(plain[block], block),
                block,
            )
            for block in program.blocks
        ]
    return known[with_marks]


def _live(program: Program, operations: tuple[str, ...]) -> dict[BasicBlock, list[Instruction]]:
    used = flow.needed(program.blocks, operations)
    return {
        block: [
            each
            for each in block.instructions
            if each.operation in operations or used.intersection(each.targets)
        ]
        for block in program.blocks
    }


def _cost(instructions: list[Instruction], block: BasicBlock) -> int:
    accesses = sum(each.operation in ACCESSES for each in instructions) + (block.end == "collective")
    return 1 + len(instructions) + ACCESS_COST * accesses


def _inputs(instructions: list[Instruction], block: BasicBlock) -> Iterator[Register]:
    """Yield the registers that a block reads before it has assigned them."""
    assigned: set[Register] = set()
    for each in (*instructions, Instruction("end", (), block.operands)):
        for operand in dict.fromkeys(each.operands):
            if isinstance(operand, Register) and operand not in assigned:
                assigned.add(operand)
                yield operand
        assigned.update(each.targets)


def _compile(
    instructions: list[Instruction], block: BasicBlock, carried: set[Register]
) -> Callable[..., Any]:
    """Return a block as a function. Of its registers, only those that some block reads as an input are kept."""
    names: dict[str, Any] = {}

    def known(value: Any) -> str:
        names[f"k{len(names)}"] = value
        return f"k{len(names) - 1}"

    def name(operand: Operand) -> str:
        return f"r{operand.number}" if isinstance(operand, Register) else known(operand.value)

    source = ["held = registers.held"]
    for register in _inputs(instructions, block):
        source.append(f"owners, {name(register)} = held[{register.number}]")
        if not register.is_uniform:
            source.append(
                f"if owners is not active: {name(register)} = registers.read({register.number}, active)"
            )
    for operation, targets, operands, detail in instructions:
        value = ", ".join(map(name, operands))
        if operation == "compute":
            value = f"{known(detail)}({value})"
        elif operation != "copy":
            value = f"batch.{operation}(active, {known(detail)}, {value})"
        source.append(f"{', '.join(map(name, targets))} = {value}" if targets else value)
    for register in dict.fromkeys(one for each in instructions for one in each.targets if one in carried):
        source.append(
            f"if held[{register.number}][0] is active: held[{register.number}] = active, {name(register)}"
        )
        source.append(f"else: registers.write({register.number}, active, {name(register)})")
    source.append(f"return ({''.join(f'{name(operand)}, ' for operand in block.operands)})")
    exec("def run(batch, active, registers):\n    " + "\n    ".join(source), names)
    return names["run"]  # type: ignore[no-any-return]


class Registers:
    """`held[r]` is (threads, values). A compiled block uses it directly where its own threads are that very object."""

    def __init__(self, zeros: Sequence[Numbers], everyone: Indices) -> None:
        self.held: list[tuple[Any, Numbers]] = [(None, zero) for zero in zeros]
        self._everyone = everyone
        self._spread: list[Any] = [None] * len(zeros)
        self._already_spread: list[Any] = [None] * len(zeros)

    def read(self, register: int, active: Indices) -> Numbers:
        """Return a register's values for any threads."""
        values = self.held[register][1]
        if self._spread[register] is None and not values.ndim:
            return values
        spread = self._settle(register)
        values = spread[active] if len(active) > 1 else spread[active[0]]
        self.held[register] = self._already_spread[register] = active, values
        return values

    def write(self, register: int, active: Indices, values: Numbers) -> None:
        """Set a register for some threads, and keep what it holds for the others."""
        if active is self._everyone:
            self._spread[register] = None
        elif self.held[register][0] is not None:
            self._settle(register)
        self.held[register] = active, values

    def _settle(self, register: int) -> Any:
        held = active, values = self.held[register]
        if held is not self._already_spread[register]:
            if active is self._everyone and values.ndim:
                self._spread[register] = values.copy()
            else:
                if self._spread[register] is None:
                    self._spread[register] = np.zeros(len(self._everyone), values.dtype)
                self._spread[register][active] = values
            self._already_spread[register] = held
        return self._spread[register]
