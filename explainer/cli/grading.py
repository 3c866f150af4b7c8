"""`explainer grade`: mark a class's notebooks and Python files."""

import os
import threading
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explainer.base.report import InputError, whole_number
from explainer.cli.console import command, note
from explainer.files.output import make_folder, refuse_overwriting, signals_as_exit

if TYPE_CHECKING:
    from explainer.exercises import Exercise
    from explainer.grading.coursework import Coursework, Grade

TIMEOUT_SECONDS = 60
# Students' checks use seed 0, so with this one the random cases are new.
SEED = 1
# A submission needs about 300 MB. All those that run at once may use half of the machine's memory.
MEMORY_BYTES = 2 << 30


def add_commands(commands: Any) -> None:
    """Declare this file's command."""
    parser = command(commands, grade, with_json=False)
    add = parser.add_argument
    add(
        "submissions",
        metavar="SUBMISSION",
        nargs="+",
        type=Path,
        help="a student's notebook or .py file, or a folder of them",
    )
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("--exercises", metavar="FILE.py", type=Path, help="grade the exercises that this file defines")
    source("--lesson", metavar="N", type=int, help="grade the exercises of a built-in lesson, from 1 to 4")
    add("--out", metavar="FILE.csv", type=Path, required=True, help="write the marks to this CSV file")
    add("--feedback", metavar="DIR", type=Path, help="also write a web page for each student in this folder")
    timeout = f"the time limit for running a submission, and for each exercise (default: {TIMEOUT_SECONDS})"
    add("--timeout", metavar="SECONDS", type=float, default=TIMEOUT_SECONDS, help=timeout)
    seed = f"the seed for the random test cases. Students' own checks use 0 (default: {SEED})"
    add("--seed", metavar="N", type=int, default=SEED, help=seed)


def grade(options: Namespace) -> None:
    """Mark the exercises in students' notebooks or Python files.

    Runs each submission, checks its answer to each exercise, and writes a
    spreadsheet with one row for each submission.

    This is not a sandbox. Students' code runs with your rights, so it can read
    or change your files. If you do not trust it, grade in a container.

    examples:
      explainer grade submissions --lesson 2 --out grades.csv
      explainer grade submissions --exercises instructor.py --out grades.csv
    """
    from explainer.grading import results
    from explainer.grading.coursework import Coursework
    from explainer.grading.submissions import find_submissions

    if not 0 < options.timeout < inf:
        raise InputError(f"--timeout must be a number of seconds above 0, not {options.timeout:g}")
    if options.out.suffix.lower() != ".csv" or options.out.is_dir():
        raise InputError(f"--out takes a file whose name ends in .csv, not {options.out}")
    file = options.exercises and options.exercises.resolve()
    coursework = Coursework(file, options.lesson, whole_number("--seed", options.seed, low=0))
    exercises, submissions = coursework.load(), find_submissions(options.submissions)
    pages = [options.feedback / name for name in results.page_names(submissions)] if options.feedback else []
    for output in (options.out, *pages):
        refuse_overwriting([output], [*submissions, *filter(None, [file])])
    for folder in filter(None, (options.out.parent, options.feedback)):
        make_folder(folder)

    grades = _grade_all(submissions, coursework, exercises, options.timeout)
    results.write_spreadsheet(options.out, grades, exercises)
    for page, student in zip(pages, grades, strict=False):
        results.write_feedback(page, student, exercises)
    print(results.summary(grades, exercises))
    note(f"wrote {options.out}" + (f", and a page for each student in {options.feedback}" if pages else ""))


def _grade_all(
    submissions: Sequence[Path], coursework: "Coursework", exercises: Sequence["Exercise"], seconds: float
) -> list["Grade"]:
    """Grade several submissions at once, and show each result as it comes."""
    import psutil

    from explainer.grading import results
    from explainer.grading.supervisor import Limits, grade_submission

    limits, names = (
        Limits(seconds, MEMORY_BYTES, threading.Event()),
        [exercise.name for exercise in exercises],
    )
    at_once = max(1, min(os.cpu_count() or 1, psutil.virtual_memory().total // 2 // MEMORY_BYTES))
    with signals_as_exit(), ThreadPoolExecutor(at_once) as pool:
        try:
            futures = [pool.submit(grade_submission, path, coursework, names, limits) for path in submissions]
            for count, future in enumerate(as_completed(futures), start=1):
                done = future.result()
                line = f"[{count}/{len(futures)}] {done.submission}: {results.total(done, exercises)}"
                note(results.printable(f"{line} ({done.notes[0]})" if done.notes else line))
        finally:
            limits.cancelled.set()
    return [future.result() for future in futures]
