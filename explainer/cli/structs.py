"""The commands on struct layouts."""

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
from explainer.layouts.parts import Unspecified

C_SUFFIXES = {".h": "c", ".c": "c", ".hpp": "c++", ".hh": "c++", ".cpp": "c++", ".cc": "c++", ".cuh": "c++"}


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, layout)
    parser.add_argument(
        "what", metavar="NAME|FILE", help="a struct of the catalog, or a Rust file, page or C header"
    )
    parser.add_argument(
        "structs", metavar="STRUCT", nargs="*", help="which of the file's structs (default: all)"
    )
    _add_shared_options(parser)

    parser = command(commands, compare)
    parser.add_argument("header", metavar="HEADER", type=Path)
    parser.add_argument(
        "rust",
        metavar="BINDING",
        type=Path,
        help="a Rust file, or a Python file, which is imported and so is run",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="also fail on what has a partner in C and could not be checked or read",
    )
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    parser.add_argument("--only", metavar="NAME", help="compare only these; * matches anything", **many)
    parser.add_argument(
        "--ignore",
        metavar="NAME",
        help="leave out these structs, functions or values, and whatever these macros or types leave unchecked",
        **many,
    )
    parser.add_argument(
        "--pair", metavar="C_NAME=RUST_NAME", help="names that differ; * stands for the shared part", **many
    )
    _add_shared_options(parser)


def layout(options: Namespace) -> None:
    """Show where a struct's fields and holes are."""
    path, targets = Path(options.what), _targets(options)
    if options.what in catalog.names():
        entry = catalog.entry(options.what)
        described = asdict(entry) | {"fields": [field._asdict() for field in entry.fields]}
        try:
            found = [catalog.layout(options.what, target) for target in targets]
        except Unspecified as error:
            return show(
                options, f"{entry}\n\n{error}.", {"layouts": [], "entry": described, "errors": [str(error)]}
            )
        return show(
            options, "\n\n".join(map(str, [*found, entry])), _as_data(found, []) | {"entry": described}
        )
    if not path.exists() and not path.suffix:
        raise unknown_name("struct or file", options.what, catalog.names())
    source = _read_c(path, options) if path.suffix.lower() in C_SUFFIXES else _read_rust(path, options)
    found, errors = [], []
    for target in targets:
        for name in options.structs or [group[0] for group in source.name_groups(target)]:
            try:
                found.append(source.layout(name, target))
            except InputError as error:
                errors.append(str(error))
    if not found or (errors and options.structs):
        raise InputError("\n".join(dict.fromkeys(errors)) or f"{path} declares no struct")
    errors += (
        source.unread(targets[0]) if isinstance(source, layouts.RustSource) and not options.structs else []
    )
    for message in dict.fromkeys(errors):
        note(f"passed over: {message}")
    return show(options, "\n\n".join(map(str, found)), _as_data(found, errors))


def compare(options: Namespace) -> int:
    """Check a Rust or Python binding's structs, functions and values against its C header.

    Exits 1 on a mismatch, and 2 if a struct that both declare could not be laid out.
    """
    header, path = _read_c(options.header, options), options.rust
    sides = header, _import(path) if path.suffix.lower() == ".py" else _read_rust(path, options)
    names = {c_name: rust_name for c_name, _, rust_name in (pair.partition("=") for pair in options.pair)}
    report = layouts.compare(
        *sides, _targets(options), names, only=options.only, ignore=options.ignore, strict=options.strict
    )
    status = show_report(options, report)
    return 2 if status and not report.findings else status


def _add_shared_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", metavar="T", action="extend", nargs="+", help="Rust triples, or all (default: the host)"
    )
    parser.add_argument(
        "-I", dest="include_dirs", metavar="DIR", action="append", default=[], help="search for headers"
    )
    parser.add_argument(
        "-D", dest="defines", metavar="NAME[=VALUE]", action="append", default=[], help="define a macro"
    )
    parser.add_argument("--language", choices=("c", "c++"), help="default: by the header's suffix")
    parser.add_argument(
        "--clang-arg", metavar="ARG", action="append", default=[], help="as in --clang-arg=-fshort-enums"
    )
    parser.add_argument("--features", metavar="A,B", help="the Cargo features that are on; '' for none")
    parser.add_argument(
        "--cfg", metavar="[!]FLAG", action="append", default=[], help="a cfg that holds, or with ! does not"
    )
    parser.add_argument("--encoding", default="utf-8", help="default: utf-8")


def _targets(options: Namespace) -> list[str]:
    asked = options.target or [layouts.host_target()]
    return [target for name in asked for target in (layouts.TARGETS if name == "all" else [name])]


def _read_c(path: Path, options: Namespace) -> layouts.CSource:
    defines = {
        name: value if sign else None for name, sign, value in (d.partition("=") for d in options.defines)
    }
    language = options.language or C_SUFFIXES.get(path.suffix.lower(), "c")
    # As if clang had opened the file itself: its neighbours are found, and its errors carry its name.
    name = path.name.replace("\\", "\\\\").replace('"', '\\"')
    text = f'#line 1 "{name}"\n{read_text(path, options.encoding)}'
    beside = ["-iquote", str(path.resolve().parent)]
    return layouts.parse_c(text, options.include_dirs, defines, language, [*beside, *options.clang_arg])


def _read_rust(path: Path, options: Namespace) -> layouts.RustSource:
    features = None if options.features is None else options.features.replace(",", " ").split()
    cfg = {flag.removeprefix("!"): not flag.startswith("!") for flag in options.cfg}
    return layouts.parse_rust(read_text(path, options.encoding), features=features, cfg=cfg, path=path)


def _import(path: Path) -> dict[str, Any]:
    try:
        # What it prints is no part of the result.
        with redirect_stdout(sys.stderr), patch.object(sys, "path", [str(path.resolve().parent), *sys.path]):
            return runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} cannot be imported: {type(error).__name__}: {error}") from None


def _as_data(found: list[layouts.Layout], errors: list[str]) -> dict[str, Any]:
    def fields(one: layouts.Layout) -> list[dict[str, Any]]:
        return [
            {"name": f.name, "type": f.type_name, "offset": f.offset, "size": f.size, "bits": f.bits}
            for f in one.fields
        ]

    return {
        "layouts": [
            {key: getattr(one, key) for key in ("name", "target", "size", "align")}
            | {"fields": fields(one), "holes": list(map(asdict, one.holes))}
            for one in found
        ],
        "errors": errors,
    }
