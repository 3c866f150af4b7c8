"""The commands `triangles`, `join`, `plan` and `verify`, which read graphs and tables from files."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import explainer as ex
from explainer.backends.choice import BACKENDS, Choice, choose_backend, with_fallback
from explainer.base.tables import counted
from explainer.cli.console import announcing_compilation, command, note, show, show_report
from explainer.data.numbering import number_relations
from explainer.data.plan_struct import PLAN_ARRAYS, SCALARS
from explainer.data.relation import Relations, as_relations
from explainer.files.fields import is_json, read_fields, write_fields
from explainer.files.output import Batches, check_rows_suffix, refuse_overwriting, write_csv, write_rows
from explainer.files.pairs import ReadOptions
from explainer.files.text import plain_suffix

BATCH_ROWS = 1 << 18


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = _file_command(commands, triangles)
    parser.add_argument("file", metavar="FILE", help="a graph file")
    add_output = partial(parser.add_argument, metavar="OUT", type=Path)
    add_output("--list", help="also write the triangles to a .csv, .parquet or .npy")
    add_output("--per-node", help="write each node's degree, triangles and clustering to a .csv or .parquet")

    parser = _file_command(commands, join)
    for name in ("xy", "yz", "xz"):
        parser.add_argument(name, metavar=name.upper(), help=f"a table of ({name[0]}, {name[1]}) pairs")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--out", type=Path, help="write the rows to a .csv, .parquet or .npy, and print their number")
    add("--count", action="store_true", help="print only the number of rows")

    add = _file_command(commands, plan).add_argument
    add("files", metavar="FILE", nargs="+", help="a graph, or the three tables XY YZ XZ")
    add("--unit", type=int, default=1024, help="block_work_unit (default: 1024)")
    add("--out", type=Path, help="run it, and save the 13 fields and triangles as .npz or .json")

    add = _file_command(commands, verify, with_backend=False).add_argument
    add("fields", metavar="FIELDS", type=Path, help="a .npz or .json of the fields to check")
    add("files", metavar="FILE", nargs="*", help="a graph, or XY YZ XZ (default: those in FIELDS)")


@announcing_compilation()
def triangles(options: Namespace) -> None:
    """Count a graph's triangles, and if asked list them, or count them for each node."""
    _check_row_files([options.list, options.per_node], [options.file])
    if options.per_node and plain_suffix(options.per_node) == ".npy":
        raise ex.InputError("--per-node needs a .csv, .tsv or .parquet file")
    graph = _read_graph(options.file, options)
    count, backend = _count(options, graph.edge_count, partial(ex.count_triangles, graph))
    if options.list:
        batches = _list_rows(options, graph.relations(), graph.labels, count, backend)
        _save_rows(options.list, batches, count, dict.fromkeys("xyz", graph.labels))
    if options.per_node:
        table = ex.node_triangles(graph).reset_index()
        starts = range(0, len(table), BATCH_ROWS)
        batches = (table[start : start + BATCH_ROWS].astype(object).to_numpy() for start in starts)
        _save_rows(options.per_node, batches, len(table), {name: table[name].to_numpy() for name in table})
    sizes = {"nodes": graph.node_count, "edges": graph.edge_count}
    dropped = {"self_loops_dropped": graph.self_loops_dropped, "repeats_dropped": graph.repeats_dropped}
    show(options, count, {"triangles": count, **sizes, **dropped, "backend": backend})


@announcing_compilation()
def join(options: Namespace) -> None:
    """Join three tables: every (x, y, z) with (x, y) in XY, (y, z) in YZ and (x, z) in XZ."""
    paths = [options.xy, options.yz, options.xz]
    _check_row_files([options.out], paths)
    relations, labels = number_relations(*_read_tables(paths, options))
    repeats = [relation.repeats_dropped for relation in relations]
    for path, relation, dropped in zip(paths, relations, repeats, strict=True):
        note(f"{path}: {counted(len(relation), 'row')}, dropped {counted(dropped, 'repeated row')}")
    count, backend = _count(options, len(relations[0]), partial(ex.count_join, *relations))
    summary = {"triangles": count, "repeats_dropped": repeats, "backend": backend}
    batches = _list_rows(options, relations, labels, count, backend)  # Nothing runs until it is read.
    if options.out:
        columns = {"x": relations[0].col0, "y": relations[0].col1, "z": relations[1].col1}
        if labels is not None:
            columns = {name: labels[keys] for name, keys in columns.items()}
        _save_rows(options.out, batches, count, columns)
    if options.out or options.count:
        show(options, count, summary)
    elif options.json:
        show(options, count, summary | {"rows": [row for batch in batches for row in batch.tolist()]})
    else:
        _note_escaped_ids(write_csv(sys.stdout, batches))


