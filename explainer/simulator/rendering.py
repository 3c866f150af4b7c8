"""Write a finding as text for a terminal, or as HTML for a notebook. `json_report.py` writes it as JSON."""

from collections.abc import Sequence

from explainer.base.tables import html_text
from explainer.simulator.excerpts import Row

# These colours can be read on both a light and a dark background.
STYLES = {
    "function": "opacity:0.7",
    "source": "",
    "label": "color:#d55e00;font-weight:bold",
    "other": "color:#2f8fce;font-weight:bold",
}
BOX = "margin:8px 0;padding:2px 10px;border-left:3px solid #d55e00"
CODE = "margin:6px 0;padding:0;background:none;overflow-x:auto;white-space:pre;line-height:1.35"


def as_text(heading: str, rows: Sequence[Row], notes: Sequence[str]) -> str:
    """Return a heading, then the source with a margin of line numbers, then the notes."""
    source = [f"  {margin}{row.text}".rstrip() for margin, row in zip(_margins(rows), rows, strict=True)]
    paragraphs = [heading, "\n".join(source), "\n".join(f"  {note}" for note in notes)]
    return "\n\n".join(filter(None, paragraphs))


def as_html(heading: str, rows: Sequence[Row], notes: Sequence[str]) -> str:
    """Return the same as HTML, in which the labels have colours."""
    source = "\n".join(
        f'<span style="opacity:0.55">{margin}</span><span style="{STYLES[row.style]}">{html_text(row.text)}</span>'
        for margin, row in zip(_margins(rows), rows, strict=True)
    )
    closing = "".join(f'<div style="white-space:pre-wrap">{html_text(note)}</div>' for note in notes)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{BOX}"><b>{html_text(heading)}</b>\n'
        f'<pre style="{CODE}">{source}</pre>\n{closing}</div>'
    )


def _margins(rows: Sequence[Row]) -> list[str]:
    width = max((len(row.margin) for row in rows), default=0)
    return ["" if row.style == "function" else f"{row.margin:>{width}} | " for row in rows]
