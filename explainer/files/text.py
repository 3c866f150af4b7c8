"""Open a file that may be compressed, and raise a clear InputError for anything that goes wrong."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from explainer.base.report import InputError

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def plain_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, ignoring a compression suffix.

    >>> plain_suffix(Path("karate.MTX.gz"))
    '.mtx'
    """
    return (Path(path.stem) if path.suffix.lower() in OPENERS else path).suffix.lower()


def open_file(path: Path, mode: str, **options: Any) -> Any:
    """Open a file, with the compression that its suffix names."""
    return OPENERS.get(path.suffix.lower(), open)(path, mode, **options)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the errors of reading `path` into InputErrors."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}); download or copy it again") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{path} is too large for the memory that is free") from None


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """Return a file's text, without a BOM and with Unix line endings. An empty file is an error."""
    advice = "Give its encoding with encoding= (--encoding), such as 'cp1252' or 'utf-16'"
    try:
        with reading(path), open_file(path, "rt", encoding=encoding, newline="") as file:
            text: str = file.read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text ({error}). {advice}") from None
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    if "\0" in text:
        raise InputError(f"{path} is not {encoding} text: it has NUL bytes. {advice}")
    if not re.search(r"\S", text):
        raise InputError(f"{path} is empty")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
