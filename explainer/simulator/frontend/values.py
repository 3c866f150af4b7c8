"""How a value of each numba type is held in operands during translation, and how it is cast to another type.

| Type                          | Value                                            |
| number, bool, enum member     | one operand                                      |
| tuple                         | a tuple of values                                |
| array, struct                 | an ArrayView; a struct's has no dimensions       |
| range, slice                  | (start, stop, step)                              |
| optional (a value or None)    | (whether there is a value, the value)            |
| iterator                      | an IteratorState                                 |
| function, module, dtype, None | NOTHING, because the type alone says what it is  |
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.builder import FALSE, ONE, TRUE, ZERO, Builder, integer
from explainer.simulator.frontend.inference import Callee
from explainer.simulator.frontend.internals import as_dtype
from explainer.simulator.frontend.ir import (
    OPEN_BOUND,
    DeclaredArray,
    Form,
    Immediate,
    Operand,
    Register,
    c_strides,
)
from explainer.simulator.frontend.refusals import UNSIMULATED_TYPES, CompileError, Unsupported, in_words

Value: TypeAlias = Any
NUMBERS = (types.Number, types.Boolean, types.EnumMember)
NOTHING = ()


class TypedValue(NamedTuple):
    """A value together with its numba type."""

    value: Value
    type: Any

    def members(self) -> list["TypedValue"]:
        """Return the members of a tuple. Anything else counts as a tuple of one member, as it does in an index."""
        if not isinstance(self.type, types.BaseTuple):
            return [self]
        return list(map(TypedValue, self.value, self.type))


class ArrayView(NamedTuple):
    """An array, or a part of one. `offset` and `strides` are in bytes, counted from the memory's first element."""

    memory: Operand
    offset: Operand
    shape: tuple[Operand, ...] = ()
    strides: tuple[Operand, ...] = ()


@dataclass(frozen=True)
class IteratorState:
    """Every iterator is a counter, `position`. `item_at` emits the instructions that get the item at a position."""

    length: Operand
    item_at: Callable[[Operand], Value]
    position: Register


def dtype_of(type_: Any) -> np.dtype[Any]:
    """Return the NumPy dtype of a number or a struct."""
    type_ = types.unliteral(type_.dtype if isinstance(type_, types.EnumMember) else type_)
    if not isinstance(type_, types.Number | types.Boolean | types.Record) or type_ == types.float16:
        raise Unsupported(f"values of type {in_words(type_)}")
    dtype: np.dtype[Any] = np.dtype(as_dtype(type_))
    return dtype


def operands_of(value: Value) -> tuple[Any, ...]:
    """Return a value's operands as a flat tuple."""
    if not isinstance(value, tuple):
        return (value,)
    return tuple(operand for part in value for operand in operands_of(part))


def map_operands(function: Callable[..., Operand], *values: Value) -> Value:
    """Apply a function to the matching operands of values of one type, and return a new value of that type."""
    if not isinstance(values[0], tuple):
        return function(*values)
    parts = [map_operands(function, *matching) for matching in zip(*values, strict=True)]
    return ArrayView(*parts) if isinstance(values[0], ArrayView) else tuple(parts)


def new_registers(builder: Builder, type_: Any) -> Value:
    """Return new registers that can hold any value of a type."""
    if isinstance(type_, NUMBERS):
        return builder.register(dtype_of(type_))
    if isinstance(type_, types.BaseTuple):
        return tuple(new_registers(builder, member) for member in type_)
    if isinstance(type_, types.Array | types.Record):
        axes = (ZERO,) * getattr(type_, "ndim", 0)
        return map_operands(lambda _: builder.register(), ArrayView(ZERO, ZERO, axes, axes))
    if isinstance(type_, types.Optional):
        return builder.register(np.bool_), new_registers(builder, type_.type)
    if isinstance(type_, types.RangeType | types.SliceType):
        return tuple(new_registers(builder, getattr(type_, "dtype", types.int64)) for _ in range(3))
    if isinstance(type_, types.NumpyFlatType):
        return new_registers(builder, type_.array_type)
    if isinstance(type_, Callee) and type_.this is not None:
        return new_registers(builder, type_.this)
    if isinstance(type_, UNSIMULATED_TYPES) and not isinstance(type_, types.Literal):
        raise Unsupported(f"values of type {in_words(type_)}")
    return NOTHING


def zeros_like(builder: Builder, registers: Value, origin: int = 0) -> Value:
    """Return a value of the same type as `registers`, filled with zeros. With an `origin`, it counts as undefined."""
    return map_operands(lambda register: Immediate(builder.zeros[register.number], origin=origin), registers)


