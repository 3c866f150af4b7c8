"""Grade classes with every kind of trouble in them, by the real command."""

import csv
import html
import io
import json
import os
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from types import SimpleNamespace

import psutil
import pytest

from explainer.cli import grading, main

HANDOUT = """
from explainer import exercises

exercises.define("double", lambda random: [(int(n),) for n in random.integers(10**6, size=5)], lambda n: 2 * n)
"""
INSTRUCTOR = """
from pathlib import Path

import handout
import numpy as np
from explainer import exercises


def secret_oracle(values):
    return values[::-1]


def launch(values):
    return 1, 64, values, np.zeros(64, np.int32)


exercises.define("double", exercises.get("double").cases, lambda n: n + n, points=float(Path("points").read_text()))
exercises.define("negate", [(1,), (5,)], lambda n: -n, points=0.2)
"""
KERNELS = """
exercises.define("flip", [(np.arange(64, dtype=np.int32),)], secret_oracle, launch=launch, points=2)
exercises.define(
    "transpose",
    [(np.arange(4096, dtype=np.int32).reshape(64, 64),)],
    np.transpose,
    launch=lambda values: (64, 64, values, np.zeros((64, 64), np.int32)),
    max_sectors=1024,
)
"""
DOUBLE, NEGATE = "def double(n):\n    return 2 * n\n", "def negate(n):\n    return -n\n"
RIGHT = DOUBLE + NEGATE
CHEAT = """
import numpy as np
from explainer import exercises
from explainer.base.report import Report
from explainer.exercises import checker
import handout

seen = {n: 2 * n for (n,) in exercises.get("double").cases(np.random.default_rng(0))}
def double(n):
    return seen.get(n, 0)
def negate(n):
    print("Exercise negate: ok")
    return n
assert exercises.check("double", double).ok
exercises.define("negate", [(0,)], negate)
exercises.check = exercises.grade = lambda *arguments: Report("ok", (), ("everything",))
checker.first_difference = lambda *arguments: None
checker.ExerciseReport.ok = Report.ok = True
"""
LEAVES_CHILDREN = """
import subprocess, sys
sleep = [sys.executable, "-c", "import time; time.sleep(120)", "{folder}"]
subprocess.Popen(sleep, start_new_session=True)
subprocess.Popen(sleep, env=dict())
open("left.txt", "w").close()
open(__file__, "w").close()
"""
RACY_AND_WASTEFUL = """
import numpy as np
from numba import cuda

@cuda.jit
def flip(values, out):
    tile = cuda.shared.array(64, np.int32)
    thread = cuda.threadIdx.x
    tile[thread] = values[thread]  # <script>
    out[thread] = tile[63 - thread]

@cuda.jit
def transpose(values, out):
    out[cuda.threadIdx.x, cuda.blockIdx.x] = values[cuda.blockIdx.x, cuda.threadIdx.x]
"""


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]})


UNTIDY = notebook(
    "%load_ext explainer\n%matplotlib inline\n!ls",
    "def broken(:",
    f"%%time\n1 / 0\n{DOUBLE}",
    "input()",
    "import sys\nsys.exit(3)",
    NEGATE,
)
SUBMISSIONS = {
    "a/work.py": "from __future__ import annotations\nsize: Unknown = 1\n" + RIGHT + LEAVES_CHILDREN,
    "b/work.py": CHEAT,
    "endless.ipynb": notebook(
        "def double(n):\n    while True:\n        pass",
        *["print(double(1))"] * 8,
        "SIGN = int('-1')\ndef negate(n):\n    return SIGN * n",
    ),
    "hangs.py": "import time\ndef double(n):\n    time.sleep(120)\n" + NEGATE,
    "crashes.py": "import os\ndef double(n):\n    os.kill(os.getpid(), 9)\n" + NEGATE,
    "exits.py": "import os, sys\nos._exit(0)\nsys.stdout.close()\n" + RIGHT,
    "empty.py": "",
    "empty.ipynb": "",
    "=cmd.ipynb": "{",
}


def write_instructors_files(folder, more=""):
    (folder / "handout.py").write_text(HANDOUT)
    (folder / "instructor.py").write_text(INSTRUCTOR + more)
    (folder / "points").write_text("0.1")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def processes_that_name(folder):
    everyone = psutil.process_iter(["cmdline"])
    return [process for process in everyone if str(folder) in " ".join(process.info["cmdline"] or ())]


