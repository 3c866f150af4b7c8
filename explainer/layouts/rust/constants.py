"""Evaluate Rust's integer constant expressions, such as array lengths. Each wraps in the width of its own type."""

import ast
import operator
import re
from collections.abc import Callable

from explainer.base.report import InputError
from explainer.layouts.parts import Scalar, Type
from explainer.layouts.rust import builtins, syntax
from explainer.layouts.rust.context import Resolver
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import External, TypeScope
from explainer.layouts.rust.syntax import PATHS, Node, children, part, path_of, text_of, with_attributes
from explainer.layouts.sources import SizedInteger, Unresolved, UnspecifiedLayout, with_enum_width


def _divide(left: int, right: int) -> int:
    """Divide as Rust does, rounding toward zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - right * _divide(left, right),
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
SHIFTS = ("<<", ">>")
LITERAL = re.compile(r"(0x[\da-fA-F]+|0o[0-7]+|0b[01]+|\d{1,40})([iu](?:\d+|size))?")
INTEGER_KINDS = ("signed", "unsigned", "bool")
GROUPS = ("parenthesized_expression", "block")


def evaluate(node: Node, scope: TypeScope, resolver: Resolver, type_: Scalar) -> int:
    """Return the value of an expression of a given type."""
    with resolver.step():
        operands = children(node)
        match node.type:
            case "integer_literal" if found := LITERAL.fullmatch(text_of(node).replace("_", "")):
                return wrapped(int(found[1], 10 if found[1].isdigit() else 0), type_)
            case "char_literal" if re.fullmatch(r"b?'([^\\]|\\[nrt0]|\\x\w\w)'", text_of(node)):
                return ord(ast.literal_eval(text_of(node).removeprefix("b")))
            case "boolean_literal":
                return int(text_of(node) == "true")
            case group if group in GROUPS and len(operands) == 1:
                return evaluate(operands[0], scope, resolver, type_)
            case "unary_expression" | "negative_literal" if (sign := text_of(node)[0]) in "-!":
                value = evaluate(operands[0], scope, resolver, type_)
                return wrapped(-value if sign == "-" else ~value, type_)
            case "type_cast_expression":
                cast_to = _integer(resolver.resolve(part(node, "type"), scope))
                default = cast_to if _is_literal(operands[0]) else primitive("i32", resolver)
                operand_type = _own_type(operands[0], scope, resolver) or default
                return wrapped(evaluate(operands[0], scope, resolver, operand_type), cast_to)
            case "binary_expression" if (sign := text_of(part(node, "operator"))) in OPERATORS:
                right_type = type_
                if sign in SHIFTS:
                    right_type = _own_type(operands[1], scope, resolver) or primitive("i32", resolver)
                left = evaluate(operands[0], scope, resolver, type_)
                right = evaluate(operands[1], scope, resolver, right_type)
                if (sign in "/%" and not right) or (sign in SHIFTS and not 0 <= right < 8 * type_.size):
                    raise InputError(f"`{text_of(node)}` divides by zero or shifts too far")
                value = OPERATORS[sign](left, right)
                if sign not in SHIFTS and wrapped(value, type_) != value:
                    raise InputError(f"`{text_of(node)}` overflows {type_.name}")
                return wrapped(value, type_)
            case "call_expression" | "field_expression" if inner := _inside_a_newtype(node, scope, resolver):
                return evaluate(inner, scope, resolver, type_)
            case "call_expression" if (size := _size_or_align_of(node, scope, resolver)) is not None:
                return size
            case name if name in PATHS:
                return _constant(node, scope, resolver)[0]
    raise InputError(f"`{text_of(node)[:60]}` cannot be worked out here; write the number in its place")


def read_integer(item: Item, resolver: Resolver) -> SizedInteger | None:
    """Return the value of a `const` item or an enum's variant, or None if it is not an integer."""
    with resolver.query(item.name):
        if not item.owner:
            # This raises if the build decides between several declarations.
            resolver.names.select(resolver.names.index.values[item.path])
        if item.node.type == "const_item":
            if part(item.node, "type").type in ("reference_type", "pointer_type", "array_type", "tuple_type"):
                return None
            declared = _declared_type(item, resolver)
            if not isinstance(declared, Scalar) or declared.kind not in INTEGER_KINDS:
                return None
        value, type_ = value_of(item, resolver)
    if item.node.type == "enum_variant" and type_.name == "isize":
        return with_enum_width(value)  # A repr(C) enum's values are written as isize, but are stored as in C.
    return value, 8 * type_.size


