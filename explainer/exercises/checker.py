"""Try a function on an exercise's cases, smallest first, and explain the first that fails."""

import dis
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import counted
from explainer.exercises.advice import advice, divides_without_rounding, uncalled_barrier
from explainer.exercises.answers import UNWRITTEN, brief, first_difference, has_a_float, plain, size
from explainer.exercises.attempts import THROUGH_SHARED, Attempt, try_kernel, try_python
from explainer.exercises.exercise import Case, Exercise
from explainer.exercises.limits import capped_output
from explainer.exercises.tolerance import tolerances
from explainer.simulator import Launch, watched

# A mistake is named only if it gives the student's own answer in each of this many failures.
FAILURES_TO_DIAGNOSE = 8
Failure = tuple[list[Finding], Launch | None]
IDLE_INSTRUCTIONS = ("RESUME", "NOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST", "POP_TOP", "STORE_FAST")


@dataclass(frozen=True)
class WrongAnswer(Finding):
    """The smallest case that a function gets wrong."""

    case: Case
    expected: Any
    found: Any
    bits: int = field(default=64, repr=False)


@dataclass(frozen=True, repr=False)
class ExerciseReport(Report):
    """A Report that does not call an exercise failed before it has been tried."""

    launch: Launch | None = field(default=None, compare=False)
    """Of the case that a kernel fails, or else of one that it passes, for `viz.explore_kernel`."""

    def _verdict(self) -> str:
        kinds = [each.kind for each in self.findings if each.kind not in ("next", "likely-mistake")]
        if kinds == ["unfinished"]:
            return "not done yet"
        return f"FAILED, {counted(len(kinds), 'finding')}" if kinds else super()._verdict()


