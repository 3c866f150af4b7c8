"""Whole-number constant expressions, each in the width of its own type: array lengths, and values."""

import ast
import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.parts import Scalar, Type, Unspecified
from explainer.layouts.rust import builtins
from explainer.layouts.rust.context import Types
from explainer.layouts.rust.index import Item
from explainer.layouts.rust.names import Outside, Scope
from explainer.layouts.rust.syntax import PATHS, attributed, children, name_of, part, path_of, text_of
from explainer.layouts.sources import Unresolved


def _divide(left: int, right: int) -> int:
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
GROUPS = ("parenthesized_expression", "block")


def evaluate(node: Node, scope: Scope, types: Types, kind: Scalar) -> int:
    """Return the value of an expression of type `kind`."""
    with types.deeper():
        operands = children(node)
        match node.type:
            case "integer_literal" if found := LITERAL.fullmatch(text_of(node).replace("_", "")):
                return wrapped(int(found[1], 10 if found[1].isdigit() else 0), kind)
            case "char_literal" if re.fullmatch(r"b?'([^\\]|\\[nrt0]|\\x\w\w)'", text_of(node)):
                return ord(ast.literal_eval(text_of(node).removeprefix("b")))
            case "boolean_literal":
                return int(text_of(node) == "true")
            case group if group in GROUPS and len(operands) == 1:
                return evaluate(operands[0], scope, types, kind)
            case "unary_expression" | "negative_literal" if (sign := text_of(node)[0]) in "-!":
                value = evaluate(operands[0], scope, types, kind)
                return wrapped(-value if sign == "-" else ~value, kind)
            case "type_cast_expression":
                target = _integer(types.resolve(part(node, "type"), scope))
                own = _own_type(operands[0], scope, types) or (
                    target if _is_literal(operands[0]) else _named("i32", types)
                )
                return wrapped(evaluate(operands[0], scope, types, own), target)
            case "binary_expression" if (sign := text_of(part(node, "operator"))) in OPERATORS:
                other = (
                    (_own_type(operands[1], scope, types) or _named("i32", types)) if sign in SHIFTS else kind
                )
                left, right = (
                    evaluate(operands[0], scope, types, kind),
                    evaluate(operands[1], scope, types, other),
                )
                if (sign in "/%" and not right) or (sign in SHIFTS and not 0 <= right < 8 * kind.size):
                    raise InputError(f"`{text_of(node)}` divides by zero or shifts too far")
                value = OPERATORS[sign](left, right)
                if sign not in SHIFTS and wrapped(value, kind) != value:
                    raise InputError(f"`{text_of(node)}` overflows {kind.name}")
                return wrapped(value, kind)
            case "call_expression" | "field_expression" if inner := _inside_a_newtype(node, scope, types):
                return evaluate(inner, scope, types, kind)
            case "call_expression" if (measure := _measure(node, scope, types)) is not None:
                return measure
            case name if name in PATHS:
                return _constant(node, scope, types)[0]
    raise InputError(f"`{text_of(node)[:60]}` cannot be worked out here; write the number in its place")


def value_of(item: Item, types: Types) -> tuple[int, Scalar]:
    """Return the value and the type of a `const` item or an enum's variant."""
    if item.node.type == "enum_variant":
        owner = next(
            each
            for each in types.names.index.types[item.module]
            if each.node.end_byte > item.node.start_byte >= each.node.start_byte
            and each.origin == item.origin
        )
        values, kind = discriminants(owner, types)
        return values[item.name], kind
    if item.node.id not in types.values:
        scope = Scope(item.module, {}, item.owner)
        kind = _integer(type_of(item, types))
        with types.inside(item):
            types.values[item.node.id] = evaluate(part(item.node, "value"), scope, types, kind), kind
    return types.values[item.node.id]


def type_of(item: Item, types: Types) -> Type:
    """Return a `const` item's type. A newtype holds the same value with a `repr` or without."""
    written = part(item.node, "type")
    try:
        return types.resolve(written, Scope(item.module, {}, item.owner))
    except Unspecified:
        found = types.names.find(path_of(item.owner if text_of(written) == "Self" else written), item.module)
        body = found.node.child_by_field_name("body") if isinstance(found, Item) else None
        if not isinstance(found, Item) or not body or len(fields := body.children_by_field_name("type")) != 1:
            raise
        return types.resolve(fields[0], Scope(found.module, {}))


def discriminants(item: Item, types: Types) -> tuple[dict[str, int], Scalar]:
    """Return the values of an enum's variants, and the type that they are written in."""
    if item.node.id not in types.enums:
        kind, values, value = _named(types.build.repr(item.attributes).integer or "isize", types), {}, -1
        with types.inside(item._replace(node=part(item.node, "body"))):
            for node, attributes in attributed(part(item.node, "body")):
                if types.build.is_present(attributes):
                    written = node.child_by_field_name("value")
                    is_too_large = (
                        written
                        and _is_literal(written)
                        and evaluate(written, Scope((), {}), types, _named("i128", types)) >> 8 * kind.size
                        > 0
                    )
                    value = evaluate(written, Scope(item.module, {}), types, kind) if written else value + 1
                    if is_too_large or wrapped(value, kind) != value:
                        raise InputError(f"the values of {item.name} do not fit its repr")
                    values[name_of(node)] = value
        types.enums[item.node.id] = values, kind
    return types.enums[item.node.id]


