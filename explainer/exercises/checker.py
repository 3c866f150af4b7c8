"""Try a function on an exercise's cases, smallest first, and explain the first that fails."""

import dis
import inspect
import reprlib
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from math import isclose
from typing import Any

import numpy as np

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import counted
from explainer.exercises.exercise import Case, Exercise
from explainer.exercises.guards import CountedList, Endless, call_bounded
from explainer.simulator import Buffer, simulate

# A mistake is named only if it gives the student's own answer in each of this many failures.
FAILURES_TO_DIAGNOSE = 8
KERNEL_STEP_LIMIT = 300_000
IDLE_INSTRUCTIONS = ("RESUME", "NOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST", "POP_TOP", "STORE_FAST")

_brief = reprlib.Repr()
_brief.maxlist = _brief.maxtuple = 12


@dataclass(frozen=True)
class WrongAnswer(Finding):
    """The smallest case that a function gets wrong."""

    case: Case
    expected: Any
    found: Any


class ExerciseReport(Report):
    """A Report that does not call an exercise failed before it has been tried."""

    def _verdict(self) -> str:
        return "not done yet" if [f.kind for f in self.findings] == ["unfinished"] else super()._verdict()


def grade(exercise: Exercise, function: Callable[..., Any], seed: int) -> Report:
    """Return the report for one attempt."""
    made = exercise.cases(np.random.default_rng(seed)) if callable(exercise.cases) else exercise.cases
    cases = sorted((case if isinstance(case, tuple) else (case,) for case in made), key=_size)
    if not cases:
        raise InputError(f"exercise {exercise.name} has no cases, so there is nothing to check")
    title = f"Exercise {exercise.name}"
    advice = f"write the function and run this cell again; exercises.hint({exercise.name!r}) gives a hint"
    unfinished = ExerciseReport(title, (Finding("unfinished", advice),))
    if _is_empty(function):
        return unfinished
    try:
        failures = list(islice(_failures(exercise, function, cases, seed), FAILURES_TO_DIAGNOSE))
    except NotImplementedError:
        return unfinished
    if not failures:
        how = ", each on the simulator in two orders" if exercise.launch else ""
        return ExerciseReport(title, checked=(counted(len(cases), "case") + how,))
    return ExerciseReport(title, (*failures[0], *_diagnose(exercise, failures)))


def _failures(
    exercise: Exercise, function: Callable[..., Any], cases: list[Case], seed: int
) -> Iterator[list[Finding]]:
    for case in cases:
        expected = _plain(exercise.oracle(*deepcopy(case)))
        for order in (None, seed) if exercise.launch else (None,):
            if exercise.launch:
                found, faults = _run_kernel(exercise.launch, function, case, order)
            else:
                found, faults = _run_python(exercise, function, case)
            call = _call_text(exercise, case)
            findings = [Finding(fault.kind, f"{call}: {fault.message}") for fault in faults]
            has_answer = not faults or faults[0].kind == "too-many-reads"
            if has_answer and not (
                exercise.accept(found, *case) if exercise.accept else _is_same(expected, found)
            ):
                wanted = "for example " * bool(exercise.accept) + _brief.repr(expected)
                message = f"{call}: expected {wanted}, found {_brief.repr(found)}"
                hint = "; is a return missing?" if found is None else ""
                findings = [WrongAnswer("wrong-answer", message + hint, case, expected, found)]
            if findings:
                yield findings
                if findings[0].kind == "step-limit":
                    return
                break


def _run_python(exercise: Exercise, function: Callable[..., Any], case: Case) -> tuple[Any, list[Finding]]:
    arguments = list(deepcopy(case))
    if exercise.max_reads:
        arguments[0] = CountedList(arguments[0])
    try:
        found = _plain(call_bounded(function, *arguments))
    except Endless as place:
        return None, [
            Finding("step-limit", f"an endless loop, at {place}. Does every pass bring the end closer?")
        ]
    except NotImplementedError:
        raise
    except (Exception, SystemExit) as error:
        return None, [Finding("error", f"it raised {type(error).__name__}: {error}")]
    if exercise.max_reads and (reads := arguments[0].reads) > (most := exercise.max_reads(len(case[0]))):
        message = f"it read {reads:,} values, like a linear search; a binary one needs {most} at most"
        return found, [Finding("too-many-reads", message)]
    return found, []


def _run_kernel(
    launch: Callable[..., Any], kernel: Any, case: Case, order: int | None
) -> tuple[Any, list[Finding]]:
    blocks, threads, *arguments = launch(*deepcopy(case))
    try:
        report = simulate(
            kernel, blocks, threads, *arguments, seed=order, step_limit=KERNEL_STEP_LIMIT, trace_limit=0
        )
    except InputError as error:
        return None, [Finding("error", str(error))]
    if any(": NotImplementedError" in finding.message for finding in report.findings):
        raise NotImplementedError
    answer = arguments[-1]
    return _plain(answer.values if isinstance(answer, Buffer) else answer), list(report.findings[:3])


def _diagnose(exercise: Exercise, failures: list[list[Finding]]) -> Iterator[Finding]:
    wrong = [finding for failure in failures for finding in failure if isinstance(finding, WrongAnswer)]
    for explanation, mistaken in exercise.mistakes.items():
        if wrong and all(_gives(mistaken, answer) for answer in wrong):
            yield Finding("likely-mistake", explanation)
            return


def _gives(mistaken: Callable[..., Any], answer: WrongAnswer) -> bool:
    try:
        return _is_same(_plain(mistaken(*deepcopy(answer.case))), answer.found)
    except Exception:  # A wrong function may well fail on an edge case.
        return False


def _is_empty(function: Any) -> bool:
    """Return whether a function's body is only `...`, `pass` or a docstring."""
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    return code is not None and all(
        step.opname in IDLE_INSTRUCTIONS and ("CONST" not in step.opname or step.argval in (None, ...))
        for step in dis.get_instructions(code)
    )


def _plain(value: Any) -> Any:
    """Return a value as Python's own lists and numbers, so that a tuple or an array is as good as a list."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return (
        [_plain(part) for part in value] if isinstance(value, list | tuple | range | CountedList) else value
    )


def _is_same(expected: Any, found: Any) -> bool:
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(_is_same, expected, found))
    if isinstance(expected, float) and isinstance(found, int | float):
        return isclose(expected, found, rel_tol=1e-5, abs_tol=1e-8) or (
            expected != expected and found != found
        )
    return bool(expected == found)


def _size(case: Any) -> tuple[int, float]:
    """Return how many numbers a case holds and how large they are."""
    value = _plain(case)
    if isinstance(value, list):
        sizes = [_size(part) for part in value]
        return sum(count for count, _ in sizes), sum(total for _, total in sizes)
    return 1, abs(value) if isinstance(value, int | float) else len(str(value))


def _call_text(exercise: Exercise, case: Case) -> str:
    names = inspect.getfullargspec(exercise.oracle).args if inspect.isfunction(exercise.oracle) else []
    values = [_brief.repr(value.tolist() if isinstance(value, np.ndarray) else value) for value in case]
    shown = [f"{names[i]}={value}" if i < len(names) else value for i, value in enumerate(values)]
    return f"{exercise.name}({', '.join(shown)})"
