"""Which values reach which instructions, whatever the data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.events import Site
from explainer.simulator.frontend.code import BasicBlock, Constant, Operand, same


def drop_unused(blocks: list[BasicBlock]) -> set[Any]:
    """Remove the pure lines whose results nothing needs, and return the operands that are needed."""
    needed = [operand for block in blocks for operand in block.operands]
    needed += [
        operand for block in blocks for line in block.lines if line.has_effect for operand in line.operands
    ]
    used = _closure(needed, _sources(blocks))
    for block in blocks:
        block.lines = [line for line in block.lines if line.has_effect or used.intersection(line.targets)]
    return used


def follow(blocks: list[BasicBlock]) -> tuple[set[int], Site | None]:
    """Return the memories that may be written, and an atomic whose result may steer a thread, if there is one."""
    sources = _sources(blocks)
    lines = [line for block in blocks for line in block.lines]
    changed: set[int] = set()
    through_memory: dict[Any, list[Any]] = defaultdict(list)
    for line in lines:
        if line.site is None:
            continue
        reached = _closure([line.operands[1]], sources)
        memories = {each.value for each in reached if isinstance(each, Constant) and each.is_memory}
        if line.site.kind == "read":
            through_memory[line.targets[0]] += memories
            continue
        changed |= memories
        for memory in memories:
            through_memory[memory] += line.operands[3:]
    for holder, origins in through_memory.items():
        sources[holder] += origins
    deciding = [block.operands[0] for block in blocks if block.end == "branch"]
    deciding += [operand for line in lines if line.function is Batch.locate for operand in line.operands]
    steering = _closure(deciding, sources)
    atomics = [
        line.site
        for line in lines
        if line.site and line.site.kind == "atomic" and line.targets[0] in steering
    ]
    return changed, next(iter(atomics), None)


def _sources(blocks: list[BasicBlock]) -> dict[Any, list[Any]]:
    """Return what each register is computed from. What an access gives does not depend on where it looks."""
    sources: dict[Any, list[Any]] = defaultdict(list)
    returned: list[Operand] = [
        operand for block in blocks if block.end == "return" for operand in block.operands
    ]
    for block in blocks:
        for line in block.lines:
            for position, target in enumerate(line.targets if line.site is None else ()):
                sources[target] += [line.operands[position]] if line.function is same else line.operands
        for result in block.results:
            sources[result] += [*block.operands, *returned]
        for parameter in block.detail if block.end == "call" else ():
            sources[parameter] += block.operands
    return sources


def _closure(start: Iterable[Any], sources: Mapping[Any, list[Any]]) -> set[Any]:
    found, waiting = set(), list(start)
    while waiting:
        if (each := waiting.pop()) not in found:
            found.add(each)
            waiting += sources.get(each, ())
    return found
