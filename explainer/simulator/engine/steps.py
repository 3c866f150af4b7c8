"""Compiles each basic block of a program to a Python function, called a *step*, and holds the registers that it uses.

A step runs for many threads at once, and each of its variables is a NumPy array with one value for each thread.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from explainer.simulator.engine.events import Indices
from explainer.simulator.frontend import flow, ir
from explainer.simulator.frontend.ir import BasicBlock, Instruction, Numbers, Operand, Program, Register

# About how many microseconds it takes to simulate an access or a collective. Other instructions take one at most.
ACCESS_COST = 12


class Registers:
    """The registers of a batch.

    `packed[r]` has the threads that last used register r, and their values. While the same threads stay together, a
    step uses that pair directly, and a value that they all share stays one scalar. Only when other threads use the
    register are its values scattered into an array for the whole batch.
    """

    def __init__(self, zeros: Sequence[Numbers], all_threads: Indices) -> None:
        self.packed: list[tuple[Any, Numbers]] = [(None, zero) for zero in zeros]
        self._all_threads = all_threads
        self._scattered: list[Any] = [None] * len(zeros)
        self._last_scattered_pair: list[Any] = [None] * len(zeros)

    def read(self, register: int, active: Indices) -> Numbers:
        """Return a register's values for any threads."""
        values = self.packed[register][1]
        if self._scattered[register] is None and not values.ndim:
            return values
        scattered = self._scatter(register)
        values = scattered[active] if len(active) > 1 else scattered[active[0]]
        self.packed[register] = self._last_scattered_pair[register] = active, values
        return values

    def write(self, register: int, active: Indices, values: Numbers) -> None:
        """Set a register for some threads, and keep its values for the others."""
        if active is self._all_threads:
            self._scattered[register] = None
        elif self.packed[register][0] is not None:
            self._scatter(register)
        self.packed[register] = active, values

    def _scatter(self, register: int) -> Any:
        pair = active, values = self.packed[register]
        if pair is not self._last_scattered_pair[register]:
            if active is self._all_threads and values.ndim:
                self._scattered[register] = values.copy()
            else:
                if self._scattered[register] is None:
                    self._scattered[register] = np.zeros(len(self._all_threads), values.dtype)
                self._scattered[register][active] = values
            self._last_scattered_pair[register] = pair
        return self._scattered[register]


class CompiledStep(NamedTuple):
    """`run(batch, active, registers)` runs a basic block's instructions, and returns the operands of its `end`."""

    run: Callable[..., Any]
    end: str
    successors: tuple[int, ...]
    cost: int
    block: BasicBlock


_CACHE: WeakKeyDictionary[Program, dict[bool, list[CompiledStep]]] = WeakKeyDictionary()


def compile_steps(program: Program, with_marks: bool) -> list[CompiledStep]:
    """Return a step for each basic block. Marks add no cost, so a loop is stopped at the same point with them."""
    cache = _CACHE.setdefault(program, {})
    if with_marks not in cache:
        unmarked = _without_dead_code(program, ir.EFFECTS)
        code = _without_dead_code(program, (*ir.EFFECTS, *ir.MARKS)) if with_marks else unmarked
        numbers = {block: number for number, block in enumerate(program.blocks)}
        carried = {register for block in code for register in _inputs(code[block], block)}
        steps = []
        for block in program.blocks:
            accesses = sum(instruction.operation in ir.ACCESSES for instruction in unmarked[block])
            cost = 1 + len(unmarked[block]) + ACCESS_COST * (accesses + (block.end == "collective"))
            successors = tuple(numbers[successor] for successor in block.successors)
            run = _compile(code[block], block, carried)
            steps.append(CompiledStep(run, block.end, successors, cost, block))
        cache[with_marks] = steps
    return cache[with_marks]


def _without_dead_code(program: Program, effects: tuple[str, ...]) -> dict[BasicBlock, list[Instruction]]:
    """Return the instructions of each basic block that are among `effects`, or whose results are needed."""
    needed = flow.needed(program.blocks, effects)

    def is_live(instruction: Instruction) -> bool:
        return instruction.operation in effects or not needed.isdisjoint(instruction.targets)

    return {block: list(filter(is_live, block.instructions)) for block in program.blocks}


def _inputs(instructions: list[Instruction], block: BasicBlock) -> Iterator[Register]:
    """Yield the registers that a basic block reads before it assigns them."""
    seen: set[Register] = set()
    for instruction in (*instructions, Instruction("end", (), block.operands)):
        for operand in instruction.operands:
            if isinstance(operand, Register) and operand not in seen:
                seen.add(operand)
                yield operand
        seen.update(instruction.targets)


def _compile(instructions: list[Instruction], block: BasicBlock, carried: set[Register]) -> Any:
    """Return a basic block as a function. It saves only the `carried` registers, which some basic block reads."""
    namespace: dict[str, Any] = {}

    def constant(value: Any) -> str:
        name = f"k{len(namespace)}"
        namespace[name] = value
        return name

    def name_of(operand: Operand) -> str:
        return f"r{operand.number}" if isinstance(operand, Register) else constant(operand.value)

    source = ["packed = registers.packed"]
    for register in _inputs(instructions, block):
        number = register.number
        source.append(f"owners, r{number} = packed[{number}]")
        if not register.is_uniform:
            source.append(f"if owners is not active: r{number} = registers.read({number}, active)")
    for operation, targets, operands, detail in instructions:
        value = ", ".join(map(name_of, operands))
        if operation == "compute":
            value = f"{constant(detail)}({value})"
        elif operation != "copy":
            value = f"batch.{operation}(active, {constant(detail)}, {value})"
        source.append(f"{', '.join(map(name_of, targets))} = {value}" if targets else value)
    assigned = {target for instruction in instructions for target in instruction.targets}
    for number in sorted(register.number for register in assigned & carried):
        source.append(f"if packed[{number}][0] is active: packed[{number}] = active, r{number}")
        source.append(f"else: registers.write({number}, active, r{number})")
    results = "".join(f"{name_of(operand)}, " for operand in block.operands)
    source.append(f"return ({results})")
    exec("def run(batch, active, registers):\n    " + "\n    ".join(source), namespace)
    return namespace["run"]
