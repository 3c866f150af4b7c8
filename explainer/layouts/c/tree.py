"""The names and types in clang's syntax tree. It holds no sizes; `probe` asks for those."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from explainer.layouts.c import type_names
from explainer.layouts.c.type_names import Member, Prototype, Shape

Json = dict[str, Any]

# clang prints a macro's name in place of the one attribute that it stands for. An empty second one stops that.
KEEP_ATTRIBUTES = "-D__attribute__(list)=__attribute__(list) __attribute__(())"
TREE_ARGUMENTS = ("-fsyntax-only", "-Xclang", "-ast-dump=json", KEEP_ATTRIBUTES)
DOUBLED_BRACKETS = re.compile(r"\((\(\*[^()]*\))\)")  # As in `int ((*))(int)`, which an attribute causes.
RECORDS = ("RecordDecl", "CXXRecordDecl")
QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__restrict|_Nonnull|_Nullable|__unaligned)\b")
UNNAMED = re.compile(r"[\w:]*(\((anonymous|unnamed) \w+\)::)*\((unnamed|anonymous)( \w+)? at .*:\d+:\d+\)")
TELLING = re.compile(r"u?int(\d+|ptr)_t|s?size_t|ptrdiff_t")
MANGLED = re.compile(r"_?_Z|\?")  # By C++, so that its plain name links to nothing.


@dataclass(eq=False)
class Enum:
    """A C enum, with the spelling of its underlying type if it fixes one."""

    name: str
    constants: dict[str, int]
    underlying: str | None
    spelling: str


@dataclass(eq=False)
class Record:
    """A struct or union. `spellings` are the ways to write it in C, by each of its names."""

    is_union: bool
    members: list[Member] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    is_defined: bool = False
    is_plain: bool = True
    """False for a C++ class with bases or virtual functions."""


class Tree:
    """Every struct, union, enum, typedef and function of a translation unit."""

    def __init__(self, dump: str) -> None:
        self.records: list[Record] = []
        self.enums: dict[str, dict[str, int]] = {}
        """The constants of each enum, under its tag and its typedefs."""
        self.enumerators: dict[str, tuple[int, int]] = {}
        """Every enum's constants, each with its width."""
        self.variables: list[str] = []
        """Those that are `const` and have a value."""
        self.functions: dict[str, tuple[str, Prototype]] = {}
        """The name and the type of each that can be linked to, by its name and by its symbol."""
        self.function_types: dict[str, Prototype] = {}
        """The typedefs of functions, and of pointers to them."""
        self.scalars: dict[str | Enum, None] = {}
        """The enums and built-in types that are used."""
        self._by_id: dict[str, Record | Enum] = {}
        self._tags: dict[str, Record | Enum] = {}
        self._typedefs: dict[str, Shape] = {}
        self._read_scope(json.loads(dump), "", None)
        self.record_names = {name for record in self.records for name in record.spellings}

    def _read_scope(self, scope: Json, prefix: str, owner: Record | None) -> None:
        latest: Record | Enum | None = None
        for node in scope.get("inner", ()):
            kind, name = node.get("kind"), node.get("name", "")
            if kind == "FieldDecl" and owner:
                written = node["type"]["qualType"]
                shape = self._shape(written, latest, node["type"].get("desugaredQualType"))
                owner.members.append(
                    Member(name, UNNAMED.sub("{…}", written), shape, node.get("isBitfield", False))
                )
            elif node.get("isImplicit"):
                continue
            elif kind in RECORDS:
                latest = self._read_record(node, prefix)
            elif kind == "EnumDecl":
                latest = self._by_id[node["id"]] = self._tags[name] = self._tags[prefix + name] = _read_enum(
                    node, prefix
                )
                self.enums |= {name: latest.constants} if name else {}
                if not node.get("scopedEnumTag"):
                    self.enumerators |= {
                        key: (value, 32 if value < 2**32 else 64) for key, value in latest.constants.items()
                    }
            elif kind == "VarDecl" and "init" in node and "const" in node["type"]["qualType"] and not prefix:
                self.variables.append(name)
            elif kind == "FunctionDecl" and node.get("storageClass") != "static":
                self._read_function(node)
            elif kind in ("TypedefDecl", "TypeAliasDecl"):
                self._read_typedef(node, prefix)
            elif kind in ("LinkageSpecDecl", "NamespaceDecl"):
                self._read_scope(node, f"{prefix}{name}::" if name else prefix, None)

    def _read_record(self, node: Json, prefix: str) -> Record:
        name = node.get("name", "")
        record = self._by_id.get(node.get("previousDecl", "")) or (
            self._tags.get(prefix + name) if name else None
        )
        if not isinstance(record, Record) or (record.is_defined and "previousDecl" not in node):
            record = Record(node["tagUsed"] == "union")
            self.records.append(record)
        self._by_id[node["id"]] = record
        if name:
            self._tags[name] = self._tags[prefix + name] = record
            record.spellings[prefix + name] = f"{node['tagUsed']} {prefix}{name}"
        if node.get("completeDefinition"):
            record.is_defined = True
            record.is_plain = not node.get("bases") and not node.get("definitionData", {}).get(
                "isPolymorphic"
            )
            # In C, a struct declared inside another belongs to the file all the same.
            inner = f"{prefix}{name}::" if node["kind"] == "CXXRecordDecl" else prefix
            self._read_scope(node, inner, record)
        return record

    def _read_typedef(self, node: Json, prefix: str) -> None:
        inner, declared = node, None
        while declared is None and inner.get("inner"):
            inner = inner["inner"][0]
            declared = self._by_id.get(inner.get("decl", {}).get("id"))
        written = node["type"]["qualType"]
        # clang spells an unnamed struct by its typedef's name, which some other struct's tag may share.
        written = (
            re.sub(
                rf"^((const|volatile) )*((struct|union|enum) )?{re.escape(node['name'])}$",
                "(unnamed at :0:0)",
                written,
            )
            if declared
            else written
        )
        shape = self._typedefs[node["name"]] = self._typedefs[prefix + node["name"]] = self._shape(
            written, declared, node["type"].get("desugaredQualType")
        )
        if isinstance(shape.base, Enum) and not shape.lengths:
            self.enums[node["name"]] = shape.base.constants
            shape.base.spelling = shape.base.spelling or prefix + node["name"]
        if isinstance(called := (shape.pointee or shape).base, Prototype) and not shape.lengths:
            self.function_types[node["name"]] = called
        if isinstance(shape.base, Record) and not shape.lengths:
            shape.base.spellings[prefix + node["name"]] = prefix + node["name"]

    def _read_function(self, node: Json) -> None:
        written, name = node["type"], node["name"]
        text, desugared = written["qualType"], written.get("desugaredQualType")
        if desugared and "__attribute__" in text:  # Only this form tells its convention from its result's.
            text = desugared
        prototype = self._shape(text, None, desugared).base
        if not isinstance(prototype, Prototype):
            return
        names = [each.get("name", "") for each in node.get("inner", ()) if each["kind"] == "ParmVarDecl"]
        if prototype.parameters:
            named = [
                each._replace(name=name) for each, name in zip(prototype.parameters, names, strict=False)
            ]
            prototype = replace(prototype, parameters=named)
        symbol: str = node.get("mangledName") or name
        for key in {symbol} if MANGLED.match(symbol) else {symbol, name}:
            self.functions[key] = name, prototype

    def _shape(self, written: str, unnamed: Record | Enum | None, desugared: str | None = None) -> Shape:
        text = " ".join(QUALIFIERS.sub("", UNNAMED.sub("@", written)).split())
        text = DOUBLED_BRACKETS.sub(r"\1", text)
        if desugared and re.search(r"typeof|decltype|__builtin_va_list", text):
            return self._shape(desugared, unnamed)
        return type_names.read(text, partial(self._named, unnamed))

    def _named(self, unnamed: Record | Enum | None, name: str) -> Shape:
        tag = re.fullmatch(r"(?:struct|union|enum|class) (?:::)?(.*)", name)
        if "@" in name and unnamed:
            shape = Shape((), unnamed)
        elif not tag and (alias := self._typedefs.get(name.removeprefix("::"))):
            # size_t says more about a field than the `unsigned long` behind it.
            is_telling = isinstance(alias.base, str) and not alias.pointee and TELLING.fullmatch(name)
            return alias._replace(base=f"{name} = {alias.base}") if is_telling else alias
        else:
            shape = Shape((), self._tags.get(tag[1] if tag else name, name))
        if not isinstance(shape.base, Record):
            self.scalars[shape.base] = None
        return shape


def _read_enum(node: Json, prefix: str) -> Enum:
    constants, value = {}, -1
    for constant in node.get("inner", ()):
        if constant["kind"] == "EnumConstantDecl":
            inner = constant
            while "value" not in inner and inner.get("inner"):
                inner = inner["inner"][0]
            constants[constant["name"]] = value = int(inner["value"]) if "value" in inner else value + 1
    underlying = node.get("fixedUnderlyingType", {})
    return Enum(
        f"enum {node.get('name', '')}".strip(),
        constants,
        underlying.get("desugaredQualType", underlying.get("qualType")),
        f"enum {prefix}{node['name']}" if node.get("name") else "",
    )
