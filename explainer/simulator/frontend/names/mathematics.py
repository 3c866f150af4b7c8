"""The functions of math, cmath and NumPy, with the types that they have on a GPU: math.floor gives a float."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import boolean, float32, float64, from_dtype, int32, int64, types, uint64

from explainer.simulator.frontend.arithmetic import from_python, make_complex
from explainer.simulator.frontend.inference import Builtin, Namespace
from explainer.simulator.frontend.internals import signature
from explainer.simulator.frontend.ir import Immediate, Numbers
from explainer.simulator.frontend.names import arrays
from explainer.simulator.frontend.names.calls import Call, one_of, pure
from explainer.simulator.frontend.refusals import NO_ALLOCATION, CompileError
from explainer.simulator.frontend.values import NOTHING, NUMBERS, TypedValue, Value, cast, dtype_of

FLOATS = float32, float64
REALS = int64, uint64, *FLOATS
COMPLEX = types.complex64, types.complex128
TRIGONOMETRIC = ("cos", "cosh", "sin", "sinh", "tan", "tanh")
# These functions of one argument are in both math and cmath.
ELEMENTARY = {
    **{name: getattr(np, name) for name in (*TRIGONOMETRIC, "exp", "log", "log10", "sqrt")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in TRIGONOMETRIC},
}
REAL_ONLY = {
    **{name: getattr(np, name) for name in ("ceil", "floor", "trunc", "fabs", "degrees", "radians")},
    **{name: getattr(np, name) for name in ("exp2", "expm1", "log1p", "log2")},
    **{name: from_python(getattr(math, name)) for name in ("erf", "erfc", "gamma")},
    "lgamma": from_python(math.lgamma, math.inf),
}
PREDICATES = {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite}
UFUNCS = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor conjugate cos cosh
    deg2rad degrees divide equal fmax fmin greater greater_equal hypot invert isnan left_shift less less_equal log log10
    log2 logical_and logical_not logical_or logical_xor maximum minimum not_equal rad2deg radians right_shift sin sinh
    tan tanh"""


def _real(
    function: Callable[..., Any], count: int, accepted: Sequence[Any] = REALS, more: Any = ()
) -> Builtin:
    """Return the entry for a function of `count` numbers of one type. Integers are converted to float64."""
    signatures = [signature(type_ if type_ in FLOATS else float64, *[type_] * count) for type_ in accepted]
    return Builtin(
        one_of(*signatures, *more),
        lambda call: call.builder.compute(function, *call.converted_to(call.result_type)),
    )


def _overloaded(function: Callable[..., Any], accepted: Sequence[Any], result_type: Any = None) -> Builtin:
    """Return the entry for a function of one number. `result_type` maps its type to the result's, if they differ."""
    return pure(
        function, *(signature(result_type(type_) if result_type else type_, type_) for type_ in accepted)
    )


def _rect(length: Numbers, angle: Numbers) -> Numbers:
    return make_complex(length * np.cos(angle), np.where(angle == 0, angle, length * np.sin(angle))[()])


def _polar(z: Numbers) -> Numbers:
    return abs(z), np.angle(z)


def _ufunc_types(ufunc: Any, given: Sequence[Any]) -> list[Any]:
    """Return the types in which NumPy would compute: those of the inputs, then the result's. It may have none."""
    elements = [getattr(type_, "dtype", type_) for type_ in given[: ufunc.nin]]
    if len(elements) < ufunc.nin or not all(isinstance(type_, NUMBERS) for type_ in elements):
        return []
    try:
        dtypes = ufunc.resolve_dtypes((*map(dtype_of, elements), None))
    except TypeError:
        return []
    return [float32 if dtype == np.float16 else from_dtype(dtype) for dtype in dtypes]


