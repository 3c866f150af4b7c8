"""What is graded, and what comes of grading it."""

import runpy
import sys
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from explainer import exercises
from explainer.base.report import InputError
from explainer.base.tracebacks import users_line
from explainer.exercises import Exercise


class Coursework(NamedTuple):
    """The exercises that an instructor's `file` defines, or else those of a built-in `lesson`."""

    file: Path | None
    lesson: int | None
    seed: int

    def load(self) -> list[Exercise]:
        """Return the exercises. Nothing of the instructor's stays defined, so a submission starts afresh."""
        if self.file is None:
            return [exercises.get(name) for name in exercises.names(self.lesson)]
        if not self.file.is_file():
            raise InputError(f"{self.file}: no such file")
        folder, modules = str(self.file.parent), set(sys.modules)
        sys.path.insert(0, folder)
        try:
            # Each submission has a different working folder, so the file's relative paths start from its own.
            with chdir(folder), exercises.defined_apart() as defined:
                runpy.run_path(str(self.file))
        except (Exception, SystemExit) as error:
            where = f" at {line.with_code()}" if (line := users_line(error)) else ""
            raise InputError(f"{self.file} raised {type(error).__name__}{where}: {error}") from None
        finally:
            sys.path.remove(folder)
            for name in set(sys.modules) - modules:
                if Path(vars(sys.modules[name]).get("__file__") or "/").parent == self.file.parent:
                    del sys.modules[name]
        if not defined:
            raise InputError(f"{self.file} defines no exercise. It should call exercises.define(...)")
        return list(defined.values())


class ExerciseMark(NamedTuple):
    """The result of one exercise. `mistake` is a few words, and `feedback` is the text for the student."""

    has_passed: bool
    mistake: str = ""
    feedback: str = ""


@dataclass
class Grade:
    """The marks of one submission by exercise, and notes on anything that kept its code from running."""

    submission: Path
    marks: dict[str, ExerciseMark] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