def value_of(item: Item, resolver: Resolver) -> tuple[int, Scalar]:
    """Return the value and the type of a `const` item or an enum's variant."""
    if item.node.type == "enum_variant":
        declaration = item.node.parent and item.node.parent.parent
        (enum,) = (owner for owner in resolver.names.index.types[item.module] if owner.node == declaration)
        values, type_ = discriminants(enum, resolver)
        return values[item.name], type_
    if item.node.id not in resolver.values:
        scope = TypeScope(item.module, {}, item.owner)
        type_ = _integer(_declared_type(item, resolver))
        with resolver.inside(item):
            resolver.values[item.node.id] = evaluate(part(item.node, "value"), scope, resolver, type_), type_
    return resolver.values[item.node.id]


def _declared_type(item: Item, resolver: Resolver) -> Type:
    """Return a `const` item's type. A newtype without a `repr` counts as the type that it wraps."""
    written = part(item.node, "type")
    try:
        return resolver.resolve(written, TypeScope(item.module, {}, item.owner))
    except UnspecifiedLayout:
        path = path_of(item.owner if text_of(written) == "Self" else written)
        found = resolver.names.find(path, item.module)
        body = found.node.child_by_field_name("body") if isinstance(found, Item) else None
        if not isinstance(found, Item) or not body or len(fields := body.children_by_field_name("type")) != 1:
            raise
        return resolver.resolve(fields[0], TypeScope(found.module))


def discriminants(item: Item, resolver: Resolver) -> tuple[dict[str, int], Scalar]:
    """Return the values of an enum's variants, and the type that they are written in."""
    if item.node.id not in resolver.enums:
        type_ = primitive(resolver.build.repr(item.attributes).integer or "isize", resolver)
        scope, body = TypeScope(item.module), part(item.node, "body")
        values, value = {}, -1
        with resolver.inside(item._replace(node=body)):
            for node, attributes in with_attributes(body):
                if not resolver.build.is_present(attributes):
                    continue
                written = node.child_by_field_name("value")
                value = evaluate(written, scope, resolver, type_) if written else value + 1
                fits = wrapped(value, type_) == value
                if written and _is_literal(written):  # Evaluating it in the enum's type may have wrapped it.
                    literal = evaluate(written, scope, resolver, primitive("i128", resolver))
                    fits = literal < 2 ** (8 * type_.size)
                if not fits:
                    raise InputError(f"the values of {item.name} do not fit its repr")
                values[syntax.name_of(node)] = value
        resolver.enums[item.node.id] = values, type_
    return resolver.enums[item.node.id]


def wrapped(value: int, type_: Scalar) -> int:
    """Return a value wrapped to fit a type, as Rust's `as` does."""
    bits = 1 if type_.kind == "bool" else 8 * type_.size
    sign = 1 << (bits - 1) if type_.kind == "signed" else 0
    return (value + sign) % (1 << bits) - sign


def _integer(type_: Type) -> Scalar:
    if not isinstance(type_, Scalar) or type_.kind not in INTEGER_KINDS:
        raise InputError("only integers can be worked out here")
    return type_


def primitive(name: str, resolver: Resolver) -> Scalar:
    """Return a primitive integer type, such as u32."""
    type_ = builtins.scalar(name, resolver.target)
    assert type_
    return type_


def _is_literal(node: Node) -> bool:
    if node.type in (*GROUPS, "unary_expression") and len(children(node)) == 1:
        return _is_literal(children(node)[0])
    return node.type == "integer_literal"


