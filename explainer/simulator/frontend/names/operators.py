"""Python's operators and built-in functions on numbers, with numba's types and so with numba's values."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.arithmetic import choose
from explainer.simulator.frontend.builder import Code
from explainer.simulator.frontend.inference import Name, Namespace
from explainer.simulator.frontend.internals import (
    signature,
)
from explainer.simulator.frontend.ir import Constant, Operand
from explainer.simulator.frontend.names import library
from explainer.simulator.frontend.names.calls import Call, f8, i8, pure, unify
from explainer.simulator.frontend.refusals import CompileError, in_words
from explainer.simulator.frontend.values import NOTHING, NUMBERS, Value, cast, leaves, require

ARITHMETIC = "add sub mul truediv floordiv mod lshift rshift and_ or_ xor"
COMPARISONS = "eq ne lt le gt ge"
DIVISIONS = (operator.truediv, arithmetic.floor_divide, operator.mod)
TRUE: Operand = Constant(np.True_)
FALSE: Operand = Constant(np.False_)


def _arithmetic(function: Callable[..., Any]) -> Name:
    def behaviour(call: Call) -> Value:
        if isinstance(call.result, types.BaseTuple):
            return (*call.values[0], *call.values[1])
        operands = call.all_as(call.result)
        if function in DIVISIONS:
            _check_divisor(call.code, operands[1])
        return call.code.apply(function, *operands)

    return Name(None, behaviour)


def _check_divisor(code: Code, divisor: Operand) -> None:
    if code.is_debugged:
        require(code, code.apply(np.bool_, divisor), ZeroDivisionError, "division by zero")


def _unary(function: Callable[..., Any]) -> Name:
    """numba works in the operand's type and widens afterwards, so `-uint32(1)` is 4294967295."""

    def behaviour(call: Call) -> Value:
        type_ = call.signature.args[0]
        if type_ == types.boolean and function is operator.neg:
            return call.code.apply(function, *call.all_as(call.result))
        return cast(call.code, call.code.apply(function, *call.arguments()), type_, call.result)

    return Name(None, behaviour)


def _power(call: Call) -> Value:
    if isinstance(call.result, types.Complex):
        return call.code.apply(arithmetic.complex_power, *call.all_as(call.result))
    if isinstance(call.signature.args[1], types.Integer):
        return call.code.apply(arithmetic.power, call.all_as(call.result)[0], call.arguments()[1])
    return call.code.apply(operator.pow, *call.all_as(call.result))


def _comparison(function: Callable[..., Any]) -> Name:
    def rule(left: Any, right: Any) -> Any:
        are_text = isinstance(left, types.StringLiteral) and isinstance(right, types.StringLiteral)
        return signature(types.boolean, left, right) if are_text else NotImplemented

    def behaviour(call: Call) -> Value:
        if isinstance(call.types_[0], types.StringLiteral):
            return Constant(np.bool_(function(*(type_.literal_value for type_ in call.types_))))
        if not isinstance(call.types_[0], types.BaseTuple):
            if not all(isinstance(type_, NUMBERS) for type_ in call.signature.args):
                return _identity(function is operator.eq).behaviour(call)
            return call.code.apply(function, *call.arguments())
        # The first pair that differs decides, and else the lengths do.
        outcome: Operand = Constant(np.bool_(function(*map(len, call.types_))))
        for values, types_ in reversed(
            list(zip(zip(*call.values, strict=False), zip(*call.types_, strict=False), strict=True))
        ):
            differs, decided = (call.invoke(each, values, types_)[0] for each in (operator.ne, function))
            outcome = call.code.apply(choose, differs, decided, outcome)
        return outcome

    return Name(rule, behaviour)


def _identity(if_same: bool) -> Name:
    def behaviour(call: Call) -> Value:
        code, (left, right), types_ = (
            call.code,
            call.values,
            [types.unliteral(type_) for type_ in call.types_],
        )
        if types.none in types_ and any(isinstance(type_, types.Optional) for type_ in types_):
            same = code.apply(np.logical_not, (left or right)[0])
        elif types_[0] != types_[1]:
            same = FALSE
        else:
            equal = [code.apply(operator.eq, *pair) for pair in zip(leaves(left), leaves(right), strict=True)]
            same = reduce(lambda a, b: code.apply(operator.and_, a, b), equal, TRUE)
        return same if if_same else code.apply(np.logical_not, same)

    return Name(lambda left, right: signature(types.boolean, left, right), behaviour)


def _in_a_tuple(call: Call) -> Value:
    options = zip(call.values[0], call.types_[0], strict=True)
    equal = [
        call.invoke(operator.eq, (value, call.values[1]), (type_, call.types_[1]))[0]
        for value, type_ in options
    ]
    return reduce(lambda a, b: call.code.apply(operator.or_, a, b), equal, FALSE)


def _truth_rule(value: Any) -> Any:
    is_testable = isinstance(value, (*NUMBERS, types.BaseTuple, types.Optional, types.NoneType))
    return signature(types.boolean, value) if is_testable else None


def _truth(call: Call) -> Value:
    (value,), (type_,) = call.values, call.types_
    if isinstance(type_, types.Optional):
        return call.code.apply(operator.and_, value[0], call.invoke(bool, [value[1]], [type_.type])[0])
    return (
        cast(call.code, value, type_, types.boolean)
        if isinstance(type_, NUMBERS)
        else Constant(np.bool_(len(value)))
    )


def _converted(call: Call) -> Value:
    return call.all_as(call.result)[0]


