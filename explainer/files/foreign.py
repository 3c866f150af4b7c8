"""The formats that SciPy, NetworkX, pandas and NumPy parse. This checks what they would trust or guess."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import frame_positions, in_join_order, pair_columns
from explainer.data.graph import networkx_ends
from explainer.files.pairs import Pairs, ReadOptions
from explainer.files.text import reading


def read_matrix_market(text: str, name: str, _options: ReadOptions) -> Pairs:
    """Return the rows and columns of a square matrix's non-zero entries, counted from 1 as in the file."""
    import scipy.io
    import scipy.sparse

    banner = re.match(r"\s*%+ ?MatrixMarket(.*)", text, re.IGNORECASE)
    size = re.search(r"^[ \t]*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t]*$", text, re.MULTILINE)
    if not banner or not size or (not size[3] and "coordinate" in banner[1].lower()):
        raise InputError(
            f"{name} lacks the %%MatrixMarket line or the size line. If it is an edge list, give format='edges'"
        )
    rows, columns = int(size[1]), int(size[2])
    if rows != columns:
        raise InputError(
            f"{name} is a {rows:,} by {columns:,} matrix. It is not square, so it is a bipartite table and no graph"
        )
    # SciPy allocates what the size line says.
    promised, lines = int(size[3]) if size[3] else rows * (rows - 1) // 2, text.count("\n", size.end())
    if promised > lines:
        raise InputError(
            f"{name} is truncated: its size line promises {promised:,} entries, and {lines:,} lines follow"
        )
    with _parsing(name, "Matrix Market"):
        matrix = scipy.sparse.coo_array(
            scipy.io.mmread(io.BytesIO(f"%%MatrixMarket{banner[1]}{text[banner.end() :]}\n".encode()))
        )
    is_edge = matrix.data != 0
    first, second = (ends[is_edge].astype(np.int64) + 1 for ends in (matrix.row, matrix.col))
    return Pairs(first, second, nodes=range(1, rows + 1))


def read_gml(text: str, name: str, _options: ReadOptions) -> Pairs:
    """Return a GML file's edges, between labels if those tell all the nodes apart, and otherwise ids."""
    import networkx

    # Unless told so, NetworkX refuses a repeated edge, and real files have them.
    words = r'("[^"]*"|#.*)|\bmultigraph\s+\d|\b(graph\s*\[)'
    text = re.sub(words, lambda found: found[1] or (f"{found[2]} multigraph 1 " if found[2] else ""), text)
    with _parsing(name, "GML"):
        graph = networkx.parse_gml(text, label=None)
    labels = dict(graph.nodes(data="label"))
    is_named = all(isinstance(label, str) for label in labels.values()) and len(set(labels.values())) == len(
        labels
    )
    return _edges_of(networkx.relabel_nodes(graph, labels) if is_named else graph)


def read_graphml(text: str, name: str, _options: ReadOptions) -> Pairs:
    """Return a GraphML file's edges."""
    import networkx

    if len(re.findall(r"<graph[\s>]", text)) > 1:
        raise InputError(
            f"{name} holds several graphs, or graphs within nodes, and only one flat graph is read"
        )
    with _parsing(name, "GraphML"):
        return _edges_of(networkx.parse_graphml(text.lstrip(), force_multigraph=True))


def read_parquet(path: Path, options: ReadOptions, letters: str = "") -> Pairs:
    """Return two columns of a Parquet table. For a table of a join, `letters` are its variables."""
    import pandas as pd

    with reading(path):
        path.stat()
    with _parsing(str(path), "Parquet"):
        frame = pd.read_parquet(path.absolute(), dtype_backend="numpy_nullable")
    if options.source is None and options.target is None:
        frame = in_join_order(frame, letters, str(path))
    header = list(frame.columns)
    first, second = frame_positions(header, str(path), *options.columns(header))
    columns = pair_columns(frame.iloc[:, [first, second]], str(path))
    return Pairs(*columns, notes=(f"took columns {header[first]!r} and {header[second]!r}",))


def read_npy(path: Path, options: ReadOptions) -> Pairs:
    """Return the pairs of an (m, 2) or (2, m) array, or two chosen columns of a wider one."""
    import pandas as pd

    with reading(path):
        path.stat()
    with _parsing(str(path), ".npy"):
        # Mapped, so that a header's shape is checked against the file before anything is allocated.
        array = np.array(np.lib.format.open_memmap(path, "r"))
    if array.ndim != 2:
        raise InputError(f"{path} must have shape (m, 2), not {array.shape}")
    if options.source is None and array.shape[0] == 2 != array.shape[1]:
        return Pairs(*pair_columns(array.T, str(path)), notes=("took its two rows as the two ends",))
    if options.source is None and array.shape[1] != 2:
        raise InputError(
            f"{path} has shape {array.shape}, not (m, 2). For a table, pick two columns with source= and target= "
            "(--source, --target). Save an adjacency matrix, which must be square, as Matrix Market"
        )
    return Pairs(*pair_columns(pd.DataFrame(array), str(path), *options.columns([])))


def _edges_of(graph: Any) -> Pairs:
    return Pairs(*networkx_ends(graph), nodes=list(graph))


@contextmanager
def _parsing(name: str, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:  # Each library fails on a broken file in several ways of its own.
        raise InputError(f"{name} is not valid {kind}: {error}") from None
