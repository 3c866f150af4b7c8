"""Rounding must not fail a right answer, and the tolerance must not pass a wrong one."""

from math import inf, nan

import numpy as np
import pytest
from numba import cuda, float32

import explainer as ex
from explainer import exercises
from explainer.simulator import device_array


def passes(oracle, function, *case, **options):
    return exercises.check(exercises.Exercise("floats", [case], oracle, **options), function).ok


def normal(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def running_sum(values):
    return np.cumsum(values)[-1]


def matrix_product(skipped):
    def kernel(a, b, out):
        column, row = cuda.grid(2)
        total = float32(0)
        for k in range(skipped, 64):
            total += a[row, k] * b[k, column]
        out[row, column] = total

    return kernel


@pytest.mark.parametrize("oracle", [np.matmul, lambda a, b: a.astype(float) @ b], ids=["float32", "float64"])
def test_a_float32_matrix_product_passes_unless_it_drops_a_term(oracle):
    exercise = exercises.Exercise(
        "product",
        lambda random: [tuple(random.standard_normal((2, 64, 64), np.float32))],
        oracle,
        mistakes={"the first term is missing": lambda a, b: a[:, 1:] @ b[1:]},
        launch=lambda a, b: ((4, 4), (16, 16), a, b, device_array((64, 64), np.float32)),
    )
    exercises.check(exercise, matrix_product(0)).raise_if_failed()
    assert "the first term is missing" in repr(exercises.check(exercise, matrix_product(1)))


@pytest.mark.parametrize(("dtype", "count"), [(np.float16, 64), (np.float32, 2000), (np.complex64, 2000)])
@pytest.mark.parametrize("seed", range(5))
def test_a_sum_that_cancels_passes_unless_it_drops_a_term(dtype, count, seed):
    values = normal(seed, count, dtype=float)
    values[0] = 2
    values = (values - values.mean()).astype(dtype)

    def exact(values):
        return values.astype(complex).sum()

    assert passes(exact, running_sum, values)
    assert not passes(exact, lambda values: running_sum(values[1:]), values)


def test_a_scan_passes_though_it_subtracts_a_much_larger_value():
    def exclusive(values):
        return np.cumsum([0, *values[:-1]], dtype=float)

    values = np.float32([1e-4, 3, -3, *normal(0, 1000)])
    assert passes(exclusive, lambda values: np.cumsum(values) - values, values)
    assert not passes(exclusive, np.cumsum, values)


@pytest.mark.parametrize("values", [[0.1, 0.2, -0.3], [1, 2, 4, -7]])
def test_python_numbers_may_be_added_as_float32(values):
    assert passes(lambda v: sum(x / 3 for x in v), lambda v: running_sum(np.float32(v) / 3), values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("values", [[1e-9], [1e-30, 0], [1e6, 1e-3], [inf, nan, 1e30, 1e-9]])
def test_an_error_in_the_smallest_value_is_not_hidden_by_larger_ones(values, dtype):
    values = np.array(values, dtype)
    factors = np.where(np.isin(values, np.array([1e-9, 1e-30, 1e-3], dtype)), 1.5, 1).astype(dtype)
    with np.errstate(invalid="ignore"):
        assert passes(lambda v: 2 * v, lambda v: v + v if dtype != np.complex64 else v * 2, values)
        assert not passes(lambda v: 2 * v, lambda v: 2 * v * factors, values)


@pytest.mark.parametrize(
    ("expected", "found", "is_right"),
    [
        ([nan, inf, -inf], [nan, inf, -inf], True),
        ([nan], [0.0], False),
        ([1.0], [nan], False),
        ([1.0], [inf], False),
        ([inf], [-inf], False),
        ([inf], [1e308], False),
        ([inf, 1.0], [inf, 1.1], False),
        ([0.0, 0.0], [0, -0.0], True),
        ([0.0, 0.0], [0.0, 1e-20], False),
        ([1e-60], np.float32([0]), True),
        (0.3j, 0.1j + 0.2j, True),
        (1 + 1j, 1 - 1j, False),
        (0.1, 0.1000001, False),
        (0.1, np.float32(0.1), True),
        (0.1, np.float16(0.1), False),
        ({"mean": 0.3, "all": np.ones(2)}, {"all": [1, 1], "mean": 0.1 + 0.2}, True),
        (10**12, 10**12 + 1, False),
        ([10**12, 0.5], [10**12 + 1, 0.5], False),
        (2**24 + 1, np.float32(2**24), False),
    ],
)
def test_special_values_and_types(expected, found, is_right):
    assert passes(lambda _: expected, lambda _: found, 0) == is_right


def test_a_step_in_the_oracle_does_not_excuse_a_wrong_step():
    values = np.float32([1, 2, 3])
    assert not passes(np.floor, lambda values: np.floor(values) - 1, values)


@pytest.mark.parametrize(
    ("options", "error", "is_right"),
    [
        ({}, 1e-3, False),
        ({"rtol": 1e-2}, 1e-3, True),
        ({"atol": 1e-2}, 1e-3, True),
        ({"rtol": 1e-2, "atol": 1e-2}, 1e-1, False),
        ({}, 1e-6, True),
        ({"rtol": 1e-7}, 1e-6, False),
        ({"rtol": 0, "atol": 0}, 2e-7, False),
    ],
)
def test_an_instructor_can_set_the_tolerance(options, error, is_right, monkeypatch):
    monkeypatch.setattr(exercises, "_DEFINED", {})
    exercise = exercises.define("same", [np.float32([1])], np.copy, **options)
    assert exercises.check(exercise, lambda values: values + error).ok == is_right


@pytest.mark.parametrize("options", [{"rtol": -1}, {"atol": nan}, {"rtol": "1"}, {"atol": 1, "accept": max}])
def test_a_tolerance_that_cannot_be_used_is_an_error(options):
    with pytest.raises(ex.InputError, match="tol"):
        exercises.define("unusable", [1.0], abs, **options)


def test_even_a_tiny_change_to_an_input_fails():
    def doubles_in_place(values):
        values *= 2
        return values

    assert not passes(lambda values: 2 * values, doubles_in_place, np.array([1e-9]))
