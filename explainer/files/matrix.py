"""Read an adjacency matrix from a text file. It is recognised by the same names heading its rows and its columns."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa

from explainer.files.dialect import MAX_TITLES, SAMPLE_LINES, EdgeListFile, is_number, split
from explainer.files.ids import read_ids
from explainer.files.pairs import Pairs
from explainer.files.table import to_arrow


def read_matrix(file: EdgeListFile) -> Pairs | None:
    """Return the row and column of each entry that is not zero or empty, or None if the table is not a matrix."""
    header, *sample = (row.cells for row in file.sample)
    if not (names := _node_names(header, sample)):
        return None
    unread = {name: position for position, name in enumerate(names)}
    rows, columns = [], []
    for _, line in islice(file.data_lines(), len(file.titles) + 1, None):
        name, *entries = cells = split(line[0], file.delimiter)
        is_edge = {entry: _is_edge(entry) for entry in set(entries)}
        if name not in unread or len(entries) > len(names):
            file.reject("this row is repeated, or does not fit the adjacency matrix's header", cells)
        if None in is_edge.values():
            file.reject("each entry of an adjacency matrix must be a number, or empty", cells)
        columns.append(np.flatnonzero(np.fromiter(map(is_edge.get, entries), bool)))
        rows.append(np.full(len(columns[-1]), unread.pop(name)))
    if len(rows) < len(names):
        file.reject("an adjacency matrix needs one row and one column for each of these names", header)
    ids = read_ids(file, [pa.chunked_array([to_arrow(names)])], (0, 0))
    first, second = ids.first[np.concatenate(rows)], ids.first[np.concatenate(columns)]
    notes = ("read as an adjacency matrix", *ids.notes)
    return Pairs(first, second, notes, labels=ids.labels, nodes=ids.columns()[0].tolist())


def _is_edge(entry: str) -> bool | None:
    if is_number(entry):
        return float(entry.replace(",", ".")) != 0
    return {"": False, "false": False, "true": True}.get(entry.lower())


def _node_names(header: list[str], rows: list[list[str]]) -> list[str]:
    """Return the names in the header if they also start the first rows, and otherwise none."""
    row_names = {cells[0] for cells in rows}
    has_corner = header[0] not in row_names  # R's write.table leaves out the cell above the row names.
    names = header[1:] if has_corner else header
    if len(row_names.intersection(names)) < 2:
        return []
    rows_fit_header = len(row_names) == len(rows) and row_names <= set(names)
    if all(map(is_number, names)):
        # pandas numbers an edge list's rows and columns too, so a tiny one may be square by chance.
        is_binary = all(re.fullmatch(r"[01](\.0)?", cell) for cells in rows for cell in cells[1:4])
        is_square = rows_fit_header and len(rows) >= min(len(names), SAMPLE_LINES - MAX_TITLES)
        if not is_square or len(names) < (3 if is_binary else 4) or (has_corner and is_number(header[0])):
            return []
    has_entries = None not in map(_is_edge, rows[0][1:]) and (has_corner or len(rows[0]) > len(header))
    return names if not header[0] or (has_entries and rows_fit_header) else []
