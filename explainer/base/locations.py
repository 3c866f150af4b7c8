"""A line of source code. Everything that points at a program's source uses this one type."""

import linecache
import os
import re
import sysconfig
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

OUR_FOLDER = f"{Path(__file__).parent.parent}{os.sep}"
# With no separator at its end, this also matches numba_cuda, which is installed beside numba.
NUMBA_FOLDER = str(Path(getattr(find_spec("numba"), "origin", "numba")).parent)
INSTALLED_FOLDERS = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen", OUR_FOLDER)
NOTEBOOK_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")


class Location(NamedTuple):
    """A line of a function. In a device function, `caller` is the line that called it.

    >>> print(Location("<no source>", "reduce", 14))
    line 14 of reduce
    """

    file: str
    function: str
    line: int
    caller: "Location | None" = None

    def __str__(self) -> str:
        return f"line {self.line}" if self.function == "<module>" else f"line {self.line} of {self.function}"

    def with_code(self) -> str:
        """Return the location in words, followed by its code if the source is available."""
        code = self.code.strip()
        return f"{self} (`{code}`)" if code else str(self)

    @property
    def file_name(self) -> str:
        """The file as a message names it. A notebook's cell has only a made-up file, so it is called "cell"."""
        if NOTEBOOK_CELL.search(self.file):
            return "cell"
        return self.file.replace(OUR_FOLDER, f"explainer{os.sep}")

    @property
    def source(self) -> str:
        """The text of the line, or an empty string if the source is not available."""
        return linecache.getline(self.file, self.line).rstrip()

    @property
    def code(self) -> str:
        """The text of the line without a comment at its end."""
        return self.source.split("  #")[0].rstrip()

    @property
    def is_installed(self) -> bool:
        """Whether the line belongs to Python itself, to an installed package or to explainer."""
        return self.file.startswith(INSTALLED_FOLDERS)

    @property
    def is_internal(self) -> bool:
        """Whether the line belongs to numba or to explainer, so that a user cannot change it."""
        return self.file.startswith((OUR_FOLDER, NUMBA_FOLDER))

    def stack(self) -> Iterator["Location"]:
        """Yield the kernel's own line first, then each line that was called from it, and this one last."""
        if self.caller:
            yield from self.caller.stack()
        yield self
