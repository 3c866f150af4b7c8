"""Compare two layouts of one struct, and explain each difference by its most likely cause."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from math import prod
from typing import NamedTuple

from explainer.base.tables import counted
from explainer.layouts.pairing import Pairing, is_padding, last_segment, pair_fields, plain_name
from explainer.layouts.parts import Array, Field, Scalar, Struct, Type, innermost
from explainer.layouts.sources import Gap, LayoutSource

POINTER_SIZED = {"pointer", "size_t", "ssize_t", "ptrdiff_t", "intptr_t", "uintptr_t", "usize", "isize"}
CALLBACK_KINDS = ("signature", "parameter", "result")
MAX_LISTED_FIELDS = 8
MAX_FINDINGS = 50


class TargetFinding(NamedTuple):
    """A difference on one target. `path` names the field, and is empty for the struct as a whole."""

    kind: str
    path: str
    message: str

    def inside(self, outer: str) -> "TargetFinding":
        """Return this finding with the name of an outer field at the start of its path."""
        return self._replace(path=f"{outer}.{self.path}".strip("."))


class StructComparer:
    """Compares the structs of two sources on one target. A `side` is 0 for the first source and 1 for the second."""

    def __init__(self, first: LayoutSource, second: LayoutSource) -> None:
        self.languages = first.language, second.language
        self.is_binding = first.is_binding, second.is_binding
        self.checks_alignment = True
        self.reached: set[str] = set()
        """The structs that were compared, including those that were reached only through a field."""
        self.gaps: list[Gap] = []
        self.remarks: list[str] = []
        self.enums: dict[str, Mapping[str, int]] = {}
        """For each enum of the binding that is a field's type, the members of the C enum in the same field."""
        self._compared: dict[tuple[int, int], tuple[Struct, Struct, list[TargetFinding]]] = {}

    def compare_structs(self, first: Struct, second: Struct) -> list[TargetFinding]:
        """Return the differences, with causes before their effects. Each pair of structs is compared once."""
        key = id(first), id(second)
        if key not in self._compared:
            self._compared[key] = first, second, []  # A callback in the struct may lead back to it.
            self._compared[key] = first, second, self._struct_findings(first, second)[:MAX_FINDINGS]
        return self._compared[key][2]

    def _struct_findings(self, first: Struct, second: Struct) -> list[TargetFinding]:
        pairing = pair_fields(first, second, self.is_binding)
        self.reached |= {first.name, second.name, *pairing.flattened}
        found = [*self._unpaired_fields(pairing, 0, first), *self._unpaired_fields(pairing, 1, second)]
        found += self._swapped_fields(pairing)
        has_moved_fields = any(one.offset != other.offset for one, other in pairing.pairs)
        if first.is_union != second.is_union and has_moved_fields:
            kinds = self._both("a union", "a struct") if first.is_union else self._both("a struct", "a union")
            message = f"it is {kinds}. A union's members all start at offset 0"
            return [TargetFinding("field-type", "", message)]
        for one, other in pairing.pairs:
            found += self._compare_fields(first.name, one, other)
        # A wrong callback does not move any field, so it is never given as the cause of a later finding.
        findings = [finding for finding in found if finding.kind not in CALLBACK_KINDS]
        findings += self._moved_fields(pairing, findings)
        findings += self._size_and_alignment(first, second, findings)
        return findings + [finding for finding in found if finding.kind in CALLBACK_KINDS]

    def _both(self, first: object, second: object) -> str:
        return f"{first} in {self.languages[0]} and {second} in {self.languages[1]}"

    def _unpaired_fields(self, pairing: Pairing, side: int, struct: Struct) -> Iterator[TargetFinding]:
        here, there = self.languages[side], self.languages[1 - side]
        pairs = [(pair[side], pair[1 - side]) for pair in pairing.pairs]
        # The other side may keep a field's bytes in unpaired fields, or in an integer that holds bit-fields.
        unpaired_there = pairing.unpaired[1 - side]
        storage = unpaired_there + [other for own, other in pairs if own.bits and not other.bits]
        for member in pairing.unpaired[side]:
            path = f"{struct.name}.{member.name}"
            if not member.size and not self.is_binding[side] and isinstance(member.type, Array):
                self.remarks.append(f"{path} (a flexible array that {there} lacks)")
            if not member.size or is_padding(member, self.is_binding[side]):
                continue
            is_in_a_paired_union = any(member.overlaps(own) for own, _ in pairs if not own.bits)
            gap = Gap(path, f"only its bytes: {there} has no such field")
            if member.bits:
                if not is_in_a_paired_union and not _is_covered(member, storage):
                    message = f"{here} has this bit-field at {_bits(member)}, where {there} has no storage"
                    yield TargetFinding("bit-field", member.name, f"{message}. {_bit_field_rule(struct)}")
            elif any(other.bits and member.overlaps(other) for other in unpaired_there):
                continue  # It is the storage for the other side's bit-fields.
            elif is_in_a_paired_union:
                self.remarks.append(str(gap))
            elif _is_covered(member, storage):
                self.gaps.append(gap)
            else:
                message = f"{there} lacks this field, {member.type_name} at offset {member.offset} in {here}"
                yield TargetFinding("extra-field" if side else "missing-field", member.name, message)

    def _swapped_fields(self, pairing: Pairing) -> Iterator[TargetFinding]:
        sized = [(one, other) for one, other in pairing.pairs if one.size and other.size]
        for (earlier, earlier_there), (later, later_there) in pairwise(sized):
            if earlier.offset < later.offset and earlier_there.offset > later_there.offset:
                order = self._both(f"before {later.name}", "after it")
                yield TargetFinding("field-order", earlier.name, f"it comes {order}: the fields are swapped")

    def _compare_fields(self, owner: str, first: Field, second: Field) -> list[TargetFinding]:
        """Compare the types of two paired fields of the struct `owner`."""
        if first.bits or second.bits:
            return self._compare_bit_fields(first, second)
        (one, lengths), (other, other_lengths) = unwrap(first.type, second.type)
        types = self._both(_type_and_size(first), _type_and_size(second))
        gap = Gap(f"the contents of {owner}.{first.name}", types)
        if isinstance(one, Scalar) and isinstance(other, Scalar) and one.constants and other.constants:
            binding_field, c_enum = (first, other) if self.is_binding == (True, False) else (second, one)
            self.enums[last_segment(binding_field.type_name)] = c_enum.constants
        cause = ""
        if "__BindgenUnionField" in first.type_name + second.type_name:
            # bindgen gives the members of some unions size 0, and keeps their bytes in an extra field.
            self.gaps.append(gap)
        elif _is_data_against_pointer(first, second) or _is_data_against_pointer(second, first):
            cause = "one holds the data, and the other points to it"
        elif first.size != second.size:
            findings = self._compare_nested(first.name, one, other)
            if not findings or lengths != other_lengths:
                message = f"it is {types}. {_size_cause(one, other, lengths != other_lengths)}"
                findings.append(TargetFinding("field-size", first.name, message.strip()))
            return findings
        elif self._is_raw_bytes(0, first, second) or self._is_raw_bytes(1, second, first):
            self.gaps.append(gap)
        elif isinstance(one, Struct) != isinstance(other, Struct):
            if first.size or lengths or other_lengths:
                self.gaps.append(gap)
        elif one.size != other.size or not _is_same_shape(lengths, other_lengths):
            cause = "the same bytes, divided into different elements"
        elif not isinstance(one, Scalar) or not isinstance(other, Scalar):
            return self._compare_nested(first.name, one, other)
        elif (one.kind == "float") != (other.kind == "float"):
            cause = "the same width, but only one is a float"
        return [TargetFinding("field-type", first.name, f"it is {types}: {cause}")] if cause else []

    def _is_raw_bytes(self, side: int, member: Field, partner: Field) -> bool:
        """Return whether a field only reserves bytes, so that its contents cannot be compared with its partner's."""
        (element, lengths), (other, other_lengths) = unwrap(member.type, partner.type)
        if isinstance(element, Scalar) and element.kind == "opaque":
            return bool(member.size or other_lengths)
        is_byte_array = element.size == 1 and len(lengths) == 1 and other.size != 1 and member.size > 0
        is_deliberate = isinstance(other, Struct) or not other_lengths or is_padding(member)
        is_opaque = (is_byte_array and is_deliberate) or "__BindgenOpaque" in member.type_name
        return self.is_binding[side] and is_opaque

    def _compare_nested(self, name: str, one: Type, other: Type) -> list[TargetFinding]:
        if isinstance(one, Struct) and isinstance(other, Struct):
            return [finding.inside(name) for finding in self.compare_structs(one, other)]
        return []

    def _compare_bit_fields(self, first: Field, second: Field) -> list[TargetFinding]:
        (start, end), (other_start, other_end) = _bit_span(first), _bit_span(second)
        message = f"it is at {self._both(_bits(first), _bits(second))}"
        if first.bits and second.bits:
            fits = end == other_end
        else:
            # A whole integer matches the bit-field that starts at its first bit.
            fits = end <= other_end if first.bits else other_end <= end
            message += ". Bit-fields share their storage, so they cannot each be a whole integer"
        return [] if start == other_start and fits else [TargetFinding("bit-field", first.name, message)]

    def _moved_fields(self, pairing: Pairing, earlier: list[TargetFinding]) -> list[TargetFinding]:
        """Return one finding for the first field whose offset differs. It lists the other such fields."""
        moved = []
        for one, other in pairing.pairs:
            is_marker = not (one.size or other.size or isinstance(one.type, Array))
            if one.offset != other.offset and not (one.bits or other.bits or is_marker):
                moved.append((one, other))
        if not moved:
            return []
        first, second = moved[0]
        bit_fields = [member for member in pairing.unpaired[0] if member.bits]
        bit_fields += [one for one, _ in pairing.pairs if one.bits]
        is_near_bit_fields = any(member.end > min(first.offset, second.offset) - 8 for member in bit_fields)
        if earlier and earlier[0].path == first.name and first.align != second.align:
            cause = f"Its type is aligned to {self._both(first.align, second.align)}"
        elif earlier and earlier[0].path != first.name:
            cause = f"That follows from {earlier[0].path}"
        elif first.align != second.align and not is_near_bit_fields:
            alignments = self._both(first.align, second.align)
            cause = f"It is aligned to {alignments}: {_alignment_cause(first, second)}"
        elif any(member.offset < first.offset for member in bit_fields):
            cause = "It follows bit-fields. Other compilers let it share their storage unit; MSVC does not"
        else:
            cause = "The padding before it differs"
        message = f"its offset is {self._both(first.offset, second.offset)}. {cause}"
        if later := [one.name for one, _ in moved[1:]]:
            message += f". Also out of place: {', '.join(later[:MAX_LISTED_FIELDS])}"
        if len(later) > MAX_LISTED_FIELDS:
            message += f" and {len(later) - MAX_LISTED_FIELDS} more"
        return [TargetFinding("field-offset", first.name, message)]

    def _size_and_alignment(
        self, first: Struct, second: Struct, earlier: list[TargetFinding]
    ) -> list[TargetFinding]:
        findings = []
        if self.checks_alignment and first.align != second.align:
            side, stricter = (0, first) if first.align > second.align else (1, second)
            language, align = self.languages[side], stricter.align
            widest = max(stricter.fields, key=lambda member: member.align, default=None)
            if any(member.bits for member in stricter.fields) and not earlier:
                cause = f"In {language} a bit-field's declared type counts; use repr(align({align}))"
            elif widest is None or widest.align < align:
                cause = f"{language} asks for more than its fields need; both sides must say align({align})"
            elif earlier:
                cause = f"That follows from {earlier[0].path}"
            else:
                cause = f"{language} aligns {widest.name} to {align}, and the other side is packed or aligns it less"
            message = f"it is aligned to {self._both(first.align, second.align)}. {cause}"
            findings.append(TargetFinding("alignment", "", message))
        if first.size != second.size:
            side, longer = (0, first) if first.size > second.size else (1, second)
            beyond = (member for member in longer.fields if member.end > min(first.size, second.size))
            extra = next((member for member in beyond if is_padding(member, self.is_binding[side])), None)
            if earlier:
                cause = f"That follows from {earlier[0].path}"
            elif extra:
                padding = f"{extra.name}, {_type_and_size(extra)} at offset {extra.offset}"
                cause = f"Only {self.languages[side]} has {padding}"
            elif findings:
                cause = "That follows from the alignment"
            else:
                cause = "The fields agree, so the padding at the end differs"
            message = f"it is {self._both(counted(first.size, 'byte'), second.size)}. {cause}"
            findings.append(TargetFinding("size", "", message))
        return findings


