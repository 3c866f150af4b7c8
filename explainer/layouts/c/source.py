"""A C header, compiled for each target when that target is first asked about."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

from explainer.base.report import InputError, unknown_name
from explainer.layouts.c import macros, probe
from explainer.layouts.c.clang import CompileError, find_clang
from explainer.layouts.c.header import Types
from explainer.layouts.c.tree import TREE_ARGUMENTS, Record, Tree
from explainer.layouts.layout import Layout
from explainer.layouts.nesting import Nesting
from explainer.layouts.parts import Function
from explainer.layouts.targets import TARGETS, Target, find_target

# C11 at the least: cuda.h aligns CUtensorMap to 8 under C99 and to 128 after it.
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
    folders = [
        Path(f).resolve()
        for f in ([include_dirs] if isinstance(include_dirs, str | PathLike) else include_dirs)
    ]
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"the include folder {folder} does not exist")
    macros = [
        f"-D{name}" if value is None else f"-D{name}={int(value) if isinstance(value, bool) else value}"
        for name, value in (defines or {}).items()
    ]
    return CSource(
        text.removeprefix("\ufeff"),
        [*LANGUAGES[language], *(f"-I{f}" for f in folders), *macros, *clang_args],
    )


class CSource:
    """What `parse_c` returns."""

    def __init__(self, text: str, arguments: list[str]) -> None:
        self._text, self._arguments, self._clang = text, arguments, find_clang()
        self._needs_libc: dict[str, bool] = {}
        self._declared: dict[str, dict[str, Record]] = {}
        self._trees: dict[str, Tree] = {}
        self._layouts: dict[str, dict[str, Layout]] = {}
        self._macros: dict[str, dict[str, str]] = {}
        self._types: dict[str, Types] = {}
        self._nesting = Nesting(_held_records)
        errors = []
        for target in (None, *TARGETS):  # A header for Windows alone is no fault on Linux.
            try:
                self.names = tuple(self._records_by_name(find_target(target)))
                """The structs and unions, by tag and by typedef, on the host or the first target that compiles."""
                return
            except CompileError as error:
                errors.append(error)
        raise errors[0]

    def layout(self, name: str, target: str | None = None) -> Layout:
        """Return the layout of a struct or union, by its tag or a typedef, on a target or else on the host."""
        found = find_target(target)
        records = self._records_by_name(found)
        name = name.removeprefix("struct ").removeprefix("union ")
        if name not in records:
            raise unknown_name(f"complete struct on {found.name}", name, records)
        if not records[name].is_plain:
            raise InputError(f"{name} has base classes or virtual functions, so it is no C struct")
        self._nesting.check(records[name])
        if found.name not in self._layouts:
            self._layouts[found.name] = {}
            # One run serves the whole header. If one odd struct stops it, each is asked about alone.
            with suppress(CompileError):
                self._measure(
                    {name: record for name, record in records.items() if self._has_layout(record)}, found
                )
        if name not in self._layouts[found.name]:
            self._measure({name: records[name]}, found)
        return self._layouts[found.name][name]

    def name_groups(self, target: str) -> list[tuple[str, ...]]:
        """Return the names of each struct and union."""
        groups: dict[Record, list[str]] = {}
        for name, record in self._records_by_name(find_target(target)).items():
            groups.setdefault(record, []).append(name)
        return [tuple(group) for group in groups.values()]

    def declares(self, names: Iterable[str], target: str) -> bool:
        """Return whether one of some names is of a struct that is declared, even if with no inside."""
        return not self._trees[target].record_names.isdisjoint(names)

    def enums(self, target: str) -> Mapping[str, Mapping[str, int]]:
        """Return the constants of each enum, under each of its names."""
        self._records_by_name(find_target(target))
        return self._trees[target].enums

    def constant_names(self, target: str) -> list[str]:
        """Return the names that may be integers: macros, enum constants and const variables."""
        return [*self.macros(target), *self._trees[target].enumerators, *self._trees[target].variables]

    def macros(self, target: str) -> Mapping[str, str]:
        """Return the body of each of the header's own macros that takes no arguments."""
        if target not in self._macros:
            self._records_by_name(found := find_target(target))
            self._macros[target] = macros.bodies(partial(self._compile, found))
        return self._macros[target]

    def functions(self, target: str) -> Iterator[Function]:
        """Yield each function under each symbol that links to it, and each typedef of a function's type."""
        self._records_by_name(find_target(target))
        tree, signature = self._trees[target], self._types[target].signature
        for symbol, (name, prototype) in tree.functions.items():
            yield Function(name, symbol, partial(signature, prototype))
        for name, prototype in tree.function_types.items():
            yield Function(name, None, partial(signature, prototype))

    def values(self, names: Iterable[str], target: str) -> dict[str, tuple[int, int]]:
        """Return the value and the width in bits of those of `constant_names` that are integers."""
        known = {
            name: value
            for name, value in self._trees[target].enumerators.items()
            if name not in self._macros[target]
        }
        return known | macros.values(
            partial(self._compile, find_target(target)), sorted(set(names) - known.keys())
        )

    def _records_by_name(self, target: Target) -> dict[str, Record]:
        if target.name not in self._declared:
            dump, _ = self._compile(target, "", TREE_ARGUMENTS)
            try:
                self._trees[target.name] = Tree(dump)
                records = [record for record in self._trees[target.name].records if record.is_defined]
            except RecursionError:
                raise InputError("the header is nested too deeply to read") from None
            named = {name: record for record in records for name in record.spellings}
            named.pop("max_align_t", None)  # clang's own, from stddef.h.
            self._declared[target.name] = named
            layout = partial(self.layout, target=target.name)
            self._types[target.name] = Types(target, layout, partial(self._sizes_of_scalars, target))
        return self._declared[target.name]

    def _sizes_of_scalars(self, target: Target) -> dict[str, int]:
        names = (
            each if isinstance(each, str) else each.spelling for each in self._trees[target.name].scalars
        )
        spellings = {f"sizeof({name})": name for name in names if name}
        sizes = macros.values(partial(self._compile, target), spellings)
        return {spellings[question]: size for question, (size, _) in sizes.items()}

    def _has_layout(self, record: Record) -> bool:
        try:
            self._nesting.check(record)
        except InputError:
            return False
        return record.is_plain

    def _measure(self, records: dict[str, Record], target: Target) -> None:
        questions = probe.Probe(target, self._types[target.name])
        builders = {name: questions.ask(name, record) for name, record in records.items()}
        _, assembly = self._compile(target, questions.source(), probe.ARGUMENTS)
        questions.read(assembly)
        self._layouts[target.name] |= {name: build() for name, build in builders.items()}

    def _compile(self, target: Target, suffix: str, arguments: Sequence[str]) -> tuple[str, str]:
        def run(with_libc: bool) -> tuple[str, str]:
            result = self._clang.run(self._text + suffix, target, [*self._arguments, *arguments], with_libc)
            self._needs_libc[target.name] = with_libc
            return result

        if target.name in self._needs_libc:
            return run(self._needs_libc[target.name])
        try:
            return run(with_libc=False)
        except CompileError:
            if "include" not in self._text or target.os not in ("linux", "macos"):
                raise
        return run(with_libc=True)

    def __repr__(self) -> str:
        return f"C source of {', '.join(self.names[:8]) or 'no struct'}{', …' if len(self.names) > 8 else ''}"


def _held_records(record: Record) -> list[Record]:
    return [member.shape.base for member in record.members if isinstance(member.shape.base, Record)]
