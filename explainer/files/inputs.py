"""Read a join's input from files: a graph from one file, or xy, yz and xz from three.

A file's name and its first lines decide its format, and the reader for that format returns two columns of ids.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from explainer.base.report import InputError, unknown_name
from explainer.data.columns import Column, object_column
from explainer.data.graph import Graph, Numbered, number_with_nodes
from explainer.files import adjacency, foreign
from explainer.files.dialect import is_number
from explainer.files.edge_list import read_edge_list
from explainer.files.ids import whole_numbers
from explainer.files.pairs import Pairs, ReadOptions
from explainer.files.text import plain_suffix, read_text

TEXT_READERS = {
    "mtx": foreign.read_matrix_market,
    "gml": foreign.read_gml,
    "graphml": foreign.read_graphml,
    "metis": adjacency.read_metis,
    "dimacs": adjacency.read_dimacs,
    "pajek": adjacency.read_pajek,
}
FORMATS = ("edges", *TEXT_READERS, "parquet", "npy")
SUFFIXES = {f".{name}": name for name in FORMATS if name != "edges"} | {".pq": "parquet", ".graph": "metis"}
SIGNATURES = {
    "mtx": r"\A\s*%+ ?MatrixMarket",
    "graphml": r"\A\s*<[\s\S]*<graphml",
    "gml": r'^[ \t]*(\w+[ \t]+("[^"\n]*"|[\d.]+)[ \t]+)*graph\s*\[',
    "dimacs": r"^p\s+[a-z]+\s+\d+\s+\d+\s*$",
    "pajek": r"^[ \t]*\*(vertices|network)\b",
}
SIGNATURE_CHARACTERS = 100_000
UNSUPPORTED_SUFFIX = re.compile(r"\.(xlsx?|ods|zip|tar|tgz|npz|mat|pkl|json|gexf|dot|gv|adjlist|g6)")
UNSUPPORTED_SIGNATURE = r"\A\s*(<\?xml|<!doctype|<html|[\[{]\s*[\[{\"]|(strict\s+)?(di)?graph\b[^\n]*\{)"
CONVERT_IT = f"Save it as CSV, or in another supported format: {', '.join(FORMATS[1:])}"


def read_pairs(path: Path, options: ReadOptions, variables: str = "") -> Pairs:
    """Return the pairs in a file of any supported format. For a table of a join, `variables` is "xy", "yz" or "xz"."""
    if options.format is not None and options.format not in FORMATS:
        raise unknown_name("format", options.format, FORMATS)
    suffix = plain_suffix(path)
    format = options.format or SUFFIXES.get(suffix)
    if format == "parquet":
        return foreign.read_parquet(path, options, variables)
    if format == "npy":
        return foreign.read_npy(path, options)
    if not format and UNSUPPORTED_SUFFIX.fullmatch(suffix):
        raise InputError(f"{path}: {suffix} files are not read. {CONVERT_IT}")
    text = read_text(path, options.encoding)
    if not options.format:
        format = _format_of_text(text[:SIGNATURE_CHARACTERS], path, format)
    if not format and options.header is None and adjacency.is_metis(text):
        format = "metis"
    if format is None or format == "edges":
        return read_edge_list(text, str(path), options, variables)
    return replace(TEXT_READERS[format](text, str(path)), notes=(f"read as {format}",))


def _format_of_text(start: str, path: Path, by_suffix: str | None) -> str | None:
    """Return the format that the start of a file shows, or else the one that its suffix names."""
    if re.match(r"version https?://\S+\noid ", start):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`")
    for format, signature in SIGNATURES.items():
        if re.search(signature, start, re.IGNORECASE | re.MULTILINE):
            return format
    if not by_suffix and re.search(UNSUPPORTED_SIGNATURE, start, re.IGNORECASE):
        raise InputError(f"{path} looks like XML, HTML, JSON or DOT, not like a table. {CONVERT_IT}")
    return by_suffix


def read_graph_file(path: Path, options: ReadOptions) -> Graph:
    """Return the graph in a file, with every node that the file declares."""
    pairs = read_pairs(path, options)
    try:
        graph = Graph(_edges(pairs, options.text_ids))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    graph.notes = (*pairs.notes, *graph.notes)
    return graph


def read_join_tables(paths: list[Path], options: ReadOptions) -> tuple[list[Any], list[str]]:
    """Return xy, yz and xz as tables of pairs, and the notes on how they were read."""
    tables: dict[Path, Pairs] = {}
    for path, variables in zip(paths, ("xy", "yz", "xz"), strict=True):
        if path not in tables:  # A file that is given twice has only one header, so it counts as xy.
            tables[path] = read_pairs(path, options, "xy" if paths.count(path) > 1 else variables)
    (xy_x, xy_y), (yz_y, yz_z), (xz_x, xz_z) = (tables[path].columns() for path in paths)
    keep_text = options.text_ids or all(table.labels is None for table in tables.values())
    x, y, z = (_same_type(columns, keep_text) for columns in ((xy_x, xz_x), (xy_y, yz_y), (yz_z, xz_z)))
    # Three unrecognised headers such as user,item / item,tag / user,tag would join with each other.
    has_no_headers = options.header is None and not any(table.has_header for table in tables.values())
    if has_no_headers and all(map(_may_start_with_a_name, (x, y, z))):
        problem = f"the first rows name {x[0][0]!r}, {y[0][0]!r} and {z[0][0]!r}"
        raise InputError(f"{problem}, which may be columns or keys. Say which with --header or --no-header")
    notes = [f"{path}: {note}" for path, table in tables.items() for note in table.notes]
    return [_side_by_side(x[0], y[0]), _side_by_side(y[1], z[0]), _side_by_side(x[1], z[1])], notes


def _edges(pairs: Pairs, text_ids: bool) -> Any:
    """Return the pairs in a form that `Graph` takes."""
    columns = [pairs.first, pairs.second]
    if pairs.labels is not None:
        if text_ids or not all(map(is_number, pairs.labels)):
            return Numbered(np.column_stack(columns), pairs.labels, True)
        labels, keys = np.unique(whole_numbers(pairs.labels), return_inverse=True)
        return Numbered(keys.astype(np.uint32)[np.column_stack(columns)], labels, True)
    if pairs.nodes is not None:
        return number_with_nodes(pairs.first, pairs.second, pairs.nodes)
    return _side_by_side(*_same_type(columns, keep_text=True))  # Parquet can hold numbers beside text.


def _same_type(columns: Sequence[Column], keep_text: bool) -> Sequence[Column]:
    """Give one type to two columns that hold the same ids: numbers if all their text spells numbers, or else text."""
    if not any(map(_is_text, columns)):
        return columns
    texts = [column if _is_text(column) else column.astype(str).astype(object) for column in columns]
    if keep_text:
        return texts
    code_of: dict[str, int] = {}
    codes = np.array([code_of.setdefault(text, len(code_of)) for column in texts for text in column], np.intp)
    if not all(map(is_number, code_of)):
        return texts
    return np.split(whole_numbers(object_column(code_of))[codes], [len(texts[0])])


def _may_start_with_a_name(columns: Sequence[Column]) -> bool:
    """Return whether two columns start with the same word, which appears nowhere else in them."""
    if not all(_is_text(column) and len(column) > 1 for column in columns):
        return False
    return all(column[0] == columns[0][0] and column[0] not in column[1:] for column in columns)


def _is_text(column: Column) -> bool:
    return len(column) > 0 and isinstance(column[0], str)


def _side_by_side(first: Column, second: Column) -> Any:
    """Return two columns as one table, in which each keeps its type."""
    if first.dtype == second.dtype:
        return np.column_stack([first, second])
    import pandas as pd

    series = [pd.Series(column, dtype=column.dtype, copy=False) for column in (first, second)]
    return pd.DataFrame(dict(enumerate(series)), copy=False)
