"""Number a graph's nodes by degree and direct each edge upwards, so that the join finds each triangle once."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from explainer.base.report import InputError
from explainer.base.tables import Table, counted
from explainer.data import small
from explainer.data.columns import Column, Keys, checked, object_column, pair_columns
from explainer.data.numbering import check_they_can_meet, common_dtype, number_together
from explainer.data.relation import Relation, Relations, read_only

# Integer ids index tables directly if there are at most this many per edge. Sparser ids are numbered first.
DENSE_IDS_PER_EDGE = 2
ALWAYS_DENSE = 1 << 12
# A matrix's shape or a file's header can declare any number of nodes in a few bytes, and each one takes memory.
MAX_SPARE_NODES = 10_000_000


class Graph:
    """An undirected graph, from pairs of any ids, a DataFrame, a NetworkX graph or a square sparse matrix.

    Self-loops and repeated edges are dropped and counted. Nodes are numbered by rising degree, ties by id,
    and `labels[key]` is a key's original id.

    >>> graph = Graph([("a", "b"), ("b", "c"), ("c", "a"), ("a", "c"), ("c", "d"), ("d", "d")])
    >>> graph
    Graph of 4 nodes and 4 edges (dropped 1 self-loop and 1 repeat)
    >>> graph.labels.tolist()
    ['d', 'a', 'b', 'c']
    """

    labels: Column
    self_loops_dropped: int
    repeats_dropped: int
    is_small = False
    """Whether it was oriented in NumPy, which leaves its ranges sorted."""
    has_all_nodes = True
    """False if so many nodes were declared that those with no edge had to be left out."""
    notes: tuple[str, ...] = ()
    """How `read_graph` understood the file: the format, the columns taken and the lines skipped."""

    def __init__(self, edges: Any, source: Any = None, target: Any = None) -> None:
        if isinstance(edges, Graph):
            vars(self).update(vars(edges))
            return
        numbered = edges if isinstance(edges, Numbered) else _number_edges(edges, source, target)
        self.is_small = small.is_small(small.STEPS_PER_EDGE * len(numbered.pairs) + len(numbered.labels))
        if self.is_small:
            from explainer.data.small import orient
        else:
            from explainer.data.orientation import orient
        self.oriented = orient(numbered.pairs, len(numbered.labels), numbered.all_are_nodes)
        self.labels = read_only(numbered.labels[self.oriented.ids])
        self.self_loops_dropped = self.oriented.self_loops
        self.repeats_dropped = len(numbered.pairs) - self.self_loops_dropped - self.edge_count
        if not numbered.has_all_nodes:
            self.has_all_nodes = False
            self.notes = (f"left out the nodes with no edge, as there are over {MAX_SPARE_NODES:,}",)

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.labels)

    @property
    def edge_count(self) -> int:
        """The number of distinct edges between two different nodes."""
        return len(self.oriented.neighbours)

    def relations(self) -> Relations:
        """Return xy, yz and xz. Each holds every edge from its lower key to its higher, so triangles have x < y < z.

        >>> xy, yz, xz = Graph([(7, 8), (8, 9), (9, 7)]).relations()
        >>> list(xy)
        [(0, 1), (0, 2), (1, 2)]
        """
        return self._edges, self._edges, self._edges

    @cached_property
    def _edges(self) -> Relation:
        starts, neighbours = self.oriented[:2]
        if self.is_small:
            lower = np.repeat(np.arange(self.node_count, dtype=np.uint32), np.diff(starts))
            return Relation.of_sorted(lower, neighbours.copy(), self.labels)
        from explainer.data.orientation import sorted_columns

        return Relation.of_sorted(*sorted_columns(starts, neighbours), self.labels)

    def __repr__(self) -> str:
        size = f"Graph of {counted(self.node_count, 'node')} and {counted(self.edge_count, 'edge')}"
        if not (self.self_loops_dropped or self.repeats_dropped):
            return size
        loops = counted(self.self_loops_dropped, "self-loop")
        return f"{size} (dropped {loops} and {counted(self.repeats_dropped, 'repeat')})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(Table(repr(self), notes=self.notes)))

    def _repr_html_(self) -> str:
        return Table(repr(self), notes=self.notes)._repr_html_()


class Numbered(NamedTuple):
    """A graph's edges, as pairs of positions in its sorted labels."""

    pairs: Keys
    labels: Column
    all_are_nodes: bool
    """False if `labels` is a table of possible ids, of which only those in an edge are nodes."""
    has_all_nodes: bool = True


def number_with_nodes(first: Column, second: Column, nodes: Sequence[Any]) -> Numbered:
    """Number the two ends of each edge, and keep every one of `nodes`, whether or not it has an edge."""
    if not isinstance(nodes, range):
        (node_keys,), labels = number_together([checked(object_column(nodes), "the graph's nodes", 0)])
        key_of = dict(zip(nodes, node_keys.tolist(), strict=True))
        keys = [np.fromiter(map(key_of.get, ends.tolist()), np.uint32) for ends in (first, second)]
        return Numbered(np.column_stack(keys), labels, True)
    pairs = np.stack([first, second], axis=1, dtype=np.int64)
    if nodes.stop - nodes.start > pairs.size + MAX_SPARE_NODES:
        return _number_edges(pairs, None, None)._replace(has_all_nodes=False)
    return Numbered((pairs - nodes.start).astype(np.uint32), np.arange(nodes.start, nodes.stop), True)


def networkx_ends(graph: Any) -> tuple[Column, Column]:
    """Return the two ends of each edge of a NetworkX graph."""
    edges = list(graph.edges())
    return object_column(u for u, _ in edges), object_column(v for _, v in edges)


def _number_edges(edges: Any, source: Any, target: Any) -> Numbered:
    # A caller who passes one of these libraries' objects has already imported it.
    networkx, sparse = sys.modules.get("networkx"), sys.modules.get("scipy.sparse")
    if networkx and isinstance(edges, networkx.Graph):
        return number_with_nodes(*networkx_ends(edges), list(edges))
    if sparse and sparse.issparse(edges):
        if edges.ndim != 2 or edges.shape[0] != edges.shape[1]:
            raise InputError(
                f"a matrix of shape {edges.shape} is not square, so its rows and columns are different "
                "nodes: it is a bipartite table, not a graph's adjacency matrix"
            )
        entries = edges.tocoo()
        is_edge = entries.data != 0
        return number_with_nodes(entries.row[is_edge], entries.col[is_edge], range(edges.shape[0]))

    columns = pair_columns(edges, "edges", source, target)
    check_they_can_meet(*columns, "the two ends of the edges")
    if all(column.dtype.kind in "iu" for column in columns):
        dtype = common_dtype(columns)
        is_array = isinstance(edges, np.ndarray) and edges.dtype == dtype
        arrays = [np.asarray(edges)] if is_array else columns  # One contiguous array is faster to scan.
        id_count = max(int(ids.max(initial=0)) for ids in arrays) + 1
        dense_limit = min(max(DENSE_IDS_PER_EDGE * len(columns[0]), ALWAYS_DENSE), 2**32 - 1)
        if id_count <= dense_limit and all(
            ids.dtype.kind == "u" or ids.min(initial=0) >= 0 for ids in arrays
        ):
            pairs = arrays[0] if is_array else np.stack(columns, axis=1, dtype=np.uint32, casting="unsafe")
            return Numbered(pairs.astype(np.uint32, copy=False), np.arange(id_count).astype(dtype), False)
    keys, labels = number_together(columns)
    return Numbered(np.column_stack(keys), labels, True)
