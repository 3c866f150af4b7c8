"""What the first lines of an edge list show: its delimiter, and where its titles end."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from math import inf
from typing import NamedTuple, NoReturn
from unicodedata import normalize

from explainer.base.report import InputError
from explainer.data.columns import endpoint_positions
from explainer.files.pairs import ReadOptions

FIRST_LINES, MAX_TITLES = 200, 20
SPACES = " "
# It stands for a line break within quotes, so that a row is always one line. A file with one is refused as binary.
BREAK = "\0"
DELIMITERS = ("\t", ";", ",", "|", SPACES)
NUMBER = r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?"
# Such as #N/A, #REF!, #NAME? and LibreOffice's Err:502. Other languages spell them #NV or #¡VALOR!.
SPREADSHEET_ERROR = r"#(?:N/[A-Z]\b|NV\b|[¡¿]?[A-Z][A-Z/0]+[!?])|Err:\d{3}"
# No-break and thin spaces look like a space. Zero-width spaces, direction marks and soft hyphens look like nothing.
LOOKALIKES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F], " ")
LOOKALIKES |= dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060], "")


class Row(NamedTuple):
    """A line that is neither blank nor a comment, cut into cells. The next line starts at `end`."""

    line: int
    end: int
    cells: list[str]


class EdgeListFile:
    """An edge list's text. Its `head` has the first rows after any titles, of which the first may be a header."""

    def __init__(self, text: str, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.signs = ["#", "%", "//"] if options.comment is None else list(options.comment)
        starts = "|".join(map(re.escape, self.signs)) or "(?!)"
        self.comment = re.compile(rf"^[ \t]*(?!(?:{SPREADSHEET_ERROR})(?! ))(?:{starts}).*", re.MULTILINE)
        self.remark = re.compile(rf"[ \t]+(?:{starts})+")
        self.text = self._with_rows_on_one_line(text) if _has_a_break_in_quotes(text) else text
        first = list(islice(self.filled(), FIRST_LINES))
        if not first:
            advice = "If its ids start with #, % or //, give comment='' (--comment '')"
            raise InputError(f"{name} has no edges, only comments from line 1 on. {advice}")
        whole = [line[0] for _, line in first]
        cut = [re.sub(rf'(?<![ \t]){self.remark.pattern} [^"]*$', "", line) for line in whole]
        self.delimiter = _delimiter(cut if options.comment else whole, options)
        rows = [
            Row(number, line.end() + 1, split(short if self.delimiter == SPACES else line[0], self.delimiter))
            for (number, line), short in zip(first, cut, strict=True)
        ]
        start = self._after_titles(rows)
        self.titles, self.head = rows[:start], rows[start:]

    def fail(self, fault: str, what: str | list[str]) -> NoReturn:
        """Raise the error for the first row that is these cells, or has this one."""
        piece = plain_name(what if isinstance(what, str) else max(what, key=len)).partition('"')[0]
        for number, line in self.filled():
            if number < self.head[0].line or piece not in plain_name(line[0]):
                continue
            cells = split(line[0], self.delimiter)
            if what in (*cells, *map(plain_name, cells)) or (
                isinstance(what, list) and self._is_row(what, cells)
            ):
                raise InputError(
                    f"{self.name}, line {number} ({line[0].strip().partition(BREAK)[0][:60]!r}): {fault}"
                )
        raise InputError(f"{self.name}, at {what!r:.60}: {fault}")

    def recurs(self, cells: list[str], after: Row) -> bool:
        """Return whether any of some cells is a cell of a later row, anywhere in the file."""
        edge = '[\\n\\t "' + re.escape(self.delimiter) + "]"
        patterns = (
            re.compile(rf"{re.escape(cell)}(?<={edge}{re.escape(cell)})(?={edge}|\Z)")
            for cell in cells
            if cell
        )
        return any(pattern.search(self.text, after.end) for pattern in patterns)

    def names_the_ends(self, row: Row, is_first: bool = True) -> bool:
        """Return whether a row has the columns that the user asked for, or names that mean the ends of an edge."""
        asked = self.options.columns([])
        if all(column in row.cells for column in asked):
            return True
        ends = [row.cells[position] for position in endpoint_positions(row.cells) or ()]
        ends = ends or [cell for cell in row.cells if cell.lower() in ("x", "y", "z") and is_first]
        # Single letters are common names for nodes too.
        return len(ends) > 1 and ((is_first and len(ends[0]) > 1) or not self.recurs(ends, row))

    def _is_row(self, short: list[str], cells: list[str]) -> bool:
        """Return whether a line's cells are `short`, perhaps followed by a remark."""
        rest = cells[len(short) :]
        return cells[: len(short)] == short and (not rest or rest[0].startswith(tuple(self.signs)))

    def _with_rows_on_one_line(self, text: str) -> str:
        inside = rf"[^\n{re.escape(''.join(DELIMITERS) + (self.options.delimiter or ''))}]"
        cells = rf'(?m){self.comment.pattern}|(?<!{inside})"(?:[^"]|"")*+"(?!{inside})'
        return re.sub(cells, lambda cell: cell[0].replace("\n", BREAK), text)

    def filled(self) -> Iterator[tuple[int, re.Match[str]]]:
        """Yield each line that is neither blank nor a comment, after its number."""
        number = 1
        for line in re.finditer(r"^.*$", self.text, re.MULTILINE):
            if line[0].strip(' \t,;|"') and not self.comment.match(line[0]):
                yield number, line
            number += 1 + line[0].count(BREAK)

    def _after_titles(self, rows: list[Row]) -> int:
        for position, row in enumerate(rows[:MAX_TITLES] if self.options.header is not False else ()):
            if self.names_the_ends(row, position == 0):
                return position
        widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) >= 2)
        if not widths:
            raise InputError(f"{self.name}, line {rows[0].line}: an edge needs two ids, and none has two")
        numeric = [position for position, row in enumerate(rows) if _starts_with_numbers(row.cells)]
        if 2 * len(numeric) >= max(1, len(rows) - 2) and numeric[-1] == len(rows) - 1:
            widest = max(len(rows[each].cells) for each in numeric) if self.delimiter == SPACES else inf
            # The row above the numbers may be a header, unless it is a word or a sentence.
            fits = numeric[0] and (self.options.header or 2 <= len(rows[numeric[0] - 1].cells) <= widest)
            if not any(self.recurs(row.cells[:2], row) for row in rows[: numeric[0]] if len(row.cells) == 2):
                return numeric[0] - bool(fits)
        usual = widths.most_common(1)[0][0]
        for position, (row, below) in enumerate(pairwise(rows[: MAX_TITLES + 1])):
            has_row_names = len(row.cells) == usual - 1 > 1 and below.cells[0] in ("0", "1")
            if len(row.cells) == usual or has_row_names or self.recurs(row.cells, row):
                return position
        return len(rows) - 1 if len(rows) <= MAX_TITLES else 0


