"""Which field of one side is which of the other."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from explainer.layouts.parts import Field, Struct, Type

# What bindgen and people call the fields that stand for no field of C's.
FILLER = re.compile(
    r"_*(bindgen_(padding|align|union|opaque).*|bitfield_.*|pad(ding)?_?\d*|reserved_?\d*|align(ment)?)", re.I
)
ANONYMOUS = re.compile(r"__bindgen_anon_\d+|Anonymous\d*")
UNION_MEMBER = "__BindgenUnionField"
OPAQUE_FIELDS = ("_unused", "_address", "_private", "_data", "_marker", "_opaque")


@dataclass
class Pairing:
    """The fields of two layouts, with offsets from the start of each."""

    pairs: list[tuple[Field, Field]] = field(default_factory=list)
    only_first: list[Field] = field(default_factory=list)
    only_second: list[Field] = field(default_factory=list)
    opened: list[Struct] = field(default_factory=list)
    """The nested structs whose members were paired as if they were the outer struct's own."""


def plain_name(name: str) -> str:
    """Return a name without its style or path: sType, s_type and root::S_TYPE are all "stype"."""
    letters = name.rpartition("::")[2].replace("_", "").lower()
    return "type" if letters == "ty" else letters


def pair_fields(first: Struct, second: Struct, are_bindings: tuple[bool, bool] = (True, True)) -> Pairing:
    """Pair by name, then by name in any style, then by place. Anonymous members are opened first."""

    def is_data(member: Field) -> bool:
        is_binding = are_bindings[id(member) not in firsts]
        return bool(member.size) and not member.bits and not is_filler(member, is_binding)

    result = Pairing()
    result.only_first, result.only_second = _opened(first.fields, result), _opened(second.fields, result)
    while True:
        _pair_by(result, lambda member: member.name)
        _pair_by(result, lambda member: plain_name(member.name))
        if not _open_a_named_member(result):
            break
    firsts = set(map(id, result.only_first))
    _pair_by(result, lambda member: is_data(member) and (member.offset, member.size))
    left = [
        [member for member in side if is_data(member)] for side in (result.only_first, result.only_second)
    ]
    has_bit_fields = any(member.bits for member in (*result.only_first, *result.only_second))
    if len(left[0]) == len(left[1]) and not has_bit_fields and len(first.fields) == len(second.fields):
        # As many are left on each side, so they were renamed.
        order = {id(member): position for side in left for position, member in enumerate(side, start=1)}
        _pair_by(result, lambda member: order.get(id(member)))
    result.pairs.sort(key=lambda pair: pair[0].offset)
    return result


def is_filler(member: Field, is_in_a_binding: bool) -> bool:
    """Return whether a field only takes up room. Every field of C's is real, whatever it is called."""
    return is_in_a_binding and not member.bits and bool(FILLER.fullmatch(member.name))


def is_opaque(layout: Struct, other: Type) -> bool:
    """Return whether a struct only stands for one whose inside its users never see."""
    names = {member.name for member in layout.fields}
    is_placeholder = layout.size == 0 or (layout.size == 1 and names <= set(OPAQUE_FIELDS))
    return is_placeholder and other.size > layout.size


def _opened(fields: tuple[Field, ...], result: Pairing, forced: Field | None = None) -> list[Field]:
    found = []
    for outer in fields:
        if isinstance(outer.type, Struct) and (
            outer is forced or outer.is_anonymous or ANONYMOUS.fullmatch(outer.name)
        ):
            result.opened.append(outer.type)
            found += [replace(m, offset=outer.offset + m.offset) for m in _opened(outer.type.fields, result)]
        else:
            found.append(outer)
    return found


def _open_a_named_member(result: Pairing) -> bool:
    """Rust has no anonymous members, so a binding may give one a name. Open it where its fields are missed."""
    for side, other in ((result.only_first, result.only_second), (result.only_second, result.only_first)):
        missed = {plain_name(member.name) for member in other}
        for outer in side:
            if isinstance(outer.type, Struct) and missed & {plain_name(m.name) for m in outer.type.members()}:
                side[:] = _opened(tuple(side), result, forced=outer)
                return True
    return False


def _pair_by(result: Pairing, key: Callable[[Field], Any]) -> None:
    waiting: dict[Any, list[Field]] = {}
    for member in result.only_second:
        waiting.setdefault(key(member), []).append(member)
    made = [
        (member, waiting[key(member)].pop(0))
        for member in result.only_first
        if key(member) and waiting.get(key(member))
    ]
    paired = {id(member) for pair in made for member in pair}
    result.pairs += made
    result.only_first = [member for member in result.only_first if id(member) not in paired]
    result.only_second = [member for member in result.only_second if id(member) not in paired]
