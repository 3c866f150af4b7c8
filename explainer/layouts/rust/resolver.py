"""From a type as it is written to its size and alignment, on one target."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Array, Scalar, Type, Unspecified
from explainer.layouts.rust import builtins, declarations
from explainer.layouts.rust.attributes import Build
from explainer.layouts.rust.constants import evaluate, value_of, wrapped
from explainer.layouts.rust.names import Names, Scope
from explainer.layouts.rust.syntax import (
    MAX_DEPTH,
    PATHS,
    Index,
    Item,
    Path,
    children,
    name_of,
    part,
    path_of,
    text_of,
)

# Generic types can double their work at each level.
MAX_STEPS = 200_000


class Resolver:
    """The types of one source for one build, each worked out when first asked for."""

    def __init__(self, index: Index, build: Build, support: "Resolver | None") -> None:
        self.names, self.build, self.target = Names(index, build), build, build.target
        self.values: dict[int, int] = {}
        """The constants that have been worked out."""
        self._support = support
        self._known: dict[int, tuple[Type, set[str]]] = {}
        self._open: list[int] = []
        self._depth = self._steps = 0
        self._borrowed: set[str] = set()

    def layout(self, node: Node) -> Layout:
        """Return the layout of a type written at the top of the file."""
        self._steps, self._borrowed = 0, set()
        try:
            kind = self.resolve(node, Scope((), {}))
        except RecursionError:
            raise InputError(f"{text_of(node)} is nested too deeply") from None
        if not isinstance(kind, Layout):
            kind = declarations.newtype(text_of(node), kind, self.target)
        borrowed = ", ".join(sorted(self._borrowed))
        return replace(kind, notes=(f"Taken from the catalog: {borrowed}.",)) if borrowed else kind

    def resolve(self, node: Node, scope: Scope) -> Type:
        """Return the type that a piece of syntax stands for."""
        with self.deeper():
            match node.type:
                case "array_type" if length := node.child_by_field_name("length"):
                    count = evaluate(length, scope, self, builtins.scalar("usize", self.target))
                    array = Array(self.resolve(part(node, "element"), scope), count)
                    if count < 0 or array.size >= 1 << (8 * self.target.pointer - 1):
                        raise InputError(f"an array of {count:,} elements cannot exist on {self.target.name}")
                    return array
                case "pointer_type" | "reference_type":
                    return self._pointer_to(part(node, "type"), scope, text_of(node))
                case "function_type":
                    return builtins.pointer("fn", self.target)
                case "unit_type":
                    return builtins.MARKER
                case "tuple_type" if "," not in (token.type for token in node.children):
                    return self.resolve(children(node)[0], scope)
                case "tuple_type":
                    raise Unspecified(f"Rust leaves the layout of the tuple {text_of(node)} unspecified")
                case "generic_type":
                    arguments = [a for a in children(part(node, "type_arguments")) if a.type != "lifetime"]
                    return self.find_type(path_of(part(node, "type")), arguments, scope)
                case kind if kind in PATHS:
                    return self.find_type(path_of(node), [], scope)
        raise InputError(
            f"`{text_of(node)[:60]}` has no size that can be worked out here; write the type it stands for"
        )

    def find_type(self, path: Path, arguments: list[Node], scope: Scope) -> Type:
        """Return the type at a path: a generic parameter, an item, a built-in, or one of the catalog's."""
        if len(path) == 1 and path[0] in scope.generics:
            return self.resolve(*scope.generics[path[0]])
        found = self.names.find(path, scope.module)
        if isinstance(found, Item):
            return self._item(found, arguments, scope)
        name = found[-1]
        if known := self._built_in(name, arguments, scope):
            return known
        is_absent = name in self.names.index.paths_named and len(found) == 1
        if self._support and not is_absent and (name,) in self._support.names.index.types:
            self._borrowed.add(name)
            return self._support.find_type((name,), [], Scope((), {}))
        if is_absent:
            raise InputError(f"{name} is declared, but its cfg leaves it out on {self.target.name}")
        errors = self.names.index.error_lines
        raise InputError(
            f"the type {'::'.join(found)} is not declared, and its size is never guessed. Add its declaration to "
            f"the text, as in `type {name} = …;`"
            + (f". Line {errors[0]} has a syntax error" if errors else "")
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
            raise InputError(f"the declaration of {item.name} on line {item.line} has a syntax error")
        self._open.append(item.node.id)
        try:
            yield
        finally:
            self._open.pop()

    def _item(self, item: Item, arguments: list[Node], scope: Scope) -> Type:
        if arguments or item.node.id not in self._known:
            outer, self._borrowed = self._borrowed, set()
            try:
                with self.inside(item):
                    kind = declarations.resolve(item, _bind(item, arguments, scope), self)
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
        for constant in self.names.index.constants_of.get((*item.module, item.name), ()):
            with suppress(InputError):  # A name is a convenience, and no part of the layout.
                self._steps = 0
                if self.build.is_present(constant.attributes):
                    constants.setdefault(constant.name, wrapped(value_of(constant, self, kind), kind))
        self._steps = steps
        return replace(kind, constants=constants)

    def _built_in(self, name: str, arguments: list[Node], scope: Scope) -> Type | None:
        if name in builtins.MARKERS:
            return builtins.MARKER
        if name in builtins.UNSPECIFIED:
            raise Unspecified(f"Rust leaves the layout of {name} unspecified; pass a pointer and a length")
        if name in ("c_void", *builtins.UNSIZED):
            raise InputError(f"{name} has no size of its own; it is used behind a pointer")
        if arguments and name in builtins.WRAPPERS:
            return self.resolve(arguments[0], scope)
        if arguments and name in builtins.POINTERS:
            return self._pointer_to(arguments[0], scope, name)
        if arguments and name == "Option":
            inner = self.resolve(arguments[0], scope)
            if not self._is_never_zero(arguments[0], scope):
                raise Unspecified(
                    f"Rust leaves the layout of Option<{text_of(arguments[0])}> unspecified. It is fixed only "
                    "for what can never be zero: functions, references, NonNull, Box and NonZero"
                )
            return inner
        return builtins.scalar(name, self.target)

    def _pointer_to(self, pointee: Node, scope: Scope, name: str) -> Scalar:
        node, _, path = self._unaliased(pointee, scope)
        is_slice = node.type == "array_type" and not node.child_by_field_name("length")
        is_dynamic = node.type in ("dynamic_type", "bounded_type") or text_of(node).startswith("(dyn ")
        if is_slice or is_dynamic or path[-1] in builtins.UNSIZED:
            raise Unspecified(
                f"a pointer to {text_of(pointee)} is two words, in an order that Rust leaves unspecified"
            )
        return builtins.pointer(name, self.target)

    def _is_never_zero(self, node: Node, scope: Scope) -> bool:
        node, _, path = self._unaliased(node, scope, through_newtypes=True)
        return node.type in ("function_type", "reference_type") or path[-1].startswith(
            ("NonNull", "NonZero", "Box")
        )

    def _unaliased(
        self, node: Node, scope: Scope, through_newtypes: bool = False
    ) -> tuple[Node, Scope, Path]:
        """Follow aliases without sizing anything. The path is that of a type from outside the file, if it is one."""
        for _ in range(MAX_DEPTH):
            is_generic = node.type == "generic_type"
            if not is_generic and node.type not in PATHS:
                break
            path = path_of(part(node, "type") if is_generic else node)
            if len(path) == 1 and path[0] in scope.generics:
                node, scope = scope.generics[path[0]]
                continue
            try:
                item = self.names.find(path, scope.module)
            except InputError:
                break  # Whichever declaration is meant, a pointer to it is a pointer.
            if not isinstance(item, Item):
                return node, scope, item
            if item.node.type == "type_item":
                inner = part(item.node, "type")
            elif through_newtypes and self.build.repr(item.attributes).is_transparent:
                inner = declarations.members(item.node, self)[0][1]
            else:
                break
            arguments = [
                a for a in children(node.child_by_field_name("type_arguments")) if a.type != "lifetime"
            ]
            node, scope = inner, _bind(item, arguments, scope)
        return node, scope, ("",)


def _bind(item: Item, arguments: list[Node], scope: Scope) -> Scope:
    """Return the scope inside an item, given its generic arguments."""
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
    return Scope(item.module, generics)
