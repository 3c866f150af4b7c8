"""A type with its bytes placed. Rust, C, ctypes and NumPy are all read into these same classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from explainer.layouts import rules
from explainer.report import InputError, unknown_name
from explainer.tables import ShownAsTable, Table, counted

Kind: TypeAlias = Literal["signed", "unsigned", "float", "bool", "pointer", "opaque"]


class Unspecified(InputError):
    """The type is known, and Rust does not say where its bytes are."""


@dataclass(frozen=True)
class Scalar:
    """A number, a pointer, an enum, or bytes whose inside is unknown. `name` is the type behind any alias."""

    name: str
    size: int
    align: int
    kind: Kind
    constants: Mapping[str, int] = field(default_factory=dict, hash=False)
    is_closed: bool = False
    """Whether only the constants are valid values, as in a Rust enum."""


@dataclass(frozen=True)
class Array:
    """Elements end to end."""

    element: Type
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def align(self) -> int:
        return self.element.align


@dataclass(frozen=True)
class Field:
    """A member of a struct. `align` is what it gets there, after any packing.

    A bit-field has `bits`, its first bit within the byte at `offset` and its width; `size` is the bytes it touches.
    """

    name: str
    offset: int
    size: int
    align: int
    type_name: str
    type: Type = field(repr=False)
    bits: tuple[int, int] | None = None
    is_anonymous: bool = False

    @property
    def end(self) -> int:
        return self.offset + self.size

    def overlaps(self, other: Field) -> bool:
        return self.offset < other.end and other.offset < self.end


@dataclass(frozen=True)
class Hole:
    """Bytes that no field uses."""

    offset: int
    size: int
    reason: str


@dataclass(frozen=True, repr=False)
class Layout(ShownAsTable):
    """A struct or union on one target.

    >>> from explainer.layouts import parse_rust
    >>> parse_rust("#[repr(C)] struct S { a: u8, b: u32 }").layout("S", "x86_64-unknown-linux-gnu")
    S on x86_64-unknown-linux-gnu: 8 bytes, aligned to 4
      offset  size  field   type
           0     1  a       u8
           1     3  (hole)  b must start at a multiple of 4
           4     4  b       u32
    """

    name: str
    target: str
    size: int
    align: int
    fields: tuple[Field, ...]
    is_union: bool = False
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Field:
        """Return a field by name. The members of an anonymous struct or union count as fields, as in C."""
        members = {member.name: member for member in (*self.fields, *self.members())}
        if name not in members:
            raise unknown_name(f"field of {self.name}", name, members)
        return members[name]

    __iter__ = None  # Else Python would try layout[0], layout[1], ...

    def members(self) -> list[Field]:
        """Return the fields, with each anonymous one replaced by its own."""
        found = []
        for outer in self.fields:
            if outer.is_anonymous and isinstance(outer.type, Layout):
                found += [
                    replace(inner, offset=outer.offset + inner.offset) for inner in outer.type.members()
                ]
            else:
                found.append(outer)
        return found

    @property
    def holes(self) -> tuple[Hole, ...]:
        """The padding between fields, and then the tail padding. A nested struct has its own."""
        holes, end, last = [], 0, None
        for member in sorted(self.fields, key=lambda member: member.offset):
            if member.offset > end:
                holes.append(Hole(end, member.offset - end, _hole_reason(end, member, last)))
            end, last = max(end, member.end), member
        if self.fields and self.size > end:
            reason = f"the size must be a multiple of {self.align}, so that each one in an array is aligned"
            if rules.round_up(end, self.align) != self.size:
                reason = "the declaration reserves these bytes without naming them"
            holes.append(Hole(end, self.size - end, f"tail padding: {reason}"))
        return tuple(holes)

    @property
    def padding(self) -> int:
        """The bytes in all the holes."""
        return sum(hole.size for hole in self.holes)

    @property
    def smallest_order(self) -> tuple[str, ...]:
        """The field names in an order that gives the least size."""
        order = rules.smallest_order([rules.Extent(member.size, member.align) for member in self.fields])
        return tuple(self.fields[position].name for position in order)

    def reordered(self, names: Sequence[str] | None = None) -> Layout:
        """Return the layout with its fields declared in another order, by default the smallest."""
        names = self.smallest_order if names is None else names
        if sorted(names) != sorted(member.name for member in self.fields):
            raise InputError(f"an order must name each field once: {', '.join(f.name for f in self.fields)}")
        if any(member.bits for member in self.fields):
            raise InputError(f"{self.name} has bit-fields, which only a compiler can place")
        ordered = [self[name] for name in names]
        return replace(lay_out(self.name, self.target, ordered, self.align, self.is_union), notes=self.notes)

    @property
    def dtype(self) -> np.dtype[Any]:
        """A NumPy dtype with this target's offsets. Bit-fields and fields of no size are left out."""
        from explainer.layouts import values

        return values.dtype_of(self)

    def pack(self, /, **fields: Any) -> bytes:
        """Return the struct's bytes. An enum takes a name or a number, and a field not given is zero."""
        from explainer.layouts import values

        return values.pack(self, fields)

    def unpack(self, data: Any) -> dict[str, Any]:
        """Return the fields in `size` bytes, with enums by name, arrays as lists and structs as dicts."""
        from explainer.layouts import values

        return values.unpack(self, data)

    def _table(self) -> Table:
        rows = [(hole.offset, hole.size, "(hole)", hole.reason) for hole in self.holes]
        for member in self.fields:
            bits = f", {counted(member.bits[1], 'bit')} from bit {member.bits[0]}" if member.bits else ""
            rows.append((member.offset, member.size, member.name, member.type_name + bits))
        rows.sort(key=lambda row: (row[0], row[2] == "(hole)"))
        notes = list(self.notes)
        if (
            self.holes
            and not any(member.bits for member in self.fields)
            and self.reordered().size < self.size
        ):
            notes.append(
                f"In the order {', '.join(self.smallest_order)} it takes {self.reordered().size} bytes."
            )
        title = f"{self.name} on {self.target}: {counted(self.size, 'byte')}, aligned to {self.align}"
        return Table(title, ("offset", "size", "field", "type"), rows, notes)


Type: TypeAlias = Scalar | Array | Layout


def lay_out(
    name: str, target: str, fields: Sequence[Field], least_align: int = 1, is_union: bool = False
) -> Layout:
    """Return the layout that the rules give these fields, whatever offsets they had."""
    offsets, whole = rules.place([rules.Extent(f.size, f.align) for f in fields], least_align, is_union)
    placed = tuple(replace(member, offset=offset) for member, offset in zip(fields, offsets, strict=True))
    return Layout(name, target, whole.size, whole.align, placed, is_union)


def innermost(kind: Type) -> tuple[Type, tuple[int, ...]]:
    """Return what is at the bottom of any arrays, and their lengths."""
    lengths = []
    while isinstance(kind, Array):
        lengths.append(kind.length)
        kind = kind.element
    return kind, tuple(lengths)


def _hole_reason(start: int, following: Field, previous: Field | None) -> str:
    if not following.bits and rules.round_up(start, following.align) == following.offset:
        return f"{following.name} must start at a multiple of {following.align}"
    if following.bits or (previous and previous.bits):
        return f"the rest of a bit-field's storage unit, which {following.name} does not share"
    return "the declaration reserves these bytes without naming them"
