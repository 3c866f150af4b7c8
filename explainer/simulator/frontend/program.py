"""Finish a translation: find its loops, and put its blocks in the order in which they should run.

Threads that are at the earliest block go first. With every loop's body before its exits, and both arms of a branch
before what follows, threads that have parted wait for each other and go on together, as a warp's do.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from explainer.simulator.frontend import flow, undefined
from explainer.simulator.frontend.builder import Code, integer
from explainer.simulator.frontend.ir import (
    ACCESSES,
    BasicBlock,
    Instruction,
    Loop,
    Operand,
    Program,
    Register,
    Site,
)

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def finish(code: Code) -> Program:
    """Return the program of a whole translation."""
    _join_straight_runs(code.prologue)
    used = flow.needed(_reachable(code.prologue))
    undefined.track(code, _reachable(code.prologue))
    loops = _add_turns(code.prologue)
    blocks = _in_order(code.prologue, loops)
    computed = {}
    for each in (each for block in blocks for each in block.instructions):
        if each.operation == "atomic":
            each.detail.is_used = each.targets[0] in used
        elif each.operation == "compute":
            computed[each.targets[0]] = each
    for turn, body in loops.items():
        turn.detail = _loop(code, turn, [block for block in blocks if block in body], computed, used)
        code.features |= {"spin"} if turn.detail.may_spin else set()
    declared, reach = dict(enumerate(code.declared.values(), code.arguments)), flow.follow(blocks)
    return Program(
        blocks, code.zeros, declared, reach.read, reach.changed, code.finest_view, frozenset(code.features),
        code.origins, reach.deciding_atomic, tuple(code.sources),
    )  # fmt: skip


def _loop(
    code: Code,
    turn: BasicBlock,
    body: list[BasicBlock],
    computed: dict[Register, Instruction],
    used: set[Any],
) -> Loop:
    header, instructions = turn.successors[0], [each for block in body for each in block.instructions]
    sites = [each.detail for each in instructions if each.operation in ACCESSES]
    may_spin = header not in code.counted_loops and any(
        site.kind == "atomic" and site.is_used for site in sites
    )
    exits = [block for block in body if block.end == "branch" and not set(block.successors) <= set(body)]
    for block in exits:
        block.operands = (block.operands[0], *_compared(block.operands[0], computed))
    state = [
        target
        for each in instructions
        if each.operation == "copy"
        for target in each.targets
        if target in used
    ]
    site = Site(
        "step",
        header.location
        if header in code.counted_loops and header.location
        else turn.location or code.location,
    )
    reads_memory = any(site.reads for site in sites) or any(block.end == "call" for block in body)
    return Loop(site, may_spin, reads_memory, tuple(exits), tuple(dict.fromkeys(state)))


def _compared(condition: Any, computed: dict[Register, Instruction]) -> tuple[Operand, ...]:
    """Return the two numbers whose comparison a condition is, if it is one."""
    if condition not in computed:
        return ()
    _, _, operands, function = computed[condition]
    if function is np.logical_not:
        return _compared(operands[0], computed)
    return (operands[0], integer(0)) if function is np.bool_ else operands if function in COMPARISONS else ()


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
            vars(block).update(
                vars(following) | {"instructions": block.instructions + following.instructions}
            )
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
        turn = BasicBlock(end="back_edge", successors=[header], location=sources[-1].location)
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
        for successor in _within_function(block) if block.end != "back_edge" else ():
            order.add(successor, block)
            for turn, body in loops.items():
                if block in body and successor not in body:
                    order.add(successor, turn)
    return list(order.static_order())
