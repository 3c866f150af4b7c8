"""Run a function on an exercise's cases, smallest first, and report the first one that fails."""

import io
from contextlib import redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import Table, counted
from explainer.exercises.advice import likely_mistakes, next_step
from explainer.exercises.answers import (
    UNWRITTEN,
    WrongAnswer,
    case_size,
    first_difference,
    has_a_float,
    short_repr,
    to_python,
)
from explainer.exercises.attempts import USE_SHARED, CaseResult, run_function, run_kernel
from explainer.exercises.budgets import OverTotal, Total, describe_cost, relevant_advice
from explainer.exercises.exercise import Case, Exercise
from explainer.exercises.fixes import fix_that_passes, with_suggestion
from explainer.exercises.inspection import divides_without_rounding, is_empty
from explainer.exercises.limits import capped_output
from explainer.exercises.tolerance import tolerances
from explainer.simulator import AdviceList, Launch, SourceFinding, announce, watched
from explainer.simulator.diffs import LazySuggestion
from explainer.simulator.labels import format_element

# A likely mistake is named only if it reproduces the student's answer in each of this many failing cases.
MAX_FAILURES = 8
NEEDS_DECORATOR = "a launch by kernel[blocks, threads], which needs @cuda.jit above the def"


@dataclass(frozen=True, repr=False)
class ExerciseReport(Report):
    """A report that does not call an unfinished exercise failed, and does not count advice as findings."""

    launch: Launch | None = field(default=None, compare=False)
    """For `viz.explore_kernel`: the launch of the case that failed, or else of one that passed."""
    suggestion: LazySuggestion = field(default_factory=LazySuggestion, compare=False)
    """The search for a fix that passes the exercise. It is here even if the findings keep it back for a hint."""
    advice: AdviceList = field(default_factory=AdviceList, compare=False)
    """For a kernel that is over its budget of sectors, bank conflicts or atomics: the lines to change."""
    notes: tuple[str, ...] = ()
    """What a passing kernel cost, or which case the advice is from."""

    def __repr__(self) -> str:
        text = super().__repr__()
        return f"{text}\n\n{self.advice!r}" if self.advice else text

    def _repr_html_(self) -> str:
        html = super()._repr_html_()
        return html + self.advice._repr_html_() if self.advice else html

    def _table(self) -> Table:
        table = super()._table()
        return replace(table, notes=[*table.notes, *self.notes])

    def _verdict(self) -> str:
        kinds = [finding.kind for finding in self.findings if finding.kind not in ("next", "likely-mistake")]
        if kinds == ["unfinished"]:
            return "not done yet"
        return f"FAILED, {counted(len(kinds), 'finding')}" if kinds else super()._verdict()


class _Results(NamedTuple):
    """The first few cases that failed, what the simulator did not check, and the last case that was run."""

    failures: list[CaseResult]
    not_checked: list[str]
    example: Launch | None
    """The middle case's launch."""
    last: CaseResult


def grade(exercise: Exercise, function: Any, seed: int) -> ExerciseReport:
    """Return the report on a student's function, with advice if it fails."""
    given = exercise.cases(np.random.default_rng(seed)) if callable(exercise.cases) else exercise.cases
    cases = sorted((case if isinstance(case, tuple) else (case,) for case in given), key=case_size)
    if not cases:
        raise InputError(f"exercise {exercise.name} has no cases, so there is nothing to check")
    title, hint = f"Exercise {exercise.name}", f"exercises.hint({exercise.name!r}) gives a hint"
    unfinished = Finding("unfinished", f"write the function and run this cell again; {hint}")
    if is_empty(function):
        return ExerciseReport(title, (unfinished,))
    try:
        # The simulated runtime is switched on only once, because that takes longer than most cases do.
        with capped_output(), watched():
            failures, not_checked, example, last = _run_cases(exercise, function, cases, seed)
    except NotImplementedError:
        return ExerciseReport(title, (unfinished,))
    if not failures:
        checked = counted(len(cases), "case")
        notes: tuple[str, ...] = ()
        if exercise.launch:
            checked += ", each on the simulator in two orders"
            if not hasattr(function, "py_func"):
                not_checked.insert(0, NEEDS_DECORATOR)
        if last.launch is not None:
            cost = describe_cost(exercise, cases[-1], last.launch)
            notes = f"Cost (a model): {cost}", f"That is for the largest case, {last.call}"
        if example is not None:
            announce(example)
        return ExerciseReport(title, (), (checked,), tuple(dict.fromkeys(not_checked)), example, notes=notes)
    suggestion = LazySuggestion()
    if exercise.launch:  # A host function cannot be run with an edited kernel, so it gets no fix.
        suggestion = fix_that_passes(failures, partial(_passes, exercise, cases, seed))
    first = with_suggestion(failures[0], LazySuggestion() if exercise.fix_as_hint else suggestion)
    advice = likely_mistakes(exercise, function, [failure.errors[0] for failure in failures])
    steps = [next_step(first.errors[0]), hint if exercise.hint_count else ""]
    if not advice and any(steps):
        advice = [Finding("next", "; ".join(filter(None, steps)))]
    speed_advice, notes = _advice_on_budget(exercise, function, failures, cases[-1], seed)
    if first.launch is not None:
        announce(first.launch)
    findings = (*_findings_with_case(first), *advice)
    return ExerciseReport(
        title, findings, launch=first.launch, suggestion=suggestion, advice=speed_advice, notes=notes
    )


