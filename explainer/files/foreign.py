"""Read the formats that SciPy, NetworkX, pandas and NumPy parse, and check what they would trust or guess."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from explainer.base.report import InputError
from explainer.data.columns import frame_positions, in_join_order, pair_columns
from explainer.data.graph import networkx_ends
from explainer.files.pairs import PICK_COLUMNS, Pairs, ReadOptions
from explainer.files.text import reading


def read_matrix_market(text: str, name: str) -> Pairs:
    """Return the rows and columns of a square matrix's non-zero entries, counted from 1 as in the file."""
    import scipy.io
    import scipy.sparse

    banner = re.match(r"\s*%+ ?MatrixMarket(.*)", text, re.IGNORECASE)
    size = re.search(r"^[ \t]*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?[ \t]*$", text, re.MULTILINE)
    if not banner or not size or (not size[3] and "coordinate" in banner[1].lower()):
        advice = "If it is an edge list, give format='edges'"
        raise InputError(f"{name} lacks the %%MatrixMarket line or the size line. {advice}")
    rows, columns = int(size[1]), int(size[2])
    if rows != columns:
        problem = "It is not square, so it is a bipartite table and not a graph"
        raise InputError(f"{name} is a {rows:,} by {columns:,} matrix. {problem}")
    # SciPy allocates what the size line says, so check that first. A dense file has at least half the matrix.
    promised = int(size[3]) if size[3] else rows * (rows - 1) // 2
    if promised > (lines := text.count("\n", size.end())):
        raise InputError(f"{name} is truncated: it promises {promised:,} entries, and {lines:,} lines follow")
    with _parsing(name, "Matrix Market"):
        standard_text = f"%%MatrixMarket{banner[1]}{text[banner.end() :]}\n".encode()
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(standard_text)))
    is_edge = matrix.data != 0
    first, second = (ends[is_edge].astype(np.int64) + 1 for ends in (matrix.row, matrix.col))
    return Pairs(first, second, nodes=range(1, rows + 1))


def read_gml(text: str, name: str) -> Pairs:
    """Return a GML file's edges. The ids are the labels, if those are all different."""
    import networkx

    # Real files repeat edges, which NetworkX allows only in a multigraph. Strings and comments stay as they are.
    tokens = r'("[^"]*"|#.*)|\bmultigraph\s+\d|\b(graph\s*\[)'
    text = re.sub(tokens, lambda token: f"{token[2]} multigraph 1 " if token[2] else token[1] or "", text)
    with _parsing(name, "GML"):
        graph = networkx.parse_gml(text, label=None)
    labels = dict(graph.nodes(data="label"))
    if len({label for label in labels.values() if isinstance(label, str)}) == len(labels):
        graph = networkx.relabel_nodes(graph, labels)
    return Pairs(*networkx_ends(graph), nodes=list(graph))


def read_graphml(text: str, name: str) -> Pairs:
    """Return a GraphML file's edges."""
    import networkx

    if len(re.findall(r"<graph[\s>]", text)) > 1:
        raise InputError(f"{name} holds several graphs or nested graphs, and only one flat graph can be read")
    with _parsing(name, "GraphML"):
        graph = networkx.parse_graphml(text.lstrip(), force_multigraph=True)
    return Pairs(*networkx_ends(graph), nodes=list(graph))


def read_parquet(path: Path, options: ReadOptions, variables: str) -> Pairs:
    """Return two columns of a Parquet table. For a table of a join, `variables` is "xy", "yz" or "xz"."""
    import pandas as pd

    with reading(path):
        path.stat()
    with _parsing(str(path), "Parquet"):
        frame = pd.read_parquet(path.absolute(), dtype_backend="numpy_nullable")
    if options.source is None and options.target is None:
        frame = in_join_order(frame, variables, str(path))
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
        # Mapping the file checks the header's shape against the file's size before anything is allocated.
        array = np.array(np.lib.format.open_memmap(path, "r"))
    if array.ndim != 2:
        raise InputError(f"{path} must have shape (m, 2), not {array.shape}")
    if options.source is None and array.shape[1] != 2:
        if array.shape[0] == 2:
            return Pairs(*pair_columns(array.T, str(path)), notes=("took its two rows as the two ends",))
        advice = f"{PICK_COLUMNS}. Save an adjacency matrix, which must be square, as Matrix Market"
        raise InputError(f"{path} has shape {array.shape}, not (m, 2). {advice}")
    return Pairs(*pair_columns(pd.DataFrame(array), str(path), *options.columns([])))


@contextmanager
def _parsing(name: str, format: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # Each library raises several kinds of exception for a broken file.
        raise InputError(f"{name} is not valid {format}: {error}") from None
