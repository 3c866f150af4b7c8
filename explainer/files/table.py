"""Parse the rows of an edge list into Arrow columns of text, which is fast enough for very large files."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from explainer.base.report import InputError
from explainer.data.columns import Column
from explainer.files.dialect import NUMBER, QUOTED_BREAK, SPACES, EdgeListFile, is_number, split
from explainer.files.pairs import PICK_COLUMNS

BLOCK_BYTES, SAMPLE_CHARACTERS = 1 << 22, 1 << 14
UNIT_SEPARATOR = "\x1f"  # It replaces a delimiter that is not ASCII, which Arrow does not accept.


def read_columns(file: EdgeListFile) -> tuple[list[Any], list[list[str]]]:
    """Parse every row after the first. Return those of the usual width as columns, and the ragged ones as rows."""
    body, delimiter = _clean_body(file)
    sample = filter(None, body[:SAMPLE_CHARACTERS].split("\n"))
    # The extra cell makes empty cells at the end of a line count.
    widths = Counter(len(split(f"{line}{delimiter}.", delimiter)) - 1 for line in sample)
    width = max(2, max(sorted(widths), key=widths.__getitem__, default=len(file.sample[0].cells)))
    has_quotes = '"' in body
    separator = delimiter if delimiter.isascii() else UNIT_SEPARATOR
    data = pa.py_buffer(body.replace(delimiter, separator).encode() or b"\n")
    del body
    ragged: list[str] = []

    def keep_ragged(row: Any) -> str:
        ragged.append(row.text.replace(separator, delimiter))
        return "skip"

    names = list(map(str, range(width)))
    reading = csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes)
    parsing.invalid_row_handler = keep_ragged
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        columns = csv.read_csv(data, reading, parsing, as_text).columns
    except pa.ArrowInvalid as error:
        raise InputError(f"{file.name} is not an edge list; is a quotation mark left open? {error}") from None
    if has_quotes and separator != delimiter:
        columns = [pc.replace_substring(column, separator, delimiter) for column in columns]
    _check_quotes_are_closed(file, columns if has_quotes else [], ragged, delimiter, width)
    return columns, [cells for text in ragged if (cells := split(text, delimiter))]


def add_rows(file: EdgeListFile, columns: list[Any], rows: list[list[str]], header: list[str]) -> list[Any]:
    """Put `rows` at the top of the columns. A row may have more or fewer weights and notes, but not ids."""
    width, is_numeric = len(columns), all_match(columns[0][:1], NUMBER)
    id_pattern = re.compile(r"\d+" if is_numeric else f"(?!{NUMBER}$)[^#{{].*")

    @cache
    def holds_ids(position: int) -> bool:
        column = columns[position]
        return all_match(column, r"\d+") if is_numeric else not all_match(column, f"{NUMBER}|[#{{].*|")

    for cells in rows:
        if len(cells) < 2:
            file.reject("an edge needs two ids, and one is missing", cells)
        if header and file.delimiter != SPACES:
            is_wrong = len(cells) > max(len(header), width)
        elif len(cells) < width:
            is_wrong = holds_ids(len(cells))
        else:
            is_wrong = len(cells) > width and all(map(id_pattern.fullmatch, cells[width:]))
        is_excused = file.options.source is not None or not len(columns[0])
        if is_wrong and not is_excused and not file.trailing_comment.search(cells[1]):
            separator = "a space" if file.delimiter == SPACES else "the delimiter"
            why = f"An adjacency list is not an edge list, and a name with {separator} in it needs quotes"
            file.reject(f"it has {len(cells)} columns, unlike other rows. {why}. Or: {PICK_COLUMNS}", cells)
    tops = (to_arrow([cells[i] if i < len(cells) else "" for cells in rows]) for i in range(width))
    return [pa.chunked_array([top, *column.chunks]) for top, column in zip(tops, columns, strict=True)]


def all_match(column: Any, pattern: str) -> bool:
    """Return whether all of a column's cells match. The first few are tried first, as they usually settle it."""
    parts = column[:100], column
    return all(pc.all(pc.match_substring_regex(part, rf"^\s*({pattern})\s*$")).as_py() for part in parts)


def to_arrow(texts: Sequence[str]) -> Any:
    """Return an Arrow array of text. `pa.array` would import pandas, which doubles the time of a short command."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def to_numpy(column: Any) -> Column:
    """Copy an Arrow column of numbers or booleans, none missing. Arrow's own `to_numpy` would import pandas."""
    if column.type == pa.bool_():
        return to_numpy(column.cast(pa.uint8())).astype(bool)
    chunks = [np.from_dlpack(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return np.concatenate(chunks) if chunks else np.empty(0, np.int64)


def _check_quotes_are_closed(
    file: EdgeListFile, columns: list[Any], ragged: list[str], delimiter: str, width: int
) -> None:
    """Reject a quoted cell of several lines, if one of its later lines has as many cells as a row."""
    first_row = file.sample[0]
    first_line = file.text[: first_row.end - 1].rpartition("\n")[2]
    separator = re.escape(delimiter)
    if f"{delimiter} " not in first_line.partition('"')[0]:
        separator += "(?! )"  # Prose has a space after a comma, and this file's rows have none.
    texts = list(first_row.cells)
    for column in columns:
        texts += column.filter(pc.match_substring_regex(column, r"[\n\x00]")).to_pylist()
    for text in (*texts, *ragged):
        later_lines = re.split(f"[\n{QUOTED_BREAK}]", text)[1:]
        if any(len(re.findall(separator, line)) >= width - 1 for line in later_lines):
            start = text.partition("\n")[0]
            culprit = split(start, delimiter) if text in ragged else start.strip()
            file.reject("a quotation mark is not closed on its line, and swallows the next rows", culprit)


def _clean_body(file: EdgeListFile) -> tuple[str, str]:
    """Return the text after the first row, without comments and extra spaces, and its delimiter.

    A regular expression is slow on a large file, so each runs only if a quick search shows that it is needed.
    """
    body, delimiter, rows = file.text[file.sample[0].end :], file.delimiter, file.sample[1:]
    is_numeric = all(is_number(cell) for row in rows for cell in row.cells[:2])
    if any(marker[0] in body for marker in file.comment_markers):
        body = file.comment_line.sub("", body)
        if is_numeric or delimiter == SPACES:  # Otherwise `comments.py` decides if it is part of a name.
            comment_start = file.trailing_comment.pattern + ("" if is_numeric else " ")
            body = re.sub(rf'(?m)(?<![ \t]){comment_start}[^\n"]*$', "", body)
    if "{" in body:  # NetworkX writes an edge's attributes as a dict.
        body = re.sub(r"(?m)[ \t]\{'.*\}$", "", body)
    is_two_numbers = is_numeric and all(len(row.cells) <= 2 for row in rows)
    if is_two_numbers and delimiter == "\t" and not file.options.delimiter and " " in body:
        delimiter = SPACES  # Files that are typed by hand mix tabs and spaces.
    if delimiter == SPACES and _has_extra_spaces(body):
        body = re.sub(r'(?m)("[^"\n]*")|^ +| +$|( ) +', r"\1\2", body.replace("\t", " "))
    elif delimiter != SPACES and '"' in body and ' "' in body:  # Arrow sees a quote only at a cell's start.
        body = re.sub(rf'(?m)(^|{re.escape(delimiter)}) +"', r'\1"', body)
    return body, delimiter


def _has_extra_spaces(body: str) -> bool:
    is_space = np.frombuffer(f" {body}".encode(), np.uint8) <= ord(" ")
    return "\t" in body or body.endswith(" ") or bool((is_space[1:] & is_space[:-1]).any())