def _advice_on_budget(
    exercise: Exercise, kernel: Any, failures: list[CaseResult], largest: Case, seed: int
) -> tuple[AdviceList, tuple[str, ...]]:
    """Return the advice for a kernel whose first failure is a total over its budget, and a note on its case."""
    finding = failures[0].errors[0]
    if not isinstance(finding, OverTotal):
        return AdviceList(), ()
    # The student has already seen what the kernel prints, and `%explore` must not open these launches.
    with redirect_stdout(io.StringIO()), watched():
        if len(failures) == MAX_FAILURES:  # The check ended early, and all of these may be too small.
            with suppress(NotImplementedError):
                failures = failures + _run_cases(exercise, kernel, [largest], seed).failures
        over_budget = [
            (failure.call, failure.launch)
            for failure in failures
            if failure.launch is not None and _is_only_too_expensive(failure, finding.total)
        ]
        position, advice = relevant_advice(finding.total, [launch for _, launch in over_budget])
    if position == 0:
        return AdviceList(advice), ()
    call, _ = over_budget[position]
    return AdviceList(advice), (f"The advice is from a larger case that is also over the budget, {call}",)


def _is_only_too_expensive(failure: CaseResult, total: Total) -> bool:
    """Return whether a case has the right answer, and is over the budget for this total."""
    is_over = any(isinstance(rule, OverTotal) and rule.total == total for rule in failure.broken_rules)
    return is_over and failure.errors[0] in failure.broken_rules


def _passes(exercise: Exercise, cases: list[Case], seed: int, kernel: Any) -> bool:
    try:
        failures = _run_cases(exercise, kernel, cases, seed, max_failures=1).failures
    except NotImplementedError:
        return False
    return not failures


def _run_cases(
    exercise: Exercise, function: Any, cases: list[Case], seed: int, max_failures: int = MAX_FAILURES
) -> _Results:
    """Run the cases in order, until `max_failures` of them have failed."""
    answers = [to_python(exercise.oracle(*deepcopy(case))) for case in cases]
    # 3.0 is as good as 3, unless the function got it from a `/` that it did not round.
    needs_integers = not exercise.launch and not has_a_float(answers) and divides_without_rounding(function)
    failures: list[CaseResult] = []
    not_checked: list[str] = []
    example, reads_shared = None, False
    # A kernel that is right only by luck is likely to fail when its threads run in another order.
    orders = (None, seed) if exercise.launch else (None,)
    for case, expected in zip(cases, answers, strict=True):
        for order in orders:
            if exercise.launch:
                result = run_kernel(exercise, function, case, order)
            else:
                result = run_function(exercise, function, case)
            not_checked += result.not_checked
            reads_shared |= result.reads_shared_memory
            if example is None and case is cases[len(cases) // 2]:
                example = result.launch
            errors = result.errors or _check_answer(exercise, case, expected, result, needs_integers)
            if errors or result.broken_rules:
                failures.append(result._replace(errors=errors or result.broken_rules[:1]))
                break
        # After an infinite loop or an error in a kernel, the other cases would only repeat it.
        is_stuck = any(error.kind in ("step-limit", "kernel-error") for error in result.errors[:1])
        if is_stuck or len(failures) == max_failures:
            return _Results(failures, not_checked, example, result)
    if exercise.needs_shared and not reads_shared:
        finding = Finding("no-shared-memory", f"it never reads shared memory; {USE_SHARED}")
        failures.append(CaseResult("", [finding]))
    return _Results(failures, not_checked, example, result)


def _check_answer(
    exercise: Exercise, case: Case, expected: Any, result: CaseResult, needs_integers: bool
) -> list[Finding]:
    """Return what is wrong with the answer, or no findings if it is right."""
    found = result.answer
    if exercise.review:
        return list(exercise.review(found, *case))
    difference = None if exercise.accept else first_difference(expected, found, {})
    if difference and has_a_float(expected):  # Tolerances take several calls of the oracle to work out.
        allowed = tolerances(exercise, exercise.oracle, case, result.bits)
        difference = first_difference(expected, found, allowed)
    if difference:
        message = _describe_difference(expected, result, *difference)
    elif exercise.accept and not exercise.accept(found, *case):
        message = f"expected for example {short_repr(expected)}, found {short_repr(found)}"
    elif needs_integers and not exercise.accept and has_a_float(found):
        message = f"expected whole numbers, found {short_repr(found)}; / gives a float, and // does not"
    else:
        return []
    if found is None:
        message += "; is a return missing?"
    is_unwritten = difference is not None and difference[2] is UNWRITTEN
    return [WrongAnswer("wrong-answer", message, case, expected, found, result.bits, is_unwritten)]


def _describe_difference(expected: Any, result: CaseResult, index: Any, right: Any, wrong: Any) -> str:
    names = result.output_names
    if len(names) == 1:
        index = (0, *index)  # With several outputs, an index starts with the output's number.
    if names and index:
        actual = "was never written" if wrong is UNWRITTEN else f"is {short_repr(wrong)}"
        return f"{format_element(names[index[0]], index[1:])} should be {short_repr(right)}, but {actual}"
    message = f"expected {short_repr(expected)}, found {short_repr(result.answer)}"
    if index and case_size(expected)[0] > 4:
        message += f"; at {list(index)}, {short_repr(wrong)} should be {short_repr(right)}"
    return message


def _findings_with_case(result: CaseResult) -> list[Finding]:
    """Return a case's findings, of which the first also says which case it was."""
    first, *others = result.errors
    if isinstance(first, SourceFinding):
        first = replace(first, notes=(*first.notes, f"The failing case is {result.call}"))
    elif result.launch is not None:  # A kernel's case is long, so it gets a line of its own.
        first = replace(first, message=f"{first.message}\nin {result.call}")
    elif result.call:
        first = replace(first, message=f"{result.call}: {first.message}")
    return [first, *others]
