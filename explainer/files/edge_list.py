"""Read two columns of ids from delimited text. pandas does the parsing; this checks that the result is a graph."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from explainer.columns import Column, narrowed, object_column
from explainer.files.dialect import PICK, SPACES, Dialect, Options, comment_lines, is_number, sniff, split
from explainer.report import InputError

# Ids that are nearly all numbers, with up to this share of words, are numbers with a fault among them.
STRAY_SHARE = 0.25
# A spreadsheet shows this many digits, and saves a longer number rounded, as 1.23457E+11.
SPREADSHEET_DIGITS = 11
# Fewer rows than this may count up by chance.
INDEX_ROWS = 5
AS_TEXT = "If the ids are names, give text_ids=True (--text-ids)"


@dataclass(frozen=True)
class Pairs:
    """Two columns of ids from a file, and how the file was understood."""

    first: Column
    second: Column
    notes: tuple[str, ...] = ()
    has_header: bool = True

    def frame(self) -> Any:
        """Return the columns as a DataFrame, each with its own dtype."""
        columns = {"source": self.first, "target": self.second}
        return pd.DataFrame(
            {k: pd.Series(v, dtype=v.dtype, copy=False) for k, v in columns.items()}, copy=False
        )

    def of_one_kind(self) -> "Pairs":
        """Return the pairs as ids of one set of nodes: where one column is names, the other's 7 is "7"."""
        first, second = same_kind(self.first, self.second)
        return replace(self, first=first, second=second)


def same_kind(first: Column, second: Column) -> tuple[Column, Column]:
    """Return two columns that hold the same ids, both as text if either is."""
    is_text = [len(column) > 0 and isinstance(column[0], str) for column in (first, second)]
    if is_text[0] == is_text[1]:
        return first, second
    return first.astype(str).astype(object), second.astype(str).astype(object)


def read_edge_list(text: str, name: str, options: Options) -> Pairs:
    """Return the two columns of ids in an edge list."""
    marked = re.search(r"^[%#].*\bbip(artite)?\b.*", text[:2000], re.MULTILINE | re.IGNORECASE)
    if marked and options.source is None:
        raise InputError(
            f"{name} is marked bipartite ({marked[0].strip()!r}): its two columns number different sets "
            "of nodes, so read as one graph it would give triangles that are not there"
        )
    dialect = sniff(text, name, options)
    table = _Table(text, name, options, dialect)
    if options.source is None:
        _check_shape(table)
    first, second = table.ids()
    if not dialect.is_named:
        _check_not_an_index(table, first, second)
    if dialect.header is None and options.header is None and _starts_with_counts(table, first, second):
        table.fail(
            0,
            "it may be an edge, or the numbers of nodes and edges. Say which with header= (--header or --no-header)",
        )
    return Pairs(first, second, dialect.notes, dialect.header is not None)


