"""How a value of each numba type is held in registers, and how it is converted to another type.

A number is one operand, and a tuple is a tuple of values. A range and a slice are (start, stop, step), an optional
is (whether it is there, the value), and a struct is a View of no dimensions. A function, a module, a dtype and
None need no register, since their type says it all: they are the empty tuple.
"""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types

from explainer.simulator.frontend import arithmetic
from explainer.simulator.frontend.builder import Code, integer
from explainer.simulator.frontend.inference import Callee
from explainer.simulator.frontend.internals import (
    as_dtype,
)
from explainer.simulator.frontend.ir import BasicBlock, Constant, Declared, Form, Operand, Register, c_strides
from explainer.simulator.frontend.refusals import UNSIMULATED_TYPES, CompileError, Unsupported, in_words

Value: TypeAlias = Any
NUMBERS = (types.Number, types.Boolean, types.EnumMember)
NOTHING = ()


class View(NamedTuple):
    """An array. `offset` and `strides` count bytes from the first element of its memory."""

    memory: Operand
    offset: Operand
    shape: tuple[Operand, ...] = ()
    strides: tuple[Operand, ...] = ()


@dataclass(frozen=True)
class Walk:
    """An iterator. `item` writes the code that gets the item at a position."""

    length: Operand
    item: Callable[[Operand], Value]
    position: Register


def dtype_of(type_: Any) -> np.dtype[Any]:
    """Return the NumPy type of a number or a struct."""
    type_ = types.unliteral(type_.dtype if isinstance(type_, types.EnumMember) else type_)
    if not isinstance(type_, types.Number | types.Boolean | types.Record) or type_ == types.float16:
        raise Unsupported(f"values of type {in_words(type_)}")
    dtype: np.dtype[Any] = as_dtype(type_)
    return dtype


def leaves(value: Value) -> Iterator[Any]:
    """Yield a value's operands."""
    if isinstance(value, tuple):
        for part in value:
            yield from leaves(part)
    else:
        yield value


def rebuilt(value: Value, operands: Iterator[Any]) -> Value:
    """Return a value of the same form, made of other operands."""
    if not isinstance(value, tuple):
        return next(operands)
    parts = [rebuilt(part, operands) for part in value]
    return View(*parts) if isinstance(value, View) else tuple(parts)


def storage(code: Code, type_: Any) -> Value:
    """Return new registers to hold a value of a type."""
    if isinstance(type_, NUMBERS):
        return code.register(dtype_of(type_))
    if isinstance(type_, types.BaseTuple):
        return tuple(storage(code, part) for part in type_)
    if isinstance(type_, types.Array | types.Record):
        shape, strides = (tuple(code.register() for _ in range(getattr(type_, "ndim", 0))) for _ in range(2))
        return View(code.register(), code.register(), shape, strides)
    if isinstance(type_, types.Optional):
        return code.register(np.bool_), storage(code, type_.type)
    if isinstance(type_, types.RangeType | types.SliceType):
        return tuple(storage(code, getattr(type_, "dtype", types.int64)) for _ in range(3))
    if isinstance(type_, types.NumpyFlatType):
        return storage(code, type_.array_type)
    if isinstance(type_, Callee) and type_.this is not None:
        return storage(code, type_.this)
    if isinstance(type_, UNSIMULATED_TYPES) and not isinstance(type_, types.Literal):
        raise Unsupported(f"values of type {in_words(type_)}")
    return NOTHING


def constant(code: Code, value: Any, type_: Any, name: str = "constant") -> Value:
    """Return a Python value as a value of a type. An array is copied, as compiling would."""
    if isinstance(type_, NUMBERS):
        number = value.value if isinstance(value, enum.Enum) else value
        if isinstance(type_, types.Integer):
            number = np.uint64(int(number) % 2**64)  # So that the cast wraps.
        return Constant(dtype_of(type_).type(number))
    if isinstance(type_, types.BaseTuple):
        parts = enumerate(zip(value, type_, strict=True))
        return tuple(constant(code, part, inner, f"{name}[{i}]") for i, (part, inner) in parts)
    if isinstance(type_, types.Array | types.Record):
        array = np.array(value, order="F" if getattr(type_, "layout", "C") == "F" else "C")
        memory = code.declare(id(value), Declared(name, "constant", array.dtype, array.shape, (array, value)))
        return View(memory, integer(0), tuple(map(integer, array.shape)), tuple(map(integer, array.strides)))
    if isinstance(type_, types.SliceType):
        bounds = value.start, value.stop, value.step
        return make_slice(code, *(NOTHING if part is None else integer(part) for part in bounds))
    return NOTHING


