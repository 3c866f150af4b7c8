"""Search for edits after which a launch has no findings.

Each round proposes a few edits for the first finding, and runs them all. If some leave no finding, the one that
executes the fewest barriers wins. Otherwise the search goes on from those that made progress, since a kernel may lack
several barriers. A fix that leaves any finding is never suggested, because the launch would still be wrong.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import NamedTuple

from explainer.simulator.diffs import Fix, FunctionChange, Suggestion
from explainer.simulator.fixes import atomics, barriers, guards
from explainer.simulator.fixes.compiling import copy_kernel, is_up_to_date
from explainer.simulator.fixes.edits import Edit
from explainer.simulator.fixes.source import CannotEdit, Source
from explainer.simulator.fixes.trials import KINDS_IN_ORDER, Deadline, OutOfTime, Rerun, Trial
from explainer.simulator.frontend import functions

PROPOSERS = {
    "divergent-barrier": [barriers.for_divergent_barrier],
    "out-of-bounds": [guards.for_out_of_bounds],
    "race": [atomics.for_race, barriers.for_race],
    "uninitialized-read": [guards.for_uninitialised_read],
}
# A small launch gets this many seconds. A larger one gets time for several trials, up to the longest wait.
SECONDS, TRIALS_OF_A_LARGE_LAUNCH, MOST_SECONDS = 2.0, 8, 8.0
# A fix of more edits than this is a rewrite, and would not help anybody to understand their mistake.
MOST_EDITS = 6
# Of the edits that make progress in one round, only the best few are taken further.
BRANCHES = 2
TOO_SLOW = "There was not enough time to test every fix. A smaller launch may get one."


class Candidate(NamedTuple):
    """A trial, and the edits that led to it."""

    trial: Trial
    edits: tuple[Edit, ...] = ()


def can_fix(kind: str) -> bool:
    """Return whether any edit is aimed at a kind of finding."""
    return kind in (*KINDS_IN_ORDER, "same-value-race")


class Search:
    """The search for one launch. It must be made at the time of the launch, and may be run at any time after it."""

    def __init__(self, kernel: FunctionType, rerun: Rerun) -> None:
        copies = copy_kernel(kernel, {})  # This freezes the kernel's globals.
        self._kernel, self._functions, self._rerun = copies[kernel], list(copies.values()), rerun

    def __call__(self) -> Suggestion:
        try:
            return self._search()
        except OutOfTime:
            return Suggestion(note=TOO_SLOW)
        except Exception as error:  # A fault in the search must never hide the finding itself.
            return Suggestion(note=f"The search for a fix failed with an internal error: {error!r}.")

    def _search(self) -> Suggestion:
        sources = {}
        for function in self._functions:
            with suppress(CannotEdit):
                if is_up_to_date(source := Source.of(function)):
                    sources[function] = source
        if self._kernel not in sources:
            return Suggestion()
        self._deadline = Deadline(MOST_SECONDS / 2)
        first = Trial(self._kernel, sources, self._rerun, self._deadline)
        wanted = max(SECONDS, TRIALS_OF_A_LARGE_LAUNCH * self._deadline.elapsed)
        self._deadline.seconds = min(wanted, MOST_SECONDS)
        found = self._continue_from(Candidate(first))
        return Suggestion(found and _as_fix(first, found))

    def _continue_from(self, start: Candidate) -> Candidate | None:
        if len(start.edits) == MOST_EDITS:
            return None
        clean, improved = [], []
        try:
            for candidate in self._candidates(start):
                if candidate.trial.entries and candidate.trial.badness < start.trial.badness:
                    improved.append(candidate)
                elif not candidate.trial.entries and _is_sound(candidate):
                    clean.append(candidate)
        except OutOfTime:
            if not clean:
                raise
        if clean:
            return min(clean, key=lambda candidate: candidate.trial.usage.barriers)
        improved.sort(key=lambda candidate: (candidate.trial.badness, candidate.trial.usage.barriers))
        return next(filter(None, map(self._continue_from, islice(improved, BRANCHES))), None)

    def _candidates(self, start: Candidate) -> Iterator[Candidate]:
        """Run the edits for the first finding that has any."""
        for problem in start.trial.problems():
            edits: dict[tuple[str, ...], Edit] = {}
            with suppress(CannotEdit):
                for propose in PROPOSERS[problem.kind]:
                    for edit in propose(problem):
                        edits.setdefault(edit.source.lines, edit)
            has_improved = False
            for edit in edits.values():
                sources = {**start.trial.sources, edit.source.function: edit.source}
                with suppress(SyntaxError):  # For example, a line had two statements.
                    trial = Trial(self._kernel, sources, self._rerun, self._deadline)
                    if trial.has_finished:
                        has_improved |= trial.badness < start.trial.badness
                        yield Candidate(trial, (*start.edits, edit))
            # A guard on the longer of two arrays may not help, where one on the shorter array would.
            if has_improved or (edits and problem.kind != "out-of-bounds"):
                return


def _is_sound(candidate: Candidate) -> bool:
    return all(edit.is_sound(candidate.trial.usage) for edit in candidate.edits)


def _as_fix(first: Trial, found: Candidate) -> Fix:
    changes = [
        FunctionChange(functions.first_line(function), source.lines, found.trial.sources[function].lines)
        for function, source in first.sources.items()
        if source is not found.trial.sources[function]
    ]
    counts = Counter(edit.description for edit in found.edits)
    steps = [step if count == 1 else f"{step} (in {count} places)" for step, count in counts.items()]
    sentences = [steps[0], *(f"Also {step}" for step in steps[1:])]
    return Fix(". ".join(sentences), tuple(changes), found.trial.kernel, len(first.entries))
