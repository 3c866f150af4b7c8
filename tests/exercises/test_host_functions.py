"""If a checked function launches kernels, their findings count against it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from numba import cuda

import explainer as ex
from explainer import exercises, simulator

DOUBLED = exercises.Exercise("doubled", [np.arange(3)], lambda values: 2 * values)


@cuda.jit
def unguarded(values):
    values[cuda.grid(1)] *= 2


def by_simulate(values, threads):
    ex.simulate(unguarded, 1, threads, out := values.copy())
    return out


def by_brackets(values, threads):
    unguarded[1, threads](out := cuda.to_device(values))
    return out.copy_to_host()


def in_its_own_runtime(values, threads):
    with simulator.enabled():
        return by_brackets(values, threads)


def in_a_worker(values, threads):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(by_simulate, values, threads).result()


@pytest.mark.parametrize("runtime", [nullcontext, simulator.enabled])
@pytest.mark.parametrize("host", [by_simulate, by_brackets, in_its_own_runtime, in_a_worker])
def test_a_kernels_finding_fails_a_right_answer(host, runtime):
    with runtime():
        exercises.check(DOUBLED, lambda values: host(values, 3)).raise_if_failed()
        report = exercises.check(DOUBLED, lambda values: host(values, 4))
    assert [finding.kind for finding in report.findings] == ["out-of-bounds", "next"]
    assert "values[cuda.grid(1)] *= 2" in repr(report) and report.launch.kernel == "unguarded"


def test_findings_in_the_oracles_launches_do_not_count():
    exercise = exercises.Exercise("doubled", [np.arange(3)], lambda values: by_simulate(values, 4))
    assert exercises.check(exercise, lambda values: 2 * values).ok


def test_many_launches_are_not_an_infinite_loop(monkeypatch):
    monkeypatch.setattr("explainer.exercises.limits.MAX_INSTRUCTIONS", 2000)
    exercises.check(DOUBLED, lambda values: [by_brackets(values, 3) for _ in range(30)][-1]).raise_if_failed()


def test_a_larger_case_may_take_more_steps(monkeypatch):
    def sum_of_products(values):
        return sum(a * b for a in values for b in values)

    monkeypatch.setattr("explainer.exercises.limits.MAX_INSTRUCTIONS", 2000)
    exercise = exercises.Exercise("square", [list(range(40))], lambda values: sum(values) ** 2)
    exercises.check(exercise, sum_of_products).raise_if_failed()


def test_a_host_function_gets_no_fix_since_none_can_be_tested():
    assert ex.simulate(unguarded, 1, 4, np.arange(3)).findings[0].fix
    report = exercises.check(DOUBLED, lambda values: by_simulate(values, 4))
    assert report.findings[0].fix is None and report.launch.findings[0].fix is None
