"""Number any ids 0, 1, 2, ... in their sorted order."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.base.threads import run_jobs, thread_count
from explainer.data.columns import Column, Keys, fits_u32, object_column, pair_columns
from explainer.data.relation import Relation, Relations, distinct_tables

# Sorting so few ids is about as quick as hashing them, and spares importing pandas.
MAX_SORTED_IDS = 1 << 15
# By what pandas infers of a column.
FAMILIES = {
    **dict.fromkeys(("number", "integer", "floating", "mixed-integer-float", "decimal"), "numbers"),
    **dict.fromkeys(("date", "datetime", "datetime64"), "times"),
    **dict.fromkeys(("timedelta", "timedelta64"), "durations"),
    "string": "text",
    "bytes": "bytes",
}


def number_relations(xy: Any, yz: Any, xz: Any) -> tuple[Relations, Column | None]:
    """Return three Relations and, where their keys had to be numbered, the labels that the numbers index."""
    tables, order = distinct_tables(xy, yz, xz)
    columns = [
        column
        for name, pairs in tables.items()
        for column in ((pairs.col0, pairs.col1) if isinstance(pairs, Relation) else pair_columns(pairs, name))
    ]
    ready: list[Relation | None] = [
        pairs if isinstance(pairs, Relation) else None for pairs in tables.values()
    ]
    labels = None
    if not all(map(fits_u32, columns)):
        xy_x, xy_y, yz_y, yz_z, xz_x, xz_z = (columns[2 * table + side] for table in order for side in (0, 1))
        for pair, name in (
            ((xy_x, xz_x), "x in xy and xz"),
            ((xy_y, yz_y), "y in xy and yz"),
            ((yz_z, xz_z), "z in yz and xz"),
        ):
            check_they_can_meet(*pair, name)
        columns, labels = number_together(columns)
        ready = [None] * len(ready)
    made = _sorted_relations(columns, ready)
    return (made[order[0]], made[order[1]], made[order[2]]), labels


def _sorted_relations(columns: list[Column], ready: list[Relation | None]) -> list[Relation]:
    """Return a Relation for each two columns, unless one is ready."""

    def make(table: int) -> Relation:
        known = ready[table]
        return Relation.of_columns(*columns[2 * table : 2 * table + 2]) if known is None else known

    # With three sorts and two threads, one thread would idle for a third of the time.
    return run_jobs(make, range(len(ready)), 3 if thread_count(sum(map(len, columns))) > 1 else 1)


def number_together(columns: Sequence[Column]) -> tuple[list[Keys], Column]:
    """Return each column as keys, and the sorted labels that the keys index.

    >>> keys, labels = number_together([np.array([70, -5]), np.array([70, 9])])
    >>> [column.tolist() for column in keys], labels.tolist()
    ([[2, 0], [2, 1]], [-5, 9, 70])
    """
    dtype, ends = common_dtype(columns), np.cumsum([len(column) for column in columns])
    if dtype.kind in "iu" and ends[-1] <= MAX_SORTED_IDS:
        distinct, codes = np.unique(
            np.concatenate(columns, dtype=dtype, casting="unsafe"), return_inverse=True
        )
        return np.split(codes.astype(np.uint32), ends[:-1]), distinct
    import pandas as pd

    if dtype.hasobject:
        columns = _with_times_alike(columns)
    try:
        # A hash table: np.unique would sort every occurrence, at several times the time and memory.
        codes, distinct = pd.factorize(
            np.concatenate([column.astype(dtype, copy=False) for column in columns])
        )
    except TypeError as error:
        raise InputError(f"an id must be hashable, as numbers, text and tuples are ({error})") from None
    order = _sorted_order(distinct)
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order), dtype=np.uint32)
    return np.split(ranks[codes], ends[:-1]), distinct[order]


def common_dtype(columns: Sequence[Column]) -> np.dtype[Any]:
    """Return a dtype that holds every id of every column exactly."""
    filled = [column for column in columns if len(column)] or columns
    dtypes = {column.dtype for column in filled}
    if all(dtype.kind in "iu" for dtype in dtypes):
        if (promoted := np.result_type(*dtypes)).kind in "iu":
            return promoted.newbyteorder("=")
        if all(column.min(initial=0) >= 0 for column in filled):
            return np.dtype(np.uint64)
        if all(column.max(initial=0) < 2**63 for column in filled):
            return np.dtype(np.int64)
    elif len(dtypes) == 1 and filled[0].dtype.kind in "fMm":
        return filled[0].dtype
    elif {dtype.kind for dtype in dtypes} in ({"M"}, {"m"}):
        finest = np.result_type(*dtypes)
        if all((column.astype(finest).astype(column.dtype) == column).all() for column in filled):
            return finest
    return np.dtype(object)


def check_they_can_meet(one: Column, other: Column, what: str) -> None:
    """Raise InputError for two columns that seem to hold the same ids, in types that are never equal."""
    if not len(one) or not len(other) or (one.dtype == other.dtype and not one.dtype.hasobject):
        return
    families = [_family(column) for column in (one, other)]
    if None in families or families[0] == families[1]:
        return
    if {"numbers", "text", "bytes"} >= set(families):
        spelt = [{_spelling(each) for each in set(column.tolist())} for column in (one, other)]
        if spelt[0].isdisjoint(spelt[1]):
            return
    raise InputError(
        f"{what} are {families[0]} and {families[1]}, which are never equal. Convert one column to the other's type"
    )


def _family(column: Column) -> str | None:
    import pandas as pd

    kind = "number" if column.dtype.kind in "iuf" else pd.api.types.infer_dtype(column)
    return "times with a zone" if getattr(column[0], "tzinfo", None) else FAMILIES.get(kind)


def _spelling(value: Any) -> Any:
    try:
        return float(value)
    except (ValueError, OverflowError):
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _with_times_alike(columns: Sequence[Column]) -> list[Column]:
    """As Python objects, NumPy's times would be dates, datetimes or integers, by their unit."""
    import pandas as pd

    kinds = [pd.api.types.infer_dtype(column) for column in columns]
    is_mixed = len(set(kinds) & {"date", "datetime", "datetime64"}) > 1
    alike = {"datetime64": pd.Timestamp, "timedelta64": pd.Timedelta} | (
        {"date": pd.Timestamp} if is_mixed else {}
    )
    return [
        object_column(map(alike[kind], column)) if kind in alike else column
        for column, kind in zip(columns, kinds, strict=True)
    ]


def _sorted_order(ids: Column) -> Column:
    if ids.dtype != object:
        return np.argsort(ids)
    values = ids.tolist()
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:
        order = sorted(range(len(values)), key=lambda i: _mixed_sort_key(values[i]))
    return np.array(order, np.intp)


def _mixed_sort_key(value: Any) -> tuple[str, Any]:
    return ("", value) if isinstance(value, Real) else (type(value).__name__, str(value))
