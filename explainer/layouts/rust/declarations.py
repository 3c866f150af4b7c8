"""What each kind of declaration, with its `repr`, makes of its members."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.layout import Layout, lay_out
from explainer.layouts.parts import Field, Scalar, Type, Unspecified
from explainer.layouts.rust import builtins
from explainer.layouts.rust.attributes import Repr
from explainer.layouts.rust.constants import discriminants, wrapped
from explainer.layouts.rust.context import Types
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Scope
from explainer.layouts.rust.syntax import attributed, name_of, part, text_of
from explainer.layouts.sources import Unresolved, causes_of
from explainer.layouts.targets import Target

MAX_BLAMED = 8
HIDDEN_FIELDS = re.compile(r"/\* (private fields|fields omitted) \*/|// some (fields|variants) omitted")
STD_PREFIX = re.compile(r"(::)?\b(std|core)(::(os::raw|ffi|option|marker|mem))::")


def resolve(item: Item, scope: Scope, types: Types) -> Type:
    """Return the type that an item declares."""
    if item.node.type == "type_item":
        return types.resolve(part(item.node, "type"), scope)
    if item.node.type == "trait_item":
        raise InputError(f"{item.name} is a trait, which has no size")
    if HIDDEN_FIELDS.search(text_of(item.node)):
        raise InputError(f"the page hides some of {item.name}; paste its declaration from the source instead")
    hints = types.build.repr(item.attributes)
    if not (hints.is_c or hints.is_transparent or hints.integer):
        raise Unspecified(
            f"{item.name} has no repr(C), so Rust leaves its layout unspecified: the compiler may reorder its "
            "fields, and they have no offsets to rely on. Add #[repr(C)] if other code reads its bytes"
        )
    declaration = item.node
    if item.node.type == "enum_item":
        variants = [node for node, own in attributed(part(item.node, "body")) if types.build.is_present(own)]
        if not variants or (hints.is_transparent and len(variants) > 1):
            raise InputError(f"with that repr, {item.name} needs {'just ' if variants else ''}one variant")
        if not hints.is_transparent:
            return _enum(item, variants, hints, scope, types)
        (declaration,) = variants
    fields = _fields(item.name, declaration, scope, types, hints.pack)
    layout = lay_out(item.name, types.target.name, fields, hints.align, item.node.type == "union_item")
    if layout.size >= 1 << (8 * types.target.pointer - 1):
        raise InputError(f"{item.name} would be {layout.size:,} bytes, too large for {types.target.name}")
    real = [member for member in fields if member.size or member.align > 1]
    if hints.is_transparent and len(real) > 1:
        raise InputError(f"{item.name} is repr(transparent), which allows only one field with a size")
    is_newtype = hints.is_transparent or [member.name for member in fields] == ["0"]
    if is_newtype and real and isinstance(real[0].type, Scalar) and real[0].type.align == layout.align:
        is_never_zero = real[0].type.is_never_zero and hints.is_transparent and not layout.is_union
        is_in_a_struct = real[0].type.is_in_a_struct or not hints.is_transparent
        return replace(real[0].type, is_never_zero=is_never_zero, is_in_a_struct=is_in_a_struct)
    return layout


def newtype(name: str, kind: Type, target: Target) -> Layout:
    """Return a type that is no struct as the layout of a struct that holds only it."""
    return lay_out(name, target.name, [_field("0", kind.name if isinstance(kind, Scalar) else name, kind)])


def _members(declaration: Node, types: Types) -> list[tuple[str, Node]]:
    """Return the name and type of each field that this build has."""
    body = declaration.child_by_field_name("body")
    found: list[tuple[str, Node]] = []
    for node, attributes in attributed(body) if body else ():
        is_named = node.type == "field_declaration"
        name = name_of(node) if is_named else str(len(found))
        with _blaming(name_of(declaration), name):
            if types.build.is_present(attributes):
                found.append((name, part(node, "type") if is_named else node))
    return found


@contextmanager
def _blaming(owner: str, name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        # Of a long chain of fields, the cause and the few that are nearest to it are enough.
        if len(causes_of(error)) <= MAX_BLAMED:
            message = f"field {name} of {owner}: {error}"
            is_unspecified = isinstance(error, Unspecified)
            raise (
                Unspecified(message) if is_unspecified else Unresolved(message, causes_of(error))
            ) from None
        raise


def _fields(
    owner: str, declaration: Node, scope: Scope, types: Types, pack: int | None = None
) -> list[Field]:
    fields: dict[str, Field] = {}
    for name, node in _members(declaration, types):
        with _blaming(owner, name):
            if name in fields:
                raise InputError("it is declared twice")
            fields[name] = _field(name, STD_PREFIX.sub("", text_of(node)), types.resolve(node, scope), pack)
    return list(fields.values())


def _field(name: str, type_name: str, kind: Type, pack: int | None = None) -> Field:
    return Field(name, 0, kind.size, min(kind.align, pack or kind.align), type_name, kind)


def _enum(item: Item, nodes: list[Node], hints: Repr, scope: Scope, types: Types) -> Type:
    values = discriminants(item, types)[0]
    variants = {name_of(node): _fields(f"{item.name}::{name_of(node)}", node, scope, types) for node in nodes}
    # Without a width of its own, it is C's int, unless its values need more.
    choices = [
        builtins.scalar(name, types.target)
        for name in ([hints.integer] if hints.integer else ["i32", "u32", "i64"])
    ]
    fitting = [kind for kind in choices if kind and all(wrapped(v, kind) == v for v in values.values())]
    tag = _field(
        "tag", fitting[0].name, replace(fitting[0], name=item.name, constants=values, is_closed=True)
    )
    target = types.target.name
    if not any(variants.values()):
        return tag.type if hints.align <= tag.align else lay_out(item.name, target, [tag], hints.align)
    # With data, repr(C) is a tag and then a union, and repr(u8) is a union of structs that each start with it.
    start = [] if hints.is_c else [tag]
    cases = [_field(name, name, lay_out(name, target, start + fields)) for name, fields in variants.items()]
    if not hints.is_c:
        return lay_out(item.name, target, cases, hints.align, is_union=True)
    payload = _field("payload", "union", lay_out("payload", target, cases, is_union=True))
    return lay_out(item.name, target, [tag, payload], hints.align)
