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
from explainer.files.output import make_folder, refuse_overwriting, whole_file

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

    from explainer.cli import blank_copy, notebook_run, publishing, site

    paths = options.notebooks or sorted(NOTEBOOKS.glob("*.ipynb"))
    originals, names = {path: blank_copy.read(path) for path in paths}, [path.stem for path in paths]
    taken = ["index", *map(str.lower, names)]
    if twice := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(f"two pages would be called {twice}.html; rename a notebook")
    blanks = {path: blank_copy.without_solutions(originals[path], path) for path in paths}
    with_solutions = [path for path in paths if _sources(blanks[path]) != _sources(originals[path])]
    for path in with_solutions:
        if path.resolve().is_relative_to(options.out.resolve()):
            raise InputError(f"{path} has solutions and is inside the site's folder; choose another folder")
    downloads = {path: _download_name(path, options.out) for path in paths}
    outputs = [*(f"{name}.html" for name in names), *downloads.values(), "index.html"]
    refuse_overwriting([options.out / name for name in outputs], paths)
    publishing.refuse_foreign_files(options.out, outputs)
    make_folder(options.out)
    titles = {path.stem: site.title_of(blanks[path], path) for path in paths}
    files = {}
    for place, (path, blank) in enumerate(blanks.items()):
        note(f"running {path.name}")
        # The page comes from a run without the solutions, so no output can quote one or give its answer.
        notebook, modules = notebook_run.run(blank, path, allow_errors=path in with_solutions)
        if path in with_solutions:
            # This run finds real errors. It comes last, so that any files that the cells write are complete.
            note(f"running {path.name} with its solutions, which are not published")
            notebook_run.run(originals[path], path)
        if modules:
            note(f"{path.name} needs local modules that are not published: {', '.join(modules)}")
        body = site.body_of(notebook, path, names, downloads[path], modules)
        links = [(f"← {titles[name][0]}", name) for name in names[:place][-1:]]
        links += [("All lessons", "index")]
        links += [(f"{titles[name][0]} →", name) for name in names[place + 1 :][:1]]
        files[f"{path.stem}.html"] = site.page(titles[path.stem][0], body, links).encode()
        files[downloads[path]] = nbformat.writes(blank_copy.download_of(blank)).encode()
    files["index.html"] = site.index(
        titles
    ).encode()  # Last, so that it never lists pages that are not there.
    publishing.write_site(options.out, files)
    print(options.out / "index.html")


def _sources(notebook: Any) -> list[str]:
    return [cell.source for cell in notebook.cells]


def _download_name(path: Path, site: Path) -> str:
    """Return where in the site a notebook's blank copy goes, which is never over the author's own notebook."""
    is_in_site = (site / path.name).exists() and path.samefile(site / path.name)
    return f"blank/{path.name}" if is_in_site else path.name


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
