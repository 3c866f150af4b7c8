"""Advise a student whose function failed: name the likely mistake, or else suggest the next step."""

import re
from copy import deepcopy
from typing import Any

from explainer.base.report import Finding
from explainer.exercises.answers import WrongAnswer, first_difference, to_python
from explainer.exercises.exercise import Exercise
from explainer.exercises.inspection import empty_helpers, uncalled_barrier_line
from explainer.exercises.tolerance import tolerances
from explainer.simulator import Launch, SourceFinding

NEXT_STEPS = {
    "wrong-answer": "work through this case by hand, and compare",
    "error": "fix that line, using only what the lesson has shown",
    "out-of-bounds": "work out this thread's index by hand: either it is wrong, or the thread should skip the line",
    "uninitialized-read": "give it a value first, with a barrier after that if another thread reads it",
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


def next_step(finding: Finding, launch: Launch | None) -> str:
    """Return what to do about a finding, or an empty string. A divergent barrier comes first: it causes races."""
    if launch is not None:
        first_of_kind = {other.kind: other for other in reversed(launch.findings)}
        if barrier := first_of_kind.get("divergent-barrier"):
            return _for_divergent_barrier(barrier, launch)
        race = first_of_kind.get("race") or first_of_kind.get("same-value-race")
        if race and finding.kind != "out-of-bounds":
            return _for_race(race, launch)
    if isinstance(finding, WrongAnswer) and finding.is_unwritten:
        return "work out which thread should write that element, and check that thread's guard and its index"
    return NEXT_STEPS.get(finding.kind, "")


def _for_divergent_barrier(barrier: SourceFinding, launch: Launch) -> str:
    kernel, *calls = barrier.stack
    rule = "every thread of the block must reach a barrier"
    if calls:
        rule = f"{calls[0].function} contains barriers, so every thread of the block must call it"
    for row in launch.lines:
        ran_earlier = row.function == kernel.function and row.runs and row.line < kernel.line
        if ran_earlier and re.search(r"\breturn\b", row.source.partition("#")[0]):
            return (
                f"{rule}. In place of the return on line {row.line}, put an `if` around each load and store"
            )
    return (
        f"{rule}. Take line {kernel.line} out of any `if`, and out of any loop that some threads leave early"
    )


def _for_race(race: SourceFinding, launch: Launch) -> str:
    later, earlier = race.labels[:2]
    # Find the outermost function in which the two accesses come from different lines.
    lines = [(one.line, other.line) for one, other in zip(earlier.stack, later.stack, strict=False)]
    first, second = next((pair for pair in lines if pair[0] != pair[1]), lines[-1])
    is_update = later.line == earlier.line and "read" in (later.kind, earlier.kind)
    if is_update and (race.is_collision or race.scope == "grid"):
        return (
            f"line {second} reads an element and then writes it, and no barrier can help. Use cuda.atomic.add"
        )
    if race.scope == "grid":
        advice = "a barrier cannot synchronise two blocks, so give each block its own elements"
        if later.thread == earlier.thread:
            advice += ". cuda.threadIdx.x repeats in each block, and cuda.grid(1) does not"
        return advice
    if race.kind == "same-value-race":
        return (
            f"several threads do the same work on line {second}. If it is in a loop, share the iterations with "
            "`range(cuda.threadIdx.x, count, cuda.blockDim.x)`. If it is one value, let one thread write it, "
            "with `if cuda.threadIdx.x == 0:`"
        )
    if race.is_collision:
        return f"several threads write one element on line {second}. Give each its own, or let only one write"
    for row in launch.lines:
        if not row.runs and "syncthreads(" in row.source:
            return (
                f"the barrier on line {row.line} never ran in this case. Put it where every thread reaches it"
            )
    if first > second:
        problem = f"line {second} races with line {first} of the previous iteration"
        return f"{problem}. End the loop's body with cuda.syncthreads()"
    if first == second:
        return f"split line {first}: read into a variable, call cuda.syncthreads(), and then write"
    return f"put cuda.syncthreads() between lines {first} and {second}, where every thread reaches it"
