"""Python values to a struct's bytes and back. Every target here is little-endian."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from explainer.base.report import InputError, unknown_name
from explainer.base.tables import counted
from explainer.layouts.parts import Array, Field, Scalar, Struct, Type, innermost

FLOATS = {2: "<e", 4: "<f", 8: "<d"}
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
        raise InputError(
            f"{layout.name} is {counted(layout.size, 'byte')} on {layout.target}, and got {len(raw):,}"
        )
    return dict(_read(raw, 0, layout))


def dtype_of(kind: Type) -> np.dtype[Any]:
    """Return the NumPy dtype of a type."""
    if isinstance(kind, Array):
        element, lengths = innermost(kind)
        return np.dtype((dtype_of(element), lengths))
    if isinstance(kind, Scalar):
        if kind.kind == "opaque" or kind.size > 8:
            return np.dtype((np.uint8, kind.size))
        code = {"float": "f", "signed": "i", "bool": "b"}.get(kind.kind, "u")
        return np.dtype(f"<{code}{kind.size}")
    _check_size(kind)
    members = [member for member in kind.members() if member.size and not member.bits]
    description: Any = {
        "names": [member.name for member in members],
        "formats": [dtype_of(member.type) for member in members],
        "offsets": [member.offset for member in members],
        "itemsize": kind.size,
    }
    # numba reads a record that is not marked aligned one byte at a time. NumPy refuses the mark where the
    # offsets break this machine's rules.
    dtype: np.dtype[Any] = np.dtype(description)
    with suppress(ValueError):
        dtype = np.dtype(description, align=True)
    return dtype


def _check_size(layout: Struct) -> None:
    if layout.size > MAX_BYTES:
        raise InputError(f"{layout.name} is {layout.size:,} bytes; the limit for values is {MAX_BYTES:,}")


def _write(data: bytearray, offset: int, kind: Type, value: Any, path: str) -> None:
    if isinstance(kind, Struct):
        _write_struct(data, offset, kind, value, path)
    elif isinstance(kind, Array):
        if isinstance(value, bytes | bytearray) and kind.element.size == 1 and len(value) <= kind.length:
            data[offset : offset + len(value)] = value
            return
        if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or len(value) != kind.length:
            raise InputError(f"{path} takes a list of {counted(kind.length, 'value')}, not {value!r}")
        for index, element in enumerate(value):
            _write(data, offset + index * kind.element.size, kind.element, element, f"{path}[{index}]")
    else:
        data[offset : offset + kind.size] = _scalar_bytes(kind, value, path)


def _write_struct(data: bytearray, offset: int, layout: Struct, values: Any, path: str) -> None:
    members = {member.name: member for member in layout.members()}
    if not isinstance(values, Mapping):
        if len(members) != 1:
            raise InputError(f"{path} takes a dict with any of {', '.join(members)}, not {values!r}")
        values = dict.fromkeys(members, values)
    written: list[Field] = []
    for name, value in {**_own_tag(layout), **values}.items():
        if name not in members:
            raise unknown_name(f"field of {path}", name, members)
        member = members[name]
        before = [_bits_of(data, offset, other) for other in written if other.overlaps(member)]
        if member.bits and isinstance(member.type, Scalar):
            first, width = member.bits
            number = _integer(member.type, value, width, f"{path}.{name}") % 2**width
            place = slice(offset + member.offset, offset + member.end)
            kept = int.from_bytes(data[place], "little") & ~((2**width - 1) << first)
            data[place] = (kept | number << first).to_bytes(member.size, "little")
        else:
            _write(data, offset + member.offset, member.type, value, f"{path}.{name}")
        # Members of a union may all be given, as `unpack` gives them, so long as they agree.
        if before != [_bits_of(data, offset, other) for other in written if other.overlaps(member)]:
            raise InputError(f"{path}.{name} shares its bytes with another member that was given; give one")
        written.append(member)


def _bits_of(data: bytes | bytearray, offset: int, member: Field) -> int:
    first, width = member.bits or (0, 8 * member.size)
    return int.from_bytes(data[offset + member.offset : offset + member.end], "little") >> first & (
        (1 << width) - 1
    )


def _own_tag(layout: Struct) -> dict[str, int]:
    """Return a Vulkan struct's `s_type`: the constant that is named after the struct."""
    if not layout.fields or layout.fields[0].name not in ("s_type", "sType"):
        return {}
    tag, own = layout.fields[0], _letters(layout.name).removeprefix("vk")
    constants = tag.type.constants if isinstance(tag.type, Scalar) else {}
    values = [value for name, value in constants.items() if _letters(name).split("structuretype")[-1] == own]
    return {tag.name: values[0]} if values else {}


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


