"""The rows of an edge list, parsed by pandas, and the line to blame for each fault."""

import io
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd

from explainer.base.report import InputError
from explainer.data.columns import Column, narrowed, object_column
from explainer.files.dialect import PICK, SPACES, Dialect, comment_lines, is_number, split
from explainer.files.pairs import Options

# Ids that are nearly all numbers, with up to this share of words, are numbers with a fault among them.
STRAY_SHARE = 0.25
# A spreadsheet shows this many digits, and saves a longer number rounded, as 1.23457E+11.
SPREADSHEET_DIGITS = 11
NO_VALUE = {"null", "\\n", "nan", "none", "n/a", "#n/a"}
AS_TEXT = "If the ids are names, give text_ids=True (--text-ids)"


class EdgeTable:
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
        # One accented name has two spellings in Unicode, and macOS often saves the other.
        spellings = object_column(normalize("NFC", spelling) for spelling in spellings)
        is_word = ~np.fromiter(map(is_number, spellings), bool)[codes]
        words = {spelling.lower() for spelling in spellings[np.unique(codes[is_word])]}
        if words and (is_word.sum() <= STRAY_SHARE * is_word.size or words <= NO_VALUE):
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
