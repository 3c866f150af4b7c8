"""Convert Python values to a struct's bytes and back, for `Layout`. Every target here is little-endian."""

import re
import struct
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from explainer.base.report import InputError, unknown_name
from explainer.base.tables import counted
from explainer.layouts.parts import Array, Field, Scalar, Struct, Type, innermost

FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
MAX_BYTES = 1 << 26


def pack(layout: Struct, values: Mapping[str, Any]) -> bytes:
    """Return the bytes of a struct with these values."""
    _check_size(layout)
    data = bytearray(layout.size)
    _write_struct(data, 0, layout, values, layout.name)
    return bytes(data)


def unpack(layout: Struct, data: Any) -> dict[str, Any]:
    """Return the values in the bytes of a struct. Every member of a union is read."""
    try:
        raw = memoryview(data).tobytes()
    except TypeError:
        raise InputError(f"unpack takes bytes, not {type(data).__name__}") from None
    if len(raw) != layout.size:
        size = counted(layout.size, "byte")
        raise InputError(f"{layout.name} is {size} on {layout.target}, and got {len(raw):,}")
    return dict(_read(raw, 0, layout))


def dtype_of(type_: Type, known: dict[int, np.dtype[Any]]) -> np.dtype[Any]:
    """Return the NumPy dtype of a type. The cache `known` keeps unions of unions from taking exponential time."""
    if isinstance(type_, Array):
        element, lengths = innermost(type_)
        return np.dtype((dtype_of(element, known), lengths))
    if isinstance(type_, Scalar):
        if type_.kind == "opaque" or type_.size > 8:
            return np.dtype((np.uint8, type_.size))
        code = {"float": "f", "signed": "i", "bool": "b"}.get(type_.kind, "u")
        return np.dtype(f"<{code}{type_.size}")
    if id(type_) in known:
        return known[id(type_)]
    _check_size(type_)
    members = [member for member in type_.members() if member.size and not member.bits]
    description: Any = {
        "names": [member.name for member in members],
        "formats": [dtype_of(member.type, known) for member in members],
        "offsets": [member.offset for member in members],
        "itemsize": type_.size,
    }
    # numba reads a record one byte at a time unless it is marked as aligned. NumPy refuses that mark
    # if the offsets break this machine's alignment rules.
    try:
        known[id(type_)] = np.dtype(description, align=True)
    except ValueError:
        known[id(type_)] = np.dtype(description)
    return known[id(type_)]


def _check_size(layout: Struct) -> None:
    if layout.size > MAX_BYTES:
        raise InputError(f"{layout.name} is {layout.size:,} bytes; the limit for values is {MAX_BYTES:,}")


def _write(data: bytearray, offset: int, type_: Type, value: Any, path: str) -> None:
    if isinstance(type_, Struct):
        _write_struct(data, offset, type_, value, path)
    elif isinstance(type_, Array):
        if isinstance(value, bytes | bytearray) and type_.element.size == 1 and len(value) <= type_.length:
            data[offset : offset + len(value)] = value
            return
        if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or len(value) != type_.length:
            raise InputError(f"{path} takes a list of {counted(type_.length, 'value')}, not {value!r}")
        for index, element in enumerate(value):
            _write(data, offset + index * type_.element.size, type_.element, element, f"{path}[{index}]")
    else:
        data[offset : offset + type_.size] = _scalar_bytes(type_, value, path)


def _write_struct(data: bytearray, offset: int, layout: Struct, values: Any, path: str) -> None:
    members = {member.name: member for member in layout.members()}
    if not isinstance(values, Mapping):
        if len(members) != 1:
            raise InputError(f"{path} takes a dict with any of {', '.join(members)}, not {values!r}")
        values = dict.fromkeys(members, values)
    written: list[Field] = []
    for name, value in {**_default_tag(layout), **values}.items():
        if name not in members:
            raise unknown_name(f"field of {path}", name, members)
        member = members[name]
        overlapping = [other for other in written if other.overlaps(member)]
        before = [_bits_of(data, offset, other) for other in overlapping]
        if member.bits and isinstance(member.type, Scalar):
            first, width = member.bits
            number = _integer(member.type, value, width, f"{path}.{name}") % 2**width
            place = slice(offset + member.offset, offset + member.end)
            kept = int.from_bytes(data[place], "little") & ~((2**width - 1) << first)
            data[place] = (kept | number << first).to_bytes(member.size, "little")
        else:
            _write(data, offset + member.offset, member.type, value, f"{path}.{name}")
        # Several members of a union may be given, as `unpack` returns them, provided that they agree.
        if before != [_bits_of(data, offset, other) for other in overlapping]:
            raise InputError(f"{path}.{name} shares its bytes with another member that was given; give one")
        written.append(member)