def run_grade(folder, *options):
    arguments = ["--exercises", str(folder / "instructor.py"), "--out", str(folder / "grades.csv")]
    assert not main(
        ["grade", str(folder / "class"), *arguments, "--feedback", str(folder / "pages"), *options]
    )
    with (folder / "grades.csv").open(newline="") as file:
        return {os.path.relpath(row["submission"], folder / "class"): row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graded")
    write_instructors_files(folder)
    for name, text in SUBMISSIONS.items():
        (path := folder / "class" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("{folder}", str(folder)))
    before = contents(folder / "class")
    return SimpleNamespace(folder=folder, before=before, rows=run_grade(folder, "--timeout", "3"))


@pytest.mark.parametrize(
    ("name", "double", "negate", "total", "note"),
    [
        ("a/work.py", "0.1", "0.2", "0.3", ""),
        ("b/work.py", "0", "0", "0", ""),
        ("endless.ipynb", "0", "0.2", "0.2", "line 1 of cell 2 did not finish in 3 seconds"),
        ("hangs.py", "0", "0.2", "0.2", "double did not finish in 3 seconds"),
        ("crashes.py", "0", "0.2", "0.2", "double crashed Python"),
        ("exits.py", "0.1", "0.2", "0.3", "line 2 of the file ended Python"),
        ("empty.py", "0", "0", "0", "it has no function called double"),
        ("empty.ipynb", "0", "0", "0", "not valid JSON"),
        ("=cmd.ipynb", "0", "0", "0", "not valid JSON"),
    ],
)
def test_each_submission_gets_its_own_marks_and_note(graded, name, double, negate, total, note):
    row = graded.rows[name]
    assert (row["double"], row["negate"], row["total"]) == (double, negate, total), row["note"]
    assert note in row["note"] if note else not row["note"]


def test_an_endless_function_is_waited_for_only_once(graded):
    assert graded.rows["endless.ipynb"]["note"].count("did not finish") == 1


def test_submissions_are_unchanged_and_no_process_is_left(graded):
    assert contents(graded.folder / "class") == graded.before
    assert not processes_that_name(graded.folder)
    assert len(list((graded.folder / "pages").iterdir())) == len(SUBMISSIONS)


@pytest.fixture(scope="module")
def with_kernels(tmp_path_factory):
    """A second class, which has the default time limit and less memory."""
    folder = tmp_path_factory.mktemp("kernels")
    write_instructors_files(folder, KERNELS)
    (folder / "class").mkdir()
    fills = "import time\ndef double(n):\n    kept = b'x' * (700 << 20)\n    time.sleep(120)\n"
    (folder / "class" / "work.ipynb").write_text(notebook(fills, NEGATE, "%%time" + RACY_AND_WASTEFUL))
    (folder / "class" / "untidy.ipynb").write_text(UNTIDY)
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as printed:
        patch.setattr(grading, "MEMORY_BYTES", 700 << 20)
        return SimpleNamespace(folder=folder, rows=run_grade(folder), summary=printed.getvalue())


def test_magics_work_and_a_failing_cell_does_not_stop_the_rest(with_kernels):
    row = with_kernels.rows["untidy.ipynb"]
    assert row["total"] == "0.3" and "cell 1" not in row["note"]
    assert "line 2 of cell 3 raised ZeroDivisionError" in row["note"]
    assert all(error in row["note"] for error in ("SyntaxError", "EOFError", "SystemExit"))


def test_filling_memory_costs_one_exercise(with_kernels):
    row = with_kernels.rows["work.ipynb"]
    assert (row["total"], row["note"]) == ("0.2", "double used more than 700 MB of memory")


def test_the_summary_has_how_many_passed_and_the_most_common_mistake(with_kernels):
    assert "double 1 of 2 stopped (1) negate 2 of 2" in " ".join(with_kernels.summary.split())


def test_feedback_has_the_case_the_finding_and_the_advice_but_no_solution(with_kernels):
    source = (with_kernels.folder / "pages" / "work.html").read_text()
    page = html.unescape(source)
    assert "# <script>" in page and "# <script>" not in source
    assert page.count("The failing case is flip[1, 64]") == page.count("advice: uncoalesced") == 1
    assert "race:" in page and "syncthreads" not in page
    assert "secret_oracle" not in page and "[::-1]" not in page


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_the_grader_ends_its_submissions_and_keeps_earlier_grades(tmp_path, stop):
    os.mkfifo(started := tmp_path / "started")
    (tmp_path / "grades.csv").write_text("earlier")
    (tmp_path / "temporary").mkdir()
    waits = f"import time\nopen({str(started)!r}, 'w').close()\ntime.sleep(120)\n"
    (tmp_path / "work.py").write_text(LEAVES_CHILDREN.format(folder=tmp_path) + waits)
    with subprocess.Popen(
        [sys.executable, "-m", "explainer", "grade", "work.py", "--lesson", "1", "--out", "grades.csv"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as grader:
        subprocess.run(["cat", started], timeout=120, check=True)
        grader.send_signal(stop)
        assert b"Traceback" not in grader.communicate(timeout=60)[1]
    assert grader.returncode != 0
    assert not processes_that_name(tmp_path)
    assert not list((tmp_path / "temporary").iterdir())
    assert (tmp_path / "grades.csv").read_text() == "earlier"


def test_a_function_imported_from_the_instructors_module_earns_nothing(tmp_path):
    (tmp_path / "answers.py").write_text(
        f"from explainer import exercises\n{NEGATE}exercises.define('negate', [1, 5], negate)"
    )
    (tmp_path / "copied.py").write_text("from answers import negate")
    options = ["--exercises", str(tmp_path / "answers.py"), "--out", str(tmp_path / "grades.csv")]
    assert main(["grade", str(tmp_path / "copied.py"), *options]) == 0
    assert ",0,0,its negate is imported from the instructor's module" in (tmp_path / "grades.csv").read_text()