@announcing_compilation()
def plan(options: Namespace) -> None:
    """Show the work plan of a graph or of three tables."""
    refuse_overwriting([options.out], options.files)
    if options.out:
        is_json(options.out)  # It refuses any other format, before the work is done.
    work_plan = ex.build_plan(*_read_relations(options), block_work_unit=options.unit)
    if options.out:
        run = ex.run_plan(work_plan, backend=options.backend)
        note(f"backend: {run.backend} ({run.reason})")
        inputs = {name: np.asarray(getattr(work_plan, name)) for name in ("xy", "yz", "xz")}
        write_fields(options.out, run.to_struct() | {"triangles": run.triangles} | inputs)
        note(f"wrote {options.out}")
    plan_fields = {name: getattr(work_plan, name) for name in (*SCALARS, *PLAN_ARRAYS)}
    show(options, f"{work_plan}\n{work_plan.buffers()}", plan_fields)


@announcing_compilation()
def verify(options: Namespace) -> int:
    """Check another program's plan and output against an independent oracle."""
    given = read_fields(options.fields)
    stored = [given.pop(name) for name in ("xy", "yz", "xz") if name in given]
    if not options.files and len(stored) < 3:
        raise ex.InputError(f"{options.fields} does not hold xy, yz and xz, so name their files after it")
    relations = _read_relations(options) if options.files else stored
    return show_report(options, ex.verify_plan(given, *relations))


def _file_command(commands: Any, run: Callable[..., Any], with_backend: bool = True) -> ArgumentParser:
    """Add a command that takes the options for reading files."""
    parser = command(commands, run)
    if with_backend:
        parser.add_argument("--backend", choices=BACKENDS, default="auto")
    add = parser.add_argument_group("reading a file, where it leaves these open").add_argument
    add("--source", metavar="COLUMN", help="the first column: its name, or its position from 0")
    add("--target", metavar="COLUMN", help="the second column")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--delimiter", metavar="CHARACTER")
    add("--comment", metavar="SIGNS", help="the signs that start a comment line; '' for none")
    add("--text-ids", action="store_true", help="take every id as a name, as it is written")
    add("--format", help="edges, mtx, gml, graphml, metis, dimacs, pajek, parquet or npy")
    add("--encoding", default="utf-8", help="default: utf-8")
    return parser


def _file_options(options: Namespace) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields(ReadOptions)}


def _read_graph(path: str, options: Namespace) -> ex.Graph:
    graph = ex.read_graph(path, **_file_options(options))
    for text in (*graph.notes, graph):
        note(f"{path}: {text}")
    return graph


def _read_tables(paths: list[str], options: Namespace) -> list[Any]:
    from explainer.files.inputs import read_join_tables

    tables, notes = read_join_tables([Path(path) for path in paths], ReadOptions(**_file_options(options)))
    for text in notes:
        note(text)
    return tables


def _read_relations(options: Namespace) -> Relations:
    if len(options.files) == 1:
        note("keys number the nodes by rising degree; to keep a file's own keys, name it three times")
        return _read_graph(options.files[0], options).relations()
    if len(options.files) != 3:
        raise ex.InputError(f"give one graph or the three tables XY YZ XZ, not {len(options.files)} files")
    return as_relations(*_read_tables(options.files, options))


def _count(options: Namespace, row_count: int, count: Callable[..., int]) -> tuple[int, str]:
    """Return the number of triangles, and the backend that counted them."""

    def count_on(choice: Choice) -> tuple[int, str]:
        note(f"backend: {choice.backend} ({choice.reason})")
        return count(backend=choice.backend), choice.backend

    return with_fallback(choose_backend(options.backend, row_count), count_on)


def _list_rows(options: Namespace, relations: Relations, labels: Any, count: int, counted_on: str) -> Batches:
    """Yield the join's rows in the user's own ids, with a progress bar."""
    from tqdm import tqdm

    # Listing takes more GPU memory than counting, so "auto" must still be able to fall back to the CPU.
    backend = options.backend if counted_on == "cuda" else counted_on
    batches = ex.iter_join(*relations, BATCH_ROWS, backend=backend)
    # `disable=None` shows the bar on a terminal only.
    with tqdm(total=count, unit=" rows", unit_scale=True, delay=0.5, leave=False, disable=None) as bar:
        for keys in batches:
            yield keys if labels is None else labels[keys]
            bar.update(len(keys))


def _check_row_files(outputs: list[Path | None], inputs: list[str]) -> None:
    refuse_overwriting(outputs, inputs)
    for path in filter(None, outputs):
        check_rows_suffix(path)


def _save_rows(path: Path, batches: Batches, count: int, columns: dict[str, Any]) -> None:
    escaped = write_rows(path, batches, count, columns)
    note(f"wrote {path}")
    _note_escaped_ids(escaped)


def _note_escaped_ids(escaped: set[str]) -> None:
    if escaped:
        which = f"{counted(len(escaped), 'id')} that a spreadsheet would run as a formula"
        note(f"put a ' before {which}, such as {min(escaped)!r}. For the exact ids, write a .parquet file")