def grade(exercise: Exercise, function: Callable[..., Any], seed: int) -> Report:
    """Return the report for one attempt."""
    made = exercise.cases(np.random.default_rng(seed)) if callable(exercise.cases) else exercise.cases
    cases = sorted((case if isinstance(case, tuple) else (case,) for case in made), key=size)
    if not cases:
        raise InputError(f"exercise {exercise.name} has no cases, so there is nothing to check")
    title = f"Exercise {exercise.name}"
    hint = f"exercises.hint({exercise.name!r}) gives a hint"
    unfinished = ExerciseReport(
        title, (Finding("unfinished", f"write the function and run this cell again; {hint}"),)
    )
    if _is_empty(function):
        return unfinished
    not_checked: dict[str, None] = {}
    try:
        # The simulated runtime is switched on once, since that takes longer than most cases do.
        with capped_output(), nullcontext() if exercise.launch else watched():
            failures = list(
                islice(_failures(exercise, function, cases, seed, not_checked), FAILURES_TO_DIAGNOSE)
            )
    except NotImplementedError:
        return unfinished
    if not failures:
        how = ", each on the simulator in two orders" if exercise.launch else ""
        is_plain = exercise.launch and not hasattr(function, "py_func")
        reminder = (
            ("a launch by kernel[blocks, threads], which needs @cuda.jit above the def",) if is_plain else ()
        )
        with redirect_stdout(None):
            launch = exercise.launch and try_kernel(exercise, function, cases[len(cases) // 2], None).launch
        return ExerciseReport(
            title, (), (counted(len(cases), "case") + how,), (*reminder, *not_checked), launch
        )
    (findings, launch), causes = failures[0], [*_unwritten_helpers(function), *_diagnose(exercise, failures)]
    if slip := uncalled_barrier(function):
        causes = [Finding("likely-mistake", slip)]
    if not causes and (step := advice(findings[0], launch)):
        causes = [Finding("next", step + (f"; {hint}" if exercise.hints else ""))]
    return ExerciseReport(title, (*findings, *causes), launch=launch)


def _failures(
    exercise: Exercise,
    function: Callable[..., Any],
    cases: list[Case],
    seed: int,
    not_checked: dict[str, None],
) -> Iterator[Failure]:
    """Yield each case's failure, and add to `not_checked` what the simulator could not check or was told not to."""
    answers = [plain(exercise.oracle(*deepcopy(case))) for case in cases]
    allows_floats = bool(exercise.launch) or has_a_float(answers) or not divides_without_rounding(function)
    uses_shared = False
    for case, expected in zip(cases, answers, strict=True):
        for order in (None, seed) if exercise.launch else (None,):
            attempt = (
                try_kernel(exercise, function, case, order)
                if exercise.launch
                else try_python(exercise, function, case)
            )
            uses_shared |= attempt.uses_shared
            not_checked |= dict.fromkeys(attempt.not_checked)
            if not attempt.faults and (fault := _fault(exercise, case, expected, attempt, allows_floats)):
                wrong = WrongAnswer(
                    "wrong-answer", attempt.said(fault), case, expected, attempt.found, attempt.bits
                )
                yield [wrong], attempt.launch
                break
            if findings := attempt.faults or attempt.excess[:1]:
                first, *rest = findings
                yield [Finding(first.kind, attempt.said(first.message)), *rest], attempt.launch
                if first.kind in ("step-limit", "kernel-error"):
                    return
                break
    if exercise.needs_shared and not uses_shared:
        yield [Finding("no-shared-memory", f"it never reads shared memory; {THROUGH_SHARED}")], None


def _fault(
    exercise: Exercise, case: Case, expected: Any, attempt: Attempt, allows_floats: bool
) -> str | None:
    """Return what is wrong with an answer, if anything."""
    found = attempt.found
    difference = first_difference(expected, found, {})
    if difference and has_a_float(expected) and not exercise.accept:
        difference = first_difference(
            expected, found, tolerances(exercise, exercise.oracle, case, attempt.bits)
        )
    if exercise.accept and not exercise.accept(found, *case):
        return f"expected for example {brief(expected)}, found {brief(found)}" + _if_none(found)
    if exercise.accept or not difference:
        is_float = has_a_float(found) and not allows_floats and not exercise.accept
        return (
            f"expected whole numbers, found {brief(found)}; / gives a float, and // does not"
            if is_float
            else None
        )
    index, right, wrong = difference
    if attempt.outputs and (len(attempt.outputs) == 1 or index):
        name, index = (
            (attempt.outputs[0], index)
            if len(attempt.outputs) == 1
            else (attempt.outputs[index[0]], index[1:])
        )
        element = name + (f"[{', '.join(map(str, index))}]" if index else "")
        return f"{element} should be {brief(right)}, and " + (
            "was never written" if wrong is UNWRITTEN else f"is {brief(wrong)}"
        )
    place = (
        f"; at {list(index)}, {brief(wrong)} should be {brief(right)}"
        if bool(index) and size(expected)[0] > 4
        else ""
    )
    return f"expected {brief(expected)}, found {brief(found)}{place}" + _if_none(found)


def _if_none(found: Any) -> str:
    return "; is a return missing?" if found is None else ""


def _diagnose(exercise: Exercise, failures: list[Failure]) -> Iterator[Finding]:
    wrong = [finding for found, _ in failures for finding in found if isinstance(finding, WrongAnswer)]
    for explanation, mistaken in exercise.mistakes.items():
        if wrong and all(_gives(exercise, mistaken, answer) for answer in wrong):
            yield Finding("likely-mistake", explanation)
            return


def _gives(exercise: Exercise, mistaken: Callable[..., Any], answer: WrongAnswer) -> bool:
    try:
        allowed = tolerances(exercise, mistaken, answer.case, answer.bits)
        return not first_difference(plain(mistaken(*deepcopy(answer.case))), answer.found, allowed)
    except Exception:  # A wrong function may well fail on an edge case.
        return False


def _unwritten_helpers(function: Any) -> Iterator[Finding]:
    function = getattr(function, "py_func", function)
    for name in function.__code__.co_names if hasattr(function, "__code__") else ():
        if _is_empty(function.__globals__.get(name)):
            yield Finding("likely-mistake", f"it calls {name}, which is not written yet. Do that one first")


def _is_empty(function: Any) -> bool:
    """Return whether a function's body is only `...`, `pass` or a docstring."""
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    return code is not None and all(
        step.opname in IDLE_INSTRUCTIONS and ("CONST" not in step.opname or step.argval in (None, ...))
        for step in dis.get_instructions(code)
    )
