"""Run one submission, and check its functions. This is the program that `supervisor.py` starts.

It writes an event to a file before and after each step. So if a step hangs or crashes, the supervisor knows which one
it was, and can start again without it.
"""

import ast
import json
import os
import pickle
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from explainer import exercises, simulator
from explainer.base.report import Finding, Report
from explainer.exercises import Exercise
from explainer.grading.assignment import Assignment, Mark
from explainer.grading.submissions import Cell

# After this many statements have had to be stopped, only the statements that define something are run.
MOST_STOPPED_STATEMENTS = 2
DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
LONGEST_MESSAGE = 120


class Job(NamedTuple):
    """`stopped` has the numbers of the statements that an earlier attempt did not get past."""

    assignment: Assignment
    cells: list[Cell]
    folder: Path
    """The submission's own folder, from which it may import modules."""
    stopped: list[int]
    graded: list[str]
    events: Path


class QuietShell(InteractiveShell):  # type: ignore[misc]
    """IPython, so that magics work, but with no windows."""

    def enable_gui(self, gui: object = None) -> None:
        pass


class Worker:
    def __init__(self, job: Job) -> None:
        self._job, self._process = job, os.getpid()
        self._events = os.open(job.events, os.O_WRONLY | os.O_APPEND)
        self._exercises = [exercise for exercise in job.assignment.load() if exercise.name not in job.graded]
        self._check = exercises.check  # The submission may replace this name.
        self._shell = QuietShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        # These come last, so that another student's file cannot take the place of a library.
        sys.path += [str(job.assignment.file.parent)] if job.assignment.file else []
        sys.path += [str(job.folder), ""]

    def run(self) -> None:
        with simulator.enabled():
            self._warm_up()
            self._send(step="submission")
            for number, place, code in self._statements():
                self._send(statement=number, place=place)
                self._execute(place, code)
        functions = dict(self._shell.user_ns)
        for exercise in self._exercises:
            self._send(step="exercise", exercise=exercise.name)
            self._send(exercise=exercise.name, mark=self._mark(exercise, functions.get(exercise.name)))
        self._send(step="done")

    def _send(self, **event: Any) -> None:
        if os.getpid() != self._process:  # The submission has forked, and its child has come back here.
            os._exit(0)
        os.write(self._events, f"{json.dumps(event)}\n".encode())

    def _warm_up(self) -> None:
        """The simulator's first launch is slow, and should not count against the submission's time."""

        def copy(values: Any) -> None:
            values[0] = values[1]

        if any(exercise.launch for exercise in self._exercises):
            simulator.simulate(copy, 1, 1, simulator.device_array(2))

    def _statements(self) -> Iterator[tuple[int, str, CodeType]]:
        """Yield each top-level statement by itself, so that one that fails does not hide a function below it."""
        number, stopped = 0, self._job.stopped
        for cell in self._job.cells:
            for statement, file in self._parse(cell):
                number += 1
                is_risky = (
                    len(stopped) >= MOST_STOPPED_STATEMENTS
                    and number > stopped[0]
                    and not _defines(statement)
                )
                if number in stopped or is_risky:
                    continue
                place = f"line {statement.lineno} of {cell.name}"
                try:
                    yield number, place, compile(ast.Module([statement], []), file, "exec")
                except SyntaxError as error:  # For example, `return` outside a function.
                    self._send(note=f"{place} raised {_described(error)}")

    def _parse(self, cell: Cell) -> list[tuple[ast.stmt, str]]:
        try:
            # IPython drops the blank lines at the start of a cell, which would change the lines' numbers.
            blank_lines = cell.code[: len(cell.code) - len(cell.code.lstrip())].count("\n")
            code = "\n" * blank_lines + self._shell.transform_cell(cell.code)
            file = self._shell.compile.cache(code)
            return [(statement, file) for statement in ast.parse(code, cell.name).body]
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self._send(note=f"{cell.name} did not run, because of {_described(error)}")
            return []

    def _execute(self, place: str, code: CodeType) -> None:
        try:
            with self._shell.builtin_trap:
                exec(code, self._shell.user_ns)
        except BaseException as error:
            self._send(note=f"{place} raised {_described(error)}")

    def _mark(self, exercise: Exercise, function: Any) -> Mark:
        if not callable(function):
            self._send(note=f"it has no function called {exercise.name}")
            return Mark(False, "missing", f"Your submission has no function called {exercise.name}.")
        try:
            report = self._check(exercise, function, self._job.assignment.seed)
        except BaseException as error:
            self._send(note=f"checking {exercise.name} raised {_described(error)}")
            return Mark(False, "error", "Checking this exercise raised an error. Ask your instructor.")
        return Mark(report.ok, _mistake(report), _feedback(report))


def _defines(statement: ast.stmt) -> bool:
    has_call = any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, DEFINITIONS) or (isinstance(statement, ast.Assign) and not has_call)


def _described(error: BaseException) -> str:
    message = " ".join(str(error).split())[:LONGEST_MESSAGE]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _mistake(report: Report) -> str:
    likely = [finding.message for finding in report.findings if finding.kind == "likely-mistake"]
    return next(iter(likely + [finding.kind for finding in report.findings]), "")


def _feedback(report: Report) -> str:
    """Return the report with any advice on speed. A tested fix passes the exercise, so it would be a solution."""
    findings: list[Finding] = [
        finding.with_fix(None) if isinstance(finding, simulator.SourceFinding) else finding
        for finding in report.findings
        if finding.kind != "next"
    ]
    text, launch = repr(replace(report, findings=tuple(findings))), getattr(report, "launch", None)
    advice = [] if launch is None else [item for item in launch.advice if item.message not in text]
    return "\n\n".join([text, *map(str, advice)])


if __name__ == "__main__":
    from explainer.grading import worker  # The job was pickled with this module's real name.

    worker.Worker(pickle.loads(Path(sys.argv.pop()).read_bytes())).run()
    os._exit(0)  # Do not wait for any threads that the submission left running.