def wrapped(value: int, kind: Scalar) -> int:
    """Return `value as kind`."""
    bits = 1 if kind.kind == "bool" else 8 * kind.size
    sign = 1 << (bits - 1) if kind.kind == "signed" else 0
    return (value + sign) % (1 << bits) - sign


def _integer(kind: Type) -> Scalar:
    if not isinstance(kind, Scalar) or kind.kind not in ("signed", "unsigned", "bool"):
        raise InputError("only integers can be worked out here")
    return kind


def _named(name: str, types: Types) -> Scalar:
    kind = builtins.scalar(name, types.target)
    assert kind
    return kind


def _is_literal(node: Node) -> bool:
    if node.type in (*GROUPS, "unary_expression") and len(children(node)) == 1:
        return _is_literal(children(node)[0])
    return node.type == "integer_literal"


def _own_type(node: Node, scope: Scope, types: Types) -> Scalar | None:
    """Return the type that an expression has whatever is around it. Bare literals have none."""
    with types.deeper():
        operands = children(node)
        match node.type:
            case "integer_literal":
                found = LITERAL.fullmatch(text_of(node).replace("_", ""))
                return builtins.scalar(found[2], types.target) if found and found[2] else None
            case "char_literal" | "boolean_literal":
                return _named({"b": "u8", "'": "char"}.get(text_of(node)[0], "bool"), types)
            case "type_cast_expression":
                return _integer(types.resolve(part(node, "type"), scope))
            case "binary_expression" if text_of(part(node, "operator")) not in SHIFTS:
                return _own_type(operands[0], scope, types) or _own_type(operands[1], scope, types)
            case "call_expression" | "field_expression":
                inner = _inside_a_newtype(node, scope, types)
                return _own_type(inner, scope, types) if inner else _named("usize", types)
            case name if name in PATHS:
                return _constant(node, scope, types)[1]
        return _own_type(operands[0], scope, types) if operands else None


def _inside_a_newtype(node: Node, scope: Scope, types: Types) -> Node | None:
    """Return the `x` of `Self(x)`, `Flags(x)`, `x.0` or `x.bits()`. Any other function could do anything."""
    function = node.child_by_field_name("function") or node
    arguments = children(node.child_by_field_name("arguments"))
    if function.type == "field_expression":
        is_plain = text_of(part(function, "field")) in ("0", "bits") and not arguments
        return part(function, "value") if is_plain and part(function, "value").type in PATHS else None
    if function.type not in PATHS or len(arguments) != 1:
        return None
    found = types.names.find(path_of(function), scope.module)
    is_struct = (
        isinstance(found, Item) and found.node.type == "struct_item" and "{" not in text_of(found.node)
    )
    return arguments[0] if is_struct or path_of(function) == ("Self",) else None


def _measure(node: Node, scope: Scope, types: Types) -> int | None:
    function = part(node, "function")
    if function.type != "generic_function":
        return None
    found = types.names.find(path_of(part(function, "function")), scope.module, is_value=True)
    name = builtins.library_name(found.path) if isinstance(found, Outside) else None
    if name not in builtins.MEASURES:
        return None
    kind = types.resolve(children(part(function, "type_arguments"))[0], scope)
    return kind.size if name == "size_of" else kind.align


def _constant(node: Node, scope: Scope, types: Types) -> tuple[int, Scalar]:
    path = path_of(node)
    if len(path) == 1 and path[0] in scope.generics:
        argument, outer = scope.generics[path[0]]
        kind = _integer(types.resolve(*scope.generics[f"{path[0]}:"]))
        return evaluate(argument, outer, types, kind), kind
    found = types.names.find(path, scope.module, is_value=True)
    if isinstance(found, Outside) and len(path) > 1 and path[0] not in scope.generics:
        written = path_of(scope.owner) if path[:-1] == ("Self",) else path[:-1]
        owner = types.names.unaliased(types.names.find(written, scope.module))
        if isinstance(owner, Item):
            variants = types.names.index.values.get((*owner.path, path[-1]))
            found = types.names.present(variants or types.names.associated[owner.node.id][path[-1]]) or found
        elif isinstance(owner, Outside) and (
            number := builtins.scalar(builtins.library_name(owner.path) or "", types.target)
        ):
            bits = 8 * number.size
            lowest = -(1 << (bits - 1)) if number.kind == "signed" else 0
            known = {
                "BITS": (bits, _named("u32", types)),
                "MIN": (lowest, number),
                "MAX": (lowest + 2**bits - 1, number),
            }
            if (
                path[-1] in known
                and re.fullmatch(r"[iu]\d+|[iu]size|c_\w+", number.name)
                and number.kind != "float"
            ):
                return known[path[-1]]
    if isinstance(found, Item) and found.node.type in ("const_item", "enum_variant"):
        return value_of(found, types)
    advice = (
        f"Add it to the text, as in `const {path[0]}: usize = …;`"
        if len(path) == 1
        else "Write the number in its place"
    )
    if macro := types.names.index.from_macros.get(path[-1]):
        raise macro.may_declare(path[-1])
    raise Unresolved(f"the constant {text_of(node)} is not declared. {advice}", (text_of(node), *path[:-1]))
