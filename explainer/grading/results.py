"""Write a class's grades: a spreadsheet for the instructor, a page for each student, and a summary."""

import csv
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from explainer.base.tables import Table, counted, html_text
from explainer.exercises import Exercise
from explainer.files.output import whole_file
from explainer.grading.coursework import ExerciseMark, Grade
from explainer.pictures.explorers.page import whole_page

OWN_COLUMNS = ("submission", "total", "note")
# A spreadsheet runs a cell that starts like this. Where the usual separator is a semicolon, one starts a cell too.
STARTS_A_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[=+\-@])")
MOST_NOTES = 5
MOST_TIED_MISTAKES = 3
LONGEST_FILE_NAME = 100
NOT_RUN = ExerciseMark(
    False, "did not run", "This exercise could not be checked, because your submission did not run."
)
CODE = "white-space: pre-wrap; font-size: 13px; padding: 8px; background: #8881"


def points(grade: Grade, exercise: Exercise) -> float:
    """Return what a submission earns for an exercise: all its points, or none."""
    return exercise.points if grade.marks.get(exercise.name, NOT_RUN).has_passed else 0


def total(grade: Grade, exercises: Sequence[Exercise]) -> str:
    """Return a submission's points, as text."""
    return _number(sum(points(grade, exercise) for exercise in exercises))


def write_spreadsheet(path: Path, grades: Sequence[Grade], exercises: Sequence[Exercise]) -> None:
    """Write a CSV file with a row for each submission."""
    names = [f"{item.name} (exercise)" if item.name in OWN_COLUMNS else item.name for item in exercises]
    rows = [["submission", *map(_as_text, names), "total", "note"]]
    for grade in grades:
        notes = grade.notes[:MOST_NOTES]
        if len(grade.notes) > MOST_NOTES:
            notes.append(f"and {len(grade.notes) - MOST_NOTES} more")
        marks = [_number(points(grade, exercise)) for exercise in exercises]
        rows.append(
            [_as_text(str(grade.submission)), *marks, total(grade, exercises), _as_text(". ".join(notes))]
        )
    with (
        whole_file(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows(rows)


def page_names(submissions: Sequence[Path]) -> list[str]:
    """Return a different file name for each submission, which includes its folders as far as they differ."""
    paths = [path.parent.resolve() / path.name for path in submissions]
    common = os.path.commonpath([path.parent for path in paths])
    names, taken = [], set()
    for path in paths:
        parts = [*path.parent.relative_to(common).parts, path.stem]
        name = stem = (
            re.sub(r"[^\w-]", "_", "-".join(parts)).encode()[:LONGEST_FILE_NAME].decode(errors="ignore")
        )
        copies = 1
        while name.casefold() in taken:
            copies += 1
            name = f"{stem}-{copies}"
        taken.add(name.casefold())
        names.append(f"{name}.html")
    return names


def write_feedback(path: Path, grade: Grade, exercises: Sequence[Exercise]) -> None:
    """Write one student's page. Whatever came from their process is shown as text."""
    title, most = (
        f"Feedback on {grade.submission.name}",
        _number(sum(exercise.points for exercise in exercises)),
    )
    parts = [f"<h1>{html_text(title)}</h1><p>You have {total(grade, exercises)} of {most} points.</p>"]
    if grade.notes:
        items = "".join(f"<li>{html_text(note)}</li>" for note in grade.notes)
        parts.append(f"<h2>Problems in running your submission</h2><ul>{items}</ul>")
    for exercise in exercises:
        heading = f"{exercise.name}: {_number(points(grade, exercise))} of {_number(exercise.points)}"
        feedback = grade.marks.get(exercise.name, NOT_RUN).feedback
        parts.append(f'<h2>{html_text(heading)}</h2><pre style="{CODE}">{html_text(feedback)}</pre>')
    with whole_file(path) as partial:
        partial.write_text(whole_page(title, "".join(parts)), "utf-8", "replace")


def summary(grades: Sequence[Grade], exercises: Sequence[Exercise]) -> Table:
    """Return how many passed each exercise, and the most common mistake."""
    rows = []
    for exercise in exercises:
        marks = [grade.marks.get(exercise.name, NOT_RUN) for grade in grades]
        mistakes = Counter(mark.mistake for mark in marks if not mark.has_passed)
        highest = max(mistakes.values(), default=0)
        tied = [mistake for mistake, count in mistakes.items() if count == highest][:MOST_TIED_MISTAKES]
        most_common = ", ".join(f"{printable(mistake)} ({highest})" for mistake in tied)
        rows.append((exercise.name, f"{len(grades) - mistakes.total()} of {len(grades)}", most_common))
    return Table(counted(len(grades), "submission"), ("exercise", "passed", "most common mistake"), rows)


def printable(text: object) -> str:
    """Return text without the characters that would control a terminal."""
    return "".join(character if character.isprintable() else "?" for character in str(text))


def _as_text(cell: str) -> str:
    return STARTS_A_FORMULA.sub("'", cell)


def _number(value: float) -> str:
    return f"{float(value):.10g}"
