"""Run notebooks, and turn them into pages that need no Python and no network."""

import os
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from html import escape
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from uuid import uuid4

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter

from explainer import exercises
from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.pictures.explorers.page import PUBLISHING

LEFT_OUT, PLACE = "notebook-only", uuid4().hex
EXERCISE = re.compile(r"""^exercises\.check\(\s*["'](\w+)""", re.MULTILINE)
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


def read(path: Path) -> Any:
    """Return a notebook without its outputs."""
    try:
        notebook = nbformat.reads(path.read_text("utf-8-sig"), 4)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a Jupyter notebook") from None
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def title_of(notebook: Any, path: Path) -> tuple[str, str]:
    """Return its first heading, and the paragraph after that."""
    text = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    found = re.search(r"^# (.+)(?:\n\n([^#\n].*))?", text, re.MULTILINE)
    return (found[1], re.sub("[*`]", "", found[2] or "")) if found else (path.stem, "")


def body_of(blank: Any, path: Path, names: Sequence[str]) -> str:
    """Return the HTML of a notebook, once it has run in its own folder. `names` are all that are being published."""
    notebook = deepcopy(blank)
    client = NotebookClient(
        notebook, kernel_name="python3", store_widget_state=False, coalesce_streams=True, record_timing=False,
        resources={"metadata": {"path": path.parent}}, extra_arguments=["--IPKernelApp.log_level=ERROR"],
    )  # fmt: skip
    try:
        client.execute(env=os.environ | {PUBLISHING: "1"})
    except CellExecutionError as error:
        failed = (
            cell
            for cell in reversed(notebook.cells)
            if any("ename" in each for each in cell.get("outputs", ()))
        )
        start = next(failed).source.partition("\n")[0]
        raise InputError(
            f"{path}: the cell that starts `{start}` raised {error.ename}: {error.evalue}"
        ) from None
    except DeadKernelError:
        raise InputError(f"{path}: Python died while it ran") from None
    kept = [cell for cell in notebook.cells if LEFT_OUT not in cell.metadata.get("tags", ())]
    parts = list(
        _for_a_reader(kept, path)
    )  # nbconvert would escape our own markup, so it goes in afterwards.
    ours = iter([part for part in parts if isinstance(part, str)])
    notebook.cells = [nbformat.v4.new_raw_cell(PLACE) if isinstance(part, str) else part for part in parts]
    exporter = HTMLExporter(
        template_name="basic", exclude_input_prompt=True, exclude_output_prompt=True, exclude_anchor_links=True,
        embed_images=True,
    )  # fmt: skip
    exporter.log.setLevel("ERROR")  # It warns of each picture with no description.
    html, _ = exporter.from_notebook_node(notebook, {"metadata": {"path": str(path.parent)}})
    link = re.compile(r'(?<=<a href=")(?:\./)?([^"/]+)\.ipynb(?=["#])')
    html = link.sub(lambda found: f"{found[1]}.html" if unquote(found[1]) in names else found[0], html)
    return re.sub(PLACE, lambda _: next(ours), html)


def _for_a_reader(cells: list[Any], path: Path) -> Iterator[Any]:
    """Fold away what follows a Predict, up to the end of the text after its code. Say how to do each exercise."""
    state = "open"
    for cell in chain.from_iterable(map(_by_topic, cells)):
        is_code, is_text = cell.cell_type == "code", cell.cell_type == "markdown"
        exercise = EXERCISE.search(cell.source) if is_code else None
        if exercise or (is_text and NEW_TOPIC.match(cell.source)):
            yield from ["</details>"] if state == "folded" else ()
            state = "asked" if cell.source.startswith("**Predict") else "open"
        elif state == "asked":
            if is_code:  # The question is about the code, so only its checks and its output wait.
                yield nbformat.v4.new_code_cell(CHECK.sub("", cell.source))
                cell.metadata["transient"] = {"remove_source": True}
            yield '<details class="answer"><summary>Show the answer</summary>'
            state = "folded"
        yield cell
        if exercise:
            cell.outputs = [each for each in cell.outputs if "not done yet" not in str(each.get("data"))]
            task = html_text(exercises.get(exercise[1]).task) if exercise[1] in exercises.names() else ""
            how = (
                f'To do it, <a download href="{quote(path.name)}">download this notebook</a> and open it with'
            )
            yield f"<aside><b>Exercise.</b> {task} {how} <code>explainer lab</code>.</aside>"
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
