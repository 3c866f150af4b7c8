"""A finding has the call stack and the variables of each of its threads."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numba import cuda
from planted import line_of, overrun, racy_scan, search

import explainer as ex


@pytest.mark.parametrize("seed", [None, 1])
def test_a_finding_in_a_library_function_shows_the_users_line_and_keeps_every_frame(seed):
    (finding,) = overrun(seed=seed).findings
    outer, inner = finding.stack
    assert (outer.function, outer.line, inner.function) == ("search", line_of(search, 4), "lower_bound")
    assert outer.variables["i"] == 64 * finding.block + finding.thread and outer.variables["n"] == 200
    assert inner.variables["middle"] == 200 and inner.variables["key"] == outer.variables["i"] * 5 // 2
    assert str(finding).startswith(
        f"{outer.file}:{outer.line}: out-of-bounds: prefix[200] is outside the array"
    )
    assert finding.array == "prefix" and finding.labels[0].alias == ("values", (200,))
    assert f"reads prefix[200] inside lower_bound (i = {outer.variables['i']}, n = 200)" in finding.message


def test_a_race_has_each_sides_variables_as_they_were_then():
    def kernel(a):
        iteration = 0
        if cuda.blockIdx.x == 0:
            for iteration in range(5):
                a[iteration] = 1
        elif cuda.blockIdx.x == 299:
            wanted = a[2]
            print(wanted + iteration)

    for blocks, threads in ((300, 1), (300, 64)):  # In one batch, and in two.
        launch = ex.simulate(kernel, blocks, threads, np.zeros(5))
        finding = next(finding for finding in launch.findings if finding.kind == "race")
        writer = next(label for label in finding.labels if label.block == 0)
        assert writer.stack[0].variables["iteration"] == 2 and finding.scope == "grid"


def test_a_races_scope_comes_from_its_furthest_threads_and_the_widest_is_listed_first():
    def kernel(a):
        t, block = cuda.threadIdx.x, cuda.blockIdx.x
        a[0, block, t] = a[0, block, t ^ 1] + 1
        near = a[1, block, 0]
        far = a[2, 0, 0]
        if t == 0:
            a[1, block, 0] = near + 1
        if t == block == 0:
            a[2, 0, 0] = far + 1

    found = ex.simulate(kernel, 2, 64, np.zeros((3, 2, 64))).findings
    assert [(finding.scope, finding.index[0]) for finding in found] == [
        ("grid", 2),
        ("block", 1),
        ("warp", 0),
    ]
    assert found[1].other.thread >= 32 and "two threads of block 0" in found[1].message


def test_a_lost_update_has_a_note_that_no_barrier_can_help():
    def count(total):
        total[0] += 1

    assert "no barrier can separate" in ex.simulate(count, 1, 4, np.zeros(1)).findings[0].message
    assert "no barrier can separate" not in racy_scan().findings[0].message


class Pair(NamedTuple):
    rows: np.ndarray
    last: int


def test_a_label_names_an_array_as_its_line_does():
    def kernel(pair):
        row = pair.rows[1]
        row[pair.last] = 1
        row[2] = cuda.grid(1)

    outside, race = ex.simulate(kernel, 1, 2, Pair(np.zeros((2, 3)), 3)).findings
    assert outside.summary == "pair.rows[1, 3] is outside the array, whose shape is (2, 3)"
    assert "writes row[3], which is in pair.rows (pair.last = 3)" in outside.message
    assert "writes row[2], which is in pair.rows" in race.message and race.index == (1, 2)


@cuda.jit(device=True)
def descend(a, n):
    return a[7] if n == 0 else descend(a, n - 1)


def test_each_recursive_call_has_its_frame():
    (finding,) = ex.simulate(lambda a: print(descend(a, 3)), 1, 1, np.zeros(2)).findings
    assert [frame.variables.get("n") for frame in finding.stack] == [None, 3, 2, 1, 0]


def test_a_variable_left_by_an_earlier_call_is_not_shown():
    @cuda.jit(device=True)
    def peek(a, iteration):
        value = a[iteration]
        later = value + 1
        return later * later

    def kernel(a):
        for iteration in range(2):
            peek(a, iteration)

    assert ex.simulate(kernel, 1, 1, np.zeros(1)).findings[0].stack[1].variables.keys() == {"a", "iteration"}


def test_the_second_run_changes_no_array_and_prints_nothing(capsys):
    def kernel(a):
        print(1)
        a[0] += 1
        a[1] = 1

    values = np.zeros(1)
    assert not ex.simulate(kernel, 1, 1, values) and values[0] == 1 and capsys.readouterr().out == "1\n"


def test_a_report_survives_pickling():
    launch = racy_scan()
    copy = pickle.loads(pickle.dumps(launch))
    assert copy == launch and copy.findings[0].other.stack == launch.findings[0].other.stack
    assert list(copy.lines) == list(launch.lines)