def _bits_of(data: bytes | bytearray, offset: int, member: Field) -> int:
    first, width = member.bits or (0, 8 * member.size)
    storage = int.from_bytes(data[offset + member.offset : offset + member.end], "little")
    return (storage >> first) % (1 << width)


def _default_tag(layout: Struct) -> dict[str, int]:
    """Return a Vulkan struct's `s_type`: the constant that is named after the struct."""
    tag = layout.fields[0] if layout.fields else None
    if not tag or tag.name not in ("s_type", "sType") or not isinstance(tag.type, Scalar):
        return {}
    struct_name = layout.name.replace("_", "").lower().removeprefix("vk")
    for name, value in tag.type.constants.items():
        if name.replace("_", "").lower().split("structuretype")[-1] == struct_name:
            return {tag.name: value}
    return {}


def _scalar_bytes(scalar: Scalar, value: Any, path: str) -> bytes:
    if scalar.kind == "opaque":
        if not isinstance(value, bytes) or len(value) != scalar.size:
            raise InputError(f"{path} takes {counted(scalar.size, 'byte')}, not {value!r}")
        return value
    if scalar.kind != "float":
        number = _integer(scalar, value, 8 * scalar.size, path)
        return number.to_bytes(scalar.size, "little", signed=scalar.kind == "signed")
    if not isinstance(value, Real):
        raise InputError(f"{path} takes a number, not {value!r}")
    try:
        return struct.pack(FLOAT_FORMATS[scalar.size], float(value))
    except OverflowError:
        raise InputError(f"{path}: {value} is out of range for {scalar.name}") from None


def _integer(scalar: Scalar, value: Any, bits: int, path: str) -> int:
    if isinstance(value, str) and scalar.constants:
        value = _constant(scalar, value, path)
    if value is None and scalar.kind == "pointer":
        return 0
    if not isinstance(value, Integral | np.bool_):
        raise InputError(f"{path} takes a whole number, not {value!r}")
    low = -(2 ** (bits - 1)) if scalar.kind == "signed" else 0
    high = 1 if scalar.kind == "bool" else low + 2**bits - 1
    if not low <= int(value) <= high:
        raise InputError(f"{path}: {value} is out of range for {scalar.name}, which holds {low} to {high}")
    if scalar.is_closed and value not in scalar.constants.values():
        raise InputError(f"{path}: {value} is out of range for {scalar.name}; no variant has that value")
    return int(value)


def _constant(scalar: Scalar, name: str, path: str) -> int:
    """Return the value of a name, which may leave out a C prefix and vendor suffix as ash's names do."""
    name = name.rpartition("::")[2]
    if name in scalar.constants:
        return scalar.constants[name]
    pattern = re.compile(rf"_{re.escape(name)}(_KHR|_EXT|_NV)?$")
    values = {value for constant, value in scalar.constants.items() if pattern.search(constant)}
    if len(values) != 1:
        raise unknown_name(f"value for {path}", name, scalar.constants)
    return values.pop()


def _read(data: bytes, offset: int, type_: Type) -> Any:
    if isinstance(type_, Array):
        starts = range(offset, offset + type_.size, type_.element.size or 1)
        return [_read(data, start, type_.element) for start in starts]
    if isinstance(type_, Struct):
        values = {}
        for member in type_.members():
            if member.bits and isinstance(member.type, Scalar):
                values[member.name] = _decode(member.type, _bits_of(data, offset, member), member.bits[1])
            elif member.size:
                values[member.name] = _read(data, offset + member.offset, member.type)
        return values
    raw = data[offset : offset + type_.size]
    if type_.kind == "float":
        return struct.unpack(FLOAT_FORMATS[type_.size], raw)[0]
    return raw if type_.kind == "opaque" else _decode(type_, int.from_bytes(raw, "little"), 8 * type_.size)


def _decode(scalar: Scalar, number: int, bits: int) -> Any:
    """Return the Python value of some bits: an integer, a bool, or the name of an enum constant."""
    if scalar.kind == "signed" and number >> (bits - 1):
        number -= 2**bits
    if scalar.kind == "bool" and number in (0, 1):
        return bool(number)
    return next((name for name, value in scalar.constants.items() if value == number), number)
