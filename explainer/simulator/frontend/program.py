"""The last step of compiling: find the loops, and put the basic blocks in the order in which they should run.

The engine always runs the threads that are at the earliest block. A loop's body comes before its exits, and both
sides of a branch come before what follows. So threads that have diverged reconverge, as those of a warp do.
"""

import operator
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from typing import Any, TypeAlias

import numpy as np

from explainer.simulator.frontend import flow, undefined
from explainer.simulator.frontend.builder import ZERO, Builder
from explainer.simulator.frontend.ir import ACCESSES, BasicBlock, Instruction, Loop, Operand, Program, Site

COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
# The blocks of each loop, by its back edge: the block that leads from the end of the body to the loop's header.
LoopBodies: TypeAlias = dict[BasicBlock, set[BasicBlock]]


def finish(builder: Builder) -> Program:
    """Return the program that a builder holds."""
    entry = builder.prologue
    _merge_blocks(entry)
    used = flow.needed(_blocks_from(entry))
    undefined.track(builder, _blocks_from(entry))
    loops = _loop_bodies(entry, _add_loop_edges(entry))
    blocks = _in_running_order(entry, loops)
    for atomic in flow.instructions_of(blocks, ["atomic"]):
        atomic.detail.is_used = atomic.targets[0] in used
    computations = {found.targets[0]: found for found in flow.instructions_of(blocks, ["compute"])}
    for back_edge, body in loops.items():
        back_edge.detail = _describe_loop(builder, back_edge, [b for b in blocks if b in body], used)
        for branch in back_edge.detail.exits:
            branch.operands = (branch.operands[0], *_compared_values(branch.operands[0], computations))
        if back_edge.detail.may_spin:
            builder.features.add("spin")
    read_memories, changed_memories, deciding_atomic = flow.follow_memory(blocks)
    return Program(
        blocks,
        builder.zeros,
        dict(enumerate(builder.declared.values(), builder.array_argument_count)),
        read_memories,
        changed_memories,
        builder.finest_view,
        frozenset(builder.features),
        builder.origins,
        deciding_atomic,
        tuple(builder.sources),
    )


def _describe_loop(builder: Builder, back_edge: BasicBlock, body: list[BasicBlock], used: set[Any]) -> Loop:
    header = back_edge.successors[0]
    is_for_loop = header in builder.for_loop_headers
    location = header.location if is_for_loop else back_edge.location
    sites = [access.detail for access in flow.instructions_of(body, ACCESSES)]
    may_spin = not is_for_loop and any(site.kind == "atomic" and site.is_used for site in sites)
    reads_memory = any(site.reads for site in sites) or any(block.end == "call" for block in body)
    exits = [block for block in body if block.end == "branch" and not set(block.successors) <= set(body)]
    assigned = [target for copy in flow.instructions_of(body, ["copy"]) for target in copy.targets]
    state = tuple(register for register in dict.fromkeys(assigned) if register in used)
    return Loop(Site("step", location or builder.location), may_spin, reads_memory, tuple(exits), state)


def _compared_values(condition: Any, computations: dict[Any, Instruction]) -> tuple[Operand, ...]:
    """Return the two numbers that a condition compares, if any. The engine watches whether they get closer."""
    if condition not in computations:
        return ()
    _, _, operands, function = computations[condition]
    if function is np.logical_not:
        return _compared_values(operands[0], computations)
    if function is np.bool_:
        return operands[0], ZERO
    return operands if function in COMPARISONS else ()


def _blocks_from(entry: BasicBlock) -> list[BasicBlock]:
    return flow.reachable([entry], lambda block: block.successors)


def _local_successors(block: BasicBlock) -> list[BasicBlock]:
    """Return a block's successors, leaving out the entry of a recursive function that it calls."""
    return block.successors[:1] if block.end == "call" else block.successors


def _merge_blocks(entry: BasicBlock) -> None:
    """Merge two blocks where the first jumps to the second and nothing else does. Fewer blocks run faster."""
    blocks = _blocks_from(entry)
    predecessor_counts = Counter(successor for block in blocks for successor in block.successors)
    merged = set()
    for block in blocks[1:]:
        while block not in merged and block.end == "jump" and predecessor_counts[block.successors[0]] == 1:
            following = block.successors[0]
            vars(block).update(vars(following), instructions=block.instructions + following.instructions)
            merged.add(following)


def _find_loops(entry: BasicBlock) -> dict[BasicBlock, list[BasicBlock]]:
    """Return the blocks that jump back to each loop's header. They are found by a depth-first search."""
    function_entries = [block.successors[1] for block in _blocks_from(entry) if block.end == "call"]
    jumps_back, seen = defaultdict(list), set()
    for start in dict.fromkeys([entry, *reversed(function_entries)]):
        path = {start: iter(_local_successors(start))}  # Each block, with the successors still to be visited.
        while path:
            block = next(reversed(path))
            seen.add(block)
            successor = next(path[block], None)
            if successor is None:
                del path[block]
            elif successor in path:
                jumps_back[successor].append(block)
            elif successor not in seen:
                path[successor] = iter(_local_successors(successor))
    return jumps_back


def _add_loop_edges(entry: BasicBlock) -> list[BasicBlock]:
    """Send every jump to a loop's header through a new `enter` or `back_edge` block. Return the back edges."""
    blocks, back_edges = _blocks_from(entry), []
    for header, jumps_back in _find_loops(entry).items():
        back_edge = BasicBlock(end="back_edge", successors=[header], location=jumps_back[-1].location)
        enter = BasicBlock(end="enter", successors=[header], detail=back_edge)
        for block in blocks:
            edge = back_edge if block in jumps_back else enter
            block.successors = [edge if successor is header else successor for successor in block.successors]
        back_edges.append(back_edge)
    return back_edges


def _loop_bodies(entry: BasicBlock, back_edges: list[BasicBlock]) -> LoopBodies:
    """Find each loop's blocks by walking backwards from its back edge as far as its header."""
    predecessors: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
    for block in _blocks_from(entry):
        for successor in _local_successors(block):
            predecessors[successor].append(block)
    bodies = {}
    for back_edge in back_edges:
        up_to_header = predecessors.copy()
        up_to_header[back_edge.successors[0]] = []
        bodies[back_edge] = set(flow.reachable([back_edge], up_to_header.__getitem__))
    return bodies


def _in_running_order(entry: BasicBlock, loops: LoopBodies) -> list[BasicBlock]:
    blocks = _blocks_from(entry)
    order = TopologicalSorter({block: [entry] for block in blocks[1:]})
    for block in blocks:
        if block.end == "back_edge":
            continue
        for successor in _local_successors(block):
            loops_left = [edge for edge, body in loops.items() if block in body and successor not in body]
            order.add(successor, block, *loops_left)
    return list(order.static_order())
