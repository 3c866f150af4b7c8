"""Data-flow analysis: which values each instruction may depend on, whatever data the kernel is given."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from explainer.simulator.frontend.ir import ACCESSES, EFFECTS, BasicBlock, Immediate, Instruction, Site


def reachable(start: Iterable[Any], neighbours: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Return the nodes of a graph that can be reached from `start`, in the order in which they are found."""
    found = dict.fromkeys(start)
    waiting = list(found)
    while waiting:
        for node in neighbours(waiting.pop()):
            if node not in found:
                found[node] = None
                waiting.append(node)
    return list(found)


def instructions_of(blocks: list[BasicBlock], operations: Collection[str]) -> list[Instruction]:
    """Return the blocks' instructions that do one of these operations."""
    return [found for block in blocks for found in block.instructions if found.operation in operations]


def needed(blocks: list[BasicBlock], operations: Collection[str] = EFFECTS) -> set[Any]:
    """Return the operands that these operations and the blocks' ends depend on. The rest is dead code."""
    users: list[BasicBlock | Instruction] = [*blocks, *instructions_of(blocks, operations)]
    operands = [operand for user in users for operand in user.operands]
    return set(reachable(operands, _dependencies(blocks).__getitem__))


def follow_memory(blocks: list[BasicBlock]) -> tuple[set[int], set[int], Site | None]:
    """Return the memories that may be loaded, those that may be changed, and `Program.deciding_atomic`."""
    direct, through_memory = _dependencies(blocks), _dependencies(blocks)
    loaded: set[int] = set()
    changed: set[int] = set()
    for operation, targets, (memory, _, *written), _ in instructions_of(blocks, ACCESSES):
        for source in reachable([memory], direct.__getitem__):
            if not (isinstance(source, Immediate) and source.is_memory):
                continue
            if operation == "load":
                loaded.add(source.value)
                through_memory[targets[0]].append(source.value)
            else:
                changed.add(source.value)
                through_memory[source.value] += written
    conditions = [block.operands[0] for block in blocks if block.end == "branch"]
    indices = [operand for index in instructions_of(blocks, ["index"]) for operand in index.operands]
    deciding = set(reachable(conditions + indices, through_memory.__getitem__))
    sites = (atomic.detail for atomic in instructions_of(blocks, ["atomic"]) if atomic.targets[0] in deciding)
    return loaded, changed, next(sites, None)


def _dependencies(blocks: list[BasicBlock]) -> dict[Any, list[Any]]:
    """Return the operands that each register is computed from. A loaded value does not depend on its address."""
    sources: dict[Any, list[Any]] = defaultdict(list)
    returned = [operand for block in blocks if block.end == "return" for operand in block.operands]
    for block in blocks:
        for operation, targets, operands, _ in block.instructions:
            if operation not in ACCESSES:
                for position, target in enumerate(targets):
                    sources[target] += [operands[position]] if operation == "copy" else operands
        for result in block.results:
            sources[result] += block.operands if block.end == "collective" else [*block.operands, *returned]
        if block.end == "call":
            for parameter in block.detail:
                sources[parameter] += block.operands
    return sources
