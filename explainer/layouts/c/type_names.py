"""Read a type as clang prints it, such as `int (*[2])(float *, ...)`, which is from the inside out."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

TOKENS = re.compile(r"[()\[\],<>*&^]|[^()\[\],<>*&^]+")
OPENERS, CLOSERS, POINTERS = {"(", "[", "<"}, {")", "]", ">"}, {"*", "&", "^"}
HAS_BRACKETS_OF_ITS_OWN = re.compile(r"(__attribute__|typeof\w*|decltype|_Atomic|_BitInt|noexcept|throw) ?$")


class Shape(NamedTuple):
    """A type behind its typedefs: the lengths of any arrays, and their element. A flexible array has length 0.

    The `base` is a Record, an Enum, a Prototype or a built-in's name. It is "*" or "&" where there is a `pointee`.
    """

    lengths: tuple[int, ...]
    base: Any
    pointee: Shape | None = None


class Member(NamedTuple):
    """A field or a parameter. An anonymous struct or union and an unnamed bit-field have no name."""

    name: str
    type_name: str
    shape: Shape
    is_bit_field: bool = False


@dataclass(eq=False)
class Prototype:
    """A function's type. In C, `f()` says nothing of its parameters, so they are None."""

    parameters: list[Member] | None
    result: Member
    is_variadic: bool
    attributes: str
    """What follows the parameters, such as `__attribute__((stdcall))`."""


def read(text: str, named: Callable[[str], Shape]) -> Shape:
    """Return the shape of a type with no qualifiers, given a way to look up the name that it starts with."""
    if not re.search(r"[(\[*&^]", text):
        return named(text.strip())
    return _read(_grouped(text), named)


def _grouped(text: str) -> list[Any]:
    """Return the tokens, with each pair of brackets as a list that starts and ends with them."""
    stack: list[list[Any]] = [[]]
    for token in filter(str.strip, TOKENS.findall(text)):
        if token in OPENERS:
            stack[-1].append(group := [token])
            stack.append(group)
        else:
            (stack.pop() if token in CLOSERS and len(stack) > 1 else stack[-1]).append(token)
    return stack[0]


def _text(tokens: list[Any]) -> str:
    return "".join(each if isinstance(each, str) else _text(each) for each in tokens)


def _read(tokens: list[Any], named: Callable[[str], Shape]) -> Shape:
    end = 0
    while end < len(tokens) and not _is_declarator(tokens, end):
        end += 1
    name = _text(tokens[:end]).strip()
    return _declared(named(name), name, tokens[end:], named)


def _is_declarator(tokens: list[Any], place: int) -> bool:
    if isinstance(token := tokens[place], str):
        return token in POINTERS
    return token[0] != "<" and not HAS_BRACKETS_OF_ITS_OWN.search(_text(tokens[max(place - 1, 0) : place]))


def _declared(shape: Shape, name: str, tokens: list[Any], named: Callable[[str], Shape]) -> Shape:
    """Stars bind to the type first, then brackets from the right, and last whatever stands in `(* …)`."""
    parts = [each for place, each in enumerate(tokens) if _is_declarator(tokens, place)]
    attributes = _text([token for place, token in enumerate(tokens) if not _is_declarator(tokens, place)])
    while parts and isinstance(parts[0], str):
        star = parts.pop(0)
        shape, name = Shape((), "&" if star == "&" else "*", shape), f"{name} {star}".replace("* *", "**")
    is_nested = parts and parts[0][0] == "(" and re.match(r"\(([\w:]+::)?[*&^]", _text(parts[0]))
    inner = parts.pop(0)[1:-1] if is_nested else []
    for group in reversed(parts):
        if group[0] == "[":
            length = _text(group[1:-1])
            shape = shape._replace(lengths=(int(length) if length.isdigit() else 0, *shape.lengths))
        else:
            shape = Shape((), _prototype(group[1:-1], Member("", name, shape), attributes, named))
    return _declared(shape, name, inner, named) if inner else shape


def _prototype(
    tokens: list[Any], result: Member, attributes: str, named: Callable[[str], Shape]
) -> Prototype:
    listed: list[list[Any]] = [[]]
    for token in tokens:
        listed.append([]) if token == "," else listed[-1].append(token)
    texts = [_text(each).strip() for each in listed]
    parameters = [
        Member("", text, _read(each, named))
        for text, each in zip(texts, listed, strict=True)
        if text not in ("", "void", "...")
    ]
    return Prototype(parameters if tokens else None, result, texts[-1] == "...", attributes)
