import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import explainer as ex
from explainer import datasets
from explainer.data import orientation, small

KARATE = networkx.karate_club_graph()
EDGES = np.array(KARATE.edges)


def edge_set(graph):
    return {frozenset(pair) for pair in graph.labels[np.asarray(graph.relations()[0])].tolist()}


@pytest.mark.parametrize(
    "edges",
    [
        KARATE,
        KARATE.edges,
        networkx.MultiDiGraph(KARATE),
        EDGES.astype(np.uint8),
        EDGES.astype(float),
        EDGES[::-1, ::-1],
        networkx.to_scipy_sparse_array(KARATE),
        scipy.sparse.triu(networkx.to_scipy_sparse_array(KARATE)),
        networkx.to_pandas_edgelist(KARATE)[["weight", "target", "source"]],
        pd.DataFrame(EDGES).reset_index(names="Unnamed: 0"),
    ],
    ids=lambda edges: type(edges).__name__,
)
def test_any_form_gives_the_same_graph(edges, either_path):
    graph = ex.Graph(edges)
    assert edge_set(graph) == set(map(frozenset, KARATE.edges))
    assert graph.labels.tolist() == sorted(KARATE, key=lambda node: (KARATE.degree[node], node))


def test_several_threads_drop_the_same_repeats_and_self_loops_as_numpy():
    edges = datasets.kronecker_edges(15)
    graph, is_loop = ex.Graph(edges), edges[:, 0] == edges[:, 1]
    clean = np.unique(np.sort(edges[~is_loop]), axis=0)
    xy = np.asarray(graph.relations()[0])
    assert np.array_equal(np.unique(np.sort(graph.labels[xy]), axis=0), clean)
    assert (graph.self_loops_dropped, graph.repeats_dropped) == (is_loop.sum(), (~is_loop).sum() - len(clean))
    assert (xy[:, 0] < xy[:, 1]).all() and (np.diff(np.bincount(xy.ravel())) >= 0).all()


def test_columns_are_picked_by_name_and_never_guessed():
    frame = pd.DataFrame({"year": [1, 2, 3], "a": list("pqr"), "b": list("qrp")})
    assert ex.count_triangles(ex.Graph(frame, source="a", target="b")) == 1
    with pytest.raises(ex.InputError, match="source= and target="):
        ex.Graph(frame)
    with pytest.raises(ex.InputError, match="unknown column of edges 'c'"):
        ex.Graph(frame, source="a", target="c")


def test_tuples_may_be_ids_and_isolated_nodes_stay(either_path):
    grid = networkx.triangular_lattice_graph(2, 2)
    grid.add_node("alone")
    assert ex.Graph(grid).node_count == len(grid)
    assert ex.count_triangles(list(grid.edges)) == ex.count_triangles(grid) == 4


def test_a_stored_zero_is_not_an_edge_and_a_matrix_must_be_square():
    assert ex.Graph(scipy.sparse.coo_array(([1, 0], ([0, 1], [1, 2])), shape=(3, 3))).edge_count == 1
    assert ex.Graph(scipy.sparse.coo_array(([1], ([0], [2**40])), shape=(2**41, 2**41))).edge_count == 1
    with pytest.raises(ex.InputError, match="not square"):
        ex.Graph(scipy.sparse.eye(18, 14))


def test_an_empty_graph_has_no_triangles(either_path):
    assert ex.count_triangles([]) == 0 and ex.list_triangles([(1, 1)]).shape == (0, 3)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=80), st.booleans(), st.booleans())
def test_numpy_and_the_compiled_loops_orient_alike(pairs, keep_isolated, is_simple):
    pairs = {(min(pair), max(pair)) for pair in pairs if len({*pair}) == 2} if is_simple else pairs
    edges = np.array([*pairs], np.uint32).reshape(-1, 2)
    plain, fast = (module.orient(edges, 10, keep_isolated) for module in (small, orientation))
    fast = fast._replace(neighbours=orientation.sorted_columns(*fast[:2])[1])
    assert all(map(np.array_equal, plain, fast))


def test_a_large_sparse_matrix_keeps_its_nodes_with_no_edge(either_path):
    assert ex.Graph(scipy.sparse.coo_array(([1], ([0], [1])), shape=(9000, 9000))).node_count == 9000
