"""Work out from its first lines how an edge list is written: its delimiter, its comments and any title lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple, NoReturn

from explainer.base.report import InputError
from explainer.data.columns import endpoint_positions
from explainer.files.pairs import ReadOptions

SAMPLE_LINES, MAX_TITLES = 200, 20
SPACES = " "  # As a delimiter, this means any run of spaces and tabs.
DELIMITERS = ("\t", ";", ",", "|", SPACES)
# This replaces a line break inside quotes, so that a row is always one line. `read_text` refuses a file with a NUL.
QUOTED_BREAK = "\0"
NUMBER = r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?"
# Such as #N/A, #REF!, #NAME? and LibreOffice's Err:502. Other languages spell them #NV or #¡VALOR!.
SPREADSHEET_ERROR = r"#(?:N/[A-Z]\b|NV\b|[¡¿]?[A-Z][A-Z/0]+[!?])|Err:\d{3}"
# No-break and thin spaces look like a space. Zero-width spaces, direction marks and soft hyphens are invisible.
LOOKALIKES = dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F], " ")
LOOKALIKES |= dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060], "")


class TextRow(NamedTuple):
    """A line that is neither blank nor a comment, split into cells. The next line starts at `text[end]`."""

    line: int
    end: int
    cells: list[str]


class EdgeListFile:
    """An edge list's text and dialect. `sample` has the first rows after any `titles`, and may start with a header."""

    def __init__(self, text: str, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.comment_markers = ("#", "%", "//") if options.comment is None else tuple(options.comment)
        marker = "|".join(map(re.escape, self.comment_markers)) or "(?!)"  # (?!) matches nothing.
        self.comment_line = re.compile(rf"(?m)^[ \t]*(?!(?:{SPREADSHEET_ERROR})(?! ))(?:{marker}).*")
        self.trailing_comment = re.compile(rf"[ \t]+(?:{marker})+")
        self.text = self._join_quoted_lines(text) if _has_a_break_in_quotes(text) else text
        numbered_lines = list(islice(self.data_lines(), SAMPLE_LINES))
        if not numbered_lines:
            advice = "If its ids start with #, % or //, give comment='' (--comment '')"
            raise InputError(f"{name} has no edges, only comments from line 1 on. {advice}")
        lines = [line[0] for _, line in numbered_lines]
        comment_to_end = re.compile(rf'(?<![ \t]){self.trailing_comment.pattern} [^"]*$')
        uncommented = [comment_to_end.sub("", line) for line in lines]
        self.delimiter = _choose_delimiter(uncommented if options.comment else lines, options)
        if self.delimiter == SPACES:  # A comment's words would become cells.
            lines = uncommented
        rows = [
            TextRow(number, match.end() + 1, split(line, self.delimiter))
            for (number, match), line in zip(numbered_lines, lines, strict=True)
        ]
        title_count = self._count_titles(rows)
        self.titles, self.sample = rows[:title_count], rows[title_count:]

    def data_lines(self) -> Iterator[tuple[int, re.Match[str]]]:
        """Yield each line that is neither blank nor a comment, with its line number first."""
        own_delimiter = (self.options.delimiter or "").replace("\\t", "\t")
        content = re.compile(rf'[^\s,;|"{re.escape(own_delimiter)}]')
        number = 1
        for line in re.finditer(r"^.*$", self.text, re.MULTILINE):
            if content.search(line[0]) and not self.comment_line.match(line[0]):
                yield number, line
            number += 1 + line[0].count(QUOTED_BREAK)

    def reject(self, problem: str, culprit: str | list[str]) -> NoReturn:
        """Raise InputError for a cell or a whole row. Arrow keeps no line numbers, so this searches for the line."""
        longest_cell = culprit if isinstance(culprit, str) else max(culprit, key=len)
        search_text = normalise(longest_cell).partition('"')[0]
        for number, line in self.data_lines():
            is_candidate = number >= self.sample[0].line and search_text in normalise(line[0])
            if is_candidate and self._has_culprit(split(line[0], self.delimiter), culprit):
                shown = line[0].strip().partition(QUOTED_BREAK)[0][:60]
                raise InputError(f"{self.name}, line {number} ({shown!r}): {problem}")
        raise InputError(f"{self.name}, at {culprit!r:.60}: {problem}")

    def appear_after(self, cells: list[str], row: TextRow) -> bool:
        """Return whether any of `cells` is also a cell of a later row, anywhere in the file."""
        boundary = rf'[\n\t "{re.escape(self.delimiter)}]'
        # A pattern that starts with plain text is much faster, so the boundary before the cell is checked after it.
        escaped = [re.escape(cell) for cell in cells if cell]
        patterns = (re.compile(rf"{cell}(?<={boundary}{cell})(?={boundary}|\Z)") for cell in escaped)
        return any(pattern.search(self.text, row.end) for pattern in patterns)

    def is_known_header(self, row: TextRow, is_first: bool = True) -> bool:
        """Return whether a row has the column names that the user gave, or usual ones such as source and target."""
        if all(column in row.cells for column in self.options.columns([])):
            return True
        names = [row.cells[position] for position in endpoint_positions(row.cells) or ()]
        if is_first and not names:
            names = [cell for cell in row.cells if cell.lower() in ("x", "y", "z")]
        # Single letters are common names for nodes too, so they count only if no later row has them.
        return len(names) > 1 and ((is_first and len(names[0]) > 1) or not self.appear_after(names, row))

    def _has_culprit(self, cells: list[str], culprit: str | list[str]) -> bool:
        if isinstance(culprit, str):
            return culprit in cells or culprit in map(normalise, cells)
        rest = cells[len(culprit) :]
        return cells[: len(culprit)] == culprit and (not rest or rest[0].startswith(self.comment_markers))

    def _join_quoted_lines(self, text: str) -> str:
        cell_character = rf"[^\n{re.escape(''.join(DELIMITERS) + (self.options.delimiter or ''))}]"
        quoted_cell = rf'(?<!{cell_character})"(?:[^"]|"")*+"(?!{cell_character})'
        # Comments are matched too, so that a quotation mark in one opens nothing.
        pattern = f"{self.comment_line.pattern}|{quoted_cell}"
        return re.sub(pattern, lambda match: match[0].replace("\n", QUOTED_BREAK), text)

    def _count_titles(self, rows: list[TextRow]) -> int:
        """Count the rows above the table, which starts at a known header, at numbers, or at the usual width."""
        if self.options.header is not False:
            for position, row in enumerate(rows[:MAX_TITLES]):
                if self.is_known_header(row, is_first=position == 0):
                    return position
        widths = Counter(len(row.cells) for row in reversed(rows) if len(row.cells) >= 2)
        if not widths:
            raise InputError(f"{self.name}, line {rows[0].line}: an edge needs two ids, and no line has two")
        numeric = [position for position, row in enumerate(rows) if _starts_with_numbers(row.cells)]
        if 2 * len(numeric) >= max(1, len(rows) - 2) and numeric[-1] == len(rows) - 1:
            above = rows[: numeric[0]]
            if not any(self.appear_after(row.cells, row) for row in above if len(row.cells) == 2):
                # The row just above the numbers may be a header, unless it is one word or a sentence.
                width = len(above[-1].cells) if above else 0
                is_sentence = self.delimiter == SPACES and all(width > len(rows[i].cells) for i in numeric)
                may_be_header = above and (self.options.header or (width >= 2 and not is_sentence))
                return len(above) - 1 if may_be_header else len(above)
        usual_width = widths.most_common(1)[0][0]
        for position, (row, below) in enumerate(pairwise(rows[: MAX_TITLES + 1])):
            is_above_row_numbers = len(row.cells) == usual_width - 1 > 1 and below.cells[0] in ("0", "1")
            if len(row.cells) == usual_width or is_above_row_numbers or self.appear_after(row.cells, row):
                return position
        return len(rows) - 1 if len(rows) <= MAX_TITLES else 0


def split(line: str, delimiter: str) -> list[str]:
    """Return a line's cells, without any empty ones at its end.

    >>> split('"Erdős, Paul" , Ann,,', ","), split('1\\t"a b"  2', " ")
    (['Erdős, Paul', 'Ann'], ['1', 'a b', '2'])
    """
    line = line.replace("\t", " ").strip() if delimiter == SPACES else line
    try:
        cells = list(map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))
    except csv.Error:  # The line is too long to be a row.
        return [line[:80]]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def normalise(name: str) -> str:
    """Give names that look alike one spelling. macOS often saves an accent separately from its letter.

    >>> normalise("Zoe\\u0308\\u00a0Lee") == "Zoë Lee"
    True
    """
    return name if name.isascii() else unicodedata.normalize("NFC", name.translate(LOOKALIKES)).strip()


