"""A translated kernel made ready to run: its blocks in order, each compiled to a Python function.

Lanes that are at the earliest block go first. With every loop's body before its exits, and both arms of a branch
before what follows, lanes that have parted wait for each other and go on together, as a warp's do.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from explainer.simulator.engine.events import Site
from explainer.simulator.frontend import flow
from explainer.simulator.frontend.code import (
    BasicBlock,
    Code,
    Constant,
    Declared,
    Instruction,
    Operand,
    Register,
    same,
)


class Loop(NamedTuple):
    """What the scheduler must know of a loop."""

    site: Site
    must_end: bool
    may_spin: bool
    """Whether it uses an atomic's result, and so may be waiting for another thread."""
    reads_memory: bool


class Step(NamedTuple):
    """A block. `run(batch, lanes, registers)` returns the operands of its end."""

    run: Callable[..., Any]
    end: str
    successors: tuple[int, ...]
    results: tuple[int, ...]
    detail: Any


@dataclass(frozen=True)
class Program:
    """A kernel for one set of argument types. Memories are numbered: the arguments' first, and then `declared`."""

    steps: list[Step]
    zeros: list[Any]
    launch_registers: list[int]
    declared: list[Declared]
    changed_memories: set[int]
    finest_view: int
    features: frozenset[str]
    steering: Site | None
    """An atomic whose result decides a branch or an index."""


def finish(code: Code) -> Program:
    """Return the program of a whole translation."""
    _join_straight_runs(code.prologue)
    loops = _add_turns(code.prologue)
    blocks = _in_order(code.prologue, loops)
    used = flow.drop_unused(blocks)
    for turn, body in loops.items():
        accesses = [line for block in body for line in block.lines if line.site]
        may_spin = any(
            line.site and line.site.kind == "atomic" and line.targets[0] in used for line in accesses
        )
        must_end, header = turn.successors[0].starts_a_for_loop, turn.successors[0]
        site = Site("step", turn.where or header.where or code.where)
        turn.detail = Loop(site, must_end, may_spin and not must_end, bool(accesses))
        code.features |= {"spin"} if turn.detail.may_spin else set()
    numbers = {block: number for number, block in enumerate(blocks)}
    carried = {register for block in blocks for register in _inputs(block)}
    steps = [
        Step(
            _compile(block, carried),
            block.end,
            tuple(numbers[successor] for successor in block.successors),
            tuple(register.number for register in block.results),
            numbers[block.detail] if block.end == "enter" else block.detail,
        )
        for block in blocks
    ]
    at_launch = [target.number for line in code.prologue.lines for target in line.targets]
    changed, steering = flow.follow(blocks)
    declared = list(code.declared.values())
    return Program(
        steps, code.zeros, at_launch, declared, changed, code.finest_view, frozenset(code.features), steering
    )


def _reachable(entry: BasicBlock) -> list[BasicBlock]:
    found = {entry: None}
    waiting = [entry]
    while waiting:
        for successor in waiting.pop().successors:
            if successor not in found:
                found[successor] = None
                waiting.append(successor)
    return list(found)


def _join_straight_runs(entry: BasicBlock) -> None:
    """Make one block of two, where the first can only go to the second and nothing else does."""
    blocks = _reachable(entry)
    arrivals = Counter(successor for block in blocks for successor in block.successors)
    absorbed = set()
    for block in blocks[1:]:
        while (
            block not in absorbed and block.end == "jump" and arrivals[following := block.successors[0]] == 1
        ):
            kept = {"lines": block.lines + following.lines, "starts_a_for_loop": block.starts_a_for_loop}
            vars(block).update(vars(following) | kept)
            absorbed.add(following)


def _back_edges(entry: BasicBlock) -> Iterator[tuple[BasicBlock, BasicBlock]]:
    path, seen = {entry: iter(_within_function(entry))}, {entry}
    entries = [block.successors[1] for block in _reachable(entry) if block.end == "call"]
    while path or entries:
        if not path:
            if (entry := entries.pop()) in seen:
                continue
            path[entry] = iter(_within_function(entry))
            seen.add(entry)
        block = next(reversed(path))
        successor = next(path[block], None)
        if successor is None:
            del path[block]
        elif successor in path:
            yield block, successor
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(_within_function(successor))


