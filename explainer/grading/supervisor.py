"""Grade one submission in a process of its own, and stop that process if it takes too long or too much memory."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil

from explainer.base.report import InputError
from explainer.grading.coursework import Coursework, ExerciseMark, Grade
from explainer.grading.submissions import read_cells
from explainer.grading.worker import Job

POLLING_SECONDS = 0.05
# Starting Python, and the simulator's first compilation on a machine, do not count against a submission's time.
START_UP_SECONDS = 300
# A submission that still cannot run after this many statements have been left out gets no marks.
MOST_LEFT_OUT = 5
# Every process that a submission starts inherits this variable, so it is found even after its parent has gone.
MARKER = "EXPLAINER_SUBMISSION"


class Limits(NamedTuple):
    """`seconds` is for running a submission, and again for each exercise. Setting `cancelled` stops all of them."""

    seconds: float
    memory_bytes: int
    cancelled: threading.Event


def grade_submission(path: Path, coursework: Coursework, names: Sequence[str], limits: Limits) -> Grade:
    """Return the marks of a submission, which is never changed. An exercise that was not reached has no mark."""
    grade = Grade(path)
    try:
        _add_marks(grade, coursework, names, limits)
    except InputError as error:
        grade.add_note(str(error))
    except Exception as error:  # A bug of ours, or a full disk, must not lose the rest of the class's marks.
        grade.add_note(f"the grader failed with {type(error).__name__}: {error}, so grade it again")
    return grade


def _add_marks(grade: Grade, coursework: Coursework, names: Sequence[str], limits: Limits) -> None:
    """Run the submission, and run it again without any statement or exercise that had to be stopped."""
    path, cells, stopped = grade.submission.absolute(), read_cells(grade.submission), list[int]()
    while len(grade.marks) < len(names) and len(stopped) <= MOST_LEFT_OUT and not limits.cancelled.is_set():
        with TemporaryDirectory(prefix="explainer-grade-", ignore_cleanup_errors=True) as folder:
            job = Job(coursework, cells, path, stopped, list(grade.marks), Path(folder, "events"))
            attempt = WorkerProcess(job, grade, limits)
            problem = attempt.run()
        if not problem:
            return
        if attempt.exercise:
            grade.add_note(f"{attempt.exercise} {problem}")
            grade.marks.setdefault(
                attempt.exercise, ExerciseMark(False, "stopped", f"Your function {problem}.")
            )
        elif attempt.statement:
            grade.add_note(f"{attempt.place} {problem}, and was left out")
            stopped.append(attempt.statement)
        else:
            grade.add_note(f"starting it {problem}")
            return


class WorkerProcess:
    """One run of `worker.py`. Its marks and notes go into `grade`, and its attributes say how far it got."""

    def __init__(self, job: Job, grade: Grade, limits: Limits) -> None:
        self._job, self._grade, self._limits = job, grade, limits
        self._folder = job.events.parent
        self._seconds_left, self._is_done = float(START_UP_SECONDS), False
        self._clock_seconds, self._cpu_seconds = time.monotonic(), 0.0
        self._processes: set[psutil.Process] = set()
        self.statement, self.place, self.exercise = 0, "", ""

    def run(self) -> str:
        """Return why it had to end early, or an empty string. No process of the submission is left afterwards."""
        (job_file := self._folder / "job").write_bytes(pickle.dumps(self._job))
        (own_folder := self._folder / "work").mkdir()
        self._job.events.touch()
        variables = {MARKER: str(self._folder), "MPLBACKEND": "agg", "TMPDIR": str(own_folder)}
        variables |= {"IPYTHONDIR": str(self._folder), "PYTHONDONTWRITEBYTECODE": "1"}
        with self._job.events.open("rb") as events:
            process = psutil.Popen(
                [sys.executable, "-P", "-c", "from explainer.grading.worker import main; main()", job_file],
                cwd=own_folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._processes.add(process)
            try:
                return self._watch(process, events)
            finally:
                with suppress(OSError, AttributeError):  # Windows has no process groups.
                    os.killpg(process.pid, signal.SIGKILL)
                self._end_processes()

    def _watch(self, process: Any, events: Any) -> str:
        unread = b""
        while not self._limits.cancelled.wait(POLLING_SECONDS):
            status = process.poll()
            self._seconds_left -= self._seconds_used(process)
            *lines, unread = (unread + events.read()).split(b"\n")
            for line in lines:
                with suppress(ValueError, TypeError, AttributeError):  # The submission wrote to our file.
                    self._handle(json.loads(line))
            if self._is_done:
                break
            if status is not None:
                return (
                    f"crashed Python (signal {-status})"
                    if status < 0
                    else f"ended Python with status {status}"
                )
            if self._seconds_left < 0:
                return f"did not finish in {self._limits.seconds:g} seconds"
            if self._memory_in_use(process) > self._limits.memory_bytes:
                return f"used more than {self._limits.memory_bytes >> 20:,} MB of memory"
        return ""

    def _handle(self, event: dict[str, Any]) -> None:
        self.statement, self.place = event.get("statement", self.statement), event.get("place", self.place)
        self.exercise = event.get("exercise", self.exercise)
        if "step" in event:
            self._seconds_left, self._is_done = self._limits.seconds, event["step"] == "done"
        if "note" in event:
            self._grade.add_note(event["note"])
        if "mark" in event:
            self._grade.marks[self.exercise] = ExerciseMark(*event["mark"])

    def _seconds_used(self, worker: Any) -> float:
        """Return the time since the last call, without any that the worker spent waiting for a busy processor."""
        clock_before, cpu_before = self._clock_seconds, self._cpu_seconds
        self._clock_seconds = time.monotonic()
        elapsed = self._clock_seconds - clock_before
        with suppress(psutil.Error):
            times = worker.cpu_times()
            self._cpu_seconds = times.user + times.system
            # Other systems say that a sleeping process is running, so its time would never be up.
            if psutil.LINUX and worker.status() == psutil.STATUS_RUNNING:
                return min(elapsed, self._cpu_seconds - cpu_before)
        return elapsed

    def _memory_in_use(self, worker: Any) -> int:
        with suppress(psutil.Error):
            self._processes.update(worker.children(recursive=True))
        total = 0
        for process in self._processes:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def _end_processes(self) -> None:
        """Kill the worker and everything that it started, until nothing is left to start more."""
        processes = self._processes | self._marked_processes()
        while processes:
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(processes, timeout=POLLING_SECONDS)
            processes = self._marked_processes()

    def _marked_processes(self) -> set[psutil.Process]:
        everyone = psutil.process_iter(["environ"], ad_value=None)
        return {
            process
            for process in everyone
            if (process.info["environ"] or {}).get(MARKER) == str(self._folder)
        }