def _scalar_bytes(kind: Scalar, value: Any, path: str) -> bytes:
    if kind.kind == "opaque":
        if not isinstance(value, bytes) or len(value) != kind.size:
            raise InputError(f"{path} takes {counted(kind.size, 'byte')}, not {value!r}")
        return value
    if kind.kind != "float":
        number = _integer(kind, value, 8 * kind.size, path)
        return number.to_bytes(kind.size, "little", signed=kind.kind == "signed")
    if not isinstance(value, Real):
        raise InputError(f"{path} takes a number, not {value!r}")
    try:
        return struct.pack(FLOATS[kind.size], float(value))
    except OverflowError:
        raise InputError(f"{path}: {value} is out of range for {kind.name}") from None


def _integer(kind: Scalar, value: Any, bits: int, path: str) -> int:
    if isinstance(value, str) and kind.constants:
        value = _constant(kind, value, path)
    if value is None and kind.kind == "pointer":
        return 0
    if not isinstance(value, Integral | np.bool_):
        raise InputError(f"{path} takes a whole number, not {value!r}")
    low = -(2 ** (bits - 1)) if kind.kind == "signed" else 0
    high = 1 if kind.kind == "bool" else low + 2**bits - 1
    if not low <= int(value) <= high:
        raise InputError(f"{path}: {value} is out of range for {kind.name}, which holds {low} to {high}")
    if kind.is_closed and value not in kind.constants.values():
        raise InputError(f"{path}: {value} is out of range for {kind.name}; no variant has that value")
    return int(value)


def _constant(kind: Scalar, name: str, path: str) -> int:
    """Return the value of a name, which may leave out a C prefix and vendor suffix as ash's names do."""
    name = name.rpartition("::")[2]
    if name in kind.constants:
        return kind.constants[name]
    short = re.compile(rf"_{re.escape(name)}(_KHR|_EXT|_NV)?$")
    values = {value for constant, value in kind.constants.items() if short.search(constant)}
    if len(values) != 1:
        raise unknown_name(f"value for {path}", name, kind.constants)
    return values.pop()


def _read(data: bytes, offset: int, kind: Type) -> Any:
    if isinstance(kind, Array):
        starts = range(offset, offset + kind.size, kind.element.size or 1)
        return [_read(data, start, kind.element) for start in starts]
    if isinstance(kind, Struct):
        return {
            member.name: _named(member.type, _bits_of(data, offset, member), member.bits[1])
            if member.bits and isinstance(member.type, Scalar)
            else _read(data, offset + member.offset, member.type)
            for member in kind.members()
            if member.size
        }
    raw = data[offset : offset + kind.size]
    if kind.kind == "float":
        return struct.unpack(FLOATS[kind.size], raw)[0]
    return raw if kind.kind == "opaque" else _named(kind, int.from_bytes(raw, "little"), 8 * kind.size)


def _named(kind: Scalar, number: int, bits: int) -> Any:
    if kind.kind == "signed" and number >> (bits - 1):
        number -= 2**bits
    if kind.kind == "bool" and number in (0, 1):
        return bool(number)
    return next((name for name, value in kind.constants.items() if value == number), number)
