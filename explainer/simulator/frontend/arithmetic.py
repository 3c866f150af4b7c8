"""Compiled arithmetic on NumPy values, where NumPy's own differs. Each function takes scalars and arrays alike."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from explainer.simulator.frontend.ir import Numbers

SPLITTER = 2.0**27 + 1


def choose(condition: Numbers, if_true: Numbers, if_false: Numbers) -> Numbers:
    """Return one of two values for each thread."""
    if not condition.ndim:
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


@cache
def conversion(source: np.dtype[Any], target: np.dtype[Any]) -> Callable[[Numbers], Numbers]:
    """Return the cast. Integers wrap, and a float that does not fit an integer saturates, as on a GPU.

    >>> conversion(np.dtype("f8"), np.dtype("u4"))(np.array([-2.7, 2.7, 1e20])).tolist()
    [0, 2, 4294967295]
    """
    if source.kind != "f" or target.kind not in "iu":
        return target.type
    wide = np.dtype(f"{target.kind}{max(target.itemsize, 2)}")  # A GPU has no narrower conversion.
    low, high = (wide.type(limit) for limit in (np.iinfo(wide).min, np.iinfo(wide).max))
    # PTX makes a NaN 0, unless either side has 64 bits. Then only the top bit is set.
    of_nan = wide.type(np.uint64(1 << 8 * wide.itemsize - 1 if 8 in (source.itemsize, wide.itemsize) else 0))

    def saturate(value: Numbers) -> Numbers:
        value = np.float64(value)
        fits = (value > low) & (value < high)
        if fits.all():
            return target.type(wide.type(value))
        outside = choose(value != value, of_nan, choose(value > 0, high, low))
        return target.type(choose(fits, wide.type(choose(fits, value, np.float64(0))), outside))

    return saturate


def floor_divide(left: Numbers, right: Numbers) -> Numbers:
    """Return `//`. numba gives 0 for an integer division by zero, and for the one quotient that overflows."""
    quotient = left // right
    if left.dtype.kind == "i" and (right.ndim or right == -1):
        return choose((right == -1) & (left == np.iinfo(left.dtype).min), left.dtype.type(0), quotient)
    return quotient


def power(base: Numbers, exponent: Numbers) -> Numbers:
    """Return `base ** exponent` for an integer exponent, by repeated squaring in the base's own type."""
    one = base.dtype.type(1)
    left, square, result = np.uint64(abs(exponent)), base, one
    while left.any():
        result = choose(left & 1 == 1, result * square, result)
        left, square = left >> 1, square * square
    if base.dtype.kind == "f":
        return choose(exponent < 0, base.dtype.type(1.0 / np.float64(result)), result)
    of_zero = base.dtype.type(np.int64(-1) << 8 * base.dtype.itemsize - 1)
    return choose((exponent < 0) & (abs(base) != 1), choose(base == 0, of_zero, one - one), result)


def complex_power(base: Numbers, exponent: Numbers) -> Numbers:
    """Return `base ** exponent`. numba squares by multiplying."""
    return choose(exponent == 2, base * base, base**exponent)


def make_complex(real: Numbers, imaginary: Numbers) -> Numbers:
    """Return complex numbers from their parts, with no arithmetic to spoil an infinity."""
    result = np.empty(np.broadcast(real, imaginary).shape, np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imaginary
    return result[()]


def fused_multiply_add(a: Numbers, b: Numbers, c: Numbers) -> Numbers:
    """Return `a * b + c`, with what rounding the product and the sum would lose added back."""
    if a.dtype == np.float32:
        return np.float32(np.float64(a) * np.float64(b) + np.float64(c))
    (a_high, a_low), (b_high, b_low) = ((high := x * SPLITTER - (x * SPLITTER - x), x - high) for x in (a, b))
    product = a * b
    total = product + c
    share = total - product
    lost = (a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low) + (
        (product - (total - share)) + (c - share)
    )
    return choose(np.isfinite(lost), total + lost, total)


def from_python(function: Callable[..., float], at_a_pole: float = math.nan) -> Callable[..., Numbers]:
    """Return one of math's functions that NumPy lacks, giving infinities and NaNs in place of exceptions."""

    def one(*values: float) -> float:
        try:
            return function(*values)
        except OverflowError:
            return math.inf
        except ValueError:
            return at_a_pole if values[0] else math.copysign(math.inf if len(values) == 1 else at_a_pole, 1)

    each = np.vectorize(one, otypes=[np.float64])
    return lambda *values: values[0].dtype.type(each(*values)[()])


def bits_of(value: Numbers) -> Numbers:
    """Return a value's bits, as an unsigned number of its own width."""
    return value.view(f"u{value.dtype.itemsize}")


def count_ones(value: Numbers) -> Numbers:
    """`popc`."""
    return value.dtype.type(np.bitwise_count(bits_of(value)))


def leading_zeros(value: Numbers) -> Numbers:
    """`clz`: smear the highest bit downwards, and count what is still clear."""
    bits = bits_of(value)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return value.dtype.type(np.bitwise_count(~bits))


def first_set(value: Numbers) -> Numbers:
    """`ffs`: the position of the lowest set bit, counting from 1, or else 0."""
    bits = bits_of(value)
    return np.uint32(choose(bits == 0, np.uint8(0), np.bitwise_count(bits ^ (bits - 1))))


def reverse_bits(value: Numbers) -> Numbers:
    """`brev`."""
    width = 8 * value.dtype.itemsize
    return sum((value >> bit & 1) << width - 1 - bit for bit in range(width))


def range_length(start: Numbers, stop: Numbers, step: Numbers) -> Numbers:
    """Return `len(range(start, stop, step))`."""
    distance = np.int64(stop) - np.int64(start)
    return np.maximum(-(-distance // np.int64(step)), 0)


def clip_slice(start: Numbers, stop: Numbers, step: Numbers, length: Numbers) -> tuple[Numbers, Numbers]:
    """Return where a slice of a sequence starts, and how many elements it has."""
    low = -np.int64(step < 0)
    first, end = (
        np.minimum(np.maximum(bound + (bound < 0) * length, low), length + low) for bound in (start, stop)
    )
    return first, range_length(first, end, step)


def pick(position: Numbers, *options: Numbers) -> Numbers:
    """Return the option at each thread's position, as an index into a tuple does."""
    position = position % len(options)
    if not position.ndim:
        return options[position]
    return np.stack(np.broadcast_arrays(position, *options)[1:])[position, np.arange(len(position))]
