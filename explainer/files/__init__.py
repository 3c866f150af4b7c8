"""Graphs and relations from files, and results to files."""

from os import PathLike
from pathlib import Path

from explainer.graph import Graph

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
) -> Graph:
    """Return the graph in an edge list, plain or compressed. Its `notes` say how the file was understood.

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
    from explainer.files.dialect import Options
    from explainer.files.edge_list import read_edge_list
    from explainer.files.text import read_text

    options = Options(source, target, header, delimiter, comment, text_ids, encoding)
    pairs = read_edge_list(read_text(Path(path), encoding), str(path), options).of_one_kind()
    graph = Graph(pairs.frame())
    graph.notes = pairs.notes
    return graph
