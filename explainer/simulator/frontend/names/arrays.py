"""Arrays and structs: indexing, slicing, fields, attributes and methods.

An access has two steps. `select` does the address arithmetic and gives a smaller ArrayView, which has no dimensions
if it is a single element. Then `read` or `write` emits the load or the store.
"""

from collections.abc import Callable, Sequence
from math import gcd
from operator import add, eq, lt, mul
from typing import Any

import numpy as np
from numba import int64, types

from explainer.simulator.frontend.arithmetic import choose, clip_slice
from explainer.simulator.frontend.builder import ONE, ZERO, Builder, integer
from explainer.simulator.frontend.inference import Builtin
from explainer.simulator.frontend.internals import signature
from explainer.simulator.frontend.ir import BasicBlock, Immediate, Indexing, Numbers, Operand
from explainer.simulator.frontend.names.calls import Call
from explainer.simulator.frontend.refusals import NO_ALLOCATION, CompileError, Unsupported, in_words
from explainer.simulator.frontend.values import (
    NOTHING,
    ArrayView,
    TypedValue,
    Value,
    cast,
    contiguous,
    dtype_of,
    not_none,
)


def select(builder: Builder, view: ArrayView, index: TypedValue, access: str) -> ArrayView:
    """Return the part of an array that an index selects. `access` is "read", "write" or "atomic"."""
    parts = index.members()
    indexed_axes = sum(not isinstance(part.type, types.EllipsisType | types.NoneType) for part in parts)
    axes = iter(zip(view.shape, view.strides, strict=True))
    result_axes: list[tuple[Operand, Operand]] = []  # The length and stride of each axis that remains.
    checked: list[Operand] = []  # The index, length and stride of each axis that has an integer index.
    signs: list[bool | None] = []
    offset = view.offset
    for part in parts:
        if isinstance(part.type, types.EllipsisType):
            for _ in range(len(view.shape) - indexed_axes):
                result_axes.append(next(axes))
                signs.append(None)
        elif isinstance(part.type, types.NoneType):
            result_axes.append((ONE, ZERO))
        elif isinstance(part.type, types.SliceType):
            length, stride = next(axes)
            if not isinstance(start := part.value[0], Immediate):  # A constant, as in a[-2:], is intended.
                builder.emit("slice_start", builder.site(), view.memory, view.offset, start)
            first, count = builder.compute_many(2, clip_slice, *part.value, length)
            offset = builder.compute(add, offset, builder.compute(mul, first, stride))
            result_axes.append((count, builder.compute(mul, stride, part.value[2])))
            signs.append(None)
        elif isinstance(part.type, types.Array | types.Sequence):
            if access == "write":
                raise Unsupported("indexing by an array")
            raise CompileError(f"indexing by an array makes a new array, and {NO_ALLOCATION}")
        else:
            length, stride = next(axes)
            position, is_signed = cast(builder, part, int64), getattr(part.type, "signed", True)
            # A constant such as a[-1] is intended. A computed negative index is left for the checks to report.
            if is_signed and isinstance(position, Immediate) and position.value < 0:
                position = builder.compute(_count_from_end, position, length)
            checked += [position, length, stride]
            signs.append(is_signed)
    result_axes += axes
    if checked:
        indexing = Indexing(builder.site(access), tuple(signs))
        offset = builder.emit("index", indexing, view.memory, offset, *checked)
    shape = tuple(length for length, _ in result_axes)
    return ArrayView(view.memory, offset, shape, tuple(stride for _, stride in result_axes))


def _count_from_end(index: Numbers, length: Numbers) -> Numbers:
    """An index that would still be negative is left unchanged, so that it is reported as the user wrote it."""
    return choose(index + length < 0, index, index + length)


def read(builder: Builder, view: ArrayView, type_: Any) -> TypedValue:
    """Return the value that a view refers to. Only a number is loaded; arrays and structs stay references."""
    if isinstance(type_, types.NestedArray):
        view = contiguous(view.memory, view.offset, type_.shape, dtype_of(type_.dtype).itemsize)
    if isinstance(type_, types.Array | types.Record):
        return TypedValue(view, type_)
    site = builder.site("read", dtype_of(type_))
    return TypedValue(builder.emit("load", site, view.memory, view.offset), type_)


def write(builder: Builder, view: ArrayView, element_type: Any, source: TypedValue) -> None:
    """Store a value in one element. A struct is copied one field at a time."""
    if isinstance(element_type, types.Record):
        for name, field_type in element_type.members:
            field = read(builder, _move_by(builder, source.value, source.type.offset(name)), field_type)
            set_field(builder, TypedValue(view, element_type), name, field)
    elif isinstance(element_type, types.NestedArray):
        nested = read(builder, view, element_type)
        store_in_each(
            builder, nested, lambda matching: read(builder, matching(source.value), source.type.dtype)
        )
    else:
        site = builder.site("write", dtype_of(element_type))
        builder.emit("store", site, view.memory, view.offset, cast(builder, source, element_type))


