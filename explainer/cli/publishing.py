"""Publish notebooks as a static site, without showing a solution and without replacing anybody's work."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from typing import Any

from explainer.base.report import InputError
from explainer.cli import blank_copy, notebook_run, site
from explainer.cli.console import note
from explainer.files.output import make_folder, refuse_overwriting, whole_file

# This file has a checksum and a name for every version of every file that was published in its folder.
MANIFEST = ".explainer-published"


def publish_site(paths: list[Path], folder: Path) -> None:
    """Write a page and a download for each notebook, and an index. The paths are checked before any cell runs."""
    originals = {path: blank_copy.read_without_outputs(path) for path in paths}
    page_names = ["index", *(path.stem.lower() for path in paths)]
    if repeated := [name for name in page_names if page_names.count(name) > 1]:
        raise InputError(f"two pages would be called {repeated[0]}.html; rename a notebook")
    blanks = {path: blank_copy.without_solutions(originals[path], path) for path in paths}
    with_solutions = [path for path in paths if _sources(blanks[path]) != _sources(originals[path])]
    for path in with_solutions:
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} has solutions and is inside the site's folder; choose another folder")
    downloads = {path: _download_name(path, folder) for path in paths}
    outputs = [*(f"{path.stem}.html" for path in paths), *downloads.values(), "index.html"]
    refuse_overwriting([folder / name for name in outputs], paths)
    _refuse_replacing_changed_files(folder, outputs)
    make_folder(folder)

    titles = {path.stem: site.title_of(blanks[path], path) for path in paths}
    files = {}
    for path, blank in blanks.items():
        note(f"running {path.name}")
        # The page comes from a run without the solutions, so no output can quote one or give its answer.
        notebook, modules = notebook_run.run(blank, path, lacks_solutions=path in with_solutions)
        if path in with_solutions:
            # This run finds real errors. It comes last, so that any files that the cells write are complete.
            note(f"running {path.name} with its solutions, which are not published")
            notebook_run.run(originals[path], path)
        if modules:
            note(f"{path.name} needs local modules that are not published: {', '.join(modules)}")
        download = site.Download(downloads[path], blank_copy.download_text(blank), modules)
        files[f"{path.stem}.html"] = site.lesson_page(notebook, path, titles, download)
        files[download.address] = download.text
    # The index comes last, so that it never lists a page that is missing.
    files["index.html"] = site.index_page(titles, paths[0])
    _write_files(folder, {name: text.encode() for name, text in files.items()})


def _sources(notebook: Any) -> list[str]:
    return [cell.source for cell in notebook.cells]


def _download_name(path: Path, folder: Path) -> str:
    """Return where in the site a notebook's blank copy goes, which is never over the author's own notebook."""
    is_in_site = (folder / path.name).exists() and path.samefile(folder / path.name)
    return f"blank/{path.name}" if is_in_site else path.name


def _refuse_replacing_changed_files(folder: Path, names: Iterable[str]) -> None:
    """Raise InputError if one of these files exists, and is not exactly as an earlier `publish` left it."""
    manifest = _read_manifest(folder)
    changed = []
    for name in names:
        path = folder / name
        is_plain_file = path.is_file() and not path.is_symlink()
        if os.path.lexists(path) and not (is_plain_file and _entry(name, path.read_bytes()) in manifest):
            changed.append(name)
    if changed:
        raise InputError(
            f"publishing would replace files in {folder} that were changed, or that it has no record of writing: "
            f"{', '.join(changed)}. Nothing was written. Move or delete them, or choose another folder"
        )


def _write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write every file under a temporary name, and then move them into place in the order given."""
    _refuse_replacing_changed_files(folder, files)
    # The manifest moves first and keeps its old entries, so a publish that is interrupted can be run again.
    manifest = _read_manifest(folder) | {_entry(name, content) for name, content in files.items()}
    with ExitStack() as moves:
        for name, content in reversed({MANIFEST: b"\n".join(sorted(manifest)), **files}.items()):
            make_folder((folder / name).parent)
            moves.enter_context(whole_file(folder / name)).write_bytes(content)


def _read_manifest(folder: Path) -> set[bytes]:
    return set((folder / MANIFEST).read_bytes().splitlines()) if (folder / MANIFEST).exists() else set()


def _entry(name: str, content: bytes) -> bytes:
    return os.fsencode(f"{sha256(content).hexdigest()}  {name}")
