"""Resolve a path, as it is written in some module, to the item that it means, by Rust's rules.

A module's own items and named imports come first. Then come its glob imports (`use x::*`), which import only what is
visible to it. Any other name is external: a primitive, the prelude or another crate. Outer modules are not searched.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.layouts.rust import builtins, syntax
from explainer.layouts.rust.attributes import Build, UndecidedCfg
from explainer.layouts.rust.index import CrateIndex, Item
from explainer.layouts.rust.syntax import PATHS, Node, Path, children, name_of, part, path_of, text_of


class TypeScope(NamedTuple):
    """Where a type is written: its module, the generic arguments (each with its own scope), and what `Self` is."""

    module: Path
    generics: "Mapping[str, tuple[Node, TypeScope]]" = MappingProxyType({})
    self_type: Node | None = None


class LocalModule(NamedTuple):
    """A module or an enum of this crate, in which the rest of a path is looked up."""

    path: Path


class External(NamedTuple):
    """A path that the source does not declare."""

    path: Path


Meaning = Item | LocalModule | External
ImportKey = tuple[int, Path, bool]


class NameBinding(NamedTuple):
    """What a name means in a module, and the module within which it can be used."""

    meaning: Meaning
    visible_in: Path
    undecided: UndecidedCfg | None = None
    """Why this build may not have it."""


class NameResolver:
    """Looks up paths in one crate, for one build. Types and values have separate names, which `is_value` selects."""

    def __init__(self, index: CrateIndex, build: Build) -> None:
        self.index, self.build = index, build
        self._paths: dict[tuple[Path, Path, bool], Meaning] = {}
        self._imports: dict[ImportKey, Meaning | None] = {}
        self._provisional_imports: dict[ImportKey, Meaning | None] = {}
        self._imports_in_progress: set[ImportKey] = set()

    def find(self, path: Path, module: Path, is_value: bool = False) -> Meaning:
        """Return what a path means. Raise InputError if Rust's rules, or the build, do not decide it."""
        if (path, module, is_value) not in self._paths:
            self._paths[path, module, is_value] = self._walk(path, module, is_value)
        return self._paths[path, module, is_value]

    def find_behind_aliases(self, path: Path, module: Path) -> Meaning:
        """Return what a type's path means, after following any aliases that only rename."""
        meaning = self.find(path, module)
        for _ in range(syntax.MAX_DEPTH):
            if not (isinstance(meaning, Item) and meaning.node.type == "type_item"):
                break
            if (aliased := part(meaning.node, "type")).type not in PATHS:
                break
            meaning = self.find(path_of(aliased), meaning.module)
        return meaning

    def select(self, candidates: list[Item]) -> Item | None:
        """Return the one declaration, among those of a path, that this build has."""
        possible = list(self._possible(candidates))
        _require_one(possible)
        return possible[0][0] if possible else None

    @cached_property
    def associated_constants(self) -> Mapping[int, Mapping[str, list[Item]]]:
        """The constants in the `impl` blocks of each type, by the id of the type's node and then by name."""
        found: dict[int, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
        for item in self.index.associated_constants:
            with suppress(InputError):  # Then anything that needs this constant is rejected.
                if isinstance(owner := self.find_behind_aliases(path_of(item.owner), item.module), Item):
                    found[owner.node.id][item.name].append(item)
        return found

    @cached_property
    def constants_by_type(self) -> Mapping[int, list[Item]]:
        """The other constants, by the id of the node that declares their type."""
        found = defaultdict(list)
        for item in self.index.all_values():
            with suppress(InputError):
                if item.node.type == "const_item" and part(item.node, "type").type in PATHS:
                    declared = self.find(path_of(part(item.node, "type")), item.module)
                    found[declared.node.id if isinstance(declared, Item) else 0].append(item)
        return found

    def _walk(self, path: Path, module: Path, is_value: bool, is_import: bool = False) -> Meaning:
        """Look up a path, one segment at a time."""
        if any("<" in segment for segment in path):
            raise InputError(
                f"`{'::'.join(path)}` depends on a trait or a generic impl; write what it stands for"
            )
        meaning: Meaning = LocalModule(module)
        for position, name in enumerate(path):
            if isinstance(meaning, External):
                return External((*meaning.path, *path[position:]))
            if isinstance(meaning, Item) and meaning.node.type != "enum_item":
                return External(path)
            if name == "" and path[1] in builtins.LIBRARIES:
                return External(path[1:])
            if name in ("crate", "", "self", "super"):
                meaning = LocalModule({"self": meaning.path, "super": meaning.path[:-1]}.get(name, ()))
                continue
            is_last, binding = position == len(path) - 1, None
            is_declared = name in self.index.paths_by_name or name in self.index.macro_of_name
            if position > 0 or is_declared:
                binding = self._look_up(meaning.path, name, is_value and is_last, {})
            may_be_in_root = is_import and position == 0 and not is_last and name not in builtins.LIBRARIES
            if not binding and is_declared and may_be_in_root:
                binding = self._look_up((), name, False, {})  # Rust 2015 imports from the crate's root.
            if binding and binding.undecided and position == 0 and builtins.is_known(name):
                raise binding.undecided
            meaning = binding.meaning if binding else External(path[: position + 1])
        return meaning

    def _look_up(
        self, module: Path, name: str, is_value: bool, searched: dict[Path, NameBinding | None]
    ) -> NameBinding | None:
        """Return what a name means in one module.

        Glob imports can lead to a module by many routes, and in a circle. So `searched` keeps the result for each
        module, which is None while that module is still being searched.
        """
        if module in searched:
            return searched[module]
        own = self._declared_in(module, name, is_value)
        if own and not own.undecided:
            return own
        searched[module] = None
        imported = list(self._from_globs(module, name, is_value, searched))
        macro = self.index.macro_of_name.get(name)
        macro_may_shadow = macro and (macro.module == module or macro.node.type == "macro_definition")
        if macro and macro_may_shadow and not own and (imported or builtins.is_known(name)):
            raise macro.may_declare(name)
        searched[module] = _choose(name, [own, *imported] if own else imported)
        return searched[module]

    def _declared_in(self, module: Path, name: str, is_value: bool) -> NameBinding | None:
        """Return a module's own item of some name or, if it has none, its import of that name."""
        table = self.index.values if is_value else self.index.types
        found = []
        for item, undecided in self._possible(table.get((*module, name), [])):
            if (meaning := self._meaning(item, is_value)) is not None:
                found.append((item, NameBinding(meaning, item.visible_in, undecided)))
        found = [(item, binding) for item, binding in found if item.imports is None] or found
        if len({binding.meaning for _, binding in found}) > 1:
            _require_one([(item, binding.undecided) for item, binding in found])
        return found[0][1] if found else None

    def _from_globs(
        self, module: Path, name: str, is_value: bool, searched: dict[Path, NameBinding | None]
    ) -> Iterator[NameBinding]:
        for glob, undecided in self._possible(self.index.globs.get(module, [])):
            source, binding = self._meaning(glob, is_value=False), None
            if isinstance(source, External):
                if builtins.may_export(source.path, name):
                    binding = NameBinding(External((*source.path, name)), ())
            elif source is not None:
                binding = self._look_up(source.path, name, is_value, searched)
            if binding and module[: len(binding.visible_in)] == binding.visible_in:
                narrowest = max(binding.visible_in, glob.visible_in, key=len)
                yield NameBinding(binding.meaning, narrowest, undecided or binding.undecided)

    def _meaning(self, item: Item, is_value: bool) -> Meaning | None:
        """Return what an item stands for. That is None for an import that is in progress, or of the other namespace.

        Resolving one import can need all the others, and so itself. An import that was not found may depend on one
        in progress, so that result is provisional: it is reused only until some import gets its final result.
        """
        if item.imports is None:
            return LocalModule(item.path) if item.node.type == "mod_item" else item
        key = item.node.id, item.imports, is_value
        if key in self._imports:
            return self._imports[key]
        if key in self._provisional_imports or key in self._imports_in_progress:
            return self._provisional_imports.get(key)
        self._imports_in_progress.add(key)
        try:
            meaning: Meaning | None = self._walk(item.imports, item.module, is_value, is_import=True)
            is_found = not isinstance(meaning, External)
            if not is_found and item.name != "*" and item.imports[-1] in self.index.paths_by_name:
                in_other_namespace = self._walk(item.imports, item.module, not is_value, is_import=True)
                meaning = meaning if isinstance(in_other_namespace, External) else None
        except InputError:
            self._provisional_imports.clear()
            raise
        finally:
            self._imports_in_progress.remove(key)
        if is_found or not self._imports_in_progress:
            self._imports[key] = meaning
            self._provisional_imports.clear()
        else:
            self._provisional_imports[key] = meaning
        return meaning

    def _possible(self, candidates: list[Item]) -> Iterator[tuple[Item, UndecidedCfg | None]]:
        """Yield the items that this build may have, each with the reason why that is undecided, if it is."""
        for item in candidates:
            try:
                if self.build.is_present(item.attributes):
                    yield item, None
            except UndecidedCfg as undecided:
                yield item, undecided


def _require_one(items: list[tuple[Item, UndecidedCfg | None]]) -> None:
    """Raise if a name has several declarations. An unknown feature may decide whether it exists, but not what it is."""
    if len(items) > 1 and (undecided := next((error for _, error in items if error), None)):
        raise undecided
    if len({text_of(item.node) for item, _ in items}) > 1:
        (first, _), (second, _) = items[:2]
        raise InputError(f"{first.name} is declared twice, on {first.where} and {second.where}")


def _choose(name: str, bindings: list[NameBinding]) -> NameBinding | None:
    """Return the most certain and most visible binding of a name. Raise InputError if the name is ambiguous."""
    undecided = next((binding.undecided for binding in bindings if binding.undecided), None)
    external = [binding for binding in bindings if isinstance(binding.meaning, External)]
    local = [binding for binding in bindings if not isinstance(binding.meaning, External)]
    if external and external[0] is bindings[0] and not undecided:
        local = []  # rustc prefers another crate's item, if its glob import comes first.
    if local and len({binding.meaning for binding in bindings}) > 1:
        choices = " or ".join(dict.fromkeys("::".join(binding.meaning.path) for binding in bindings))
        raise undecided or InputError(f"{name} may be {choices}; write the whole path")
    usable = local or external
    return min(usable, key=lambda binding: (bool(binding.undecided), len(binding.visible_in)), default=None)


def generic_arguments(node: Node) -> list[Node]:
    """Return the types and constants in a type's angle brackets."""
    arguments = children(node.child_by_field_name("type_arguments"))
    return [argument for argument in arguments if argument.type != "lifetime"]


def scope_inside(item: Item, arguments: list[Node], scope: TypeScope) -> TypeScope:
    """Return the scope inside an item, given its generic arguments. The type of a constant N is under "N:"."""
    declared = children(item.node.child_by_field_name("type_parameters"))
    parameters = [node for node in declared if node.type in ("type_parameter", "const_parameter")]
    generics: dict[str, tuple[Node, TypeScope]] = {}
    for position, parameter in enumerate(parameters):
        name = name_of(parameter)
        default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("value")
        if position < len(arguments):
            generics[name] = arguments[position], scope
        elif default:
            generics[name] = default, TypeScope(item.module, dict(generics))
        else:
            raise InputError(f"{item.name} is generic; give its {name}, as in {item.name}<u32>")
        if parameter.type == "const_parameter":
            generics[f"{name}:"] = part(parameter, "type"), TypeScope(item.module)
    return TypeScope(item.module, generics)
