"""Graphs and relations from files, and results to files."""

from os import PathLike
from pathlib import Path

from explainer.data.graph import Graph
from explainer.files.pairs import ReadOptions

__all__ = ["read_graph"]


def read_graph(
    path: str | PathLike[str],
    *,
    source: str | int | None = None,
    target: str | int | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    comment: str | None = None,
    text_ids: bool = False,
    encoding: str = "utf-8",
    format: str | None = None,
) -> Graph:
    """Return the graph in a file, plain or compressed. Its `notes` say how the file was understood.

    It reads edge lists and the formats "mtx", "gml", "graphml", "metis", "dimacs", "pajek", "parquet" and "npy".

    The options settle what a file leaves open. `source` and `target` are column names, or positions from 0;
    `header` says whether the first row is one; `comment` holds the signs that start a comment line; and
    `text_ids` takes every id as a name, exactly as it is written.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "friends.csv")
    ...     _ = path.write_text("Source,Target\\nAnn,Bo\\nBo,Cy\\nCy,Ann\\n")
    ...     read_graph(path)
    Graph of 3 nodes and 3 edges
    """
    from explainer.files.graphs import read_one_graph

    options = ReadOptions(source, target, header, delimiter, comment, text_ids, encoding, format)
    return read_one_graph(Path(path).expanduser(), options)
