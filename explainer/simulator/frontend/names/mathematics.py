"""math, cmath and NumPy as a GPU has them, which is not as a CPU does: math.floor gives a float, for one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types

from explainer.simulator.frontend.arithmetic import from_python, make_complex
from explainer.simulator.frontend.inference import Name, Namespace
from explainer.simulator.frontend.internals import (
    signature,
)
from explainer.simulator.frontend.ir import (
    Constant,
)
from explainer.simulator.frontend.names import arrays
from explainer.simulator.frontend.names.calls import Call, f4, f8, i4, i8, one_of, pure, u8
from explainer.simulator.frontend.refusals import NO_ALLOCATION, CompileError
from explainer.simulator.frontend.values import NUMBERS, Value, cast, dtype_of

INVERSES = {
    name: getattr(np, f"arc{name[1:]}") for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh")
}
ELEMENTARY = {
    name: getattr(np, name)
    for name in ["cos", "cosh", "exp", "log", "log10", "sin", "sinh", "sqrt", "tan", "tanh"]
} | INVERSES
REAL_ONLY = {
    **{
        name: getattr(np, name)
        for name in ["ceil", "degrees", "exp2", "expm1", "fabs", "floor", "log1p", "log2", "radians", "trunc"]
    },
    **{name: from_python(getattr(math, name)) for name in ("erf", "erfc", "gamma")},
    "lgamma": from_python(math.lgamma, math.inf),
}
TESTS = ("isnan", "isinf", "isfinite")
UFUNCS = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor conjugate cos cosh
    deg2rad degrees divide equal fmax fmin greater greater_equal hypot invert isnan left_shift less less_equal log log10
    log2 logical_and logical_not logical_or logical_xor maximum minimum not_equal rad2deg radians right_shift sin sinh
    tan tanh"""
COMPLEX = types.complex64, types.complex128


def _real(function: Callable[..., Any], count: int, takes_integers: bool = True) -> Name:
    integers = [signature(f8, *[type_] * count) for type_ in (i8, u8) if takes_integers]
    rule = one_of(*integers, *(signature(type_, *[type_] * count) for type_ in (f4, f8)))
    return Name(rule, lambda call: call.code.apply(function, *call.all_as(call.result)))


def _complex(function: Callable[..., Any], result: Callable[[Any], Any] = lambda type_: type_) -> Name:
    return pure(function, *(signature(result(type_), type_) for type_ in COMPLEX))


def _rect(length: Any, angle: Any) -> Any:
    return make_complex(length * np.cos(angle), np.where(angle == 0, angle, length * np.sin(angle))[()])


def _ufunc(ufunc: Any) -> Name:
    """A ufunc takes numbers, or arrays and then an array for its output."""

    def loop(given: Any) -> list[Any] | None:
        elements = [getattr(type_, "dtype", type_) for type_ in given[: ufunc.nin]]
        if len(elements) < ufunc.nin or not all(isinstance(type_, NUMBERS) for type_ in elements):
            return None
        try:
            dtypes = ufunc.resolve_dtypes((*map(dtype_of, elements), None))
        except TypeError:
            return None
        return [f4 if dtype == np.float16 else from_dtype(dtype) for dtype in dtypes]

    def rule(*given: Any) -> Any:
        types_, outputs = loop(given), given[ufunc.nin :]
        if types_ and not outputs and any(isinstance(type_, types.Array) and type_.ndim for type_ in given):
            raise CompileError(
                f"np.{ufunc.__name__} of an array needs an array for its output, since {NO_ALLOCATION}"
            )
        if (
            types_
            and len(outputs) <= 1
            and all(isinstance(type_, types.Array) and type_.mutable for type_ in outputs)
        ):
            return signature(outputs[0] if outputs else types_[-1], *given)
        return None

    def behaviour(call: Call) -> Value:
        code, chosen = call.code, loop(call.types_)
        assert chosen
        *inputs, result = chosen

        def compute(at: Callable[[Value], Value]) -> tuple[Value, Any]:
            operands = []
            for value, type_, wanted in zip(call.values, call.types_, inputs, strict=False):
                if isinstance(type_, types.Array):
                    value, type_ = arrays.read(code, at(value), type_.dtype), type_.dtype
                operands.append(cast(code, value, type_, wanted))
            return code.apply(ufunc, *operands), result

        if len(call.values) == ufunc.nin:
            return compute(lambda view: view)[0]
        arrays.each_element(code, call.values[-1], call.result.dtype, compute)
        return call.values[-1]

    return Name(rule, behaviour)


