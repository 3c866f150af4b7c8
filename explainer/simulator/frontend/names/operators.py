"""Python's operators and its built-in functions on numbers. They follow numba's types, and so give its values."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, int32, int64, types

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.builder import FALSE, TRUE, Builder
from explainer.simulator.frontend.inference import Builtin, Namespace
from explainer.simulator.frontend.internals import signature
from explainer.simulator.frontend.ir import Immediate, Operand
from explainer.simulator.frontend.names import library
from explainer.simulator.frontend.names.calls import Call, pure, unify
from explainer.simulator.frontend.refusals import CompileError, in_words, member_types
from explainer.simulator.frontend.values import NOTHING, NUMBERS, TypedValue, Value, cast, operands_of

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "lshift", "rshift", "and_", "or_", "xor")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _arithmetic(name: str) -> Builtin:
    function = arithmetic.floor_divide if name == "floordiv" else getattr(operator, name)

    def emit(call: Call) -> Value:
        if isinstance(call.result_type, types.BaseTuple):  # Adding two tuples joins them.
            return (*call.arguments[0].value, *call.arguments[1].value)
        left, right = call.converted_to(call.result_type)
        if name in ("truediv", "floordiv", "mod"):
            _check_divisor(call.builder, right)
        return call.builder.compute(function, left, right)

    return Builtin(None, emit)


def _check_divisor(builder: Builder, divisor: Operand) -> None:
    """numba checks for division by zero only under debug=True."""
    if builder.is_debugged:
        builder.require(builder.compute(np.bool_, divisor), ZeroDivisionError, "division by zero")


def _unary(function: Callable[..., Any]) -> Builtin:
    """numba computes in the operand's type and widens afterwards, so `-uint32(1)` is 4294967295."""

    def emit(call: Call) -> Value:
        type_ = call.signature.args[0]
        if type_ == types.boolean and function is operator.neg:
            return call.builder.compute(function, _convert(call))
        result = TypedValue(call.builder.compute(function, *call.converted()), type_)
        return cast(call.builder, result, call.result_type)

    return Builtin(None, emit)


def _power(call: Call) -> Value:
    base, exponent = call.converted_to(call.result_type)
    if isinstance(call.result_type, types.Complex):
        return call.builder.compute(arithmetic.complex_power, base, exponent)
    if isinstance(call.signature.args[1], types.Integer):
        return call.builder.compute(arithmetic.power, base, call.converted()[1])
    return call.builder.compute(operator.pow, base, exponent)


def _comparison(function: Callable[..., Any]) -> Builtin:
    def type_rule(left: Any, right: Any) -> Any:
        are_strings = isinstance(left, types.StringLiteral) and isinstance(right, types.StringLiteral)
        return signature(types.boolean, left, right) if are_strings else NotImplemented

    def emit(call: Call) -> Value:
        left, right = call.arguments
        if isinstance(left.type, types.StringLiteral):
            return Immediate(np.bool_(function(left.type.literal_value, right.type.literal_value)))
        if isinstance(left.type, types.BaseTuple):
            # The first pair of members that differ decides the result. If there is none, the lengths do.
            result: Operand = Immediate(np.bool_(function(len(left.type), len(right.type))))
            for pair in reversed(list(zip(left.members(), right.members(), strict=False))):
                differ = call.invoke(call.builder, operator.ne, *pair).value
                outcome = call.invoke(call.builder, function, *pair).value
                result = call.builder.compute(arithmetic.choose, differ, outcome, result)
            return result
        if all(isinstance(type_, NUMBERS) for type_ in call.signature.args):
            return call.builder.compute(function, *call.converted())
        return _is(call) if function is operator.eq else _is_not(call)

    return Builtin(type_rule, emit)


def _test_rule(left: Any, right: Any) -> Any:
    return signature(types.boolean, left, right)


def _is(call: Call) -> Operand:
    builder, (left, right) = call.builder, call.arguments
    for optional, other in ((left, right), (right, left)):
        if isinstance(optional.type, types.Optional) and other.type == types.none:
            return builder.compute(np.logical_not, optional.value[0])
    if types.unliteral(left.type) != types.unliteral(right.type):
        return FALSE
    pairs = zip(operands_of(left.value), operands_of(right.value), strict=True)
    return builder.reduce(operator.and_, [TRUE, *(builder.compute(operator.eq, *pair) for pair in pairs)])


def _is_not(call: Call) -> Operand:
    return call.builder.compute(np.logical_not, _is(call))


def _contains_rule(container: Any, wanted: Any) -> Any:
    if isinstance(container, types.BaseTuple):
        return _test_rule(container, wanted)
    if isinstance(container, types.RangeType):
        return library.range_contains
    return library.array_contains if isinstance(container, types.Array) else None


def _tuple_contains(call: Call) -> Value:
    container, wanted = call.arguments
    matches = [call.invoke(call.builder, operator.eq, member, wanted).value for member in container.members()]
    return call.builder.reduce(operator.or_, [FALSE, *matches])


def _truth_rule(value: Any) -> Any:
    is_testable = isinstance(value, (*NUMBERS, types.BaseTuple, types.Optional, types.NoneType))
    return signature(types.boolean, value) if is_testable else None


def _truth(call: Call) -> Value:
    value, type_ = call.arguments[0]
    if isinstance(type_, types.Optional):
        is_true = call.invoke(call.builder, bool, TypedValue(value[1], type_.type)).value
        return call.builder.compute(operator.and_, value[0], is_true)
    return _convert(call) if isinstance(type_, NUMBERS) else Immediate(np.bool_(len(value)))


def _convert(call: Call) -> Value:
    return call.converted_to(call.result_type)[0]


