"""An index of a crate's items, by path. Nothing in an item is looked at until it is asked for."""

import pathlib
import re
from collections import defaultdict
from collections.abc import Iterator
from os.path import relpath
from typing import NamedTuple

from tree_sitter import Node

from explainer.base.report import InputError
from explainer.layouts.rust import syntax
from explainer.layouts.rust.syntax import Origin, Path, attributed, children, name_of, part, path_of, text_of
from explainer.layouts.sources import Unresolved

RECORDS = ("struct_item", "union_item")
TYPES = (*RECORDS, "enum_item", "type_item")
VALUES = ("const_item", "static_item", "function_item")
# A file that is included many times must count, however small it is.
BYTES_PER_FILE = 4096
BUILT_IN_ATTRIBUTES = re.compile(
    r"#\s*\[\s*(repr|cfg|cfg_attr|doc|allow|warn|deny|forbid|expect|must_use|deprecated|non_exhaustive|rustfmt|clippy)\b"
)
DECLARED_BY_A_MACRO = re.compile(
    r"\b(?:struct|union|enum|type|(?<!\*)const|mod)\s+(\w+)|^[\w:]+\s*!\s*[({\[]\s*(\w+)\s*[,)}\]=]"
)
STRING_OR_COMMENT = re.compile(r'(\br(#*)".*?"\2|"(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Place(NamedTuple):
    """Where an item stands, with the attributes of all that is around it. `folder` is where its `mod`s are."""

    module: Path = ()
    attributes: tuple[Node, ...] = ()
    origin: Origin = Origin()
    folder: pathlib.Path | None = None


class Item(NamedTuple):
    """A declaration or a `use`. One in an `impl` has that block's type as its `owner`."""

    name: str
    node: Node
    module: Path
    attributes: tuple[Node, ...]
    origin: Origin
    imports: Path | None = None
    owner: Node | None = None
    ignored_as: str = ""
    """For source that was not read, the name of its macro or module."""

    @property
    def path(self) -> Path:
        return (*self.module, self.name)

    @property
    def where(self) -> str:
        return self.origin.line_of(self.node)

    def may_declare(self, name: str) -> Unresolved:
        """Return the error for a name that this macro seems to declare."""
        message = f"{name} may be declared by {self.name} on {self.where}, and macros are not expanded"
        return Unresolved(message, (self.ignored_as, name))

    @property
    def is_record(self) -> bool:
        """Whether it is a struct or union that needs no generic arguments."""
        parameters = children(self.node.child_by_field_name("type_parameters"))
        return self.node.type in RECORDS and all(node.type == "lifetime_parameter" for node in parameters)

    @property
    def visible_in(self) -> Path:
        """The module within which it can be named."""
        first = self.node.child(0)
        if self.node.type == "enum_variant":
            return ()
        if first is None or first.type != "visibility_modifier":
            return self.module
        within, module = re.findall(r"\w+", text_of(first))[1:], self.module
        for word in within:
            moves = {"crate": (), "super": module[:-1], "self": module, "in": module}
            module = moves.get(word, (*module, word))
        return module if within else ()


class Index:
    """The items of one text, and of the files that it names. A path has several where `cfg` chooses."""

    def __init__(self, text: str, file: pathlib.Path | None = None) -> None:
        self.types: dict[Path, list[Item]] = defaultdict(list)
        self.values: dict[Path, list[Item]] = defaultdict(list)
        self.paths_named: dict[str, dict[Path, None]] = defaultdict(dict)
        self.globs: dict[Path, list[Item]] = defaultdict(list)
        self.associated: list[Item] = []
        self.functions: list[Item] = []
        """Those in `extern` blocks, and those that are written in Rust for C to call."""
        self.unread: list[Item] = []
        """Macros and files that were not read. Each one's name says what it is."""
        self.broken: list[Item] = []
        """What has a syntax error."""
        self.from_macros: dict[str, Item] = {}
        """The names that an unread macro seems to declare."""
        self._file = file and file.resolve()
        folders = self._file.parents if self._file else ()
        crates = [each for each in folders if (each / "Cargo.toml").exists()] or [*folders][:1]
        self._crate = next(iter(crates), None)
        # A crate may share files with others of its repository or workspace.
        self._bounds = next(
            (each for each in folders if (each / ".git").exists()), next(reversed(crates), None)
        )
        self._open, self._bytes_left = [self._file], syntax.MAX_SOURCE_BYTES - len(text)
        folder = self._file and self._file.parent
        if (
            self._file
            and self._file.stem not in ("lib", "main", "mod")
            and self._file.with_suffix("").is_dir()
        ):
            folder = self._file.with_suffix("")
        self._add_body(syntax.parse(text), Place(folder=folder))

    def _add_body(self, body: Node, place: Place) -> None:
        if len(place.module) + len(self._open) > syntax.MAX_DEPTH:
            raise InputError(f"modules are nested more than {syntax.MAX_DEPTH} deep")
        inner = tuple(node for node in body.named_children if node.type == "inner_attribute_item")
        for node, own in attributed(body):
            node = (
                node.named_children[0]
                if node.type == "expression_statement" and node.named_children
                else node
            )
            here = place._replace(attributes=(*place.attributes, *inner, *own))
            item = Item(name_of(node), node, place.module, here.attributes, place.origin)
            has_items = node.type in ("mod_item", "foreign_mod_item")
            if node.has_error and (not has_items or node.children[-1].end_byte == body.end_byte):
                self.broken.append(item)
            self._add_item(item, here, own)

    def _add_item(self, item: Item, place: Place, own: tuple[Node, ...]) -> None:
        node, body = item.node, item.node.child_by_field_name("body")
        if node.type in (*TYPES, *VALUES, "trait_item", "mod_item", "associated_type"):
            self._declare(item)
        if node.type in TYPES and own and (macro := _attribute_macro(own)):
            name = "".join(path_of(children(children(macro)[0])[0])[-1:]) if not macro.has_error else ""
            self.unread.append(
                item._replace(name=f"the attribute macro {text_of(macro)[:40]}", node=macro, ignored_as=name)
            )
        if node.type == "enum_item" and body:
            for variant, attributes in attributed(body):
                self._declare(
                    Item(name_of(variant), variant, item.path, (*item.attributes, *attributes), item.origin)
                )
        elif node.type == "mod_item":
            self._add_module(item, body, place, own)
        elif node.type == "foreign_mod_item" and body:
            self._add_body(body, place)
        elif node.type == "function_signature_item" or (node.type == "function_item" and _is_exported(own)):
            self.functions.append(item)
        elif node.type == "impl_item" and body and not node.child_by_field_name("trait"):
            owner = node.child_by_field_name("type")
            for each, attributes in attributed(body):
                if each.type == "const_item":
                    found = name_of(each), each, item.module, (*item.attributes, *attributes), item.origin
                    self.associated.append(Item(*found, owner=owner))
        elif node.type == "use_declaration" and not node.has_error:
            for name, path in _imports(part(node, "argument"), ()):
                (self.globs[item.module].append if name == "*" else self._declare)(
                    item._replace(name=name, imports=path)
                )
        elif node.type == "extern_crate_declaration":
            crate = ("crate",) if item.name == "self" else ("", item.name)
            self._declare(
                item._replace(name=text_of(node.child_by_field_name("alias")) or item.name, imports=crate)
            )
        elif node.type in ("macro_invocation", "macro_definition") and not node.has_error:
            self._add_macro(item, place)

    def _declare(self, item: Item) -> None:
        is_value = item.node.type in (*VALUES, "enum_variant")
        for table in (
            (self.types, self.values) if item.imports else (self.values if is_value else self.types,)
        ):
            table[item.path].append(item)
        self.paths_named[item.name][item.path] = None

    def _add_module(self, item: Item, body: Node | None, place: Place, own: tuple[Node, ...]) -> None:
        folder, texts = place.folder, " ".join(map(text_of, own))
        given, place = re.search(r'#\[path ?= ?"([^"]*)"\]', texts), place._replace(module=item.path)
        if body:
            return self._add_body(
                body, place._replace(folder=folder and folder / (given[1] if given else item.name))
            )
        files = []
        if folder and (current := self._open[-1]) and not re.search(r"cfg_attr.*\bpath\b", texts):
            beside = folder if item.node.parent and item.node.parent.parent else current.parent
            files = (
                [beside / given[1]] if given else [folder / f"{item.name}.rs", folder / item.name / "mod.rs"]
            )
            place = place._replace(folder=files[0].parent if given else folder / item.name)
        return self._add_file(item._replace(name=f"`mod {item.name};`", ignored_as=item.name), files, place)

    def _add_macro(self, item: Item, place: Place) -> None:
        name, tokens = path_of(item.node.child_by_field_name("macro"))[-1:], item.node.children[-1]
        written = (tokens.text or b"").decode()[1:-1]
        if name == ("bitflags",):
            origin = item.origin._replace(first_line=item.origin.first_line + tokens.start_point[0])
            return self._add_body(syntax.parse(_as_a_newtype(written)), place._replace(origin=origin))
        if name == ("include",) and (found := re.fullmatch(r'\s*"([^"\\]*)"\s*,?\s*', written)):
            files = [current.parent / found[1]] if (current := self._open[-1]) else []
            place = place._replace(folder=files[0].parent if files else None)
            return self._add_file(item._replace(name=f'include!("{found[1]}")'), files, place)
        macro = name[0] if name else item.name
        item = item._replace(name=f"the macro {macro}!", ignored_as=macro)
        self.unread += [item] * bool(name)
        declared = DECLARED_BY_A_MACRO.findall(text_of(item.node))
        return self.from_macros.update({one or other: item for one, other in declared})

    def _add_file(self, item: Item, choices: list[pathlib.Path], place: Place) -> None:
        try:
            # What a linked file names is beside the link, and not beside the file.
            file = next((each.parent.resolve() / each.name for each in choices if each.is_file()), None)
            if (
                not (file and self._bounds and file.resolve().is_relative_to(self._bounds))
                or file in self._open
            ):
                cause = (
                    "is not found"
                    if file is None
                    else "includes itself"
                    if file in self._open
                    else "is outside the crate and its repository"
                )
                raise OSError(cause if choices else "is followed only from a file, by a plain path")
            self._bytes_left -= max(file.stat().st_size, BYTES_PER_FILE)
            text = file.read_text("utf-8-sig") if self._bytes_left >= 0 else None
        except (OSError, UnicodeError) as error:
            reason = error if len(error.args) == 1 else f"cannot be read ({error})"
            self.unread.append(item._replace(name=f"{item.name}, which {reason},"))
            return
        if text is None:
            raise InputError(f"the crate's files pass the limit of {syntax.MAX_SOURCE_BYTES:,} bytes")
        self._open.append(file)
        self._add_body(
            syntax.parse(text),
            place._replace(origin=Origin(pathlib.Path(relpath(file, self._crate)).as_posix())),
        )
        self._open.pop()


def _is_exported(attributes: tuple[Node, ...]) -> bool:
    return any(re.search(r"[\[(,] ?(no_mangle|export_name)", text_of(each)) for each in attributes)


def _attribute_macro(attributes: tuple[Node, ...]) -> Node | None:
    """After a `derive`, an unknown attribute is taken to be a helper of that, which changes nothing."""
    first = next((each for each in attributes if not BUILT_IN_ATTRIBUTES.match(text_of(each))), None)
    return first if first and first.type == "attribute_item" and "derive" not in text_of(first) else None


def _as_a_newtype(flags: str) -> str:
    """Return the body of a bitflags! call as plain Rust of the same layout and values, line for line."""
    flags = STRING_OR_COMMENT.sub(lambda each: re.sub("[/:;={}]" if each[1] else ".", " ", each[0]), flags)
    flags = re.sub(r"\bstruct\s+(\w+)\s*:([^{;]+)\{", r"struct \1(\2); impl \1 {", flags)
    flags = re.sub(r"\b(impl\s+\w+)\s*:[^{;]+\{", r"\1 {", flags)
    return re.sub(r"\bconst\s+(\w+)\s*=([^;]*);", r"const \1: Self = Self(\2);", flags)


def _imports(node: Node, prefix: Path) -> Iterator[tuple[str, Path]]:
    if node.type == "use_as_clause":
        path = path_of(part(node, "path"))
        yield text_of(part(node, "alias")), prefix if path == ("self",) and prefix else (*prefix, *path)
    elif node.type == "scoped_use_list":
        yield from _imports(part(node, "list"), (*prefix, *path_of(node.child_by_field_name("path"))))
    elif node.type == "use_list":
        for child in children(node):
            yield from _imports(child, prefix)
    elif whole := prefix if text_of(node) == "self" else (*prefix, *path_of(node)):
        yield whole[-1], whole[:-1] if whole[-1] == "*" else whole
