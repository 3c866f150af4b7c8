"""Parse Rust with tree-sitter, read the parts of its tree, and explain its syntax errors."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from explainer.base.report import InputError

# tree-sitter is loaded only to parse, so that the rest of the package works without it.
if TYPE_CHECKING:
    from tree_sitter import Node as Node
else:
    Node = Any

Path: TypeAlias = tuple[str, ...]
"""The segments of a path. A path that starts with `::` has an empty first segment."""

MAX_SOURCE_BYTES = 32 << 20
MAX_DEPTH = 64
COMMENTS = ("line_comment", "block_comment")
PATHS = ("identifier", "type_identifier", "primitive_type", "scoped_identifier", "scoped_type_identifier")
# To explain a syntax error, each of these is inserted after each token near it, until the item parses.
MISSING_CHARACTERS = ",;:)]>}={"
# Before that, each word near it is replaced by the one of these that it resembles.
KEYWORDS = ("struct", "union", "enum", "type", "const", "pub")
MAX_TOKENS_TRIED, MAX_BYTES_REPARSED = 24, 20_000
STD_PREFIX = re.compile(r"(::)?\b(std|core)(::(os::raw|ffi|option|marker|mem))::")
# Valid Rust that the grammar lacks: words that mean nothing to a layout, and a space after a macro's `$`.
NOT_IN_THE_GRAMMAR = re.compile(
    r"safe(?<=\ssafe)(?=\s+(?:fn|static)\s)|unsafe(?=\s+static\s)|pub(?=\s+type\s+\w+\s*;)"
)
SPACED_VARIABLE = re.compile(r"\$(\s+)(?=\w)")


class Origin(NamedTuple):
    """The file and line at which a syntax tree starts. `file` is "" for the text that the user gave."""

    file: str = ""
    first_line: int = 1

    def line_of(self, node: Node) -> str:
        """Return a node's line and file, for a message."""
        return f"line {self.first_line + node.start_point[0]}" + (f" of {self.file}" if self.file else "")


def parse(text: str) -> Node:
    """Return the root of the syntax tree."""
    import tree_sitter_rust
    from tree_sitter import Language, Parser

    text = SPACED_VARIABLE.sub(r"\1$", NOT_IN_THE_GRAMMAR.sub("", text))
    return Parser(Language(tree_sitter_rust.language())).parse(text.encode(errors="replace")).root_node


def syntax_error(item: Node, origin: Origin) -> str:
    """Return the line of the first error in an item, and what was expected there."""
    error = item
    while not error.is_error and (inner := [child for child in error.children if child.has_error]):
        error = inner[0]
    while item.parent and item.parent.type not in ("source_file", "declaration_list"):
        item = item.parent
    start = item.prev_named_sibling if item.is_error and item.prev_named_sibling else item
    end = item.next_named_sibling if item.is_error and item.next_named_sibling else item
    whole = item.parent or item
    if end.end_byte - start.start_byte <= MAX_BYTES_REPARSED:
        text = (whole.text or b"")[start.start_byte - whole.start_byte : end.end_byte - whole.start_byte]
        tokens = [token for node in dict.fromkeys([start, item, end]) for token in _tokens(node)]
        tokens.sort(
            key=lambda token: max(error.start_byte - token.end_byte, token.end_byte - error.end_byte, 0)
        )
        nearest = sorted(tokens[:MAX_TOKENS_TRIED], key=lambda token: -token.end_byte)
        for token in nearest:
            word = text_of(token)
            before, after = (
                text[: token.start_byte - start.start_byte],
                text[token.end_byte - start.start_byte :],
            )
            for keyword in get_close_matches(word.lower(), KEYWORDS, n=1):
                if not parse(f"{before.decode()}{keyword}{after.decode()}").has_error:
                    return f"a syntax error on {origin.line_of(token)}: expected `{keyword}` in place of `{word}`"
        for missing, token in product(MISSING_CHARACTERS, nearest):
            cut = token.end_byte - start.start_byte
            if not parse(f"{text[:cut].decode()}{missing} {text[cut:].decode()}").has_error:
                return f"a syntax error on {origin.line_of(token)}: expected `{missing}` after `{text_of(token)[:30]}`"
    found = f"`{error.type}`" if error.is_missing else f"something other than `{text_of(error)[:40]}`"
    return f"a syntax error on {origin.line_of(error)}: expected {found}"


def _tokens(node: Node) -> Iterator[Node]:
    if node.type in COMMENTS or node.is_missing:
        return
    if not node.children:
        yield node
    for child in node.children:
        yield from _tokens(child)


def with_attributes(parent: Node | None) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Yield each child with the attributes before it. An attribute with a syntax error is kept too."""
    pending: list[Node] = []
    for node in children(parent):
        if node.type == "attribute_item":
            pending.append(node)
        elif node.type == "ERROR":
            yield node, ()
            if "#" in text_of(node):
                pending.append(node)
        elif node.type not in ("visibility_modifier", "inner_attribute_item"):
            yield node, tuple(pending)
            pending = []


def children(node: Node | None) -> list[Node]:
    """Return a node's named children, without the comments."""
    return [child for child in node.named_children if child.type not in COMMENTS] if node else []


def part(node: Node, name: str) -> Node:
    """Return a child that the grammar requires."""
    child = node.child_by_field_name(name)
    if child is None:
        raise InputError(f"`{text_of(node)[:60]}` on line {node.start_point[0] + 1} has no {name}")
    return child


def text_of(node: Node | None) -> str:
    """Return a node's source, on one line."""
    return " ".join(node.text.decode().split()) if node and node.text else ""


def short_type_name(node: Node) -> str:
    """Return a type as it is written, without prefixes such as `std::os::raw::`."""
    return STD_PREFIX.sub("", text_of(node))


def name_of(node: Node) -> str:
    """Return the name that a node declares."""
    return text_of(node.child_by_field_name("name")).removeprefix("r#")


def path_of(node: Node | None) -> Path:
    """Return the segments of a path."""
    return tuple(segment.strip().removeprefix("r#") for segment in text_of(node).split("::")) if node else ()
