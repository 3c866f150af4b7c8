from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import networkx
import numpy as np
import pandas as pd
import pyarrow
import pytest
from cases import EDGE_CASES, REFERENCE, TOP, as_tuples, check_reference, check_run, set_join
from hypothesis import given, settings
from hypothesis import strategies as st

import explainer as ex
from explainer import datasets
from explainer.backends.run import KERNELS
from explainer.base import memory
from explainer.data import small

KEY_SETS = [range(4), range(9), [0, 1, 2, 2**31, TOP - 1, TOP]]
joins = st.sampled_from(KEY_SETS).flatmap(
    lambda keys: st.tuples(*[st.lists(st.tuples(*[st.sampled_from(keys)] * 2), max_size=30)] * 3)
)


@settings(max_examples=60)
@given(joins, st.integers(1, 12), st.integers(1, 40), st.sampled_from(KERNELS), st.integers(0, 9))
def test_the_simulator_agrees_with_sets(relations, unit, threads, kernels, seed):
    check_run(*relations, unit, backend="simulator", kernels=kernels, threads_per_block=threads, seed=seed)


@pytest.mark.usefixtures("either_path")
@settings(max_examples=200)
@given(joins, st.integers(1, 12))
def test_the_cpu_agrees_with_sets(relations, unit):
    expected = as_tuples(check_run(*relations, unit, backend="cpu").triangles)
    assert as_tuples(ex.triangle_join(*relations)) == expected
    assert ex.count_join(*relations) == len(expected)
    batches = [as_tuples(batch) for batch in ex.iter_join(*relations, batch_rows=unit)]
    assert batches == [expected[start : start + unit] for start in range(0, len(expected), unit)]


@pytest.mark.parametrize("name", REFERENCE)
def test_the_cpu_equals_the_reference(name):
    check_reference(name, backend="cpu")


@pytest.mark.parametrize("name", EDGE_CASES)
def test_the_cpu_matches_the_oracle_on_edge_cases(name):
    check_run(*EDGE_CASES[name], 7, backend="cpu")


def spread(relations):
    return [np.asarray(relation) * np.uint32(2_654_435_761) for relation in relations]


@pytest.mark.parametrize(
    "make",
    [
        lambda: datasets.kronecker(12).relations(),
        lambda: spread(datasets.kronecker(12).relations()),
        lambda: datasets.uniform(300_000, 100_000),
        lambda: spread(datasets.uniform(300_000, 100_000)),
        lambda: datasets.hubs(100_000),
        lambda: datasets.looped_star(100_000),
        lambda: datasets.skewed(20_000, 3000, skew=1.2),
    ],
    ids=["marks", "numbered marks", "little work", "searches", "hubs", "star", "skew"],
)
def test_each_threaded_method_matches_the_oracle(make):
    relations = make()
    run = ex.run_plan(ex.build_plan(*relations, 1000), "cpu")
    ex.verify_plan(run, *relations).raise_if_failed()
    assert len(run.triangles) == ex.count_join(*relations) > 0
    assert np.array_equal(np.concatenate(list(ex.iter_join(*relations, 50_001))), run.triangles)


@pytest.mark.usefixtures("either_path")
@settings(max_examples=100)
@given(st.integers(0, 200), st.floats(0, 1), st.integers(0, 99))
def test_graph_counts_agree_with_networkx(nodes, density, seed):
    graph = networkx.gnp_random_graph(nodes, density**3, seed)
    assert ex.count_triangles(graph) == sum(networkx.triangles(graph).values()) // 3
    assert ex.node_triangles(graph)["triangles"].to_dict() == networkx.triangles(graph)


@pytest.mark.parametrize("nodes", [0, 3, 511, 512, 513, 2047, 2049, 2600, 9000])
def test_the_hubs_matrix_gives_the_joins_rows_in_its_order(nodes, monkeypatch):
    monkeypatch.setattr(small, "FREE_STEPS", -1)
    monkeypatch.setattr(small, "ALLOWED_STEPS", -10)
    ends = nodes * np.random.default_rng(nodes).random((30 * nodes, 2)) ** 2
    graph = ex.Graph(ends.astype(int))
    rows = graph.labels[ex.triangle_join(*graph.relations())]
    assert np.array_equal(ex.list_triangles(graph), rows) and ex.count_triangles(graph) == len(rows)


def test_repeated_work_moves_from_numpy_to_the_compiled_loops(monkeypatch):
    monkeypatch.setattr(small, "_spent", 0)
    edges = datasets.kronecker_edges(10)
    paths = [ex.Graph(edges).is_small for _ in range(80)]
    assert paths[0] and not paths[-1] and paths == sorted(paths, reverse=True)
    assert ex.Graph(edges[:99]).is_small


