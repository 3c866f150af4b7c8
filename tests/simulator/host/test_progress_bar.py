"""A slow launch shows its progress on stderr, and a quick or hidden one does not."""

import io
import os
import re
import sys
from contextlib import redirect_stderr
from itertools import chain, count

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numba import cuda

import explainer as ex
from explainer.simulator.host import progress_bar


def add_up(out, rounds):
    for step in range(rounds):
        out[cuda.grid(1)] += step


def racy(out):
    out[0] += 1


def set_clock(monkeypatch, seconds_per_reading):
    readings = count(0, seconds_per_reading)
    monkeypatch.setattr(progress_bar, "monotonic", lambda: next(readings))
    return readings


def test_a_quick_launch_is_silent_even_after_a_pause_to_compile(monkeypatch, capfd):
    readings = chain([0], count(20, 0.001))
    monkeypatch.setattr(progress_bar, "monotonic", lambda: next(readings))
    ex.simulate(add_up, 1, 32, np.zeros(32), 10)
    assert capfd.readouterr() == ("", "")


def test_a_log_gets_a_line_now_and_then_even_while_one_batch_runs(monkeypatch, capfd):
    readings = set_clock(monkeypatch, 1)
    ex.simulate(add_up, 32, 1024, np.zeros(32 * 1024), 30)
    out, err = capfd.readouterr()
    lines = err.splitlines()
    assert not out and "\r" not in err and len(lines) <= 1 + next(readings) / 30
    assert lines[0] == "Simulating add_up: 0 of 32 blocks done after 12 s"
    assert lines[1] == "Simulating add_up: 0 of 32 blocks done after 43 s"
    assert "16 of 32 blocks done" in lines[-1]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_that_is_erased(monkeypatch):
    set_clock(monkeypatch, 1)
    screen, device = os.openpty()
    with (
        os.fdopen(device, "w") as terminal,
        redirect_stderr(terminal),
        os.fdopen(screen, "rb", buffering=0) as reader,
    ):
        ex.simulate(add_up, 1, 32, np.zeros(32), 4)
        print(file=sys.stderr, flush=True)
        shown = reader.readline().decode()
    assert re.fullmatch(r"(\rSimulating add_up: 0 of 1 blocks done after \d+ s \| +\|)+\r {79}\r\r\n", shown)


def test_the_reruns_for_a_fix_and_captured_output_get_no_progress(monkeypatch, capfd):
    set_clock(monkeypatch, 100)
    monkeypatch.setattr(progress_bar, "QUIET_UPDATES", 0)
    launch = ex.simulate(racy, 1, 32, np.zeros(1))
    assert "Simulating racy again, to explain a finding" in capfd.readouterr().err
    assert launch.findings[0].fix
    with redirect_stderr(io.StringIO()) as captured:
        ex.simulate(racy, 1, 32, np.zeros(1))
    assert not captured.getvalue() and capfd.readouterr() == ("", "")


def test_a_notebook_that_a_tool_runs_stores_no_progress():
    cell = nbformat.v4.new_code_cell("""
import explainer as ex
from explainer.simulator.host import progress_bar
progress_bar.QUIET_UPDATES = progress_bar.REDRAW_SECONDS = 0

def idle():
    pass

assert ex.simulate(idle, 1, 1).ok
""")
    assert NotebookClient(nbformat.v4.new_notebook(cells=[cell])).execute().cells[0].outputs == []
