"""The commands that open the notebooks, and publish them."""

import os
import subprocess
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from explainer.base.report import BackendError, InputError
from explainer.cli.console import command, note
from explainer.files.output import make_folder, whole_file

PACKAGE = Path(__file__).parent.parent
# A wheel has the notebooks inside the package, and a checkout has them beside it.
NOTEBOOKS = next((f for f in (PACKAGE / "notebooks", PACKAGE.parent / "notebooks") if f.is_dir()), PACKAGE)


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, publish, with_json=False)
    parser.add_argument(
        "notebooks", metavar="NOTEBOOK", nargs="*", type=Path, help="default: the four lessons"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder of the site")
    parser = command(commands, lab, with_json=False)
    parser.add_argument(
        "folder",
        metavar="DIR",
        nargs="?",
        type=Path,
        default="explainer-lessons",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--copy-only", action="store_true", help="copy the notebooks, and do not start JupyterLab"
    )
    parser.add_argument("--no-browser", action="store_true", help="print the address, and open no browser")
    parser.add_argument("--port", type=int)


def publish(options: Namespace) -> None:
    """Run notebooks, and write them as a site that needs no Python and no network."""
    import nbformat

    from explainer.cli import site

    paths = options.notebooks or sorted(NOTEBOOKS.glob("*.ipynb"))
    notebooks, names = [site.read(path) for path in paths], [path.stem for path in paths]
    taken = ["index", *map(str.lower, names)]
    if twice := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(f"two pages would be called {twice}.html; rename a notebook")
    make_folder(options.out)
    titles = {
        path.stem: site.title_of(notebook, path) for path, notebook in zip(paths, notebooks, strict=True)
    }
    written = {"index.html": site.index(titles)}
    for place, (path, notebook) in enumerate(zip(paths, notebooks, strict=True)):
        note(f"running {path.name}")
        links = [(f"← {titles[name][0]}", name) for name in names[:place][-1:]]
        links += [
            ("All lessons", "index"),
            *((f"{titles[name][0]} →", name) for name in names[place + 1 :][:1]),
        ]
        written[f"{path.stem}.html"] = site.page(
            titles[path.stem][0], site.body_of(notebook, path, names), links
        )
        if path.resolve() != (options.out / path.name).resolve():  # The author's own copy keeps its outputs.
            written[path.name] = nbformat.writes(notebook)
    for name, text in written.items():
        with whole_file(options.out / name) as partial:
            partial.write_text(text, "utf-8")
    print(options.out / "index.html")


def keep_still_pictures(model: dict[str, Any], **_: Any) -> None:
    """Save each explorer as its picture. A saved widget would show only an error once its kernel has gone."""
    for cell in model["content"]["cells"] if model.get("type") == "notebook" else ():
        for output in cell.get("outputs", ()):
            if "image/png" in output.get("data", {}):
                output["data"].pop("application/vnd.jupyter.widget-view+json", None)


def lab(options: Namespace) -> int:
    """Copy the notebooks to a folder without their outputs, keeping any that are there, and open JupyterLab."""
    import nbformat

    make_folder(options.folder)
    for notebook in sorted(NOTEBOOKS.glob("*.ipynb")):
        copy = options.folder / notebook.name
        if os.path.lexists(copy):
            note(f"kept {copy}")
            continue
        blank = nbformat.read(notebook, 4)
        for cell in blank.cells:
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
        with whole_file(copy) as partial:
            nbformat.write(blank, partial)
        note(f"copied {copy}")
    if options.copy_only:
        return 0
    if not find_spec("jupyterlab"):
        raise BackendError("JupyterLab is not installed: pip install jupyterlab")
    # Jupyter's token stays on. It refuses root unless told, and root is usual in a container.
    arguments = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={options.folder.resolve()}",
        f"--ContentsManager.pre_save_hook={__name__}.keep_still_pictures",
    ]
    arguments += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments += ["--no-browser"] * options.no_browser + [f"--port={options.port}"] * (
        options.port is not None
    )
    if os.name != "nt":  # On Windows, exec would hand the terminal back to the shell.
        os.execv(sys.executable, arguments)
    return subprocess.call(arguments)
