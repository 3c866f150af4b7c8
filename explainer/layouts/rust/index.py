"""List the items of a crate by path, following `mod` and `include!`. An item's contents are read later, on demand."""

import pathlib
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from os.path import relpath
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.layouts.rust import syntax
from explainer.layouts.rust.syntax import Node, Origin, Path, children, name_of, part, path_of, text_of
from explainer.layouts.sources import Unresolved

RECORDS = ("struct_item", "union_item")
TYPES = (*RECORDS, "enum_item", "type_item")
VALUES = ("const_item", "static_item", "function_item", "enum_variant")
# Each file counts as at least this size, so that including a tiny file very many times also reaches the size limit.
MIN_FILE_BYTES = 4096
BUILT_IN_ATTRIBUTES = re.compile(
    r"#\s*\[\s*(repr|cfg|cfg_attr|doc|allow|warn|deny|forbid|expect|must_use|deprecated|non_exhaustive|rustfmt|clippy)\b"
)
DECLARED_BY_A_MACRO = re.compile(
    r"\b(?:struct|union|enum|type|(?<!\*)const|mod)\s+(\w+)|^[\w:]+\s*!\s*[({\[]\s*(\w+)\s*[,)}\]=]"
)
STRING_OR_COMMENT = re.compile(r'(\br(#*)".*?"\2|"(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Item(NamedTuple):
    """A declaration or a `use`. Its `attributes` include those of the modules and blocks around it."""

    name: str
    node: Node
    module: Path = ()
    attributes: tuple[Node, ...] = ()
    origin: Origin = Origin()
    imports: Path | None = None
    owner: Node | None = None
    """For a constant in an `impl` block, the type of that block."""

    @property
    def path(self) -> Path:
        return (*self.module, self.name)

    @property
    def where(self) -> str:
        return self.origin.line_of(self.node)

    def may_declare(self, name: str) -> Unresolved:
        """Return the error for a name that this macro seems to declare."""
        message = f"{name} may be declared by the macro {self.name}! on {self.where}, which is not expanded"
        return Unresolved(message, (self.name, name))

    @property
    def is_record(self) -> bool:
        """Whether it is a struct or union that needs no generic arguments."""
        parameters = children(self.node.child_by_field_name("type_parameters"))
        return self.node.type in RECORDS and all(node.type == "lifetime_parameter" for node in parameters)

    @property
    def visible_in(self) -> Path:
        """The module within which it can be named."""
        if self.node.type == "enum_variant":
            return ()
        modifier = self.node.child(0)
        if modifier is None or modifier.type != "visibility_modifier":
            return self.module
        restriction = re.findall(r"\w+", text_of(modifier))[1:]  # The words in `pub(...)`.
        module = self.module
        for word in restriction:
            keywords = {"crate": (), "super": module[:-1], "self": module, "in": module}
            module = keywords.get(word, (*module, word))
        return module if restriction else ()


class CrateIndex:
    """The items of one text, and of the files that it names. A path has several items where `cfg` chooses one."""

    def __init__(self, text: str, file: pathlib.Path | None = None) -> None:
        self.types: dict[Path, list[Item]] = defaultdict(list)
        self.values: dict[Path, list[Item]] = defaultdict(list)
        self.paths_by_name: dict[str, dict[Path, None]] = defaultdict(dict)
        self.globs: dict[Path, list[Item]] = defaultdict(list)
        self.associated_constants: list[Item] = []
        self.functions: dict[Path, list[Item]] = defaultdict(list)
        """The functions in `extern` blocks, and those that are written in Rust for C to call."""
        self.unread: list[tuple[Item, str]] = []
        """The macros and modules that were not read, each with a description for the user."""
        self.with_syntax_errors: list[Item] = []
        self.macro_of_name: dict[str, Item] = {}
        """The names that an unexpanded macro seems to declare."""
        self._bytes_left = syntax.MAX_SOURCE_BYTES - len(text)
        self._open_files: list[pathlib.Path] = []
        folder = None
        if file:
            self._open_files.append(file := file.resolve())
            crates = [parent for parent in file.parents if (parent / "Cargo.toml").exists()] or [file.parent]
            self._crate = crates[0]
            # A crate may share files with other crates of its repository or workspace.
            repositories = (parent for parent in file.parents if (parent / ".git").exists())
            self._boundary = next(repositories, crates[-1])
            has_own_folder = file.stem not in ("lib", "main", "mod") and file.with_suffix("").is_dir()
            folder = file.with_suffix("") if has_own_folder else file.parent
        root = syntax.parse(text)
        self._add_body(root, Item("", root), folder)

    def all_types(self) -> Iterator[Item]:
        return chain.from_iterable(self.types.values())

    def all_values(self) -> Iterator[Item]:
        return chain.from_iterable(self.values.values())

    def types_named(self, name: str) -> list[Item]:
        """Return the types and modules that are declared with a name, in any module. Imports do not count."""
        paths = self.paths_by_name.get(name, ())
        return [item for path in paths for item in self.types.get(path, ()) if not item.imports]

    def _add_body(self, body: Node, outer: Item, folder: pathlib.Path | None) -> None:
        """Add the items in a body. They take their module, attributes and origin from `outer`.

        `folder` is where the files of their `mod` declarations are.
        """
        if len(outer.module) + max(len(self._open_files), 1) > syntax.MAX_DEPTH:
            raise InputError(f"modules are nested more than {syntax.MAX_DEPTH} deep")
        inner = [node for node in body.named_children if node.type == "inner_attribute_item"]
        for node, own in syntax.with_attributes(body):
            if node.type == "expression_statement" and node.named_children:
                node = node.named_children[0]
            item = Item(name_of(node), node, outer.module, (*outer.attributes, *inner, *own), outer.origin)
            # An error inside a module is found in the module's own items, unless the module runs to the end.
            has_items = node.type in ("mod_item", "foreign_mod_item")
            if node.has_error and (not has_items or node.children[-1].end_byte == body.end_byte):
                self.with_syntax_errors.append(item)
            self._add_item(item, own, folder)

    def _add_item(self, item: Item, own_attributes: tuple[Node, ...], folder: pathlib.Path | None) -> None:
        node, body = item.node, item.node.child_by_field_name("body")
        if node.type in (*TYPES, *VALUES, "trait_item", "mod_item", "associated_type"):
            self._declare(item)
        if node.type in TYPES and (macro := _attribute_macro(own_attributes)):
            name = "" if macro.has_error else path_of(children(children(macro)[0])[0])[-1]
            description = f"the attribute macro {text_of(macro)[:40]}"
            self.unread.append((item._replace(name=name, node=macro), description))
        if node.type == "enum_item" and body:
            for variant in _members(item, body):
                self._declare(variant._replace(module=item.path))
        elif node.type == "mod_item":
            self._add_module(item, " ".join(map(text_of, own_attributes)), folder)
        elif node.type == "foreign_mod_item" and body:
            self._add_body(body, item, folder)
        elif node.type == "function_signature_item" or _is_exported_function(node, own_attributes):
            self.functions[item.path].append(item)
        elif node.type == "impl_item" and body and not node.child_by_field_name("trait"):
            for member in _members(item, body):
                if member.node.type == "const_item":
                    self.associated_constants.append(member._replace(owner=node.child_by_field_name("type")))
        elif node.type == "use_declaration" and not node.has_error:
            for name, path in _imports(part(node, "argument"), ()):
                self._declare(item._replace(name=name, imports=path))
        elif node.type == "extern_crate_declaration":
            name = text_of(node.child_by_field_name("alias")) or item.name
            path = ("crate",) if item.name == "self" else ("", item.name)
            self._declare(item._replace(name=name, imports=path))
        elif node.type in ("macro_invocation", "macro_definition") and not node.has_error:
            self._add_macro(item, folder)

    def _declare(self, item: Item) -> None:
        if item.name == "*":
            self.globs[item.module].append(item)
            return
        if item.imports or item.node.type in VALUES:
            self.values[item.path].append(item)
        if item.node.type not in VALUES:
            self.types[item.path].append(item)
        self.paths_by_name[item.name][item.path] = None

    def _add_module(self, item: Item, attributes: str, folder: pathlib.Path | None) -> None:
        given = re.search(r'#\[path ?= ?"([^"]*)"\]', attributes)
        inside, description = item._replace(module=item.path), f"`mod {item.name};`"
        if body := item.node.child_by_field_name("body"):
            self._add_body(body, inside, folder and folder / (given[1] if given else item.name))
        elif not folder or re.search(r"cfg_attr.*\bpath\b", attributes):
            self._add_file(inside, description, [], None)
        elif given:
            is_in_inline_module = item.node.parent and item.node.parent.parent
            file = (folder if is_in_inline_module else self._open_files[-1].parent) / given[1]
            self._add_file(inside, description, [file], file.parent)
        else:
            files = [folder / f"{item.name}.rs", folder / item.name / "mod.rs"]
            self._add_file(inside, description, files, folder / item.name)

    def _add_macro(self, item: Item, folder: pathlib.Path | None) -> None:
        called, tokens = "".join(path_of(item.node.child_by_field_name("macro"))[-1:]), item.node.children[-1]
        arguments = (tokens.text or b"").decode()[1:-1]
        if called == "bitflags":
            origin = item.origin._replace(first_line=item.origin.first_line + tokens.start_point[0])
            self._add_body(syntax.parse(_expand_bitflags(arguments)), item._replace(origin=origin), folder)
        elif called == "include" and (given := re.fullmatch(r'\s*"([^"\\]*)"\s*,?\s*', arguments)):
            files = [current.parent / given[1] for current in self._open_files[-1:]]
            self._add_file(item, f'include!("{given[1]}")', files, files[0].parent if files else None)
        else:
            if called:
                item = item._replace(name=called)
                self.unread.append((item, f"the macro {called}!"))
            for after_keyword, first_argument in DECLARED_BY_A_MACRO.findall(text_of(item.node)):
                self.macro_of_name[after_keyword or first_argument] = item

    def _add_file(
        self, item: Item, description: str, choices: list[pathlib.Path], folder: pathlib.Path | None
    ) -> None:
        """Add the items in the first of `choices` that exists, or else record why none was read."""
        try:
            # The files that a symbolic link names are beside the link, so only its folder is resolved.
            files = [choice.parent.resolve() / choice.name for choice in choices if choice.is_file()]
            if not files:
                problem = "is not found" if choices else "is followed only from a file, by a plain path"
            elif files[0] in self._open_files:
                problem = "includes itself"
            elif not files[0].resolve().is_relative_to(self._boundary):
                problem = "is outside the crate and its repository"
            else:
                self._bytes_left -= max(files[0].stat().st_size, MIN_FILE_BYTES)
                if self._bytes_left < 0:
                    limit = syntax.MAX_SOURCE_BYTES
                    raise InputError(f"the crate is larger than the limit of {limit:,} bytes")
                problem, text = None, files[0].read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            problem = f"cannot be read ({error})"
        if problem is not None:
            self.unread.append((item, f"{description}, which {problem},"))
            return
        self._open_files.append(files[0])
        origin = Origin(pathlib.Path(relpath(files[0], self._crate)).as_posix())
        self._add_body(syntax.parse(text), item._replace(origin=origin), folder)
        self._open_files.pop()


def _members(item: Item, body: Node) -> Iterator[Item]:
    for node, attributes in syntax.with_attributes(body):
        yield Item(name_of(node), node, item.module, (*item.attributes, *attributes), item.origin)


def _is_exported_function(node: Node, attributes: tuple[Node, ...]) -> bool:
    exports = (re.search(r"[\[(,] ?(no_mangle|export_name)", text_of(attribute)) for attribute in attributes)
    return node.type == "function_item" and any(exports)


def _attribute_macro(attributes: tuple[Node, ...]) -> Node | None:
    """Return an item's attribute macro. An unknown attribute after a `derive` is assumed to be a harmless helper."""
    first = next((node for node in attributes if not BUILT_IN_ATTRIBUTES.match(text_of(node))), None)
    return first if first and first.type == "attribute_item" and "derive" not in text_of(first) else None


def _expand_bitflags(flags: str) -> str:
    """Return the body of a bitflags! call as plain Rust with the same layout and values, line for line."""
    # Blank out the comments, and the punctuation in strings, so that the patterns below cannot match there.
    flags = STRING_OR_COMMENT.sub(lambda match: re.sub("[/:;={}]" if match[1] else ".", " ", match[0]), flags)
    flags = re.sub(r"\bstruct\s+(\w+)\s*:([^{;]+)\{", r"struct \1(\2); impl \1 {", flags)
    flags = re.sub(r"\b(impl\s+\w+)\s*:[^{;]+\{", r"\1 {", flags)
    return re.sub(r"\bconst\s+(\w+)\s*=([^;]*);", r"const \1: Self = Self(\2);", flags)


def _imports(node: Node, prefix: Path) -> Iterator[tuple[str, Path]]:
    """Yield each name that a `use` introduces, with the path that it stands for. A glob's name is "*"."""
    if node.type == "use_as_clause":
        path = path_of(part(node, "path"))
        yield text_of(part(node, "alias")), prefix if path == ("self",) and prefix else (*prefix, *path)
    elif node.type == "scoped_use_list":
        yield from _imports(part(node, "list"), (*prefix, *path_of(node.child_by_field_name("path"))))
    elif node.type == "use_list":
        for child in children(node):
            yield from _imports(child, prefix)
    elif path := prefix if text_of(node) == "self" else (*prefix, *path_of(node)):
        yield path[-1], path[:-1] if path[-1] == "*" else path
