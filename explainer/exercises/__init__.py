"""The lessons' exercises, a checker for them, and a way to add your own.

>>> check("round_up", lambda offset, align: (offset // align + 1) * align)
Exercise round_up: FAILED, 1 finding
  wrong-answer    round_up(offset=0, align=1): expected 0, found 1
  likely-mistake  an offset that is already a multiple must stay where it is
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any

from explainer.base.report import InputError, Report, unknown_name, whole_number
from explainer.base.tracebacks import brief_if_stopped
from explainer.exercises import kernel_tasks, layout_tasks, plan_tasks, stage_tasks
from explainer.exercises.checker import grade
from explainer.exercises.exercise import Cases, Exercise
from explainer.exercises.progress_report import summarise
from explainer.exercises.solutions import pasteable

__all__ = ["Exercise", "check", "define", "get", "hint", "names", "progress", "solution"]

_LESSONS = (
    layout_tasks.EXERCISES,
    plan_tasks.EXERCISES[:-1],
    (*plan_tasks.EXERCISES[-1:], *kernel_tasks.EXERCISES),
    stage_tasks.EXERCISES,
)
_BUILT_IN = {exercise.name: exercise for lesson in _LESSONS for exercise in lesson}
_LATEST: dict[str, Report] = {}
_DEFINED: dict[str, Exercise] = {}


class _Text(str):
    """Text that a notebook shows as it is, not in quotes."""

    def __repr__(self) -> str:
        return str(self)


@brief_if_stopped()
def check(name: str | Exercise, fn: Callable[..., Any], seed: int = 0) -> Report:
    """Return the report of trying `fn` on an exercise's cases, which `seed` varies.

    Whatever `fn` does wrong is a finding and not an exception, so Run All goes on.
    """
    exercise = get(name)
    if not callable(fn):
        raise InputError(
            f"check takes the function itself, not {type(fn).__name__}: leave out the brackets after it"
        )
    _LATEST[exercise.name] = grade(exercise, fn, whole_number("seed", seed, low=0))
    return _LATEST[exercise.name]


def progress(required: Iterable[str] | None = None) -> Report:
    """Return a table of done, failing and not tried, by each exercise's latest check. It is ok if all are done.

    It judges the exercises checked in this process, and shows the rest of their lessons. Or give those `required`.
    """
    chosen = _LATEST if required is None else [required] if isinstance(required, str) else required
    reports = {name: _LATEST.get(name if name in _LATEST else get(name).name) for name in chosen}
    begun = [
        lesson for lesson in _LESSONS if required is None and any(each.name in reports for each in lesson)
    ]
    return summarise(reports, [each.name for lesson in begun for each in lesson])


def define(name: str, cases: Cases, oracle: Callable[..., Any], **options: Any) -> Exercise:
    """Return a new exercise, which `check` then knows by name. `options` are the other fields of Exercise.

    >>> total = define("total", lambda random: [(random.integers(9, size=n).tolist(),) for n in range(9)], sum)
    >>> check("total", lambda values: sum(values[1:])).ok
    False
    """
    known = [field.name for field in fields(Exercise)[3:]]
    for option in options.keys() - known:
        raise unknown_name("option", option, known)
    # Instructors may have used lesson 4's names before it did.
    if name in _BUILT_IN and name not in names(4):
        raise InputError(f"{name!r} is a built-in exercise; choose another name")
    _DEFINED[name] = Exercise(name, cases if callable(cases) else list(cases), oracle, **options)
    return _DEFINED[name]


def names(lesson: int | None = None) -> tuple[str, ...]:
    """Return the names of all the exercises in the lessons' order, or of one lesson's."""
    if lesson is None:
        return tuple(_BUILT_IN | _DEFINED)
    return tuple(
        each.name for each in _LESSONS[whole_number("lesson", lesson, low=1, high=len(_LESSONS)) - 1]
    )


def get(name: str | Exercise) -> Exercise:
    """Return an exercise. It shows as its task. A function stands for the exercise of its name."""
    if isinstance(name, Exercise):
        return name
    name = getattr(name, "__name__", name)
    if name not in names():
        raise unknown_name("exercise", name, names())
    return (_BUILT_IN | _DEFINED)[name]


def hint(name: str | Exercise, number: int = 1) -> str:
    """Return an exercise's first hint, or a later one.

    >>> hint("round_up")
    How many whole groups of `align` bytes does it take to reach `offset`? (Hint 1 of 2.)
    Next: exercises.hint('round_up', 2)
    """
    exercise = get(name)
    if not exercise.hints:
        return _Text(f"{exercise.name} has no hints.")
    number = whole_number("the hint's number", number, low=1, high=len(exercise.hints))
    text = f"{exercise.hints[number - 1]} (Hint {number} of {len(exercise.hints)}.)"
    if number < len(exercise.hints):
        return _Text(f"{text}\nNext: exercises.hint({exercise.name!r}, {number + 1})")
    return _Text(
        text + (f"\nAs a last resort: exercises.solution({exercise.name!r})" if exercise.solution else "")
    )


def solution(name: str | Exercise) -> str:
    """Return a solution's source, ready to paste over its cell. The function is `get(name).solution`."""
    exercise = get(name)
    if exercise.solution is None:
        return _Text(f"{exercise.name} has no solution to show.")
    try:
        source = pasteable(exercise.solution)
    except (OSError, TypeError):
        return _Text(f"The source of {exercise.name}'s solution is not at hand.")
    if exercise.name not in names():
        return _Text(source)
    checking = f"exercises.check({exercise.name!r}, {exercise.solution.__name__})"
    return _Text(f"from explainer import exercises\n{source}\n\n\n{checking}")