def _ufunc(ufunc: Any) -> Builtin:
    """Return the entry for a NumPy ufunc. It takes numbers, or else arrays and one more array for its output."""

    def type_rule(*given: Any) -> Any:
        chosen_types, outputs = _ufunc_types(ufunc, given), given[ufunc.nin :]
        if not chosen_types or len(outputs) > 1:
            return None
        if outputs:
            is_writable = isinstance(outputs[0], types.Array) and outputs[0].mutable
            return signature(outputs[0], *given) if is_writable else None
        if any(isinstance(type_, types.Array) and type_.ndim for type_ in given):
            raise CompileError(
                f"np.{ufunc.__name__} of an array needs an output array, since {NO_ALLOCATION}"
            )
        return signature(chosen_types[-1], *given)

    def emit(call: Call) -> Value:
        *input_types, result_type = _ufunc_types(ufunc, call.signature.args)

        def one_result(matching: Callable[[Value], Value]) -> TypedValue:
            operands = []
            for argument, input_type in zip(call.arguments, input_types, strict=False):
                if isinstance(argument.type, types.Array):
                    argument = arrays.read(call.builder, matching(argument.value), argument.type.dtype)
                operands.append(cast(call.builder, argument, input_type))
            return TypedValue(call.builder.compute(ufunc, *operands), result_type)

        if len(call.arguments) == ufunc.nin:
            return one_result(lambda view: view).value
        arrays.store_in_each(call.builder, call.arguments[-1], one_result)
        return call.arguments[-1].value

    return Builtin(type_rule, emit)


def _dtype_rule(description: Any) -> Any:
    if isinstance(description, types.StringLiteral):
        return signature(types.DType(from_dtype(np.dtype(description.literal_value))), description)
    if isinstance(description, types.DTypeSpec):
        return signature(types.DType(description.dtype), description)
    return None


def _limits(info: Any, dtype_codes: str, members: Sequence[str]) -> dict[str, Builtin]:
    """Return the entries for np.iinfo or np.finfo. Each call gives a namespace of constants, as "iinfo.int32.max"."""

    def type_rule(type_: Any) -> Any:
        namespace = f"{info.__name__}.{getattr(type_, 'dtype', None)}"
        return signature(Namespace(namespace), type_) if f"{namespace}.max" in names else None

    names = {f"numpy.{info.__name__}": Builtin(type_rule, lambda call: NOTHING)}
    for dtype in map(np.dtype, dtype_codes):
        limits = {member: dtype.type(getattr(info(dtype), member)) for member in members}
        for member, limit in (limits | {"bits": np.int64(8 * dtype.itemsize)}).items():
            builtin = Builtin(from_dtype(limit.dtype), lambda builder, limit=limit: Immediate(limit))
            names[f"{info.__name__}.{dtype}.{member}"] = builtin
    return names


NAMES = {
    **{f"math.{name}": _real(function, 1) for name, function in (ELEMENTARY | REAL_ONLY).items()},
    "math.atan2": _real(np.arctan2, 2),
    "math.hypot": _real(np.hypot, 2),
    **{f"math.{name}": _real(getattr(np, name), 2, FLOATS) for name in ("copysign", "fmod", "nextafter")},
    "math.remainder": _real(from_python(math.remainder), 2, FLOATS),
    "math.pow": _real(np.power, 2, FLOATS, more=[signature(type_, type_, int32) for type_ in FLOATS]),
    "math.frexp": _overloaded(np.frexp, FLOATS, lambda type_: types.Tuple([type_, int32])),
    "math.ldexp": pure(np.ldexp, *(signature(type_, type_, int32) for type_ in FLOATS)),
    "math.modf": _overloaded(np.modf, (float64, float32), lambda type_: types.UniTuple(type_, 2)),
    **{f"math.{name}": _overloaded(test, REALS, lambda _: boolean) for name, test in PREDICATES.items()},
    **{f"cmath.{name}": _overloaded(test, COMPLEX, lambda _: boolean) for name, test in PREDICATES.items()},
    **{f"cmath.{name}": _overloaded(function, COMPLEX) for name, function in ELEMENTARY.items()},
    "cmath.log": pure(
        lambda z, base=None: np.log(z) if base is None else np.log(z) / np.log(base),
        *(signature(type_, *[type_] * count) for type_ in COMPLEX for count in (1, 2)),
    ),
    "cmath.phase": _overloaded(np.angle, COMPLEX, lambda type_: type_.underlying_float),
    "cmath.polar": _overloaded(_polar, COMPLEX, lambda type_: types.UniTuple(type_.underlying_float, 2)),
    "cmath.rect": pure(_rect, signature(types.complex128, float64, float64)),
    **{f"numpy.{name}": _ufunc(getattr(np, name)) for name in UFUNCS.split()},
    "numpy.dtype": Builtin(_dtype_rule, lambda call: NOTHING),
    **_limits(np.iinfo, "bBhHiIqQ", ("min", "max")),
    **_limits(np.finfo, "fd", ("min", "max", "eps", "tiny", "resolution")),
}
