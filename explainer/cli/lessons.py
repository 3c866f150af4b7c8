"""The commands `lab`, which opens the lessons in JupyterLab, and `publish`, which makes a static site."""

import os
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from explainer.base.report import BackendError
from explainer.cli.console import command, note
from explainer.files.output import make_folder, whole_file

PACKAGE = Path(__file__).parent.parent
# A wheel has the notebooks inside the package, and a checkout has them beside it.
LESSONS = sorted(PACKAGE.glob("notebooks/*.ipynb")) or sorted(PACKAGE.parent.glob("notebooks/*.ipynb"))
LAB_FOLDER = "explainer-lessons"


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    add = command(commands, publish, with_json=False).add_argument
    add("notebooks", metavar="NOTEBOOK", nargs="*", type=Path, help="default: the four lessons")
    add("--out", metavar="DIR", type=Path, required=True, help="the folder of the site")

    add = command(commands, lab, with_json=False).add_argument
    add("folder", metavar="DIR", nargs="?", type=Path, default=LAB_FOLDER, help=f"default: {LAB_FOLDER}")
    add("--copy-only", action="store_true", help="copy the notebooks, and do not start JupyterLab")
    add("--no-browser", action="store_true", help="print the address, and open no browser")
    add("--port", type=int)


def publish(options: Namespace) -> None:
    """Run notebooks, and write them as a site that needs no Python and no network."""
    from explainer.cli.publishing import publish_site

    publish_site(options.notebooks or LESSONS, options.out)
    print(options.out / "index.html")


def lab(options: Namespace) -> int:
    """Copy the notebooks to a folder without their outputs, keeping any that are there, and open JupyterLab."""
    import nbformat

    from explainer.cli.blank_copy import read_without_outputs

    make_folder(options.folder)
    for lesson in LESSONS:
        copy = options.folder / lesson.name
        if os.path.lexists(copy):
            note(f"kept {copy}")
            continue
        with whole_file(copy) as partial:
            nbformat.write(read_without_outputs(lesson), partial)
        note(f"copied {copy}")
    if options.copy_only:
        return 0
    if not find_spec("jupyterlab"):
        raise BackendError("JupyterLab is not installed: pip install jupyterlab")
    arguments = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]  # Jupyter's token stays on.
    arguments.append(f"--ServerApp.root_dir={options.folder.resolve()}")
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
