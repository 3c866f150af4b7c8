"""From a type as it is written to its size and alignment, on one target."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.layout import Layout
from explainer.layouts.nesting import Nesting
from explainer.layouts.parts import Array, Scalar, Struct, Type, Unspecified, innermost
from explainer.layouts.rust import builtins, declarations, signatures
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.constants import evaluate, value_of
from explainer.layouts.rust.index import TYPES, Index, Item
from explainer.layouts.rust.names import Names, Outside, Scope, bind, generic_arguments
from explainer.layouts.rust.pointees import is_unsized
from explainer.layouts.rust.syntax import (
    MAX_DEPTH,
    PATHS,
    Path,
    children,
    part,
    path_of,
    syntax_error,
    text_of,
)
from explainer.layouts.sources import Unresolved, causes_of

# Generic types can double their work at each level.
MAX_STEPS = 200_000


class Resolver:
    """The types of one source for one build, each worked out when first asked for."""

    def __init__(self, index: Index, build: Build, support: "Resolver | None", lock: Any) -> None:
        self.names, self.build, self.target = Names(index, build), build, build.target
        self.values: dict[int, tuple[int, Scalar]] = {}
        """The constants that have been worked out."""
        self.enums: dict[int, tuple[dict[str, int], Scalar]] = {}
        self._support, self._lock = support, lock
        self._known: dict[int, tuple[Type, set[str]]] = {}
        self._open: list[int] = []
        self._nesting = Nesting(_held_structs)
        self._depth = self._steps = 0
        self._borrowed: set[str] = set()

    @contextmanager
    def question(self, what: str) -> Iterator[None]:
        """Start the count of steps afresh."""
        try:
            with self._lock:
                self._steps, self._borrowed = 0, set()
                yield
        except RecursionError:
            raise InputError(f"{what} is nested too deeply") from None

    def layout(self, node: Node, module: Path) -> Layout:
        """Return the layout of a type written in a module."""
        with self.question(text_of(node)):
            kind = self.resolve(node, Scope(module, {}))
        if not isinstance(kind, Layout):
            kind = declarations.newtype(text_of(node), kind, self.target)
        borrowed = ", ".join(sorted(self._borrowed))
        return replace(kind, notes=(f"Taken from the catalog: {borrowed}.",)) if borrowed else kind

    def resolve(self, node: Node, scope: Scope) -> Type:
        """Return the type that a piece of syntax stands for."""
        with self.deeper():
            match node.type:
                case "array_type" if length := node.child_by_field_name("length"):
                    count = evaluate(length, scope, self, Scalar("usize", self.target.pointer, 1, "unsigned"))
                    array = Array(self.resolve(part(node, "element"), scope), count)
                    if array.size >= 1 << (8 * self.target.pointer - 1):
                        raise InputError(f"an array of {count:,} elements cannot exist on {self.target.name}")
                    return array
                case "pointer_type" | "reference_type":
                    return self._pointer_to(
                        part(node, "type"), scope, text_of(node), node.type == "reference_type"
                    )
                case "function_type":
                    follow = signatures.later(signatures.signature, node, scope, self)
                    return builtins.pointer("fn", self.target, True, follow)
                case "unit_type":
                    return builtins.MARKER
                case "tuple_type" if "," not in (token.type for token in node.children):
                    return self.resolve(children(node)[0], scope)
                case "tuple_type":
                    raise Unspecified(f"Rust leaves the layout of the tuple {text_of(node)} unspecified")
                case "generic_type":
                    return self.find_type(path_of(part(node, "type")), generic_arguments(node), scope)
                case kind if kind in PATHS:
                    return self.find_type(path_of(node), [], scope)
        raise InputError(
            f"`{text_of(node)[:60]}` has no size that can be worked out here; write the type it stands for"
        )

    def find_type(self, path: Path, arguments: list[Node], scope: Scope) -> Type:
        """Return the type at a path: a generic parameter, an item, a built-in, or one of the catalog's."""
        if len(path) == 1 and path[0] in scope.generics:
            return self.resolve(*scope.generics[path[0]])
        if path == ("Self",) and scope.owner:
            return self.resolve(scope.owner, Scope(scope.module, {}))
        found = self.names.find(path, scope.module) if path[0] not in scope.generics else Outside(path)
        if isinstance(found, Item):
            return self._item(found, arguments, scope)
        name = found.path[-1] if found.path else "crate"
        is_outside = isinstance(found, Outside)
        if is_outside and (
            known := self._built_in(builtins.library_name(found.path) or "", arguments, scope)
        ):
            return known
        is_local = name in self.names.index.paths_named and len(found.path) == 1
        if is_outside and self._support and not is_local and (name,) in self._support.names.index.types:
            self._borrowed.add(name)
            return self._support.find_type((name,), [], Scope((), {}))
        raise self._unknown(found.path or path, scope.module)

    def _unknown(self, path: Path, module: Path) -> InputError:
        index, name, written = self.names.index, path[-1], "::".join(path)
        elsewhere = [
            each
            for each in index.paths_named.get(name, ())
            if any(not i.imports for i in index.types.get(each, ()))
        ]
        if (
            len(path) == 1
            and (*module, name) in elsewhere
            and index.types[*module, name][0].node.type in TYPES
        ):
            return Unresolved(f"{name} is declared, but its cfg leaves it out on {self.target.name}", (name,))
        if len(path) == 1 and elsewhere:
            choices = " or ".join(map("::".join, elsewhere[:4]))
            return Unresolved(
                f"{name} is not in scope; it may be {choices}, so write the whole path", (name,)
            )
        if macro := index.from_macros.get(name):
            return macro.may_declare(name)
        example = f"pub type {name} = …;"
        for outer in reversed([each for each in path[:-1] if each not in ("", "crate", "self", "super")]):
            example = f"pub mod {outer} {{ {example} }}"
        near = builtins.suggestion(name, (each[-1] for each in index.types)) if len(path) == 1 else ""
        broken = "".join(f". There is {syntax_error(each.node, each.origin)}" for each in index.broken[:1])
        return Unresolved(
            f"the type {written} is not declared, and its size is never guessed{near or '.'} Add its declaration to "
            f"the text, as in `{example.removeprefix('pub ')}`{broken}",
            (written, *path[:-1]),
        )

    @contextmanager
    def deeper(self) -> Iterator[None]:
        """Count one level of nesting, and one step."""
        self._steps += 1
        if self._depth >= 2 * MAX_DEPTH or self._steps > MAX_STEPS:
            raise InputError(
                f"it is nested too deeply; the limits are {2 * MAX_DEPTH} levels and {MAX_STEPS:,} steps"
            )
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def inside(self, item: Item) -> Iterator[None]:
        """Note that an item is being worked out, so that a circle is seen."""
        # A generic type may hold itself with other arguments, as in Wrap<Wrap<u8>>, but not without end.
        if self._open.count(item.node.id) > (8 if item.node.child_by_field_name("type_parameters") else 0):
            raise InputError(f"{item.name} contains itself, so it has no size. Put it behind a pointer")
        if item.node.has_error:
            raise Unresolved(f"{item.name} has {syntax_error(item.node, item.origin)}", (item.name,))
        self._open.append(item.node.id)
        try:
            yield
        except Unspecified:
            raise
        except InputError as error:
            raise Unresolved(str(error), (*causes_of(error), item.name)) from None
        finally:
            self._open.pop()

    def _item(self, item: Item, arguments: list[Node], scope: Scope) -> Type:
        if arguments or item.node.id not in self._known:
            outer, self._borrowed = self._borrowed, set()
            try:
                with self.inside(item):
                    kind = declarations.resolve(item, bind(item, arguments, scope), self)
                    if isinstance(kind, Struct):
                        self._nesting.check(kind)
            finally:
                borrowed, self._borrowed = self._borrowed, outer | self._borrowed
            if arguments:
                return kind
            # Its constants are of its own type, so it must be known before they are read.
            self._known[item.node.id] = kind, borrowed
            self._known[item.node.id] = self._with_constants(item, kind), borrowed
        self._borrowed |= self._known[item.node.id][1]
        return self._known[item.node.id][0]

    def _with_constants(self, item: Item, kind: Type) -> Type:
        """Give an integer the names that are declared for its values, as bindgen and ash write enums."""
        if not isinstance(kind, Scalar) or kind.kind not in ("signed", "unsigned"):
            return kind
        constants, steps = dict(kind.constants), self._steps
        own = [each for items in self.names.associated[item.node.id].values() for each in items]
        own = [each for each in own if text_of(each.node.child_by_field_name("type")) in ("Self", item.name)]
        for constant in (*own, *self.names.typed_constants[item.node.id]):
            with suppress(InputError):  # A name is a convenience, and no part of the layout.
                self._steps = 0
                if self.build.is_present(constant.attributes):
                    constants.setdefault(constant.name, value_of(constant, self)[0])
        self._steps = steps
        return replace(kind, constants=constants)

    def _built_in(self, name: str, arguments: list[Node], scope: Scope) -> Type | None:
        if name in builtins.MARKERS:
            return builtins.MARKER
        kept = [each for each in arguments if not self._is_unit(each, scope)] if name == "Result" else []
        if len(kept) == 1 and len(arguments) == 2:
            with suppress(Unspecified):  # Rust lays it out as it does an Option.
                return self._built_in("Option", kept, scope)
        if name in builtins.UNSPECIFIED:
            raise Unspecified(f"Rust leaves the layout of {name} unspecified; pass a pointer and a length")
        if name in ("c_void", *builtins.UNSIZED):
            raise InputError(f"{name} has no size of its own; it is used behind a pointer")
        if arguments and name in builtins.POINTERS:
            return self._pointer_to(arguments[0], scope, name, name != "AtomicPtr")
        if not arguments or name not in (*builtins.WRAPPERS, "Option"):
            return builtins.scalar(name, self.target)
        inner = self.resolve(arguments[0], scope)
        if name == "Option" and not getattr(inner, "is_never_zero", False):
            raise Unspecified(
                f"Rust leaves the layout of Option<{text_of(arguments[0])}> unspecified. It is fixed only "
                "for what can never be zero: functions, references, NonNull, Box and NonZero"
            )
        if isinstance(inner, Scalar) and name in ("Option", "NonZero", *builtins.OPEN_WRAPPERS):
            return replace(inner, is_never_zero=name == "NonZero")
        return inner

    def _is_unit(self, node: Node, scope: Scope) -> bool:
        """Return whether a type has no fields, no size and no alignment."""
        if text_of(node) in scope.generics:
            return self._is_unit(*scope.generics[text_of(node)])
        if node.type not in (*PATHS, "generic_type"):
            return node.type in ("unit_type", "never_type")
        path = path_of(node.child_by_field_name("type") or node)
        found = self.names.unaliased(self.names.find(path, scope.module))
        if not isinstance(found, Item):
            return builtins.library_name(found.path) in (*builtins.MARKERS, "Infallible")
        if found.node.type == "type_item":
            return part(found.node, "type").type == "unit_type"
        is_plain = not re.search("align|non_exhaustive", " ".join(map(text_of, found.attributes)))
        return is_plain and not children(found.node.child_by_field_name("body"))

    def _pointer_to(self, pointee: Node, scope: Scope, name: str, is_never_zero: bool) -> Scalar:
        if is_unsized(pointee, scope, self):
            raise Unspecified(
                f"a pointer to {text_of(pointee)} is two words, in an order that Rust leaves unspecified"
            )
        follow = signatures.later(signatures.pointee, pointee, scope, self)
        return builtins.pointer(name, self.target, is_never_zero, follow)


def _held_structs(struct: Struct) -> list[Struct]:
    elements = (innermost(member.type)[0] for member in struct.fields)
    return [element for element in elements if isinstance(element, Struct)]
