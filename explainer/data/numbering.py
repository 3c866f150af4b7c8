"""Number any ids 0, 1, 2, ... in their sorted order."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import Column, Keys, fits_u32, pair_columns
from explainer.data.relation import Relation, Relations, distinct_tables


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
        columns, labels = number_together(columns)
        ready = [None] * len(ready)
    made = _sorted_relations(columns, ready)
    return (made[order[0]], made[order[1]], made[order[2]]), labels


def _sorted_relations(columns: list[Column], ready: list[Relation | None]) -> list[Relation]:
    """Return a Relation for each two columns, unless one is ready."""
    from explainer.base.threads import run_jobs, thread_count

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
    import pandas as pd

    dtype = common_dtype(columns)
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
    return np.split(ranks[codes], np.cumsum([len(column) for column in columns])[:-1]), distinct[order]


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
    return np.dtype(object)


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
