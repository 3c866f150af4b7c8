"""The parts of grading that need no second process."""

import csv
import json
import threading
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from explainer import exercises
from explainer.base.report import InputError
from explainer.exercises import Exercise
from explainer.grading import results, supervisor
from explainer.grading.coursework import Coursework, ExerciseMark, Grade
from explainer.grading.submissions import find_submissions, read_cells
from explainer.grading.worker import Job

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
TASK = Exercise("task", [(1,)], abs, points=Fraction(1, 2))
LIMITS = supervisor.Limits(60, 2 << 30, threading.Event())


@pytest.mark.parametrize("lesson", [1, 2, 3, 4])
def test_a_lessons_cells_and_solutions_name_each_function_as_its_exercise(lesson):
    code = "\n".join(cell.code for cell in read_cells(NOTEBOOKS[lesson - 1]))
    for exercise in Coursework(None, lesson, 1).load():
        assert code.count(f"def {exercise.name}(") == 1
        assert f"def {exercise.name}(" in exercises.solution(exercise)


def test_a_lesson_earns_points_only_where_it_is_solved(tmp_path):
    notebook = json.loads(NOTEBOOKS[0].read_text())
    (cell,) = [cell for cell in notebook["cells"] if "def round_up(" in "".join(cell["source"])]
    cell["source"] = exercises.solution("round_up")
    (cell,) = [cell for cell in notebook["cells"] if "def long2_binding(" in "".join(cell["source"])]
    cell["source"] = "".join(cell["source"]).replace("i64", "c_long")
    (path := tmp_path / "lesson.ipynb").write_text(json.dumps(notebook))
    grade = supervisor.grade_submission(path, Coursework(None, 1, 1), exercises.names(1), LIMITS)
    assert [mark.mistake for mark in grade.marks.values()] == ["", "unfinished", "unfinished", ""]
    assert grade.marks["round_up"].has_passed and grade.marks["long2_binding"].has_passed and not grade.notes


def test_an_error_in_the_supervisor_becomes_a_note_and_keeps_the_marks_so_far(tmp_path, monkeypatch):
    def fail(worker):
        worker._grade.marks["first"] = ExerciseMark(True)
        raise OSError("no space left")

    monkeypatch.setattr(supervisor.WorkerProcess, "run", fail)
    (path := tmp_path / "work.py").touch()
    grade = supervisor.grade_submission(path, Coursework(None, 1, 1), ["first", "second"], LIMITS)
    assert grade.marks == {"first": ExerciseMark(True)}
    assert "OSError: no space left" in grade.notes[0]


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux says which processes are ready to run")
@pytest.mark.parametrize(("status", "seconds"), [(psutil.STATUS_RUNNING, 3), (psutil.STATUS_SLEEPING, 100)])
def test_waiting_for_a_busy_processor_is_not_counted_but_sleeping_is(tmp_path, monkeypatch, status, seconds):
    monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=iter([0, 100]).__next__))
    job = Job(Coursework(None, 1, 1), [], tmp_path, [], [], tmp_path / "events")
    process = SimpleNamespace(cpu_times=lambda: SimpleNamespace(user=2, system=1), status=lambda: status)
    assert supervisor.WorkerProcess(job, Grade(tmp_path), LIMITS)._seconds_used(process) == seconds


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\n1 / 0", r"ZeroDivisionError at .*2"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit", "SystemExit"),
        ("", "defines no exercise"),
        ("from explainer import exercises\nexercises.define('a', [1], abs, points=-1)", "points must be"),
    ],
)
def test_a_broken_instructors_module_is_refused(tmp_path, source, cause):
    (file := tmp_path / "instructor.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        Coursework(file, None, 1).load()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ipynb", b"[]", "not a Jupyter notebook"),
        ("a.ipynb", b"[" * 100_000, "not valid JSON"),
        ("a.py", b"\xff\xfe", "UTF-8"),
        ("a.pdf", b"", "neither a notebook"),
    ],
    ids=["list", "deep", "encoding", "pdf"],
)
def test_an_unreadable_submission_is_explained(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_cells(tmp_path / name)


def test_a_folder_gives_each_file_once_and_no_checkpoints(tmp_path):
    (tmp_path / ".ipynb_checkpoints").mkdir()
    for name in ("a.py", "notes.txt", ".ipynb_checkpoints/a.ipynb"):
        (tmp_path / name).touch()
    assert find_submissions([tmp_path, tmp_path / "a.py"]) == [tmp_path / "a.py"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=cmd.ipynb", "'=cmd.ipynb"),
        (" @a.py", "' @a.py"),
        ("a;+b.py", "a;'+b.py"),
        ("a\r-b.py", "a\r'-b.py"),
        ('a,"b"\n<i>.py', 'a,"b"\n<i>.py'),
    ],
)
def test_names_and_notes_stay_text_in_the_spreadsheet(tmp_path, name, cell):
    results.write_spreadsheet(
        tmp_path / "out.csv", [Grade(Path(name), {"task": ExerciseMark(True)}, [name])], [TASK]
    )
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["submission", "task", "total", "note"], [cell, "0.5", "0.5", cell]]


def test_names_and_notes_stay_text_on_a_page(tmp_path):
    grade = Grade(Path("<img>.py"), {"task": ExerciseMark(False, "error", "<img>")}, ["<img>"])
    results.write_feedback(tmp_path / "page.html", grade, [TASK])
    page = (tmp_path / "page.html").read_text()
    assert "<img>" not in page and "&lt;img&gt;" in page


def test_every_submission_gets_a_page_of_its_own():
    names = results.page_names([Path(name) for name in ("a/w.py", "b/w.py", "a/W.ipynb", "a-w.py", "<\n.py")])
    assert names == ["a-w.html", "b-w.html", "a-W-2.html", "a-w-3.html", "__.html"]
