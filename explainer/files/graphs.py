"""The pairs of a file as a graph, with every node that the file declares."""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from explainer.base.report import InputError
from explainer.data.graph import Graph, Numbered, number_with_nodes
from explainer.files.dialect import is_number
from explainer.files.formats import read_pairs
from explainer.files.ids import whole_numbers
from explainer.files.pairs import Pairs, ReadOptions


def read_one_graph(path: Path, options: ReadOptions) -> Graph:
    """Return what `read_graph` does."""
    pairs = read_pairs(path, options)
    try:
        graph = Graph(_edges(pairs, options.text_ids))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    graph.notes = (*pairs.notes, *graph.notes)
    return graph


def _edges(pairs: Pairs, text_ids: bool) -> Any:
    columns = [pairs.first, pairs.second]
    if pairs.labels is not None:
        if text_ids or not all(map(is_number, pairs.labels)):
            return Numbered(np.column_stack(columns), pairs.labels, True)
        labels, keys = np.unique(whole_numbers(pairs.labels, _fail), return_inverse=True)
        return Numbered(keys.astype(np.uint32)[np.column_stack(columns)], labels, True)
    if pairs.nodes is not None:
        return number_with_nodes(pairs.first, pairs.second, pairs.nodes)
    is_text = [len(column) > 0 and isinstance(column[0], str) for column in columns]
    if is_text[0] != is_text[1]:  # Parquet can hold numbers in one column and text in the other.
        columns = [column.astype(str).astype(object) for column in columns]
    if columns[0].dtype == columns[1].dtype:
        return np.column_stack(columns)
    import pandas as pd

    return pd.DataFrame(dict(enumerate(columns)), copy=False)


def _fail(fault: str, _: str) -> NoReturn:
    raise InputError(fault)
