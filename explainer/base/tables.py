"""Small tables that read the same in a terminal and in Jupyter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from textwrap import wrap
from typing import Any

TERMINAL_WIDTH = 100
# Source is never wrapped to fewer columns than this, however wide the numbers beside it are.
NARROWEST_SOURCE = 30
CONTINUATION_INDENT = 4
# In a window of 1024 pixels, JupyterLab leaves an output 590. Small headings keep about half of those for the source.
CODE_STYLES = {
    "th": "padding:2px 4px;vertical-align:bottom;font:10px/1.2 sans-serif",
    "td": "padding:2px 4px;vertical-align:top",
}


class Percent(int):
    """A whole percentage, which a table aligns as a number."""

    def __str__(self) -> str:
        return f"{int(self)}%"


@dataclass(frozen=True, repr=False)
class Table:
    """A title, rows of cells and closing notes. Every cell is shown as text, in HTML too.

    `blocks` are objects with their own `str()` and HTML, which stand between the title and the rows.
    With `is_code`, the last column is source code, whose long lines are wrapped and keep their indentation.
    """

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()
    is_code: bool = False
    blocks: Sequence[Any] = ()

    def __repr__(self) -> str:
        blocks = ["", *(f"{block}\n" for block in self.blocks)] if self.blocks else []
        rows = [line.rstrip() for line in self._text_rows()] if self.rows else []
        return "\n".join([self.title.rstrip(), *blocks, *rows, *self.notes]).rstrip("\n")

    def _text_rows(self) -> Iterator[str]:
        rows = [[_cell(value) for value in row] for row in (self.header, *self.rows)]
        if self.is_code:
            _wrap_source(rows)
        grid: list[tuple[str, ...]] = []
        for row in rows:  # A cell may have several lines.
            grid += zip_longest(*(cell.split("\n") for cell in row), fillvalue="")
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        pads = [str.rjust if is_numeric else str.ljust for is_numeric in self._numeric_columns()]
        for line in grid:
            yield "  " + "  ".join(
                pad(cell, width) for cell, width, pad in zip(line, widths, pads, strict=False)
            )

    def _repr_html_(self) -> str:
        sides = ["right" if is_numeric else "left" for is_numeric in self._numeric_columns()]

        def html_row(tag: str, row: Sequence[object]) -> str:
            cells = []
            for column, (value, side) in enumerate(zip(row, sides, strict=False)):
                text = _cell(value).lstrip("\n") if self.is_code else _cell(value)
                is_source = self.is_code and column == len(row) - 1
                spacing = "pre" if column == 0 or (self.is_code and not is_source) else "pre-wrap"
                style = f"text-align:{side};white-space:{spacing}"
                if self.is_code:
                    style += f";{CODE_STYLES[tag]}"
                if is_source:
                    indent = _continuation_indent(text)
                    style += f";padding-left:{indent + 1}ch;text-indent:-{indent}ch"
                    style += ";max-width:none;overflow-wrap:anywhere"
                cells.append(f'<{tag} style="{style}">{html_text(text)}</{tag}>')
            return f"<tr>{''.join(cells)}</tr>"

        body = "\n".join(html_row("td", row) for row in self.rows)
        head = f"<thead>{html_row('th', self.header)}</thead>" if self.header else ""
        style = "margin-left:0;font:11px/1.3 monospace;table-layout:auto" if self.is_code else "margin-left:0"
        table = f'<table style="{style}">{head}<tbody>\n{body}\n</tbody></table>' if self.rows else ""
        blocks = "".join(block._repr_html_() for block in self.blocks)
        notes = "".join(f'<div style="opacity:0.75">{html_text(note)}</div>\n' for note in self.notes)
        title = f"<b>{html_text(self.title)}</b>".replace("\n", "<br>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}\n{blocks}{table}\n{notes}</div>'

    def _numeric_columns(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [all(isinstance(value, int) or value == "" for value in column) for column in columns]


class ShownAsTable:
    """Gives a result its `repr` and its Jupyter display, both from `_table`."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def preview(values: Any, limit: int = 12) -> str:
    """Return the first few values of a sequence, and its last.

    >>> preview(range(100), limit=4)
    '0 1 2 … 99'
    """
    shown = values if len(values) <= limit else [*values[: limit - 1], "…", values[-1]]
    return " ".join(map(str, shown))


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, in the plural where it takes one.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else str(value)


def _wrap_source(rows: list[list[str]]) -> None:
    """Wrap the last cell of each row, so that the table fits in a terminal."""
    *columns, _ = zip(*rows, strict=True)
    widths = [max(len(line) for cell in column for line in cell.split("\n")) for column in columns]
    room = max(NARROWEST_SOURCE, TERMINAL_WIDTH - sum(width + 2 for width in widths) - 2)
    for row in rows:
        if len(row[-1]) > room:
            indent = " " * min(_continuation_indent(row[-1]), room // 2)
            row[-1] = "\n".join(wrap(row[-1], room, subsequent_indent=indent, break_on_hyphens=False))


def _continuation_indent(source: str) -> int:
    return len(source) - len(source.lstrip()) + CONTINUATION_INDENT


def html_text(text: str) -> str:
    """Return text as HTML that shows exactly that text."""
    # Jupyter typesets what stands between two dollar signs in one text node.
    return escape(text).replace("$", "<span>$</span>")
