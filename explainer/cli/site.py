"""Turn notebooks that have run into pages that need no Python and no network."""

import re
import shlex
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from uuid import uuid4

from nbconvert.filters.markdown_mistune import InvalidNotebook
from nbformat.v4 import new_raw_cell
from pygments.formatters import HtmlFormatter

from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.cli import exercise_box
from explainer.cli.blank_copy import has_tag
from explainer.cli.exporter import PageExporter
from explainer.cli.folding import ANSWER_TAG, fold_answers
from explainer.pictures.drawing import dark_theme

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
    + dark_theme.INVERTING_RULE
    + "}"
)
SCRIPT = files(__package__).joinpath("site.js").read_text("utf-8")
INDEX = Template(files(__package__).joinpath("site_index.html").read_text("utf-8"))


class PageTitle(NamedTuple):
    """A notebook's first heading, and the paragraph after it."""

    heading: str
    summary: str


class Download(NamedTuple):
    """A notebook's blank copy: its path in the site, its JSON, and the local modules that it needs."""

    address: str
    text: str
    modules: list[str]


def title_of(notebook: Any, path: Path) -> PageTitle:
    """Return a notebook's title, which is its file's name if it has no heading."""
    shown = [cell for cell in notebook.cells if not has_tag(cell, *HIDDEN_TAGS, "remove-input", ANSWER_TAG)]
    text = "\n\n".join(cell.source for cell in shown if cell.cell_type == "markdown")
    found = re.search(r"^# (.+)(?:\n\n([^#\n].*(?:\n.+)*))?", text, re.MULTILINE)
    return PageTitle(found[1], re.sub("[*`]", "", found[2] or "")) if found else PageTitle(path.stem, "")


def lesson_page(notebook: Any, path: Path, titles: dict[str, PageTitle], download: Download) -> str:
    """Return the page of a notebook that has run. `titles` has every page of the site, by name and in order."""
    uses_tags = any(has_tag(cell, ANSWER_TAG) for cell in notebook.cells)
    parts = []
    for part in fold_answers(list(_shown_cells(notebook)), uses_tags):
        parts.append(part)
        if not isinstance(part, str) and "exercises" in part.metadata:
            parts.append(exercise_box.as_html(part.metadata["exercises"], _instructions(path, download)))
    names = list(titles)
    position = names.index(path.stem)
    links = [_page_link("index", "All lessons"), _download_link(path, download, "Download this notebook")]
    if position > 0:
        links.insert(0, _page_link(names[position - 1], f"← {titles[names[position - 1]].heading}"))
    if position + 1 < len(names):
        links.append(_page_link(names[position + 1], f"{titles[names[position + 1]].heading} →"))
    blank = (
        f'<script type="text/plain" id="blank-notebook">{b64encode(download.text.encode()).decode()}</script>'
    )
    return _page(titles[path.stem].heading, _to_html(notebook, parts, path, names) + blank, "".join(links))


def index_page(titles: dict[str, PageTitle], first_notebook: Path) -> str:
    """Return the page that lists the others, and says what explainer is and how to start."""
    lessons = "".join(
        f"<h2>{_page_link(name, heading)}</h2><p>{html_text(summary)}</p>"
        for name, (heading, summary) in titles.items()
    )
    return _page(
        "Lessons", INDEX.substitute(lessons=lessons, first_notebook=_as_argument(first_notebook)), ""
    )


def _instructions(path: Path, download: Download) -> str:
    """Return HTML that tells the reader how to do an exercise."""
    instructions = (
        f"This page cannot run code. To do the exercise, {_download_link(path, download, 'download this notebook')} "
        f"and open it with <code>explainer lab {_as_argument(path)}</code>. "
        'The first page says <a href="index.html#install">how to install explainer</a>.'
    )
    if download.modules:
        needed = ", ".join(f"<code>{html_text(module)}</code>" for module in download.modules)
        instructions += f" The notebook needs local modules that this site does not include: {needed}."
        instructions += " Ask your instructor for them."
    return instructions


def _as_argument(path: Path) -> str:
    """Return, as HTML, a notebook's name as it is typed in a terminal."""
    return html_text(shlex.quote(path.name))


def _page_link(name: str, text: str) -> str:
    return f'<a href="{quote(name)}.html">{html_text(text)}</a>'


def _download_link(path: Path, download: Download, text: str) -> str:
    return f'<a class="notebook" download="{escape(path.name)}" href="{quote(download.address)}">{text}</a>'


def _to_html(notebook: Any, parts: list[Any], path: Path, names: list[str]) -> str:
    """Convert a mixture of cells and our own HTML. A link to one of the notebooks `names` leads to its page."""
    # nbconvert would escape our own HTML, so a placeholder takes its place until the end.
    our_html = (part for part in parts if isinstance(part, str))
    notebook.cells = [new_raw_cell(PLACEHOLDER) if isinstance(part, str) else part for part in parts]
    exporter = PageExporter(template_name="basic")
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


def _page(title: str, body: str, navigation: str) -> str:
    """Return a whole document, with the navigation links above and below its body."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{NO_NETWORK}"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{STYLE}</style>"
        f"<body><nav>{navigation}</nav><main>{body}</main><nav>{navigation}</nav>"
        f"<script>{SCRIPT}</script></body></html>"
    )
