"""A finding makes `explainer run` fail, however the program ends."""

import json
import subprocess
import sys

import pytest

PRELUDE = """
import atexit, os, sys, threading, time, weakref
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from numba import cuda

@cuda.jit
def fill(values):
    values[cuda.grid(1)] = 1

def overrun():
    fill[1, 8](np.ones(4))
"""
LATE_LAUNCHES = """
def launch(threads):
    time.sleep(0.2)
    fill[1, threads](np.ones(4))

class Owner:
    def __del__(self):
        launch(1)

owner = Owner()
atexit.register(launch, 2)
weakref.finalize(threading.main_thread(), launch, 3)
threading.Thread(target=launch, args=[4]).start()
ThreadPoolExecutor().submit(launch, 5)
"""


def run(folder, code):
    (folder / "program.py").write_text(PRELUDE + code)
    command = [sys.executable, "-m", "explainer", "run", "--report", "report.json", "program.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    report = json.loads((folder / "report.json").read_text())
    assert report["status"] == done.returncode and done.stderr.count("explainer: ") == 1, done.stderr
    return report


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("overrun()\nos._exit(0)", 1),
        ("overrun()\natexit.register(os._exit, 512)", 1),
        ("overrun()\nos.execvp('true', ['true'])", 1),
        ("os._exit(7)", 7),
    ],
)
def test_a_hard_exit_still_gives_the_report_and_its_status(tmp_path, code, status):
    report = run(tmp_path, code)
    assert (report["status"], len(report["findings"])) == (status, code.count("overrun"))


def test_launches_after_the_last_line_of_a_program_are_checked(tmp_path):
    report = run(tmp_path, LATE_LAUNCHES)
    assert (report["status"], report["launches"]) == (1, 5)


def test_threads_may_launch_the_first_kernels_of_a_program_at_once(tmp_path):
    code = "sys.setswitchinterval(1e-5)\nlist(ThreadPoolExecutor(4).map(lambda _: fill[1, 4](np.ones(4)), range(4)))"
    report = run(tmp_path, code)
    assert (report["status"], report["launches"]) == (0, 4)
