"""Functions that a kernel can call and that are easiest to write as kernels. They are typed and run like a user's."""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from explainer.simulator.frontend.inference import Name
from explainer.simulator.frontend.values import dtype_of


@cache
def _reduction(combine: Callable[..., Any], convert: Any, start: int) -> Callable[..., Any]:
    """Return a function that folds an array's elements into a value of the type `convert`."""

    def reduce(array: Any) -> Any:
        total = convert(start)
        for value in array.flat:
            total = convert(combine(total, convert(value)))
        return total

    return reduce


def array_contains(array: Any, wanted: Any) -> bool:
    for value in array.flat:  # noqa: SIM110  (numba has no generator expressions.)
        if value == wanted:
            return True
    return False


def range_contains(span: Any, wanted: Any) -> Any:
    steps, left = divmod(wanted - span.start, span.step)
    return left == 0 and 0 <= steps < len(span)


def largest(array: Any) -> Any:
    best = array[0]
    for value in array[1:]:
        best = max(best, value)
    return best


def smallest(array: Any) -> Any:
    best = array[0]
    for value in array[1:]:
        best = min(best, value)
    return best


def python_sum(values: Any, start: Any = 0) -> Any:
    total = start
    for value in values:
        total = total + value
    return total


def mean(array: Any) -> Any:
    return array.sum() / array.size


def round_to(value: Any, digits: Any) -> Any:
    scale = 10.0 ** abs(digits)
    scaled = value * scale if digits >= 0 else value / scale
    if not math.isfinite(scaled):
        return value
    whole = scaled if abs(scaled) >= 2.0**52 else math.copysign(np.float64(round(scaled)), scaled)
    return type(value)(whole / scale if digits >= 0 else whole * scale)


def _of_array(combine: Callable[..., Any], start: int) -> Name:
    def rule(array: Any) -> Any:
        if not isinstance(array, types.Array):
            return None
        dtype = dtype_of(array.dtype)
        if combine in (operator.or_, operator.and_):
            return _reduction(combine, np.bool_, start)
        return _reduction(
            combine, {"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype.type), start
        )

    return Name(rule)


def containing(values: Any) -> Any:
    """Return the function behind `wanted in values`."""
    if isinstance(values, types.RangeType):
        return range_contains
    return array_contains if isinstance(values, types.Array) else None


REDUCTIONS = {
    "sum": (operator.add, 0),
    "prod": (operator.mul, 1),
    "any": (operator.or_, 0),
    "all": (operator.and_, 1),
}
NAMES = {
    **{
        f"{owner}.{name}": _of_array(*how) for owner in ("array", "numpy") for name, how in REDUCTIONS.items()
    },
    **{f"{owner}.mean": Name(lambda array: mean) for owner in ("array", "numpy")},
    "builtins.sum": Name(lambda values, start=0: python_sum),
}
