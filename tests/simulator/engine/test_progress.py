"""A loop that ends may, and one that does not is stopped."""

import numpy as np
import pytest
from numba import cuda

import explainer as ex
from explainer import simulator


def counting(a, end):
    turns = 0
    while turns < end:
        turns += 1
    a[cuda.grid(1)] = turns


def stepping_over(a, end):
    turns = 0
    while turns != end:
        turns += 2


def going_round(a, end):
    turns = 0
    while turns != end:
        turns = (turns + 1) % 4


def going_away(a, end):
    while a[cuda.grid(1)] < end:
        a[cuda.grid(1)] -= 1


def test_a_loop_that_is_on_course_may_pass_the_limit():
    out = np.zeros(1024)
    assert ex.simulate(counting, 1, 1024, out, 20_000).ok and out[-1] == 20_000


@pytest.mark.parametrize(("end", "is_stopped"), [(100, False), (102, True)])
def test_a_lower_limit_holds_for_any_loop(end, is_stopped):
    assert ex.simulate(counting, 1, 4, np.zeros(4), end, step_limit=100).ok != is_stopped


@pytest.mark.parametrize(
    ("kernel", "said"),
    [(stepping_over, "no end in sight"), (going_round, "never ends"), (going_away, "no end")],
)
def test_an_endless_loop_is_stopped_and_cannot_be_waived(kernel, said):
    launch = ex.simulate(kernel, 4, 256, np.zeros(1024), 5, ignore="all")
    assert [each.kind for each in launch.findings] == ["step-limit"] and said in launch.findings[0].message
    assert "stopped" in launch.not_checked[-1]


def test_a_program_does_not_go_on_with_a_stopped_launch():
    with simulator.enabled(), pytest.raises(ex.CheckFailed, match="step-limit"):
        cuda.jit(going_round)[1, 1](np.zeros(1), 5)
