"""A GPU's arithmetic, for the cases where NumPy's differs or is missing. Each function takes scalars or arrays."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from explainer.simulator.frontend.ir import Numbers


def choose(condition: Numbers, if_true: Numbers, if_false: Numbers) -> Numbers:
    """Return one of two values for each thread."""
    if not condition.ndim:
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


@cache
def conversion(source: np.dtype[Any], target: np.dtype[Any]) -> Callable[[Numbers], Numbers]:
    """Return a function that casts as a GPU does: integers wrap, and a float that is out of range saturates.

    >>> conversion(np.dtype("f8"), np.dtype("u4"))(np.array([-2.7, 2.7, 1e20])).tolist()
    [0, 2, 4294967295]
    """
    if source.kind != "f" or target.kind not in "iu":
        return target.type
    wide = np.dtype(f"{target.kind}{max(target.itemsize, 2)}")  # A GPU has no narrower conversion.
    low, high = (wide.type(limit) for limit in (np.iinfo(wide).min, np.iinfo(wide).max))
    # PTX converts NaN to 0, unless either type has 64 bits. Then only the top bit of the result is set.
    top_bit = np.uint64(1 << (8 * wide.itemsize - 1))
    for_nan = wide.type(top_bit if 8 in (source.itemsize, wide.itemsize) else 0)

    def saturate(value: Numbers) -> Numbers:
        value = np.float64(value)
        fits = (value > low) & (value < high)
        if fits.all():
            return target.type(wide.type(value))
        saturated = choose(np.isnan(value), for_nan, choose(value > 0, high, low))
        return target.type(choose(fits, wide.type(choose(fits, value, np.float64(0))), saturated))

    return saturate


def floor_divide(left: Numbers, right: Numbers) -> Numbers:
    """Return `//`. numba gives 0 for an integer division by zero, and for the one quotient that overflows."""
    quotient = left // right
    if left.dtype.kind == "i" and (right.ndim or right == -1):
        return choose((right == -1) & (left == np.iinfo(left.dtype).min), left.dtype.type(0), quotient)
    return quotient


def power(base: Numbers, exponent: Numbers) -> Numbers:
    """Return `base ** exponent` for an integer exponent, by repeated squaring in the base's own type."""
    number = base.dtype.type
    bits_left, square, result = np.uint64(abs(exponent)), base, number(1)
    while bits_left.any():
        result = choose(bits_left & 1 == 1, result * square, result)
        bits_left, square = bits_left >> 1, square * square
    if base.dtype.kind == "f":
        return choose(exponent < 0, number(1.0 / np.float64(result)), result)
    # An integer to a negative power rounds to 0, unless it is 1 or -1. For a base of 0, numba sets the top bit.
    top_bit = number(np.int64(-1) << (8 * base.dtype.itemsize - 1))
    return choose((exponent < 0) & (abs(base) != 1), choose(base == 0, top_bit, number(0)), result)


def complex_power(base: Numbers, exponent: Numbers) -> Numbers:
    """Return `base ** exponent`. numba computes a square by multiplying, which rounds differently."""
    return choose(exponent == 2, base * base, base**exponent)


def make_complex(real: Numbers, imaginary: Numbers) -> Numbers:
    """Return complex numbers from their parts. `real + 1j * imaginary` would make NaN of an infinity."""
    result = np.empty(np.broadcast(real, imaginary).shape, np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imaginary
    return result[()]


def fused_multiply_add(a: Numbers, b: Numbers, c: Numbers) -> Numbers:
    """Return `a * b + c` with a single rounding. For float64, both rounding errors are found and added back."""
    if a.dtype == np.float32:
        return np.float32(np.float64(a) * np.float64(b) + np.float64(c))
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    product = a * b
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    rounded_c = total - product
    error = product_error + ((product - (total - rounded_c)) + (c - rounded_c))
    return choose(np.isfinite(error), total + error, total)


def _split(value: Numbers) -> tuple[Numbers, Numbers]:
    """Split a float64 into two halves of 26 bits, whose products are exact."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


def from_python(function: Callable[..., float], at_a_pole: float = math.nan) -> Callable[..., Numbers]:
    """Vectorise a function of `math` that NumPy does not have. It returns infinity or NaN where math raises."""

    def for_one_thread(*values: float) -> float:
        try:
            return function(*values)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.inf if values == (0,) else at_a_pole

    vectorised = np.vectorize(for_one_thread, otypes=[np.float64])
    return lambda *values: values[0].dtype.type(vectorised(*values)[()])


def bits_of(value: Numbers) -> Numbers:
    """Return a value's bits, as an unsigned number of its own width."""
    return value.view(f"u{value.dtype.itemsize}")


def count_ones(value: Numbers) -> Numbers:
    """Return the number of bits that are set, as `popc` does."""
    return value.dtype.type(np.bitwise_count(bits_of(value)))


def leading_zeros(value: Numbers) -> Numbers:
    """Return `clz`. It sets every bit below the highest set bit, and then counts the zeros."""
    bits = bits_of(value)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return value.dtype.type(np.bitwise_count(~bits))


def first_set(value: Numbers) -> Numbers:
    """Return `ffs`: the position of the lowest set bit, counting from 1, or 0 if no bit is set."""
    bits = bits_of(value)
    return np.uint32(choose(bits == 0, np.uint8(0), np.bitwise_count(bits ^ (bits - 1))))


def reverse_bits(value: Numbers) -> Numbers:
    """Return the bits in reverse order, as `brev` does."""
    width = 8 * value.dtype.itemsize
    return sum(((value >> bit) & 1) << (width - 1 - bit) for bit in range(width))


def range_length(start: Numbers, stop: Numbers, step: Numbers) -> Numbers:
    """Return `len(range(start, stop, step))`."""
    distance = np.int64(stop) - np.int64(start)
    return np.maximum(-(-distance // np.int64(step)), 0)


def clip_slice(start: Numbers, stop: Numbers, step: Numbers, length: Numbers) -> tuple[Numbers, Numbers]:
    """Return where a slice of a sequence starts, and how many elements it has."""
    lowest = -np.int64(step < 0)  # A slice that runs backwards can end at -1, before the first element.
    from_start = (choose(bound < 0, bound + length, bound) for bound in (start, stop))
    first, end = (np.minimum(np.maximum(bound, lowest), length + lowest) for bound in from_start)
    return first, range_length(first, end, step)


def pick(position: Numbers, *options: Numbers) -> Numbers:
    """Return `options[position]` for each thread."""
    position = position % len(options)
    if not position.ndim:
        return options[position]
    return np.stack(np.broadcast_arrays(position, *options)[1:])[position, np.arange(len(position))]
