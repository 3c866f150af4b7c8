"""Works out which source lines ran, and in what order, from the number of threads that ran each basic block.

`launch.lines` and coverage.py need this, and it is much faster than following every line as the kernel runs. As in
coverage.py, an *arc* goes from one line to the next, and minus a function's first line stands for its entry and exit.
"""

import dis
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from explainer.simulator.checks.lines import Line
from explainer.simulator.frontend.ir import BasicBlock, Instruction, Program

PATH_MARKS = ("frame", "line", "leave", "resume")
JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD")
# Bytecode that leaves nothing in numba's IR. A line with only these is *silent*: `pass`, `break` or `while True`.
SILENT_OPCODES = (*JUMPS, "NOP", "POP_TOP", "POP_ITER", "END_FOR", "LOAD_FAST", "EXTENDED_ARG")
NO_FALL_THROUGH = (*JUMPS, "RETURN", "RAISE")
EXPRESSION_OPCODES = ("CALL", "BINARY", "BUILD", "COMPARE", "STORE_SUBSCR")


class LineGraph(NamedTuple):
    """The control flow between the lines of one function."""

    successors: dict[int, set[int]]
    silent: set[int]
    expression_ends: dict[int, int]  # The last line of the expression that starts on each line.

    def path(self, start: int, end: int, visited: tuple[int, ...] = ()) -> list[int]:
        """Return the lines from `start` to `end`, including any silent lines that must have run between them."""
        successors = self.successors.get(start, set())
        if end in successors:
            return [start, end]
        for line in sorted((successors & self.silent).difference(visited)):
            if rest := self.path(line, end, (*visited, line)):
                return [start, *rest]
        return [] if visited else [start, end]


@lru_cache(maxsize=256)
def line_graph(code: CodeType) -> LineGraph:
    """Return the line graph of a function, from its bytecode."""
    bytecode = list(dis.get_instructions(code))
    body_start = next(instruction.offset for instruction in bytecode if instruction.opname == "RESUME")
    line, line_at, ends = -code.co_firstlineno, {}, dict[int, int]()
    for instruction in bytecode:
        if instruction.offset > body_start and instruction.positions and instruction.positions.lineno:
            line = instruction.positions.lineno
            if instruction.opname.startswith(EXPRESSION_OPCODES):
                ends[line] = max(ends.get(line, 0), instruction.positions.end_lineno or 0)
        line_at[instruction.offset] = line
    graph = LineGraph({line: set() for line in line_at.values()}, set(line_at.values()), ends)
    for instruction, following in pairwise([*bytecode, bytecode[-1]]):
        line = line_at[instruction.offset]
        if not instruction.opname.startswith(SILENT_OPCODES):
            graph.silent.discard(line)
        if not instruction.opname.startswith(NO_FALL_THROUGH):
            graph.successors[line].add(line_at[following.offset])
        if instruction.opcode in dis.hasjrel:
            graph.successors[line].add(line_at[instruction.argval])
        graph.successors[line].discard(line)
    return graph


class Paths:
    """The paths of one launch. For each function, `arcs` counts the threads that went from one line to another."""

    def __init__(self, program: Program, threads: Sequence[int], warps: Sequence[int]) -> None:
        self._program = program
        self._threads = dict(zip(program.blocks, threads, strict=True))
        self._warps = dict(zip(program.blocks, warps, strict=True))
        self._marks = {
            block: [mark for mark in block.instructions if mark.operation in PATH_MARKS]
            for block in program.blocks
        }
        self._marked_lines = {mark.detail[:3] for marks in self._marks.values() for mark in marks}
        executed = [block for block in program.blocks if self._threads[block]]
        self._predecessors: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        for block in executed:
            for successor in block.successors:
                self._predecessors[successor].append(block)
        self.arcs: dict[CodeType, Counter[tuple[int, int]]] = defaultdict(Counter)
        for block in executed:
            previous_lines = list(self._trace_back(block, self._threads[block], False))
            for mark in self._marks[block]:
                if mark.operation in ("line", "leave"):
                    for line, count, has_looped in previous_lines:
                        if count and (line != _arc_line(mark) or has_looped):
                            self._add_arcs(line, mark, count)
                previous_lines = [(_arc_line(mark), self._threads[block], False)]

    def _trace_back(self, block: BasicBlock, count: int, has_looped: bool) -> Iterator[tuple[int, int, bool]]:
        """Trace `count` threads back from a basic block. Yield a line, its share, and whether a loop repeated."""
        predecessors = self._predecessors[block]
        for before in predecessors:
            share = count if len(predecessors) == 1 else count * self._threads[before] // self._threads[block]
            if marks := self._marks[before]:
                yield _arc_line(marks[-1]), share, has_looped
            elif not (has_looped and before.end == "back_edge"):
                yield from self._trace_back(before, share, has_looped or before.end == "back_edge")

    def _add_arcs(self, start: int, mark: Instruction, count: int) -> None:
        location = mark.detail
        code = self._program.source_of(location)
        graph = line_graph(code)
        unmarked = {line for line in graph.silent if (*location[:2], line) not in self._marked_lines}
        for arc in pairwise(graph._replace(silent=unmarked).path(start, _arc_line(mark))):
            self.arcs[code][arc] += count

    def line_parts(self) -> Iterator[Line]:
        """Yield partial rows for `Lines`, which add up to each line's runs, lanes and warps."""
        for code in self._program.sources:
            graph, file, function = line_graph(code), code.co_filename, code.co_name
            yield from (Line(file, function, line) for line in graph.successors if line > 0)
            for (start, end), count in self.arcs[code].items():
                finishes_expression = end < start <= graph.expression_ends.get(end, 0)
                if end > 0 and not finishes_expression:
                    yield Line(file, function, end, runs=count)
        busiest = {}  # A line may be spread over several basic blocks. Its lanes are those of the busiest.
        for block in sorted(self._marks, key=self._threads.__getitem__):
            busiest.update({mark.detail: block for mark in self._marks[block] if mark.operation == "line"})
        for (file, function, line, _), block in busiest.items():
            yield Line(file, function, line, lanes=self._threads[block], warps=self._warps[block])


def _arc_line(mark: Instruction) -> int:
    line: int = mark.detail.line
    return -line if mark.operation in ("frame", "leave") else line
