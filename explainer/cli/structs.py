"""The commands `explainer layout` and `explainer compare`, which read files and pass them to the layout checker."""

import runpy
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

from explainer import layouts
from explainer.base.report import InputError, unknown_name
from explainer.cli.console import command, note, show, show_report
from explainer.files.text import read_text
from explainer.layouts import catalog
from explainer.layouts.sources import UnspecifiedLayout

C_SUFFIXES = {".h": "c", ".c": "c", ".hpp": "c++", ".hh": "c++", ".cpp": "c++", ".cc": "c++", ".cuh": "c++"}


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, layout)
    what = "a Rust file, a C header, or the name of a built-in example struct, such as cudaTextureDesc"
    parser.add_argument("what", metavar="NAME|FILE", help=what)
    parser.add_argument(
        "structs", metavar="STRUCT", nargs="*", help="the file's structs to show (default: all)"
    )
    _add_shared_options(parser)

    parser = command(commands, compare)
    parser.add_argument("header", metavar="HEADER", type=Path, help="the library's C or C++ header")
    binding = "a Rust file, or a Python file. A Python file is run, so use only one that you trust"
    parser.add_argument("binding", metavar="BINDING", type=Path, help=binding)
    parser.add_argument(
        "--strict", action="store_true", help="also fail if anything cannot be read or checked"
    )
    for option, metavar, description in (
        ("--only", "NAME", "compare only the items with these names. A * matches any text, as in 'cuda*'"),
        (
            "--ignore",
            "NAME",
            "skip these structs, functions or constants, and whatever needs these macros or types",
        ),
        (
            "--pair",
            "C_NAME=RUST_NAME",
            "match items whose names differ, as in 'CUuuid_st=Uuid' or 'Old*=New*'",
        ),
    ):
        parser.add_argument(option, metavar=metavar, action="extend", nargs="+", default=[], help=description)
    _add_shared_options(parser)


def layout(options: Namespace) -> None:
    """Show where each field of a struct is stored in memory.

    Prints each field's size and its offset, which is its distance in bytes from
    the start of the struct. It also shows the holes: unused bytes that the
    compiler leaves between fields. Reading C needs clang; see `explainer doctor`.

    examples:
      explainer layout cudaTextureDesc
      explainer layout api.h Vertex --target all
    """
    path, targets = Path(options.what), _targets(options)
    if options.what in catalog.names():
        return _show_catalog_entry(options, targets)
    if not path.exists() and not path.suffix:
        raise unknown_name("struct or file", options.what, catalog.names())
    source = _read_c(path, options) if path.suffix.lower() in C_SUFFIXES else _read_rust(path, options)
    found, errors = [], []
    for target in targets:
        for name in options.structs or [group[0] for group in source.struct_names(target)]:
            try:
                found.append(source.layout(name, target))
            except InputError as error:
                errors.append(str(error))
    if not found or (errors and options.structs):
        raise InputError("\n".join(dict.fromkeys(errors)) or f"{path} declares no struct")
    if not options.structs:
        errors += [gap.subject for gap in source.unread(targets[0])]
    for message in dict.fromkeys(errors):
        note(f"skipped: {message}")
    data = {"layouts": list(map(_as_json, found)), "errors": errors}
    return show(options, "\n\n".join(map(str, found)), data)


def _show_catalog_entry(options: Namespace, targets: list[str]) -> None:
    entry = catalog.entry(options.what)
    try:
        found, errors = [catalog.layout(entry.name, target) for target in targets], []
        text = "\n\n".join(map(str, [*found, entry]))
    except UnspecifiedLayout as error:
        found, errors, text = [], [str(error)], f"{entry}\n\n{error}."
    described = asdict(entry) | {"fields": [field._asdict() for field in entry.fields]}
    show(options, text, {"layouts": list(map(_as_json, found)), "errors": errors, "entry": described})


