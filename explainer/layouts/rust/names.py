"""From a path, as it is written in some module, to the item that it means, by Rust's rules.

A module's own items and named imports come first. Then come its globs, which bring only what is visible to it.
What is left is from outside: a primitive, the prelude or another crate. No name is sought in the modules around.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.rust import builtins
from explainer.layouts.rust.attributes import Build, Undecidable
from explainer.layouts.rust.index import Index, Item
from explainer.layouts.rust.syntax import MAX_DEPTH, PATHS, Path, children, name_of, part, path_of, text_of


class Scope(NamedTuple):
    """Where a piece of syntax stands: its module, the generic arguments, each with its own scope, and `Self`."""

    module: Path
    generics: "Mapping[str, tuple[Node, Scope]]"
    owner: Node | None = None


class Module(NamedTuple):
    """A module or an enum of this crate, in which a path goes on."""

    path: Path


class Outside(NamedTuple):
    """A path that the text does not declare."""

    path: Path


Meaning = Item | Module | Outside


class Binding(NamedTuple):
    """What a name means in a module, and within which module it can be used."""

    meaning: Meaning
    visible_in: Path
    doubt: Undecidable | None = None
    """Why this build may not have it."""


class Names:
    """Looks up paths in one index, for one build."""

    def __init__(self, index: Index, build: Build) -> None:
        self.index, self.build = index, build
        self._found: dict[tuple[Path, Path, bool], Meaning] = {}
        self._imported: dict[tuple[int, Path, bool], Meaning] = {}
        self._following: set[tuple[int, Path, bool]] = set()
        self._circles = 0

    def find(self, path: Path, module: Path, is_value: bool = False) -> Meaning:
        """Return what a path means. Raise InputError where Rust's rules, or the build, do not settle it."""
        if (path, module, is_value) not in self._found:
            self._found[path, module, is_value] = self._walk(path, module, is_value)
        return self._found[path, module, is_value]

    def present(self, candidates: list[Item]) -> Item | None:
        """Return the one of a path's declarations that this build has."""
        items = self._possible(candidates)
        return items[0][0] if items and self._check_one(items) else None

    def unaliased(self, meaning: Meaning) -> Meaning:
        """Follow aliases that only rename."""
        for _ in range(MAX_DEPTH):
            if not (isinstance(meaning, Item) and meaning.node.type == "type_item"):
                break
            if (kind := part(meaning.node, "type")).type not in PATHS:
                break
            meaning = self.find(path_of(kind), meaning.module)
        return meaning

    @cached_property
    def associated(self) -> Mapping[int, Mapping[str, list[Item]]]:
        """The constants in the `impl`s of each type, by the id of its node."""
        found: dict[int, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
        for item in self.index.associated:
            with suppress(InputError):  # Then its constants are not found, and whatever needs one is refused.
                if isinstance(owner := self.unaliased(self.find(path_of(item.owner), item.module)), Item):
                    found[owner.node.id][item.name].append(item)
        return found

    @cached_property
    def typed_constants(self) -> Mapping[int, list[Item]]:
        """The free constants that are declared with each type, by the id of its node."""
        found = defaultdict(list)
        for item in (item for items in self.index.values.values() for item in items):
            with suppress(InputError):
                if item.node.type == "const_item" and part(item.node, "type").type in PATHS:
                    kind = self.find(path_of(part(item.node, "type")), item.module)
                    found[kind.node.id if isinstance(kind, Item) else 0].append(item)
        return found

    def _walk(self, path: Path, module: Path, is_value: bool, is_import: bool = False) -> Meaning:
        if any("<" in segment for segment in path):
            raise InputError(
                f"`{'::'.join(path)}` depends on a trait or a generic impl; write what it stands for"
            )
        meaning: Meaning = Module(module)
        for position, name in enumerate(path):
            if isinstance(meaning, Item) and meaning.node.type == "enum_item":
                meaning = Module(meaning.path)
            if not isinstance(meaning, Module):
                return (
                    Outside((*meaning.path, *path[position:]))
                    if isinstance(meaning, Outside)
                    else Outside(path)
                )
            if name in ("crate", "", "self", "super"):
                meaning = Module(
                    meaning.path[:-1] if name == "super" else meaning.path if name == "self" else ()
                )
                if name == "" and path[1] in builtins.LIBRARIES:
                    return Outside(path[1:])
                continue
            is_last = position == len(path) - 1
            binding = self._member(meaning.path, name, is_value and is_last, {}, position > 0)
            if not binding and is_import and position == 0 and not is_last and name not in builtins.LIBRARIES:
                binding = self._member((), name, False, {}, False)  # Rust 2015 imports from the root.
            if binding and binding.doubt and position == 0 and builtins.is_known(name):
                raise binding.doubt
            meaning = binding.meaning if binding else Outside(path[: position + 1])
        return meaning

    def _member(
        self, module: Path, name: str, is_value: bool, seen: dict[Path, None], is_qualified: bool
    ) -> Binding | None:
        """`seen` has the modules that are being searched or were searched in vain, since globs may go in a circle."""
        if module in seen or not (
            is_qualified or name in self.index.paths_named or name in self.index.from_macros
        ):
            return None
        own = []
        for item, doubt in self._possible(
            (self.index.values if is_value else self.index.types).get((*module, name), [])
        ):
            if (meaning := self._meaning(item, is_value)) is not None:
                own.append((item, Binding(meaning, item.visible_in, doubt)))
        own = [pair for pair in own if pair[0].imports is None] or own
        if len({binding.meaning for _, binding in own}) > 1:
            self._check_one([(item, binding.doubt) for item, binding in own])
        if own and not own[0][1].doubt:
            return own[0][1]
        seen[module] = None
        brought = list(self._through_globs(module, name, is_value, seen, is_qualified))
        if own or brought:
            del seen[module]
        macro = self.index.from_macros.get(name)
        is_shadowed = macro and (macro.module == module or macro.node.type == "macro_definition")
        if macro and is_shadowed and not own and (brought or builtins.is_known(name)):
            raise macro.may_declare(name)
        found = [binding for _, binding in own[:1]] + brought
        local = [each for each in found if not isinstance(each.meaning, Outside)]
        # rustc lets another crate's item stand, if its glob comes first.
        if found and found[0] not in local and not any(each.doubt for each in found):
            local = []
        if local and len({each.meaning for each in found}) > 1:
            doubt = next((each.doubt for each in found if each.doubt), None)
            choices = " or ".join(dict.fromkeys("::".join(each.meaning.path) for each in found))
            raise doubt or InputError(f"{name} may be {choices}; write the whole path")
        found = [each for each in found if isinstance(each.meaning, Outside)]
        return min(local or found, key=lambda each: (bool(each.doubt), len(each.visible_in)), default=None)

    def _through_globs(
        self, module: Path, name: str, is_value: bool, seen: dict[Path, None], is_qualified: bool
    ) -> Iterator[Binding]:
        for glob, doubt in self._possible(self.index.globs.get(module, [])):
            source, binding = self._meaning(glob, False), None
            if isinstance(source, Outside):
                if builtins.may_export(source.path, name):
                    binding = Binding(Outside((*source.path, name)), ())
            elif source is not None:
                binding = self._member(source.path, name, is_value, seen, is_qualified)
            if binding and module[: len(binding.visible_in)] == binding.visible_in:
                yield Binding(
                    binding.meaning, max(binding.visible_in, glob.visible_in, key=len), doubt or binding.doubt
                )

    def _meaning(self, item: Item, is_value: bool) -> Meaning | None:
        """Return None for an import that is being followed, or that brings a name of the other kind only."""
        if item.imports is None:
            return Module(item.path) if item.node.type == "mod_item" else item
        key = item.node.id, item.imports, is_value
        if key in self._following:
            self._circles += 1
            return None
        if key in self._imported:
            return self._imported[key]
        self._following.add(key)
        circles = self._circles
        try:
            meaning = self._walk(item.imports, item.module, is_value, is_import=True)
            is_other_kind = (
                isinstance(meaning, Outside)
                and item.name != "*"
                and item.imports[-1] in self.index.paths_named
            )
            if is_other_kind and not isinstance(
                self._walk(item.imports, item.module, not is_value, True), Outside
            ):
                return None
        finally:
            self._following.remove(key)
        if circles == self._circles or not self._following or not isinstance(meaning, Outside):
            self._imported[key] = meaning
        return meaning

    def _possible(self, candidates: list[Item]) -> list[tuple[Item, Undecidable | None]]:
        """Return those that this build may have. A feature can decide whether a thing exists, and not what it is."""
        found: list[tuple[Item, Undecidable | None]] = []
        for item in candidates:
            try:
                found += [(item, None)] * self.build.is_present(item.attributes)
            except Undecidable as doubt:
                found.append((item, doubt))
        return found

    def _check_one(self, items: list[tuple[Item, Undecidable | None]]) -> bool:
        if len(items) > 1 and (doubt := next((doubt for _, doubt in items if doubt), None)):
            raise doubt
        if len({text_of(item.node) for item, _ in items}) > 1:
            raise InputError(
                f"{items[0][0].name} is declared twice, on {items[0][0].where} and {items[1][0].where}"
            )
        return True


def generic_arguments(node: Node) -> list[Node]:
    """Return the types and constants in a type's angle brackets."""
    return [each for each in children(node.child_by_field_name("type_arguments")) if each.type != "lifetime"]


def bind(item: Item, arguments: list[Node], scope: Scope) -> Scope:
    """Return the scope inside an item, given its generic arguments. A constant's type is under its name and ":"."""
    declared = children(item.node.child_by_field_name("type_parameters"))
    parameters = [node for node in declared if node.type in ("type_parameter", "const_parameter")]
    generics: dict[str, tuple[Node, Scope]] = {}
    for position, parameter in enumerate(parameters):
        default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("value")
        if position < len(arguments):
            generics[name_of(parameter)] = arguments[position], scope
        elif default:
            generics[name_of(parameter)] = default, Scope(item.module, dict(generics))
        else:
            raise InputError(f"{item.name} is generic; give its {name_of(parameter)}, as in {item.name}<u32>")
        if parameter.type == "const_parameter":
            generics[f"{name_of(parameter)}:"] = part(parameter, "type"), Scope(item.module, {})
    return Scope(item.module, generics)