class _Table:
    """The rows of data of one file."""

    def __init__(self, text: str, name: str, options: Options, dialect: Dialect) -> None:
        self.name, self.options, self.dialect = name, options, dialect
        self.body = text[dialect.rows[0].offset :]
        if any(sign in self.body for sign in ("#", "%", "//", *(options.comment or ""))):
            self._check_comments(text)
            self.body = comment_lines(options).sub("", self.body)
        self.width = max(2, max(dialect.columns) + 1, *(len(row.cells) for row in dialect.rows))
        self.is_numeric = all(is_number(cell) for row in dialect.rows for cell in self._ends(row.cells))
        if self.is_numeric and "#" in self.body and options.comment is None:
            self.body = re.sub(r"[ \t]#[^\n\"]*$", "", self.body, flags=re.MULTILINE)
        # Between plain numbers a tab and a space are the same, and files typed by hand mix them.
        is_plain = self.is_numeric and self.width == 2 and options.delimiter is None
        self.delimiter = SPACES if is_plain and dialect.delimiter == "\t" else dialect.delimiter

    def ids(self) -> tuple[Column, Column]:
        """Return the two columns, as integers where they are written as whole numbers."""
        cells = [cell for row in self.dialect.rows for cell in self._ends(row.cells)]
        if not self.options.text_ids and all(re.fullmatch(r"-?[1-9]\d*|0", cell) for cell in cells):
            columns = self._parse(None)
            if all(column.dtype.kind in "iu" for column in columns):
                return columns[0].to_numpy(), columns[1].to_numpy()
        # Each different spelling is looked at once, however many rows have it.
        codes, spellings = pd.factorize(
            np.column_stack([c.to_numpy(object) for c in self._parse(str)]).ravel()
        )
        codes = codes.reshape(-1, 2)
        spellings = object_column(spelling.strip() for spelling in spellings)
        is_blank = (spellings == "")[codes]
        if is_blank.any():
            self._fail_on_blank()
            codes = codes[~is_blank.all(axis=1)]
        if self.options.text_ids:
            return spellings[codes[:, 0]], spellings[codes[:, 1]]
        is_word = ~np.fromiter(map(is_number, spellings), bool)[codes]
        if 0 < is_word.sum() <= STRAY_SHARE * is_word.size:
            row, side = np.argwhere(is_word)[0]
            self.fail(
                row, f"{spellings[codes[row, side]]!r} is not a number, and the other ids are. {AS_TEXT}"
            )
        first, second = (
            spellings[codes[:, side]] if is_word[:, side].any() else self._numbers(codes[:, side], spellings)
            for side in (0, 1)
        )
        return first, second

    def fail(self, row: int, fault: str) -> NoReturn:
        """Raise the error for a row of data, counted from 0."""
        line, _, text = next(islice(self._rows(), row, None), (self.dialect.rows[0].line, [], ""))
        raise InputError(f"{self.name}, line {line} ({text.strip()[:60]!r}): {fault}")

    def _parse(self, dtype: Any) -> list[Any]:
        is_named = self.dialect.is_named and self.width > 2
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                frame = pd.read_csv(
                    io.BytesIO(self.body.encode()),
                    sep=r"\s+" if self.delimiter == SPACES else self.delimiter,
                    header=None,
                    names=range(self._raw_width()),
                    usecols=self.dialect.columns if is_named else None,
                    index_col=False,
                    dtype=dtype,
                    na_filter=False,
                    skipinitialspace=True,
                )
        except pd.errors.ParserError as error:
            for row, (_, cells, text) in enumerate(self._rows()):
                if text.count('"') % 2:
                    self.fail(row, "a quotation mark is never closed")
                if len(cells) > self.width:
                    self.fail(row, f"it has {len(cells)} columns, and the rows before it have {self.width}")
            raise InputError(f"{self.name} cannot be read as an edge list: {error}") from None
        return [frame[column] for column in self.dialect.columns]

    def _raw_width(self) -> int:
        """Return the width of the rows with the empty cells at their ends, which spreadsheets leave."""
        if self.delimiter == SPACES:
            return self.width
        head = self.body[:1_000_000].split("\n")[:2000]
        return max(self.width, *(len(split(f"{line}{self.delimiter}.", self.delimiter)) - 1 for line in head))

    def _numbers(self, codes: Column, spellings: Column) -> Column:
        used, first_rows = np.unique(codes, return_index=True)
        numbers: dict[int, int] = {}
        for code, row in zip(used.tolist(), first_rows.tolist(), strict=True):
            spelling = spellings[code]
            number = Decimal(spelling.replace(",", "."))
            is_cut_short = int(number.as_tuple().exponent) > 0 and number.adjusted() >= SPREADSHEET_DIGITS
            if is_cut_short:
                self.fail(row, f"a spreadsheet has rounded the id {spelling}; export the column as text")
            if number != number.to_integral_value():
                self.fail(row, f"the id {spelling} is not a whole number. {PICK}. {AS_TEXT}")
            numbers[code] = int(number)
        values = np.zeros(len(spellings), object)
        values[list(numbers)] = list(numbers.values())
        return narrowed(values)[codes]

    def _fail_on_blank(self) -> None:
        for row, (_, cells, _) in enumerate(self._rows()):
            if len(ends := self._ends(cells)) < 2 or not all(ends):
                self.fail(row, "an edge needs two ids, and one is missing")

    def _check_comments(self, text: str) -> None:
        """Stop where a line that starts like a comment may be an edge from a hashtag."""
        dialect = self.dialect
        names = [cell for row in dialect.rows for cell in self._ends(row.cells) if not is_number(cell)]
        if self.options.comment is not None or not names:
            return
        for comment in comment_lines(self.options).finditer(text):
            cells = split(comment[0], dialect.delimiter)
            is_row = len(cells) == len(dialect.rows[0].cells) and re.match(r"[#%]\w", cells[0])
            if is_row and (
                comment.start() > dialect.rows[0].offset or cells[0] in names or cells[1] in names
            ):
                line = text.count("\n", 0, comment.start()) + 1
                raise InputError(
                    f"{self.name}, line {line} ({comment[0][:60]!r}): it may be a comment or an edge. Give the "
                    "signs that start a comment with comment= (--comment): '#', or '' for none"
                )

    def _ends(self, cells: list[str]) -> list[str]:
        return [cells[column] for column in self.dialect.columns if column < len(cells)]

    def _rows(self) -> Iterator[tuple[int, list[str], str]]:
        for line, text in enumerate(io.StringIO(self.body), start=self.dialect.rows[0].line):
            if cells := split(text.rstrip("\n"), self.dialect.delimiter):
                yield line, cells, text


