"""Read a notebook, and make the copy that readers may see: no outputs, no solutions and no saved state."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any

import nbformat

from explainer.base.report import InputError

# As in nbgrader, a marker counts anywhere in a line. On a line of its own, it may also be in lower case.
MARKER = "(?:BEGIN|END) (?:SOLUTION|HIDDEN TESTS|MARK SCHEME)"
MARKER_LINE = re.compile(rf"{MARKER}|^\W*(?i:{MARKER})\W*$")
CODE_STUB, TEXT_STUB = ["# YOUR CODE HERE", "raise NotImplementedError()"], ["YOUR ANSWER HERE"]
CELL_METADATA = ("tags", "format", "raw_mimetype")
NOTEBOOK_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def read_without_outputs(path: Path) -> Any:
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


def has_tag(cell: Any, *tags: str) -> bool:
    """Return whether a cell has one of the tags. Jupyter Book writes `remove-cell`, and nbconvert `remove_cell`."""
    return any(tag.replace("_", "-") in tags for tag in cell.metadata.get("tags", ()))


def describe_cell(cell: Any, index: int, path: Path) -> str:
    """Return the words that identify a cell in a message."""
    first_line = cell.source.partition("\n")[0]
    return f"{path}: cell {index + 1}, which starts `{first_line}`"


def without_solutions(original: Any, path: Path) -> Any:
    """Return a copy without what nbgrader hides from students, and with only the metadata that it needs."""
    notebook = deepcopy(original)
    notebook.metadata = nbformat.from_dict(NOTEBOOK_METADATA)
    for index, cell in enumerate(notebook.cells):
        cell.source = _public_source(cell, describe_cell(cell, index, path))
        cell.metadata = {key: value for key, value in cell.metadata.items() if key in CELL_METADATA}
        for name in list(cell.get("attachments", ())):
            if not re.search(rf"attachment:{re.escape(name)}(?![\w.-])", cell.source):
                del cell.attachments[name]
    return notebook


def download_text(notebook: Any) -> str:
    """Return the notebook as JSON, without the cells that are tagged to be removed."""
    cells = [cell for cell in notebook.cells if not has_tag(cell, "remove-cell", "remove-input")]
    return str(nbformat.writes(nbformat.from_dict(notebook | {"cells": cells})))


def _public_source(cell: Any, name: str) -> str:
    """Return a cell's source with a stub for each solution, and without hidden tests and mark schemes."""
    stub = CODE_STUB if cell.cell_type == "code" else TEXT_STUB
    lines: list[str] = []
    open_regions: list[str] = []
    is_all_solution = cell.metadata.get("nbgrader", {}).get("solution", False)
    for line in cell.source.split("\n"):
        if not (marker := MARKER_LINE.search(line)):
            if not open_regions:
                lines.append(line)
            continue
        edge, region = re.findall(MARKER, marker[0].upper())[0].split(" ", 1)
        if edge == "BEGIN":
            if region == "SOLUTION" and not open_regions:
                is_all_solution = False
                indent = line.removesuffix(line.lstrip())
                lines += [indent + stub_line for stub_line in stub]
            open_regions.append(region)
        elif not open_regions or open_regions.pop() != region:
            raise InputError(f"{name}, has END {region} with no matching BEGIN {region}")
    if open_regions:
        raise InputError(f"{name}, has BEGIN {open_regions[-1]} with no END {open_regions[-1]}")
    return "\n".join(stub if is_all_solution else lines)