def _int_rule(value: Any) -> Any:
    value = types.unliteral(value.dtype if isinstance(value, types.IntEnumMember) else value)
    if isinstance(value, types.Integer):
        return signature(value, value)
    return signature(int64, value) if isinstance(value, types.Float | types.Boolean) else None


def _min_or_max(function: Callable[..., Any], for_an_array: Callable[..., Any]) -> Builtin:
    def type_rule(*given: Any) -> Any:
        if len(given) == 1 and not isinstance(given[0], types.BaseTuple):
            return for_an_array if isinstance(given[0], types.Array) and given[0].ndim == 1 else None
        members = member_types(given[0]) if len(given) == 1 else given
        for family in (types.Integer | types.Float, types.Boolean):  # numba-cuda does not mix the two.
            if members and all(isinstance(member, family) for member in members):
                return signature(unify(*members), *given)
        return None

    def emit(call: Call) -> Value:
        members = [member for argument in call.arguments for member in argument.members()]
        return call.builder.reduce(function, [cast(call.builder, item, call.result_type) for item in members])

    return Builtin(type_rule, emit)


def _round_rule(*given: Any) -> Any:
    return library.round_to if len(given) == 2 and isinstance(given[0], types.Float) else NotImplemented


def _round(call: Call) -> Value:
    rounded = call.builder.compute(np.rint, call.converted_to(float64)[0])
    return cast(call.builder, TypedValue(rounded, float64), call.result_type)


def _complex(call: Call) -> Value:
    if len(call.arguments) == 1:
        return _convert(call)
    return call.builder.compute(
        arithmetic.make_complex, *call.converted_to(call.result_type.underlying_float)
    )


def _divmod(call: Call) -> Value:
    builder, operands = call.builder, call.converted_to(call.result_type.dtype)
    _check_divisor(builder, operands[1])
    return builder.compute(arithmetic.floor_divide, *operands), builder.compute(operator.mod, *operands)


def _print(call: Call) -> Value:
    operands: list[Operand] = []

    def format_of(argument: TypedValue) -> str:
        """Return an argument's part of the format string, and collect its operands."""
        value, type_ = argument
        if isinstance(type_, types.StringLiteral):
            return str(type_.literal_value).replace("{", "{{").replace("}", "}}")
        if isinstance(type_, Namespace) and type_.name.endswith(
            ("Idx", "Dim")
        ):  # As in print(cuda.blockIdx).
            axes = [call.builder.position(type_.name.removeprefix("cuda."), axis) for axis in range(3)]
            return format_of(TypedValue(axes, types.UniTuple(int32, 3)))
        if isinstance(type_, types.BaseTuple):
            parts = list(map(format_of, argument.members()))
            return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
        if not isinstance(type_, types.Integer | types.Float | types.Boolean):
            raise CompileError(f"print in a kernel takes numbers and constant text, not {in_words(type_)}")
        operands.append(value)
        return "{:f}" if isinstance(type_, types.Float) else "{}"

    template = " ".join(map(format_of, call.arguments))
    call.builder.emit("print", template, *operands)
    return NOTHING


def _view_rule(number: Any, target: Any) -> Any:
    result = getattr(target, "dtype", None)
    return signature(result, number, target) if getattr(result, "bitwidth", 0) == number.bitwidth else None


def _view(call: Call) -> Value:
    return call.builder.compute(operator.methodcaller("view", str(call.result_type)), call.arguments[0].value)


def _bit_count_rule(number: Any) -> Any:
    number = types.unliteral(number)
    return signature(number, number) if isinstance(number, types.Integer) else None


NAMES = {
    **{f"operator.{name}": _arithmetic(name) for name in ARITHMETIC},
    **{f"operator.i{name.rstrip('_')}": _arithmetic(name) for name in ARITHMETIC},  # +=, -= and so on.
    **{f"operator.{name}": _comparison(getattr(operator, name)) for name in COMPARISONS},
    **dict.fromkeys(("operator.pow", "operator.ipow", "builtins.pow"), Builtin(None, _power)),
    "operator.neg": _unary(operator.neg),
    "operator.pos": Builtin(None, _convert),
    "operator.invert": _unary(np.invert),
    "operator.not_": Builtin(_truth_rule, lambda call: call.builder.compute(np.logical_not, _truth(call))),
    "operator.truth": Builtin(_truth_rule, _truth),
    "operator.is_": Builtin(_test_rule, _is),
    "operator.is_not": Builtin(_test_rule, _is_not),
    "operator.contains": Builtin(_contains_rule, _tuple_contains),
    "builtins.bool": Builtin(_truth_rule, _truth),
    "builtins.int": Builtin(_int_rule, _convert),
    "builtins.float": Builtin(None, _convert),
    "builtins.complex": Builtin(None, _complex),
    "builtins.abs": pure(abs),
    "builtins.min": _min_or_max(np.fmin, library.array_extreme(min)),
    "builtins.max": _min_or_max(np.fmax, library.array_extreme(max)),
    "builtins.round": Builtin(_round_rule, _round),
    "builtins.divmod": Builtin(None, _divmod),
    "builtins.type": Builtin(None, lambda call: NOTHING),
    "builtins.print": Builtin(lambda *values: signature(types.none, *values), _print),
    "number.conjugate": Builtin(
        None, lambda call: call.builder.compute(np.conjugate, call.arguments[0].value)
    ),
    "number.item": Builtin(None, lambda call: call.arguments[0].value),
    "number.view": Builtin(_view_rule, _view),
    "number.bit_count": Builtin(_bit_count_rule, pure(arithmetic.count_ones).emit),
}
