"""The commands `lab`, which opens notebooks in JupyterLab, and `publish`, which makes a static site."""

import os
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from explainer.base.report import BackendError, InputError
from explainer.cli.console import command, note
from explainer.files.output import make_folder, whole_file

PACKAGE = Path(__file__).parent.parent
# A wheel has the notebooks inside the package, and a checkout has them beside it.
LESSONS = sorted(PACKAGE.glob("notebooks/*.ipynb")) or sorted(PACKAGE.parent.glob("notebooks/*.ipynb"))
LAB_FOLDER = "explainer-lessons"


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    add = command(commands, publish, with_json=False).add_argument
    notebooks = "the notebooks to publish, in reading order (default: the four built-in lessons)"
    add("notebooks", metavar="NOTEBOOK", nargs="*", type=Path, help=notebooks)
    add("--out", metavar="DIR", type=Path, required=True, help="the folder to write the pages in")

    add = command(commands, lab, with_json=False).add_argument
    path = f"a folder to copy the lessons into, or a .ipynb file to open (default: {LAB_FOLDER})"
    add("path", metavar="DIR|NOTEBOOK", nargs="?", type=Path, default=LAB_FOLDER, help=path)
    add("--copy-only", action="store_true", help="copy the lessons, but do not start JupyterLab")
    add("--no-browser", action="store_true", help="print JupyterLab's address, but do not open a browser")
    add(
        "--port", type=int, help="the port that JupyterLab listens on (default: the first free one from 8888)"
    )


def publish(options: Namespace) -> None:
    """Turn notebooks into web pages that need no Python.

    Runs each notebook, and writes a page for it, a blank copy for readers to
    download, and index.html. Cells tagged "answer" are folded away until the
    reader asks for them. A file that someone else wrote is never replaced.

    examples:
      explainer publish --out site
      explainer publish week1.ipynb week2.ipynb --out site
    """
    from explainer.cli.publishing import publish_site

    publish_site(options.notebooks or LESSONS, options.out)
    print(options.out / "index.html")


def lab(options: Namespace) -> int:
    """Open the lessons, or one notebook, in JupyterLab.

    Given a folder, it first copies the four lessons there. It keeps any that
    are there already, so your work is safe. Given a notebook, it opens that
    notebook and copies nothing. Press Ctrl+C to stop JupyterLab.

    examples:
      explainer lab
      explainer lab my-lessons
      explainer lab homework.ipynb
    """
    from explainer.cli.blank_copy import read_without_outputs

    path = options.path
    if path.is_dir() or not (path.is_file() or path.suffix.lower() == ".ipynb"):
        _copy_lessons(path)
        return 0 if options.copy_only else _start_jupyterlab(path, "/lab", options)
    if options.copy_only:
        raise InputError(f"--copy-only copies the lessons into a folder, so give it a folder and not {path}")
    if not path.exists():
        raise InputError(
            f"{path}: no such file. Go to the folder that has the notebook, or give its full path"
        )
    read_without_outputs(path)  # It raises InputError for a file that is not a notebook.
    if path.suffix.lower() != ".ipynb":
        raise InputError(f"JupyterLab would open {path} as text. Rename it so that it ends in .ipynb")
    return _start_jupyterlab(path.parent, f"/lab/tree/{quote(path.name)}", options)


def _copy_lessons(folder: Path) -> None:
    """Copy the lessons without their outputs, and keep any that the folder has already."""
    import nbformat

    from explainer.cli.blank_copy import read_without_outputs

    make_folder(folder)
    for lesson in LESSONS:
        copy = folder / lesson.name
        if os.path.lexists(copy):
            note(f"kept {copy}")
            continue
        with whole_file(copy) as partial:
            nbformat.write(read_without_outputs(lesson), partial)
        note(f"copied {copy}")


def _start_jupyterlab(folder: Path, first_page: str, options: Namespace) -> int:
    if not find_spec("jupyterlab"):
        raise BackendError("JupyterLab is not installed: pip install jupyterlab")
    arguments = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]  # Jupyter's token stays on.
    arguments.append(f"--ServerApp.root_dir={folder.resolve()}")
    arguments.append(f"--LabApp.default_url={first_page}")
    arguments.append(f"--ContentsManager.pre_save_hook={__name__}.keep_still_pictures")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Root is usual in a container.
        arguments.append("--allow-root")
    if options.no_browser:
        arguments.append("--no-browser")
    if options.port is not None:
        arguments.append(f"--port={options.port}")
    if os.name != "nt":  # On Windows, exec would hand the terminal back to the shell.
        os.execv(sys.executable, arguments)
    return subprocess.call(arguments)


def keep_still_pictures(model: dict[str, Any], **_: Any) -> None:
    """Save each explorer as its picture. A saved widget would show only an error once its kernel has stopped."""
    if model.get("type") != "notebook":
        return
    for cell in model["content"]["cells"]:
        for output in cell.get("outputs", ()):
            if "image/png" in output.get("data", {}):
                output["data"].pop("application/vnd.jupyter.widget-view+json", None)
