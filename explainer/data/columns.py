"""Take two columns of keys from a list, an array or a DataFrame, and reject keys that are missing or unusable."""

import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from numbers import Integral, Real
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer.base.report import InputError, unknown_name

Column: TypeAlias = NDArray[Any]
Keys: TypeAlias = NDArray[np.uint32]

U32_MAX = 2**32 - 1
# Row numbers are u32 in the struct and in the CPU path.
MAX_ROWS = U32_MAX
# Column names that mean the two ends of an edge.
ENDPOINT_NAMES = (
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("source", "destination"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("from", "to"),
    ("node1", "node2"),
    ("nodea", "nodeb"),
    ("id1", "id2"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("caller", "callee"),
    ("u", "v"),
)


def pair_columns(pairs: Any, name: str, source: Any = None, target: Any = None) -> tuple[Column, Column]:
    """Return the two columns of `pairs`, with no key missing and whole numbers as integers.

    >>> pair_columns([(1.0, "a"), (2.0, "b")], "xy")
    (array([1, 2]), array(['a', 'b'], dtype=object))
    """
    if isinstance(pairs, Sized) and getattr(pairs, "ndim", None) != 0 and len(pairs) > MAX_ROWS:
        raise InputError(f"{name} has {len(pairs):,} rows; the limit is {MAX_ROWS:,}")
    if hasattr(pairs, "columns"):
        first, second = _frame_columns(pairs, name, source, target)
    elif source is not None or target is not None:
        raise InputError(f"source= and target= pick columns of a DataFrame, and {name} is not one")
    elif hasattr(pairs, "__array__"):
        first, second = _array_columns(np.asanyarray(pairs), name)
    else:
        first, second = _row_columns(pairs, name)
    return checked(first, name, 0), checked(second, name, 1)


def endpoint_positions(header: Sequence[object]) -> tuple[int, int] | None:
    """Return where a header names the two ends of an edge, if it does.

    >>> endpoint_positions(["Weight", "Target", "Source"]), endpoint_positions(["FromNodeId", "ToNodeId"])
    ((2, 1), (0, 1))
    """
    words = [re.sub(r"[\W_]", "", str(cell).lower()) for cell in header]
    stems = [re.sub(r"(?<=.)(node)?(id|name)?$", "", word) for word in words]
    for names in (words, stems):
        for source, target in ENDPOINT_NAMES:
            if names.count(source) == names.count(target) == 1:
                return names.index(source), names.index(target)
    return None


def pick_columns(header: Sequence[object], name: str, source: Any, target: Any) -> tuple[int, int] | None:
    """Return the positions that `source` and `target` name or number, or None if neither is given."""
    if source is None and target is None:
        return None
    if source is None or target is None:
        raise InputError(f"{name}: give both source= and target=, or neither")

    def position(column: Any) -> int:
        if column in header:
            return list(header).index(column)
        if isinstance(column, int) and 0 <= column < len(header):
            return column
        raise unknown_name(f"column of {name}", column, map(str, header))

    if position(source) == position(target):
        raise InputError(f"{name}: source= and target= are the same column, {source!r}")
    return position(source), position(target)


def join_positions(header: Sequence[object], variables: str, name: str) -> tuple[int, int] | None:
    """Return where a header names the two variables of a join's table. Any table may have the header `x, y`.

    >>> join_positions(["Z", "weight", "Y"], "yz", "yz"), join_positions(["x", "y"], "yz", "yz")
    ((2, 0), None)
    """
    words = [str(cell).strip().lower() for cell in header]
    found = "".join(word for word in words if word in ("x", "y", "z"))
    if not variables or len(found) < 2:
        return None
    if set(variables) <= set(found):
        return words.index(variables[0]), words.index(variables[1])
    if found != "xy":
        raise InputError(
            f"{name} is headed {found}, and is given as {variables}. Give the tables in the order xy, yz, xz, "
            "or rename the columns. A table that is given twice counts as xy"
        )
    return None


def in_join_order(table: Any, variables: str, name: str) -> Any:
    """Return the two columns of a DataFrame that `variables` name. Any other table comes back as it is."""
    header = _frame_header(table) if hasattr(table, "columns") else []
    positions = join_positions(header, variables, name)
    if positions is None:
        return table
    if hasattr(table, "iloc"):
        return table.iloc[:, list(positions)]
    return table.select([header[position] for position in positions])


def frame_positions(header: Sequence[object], name: str, source: Any, target: Any) -> tuple[int, int]:
    """Return which two columns of a DataFrame hold the pairs."""
    if picked := pick_columns(header, name, source, target) or endpoint_positions(header):
        return picked
    named = [i for i, column in enumerate(header) if column != "Unnamed: 0"]  # That is an index, read back.
    if len(named) == 2:
        return named[0], named[1]
    advice = "Select two of them; a graph also takes source= and target="
    raise InputError(f"{name} must have shape (m, 2), and has the columns {list(header)}. {advice}")


def fits_u32(column: Column) -> bool:
    """Return whether every key is a whole number from 0 to 2^32 - 1."""
    if column.dtype == np.uint32 or not len(column):
        return True
    return column.dtype.kind in "iu" and column.min() >= 0 and column.max() <= U32_MAX


def u32_keys(column: Column, name: str, position: int) -> Keys:
    """Return a column as u32, or raise InputError for the first key that is not."""
    if fits_u32(column):
        return column.astype(np.uint32, copy=False)
    if column.dtype.kind in "iuf":
        row = int(np.argmax((column < 0) | (column > U32_MAX) | (column % 1 != 0)))
    else:
        row = next((i for i, key in enumerate(column) if not (_is_whole(key) and 0 <= key <= U32_MAX)), 0)
    key = column.item(row)
    if not isinstance(key, int | float) or isinstance(key, bool):
        problem = "is not a number"
    elif key < 0:
        problem = "is negative"
    else:
        problem = "is too large" if key > U32_MAX else "is fractional"
    advice = "Keys are whole numbers from 0 to 2^32 - 1; Graph and triangle_join number other ids for you"
    raise InputError(f"{name}, row {row}, column {position}: key {key!r} {problem}. {advice}")


def object_column(values: Iterable[Any]) -> Column:
    """Return a 1-D array of Python objects. `np.array` would turn tuples into a second dimension."""
    return np.fromiter(values, dtype=object)


def narrowed(column: Column) -> Column:
    """Return a column of Python objects as 64-bit integers, where that loses nothing."""
    if column.dtype != object or not all(map(_is_whole, column)):
        return column
    numbers = [int(key) for key in column]
    low, high = min(numbers, default=0), max(numbers, default=0)
    if low >= -(2**63) and high < 2**63:
        return np.array(numbers, np.int64)
    return np.array(numbers, np.uint64 if low >= 0 and high < 2**64 else object)


def _frame_header(frame: Any) -> list[Any]:
    return list(getattr(frame, "column_names", frame.columns))


def _frame_columns(frame: Any, name: str, source: Any, target: Any) -> list[Column]:
    header = _frame_header(frame)
    # Converting the whole frame at once would turn a uint64 column and an int64 column into float64.
    positions = frame_positions(header, name, source, target)
    return [np.asarray(frame.iloc[:, i] if hasattr(frame, "iloc") else frame[header[i]]) for i in positions]


def _array_columns(array: Column, name: str) -> tuple[Column, Column]:
    if array.shape == (0,):
        array = array.reshape(0, 2)
    if array.ndim != 2 or array.shape[1] != 2:
        hint = "; transpose it" if array.ndim == 2 and array.shape[0] == 2 else ""
        raise InputError(f"{name} must have shape (m, 2), not {array.shape}{hint}")
    if hasattr(array, "mask") and np.any(array.mask):
        row, position = np.argwhere(array.mask)[0]
        raise InputError(f"{name}, row {row}, column {position}: the key is missing (masked)")
    return np.asarray(array)[:, 0], np.asarray(array)[:, 1]


def _row_columns(pairs: Any, name: str) -> tuple[Column, Column]:
    if isinstance(pairs, str | bytes | PathLike | dict) or not isinstance(pairs, Iterable):
        hint = "; read a file with read_graph" if isinstance(pairs, str | PathLike) else ""
        raise InputError(f"{name} must be pairs, of shape (m, 2), not {type(pairs).__name__}{hint}")
    rows = list(pairs)
    for number, row in enumerate(rows):
        if isinstance(row, str | bytes | Mapping) or not hasattr(row, "__len__") or len(row) != 2:
            raise InputError(f"{name} must have shape (m, 2), and row {number} is not a pair: {row!r}")
    return object_column(key for key, _ in rows), object_column(key for _, key in rows)


def checked(column: Column, name: str, position: int) -> Column:
    """Return a column with its whole numbers as integers, or raise InputError for a key that is missing."""
    column = narrowed(column)
    if column.dtype.kind in "iuUS":
        return column
    if column.dtype.kind == "b":
        raise InputError(f"{name}, column {position}: True and False are not keys")
    import pandas as pd

    if (missing := pd.isna(column)).any():
        row = int(missing.argmax())
        raise InputError(f"{name}, row {row}, column {position}: the key is missing ({column[row]})")
    if column.dtype.kind == "f" and (column == np.floor(column)).all():
        if (rounded := np.abs(column) >= 2.0 ** (np.finfo(column.dtype).nmant + 1)).any():
            row = int(rounded.argmax())
            problem = f"key {column[row]} is too large for {column.dtype} to keep ids apart"
            raise InputError(f"{name}, row {row}, column {position}: {problem}. Load the column as integers")
        return column.astype(np.int64)
    return column


def _is_whole(key: Any) -> bool:
    if type(key) is int:
        return True
    if isinstance(key, bool) or not isinstance(key, Real):
        return False
    return isinstance(key, Integral) or (float(key).is_integer() and abs(float(key)) < 2**53)
