"""`parse_c`, and the source that it returns. The header is compiled for each target when that is first needed."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from explainer.base.report import InputError, unknown_name
from explainer.layouts.c.clang import find_clang
from explainer.layouts.c.header import CompiledHeader
from explainer.layouts.layout import Layout
from explainer.layouts.sources import ClangError, Function, HeaderConstants, LayoutSource, NameGroup
from explainer.layouts.targets import TARGETS, find_target

# The standard must be C11 or later: cuda.h aligns CUtensorMap to 8 under C99 and to 128 after it.
LANGUAGES = {"c": ("-x", "c", "-std=gnu17"), "c++": ("-x", "c++", "-std=gnu++17", "-fno-access-control")}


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

    def _header(self, triple: str | None) -> CompiledHeader:
        target = find_target(triple)
        if target.name not in self._headers:
            self._headers[target.name] = CompiledHeader(self._clang, self._text, self._arguments, target)
        return self._headers[target.name]

    def __repr__(self) -> str:
        return f"C source of {', '.join(self.names[:8]) or 'no struct'}{', …' if len(self.names) > 8 else ''}"
