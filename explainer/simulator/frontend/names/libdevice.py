"""`numba.cuda.libdevice`, by NumPy and SciPy. numba's own list gives the signatures.

Left out are half precision, and the arithmetic that rounds other than to the nearest.
"""

import math
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.inference import Name
from explainer.simulator.frontend.internals import signature
from explainer.simulator.frontend.ir import Numbers
from explainer.simulator.frontend.names.calls import pure
from explainer.simulator.frontend.names.mathematics import ELEMENTARY, REAL_ONLY
from explainer.simulator.frontend.values import dtype_of

AS_IN_NUMPY = "cbrt copysign fmax fmin fmod frexp hypot ldexp modf nextafter"
AS_IN_SCIPY = "erfinv erfcinv erfcx j0 j1 y0 y1 yn"
ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}


def _special(name: str) -> Callable[..., Numbers]:
    return lambda *values: getattr(import_module("scipy.special"), name)(*values)


def _wide(function: Callable[..., Any]) -> Callable[..., Numbers]:
    """Return a function of Python's integers, which do not overflow."""
    return np.vectorize(lambda *values: function(*map(int, values)) % 2**64, otypes=[np.uint64])


def _unsigned(function: Callable[..., Any]) -> Callable[..., Numbers]:
    """numba gives every integer as signed, so these look at the bits."""
    return lambda *values: function(*map(arithmetic.bits_of, values))


def _round_half_away(x: Numbers) -> Numbers:
    return np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x)


def _sine_of_turns(x: Numbers) -> Numbers:
    """sin(pi x), exactly 0 at whole numbers."""
    return np.sin(np.pi * (np.float64(x) - np.rint(x))) * (1 - 2 * (np.rint(x) % 2))


def _permute_bytes(low: int, high: int, selector: int) -> int:
    both = (high % 2**32) << 32 | low % 2**32
    return sum((both >> 8 * (selector >> 4 * place & 7) & 255) << 8 * place for place in range(4))


def _signed_24(value: int) -> int:
    return (value + 2**23) % 2**24 - 2**23


