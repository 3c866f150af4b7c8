"""How two layouts of one struct differ, and why."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts.pairing import UNION_MEMBER, Pairing, is_filler, pair_fields, plain_name
from explainer.layouts.parts import Array, Field, Scalar, Struct, Type, innermost
from explainer.layouts.sources import causes_of

FOLLOWS_POINTER = ("pointer", "size_t", "ssize_t", "ptrdiff_t", "intptr_t", "uintptr_t", "usize", "isize")
OF_CALLS = ("signature", "parameter", "result")  # A fault in a callback moves no field.
NAMED_IN_FULL, MAX_FAULTS = 8, 50


class Fault(NamedTuple):
    """One difference. `path` is the field within the struct, or empty for the struct itself."""

    kind: str
    path: str
    message: str


@dataclass
class Differ:
    """Compares layouts on one target. `first` and `second` are what the messages call the two sides."""

    first: str
    second: str
    checks_alignment: bool = True
    reached: set[str] = field(default_factory=set)
    """The nested structs that were compared through a field."""
    gaps: list[str] = field(default_factory=list)
    """What both sides have, and was checked only as bytes."""
    causes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For a gap that an error left, the macros and types behind the error."""
    remarks: list[str] = field(default_factory=list)
    enums: dict[str, Mapping[str, int]] = field(default_factory=dict)
    """For each of the binding's enums that is a field's type, the constants of the C enum in its place."""
    _known: dict[tuple[int, int], tuple[Struct, Struct, list[Fault]]] = field(default_factory=dict)

    def faults(self, first: Struct, second: Struct) -> list[Fault]:
        """Return the differences, causes before their effects."""
        key = id(first), id(second)
        if key not in self._known:
            self._known[key] = first, second, []  # A callback in it may lead back to it.
            self.reached |= {first.name, second.name}
            pairing = pair_fields(first, second, self._are_bindings)
            self.reached |= {layout.name for layout in pairing.opened}
            causes = [*self._unpaired(pairing, first, second), *self._swapped(pairing)]
            if first.is_union != second.is_union and any(a.offset != b.offset for a, b in pairing.pairs):
                kinds = self._both(*("a union" if side.is_union else "a struct" for side in (first, second)))
                message = f"it is {kinds}. A union's members all start at offset 0"
                self._known[key][2].append(Fault("field-type", "", message))
                return self._known[key][2]
            for pair in pairing.pairs:
                causes += self._field(first.name, *pair)
            faults = [each for each in causes if each.kind not in OF_CALLS]
            faults += self._offsets(pairing, faults.copy())
            faults += [
                *self._whole(first, second, faults),
                *(each for each in causes if each.kind in OF_CALLS),
            ]
            self._known[key] = first, second, faults[:MAX_FAULTS]
        return self._known[key][2]

    def _skip(self, what: str, error: InputError) -> None:
        self.gaps.append(f"{what} ({error})")
        self.causes[self.gaps[-1]] = causes_of(error)

    @property
    def _are_bindings(self) -> tuple[bool, bool]:
        return self.first != "C", self.second != "C"

    def _both(self, first: object, second: object) -> str:
        return f"{first} in {self.first} and {second} in {self.second}"

    def _unpaired(self, pairing: Pairing, first: Struct, second: Struct) -> Iterator[Fault]:
        sides = [(pairing.only_first, self.first, first), (pairing.only_second, self.second, second)]
        for position, (alone, here, layout) in enumerate(sides):
            across, there, _ = sides[1 - position]
            # Its bytes are accounted for if the other side has storage there, or it is one more view of a union.
            cover = [
                *across,
                *(
                    pair[1 - position]
                    for pair in pairing.pairs
                    if pair[position].bits and not pair[1 - position].bits
                ),
            ]
            views = [pair[position] for pair in pairing.pairs]
            for member in alone:
                is_view = any(member.overlaps(other) for other in views if not other.bits)
                is_binding = self._are_bindings[position]
                if not member.size and not is_binding and isinstance(member.type, Array):
                    self.remarks.append(f"{layout.name}.{member.name} (a flexible array that {there} lacks)")
                if not member.size or is_filler(member, is_binding):
                    continue
                if member.bits and not is_view and not _is_covered(member, cover):
                    message = f"{here} keeps this bit-field at {_place(member)}, where {there} has no storage for it"
                    yield Fault("bit-field", member.name, f"{message}. {_bit_field_rule(layout)}")
                elif not member.bits and not any(other.bits and member.overlaps(other) for other in across):
                    if is_view or _is_covered(member, cover):
                        (self.remarks if is_view else self.gaps).append(
                            f"{layout.name}.{member.name} (only its bytes: {there} has no such field)"
                        )
                    else:
                        message = f"{there} lacks this field of {here}'s, {member.type_name} at offset {member.offset}"
                        yield Fault("extra-field" if position else "missing-field", member.name, message)

    def _swapped(self, pairing: Pairing) -> Iterator[Fault]:
        sized = [pair for pair in pairing.pairs if pair[0].size and pair[1].size]
        for (a, a_there), (b, b_there) in pairwise(sized):
            if a.offset < b.offset and a_there.offset > b_there.offset:
                order = self._both(f"before {b.name}", "after it")
                yield Fault("field-order", a.name, f"it comes {order}: the fields are swapped")

    def _field(self, owner: str, first: Field, second: Field) -> Iterator[Fault]:
        if first.bits or second.bits:
            yield from self._bit_field(first, second)
            return
        (one, lengths), (other, other_lengths) = unwrapped(first.type, second.type)
        types = self._both(_described(first), _described(second))
        if isinstance(one, Scalar) and isinstance(other, Scalar):
            (_, c), (member, own) = sorted(
                [(first, one), (second, other)], key=lambda side: self._are_bindings[side[0] is second]
            )
            self.enums |= (
                {member.type_name.rpartition("::")[2]: c.constants} if c.constants and own.constants else {}
            )
        # bindgen gives each member of some unions no size, and keeps the bytes in one more field.
        is_unchecked = UNION_MEMBER in second.type_name + first.type_name
        cause = ""
        if is_unchecked:
            pass
        elif _is_inline_against_pointer(first, second) or _is_inline_against_pointer(second, first):
            cause = "one holds the data, and the other points to it"
        elif first.size != second.size:
            inner = self._nested(first, one, other)
            yield from inner
            if not inner or lengths != other_lengths:
                why = _width_cause(one, other, lengths, other_lengths)
                yield Fault("field-size", first.name, f"it is {types}. {why}".strip())
        elif any(self._is_blob(*sides) for sides in ((0, first, second), (1, second, first))):
            is_unchecked = True
        elif isinstance(one, Struct) != isinstance(other, Struct):
            is_unchecked = bool(first.size or lengths or other_lengths)
        elif one.size != other.size or not _is_same_shape(lengths, other_lengths):
            cause = "the same bytes, cut into other elements"
        elif isinstance(one, Scalar) and isinstance(other, Scalar):
            cause = (
                "the same width, but only one is a float"
                if (one.kind == "float") != (other.kind == "float")
                else ""
            )
        else:
            yield from self._nested(first, one, other)
        if cause:
            yield Fault("field-type", first.name, f"it is {types}: {cause}")
        if is_unchecked:
            self.gaps.append(f"the inside of {owner}.{first.name} ({types})")

    def _is_blob(self, side: int, member: Field, partner: Field) -> bool:
        """Return whether a field's type says nothing of its bytes, where its partner's does."""
        (kind, lengths), (other, other_lengths) = unwrapped(member.type, partner.type)
        if isinstance(kind, Scalar) and kind.kind == "opaque":
            return bool(member.size or other_lengths)
        is_bytes = kind.size == 1 and len(lengths) == 1 and other.size != 1 and bool(member.size)
        is_meant = isinstance(other, Struct) or not other_lengths or is_filler(member, True)
        return self._are_bindings[side] and ((is_bytes and is_meant) or "__BindgenOpaque" in member.type_name)

    def _nested(self, outer: Field, one: Type, other: Type) -> list[Fault]:
        if not (isinstance(one, Struct) and isinstance(other, Struct)):
            return []
        return [
            fault._replace(path=f"{outer.name}.{fault.path}".strip(".")) for fault in self.faults(one, other)
        ]

    def _bit_field(self, first: Field, second: Field) -> Iterator[Fault]:
        (start, end), (other_start, other_end) = _bit_span(first), _bit_span(second)
        if first.bits and second.bits:
            is_same, cause = (start, end) == (other_start, other_end), ""
        else:
            # A whole integer may stand for the bit-field that starts it.
            is_same = start == other_start and (end <= other_end if first.bits else other_end <= end)
            cause = ". Bit-fields share their storage, so each cannot be a whole integer of its own"
        if not is_same:
            yield Fault(
                "bit-field", first.name, f"it is at {self._both(_place(first), _place(second))}{cause}"
            )

    def _offsets(self, pairing: Pairing, causes: list[Fault]) -> Iterator[Fault]:
        moved = [(a, b) for a, b in pairing.pairs if a.offset != b.offset and not (a.bits or b.bits)]
        moved = [(a, b) for a, b in moved if a.size or b.size or innermost(a.type)[1]]
        if not moved:
            return
        (first, second), later = moved[0], [pair[0].name for pair in moved[1:]]
        bit_fields = [m for m in (*pairing.only_first, *(pair[0] for pair in pairing.pairs)) if m.bits]
        if causes:
            cause = f"That follows from {causes[0].path}"
        elif first.align != second.align and not any(
            m.end > min(first.offset, second.offset) - 8 for m in bit_fields
        ):
            cause = (
                f"It is aligned to {self._both(first.align, second.align)}: {_alignment_cause(first, second)}"
            )
        elif any(member.offset < first.offset for member in bit_fields):
            cause = (
                "It follows bit-fields, whose storage unit MSVC keeps to themselves and other compilers share"
            )
        else:
            cause = "The padding before it differs"
        message = f"its offset is {self._both(first.offset, second.offset)}. {cause}"
        if later:
            more = f" and {len(later) - NAMED_IN_FULL} more" if len(later) > NAMED_IN_FULL else ""
            message += f". Also out of place: {', '.join(later[:NAMED_IN_FULL])}{more}"
        yield Fault("field-offset", first.name, message)

    def _whole(self, first: Struct, second: Struct, faults: list[Fault]) -> list[Fault]:
        found = []
        follows = f"That follows from {faults[0].path}" if faults else None
        if self.checks_alignment and first.align != second.align:
            stricter, name = (first, self.first) if first.align > second.align else (second, self.second)
            widest = max(stricter.fields, key=lambda member: member.align, default=None)
            if any(member.bits for member in stricter.fields) and not faults:
                cause = f"In {name} a bit-field's declared type counts; match it with repr(align({stricter.align}))"
            elif widest is None or widest.align < stricter.align:
                cause = (
                    f"{name} asks for more than its fields need; both sides must say align({stricter.align})"
                )
            else:
                cause = (
                    follows
                    or f"{name} aligns {widest.name} to {widest.align}, and the other side is packed or looser there"
                )
            found.append(
                Fault("alignment", "", f"it is aligned to {self._both(first.align, second.align)}. {cause}")
            )
        if first.size != second.size:
            longer, name = (first, self.first) if first.size > second.size else (second, self.second)
            end = min(first.size, second.size)
            extra = next(
                (each for each in longer.fields if each.end > end and is_filler(each, name != "C")), None
            )
            cause = follows or (
                f"Only {name} has {extra.name}, {_described(extra)} at offset {extra.offset}"
                if extra
                else "That follows from the alignment"
                if found
                else "The fields agree, so the padding at the end differs"
            )
            found.append(
                Fault("size", "", f"it is {self._both(counted(first.size, 'byte'), second.size)}. {cause}")
            )
        return found