def _dtype_rule(description: Any) -> Any:
    if isinstance(description, types.StringLiteral):
        return signature(types.DType(from_dtype(np.dtype(description.literal_value))), description)
    return (
        signature(types.DType(description.dtype), description)
        if isinstance(description, types.DTypeSpec)
        else None
    )


def _limits(describe: Any, dtypes: str, members: str) -> dict[str, Name]:
    """np.iinfo and np.finfo give a namespace of constants."""

    def rule(type_: Any) -> Any:
        space = f"{describe.__name__}.{getattr(type_, 'dtype', None)}"
        return signature(Namespace(space), type_) if f"{space}.max" in names else None

    names = {f"numpy.{describe.__name__}": Name(rule, lambda call: ())}
    for dtype in map(np.dtype, dtypes):
        for member in members.split():
            value = (
                np.int64(8 * dtype.itemsize)
                if member == "bits"
                else dtype.type(getattr(describe(dtype), member))
            )
            entry = Name(from_dtype(value.dtype), lambda _, value=value: Constant(value))
            names[f"{describe.__name__}.{dtype}.{member}"] = entry
    return names


NAMES = {
    **{f"math.{name}": _real(function, 1) for name, function in (ELEMENTARY | REAL_ONLY).items()},
    "math.atan2": _real(np.arctan2, 2),
    "math.hypot": _real(np.hypot, 2),
    **{f"math.{name}": _real(getattr(np, name), 2, False) for name in ("copysign", "fmod", "nextafter")},
    "math.remainder": _real(from_python(math.remainder), 2, False),
    "math.pow": Name(
        one_of(signature(f4, f4, f4), signature(f8, f8, f8), signature(f4, f4, i4), signature(f8, f8, i4)),
        lambda call: call.code.apply(np.power, *call.all_as(call.result)),
    ),
    "math.frexp": pure(np.frexp, *(signature(types.Tuple([type_, i4]), type_) for type_ in (f4, f8))),
    "math.ldexp": pure(np.ldexp, *(signature(type_, type_, i4) for type_ in (f4, f8))),
    "math.modf": pure(np.modf, *(signature(types.UniTuple(type_, 2), type_) for type_ in (f8, f4))),
    **{
        f"math.{name}": pure(
            getattr(np, name), *(signature(types.boolean, type_) for type_ in (i8, u8, f4, f8))
        )
        for name in TESTS
    },
    **{f"cmath.{name}": _complex(function) for name, function in ELEMENTARY.items()},
    **{f"cmath.{name}": _complex(getattr(np, name), lambda _: types.boolean) for name in TESTS},
    "cmath.log": pure(
        lambda z, *base: np.log(z) / np.log(base[0]) if base else np.log(z),
        *(signature(type_, *[type_] * count) for type_ in COMPLEX for count in (1, 2)),
    ),
    "cmath.phase": _complex(np.angle, lambda type_: type_.underlying_float),
    "cmath.polar": _complex(
        lambda z: (abs(z), np.angle(z)), lambda type_: types.UniTuple(type_.underlying_float, 2)
    ),
    "cmath.rect": pure(_rect, signature(types.complex128, f8, f8)),
    **{f"numpy.{name}": _ufunc(getattr(np, name)) for name in UFUNCS.split()},
    "numpy.dtype": Name(_dtype_rule, lambda call: ()),
    **_limits(np.iinfo, "bBhHiIqQ", "min max bits"),
    **_limits(np.finfo, "fd", "min max eps tiny resolution bits"),
}