def described(value: Value, type_: Any) -> tuple[Form, list[Operand]] | None:
    """Return the form and the operands by which a variable's value can be shown, if it can be."""
    if isinstance(type_, NUMBERS):
        return Form("number", type_name=in_words(type_)), [value]
    if isinstance(value, View):
        element = in_words(getattr(type_, "dtype", type_))
        return Form("array", ndim=len(value.shape), type_name=element), list(leaves(value))
    if isinstance(type_, types.Optional) and (inner := described(value[1], type_.type)):
        return Form("optional", (inner[0],)), [value[0], *inner[1]]
    if not isinstance(type_, types.BaseTuple):
        return None
    parts = [part for each in zip(value, type_, strict=True) if (part := described(*each))]
    form = Form("tuple", tuple(form for form, _ in parts), tuple(getattr(type_, "fields", ())))
    return (form, [one for _, operands in parts for one in operands]) if len(parts) == len(value) else None


def contiguous(memory: Operand, offset: Operand, shape: tuple[int, ...], itemsize: int) -> View:
    """Return the view of an array whose shape is known now."""
    return View(memory, offset, tuple(map(integer, shape)), tuple(map(integer, c_strides(shape, itemsize))))


def make_slice(code: Code, start: Value, stop: Value, step: Value) -> Value:
    """Return a slice. A bound that is left out lies beyond whichever end the step makes it mean."""
    step = integer(1) if step == NOTHING else step
    far = code.apply(lambda step: np.sign(step) * 2**62, step)
    return code.apply(np.negative, far) if start == NOTHING else start, far if stop == NOTHING else stop, step


def cast(code: Code, value: Value, source: Any, target: Any) -> Value:
    """Return a value converted to another type."""
    if isinstance(source, types.Omitted):
        return constant(code, source.value, target)
    if source == target and isinstance(value, Register):  # Even a literal's may never have been assigned.
        return value
    if isinstance(target, types.IntegerLiteral | types.BooleanLiteral):
        return constant(code, target.literal_value, target)
    if source == target:
        return value
    if isinstance(target, types.Optional):
        if isinstance(source, types.NoneType):
            empty = storage(code, target.type)
            return Constant(np.False_), rebuilt(
                empty, (Constant(code.zeros[r.number]) for r in leaves(empty))
            )
        present, inner = value if isinstance(source, types.Optional) else (Constant(np.True_), value)
        return present, cast(code, inner, getattr(source, "type", source), target.type)
    if isinstance(source, types.Optional):
        require(code, value[0], TypeError, f"expected {in_words(source.type)}, got None")
        return cast(code, value[1], source.type, target)
    if isinstance(target, NUMBERS):
        if not isinstance(source, NUMBERS) or (
            isinstance(source, types.Complex) and not isinstance(target, types.Complex | types.Boolean)
        ):
            raise CompileError(f"{in_words(source)} cannot be converted to {in_words(target)}")
        before, after = dtype_of(source), dtype_of(target)
        return value if before == after else code.apply(arithmetic.conversion(before, after), value)
    if isinstance(target, types.BaseTuple):
        return tuple(cast(code, *each) for each in zip(value, source, target, strict=True))
    if isinstance(target, types.RangeType):
        return tuple(cast(code, part, source.dtype, target.dtype) for part in value)
    return value


def require(code: Code, condition: Operand, error: type[BaseException], *arguments: Any) -> None:
    """Add a test that makes the threads which fail it raise an exception."""
    if isinstance(condition, Constant) and condition.value:
        return
    going_on, failing = BasicBlock(), BasicBlock()
    code.end("branch", failing, going_on, operands=(code.apply(np.logical_not, condition),))
    code.end("exit", detail=(code.site(), error, arguments))
    code.block = going_on