def _own_type(node: Node, scope: TypeScope, resolver: Resolver) -> Scalar | None:
    """Return the type that an expression has regardless of its context. A literal with no suffix has none."""
    with resolver.step():
        operands = children(node)
        match node.type:
            case "integer_literal":
                found = LITERAL.fullmatch(text_of(node).replace("_", ""))
                return builtins.scalar(found[2], resolver.target) if found and found[2] else None
            case "char_literal" | "boolean_literal":
                return primitive({"b": "u8", "'": "char"}.get(text_of(node)[0], "bool"), resolver)
            case "type_cast_expression":
                return _integer(resolver.resolve(part(node, "type"), scope))
            case "binary_expression" if text_of(part(node, "operator")) not in SHIFTS:
                return _own_type(operands[0], scope, resolver) or _own_type(operands[1], scope, resolver)
            case "call_expression" | "field_expression":
                inner = _inside_a_newtype(node, scope, resolver)
                return _own_type(inner, scope, resolver) if inner else primitive("usize", resolver)
            case name if name in PATHS:
                return _constant(node, scope, resolver)[1]
        return _own_type(operands[0], scope, resolver) if operands else None


def _inside_a_newtype(node: Node, scope: TypeScope, resolver: Resolver) -> Node | None:
    """Return the `x` of `Self(x)`, `Flags(x)`, `x.0` or `x.bits()`. Any other function could do anything."""
    function = node.child_by_field_name("function") or node
    arguments = children(node.child_by_field_name("arguments"))
    if function.type == "field_expression":
        is_plain = text_of(part(function, "field")) in ("0", "bits") and not arguments
        return part(function, "value") if is_plain and part(function, "value").type in PATHS else None
    if function.type not in PATHS or len(arguments) != 1:
        return None
    found = resolver.names.find(path_of(function), scope.module)
    if isinstance(found, Item) and found.node.type == "struct_item" and "{" not in text_of(found.node):
        return arguments[0]
    return arguments[0] if path_of(function) == ("Self",) else None


def _size_or_align_of(node: Node, scope: TypeScope, resolver: Resolver) -> int | None:
    function = part(node, "function")
    if function.type != "generic_function":
        return None
    found = resolver.names.find(path_of(part(function, "function")), scope.module, is_value=True)
    name = builtins.library_name(found.path) if isinstance(found, External) else None
    if name not in builtins.SIZE_FUNCTIONS:
        return None
    type_ = resolver.resolve(children(part(function, "type_arguments"))[0], scope)
    return type_.size if name == "size_of" else type_.align


def _constant(node: Node, scope: TypeScope, resolver: Resolver) -> tuple[int, Scalar]:
    """Return the value and type of a named constant, such as `N`, `Flags::READ` or `u32::MAX`."""
    path, names = path_of(node), resolver.names
    name = path[-1]
    if len(path) == 1 and name in scope.generics:
        argument, outer = scope.generics[name]
        type_ = _integer(resolver.resolve(*scope.generics[f"{name}:"]))
        return evaluate(argument, outer, resolver, type_), type_
    found = names.find(path, scope.module, is_value=True)
    if isinstance(found, External) and len(path) > 1 and path[0] not in scope.generics:
        owner_path = path_of(scope.self_type) if path[:-1] == ("Self",) else path[:-1]
        owner = names.find_behind_aliases(owner_path, scope.module)
        if isinstance(owner, Item):
            variants = names.index.values.get((*owner.path, name))
            found = names.select(variants or names.associated_constants[owner.node.id][name]) or found
        elif isinstance(owner, External) and (limit := _integer_limit(owner.path, name, resolver)):
            return limit
    if isinstance(found, Item) and found.node.type in ("const_item", "enum_variant"):
        return value_of(found, resolver)
    if macro := names.index.macro_of_name.get(name):
        raise macro.may_declare(name)
    fix = "Write the number in its place"
    if len(path) == 1:
        fix = f"Add it to the text, as in `const {name}: usize = …;`"
    raise Unresolved(f"the constant {text_of(node)} is not declared. {fix}", (text_of(node), *path[:-1]))


def _integer_limit(owner: tuple[str, ...], name: str, resolver: Resolver) -> tuple[int, Scalar] | None:
    """Return the MIN, MAX or BITS of a built-in integer type."""
    type_ = builtins.scalar(builtins.library_name(owner) or "", resolver.target)
    if not type_ or type_.kind == "float" or not re.fullmatch(r"[iu]\d+|[iu]size|c_\w+", type_.name):
        return None
    bits = 8 * type_.size
    if name == "BITS":
        return bits, primitive("u32", resolver)
    lowest = -(2 ** (bits - 1)) if type_.kind == "signed" else 0
    return {"MIN": (lowest, type_), "MAX": (lowest + 2**bits - 1, type_)}.get(name)
