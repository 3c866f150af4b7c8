"""Which values reach which instructions, whatever the data."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from explainer.simulator.frontend.ir import ACCESSES, EFFECTS, BasicBlock, Constant, Operand, Site


class Reach(NamedTuple):
    """The memories that may be read and changed, and an atomic whose result may steer a thread."""

    read: set[int]
    changed: set[int]
    deciding_atomic: Site | None


def needed(blocks: list[BasicBlock], operations: Collection[str] = EFFECTS) -> set[Any]:
    """Return the operands that these operations and the blocks' ends depend on."""
    start = [operand for block in blocks for operand in block.operands]
    for block in blocks:
        start += [one for each in block.instructions if each.operation in operations for one in each.operands]
    return closure(start, sources_of(blocks))


def follow(blocks: list[BasicBlock]) -> Reach:
    """Return where a program's accesses may go, and what may come of its atomics."""
    sources = sources_of(blocks)
    instructions = [each for block in blocks for each in block.instructions]
    read: set[int] = set()
    changed: set[int] = set()
    through_memory: dict[Any, list[Any]] = defaultdict(list)
    for access in (each for each in instructions if each.operation in ACCESSES):
        reached = closure(access.operands[:1], sources)
        memories = {each.value for each in reached if isinstance(each, Constant) and each.is_memory}
        if access.operation == "load":
            through_memory[access.targets[0]] += memories
            read |= memories
            continue
        changed |= memories
        for memory in memories:
            through_memory[memory] += access.operands[2:]
    for holder, origins in through_memory.items():
        sources[holder] += origins
    deciding = [block.operands[0] for block in blocks if block.end == "branch"]
    deciding += [operand for each in instructions if each.operation == "index" for operand in each.operands]
    deciding_atomic = closure(deciding, sources)
    atomics = (
        each.detail
        for each in instructions
        if each.operation == "atomic" and each.targets[0] in deciding_atomic
    )
    return Reach(read, changed, next(atomics, None))


def sources_of(blocks: list[BasicBlock]) -> dict[Any, list[Any]]:
    """Return what each register is computed from. What an access gives does not depend on where it looks."""
    sources: dict[Any, list[Any]] = defaultdict(list)
    returned: list[Operand] = [one for block in blocks if block.end == "return" for one in block.operands]
    for block in blocks:
        for each in block.instructions:
            for position, target in enumerate(() if each.operation in ACCESSES else each.targets):
                sources[target] += [each.operands[position]] if each.operation == "copy" else each.operands
        for result in block.results:
            sources[result] += [*block.operands, *(() if block.end == "collective" else returned)]
        for parameter in block.detail if block.end == "call" else ():
            sources[parameter] += block.operands
    return sources


def closure(start: Iterable[Any], links: Mapping[Any, Iterable[Any]]) -> set[Any]:
    """Return all that can be reached from `start`."""
    found, waiting = set(), list(start)
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += links.get(each, ())
    return found