def _move_by(builder: Builder, view: ArrayView, byte_count: int) -> ArrayView:
    return view._replace(offset=builder.compute(add, view.offset, integer(byte_count)))


def product(builder: Builder, lengths: Sequence[Operand]) -> Operand:
    """Return the number of elements in a shape."""
    return builder.reduce(mul, lengths or [ONE])


def flat_element(builder: Builder, view: ArrayView, position: Operand, shape: Any = None) -> ArrayView:
    """Return the element at a position in C order. With `shape`, the view is first broadcast to that shape."""
    offset, shape = view.offset, view.shape if shape is None else shape
    for length, own_length, stride in zip(shape[::-1], view.shape[::-1], view.strides[::-1], strict=False):
        position, index = builder.compute_many(2, np.divmod, position, length)
        offset = builder.compute(_broadcast_offset, offset, index, own_length, stride)
    return ArrayView(view.memory, offset)


def _broadcast_offset(offset: Numbers, index: Numbers, length: Numbers, stride: Numbers) -> Numbers:
    return offset + (index % length) * stride


def _checked_flat_element(builder: Builder, view: ArrayView, index: TypedValue) -> ArrayView:
    position, size = cast(builder, index, int64), product(builder, view.shape)
    is_inside = builder.compute(lambda position, size: (position >= 0) & (position < size), position, size)
    builder.require(is_inside, IndexError, "the index into array.flat is out of bounds")
    return flat_element(builder, view, position)


def store_in_each(builder: Builder, array: TypedValue, make_value: Callable[..., TypedValue]) -> None:
    """Emit a loop that stores `make_value(matching)` in each element of an array.

    `matching(other)` gives the element of another array that is at the same position.
    """
    view = array.value
    position, size = builder.register(), product(builder, view.shape)
    header, body, after = BasicBlock(), BasicBlock(), BasicBlock()
    builder.for_loop_headers.add(header)
    builder.copy([position], [ZERO])
    builder.end("jump", header)
    builder.end("branch", body, after, operands=(builder.compute(lt, position, size),))
    value = make_value(lambda other: flat_element(builder, other, position, view.shape))
    write(builder, flat_element(builder, view, position), array.type.dtype, value)
    builder.copy([position], [builder.compute(add, position, ONE)])
    builder.end("jump", header)
    builder.block = after


def field_name(record_type: Any, key: str | int) -> str:
    """Return the name of a struct's field, which may be given by its position."""
    return key if isinstance(key, str) else list(record_type.fields)[key]


def get_field(builder: Builder, owner: TypedValue, name: str, result_type: Any) -> Value:
    """Return a field of a struct. For an array of structs, return the array of that field in all of them."""
    if isinstance(owner.type, types.Record):
        return read(builder, _move_by(builder, owner.value, owner.type.offset(name)), result_type).value
    record_type = owner.type.dtype
    if name not in getattr(record_type, "fields", ()):
        raise Unsupported(f"an array's {name}")
    column = _move_by(builder, owner.value, record_type.offset(name))
    if not isinstance(record_type.typeof(name), types.NestedArray):
        return column
    nested = read(builder, column, record_type.typeof(name)).value
    return column._replace(shape=column.shape + nested.shape, strides=column.strides + nested.strides)


def set_field(builder: Builder, record: TypedValue, key: str | int, source: TypedValue) -> None:
    """Translate `record.field = source`."""
    name = field_name(record.type, key)
    write(
        builder, _move_by(builder, record.value, record.type.offset(name)), record.type.typeof(name), source
    )


def get_item(builder: Builder, owner: TypedValue, index: TypedValue, result_type: Any) -> Value:
    """Translate `owner[index]`, where the owner is an array, an array's `flat` or a struct."""
    if isinstance(index.type, types.StringLiteral) or isinstance(owner.type, types.Record):
        return get_field(builder, owner, field_name(owner.type, index.type.literal_value), result_type)
    if isinstance(owner.type, types.NumpyFlatType):
        return read(builder, _checked_flat_element(builder, owner.value, index), result_type).value
    return read(builder, select(builder, owner.value, index, "read"), result_type).value


def _set_item(call: Call) -> Value:
    builder, (owner, index, source) = call.builder, call.arguments
    owner, source = not_none(builder, owner), not_none(builder, source)
    if isinstance(owner.type, types.Record):
        set_field(builder, owner, index.type.literal_value, source)
    elif isinstance(owner.type, types.NumpyFlatType):
        write(
            builder, _checked_flat_element(builder, owner.value, index), owner.type.array_type.dtype, source
        )
    else:
        _assign(builder, select(builder, owner.value, index, "write"), owner.type, source)
    return NOTHING