def test_whether_work_stays_in_numpy_follows_from_the_arguments():
    assert small.stays_in_numpy(small.ALLOWED_STEPS, steps_so_far=0, numba_is_loaded=False)
    assert not small.stays_in_numpy(small.ALLOWED_STEPS, steps_so_far=1, numba_is_loaded=False)
    assert not small.stays_in_numpy(small.ALLOWED_STEPS, steps_so_far=0, numba_is_loaded=True)
    assert small.stays_in_numpy(small.FREE_STEPS, steps_so_far=10**12, numba_is_loaded=True)


@pytest.mark.parametrize(
    "ids", ["abcd", [-5, 0, 7, 2**40], [2**64 - k for k in (1, 2, 3, 4)], [1, "1", (1, 2), 2.5]]
)
def test_triangles_come_once_in_the_users_ids(ids, either_path):
    edges = list(combinations(ids, 2))
    found = ex.list_triangles(edges).tolist()
    assert len(found) == 4 and set(map(frozenset, found)) == set(map(frozenset, combinations(ids, 3)))
    assert ex.list_triangles([(b, a) for a, b in reversed(edges)] + edges[:1]).tolist() == found


@pytest.mark.parametrize(
    "ids", [["b", "a", "é"], [-1, 5, 2**33], [2**53, 2**53 + 1, 2**63 + 1], [-1, 2**63, 2**70]]
)
def test_other_keys_are_numbered_together_and_come_back(ids, either_path):
    a, b, c = ids
    xy, yz, xz = [(a, b), (b, b), (a, b)], [(b, c), (b, a)], [(a, c), (b, a), (b, c)]
    assert as_tuples(ex.triangle_join(xy, yz, xz)) == set_join(xy, yz, xz)
    assert [row for batch in ex.iter_join(xy, yz, xz, 2) for row in as_tuples(batch)] == set_join(xy, yz, xz)


def test_mixed_signed_and_unsigned_columns_keep_large_ids_apart():
    def frame(first, second):
        return pd.DataFrame({"a": np.array(first, np.uint64), "b": np.array(second, np.int64)})

    big = 2**53
    rows = ex.triangle_join(frame([big, big + 1], [1, 1]), frame([1], [big + 1]), frame([big + 1], [big + 1]))
    assert rows.tolist() == [[big + 1, 1, big + 1]]


def test_one_iterator_may_be_passed_as_all_three_relations():
    edges = iter([(0, 1), (0, 2), (1, 2)])
    assert ex.count_join(edges, edges, edges) == 1


def test_several_threads_may_call_at_once():
    graph = datasets.kronecker(13)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: len(ex.list_triangles(graph)), range(4))) == {ex.count_triangles(graph)}


def test_a_result_too_large_for_memory_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**8)
    keys = np.indices((300, 300)).reshape(2, -1).T
    with pytest.raises(ex.InputError, match=r"27,000,000 rows would take 0.3 GB.*iter_join"):
        ex.triangle_join(keys, keys, keys)
    assert len(next(ex.iter_join(keys, keys, keys))) == 1_000_000


def test_iter_join_checks_its_input_before_the_first_batch():
    with pytest.raises(ex.InputError, match="batch_rows"):
        ex.iter_join([], [], [], batch_rows=0)


@pytest.mark.parametrize("table", [pd.DataFrame, pyarrow.table, pyarrow.record_batch])
def test_every_join_function_follows_the_column_names(table):
    tables = table({"x": [1], "y": [2]}), table({"z": [3], "y": [2]}), table({"Z": [3], "w": [0], "X": [1]})
    assert ex.count_join(*tables) == 1
    assert ex.triangle_join(*tables).tolist() == next(ex.iter_join(*tables)).tolist() == [[1, 2, 3]]
    assert ex.run_plan(ex.build_plan(*tables), "cpu").triangles.tolist() == [[1, 2, 3]]
    assert ex.verify_plan({"triangles": [[1, 2, 3]]}, *tables).ok


def test_a_dataframe_with_another_relations_column_names_is_refused():
    xy, yz, xz = (pd.DataFrame([(1, 2)], columns=list(name)) for name in ("xy", "yz", "xz"))
    with pytest.raises(ex.InputError, match="yz is headed xz, and is given as yz"):
        ex.count_join(xy, xz, yz)


@pytest.mark.parametrize("names", [("y", "x"), ("target", "source")])
def test_a_dataframe_passed_three_times_has_one_direction(names):
    edges = pd.DataFrame([(2, 1), (3, 2), (3, 1)], columns=names)
    assert ex.triangle_join(edges, edges, edges).tolist() == [[1, 2, 3]]
