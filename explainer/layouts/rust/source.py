"""`parse_rust`, and the source that it returns. It has one resolver for each target that is asked about."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from importlib.resources import files
from os import PathLike
from pathlib import Path

from explainer.base.report import InputError, unknown_name
from explainer.base.tables import counted, preview
from explainer.layouts.layout import Layout
from explainer.layouts.rust import pages, signatures, syntax
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.constants import read_integer
from explainer.layouts.rust.index import RECORDS, TYPES, CrateIndex, Item
from explainer.layouts.rust.resolver import TypeResolver
from explainer.layouts.sources import BindingConstant, Function, Gap, LayoutSource, NameGroup, Unresolved
from explainer.layouts.targets import find_target

MAX_EXPLAINED_ERRORS = 10


def parse_rust(
    text: str | PathLike[str],
    *,
    features: Iterable[str] | None = None,
    cfg: Mapping[str, bool] | None = None,
    path: str | PathLike[str] | None = None,
) -> "RustSource":
    """Return the declarations in Rust source, in a pasted rustdoc page, or in the file at a Path.

    From a file, or from text whose `path` is given, `mod name;` and `include!` are followed within the crate.
    `features` lists the Cargo features that are on, and `cfg` decides other conditions. They are needed only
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
    if len(text) > syntax.MAX_SOURCE_BYTES:
        limit = syntax.MAX_SOURCE_BYTES
        raise InputError(f"the Rust source is {len(text):,} characters; the limit is {limit:,}")
    try:
        index = CrateIndex(pages.declarations(text), Path(path) if path else None)
    except RecursionError:
        raise InputError("the Rust source is nested too deeply") from None
    if features is not None:
        features = frozenset([features] if isinstance(features, str) else features)
    source = RustSource(index, features, dict(cfg or {}))
    declared = {item.node.type for item in (*index.all_types(), *index.all_values())}
    if not index.functions and declared.isdisjoint((*TYPES, "const_item")):
        shown = 1 if index.with_syntax_errors else 3  # Later syntax errors often follow from the first.
        unread = "".join(f"; it has {gap.subject}" for gap in source.unread()[:shown])
        raise InputError(f"the text declares no Rust type, constant or extern function{unread}")
    return source