def _int_rule(value: Any) -> Any:
    value = types.unliteral(value.dtype if isinstance(value, types.IntEnumMember) else value)
    is_real = isinstance(value, types.Integer | types.Float | types.Boolean)
    return signature(value if isinstance(value, types.Integer) else i8, value) if is_real else None


def _extreme(function: Callable[..., Any], of_an_array: Callable[..., Any]) -> Name:
    def rule(*given: Any) -> Any:
        if len(given) == 1 and isinstance(given[0], types.Array):
            return of_an_array if given[0].ndim == 1 else None
        parts = (
            given[0]
            if len(given) == 1 and isinstance(given[0], types.BaseTuple)
            else given * (len(given) > 1)
        )
        families = types.Integer | types.Float, types.Boolean  # numba-cuda does not mix the two.
        if parts and any(all(isinstance(part, family) for part in parts) for family in families):
            return signature(unify(*parts), *given)
        return None

    def behaviour(call: Call) -> Value:
        values, types_ = (
            (call.values[0], call.types_[0]) if len(call.values) == 1 else (call.values, call.types_)
        )
        operands = [
            cast(call.code, value, type_, call.result) for value, type_ in zip(values, types_, strict=True)
        ]
        return reduce(lambda a, b: call.code.apply(function, a, b), operands)

    return Name(rule, behaviour)


def _round_rule(*given: Any) -> Any:
    return library.round_to if len(given) == 2 and isinstance(given[0], types.Float) else NotImplemented


def _round(call: Call) -> Value:
    return cast(call.code, call.code.apply(np.rint, call.all_as(f8)[0]), f8, call.result)


def _complex(call: Call) -> Value:
    if len(call.values) == 1:
        return _converted(call)
    return call.code.apply(arithmetic.make_complex, *call.all_as(call.result.underlying_float))


def _divmod(call: Call) -> Value:
    operands = call.all_as(call.result.dtype)
    _check_divisor(call.code, operands[1])
    return call.code.apply(arithmetic.floor_divide, *operands), call.code.apply(operator.mod, *operands)


def _print(call: Call) -> Value:
    operands: list[Operand] = []

    def form(value: Value, type_: Any) -> str:
        if isinstance(type_, types.StringLiteral):
            return str(type_.literal_value).replace("{", "{{").replace("}", "}}")
        if isinstance(type_, Namespace) and type_.name.endswith(("Idx", "Dim")):
            value = [
                call.code.at_launch("position", (type_.name.removeprefix("cuda."), axis)) for axis in range(3)
            ]
            type_ = types.UniTuple(types.int32, 3)
        if isinstance(type_, types.BaseTuple):
            parts = [form(*each) for each in zip(value, type_, strict=True)]
            return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"
        if not isinstance(type_, types.Integer | types.Float | types.Boolean):
            raise CompileError(f"print in a kernel takes numbers and constant text, not {in_words(type_)}")
        operands.append(value)
        return "{:f}" if isinstance(type_, types.Float) else "{}"

    template = " ".join(form(*each) for each in zip(call.values, call.types_, strict=True))
    call.code.act("print", template, *operands)
    return NOTHING


def _view_of_a_number(number: Any, target: Any) -> Any:
    result = getattr(target, "dtype", None)
    return signature(result, number, target) if getattr(result, "bitwidth", 0) == number.bitwidth else None


NAMES = {
    **{
        f"operator.{spelling}": _arithmetic(
            arithmetic.floor_divide if name == "floordiv" else getattr(operator, name)
        )
        for name in ARITHMETIC.split()
        for spelling in (name, f"i{name.rstrip('_')}")
    },
    **{f"operator.{name}": _comparison(getattr(operator, name)) for name in COMPARISONS.split()},
    **dict.fromkeys(("operator.pow", "operator.ipow", "builtins.pow"), Name(None, _power)),
    "operator.neg": _unary(operator.neg),
    "operator.pos": Name(None, _converted),
    "operator.invert": _unary(np.invert),
    "operator.not_": Name(_truth_rule, lambda call: call.code.apply(np.logical_not, _truth(call))),
    "operator.truth": Name(_truth_rule, _truth),
    "operator.is_": _identity(True),
    "operator.is_not": _identity(False),
    "operator.contains": Name(
        lambda values, wanted: (
            signature(types.boolean, values, wanted)
            if isinstance(values, types.BaseTuple)
            else library.containing(values)
        ),
        _in_a_tuple,
    ),
    "builtins.bool": Name(_truth_rule, _truth),
    "builtins.int": Name(_int_rule, _converted),
    "builtins.float": Name(None, _converted),
    "builtins.complex": Name(None, _complex),
    "builtins.abs": pure(abs),
    "builtins.min": _extreme(np.fmin, library.smallest),
    "builtins.max": _extreme(np.fmax, library.largest),
    "builtins.round": Name(_round_rule, _round),
    "builtins.divmod": Name(None, _divmod),
    "builtins.type": Name(None, lambda call: NOTHING),
    "builtins.print": Name(lambda *values: signature(types.none, *values), _print),
    "number.conjugate": Name(None, lambda call: call.code.apply(np.conjugate, call.values[0])),
    "number.item": Name(None, lambda call: call.values[0]),
    "number.view": Name(
        _view_of_a_number,
        lambda call: call.code.apply(operator.methodcaller("view", str(call.result)), call.values[0]),
    ),
    "number.bit_count": Name(
        lambda number: (
            signature(*[types.unliteral(number)] * 2) if isinstance(number, types.Integer) else None
        ),
        pure(arithmetic.count_ones).behaviour,
    ),
}
