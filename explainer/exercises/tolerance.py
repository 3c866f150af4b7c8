"""How far a floating-point answer may be from the right one.

Rounding errors grow with the terms that made an element, which are larger than the element if they cancel. To
measure those terms, change the inputs slightly and see how far the oracle's answer moves.
"""

from cmath import isfinite
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from explainer.exercises.answers import Index, elements, plain
from explainer.exercises.exercise import Case, Exercise
from explainer.simulator import Buffer

DEFAULT_RTOL = {16: 1e-2, 32: 1e-4, 64: 1e-9}
"""By a float's bits. The first two leave room for a running sum of hundreds, and of thousands, of terms."""
INPUT_CHANGE, TRIALS = 1 / 128, 4  # The change is large enough to show in a float16.


def float_bits(value: Any) -> int:
    """Return the bits of the narrowest float in a value, or 64. A complex number counts as two floats."""
    dtypes = {
        getattr(part.values if isinstance(part, Buffer) else part, "dtype", None)
        for _, part in elements(value)
    }
    return min([64, *(np.finfo(dtype).bits for dtype in dtypes if getattr(dtype, "kind", "") in ("f", "c"))])


def tolerances(exercise: Exercise, oracle: Callable[..., Any], case: Case, bits: int) -> dict[Index, float]:
    """Return the error allowed in each finite float of an oracle's answer, by its index."""
    answer = oracle(*deepcopy(case))
    expected, bits = _floats(answer), min(bits, float_bits(answer))
    default = DEFAULT_RTOL[bits]
    rtol = default if exercise.rtol is None else exercise.rtol
    if exercise.atol is not None or not expected:
        return {index: (exercise.atol or 0) + rtol * abs(value) for index, value in expected.items()}
    terms = _terms(oracle, case, expected, "fc") or _terms(oracle, case, expected, "iu")
    precision = np.finfo(f"float{bits}")
    # A right method may pass through larger values, as a scan does that subtracts each thread's own value.
    noise = 16 * float(precision.eps) * max(map(abs, expected.values()))
    allowed = {}
    for index, value in expected.items():
        scale = max(abs(value), terms.get(index, 0))
        own_noise = min(noise, scale / 100) if terms else noise
        rounding = max(default * scale, own_noise, float(precision.smallest_subnormal))
        allowed[index] = max(
            rtol * abs(value), rounding * min(1, rtol / default)
        )  # A strict rtol shrinks both.
    return allowed


def _floats(answer: Any) -> dict[Index, complex]:
    parts = elements(plain(answer))
    return {index: part for index, part in parts if isinstance(part, float | complex) and isfinite(part)}


def _terms(
    oracle: Callable[..., Any], case: Case, expected: dict[Index, complex], kinds: str
) -> dict[Index, float]:
    """Return the size of the terms in each element that depends on inputs of these kinds of dtype."""
    random = np.random.default_rng(0)

    def changed(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(changed, value))
        if (
            isinstance(value, np.ndarray | np.number | int | float | complex)
            and np.asarray(value).dtype.kind in kinds
        ):
            return value * (1 - INPUT_CHANGE * random.random(np.shape(value) or None))
        return deepcopy(value)

    terms: dict[Index, float] = {}
    with suppress(Exception), np.errstate(all="ignore"):  # An oracle may refuse the changed inputs.
        for _ in range(TRIALS):
            for index, value in _floats(oracle(*changed(case))).items():
                if moved := abs(value - expected[index]):
                    terms[index] = max(terms.get(index, 0), moved / INPUT_CHANGE)
    return terms
