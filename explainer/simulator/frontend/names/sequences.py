"""Tuples, ranges, slices, and looping over anything."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.builder import Code, integer
from explainer.simulator.frontend.inference import Name
from explainer.simulator.frontend.internals import (
    signature,
)
from explainer.simulator.frontend.ir import Constant, Operand
from explainer.simulator.frontend.names import arrays
from explainer.simulator.frontend.names.arrays import ONE, ZERO
from explainer.simulator.frontend.names.calls import Call, i8, unify
from explainer.simulator.frontend.refusals import Unsupported, in_words
from explainer.simulator.frontend.values import (
    NOTHING,
    Value,
    View,
    Walk,
    cast,
    leaves,
    make_slice,
    rebuilt,
    require,
)


def length_of(code: Code, value: Value, type_: Any) -> Operand:
    """Return `len(value)`."""
    if isinstance(type_, types.RangeType):
        if _is(value[0], 0) and _is(value[2], 1) and type_.dtype == i8:
            return code.apply(np.maximum, value[1], ZERO)
        return code.apply(arithmetic.range_length, *value)
    if isinstance(type_, types.NumpyFlatType):
        return arrays.size(code, value)
    if not isinstance(type_, types.Array | types.BaseTuple):
        raise Unsupported(f"looping over {in_words(type_)}, or taking its length")
    return value.shape[0] if isinstance(type_, types.Array) else integer(len(type_))


def walk(code: Code, value: Value, type_: Any) -> Walk:
    """Return `iter(value)`."""
    if isinstance(value, Walk):
        return value
    if isinstance(type_, types.BaseTuple):
        alike = types.UniTuple(unify(*type_), len(type_))
        value, type_ = cast(code, value, type_, alike), alike
    length = length_of(code, value, type_)
    element = (type_ if isinstance(type_, types.NumpyFlatType) else type_.iterator_type).yield_type

    def item(position: Operand) -> Value:
        if isinstance(type_, types.RangeType):
            start, _, step = (cast(code, part, type_.dtype, i8) for part in value)
            position = position if _is(step, 1) else code.apply(operator.mul, position, step)
            return cast(
                code, position if _is(start, 0) else code.apply(operator.add, start, position), i8, element
            )
        if isinstance(type_, types.BaseTuple):
            return _pick(code, value, position)
        if isinstance(type_, types.NumpyFlatType):
            return arrays.read(code, arrays.flat_element(code, value, position), element)
        offset = code.apply(operator.add, value.offset, code.apply(operator.mul, position, value.strides[0]))
        return arrays.read(code, View(value.memory, offset, value.shape[1:], value.strides[1:]), element)

    return _new_walk(code, length, item)


def has_next(code: Code, iterator: Walk) -> Operand:
    """Return whether an iterator has another item."""
    return code.apply(operator.lt, iterator.position, iterator.length)


def take_next(code: Code, iterator: Walk) -> Value:
    """Return an iterator's next item, and move it on."""
    position = code.register()
    code.move([position], [iterator.position])
    code.move([iterator.position], [code.apply(operator.add, position, ONE)])
    return iterator.item(position)


def unpack(code: Code, value: Value, type_: Any, count: int) -> Value:
    """Return the items that `a, b = value` assigns."""
    if isinstance(type_, types.BaseTuple):
        return value
    iterator = walk(code, value, type_)
    fits = code.apply(operator.eq, iterator.length, integer(count))
    require(code, fits, ValueError, f"there are not exactly {count} values to unpack")
    return tuple(iterator.item(integer(position)) for position in range(count))


def _is(operand: Operand, number: int) -> bool:
    return isinstance(operand, Constant) and bool(operand.value == number)


def _new_walk(code: Code, length: Operand, item: Callable[[Operand], Value]) -> Walk:
    position = code.register()
    code.move([position], [ZERO])
    return Walk(length, item, position)