def compare(options: Namespace) -> int:
    """Check that a Rust or Python binding matches its C header.

    A binding declares a C library's structs, functions and constants again in
    another language. If the two disagree, the program reads the wrong bytes.
    This command reports each difference. It needs clang; see `explainer doctor`.

    The exit status is 1 if there is a difference, and 2 if a struct that both
    files declare could not be checked.

    examples:
      explainer compare api.h src/lib.rs
      explainer compare api.h binding.py --strict
    """
    header, path = _read_c(options.header, options), options.binding
    binding = _import(path) if path.suffix.lower() == ".py" else _read_rust(path, options)
    names = {c_name: rust_name for c_name, _, rust_name in (pair.partition("=") for pair in options.pair)}
    selection = {"only": options.only, "ignore": options.ignore}
    report = layouts.compare(header, binding, _targets(options), names, strict=options.strict, **selection)
    status = show_report(options, report)
    return 2 if status and not report.findings else status


def _add_shared_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    target = (
        "the platforms to lay structs out for, as Rust names them, such as x86_64-pc-windows-msvc, "
        "or all for the common ones (default: this computer)"
    )
    add("--target", metavar="TARGET", action="extend", nargs="+", help=target)
    add("--encoding", default="utf-8", help="the text encoding of the source files (default: utf-8)")

    add = parser.add_argument_group("options for reading C").add_argument
    for option, dest, metavar, description in (
        ("-I", "include_dirs", "DIR", "also look for included headers in this folder"),
        ("-D", "defines", "NAME[=VALUE]", "define a macro, as a C compiler's -D does"),
        ("--clang-arg", "clang_args", "ARG", "pass an argument to clang, as in --clang-arg=-fshort-enums"),
    ):
        add(option, dest=dest, metavar=metavar, action="append", default=[], help=description)
    add(
        "--language",
        choices=("c", "c++"),
        help="the header's language (default: chosen by its file extension)",
    )

    add = parser.add_argument_group("options for reading Rust").add_argument
    cfg = "treat #[cfg(FLAG)] as true, or as false if a ! comes first"
    add("--cfg", metavar="[!]FLAG", action="append", default=[], help=cfg)
    add("--features", metavar="A,B", help="the Cargo features that are enabled, or '' for none")


def _targets(options: Namespace) -> list[str]:
    asked = options.target or [layouts.host_target()]
    return [target for name in asked for target in (layouts.TARGETS if name == "all" else [name])]


def _read_c(path: Path, options: Namespace) -> layouts.CSource:
    defines = {}
    for definition in options.defines:
        name, equals_sign, value = definition.partition("=")
        defines[name] = value if equals_sign else None
    language = options.language or C_SUFFIXES.get(path.suffix.lower(), "c")
    # Act as if clang had opened the file itself: headers beside it are found, and errors have its name.
    name = path.name.replace("\\", "\\\\").replace('"', '\\"')
    text = f'#line 1 "{name}"\n{read_text(path, options.encoding)}'
    beside = ["-iquote", str(path.resolve().parent)]
    return layouts.parse_c(text, options.include_dirs, defines, language, [*beside, *options.clang_args])


def _read_rust(path: Path, options: Namespace) -> layouts.RustSource:
    features = None if options.features is None else options.features.replace(",", " ").split()
    cfg = {flag.removeprefix("!"): not flag.startswith("!") for flag in options.cfg}
    return layouts.parse_rust(read_text(path, options.encoding), features=features, cfg=cfg, path=path)


def _import(path: Path) -> dict[str, Any]:
    try:
        # Whatever the binding prints goes to stderr, so that it does not mix with the report.
        with redirect_stdout(sys.stderr), patch.object(sys, "path", [str(path.resolve().parent), *sys.path]):
            return runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} cannot be imported: {type(error).__name__}: {error}") from None


def _as_json(layout: layouts.Layout) -> dict[str, Any]:
    fields = [
        {
            "name": field.name,
            "type": field.type_name,
            "offset": field.offset,
            "size": field.size,
            "bits": field.bits,
        }
        for field in layout.fields
    ]
    summary = {"name": layout.name, "target": layout.target, "size": layout.size, "align": layout.align}
    return summary | {"fields": fields, "holes": [asdict(hole) for hole in layout.holes]}
