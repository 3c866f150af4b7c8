"""The box under an exercise on a published page: its task, how to do it, and its hints and solution, folded."""

import re
from typing import TYPE_CHECKING, TypedDict

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from explainer.base.tables import html_text

if TYPE_CHECKING:
    from explainer.exercises import Exercise


class PublicExercise(TypedDict):
    """What a page may show of an exercise. It travels as JSON from the notebook's Python process."""

    name: str
    task: str
    hints: list[str]
    solution: str


def describe(exercise: "Exercise", shows_built_in_solution: bool, shows_any_solution: bool) -> PublicExercise:
    """Return the public parts of an exercise. This runs in the notebook's process, so a secret never leaves it."""
    from explainer import exercises

    with exercises.defined_apart():  # An instructor's exercise may have a built-in one's name.
        is_built_in = any(exercises.get(name) is exercise for name in exercises.names())
    is_public = shows_any_solution or (is_built_in and shows_built_in_solution)
    solution = exercises.solution(exercise) if exercise.solution and is_public else ""
    return PublicExercise(name=exercise.name, task=exercise.task, hints=[*exercise.hints], solution=solution)


def as_html(exercises: list[PublicExercise], instructions: str) -> str:
    """Return the box for the exercises that one cell checks. `instructions` is HTML."""
    tasks = " ".join(_with_code(exercise["task"]) for exercise in exercises)
    folds = []
    for exercise in exercises:
        which = f" for {exercise['name']}" if len(exercises) > 1 else ""
        for number, hint in enumerate(exercise["hints"], start=1):
            folds.append(_fold("hint", f"Show hint {number}{which}", f"<p>{_with_code(hint)}</p>"))
        if exercise["solution"]:
            source = highlight(exercise["solution"], PythonLexer(), HtmlFormatter())
            folds.append(_fold("solution", f"Show the solution{which}", source))
    return f"<aside><p><b>Exercise.</b> {tasks}</p><p>{instructions}</p>{''.join(folds)}</aside>"


def _fold(kind: str, label: str, body: str) -> str:
    return f'<details class="{kind}"><summary>{html_text(label)}</summary>{body}</details>'


def _with_code(text: str) -> str:
    """Return text as HTML, in which what stands between backticks is set as code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", html_text(text))
