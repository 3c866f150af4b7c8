"""Get numbers from clang, by adding a few lines of C after the header and reading the LLVM assembly.

Sizes, alignments and the values of macros come back as constants. Offsets come from the debug information, which
describes each type once. (clang's record dump repeats a nested struct in full for every field that holds it.)
"""

import re
from collections.abc import Callable, Iterable, Sequence
from math import gcd
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.layouts.c.type_names import CMember, CRecord, CType
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Field, Scalar, Type, array_of
from explainer.layouts.sources import ClangError, SizedInteger

Compile = Callable[[str, Sequence[str]], tuple[str, str]]
"""Compiles the header with more text after it and more arguments. It returns what `Clang.run` does."""
ScalarMaker = Callable[[CType, int, int], Scalar]
"""Converts a C type, given its size and alignment."""

MAX_ATTEMPTS = 20
DEBUG_NODE = re.compile(r"^(!\d+) = (.*)$", re.MULTILINE)
DEBUG_ENTRY = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
# A header may define a macro with the name of a field, as glibc does for sa_handler, so those names are undefined.
# Each struct is wrapped in a variable's type, because clang describes only the types that a variable uses.
STRUCT_PROBE = """
#line 1 "probe"
{undefines}
{wrappers}
#ifdef __cplusplus
extern "C"
#endif
const unsigned long long explainer_answers[] = {{ {expressions} }};"""


def evaluate_integers(run_clang: Compile, expressions: Iterable[str]) -> dict[str, SizedInteger]:
    """Return the values of those expressions that are integers.

    Each is on a line of its own. One that is not an integer causes an error on that line, and is then left out.
    """
    remaining = list(expressions)
    for _ in range(MAX_ATTEMPTS):
        if not remaining:
            break
        probe = '\n#line 1 "probe"\n' + "\n".join(
            f"__attribute__((used)) static const unsigned long long explainer_{number}[] = "
            f"{{(unsigned long long)(({expression}) | 0), ({expression}) < 0, 8 * sizeof(({expression}) | 0), 1}};"
            for number, expression in enumerate(remaining)
        )
        try:
            _, assembly = run_clang(probe, ("-S", "-emit-llvm", "-ferror-limit=0"))
        except ClangError as error:
            failed = {int(line) for line in re.findall(r"(?m)^probe:(\d+):\d+: error", error.output)}
            remaining = [text for line, text in enumerate(remaining, 1) if failed and line not in failed]
            continue
        rows = re.findall(r"explainer_(\d+) = .*\[i64 (-?\d+), i64 ([01]), i64 (\d+), i64 1\]", assembly)
        values = {}
        for number, value, is_negative, bits in (map(int, row) for row in rows):
            if bits <= 64:
                values[remaining[number]] = value if is_negative else value % 2**64, bits
        return values
    return {}


class DebugMember(NamedTuple):
    """Where a member is, in bits. `align` is 0 unless an attribute sets it, and `type` is a node's number."""

    offset: int
    size: int
    align: int
    type: str


class DebugInfo:
    """The numbered nodes in LLVM assembly, such as `!7 = !DIDerivedType(tag: DW_TAG_member, size: 32)`."""

    def __init__(self, assembly: str) -> None:
        self._texts: dict[str, str] = dict(DEBUG_NODE.findall(assembly))
        self._nodes = {number: dict(DEBUG_ENTRY.findall(text)) for number, text in self._texts.items()}
        self.by_name = {node.get("name", "").strip('"'): number for number, node in self._nodes.items()}

    def members(self, struct: str) -> list[DebugMember]:
        """Return the members of a struct or union, without its unnamed bit-fields."""
        members = []
        for number in re.findall(r"!\d+", self._texts[self._behind_typedefs(struct)["elements"]]):
            node = self._nodes[number]
            if node.get("tag") == "DW_TAG_member" and "DIFlagStaticMember" not in node.get("flags", ""):
                offset, size, align = (int(node.get(key, 0)) for key in ("offset", "size", "align"))
                members.append(DebugMember(offset, size, align, node["baseType"]))
        return members

    def size(self, type_number: str) -> int:
        """Return the size of a type in bytes."""
        return int(self._behind_typedefs(type_number).get("size", 0)) // 8

    def _behind_typedefs(self, type_number: str) -> dict[str, str]:
        node = self._nodes[type_number]
        while "baseType" in node and "elements" not in node:
            node = self._nodes[node["baseType"]]
        return node


