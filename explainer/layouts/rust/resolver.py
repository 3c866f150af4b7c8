"""Resolve a Rust type, as it is written, to its size and alignment on one target."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain
from threading import RLock

from explainer.base.report import InputError
from explainer.layouts.layout import Layout
from explainer.layouts.parts import FUNCTION_POINTER, Array, Scalar, Struct, Type, innermost
from explainer.layouts.rust import builtins, constants, declarations, signatures, syntax
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.index import TYPES, CrateIndex, Item
from explainer.layouts.rust.names import External, NameResolver, TypeScope, generic_arguments, scope_inside
from explainer.layouts.rust.syntax import PATHS, Node, Path, children, part, path_of, text_of
from explainer.layouts.sources import NestingLimit, Unresolved, UnspecifiedLayout, causes_of

# Generic types can double their work at each level.
MAX_STEPS = 200_000
MAX_STEP_DEPTH = 2 * syntax.MAX_DEPTH
# A generic type may hold itself with other arguments, as in Wrap<Wrap<u8>>, but not without end.
MAX_GENERIC_RECURSION = 8
# A resolver keeps the state of its current query, and all sources share the catalog's resolver.
QUERY_LOCK = RLock()


class TypeResolver:
    """The types of one source for one build, each resolved on demand. Undeclared types are sought in `catalog`."""

    def __init__(self, index: CrateIndex, build: Build, catalog: "TypeResolver | None") -> None:
        self.names, self.build, self.target = NameResolver(index, build), build, build.target
        self.values: dict[int, tuple[int, Scalar]] = {}
        """The value and type of each constant that has been evaluated, by the id of its node."""
        self.enums: dict[int, tuple[dict[str, int], Scalar]] = {}
        self._index, self._catalog = index, catalog
        self._resolved: dict[int, tuple[Type, set[str]]] = {}
        """The type of each item that has been resolved, and the catalog's types that it uses."""
        self._in_progress: list[int] = []
        self._nesting = NestingLimit(_structs_inside)
        self._depth = self._steps = 0
        self._from_catalog: set[str] = set()

    @contextmanager
    def query(self, subject: str) -> Iterator[None]:
        """Start a piece of work that has its own limit of steps. Only one runs at a time."""
        try:
            with QUERY_LOCK:
                self._steps, self._from_catalog = 0, set()
                yield
        except RecursionError:
            raise InputError(f"{subject} is nested too deeply") from None

    def layout(self, node: Node, module: Path) -> Layout:
        """Return the layout of a type written in a module."""
        with self.query(text_of(node)):
            type_ = self.resolve(node, TypeScope(module))
            from_catalog = ", ".join(sorted(self._from_catalog))
        layout = declarations.as_layout(text_of(node), type_, self.target)
        notes = (f"Taken from the catalog: {from_catalog}.",)
        return replace(layout, notes=notes) if from_catalog else layout

    def resolve(self, node: Node, scope: TypeScope) -> Type:
        """Return the type that a piece of syntax stands for."""
        with self.step():
            match node.type:
                case "array_type" if length := node.child_by_field_name("length"):
                    count = constants.evaluate(length, scope, self, constants.primitive("usize", self))
                    array = Array(self.resolve(part(node, "element"), scope), count)
                    if array.size >= 1 << (8 * self.target.pointer - 1):
                        raise InputError(f"an array of {count:,} elements cannot exist on {self.target.name}")
                    return array
                case "pointer_type" | "reference_type":
                    is_reference = node.type == "reference_type"
                    return self._pointer_to(part(node, "type"), scope, text_of(node), is_reference)
                case "function_type":
                    follow = signatures.lazily(signatures.signature, node, scope, self)
                    return builtins.pointer(FUNCTION_POINTER, self.target, True, follow)
                case "unit_type":
                    return builtins.UNIT
                case "tuple_type" if "," not in (token.type for token in node.children):
                    return self.resolve(children(node)[0], scope)
                case "tuple_type":
                    raise UnspecifiedLayout(f"the layout of the tuple {text_of(node)} is unspecified")
                case "generic_type":
                    return self.find_type(path_of(part(node, "type")), generic_arguments(node), scope)
                case node_type if node_type in PATHS:
                    return self.find_type(path_of(node), [], scope)
        raise InputError(
            f"the size of `{text_of(node)[:60]}` is not known here; write the type it stands for"
        )

    def find_type(self, path: Path, arguments: list[Node], scope: TypeScope) -> Type:
        """Return the type at a path: a generic parameter, an item, a built-in, or one of the catalog's."""
        if len(path) == 1 and path[0] in scope.generics:
            return self.resolve(*scope.generics[path[0]])
        if path == ("Self",) and scope.self_type:
            return self.resolve(scope.self_type, TypeScope(scope.module))
        found = self.names.find(path, scope.module) if path[0] not in scope.generics else External(path)
        if isinstance(found, Item):
            return self._item(found, arguments, scope)
        name = found.path[-1] if found.path else "crate"
        if isinstance(found, External):
            if built_in := self._built_in(builtins.library_name(found.path) or "", arguments, scope):
                return built_in
            is_declared_here = name in self._index.paths_by_name and len(found.path) == 1
            if self._catalog and not is_declared_here and (name,) in self._catalog.names.index.types:
                self._from_catalog.add(name)
                return self._catalog.find_type((name,), [], TypeScope(()))
        raise self._unknown_type(found.path or path, scope.module)

    def _unknown_type(self, path: Path, module: Path) -> InputError:
        """Return the error for a type that was not found, with the most likely reason."""
        index, name, written = self._index, path[-1], "::".join(path)
        declared_at = list(dict.fromkeys(item.path for item in index.types_named(name)))
        is_in_this_module = (*module, name) in declared_at
        if len(path) == 1 and is_in_this_module and index.types[*module, name][0].node.type in TYPES:
            return Unresolved(f"{name} is declared, but its cfg leaves it out on {self.target.name}", (name,))
        if len(path) == 1 and declared_at:
            choices = " or ".join(map("::".join, declared_at[:4]))
            return Unresolved(f"{name} is not in scope; it may be {choices}, so write its path", (name,))
        if macro := index.macro_of_name.get(name):
            return macro.may_declare(name)
        example = f"pub type {name} = …;"
        for outer in reversed(path[:-1]):
            if outer not in ("", "crate", "self", "super"):
                example = f"pub mod {outer} {{ {example} }}"
        nearest = builtins.suggestion(name, (known[-1] for known in index.types)) if len(path) == 1 else None
        message = f"the type {written} is not declared, and its size is never guessed"
        message += f"; did you mean {nearest}?" if nearest else "."
        if not (nearest and builtins.is_known(nearest)):  # Nobody should declare a misspelt `u64`.
            message += f" Add its declaration to the text, as in `{example.removeprefix('pub ')}`"
        for item in index.with_syntax_errors[:1]:
            message += " " if message.endswith("?") else ". "
            message += f"There is {syntax.syntax_error(item.node, item.origin)}"
        return Unresolved(message, (written, *path[:-1]))

    @contextmanager
    def step(self) -> Iterator[None]:
        """Count one level of nesting, and one step."""
        self._steps += 1
        if self._depth >= MAX_STEP_DEPTH or self._steps > MAX_STEPS:
            limits = f"{MAX_STEP_DEPTH} levels and {MAX_STEPS:,} steps"
            raise InputError(f"it is nested too deeply; the limits are {limits}")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def inside(self, item: Item) -> Iterator[None]:
        """Mark an item as in progress, to detect one that contains itself. Errors get its name as a cause."""
        allowed = MAX_GENERIC_RECURSION if item.node.child_by_field_name("type_parameters") else 0
        if self._in_progress.count(item.node.id) > allowed:
            raise InputError(f"{item.name} contains itself, so it has no size. Put it behind a pointer")
        if item.node.has_error:
            raise Unresolved(f"{item.name} has {syntax.syntax_error(item.node, item.origin)}", (item.name,))
        self._in_progress.append(item.node.id)
        try:
            yield
        except UnspecifiedLayout:
            raise
        except InputError as error:
            raise Unresolved(str(error), (*causes_of(error), item.name)) from None
        finally:
            self._in_progress.pop()

    def _item(self, item: Item, arguments: list[Node], scope: TypeScope) -> Type:
        key = item.node.id
        if arguments or key not in self._resolved:
            used_before, self._from_catalog = self._from_catalog, set()
            try:
                with self.inside(item):
                    type_ = declarations.resolve(item, scope_inside(item, arguments, scope), self)
                    if isinstance(type_, Struct):
                        self._nesting.check(type_)
            finally:
                used, self._from_catalog = self._from_catalog, used_before | self._from_catalog
            if arguments:
                return type_
            # Its constants have this type, so the type must be stored before they are evaluated.
            self._resolved[key] = type_, used
            self._resolved[key] = self._with_constants(item, type_), used
        type_, used = self._resolved[key]
        self._from_catalog |= used
        return type_

    def _with_constants(self, item: Item, type_: Type) -> Type:
        """Give an integer type the names that are declared for its values, as bindgen and ash write enums."""
        if not isinstance(type_, Scalar) or type_.kind not in ("signed", "unsigned"):
            return type_
        declared = []
        for constant in chain.from_iterable(self.names.associated_constants[item.node.id].values()):
            if text_of(constant.node.child_by_field_name("type")) in ("Self", item.name):
                declared.append(constant)
        values, steps = dict(type_.constants), self._steps
        for constant in declared + self.names.constants_by_type[item.node.id]:
            with suppress(InputError):  # A name is only a convenience, and does not affect the layout.
                self._steps = 0
                if self.build.is_present(constant.attributes):
                    values.setdefault(constant.name, constants.value_of(constant, self)[0])
        self._steps = steps
        return replace(type_, constants=values)

    def _built_in(self, name: str, arguments: list[Node], scope: TypeScope) -> Type | None:
        if name in builtins.MARKERS:
            return builtins.UNIT
        if name == "Result" and len(arguments) == 2:
            with_data = [argument for argument in arguments if not self._is_unit(argument, scope)]
            with suppress(UnspecifiedLayout):
                if len(with_data) == 1:  # Rust lays it out as it does an Option.
                    return self._built_in("Option", with_data, scope)
        if name in builtins.UNSPECIFIED:
            raise UnspecifiedLayout(f"the layout of {name} is unspecified; pass a pointer and a length")
        if name in ("c_void", *builtins.UNSIZED):
            raise InputError(f"{name} has no size of its own; it is used behind a pointer")
        if arguments and name in builtins.POINTERS:
            return self._pointer_to(arguments[0], scope, name, is_never_zero=name != "AtomicPtr")
        if not arguments or name not in (*builtins.WRAPPERS, "Option"):
            return builtins.scalar(name, self.target)
        inner = self.resolve(arguments[0], scope)
        if name == "Option" and not (isinstance(inner, Scalar) and inner.is_never_zero):
            raise UnspecifiedLayout(
                f"Rust leaves the layout of Option<{text_of(arguments[0])}> unspecified. It is fixed only "
                "for what can never be zero: functions, references, NonNull, Box and NonZero"
            )
        if isinstance(inner, Scalar) and name in ("Option", "NonZero", *builtins.ANY_BYTES_WRAPPERS):
            return replace(inner, is_never_zero=name == "NonZero")
        return inner

    def _is_unit(self, node: Node, scope: TypeScope) -> bool:
        """Return whether a type has no fields, no size and no alignment."""
        if text_of(node) in scope.generics:
            return self._is_unit(*scope.generics[text_of(node)])
        if node.type not in (*PATHS, "generic_type"):
            return node.type in ("unit_type", "never_type")
        path = path_of(node.child_by_field_name("type") or node)
        found = self.names.find_behind_aliases(path, scope.module)
        if not isinstance(found, Item):
            return builtins.library_name(found.path) in (*builtins.MARKERS, "Infallible")
        if found.node.type == "type_item":
            return part(found.node, "type").type == "unit_type"
        is_plain = not re.search("align|non_exhaustive", " ".join(map(text_of, found.attributes)))
        return is_plain and not children(found.node.child_by_field_name("body"))

    def _pointer_to(self, pointee: Node, scope: TypeScope, name: str, is_never_zero: bool) -> Scalar:
        if signatures.is_unsized(pointee, scope, self):
            raise UnspecifiedLayout(f"a pointer to {text_of(pointee)} is two words, in an unspecified order")
        follow = signatures.lazily(signatures.pointee, pointee, scope, self)
        return builtins.pointer(name, self.target, is_never_zero, follow)


def _structs_inside(struct: Struct) -> list[Struct]:
    elements = (innermost(member.type)[0] for member in struct.fields)
    return [element for element in elements if isinstance(element, Struct)]
