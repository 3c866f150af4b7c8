"""The commands on graphs, relations and plans."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import explainer as ex
from explainer.backends.choice import BACKENDS, Choice, choose_for_answer, with_fallback
from explainer.base.tables import counted
from explainer.cli.console import announcing_compilation, command, note, show, show_report
from explainer.data.numbering import number_relations
from explainer.data.plan_struct import PLAN_ARRAYS, SCALARS
from explainer.data.relation import Relations
from explainer.files.fields import is_json, read_fields, write_fields
from explainer.files.output import check_rows_suffix, refuse_overwriting, write_csv, write_rows
from explainer.files.pairs import ReadOptions
from explainer.files.text import plain_suffix

BATCH_ROWS = 1 << 18


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, triangles)
    parser.add_argument("file", metavar="FILE", help="a graph file")
    parser.add_argument(
        "--list", metavar="OUT", type=Path, help="also write the triangles to a .csv, .parquet or .npy"
    )
    parser.add_argument(
        "--per-node",
        metavar="OUT",
        type=Path,
        help="write each node's degree, triangles and clustering to a .csv or .parquet",
    )
    _add_shared_options(parser)

    parser = command(commands, join)
    for name in ("xy", "yz", "xz"):
        parser.add_argument(name, metavar=name.upper(), help=f"a table of ({name[0]}, {name[1]}) pairs")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--out", type=Path, help="write the rows to a .csv, .parquet or .npy, and print their number"
    )
    where.add_argument("--count", action="store_true", help="print only the number of rows")
    _add_shared_options(parser)

    parser = command(commands, plan)
    parser.add_argument("files", metavar="FILE", nargs="+", help="a graph, or the three tables XY YZ XZ")
    parser.add_argument("--unit", type=int, default=1024, help="block_work_unit (default: 1024)")
    parser.add_argument(
        "--out", type=Path, help="run it, and save the 13 fields and triangles as .npz or .json"
    )
    _add_shared_options(parser)

    parser = command(commands, verify)
    parser.add_argument("fields", metavar="FIELDS", type=Path, help="a .npz or .json of the fields to check")
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="a graph, or XY YZ XZ (default: those in FIELDS)"
    )
    _add_shared_options(parser, with_backend=False)


def triangles(options: Namespace) -> None:
    """Count a graph's triangles, and if asked list them, or count them for each node."""
    _check_row_files([options.list, options.per_node], [options.file])
    if options.per_node and plain_suffix(options.per_node) == ".npy":
        raise ex.InputError("--per-node needs a .csv, .tsv or .parquet file")
    with announcing_compilation():
        graph = _read_graph(options.file, options)
        count, backend = _count(options, graph.edge_count, partial(ex.count_triangles, graph))
        if options.list:
            batches = ex.iter_join(*graph.relations(), BATCH_ROWS, backend=_for_listing(options, backend))
            batches = _with_progress((graph.labels[keys] for keys in batches), count)
            _save_rows(options.list, batches, count, dict.fromkeys("xyz", graph.labels))
        if options.per_node:
            table = ex.node_triangles(graph).reset_index()
            starts = range(0, len(table), BATCH_ROWS)
            rows = (table[start : start + BATCH_ROWS].astype(object).to_numpy() for start in starts)
            _save_rows(options.per_node, rows, len(table), {name: table[name].to_numpy() for name in table})
    sizes = {"nodes": graph.node_count, "edges": graph.edge_count}
    dropped = {"self_loops_dropped": graph.self_loops_dropped, "repeats_dropped": graph.repeats_dropped}
    show(options, count, {"triangles": count, **sizes, **dropped, "backend": backend})


def join(options: Namespace) -> None:
    """Join three tables: every (x, y, z) with (x, y) in XY, (y, z) in YZ and (x, z) in XZ."""
    paths = [options.xy, options.yz, options.xz]
    _check_row_files([options.out], paths)
    with announcing_compilation():
        relations, labels = number_relations(*_read_tables(paths, options))
        for path, relation in zip(paths, relations, strict=True):
            note(
                f"{path}: {counted(len(relation), 'row')}, dropped {counted(relation.repeats_dropped, 'repeated row')}"
            )
        count, backend = _count(options, len(relations[0]), partial(ex.count_join, *relations))
        summary = {
            "triangles": count,
            "repeats_dropped": [r.repeats_dropped for r in relations],
            "backend": backend,
        }
        if options.count:
            return show(options, count, summary)
        batches = ex.iter_join(*relations, BATCH_ROWS, backend=_for_listing(options, backend))
        batches = _with_progress((keys if labels is None else labels[keys] for keys in batches), count)
        if options.out:
            columns = {"x": relations[0].col0, "y": relations[0].col1, "z": relations[1].col1}
            if labels is not None:
                columns = {name: labels[keys] for name, keys in columns.items()}
            _save_rows(options.out, batches, count, columns)
            return show(options, count, summary)
        if options.json:
            return show(
                options, count, summary | {"rows": [row for batch in batches for row in batch.tolist()]}
            )
        return _note_altered_ids(write_csv(sys.stdout, batches))


