"""Built-ins that are easiest to write as device functions. They are compiled and checked like a user's code."""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from explainer.simulator.frontend.inference import Builtin
from explainer.simulator.frontend.values import dtype_of

# As in NumPy, a sum or a product of booleans or integers has 64 bits.
WIDER_TYPES = {"b": np.int64, "i": np.int64, "u": np.uint64}


@cache
def _array_reduction(combine: Callable[..., Any], total_type: Any, start: int) -> Callable[..., Any]:
    def reduce(array: Any) -> Any:
        total = total_type(start)
        for value in array.flat:
            total = total_type(combine(total, total_type(value)))
        return total

    return reduce


def array_extreme(min_or_max: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(array: Any) -> Any:
        best = array[0]
        for value in array[1:]:
            best = min_or_max(best, value)
        return best

    return extreme


def array_contains(array: Any, wanted: Any) -> bool:
    for value in array.flat:  # noqa: SIM110  (numba has no generator expressions.)
        if value == wanted:
            return True
    return False


def range_contains(numbers: Any, wanted: Any) -> Any:
    steps, remainder = divmod(wanted - numbers.start, numbers.step)
    return remainder == 0 and 0 <= steps < len(numbers)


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


def _reduction(combine: Callable[..., Any], start: int, total_type: Any = None) -> Builtin:
    def type_rule(array: Any) -> Any:
        if not isinstance(array, types.Array):
            return None
        dtype = dtype_of(array.dtype)
        return _array_reduction(combine, total_type or WIDER_TYPES.get(dtype.kind, dtype.type), start)

    return Builtin(type_rule)


REDUCTIONS = {
    "sum": _reduction(operator.add, 0),
    "prod": _reduction(operator.mul, 1),
    "any": _reduction(operator.or_, 0, np.bool_),
    "all": _reduction(operator.and_, 1, np.bool_),
    "mean": Builtin(lambda array: mean),
}
NAMES = {f"{owner}.{name}": builtin for owner in ("array", "numpy") for name, builtin in REDUCTIONS.items()}
NAMES["builtins.sum"] = Builtin(lambda values, start=0: python_sum)
