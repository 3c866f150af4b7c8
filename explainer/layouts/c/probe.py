"""Ask clang for every number: sizes and alignments as constants, and offsets from its debug information."""

import re
from collections.abc import Callable
from math import gcd

from explainer.base.report import InputError
from explainer.layouts.c.debug_info import DebugInfo, Place
from explainer.layouts.c.header import Types
from explainer.layouts.c.tree import Record
from explainer.layouts.c.type_names import Member
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Array, Field, Type
from explainer.layouts.targets import Target

ARGUMENTS = ("-S", "-emit-llvm", "-Xclang", "-debug-info-kind=standalone")


class Probe:
    """Questions about some types, as C source, and then the layouts that clang's answers give."""

    def __init__(self, target: Target, types: Types) -> None:
        self._target, self._types = target, types
        self._questions: dict[str, int] = {}
        self._wrappers: list[str] = []
        self._identifiers: set[str] = set()
        self._builders: dict[Record, Callable[[], Layout]] = {}
        self._built: dict[Record, Layout] = {}
        self._answers: list[int] = []
        self._debug_info = DebugInfo("")

    def ask(self, name: str, record: Record) -> Callable[[], Layout]:
        """Ask about a record by one of its names. Call the result once the answers are read."""
        spelling = record.spellings[name]
        self._identifiers.update(name.split("::"))
        # A typedef may align the record more strictly than its own declaration does.
        size, align, build = (
            self._number(f"sizeof({spelling})"),
            self._align(spelling),
            self._record(record, spelling),
        )
        return lambda: Layout(name, self._target.name, size(), align(), build().fields, record.is_union)

    def source(self) -> str:
        """Return the C that follows the header."""
        # A header may go on to define a macro with a field's name, as glibc does for sa_handler.
        lines = [f"#undef {name}" for name in sorted(self._identifiers - {"defined"})]
        # clang describes only the types that a variable uses.
        lines += [
            f"struct explainer_{i} {{ {spelling} value; }} *explainer_pointer_{i};"
            for i, spelling in enumerate(self._wrappers)
        ]
        numbers = [*self._questions, "1"]
        lines += [
            "#ifdef __cplusplus",
            'extern "C"',
            "#endif",
            "const unsigned long long explainer_answers[] = {",
        ]
        return "\n".join(['\n#line 1 "probe"', *lines, ",\n".join(numbers), "};"])

    def read(self, assembly: str) -> None:
        """Take in what clang compiled."""
        constant = next(line for line in assembly.splitlines() if line.startswith("@explainer_answers ="))
        self._answers = [int(number) for number in re.findall(r"\bi64 (\d+)", constant)]
        self._debug_info = DebugInfo(assembly)

    def _number(self, expression: str) -> Callable[[], int]:
        position = self._questions.setdefault(expression, len(self._questions))
        return lambda: self._answers[position]

    def _align(self, spelling: str) -> Callable[[], int]:
        return self._number(f"_Alignof({spelling})")

    def _record(self, record: Record, spelling: str) -> Callable[[], Layout]:
        if record not in self._builders:
            wrapper = f"explainer_{len(self._wrappers)}"
            self._wrappers.append(spelling)
            size, align = self._number(f"sizeof({spelling})"), self._align(spelling)
            place = self._members(record, f"(({spelling} *)0)->", align)
            name = next(iter(record.spellings), "union" if record.is_union else "struct")

            def build() -> Layout:
                if record not in self._built:
                    (value,) = self._debug_info.members(self._debug_info.named[wrapper])
                    fields = place(value.type)
                    self._built[record] = Layout(
                        name, self._target.name, size(), align(), fields, record.is_union
                    )
                return self._built[record]

            self._builders[record] = build
        return self._builders[record]

    def _members(
        self, record: Record, access: str, outer_align: Callable[[], int]
    ) -> Callable[[str], tuple[Field, ...]]:
        members = [member for member in record.members if member.name or not member.is_bit_field]
        makers = [self._member(member, access, outer_align) for member in members]

        def place(struct: str) -> tuple[Field, ...]:
            places = self._debug_info.members(struct)
            if len(places) != len(makers):
                raise InputError(
                    "clang's debug information does not list the fields that the struct declares"
                )
            fields: list[Field] = []
            anonymous_count = 0
            for make, where in zip(makers, places, strict=True):
                fields.append(make(where, f"(anonymous {anonymous_count + 1})"))
                anonymous_count += fields[-1].is_anonymous
            return tuple(fields)

        return place

    def _member(
        self, member: Member, access: str, outer_align: Callable[[], int]
    ) -> Callable[[Place, str], Field]:
        name, type_name, shape, is_bit_field = member
        lengths, base, _ = shape
        self._identifiers.update([name] if name else [])
        if is_bit_field:

            def bit_field(where: Place, _: str) -> Field:
                (offset, first), width = divmod(where.offset, 8), where.size
                size = (first + width + 7) // 8
                return Field(
                    name, offset, size, 1, type_name, self._types.scalar(shape, size, 1), (first, width)
                )

            return bit_field
        if not name and isinstance(base, Record):
            place = self._members(base, access, outer_align)

            def anonymous(where: Place, label: str) -> Field:
                fields, offset, size = place(where.type), where.offset // 8, where.size // 8
                # C cannot name this type to ask for its alignment. It is the strictest member's, unless it is packed.
                aligns = [
                    self._debug_info.size(own.type) if held.bits else held.align
                    for held, own in zip(fields, self._debug_info.members(where.type), strict=True)
                ]
                align = gcd(max(1, where.align // 8, *aligns), offset, size, outer_align())
                inner = Layout(label, self._target.name, size, align, fields, base.is_union)
                return Field(label, offset, size, align, type_name, inner, is_anonymous=True)

            return anonymous
        element = f"__typeof__({access}{name}{'[0]' * len(lengths)})" if base != "&" else "void *"
        size, element_align = self._number(f"sizeof({element})"), self._align(element)
        align = self._number(f"__alignof__({access}{name})") if base != "&" else element_align
        nested = self._record(base, element) if isinstance(base, Record) and base.is_plain else None

        def plain(where: Place, _: str) -> Field:
            kind: Type = nested() if nested else self._types.scalar(shape, size(), element_align())
            for length in reversed(lengths):
                kind = Array(kind, length)
            return Field(name, where.offset // 8, kind.size, align(), type_name, kind)

        return plain
