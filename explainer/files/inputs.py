"""The pairs of three files as a join, so that an id means the same wherever it stands."""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import Column, object_column
from explainer.files.dialect import is_number
from explainer.files.formats import read_pairs
from explainer.files.ids import whole_numbers
from explainer.files.pairs import ReadOptions


def read_join_tables(paths: list[Path], options: ReadOptions) -> tuple[list[Any], list[str]]:
    """Return xy, yz and xz as tables of pairs, and the notes on them."""
    # A file that serves twice cannot be headed for both places.
    letters = {
        path: "xy" if paths.count(path) > 1 else name
        for path, name in zip(paths, ("xy", "yz", "xz"), strict=True)
    }
    read = {path: read_pairs(path, options, letters[path]) for path in letters}
    xy, yz, xz = (read[path].columns() for path in paths)
    is_as_written = options.text_ids or all(table.labels is None for table in read.values())
    x, y, z = (_one_kind(pair, is_as_written) for pair in ((xy[0], xz[0]), (xy[1], yz[0]), (yz[1], xz[1])))
    # Three headers such as user,item / item,tag / user,tag would join with each other.
    if options.header is None and not any(table.has_header for table in read.values()):
        are_new = (
            isinstance(each[0], str) and len(each) > 1 and each[0] not in each[1:] for each in (*x, *y, *z)
        )
        if all(are_new) and all(a[0] == b[0] for a, b in (x, y, z)):
            names = f"{x[0][0]!r}, {y[0][0]!r} and {z[0][0]!r}"
            raise InputError(
                f"the first rows name {names}, which may be columns or keys. Say which with --header or --no-header"
            )
    notes = [f"{path}: {text}" for path, table in read.items() for text in table.notes]
    return [_frame(x[0], y[0]), _frame(y[1], z[0]), _frame(x[1], z[1])], notes


def _one_kind(columns: tuple[Column, Column], is_as_written: bool) -> list[Column]:
    """Return columns that hold the same ids: numbers if all their text spells numbers, and else text."""
    is_text = [len(column) > 0 and isinstance(column[0], str) for column in columns]
    if not any(is_text):
        return list(columns)
    texts = [
        column if flag else column.astype(str).astype(object)
        for column, flag in zip(columns, is_text, strict=True)
    ]
    if is_as_written:
        return texts
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text, len(places)) for column in texts for text in column], np.intp)
    spellings = object_column(places)
    return (
        np.split(whole_numbers(spellings, _fail)[codes], [len(texts[0])])
        if all(map(is_number, spellings))
        else texts
    )


def _fail(fault: str, _: str) -> NoReturn:
    raise InputError(fault)


def _frame(*columns: Column) -> Any:
    if columns[0].dtype == columns[1].dtype:
        return np.column_stack(columns)
    import pandas as pd

    return pd.DataFrame(
        {i: pd.Series(each, dtype=each.dtype, copy=False) for i, each in enumerate(columns)}, copy=False
    )