def _assign(builder: Builder, view: ArrayView, array_type: Any, source: TypedValue) -> None:
    """Assign to an element, a row or a slice of an array."""
    if isinstance(source.type, types.Array):
        if source.type.ndim:
            raise CompileError(f"assigning an array to a row or a slice needs a copy, and {NO_ALLOCATION}")
        source = read(builder, source.value, source.type.dtype)
    if isinstance(source.type, types.BaseTuple):
        if len(view.shape) != 1:
            raise CompileError("a tuple can be assigned only to a slice with one dimension")
        count = len(source.type)
        fits = builder.compute(eq, view.shape[0], integer(count))
        builder.require(fits, ValueError, f"cannot assign {count} values to a slice of a different length")
        for position, member in enumerate(source.members()):
            write(builder, flat_element(builder, view, integer(position)), array_type.dtype, member)
    elif view.shape:
        store_in_each(builder, TypedValue(view, array_type), lambda _: source)
    else:
        write(builder, view, array_type.dtype, source)


def attribute(builder: Builder, owner: TypedValue, name: str, result_type: Any) -> Value:
    """Return an attribute of an array, or a field of a struct."""
    view, type_ = owner
    if isinstance(type_, types.Record):
        return get_field(builder, owner, name, result_type)
    match name:
        case "shape" | "strides":
            return getattr(view, name)
        case "size":
            return product(builder, view.shape)
        case "ndim":
            return integer(type_.ndim)
        case "itemsize":
            return integer(dtype_of(type_.dtype).itemsize)
        case "nbytes":
            return product(builder, [*view.shape, integer(dtype_of(type_.dtype).itemsize)])
        case "dtype":
            return NOTHING
        case "T":
            return view._replace(shape=view.shape[::-1], strides=view.strides[::-1])
        case "flat" | "real":
            return view
        case "imag" if isinstance(type_.dtype, types.Complex):
            return _move_by(builder, view, dtype_of(type_.dtype).itemsize // 2)
    return get_field(builder, owner, name, result_type)


def _reshape(call: Call) -> Value:
    builder, ((view, array_type), *arguments) = call.builder, call.arguments
    if array_type.layout != "C":
        raise CompileError("only a C-contiguous array can be reshaped")
    lengths = [cast(builder, length, int64) for argument in arguments for length in argument.members()]
    size, given_size = product(builder, view.shape), product(builder, lengths)
    shape = tuple(builder.compute(_infer_length, length, size, given_size) for length in lengths)
    fits = builder.compute(eq, product(builder, shape), size)
    builder.require(fits, ValueError, "total size of new array must be unchanged")
    itemsize = integer(dtype_of(array_type.dtype).itemsize)
    strides = tuple(product(builder, (itemsize, *shape[axis + 1 :])) for axis in range(len(shape)))
    return view._replace(shape=shape, strides=strides)


def _infer_length(length: Numbers, size: Numbers, given_size: Numbers) -> Numbers:
    """Replace a length of -1 with the one that keeps the array's size."""
    return choose(length < 0, size // -given_size, length)


def _view_as(call: Call) -> Value:
    builder, (view, type_) = call.builder, call.arguments[0]
    before, after = dtype_of(type_.dtype).itemsize, dtype_of(call.result_type.dtype).itemsize
    builder.finest_view = gcd(builder.finest_view, after)
    if before == after:
        return view
    if type_.ndim == 0 or (type_.layout == "F" and type_.ndim > 1):
        raise Unsupported(f"a view of {in_words(type_)} with a different element size")
    length, spare = builder.compute_many(2, lambda length: np.divmod(length * before, after), view.shape[-1])
    fits = builder.compute(lambda spare, stride: (spare == 0) & (stride == before), spare, view.strides[-1])
    builder.require(fits, ValueError, "new type not compatible with array")
    return view._replace(shape=(*view.shape[:-1], length), strides=(*view.strides[:-1], integer(after)))


def _transpose(call: Call) -> Value:
    if len(call.arguments) > 1:
        raise Unsupported("transpose with axes")
    return attribute(call.builder, call.arguments[0], "T", call.result_type)


def _item(call: Call) -> Value:
    builder, view = call.builder, call.arguments[0].value
    has_one_element = builder.compute(eq, product(builder, view.shape), ONE)
    builder.require(has_one_element, ValueError, "item() needs an array of one element")
    return read(builder, ArrayView(view.memory, view.offset), call.result_type).value


def _fill(call: Call) -> Value:
    store_in_each(call.builder, call.arguments[0], lambda _: call.arguments[1])
    return NOTHING


NAMES = {
    "operator.setitem": Builtin(None, _set_item),
    "array.reshape": Builtin(None, _reshape),
    "array.view": Builtin(None, _view_as),
    "array.transpose": Builtin(None, _transpose),
    "array.item": Builtin(None, _item),
    "array.fill": Builtin(
        lambda array, value: signature(types.none, array, value) if array.mutable else None, _fill
    ),
}
