"""Five structs that describe GPU work, and why each has or lacks a Rust trait.

They are Rust declarations, read by the same parser as yours.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from explainer.base.report import unknown_name
from explainer.base.tables import ShownAsTable, Table
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Kind, Struct, scalars_in
from explainer.layouts.rust.source import RustSource, parse_rust
from explainer.layouts.rust.syntax import name_of, part, text_of, with_attributes
from explainer.layouts.sources import UnspecifiedLayout
from explainer.layouts.targets import TARGETS

__all__ = ["CatalogEntry", "entry", "layout", "names", "source"]

ONLY_WITHOUT_FLOATS = ("Eq", "Ord", "Hash")
COMPARISONS = ("PartialEq", "PartialOrd", *ONLY_WITHOUT_FLOATS)
REASONS = {
    ("Clone", "Copy"): "it owns nothing, so a copy of its bytes is a whole copy",
    ("Debug",): "each field can be printed",
    ("Default",): "the crate gives it a starting value: zeros, and its own tag if it has one",
    COMPARISONS: "every field is an integer, and integers compare exactly",
    ("StructuralEq", "StructuralPartialEq"): "its equality is derived, field by field",
    ("Unpin", "UnwindSafe", "RefUnwindSafe"): "the compiler grants these to plain data",
    ("TaggedStructure",): "its first field names its type, so it can be a link in a p_next chain",
}


class Trait(NamedTuple):
    """Whether a struct has a trait, and why. `is_listed` says whether its crate's page shows that."""

    holds: bool
    reason: str
    is_listed: bool


class FieldDescription(NamedTuple):
    """A field as it is declared, with its doc comment."""

    name: str
    type_name: str
    description: str


@dataclass(frozen=True, repr=False)
class CatalogEntry(ShownAsTable):
    """What a struct is for, what its fields mean, and which traits it has."""

    name: str
    description: str
    fields: tuple[FieldDescription, ...]
    traits: Mapping[str, Trait]

    def _table(self) -> Table:
        by_reason: dict[tuple[bool, str], list[str]] = {}
        for name, trait in self.traits.items():
            by_reason.setdefault((trait.holds, trait.reason), []).append(name)
        notes = []
        for (holds, reason), names in by_reason.items():
            subject = ", ".join(names) if holds else f"Not {' or '.join(names)}"
            notes.append(f"{subject}: {reason}.")
        return Table(f"{self.name}. {self.description}", ("field", "type", "meaning"), self.fields, notes)


@cache
def source() -> RustSource:
    """Return the catalog as a parsed source, for `compare`."""
    return parse_rust(files(__name__).joinpath("structs.rs").read_text("utf-8"))


def names() -> tuple[str, ...]:
    """Return the names of the five structs."""
    return source().names


def layout(name: str, target: str | None = None) -> Layout:
    """Return a struct's layout on a target, or else on the host.

    >>> layout("DML_BINDING_TABLE_DESC", "i686-unknown-linux-gnu").size
    20
    """
    return replace(source().layout(name, target), notes=())


def entry(name: str, with_traits: bool = True) -> CatalogEntry:
    """Return a struct's description, fields and traits. The traits can be left out.

    >>> entry("cudaTextureDesc").traits["Hash"].holds
    False
    """
    if name not in names():
        raise unknown_name("struct", name, names())
    (item,) = source().index.types[(name,)]
    fields = tuple(
        FieldDescription(name_of(node), text_of(part(node, "type")), _doc_comment(node))
        for node, _ in with_attributes(part(item.node, "body"))
    )
    if not with_traits:
        return CatalogEntry(name, _doc_comment(item.node), fields, {})
    derives = re.findall(r"derive\((.*?)\)", " ".join(map(text_of, item.attributes)))
    derived = re.findall(r"\w+", " ".join(derives))
    implemented = re.findall(rf"impl (!?\w+) for {name}\b", text_of(item.node.parent))
    try:
        traits = _explain_traits(layout(name, TARGETS[0]), derived + implemented)
    except UnspecifiedLayout:
        traits = {}  # Its documentation lists none.
    return CatalogEntry(name, _doc_comment(item.node), fields, traits)


def _doc_comment(node: Any) -> str:
    lines: list[str] = []
    while (node := node.prev_named_sibling) and node.type in ("attribute_item", "line_comment"):
        if (text := node.text.decode()).startswith("///"):
            lines.insert(0, text.removeprefix("///").strip())
    return " ".join(lines)


def _explain_traits(layout: Struct, listed: Sequence[str]) -> dict[str, Trait]:
    """Return the listed traits, and what the fields imply about Send, Sync, Eq, Ord and Hash."""
    traits: dict[str, Trait] = {}
    for names, reason in REASONS.items():
        traits |= {name: Trait(True, reason, True) for name in names if name in listed}
    pointer = _first_field_with(layout, "pointer")
    for name in ("Send", "Sync"):
        if pointer and name in listed:
            reason = (
                f"{pointer} is a raw pointer, which rules these out, but the crate asserts them: unsafe impl"
            )
        elif pointer:
            reason = (
                f"{pointer} is a raw pointer, and the compiler cannot tell who else uses what it points at"
            )
        else:
            reason = "it holds no raw pointer, so the compiler grants these"
        traits[name] = Trait(name in listed or not pointer, reason, name in listed or f"!{name}" in listed)
    if number := _first_field_with(layout, "float"):
        reason = f"{number} holds floats, and NaN is not equal to itself"
        traits |= dict.fromkeys(ONLY_WITHOUT_FLOATS, Trait(False, reason, False))
    return traits


def _first_field_with(layout: Struct, kind: Kind) -> str | None:
    for member in layout.fields:
        if any(scalar.kind == kind for scalar in scalars_in(member.type)):
            return member.name
    return None
