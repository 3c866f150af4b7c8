"""Small tables that read the same in a terminal and in Jupyter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from typing import Any


@dataclass(frozen=True, repr=False)
class Table:
    """A title, rows of cells and closing notes. Every cell is shown as text, in HTML too.

    `blocks` are objects with their own `str()` and HTML, which stand between the title and the rows.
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
        grid: list[tuple[str, ...]] = []
        for row in (self.header, *self.rows):  # A cell may have several lines.
            grid += zip_longest(*(_cell(value).split("\n") for value in row), fillvalue="")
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
                wrap = "pre" if self.is_code or column == 0 else "pre-wrap"
                cells.append(
                    f'<{tag} style="text-align:{side};white-space:{wrap}">{html_text(_cell(value))}</{tag}>'
                )
            return f"<tr>{''.join(cells)}</tr>"

        body = "\n".join(html_row("td", row) for row in self.rows)
        head = f"<thead>{html_row('th', self.header)}</thead>" if self.header else ""
        style = "margin-left:0;font:12px/0.6 monospace" if self.is_code else "margin-left:0"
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


def html_text(text: str) -> str:
    """Return text as HTML that shows exactly that text."""
    # Jupyter typesets what stands between two dollar signs in one text node.
    return escape(text).replace("$", "<span>$</span>")
