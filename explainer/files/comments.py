"""Decide whether #, % or // starts a comment or is part of an id, as in `#tag` or `Flat #4`. If in doubt, ask."""

import re
from collections import Counter
from typing import Any

import pyarrow.compute as pc

from explainer.base.report import InputError
from explainer.files.dialect import QUOTED_BREAK, SPACES, EdgeListFile, is_number, split
from explainer.files.table import to_arrow

NAME_THE_MARKERS = "Give the characters that start a comment with comment= (--comment): '#', or '' for none"


def check_comment_lines(file: EdgeListFile, columns: list[Any], has_header: bool) -> tuple[str, ...]:
    """Raise InputError for a comment that may be an edge. Return a note on any other that is shaped like a row."""
    comments = _comments_shaped_like_rows(file, has_header) if file.options.comment is None else {}
    if not comments:
        return ()
    ids = {cell for column in columns for cell in pc.utf8_trim_whitespace(column.unique()).to_pylist()}
    uses = Counter(cell for cells in comments.values() for cell in set(cells[:2]))
    for start, (first, second, *_) in comments.items():
        after_marker = first.lstrip("#%/")
        if after_marker.startswith(" ") and after_marker.strip() in ids:
            continue  # `# Ann,Bo` is an edge that was commented out.
        # Above the first row it may be a header, unless it shares an id with another line.
        if start >= file.sample[0].end or any(cell in ids or uses[cell] > 1 for cell in (first, second)):
            line = _line_number(file, start)
            raise InputError(f"{file.name}, line {line}: it may be a comment or an edge. {NAME_THE_MARKERS}")
    line = _line_number(file, min(comments))
    return (f"took line {line} for a comment; if it is an edge, give comment='' (--comment '')",)


def cut_trailing_comments(file: EdgeListFile, spellings: Any) -> tuple[Any, tuple[str, ...]]:
    """Return the distinct ids with `Bo  # met at school` cut to `Bo`, and a note. `Flat #4` stays as it is."""
    pattern = file.trailing_comment
    if not file.comment_markers or not pc.any(pc.match_substring_regex(spellings, pattern.pattern)).as_py():
        return spellings, ()
    names = spellings.to_pylist()
    ids = set(names)
    unquoted = ids - set(re.findall(r'"([^"\n]*)"', file.text))
    markers = {name: marker for name in unquoted if (marker := pattern.search(name))}
    # Two things suggest a comment: another id before the marker, and a space after it. One name must show both.
    after_an_id = {name for name, marker in markers.items() if name[: marker.start()] in ids}
    before_a_space = {name for name, marker in markers.items() if not name[marker.end() :][:1].strip()}
    if not (commented := after_an_id | before_a_space):
        return spellings, ()
    example = min(commented)
    if after_an_id.isdisjoint(before_a_space) and file.options.comment is None:
        problem = f"{markers[example][0].strip()} may start a comment, or be part of a name"
        file.reject(f"{problem}. {NAME_THE_MARKERS}", example)
    names = [name[: markers[name].start()] if name in commented else name for name in names]
    return to_arrow(names), (f"cut a comment off {len(commented):,} of the ids, such as {example!r}",)


def _comments_shaped_like_rows(file: EdgeListFile, has_header: bool) -> dict[int, list[str]]:
    """Return the cells of each such comment, by where it starts in the text."""
    body_start = file.sample[0].end
    body_has_markers = any(file.text.find(marker[0], body_start) >= 0 for marker in file.comment_markers)
    searched = (body_start if has_header else 0, len(file.text) if body_has_markers else body_start)
    widths = {len(row.cells) for row in file.sample}
    is_numeric = all(is_number(cell) for row in file.sample[1:] or file.sample for cell in row.cells[:2])
    found = {}
    for comment in file.comment_line.finditer(file.text, *searched):
        cells = split(comment[0], file.delimiter)
        after_marker = cells[0].lstrip("#%/")
        if not 2 <= len(cells) <= max(widths):
            continue
        if file.delimiter == SPACES and (len(cells) not in widths or not after_marker):
            continue
        is_prose = after_marker.startswith(" ") and (is_numeric or f"{file.delimiter} " in comment[0])
        is_commented_out = is_numeric and is_number(after_marker) and is_number(cells[1])
        if not (is_prose or is_commented_out):
            found[comment.start()] = cells
    return found


def _line_number(file: EdgeListFile, position: int) -> int:
    return 1 + file.text.count("\n", 0, position) + file.text.count(QUOTED_BREAK, 0, position)
