"""Tuples, ranges, slices and iterators. Every `for` loop becomes a counter that runs from 0 to a length."""

from collections.abc import Callable
from functools import partial
from operator import add, eq, lt, mul, ne
from typing import Any

import numpy as np
from numba import int64, types

from explainer.simulator.frontend import arithmetic, values
from explainer.simulator.frontend.builder import ONE, ZERO, Builder, integer
from explainer.simulator.frontend.inference import Builtin
from explainer.simulator.frontend.internals import signature
from explainer.simulator.frontend.ir import Immediate, Operand
from explainer.simulator.frontend.names import arrays
from explainer.simulator.frontend.names.calls import Call, unify
from explainer.simulator.frontend.refusals import Unsupported, in_words
from explainer.simulator.frontend.values import ArrayView, IteratorState, TypedValue, Value, cast


def _length(builder: Builder, sequence: TypedValue) -> Operand:
    value, type_ = sequence
    if isinstance(type_, types.RangeType):
        start, stop, step = value
        if _is_constant(start, 0) and _is_constant(step, 1) and type_.dtype == int64:
            return builder.compute(np.maximum, stop, ZERO)
        return builder.compute(arithmetic.range_length, start, stop, step)
    if isinstance(type_, types.NumpyFlatType):
        return arrays.product(builder, value.shape)
    if not isinstance(type_, types.Array | types.BaseTuple):
        raise Unsupported(f"looping over {in_words(type_)}, or taking its length")
    return value.shape[0] if isinstance(type_, types.Array) else integer(len(type_))


def _length_rule(sequence: Any) -> Any:
    is_unknown_to_numba = isinstance(sequence, types.RangeType | types.NumpyFlatType)
    return signature(int64, sequence) if is_unknown_to_numba else NotImplemented


def iterate(builder: Builder, sequence: TypedValue) -> IteratorState:
    """Translate `iter(sequence)`."""
    if isinstance(sequence.value, IteratorState):
        return sequence.value
    if isinstance(sequence.type, types.BaseTuple):
        uniform_type = types.UniTuple(unify(*sequence.type), len(sequence.type))
        sequence = TypedValue(cast(builder, sequence, uniform_type), uniform_type)
    return _new_iterator(builder, _length(builder, sequence), partial(_item_at, builder, sequence))


def _item_at(builder: Builder, sequence: TypedValue, position: Operand) -> Value:
    value, type_ = sequence
    if isinstance(type_, types.RangeType):
        start, _, step = (cast(builder, TypedValue(bound, type_.dtype), int64) for bound in value)
        distance = position if _is_constant(step, 1) else builder.compute(mul, position, step)
        item = distance if _is_constant(start, 0) else builder.compute(add, start, distance)
        return cast(builder, TypedValue(item, int64), type_.dtype)
    if isinstance(type_, types.BaseTuple):
        return _tuple_member(builder, value, position)
    if isinstance(type_, types.NumpyFlatType):
        return arrays.read(builder, arrays.flat_element(builder, value, position), type_.yield_type).value
    offset = builder.compute(add, value.offset, builder.compute(mul, position, value.strides[0]))
    row = ArrayView(value.memory, offset, value.shape[1:], value.strides[1:])
    return arrays.read(builder, row, type_.iterator_type.yield_type).value


def has_next(builder: Builder, iterator: IteratorState) -> Operand:
    """Return whether an iterator has another item."""
    return builder.compute(lt, iterator.position, iterator.length)


def take_next(builder: Builder, iterator: IteratorState) -> Value:
    """Return an iterator's next item, and advance the iterator."""
    position = builder.register()
    builder.copy([position], [iterator.position])
    builder.copy([iterator.position], [builder.compute(add, position, ONE)])
    return iterator.item_at(position)


