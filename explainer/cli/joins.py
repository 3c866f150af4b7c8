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
    add = _file_command(commands, triangles).add_argument
    add("file", metavar="FILE", help="the graph, such as a CSV file with one edge on each line")
    add("--list", metavar="OUT", type=Path, help="also write the triangles to a .csv, .parquet or .npy file")
    per_node = (
        "also write each node's degree, triangles and clustering coefficient to a .csv or .parquet file"
    )
    add("--per-node", metavar="OUT", type=Path, help=per_node)

    parser = _file_command(commands, join)
    for name in ("xy", "yz", "xz"):
        parser.add_argument(name, metavar=name.upper(), help=f"a file of ({name[0]}, {name[1]}) pairs")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--out",
        type=Path,
        help="write the rows to a .csv, .parquet or .npy file, and print only their number",
    )
    add("--count", action="store_true", help="print only the number of rows")

    add = _file_command(commands, plan).add_argument
    inputs = "one graph file, or three files of pairs in the order XY YZ XZ, as for `explainer join`"
    add("files", metavar="FILE", nargs="+", help=inputs)
    unit = "the number of work items for each block, which the plan calls block_work_unit (default: 1024)"
    add("--unit", metavar="N", type=int, default=1024, help=unit)
    add("--out", type=Path, help="also run the plan, and save it with its triangles in a .npz or .json file")

    add = _file_command(commands, verify, with_backend=False).add_argument
    add("fields", metavar="FIELDS", type=Path, help="a .npz or .json file with the plan's arrays, by name")
    add(
        "files", metavar="FILE", nargs="*", help=f"the plan's input: {inputs} (default: the tables in FIELDS)"
    )


@announcing_compilation()
def triangles(options: Namespace) -> None:
    """Count the triangles in a graph.

    A triangle is three nodes that are all connected to each other. The direction
    of an edge is ignored, and so are repeated edges and edges from a node to
    itself. Prints the number of triangles.

    examples:
      explainer triangles edges.csv
      explainer triangles edges.csv --list triangles.csv
      explainer triangles flights.csv --source origin --target destination
    """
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
    """Join three tables of pairs into rows of (x, y, z).

    Finds every (x, y, z) for which (x, y) is a row of XY, (y, z) is a row of YZ,
    and (x, z) is a row of XZ. Prints those rows as CSV.

    examples:
      explainer join xy.csv yz.csv xz.csv
      explainer join xy.csv yz.csv xz.csv --out rows.parquet
    """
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
    """Show how a GPU would divide the work of finding triangles.

    Each possible triangle that has to be tested is one work item. The work plan
    is a set of arrays that gives each block of GPU threads the same number of
    items. Prints the size of the plan and of its arrays.

    examples:
      explainer plan edges.csv
      explainer plan xy.csv yz.csv xz.csv --unit 256 --out plan.npz
    """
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
    """Check a saved work plan, such as one from your own GPU program.

    Computes the plan's arrays and the triangles again by a different method, and
    reports where the saved ones differ. The file may hold only some of them.
    `explainer plan --out` writes a file of the right form. The exit status is 1
    if anything is wrong.

    examples:
      explainer verify plan.npz
      explainer verify my_plan.json xy.csv yz.csv xz.csv
    """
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
        backend = (
            "where to run: on a GPU (cuda), on a simulated GPU, or on the CPU. The default, auto, chooses"
        )
        parser.add_argument("--backend", choices=BACKENDS, default="auto", help=backend)
    add = parser.add_argument_group(
        "options for reading the input", "These are usually detected. If one is needed, an error names it."
    ).add_argument
    add(
        "--source",
        metavar="COLUMN",
        help="the column with each pair's first id, by name or by position from 0",
    )
    add("--target", metavar="COLUMN", help="the column with each pair's second id")
    add("--header", action=BooleanOptionalAction, help="whether the first row holds the names of the columns")
    add("--delimiter", metavar="CHARACTER", help="the character between columns, such as ';'")
    add("--comment", metavar="SIGNS", help="the signs that start a comment line, such as '#', or '' for none")
    add("--text-ids", action="store_true", help="read ids as text, so that 01 and 1 are different ids")
    formats = "edges (CSV or similar), mtx, gml, graphml, metis, dimacs, pajek, parquet or npy"
    add("--format", help=f"the file's format: {formats}")
    add("--encoding", default="utf-8", help="the file's text encoding, such as latin-1 (default: utf-8)")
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
