"""Decide which field of one struct corresponds to which field of the other, since bindings rename fields."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from explainer.layouts.parts import Field, Struct, Type

# The names that bindgen and people give to fields that only take up space.
PADDING_NAME = re.compile(
    r"_*(bindgen_(padding|align|union|opaque).*|bitfield_.*|pad(ding)?_?\d*|reserved_?\d*|align(ment)?)", re.I
)
ANONYMOUS_NAME = re.compile(r"__bindgen_anon_\d+|Anonymous\d*")
PLACEHOLDER_NAMES = {"_unused", "_address", "_private", "_data", "_marker", "_opaque"}
# If each level holds two anonymous copies of the level below, flattening them all takes exponential time.
# Copies of one struct beyond this number stay whole, and are compared as nested structs.
MAX_FLATTENED_COPIES = 16


@dataclass
class Pairing:
    """The fields of two structs, with offsets from the start of each struct."""

    pairs: list[tuple[Field, Field]] = field(default_factory=list)
    unpaired: list[list[Field]] = field(default_factory=list)
    """The fields that have no partner, on side 0 and on side 1."""
    flattened: set[str] = field(default_factory=set)
    """The names of the nested structs whose members were paired as if they were the outer struct's own."""
    _copies: Counter[tuple[int, int]] = field(default_factory=Counter)

    def pair_by(self, key: Callable[[Field], Any]) -> None:
        """Pair the remaining fields that have equal keys. A field whose key is None stays unpaired."""
        waiting: dict[Any, list[Field]] = {}
        for member in self.unpaired[1]:
            waiting.setdefault(key(member), []).append(member)
        for member in self.unpaired[0]:
            if key(member) and waiting.get(key(member)):
                self.pairs.append((member, waiting[key(member)].pop(0)))
        for side in (0, 1):
            paired = {id(pair[side]) for pair in self.pairs}
            self.unpaired[side] = [member for member in self.unpaired[side] if id(member) not in paired]

    def flatten(self, side: int, fields: Iterable[Field], also: Field | None = None) -> list[Field]:
        """Return the fields, with each anonymous struct, and the field `also`, replaced by its members."""
        members = []
        for outer in fields:
            is_wanted = outer is also or outer.is_anonymous or ANONYMOUS_NAME.fullmatch(outer.name)
            if is_wanted and isinstance(outer.type, Struct) and self._may_flatten(side, outer.type):
                self._copies[side, id(outer.type)] += 1
                self.flattened.add(outer.type.name)
                for inner in self.flatten(side, outer.type.fields):
                    members.append(replace(inner, offset=outer.offset + inner.offset))
            else:
                members.append(outer)
        return members

    def flatten_a_named_member(self) -> bool:
        """Flatten one nested struct that has a field that only the other side has. Return whether there was one.

        Rust has no anonymous members, so a binding may give one a name.
        """
        for side in (0, 1):
            missing = {plain_name(member.name) for member in self.unpaired[1 - side]}
            for outer in self.unpaired[side]:
                if not isinstance(outer.type, Struct) or not self._may_flatten(side, outer.type):
                    continue
                if any(plain_name(inner.name) in missing for inner in outer.type.members()):
                    self.unpaired[side] = self.flatten(side, self.unpaired[side], also=outer)
                    return True
        return False

    def _may_flatten(self, side: int, struct: Struct) -> bool:
        return self._copies[side, id(struct)] < MAX_FLATTENED_COPIES


def pair_fields(first: Struct, second: Struct, is_binding: tuple[bool, bool] = (True, True)) -> Pairing:
    """Pair fields by name, then by name in any style, then by position. Anonymous members are flattened first."""
    pairing = Pairing()
    pairing.unpaired = [pairing.flatten(0, first.fields), pairing.flatten(1, second.fields)]
    while True:
        pairing.pair_by(lambda member: member.name)
        pairing.pair_by(lambda member: plain_name(member.name))
        if not pairing.flatten_a_named_member():
            break

    def data_fields(side: int) -> list[Field]:
        whole_bytes = [member for member in pairing.unpaired[side] if member.size and not member.bits]
        return [member for member in whole_bytes if not is_padding(member, is_binding[side])]

    places = {id(member): (member.offset, member.size) for member in data_fields(0) + data_fields(1)}
    pairing.pair_by(lambda member: places.get(id(member)))
    has_bit_fields = any(member.bits for member in pairing.unpaired[0] + pairing.unpaired[1])
    has_equal_counts = len(data_fields(0)) == len(data_fields(1)) and len(first.fields) == len(second.fields)
    if has_equal_counts and not has_bit_fields:
        # Each side has the same number of fields left, so they were renamed.
        order = {id(member): number for side in (0, 1) for number, member in enumerate(data_fields(side), 1)}
        pairing.pair_by(lambda member: order.get(id(member)))
    pairing.pairs.sort(key=lambda pair: pair[0].offset)
    return pairing


def last_segment(name: str) -> str:
    """Return a name without its module or namespace."""
    return name.rpartition("::")[2]


def plain_name(name: str) -> str:
    """Return a name without its style or path: sType, s_type and root::S_TYPE are all "stype"."""
    letters = last_segment(name).replace("_", "").lower()
    return "type" if letters == "ty" else letters


def is_padding(member: Field, is_in_a_binding: bool = True) -> bool:
    """Return whether a field only takes up space. Every field in a header is real, whatever it is called."""
    return is_in_a_binding and not member.bits and bool(PADDING_NAME.fullmatch(member.name))


def is_placeholder(struct: Struct, other: Type) -> bool:
    """Return whether a struct is an opaque placeholder for `other`, whose fields its users never see."""
    names = {member.name for member in struct.fields}
    is_empty = struct.size == 0 or (struct.size == 1 and names <= PLACEHOLDER_NAMES)
    return is_empty and other.size > struct.size
