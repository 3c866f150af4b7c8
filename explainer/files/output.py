"""Write results so that a file appears whole or not at all."""

import csv
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from explainer.base.report import InputError
from explainer.files.text import open_file, plain_suffix

FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")
# Python writes so many in less time than Arrow takes to start.
FEW_ROWS = 50_000


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Raise InputError if an output is the same file as an input or another output, however it is spelt."""
    sources = [_destination(Path(path)) for path in inputs]
    written: list[Path] = []
    for output in outputs:
        if output is None or _is_stream(output):
            continue
        real = _destination(output)
        if any(_is_same_file(real, source) for source in sources):
            raise InputError(f"{output} is an input too, and writing would destroy it; choose another name")
        if any(_is_same_file(real, other) or _will_be_same_file(real, other) for other in written):
            raise InputError(f"{output} would be written twice; give each output a file of its own")
        written.append(real)


def _destination(path: Path) -> Path:
    """Return the file that writing to `path` replaces. Links are followed, and `absent/..` cancels out."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe or a device, which is written to and never replaced."""
    try:
        return path.exists() and not path.is_file() and not path.is_dir()
    except OSError:
        return False


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def _will_be_same_file(first: Path, second: Path) -> bool:
    """Compare two names that need not exist yet. Only the disk can say whether letter case counts."""
    if first == second or str(first).casefold() != str(second).casefold():
        return first == second
    with suppress(OSError):
        folder = next(parent for parent in first.parents if parent.is_dir())
        with TemporaryDirectory(dir=folder, prefix=".partial-") as probe:
            return (folder / Path(probe).name.upper()).exists()
    return False


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a place to write, which becomes `path` only if the writing ends well. It keeps who may read it."""
    try:
        if _is_stream(path):
            yield path
            return
        real = _destination(path)
        with _unwinding_when_stopped(), TemporaryDirectory(dir=real.parent, prefix=".partial-") as folder:
            partial = Path(folder, path.name)
            yield partial
            if real.is_file():
                with suppress(
                    PermissionError, AttributeError
                ):  # Not every user or system can give a file away.
                    os.chown(partial, real.stat().st_uid, real.stat().st_gid)
                shutil.copymode(real, partial)
            partial.replace(real)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None


@contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """Make a signal that would end the process at once raise SystemExit, so that clean-up runs."""
    is_main = threading.current_thread() is threading.main_thread()
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    stops = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in stops:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)


def make_folder(folder: Path) -> None:
    """Make a folder, unless it is there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"the folder {folder} cannot be made: {error.strerror or error}") from None


def write_rows(
    path: Path, batches: Iterable[NDArray[Any]], count: int, header: Iterable[str] = "xyz"
) -> None:
    """Write `count` rows as .npy or else as CSV, a batch at a time."""
    with whole_file(path) as partial:
        if plain_suffix(path) == ".npy":
            with open_file(partial, "wb") as file:
                _write_npy(file, batches, count)
        else:
            with open_file(partial, "wt", encoding="utf-8", newline="") as file:
                write_csv(file, batches, "\t" if plain_suffix(path) == ".tsv" else ",", header)


def write_csv(
    file: TextIO, batches: Iterable[NDArray[Any]], delimiter: str = ",", header: Iterable[str] = "xyz"
) -> None:
    """Write rows under a header. A name that a spreadsheet would run gets a leading quote."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(header)
    for batch in batches:
        if batch.dtype.kind in "iu" and len(batch) > FEW_ROWS:
            import pyarrow.csv

            sink = pyarrow.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
            pyarrow.csv.write_csv(pyarrow.table(dict(zip("xyz", batch.T, strict=True))), sink, options)
            file.write(sink.getvalue().to_pybytes().decode())
        else:
            writer.writerows([_inert(name) for name in row] for row in batch.tolist())


def _inert(name: Any) -> Any:
    return f"'{name}" if isinstance(name, str) and FORMULA.match(name) else name


def _write_npy(file: Any, batches: Iterable[NDArray[Any]], count: int) -> None:
    if not count:
        np.save(file, np.empty((0, 3), np.uint32))
    for number, batch in enumerate(batches):
        if batch.dtype.hasobject:
            raise InputError("a .npy file holds numbers, and these ids are names; write a .csv instead")
        if number == 0:
            header = np.lib.format.header_data_from_array_1_0(batch) | {"shape": (count, 3)}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(batch.data)
