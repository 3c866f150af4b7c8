"""The lessons' exercises, a checker for them, and a way to add your own.

>>> check("round_up", lambda offset, align: (offset // align + 1) * align)
Exercise round_up: FAILED, 1 finding
  wrong-answer    round_up(offset=0, align=1): expected 0, found 1
  likely-mistake  an offset that is already a multiple must stay where it is
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from explainer.base.report import Finding, InputError, Report, unknown_name, whole_number
from explainer.base.tables import Table
from explainer.base.tracebacks import brief_if_stopped
from explainer.exercises import kernel_tasks, layout_tasks, plan_tasks, stage_tasks
from explainer.exercises.checker import ExerciseReport, grade
from explainer.exercises.exercise import Cases, Exercise
from explainer.exercises.solutions import standalone_source
from explainer.simulator.excerpts import diff_excerpt
from explainer.simulator.rendering import as_text

__all__ = ["Exercise", "check", "define", "get", "hint", "names", "progress", "solution"]

_LESSONS = (
    layout_tasks.EXERCISES,
    plan_tasks.EXERCISES,
    (plan_tasks.BLOCK_OFFSETS, *kernel_tasks.EXERCISES),
    stage_tasks.EXERCISES,
)
_BUILT_IN = {exercise.name: exercise for lesson in _LESSONS for exercise in lesson}
_DEFINED: dict[str, Exercise] = {}
_LATEST: dict[str, ExerciseReport] = {}
_NOT_CHECKED = ("not checked", "run its cell")
_AFTER_A_RESTART = "A restart forgets every result. Run the cells of the exercises that you have done again."


@dataclass(frozen=True, repr=False)
class Progress(Report):
    """A report with a finding for each exercise that is `failing` or `not-tried`. `checked` names those done."""

    rows: tuple[tuple[str, str, str], ...] = ()
    notes: tuple[str, ...] = ()

    def _table(self) -> Table:
        if not self.rows:
            return super()._table()
        title = f"{self.title}: {len(self.checked)} of {len(self.rows)} done"
        return Table(title, rows=self.rows, notes=self.notes)


class _Text(str):
    """Text that a notebook shows as it is, not in quotes."""

    def __repr__(self) -> str:
        return str(self)


@brief_if_stopped()
def check(name: str | Exercise, fn: Callable[..., Any], seed: int = 0) -> Report:
    """Run `fn` on an exercise's cases, and return a report. `seed` chooses the random cases.

    A mistake in `fn` becomes a finding and not an exception, so a notebook's later cells still run.
    """
    exercise = get(name)
    if not callable(fn):
        raise InputError(f"check takes a function, not {type(fn).__name__}: remove the brackets after it")
    _LATEST[exercise.name] = grade(exercise, fn, whole_number("seed", seed, low=0))
    return _LATEST[exercise.name]


def progress(required: Iterable[str] | None = None) -> Report:
    """Return a table that says whether each `required` exercise passed its latest check. It is ok if all did.

    By default, it judges the exercises that have been checked, and also lists the others of the same lessons.
    """
    rows: dict[str, tuple[str, str]] = {}
    if required is None:
        required = list(_LATEST)
        for lesson in _LESSONS:
            if any(exercise.name in _LATEST for exercise in lesson):
                rows |= {exercise.name: _NOT_CHECKED for exercise in lesson}
    judged = dict.fromkeys([required] if isinstance(required, str) else required)
    findings, done = [], []
    for name in judged:
        report = _LATEST.get(name if name in _LATEST else get(name).name)
        if report is not None and report.ok:
            rows[name] = "done", ""
            done.append(name)
        elif report is None or report.findings[0].kind == "unfinished":
            rows[name] = _NOT_CHECKED if report is None else ("not tried", "")
            findings.append(Finding("not-tried", name))
        else:
            rows[name] = "failing", report.findings[0].kind
            findings.append(Finding("failing", name))
    if not rows:
        findings.append(Finding("not-tried", "no exercise has been checked; run the cells above first"))
    not_checked = tuple(name for name in rows if name not in judged)
    table = tuple((name, *row) for name, row in rows.items())
    notes = (_AFTER_A_RESTART,) if rows.keys() - _LATEST.keys() else ()
    return Progress("Exercises", tuple(findings), tuple(done), not_checked, table, notes)


def define(name: str, cases: Cases, oracle: Callable[..., Any], **options: Any) -> Exercise:
    """Return a new exercise, which `check` then knows by name. `options` are the other fields of Exercise.

    >>> total = define("total", lambda random: [(random.integers(9, size=n).tolist(),) for n in range(9)], sum)
    >>> check("total", lambda values: sum(values[1:])).ok
    False
    """
    known = [field.name for field in fields(Exercise)[3:]]
    for option in options.keys() - known:
        raise unknown_name("option", option, known)
    if name in _BUILT_IN:
        raise InputError(f"{name!r} is a built-in exercise; choose another name")
    _DEFINED[name] = Exercise(name, cases if callable(cases) else list(cases), oracle, **options)
    return _DEFINED[name]


@contextmanager
def defined_apart() -> Iterator[dict[str, Exercise]]:
    """Give a dictionary that receives the exercises defined in this block. Afterwards, `check` does not know them."""
    earlier, defined = dict(_DEFINED), dict[str, Exercise]()
    _DEFINED.clear()
    try:
        yield defined
    finally:
        defined |= _DEFINED
        _DEFINED.clear()
        _DEFINED.update(earlier)


def names(lesson: int | None = None) -> tuple[str, ...]:
    """Return the names of all the exercises in the lessons' order, or of one lesson's."""
    if lesson is None:
        return tuple(_BUILT_IN | _DEFINED)
    number = whole_number("lesson", lesson, low=1, high=len(_LESSONS))
    return tuple(exercise.name for exercise in _LESSONS[number - 1])


def get(name: str | Exercise) -> Exercise:
    """Return the exercise with a name, or with the same name as a function. Its repr is its task."""
    if isinstance(name, Exercise):
        return name
    name = getattr(name, "__name__", name)
    if name not in names():
        raise unknown_name("exercise", name, names())
    return (_BUILT_IN | _DEFINED)[name]


def hint(name: str | Exercise, number: int = 1) -> str:
    """Return an exercise's first hint, or a later one. In a repair exercise, the last is a tested fix.

    >>> hint("round_up")
    How many whole groups of `align` bytes does it take to reach `offset`? (Hint 1 of 2.)
    Next: exercises.hint('round_up', 2)
    """
    exercise = get(name)
    if not exercise.hint_count:
        return _Text(f"{exercise.name} has no hints.")
    number = whole_number("the hint's number", number, low=1, high=exercise.hint_count)
    position = f"(Hint {number} of {exercise.hint_count}.)"
    if number <= len(exercise.hints):
        text = f"{exercise.hints[number - 1]} {position}"
    else:
        text = f"{_fix_as_hint(_LATEST.get(exercise.name))}\n\n{position}"
    if number < exercise.hint_count:
        text += f"\nNext: exercises.hint({exercise.name!r}, {number + 1})"
    elif exercise.solution:
        text += f"\nAs a last resort: exercises.solution({exercise.name!r})"
    return _Text(text)


def _fix_as_hint(latest: ExerciseReport | None) -> str:
    if latest is None:
        return "This hint is made from your latest attempt, so run the exercise's cell first."
    if latest.ok:
        return "Your latest attempt passes, so there is nothing to fix."
    fix = latest.suggestion.get().fix
    if fix is None:
        return "No small change was found that makes your latest attempt pass."
    return as_text(f"Your latest attempt passes with this change: {fix.description}.", diff_excerpt(fix), [])


def solution(name: str | Exercise) -> str:
    """Return a solution's source, ready to paste over its cell. The function is `get(name).solution`."""
    exercise = get(name)
    if exercise.solution is None:
        return _Text(f"{exercise.name} has no solution to show.")
    try:
        source = standalone_source(exercise.solution)
    except (OSError, TypeError):
        return _Text(f"The source of {exercise.name}'s solution is not available.")
    if exercise.name not in names():
        return _Text(source)
    last_line = f"exercises.check({exercise.name!r}, {exercise.solution.__name__})"
    return _Text(f"from explainer import exercises\n{source}\n\n\n{last_line}")
