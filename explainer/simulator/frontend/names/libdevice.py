"""`numba.cuda.libdevice`, NVIDIA's math library, computed with NumPy and SciPy. numba gives the signatures.

Half precision is left out, and so is arithmetic with a rounding mode other than round-to-nearest.
"""

import math
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.inference import Builtin
from explainer.simulator.frontend.internals import signature
from explainer.simulator.frontend.ir import Numbers
from explainer.simulator.frontend.names.calls import pure
from explainer.simulator.frontend.names.mathematics import ELEMENTARY, REAL_ONLY
from explainer.simulator.frontend.refusals import member_types
from explainer.simulator.frontend.values import dtype_of

AS_IN_NUMPY = "cbrt copysign fmax fmin fmod frexp hypot isinf isnan ldexp modf nextafter signbit"
AS_IN_SCIPY = "erfinv erfcinv erfcx j0 j1 y0 y1 yn"
ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}


def _from_scipy(name: str) -> Callable[..., Numbers]:
    return lambda *values: getattr(import_module("scipy.special"), name)(*values)


def _exact(function: Callable[..., Any]) -> Callable[..., Numbers]:
    """Run a function on Python's integers, which do not overflow, and keep the low 64 bits of its result."""
    return np.vectorize(lambda *values: function(*map(int, values)) % 2**64, otypes=[np.uint64])


def _unsigned(function: Callable[..., Any]) -> Callable[..., Numbers]:
    """Run a function on its arguments' bits, because numba declares all of libdevice's integers as signed."""
    return lambda *values: function(*map(arithmetic.bits_of, values))


def _sin_pi(x: Numbers) -> Numbers:
    """Return sin(pi * x), which is exactly 0 at whole numbers."""
    return np.sin(np.pi * (np.float64(x) - np.rint(x))) * (1 - 2 * (np.rint(x) % 2))


def _cos_pi(x: Numbers) -> Numbers:
    return _sin_pi(np.float64(x) % 2 + 0.5)


def _permute_bytes(low: int, high: int, selector: int) -> int:
    source = (low % 2**32).to_bytes(4, "little") + (high % 2**32).to_bytes(4, "little")
    return int.from_bytes([source[(selector >> shift) & 7] for shift in (0, 4, 8, 12)], "little")


def _signed_24(value: int) -> int:
    return (value + 2**23) % 2**24 - 2**23