def _check_shape(table: _Table) -> None:
    """Stop at tables that are not edge lists, though their first two columns would pass for one."""
    dialect = table.dialect
    rows = [
        row.cells[: next((i for i, c in enumerate(row.cells) if i > 1 and c[:1] in "#{" and c), None)]
        for row in dialect.rows
    ]
    body = [cells[1:] for cells in rows] if dialect.header and not dialect.header[0] else rows
    body = [cells if all(map(is_number, cells[:1])) else cells[1:] for cells in body]
    is_wide = len(body[0]) > 3 or len(body[0]) == len(body) == 3
    if is_wide and all(re.fullmatch(r"[01](\.0*(e\+00)?)?", cell) for cells in body for cell in cells):
        raise InputError(f"{table.name} is a matrix of 0s and 1s, not an edge list. Save it as Matrix Market")
    if len(body) == len(body[0]) > 3 and all(
        cells[i : i + 1] in (["0"], ["0.0"]) for i, cells in enumerate(body)
    ):
        raise InputError(f"{table.name} is an adjacency matrix, not an edge list. Save it as Matrix Market")
    if dialect.header and dialect.delimiter != SPACES:
        usual = max(len(dialect.header), 2)
        odd = [row for row, cells in enumerate(rows) if len(cells) > usual]
    else:
        # Weights and notes may come and go. More ids mean an adjacency list, or a name cut in two.
        usual = max(2, min(len(cells) for cells in rows if len(cells) >= 2))
        is_id = (lambda cell: cell.isdigit()) if table.is_numeric else (lambda cell: not is_number(cell))
        odd = [row for row, cells in enumerate(rows) if len(cells) > usual and all(map(is_id, cells[usual:]))]
        if len(odd) > len(rows) / 2:
            odd = [row for row, cells in enumerate(rows) if len(cells) == usual]
    if odd:
        table.fail(
            odd[0],
            f"it has {len(rows[odd[0]])} columns, unlike other rows. An adjacency list is not an edge list, and "
            f"a name with the delimiter in it needs quotes. If the rest can be ignored: {PICK[0].lower()}{PICK[1:]}",
        )


def _check_not_an_index(table: _Table, first: Column, second: Column) -> None:
    if table.width < 3 or len(first) < INDEX_ROWS or first.dtype.kind not in "iu" or first[0] not in (0, 1):
        return
    is_path = second.dtype.kind in "iu" and bool((second[:-1] == first[1:]).all())
    if (np.diff(first) == 1).all() and not is_path:
        raise InputError(f"{table.name}: the first column counts up like row numbers, not like ids. {PICK}")


def _starts_with_counts(table: _Table, first: Column, second: Column) -> bool:
    """Return whether the first row could be "nodes edges", as programming contests and METIS write."""
    if first.dtype.kind not in "iu" or second.dtype.kind not in "iu" or len(first) < 4:
        return False
    if second[0] != len(first) - 1:
        return False
    ids = np.concatenate([first[1:], second[1:]])
    return int(first[0]) - int(ids.max()) in (0, 1) or first[0] == len(np.unique(ids))
