"""The files that `explainer run` writes: a report as JSON or as one HTML page, and a patch with the fixes."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from explainer.base.report import InputError
from explainer.base.tables import counted, html_text
from explainer.cli.console import note
from explainer.files.output import refuse_overwriting, whole_file
from explainer.simulator import Lines, Summary
from explainer.simulator.json_report import as_json
from explainer.simulator.patches import make_patch

FRAMES_PER_EXPLORER = 200
STYLE = "<style>td, th { padding: 4px 8px; vertical-align: top } section { margin: 24px 0; overflow-x: auto }</style>"


def report_path(name: str, command: Sequence[str]) -> Path:
    """Return where a report goes. It is checked before the program runs, which may change the folder."""
    if Path(name).suffix.lower() not in (".json", ".html"):
        raise InputError(f"--report takes a file whose name ends in .json or .html, not {name}")
    return _output_path(name, command)


def patch_path(name: str, command: Sequence[str], report: Path | None) -> Path:
    """Return where a patch goes."""
    if Path(name).suffix.lower() in (".py", ".ipynb"):
        raise InputError(f"--diff writes a patch, so give it a name such as fixes.diff, and not {name}")
    if report and Path(name).resolve() == report.resolve():
        raise InputError(f"--diff and --report cannot both write {name}")
    return _output_path(name, command)


def _output_path(name: str, command: Sequence[str]) -> Path:
    path = Path(name).absolute()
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


def write_patch(path: Path, summary: Summary, folder: Path) -> None:
    """Write every suggested fix as one patch for a folder. With no fix, the file is empty."""
    patch = make_patch((finding.fix for finding in summary.findings if finding.fix), folder)
    with whole_file(path) as partial:
        partial.write_bytes(patch.content)
    for reason in patch.left_out:
        note(reason)
    if patch.fix_count:
        command = shlex.join(["git", "apply", os.path.relpath(path, folder)])
        note(f"{path.name} has {counted(patch.fix_count, 'fix', 'fixes')}. Read it, and then run: {command}")
    elif patch.left_out:
        note(f"So {path.name} is empty.")
    else:
        note(f"{path.name} is empty, because there is no fix to suggest.")


def _as_html(title: str, summary: Summary, kernels: Sequence[Lines], status: int) -> str:
    from explainer.pictures.explorers.kernels import explore_kernel
    from explainer.pictures.explorers.page import whole_page

    parts = [f"<h1>{html_text(title)}</h1>The exit status was {status}.", summary.report()._repr_html_()]
    for launch in summary.failed:
        explorer = explore_kernel(launch)
        shown = html_text(str(explorer.error)) if explorer.error else explorer.as_html(FRAMES_PER_EXPLORER)
        parts.append(f"<h2>{html_text(launch.title)}</h2>{shown}")
    parts.append(f"<h2>Advice on speed</h2>{summary.advice._repr_html_()}")
    parts += [lines._repr_html_() for lines in kernels]
    return whole_page(title, STYLE + "".join(f"<section>{part}</section>" for part in parts))
