"""Five structs that describe GPU work. They are Rust declarations, read by the same parser as yours."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from explainer.base.report import unknown_name
from explainer.base.tables import ShownAsTable, Table
from explainer.layouts.catalog.traits import Trait, explain_traits
from explainer.layouts.layout import Layout
from explainer.layouts.rust.source import RustSource, parse_rust
from explainer.layouts.rust.syntax import name_of, part, text_of, with_attributes
from explainer.layouts.sources import UnspecifiedLayout
from explainer.layouts.targets import TARGETS

__all__ = ["CatalogEntry", "entry", "layout", "names", "source"]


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


def entry(name: str) -> CatalogEntry:
    """Return a struct's description, fields and traits.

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
    derives = re.findall(r"derive\((.*?)\)", " ".join(map(text_of, item.attributes)))
    derived = re.findall(r"\w+", " ".join(derives))
    implemented = re.findall(rf"impl (!?\w+) for {name}\b", text_of(item.node.parent))
    try:
        traits = explain_traits(layout(name, TARGETS[0]), derived + implemented)
    except UnspecifiedLayout:
        traits = {}  # Its documentation lists none.
    return CatalogEntry(name, _doc_comment(item.node), fields, traits)


def _doc_comment(node: Any) -> str:
    lines: list[str] = []
    while (node := node.prev_named_sibling) and node.type in ("attribute_item", "line_comment"):
        if (text := node.text.decode()).startswith("///"):
            lines.insert(0, text.removeprefix("///").strip())
    return " ".join(lines)
