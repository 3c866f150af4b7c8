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
    parser.add_argument("what", metavar="NAME|FILE", help="a catalog struct, or a Rust file or C header")
    parser.add_argument("structs", metavar="STRUCT", nargs="*", help="the structs to show (default: all)")
    _add_shared_options(parser)

    parser = command(commands, compare)
    parser.add_argument("header", metavar="HEADER", type=Path)
    parser.add_argument("binding", metavar="BINDING", type=Path, help="a Rust file, or a Python file to run")
    parser.add_argument("--strict", action="store_true", help="also fail on what cannot be read or checked")
    for option, metavar, description in (
        ("--only", "NAME", "compare only these; * matches anything"),
        ("--ignore", "NAME", "skip these structs, functions or values, or what needs these macros or types"),
        ("--pair", "C_NAME=RUST_NAME", "names that differ; * stands for the shared part"),
    ):
        parser.add_argument(option, metavar=metavar, action="extend", nargs="+", default=[], help=description)
    _add_shared_options(parser)


def layout(options: Namespace) -> None:
    """Show where a struct's fields and holes are."""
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
    """Check a Rust or Python binding's structs, functions and values against its C header.

    Exits 1 on a mismatch, and 2 if a struct that both declare could not be laid out.
    """
    header, path = _read_c(options.header, options), options.binding
    binding = _import(path) if path.suffix.lower() == ".py" else _read_rust(path, options)
    names = {c_name: rust_name for c_name, _, rust_name in (pair.partition("=") for pair in options.pair)}
    selection = {"only": options.only, "ignore": options.ignore}
    report = layouts.compare(header, binding, _targets(options), names, strict=options.strict, **selection)
    status = show_report(options, report)
    return 2 if status and not report.findings else status


def _add_shared_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", metavar="T", action="extend", nargs="+", help="Rust triples, or all (default: the host)"
    )
    for option, dest, metavar, description in (
        ("-I", "include_dirs", "DIR", "search for headers"),
        ("-D", "defines", "NAME[=VALUE]", "define a macro"),
        ("--clang-arg", "clang_args", "ARG", "as in --clang-arg=-fshort-enums"),
        ("--cfg", "cfg", "[!]FLAG", "a cfg that holds, or with ! does not"),
    ):
        parser.add_argument(option, dest=dest, metavar=metavar, action="append", default=[], help=description)
    parser.add_argument("--language", choices=("c", "c++"), help="default: by the header's suffix")
    parser.add_argument("--features", metavar="A,B", help="the Cargo features that are on; '' for none")
    parser.add_argument("--encoding", default="utf-8", help="default: utf-8")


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