def _within_function(block: BasicBlock) -> list[BasicBlock]:
    """Return a block's successors, but for the recursive function that it may call."""
    return block.successors[:1] if block.end == "call" else block.successors


def _add_turns(entry: BasicBlock) -> dict[BasicBlock, set[BasicBlock]]:
    """Lead each loop's ways in through an `enter`, and its ways round through a `turn`. Return each turn's body."""
    ends: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
    for block, header in list(_back_edges(entry)):
        ends[header].append(block)
    blocks, turns = _reachable(entry), []
    for header, sources in ends.items():
        turn = BasicBlock(end="turn", successors=[header], where=sources[-1].where)
        enter = BasicBlock(end="enter", successors=[header], detail=turn)
        for block in blocks:
            block.successors = [
                (turn if block in sources else enter) if each is header else each for each in block.successors
            ]
        turns.append(turn)
    predecessors = defaultdict(list)
    for block in _reachable(entry):
        for successor in _within_function(block):
            predecessors[successor].append(block)
    bodies = {}
    for turn in turns:
        bodies[turn] = body = {turn.successors[0]}
        waiting = [turn]
        while waiting:
            if (block := waiting.pop()) not in body:
                body.add(block)
                waiting += predecessors[block]
    return bodies


def _in_order(entry: BasicBlock, loops: dict[BasicBlock, set[BasicBlock]]) -> list[BasicBlock]:
    blocks = _reachable(entry)
    order: TopologicalSorter[BasicBlock] = TopologicalSorter()
    for block in blocks[1:]:
        order.add(block, entry)
    for block in blocks:
        for successor in _within_function(block) if block.end != "turn" else ():
            order.add(successor, block)
            for turn, body in loops.items():
                if block in body and successor not in body:
                    order.add(successor, turn)
    return list(order.static_order())


def _inputs(block: BasicBlock) -> Iterator[Register]:
    """Yield the registers that a block reads before it has assigned them."""
    assigned: set[Register] = set()
    for line in (*block.lines, Instruction((), same, block.operands)):
        for operand in dict.fromkeys(line.operands):
            if isinstance(operand, Register) and operand not in assigned:
                assigned.add(operand)
                yield operand
        assigned.update(line.targets)


def _compile(block: BasicBlock, carried: set[Register]) -> Callable[..., Any]:
    """Return a block as a function. Of its registers, only those that some block reads as an input are kept."""
    names: dict[str, Any] = {}

    def name(operand: Operand) -> str:
        if isinstance(operand, Register):
            return f"r{operand.number}"
        names[f"k{len(names)}"] = operand.value
        return f"k{len(names) - 1}"

    source = ["held = registers.held"]
    for register in _inputs(block):
        source.append(f"owners, {name(register)} = held[{register.number}]")
        if not register.is_uniform:
            source.append(
                f"if owners is not lanes: {name(register)} = registers.read({register.number}, lanes)"
            )
    for line in block.lines:
        arguments = ", ".join([*["batch", "lanes"] * line.uses_batch, *map(name, line.operands)])
        value = arguments if line.function is same else f"{name(Constant(line.function))}({arguments})"
        source.append(f"{', '.join(map(name, line.targets))} = {value}")
    for register in dict.fromkeys(
        target for line in block.lines for target in line.targets if target in carried
    ):
        source.append(
            f"if held[{register.number}][0] is lanes: held[{register.number}] = lanes, {name(register)}"
        )
        source.append(f"else: registers.write({register.number}, lanes, {name(register)})")
    source.append(f"return ({''.join(f'{name(operand)}, ' for operand in block.operands)})")
    exec("def run(batch, lanes, registers):\n    " + "\n    ".join(source), names)
    return names["run"]  # type: ignore[no-any-return]
