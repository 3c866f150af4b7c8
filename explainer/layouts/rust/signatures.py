"""A function's parameters and result, and what a pointer points to. Each is worked out only when it is compared."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.parts import Function, Parameter, Scalar, Signature, Type, Unspecified
from explainer.layouts.rust import builtins
from explainer.layouts.rust.context import Types
from explainer.layouts.rust.declarations import STD_PREFIX
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Scope
from explainer.layouts.rust.syntax import PATHS, Path, attributed, children, part, path_of, text_of

Answer = TypeVar("Answer")
OPAQUE = ("c_void", "FILE", "DIR", "Infallible")


def functions(types: Types) -> list[Function]:
    """Return the functions that a build may have, and the aliases of function types."""
    index, found = types.names.index, []
    by_path: dict[Path, list[Item]] = {}
    for item in index.functions:
        by_path.setdefault(item.path, []).append(item)
    for path, items in (*by_path.items(), *index.types.items()):
        is_alias = items[0].node.type == "type_item"
        if not is_alias and items[0].node.type not in ("function_item", "function_signature_item"):
            continue
        try:
            if not (present := types.names.present(items)):
                continue
            item = present
            if not is_alias:
                read = later(signature, item.node, Scope(item.module, {}), types)
                symbol = types.build.symbol(item.attributes) or item.name
                doubt = f"its link_name is {symbol}, and macros are not expanded" if "!" in symbol else ""
                found.append(Function(item.name, item.name if doubt else symbol, read, doubt))
                continue
            with types.question(item.name):
                kind: Any = types.resolve(part(item.node, "type"), Scope(item.module, {}))
            if getattr(kind, "follow", None) and kind.name == "fn":
                found.append(Function(item.name, None, kind.follow))
        except InputError as error:
            if not is_alias or "fn" in re.findall(r"\w+", text_of(items[0].node)):
                found.append(Function(path[-1], None if is_alias else path[-1], partial(_raise, error)))
    return found


def _raise(error: InputError) -> Signature:
    raise error


def later(
    work: Callable[[Node, Scope, Types], Answer], node: Node, scope: Scope, types: Types
) -> Callable[[], Answer]:
    """Return a function that does some work once, as a question of its own."""

    @cache
    def answer() -> Answer:
        with types.question("a type"):
            return work(node, scope, types)

    return answer


def signature(node: Node, scope: Scope, types: Types) -> Signature:
    """Return that of a function or a function type."""
    if node.has_error:
        raise InputError("it has a syntax error")
    parameters, is_variadic = [], False
    for each, attributes in attributed(part(node, "parameters")):
        is_variadic |= each.type == "variadic_parameter"
        if each.type != "variadic_parameter" and types.build.is_present(attributes):
            name = text_of(each.child_by_field_name("pattern")).removeprefix("r#").strip("_")
            parameters.append(
                _parameter(name, part(each, "type") if each.type == "parameter" else each, scope, types)
            )
    result = node.child_by_field_name("return_type")
    block = node.parent.parent if node.type == "function_signature_item" and node.parent else node
    abi = " ".join(
        text_of(each) for each in children(block) if each.type.endswith(("_modifier", "_modifiers"))
    )
    return Signature(
        tuple(parameters),
        _parameter("", result, scope, types) if result else Parameter("", "()", lambda: None),
        is_variadic,
        types.target.convention(_convention(abi), is_variadic),
        types.target.name,
    )


def _convention(modifiers: str) -> str:
    if named := re.search(r'"([\w-]+)"', modifiers):
        return named[1].removesuffix("-unwind")
    return "C" if "extern" in modifiers else "Rust"


def pointee(node: Node, scope: Scope, types: Types) -> Type | None:
    """Return what is behind a pointer, or None if that is void, or is a type that only stands for one of C's."""
    if _is_opaque(node, scope, types):
        return None
    try:
        kind = types.resolve(node, scope)
    except Unspecified:
        return None
    is_a_tag = isinstance(kind, Scalar) and kind.is_closed and kind.size == 1  # A home-made c_void.
    return kind if kind.size and not is_a_tag else None


def _parameter(name: str, node: Node, scope: Scope, types: Types) -> Parameter:
    return Parameter(name, STD_PREFIX.sub("", text_of(node)), later(_value, node, scope, types))


def _value(node: Node, scope: Scope, types: Types) -> Type | None:
    if node.type == "never_type" or _is_opaque(node, scope, types):
        return None
    kind = types.resolve(node, scope)
    return None if kind is builtins.MARKER else kind


def _is_opaque(node: Node, scope: Scope, types: Types) -> bool:
    """Return whether a type is void, an enum with no variants, or an `extern` type."""
    if node.type not in PATHS or path_of(node)[0] in scope.generics:
        return False
    found = types.names.unaliased(types.names.find(path_of(node), scope.module))
    if not isinstance(found, Item):
        return bool(found.path) and found.path[-1] in OPAQUE
    is_empty = found.node.type == "enum_item" and not children(found.node.child_by_field_name("body"))
    return is_empty or found.node.type == "associated_type"
