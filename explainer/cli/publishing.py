"""Write a site's files, and replace only those that an earlier publish wrote and nobody has changed since."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from explainer.base.report import InputError
from explainer.files.output import make_folder, whole_file

RECORD = ".explainer-published"
"""The file with a line for each version of a file that was published in its folder: a checksum and a name."""


def refuse_foreign_files(folder: Path, names: Iterable[str]) -> None:
    """Raise InputError if writing these files would replace one that is not as a publish left it."""
    record = _recorded(folder)
    foreign = []
    for name in names:
        path = folder / name
        is_ours = path.is_file() and not path.is_symlink() and _line(name, path.read_bytes()) in record
        if os.path.lexists(path) and not is_ours:
            foreign.append(name)
    if foreign:
        raise InputError(
            f"publishing would replace files in {folder} that were changed, or that it has no record of writing: "
            f"{', '.join(foreign)}. Nothing was written. Move or delete them, or choose another folder"
        )


def write_site(folder: Path, files: dict[str, bytes]) -> None:
    """Write every file aside, and then move them into place in the order given."""
    refuse_foreign_files(folder, files)
    # The record moves first and keeps its old lines, so a publish that is interrupted can be run again.
    record = _recorded(folder) | {_line(name, content) for name, content in files.items()}
    with ExitStack() as moves:
        for name, content in reversed({RECORD: b"\n".join(sorted(record)), **files}.items()):
            make_folder((folder / name).parent)
            moves.enter_context(whole_file(folder / name)).write_bytes(content)


def _recorded(folder: Path) -> set[bytes]:
    return set((folder / RECORD).read_bytes().splitlines()) if (folder / RECORD).exists() else set()


def _line(name: str, content: bytes) -> bytes:
    return os.fsencode(f"{sha256(content).hexdigest()}  {name}")
