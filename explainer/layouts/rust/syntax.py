"""An index of a file's items, by path. Nothing in an item is looked at until it is asked for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from explainer.base.report import InputError

Path: TypeAlias = tuple[str, ...]

MAX_SOURCE_BYTES = 32 << 20
MAX_DEPTH = 64
RECORDS = ("struct_item", "union_item")
DECLARATIONS = (*RECORDS, "enum_item", "type_item", "const_item")
COMMENTS = ("line_comment", "block_comment")
PATHS = ("identifier", "type_identifier", "primitive_type", "scoped_identifier", "scoped_type_identifier")


class Item(NamedTuple):
    """A declaration or a `use`. Its attributes include those of the modules around it."""

    name: str
    node: Node
    module: Path
    attributes: tuple[Node, ...]
    imports: Path | None = None

    @property
    def line(self) -> int:
        return self.node.start_point[0] + 1

    @property
    def is_record(self) -> bool:
        """Whether it is a struct or union that needs no generic arguments."""
        parameters = children(self.node.child_by_field_name("type_parameters"))
        return self.node.type in RECORDS and all(node.type == "lifetime_parameter" for node in parameters)


class Index:
    """The items of one source text. A path has several where `cfg` chooses between them."""

    def __init__(self, source: str) -> None:
        self.types: dict[Path, list[Item]] = defaultdict(list)
        self.values: dict[Path, list[Item]] = defaultdict(list)
        self.paths_named: dict[str, dict[Path, None]] = defaultdict(dict)
        self.globs: dict[Path, list[Path]] = defaultdict(list)
        self.constants_of: dict[Path, list[Item]] = defaultdict(list)
        """The constants declared with each type, or in an `impl` of it."""
        self.error_lines: list[int] = []
        self._add_module(parse(source.encode(errors="replace")), (), ())

    def _add_module(self, body: Node, module: Path, inherited: tuple[Node, ...]) -> None:
        if len(module) > MAX_DEPTH:
            raise InputError(f"modules are nested more than {MAX_DEPTH} deep")
        for node, own in attributed(body):
            attributes = (*inherited, *own)
            if node.type in DECLARATIONS:
                item = Item(name_of(node), node, module, attributes)
                self._add(item)
                if (
                    node.type == "const_item"
                    and (kind := node.child_by_field_name("type"))
                    and kind.type in PATHS
                ):
                    self.constants_of[
                        (*module, *(p for p in path_of(kind) if p not in ("root", *module)))
                    ].append(item)
            elif node.type == "mod_item" and (inner := node.child_by_field_name("body")):
                self._add_module(inner, (*module, name_of(node)), attributes)
            elif node.type == "impl_item" and not node.child_by_field_name("trait"):
                self._add_associated(node, module, attributes)
            elif node.type == "use_declaration" and (argument := node.child_by_field_name("argument")):
                for name, path in _imports(argument, ()):
                    if name == "*":
                        self.globs[module].append(path)
                    else:
                        self._add(Item(name, node, module, attributes, path))
            elif node.type == "ERROR":
                self.error_lines.append(node.start_point[0] + 1)

    def _add(self, item: Item) -> None:
        path = (*item.module, item.name)
        if item.node.type != "const_item":
            self.types[path].append(item)
        if item.node.type == "const_item" or item.imports:
            self.values[path].append(item)
        self.paths_named[item.name][path] = None

    def _add_associated(self, block: Node, module: Path, attributes: tuple[Node, ...]) -> None:
        owner, body = block.child_by_field_name("type"), block.child_by_field_name("body")
        if owner and body and owner.type in PATHS:
            path = (*module, path_of(owner)[-1])
            for node, own in attributed(body):
                if node.type == "const_item":
                    item = Item(name_of(node), node, path, (*attributes, *own))
                    self._add(item)
                    if text_of(node.child_by_field_name("type")) in ("Self", path[-1]):
                        self.constants_of[path].append(item)


def parse(data: bytes) -> Node:
    """Return the root of the syntax tree."""
    return Parser(Language(tree_sitter_rust.language())).parse(data).root_node


def attributed(parent: Node) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Yield each child with the attributes before it. One that is broken counts, so that it is not lost."""
    pending: list[Node] = []
    for node in parent.named_children:
        if node.type == "attribute_item":
            pending.append(node)
        elif node.type == "ERROR":
            yield node, ()
            pending += [node] if "#" in text_of(node) else []
        elif node.type not in (*COMMENTS, "visibility_modifier", "inner_attribute_item"):
            yield node, tuple(pending)
            pending = []


def children(node: Node | None) -> list[Node]:
    """Return a node's named children, less the comments."""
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


def name_of(node: Node) -> str:
    """Return the name that a node declares."""
    return text_of(node.child_by_field_name("name")).removeprefix("r#")


def path_of(node: Node) -> Path:
    """Return the segments of a path."""
    return tuple(
        segment.strip().removeprefix("r#") for segment in text_of(node).split("::") if segment.strip()
    )


def _imports(node: Node, prefix: Path) -> Iterator[tuple[str, Path]]:
    if node.type == "use_as_clause":
        yield text_of(part(node, "alias")), (*prefix, *path_of(part(node, "path")))
    elif node.type == "scoped_use_list":
        path = node.child_by_field_name("path")
        yield from _imports(part(node, "list"), (*prefix, *(path_of(path) if path else ())))
    elif node.type == "use_list":
        for child in children(node):
            yield from _imports(child, prefix)
    elif whole := prefix if text_of(node) == "self" else (*prefix, *path_of(node)):
        yield whole[-1], whole[:-1] if whole[-1] == "*" else whole
