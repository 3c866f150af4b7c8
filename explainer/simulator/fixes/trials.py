"""Run an edited kernel on a launch's saved arguments, and describe what is still wrong with it."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import FunctionType

from explainer.simulator.checks.collector import Collector, Entry
from explainer.simulator.engine.events import Indices, Plugin
from explainer.simulator.fixes.compiling import compile_source, copy_kernel
from explainer.simulator.fixes.dependence import Dependence
from explainer.simulator.fixes.edits import Problem, Step
from explainer.simulator.fixes.source import Source
from explainer.simulator.fixes.usage import Usage

Rerun = Callable[[FunctionType, Sequence[Plugin]], Collector | None]
"""Runs a kernel under the checks and some more plugins. Returns None if it does not compile or does not finish."""

# A finding of one kind often causes findings of the later kinds, so they are worked on in this order.
KINDS_IN_ORDER = ("divergent-barrier", "out-of-bounds", "race", "uninitialized-read")


class OutOfTime(Exception):
    """The search has used up its time."""


class Deadline(Plugin):
    """Stops a trial once this thread has used some seconds of processor time, which a busy machine does not shorten."""

    def __init__(self, seconds: float) -> None:
        self.start_time, self.seconds = time.thread_time(), seconds

    @property
    def elapsed(self) -> float:
        return time.thread_time() - self.start_time

    def step(self, number: int, active: Indices) -> None:
        if self.elapsed > self.seconds:
            raise OutOfTime


class Trial:
    """One run of a kernel whose functions have the given sources."""

    def __init__(
        self, kernel: FunctionType, sources: Mapping[FunctionType, Source], rerun: Rerun, deadline: Deadline
    ) -> None:
        self.sources, self.usage = sources, Usage()
        codes = {function: compile_source(source) for function, source in sources.items()}
        self._source_of_file = {code.co_filename: sources[function] for function, code in codes.items()}
        self.kernel = copy_kernel(kernel, codes)[kernel]
        self._collector = rerun(self.kernel, [self.usage, deadline])
        self.has_finished = self._collector is not None
        self.entries = self._collector.entries() if self._collector else []

    @cached_property
    def badness(self) -> tuple[int, ...]:
        """For each kind in order, the number of findings and of their occurrences. Less is better."""
        badness: list[int] = []
        for kind in (*KINDS_IN_ORDER, None):
            counts = [entry.count for entry in self.entries if _known_kind(entry) == kind]
            badness += [len(counts), sum(counts)]
        return tuple(badness)

    def problems(self) -> list[Problem]:
        """Return the findings of the kind that should be worked on first."""
        for kind in KINDS_IN_ORDER:
            if entries := [entry for entry in self.entries if _known_kind(entry) == kind]:
                return [problem for entry in entries if (problem := self._problem(kind, entry))]
        return []

    def _problem(self, kind: str, entry: Entry) -> Problem | None:
        assert self._collector
        analyses: dict[tuple[Source, Dependence | None], Dependence] = {}
        stacks = []
        for participant in entry.participants:
            stack, code = [], None
            for location in participant.site.location.stack():
                if (source := self._source_of_file.get(location.file)) is None:
                    break
                if (source, code) not in analyses:
                    analyses[source, code] = Dependence(source, code)
                code = analyses[source, code]
                stack.append(Step(code, source.statement_at(location.line)))
            stacks.append(stack)
        if not all(stack and stack[-1].statement is not stack[-1].code.source.node for stack in stacks):
            return None
        event = entry.participants[0].event
        spans_blocks, is_shared = entry.scope == "grid", event.space == "shared"
        return Problem(
            kind, event.array or "", stacks, spans_blocks, is_shared, self._collector.grid, self.usage
        )


def _known_kind(entry: Entry) -> str | None:
    kind = "race" if entry.kind == "same-value-race" else entry.kind
    return kind if kind in KINDS_IN_ORDER else None
