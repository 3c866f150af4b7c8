"""Work out from its first lines how an edge list is written. Where two readings differ, stop and ask."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.data.columns import endpoint_positions, pick_columns
from explainer.files.pairs import Options

SAMPLE_LINES = 2000
# Titles and a header are looked for among this many lines, comments aside.
PREAMBLE_LINES = 20
SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)
COMMENT_SIGNS = "#%"
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
MEASURES = re.compile(r"weights?|time(stamp)?|date|year|count|rating|value|score|type|index|row|id", re.I)
SPREADSHEET_ERROR = r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)"
JOIN_HEADERS = (["x", "y"], ["y", "z"], ["x", "z"])
PICK = "Pick the two columns with source= and target= (--source, --target)"


class Row(NamedTuple):
    """A line that is neither blank nor a comment, cut into cells."""

    line: int
    offset: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    """How a file is written. `rows` is a sample from its first row of data on."""

    delimiter: str
    columns: tuple[int, int]
    header: list[str] | None
    is_named: bool
    """Whether the user or the header chose the columns, so that they are no guess."""
    rows: list[Row]
    notes: tuple[str, ...]


def comment_lines(options: Options) -> re.Pattern[str]:
    """Return the pattern of a comment line."""
    signs = COMMENT_SIGNS if options.comment is None else options.comment
    starts = [*map(re.escape, signs), *(["//"] if options.comment is None else [])]
    return re.compile(rf"^[ \t]*(?!{SPREADSHEET_ERROR})(?:{'|'.join(starts) or '(?!)'}).*", re.MULTILINE)


def split(line: str, delimiter: str) -> list[str]:
    """Return a line's cells, less any empty ones at its end.

    >>> split('"Erdős, Paul" , Ann,,', ","), split('1\\t"a b"  2', " ")
    (['Erdős, Paul', 'Ann'], ['1', 'a b', '2'])
    """
    if delimiter == SPACES:
        line = line.replace("\t", " ").strip()
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:  # A line too long to be a row.
        return [line[:80]]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    """Return whether a cell is written as a number."""
    return NUMBER.fullmatch(cell) is not None


def sniff(text: str, name: str, options: Options) -> Dialect:
    """Return the dialect of an edge list."""
    comment = comment_lines(options)
    numbered = enumerate(re.finditer(r"^.*$", text, re.MULTILINE), start=1)
    filled = ((n, m.start(), m[0]) for n, m in numbered if m[0].strip(' \t,;|"') and not comment.match(m[0]))
    lines = list(islice(filled, SAMPLE_LINES))
    if not lines:
        raise InputError(f"{name} has no edges, only comments. If its ids start with # or %, give comment=''")
    delimiter = _delimiter([line for *_, line in lines], name, options)
    rows = [Row(number, offset, split(line, delimiter)) for number, offset, line in lines]

    start, header = _find_data(rows, name, options)
    if start >= len(rows):
        raise InputError(f"{name} has a header and no edges")
    titles = rows[: start - (header is not None)]
    width = max(len(row.cells) for row in rows[start:])
    if header and delimiter == SPACES and len(header) > width:
        header = None if options.header is None else header[:width]  # A sentence, or names with spaces.
        titles = rows[:start] if header is None else titles
    elif header and len(header) == width - 1 and all(len(row.cells) == width for row in rows[start:]):
        header = _with_row_names(header, rows[start:], name, options)
    columns, is_named = _columns(header, width, name, options)
    taken = " and ".join(repr(header[i]) if header and i < len(header) else str(i) for i in columns)
    notes = [f"passed over line {row.line}, a title" for row in titles]
    notes.append(f"took columns {taken}" + ("" if header else " (counting from 0), with no header"))
    return Dialect(delimiter, columns, header, is_named, rows[start:], tuple(notes))


def _delimiter(lines: list[str], name: str, options: Options) -> str:
    if options.delimiter is not None:
        delimiter = options.delimiter.replace("\\t", "\t")
        if len(delimiter) != 1 or delimiter in '"\n\r':
            raise InputError(f"delimiter must be one character, not {options.delimiter!r}")
        return delimiter
    sample = lines[:200]

    def score(delimiter: str) -> tuple[int, bool, int]:
        rows = [cells for line in sample if len(cells := split(line, delimiter)) >= 2]
        numeric = sum(is_number(cells[0]) and is_number(cells[1]) for cells in rows)
        if 2 * sum(len(cells) > 2 and all(cells[:2]) for cells in rows) >= len(rows):
            numeric += sum(
                not all(cells[:2]) for cells in rows
            )  # A gap in a table is no reason to close it up.
        # Names and titles have spaces too, so those count only where nothing else splits half the lines.
        is_usual = delimiter != SPACES and 2 * len(rows) >= len(sample)
        return numeric if 2 * numeric > len(sample) else 0, is_usual, len(rows)

    return max(DELIMITERS, key=score)


def _find_data(rows: list[Row], name: str, options: Options) -> tuple[int, list[str] | None]:
    """Return the position of the first row of data, and the header before it if there is one."""
    if options.header is not False:
        wanted = [column for column in (options.source, options.target) if isinstance(column, str)]
        for position, row in enumerate(rows[:PREAMBLE_LINES]):
            if wanted and all(column in row.cells for column in wanted):
                return position + 1, row.cells
            if _is_known_header(row.cells, rows[position + 1 :], is_first=position == 0):
                return position + 1, row.cells
    numeric = [row for row in rows if sum(map(is_number, row.cells)) >= 2]
    if 2 * len(numeric) >= len(rows) - min(2, len(rows) - 1) and _starts_with_numbers(rows[-1]):
        start = next(i for i, row in enumerate(rows) if _starts_with_numbers(row) or i > PREAMBLE_LINES)
        before = rows[start - 1].cells if start else []
        if len(before) >= 2 and options.header is not False:
            is_header = not is_number(before[0]) and (not before[0] or not is_number(before[1]))
            return (start, before) if is_header or options.header else (start - 1, None)
        if len(before) >= 2:
            start -= 1
    else:
        start = _after_titles(rows, name)
    cells, later = rows[start].cells, rows[start + 1 :]
    if options.header or (options.header is None and _names_columns(cells, later)):
        return start + 1, cells
    return start, None


def _starts_with_numbers(row: Row) -> bool:
    return len(row.cells) >= 2 and is_number(row.cells[0]) and is_number(row.cells[1])


def _after_titles(rows: list[Row], name: str) -> int:
    """Return the position of the first row that is as wide as rows are, or names an id that recurs."""
    usual = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) >= 2).most_common(1)
    if not usual:
        raise InputError(f"{name}, line {rows[0].line}: an edge needs two ids, and no line has two columns")
    for position, row in enumerate(rows[:PREAMBLE_LINES]):
        if len(row.cells) == usual[0][0] or _recurs(row.cells, rows[position + 1 :]):
            return position
    return 0


def _is_known_header(cells: list[str], later: list[Row], is_first: bool) -> bool:
    words = [cell.lower() for cell in cells]
    if words in JOIN_HEADERS or {"u", "v"} <= set(words):
        return is_first and not _recurs(cells, later)  # Single letters are common names for nodes, too.
    measures = [cell for cell in cells[:2] if MEASURES.fullmatch(cell)]
    if (
        is_first
        and measures
        and len(cells) > 2
        and not any(map(is_number, cells))
        and not _recurs(measures, later)
    ):
        return True
    if is_first and not is_number(cells[0]) and len(cells) > 1 and _has_row_names(cells, later):
        return True
    positions = endpoint_positions(cells)
    return positions is not None and (is_first or not _recurs([cells[i] for i in positions], later))


def _names_columns(cells: list[str], later: list[Row]) -> bool:
    """Return whether a row is a header by its look: an unnamed index, or words above a column of numbers."""
    if not later or _recurs([cell for cell in cells if cell and not is_number(cell)], later):
        return False
    return not cells[0] or any(
        cell and not is_number(cell) and all(len(row.cells) > i and is_number(row.cells[i]) for row in later)
        for i, cell in enumerate(cells)
    )


def _recurs(cells: list[str], rows: list[Row]) -> bool:
    return any(cell in row.cells for row in rows for cell in cells)


def _has_row_names(header: list[str], rows: list[Row]) -> bool:
    """Return whether rows count up in a first column that the header leaves out, as R writes them."""
    counts = [row.cells[0] for row in rows if len(row.cells) == len(header) + 1]
    return len(rows) > 1 and counts in ([str(n + first) for n in range(len(rows))] for first in (0, 1))


def _with_row_names(header: list[str], rows: list[Row], name: str, options: Options) -> list[str]:
    """Return the header of a table whose first column may be row names, which R leaves out of the header."""
    if _has_row_names(header, rows):
        return ["", *header]
    if options.source is None and len({row.cells[0] for row in rows}) == len(rows):
        raise InputError(
            f"{name}, line {rows[0].line}: the rows have one more column than the header. {PICK}"
        )
    return header


def _columns(
    header: list[str] | None, width: int, name: str, options: Options
) -> tuple[tuple[int, int], bool]:
    names = [*(header or []), *[""] * width][: max(width, len(header or []), 2)]
    if picked := pick_columns(names, name, *options.columns(names)) or endpoint_positions(names):
        return picked, True
    first = 0
    while header and first + 2 < len(names) and re.fullmatch(r"|Unnamed: 0(\.\d+)?", names[first]):
        first += 1
    words = [word.lower() for word in names[first : first + 2]]
    if "weight" in words or (len(names) > first + 2 and any(map(MEASURES.fullmatch, words))):
        raise InputError(
            f"{name}: it is not clear which of the columns {header} are the ends of an edge. {PICK}"
        )
    return (first, first + 1), len(names) == first + 2
