"""From the threads that ran each basic block to the ways that they took through the source."""

import dis
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from explainer.base.locations import Location
from explainer.simulator.checks.lines import Line
from explainer.simulator.frontend.ir import BasicBlock, Program

PATH_MARKS = ("frame", "line", "leave", "resume")
# Bytecode that leaves nothing in numba's IR, as in `pass`, `break` and `while True`.
SILENT = (
    "NOP",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "POP_TOP",
    "POP_ITER",
    "END_FOR",
    "LOAD_FAST",
    "EXTENDED_ARG",
)
ENDS = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN", "RAISE")
WHOLE_EXPRESSIONS = ("CALL", "BINARY", "BUILD", "COMPARE", "STORE_SUBSCR")


class Source(NamedTuple):
    """A function's lines: those that can follow each, which are `silent`, and where each one's expression ends."""

    following: dict[int, set[int]]
    silent: set[int]
    ends: dict[int, int]

    def way(self, start: int, end: int, seen: tuple[int, ...] = ()) -> list[int]:
        """Return the lines from one to another, with any silent ones between them."""
        if end in self.following.get(start, ()):
            return [start, end]
        for line in sorted(self.following.get(start, set()) & self.silent - {*seen}):
            if rest := self.way(line, end, (*seen, line)):
                return [start, *rest]
        return [] if seen else [start, end]


@lru_cache(maxsize=256)
def source_of(code: CodeType) -> Source:
    """Return the ways through a function. As in coverage.py, minus its first line is the way in and out."""
    steps, lines = list(dis.get_instructions(code)), {}
    start = next(step.offset for step in steps if step.opname == "RESUME")
    line, loud, source = -code.co_firstlineno, set(), Source(defaultdict(set), set(), {})
    for step in steps:
        if step.offset > start and step.positions and step.positions.lineno:
            line = step.positions.lineno
            if step.opname.startswith(WHOLE_EXPRESSIONS):
                source.ends[line] = max(source.ends.get(line, 0), step.positions.end_lineno or 0)
        lines[step.offset] = line
        loud |= set() if step.opname.startswith(SILENT) else {line}
    for step, after in pairwise([*steps, steps[-1]]):
        targets = [] if step.opname.startswith(ENDS) else [after.offset]
        targets += [step.argval] if step.opcode in dis.hasjrel else []
        source.following[lines[step.offset]] |= {lines[each] for each in targets} - {lines[step.offset]}
    source.silent.update(source.following.keys() - loud)
    return source


class Paths:
    """`arcs` has, for each function, how many threads went from one line to another."""

    def __init__(self, program: Program, threads: Sequence[int], warps: Sequence[int]) -> None:
        self._program, self._threads = program, dict(zip(program.blocks, threads, strict=True))
        self._warps = dict(zip(program.blocks, warps, strict=True))
        self._marks = {
            block: [each for each in block.instructions if each.operation in PATH_MARKS]
            for block in program.blocks
        }
        self._marked = {each.detail[:3] for marks in self._marks.values() for each in marks}
        self._before: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        for block in filter(self._threads.get, program.blocks):
            for successor in block.successors:
                self._before[successor].append(block)
        self.arcs: dict[CodeType, Counter[tuple[int, int]]] = defaultdict(Counter)
        for block in filter(self._threads.get, program.blocks):
            sources = self._sources(block, self._threads[block], False)
            for operation, _, _, location in self._marks[block]:
                if operation in ("line", "leave"):
                    for line, count, has_turned in sources:
                        self._add(location, line, _end(operation, location), count, has_turned)
                sources = iter([(_end(operation, location), self._threads[block], False)])

    def _sources(self, block: BasicBlock, count: int, has_turned: bool) -> Iterator[tuple[int, int, bool]]:
        """Yield the lines that so many threads came to a block from, and whether by way of a loop's turn."""
        for before in self._before[block]:
            share = (
                count
                if len(self._before[block]) == 1
                else self._threads[before] * count // self._threads[block]
            )
            if marks := self._marks[before]:
                yield _end(marks[-1].operation, marks[-1].detail), share, has_turned
            elif not (has_turned and before.end == "back_edge"):
                yield from self._sources(before, share, has_turned or before.end == "back_edge")

    def _add(self, location: Location, start: int, end: int, count: int, has_turned: bool) -> None:
        code = self._program.source_of(location)
        if count and (start != end or has_turned):
            source = source_of(code)
            silent = {line for line in source.silent if (*location[:2], line) not in self._marked}
            for arc in pairwise(source._replace(silent=silent).way(start, end)):
                self.arcs[code][arc] += count

    def rows(self) -> Iterator[Line]:
        """Yield parts of rows, which add up to each line's runs and lanes."""
        for code in self._program.sources:
            source, place = source_of(code), (code.co_filename, code.co_name)
            yield from (Line(*place, line) for line in source.following if line > 0)
            for (start, end), count in self.arcs[code].items():
                if end > 0 and not end < start <= source.ends.get(end, 0):  # That only finishes the line.
                    yield Line(*place, end, count)
        busiest: dict[
            Location, BasicBlock
        ] = {}  # A line may lie in several blocks, and this one stands for it.
        for block in sorted(self._marks, key=self._threads.__getitem__):
            busiest |= {each.detail: block for each in self._marks[block] if each.operation == "line"}
        for location, block in busiest.items():
            yield Line(*location[:3], lanes=self._threads[block], warps=self._warps[block])


def _end(operation: str, location: Location) -> int:
    return -location.line if operation in ("frame", "leave") else location.line
