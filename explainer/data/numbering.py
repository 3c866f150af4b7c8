"""Replace ids of any type with 0, 1, 2, ... in their sorted order, because the kernels take only u32 keys."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.base.threads import run_jobs, thread_count
from explainer.data.columns import Column, Keys, fits_u32, object_column, pair_columns
from explainer.data.relation import Relation, Relations, distinct_tables

# Up to this many ids, sorting is about as fast as hashing, and avoids importing pandas.
MAX_SORTED_IDS = 1 << 15
# Values of different families are never equal. The keys are the results of pandas' `infer_dtype`.
FAMILIES = {
    **dict.fromkeys(("number", "integer", "floating", "mixed-integer-float", "decimal"), "numbers"),
    **dict.fromkeys(("date", "datetime", "datetime64"), "times"),
    **dict.fromkeys(("timedelta", "timedelta64"), "durations"),
    "string": "text",
    "bytes": "bytes",
}


def number_relations(xy: Any, yz: Any, xz: Any) -> tuple[Relations, Column | None]:
    """Return three Relations and, if their ids had to be numbered, the labels that the numbers index."""
    tables, order = distinct_tables(xy, yz, xz)
    pairs = [
        (table.col0, table.col1) if isinstance(table, Relation) else pair_columns(table, name)
        for name, table in tables.items()
    ]
    columns = [column for pair in pairs for column in pair]
    labels = None
    if not all(map(fits_u32, columns)):
        (xy_x, xy_y), (yz_y, yz_z), (xz_x, xz_z) = (pairs[position] for position in order)
        check_they_can_meet(xy_x, xz_x, "x in xy and xz")
        check_they_can_meet(xy_y, yz_y, "y in xy and yz")
        check_they_can_meet(yz_z, xz_z, "z in yz and xz")
        columns, labels = number_together(columns)

    def to_relation(job: tuple[Any, Keys, Keys]) -> Relation:
        table, first, second = job
        return table if labels is None and isinstance(table, Relation) else Relation.of_columns(first, second)

    # With three sorts and two threads, one thread would be idle for a third of the time.
    threads = 3 if thread_count(sum(map(len, columns))) > 1 else 1
    made = run_jobs(to_relation, zip(tables.values(), columns[::2], columns[1::2], strict=True), threads)
    return (made[order[0]], made[order[1]], made[order[2]]), labels


def number_together(columns: Sequence[Column]) -> tuple[list[Keys], Column]:
    """Return each column as keys, and the sorted labels that the keys index.

    >>> keys, labels = number_together([np.array([70, -5]), np.array([70, 9])])
    >>> [column.tolist() for column in keys], labels.tolist()
    ([[2, 0], [2, 1]], [-5, 9, 70])
    """
    dtype, ends = common_dtype(columns), np.cumsum([len(column) for column in columns])
    if dtype.kind in "iu" and ends[-1] <= MAX_SORTED_IDS:
        ids = np.concatenate(columns, dtype=dtype, casting="unsafe")
        distinct, codes = np.unique(ids, return_inverse=True)
        return np.split(codes.astype(np.uint32), ends[:-1]), distinct
    import pandas as pd

    if dtype.hasobject:
        columns = _with_comparable_times(columns)
    try:
        # This uses a hash table. np.unique would sort every occurrence, in several times the time and memory.
        codes, distinct = pd.factorize(np.concatenate([ids.astype(dtype, copy=False) for ids in columns]))
    except TypeError as error:
        raise InputError(f"an id must be hashable, as numbers, text and tuples are ({error})") from None
    order = _sorted_order(distinct)
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order), dtype=np.uint32)
    return np.split(ranks[codes], ends[:-1]), distinct[order]


def common_dtype(columns: Sequence[Column]) -> np.dtype[Any]:
    """Return a dtype that holds every id of every column exactly."""
    non_empty = [column for column in columns if len(column)] or columns
    dtypes = {column.dtype for column in non_empty}
    if all(dtype.kind in "iu" for dtype in dtypes):
        if (promoted := np.result_type(*dtypes)).kind in "iu":
            return promoted.newbyteorder("=")
        if all(column.min(initial=0) >= 0 for column in non_empty):
            return np.dtype(np.uint64)
        if all(column.max(initial=0) < 2**63 for column in non_empty):
            return np.dtype(np.int64)
    elif len(dtypes) == 1 and non_empty[0].dtype.kind in "fMm":
        return non_empty[0].dtype
    elif {dtype.kind for dtype in dtypes} in ({"M"}, {"m"}):
        finest = np.result_type(*dtypes)
        if all((column.astype(finest).astype(column.dtype) == column).all() for column in non_empty):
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
        values = [set(map(_as_number_or_text, set(column.tolist()))) for column in (one, other)]
        if values[0].isdisjoint(values[1]):  # They would share no id even after converting.
            return
    advice = "Convert one column to the other's type"
    raise InputError(f"{what} are {families[0]} and {families[1]}, which are never equal. {advice}")


def _family(column: Column) -> str | None:
    import pandas as pd

    kind = "number" if column.dtype.kind in "iuf" else pd.api.types.infer_dtype(column)
    return "times with a zone" if getattr(column[0], "tzinfo", None) else FAMILIES.get(kind)


def _as_number_or_text(value: Any) -> Any:
    try:
        return float(value)
    except (ValueError, OverflowError):
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _with_comparable_times(columns: Sequence[Column]) -> list[Column]:
    """Convert times to pandas' types. As Python objects, NumPy's become dates, datetimes or integers by their unit."""
    import pandas as pd

    kinds = [pd.api.types.infer_dtype(column) for column in columns]
    converters = {"datetime64": pd.Timestamp, "timedelta64": pd.Timedelta}
    if "datetime" in kinds or "datetime64" in kinds:
        converters["date"] = pd.Timestamp
    return [
        object_column(map(converters[kind], column)) if kind in converters else column
        for column, kind in zip(columns, kinds, strict=True)
    ]


def _sorted_order(ids: Column) -> Column:
    if ids.dtype != object:
        return np.argsort(ids)
    values = ids.tolist()
    try:
        order = sorted(range(len(values)), key=values.__getitem__)
    except TypeError:  # Numbers come first, and then the other ids by their type's name.
        order = sorted(range(len(values)), key=lambda i: _mixed_sort_key(values[i]))
    return np.array(order, np.intp)


def _mixed_sort_key(value: Any) -> tuple[str, Any]:
    return ("", value) if isinstance(value, Real) else (type(value).__name__, str(value))
