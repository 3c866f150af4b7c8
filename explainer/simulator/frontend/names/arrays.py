"""Indexing, slicing and the attributes of arrays and structs."""

import operator
from collections.abc import Callable, Sequence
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
from explainer.simulator.frontend.ir import BasicBlock, Constant, Indexing, Operand
from explainer.simulator.frontend.names.calls import Call, i8
from explainer.simulator.frontend.refusals import NO_ALLOCATION, CompileError, Unsupported, in_words
from explainer.simulator.frontend.values import NOTHING, Value, View, cast, contiguous, dtype_of, require

ZERO, ONE = integer(0), integer(1)


def narrow(code: Code, view: View, index: Value, index_type: Any, purpose: str) -> View:
    """Return the part of an array that an index selects: with no dimensions, if that is one element."""
    is_tuple = isinstance(index_type, types.BaseTuple)
    parts = list(zip(index, index_type, strict=True)) if is_tuple else [(index, index_type)]
    unnamed = len(view.shape) - sum(
        not isinstance(type_, types.EllipsisType | types.NoneType) for _, type_ in parts
    )
    axes = iter(zip(view.shape, view.strides, strict=True))
    kept: list[tuple[Operand, Operand]] = []
    checked: list[Operand] = []
    signs: list[bool | None] = []
    offset = view.offset
    for part, type_ in parts:
        if isinstance(type_, types.EllipsisType):
            kept += [next(axes) for _ in range(unnamed)]
            signs += [None] * unnamed
        elif isinstance(type_, types.NoneType):
            kept.append((ONE, ZERO))
        elif isinstance(type_, types.SliceType):
            length, stride = next(axes)
            first, count = code.apply_many(2, arithmetic.clip_slice, *part, length)
            offset = code.apply(operator.add, offset, code.apply(operator.mul, first, stride))
            kept.append((count, code.apply(operator.mul, stride, part[2])))
            signs.append(None)
        elif isinstance(type_, types.Array | types.Sequence):
            if purpose == "write":
                raise Unsupported("indexing by an array")
            raise CompileError(f"indexing by an array makes a new one, and {NO_ALLOCATION}")
        else:
            (length, stride), position = next(axes), cast(code, part, type_, i8)
            if isinstance(position, Constant) and position.value < 0 and getattr(type_, "signed", True):
                position = code.apply(_from_the_end, position, length)  # As in a[-1], which is meant.
            checked += [position, length, stride]
            signs.append(getattr(type_, "signed", True))
    kept += axes
    if checked:
        offset = code.act("index", Indexing(code.site(purpose), tuple(signs)), view.memory, offset, *checked)
    return View(view.memory, offset, tuple(length for length, _ in kept), tuple(stride for _, stride in kept))


def read(code: Code, view: View, type_: Any) -> Value:
    """Return what a view stands for as a value of a type. Only a number is loaded; the rest are references."""
    if isinstance(type_, types.NestedArray):
        return contiguous(view.memory, view.offset, type_.shape, dtype_of(type_.dtype).itemsize)
    if isinstance(type_, types.Array | types.Record):
        return view
    return code.act("load", code.site("read", dtype_of(type_)), view.memory, view.offset)


def write(code: Code, view: View, target: Any, value: Value, type_: Any) -> None:
    """Store a value in one element, of type `target`."""
    if isinstance(target, types.Record):
        for name, member in target.members:
            source = read(code, field(code, value, type_, name), member)
            write(code, field(code, view, target, name), member, source, member)
    elif isinstance(target, types.NestedArray):
        whole = read(code, view, target)
        each_element(code, whole, target.dtype, lambda at: (read(code, at(value), type_.dtype), type_.dtype))
    else:
        site = code.site("write", dtype_of(target))
        code.act("store", site, view.memory, view.offset, cast(code, value, type_, target))


def field(code: Code, view: View, record: Any, name: str) -> View:
    """Return where one field lies: in a struct, or in every struct of an array."""
    return view._replace(offset=code.apply(operator.add, view.offset, integer(record.offset(name))))


def size(code: Code, view: View) -> Operand:
    """Return the number of elements."""
    return reduce(
        lambda total, length: code.apply(operator.mul, total, length), view.shape[1:], (*view.shape, ONE)[0]
    )


