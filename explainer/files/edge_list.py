"""Read an edge list: find its header and its two columns of ids, and reject a table that only looks like one."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow.compute as pc

from explainer.base.report import InputError
from explainer.data.columns import endpoint_positions, join_positions, pick_columns
from explainer.files.comments import check_comment_lines
from explainer.files.dialect import NUMBER, SPACES, EdgeListFile, is_number
from explainer.files.ids import plain_integers, read_ids
from explainer.files.matrix import read_matrix
from explainer.files.pairs import PICK_COLUMNS, Pairs, ReadOptions
from explainer.files.table import add_rows, all_match, read_columns

# The usual names of columns that hold something other than ids.
NON_ID_NAME = re.compile(r"weights?|time(stamp)?|date|year|count|rating|value|score|type|index|row|id", re.I)
KONECT_HEADERS = {
    r"% *bip\b": "bipartite: its columns number different nodes",
    r"% *a?sym +dynamic\b[\s\S]*\s-1\s": "dynamic: -1 removes an edge",
}
FRACTION = r"^\s*[+-]?\d*[.,]\d*[1-9]\d*\s*$"
# Two ids, a weight, a time and a few more. A table of numbers that is wider is more likely a matrix.
MAX_UNNAMED_COLUMNS = 8
# The overlap of two columns is the fraction of their values that are in both. Small weights overlap with ids by
# chance, so another pair replaces the first two only with this many times their overlap, and over this minimum.
OVERLAP_RATIO, MIN_OVERLAP = 4, 0.05
# In so few rows, a column of ids may count up by chance.
CHANCE_ROWS = 4


def read_edge_list(text: str, name: str, options: ReadOptions, variables: str) -> Pairs:
    """Return the two columns of ids in an edge list. `variables` is empty for a graph, and such as "xy" for a join."""
    for pattern, meaning in KONECT_HEADERS.items():
        if re.match(pattern, text) and options.source is None:
            raise InputError(f"{name} is marked {meaning}, so it would give triangles that are not there")
    file = EdgeListFile(text.replace("\ufeff", ""), name, options)
    notes = [f"skipped line {row.line}, a title" for row in file.titles]
    if options.source is None and options.header is not False and (matrix := read_matrix(file)):
        return replace(matrix, notes=(*notes, *matrix.notes))

    top = file.sample[0]
    is_sure_header = file.is_known_header(top) if options.header is None else options.header
    columns, ragged = read_columns(file)
    has_header = is_sure_header or (options.header is None and _looks_like_a_header(file, columns))
    header = top.cells if has_header else []
    columns = add_rows(file, columns, ragged if header else [top.cells, *ragged], header)
    notes += check_comment_lines(file, columns, has_header)
    if not len(columns[0]):
        raise InputError(f"{name} has a header and no edges")

    names = _column_names(file, columns, header)
    named_ends = pick_columns(names, name, *options.columns(names))
    named_ends = named_ends or join_positions(names, variables, name) or endpoint_positions(names)
    rows = [row.cells for row in (file.sample[1:] if header else file.sample)]
    if options.source is None and not names[-1]:
        _check_names_are_not_split(file, columns, rows)
    if not named_ends:
        _check_not_a_matrix(file, rows, len(columns[0]))
    ends = named_ends or _guess_ends(columns, names if header else [], name, is_graph=not variables)
    pairs = read_ids(file, columns, ends)

    header_line = f"\n{file.delimiter.join(top.cells)}\n"
    if is_sure_header and pairs.labels is not None and file.text.find(header_line, top.end) > 0:
        raise InputError(f"{name}: its header comes again, as if two files were concatenated. Remove it")
    if not header and options.header is None:
        _check_first_row_is_not_sizes(file, pairs, ends_are_guessed=not named_ends)
        if not variables and (rest := _drop_unknown_header(pairs)):
            pairs, names, has_header = rest, top.cells, True
            why = "its names are in no other row; if it is an edge, give header=False (--no-header)"
            notes.append(f"took line {top.line} for a header, as {why}")
    taken = " and ".join(repr(names[end]) if names[end] else str(end) for end in ends)
    notes.append(f"took columns {taken}" + ("" if has_header else " (counting from 0), with no header"))
    return replace(pairs, notes=(*notes, *pairs.notes), has_header=has_header)


def _looks_like_a_header(file: EdgeListFile, columns: list[Any]) -> bool:
    """Return whether the first row heads an index column, or has words above numbers that no other row has."""
    row = file.sample[0]
    words = [cell for cell in row.cells if cell and not is_number(cell)]
    if not len(columns[0]) or (row.cells[0] and any(map(is_number, row.cells[:2]))):
        return False
    if not row.cells[0] or (len(row.cells) > 2 and any(map(NON_ID_NAME.fullmatch, row.cells[:2]))):
        return not file.appear_after(list(filter(NON_ID_NAME.fullmatch, words)), row)
    for cell, column in zip(row.cells, columns, strict=False):
        if cell in words and all_match(column[:100], f"{NUMBER}|") and not all_match(column, ""):
            return not file.appear_after(words, row)
    return False


def _drop_unknown_header(pairs: Pairs) -> Pairs | None:
    """Return the other rows, if the first has names that appear nowhere else, above names that do repeat."""
    labels, top_keys = pairs.labels, {pairs.first[0], pairs.second[0]}
    rest = pairs.first[1:], pairs.second[1:]
    if labels is None or len(top_keys) < 2 or len(labels) == 2 * len(pairs.first):
        return None
    if any(key in column for key in top_keys for column in rest):
        return None
    # pandas calls unnamed columns 0 and 1. Any other numbers are ids.
    if any(is_number(labels[key]) for key in top_keys) and list(filter(is_number, labels)) != ["0", "1"]:
        return None
    # The keys above each deleted label move down by one.
    first, second = (keys - (keys > min(top_keys)) - (keys > max(top_keys)) for keys in rest)
    return replace(pairs, first=first, second=second, labels=np.delete(labels, list(top_keys)))


def _column_names(file: EdgeListFile, columns: list[Any], header: list[str]) -> list[str]:
    """Return a name for each column, which is empty where the header has none."""
    if header and len(header) == len(columns) - 1 and not all_match(columns[-1], ""):
        if _counts_up(columns[0]):  # R leaves the column of row numbers out of the header.
            return ["", *header]
        if file.options.source is None and pc.count_distinct(columns[0]).as_py() == len(columns[0]):
            problem = "the rows have one more column than the header"
            file.reject(f"{problem}. {PICK_COLUMNS}", file.sample[1].cells)
    return [header[i] if i < len(header) else "" for i in range(len(columns))]


def _guess_ends(columns: list[Any], header: list[str], name: str, is_graph: bool) -> tuple[int, int]:
    """Return the two columns that share ids and hold no fractions, or raise InputError if that is unclear."""
    positions = [i for i, column in enumerate(columns) if i < 2 or not all_match(column, "")]
    while header and len(positions) > 2 and re.fullmatch(r"|Unnamed: 0(\.\d+)?", header[positions[0]]):
        del positions[0]  # An index that pandas wrote.
    ends, is_wide = (positions[0], positions[1]), len(positions) > 2
    first, second = columns[ends[0]], columns[ends[1]]
    # The edges of a path, 1-2, 2-3 and so on, count up too.
    has_row_numbers = is_wide and _counts_up(first) and not second[:-1].equals(first[1:])
    overlaps = _overlaps(columns, positions, all_pairs=has_row_numbers) if is_wide else {}
    *others, best = sorted(overlaps, key=overlaps.__getitem__) or [ends]
    to_beat = max(OVERLAP_RATIO * overlaps[ends], MIN_OVERLAP) if ends in overlaps else 0
    is_unclear = False
    if overlaps.get(best, 0) > to_beat:
        has_close_second = any(OVERLAP_RATIO * overlaps[pair] > overlaps[best] for pair in others)
        is_unclear = has_close_second or not is_graph or overlaps.get(ends, 0) > 0
        ends = best
    if has_row_numbers and positions[0] in ends:
        later_overlaps = [overlap for pair, overlap in overlaps.items() if positions[0] not in pair]
        if any(later_overlaps) or (later_overlaps and len(first) > CHANCE_ROWS):
            raise InputError(f"{name}: the first column counts up like row numbers, not ids. {PICK_COLUMNS}")
    end_names = [header[end].lower() for end in ends] if header else []
    if is_unclear or "weight" in end_names or (is_wide and any(map(NON_ID_NAME.fullmatch, end_names))):
        raise InputError(f"{name}: it is not clear which columns are the ends of an edge. {PICK_COLUMNS}")
    return ends


def _overlaps(columns: list[Any], positions: list[int], all_pairs: bool) -> dict[tuple[int, int], float]:
    """Return the overlap of each pair of columns that hold no fractions."""
    ids: dict[int, Any] = {}
    for position in positions[:MAX_UNNAMED_COLUMNS]:
        distinct = pc.utf8_trim_whitespace(columns[position].unique())
        if not pc.any(pc.match_substring_regex(distinct, FRACTION)).as_py():
            ids[position] = distinct.filter(pc.match_substring_regex(distinct, "."))
        if len(ids) == 2 and not all_pairs and _overlap(*ids.values()) >= 1 / OVERLAP_RATIO:
            break  # No other pair can beat these two.
    return {(one, other): _overlap(ids[one], ids[other]) for one, other in combinations(ids, 2)}


def _overlap(one: Any, other: Any) -> float:
    in_both = pc.sum(pc.is_in(one, other)).as_py() or 0
    return float(in_both / max(1, len(one) + len(other) - in_both))


def _counts_up(column: Any) -> bool:
    numbers = plain_integers(column) if len(column) > 1 and column[1].as_py() in ("1", "2") else None
    return numbers is not None and bool((np.diff(numbers) == 1).all())


def _check_not_a_matrix(file: EdgeListFile, rows: list[list[str]], row_count: int) -> None:
    """Reject an adjacency matrix or list, pairs in brackets, and edges that are written along two rows."""
    if all(cells[0].startswith(("(", "[")) and not cells[0].endswith((")", "]")) for cells in rows):
        file.reject("brackets span its columns. Remove them, or put quotes round ids that have them", rows[0])
    if all(cells[0].endswith(":") for cells in rows):
        file.reject("this is an adjacency list, not an edge list; write one edge a line", rows[0])
    entries = [cells if is_number(cells[0]) else cells[1:] for cells in rows]
    width = min(map(len, entries))
    if width < 3 or not all(is_number(cell) for cells in entries for cell in cells):
        return
    # The first row may be the numbers that pandas gives its columns.
    is_binary = all(re.fullmatch(r"[01](\.0*(e\+00)?)?", cell) for cells in entries[1:] for cell in cells)
    diagonal = (float(cells[i].replace(",", ".")) for i, cells in enumerate(entries[-width:]))
    is_matrix = row_count in (width, width + 1) and (is_binary or not any(diagonal))
    ids = {cell for cells in rows for cell in cells[:2]}
    is_all_ids = row_count == 2 or all(cell in ids for cells in rows for cell in cells)
    if width > MAX_UNNAMED_COLUMNS or is_matrix or (is_all_ids and width >= max(4, row_count)):
        like = "like an adjacency matrix or list, or edges written along its rows. If it is an edge list"
        raise InputError(f"{file.name} has {width:,} columns of numbers, {like}: {PICK_COLUMNS}")


def _check_names_are_not_split(file: EdgeListFile, columns: list[Any], rows: list[list[str]]) -> None:
    """Reject rows like `Ann Lee Bo Chen`: four columns of words, where the first shares most with a later one."""
    if file.delimiter != SPACES or len(columns) < 4:
        return
    are_words = all(all_match(column, r"\pL.*") for column in columns[:4])
    overlaps = _overlaps(columns, list(range(len(columns))), all_pairs=True) if are_words else {}
    if overlaps and overlaps[0, 1] <= max(overlaps[0, 2], overlaps.get((0, 3), 0)):
        why = "its names seem to have spaces in them. Put a tab or a comma between the two, or quotes round each"
        file.reject(f"{why}. Or: {PICK_COLUMNS}", rows[0])


def _check_first_row_is_not_sizes(file: EdgeListFile, pairs: Pairs, ends_are_guessed: bool) -> None:
    """Reject a first row that may be "nodes edges", as contests write, or a matrix's "rows columns entries"."""
    first, second, cells = pairs.first, pairs.second, file.sample[0].cells
    edge_count = len(first) - 1
    if pairs.labels is not None or edge_count < 3:
        return
    may_count_entries = ends_are_guessed and cells[2:] == [str(edge_count)]
    if may_count_entries and first[0] != second[0] and (first[0], second[0]) == (first.max(), second.max()):
        problem = "it may be the size of a matrix that is not square"
        file.reject(f"{problem}. If it is an edge: {PICK_COLUMNS}", cells)
    if second[0] == edge_count:
        ids = np.concatenate([first[1:], second[1:]])
        if first[0] - ids.max() in (0, 1) or first[0] == len(np.unique(ids)):
            advice = "Say whether it is an edge with header= (--header, --no-header)"
            file.reject(f"it may be the numbers of nodes and edges. {advice}", cells)
