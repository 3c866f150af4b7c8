"""The names and types in clang's syntax tree. It holds no sizes; `probe` asks for those."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

RECORDS = ("RecordDecl", "CXXRecordDecl")
QUALIFIERS = re.compile(r"\b(const|volatile|restrict|__restrict|_Nonnull|_Nullable|__unaligned)\b")
UNNAMED = re.compile(r"[\w:]*(\((anonymous|unnamed) \w+\)::)*\((unnamed|anonymous)( \w+)? at .*:\d+:\d+\)")
LENGTHS = r"(?:\s*\[\d*\])*"


@dataclass(eq=False)
class Enum:
    """A C enum, with the spelling of its underlying type if it fixes one."""

    name: str
    constants: dict[str, int]
    underlying: str | None


@dataclass(eq=False)
class Record:
    """A struct or union. `spellings` are the ways to write it in C, by each of its names."""

    is_union: bool
    members: "list[Member]" = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    is_defined: bool = False
    is_plain: bool = True
    """False for a C++ class with bases or virtual functions."""


class Shape(NamedTuple):
    """A type behind its typedefs: the lengths of any arrays, and their element. A flexible array has length 0."""

    lengths: tuple[int, ...]
    base: Record | Enum | str


class Member(NamedTuple):
    """A field. An anonymous struct or union and an unnamed bit-field have no name."""

    name: str
    type_name: str
    shape: Shape
    is_bit_field: bool


class Tree:
    """Every struct, union, enum and typedef of a translation unit."""

    def __init__(self, dump: str) -> None:
        self.records: list[Record] = []
        self.enums: dict[str, dict[str, int]] = {}
        """The constants of each enum, under its tag and its typedefs."""
        self.enumerators: dict[str, tuple[int, int]] = {}
        """Every enum's constants, each with its width."""
        self.variables: list[str] = []
        """Those that are `const` and have a value."""
        self._by_id: dict[str, Record | Enum] = {}
        self._tags: dict[str, Record | Enum] = {}
        self._typedefs: dict[str, Shape] = {}
        self._read_scope(json.loads(dump), "", None)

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
                    node
                )
                self.enums |= {name: latest.constants} if name else {}
                if not node.get("scopedEnumTag"):
                    self.enumerators |= {
                        key: (value, 32 if value < 2**32 else 64) for key, value in latest.constants.items()
                    }
            elif kind == "VarDecl" and "init" in node and "const" in node["type"]["qualType"] and not prefix:
                self.variables.append(name)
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
            written, declared
        )
        if isinstance(shape.base, Enum) and not shape.lengths:
            self.enums[node["name"]] = shape.base.constants
        if isinstance(shape.base, Record) and not shape.lengths:
            shape.base.spellings[prefix + node["name"]] = prefix + node["name"]

    def _shape(self, written: str, unnamed: Record | Enum | None, desugared: str | None = None) -> Shape:
        text = " ".join(QUALIFIERS.sub("", UNNAMED.sub("@", written)).split())
        if desugared and re.search(r"typeof|decltype", text):
            return self._shape(desugared, unnamed)
        is_vector = "vector_size" in text or "vector_type" in text
        if not is_vector and re.search(r"[*&^]", re.sub("<.*>", "", text)):
            # An array of pointers has its lengths right after the innermost star: `void (*[2])(int)`.
            stars = re.search(rf"\([\w:]*[*&^][*\s]*({LENGTHS})", text) or re.search(rf"({LENGTHS})$", text)
            return Shape(_lengths(stars[1] if stars else ""), "&" if "&" in text.partition(")")[0] else "*")
        base = re.sub(rf"{LENGTHS}$", "", text)
        lengths = _lengths(text[len(base) :])
        tag = re.fullmatch(r"(?:struct|union|enum|class) (?:::)?(.*)", base)
        if "@" in base and unnamed:
            return Shape(lengths, unnamed)
        if not tag and (alias := self._typedefs.get(base.removeprefix("::"))):
            # size_t says more about a field than the `unsigned long` behind it.
            is_telling = isinstance(alias.base, str) and re.fullmatch(
                r"u?int(\d+|ptr)_t|s?size_t|ptrdiff_t", base
            )
            return Shape(lengths + alias.lengths, f"{base} = {alias.base}" if is_telling else alias.base)
        return Shape(lengths, self._tags.get(tag[1] if tag else base, base))


def _lengths(text: str) -> tuple[int, ...]:
    return tuple(int(length or 0) for length in re.findall(r"\[(\d*)\]", text))


def _read_enum(node: Json) -> Enum:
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
    )
