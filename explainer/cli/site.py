"""Turn notebooks that have run into pages that need no Python and no network."""

import re
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from uuid import uuid4

from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import InvalidNotebook
from nbformat.v4 import new_raw_cell
from pygments.formatters import HtmlFormatter

from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.cli.blank_copy import has_tag
from explainer.cli.folding import ANSWER_TAG, fold_answers

HIDDEN_TAGS = ("notebook-only", "remove-cell")
PLACEHOLDER = uuid4().hex
NO_NETWORK = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline' 'unsafe-eval'"
)
STYLE = (
    files(__package__).joinpath("site.css").read_text("utf-8")
    + HtmlFormatter(style="default", nobackground=True).get_style_defs(".highlight")
    + "@media (prefers-color-scheme: dark) {"
    + HtmlFormatter(style="github-dark", nobackground=True).get_style_defs(".highlight")
    + "}"
)


class PageTitle(NamedTuple):
    """A notebook's first heading, and the paragraph after it."""

    heading: str
    summary: str


def title_of(notebook: Any, path: Path) -> PageTitle:
    """Return a notebook's title, which is its file's name if it has no heading."""
    shown = [cell for cell in notebook.cells if not has_tag(cell, *HIDDEN_TAGS, "remove-input", ANSWER_TAG)]
    text = "\n\n".join(cell.source for cell in shown if cell.cell_type == "markdown")
    found = re.search(r"^# (.+)(?:\n\n([^#\n].*))?", text, re.MULTILINE)
    return PageTitle(found[1], re.sub("[*`]", "", found[2] or "")) if found else PageTitle(path.stem, "")


def lesson_page(
    notebook: Any, path: Path, titles: dict[str, PageTitle], download: str, modules: list[str]
) -> str:
    """Return the page of a notebook that has run. `titles` has every page of the site, by name and in order.

    `download` is the address of its blank copy, and `modules` are the local modules that the copy needs.
    """
    link = f'<a download href="{quote(download)}">download this notebook</a>'
    instructions = f"To do it, {link} and open it with <code>explainer lab</code>."
    if modules:
        needed = ", ".join(f"<code>{html_text(module)}</code>" for module in modules)
        instructions += f" It needs local modules that this site does not include: {needed}."
        instructions += " Ask your instructor."
    names = list(titles)
    position = names.index(path.stem)
    links = {"index": "All lessons"}
    if position > 0:
        links = {names[position - 1]: f"← {titles[names[position - 1]].heading}"} | links
    if position + 1 < len(names):
        links[names[position + 1]] = f"{titles[names[position + 1]].heading} →"
    uses_tags = any(has_tag(cell, ANSWER_TAG) for cell in notebook.cells)
    parts = []
    for part in fold_answers(list(_shown_cells(notebook)), uses_tags):
        parts.append(part)
        if not isinstance(part, str) and (tasks := part.metadata.get("tasks")):
            parts.append(f"<aside><b>Exercise.</b> {html_text(' '.join(tasks))} {instructions}</aside>")
    return _page(titles[path.stem].heading, _to_html(notebook, parts, path, names), links)


def index_page(titles: dict[str, PageTitle]) -> str:
    """Return the page that lists the others."""
    body = "<h1>Lessons</h1>"
    for name, (heading, summary) in titles.items():
        body += f'<h2><a href="{quote(name)}.html">{html_text(heading)}</a></h2><p>{html_text(summary)}</p>'
    return _page("Lessons", body, {})


def _to_html(notebook: Any, parts: list[Any], path: Path, names: list[str]) -> str:
    """Convert a mixture of cells and our own HTML. A link to one of the notebooks `names` leads to its page."""
    # nbconvert would escape our own HTML, so a placeholder takes its place until the end.
    our_html = (part for part in parts if isinstance(part, str))
    notebook.cells = [new_raw_cell(PLACEHOLDER) if isinstance(part, str) else part for part in parts]
    exporter = HTMLExporter(template_name="basic", embed_images=True, exclude_anchor_links=True)
    exporter.exclude_input_prompt = exporter.exclude_output_prompt = True
    exporter.log.setLevel("ERROR")  # It warns of each picture with no description.
    try:
        html, _ = exporter.from_notebook_node(notebook, {"metadata": {"path": str(path.parent)}})
    except InvalidNotebook as error:
        raise InputError(f"{path}: {error}") from None
    link = re.compile(r'(?<=<a href=")(?:\./)?([^"/]+)\.ipynb(?=["#])')
    html = link.sub(lambda found: f"{found[1]}.html" if unquote(found[1]) in names else found[0], html)
    return re.sub(PLACEHOLDER, lambda _: next(our_html), html)


def _shown_cells(notebook: Any) -> Iterator[Any]:
    """Yield the cells of the page, without the parts that their tags remove."""
    for cell in notebook.cells:
        if has_tag(cell, "remove-input"):
            cell.source, cell.metadata["transient"] = "", {"remove_source": True}
        if cell.cell_type == "code" and has_tag(cell, "remove-output"):
            cell.outputs = []
        for output in cell.get("outputs", ()):
            if output.output_type == "error":  # A traceback quotes local modules and removed cells.
                output.traceback = [f"{output.ename}: {output.evalue}"]
        if not has_tag(cell, *HIDDEN_TAGS) and (cell.source.strip() or cell.get("outputs")):
            yield cell


def _page(title: str, body: str, links: dict[str, str]) -> str:
    """Return a whole document. `links` has the text of each navigation link, by the name of its page."""
    anchors = "".join(f'<a href="{quote(name)}.html">{html_text(text)}</a>' for name, text in links.items())
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{NO_NETWORK}"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{STYLE}</style>"
        f"<body><nav>{anchors}</nav><main>{body}</main><nav>{anchors}</nav></body></html>"
    )
