"""Read an edge list by what the whole table shows, and stop at a table that would only pass for one."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow.compute as pc

from explainer.base.report import InputError
from explainer.data.columns import endpoint_positions, join_positions, pick_columns
from explainer.files.comments import check_comments
from explainer.files.dialect import NUMBER, SPACES, EdgeListFile, is_number
from explainer.files.ids import plain_integers, read_ids
from explainer.files.matrix import read_matrix
from explainer.files.pairs import Pairs, ReadOptions
from explainer.files.table import PICK, every, read_columns, with_rows

MEASURES = re.compile(r"weights?|time(stamp)?|date|year|count|rating|value|score|type|index|row|id", re.I)
KONECT_MARKS = {
    r"% *bip\b": "bipartite: its columns number different nodes",
    r"% *a?sym +dynamic\b[\s\S]*\s-1\s": "dynamic: -1 removes an edge",
}
FRACTION = r"^\s*[+-]?\d*[.,]\d*[1-9]\d*\s*$"
# Two ids, a weight, a time and a few more. A table of numbers that is wider is more likely a matrix.
MAX_UNNAMED_COLUMNS = 8
# Small weights are ids too, by chance. So another pair of columns displaces the first two only if it shares so many
# times as much, and more than this part of its ids.
MORE_SHARED, LEAST_SHARED = 4, 0.05
# So few rows may count up by chance.
CHANCE_ROWS = 4


def read_edge_list(text: str, name: str, options: ReadOptions, letters: str = "") -> Pairs:
    """Return the two columns of ids in an edge list. For a table of a join, `letters` are its two variables."""
    for mark, why in KONECT_MARKS.items():
        if re.match(mark, text) and options.source is None:
            raise InputError(f"{name} is marked {why}, so it would give triangles that are not there")
    lines = EdgeListFile(text.replace("\ufeff", ""), name, options)
    notes = [f"passed over line {row.line}, a title" for row in lines.titles]
    if options.source is None and options.header is not False and (matrix := read_matrix(lines)):
        return replace(matrix, notes=(*notes, *matrix.notes))
    first = lines.head[0].cells
    is_named = options.header or (options.header is None and lines.names_the_ends(lines.head[0]))
    columns, ragged = read_columns(lines)
    header = first if is_named or (options.header is None and _is_above_numbers(lines, columns)) else None
    columns = with_rows(lines, columns, ragged if header else [first, *ragged], header)
    notes += check_comments(lines, columns, bool(header))
    if not len(columns[0]):
        raise InputError(f"{name} has a header and no edges")
    if header and len(header) == len(columns) - 1 and not every(columns[-1], ""):
        header = _with_row_names(header, columns[0], lines)
    names = [*(header or []), *[""] * len(columns)][: len(columns)]
    named = pick_columns(names, name, *options.columns(names)) or join_positions(names, letters, name)
    named = named or endpoint_positions(names)
    if options.source is None:
        _check_names_are_whole(lines, columns, header)
    if not named:
        _check_not_a_matrix(lines, [row.cells for row in lines.head[bool(header) :]], len(columns[0]))
    ends = named or _ends(columns, names if header else [], name, is_a_graph=not letters)
    pairs = read_ids(columns, ends, lines)
    taken = " and ".join(repr(names[i]) if names[i] else str(i) for i in ends)
    again = f"\n{lines.delimiter.join(first)}\n"
    if is_named and pairs.labels is not None and lines.text.find(again, lines.head[0].end) > 0:
        raise InputError(f"{name}: its header comes again, as where two files were joined. Remove it")
    if not header and options.header is None:
        _check_first_row(pairs, first, lines, is_guessed=not named)
        if not letters and (rest := _without_a_header(pairs)):
            pairs, header, taken = rest, first, " and ".join(repr(first[i]) for i in ends)
            why = "its names are in no other row; if it is an edge, give header=False (--no-header)"
            notes.append(f"took line {lines.head[0].line} for a header, as {why}")
    notes.append(f"took columns {taken}" + ("" if header else " (counting from 0), with no header"))
    return replace(pairs, notes=(*notes, *pairs.notes), has_header=bool(header))


def _is_above_numbers(lines: EdgeListFile, columns: list[Any]) -> bool:
    """Return whether the first row is a header by its look: an unnamed index, or new words above numbers."""
    row = lines.head[0]
    words = [cell for cell in row.cells if cell and not is_number(cell)]
    if not len(columns[0]) or (row.cells[0] and any(map(is_number, row.cells[:2]))):
        return False
    if not row.cells[0] or (len(row.cells) > 2 and any(map(MEASURES.fullmatch, row.cells[:2]))):
        return not lines.recurs(list(filter(MEASURES.fullmatch, words)), row)
    below = (column for cell, column in zip(row.cells, columns, strict=False) if cell in words)
    is_above = any(every(column[:100], f"{NUMBER}|") and not every(column, "") for column in below)
    return is_above and not lines.recurs(words, row)


def _without_a_header(pairs: Pairs) -> Pairs | None:
    """Return the other rows, if the first has names that appear nowhere else, above names that do recur."""
    labels, own, rest = pairs.labels, {pairs.first[0], pairs.second[0]}, (pairs.first[1:], pairs.second[1:])
    if labels is None or len(own) < 2 or len(labels) == 2 * len(pairs.first):
        return None
    if any(key in rest[0] or key in rest[1] for key in own):
        return None
    # pandas heads unnamed columns 0 and 1. Other numbers are ids.
    if any(is_number(labels[key]) for key in own) and list(filter(is_number, labels)) != ["0", "1"]:
        return None
    first, second = (each - (each > min(own)) - (each > max(own)) for each in rest)
    return replace(pairs, first=first, second=second, labels=np.delete(labels, list(own)))


def _with_row_names(header: list[str], column: Any, lines: EdgeListFile) -> list[str]:
    """R leaves the column of row names out of the header."""
    if _counts_up(column):
        return ["", *header]
    if lines.options.source is None and pc.count_distinct(column).as_py() == len(column):
        lines.fail(f"the rows have one more column than the header. {PICK}", lines.head[1].cells)
    return header


def _ends(columns: list[Any], header: list[str], name: str, is_a_graph: bool) -> tuple[int, int]:
    """Return the columns that share ids and hold no fractions, or stop where that is in doubt."""
    places = [i for i, column in enumerate(columns) if i < 2 or not every(column, "")]
    while header and len(places) > 2 and re.fullmatch(r"|Unnamed: 0(\.\d+)?", header[places[0]]):
        del places[0]
    ends, is_wide = (places[0], places[1]), len(places) > 2
    first, second = columns[ends[0]], columns[ends[1]]
    is_index = is_wide and _counts_up(first) and not second[:-1].equals(first[1:])  # Else it is a path.
    shares = _shares(columns, places, is_index) if is_wide else {}
    *others, best = sorted(shares, key=shares.__getitem__) or [ends]
    is_in_doubt = False
    if shares.get(best, 0) > max(MORE_SHARED * shares.get(ends, 0), LEAST_SHARED * (ends in shares)):
        has_a_rival = any(MORE_SHARED * shares[pair] > shares[best] for pair in others)
        ends, is_in_doubt = best, has_a_rival or not is_a_graph or bool(shares.get(ends))
    rest = [share for pair, share in shares.items() if places[0] not in pair]
    if is_index and places[0] in ends and rest and (any(rest) or len(first) > CHANCE_ROWS):
        raise InputError(f"{name}: the first column counts up like row numbers, not like ids. {PICK}")
    words = [header[end].lower() for end in ends if header]
    if is_in_doubt or "weight" in words or (is_wide and any(map(MEASURES.fullmatch, words))):
        raise InputError(f"{name}: it is not clear which columns are the ends of an edge. {PICK}")
    return ends


def _shares(columns: list[Any], places: list[int], needs_all: bool) -> dict[tuple[int, int], float]:
    """Return the part of their ids that each two columns without fractions share."""
    ids: dict[int, Any] = {}
    for place in places[:MAX_UNNAMED_COLUMNS]:
        distinct = pc.utf8_trim_whitespace(columns[place].unique())
        if not pc.any(pc.match_substring_regex(distinct, FRACTION)).as_py():
            ids[place] = distinct.filter(pc.match_substring_regex(distinct, "."))
        if len(ids) == 2 and not needs_all and _shared(*ids.values()) >= 1 / MORE_SHARED:
            break  # No other pair can displace these.
    return {(one, other): _shared(ids[one], ids[other]) for one, other in combinations(ids, 2)}


def _shared(one: Any, other: Any) -> float:
    both = pc.sum(pc.is_in(one, other)).as_py() or 0
    return float(both / max(1, len(one) + len(other) - both))


def _counts_up(column: Any) -> bool:
    numbers = plain_integers(column) if len(column) > 1 and column[1].as_py() in ("1", "2") else None
    return numbers is not None and bool((np.diff(numbers) == 1).all())


def _check_not_a_matrix(lines: EdgeListFile, rows: list[list[str]], count: int) -> None:
    """Stop at an adjacency matrix or list, at pairs in brackets, and at edges that run along two rows."""
    if all(cells[0][:1] in ("(", "[") and cells[0][-1:] not in (")", "]") for cells in rows):
        lines.fail("brackets span its columns. Remove them, or put quotes round ids that have them", rows[0])
    if all(cells[0].endswith(":") for cells in rows):
        lines.fail("this is an adjacency list, not an edge list; write one edge a line", rows[0])
    numbers = [cells if is_number(cells[0]) else cells[1:] for cells in rows]
    width = min(map(len, numbers))
    if width < 3 or not all(is_number(cell) for cells in numbers for cell in cells):
        return
    # The first row may be the numbers that pandas gives its columns.
    is_binary = all(re.fullmatch(r"[01](\.0*(e\+00)?)?", cell) for cells in numbers[1:] for cell in cells)
    diagonal = (float(cells[i].replace(",", ".")) for i, cells in enumerate(numbers[-width:]))
    is_matrix = count - width in (0, 1) and (is_binary or not any(diagonal))
    ids = {cell for cells in rows for cell in cells[:2]}
    is_all_ids = count == 2 or all(cell in ids for cells in rows for cell in cells)
    if width > MAX_UNNAMED_COLUMNS or is_matrix or (is_all_ids and width >= max(4, count)):
        like = "like an adjacency matrix or list, or edges written along its rows"
        raise InputError(f"{lines.name} has {width:,} columns of numbers, {like}. If it is not: {PICK}")


def _check_names_are_whole(lines: EdgeListFile, columns: list[Any], header: list[str] | None) -> None:
    """Stop at `Ann Lee Bo Chen`: columns of words, of which the first two are not the ends of edges."""
    if lines.delimiter != SPACES or len(columns) < 4 or len(header or ()) >= len(columns):
        return
    are_words = all(every(column, r"\pL.*") for column in columns[:4])
    shares = _shares(columns, list(range(len(columns))), True) if are_words else {}
    if shares and shares[0, 1] <= max(shares[0, 2], shares.get((0, 3), 0)):
        why = "its names seem to have spaces in them. Put a tab or a comma between the two, or quotes round each"
        lines.fail(f"{why}. Or: {PICK}", lines.head[bool(header)].cells)


def _check_first_row(pairs: Pairs, cells: list[str], lines: EdgeListFile, is_guessed: bool) -> None:
    """Stop where it may be "nodes edges", as contests write, or "rows columns entries", as a matrix starts."""
    first, second, count = pairs.first, pairs.second, len(pairs.first) - 1
    if pairs.labels is not None or count < 3:
        return
    if is_guessed and cells[2:] == [str(count)] and first[0] == first.max() != second.max() == second[0]:
        lines.fail(f"it may be the size of a matrix that is not square. If it is an edge: {PICK}", cells)
    ids = np.concatenate([first[1:], second[1:]]) if second[0] == count else None
    if ids is not None and (first[0] - ids.max() in (0, 1) or first[0] == len(np.unique(ids))):
        lines.fail(
            "it may be the numbers of nodes and edges. Say with header= (--header, --no-header)", cells
        )
