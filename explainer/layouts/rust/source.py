"""A parsed Rust text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from explainer.base.report import InputError, unknown_name
from explainer.base.tables import counted, preview
from explainer.layouts.layout import Layout
from explainer.layouts.rust import pages
from explainer.layouts.targets import find_target

if TYPE_CHECKING:
    from explainer.layouts.rust.resolver import Resolver


def parse_rust(
    text: str, *, features: Iterable[str] | None = None, cfg: Mapping[str, bool] | None = None
) -> RustSource:
    """Return the declarations in a Rust source file or a pasted rustdoc page.

    `features` lists the Cargo features that are on, and `cfg` settles other conditions. They are needed only
    where a layout depends on them.

    >>> rust = parse_rust("#[repr(C)] struct Span { start: *const u8, length: u64 }")
    >>> [rust.layout("Span", target).size for target in ("i686-unknown-linux-gnu", "i686-pc-windows-msvc")]
    [12, 16]
    """
    if not isinstance(text, str):
        raise InputError(f"parse_rust takes the text of a file, not {type(text).__name__}")
    return RustSource(text, features, cfg or {}, supporting_types())


class RustSource:
    """What `parse_rust` returns."""

    def __init__(
        self, text: str, features: Iterable[str] | None, cfg: Mapping[str, bool], support: RustSource | None
    ) -> None:
        # tree-sitter loads here, so that the rest of the package works without it.
        from explainer.layouts.rust.syntax import MAX_SOURCE_BYTES, Index

        if len(text) > MAX_SOURCE_BYTES:
            raise InputError(
                f"the Rust source is {len(text):,} characters; the limit is {MAX_SOURCE_BYTES:,}"
            )
        try:
            self.index = Index(pages.declarations(text))
        except RecursionError:
            raise InputError("the Rust source is nested too deeply") from None
        self._features = (
            None if features is None else frozenset([features] if isinstance(features, str) else features)
        )
        self._cfg, self._support = dict(cfg), support
        self._resolvers: dict[str, Resolver] = {}
        declared = {
            path: items for path, items in self.index.types.items() if any(not i.imports for i in items)
        }
        if not declared:
            errors = self.index.error_lines
            hint = f"; line {errors[0]} has a syntax error" if errors else ""
            raise InputError(f"the text declares no Rust struct, union, enum or type{hint}")
        self.names = tuple(
            "::".join(path) for path, items in declared.items() if any(i.is_record for i in items)
        )
        """The structs and unions that are not generic, in order."""

    def layout(self, name: str, target: str | None = None) -> Layout:
        """Return the layout of a type, which may have generic arguments, on a target or else on the host."""
        from explainer.layouts.rust import syntax

        resolver = self._resolver(target)
        alias = syntax.parse(f"type Asked = {name};".encode())
        declared = self.index.paths_named
        if alias.has_error or (name.isidentifier() and name not in declared):
            raise unknown_name("struct", name, self.names)
        return resolver.layout(syntax.part(alias.children[0], "type"))

    def name_groups(self, target: str) -> list[tuple[str, ...]]:
        """Return the names of each struct and union that is not generic: its own, and then its aliases."""
        from explainer.layouts.rust.syntax import PATHS, Item, part, path_of

        names = self._resolver(target).names
        groups: dict[int, list[str]] = {}
        aliases: list[tuple[int, str]] = []
        for path, candidates in self.index.types.items():
            try:
                item = start = names.present(candidates)
                for _ in range(8):
                    if item and item.node.type == "type_item" and part(item.node, "type").type in PATHS:
                        found = names.find(path_of(part(item.node, "type")), item.module)
                        item = found if isinstance(found, Item) else None
            except InputError:
                item = start = candidates[0]  # `layout` will say what is wrong with it.
            if item and item.is_record and item is start:
                groups[item.node.id] = ["::".join(path)]
            elif item and item.is_record:
                aliases.append((item.node.id, "::".join(path)))
        for record, alias in aliases:
            groups.get(record, []).append(alias)
        return [tuple(group) for group in groups.values()]

    def _resolver(self, target: str | None) -> Resolver:
        from explainer.layouts.rust.attributes import Build
        from explainer.layouts.rust.resolver import Resolver

        found = find_target(target)
        if found.name not in self._resolvers:
            support = self._support._resolver(found.name) if self._support else None
            self._resolvers[found.name] = Resolver(
                self.index, Build(found, self._features, self._cfg), support
            )
        return self._resolvers[found.name]

    def __repr__(self) -> str:
        return f"Rust source of {counted(len(self.names), 'struct')}: {preview(self.names, 8)}"


@cache
def supporting_types() -> RustSource:
    """Return the types that the catalog's structs are made of, which a pasted page names and does not show."""
    return RustSource(
        files("explainer.layouts").joinpath("catalog", "support.rs").read_text("utf-8"), None, {}, None
    )
