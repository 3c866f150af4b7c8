"""Read the signatures of Rust functions, and what pointers point to. Each is resolved only when it is compared."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeVar

from explainer.base.report import InputError
from explainer.layouts.parts import FUNCTION_POINTER, Parameter, Scalar, Signature, Type
from explainer.layouts.rust import builtins, syntax
from explainer.layouts.rust.attributes import UndecidedCfg
from explainer.layouts.rust.context import Resolver
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Meaning, TypeScope, generic_arguments, scope_inside
from explainer.layouts.rust.syntax import PATHS, Node, children, part, path_of, text_of, with_attributes
from explainer.layouts.sources import Function, UnspecifiedLayout

Result = TypeVar("Result")
OPAQUE_TYPES = ("c_void", "FILE", "DIR", "Infallible")


def functions(resolver: Resolver) -> Iterator[Function]:
    """Yield the functions that a build may have, and then the aliases of function types."""
    index = resolver.names.index
    for path, items in index.functions.items():
        try:
            if item := resolver.names.select(items):
                yield _function(item, resolver)
        except InputError as error:
            yield Function(path[-1], path[-1], partial(_raise, error))
    for path, items in index.types.items():
        try:
            if items[0].node.type == "type_item" and (item := resolver.names.select(items)):
                with resolver.query(item.name):
                    aliased: Any = resolver.resolve(part(item.node, "type"), TypeScope(item.module))
                if getattr(aliased, "follow", None) and aliased.name == FUNCTION_POINTER:
                    yield Function(item.name, None, aliased.follow)
        except InputError as error:
            if re.search(r"\bfn\b", text_of(items[0].node)):
                yield Function(path[-1], None, partial(_raise, error))


def _function(item: Item, resolver: Resolver) -> Function:
    read = lazily(signature, item.node, TypeScope(item.module), resolver)
    symbol = resolver.build.symbol(item.attributes) or item.name
    if "!" in symbol:
        return Function(item.name, item.name, read, f"its link_name is {symbol}, and macros are not expanded")
    return Function(item.name, symbol, read)


def _raise(error: InputError) -> Signature:
    raise error


def lazily(
    read: Callable[[Node, TypeScope, Resolver], Result], node: Node, scope: TypeScope, resolver: Resolver
) -> Callable[[], Result]:
    """Return a function that calls `read` once, as a query of its own, and keeps the result."""

    @cache
    def result() -> Result:
        with resolver.query("a type"):
            return read(node, scope, resolver)

    return result


def signature(node: Node, scope: TypeScope, resolver: Resolver) -> Signature:
    """Return the signature of a function or a function type."""
    if node.has_error:
        raise InputError("it has a syntax error")
    parameters, is_variadic = [], False
    for child, attributes in syntax.with_attributes(part(node, "parameters")):
        if child.type == "variadic_parameter":
            is_variadic = True
        elif resolver.build.is_present(attributes):
            name = text_of(child.child_by_field_name("pattern")).removeprefix("r#").strip("_")
            written = part(child, "type") if child.type == "parameter" else child
            parameters.append(_parameter(name, written, scope, resolver))
    returned = node.child_by_field_name("return_type")
    result = _parameter("", returned, scope, resolver) if returned else Parameter("", "()", lambda: None)
    convention = resolver.target.convention(_convention(node), is_variadic)
    return Signature(tuple(parameters), result, is_variadic, convention, resolver.target.name)


def _convention(function: Node) -> str:
    """Return the calling convention that is written on a function, or on the `extern` block around it."""
    in_block = function.parent if function.type == "function_signature_item" else None
    nodes = children(in_block.parent if in_block else function)
    modifiers = " ".join(text_of(node) for node in nodes if node.type.endswith(("_modifier", "_modifiers")))
    if named := re.search(r'"([\w-]+)"', modifiers):
        return named[1].removesuffix("-unwind")
    return "C" if "extern" in modifiers else "Rust"


def pointee(node: Node, scope: TypeScope, resolver: Resolver) -> Type | None:
    """Return what a pointer points to, or None if that is void or a placeholder for a C type."""
    if _is_opaque(node, scope, resolver):
        return None
    try:
        type_ = resolver.resolve(node, scope)
    except UnspecifiedLayout:
        return None
    # Older bindings declare their own c_void, as an enum of one byte.
    is_void = isinstance(type_, Scalar) and type_.is_closed and type_.size == 1
    return type_ if type_.size and not is_void else None


def _parameter(name: str, node: Node, scope: TypeScope, resolver: Resolver) -> Parameter:
    return Parameter(name, syntax.short_type_name(node), lazily(_value_type, node, scope, resolver))


def _value_type(node: Node, scope: TypeScope, resolver: Resolver) -> Type | None:
    if node.type == "never_type" or _is_opaque(node, scope, resolver):
        return None
    type_ = resolver.resolve(node, scope)
    return None if type_ is builtins.UNIT else type_


def _is_opaque(node: Node, scope: TypeScope, resolver: Resolver) -> bool:
    """Return whether a type is void, an enum with no variants, or an `extern` type."""
    if node.type not in PATHS or path_of(node)[0] in scope.generics:
        return False
    found = resolver.names.find_behind_aliases(path_of(node), scope.module)
    if not isinstance(found, Item):
        return bool(found.path) and found.path[-1] in OPAQUE_TYPES
    is_empty = found.node.type == "enum_item" and not children(found.node.child_by_field_name("body"))
    return is_empty or found.node.type == "associated_type"


def is_unsized(node: Node, scope: TypeScope, resolver: Resolver) -> bool:
    """Return whether a type is a slice, a str or a trait object, or ends in one. An undeclared type is not.

    A pointer to such a type is two words. Deciding this does not need the type's size, so a type may point to itself.
    """
    with resolver.step():
        if node.type == "macro_invocation":
            raise InputError(f"the macro `{text_of(node)[:60]}` is not expanded; write the type instead")
        if node.type == "tuple_type":
            return is_unsized(children(node)[-1], scope, resolver)
        if node.type not in (*PATHS, "generic_type"):
            is_slice = node.type == "array_type" and not node.child_by_field_name("length")
            return is_slice or node.type in ("dynamic_type", "bounded_type")
        path = path_of(part(node, "type") if node.type == "generic_type" else node)
        if path[0] in scope.generics:
            if len(path) > 1:
                raise InputError(f"`{text_of(node)}` depends on a trait; write what it stands for")
            return is_unsized(*scope.generics[path[0]], resolver)
        arguments = generic_arguments(node)
        try:
            return _ends_unsized(resolver.names.find(path, scope.module), arguments, scope, resolver)
        except UndecidedCfg:  # If every declaration of this name is sized, it does not matter which is meant.
            choices = resolver.names.index.types_named(path[-1])
            if any(_ends_unsized(item, arguments, scope, resolver) for item in choices):
                raise
            return False


def _ends_unsized(found: Meaning, arguments: list[Node], scope: TypeScope, resolver: Resolver) -> bool:
    if not isinstance(found, Item):
        name = found.path[-1] if found.path else ""
        is_container = name in builtins.CONTAINERS and bool(arguments)
        return name in builtins.UNSIZED or (is_container and is_unsized(arguments[0], scope, resolver))
    if found.node.type == "type_item":
        return is_unsized(part(found.node, "type"), scope_inside(found, arguments, scope), resolver)
    body = found.node.child_by_field_name("body") if found.node.type == "struct_item" else None
    for field, attributes in reversed(list(with_attributes(body))):
        written = field.child_by_field_name("type") if field.type == "field_declaration" else field
        if written and is_unsized(written, scope_inside(found, arguments, scope), resolver):
            return True
        if "cfg" not in " ".join(map(text_of, attributes)):  # With a cfg, an earlier field may be last.
            break
    return found.node.type == "trait_item"
