"""Decide whether a Rust pointer also carries a length or a vtable, which makes it two words.

This does not need the size of the pointee, so a type may point to itself.
"""

from explainer.base.report import InputError
from explainer.layouts.rust import builtins
from explainer.layouts.rust.attributes import UndecidedCfg
from explainer.layouts.rust.context import Resolver
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Meaning, TypeScope, generic_arguments, scope_inside
from explainer.layouts.rust.syntax import PATHS, Node, children, part, path_of, text_of, with_attributes


def is_unsized(node: Node, scope: TypeScope, resolver: Resolver) -> bool:
    """Return whether a type is a slice, a str or a trait object, or ends in one. An undeclared type is not."""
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