def flat_element(code: Code, view: View, position: Operand, shape: Sequence[Operand] | None = None) -> View:
    """Return the element at a position in C order, of the view itself or of its broadcast to `shape`."""
    offset, whole = view.offset, view.shape if shape is None else shape
    for length, own, stride in zip(whole[::-1], view.shape[::-1], view.strides[::-1], strict=False):
        position, index = code.apply_many(2, np.divmod, position, length)
        offset = code.apply(_step, offset, index, own, stride)
    return View(view.memory, offset)


def each_element(code: Code, view: View, element: Any, produce: Callable[..., tuple[Value, Any]]) -> None:
    """Add a loop that stores `produce(at)` in every element. `at(other)` is the matching element of another array."""
    position, count = code.register(), size(code, view)
    header, body, after = BasicBlock(), BasicBlock(), BasicBlock()
    code.counted_loops.add(header)
    code.move([position], [ZERO])
    code.end("jump", header)
    code.end("branch", body, after, operands=(code.apply(operator.lt, position, count),))
    value, type_ = produce(lambda other: flat_element(code, other, position, view.shape))
    write(code, flat_element(code, view, position), element, value, type_)
    code.move([position], [code.apply(operator.add, position, ONE)])
    code.end("jump", header)
    code.block = after


def get_item(code: Code, view: View, type_: Any, index: Value, index_type: Any, result: Any) -> Value:
    """Return `view[index]`, for an array, its `flat` or a struct."""
    if isinstance(index_type, types.StringLiteral):
        return attribute(code, view, type_, index_type.literal_value, result, is_field=True)
    if isinstance(type_, types.Record):
        return attribute(code, view, type_, _field_at(type_, index_type), result)
    if isinstance(type_, types.NumpyFlatType):
        return read(code, _flat_checked(code, view, index, index_type), result)
    return read(code, narrow(code, view, index, index_type, "read"), result)


def set_item(
    code: Code, view: View, type_: Any, index: Value, index_type: Any, value: Value, value_type: Any
) -> None:
    """Translate `view[index] = value`."""
    if isinstance(type_, types.Record):
        name = _field_at(type_, index_type)
        return write(code, field(code, view, type_, name), type_.typeof(name), value, value_type)
    if isinstance(type_, types.NumpyFlatType):
        return write(
            code, _flat_checked(code, view, index, index_type), type_.array_type.dtype, value, value_type
        )
    part = narrow(code, view, index, index_type, "write")
    if isinstance(value_type, types.Array) and value_type.ndim:
        raise CompileError(
            f"an array cannot be assigned to a row or a slice, since that needs a copy and {NO_ALLOCATION}"
        )
    if isinstance(value_type, types.Array):
        value, value_type = read(code, value, value_type.dtype), value_type.dtype
    if isinstance(value_type, types.BaseTuple):
        if len(part.shape) != 1:
            raise CompileError("a tuple can be assigned only to a slice of one dimension")
        fits = code.apply(operator.eq, part.shape[0], integer(len(value)))
        require(code, fits, ValueError, f"cannot assign {len(value)} values to a slice of another length")
        for position, (each, each_type) in enumerate(zip(value, value_type, strict=True)):
            write(code, flat_element(code, part, integer(position)), type_.dtype, each, each_type)
    elif part.shape:
        each_element(code, part, type_.dtype, lambda _: (value, value_type))
    else:
        write(code, part, type_.dtype, value, value_type)
    return None