class RustSource(LayoutSource):
    """Rust declarations, as `parse_rust` returns them."""

    language = "Rust"

    def __init__(self, index: CrateIndex, features: frozenset[str] | None, cfg: Mapping[str, bool]) -> None:
        self.index, self._features, self._cfg = index, features, cfg
        self._resolvers: dict[str, TypeResolver] = {}
        self._type_names = {item.name for item in index.all_types() if item.node.type in TYPES}
        records = ["::".join(item.path) for item in index.all_types() if item.is_record]
        self.names = tuple(dict.fromkeys(records))
        """The structs and unions that are not generic, in order."""

    def layout(self, name: str, target: str | None = None) -> Layout:
        """Return the layout of a type, which may have generic arguments, on a target or else on the host.

        A name that only one module declares needs no path.
        """
        alias = syntax.parse(f"type Asked = {name};")
        if alias.has_error or (name.isidentifier() and name not in self.index.paths_by_name):
            errors = self.unread(target)[:1] if self.index.with_syntax_errors else []
            hint = "".join(f". There is {gap.subject}" for gap in errors)
            raise InputError(f"{unknown_name('struct', name, self.names)}{hint}")
        first_segment = name.partition("<")[0].partition("::")[0].strip()
        paths = [path for path in self.index.paths_by_name.get(first_segment, ()) if path in self.index.types]
        modules = [path[:-1] for path in paths if len(path) == 1 or not self.index.types[path][0].imports]
        node = syntax.part(alias.children[0], "type")
        return self._resolver(target).layout(node, modules[0] if len(modules) == 1 else ())

    def struct_names(self, target: str) -> list[NameGroup]:
        """Return the names of each struct and union that is not generic: its own, and then its aliases."""
        resolver = self._resolver(target)
        groups: dict[syntax.Path, list[str]] = {}
        aliases = []
        for path, (first, *others) in self.index.types.items():
            if first.imports and first.imports[-1] == first.name and not others:
                continue  # An import under its own name.
            try:
                with resolver.query(first.name):
                    found = resolver.names.find_behind_aliases(path[-1:], path[:-1])
            except InputError:
                found = first  # `layout` will say what is wrong with it.
            if isinstance(found, Item) and found.is_record and found.path == path:
                groups[path] = ["::".join(path)]
            elif isinstance(found, Item) and found.is_record:
                aliases.append((found.path, "::".join(path)))
        for record, alias in aliases:
            groups.get(record, []).append(alias)
        return [tuple(group) for group in groups.values()]

    def type_names(self, target: str) -> set[str]:
        return self._type_names

    def functions(self, target: str) -> Iterable[Function]:
        return signatures.functions(self._resolver(target))

    def binding_constants(self, target: str) -> Iterator[BindingConstant]:
        """Yield every constant and enum variant that this build may have."""
        resolver = self._resolver(target)
        for item in (*self.index.all_values(), *self.index.associated_constants):
            is_constant = item.node.type in ("const_item", "enum_variant") and item.name != "_"
            if is_constant and self._may_have(item, target):
                is_standalone = item.node.type == "const_item" and not item.owner
                read = partial(read_integer, item, resolver)
                yield BindingConstant(self._owner_name(item), item.name, read, is_standalone)

    def unread(self, target: str | None = None) -> list[Gap]:
        """Return the syntax errors, macros and files that this build may have, and that could not be read."""
        broken = [item for item in self.index.with_syntax_errors if self._may_have(item, target)]
        errors = [syntax.syntax_error(item.node, item.origin) for item in broken[:MAX_EXPLAINED_ERRORS]]
        errors += [f"a syntax error from {item.where}" for item in broken[MAX_EXPLAINED_ERRORS:]]
        gaps = [Gap(error, "not read") for error in dict.fromkeys(errors)]
        for item, description in self.index.unread:
            if self._may_have(item, target):
                gaps.append(Gap(f"{description} on {item.where}", "not read", (item.name,)))
        return gaps

    def unreadable_structs(self, target: str) -> dict[str, Unresolved]:
        """Return the names that a macro seems to declare, and the generic structs."""
        reasons = {}
        for name, macro in self.index.macro_of_name.items():
            if name not in self._type_names and self._may_have(macro, target):
                reasons[name] = macro.may_declare(name)
        for item in self.index.all_types():
            if item.node.type in RECORDS and not item.is_record and self._may_have(item, target):
                reasons[item.name] = Unresolved(f"in Rust, {item.name} is generic")
        return reasons

    def _owner_name(self, constant: Item) -> str:
        """Return a constant's type (`const mode_A: mode`), or else its module (`mod mode { const A: Type }`)."""
        type_name = "".join(syntax.path_of(constant.owner or constant.node.child_by_field_name("type"))[-1:])
        if constant.owner or (type_name != "Type" and type_name in self._type_names):
            return type_name
        return constant.module[-1] if constant.module else ""

    def _may_have(self, item: Item, target: str | None) -> bool:
        try:
            return self._resolver(target).build.is_present(item.attributes)
        except InputError:
            return True

    def _resolver(self, triple: str | None) -> TypeResolver:
        target = find_target(triple)
        if target.name not in self._resolvers:
            build = Build(target, self._features, self._cfg)
            resolver = TypeResolver(self.index, build, _catalog_types(target.name))
            self._resolvers.setdefault(target.name, resolver)  # Another thread may have been first.
        return self._resolvers[target.name]

    def __repr__(self) -> str:
        return f"Rust source of {counted(len(self.names), 'struct')}: {preview(self.names, 8)}"


@cache
def _catalog_types(target: str) -> TypeResolver:
    """Return the types that the catalog's structs are made of, which a pasted page names but does not show."""
    index = CrateIndex(files("explainer.layouts").joinpath("catalog", "support.rs").read_text("utf-8"))
    return TypeResolver(index, Build(find_target(target), None, {}), None)