def plan(options: Namespace) -> None:
    """Show the work plan of a graph or of three tables."""
    refuse_overwriting([options.out], options.files)
    if options.out:
        is_json(options.out)  # It refuses any other format, before the work is done.
    with announcing_compilation():
        relations = _read_relations(options)
        built = ex.build_plan(*relations, block_work_unit=options.unit)
        if options.out:
            run = ex.run_plan(built, backend=options.backend)
            note(f"backend: {run.backend} ({run.reason})")
            inputs = {name: np.asarray(getattr(built, name)) for name in ("xy", "yz", "xz")}
            write_fields(options.out, run.to_struct() | {"triangles": run.triangles} | inputs)
            note(f"wrote {options.out}")
    show(
        options,
        f"{built}\n{built.buffers()}",
        {name: getattr(built, name) for name in (*SCALARS, *PLAN_ARRAYS)},
    )


def verify(options: Namespace) -> int:
    """Check another program's plan and output against an independent oracle."""
    given = read_fields(options.fields)
    stored = [given.pop(name) for name in ("xy", "yz", "xz") if name in given]
    if not options.files and len(stored) < 3:
        raise ex.InputError(f"{options.fields} does not hold xy, yz and xz, so name their files after it")
    with announcing_compilation():
        return show_report(
            options, ex.verify_plan(given, *(_read_relations(options) if options.files else stored))
        )


def _add_shared_options(parser: ArgumentParser, with_backend: bool = True) -> None:
    if with_backend:
        parser.add_argument("--backend", choices=BACKENDS, default="auto")
    group = parser.add_argument_group("reading a file, where it leaves these open")
    group.add_argument(
        "--source", metavar="COLUMN", help="the first column: its name, or its position from 0"
    )
    group.add_argument("--target", metavar="COLUMN", help="the second column")
    group.add_argument("--header", action="store_const", const=True, help="the first row names the columns")
    group.add_argument("--no-header", dest="header", action="store_const", const=False, help="it is data")
    group.add_argument("--delimiter", metavar="CHARACTER")
    group.add_argument("--comment", metavar="SIGNS", help="the signs that start a comment line; '' for none")
    group.add_argument("--text-ids", action="store_true", help="take every id as a name, as it is written")
    group.add_argument("--format", help="edges, mtx, gml, graphml, metis, dimacs, pajek, parquet or npy")
    group.add_argument("--encoding", default="utf-8", help="default: utf-8")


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
    built = ex.build_plan(*_read_tables(options.files, options))
    return built.xy, built.yz, built.xz


def _count(options: Namespace, row_count: int, count: Callable[..., int]) -> tuple[int, str]:
    """Return the number of triangles, and the backend that counted them."""

    def count_on(choice: Choice) -> tuple[int, str]:
        note(f"backend: {choice.backend} ({choice.reason})")
        return count(backend=choice.backend), choice.backend

    return with_fallback(choose_for_answer(options.backend, row_count), count_on)


def _for_listing(options: Namespace, counted_on: str) -> str:
    # Listing takes more of a GPU's memory than counting, so "auto" must stay free to leave it.
    return str(options.backend) if counted_on == "cuda" else counted_on


def _check_row_files(outputs: list[Path | None], inputs: list[str]) -> None:
    refuse_overwriting(outputs, inputs)
    for path in filter(None, outputs):
        check_rows_suffix(path)


def _save_rows(path: Path, batches: Iterable[NDArray[Any]], count: int, columns: dict[str, Any]) -> None:
    altered = write_rows(path, batches, count, columns)
    note(f"wrote {path}")
    _note_altered_ids(altered)


def _note_altered_ids(altered: set[str]) -> None:
    if altered:
        note(
            f"put a ' before {counted(len(altered), 'id')} that a spreadsheet would run as a formula, "
            f"such as {min(altered)!r}. For the exact ids, write a .parquet file"
        )


def _with_progress(batches: Iterable[NDArray[Any]], total: int) -> Iterator[NDArray[Any]]:
    from tqdm import tqdm

    # `disable=None` shows the bar on a terminal only.
    with tqdm(total=total, unit=" rows", unit_scale=True, delay=0.5, leave=False, disable=None) as bar:
        for batch in batches:
            yield batch
            bar.update(len(batch))
