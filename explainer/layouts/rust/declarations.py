"""Lay out a struct, union or enum from its fields and its `repr` attributes, using `rules.py`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from explainer.base.report import InputError
from explainer.layouts.layout import Layout, lay_out
from explainer.layouts.parts import Field, Scalar, Type
from explainer.layouts.rust.attributes import Repr
from explainer.layouts.rust.constants import discriminants, primitive, wrapped
from explainer.layouts.rust.context import Resolver
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import TypeScope
from explainer.layouts.rust.syntax import Node, name_of, part, short_type_name, text_of, with_attributes
from explainer.layouts.sources import Unresolved, UnspecifiedLayout, causes_of
from explainer.layouts.targets import Target

# In a long chain of nested fields, an error names only the few that are nearest to its cause.
MAX_FIELDS_IN_ERROR = 8
HIDDEN_FIELDS = re.compile(r"/\* (private fields|fields omitted) \*/|// some (fields|variants) omitted")


def resolve(item: Item, scope: TypeScope, resolver: Resolver) -> Type:
    """Return the type that an item declares."""
    if item.node.type == "type_item":
        return resolver.resolve(part(item.node, "type"), scope)
    if item.node.type == "trait_item":
        raise InputError(f"{item.name} is a trait, which has no size")
    if HIDDEN_FIELDS.search(text_of(item.node)):
        raise InputError(f"the page hides some of {item.name}; paste its declaration from the source instead")
    repr_ = resolver.build.repr(item.attributes)
    if not (repr_.is_c or repr_.is_transparent or repr_.integer):
        raise UnspecifiedLayout(
            f"{item.name} has no repr(C), so Rust leaves its layout unspecified: the compiler may reorder its "
            "fields, and they have no offsets to rely on. Add #[repr(C)] if other code reads its bytes"
        )
    declaration = item.node
    if item.node.type == "enum_item":
        declared = with_attributes(part(item.node, "body"))
        variants = [node for node, attributes in declared if resolver.build.is_present(attributes)]
        if not variants or (repr_.is_transparent and len(variants) > 1):
            raise InputError(f"with that repr, {item.name} needs {'just ' if variants else ''}one variant")
        if not repr_.is_transparent:
            return _enum(item, variants, repr_, scope, resolver)
        (declaration,) = variants
    fields = _fields(item.name, declaration, scope, resolver, repr_.pack)
    layout = lay_out(item.name, resolver.target.name, fields, repr_.align, item.node.type == "union_item")
    if layout.size >= 1 << (8 * resolver.target.pointer - 1):
        raise InputError(f"{item.name} would be {layout.size:,} bytes, too large for {resolver.target.name}")
    sized = [member for member in fields if member.size or member.align > 1]
    if repr_.is_transparent and len(sized) > 1:
        raise InputError(f"{item.name} is repr(transparent), which allows only one field with a size")
    inner = sized[0].type if sized else None
    is_newtype = repr_.is_transparent or [member.name for member in fields] == ["0"]
    if is_newtype and isinstance(inner, Scalar) and inner.align == layout.align:
        is_never_zero = inner.is_never_zero and repr_.is_transparent and not layout.is_union
        is_in_a_struct = inner.is_in_a_struct or not repr_.is_transparent
        return replace(inner, is_never_zero=is_never_zero, is_in_a_struct=is_in_a_struct)
    return layout


def as_layout(name: str, type_: Type, target: Target) -> Layout:
    """Return a struct as it is, and any other type as a struct that holds only that type."""
    if isinstance(type_, Layout):
        return type_
    return lay_out(name, target.name, [_field("0", type_.name if isinstance(type_, Scalar) else name, type_)])


@contextmanager
def _naming_field(owner: str, name: str) -> Iterator[None]:
    """Start the message of any error with the name of the field in which it happened."""
    try:
        yield
    except UnspecifiedLayout as error:
        raise UnspecifiedLayout(f"field {name} of {owner}: {error}") from None
    except InputError as error:
        if len(causes_of(error)) > MAX_FIELDS_IN_ERROR:
            raise
        raise Unresolved(f"field {name} of {owner}: {error}", causes_of(error)) from None


def _fields(
    owner: str, node: Node, scope: TypeScope, resolver: Resolver, pack: int | None = None
) -> list[Field]:
    """Return the fields that a struct or variant has in this build. Their offsets are not yet set."""
    fields: dict[str, Field] = {}
    for member, attributes in with_attributes(node.child_by_field_name("body")):
        is_named = member.type == "field_declaration"
        name = name_of(member) if is_named else str(len(fields))
        with _naming_field(owner, name):
            if not resolver.build.is_present(attributes):
                continue
            if name in fields:
                raise InputError("it is declared twice")
            written = part(member, "type") if is_named else member
            fields[name] = _field(name, short_type_name(written), resolver.resolve(written, scope), pack)
    return list(fields.values())


def _field(name: str, type_name: str, type_: Type, pack: int | None = None) -> Field:
    return Field(name, 0, type_.size, min(type_.align, pack or type_.align), type_name, type_)


def _enum(item: Item, nodes: list[Node], repr_: Repr, scope: TypeScope, resolver: Resolver) -> Type:
    target = resolver.target.name
    values, _ = discriminants(item, resolver)
    variants = {
        name_of(node): _fields(f"{item.name}::{name_of(node)}", node, scope, resolver) for node in nodes
    }
    # Unless its repr gives a width, the tag is C's int, or a wider type if its values need one.
    for integer_name in [repr_.integer] if repr_.integer else ["i32", "u32", "i64"]:
        integer = primitive(integer_name, resolver)
        if all(wrapped(value, integer) == value for value in values.values()):
            break
    tag = _field("tag", integer.name, replace(integer, name=item.name, constants=values, is_closed=True))
    if not any(variants.values()):
        return tag.type if repr_.align <= tag.align else lay_out(item.name, target, [tag], repr_.align)
    # With data, repr(C) is a tag and then a union, and repr(u8) is a union of structs that each start with the tag.
    start = [] if repr_.is_c else [tag]
    cases = [_field(name, name, lay_out(name, target, start + fields)) for name, fields in variants.items()]
    if not repr_.is_c:
        return lay_out(item.name, target, cases, repr_.align, is_union=True)
    payload = _field("payload", "union", lay_out("payload", target, cases, is_union=True))
    return lay_out(item.name, target, [tag, payload], repr_.align)