def unwrap(first: Type, second: Type) -> list[tuple[Type, tuple[int, ...]]]:
    """Return the element type and the array lengths of both types, looking inside wrapper structs.

    A wrapper has one field that fills it. It is kept if the other side is a struct too, unless it is a tuple struct.
    """
    sides = [innermost(first), innermost(second)]
    for side in (0, 1):
        element, lengths = sides[side]
        while isinstance(element, Struct) and (inner := _wrapped_field(element)):
            if isinstance(sides[1 - side][0], Struct) and not inner.name.isdigit():
                break
            element, inner_lengths = innermost(inner.type)
            lengths += inner_lengths
        sides[side] = element, lengths
    return sides


def _wrapped_field(struct: Struct) -> Field | None:
    fields = [member for member in struct.fields if member.size]
    if not fields:  # bindgen wraps a flexible array in a tuple struct of size 0.
        arrays = [member for member in struct.fields if isinstance(member.type, Array)]
        fields = [member for member in arrays if member.name.isdigit()]
    return fields[0] if len(fields) == 1 and fields[0].size == struct.size and not fields[0].bits else None


def _is_data_against_pointer(data: Field, pointer: Field) -> bool:
    """Return whether one field holds what the other points to. An integer or a handle may replace a pointer."""
    (element, lengths), (other, other_lengths) = unwrap(data.type, pointer.type)
    if not (isinstance(other, Scalar) and other.kind == "pointer") or not data.size:
        return False
    is_only_array = prod(lengths) > 1 and not other_lengths
    if isinstance(element, Scalar) and element.kind == "pointer":
        return is_only_array
    pointer_words = _type_words(pointer)
    is_pointee = "*" in pointer_words and any(word in pointer_words for word in _type_words(data)[-1:])
    return isinstance(element, Struct) or is_pointee or (is_only_array and not is_padding(data))


