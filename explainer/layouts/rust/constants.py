"""Whole-number constant expressions: array lengths and the values of enums."""

import ast
import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.parts import Scalar, Type
from explainer.layouts.rust import builtins
from explainer.layouts.rust.context import Types
from explainer.layouts.rust.names import Scope
from explainer.layouts.rust.syntax import PATHS, Item, children, part, path_of, text_of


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
LITERAL = re.compile(r"(0x[\da-fA-F]+|0o[0-7]+|0b[01]+|\d{1,40})([iu](?:\d+|size))?")


def evaluate(node: Node, scope: Scope, types: Types, within: Type | None = None) -> int:
    """Return an expression's value. `within` is its type, where that is known; `!` needs it."""
    with types.deeper():
        operands = children(node)
        match node.type:
            case "integer_literal" if found := LITERAL.fullmatch(text_of(node).replace("_", "")):
                return int(found[1], 10 if found[1].isdigit() else 0)
            case "char_literal" if re.fullmatch(r"b?'([^\\]|\\[nrt0]|\\x\w\w)'", text_of(node)):
                return ord(ast.literal_eval(text_of(node).removeprefix("b")))
            case "parenthesized_expression" | "block" if len(operands) == 1:
                return evaluate(operands[0], scope, types, within)
            case "unary_expression" if text_of(node)[0] == "-":
                return -evaluate(operands[0], scope, types, within)
            case "unary_expression" if text_of(node)[0] == "!" and (
                kind := _suffix(operands[0], types) or within
            ):
                return wrapped(~evaluate(operands[0], scope, types, kind), kind)
            case "type_cast_expression":
                return wrapped(evaluate(operands[0], scope, types), types.resolve(part(node, "type"), scope))
            case "binary_expression" if (sign := text_of(part(node, "operator"))) in OPERATORS:
                left, right = (evaluate(operand, scope, types, within) for operand in operands)
                if (sign in "/%" and not right) or (sign in ("<<", ">>") and not 0 <= right < 128):
                    raise InputError(f"`{text_of(node)}` divides by zero or shifts too far")
                if abs(value := OPERATORS[sign](left, right)) >= 2**128:
                    raise InputError(f"`{text_of(node)}` overflows")
                return value
            case "call_expression" if (result := _call(node, scope, types, within)) is not None:
                return result
            case kind_of_node if kind_of_node in PATHS:
                return _named(node, scope, types)
    raise InputError(f"`{text_of(node)[:60]}` cannot be worked out here; write the number in its place")


def value_of(item: Item, types: Types, within: Type | None = None) -> int:
    """Return the value of a `const` item."""
    if item.node.id not in types.values:
        scope = Scope(item.module, {})
        with types.inside(item):
            declared = within or types.resolve(part(item.node, "type"), scope)
            types.values[item.node.id] = evaluate(part(item.node, "value"), scope, types, declared)
    return types.values[item.node.id]


def wrapped(value: int, kind: Type) -> int:
    """Return `value as kind`."""
    if not isinstance(kind, Scalar) or kind.kind not in ("signed", "unsigned"):
        raise InputError("only a cast to an integer can be worked out here")
    bits = 8 * kind.size
    sign = 1 << (bits - 1) if kind.kind == "signed" else 0
    return (value + sign) % (1 << bits) - sign


def _suffix(node: Node, types: Types) -> Scalar | None:
    found = LITERAL.fullmatch(text_of(node).replace("_", ""))
    return builtins.scalar(found[2], types.target) if found and found[2] else None


def _call(node: Node, scope: Scope, types: Types, within: Type | None) -> int | None:
    function, arguments = part(node, "function"), children(part(node, "arguments"))
    if function.type == "generic_function":
        name = path_of(part(function, "function"))[-1]
        if name in ("size_of", "align_of"):
            kind = types.resolve(children(part(function, "type_arguments"))[0], scope)
            return kind.size if name == "size_of" else kind.align
    elif function.type in PATHS and len(arguments) == 1:
        # The constructor of a newtype, as in `Self(3)`. Any other function could do anything.
        path = path_of(function)
        if path == ("Self",) or isinstance(types.names.find(path, scope.module), Item):
            return evaluate(arguments[0], scope, types, within)
    return None


def _named(node: Node, scope: Scope, types: Types) -> int:
    path = path_of(node)
    if len(path) == 1 and path[0] in scope.generics:
        return evaluate(*scope.generics[path[0]], types)
    if isinstance(item := types.names.find(path, scope.module, is_value=True), Item):
        return value_of(item, types)
    if len(path) > 1 and isinstance(owner := types.find_type(path[:-1], [], scope), Scalar):
        bits = 8 * owner.size
        lowest = -(1 << (bits - 1)) if owner.kind == "signed" else 0
        known = {"BITS": bits, "MIN": lowest, "MAX": lowest + (1 << bits) - 1, **owner.constants}
        if path[-1] in known:
            return known[path[-1]]
    raise InputError(
        f"the constant {text_of(node)} is not declared. Add it to the text, as in `const {path[-1]}: usize = …;`"
    )
