"""Find submissions, and read their code."""

import json
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from explainer.base.report import InputError

SUFFIXES = (".ipynb", ".py")
# A notebook with many pictures may have tens of megabytes. Reading takes several times a file's size in memory.
MAX_BYTES = 200 << 20


class Cell(NamedTuple):
    """Some code, and what to call it in a note. A Python file is one cell."""

    name: str
    code: str


def find_submissions(paths: Iterable[Path]) -> list[Path]:
    """Return each file once. A folder stands for the notebooks and Python files anywhere in it, except hidden ones."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = list(_files_in(path)) if path.is_dir() else [path]
        if not files:
            raise InputError(f"the folder {path} has no notebook and no Python file")
        for file in files:
            found.setdefault(file.absolute(), file)
    return list(found.values())


def _files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and not is_hidden:
            yield path


def read_cells(path: Path) -> list[Cell]:
    """Return a submission's code, or raise InputError with a note for the instructor."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError("it is neither a notebook (.ipynb) nor a Python file (.py)")
    try:
        if not path.is_file():
            raise InputError("there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20} MB")
        return _read_script(path) if path.suffix.lower() == ".py" else _read_notebook(path)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None


def _read_script(path: Path) -> list[Cell]:
    try:
        with tokenize.open(path) as file:
            return [Cell("the file", file.read())]
    except (SyntaxError, UnicodeError):
        raise InputError("it is not saved as UTF-8, so Python cannot read it") from None


def _read_notebook(path: Path) -> list[Cell]:
    try:
        notebook = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InputError("it is not valid JSON, so it is not a notebook") from None
    try:
        cells = enumerate(notebook["cells"], start=1)
        return [
            Cell(f"cell {number}", "".join(cell["source"]))
            for number, cell in cells
            if cell["cell_type"] == "code"
        ]
    except (KeyError, TypeError):
        raise InputError("it is JSON, but not a Jupyter notebook") from None