def constant(builder: Builder, value: Any, type_: Any, name: str = "constant") -> Value:
    """Return a Python object as a value of a type. An array is copied to constant memory, as numba does."""
    if isinstance(type_, NUMBERS):
        number = value.value if isinstance(value, enum.Enum) else value
        if isinstance(type_, types.Integer):
            number = np.uint64(int(number) % 2**64)  # NumPy wraps its own integers, but rejects Python's.
        return Immediate(dtype_of(type_).type(number))
    if isinstance(type_, types.BaseTuple):
        return tuple(constant(builder, value[i], type_[i], f"{name}[{i}]") for i in range(len(type_)))
    if isinstance(type_, types.Array | types.Record):
        array = np.array(value, order="F" if getattr(type_, "layout", "C") == "F" else "C")
        # The original is kept with the copy, so that no other object can get its id.
        declared = DeclaredArray(name, "constant", array.dtype, array.shape, (array, value))
        shape, strides = tuple(map(integer, array.shape)), tuple(map(integer, array.strides))
        return ArrayView(builder.declare(id(value), declared), ZERO, shape, strides)
    if isinstance(type_, types.SliceType):
        bounds = value.start, value.stop, value.step
        return make_slice(builder, *(None if bound is None else integer(bound) for bound in bounds))
    return NOTHING


def form_of(typed: TypedValue) -> Form | None:
    """Return how to show a variable's value, or None if it cannot be shown."""
    value, type_ = typed
    if isinstance(type_, NUMBERS):
        return Form("number", type_name=in_words(type_))
    if isinstance(value, ArrayView):
        return Form("array", ndim=len(value.shape), type_name=in_words(getattr(type_, "dtype", type_)))
    if isinstance(type_, types.Optional) and (inner := form_of(TypedValue(value[1], type_.type))):
        return Form("optional", (inner,))
    if isinstance(type_, types.BaseTuple):
        parts = tuple(filter(None, map(form_of, typed.members())))
        if len(parts) == len(value):
            return Form("tuple", parts, tuple(getattr(type_, "fields", ())))
    return None


def contiguous(memory: Operand, offset: Operand, shape: tuple[int, ...], itemsize: int) -> ArrayView:
    """Return a C-contiguous array whose shape is known at compile time."""
    strides = c_strides(shape, itemsize)
    return ArrayView(memory, offset, tuple(map(integer, shape)), tuple(map(integer, strides)))


def make_slice(builder: Builder, start: Value = None, stop: Value = None, step: Value = None) -> Value:
    """Return a slice. A missing bound becomes a huge number, which is clipped to the array's length on use."""
    step = step or ONE
    past_the_end = builder.compute(lambda step: np.sign(step) * OPEN_BOUND, step)
    return start or builder.compute(np.negative, past_the_end), stop or past_the_end, step


def not_none(builder: Builder, typed: TypedValue) -> TypedValue:
    """Return the value inside an optional, with a run-time check that it is not None. Other values pass through."""
    if not isinstance(typed.type, types.Optional):
        return typed
    has_value, value = typed.value
    builder.require(has_value, TypeError, f"expected {in_words(typed.type.type)}, got None")
    return TypedValue(value, typed.type.type)


def cast(builder: Builder, typed: TypedValue, target: Any) -> Value:
    """Return a value converted to another type."""
    value, source = typed
    if isinstance(source, types.Omitted):  # An argument that was left out. The type holds its default.
        return constant(builder, source.value, target)
    # A register is kept even if its type is a literal, because the thread may never have assigned it.
    if source == target and isinstance(value, Register):
        return value
    if isinstance(target, types.IntegerLiteral | types.BooleanLiteral):
        return constant(builder, target.literal_value, target)
    if source == target:
        return value
    if isinstance(target, types.Optional):
        if isinstance(source, types.NoneType):
            return FALSE, zeros_like(builder, new_registers(builder, target.type))
        if isinstance(source, types.Optional):
            return value[0], cast(builder, TypedValue(value[1], source.type), target.type)
        return TRUE, cast(builder, typed, target.type)
    if isinstance(source, types.Optional):
        return cast(builder, not_none(builder, typed), target)
    if isinstance(target, NUMBERS):
        loses_imaginary = isinstance(source, types.Complex) and dtype_of(target).kind not in "cb"
        if loses_imaginary or not isinstance(source, NUMBERS):
            raise CompileError(f"{in_words(source)} cannot be converted to {in_words(target)}")
        before, after = dtype_of(source), dtype_of(target)
        return value if before == after else builder.compute(arithmetic.conversion(before, after), value)
    if isinstance(target, types.BaseTuple):
        return tuple(cast(builder, *pair) for pair in zip(typed.members(), target, strict=True))
    if isinstance(target, types.RangeType):
        return tuple(cast(builder, TypedValue(bound, source.dtype), target.dtype) for bound in value)
    return value
