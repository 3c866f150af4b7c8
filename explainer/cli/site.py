"""Turn notebooks that have run into pages that need no Python and no network."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

import nbformat
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import InvalidNotebook
from pygments.formatters import HtmlFormatter

from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.cli.blank_copy import has_tag

LEFT_OUT, PLACE = ("notebook-only", "remove-cell"), uuid4().hex
CHECK = re.compile(r"^assert .*[^(\\\n]\n", re.MULTILINE)
# Where the text after a Predict stops being its answer.
NEW_TOPIC = re.compile(r"^(?=#+ |\*\*Predict)", re.MULTILINE)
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


def title_of(notebook: Any, path: Path) -> tuple[str, str]:
    """Return its first heading, and the paragraph after that."""
    shown = [cell for cell in notebook.cells if not has_tag(cell, *LEFT_OUT, "remove-input")]
    text = "\n\n".join(cell.source for cell in shown if cell.cell_type == "markdown")
    found = re.search(r"^# (.+)(?:\n\n([^#\n].*))?", text, re.MULTILINE)
    return (found[1], re.sub("[*`]", "", found[2] or "")) if found else (path.stem, "")


def body_of(notebook: Any, path: Path, names: Sequence[str], download: str, modules: Sequence[str]) -> str:
    """Return the HTML of a notebook that has run. `names` are all that are being published.

    `download` is the address of its blank copy, and `modules` are the local modules that the copy needs.
    """
    how = f'To do it, <a download href="{quote(download)}">download this notebook</a> and open it with '
    how += "<code>explainer lab</code>."
    if modules:
        needed = ", ".join(f"<code>{html_text(module)}</code>" for module in modules)
        how += f" It needs local modules that this site does not include: {needed}. Ask your instructor."
    # nbconvert would escape our own markup, so it goes in afterwards.
    parts = list(_for_a_reader(_shown_cells(notebook), how))
    ours = iter([part for part in parts if isinstance(part, str)])
    notebook.cells = [nbformat.v4.new_raw_cell(PLACE) if isinstance(part, str) else part for part in parts]
    exporter = HTMLExporter(
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True, exclude_anchor_links=True,
        embed_images=True,
    )  # fmt: skip
    exporter.log.setLevel("ERROR")  # It warns of each picture with no description.
    try:
        html, _ = exporter.from_notebook_node(notebook, {"metadata": {"path": str(path.parent)}})
    except InvalidNotebook as error:
        raise InputError(f"{path}: {error}") from None
    link = re.compile(r'(?<=<a href=")(?:\./)?([^"/]+)\.ipynb(?=["#])')
    html = link.sub(lambda found: f"{found[1]}.html" if unquote(found[1]) in names else found[0], html)
    return re.sub(PLACE, lambda _: next(ours), html)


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
        if not has_tag(cell, *LEFT_OUT) and (cell.source.strip() or cell.get("outputs")):
            yield cell


def _for_a_reader(cells: Iterator[Any], how: str) -> Iterator[Any]:
    """Fold away what follows a Predict, up to the end of the text after its code. Say how to do each exercise."""
    state = "open"
    for cell in chain.from_iterable(map(_by_topic, cells)):
        is_code, is_text = cell.cell_type == "code", cell.cell_type == "markdown"
        tasks = cell.metadata.get("tasks")
        if tasks or (is_text and NEW_TOPIC.match(cell.source)):
            yield from ["</details>"] if state == "folded" else ()
            state = "asked" if cell.source.startswith("**Predict") else "open"
        elif state == "asked":
            if is_code:  # The question is about the code, so only its checks and its output wait.
                yield nbformat.v4.new_code_cell(CHECK.sub("", cell.source))
                cell.metadata["transient"] = {"remove_source": True}
            yield '<details class="answer"><summary>Show the answer</summary>'
            state = "folded"
        yield cell
        if tasks:
            cell.outputs = [each for each in cell.outputs if "not done yet" not in str(each.get("data"))]
            yield f"<aside><b>Exercise.</b> {html_text(' '.join(tasks))} {how}</aside>"
        elif state == "folded" and is_text:
            yield "</details>"
            state = "open"
    yield from ["</details>"] if state == "folded" else ()


def _by_topic(cell: Any) -> list[Any]:
    if cell.cell_type != "markdown" or "```" in cell.source or cell.get("attachments"):
        return [cell]
    return [nbformat.v4.new_markdown_cell(part) for part in NEW_TOPIC.split(cell.source) if part.strip()]


def page(title: str, body: str, links: Sequence[tuple[str, str]] = ()) -> str:
    """Return a document, with links by their text and their page's name above and below it."""
    anchors = "".join(f'<a href="{quote(name)}.html">{html_text(text)}</a>' for text, name in links)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{NO_NETWORK}"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{STYLE}</style>"
        f"<body><nav>{anchors}</nav><main>{body}</main><nav>{anchors}</nav></body></html>"
    )


def index(titles: dict[str, tuple[str, str]]) -> str:
    """Return the page that lists the others, given each one's title and first paragraph by its name."""
    entries = (
        f'<h2><a href="{quote(name)}.html">{html_text(title)}</a></h2><p>{html_text(opening)}</p>'
        for name, (title, opening) in titles.items()
    )
    return page("Lessons", f"<h1>Lessons</h1>{''.join(entries)}")
