"""Run one submission, and check its functions. This is the program that `supervisor.py` starts.

It writes an event to a file before and after each step. So if a step hangs or crashes, the supervisor knows which one
it was, and can start again without it.
"""

import ast
import io
import json
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from explainer import exercises, simulator
from explainer.base.report import Finding, Report
from explainer.exercises import Exercise
from explainer.grading.coursework import Coursework, ExerciseMark
from explainer.grading.submissions import Cell

# After this many statements have had to be stopped, only the statements that define something are run.
MOST_STOPPED_STATEMENTS = 3
DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
LONGEST_MESSAGE = 120
# These magics only run their cell. Without them its statements run one by one, and findings can quote its lines.
WRAPPING_MAGIC = re.compile(r"\A(\s*)%%(time|capture)\b.*")
CHECKER_MODULES = ("explainer.exercises", "explainer.base.report")


class Job(NamedTuple):
    """`stopped` has the numbers of the statements that an earlier attempt did not get past."""

    coursework: Coursework
    cells: list[Cell]
    submission: Path
    """It may import the modules beside it."""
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
        self._exercises = [exercise for exercise in job.coursework.load() if exercise.name not in job.graded]
        self._shell = QuietShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        # These come last, so that another student's file cannot take the place of a library.
        sys.path += [str(job.coursework.file.parent)] if job.coursework.file else []
        sys.path += [str(job.submission.parent), ""]
        self._copy = Path.cwd() / job.submission.name
        self._shell.user_ns["__file__"] = str(self._copy)

    def run(self) -> None:
        with _checker_restored(), simulator.enabled():
            self._warm_up()
            self._send(step="submission")
            for number, place, code in self._statements():
                self._send(statement=number, place=place)
                self._execute(place, code)
        functions = dict(self._shell.user_ns)
        for exercise in self._exercises:
            self._send(step="exercise", exercise=exercise.name)
            for mark in self._marks(exercise, functions.get(exercise.name)):
                self._send(mark=mark)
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
        suspects: set[str] = set()  # The submission's functions that a stopped statement used.
        for cell in self._job.cells:
            for statement, file in self._parse(cell):
                number += 1
                used = self._own_functions_in(statement)
                if number in stopped:
                    suspects |= used
                    continue
                is_last_resort = sum(earlier < number for earlier in stopped) >= MOST_STOPPED_STATEMENTS
                if (used & suspects or is_last_resort) and not _defines(statement):
                    continue
                place = f"line {statement.lineno} of {cell.name}"
                try:
                    yield number, place, self._shell.compile(ast.Module([statement], []), file, "exec")
                except SyntaxError as error:  # For example, `return` outside a function.
                    self._send(note=f"{place} raised {_described(error)}")

    def _own_functions_in(self, statement: ast.stmt) -> set[str]:
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        return {
            name for name in names if getattr(self._shell.user_ns.get(name), "__module__", "") == "__main__"
        }

    def _parse(self, cell: Cell) -> list[tuple[ast.stmt, str]]:
        try:
            # IPython drops the blank lines at the start of a cell, which would change the lines' numbers.
            code = WRAPPING_MAGIC.sub(r"\1", cell.code)
            blank_lines = code[: len(code) - len(code.lstrip())].count("\n")
            code = "\n" * blank_lines + self._shell.transform_cell(code)
            if self._copy.suffix == ".py":  # Findings then show the file's name.
                file = str(self._copy)
                self._copy.write_text(code, "utf-8")
            else:
                file = self._shell.compile.cache(code)
            return [(statement, file) for statement in ast.parse(code, cell.name).body]
        except Exception as error:
            self._send(note=f"{cell.name} did not run, because of {_described(error)}")
            return []

    def _execute(self, place: str, code: CodeType) -> None:
        try:
            with self._shell.builtin_trap:
                exec(code, self._shell.user_ns)
        except BaseException as error:
            self._send(note=f"{place} raised {_described(error)}")

    def _is_the_instructors(self, function: Any) -> bool:
        code = getattr(getattr(function, "py_func", function), "__code__", None)
        return code is not None and Path(code.co_filename) == self._job.coursework.file

    def _marks(self, exercise: Exercise, function: Any) -> Iterator[ExerciseMark]:
        """Yield the mark, and then the same with advice. Advice reruns the kernel, which must not cost the mark."""
        if not callable(function):
            self._send(note=f"it has no function called {exercise.name}")
            yield ExerciseMark(False, "missing", f"Your submission has no function called {exercise.name}.")
            return
        if self._is_the_instructors(function):
            self._send(note=f"its {exercise.name} is imported from the instructor's module")
            yield ExerciseMark(False, "missing", f"Write {exercise.name} yourself, in your submission.")
            return
        try:
            with redirect_stdout(io.StringIO()):  # The submission may have closed sys.stdout.
                report = exercises.check(exercise, function, self._job.coursework.seed)
        except BaseException as error:
            self._send(note=f"checking {exercise.name} raised {_described(error)}")
            yield ExerciseMark(False, "error", "Checking this exercise raised an error. Ask your instructor.")
            return
        mark = ExerciseMark(report.ok, _mistake(report), _feedback(report))
        yield mark
        with suppress(Exception):
            yield mark._replace(feedback="\n\n".join([mark.feedback, *_more_advice(report)]))


@contextmanager
def _checker_restored() -> Iterator[None]:
    """Undo any replacement of the checker's functions, constants and methods that is made in this block."""
    modules = [module for name, module in sys.modules.items() if name.startswith(CHECKER_MODULES)]
    values = [value for module in modules for value in vars(module).values()]
    classes = {
        value for value in values if isinstance(value, type) and value.__module__.startswith("explainer.")
    }
    saved = [(owner, dict(vars(owner))) for owner in (*modules, *classes)]
    yield
    for owner, attributes in saved:
        for name in vars(owner).keys() - attributes.keys():
            delattr(owner, name)
        for name, value in attributes.items():
            if vars(owner).get(name) is not value:
                setattr(owner, name, value)


def _defines(statement: ast.stmt) -> bool:
    nodes = list(ast.walk(statement))
    has_call = any(isinstance(node, ast.Call) for node in nodes)
    is_constant = isinstance(statement, ast.Assign | ast.AnnAssign) and not has_call
    return is_constant or any(isinstance(node, DEFINITIONS) for node in nodes)


def _described(error: BaseException) -> str:
    message = " ".join(str(error).split())[:LONGEST_MESSAGE]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _mistake(report: Report) -> str:
    likely = [finding.message for finding in report.findings if finding.kind == "likely-mistake"]
    return next(iter(likely + [finding.kind for finding in report.findings]), "")


def _feedback(report: Report) -> str:
    """Return the report without its fixes. A tested fix passes the exercise, so it would be a solution."""
    findings: list[Finding] = [
        finding.with_fix(None) if isinstance(finding, simulator.SourceFinding) else finding
        for finding in report.findings
        if finding.kind != "next"
    ]
    return repr(replace(report, findings=tuple(findings)))


def _more_advice(report: Any) -> list[str]:
    """Return the advice on speed, unless the report already has the advice for a budget."""
    if report.launch is None or report.advice:
        return []
    return [str(advice) for advice in report.launch.advice]


def main() -> None:
    """Do the job in the file that the command line names."""
    Worker(pickle.loads(Path(sys.argv.pop()).read_bytes())).run()
    os._exit(0)  # Do not wait for any threads that the submission left running.