def is_number(cell: str) -> bool:
    """Return whether a cell is written as a number."""
    return re.fullmatch(NUMBER, cell, re.ASCII) is not None


def _has_a_break_in_quotes(text: str) -> bool:
    if '"' not in text:
        return False
    quotes_and_breaks = text.encode().translate(None, delete=bytes(set(range(256)) - set(b'"\n')))
    return b'"' in quotes_and_breaks.replace(b'""', b"")


def _starts_with_numbers(cells: list[str]) -> bool:
    return len(cells) >= 2 and is_number(cells[0]) and is_number(cells[1])


def _choose_delimiter(lines: list[str], options: ReadOptions) -> str:
    """Return the user's delimiter, or else the one that splits most lines into numbers, or else into cells."""
    if options.delimiter is not None:
        delimiter = options.delimiter.replace("\\t", "\t")
        if len(delimiter) != 1 or delimiter in '"\n\r\0':
            raise InputError(f"delimiter must be one character, and no quote or line end, not {delimiter!r}")
        return delimiter

    def score(delimiter: str) -> tuple[int, bool, int]:
        rows = [cells for line in lines if len(cells := split(line, delimiter)) >= 2]
        numeric = sum(map(_starts_with_numbers, rows))
        # In a wide table, a row with an empty id still counts. Otherwise spaces would win, and hide the gap.
        if 2 * sum(len(cells) > 2 and all(cells[:2]) for cells in rows) >= len(rows):
            numeric += sum(not all(cells[:2]) for cells in rows)
        # Names and titles have spaces too, so spaces win only where nothing else splits half the lines.
        splits_half = delimiter != SPACES and 2 * len(rows) >= len(lines)
        return numeric if 2 * numeric > len(lines) else 0, splits_half, len(rows)

    return max(DELIMITERS, key=score)
