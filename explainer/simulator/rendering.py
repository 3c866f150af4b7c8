"""Write a finding as text for a terminal, or as HTML for a notebook. `json_report.py` writes it as JSON."""

from collections.abc import Sequence
from textwrap import indent
from typing import NamedTuple

from explainer.base.tables import html_text
from explainer.simulator.excerpts import Row

# These colours can be read on both a light and a dark background.
STYLES = {
    "function": "opacity:0.7",
    "source": "",
    "label": "color:#d55e00;font-weight:bold",
    "other": "color:#2f8fce;font-weight:bold",
    "added": "background:#009e7333",
    "removed": "background:#d55e0033",
}
SIGNS = {"added": "+", "removed": "-"}
BOX = "margin:8px 0;padding:2px 10px;border-left:3px solid #d55e00"
CODE = "margin:6px 0;padding:0;background:none;overflow-x:auto;white-space:pre;line-height:1.35"


class FixText(NamedTuple):
    """What is said about a fix, and its diff."""

    words: str = ""
    rows: Sequence[Row] = ()


NO_FIX = FixText()


def as_text(heading: str, rows: Sequence[Row], notes: Sequence[str], fix: FixText = NO_FIX) -> str:
    """Return a heading, the source with a margin of line numbers, the notes, and the fix."""
    paragraphs = [_rows_as_text(rows), "\n".join(notes), fix.words, _rows_as_text(fix.rows)]
    return "\n\n".join([heading, *(indent(paragraph, "  ") for paragraph in paragraphs if paragraph)])


def as_html(heading: str, rows: Sequence[Row], notes: Sequence[str], fix: FixText = NO_FIX) -> str:
    """Return the same as HTML, in which the labels and the changed lines have colours."""
    paragraphs = filter(None, [*notes, fix.words])
    words = "".join(f'<div style="white-space:pre-wrap">{html_text(text)}</div>' for text in paragraphs)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{BOX}"><b>{html_text(heading)}</b>\n'
        f"{_rows_as_html(rows)}\n{words}{_rows_as_html(fix.rows)}</div>"
    )


def _rows_as_text(rows: Sequence[Row]) -> str:
    return "\n".join(f"{margin}{row.text}".rstrip() for margin, row in zip(_margins(rows), rows, strict=True))


def _rows_as_html(rows: Sequence[Row]) -> str:
    source = "\n".join(
        f'<span style="opacity:0.55">{margin}</span><span style="{STYLES[row.style]}">{html_text(row.text)}</span>'
        for margin, row in zip(_margins(rows), rows, strict=True)
    )
    return f'<pre style="{CODE}">{source}</pre>' if rows else ""


def _margins(rows: Sequence[Row]) -> list[str]:
    width = max((len(row.margin) for row in rows), default=0)
    return [
        "" if row.style == "function" else f"{row.margin:>{width}} {SIGNS.get(row.style, '|')} "
        for row in rows
    ]
