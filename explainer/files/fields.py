"""Save and load a plan, as a .npz or .json file with one entry for each field."""

import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from explainer.base.report import InputError
from explainer.files.output import whole_file
from explainer.files.text import read_text, reading


def read_fields(path: Path) -> dict[str, Any]:
    """Return the fields in a file, by name."""
    if is_json(path):
        try:
            fields = json.loads(read_text(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        if not isinstance(fields, dict):
            raise InputError(f"{path} must hold one JSON object, of field names and their values")
        return fields
    with reading(path), path.open("rb") as file:
        try:
            return _read_npz(file)
        except MemoryError:
            raise
        except Exception as error:  # A damaged zip header can raise nearly any exception.
            raise InputError(f"{path} is damaged, or is not a .npz of numbers: {error}") from None


def _read_npz(file: BinaryIO) -> dict[str, Any]:
    archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
    # NumPy reads only as far as an array's header says, and so would miss a checksum that has failed.
    if damaged := archive.zip.testzip():
        raise ValueError(f"{damaged} fails its checksum")
    # A damaged length in the zip's directory makes the later entries look like one entry's comment.
    if any(b"PK\x01\x02" in entry.comment for entry in archive.zip.infolist()):
        raise ValueError("its list of fields is broken")
    return dict(archive)


def write_fields(path: Path, fields: dict[str, Any]) -> None:
    """Save fields in the form that `read_fields` takes."""
    with whole_file(path) as partial, partial.open("wb") as file:
        if is_json(path):
            file.write(json.dumps({name: value.tolist() for name, value in fields.items()}).encode())
        else:
            np.savez(file, **fields)


def is_json(path: Path) -> bool:
    """Return whether a file of fields is .json and not .npz. Any other name is an InputError."""
    if path.suffix.lower() not in (".json", ".npz"):
        raise InputError(f"{path}: a file of fields must end in .npz or .json")
    return path.suffix.lower() == ".json"
