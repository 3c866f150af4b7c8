"""The other libraries that cpu.py times, each used in its fastest way, from a raw edge array to the answer.

A raw array has self-loops, repeats and both directions, and removing them is timed too. With `is_simple` a
library may assume there are none. Edges are oriented by degree, here or by the library itself.
"""

from collections.abc import Callable

import duckdb
import graphblas as gb
import igraph
import networkit
import numpy as np
import pyarrow

THREADS = 2
gb.ss.config["nthreads"] = THREADS
networkit.setNumberOfThreads(THREADS)
JOIN = "FROM xy JOIN yz ON xy.b = yz.a JOIN xz ON xz.a = xy.a AND xz.b = yz.b"


def oriented(simple: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ranks = np.empty(int(simple.max()) + 1, np.uint32)
    ranks[np.argsort(np.bincount(simple.ravel()), kind="stable")] = np.arange(len(ranks))
    one, other = ranks[simple].T
    return np.minimum(one, other), np.maximum(one, other)


def oriented_matrix(edges: np.ndarray, is_simple: bool) -> gb.Matrix:
    size = int(edges.max()) + 1
    if is_simple:
        return gb.Matrix.from_coo(*oriented(edges), True, nrows=size, ncols=size)
    low, high = np.minimum(edges[:, 0], edges[:, 1]), np.maximum(edges[:, 0], edges[:, 1])
    upper = gb.Matrix.from_coo(low, high, True, nrows=size, ncols=size).select("offdiag").new()
    rows, columns, _ = upper.to_coo(values=False)
    degrees = np.bincount(rows.view(np.int64), minlength=size)
    degrees += np.bincount(columns.view(np.int64), minlength=size)
    ranks = np.empty(size, np.uint64)
    ranks[np.argsort(degrees, kind="stable")] = np.arange(size)
    rows, columns = ranks[rows], ranks[columns]
    low, high = np.minimum(rows, columns), np.maximum(rows, columns)
    return gb.Matrix.from_coo(low, high, True, nrows=size, ncols=size)


def graphblas_by(form: str, is_simple: bool = False) -> Callable[[np.ndarray], int]:
    """Return a function that counts by a masked product of the oriented matrix, by rows or by dot products."""

    def count(edges: np.ndarray) -> int:
        matrix = oriented_matrix(edges, is_simple)
        product = gb.semiring.plus_pair[gb.dtypes.INT64](matrix @ (matrix.T if form == "dot" else matrix))
        return product.new(mask=matrix.S).reduce_scalar(allow_empty=False).new().value

    return count


def networkit_count(edges: np.ndarray) -> int:
    graph = networkit.GraphFromCoo(tuple(np.ascontiguousarray(edges.T, np.uint64)), n=int(edges.max()) + 1)
    graph.removeSelfLoops()
    graph.removeMultiEdges()
    graph.indexEdges()
    scores = networkit.sparsification.TriangleEdgeScore(graph)
    scores.run()
    return int(sum(scores.scores())) // 3


def networkit_clustering(simple: np.ndarray) -> np.ndarray:
    graph = networkit.GraphFromCoo(tuple(np.ascontiguousarray(simple.T, np.uint64)), n=int(simple.max()) + 1)
    return np.array(networkit.centrality.LocalClusteringCoefficient(graph, turbo=True).run().scores())


def duckdb_list_simple(simple: np.ndarray) -> np.ndarray:
    with connect(pairs=np.column_stack(oriented(simple))) as connection:
        connection.execute(
            "CREATE TABLE xy AS FROM pairs; CREATE VIEW yz AS FROM xy; CREATE VIEW xz AS FROM xy"
        )
        return connection.execute(f"SELECT xy.a x, xy.b y, yz.b z {JOIN}").fetchnumpy()["x"]


def igraph_list(edges: np.ndarray) -> list[tuple[int, int, int]]:
    return igraph.Graph(n=int(edges.max()) + 1, edges=edges).simplify().list_triangles()


def connect(**tables: np.ndarray) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": THREADS})
    connection.execute("SET enable_progress_bar = false")
    for name, pairs in tables.items():
        connection.register(name, pyarrow.table({"a": pairs[:, 0], "b": pairs[:, 1]}))
    return connection


def duckdb_list(edges: np.ndarray) -> np.ndarray:
    with connect(raw=edges) as connection:
        connection.execute("""
            CREATE TABLE edges AS SELECT DISTINCT least(a, b) a, greatest(a, b) b FROM raw WHERE a <> b;
            CREATE TABLE degrees AS
                SELECT id, count(*) degree FROM (SELECT a id FROM edges UNION ALL SELECT b FROM edges) GROUP BY id;
            CREATE TABLE xy AS
                SELECT if(da.degree <= db.degree, a, b) a, if(da.degree <= db.degree, b, a) b
                FROM edges JOIN degrees da ON da.id = a JOIN degrees db ON db.id = b;
            CREATE VIEW yz AS FROM xy; CREATE VIEW xz AS FROM xy""")
        return connection.execute(f"SELECT xy.a x, xy.b y, yz.b z {JOIN}").fetchnumpy()["x"]


def duckdb_join(xy: np.ndarray, yz: np.ndarray, xz: np.ndarray, with_rows: bool) -> np.ndarray | int:
    with connect(raw_xy=xy, raw_yz=yz, raw_xz=xz) as connection:
        for name in ("xy", "yz", "xz"):
            connection.execute(f"CREATE TABLE {name} AS SELECT DISTINCT a, b FROM raw_{name}")
        if with_rows:
            return connection.execute(f"SELECT xy.a x, xy.b y, yz.b z {JOIN} ORDER BY ALL").fetchnumpy()["x"]
        return connection.execute(f"SELECT count(*) {JOIN}").fetchone()[0]
