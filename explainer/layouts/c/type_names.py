"""C's types, and a parser for them as clang prints them, such as `int (*[2])(float *, ...)`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

TOKENS = re.compile(r"[()\[\],<>*&^]|[^()\[\],<>*&^]+")
OPENERS, CLOSERS, POINTERS = {"(", "[", "<"}, {")", "]", ">"}, {"*", "&", "^"}
TAKES_ARGUMENTS = re.compile(r"(__attribute__|typeof\w*|decltype|_Atomic|_BitInt|noexcept|throw) ?$")


class CType(NamedTuple):
    """A type with its typedefs resolved. `lengths` are those of any arrays, with 0 for a flexible array."""

    base: Any
    """A CRecord, a CEnum, a Prototype or the name of a built-in type. It is "*" or "&" if there is a `pointee`."""
    lengths: tuple[int, ...] = ()
    pointee: CType | None = None
    alias: str = ""
    """A standard typedef, such as size_t, which says more about a field than the `unsigned long` behind it."""


class CMember(NamedTuple):
    """A field or a parameter. An anonymous struct or union and an unnamed bit-field have no name."""

    name: str
    type_name: str
    type: CType
    is_bit_field: bool = False


@dataclass(eq=False)
class CEnum:
    """An enum. `underlying` is its underlying type, if it declares one, and `spelling` is how C refers to it."""

    name: str
    constants: dict[str, int]
    underlying: str | None
    spelling: str


@dataclass(eq=False)
class CRecord:
    """A struct or union. `spellings` maps each of its names to the way that C writes it, such as `struct S`."""

    is_union: bool
    members: list[CMember] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    is_defined: bool = False
    is_plain: bool = True
    """False for a C++ class with base classes or virtual functions."""


@dataclass(eq=False)
class Prototype:
    """A function's type. In C, `f()` says nothing about its parameters, so they are None."""

    parameters: list[CMember] | None
    result: CMember
    is_variadic: bool
    attributes: str
    """What follows the parameters, such as `__attribute__((stdcall))`."""


def parse_type(text: str, look_up: Callable[[str], CType]) -> CType:
    """Parse a type that has no qualifiers. `look_up` resolves the name that it starts with."""
    if not re.search(r"[(\[*&^]", text):
        return look_up(text.strip())
    # Split it into tokens. Each pair of brackets becomes a nested list that includes the brackets.
    stack: list[list[Any]] = [[]]
    for token in filter(str.strip, TOKENS.findall(text)):
        if token in OPENERS:
            stack[-1].append(group := [token])
            stack.append(group)
        else:
            stack[-1].append(token)
            if token in CLOSERS and len(stack) > 1:
                stack.pop()
    return _parse(stack[0], look_up)


def _text(tokens: list[Any]) -> str:
    return "".join(token if isinstance(token, str) else _text(token) for token in tokens)


def _parse(tokens: list[Any], look_up: Callable[[str], CType]) -> CType:
    """Start from the name. Apply the stars, then the brackets from right to left, and then whatever is in `(* …)`."""
    end = next((index for index in range(len(tokens)) if _is_declarator(tokens, index)), len(tokens))
    name, tokens = _text(tokens[:end]).strip(), tokens[end:]
    c_type = look_up(name)
    while tokens:
        parts = [token for index, token in enumerate(tokens) if _is_declarator(tokens, index)]
        attributes = _text([token for index, token in enumerate(tokens) if not _is_declarator(tokens, index)])
        while parts and isinstance(parts[0], str):
            star = parts.pop(0)
            c_type = CType("&" if star == "&" else "*", pointee=c_type)
            name = f"{name} {star}".replace("* *", "**")
        is_nested = parts and parts[0][0] == "(" and re.match(r"\(([\w:]+::)?[*&^]", _text(parts[0]))
        tokens = parts.pop(0)[1:-1] if is_nested else []
        for group in reversed(parts):
            inside = group[1:-1]
            if group[0] == "[":
                length = int(_text(inside)) if _text(inside).isdigit() else 0
                c_type = c_type._replace(lengths=(length, *c_type.lengths))
            else:
                c_type = CType(_prototype(inside, CMember("", name, c_type), attributes, look_up))
    return c_type


def _is_declarator(tokens: list[Any], index: int) -> bool:
    """Return whether a token makes a pointer, an array or a function of the type before it."""
    if isinstance(token := tokens[index], str):
        return token in POINTERS
    return token[0] != "<" and not TAKES_ARGUMENTS.search(_text(tokens[max(index - 1, 0) : index]))


def _prototype(
    tokens: list[Any], result: CMember, attributes: str, look_up: Callable[[str], CType]
) -> Prototype:
    parameters, current, text = [], [], ""
    for token in (*tokens, ","):
        if token != ",":
            current.append(token)
            continue
        text = _text(current).strip()
        if text not in ("", "void", "..."):
            parameters.append(CMember("", text, _parse(current, look_up)))
        current = []
    return Prototype(parameters if tokens else None, result, text == "...", attributes)