def attribute(code: Code, view: View, type_: Any, name: str, result: Any, is_field: bool = False) -> Value:
    """Return an attribute of an array, or a field of a struct."""
    if isinstance(type_, types.Record):
        return read(code, field(code, view, type_, name), result)
    is_complex = isinstance(type_.dtype, types.Complex)
    match None if is_field else name:
        case "shape" | "strides":
            return getattr(view, name)
        case "size":
            return size(code, view)
        case "ndim":
            return integer(type_.ndim)
        case "itemsize":
            return integer(dtype_of(type_.dtype).itemsize)
        case "nbytes":
            return code.apply(operator.mul, size(code, view), integer(dtype_of(type_.dtype).itemsize))
        case "dtype":
            return NOTHING
        case "T":
            return view._replace(shape=view.shape[::-1], strides=view.strides[::-1])
        case "flat" | "real":
            return view
        case "imag" if is_complex:
            return view._replace(
                offset=code.apply(operator.add, view.offset, integer(type_.dtype.bitwidth // 16))
            )
    if name not in getattr(type_.dtype, "fields", ()):
        raise Unsupported(f"an array's {name}")
    column, member = field(code, view, type_.dtype, name), type_.dtype.typeof(name)
    inner = read(code, column, member) if isinstance(member, types.NestedArray) else View(ZERO, ZERO)
    return column._replace(shape=column.shape + inner.shape, strides=column.strides + inner.strides)


def _from_the_end(index: Any, length: Any) -> Any:
    """An index that is before the start even so stays as it is, to be reported."""
    return arithmetic.choose(index + length < 0, index, index + length)


def _step(offset: Any, index: Any, length: Any, stride: Any) -> Any:
    return offset + index % length * stride


def _field_at(record: Any, index_type: Any) -> str:
    key = index_type.literal_value
    return str(key if isinstance(key, str) else list(record.fields)[key])


def _flat_checked(code: Code, view: View, index: Value, index_type: Any) -> View:
    position = cast(code, index, index_type, i8)
    is_inside = code.apply(lambda at, count: (at >= 0) & (at < count), position, size(code, view))
    require(code, is_inside, IndexError, "the index is outside the array's flat")
    return flat_element(code, view, position)


def _reshape(call: Call) -> Value:
    code, (view, *given), (type_, *types_) = call.code, call.values, call.types_
    if type_.layout != "C":
        raise CompileError("only a C-contiguous array can be reshaped")
    pairs = (
        zip(given[0], types_[0], strict=True)
        if isinstance(types_[0], types.BaseTuple)
        else zip(given, types_, strict=True)
    )
    shape = tuple(cast(code, length, each, i8) for length, each in pairs)
    total, known = size(code, view), size(code, view._replace(shape=shape))
    shape = tuple(
        code.apply(lambda n, total, known: arithmetic.choose(n < 0, total // -known, n), n, total, known)
        for n in shape
    )
    fits = code.apply(operator.eq, size(code, view._replace(shape=shape)), total)
    require(code, fits, ValueError, "total size of new array must be unchanged")
    strides = [integer(dtype_of(type_.dtype).itemsize)]
    return view._replace(
        shape=shape,
        strides=tuple(
            size(code, view._replace(shape=(*strides, *shape[axis + 1 :]))) for axis in range(len(shape))
        ),
    )


def _view_as(call: Call) -> Value:
    code, view, type_ = call.code, call.values[0], call.types_[0]
    before, after = dtype_of(type_.dtype).itemsize, dtype_of(call.result.dtype).itemsize
    code.finest_view = int(np.gcd(code.finest_view, after))
    if before == after:
        return view
    if type_.ndim == 0 or (type_.layout == "F" and type_.ndim > 1):
        raise Unsupported(f"a view of {in_words(type_)} with another size of element")
    length, left = code.apply_many(2, lambda length: np.divmod(length * before, after), view.shape[-1])
    fits = code.apply(lambda left, stride: (left == 0) & (stride == before), left, view.strides[-1])
    require(code, fits, ValueError, "new type not compatible with array")
    return view._replace(shape=(*view.shape[:-1], length), strides=(*view.strides[:-1], integer(after)))


def _transpose(call: Call) -> Value:
    if len(call.values) > 1:
        raise Unsupported("transpose with axes")
    return attribute(call.code, call.values[0], call.types_[0], "T", call.result)


def _item(call: Call) -> Value:
    view = call.values[0]
    require(
        call.code,
        call.code.apply(operator.eq, size(call.code, view), ONE),
        ValueError,
        "item() needs one element",
    )
    return read(call.code, View(view.memory, view.offset), call.result)


def _fill(call: Call) -> Value:
    each_element(call.code, call.values[0], call.types_[0].dtype, lambda _: (call.values[1], call.types_[1]))
    return NOTHING


NAMES = {
    "array.reshape": Name(None, _reshape),
    "array.view": Name(None, _view_as),
    "array.transpose": Name(None, _transpose),
    "array.item": Name(None, _item),
    "array.fill": Name(
        lambda array, value: signature(types.none, array, value) if array.mutable else None, _fill
    ),
}