def unwrapped(first: Type, second: Type) -> list[tuple[Type, tuple[int, ...]]]:
    """Look through arrays, and through a struct of one field where the other side has no struct."""
    sides = [innermost(first), innermost(second)]
    for position in (0, 1):
        kind, lengths = sides[position]
        while isinstance(kind, Struct):
            real = [member for member in kind.fields if member.size] or [
                member for member in kind.fields if isinstance(member.type, Array) and member.name.isdigit()
            ]
            is_wrapper = len(real) == 1 and real[0].size == kind.size and not real[0].bits
            if not is_wrapper or (isinstance(sides[1 - position][0], Struct) and not real[0].name.isdigit()):
                break
            kind, more = innermost(real[0].type)
            sides[position] = kind, (lengths := lengths + more)
    return sides


def _is_inline_against_pointer(inline: Field, pointer: Field) -> bool:
    """An integer, or a handle that wraps one, may stand for a pointer. What it points to may not."""
    (kind, lengths), (other, other_lengths) = unwrapped(inline.type, pointer.type)
    if not (isinstance(other, Scalar) and other.kind == "pointer") or not inline.size:
        return False
    if isinstance(kind, Scalar) and kind.kind == "pointer":
        return prod(lengths) > 1 and not other_lengths
    own, words = (
        list(map(plain_name, re.findall(r"[^\W\d]\w*|\*", each.type_name))) for each in (inline, pointer)
    )
    is_pointee = "*" in words and bool(set(own[-1:]) & set(words))
    is_data = prod(lengths) > 1 and not other_lengths and not is_filler(inline, True)
    return isinstance(kind, Struct) or is_pointee or is_data


