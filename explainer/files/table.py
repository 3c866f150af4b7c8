"""Every row of an edge list after its first, parsed by Arrow into columns of text."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from explainer.base.report import InputError
from explainer.files import arrow
from explainer.files.dialect import BREAK, NUMBER, SPACES, EdgeListFile, is_number, split

PICK = "Pick the two columns with source= and target= (--source, --target)"
BLOCK_BYTES, SAMPLE_CHARACTERS = 1 << 22, 1 << 14
UNIT_SEPARATOR = "\x1f"


def read_columns(lines: EdgeListFile) -> tuple[list[Any], list[list[str]]]:
    """Return the columns of the rows of the usual width, and the other rows."""
    body, delimiter = _plain_body(lines)
    sample = filter(None, body[:SAMPLE_CHARACTERS].split("\n"))
    counts = Counter(len(split(f"{line}{delimiter}.", delimiter)) - 1 for line in sample)
    width = max(2, min(counts, key=lambda each: (-counts[each], each), default=len(lines.head[0].cells)))
    names, ragged, has_quotes = list(map(str, range(width))), list[str](), '"' in body
    in_ascii = delimiter if delimiter.isascii() else UNIT_SEPARATOR  # Arrow takes no other.
    data = pa.py_buffer(body.replace(delimiter, in_ascii).encode() or b"\n")
    del body

    def set_aside(row: Any) -> str:
        ragged.append(row.text.replace(in_ascii, delimiter))
        return "skip"

    parsing = csv.ParseOptions(
        delimiter=in_ascii, newlines_in_values=has_quotes, invalid_row_handler=set_aside
    )
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        table = csv.read_csv(
            data, csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES), parsing, as_text
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{lines.name} is no edge list; is a quotation mark left open? {error}") from None
    columns = table.columns
    if has_quotes and in_ascii != delimiter:
        columns = [pc.replace_substring(each, in_ascii, delimiter) for each in columns]
    spans = (each.filter(pc.match_substring_regex(each, r"[\n\x00]")) for each in columns if has_quotes)
    first_row = lines.text[lines.text.rfind("\n", 0, lines.head[0].end - 1) + 1 : lines.head[0].end - 1]
    # Prose has a space after a comma, and a spreadsheet's rows have none.
    between = re.escape(delimiter) + ("" if f"{delimiter} " in first_row.partition('"')[0] else "(?! )")
    for text in (*lines.head[0].cells, *(cell for cells in spans for cell in cells.to_pylist()), *ragged):
        rest = re.split(f"[\n{BREAK}]", text)[1:]
        if any(len(re.findall(between, line)) >= width - 1 for line in rest):
            whole = text.partition("\n")[0]
            what = split(whole, delimiter) if text in ragged else whole.strip()
            lines.fail("a quotation mark is not closed on its line, and swallows the next rows", what)
    return columns, [cells for text in ragged if (cells := split(text, delimiter))]


def with_rows(
    lines: EdgeListFile, columns: list[Any], rows: list[list[str]], header: list[str] | None
) -> list[Any]:
    """Return the columns under more rows. Weights and notes may come and go, but more ids are a fault."""
    width, is_numeric = len(columns), every(columns[0].slice(0, 1), NUMBER)
    ids = re.compile(r"\d+" if is_numeric else f"(?!{NUMBER}$)[^#{{].*")
    are_ids = [
        every(each, r"\d+") if is_numeric else not every(each, f"{NUMBER}|[#{{].*|")
        for each in columns[2:]
        if rows
    ]
    for cells in rows:
        if len(cells) < 2:
            lines.fail("an edge needs two ids, and one is missing", cells)
        is_odd = len(cells) != width and (
            are_ids[len(cells) - 2] if len(cells) < width else all(map(ids.fullmatch, cells[width:]))
        )
        if header and lines.delimiter != SPACES:
            is_odd = len(cells) > max(len(header), width)
        if is_odd and lines.options.source is None and len(columns[0]) and not lines.remark.search(cells[1]):
            sign = "a space" if lines.delimiter == SPACES else "the delimiter"
            why = f"An adjacency list is not an edge list, and a name with {sign} in it needs quotes"
            lines.fail(f"it has {len(cells)} columns, unlike other rows. {why}. Or: {PICK}", cells)
    more = (arrow.strings(["".join(cells[i : i + 1]) for cells in rows]) for i in range(width))
    return [pa.chunked_array([new, *old.chunks]) for new, old in zip(more, columns, strict=True)]


def every(column: Any, pattern: str) -> bool:
    """Return whether all of a column's cells match. The first few usually show that they do not."""
    parts = column.slice(0, 100), column
    return all(pc.all(pc.match_substring_regex(part, rf"^\s*({pattern})\s*$")).as_py() for part in parts)


def _plain_body(lines: EdgeListFile) -> tuple[str, str]:
    """Return the text less its comments and spare spaces, and its delimiter. Each pass is made only if needed."""
    first, delimiter, options = lines.head[0], lines.delimiter, lines.options
    body = lines.text[first.end :]
    is_numeric = all(is_number(cell) for row in lines.head[1:] for cell in row.cells[:2])
    if any(sign[0] in body for sign in lines.signs):
        body = lines.comment.sub("", body)
        if is_numeric or delimiter == SPACES:  # No id can hold a remark. See `ids.py` for those that can.
            body = re.sub(
                rf'(?m)(?<![ \t]){lines.remark.pattern}{"" if is_numeric else " "}[^\n"]*$', "", body
            )
    body = re.sub(r"(?m)[ \t]\{'.*\}$", "", body) if "{" in body else body  # NetworkX's attributes.
    # Between plain numbers a tab and a space are the same, and files typed by hand mix them.
    is_plain = is_numeric and not options.delimiter and all(len(row.cells) <= 2 for row in lines.head[1:])
    delimiter = SPACES if is_plain and delimiter == "\t" and " " in body else delimiter
    if delimiter == SPACES and _has_spare_spaces(body):
        body = re.sub(r'(?m)("[^"\n]*")|^ +| +$|( ) +', r"\1\2", body.replace("\t", " "))
    elif delimiter != SPACES and '"' in body and ' "' in body:
        body = re.sub(rf'(?m)(^|{re.escape(delimiter)}) +"', r'\1"', body)
    return body, delimiter


def _has_spare_spaces(body: str) -> bool:
    is_gap = np.frombuffer(f" {body}".encode(), np.uint8) <= ord(" ")
    return "\t" in body or body.endswith(" ") or bool((is_gap[1:] & is_gap[:-1]).any())
