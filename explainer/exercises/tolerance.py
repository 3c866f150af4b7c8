"""Decide how far a floating-point answer may be from the expected one.

Rounding error grows with the terms that were added to make an element. If those terms cancel, they are much larger
than the element. To measure them, we change the inputs slightly and see how far the oracle's answer moves.
"""

from cmath import isfinite
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from explainer.exercises.answers import Index, elements, to_python
from explainer.exercises.exercise import Case, Exercise
from explainer.simulator import Buffer

DEFAULT_RTOL = {16: 1e-2, 32: 1e-4, 64: 1e-9}
"""By the width of a float in bits. A float16 sum may have hundreds of terms, and a float32 sum thousands."""
INPUT_CHANGE, TRIALS = 1 / 128, 4  # The change is large enough to show in a float16.


def float_bits(value: Any) -> int:
    """Return the bits of the narrowest float in a value, or 64. A complex number counts as two floats."""
    bits = 64
    for _, part in elements(value):
        dtype: Any = getattr(part.values if isinstance(part, Buffer) else part, "dtype", None)
        if getattr(dtype, "kind", "") in ("f", "c"):
            bits = min(bits, np.finfo(dtype).bits)
    return bits


def tolerances(exercise: Exercise, oracle: Callable[..., Any], case: Case, bits: int) -> dict[Index, float]:
    """Return the error allowed in each finite float of an oracle's answer, by its index."""
    answer = oracle(*deepcopy(case))
    expected, bits = _finite_floats(answer), min(bits, float_bits(answer))
    default_rtol = DEFAULT_RTOL[bits]
    rtol = default_rtol if exercise.rtol is None else exercise.rtol
    if exercise.atol is not None or not expected:
        return {index: (exercise.atol or 0) + rtol * abs(value) for index, value in expected.items()}
    # Change the float inputs. If that has no effect, change the integer inputs.
    terms = _term_sizes(oracle, case, expected, "fc") or _term_sizes(oracle, case, expected, "iu")
    precision = np.finfo(f"float{bits}")
    # A correct method may pass through larger values. For example, a scan may subtract each thread's own value.
    noise = 16 * float(precision.eps) * max(map(abs, expected.values()))
    allowed = {}
    for index, value in expected.items():
        scale = max(abs(value), terms.get(index, 0))
        own_noise = min(noise, scale / 100) if terms else noise
        rounding = max(default_rtol * scale, own_noise, float(precision.smallest_subnormal))
        rounding *= min(1, rtol / default_rtol)  # A stricter rtol shrinks this allowance too.
        allowed[index] = max(rtol * abs(value), rounding)
    return allowed


def _finite_floats(answer: Any) -> dict[Index, complex]:
    parts = elements(to_python(answer))
    return {index: part for index, part in parts if isinstance(part, float | complex) and isfinite(part)}


def _term_sizes(
    oracle: Callable[..., Any], case: Case, expected: dict[Index, complex], kinds: str
) -> dict[Index, float]:
    """Return the size of the terms in each element, measured by changing the inputs of these dtype `kinds`."""
    random = np.random.default_rng(0)

    def changed(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(changed, value))
        is_numeric = isinstance(value, np.ndarray | np.number | int | float | complex)
        if is_numeric and np.asarray(value).dtype.kind in kinds:
            return value * (1 - INPUT_CHANGE * random.random(np.shape(value) or None))
        return deepcopy(value)

    terms: dict[Index, float] = {}
    with suppress(Exception), np.errstate(all="ignore"):  # An oracle may refuse the changed inputs.
        for _ in range(TRIALS):
            for index, value in _finite_floats(oracle(*changed(case))).items():
                if moved := abs(value - expected[index]):
                    terms[index] = max(terms.get(index, 0), moved / INPUT_CHANGE)
    return terms