def _is_same_shape(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """An array may be flattened. The length of a flexible one is 0."""
    one, other = (tuple(length for length in each if length != 1) for each in (one, other))
    return one == other or (min(len(one), len(other)) == 1 and prod(one) == prod(other))


def _described(member: Field) -> str:
    return f"{member.type_name} ({counted(member.size, 'byte')})"


def _width_cause(one: Type, other: Type, lengths: tuple[int, ...], other_lengths: tuple[int, ...]) -> str:
    if lengths != other_lengths and one.size == other.size:
        return "The array lengths differ: if a macro or a constant sets one, build both sides with the same value"
    if not (isinstance(one, Scalar) and isinstance(other, Scalar)):
        return ""
    names = {one.name.removeprefix("unsigned "), other.name.removeprefix("unsigned ")}
    if names & {"long", "c_long", "c_ulong"}:
        return "C's long is 8 bytes on 64-bit Linux and macOS, and 4 on Windows and 32-bit targets; c_long follows it"
    if "bool" in (one.kind, other.kind):
        return "A bool is one byte, and many C APIs use a wider integer for true and false"
    if names & set(FOLLOWS_POINTER) or "pointer" in (one.kind, other.kind):
        return "Pointers, size_t and usize change width with the target, and fixed-width integers do not"
    if one.name.startswith("enum") or other.is_closed:
        return "A C enum is as wide as an int unless its values, packing or an underlying type say otherwise"
    return "The two types have different widths on this target"


def _alignment_cause(first: Field, second: Field) -> str:
    if any(member.align < member.type.align for member in (first, second)):
        return "one side is packed more tightly than the other"
    if any(member.align > member.type.align for member in (first, second)):
        return "one side has an alignment attribute on it"
    return "its two types are aligned differently"


def _bit_field_rule(layout: Struct) -> str:
    if "windows" in layout.target:
        return "MSVC starts a new storage unit whenever the declared type changes size"
    return "A bit-field that would cross a boundary of its declared type moves to the next"


def _bit_span(member: Field) -> tuple[int, int]:
    first, width = member.bits or (0, 8 * member.size)
    return 8 * member.offset + first, 8 * member.offset + first + width


def _place(member: Field) -> str:
    start, end = _bit_span(member)
    return f"bits {start} to {end - 1}"


def _is_covered(member: Field, storage: list[Field]) -> bool:
    reached = member.offset
    for other in sorted(storage, key=lambda other: other.offset):
        if other.offset <= reached:
            reached = max(reached, other.end)
    return reached >= member.end
