"""Whether a pointer to a type carries a length or a vtable too. That needs no size, so a type may point to itself."""

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.rust import builtins
from explainer.layouts.rust.attributes import Undecidable
from explainer.layouts.rust.context import Types
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Meaning, Scope, bind, generic_arguments
from explainer.layouts.rust.syntax import PATHS, attributed, children, part, path_of, text_of


def is_unsized(node: Node, scope: Scope, types: Types) -> bool:
    """Return whether a type is a slice, a str or a trait object, or ends in one. An undeclared one is taken not to."""
    with types.deeper():
        if node.type == "macro_invocation":
            raise InputError(
                f"the macro in `{text_of(node)[:60]}` is not expanded; write the type it stands for"
            )
        if node.type == "tuple_type":
            return is_unsized(children(node)[-1], scope, types)
        if node.type not in (*PATHS, "generic_type"):
            is_slice = node.type == "array_type" and not node.child_by_field_name("length")
            return is_slice or node.type in ("dynamic_type", "bounded_type")
        path = path_of(part(node, "type") if node.type == "generic_type" else node)
        if path[0] in scope.generics:
            if len(path) > 1:
                raise InputError(f"`{text_of(node)}` depends on a trait; write what it stands for")
            return is_unsized(*scope.generics[path[0]], types)
        try:
            return _ends_unsized(types.names.find(path, scope.module), generic_arguments(node), scope, types)
        except Undecidable:  # It does not matter which declaration is meant, if all are sized.
            index = types.names.index
            choices = [
                item for each in index.paths_named.get(path[-1], ()) for item in index.types.get(each, ())
            ]
            if any(
                not item.imports and _ends_unsized(item, generic_arguments(node), scope, types)
                for item in choices
            ):
                raise
            return False


def _ends_unsized(found: Meaning, arguments: list[Node], scope: Scope, types: Types) -> bool:
    if not isinstance(found, Item):
        name = found.path[-1] if found.path else ""
        is_container = name in builtins.CONTAINERS and bool(arguments)
        return name in builtins.UNSIZED or (is_container and is_unsized(arguments[0], scope, types))
    if found.node.type == "type_item":
        return is_unsized(part(found.node, "type"), bind(found, arguments, scope), types)
    body = found.node.child_by_field_name("body")
    for field, attributes in (
        reversed(list(attributed(body))) if body and found.node.type == "struct_item" else ()
    ):
        kind = field.child_by_field_name("type") if field.type == "field_declaration" else field
        if kind and is_unsized(kind, bind(found, arguments, scope), types):
            return True
        if "cfg" not in " ".join(map(text_of, attributes)):  # Else the one before it may be the last.
            break
    return found.node.type == "trait_item"
