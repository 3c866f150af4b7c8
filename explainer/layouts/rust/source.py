"""A parsed Rust text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from importlib.resources import files
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

from explainer.base.report import InputError, unknown_name
from explainer.base.tables import counted, preview
from explainer.layouts.constants import Constant
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Function, Scalar
from explainer.layouts.rust import pages
from explainer.layouts.sources import Gap, Unresolved
from explainer.layouts.targets import find_target

if TYPE_CHECKING:
    from explainer.layouts.rust.index import Item
    from explainer.layouts.rust.resolver import Resolver

# A resolver keeps the state of the question that it is on, and all sources share the catalog's.
ONE_AT_A_TIME = RLock()
MAX_EXPLAINED_ERRORS = 10


def parse_rust(
    text: str | PathLike[str],
    *,
    features: Iterable[str] | None = None,
    cfg: Mapping[str, bool] | None = None,
    path: str | PathLike[str] | None = None,
) -> RustSource:
    """Return the declarations in Rust source, in a pasted rustdoc page, or in the file at a Path.

    From a file, or from text whose `path` is given, `mod name;` and `include!` are followed within the crate.
    `features` lists the Cargo features that are on, and `cfg` settles other conditions. They are needed only
    where a layout depends on them.

    >>> rust = parse_rust("#[repr(C)] struct Span { start: *const u8, length: u64 }")
    >>> [rust.layout("Span", target).size for target in ("i686-unknown-linux-gnu", "i686-pc-windows-msvc")]
    [12, 16]
    """
    if isinstance(text, PathLike):
        try:
            path, text = text, Path(text).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{text} cannot be read: {error}") from None
    if not isinstance(text, str):
        raise InputError(f"parse_rust takes the text of a file or its Path, not {type(text).__name__}")
    return RustSource(text, features, cfg or {}, supporting_types(), Path(path) if path else None)


class RustSource:
    """What `parse_rust` returns."""

    def __init__(
        self,
        text: str,
        features: Iterable[str] | None,
        cfg: Mapping[str, bool],
        support: RustSource | None,
        file: Path | None = None,
    ) -> None:
        # tree-sitter loads here, so that the rest of the package works without it.
        from explainer.layouts.rust.index import TYPES, Index
        from explainer.layouts.rust.syntax import MAX_SOURCE_BYTES

        if len(text) > MAX_SOURCE_BYTES:
            raise InputError(
                f"the Rust source is {len(text):,} characters; the limit is {MAX_SOURCE_BYTES:,}"
            )
        try:
            self.index = index = Index(pages.declarations(text), file)
        except RecursionError:
            raise InputError("the Rust source is nested too deeply") from None
        self._features = (
            None if features is None else frozenset([features] if isinstance(features, str) else features)
        )
        self._cfg, self._support = dict(cfg), support
        self._resolvers: dict[str, Resolver] = {}
        items = [item for table in (index.types, index.values) for each in table.values() for item in each]
        if not index.functions and not any(item.node.type in (*TYPES, "const_item") for item in items):
            unread = "".join(f"; it has {each}" for each in self.unread(None)[:3])
            raise InputError(
                f"the text declares no Rust struct, union, enum, type, constant or extern function{unread}"
            )
        self.names = tuple(dict.fromkeys("::".join(item.path) for item in items if item.is_record))
        """The structs and unions that are not generic, in order."""
        self.type_names = {item.name for item in items if item.node.type in TYPES}

    def layout(self, name: str, target: str | None = None) -> Layout:
        """Return the layout of a type, which may have generic arguments, on a target or else on the host.

        A name that only one module declares needs no path.
        """
        from explainer.layouts.rust import syntax

        alias = syntax.parse(f"type Asked = {name};")
        if alias.has_error or (name.isidentifier() and name not in self.index.paths_named):
            broken = f". There is {self.unread(target)[0]}" if self.index.broken else ""
            raise InputError(f"{unknown_name('struct', name, self.names)}{broken}")
        first = name.partition("<")[0].partition("::")[0].strip()
        paths = [each for each in self.index.paths_named.get(first, ()) if each in self.index.types]
        homes = [each[:-1] for each in paths if len(each) == 1 or not self.index.types[each][0].imports]
        with ONE_AT_A_TIME:
            node = syntax.part(alias.children[0], "type")
            return self._resolver(target).layout(node, homes[0] if len(homes) == 1 else ())

    def name_groups(self, target: str) -> list[tuple[str, ...]]:
        """Return the names of each struct and union that is not generic: its own, and then its aliases."""
        from explainer.layouts.rust.index import Item

        groups: dict[tuple[str, ...], list[str]] = {}
        aliases: list[tuple[tuple[str, ...], str]] = []
        with ONE_AT_A_TIME:
            names = self._resolver(target).names
            for path, candidates in self.index.types.items():
                if candidates[0].imports and candidates[0].imports[-1] == path[-1] and len(candidates) == 1:
                    continue  # An import under its own name.
                try:
                    found = names.unaliased(names.find(path[-1:], path[:-1]))
                except InputError:
                    found = candidates[0]  # `layout` will say what is wrong with it.
                if isinstance(found, Item) and found.is_record and found.path == path:
                    groups[path] = ["::".join(path)]
                elif isinstance(found, Item) and found.is_record:
                    aliases.append((found.path, "::".join(path)))
        for record, alias in aliases:
            groups.get(record, []).append(alias)
        return [tuple(group) for group in groups.values()]

    def constants(self, target: str) -> Iterator[Constant]:
        """Yield every constant and variant that this build may have."""
        from explainer.layouts.rust.syntax import path_of

        resolver = self._resolver(target)
        for item in (
            *(item for items in self.index.values.values() for item in items),
            *self.index.associated,
        ):
            if (
                item.node.type in ("const_item", "enum_variant")
                and item.name != "_"
                and self._may_have(item, target)
            ):
                is_free = item.node.type == "const_item" and not item.owner
                kind = path_of(item.owner or item.node.child_by_field_name("type"))[-1:]
                # bindgen's `mode_A: mode`, its `mod mode { const A: Type }`, and a module of plain constants.
                is_of_type = item.owner or (kind and kind != ("Type",) and kind[0] in self.type_names)
                owner = "".join(kind if is_of_type else item.module[-1:])
                yield Constant(owner, item.name, partial(_read, item, resolver), is_free)

    def functions(self, target: str) -> list[Function]:
        """Return the `extern` functions that this build may have, and the aliases of function types."""
        from explainer.layouts.rust.signatures import functions

        with ONE_AT_A_TIME:
            return functions(self._resolver(target))

    def unread(self, target: str | None) -> list[str]:
        """Return the source that this build may have and that could not be read, each with its line."""
        return [gap.message for gap in self.gaps(target)]

    def gaps(self, target: str | None) -> list[Gap]:
        """Return the same, each with the name of its macro or module."""
        from explainer.layouts.rust.syntax import syntax_error

        broken, unread = (
            [each for each in items if self._may_have(each, target)]
            for items in (self.index.broken, self.index.unread)
        )
        errors = [syntax_error(each.node, each.origin) for each in broken[:MAX_EXPLAINED_ERRORS]]
        errors += [f"a syntax error from {each.where}" for each in broken[MAX_EXPLAINED_ERRORS:]]
        skipped = (Gap(f"{item.name} on {item.where}", (item.ignored_as,)) for item in unread)
        return [*map(Gap, dict.fromkeys(errors)), *skipped]

    def hidden_structs(self, target: str) -> dict[str, Unresolved]:
        """Return why each name that may be a struct is not in `name_groups`: it is generic, or a macro declares it."""
        from explainer.layouts.rust.index import RECORDS

        hidden = {
            name: macro.may_declare(name)
            for name, macro in self.index.from_macros.items()
            if name not in self.type_names and self._may_have(macro, target)
        }
        for item in (item for items in self.index.types.values() for item in items):
            if item.node.type in RECORDS and not item.is_record and self._may_have(item, target):
                hidden[item.name] = Unresolved(f"in Rust, {item.name} is generic")
        return hidden

    def _may_have(self, item: Item, target: str | None) -> bool:
        try:
            return self._resolver(target).build.is_present(item.attributes)
        except InputError:
            return True

    def _resolver(self, target: str | None) -> Resolver:
        from explainer.layouts.rust.attributes import Build
        from explainer.layouts.rust.resolver import Resolver

        found = find_target(target)
        if found.name not in self._resolvers:
            support = self._support._resolver(found.name) if self._support else None
            resolver = Resolver(self.index, Build(found, self._features, self._cfg), support, ONE_AT_A_TIME)
            self._resolvers.setdefault(found.name, resolver)
        return self._resolvers[found.name]

    def __repr__(self) -> str:
        return f"Rust source of {counted(len(self.names), 'struct')}: {preview(self.names, 8)}"


def _read(item: Item, resolver: Resolver) -> tuple[int, int] | None:
    from explainer.layouts.rust.constants import type_of, value_of
    from explainer.layouts.rust.syntax import part

    with resolver.question(item.name):
        if not item.owner:
            resolver.names.present(
                resolver.names.index.values[item.path]
            )  # It raises if the build decides which.
        if item.node.type == "const_item":
            written = part(item.node, "type")
            if written.type in ("reference_type", "pointer_type", "array_type", "tuple_type"):
                return None
            kind = type_of(item, resolver)
            if not isinstance(kind, Scalar) or kind.kind not in ("signed", "unsigned", "bool"):
                return None
        value, kind = value_of(item, resolver)
    # A repr(C) enum's values are written as isize, and stored as an int.
    return (
        value,
        32 if kind.name == "isize" and item.node.type == "enum_variant" and value < 2**32 else 8 * kind.size,
    )


@cache
def supporting_types() -> RustSource:
    """Return the types that the catalog's structs are made of, which a pasted page names and does not show."""
    return RustSource(
        files("explainer.layouts").joinpath("catalog", "support.rs").read_text("utf-8"), None, {}, None
    )