# A key lists the names that share one function. The result is cast to each name's return type afterwards.
GROUPS: dict[str, Callable[..., Any]] = {
    **ELEMENTARY,
    **REAL_ONLY,
    **{name: getattr(np, name) for name in AS_IN_NUMPY.split()},
    **{name: _from_scipy(name) for name in AS_IN_SCIPY.split()},
    "abs llabs": abs,
    "max llmax": np.maximum,
    "min llmin": np.minimum,
    "umax ullmax": _unsigned(np.maximum),
    "umin ullmin": _unsigned(np.minimum),
    "rint nearbyint llrint": np.rint,
    "round llround": lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
    "pow powi": lambda x, y: np.power(x, x.dtype.type(y)),
    "finite isfinite": np.isfinite,
    "fadd_rn dadd_rn": np.add,
    "fsub_rn": np.subtract,
    "fmul_rn dmul_rn": np.multiply,
    "fdivide fdiv_rn ddiv_rn": np.divide,
    "frcp_rn drcp_rn": np.reciprocal,
    "fsqrt_rn dsqrt_rn": np.sqrt,
    "fma fma_rn fmaf_rn": arithmetic.fused_multiply_add,
    "rsqrt frsqrt_rn": lambda x: 1 / np.sqrt(np.float64(x)),
    "clz clzll": arithmetic.leading_zeros,
    "ffs ffsll": arithmetic.first_set,
    "popc popcll": arithmetic.count_ones,
    "brev brevll": _unsigned(arithmetic.reverse_bits),
    "float_as_int double_as_longlong double2loint": arithmetic.bits_of,
    "int_as_float longlong_as_double": lambda x: x.view(f"f{x.dtype.itemsize}"),
    "double2float_rn int2double_rn int2float_rn ll2double_rn ll2float_rn": np.positive,
    "uint2double_rn uint2float_rn ull2double_rn ull2float_rn": arithmetic.bits_of,
    **{
        f"{source}2{target}_{mode}": rounding
        for mode, rounding in ROUNDINGS.items()
        for source in ("float", "double")
        for target in ("int", "ll", "uint", "ull")
    },
    "atan2": np.arctan2,
    "scalbn": np.ldexp,
    "logb ilogb": lambda x: np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(abs(x))),
    "tgamma": REAL_ONLY["gamma"],
    "normcdf": _from_scipy("ndtr"),
    "normcdfinv": _from_scipy("ndtri"),
    "jn": _from_scipy("jv"),
    "remainder": arithmetic.from_python(math.remainder),
    "exp10": lambda x: 10.0 ** np.float64(x),
    "rcbrt": lambda x: 1 / np.cbrt(np.float64(x)),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "sinpi": _sin_pi,
    "cospi": _cos_pi,
    "sincos": lambda x: (np.sin(x), np.cos(x)),
    "sincospi": lambda x: (_sin_pi(x), _cos_pi(x)),
    "double2hiint": lambda x: arithmetic.bits_of(x) >> 32,
    "hiloint2double": lambda high, low: (np.int64(high) << 32 | arithmetic.bits_of(low)).view(np.float64),
    "byte_perm": _exact(_permute_bytes),
    "hadd": _exact(lambda x, y: (x + y) >> 1),
    "rhadd": _exact(lambda x, y: (x + y + 1) >> 1),
    "sad": _exact(lambda x, y, z: abs(x - y) + z),
    "mul24": _exact(lambda x, y: _signed_24(x) * _signed_24(y)),
    "umul24": _exact(lambda x, y: (x % 2**24) * (y % 2**24)),
    "mulhi": _exact(lambda x, y: (x * y) >> 32),
    "mul64hi": _exact(lambda x, y: (x * y) >> 64),
}
FUNCTIONS = {name: function for group, function in GROUPS.items() for name in group.split()}
FUNCTIONS |= {f"u{name}": _unsigned(FUNCTIONS[name]) for name in ("hadd", "rhadd", "sad", "mulhi", "mul64hi")}


def _entry(name: str, function: Callable[..., Any], declared: Any) -> Builtin:
    result_dtypes = list(map(dtype_of, member_types(declared.return_type)))
    is_unsigned = re.search(
        "2u(int|ll)", name
    )  # As in float2uint_rn, which saturates at the unsigned limits.

    def convert(value: Numbers, dtype: np.dtype[Any]) -> Numbers:
        value = np.asarray(value)[()]
        real_dtype = np.dtype(f"u{dtype.itemsize}") if is_unsigned else dtype
        return dtype.type(arithmetic.conversion(value.dtype, real_dtype)(value))

    def compute(*values: Numbers) -> Numbers:
        if len(result_dtypes) == 1:
            return convert(function(*values), result_dtypes[0])
        return tuple(map(convert, function(*values), result_dtypes))

    return pure(compute, signature(declared.return_type, *declared.args))


def names() -> dict[str, Builtin]:
    """Return the table. A name may have the prefix `fast_`, and the suffix f for float32 or d for float64."""
    try:
        import_module("numba.cuda.libdevice")
        listed = import_module("numba.cuda.libdevicefuncs")
    except ImportError:  # Under NUMBA_ENABLE_CUDASIM, numba has no libdevice.
        return {}
    table = {}
    for full_name, description in listed.functions.items():
        name = full_name.removeprefix("__nv_")
        plain = name.removeprefix("fast_")
        if function := FUNCTIONS.get(plain) or FUNCTIONS.get(re.sub("[fd]$", "", plain)):
            table[f"cuda.libdevice.{name}"] = _entry(name, function, listed.create_signature(*description))
    return table
