"""Stop at a line of an edge list that starts like a comment, but may be a row."""

from collections import Counter
from typing import Any

import pyarrow.compute as pc

from explainer.base.report import InputError
from explainer.files.dialect import BREAK, SPACES, EdgeListFile, is_number, split


def check_comments(lines: EdgeListFile, columns: list[Any], has_header: bool) -> tuple[str, ...]:
    """Raise InputError for a comment that may be an edge, and return a note on any other that looks like a row."""
    doubtful = _like_rows(lines, has_header) if lines.options.comment is None else {}
    if not doubtful:
        return ()
    known = {cell for column in columns for cell in pc.utf8_trim_whitespace(column.unique()).to_pylist()}
    uses = Counter(cell for cells in doubtful.values() for cell in set(cells[:2]))
    for start, (first, second, *_) in doubtful.items():
        unsigned = first.lstrip("#%/")
        if unsigned.startswith(" ") and unsigned.strip() in known:
            continue  # `# Ann,Bo` is an edge that was commented out.
        # Above the first row it may be a header, unless it shares an id with another line.
        if start >= lines.head[0].end or any(cell in known or uses[cell] > 1 for cell in (first, second)):
            advice = "Give the signs that start a comment with comment= (--comment): '#', or '' for none"
            line = _line_at(lines, start)
            raise InputError(f"{lines.name}, line {line}: it may be a comment or an edge. {advice}")
    line = _line_at(lines, min(doubtful))
    return (f"took line {line} for a comment; if it is an edge, give comment='' (--comment '')",)


def _like_rows(lines: EdgeListFile, has_header: bool) -> dict[int, list[str]]:
    """Return the cells of each comment that has the shape of a row, by where it starts in the text."""
    text, end = lines.text, lines.head[0].end
    if any(text.find(sign[0], end) >= 0 for sign in lines.signs):
        end = len(text)
    widths = {len(row.cells) for row in lines.head}
    rows = lines.head[1:] or lines.head
    is_numeric = all(is_number(cell) for row in rows for cell in row.cells[:2])
    found = {}
    for comment in lines.comment.finditer(text, lines.head[0].end if has_header else 0, end):
        cells = split(comment[0], lines.delimiter)
        unsigned = cells[0].lstrip("#%/")
        if not 2 <= len(cells) <= max(widths):
            continue
        if lines.delimiter == SPACES and (len(cells) not in widths or not unsigned):
            continue
        is_prose = unsigned.startswith(" ") and (is_numeric or f"{lines.delimiter} " in comment[0])
        is_commented_out = is_numeric and is_number(unsigned) and is_number(cells[1])
        if not (is_prose or is_commented_out):
            found[comment.start()] = cells
    return found


def _line_at(lines: EdgeListFile, position: int) -> int:
    return 1 + sum(lines.text.count(end, 0, position) for end in ("\n", BREAK))