def _pick(code: Code, options: Value, position: Operand) -> Value:
    if isinstance(position, Constant):
        return options[position.value % len(options)]
    columns = zip(*map(leaves, options), strict=True)
    return rebuilt(options[0], (code.apply(arithmetic.pick, position, *column) for column in columns))


def _get_item(call: Call) -> Value:
    code, (value, index), (type_, index_type) = call.code, call.values, call.types_
    if isinstance(type_, types.Optional):
        value, type_ = cast(code, value, type_, type_.type), type_.type
    if isinstance(value, View):
        return arrays.get_item(code, value, type_, index, index_type, call.result)
    if not isinstance(type_, types.BaseTuple):
        raise Unsupported(f"indexing {in_words(type_)}")
    position = cast(code, index, index_type, i8)
    is_inside = code.apply(lambda at: (at >= -len(type_)) & (at < len(type_)), position)
    require(code, is_inside, IndexError, "tuple index out of range")
    return _pick(
        code, tuple(cast(code, *each, call.result) for each in zip(value, type_, strict=True)), position
    )


def _set_item(call: Call) -> Value:
    (view, index, value), (type_, index_type, value_type) = call.values, call.types_
    if isinstance(type_, types.Optional):
        view, type_ = cast(call.code, view, type_, type_.type), type_.type
    if isinstance(value_type, types.Optional):
        value, value_type = cast(call.code, value, value_type, value_type.type), value_type.type
    arrays.set_item(call.code, view, type_, index, index_type, value, value_type)
    return NOTHING


def _range(call: Call) -> Value:
    given, number = call.all_as(call.result.dtype), call.result.dtype
    zero, one = (cast(call.code, each, i8, number) for each in (ZERO, ONE))
    start, stop, step = (zero, given[0], one) if len(given) == 1 else (*given, one)[:3]
    require(call.code, call.code.apply(operator.ne, step, zero), ValueError, "range() arg 3 must not be zero")
    return start, stop, step


def _slice(call: Call) -> Value:
    pairs = zip(call.values, call.types_, strict=True)
    given = [NOTHING if type_ == types.none else cast(call.code, value, type_, i8) for value, type_ in pairs]
    return make_slice(
        call.code,
        *([NOTHING, *given, NOTHING] if len(given) == 1 else [*given, NOTHING, NOTHING, NOTHING])[:3],
    )


def _enumerate(call: Call) -> Value:
    code, inner = call.code, walk(call.code, call.values[0], call.types_[0])
    start = cast(code, call.values[1], call.types_[1], i8) if len(call.values) > 1 else ZERO
    return _new_walk(code, inner.length, lambda at: (code.apply(operator.add, start, at), inner.item(at)))


def _zip(call: Call) -> Value:
    parts = [walk(call.code, *each) for each in zip(call.values, call.types_, strict=True)]
    length = reduce(lambda a, b: call.code.apply(np.minimum, a, b), [part.length for part in parts] or [ZERO])
    return _new_walk(call.code, length, lambda at: tuple(part.item(at) for part in parts))


def _next(call: Call) -> Value:
    require(call.code, has_next(call.code, call.values[0]), StopIteration)
    return take_next(call.code, call.values[0])


NAMES = {
    "operator.getitem": Name(None, _get_item),
    "operator.setitem": Name(None, _set_item),
    "builtins.len": Name(
        lambda value: (
            signature(i8, value)
            if isinstance(value, types.RangeType | types.NumpyFlatType)
            else NotImplemented
        ),
        lambda call: length_of(call.code, call.values[0], call.types_[0]),
    ),
    "builtins.range": Name(None, _range),
    "builtins.slice": Name(None, _slice),
    "builtins.enumerate": Name(None, _enumerate),
    "builtins.zip": Name(None, _zip),
    "builtins.iter": Name(None, lambda call: walk(call.code, call.values[0], call.types_[0])),
    "builtins.next": Name(None, _next),
    "builtins.tuple": Name(None, lambda call: call.values[0] if call.values else ()),
}
