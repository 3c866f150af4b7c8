"""`parse_c`, and the source that it returns.

The header is compiled for each target when that is first needed. `CompiledHeader` then converts clang's declarations
to the classes in `parts.py`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

from explainer.base.report import InputError, unknown_name
from explainer.layouts.c.clang import Clang, find_clang
from explainer.layouts.c.probe import StructProbe, evaluate_integers
from explainer.layouts.c.tree import TREE_ARGUMENTS, CDeclarations
from explainer.layouts.c.type_names import CEnum, CMember, CRecord, CType, Prototype
from explainer.layouts.layout import Layout
from explainer.layouts.parts import FUNCTION_POINTER, Kind, Parameter, Scalar, Signature, Type
from explainer.layouts.sources import (
    ClangError,
    Function,
    HeaderConstants,
    LayoutSource,
    NameGroup,
    NestingLimit,
    SizedInteger,
)
from explainer.layouts.targets import TARGETS, Target, find_target

# The standard must be C11 or later: cuda.h aligns CUtensorMap to 8 under C99 and to 128 after it.
LANGUAGES = {"c": ("-x", "c", "-std=gnu17"), "c++": ("-x", "c++", "-std=gnu++17", "-fno-access-control")}
INTEGER_TYPE = re.compile(r"((signed|unsigned|char|short|int|long|__int128|wchar_t|char16_t|char32_t)\b ?)*")
CONVENTION = re.compile(r'\b(\w+call|\w+_abi|regparm|pascal|preserve_\w+|\w+_pcs|aapcs(?="))\b')
# In the preprocessor's output: a line that names the current file, or a #define or #undef.
DIRECTIVE = re.compile(r'(?m)^(?:# \d+ "(.+)"|#(define|undef) (\w+)( \S.*)?)')
# Each libc chooses values such as INT_FAST16_MAX, and the binding may be for a different libc than ours.
STANDARD_HEADER = re.compile(r"<built-in>|[/\\](_*std[a-z]+\w*|limits|float|inttypes|features)\.h$")


def parse_c(
    text: str,
    include_dirs: Iterable[str | PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
    language: str = "c",
    clang_args: Sequence[str] = (),
) -> "CSource":
    """Return the declarations in a C or C++ header. One that compiles for no target is an InputError.

    `defines` maps each macro to its value, or to None to define it with none.

    >>> c = parse_c("typedef struct { long x, y; } Point;")
    >>> c.layout("Point", "x86_64-pc-windows-msvc").size
    8
    """
    if not isinstance(text, str):
        raise InputError(f"parse_c takes the text of a header, not {type(text).__name__}")
    if language not in LANGUAGES:
        raise unknown_name("language", language, LANGUAGES)
    arguments = list(LANGUAGES[language])
    for given in [include_dirs] if isinstance(include_dirs, str | PathLike) else include_dirs:
        if not (folder := Path(given).resolve()).is_dir():
            raise InputError(f"the include folder {folder} does not exist")
        arguments.append(f"-I{folder}")
    for name, value in (defines or {}).items():
        written = int(value) if isinstance(value, bool) else value
        arguments.append(f"-D{name}" if value is None else f"-D{name}={written}")
    return CSource(text.removeprefix("\ufeff"), [*arguments, *clang_args])


class CSource(LayoutSource):
    """A C or C++ header, as `parse_c` returns it."""

    language = "C"
    is_binding = False

    def __init__(self, text: str, arguments: list[str]) -> None:
        self._text, self._arguments, self._clang = text, arguments, find_clang()
        self._headers: dict[str, CompiledHeader] = {}
        errors = []
        for target in (None, *TARGETS):  # A header that compiles only for Windows is not an error on Linux.
            try:
                self.names = tuple(self._header(target).records)
                """The structs and unions, by tag and by typedef, on the host or the first target that compiles."""
                return
            except ClangError as error:
                errors.append(error)
        raise errors[0]

    def layout(self, name: str, target: str | None = None) -> Layout:
        """Return the layout of a struct or union, by its tag or a typedef, on a target or else on the host."""
        return self._header(target).layout(name.removeprefix("struct ").removeprefix("union "))

    def struct_names(self, target: str) -> list[NameGroup]:
        groups: dict[object, list[str]] = {}
        for name, record in self._header(target).records.items():
            groups.setdefault(record, []).append(name)
        return [tuple(group) for group in groups.values()]

    def type_names(self, target: str) -> set[str]:
        return {name for record in self._header(target).declarations.records for name in record.spellings}

    def functions(self, target: str) -> Iterable[Function]:
        return self._header(target).functions()

    def macros(self, target: str) -> Mapping[str, str]:
        return self._header(target).macros

    def header_constants(self, target: str) -> HeaderConstants:
        header = self._header(target)
        names = [*header.macros, *header.declarations.enumerators, *header.declarations.variables]
        return HeaderConstants(names, header.declarations.enums, header.evaluate)

    def _header(self, triple: str | None) -> "CompiledHeader":
        target = find_target(triple)
        if target.name not in self._headers:
            self._headers[target.name] = CompiledHeader(self._clang, self._text, self._arguments, target)
        return self._headers[target.name]

    def __repr__(self) -> str:
        return f"C source of {', '.join(self.names[:8]) or 'no struct'}{', …' if len(self.names) > 8 else ''}"


class CompiledHeader:
    """The declarations of one header on one target. Creating it raises ClangError if the header does not compile."""

    def __init__(self, clang: Clang, text: str, arguments: Sequence[str], target: Target) -> None:
        self._clang, self._text, self._arguments, self._target = clang, text, arguments, target
        self._needs_libc = False
        try:
            dump, _ = self._compile("", TREE_ARGUMENTS)
        except ClangError:
            if "include" not in text or target.os not in ("linux", "macos"):
                raise
            self._needs_libc = True
            dump, _ = self._compile("", TREE_ARGUMENTS)
        try:
            self.declarations = CDeclarations(dump)
        except RecursionError:
            raise InputError("the header is nested too deeply to read") from None
        defined = [record for record in self.declarations.records if record.is_defined]
        self.records = {name: record for record in defined for name in record.spellings}
        self.records.pop("max_align_t", None)  # It is clang's own, from stddef.h.
        self._nesting = NestingLimit(_records_inside)
        self._signatures: dict[Prototype, Signature] = {}

    def layout(self, name: str) -> Layout:
        """Return the layout of a struct or union, by its tag or a typedef."""
        if name not in self.records:
            raise unknown_name(f"complete struct on {self._target.name}", name, self.records)
        self._require_c_struct(name)
        if name not in self._layouts:
            self._layouts.update(self._measure({name: self.records[name]}))
        return self._layouts[name]

    def functions(self) -> Iterator[Function]:
        """Yield each function under each symbol that links to it, and each typedef of a function's type."""
        for symbol, (name, prototype) in self.declarations.functions.items():
            yield Function(name, symbol, partial(self._signature, prototype))
        for name, prototype in self.declarations.function_types.items():
            yield Function(name, None, partial(self._signature, prototype))

    @cached_property
    def macros(self) -> dict[str, str]:
        """The body of each of the header's own macros that takes no arguments."""
        bodies, is_own_file = {}, False
        for file, directive, name, body in DIRECTIVE.findall(self._compile("", ("-E", "-dD"))[1]):
            if file:
                is_own_file = not STANDARD_HEADER.search(file)
            else:
                bodies[name] = body.strip() if is_own_file and directive == "define" else ""
        return {name: body for name, body in bodies.items() if body}

    def evaluate(self, names: Iterable[str]) -> dict[str, SizedInteger]:
        """Return the values of the enum constants, and of those of `names` that are integers."""
        enumerators = self.declarations.enumerators
        known = {name: value for name, value in enumerators.items() if name not in self.macros}
        return known | evaluate_integers(self._compile, sorted(set(names) - known.keys()))

    def _compile(self, suffix: str, arguments: Sequence[str]) -> tuple[str, str]:
        arguments = [*self._arguments, *arguments]
        return self._clang.run(self._text + suffix, self._target, arguments, self._needs_libc)

    def _require_c_struct(self, name: str) -> None:
        if not self.records[name].is_plain:
            raise InputError(f"{name} has base classes or virtual functions, so it is not a C struct")
        self._nesting.check(self.records[name])

    @cached_property
    def _layouts(self) -> dict[str, Layout]:
        """All the layouts, from one run of clang. If an unusual struct stops that, `layout` measures each alone."""
        records = {}
        for name, record in self.records.items():
            with suppress(InputError):
                self._require_c_struct(name)
                records[name] = record
        try:
            return self._measure(records)
        except InputError:
            return {}

    def _measure(self, records: dict[str, CRecord]) -> dict[str, Layout]:
        probe = StructProbe(records, self._target.name, self._compile, self._scalar)
        return {name: probe.layout(name, record) for name, record in records.items()}

    @cached_property
    def _scalar_sizes(self) -> dict[str, SizedInteger]:
        """The value of `sizeof(T)` for each built-in type and enum that the header uses."""
        spellings = map(_spelling, self.declarations.scalars)
        return evaluate_integers(self._compile, {f"sizeof({name})": None for name in spellings if name})

    def _scalar(self, c_type: CType, size: int, align: int) -> Scalar:
        """Return the element of a type that is not a plain struct."""
        base = c_type.base
        if isinstance(base, CRecord):
            return Scalar(next(iter(base.spellings), "class"), size, align, "opaque")
        if isinstance(base, CEnum):
            is_signed = self._target.os == "windows" or min(base.constants.values(), default=0) < 0
            underlying = base.underlying or ("int" if is_signed else "unsigned")
            return Scalar(base.name, size, align, self._kind(underlying), base.constants)
        if c_type.pointee:
            name = FUNCTION_POINTER if isinstance(c_type.pointee.base, Prototype) else "pointer"
            return Scalar(name, size, align, "pointer", follow=partial(self._pointee, c_type.pointee))
        return Scalar(c_type.alias or base, size, align, self._kind(base))

    def _signature(self, prototype: Prototype) -> Signature:
        if prototype not in self._signatures:
            named = CONVENTION.search(prototype.attributes)
            self._signatures[prototype] = Signature(
                None if prototype.parameters is None else tuple(map(self._parameter, prototype.parameters)),
                self._parameter(prototype.result),
                prototype.is_variadic,
                self._target.convention(named[1] if named else "C", prototype.is_variadic),
                self._target.name,
            )
        return self._signatures[prototype]

    def _parameter(self, member: CMember) -> Parameter:
        # An array or a function is passed as a pointer.
        decays = member.type.lengths or isinstance(member.type.base, Prototype)
        c_type = CType("*", pointee=member.type) if decays else member.type
        return Parameter(member.name, member.type_name, partial(self._value_type, c_type))

    def _value_type(self, c_type: CType) -> Type | None:
        if c_type.pointee:
            return self._scalar(c_type, self._target.pointer, self._target.pointer)
        if isinstance(c_type.base, CRecord) and c_type.base.spellings:
            return self.layout(next(iter(c_type.base.spellings)))
        spelling = _spelling(c_type.base)
        if spelling == "void":
            return None
        size, _ = self._scalar_sizes.get(f"sizeof({spelling})", (0, 0))
        if not size:
            raise InputError(f"clang gives no size for {spelling or 'a type with no name'}")
        align = self._target.align_of(size // 2 if "_Complex" in spelling else size)
        return self._scalar(c_type, size, align)

    def _pointee(self, c_type: CType) -> Type | Signature | None:
        base = c_type.base
        if isinstance(base, Prototype):
            return self._signature(base)
        is_hidden = isinstance(base, CRecord) and not (base.is_defined and base.is_plain and base.spellings)
        is_unknown = isinstance(base, str) and self._kind(base) == "opaque"
        return None if is_hidden or is_unknown else self._value_type(c_type)

    def _kind(self, spelling: str) -> Kind:
        if spelling in ("*", "&"):
            return "pointer"
        if spelling in ("_Bool", "bool"):
            return "bool"
        if spelling in ("float", "double", "_Float16", "__fp16"):
            return "float"
        if not INTEGER_TYPE.fullmatch(spelling):
            return "opaque"
        if spelling == "wchar_t" and self._target.os == "windows":
            return "unsigned"
        if spelling in ("char", "wchar_t"):
            return "signed" if self._target.char_is_signed else "unsigned"
        return "unsigned" if spelling in ("char16_t", "char32_t") or "unsigned" in spelling else "signed"


def _spelling(base: object) -> str:
    """Return how a built-in type or an enum is written in C, or "" if it cannot be written."""
    return base if isinstance(base, str) else getattr(base, "spelling", "")


def _records_inside(record: CRecord) -> list[CRecord]:
    return [member.type.base for member in record.members if isinstance(member.type.base, CRecord)]
