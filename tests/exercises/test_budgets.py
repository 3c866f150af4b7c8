"""Budgets for a whole launch: who passes them, and what a student is told."""

from html import escape

import numpy as np
import pytest
from numba import cuda, int32

import explainer as ex
from explainer import exercises
from explainer.exercises.checker import MAX_FAILURES
from explainer.exercises.exercise import BUDGETS

TILE, BINS, THREADS = 32, 4, 128


def transpose(sizes=(TILE, 2 * TILE), **budgets):
    def launch(matrix):
        tiles = -(-len(matrix) // TILE)
        return (tiles, tiles), (TILE, TILE), matrix, np.zeros_like(matrix)

    cases = [np.arange(size * size, dtype=np.int32).reshape(size, size) for size in sizes]
    budgets = {"max_sectors": lambda matrix: matrix.size / 4, "max_bank_conflicts": 0} | budgets
    return exercises.Exercise("transpose", cases, np.transpose, launch=launch, **budgets)


def naive_transpose(matrix, out):
    x, y = cuda.grid(2)
    if x < len(matrix) and y < len(matrix):
        value = matrix[y, x]
        out[x, y] = value


def tiled_transpose(width):
    def kernel(matrix, out):
        tile = cuda.shared.array((TILE, width), int32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
        tile[y, x] = matrix[top + y, left + x]
        cuda.syncthreads()
        out[left + y, top + x] = tile[x, y]

    return kernel


def histogram(sizes=(16, 512)):
    return exercises.Exercise(
        "histogram",
        [np.arange(size) % BINS for size in sizes],
        lambda values: np.bincount(values, minlength=BINS),
        launch=lambda values: (-(-len(values) // THREADS), THREADS, values, np.zeros(BINS, np.int32)),
        max_atomics=lambda values: BINS * -(-len(values) // THREADS),
    )


def naive_histogram(values, counts):
    index = cuda.grid(1)
    if index < len(values):
        cuda.atomic.add(counts, values[index], 1)


def privatised_histogram(values, counts):
    own = cuda.shared.array(BINS, int32)
    thread, index = cuda.threadIdx.x, cuda.grid(1)
    if thread < BINS:
        own[thread] = 0
    cuda.syncthreads()
    if index < len(values):
        cuda.atomic.add(own, values[index], 1)
    cuda.syncthreads()
    if thread < BINS:
        cuda.atomic.add(counts, thread, own[thread])


@pytest.mark.parametrize(
    ("exercise", "kernel", "cost", "kind", "code"),
    [
        (transpose(), naive_transpose, "1,152 sectors; the budget is 256", "uncoalesced", "out[x, y] ="),
        (
            transpose(),
            tiled_transpose(TILE),
            "992 bank conflicts; the budget is 0",
            "bank-conflicts",
            "tile[x, y]",
        ),
        (
            histogram(),
            naive_histogram,
            "16 global atomics; the budget is 4",
            "atomic-contention",
            "atomic.add",
        ),
    ],
    ids=["sectors", "conflicts", "atomics"],
)
def test_a_kernel_over_its_budget_gets_the_relevant_advice(exercise, kernel, cost, kind, code):
    report = exercises.check(exercise, kernel)
    assert [finding.kind for finding in report.findings] == ["over-budget", "next"]
    assert [advice.kind for advice in report.advice] == [kind]
    for shown in (repr(report), report._repr_html_()):
        assert "FAILED, 1 finding" in shown and cost in shown and f"advice: {kind}" in shown and code in shown
        assert "halve" not in shown


@pytest.mark.parametrize(
    ("exercise", "kernel", "cost"),
    [
        (
            transpose(),
            tiled_transpose(TILE + 1),
            "1,024 sectors (budget 1,024), 0 bank conflicts (budget 0), 0 global",
        ),
        (histogram(), privatised_histogram, "0 bank conflicts, 16 global atomics (budget 16)"),
    ],
    ids=["transpose", "histogram"],
)
def test_a_passing_kernel_shows_the_cost_of_the_largest_case(exercise, kernel, cost):
    report = exercises.check(exercise, kernel)
    assert report.ok and not report.advice
    for shown in (repr(report), report._repr_html_()):
        assert cost in shown and f"largest case, {exercise.name}[" in shown


@pytest.mark.parametrize("small_cases", [1, MAX_FAILURES + 1])
def test_the_advice_comes_from_a_larger_case_if_the_smallest_has_none(small_cases):
    report = exercises.check(histogram([*range(5, 5 + small_cases), 512]), naive_histogram)
    assert "5 global atomics" in report.findings[0].message
    assert [advice.kind for advice in report.advice] == ["atomic-contention"]
    assert "larger case that is also over the budget, histogram[4, 128]" in repr(report)


@pytest.mark.parametrize(
    ("exercise", "kernel", "words"),
    [
        (histogram([5]), naive_histogram, "5 of the launch's 5 global atomics"),
        (transpose([TILE], max_sectors=255), tiled_transpose(TILE + 1), "128 of the launch's 256 sectors"),
    ],
    ids=["atomics", "sectors"],
)
def test_the_most_expensive_line_is_named_if_no_rule_applies(exercise, kernel, words):
    report = exercises.check(exercise, kernel)
    [advice] = report.advice
    assert advice.kind == "most-expensive-line" and advice.file == __file__
    assert words in repr(report) and escape(words) in report._repr_html_()


def test_a_case_is_shown_even_if_the_oracle_has_no_parameter_names():
    assert "with matrix=[[0, 1], [2, 3]]" in repr(
        exercises.check(transpose([2], max_sectors=4), naive_transpose)
    )


def test_a_kernel_that_reloads_its_input_gets_the_advice_on_reloads():
    def ranks(values, out):
        for value in values:
            out[cuda.grid(1)] += value < values[cuda.grid(1)]

    exercise = exercises.Exercise(
        "ranks",
        [np.arange(THREADS)],
        lambda values: values,
        launch=lambda values: (1, THREADS, values, np.zeros_like(values)),
        max_sectors=THREADS,
    )
    assert [advice.kind for advice in exercises.check(exercise, ranks).advice] == ["reloads"]


def test_a_wrong_answer_is_reported_before_its_cost():
    def wrong(values, counts):
        cuda.atomic.add(counts, 0, 1)

    report = exercises.check(histogram(), wrong)
    assert report.findings[0].kind == "wrong-answer" and not report.advice


@pytest.mark.parametrize("option", [*BUDGETS, "shared_bytes", "max_reads"])
@pytest.mark.parametrize("value", [-1, float("nan"), "8", True, [8]])
def test_a_bad_budget_is_refused_when_it_is_defined(option, value):
    launch = None if option == "max_reads" else len
    with pytest.raises(ex.InputError, match=f"{option} must be a"):
        exercises.define("refused", [1], abs, launch=launch, **{option: value})
    assert "refused" not in exercises.names()


@pytest.mark.parametrize("value", [-1, float("nan"), "8"])
def test_a_budget_function_with_a_bad_result_is_the_instructors_error(value):
    with pytest.raises(ex.InputError, match="transpose's max_sectors function must be a number from 0 up"):
        exercises.check(transpose([2], max_sectors=lambda matrix: value), naive_transpose)


@pytest.mark.parametrize("value", [None, float("inf"), np.int64(4), 4.5])
def test_a_budget_function_may_return_any_number_or_no_limit(value):
    assert exercises.check(transpose([2], max_sectors=lambda matrix: value), naive_transpose).ok
