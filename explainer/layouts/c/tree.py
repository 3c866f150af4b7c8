"""Read the names and types from clang's syntax tree. The tree has no sizes or offsets, so `probe.py` gets those."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

from explainer.layouts.c.type_names import CEnum, CMember, CRecord, CType, Prototype, parse_type
from explainer.layouts.sources import SizedInteger, with_enum_width

Json = dict[str, Any]

# If a macro expands to a single attribute, clang prints the macro's name instead. An empty second one prevents that.
KEEP_ATTRIBUTES = "-D__attribute__(list)=__attribute__(list) __attribute__(())"
TREE_ARGUMENTS = ("-fsyntax-only", "-Xclang", "-ast-dump=json", KEEP_ATTRIBUTES)
DOUBLED_BRACKETS = re.compile(r"\((\(\*[^()]*\))\)")  # As in `int ((*))(int)`, which an attribute causes.
QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__restrict|_Nonnull|_Nullable|__unaligned)\b")
UNNAMED_TYPE = re.compile(
    r"[\w:]*(\((anonymous|unnamed) \w+\)::)*\((unnamed|anonymous)( \w+)? at .*:\d+:\d+\)"
)
UNNAMED_MARK = "@"
STANDARD_TYPEDEF = re.compile(r"u?int(\d+|ptr)_t|s?size_t|ptrdiff_t")
MANGLED = re.compile(r"_?_Z|\?")  # A C++ symbol. The function's plain name then links to nothing.


class CDeclarations:
    """Every struct, union, enum, typedef and function of a translation unit, from clang's JSON dump."""

    def __init__(self, dump: str) -> None:
        self.records: list[CRecord] = []
        self.enums: dict[str, dict[str, int]] = {}
        """The constants of each enum, under its tag and its typedefs."""
        self.enumerators: dict[str, SizedInteger] = {}
        self.variables: list[str] = []
        """The variables that are `const` and have a value."""
        self.functions: dict[str, tuple[str, Prototype]] = {}
        """The name and type of each function that can be linked to, by its name and by its symbol."""
        self.function_types: dict[str, Prototype] = {}
        """The typedefs of functions, and of pointers to them."""
        self.scalars: dict[str | CEnum, None] = {}
        """The enums and built-in types that are used."""
        self._by_id: dict[str, CRecord | CEnum] = {}
        self._tags: dict[str, CRecord | CEnum] = {}
        self._typedefs: dict[str, CType] = {}
        self._read_scope(json.loads(dump), "", None)

    def _read_scope(self, scope: Json, prefix: str, owner: CRecord | None) -> None:
        """Read the declarations in a file, namespace or record. `prefix` is the C++ path to it."""
        latest: CRecord | CEnum | None = None  # A field of an unnamed type comes right after that type.
        for node in scope.get("inner", ()):
            kind, name = node.get("kind"), node.get("name", "")
            if kind == "FieldDecl" and owner:
                written = node["type"]["qualType"]
                c_type = self._parse(written, latest, node["type"].get("desugaredQualType"))
                type_name = UNNAMED_TYPE.sub("{…}", written)
                owner.members.append(CMember(name, type_name, c_type, node.get("isBitfield", False)))
            elif node.get("isImplicit"):
                continue
            elif kind in ("RecordDecl", "CXXRecordDecl"):
                latest = self._read_record(node, name, prefix)
            elif kind == "EnumDecl":
                latest = self._read_enum(node, name, prefix)
            elif kind == "VarDecl" and "init" in node and "const" in node["type"]["qualType"] and not prefix:
                self.variables.append(name)
            elif kind == "FunctionDecl" and node.get("storageClass") != "static":
                self._read_function(node, name)
            elif kind in ("TypedefDecl", "TypeAliasDecl"):
                self._read_typedef(node, name, prefix)
            elif kind in ("LinkageSpecDecl", "NamespaceDecl"):
                self._read_scope(node, f"{prefix}{name}::" if name else prefix, None)

    def _read_record(self, node: Json, name: str, prefix: str) -> CRecord:
        record = self._by_id.get(node.get("previousDecl", ""))
        if name and not record:
            record = self._tags.get(prefix + name)
        if not isinstance(record, CRecord) or (record.is_defined and "previousDecl" not in node):
            record = CRecord(node["tagUsed"] == "union")
            self.records.append(record)
        self._by_id[node["id"]] = record
        if name:
            self._tags[name] = self._tags[prefix + name] = record
            record.spellings[prefix + name] = f"{node['tagUsed']} {prefix}{name}"
        if node.get("completeDefinition"):
            record.is_defined = True
            record.is_plain = not (node.get("bases") or node.get("definitionData", {}).get("isPolymorphic"))
            # In C, a struct that is declared inside another still belongs to the file's scope.
            self._read_scope(node, f"{prefix}{name}::" if node["kind"] == "CXXRecordDecl" else prefix, record)
        return record

    def _read_enum(self, node: Json, name: str, prefix: str) -> CEnum:
        constants, value = {}, -1
        for constant in node.get("inner", ()):
            if constant["kind"] == "EnumConstantDecl":
                inner = constant
                while "value" not in inner and inner.get("inner"):
                    inner = inner["inner"][0]
                constants[constant["name"]] = value = int(inner.get("value", value + 1))
                if not node.get("scopedEnumTag"):
                    self.enumerators[constant["name"]] = with_enum_width(value)
        fixed = node.get("fixedUnderlyingType", {})
        underlying = fixed.get("desugaredQualType", fixed.get("qualType"))
        enum = CEnum(f"enum {name}".strip(), constants, underlying, f"enum {prefix}{name}" if name else "")
        self._by_id[node["id"]] = self._tags[name] = self._tags[prefix + name] = enum
        if name:
            self.enums[name] = constants
        return enum

    def _read_typedef(self, node: Json, name: str, prefix: str) -> None:
        inner, declared = node, None
        while declared is None and inner.get("inner"):
            inner = inner["inner"][0]
            declared = self._by_id.get(inner.get("decl", {}).get("id"))
        written = node["type"]["qualType"]
        # clang calls an unnamed struct by the name of its typedef, but another struct's tag may have that name.
        own_name = rf"((const|volatile) )*((struct|union|enum) )?{re.escape(name)}"
        if declared and re.fullmatch(own_name, written):
            written = UNNAMED_MARK
        c_type = self._parse(written, declared, node["type"].get("desugaredQualType"))
        self._typedefs[name] = self._typedefs[prefix + name] = c_type
        if c_type.lengths:
            return
        if isinstance(c_type.base, CEnum):
            self.enums[name] = c_type.base.constants
            c_type.base.spelling = c_type.base.spelling or prefix + name
        elif isinstance(c_type.base, CRecord):
            c_type.base.spellings[prefix + name] = prefix + name
        elif isinstance(prototype := (c_type.pointee or c_type).base, Prototype):
            self.function_types[name] = prototype

    def _read_function(self, node: Json, name: str) -> None:
        written, desugared = node["type"]["qualType"], node["type"].get("desugaredQualType")
        if desugared and "__attribute__" in written:
            # Only this form separates the function's calling convention from its result's.
            written = desugared
        prototype = self._parse(written, None, desugared).base
        if not isinstance(prototype, Prototype):
            return
        if prototype.parameters:
            declared = [inner for inner in node.get("inner", ()) if inner["kind"] == "ParmVarDecl"]
            pairs = zip(prototype.parameters, declared, strict=False)
            parameters = [member._replace(name=inner.get("name", "")) for member, inner in pairs]
            prototype = replace(prototype, parameters=parameters)
        symbol = node.get("mangledName") or name
        self.functions[symbol] = name, prototype
        if not MANGLED.match(symbol):
            self.functions[name] = name, prototype

    def _parse(self, written: str, unnamed: CRecord | CEnum | None, desugared: str | None = None) -> CType:
        """Parse a type. If it mentions a type with no name, that is `unnamed`."""
        text = " ".join(QUALIFIERS.sub("", UNNAMED_TYPE.sub(UNNAMED_MARK, written)).split())
        if desugared and re.search(r"typeof|decltype|__builtin_va_list", text):
            return self._parse(desugared, unnamed)
        return parse_type(DOUBLED_BRACKETS.sub(r"\1", text), partial(self._look_up, unnamed))

    def _look_up(self, unnamed: CRecord | CEnum | None, name: str) -> CType:
        tag = re.fullmatch(r"(?:struct|union|enum|class) (?:::)?(.*)", name)
        if UNNAMED_MARK in name and unnamed:
            c_type = CType(unnamed)
        elif not tag and (typedef := self._typedefs.get(name.removeprefix("::"))):
            return typedef._replace(alias=name) if STANDARD_TYPEDEF.fullmatch(name) else typedef
        else:
            c_type = CType(self._tags.get(tag[1] if tag else name, name))
        if not isinstance(c_type.base, CRecord):
            self.scalars[c_type.base] = None
        return c_type
