"""The file that `explainer run --report` writes: JSON for a script, or one HTML page for a person."""

from collections.abc import Sequence
from pathlib import Path

from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.files.output import refuse_overwriting, whole_file
from explainer.simulator import Lines, Summary
from explainer.simulator.json_report import as_json

FRAMES_PER_EXPLORER = 200
STYLE = "<style>td, th { padding: 4px 8px; vertical-align: top } section { margin: 24px 0; overflow-x: auto }</style>"


def report_path(name: str, command: Sequence[str]) -> Path:
    """Return where a report goes. It is checked before the program runs, which may change the folder."""
    path = Path(name).absolute()
    if path.suffix.lower() not in (".json", ".html"):
        raise InputError(f"--report takes a file whose name ends in .json or .html, not {name}")
    if not path.parent.is_dir():
        raise InputError(f"{name} cannot be written: there is no folder {path.parent}")
    # An argument may name a file alone, as in --data=FILE, or as in -dFILE.
    values = [word.partition("=")[2] for word in command] + [word[2:] for word in command if word[:1] == "-"]
    refuse_overwriting([path], [*command, *values])
    return path


def write_report(path: Path, title: str, summary: Summary, kernels: Sequence[Lines], status: int) -> None:
    """Write the findings, and the cost of each kernel by line."""
    if path.suffix.lower() == ".json":
        text = as_json(summary, kernels, status)
    else:
        text = _as_html(title, summary, kernels, status)
    with whole_file(path) as partial:
        partial.write_text(text, "utf-8", "replace")


def _as_html(title: str, summary: Summary, kernels: Sequence[Lines], status: int) -> str:
    from explainer.pictures.explorers.kernels import explore_kernel
    from explainer.pictures.explorers.page import whole_page

    parts = [f"<h1>{html_text(title)}</h1>The exit status was {status}.", summary.report()._repr_html_()]
    for launch in summary.failed:
        explorer = explore_kernel(launch)
        shown = html_text(str(explorer.error)) if explorer.error else explorer.as_html(FRAMES_PER_EXPLORER)
        parts.append(f"<h2>{html_text(launch.title)}</h2>{shown}")
    parts += [lines._repr_html_() for lines in kernels]
    return whole_page(title, STYLE + "".join(f"<section>{part}</section>" for part in parts))
