"""Advise a student whose function failed: name the likely mistake, or else suggest the next step."""

from copy import deepcopy
from typing import Any

from explainer.base.report import Finding
from explainer.exercises.answers import WrongAnswer, first_difference, to_python
from explainer.exercises.budgets import OverTotal
from explainer.exercises.exercise import Exercise
from explainer.exercises.inspection import empty_helpers, uncalled_barrier_line
from explainer.exercises.tolerance import tolerances

NEXT_STEPS = {
    "wrong-answer": "work through this case by hand, and compare",
    "error": "fix that line, using only what the lesson has shown",
    "out-of-bounds": "work out by hand how this thread came to that index",
    "uninitialized-read": "work out which thread should write that element, and whether it does so first",
    "over-budget": "share the work among the threads, and halve the range at each step of a search or a sum",
}


def likely_mistakes(exercise: Exercise, function: Any, findings: list[Finding]) -> list[Finding]:
    """Return the likely causes of a function's failures, given one finding from each failing case."""
    if line := uncalled_barrier_line(function):
        cause = f"cuda.syncthreads on line {line} does nothing without its brackets: add ()"
        return [Finding("likely-mistake", cause)]
    causes = [f"it calls {name}, which is not written yet. Start there" for name in empty_helpers(function)]
    answers = [finding for finding in findings if isinstance(finding, WrongAnswer)]
    for explanation, mistake in exercise.mistakes.items():
        if answers and all(_reproduces(exercise, mistake, answer) for answer in answers):
            causes.append(explanation)
            break
    return [Finding("likely-mistake", cause) for cause in causes]


def _reproduces(exercise: Exercise, mistake: Any, answer: WrongAnswer) -> bool:
    try:
        allowed = tolerances(exercise, mistake, answer.case, answer.bits)
        return not first_difference(to_python(mistake(*deepcopy(answer.case))), answer.found, allowed)
    except Exception:  # A function that is wrong on purpose may well raise on an edge case.
        return False


def next_step(finding: Finding) -> str:
    """Return how to look into a finding, or an empty string. It never guesses at a change to the code."""
    if isinstance(finding, WrongAnswer) and finding.is_unwritten:
        return "work out by hand which thread should write that element, and what it does in this case"
    if isinstance(finding, OverTotal):
        return finding.total.next_step
    return NEXT_STEPS.get(finding.kind, "")
