"""Ids of different types match if they are equal, and types that can never be equal are an error."""

from datetime import date, datetime

import networkx
import numpy as np
import pandas as pd
import pytest

import explainer as ex

DAY = "2024-01-02"


def joined(one, other):
    return ex.count_join(pd.DataFrame({"x": [0], "y": one}), pd.DataFrame({"y": other, "z": [5]}), [(0, 5)])


@pytest.mark.parametrize("missing", [float("nan"), np.float32("nan"), pd.NaT, pd.NA])
def test_a_missing_node_is_refused(missing):
    with pytest.raises(ex.InputError, match="missing"):
        ex.count_triangles(networkx.Graph([(1, 2), (2, 3), (1, missing)]))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([7], ["7"]),
        ([7.5], ["7.5"]),
        ([b"a"], ["a"]),
        (pd.to_datetime([DAY]), [DAY]),
        (pd.to_datetime([DAY]), pd.to_datetime([DAY], utc=True)),
    ],
)
def test_types_that_are_never_equal_are_an_error(one, other):
    with pytest.raises(ex.InputError, match=r"y in xy and yz are .* never equal"):
        joined(one, other)
    with pytest.raises(ex.InputError, match="never equal"):
        ex.Graph(pd.DataFrame({"a": one, "b": other}))


@pytest.mark.parametrize(
    "other", [np.array([DAY], "M8[s]"), [date(2024, 1, 2)], pd.Series([datetime(2024, 1, 2)], dtype=object)]
)
def test_equal_times_are_equal_in_any_unit(other):
    assert joined(np.array([DAY], "M8[ns]"), other) == 1
    edges = pd.DataFrame({"a": np.array([1, 2, 3], "m8[s]"), "b": np.array([2000, 3000, 1000], "m8[ms]")})
    assert ex.count_triangles(edges) == 1 and joined([7], ["tea"]) == 0


@pytest.mark.parametrize(
    "graph",
    [
        networkx.les_miserables_graph(),
        networkx.grid_2d_graph(3, 3),
        networkx.empty_graph(2),
        networkx.Graph(),
        networkx.powerlaw_cluster_graph(6000, 7, 0.5, 1),
    ],
    ids=str,
)
def test_degrees_triangles_and_clustering_match_networkx(graph):
    table = ex.node_triangles(graph)
    assert table["degree"].to_dict() == dict(graph.degree)
    assert table["triangles"].to_dict() == networkx.triangles(graph)
    assert table["clustering"].to_dict() == networkx.clustering(graph)
