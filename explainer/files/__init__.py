"""Read graphs and relations from files, and write results to files.

`inputs.py` picks a reader for each file, and makes a graph or a join of the two columns of ids that it returns.
"""

from os import PathLike
from pathlib import Path

from explainer.data.graph import Graph
from explainer.files.pairs import ReadOptions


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

    The options are for ambiguous files. `source` and `target` are column names, or positions from 0;
    `header` says whether the first row is a header; `comment` holds the characters that start a comment line; and
    `text_ids` takes every id as a name, exactly as it is written.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "friends.csv")
    ...     _ = path.write_text("Source,Target\\nAnn,Bo\\nBo,Cy\\nCy,Ann\\n")
    ...     read_graph(path)
    Graph of 3 nodes and 3 edges
    """
    from explainer.files.inputs import read_graph_file  # It imports Arrow, which writing does not need.

    options = ReadOptions(source, target, header, delimiter, comment, text_ids, encoding, format)
    return read_graph_file(Path(path).expanduser(), options)
