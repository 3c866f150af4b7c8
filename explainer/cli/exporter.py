"""nbconvert's HTML exporter, corrected so that HTML in a Markdown cell keeps its structure.

To embed images, nbconvert parses each piece of HTML on its own, and so closes any tag that the piece leaves open.
A <details> element would then end before its text, and show the answer that it was meant to hide.
"""

from typing import Any

from jinja2 import pass_context
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath


class _Renderer(IPythonRenderer):  # type: ignore[misc]
    def block_html(self, html: str) -> Any:
        return super().block_html(html) if "<img" in html.lower() else f"{html}\n"

    def inline_html(self, html: str) -> Any:
        return super().inline_html(html) if "<img" in html.lower() else html


class PageExporter(HTMLExporter):  # type: ignore[misc]
    """Converts cells to HTML, with their images embedded."""

    @pass_context
    def markdown2html(self, context: Any, source: str) -> Any:
        renderer = _Renderer(
            escape=False,
            embed_images=True,
            exclude_anchor_links=True,
            attachments=context["cell"].get("attachments", {}),
            path=context["resources"]["metadata"]["path"],
        )
        return MarkdownWithMath(renderer=renderer).render(source)