def _type_words(member: Field) -> list[str]:
    return [plain_name(word) for word in re.findall(r"[^\W\d]\w*|\*", member.type_name)]


def _is_same_shape(lengths: tuple[int, ...], other_lengths: tuple[int, ...]) -> bool:
    """Return whether two arrays have the same shape, or one is the other flattened."""
    one = [length for length in lengths if length != 1]
    other = [length for length in other_lengths if length != 1]
    return one == other or (min(len(one), len(other)) == 1 and prod(one) == prod(other))


def _type_and_size(member: Field) -> str:
    return f"{member.type_name} ({counted(member.size, 'byte')})"


def _size_cause(one: Type, other: Type, lengths_differ: bool) -> str:
    if lengths_differ and one.size == other.size:
        return "The array lengths differ: if a macro or a constant sets one, build both sides with the same value"
    if not (isinstance(one, Scalar) and isinstance(other, Scalar)):
        return ""
    names = {one.name.removeprefix("unsigned "), other.name.removeprefix("unsigned ")}
    if names & {"long", "c_long", "c_ulong"}:
        return "C's long is 8 bytes on 64-bit Linux and macOS, and 4 on Windows and 32-bit targets; c_long follows it"
    if "bool" in (one.kind, other.kind):
        return "A bool is one byte, and many C APIs use a wider integer for true and false"
    if names & POINTER_SIZED or "pointer" in (one.kind, other.kind):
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


def _bit_field_rule(struct: Struct) -> str:
    if "windows" in struct.target:
        return "MSVC starts a new storage unit whenever the declared type changes size"
    return "A bit-field that would cross a boundary of its declared type moves to the next"


def _bit_span(member: Field) -> tuple[int, int]:
    first, width = member.bits or (0, 8 * member.size)
    return 8 * member.offset + first, 8 * member.offset + first + width


def _bits(member: Field) -> str:
    start, end = _bit_span(member)
    return f"bits {start} to {end - 1}"


def _is_covered(member: Field, storage: list[Field]) -> bool:
    """Return whether every byte of a field is in one of the `storage` fields."""
    covered_to = member.offset
    for other in sorted(storage, key=lambda other: other.offset):
        if other.offset <= covered_to:
            covered_to = max(covered_to, other.end)
    return covered_to >= member.end
