"""A loop that will end is allowed to finish, and an infinite loop is stopped."""

import numpy as np
import pytest
from numba import cuda

import explainer as ex
from explainer import simulator


def counting(a, end):
    count = 0
    while count < end:
        count += 1
    a[cuda.grid(1)] = count


def skips_its_end(a, end):
    count = 0
    while count != end:
        count += 2


def cycles(a, end):
    count = 0
    while count != end:
        count = (count + 1) % 4


def moves_away(a, end):
    while a[cuda.grid(1)] < end:
        a[cuda.grid(1)] -= 1


def test_a_converging_loop_may_exceed_the_default_limit():
    out = np.zeros(1024)
    assert ex.simulate(counting, 1, 1024, out, 20_000).ok and out[-1] == 20_000


@pytest.mark.parametrize(("end", "is_stopped"), [(100, False), (102, True)])
def test_a_lower_limit_stops_even_a_converging_loop(end, is_stopped):
    assert ex.simulate(counting, 1, 4, np.zeros(4), end, step_limit=100).ok != is_stopped


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [(skips_its_end, "no sign of ending"), (cycles, "state repeated"), (moves_away, "no sign of ending")],
)
def test_an_infinite_loop_is_stopped_and_cannot_be_suppressed(kernel, expected):
    launch = ex.simulate(kernel, 4, 256, np.zeros(1024), 5, ignore="all")
    assert [finding.kind for finding in launch.findings] == ["step-limit"]
    assert expected in launch.findings[0].message
    assert "stopped" in launch.not_checked[-1]


def test_a_program_does_not_continue_after_a_stopped_launch():
    with simulator.enabled(), pytest.raises(ex.CheckFailed, match="step-limit"):
        cuda.jit(cycles)[1, 1](np.zeros(1), 5)


@cuda.jit(device=True)
def depth_of(n):
    if n == 1:
        return 1
    return 1 + depth_of(n - 1)


def test_recursion_is_refused_past_200_calls():
    def kernel(out, n):
        out[0] = depth_of(n)

    out = np.zeros(1)
    assert ex.simulate(kernel, 1, 1, out, 200).ok and out[0] == 200
    with pytest.raises(ex.InputError, match="limit of 200 recursive calls"):
        ex.simulate(kernel, 1, 1, out, 201)
