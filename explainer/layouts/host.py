"""A ctypes.Structure or a NumPy dtype, as one side of a comparison."""

import ctypes
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Array, Field, Kind, Scalar, Type
from explainer.layouts.targets import host_target

KINDS: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float", "b": "bool"}
UNNAMED = "dtype"


@dataclass(frozen=True)
class PythonSource:
    """One struct that Python holds, with the two methods of a parsed source."""

    value: Any

    @property
    def language(self) -> str:
        return "NumPy" if isinstance(self.value, np.dtype) else "ctypes"

    def name_groups(self, target: str) -> list[tuple[str, ...]]:
        if self.language == "ctypes" and target != host_target():
            raise InputError(
                f"ctypes lays a struct out for this machine, so it cannot be compared on {target}"
            )
        return [(UNNAMED if self.language == "NumPy" else self.value.__name__,)]

    def layout(self, name: str, target: str) -> Layout:
        kind = (
            _from_dtype(self.value, target) if self.language == "NumPy" else _from_ctypes(self.value, target)
        )
        if not isinstance(kind, Layout):
            raise InputError(f"the dtype {self.value} has no fields to compare")
        return replace(kind, name=name)


def is_python_struct(value: Any) -> bool:
    """Return whether `value` is a dtype, or a ctypes struct or union class."""
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, ctypes.Structure | ctypes.Union)
    )


def _from_dtype(dtype: np.dtype[Any], target: str) -> Type:
    if dtype.subdtype:
        kind = _from_dtype(dtype.base, target)
        for length in reversed(dtype.shape):
            kind = Array(kind, length)
        return kind
    if dtype.fields is None:
        if dtype.str.startswith(">"):
            raise InputError(f"{dtype.str} is big-endian, and every target here is little-endian")
        return Scalar(dtype.name, dtype.itemsize, dtype.alignment, KINDS.get(dtype.kind, "opaque"))
    fields = []
    for name in dtype.names or ():
        inner, offset = dtype.fields[name][:2]
        written = "struct" if inner.names else f"{inner.base.name}{list(inner.shape) or ''}"
        align = inner.alignment if dtype.isalignedstruct else 1
        fields.append(Field(name, offset, inner.itemsize, align, written, _from_dtype(inner, target)))
    return Layout(UNNAMED, target, dtype.itemsize, dtype.alignment, tuple(fields))


def _from_ctypes(cls: Any, target: str) -> Type:
    size, align = ctypes.sizeof(cls), ctypes.alignment(cls)
    if issubclass(cls, ctypes.Array):
        return Array(_from_ctypes(cls._type_, target), cls._length_)
    if not is_python_struct(cls):
        code = getattr(cls, "_type_", None)
        is_number = isinstance(code, str) and code in "bBhHiIlLqQfd?"
        kind = KINDS[np.dtype(cls).kind] if is_number else "opaque" if code in ("c", "u", "g") else "pointer"
        return Scalar(cls.__name__, size, align, kind)
    fields = []
    for name, inner, *width in (
        entry for base in reversed(cls.__mro__) for entry in vars(base).get("_fields_", ())
    ):
        member = _from_ctypes(inner, target)
        offset, field_align = (
            getattr(cls, name).offset,
            min(member.align, getattr(cls, "_pack_", 0) or member.align),
        )
        is_anonymous = name in getattr(cls, "_anonymous_", ())
        placed = Field(name, offset, member.size, field_align, inner.__name__, member, None, is_anonymous)
        if width:
            # Before Python 3.14, a bit-field's first bit is only in the low half of its `size`.
            descriptor = getattr(cls, name)
            skipped, first = divmod(getattr(descriptor, "bit_offset", descriptor.size & 0xFFFF), 8)
            placed = replace(
                placed, offset=offset + skipped, size=(first + width[0] + 7) // 8, bits=(first, width[0])
            )
        fields.append(placed)
    return Layout(cls.__name__, target, size, align, tuple(fields), issubclass(cls, ctypes.Union))
