"""A student cannot pass by suppressing a finding, but may use an instructor's code that does."""

from dataclasses import replace

import numpy as np
import pytest

import explainer as ex
from explainer import exercises

COMMENT = "  # explainer: ignore[same-value-race]"
CLEAR = "@cuda.jit(device=True)\ndef clear(values):\n    values[0] = 0"
KERNEL = "@cuda.jit\ndef kernel(values):\n    clear(values)"
ORACLE = "def oracle(values):\n    return [0, *values[1:]]"


def reports(oracle, kernel, **options):
    """Check the kernel in a kernel's exercise, and then in a host function's."""

    def host(values):
        ex.simulate(kernel, 1, 3, out := values.copy(), **options)
        return out

    exercise = exercises.Exercise("cleared", [np.arange(1, 4)], oracle)
    as_a_kernel = replace(exercise, launch=lambda values: (1, 3, values))
    return exercises.check(as_a_kernel, kernel), exercises.check(exercise, host)


@pytest.mark.parametrize("place", ["the kernel", "its cell", "another cell", "the oracle's cell"])
def test_a_students_comment_fails_the_exercise(saved, place):
    oracle = saved(ORACLE)["oracle"]
    if place == "the kernel":
        names = saved(KERNEL + COMMENT, clear=saved(CLEAR)["clear"])
    elif place == "another cell":
        names = saved(KERNEL, clear=saved(CLEAR + COMMENT)["clear"])
    else:
        names = saved(f"{ORACLE}\n{CLEAR}{COMMENT}\n{KERNEL}")
    if place == "the oracle's cell":  # The checked function is in it too, so it is not only the instructor's.
        checked = reports(names["oracle"], names["kernel"])[:1]
    else:
        checked = reports(oracle, names["kernel"])
    for report in checked:
        assert report.findings[0].kind == "suppressed"
        assert "hides a finding (same-value-race)" in report.findings[0].message


def test_an_instructors_comment_passes_and_is_named_as_not_checked(saved):
    given = saved(f"{ORACLE}\n{CLEAR}{COMMENT}")
    for report in reports(given["oracle"], saved(KERNEL, clear=given["clear"])["kernel"]):
        assert report.ok and "same-value-race on line" in report.not_checked[0]


def test_an_instructors_solution_may_have_a_comment(saved):
    given = saved(f"{ORACLE}\n{CLEAR}{COMMENT}\n{KERNEL}")
    exercise = exercises.Exercise(
        "cleared", [np.arange(1, 4)], given["oracle"], given["kernel"], launch=lambda values: (1, 3, values)
    )
    assert exercises.check(exercise, exercise.solution).ok


def test_a_host_function_may_not_ignore_a_kind(saved):
    names = saved(f"{ORACLE}\n{CLEAR}\n{KERNEL}")
    _, report = reports(names["oracle"], names["kernel"], ignore="same-value-race")
    assert report.findings[0].kind == "suppressed" and "ignore='same-value-race'" in repr(report)