def split(line: str, delimiter: str) -> list[str]:
    """Return a line's cells, less any empty ones at its end.

    >>> split('"Erdős, Paul" , Ann,,', ","), split('1\\t"a b"  2', " ")
    (['Erdős, Paul', 'Ann'], ['1', 'a b', '2'])
    """
    line = line.replace("\t", " ").strip() if delimiter == SPACES else line
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error:  # A line too long to be a row.
        return [line[:80]]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def plain_name(name: str) -> str:
    """Return the one spelling of names that look alike. macOS often saves an accent apart from its letter.

    >>> plain_name("Zoe\\u0308\\u00a0Lee") == "Zoë Lee"
    True
    """
    return name if name.isascii() else normalize("NFC", name.translate(LOOKALIKES)).strip()


def is_number(cell: str) -> bool:
    """Return whether a cell is written as a number."""
    return re.fullmatch(NUMBER, cell, re.ASCII) is not None


def _has_a_break_in_quotes(text: str) -> bool:
    if '"' not in text:
        return False
    marks = text.encode().translate(None, bytes(set(range(256)) - set(b'"\n')))
    return b'"' in marks.replace(b'""', b"")


def _starts_with_numbers(cells: list[str]) -> bool:
    return len(cells) >= 2 and is_number(cells[0]) and is_number(cells[1])


def _delimiter(lines: list[str], options: ReadOptions) -> str:
    if options.delimiter is not None:
        delimiter = options.delimiter.replace("\\t", "\t")
        if len(delimiter) != 1 or delimiter in '"\n\r\0':
            raise InputError(
                f"delimiter must be one character, and no quote or line end, not {options.delimiter!r}"
            )
        return delimiter

    def score(delimiter: str) -> tuple[int, bool, int]:
        rows = [cells for line in lines if len(cells := split(line, delimiter)) >= 2]
        numeric = sum(map(_starts_with_numbers, rows))
        if 2 * sum(len(cells) > 2 and all(cells[:2]) for cells in rows) >= len(rows):
            numeric += sum(
                not all(cells[:2]) for cells in rows
            )  # A gap in a table is no reason to close it up.
        # Names and titles have spaces too, so those count only where nothing else splits half the lines.
        is_usual = delimiter != SPACES and 2 * len(rows) >= len(lines)
        return numeric if 2 * numeric > len(lines) else 0, is_usual, len(rows)

    return max(DELIMITERS, key=score)