def unpack(builder: Builder, sequence: TypedValue, count: int) -> Value:
    """Return the items that `a, b = sequence` assigns, with a run-time check of their number."""
    iterator = iterate(builder, sequence)
    fits = builder.compute(eq, iterator.length, integer(count))
    builder.require(fits, ValueError, f"there are not exactly {count} values to unpack")
    return tuple(iterator.item_at(integer(position)) for position in range(count))


def _is_constant(operand: Operand, number: int) -> bool:
    return isinstance(operand, Immediate) and bool(operand.value == number)


def _new_iterator(builder: Builder, length: Operand, item_at: Callable[[Operand], Value]) -> IteratorState:
    position = builder.register()
    builder.copy([position], [ZERO])
    return IteratorState(length, item_at, position)


def _tuple_member(builder: Builder, members: Value, position: Operand) -> Value:
    if isinstance(position, Immediate):
        return members[position.value % len(members)]
    return values.map_operands(partial(builder.compute, arithmetic.pick, position), *members)


def _get_item(call: Call) -> Value:
    builder, owner, index = call.builder, values.not_none(call.builder, call.arguments[0]), call.arguments[1]
    if isinstance(owner.value, ArrayView):
        return arrays.get_item(builder, owner, index, call.result_type)
    if not isinstance(owner.type, types.BaseTuple):
        raise Unsupported(f"indexing {in_words(owner.type)}")
    position, length = cast(builder, index, int64), len(owner.type)
    is_inside = builder.compute(lambda position: (position >= -length) & (position < length), position)
    builder.require(is_inside, IndexError, "tuple index out of range")
    members = [cast(builder, member, call.result_type) for member in owner.members()]
    return _tuple_member(builder, members, position)


def _range(call: Call) -> Value:
    builder, number_type = call.builder, call.result_type.dtype
    bounds = call.converted_to(number_type)
    zero, one = values.constant(builder, 0, number_type), values.constant(builder, 1, number_type)
    start, stop = (zero, bounds[0]) if len(bounds) == 1 else bounds[:2]
    step = bounds[2] if len(bounds) == 3 else one
    builder.require(builder.compute(ne, step, zero), ValueError, "range() arg 3 must not be zero")
    return start, stop, step


def _slice(call: Call) -> Value:
    builder = call.builder
    bounds = [None if bound.type == types.none else cast(builder, bound, int64) for bound in call.arguments]
    return (
        values.make_slice(builder, stop=bounds[0])
        if len(bounds) == 1
        else values.make_slice(builder, *bounds)
    )


def _enumerate(call: Call) -> Value:
    builder, inner = call.builder, iterate(call.builder, call.arguments[0])
    start = cast(builder, call.arguments[1], int64) if len(call.arguments) > 1 else ZERO
    return _new_iterator(builder, inner.length, lambda i: (builder.compute(add, start, i), inner.item_at(i)))


def _zip(call: Call) -> Value:
    iterators = [iterate(call.builder, argument) for argument in call.arguments]
    length = call.builder.reduce(np.minimum, [iterator.length for iterator in iterators] or [ZERO])
    return _new_iterator(call.builder, length, lambda i: tuple(iterator.item_at(i) for iterator in iterators))


def _next(call: Call) -> Value:
    iterator = call.arguments[0].value
    call.builder.require(has_next(call.builder, iterator), StopIteration)
    return take_next(call.builder, iterator)


NAMES = {
    "operator.getitem": Builtin(None, _get_item),
    "builtins.len": Builtin(_length_rule, lambda call: _length(call.builder, call.arguments[0])),
    "builtins.range": Builtin(None, _range),
    "builtins.slice": Builtin(None, _slice),
    "builtins.enumerate": Builtin(None, _enumerate),
    "builtins.zip": Builtin(None, _zip),
    "builtins.iter": Builtin(None, lambda call: iterate(call.builder, call.arguments[0])),
    "builtins.next": Builtin(None, _next),
    "builtins.tuple": Builtin(None, lambda call: call.arguments[0].value if call.arguments else ()),
}
