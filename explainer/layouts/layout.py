"""`Layout`, the class that users get: it shows a struct's padding, reorders its fields and packs its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.base.tables import ShownAsTable, Table, counted
from explainer.layouts import rules, values
from explainer.layouts.parts import Field, Struct

RESERVED_BYTES = "the declaration reserves these bytes without naming them"


@dataclass(frozen=True)
class Hole:
    """Bytes that no field uses."""

    offset: int
    size: int
    reason: str


@dataclass(frozen=True, repr=False)
class Layout(ShownAsTable, Struct):
    """A struct or union on one target.

    >>> from explainer.layouts import parse_rust
    >>> parse_rust("#[repr(C)] struct S { a: u8, b: u32 }").layout("S", "x86_64-unknown-linux-gnu")
    S on x86_64-unknown-linux-gnu: 8 bytes, aligned to 4
      offset  size  field   type
           0     1  a       u8
           1     3  (hole)  b must start at a multiple of 4
           4     4  b       u32
    """

    @property
    def holes(self) -> tuple[Hole, ...]:
        """The padding between fields, and then the tail padding. A nested struct has its own."""
        holes, end, previous = [], 0, None
        for member in sorted(self.fields, key=lambda member: member.offset):
            if member.offset > end:
                holes.append(Hole(end, member.offset - end, _hole_reason(end, member, previous)))
            end, previous = max(end, member.end), member
        if self.fields and self.size > end:
            reason = f"the size must be a multiple of {self.align}, so that each one in an array is aligned"
            if rules.round_up(end, self.align) != self.size:
                reason = RESERVED_BYTES
            holes.append(Hole(end, self.size - end, f"tail padding: {reason}"))
        return tuple(holes)

    @property
    def padding(self) -> int:
        """The bytes in all the holes."""
        return sum(hole.size for hole in self.holes)

    @property
    def has_bit_fields(self) -> bool:
        """Whether any field is a bit-field. Only a compiler can place those, so the fields cannot be reordered."""
        return any(member.bits for member in self.fields)

    @property
    def smallest_order(self) -> tuple[str, ...]:
        """The field names in an order that gives the smallest size."""
        order = rules.smallest_order([rules.Extent(member.size, member.align) for member in self.fields])
        return tuple(self.fields[position].name for position in order)

    def reordered(self, names: Sequence[str] | None = None) -> Layout:
        """Return the layout with its fields declared in another order, by default the smallest."""
        names = self.smallest_order if names is None else names
        declared = [member.name for member in self.fields]
        if sorted(names) != sorted(declared):
            raise InputError(f"an order must name each field once: {', '.join(declared)}")
        if self.has_bit_fields:
            raise InputError(f"{self.name} has bit-fields, which only a compiler can place")
        ordered = [self[name] for name in names]
        return replace(lay_out(self.name, self.target, ordered, self.align, self.is_union), notes=self.notes)

    @property
    def dtype(self) -> np.dtype[Any]:
        """A NumPy dtype with this target's offsets. Bit-fields and fields of size 0 are left out."""
        return values.dtype_of(self, {})

    def pack(self, /, **fields: Any) -> bytes:
        """Return the struct's bytes. An enum takes a name or a number, and a field not given is zero."""
        return values.pack(self, fields)

    def unpack(self, data: Any) -> dict[str, Any]:
        """Return the fields in `size` bytes, with enums by name, arrays as lists and structs as dicts."""
        return values.unpack(self, data)

    def _table(self) -> Table:
        rows = []
        for member in self.fields:
            bits = f", {counted(member.bits[1], 'bit')} from bit {member.bits[0]}" if member.bits else ""
            rows.append((member.offset, member.size, member.name, member.type_name + bits))
        rows += [(hole.offset, hole.size, "(hole)", hole.reason) for hole in self.holes]
        rows.sort(key=lambda row: row[0])
        notes = list(self.notes)
        if self.holes and not self.has_bit_fields:
            smallest = self.reordered().size
            if smallest < self.size:
                notes.append(f"In the order {', '.join(self.smallest_order)} it takes {smallest} bytes.")
        title = f"{self.name} on {self.target}: {counted(self.size, 'byte')}, aligned to {self.align}"
        return Table(title, ("offset", "size", "field", "type"), rows, notes)


def lay_out(
    name: str, target: str, fields: Sequence[Field], least_align: int = 1, is_union: bool = False
) -> Layout:
    """Return the layout that the rules give these fields, whatever offsets they had."""
    extents = [rules.Extent(member.size, member.align) for member in fields]
    offsets, whole = rules.place(extents, least_align, is_union)
    placed = tuple(replace(member, offset=offset) for member, offset in zip(fields, offsets, strict=True))
    return Layout(name, target, whole.size, whole.align, placed, is_union)


def _hole_reason(start: int, following: Field, previous: Field | None) -> str:
    if not following.bits and rules.round_up(start, following.align) == following.offset:
        return f"{following.name} must start at a multiple of {following.align}"
    if following.bits or (previous and previous.bits):
        return f"the rest of a bit-field's storage unit, which {following.name} does not share"
    return RESERVED_BYTES
