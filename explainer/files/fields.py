"""A plan's fields in a .npz or .json file, one entry a field."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from explainer.files.output import whole_file
from explainer.files.text import read_text, reading
from explainer.report import InputError


def read_fields(path: Path) -> dict[str, Any]:
    """Return the fields in a file, by name."""
    if _is_json(path):
        try:
            fields = json.loads(read_text(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        if not isinstance(fields, dict):
            raise InputError(f"{path} must hold one JSON object, of field names and their values")
        return fields
    try:
        with reading(path), path.open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (ValueError, zipfile.BadZipFile) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path} is not a .npz of numbers: {error}") from None


def write_fields(path: Path, fields: dict[str, Any]) -> None:
    """Save fields in the form that `read_fields` takes."""
    is_json = _is_json(path)
    with whole_file(path) as partial, partial.open("wb") as file:
        if is_json:
            file.write(json.dumps({name: value.tolist() for name, value in fields.items()}).encode())
        else:
            np.savez(file, **fields)


def _is_json(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".npz"):
        raise InputError(f"{path}: a file of fields must end in .npz or .json")
    return path.suffix.lower() == ".json"
