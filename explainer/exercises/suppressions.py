"""A student may not pass an exercise by switching a check off. The library and the instructor may switch one off."""

from collections.abc import Iterator, Sequence
from typing import Any

from explainer.base.locations import Location
from explainer.base.report import Finding
from explainer.exercises.exercise import Exercise
from explainer.exercises.inspection import file_of
from explainer.simulator.findings import NotChecked

RULE = "An exercise must pass every check"


def check_suppressions(exercise: Exercise, function: Any, notes: Sequence[NotChecked]) -> Iterator[Finding]:
    """Yield a finding for each check that the student switched off, by a comment or by `simulate`'s `ignore`."""
    if function is exercise.solution:
        return
    for note in notes:
        if note.reason == "ignored":
            yield Finding(
                "suppressed", f"it launches with ignore={note.subject!r}. {RULE}, so remove that option"
            )
        elif (
            note.reason == "suppressed" and note.location and _is_students(note.location, exercise, function)
        ):
            problem = f"the `explainer: ignore` comment on {note.location} hides a finding ({note.subject})"
            yield Finding("suppressed", f"{problem}. {RULE}, so remove the comment")


def _is_students(line: Location, exercise: Exercise, function: Any) -> bool:
    """A file or cell is the instructor's if it defines a part of the exercise, and not the student's function."""
    if line.is_internal:
        return False
    if line.file == file_of(function):
        return True
    parts = exercise.cases, exercise.oracle, exercise.launch, exercise.solution
    return not line.is_installed and line.file not in map(file_of, parts)
