"""Write results safely, so that a file appears whole or not at all and never replaces an input."""

import csv
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO, TypeAlias

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import Column, narrowed
from explainer.files.text import open_file, plain_suffix

Batches: TypeAlias = Iterable[np.ndarray[Any, Any]]  # The rows of a result, a few at a time.

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")
# Python writes this many rows in less time than Arrow takes to import.
FEW_ROWS = 50_000
PARQUET_SUFFIXES = (".parquet", ".pq")
# A program that is given such a file would not expect CSV in it.
OTHER_FORMATS = re.compile(
    r"\.(xls[xmb]?|ods|numbers|docx?|pdf|png|jpe?g|svg|html?|xml|(nd|geo)?json|jsonl|ya?ml|toml|ipynb|py"
    r"|feather|arrow|ipc|orc|avro|npz|pkl|pickle|pt|h5|hdf5?|nc|mat|rds|rdata|dta|sav|db|sqlite3?|duckdb"
    r"|mtx|gml|graphml|gexf|graph|metis|dimacs|pajek|net|dot|gv|zip|tar|tgz|7z|rar|zstd?|lz4)"
)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Raise InputError if an output is the same file as an input or another output, however its path is written."""
    sources = [_destination(Path(path)) for path in inputs]
    written: list[Path] = []
    for output in outputs:
        if output is None or _is_stream(output):
            continue
        real = _destination(output)
        if any(_is_same_file(real, source) for source in sources):
            raise InputError(f"{output} is an input too, and writing would destroy it; choose another name")
        if any(_is_same_file(real, other) for other in written):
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
    """Compare two resolved paths, which need not exist yet."""
    with suppress(OSError):
        return first == second or first.samefile(second)
    return str(first).casefold() == str(second).casefold() and _disk_ignores_case(first)


def _disk_ignores_case(path: Path) -> bool:
    with suppress(OSError):
        folder = next(parent for parent in path.parents if parent.is_dir())
        with TemporaryDirectory(dir=folder, prefix=".partial-") as probe:
            return (folder / Path(probe).name.upper()).exists()
    return False


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds. The owner and permissions are kept."""
    try:
        if _is_stream(path):
            yield path
            return
        real = _destination(path)
        with signals_as_exit(), TemporaryDirectory(dir=real.parent, prefix=".partial-") as folder:
            partial = Path(folder, path.name)
            yield partial
            if real.is_file():
                with suppress(PermissionError, AttributeError):  # Only root may, and Windows has no chown.
                    os.chown(partial, real.stat().st_uid, real.stat().st_gid)
                shutil.copymode(real, partial)
            partial.replace(real)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None


@contextmanager
def signals_as_exit() -> Iterator[None]:
    """Make a signal that would end the process at once raise SystemExit, so that clean-up runs."""
    can_handle_signals = threading.current_thread() is threading.main_thread()
    with ExitStack() as restore:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if can_handle_signals and number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                restore.callback(signal.signal, number, signal.SIG_DFL)
        yield


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, unless it exists."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"the folder {folder} cannot be made: {error.strerror or error}") from None


def check_rows_suffix(path: Path) -> None:
    """Raise InputError if the name of `path` promises a format that `write_rows` does not write."""
    suffix = plain_suffix(path)
    if suffix in PARQUET_SUFFIXES and suffix != path.suffix.lower():
        raise InputError(f"{path}: Parquet is compressed already, so leave out {path.suffix}")
    if OTHER_FORMATS.fullmatch(suffix):
        raise InputError(f"{path}: rows are not written as {suffix}. Use .csv, .tsv, .parquet or .npy")


def write_rows(path: Path, batches: Batches, count: int, columns: Mapping[str, Column]) -> set[str]:
    """Write `count` rows as .npy, Parquet or CSV, a batch at a time, and return the ids that had to be escaped.

    `columns` has each column's name, and the values that it may hold. They decide its type in Parquet.
    """
    suffix = plain_suffix(path)
    with whole_file(path) as partial:
        if suffix in PARQUET_SUFFIXES:
            _write_parquet(partial, batches, columns)
        elif suffix == ".npy":
            with open_file(partial, "wb") as file:
                _write_npy(file, batches, count)
        else:
            with open_file(partial, "wt", encoding="utf-8", newline="") as file:
                return write_csv(file, batches, "\t" if suffix == ".tsv" else ",", columns)
    return set()


def write_csv(
    file: TextIO, batches: Batches, delimiter: str = ",", header: Iterable[str] = "xyz"
) -> set[str]:
    """Write rows under a header. Put a ' before each id that a spreadsheet would run, and return those ids."""
    file.write(delimiter.join(header) + "\n")
    escaped: set[str] = set()
    for batch in batches:
        if batch.dtype.kind in "iu" and len(batch) > FEW_ROWS:
            import pyarrow.csv

            sink = pyarrow.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
            pyarrow.csv.write_csv(pyarrow.table(dict(zip("xyz", batch.T, strict=True))), sink, options)
            file.write(sink.getvalue().to_pybytes().decode())
            continue
        # `tolist` would turn a time in nanoseconds into a plain number.
        rows = (batch.astype(str) if batch.dtype.kind in "Mm" else batch).tolist()
        names = {cell for row in rows for cell in row if isinstance(cell, str)}
        as_text = {name: f"'{name}" for name in names if FORMULA.match(name)}
        escaped.update(as_text)
        # Older Pythons leave a carriage return unquoted, and a spreadsheet starts a new row there.
        quoting: Any = csv.QUOTE_NONNUMERIC if any("\r" in name for name in names) else csv.QUOTE_MINIMAL
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=quoting)
        writer.writerows([as_text.get(cell, cell) for cell in row] for row in rows)
    return escaped


def _write_parquet(path: Path, batches: Batches, columns: Mapping[str, Column]) -> None:
    import pyarrow.parquet

    types = {}
    for name, values in columns.items():
        try:
            types[name] = pyarrow.array(narrowed(values)).type
        except (pyarrow.ArrowException, OverflowError):  # Numbers mixed with names, or over 64 bits.
            types[name] = pyarrow.string()
    with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, pyarrow.schema(types)) as writer:
        for batch in batches:
            arrays = {}
            for (name, kind), values in zip(types.items(), batch.T, strict=True):
                arrays[name] = pyarrow.array(map(str, values) if kind == pyarrow.string() else values, kind)
            writer.write_table(pyarrow.table(arrays))


def _write_npy(file: Any, batches: Batches, count: int) -> None:
    if not count:
        np.save(file, np.empty((0, 3), np.uint32))
    for number, batch in enumerate(batches):
        if batch.dtype.hasobject:
            raise InputError("a .npy file holds numbers, and these ids are names; write a .parquet or .csv")
        if number == 0:
            header = np.lib.format.header_data_from_array_1_0(batch) | {"shape": (count, 3)}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(batch.tobytes())