def _exponent(x: Numbers) -> Numbers:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(abs(x)))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ELEMENTARY,
    **REAL_ONLY,
    **{name: getattr(np, name) for name in AS_IN_NUMPY.split()},
    **{name: _special(name) for name in AS_IN_SCIPY.split()},
    **dict.fromkeys(("abs", "llabs"), abs),
    **dict.fromkeys(("max", "llmax"), np.maximum),
    **dict.fromkeys(("min", "llmin"), np.minimum),
    **dict.fromkeys(("umax", "ullmax"), _unsigned(np.maximum)),
    **dict.fromkeys(("umin", "ullmin"), _unsigned(np.minimum)),
    **dict.fromkeys(("rint", "nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_half_away),
    **dict.fromkeys(("pow", "powi"), lambda x, y: np.power(x, x.dtype.type(y))),
    **dict.fromkeys(("finite", "isfinite"), np.isfinite),
    **dict.fromkeys(("fdivide", "fdiv_rn", "ddiv_rn"), np.divide),
    **dict.fromkeys(("fadd_rn", "dadd_rn"), np.add),
    **dict.fromkeys(("fmul_rn", "dmul_rn"), np.multiply),
    **dict.fromkeys(("frcp_rn", "drcp_rn"), np.reciprocal),
    **dict.fromkeys(("fsqrt_rn", "dsqrt_rn"), np.sqrt),
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), arithmetic.fused_multiply_add),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), lambda x: 1 / np.sqrt(np.float64(x))),
    **dict.fromkeys(("clz", "clzll"), arithmetic.leading_zeros),
    **dict.fromkeys(("ffs", "ffsll"), arithmetic.first_set),
    **dict.fromkeys(("popc", "popcll"), arithmetic.count_ones),
    **dict.fromkeys(("brev", "brevll"), _unsigned(arithmetic.reverse_bits)),
    **dict.fromkeys(("float_as_int", "double_as_longlong", "double2loint"), arithmetic.bits_of),
    **dict.fromkeys(("int_as_float", "longlong_as_double"), lambda x: x.view(f"f{x.dtype.itemsize}")),
    **dict.fromkeys(("double2float_rn", "int2double_rn", "int2float_rn", "ll2double_rn", "ll2float_rn"), np.positive),
    **dict.fromkeys(("uint2double_rn", "uint2float_rn", "ull2double_rn", "ull2float_rn"), arithmetic.bits_of),
    **{f"{source}2{target}_{mode}": rounding for mode, rounding in ROUNDINGS.items()
       for source in ("float", "double") for target in ("int", "ll", "uint", "ull")},
    "atan2": np.arctan2, "fsub_rn": np.subtract, "isinf": np.isinf, "isnan": np.isnan, "signbit": np.signbit,
    "scalbn": np.ldexp, "logb": _exponent, "ilogb": _exponent, "tgamma": REAL_ONLY["gamma"],
    "normcdf": _special("ndtr"), "normcdfinv": _special("ndtri"), "jn": _special("jv"),
    "remainder": arithmetic.from_python(math.remainder),
    "exp10": lambda x: 10.0 ** np.float64(x),
    "rcbrt": lambda x: 1 / np.cbrt(np.float64(x)),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "sinpi": _sine_of_turns,
    "cospi": lambda x: _sine_of_turns(np.float64(x) % 2 + 0.5),
    "sincos": lambda x: (np.sin(x), np.cos(x)),
    "sincospi": lambda x: (_sine_of_turns(x), _sine_of_turns(np.float64(x) % 2 + 0.5)),
    "double2hiint": lambda x: arithmetic.bits_of(x) >> 32,
    "hiloint2double": lambda high, low: (np.int64(high) << 32 | arithmetic.bits_of(low)).view(np.float64),
    "byte_perm": _wide(_permute_bytes),
    "hadd": _wide(lambda x, y: x + y >> 1),
    "rhadd": _wide(lambda x, y: x + y + 1 >> 1),
    "sad": _wide(lambda x, y, z: abs(x - y) + z),
    "mul24": _wide(lambda x, y: _signed_24(x) * _signed_24(y)),
    "umul24": _wide(lambda x, y: x % 2**24 * (y % 2**24)),
    "mulhi": _wide(lambda x, y: x * y >> 32),
    "mul64hi": _wide(lambda x, y: x * y >> 64),
}  # fmt: skip
FUNCTIONS |= {f"u{name}": _unsigned(FUNCTIONS[name]) for name in ("hadd", "rhadd", "sad", "mulhi", "mul64hi")}


def _entry(name: str, function: Callable[..., Any], declared: Any) -> Name:
    results = [dtype_of(each) for each in getattr(declared.return_type, "types", [declared.return_type])]

    def converted(value: Numbers, dtype: np.dtype[Any]) -> Numbers:
        value = np.asarray(value)[()]
        through = np.dtype(f"u{dtype.itemsize}") if re.search("2u(int|ll)", name) else dtype
        return dtype.type(arithmetic.conversion(value.dtype, through)(value))

    def call(*values: Numbers) -> Numbers:
        if len(results) == 1:
            return converted(function(*values), results[0])
        return tuple(map(converted, function(*values), results))

    return pure(call, signature(declared.return_type, *declared.args))


def names() -> dict[str, Name]:
    """Return the table. A float32 function's name ends in f, a few float64 ones' in d, and `fast_` ones are alike."""
    try:
        import_module("numba.cuda.libdevice")
        listed = import_module("numba.cuda.libdevicefuncs")
    except ImportError:  # numba's own simulator has none.
        return {}
    table = {}
    for full_name, description in listed.functions.items():
        name = full_name.removeprefix("__nv_")
        plain = name.removeprefix("fast_")
        if function := FUNCTIONS.get(plain) or FUNCTIONS.get(re.sub("[fd]$", "", plain)):
            table[f"cuda.libdevice.{name}"] = _entry(name, function, listed.create_signature(*description))
    return table