class StructProbe:
    """Measures some records with one run of clang."""

    def __init__(
        self, records: dict[str, CRecord], target: str, run_clang: Compile, scalar: ScalarMaker
    ) -> None:
        self._target, self._scalar = target, scalar
        # An ordered set. The 1 keeps LLVM from abbreviating an array of zeros.
        self._expressions = {"1": None}
        self._identifiers = {part for name in records for part in name.split("::")}
        self._wrappers: dict[CRecord, tuple[str, str]] = {}
        """For each record, the name of the struct that wraps it, and a way to write its type in C."""
        self._layouts: dict[CRecord, Layout] = {}
        for name, record in records.items():
            self._ask_about_type(record.spellings[name], record)
        probe = STRUCT_PROBE.format(
            undefines="\n".join(f"#undef {name}" for name in sorted(self._identifiers - {"", "defined"})),
            wrappers="\n".join(
                f"struct {name} {{ {spelling} value; }} *{name}_pointer;"
                for name, spelling in self._wrappers.values()
            ),
            expressions=",\n".join(self._expressions),
        )
        _, assembly = run_clang(probe, ("-S", "-emit-llvm", "-Xclang", "-debug-info-kind=standalone"))
        answers = next(line for line in assembly.splitlines() if line.startswith("@explainer_answers ="))
        numbers = map(int, re.findall(r"\bi64 (\d+)", answers))
        self._values = dict(zip(self._expressions, numbers, strict=True))
        self._debug_info = DebugInfo(assembly)

    def layout(self, name: str, record: CRecord) -> Layout:
        """Return a record's layout under one of its names. A typedef may align it more strictly than its tag."""
        size, align = self._size_and_align(record.spellings[name])
        return Layout(name, self._target, size, align, self._record_layout(record).fields, record.is_union)

    def _ask_about_type(self, spelling: str, base: object) -> None:
        self._expressions |= dict.fromkeys([f"sizeof({spelling})", f"_Alignof({spelling})"])
        if isinstance(base, CRecord) and base.is_plain and base not in self._wrappers:
            self._wrappers[base] = f"explainer_{len(self._wrappers)}", spelling
            self._ask_about_members(base, spelling)

    def _ask_about_members(self, record: CRecord, outer: str) -> None:
        for member in record.members:
            self._identifiers.add(member.name)
            if not member.name and isinstance(member.type.base, CRecord):
                self._ask_about_members(member.type.base, outer)
            elif not member.is_bit_field:
                element, alignment = _member_expressions(outer, member)
                self._expressions[alignment] = None
                self._ask_about_type(element, member.type.base)

    def _size_and_align(self, spelling: str) -> tuple[int, int]:
        return self._values[f"sizeof({spelling})"], self._values[f"_Alignof({spelling})"]

    def _record_layout(self, record: CRecord) -> Layout:
        if record not in self._layouts:
            wrapper, spelling = self._wrappers[record]
            (value,) = self._debug_info.members(self._debug_info.by_name[wrapper])
            name = next(iter(record.spellings), "union" if record.is_union else "struct")
            size, align = self._size_and_align(spelling)
            fields = self._fields(record, spelling, value.type)
            self._layouts[record] = Layout(name, self._target, size, align, fields, record.is_union)
        return self._layouts[record]

    def _fields(self, record: CRecord, outer: str, debug_type: str) -> tuple[Field, ...]:
        """Return a record's fields. `outer` is its own C type or, if it is anonymous, that of the struct around it."""
        members = [member for member in record.members if member.name or not member.is_bit_field]
        places = self._debug_info.members(debug_type)
        if len(places) != len(members):
            raise InputError("clang's debug information does not list the fields that the struct declares")
        fields, anonymous_count = [], 0
        for member, place in zip(members, places, strict=True):
            if not member.name and isinstance(member.type.base, CRecord):
                anonymous_count += 1
                fields.append(self._anonymous_field(f"(anonymous {anonymous_count})", member, place, outer))
            else:
                fields.append(self._named_field(member, place, outer))
        return tuple(fields)

    def _named_field(self, member: CMember, place: DebugMember, outer: str) -> Field:
        offset, first_bit = divmod(place.offset, 8)
        if member.is_bit_field:
            size = (first_bit + place.size + 7) // 8
            scalar = self._scalar(member.type, size, 1)
            return Field(member.name, offset, size, 1, member.type_name, scalar, (first_bit, place.size))
        spelling, alignment = _member_expressions(outer, member)
        if member.type.base in self._wrappers:
            element: Type = self._record_layout(member.type.base)
        else:
            element = self._scalar(member.type, *self._size_and_align(spelling))
        type_ = array_of(element, member.type.lengths)
        return Field(member.name, offset, type_.size, self._values[alignment], member.type_name, type_)

    def _anonymous_field(self, label: str, member: CMember, place: DebugMember, outer: str) -> Field:
        fields = self._fields(member.type.base, outer, place.type)
        offset, size = place.offset // 8, place.size // 8
        # C cannot name this type to ask for its alignment. It is that of the strictest member, unless it is packed.
        align = max(1, place.align // 8)
        for inner, inner_place in zip(fields, self._debug_info.members(place.type), strict=True):
            align = max(align, self._debug_info.size(inner_place.type) if inner.bits else inner.align)
        align = gcd(align, offset, size, self._values[f"_Alignof({outer})"])
        layout = Layout(label, self._target, size, align, fields, member.type.base.is_union)
        return Field(label, offset, size, align, member.type_name, layout, is_anonymous=True)


def _member_expressions(outer: str, member: CMember) -> tuple[str, str]:
    """Return C for the type of a member (or of its elements, if it is an array), and for the member's alignment."""
    if member.type.base == "&":  # A C++ reference is stored as a pointer.
        return "void *", "_Alignof(void *)"
    access = f"(({outer} *)0)->{member.name}"
    return f"__typeof__({access}{'[0]' * len(member.type.lengths)})", f"__alignof__({access})"
