"""Ask clang for every number: sizes and alignments as constants, and offsets from its record dump.

The dump is the only source of a bit-field's place. It is asked for with a `sizeof`, since the
`-fdump-record-layouts-complete` form runs before the attributes after a closing brace are applied.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from explainer.base.report import InputError
from explainer.layouts.c.shapes import Member
from explainer.layouts.c.signatures import Types
from explainer.layouts.c.tree import Record
from explainer.layouts.layout import Layout
from explainer.layouts.parts import Array, Field, Type
from explainer.layouts.targets import Target

ARGUMENTS = ("-S", "-emit-llvm", "-Xclang", "-fdump-record-layouts")
DUMP_LINE = re.compile(r"^ *(\d+)(?::(?:(\d+)-(\d+)|-))? \| ( *)(.*?) *$", re.MULTILINE)
SCOPES = re.compile(r"(\w+|\([^()]*\))::")


@dataclass
class _Line:
    """A line of the dump: a member's offset from the start of the dumped record, and the lines under it."""

    offset: int
    bits: tuple[int, int] | None
    text: str
    children: "list[_Line]" = field(default_factory=list)

    def outline(self) -> tuple[str, ...]:
        """Identify a record. Its scope is left out, since that changes once a typedef has named the outer one."""
        return (SCOPES.sub("", self.text), *(text for child in self.children for text in child.outline()))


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
        self._dumps: dict[str, _Line] = {}
        self._extents: dict[tuple[str, ...], tuple[int, int]] = {}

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
        lines += [
            f"struct explainer_{i} {{ {spelling} value; }};" for i, spelling in enumerate(self._wrappers)
        ]
        numbers = [
            *self._questions,
            *(f"sizeof(struct explainer_{i})" for i in range(len(self._wrappers))),
            "1",
        ]
        lines += [
            "#ifdef __cplusplus",
            'extern "C"',
            "#endif",
            "const unsigned long long explainer_answers[] = {",
        ]
        return "\n".join(['\n#line 1 "probe"', *lines, ",\n".join(numbers), "};"])

    def read(self, dump: str, assembly: str) -> None:
        """Take in what clang printed and what it compiled."""
        constant = next(line for line in assembly.splitlines() if line.startswith("@explainer_answers ="))
        self._answers = [int(number) for number in re.findall(r"\bi64 (\d+)", constant)]
        for block in dump.split("*** Dumping AST Record Layout")[1:]:
            block = block.partition("*** Dumping")[0]
            stack: list[_Line] = []
            for offset, first, last, indent, text in DUMP_LINE.findall(block):
                bits = (int(first), int(last) - int(first) + 1) if first else None
                del stack[len(indent) // 2 :]
                stack.append(_Line(int(offset), bits, text.removesuffix("(empty)").strip()))
                if len(stack) > 1:
                    stack[-2].children.append(stack[-1])
            if stack and (extent := re.search(r"\[sizeof=(\d+),[^\]]*?\balign=(\d+)", block)):
                self._dumps[stack[0].text] = stack[0]
                self._extents[stack[0].outline()] = int(extent[1]), int(extent[2])

    def _number(self, expression: str) -> Callable[[], int]:
        position = self._questions.setdefault(expression, len(self._questions))
        return lambda: self._answers[position]

    def _align(self, spelling: str) -> Callable[[], int]:
        return self._number(f"_Alignof({spelling})")

    def _record(self, record: Record, spelling: str) -> Callable[[], Layout]:
        if record not in self._builders:
            wrapper = f"struct explainer_{len(self._wrappers)}"
            self._wrappers.append(spelling)
            size, align = self._number(f"sizeof({spelling})"), self._align(spelling)
            place = self._members(record, f"(({spelling} *)0)->")
            name = next(iter(record.spellings), "union" if record.is_union else "struct")

            def build() -> Layout:
                if record not in self._built:
                    fields = place(self._dumps[wrapper].children[0])
                    self._built[record] = Layout(
                        name, self._target.name, size(), align(), fields, record.is_union
                    )
                return self._built[record]

            self._builders[record] = build
        return self._builders[record]

    def _members(self, record: Record, access: str) -> Callable[[_Line], tuple[Field, ...]]:
        makers = [self._member(member, access) for member in record.members]

        def place(dumped: _Line) -> tuple[Field, ...]:
            if len(dumped.children) != len(makers):
                raise InputError(f"clang's dump of {dumped.text} does not list the fields that it declares")
            fields: list[Field] = []
            for make, line in zip(makers, dumped.children, strict=True):
                if make:
                    anonymous = f"(anonymous {sum(member.is_anonymous for member in fields) + 1})"
                    fields.append(make(line, line.offset - dumped.offset, anonymous))
            return tuple(fields)

        return place

    def _member(self, member: Member, access: str) -> Callable[[_Line, int, str], Field] | None:
        name, type_name, shape, is_bit_field = member
        lengths, base, _ = shape
        self._identifiers.update([name] if name else [])
        if is_bit_field:

            def bit_field(line: _Line, offset: int, _: str) -> Field:
                first, width = line.bits or (0, 0)
                size = (first + width + 7) // 8
                return Field(
                    name, offset, size, 1, type_name, self._types.scalar(shape, size, 1), (first, width)
                )

            return bit_field if name else None
        if not name and isinstance(base, Record):
            place = self._members(base, access)

            def anonymous(line: _Line, offset: int, label: str) -> Field:
                size, align = self._extents[line.outline()]
                inner = Layout(label, self._target.name, size, align, place(line), base.is_union)
                return Field(label, offset, size, align, type_name, inner, is_anonymous=True)

            return anonymous
        element = f"__typeof__({access}{name}{'[0]' * len(lengths)})" if base != "&" else "void *"
        size, element_align = self._number(f"sizeof({element})"), self._align(element)
        align = self._number(f"__alignof__({access}{name})") if base != "&" else element_align
        nested = self._record(base, element) if isinstance(base, Record) and base.is_plain else None

        def plain(_: _Line, offset: int, __: str) -> Field:
            kind: Type = nested() if nested else self._types.scalar(shape, size(), element_align())
            for length in reversed(lengths):
                kind = Array(kind, length)
            return Field(name, offset, kind.size, align(), type_name, kind)

        return plain
