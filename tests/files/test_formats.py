import csv

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from cases import shared

import explainer as ex

KARATE = networkx.karate_club_graph()
EDGES = np.array(KARATE.edges)


def test_every_public_file_gives_its_count_with_no_options():
    folder = shared("graphs")
    expected = {
        row["file"]: int(row["triangles"])
        for row in csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t")
    }
    assert {name: ex.count_triangles(ex.read_graph(folder / name)) for name in expected} == expected != {}


def metis(path, code, before, after):
    """Write the club, and a 35th node with no edge."""
    rows = (before + " ".join(f"{other + 1}{after}" for other in KARATE[node]) for node in KARATE)
    path.write_text(f"% karate\n35 78 {code}\n" + "\n".join(rows) + f"\n{before}\n")


WRITERS = {
    "sparse.mtx": lambda path: scipy.io.mmwrite(path, networkx.to_scipy_sparse_array(KARATE)),
    "dense.mtx": lambda path: scipy.io.mmwrite(path, networkx.to_numpy_array(KARATE)),
    "k.gml": lambda path: networkx.write_gml(KARATE, path),
    "k.gml.gz": lambda path: networkx.write_gml(networkx.MultiDiGraph(KARATE), path),
    "gml.txt": lambda path: path.write_text(
        "\n".join(networkx.generate_gml(networkx.MultiGraph([*KARATE.edges] * 2))).replace("multigraph 1", "")
    ),
    "k.graphml": lambda path: networkx.write_graphml(KARATE, path),
    "graphml.xml": lambda path: networkx.write_graphml(KARATE, path),
    "k.net": lambda path: networkx.write_pajek(KARATE, path),
    "k.parquet": lambda path: networkx.to_pandas_edgelist(KARATE).iloc[:, ::-1].to_parquet(path),
    "names.parquet": lambda path: pd.DataFrame(EDGES.astype(str), columns=["a", "b"]).to_parquet(path),
    "k.npy": lambda path: np.save(path, EDGES),
    "rows.npy": lambda path: np.save(path, EDGES.T.astype(float)),
    "plain.graph": lambda path: metis(path, "", "", ""),
    "weighted.metis": lambda path: metis(path, "011 2", "7 7 ", " 3"),
    "metis.txt": lambda path: metis(path, "1", "", " 3"),
    "k.col": lambda path: path.write_text(
        "c karate\np edge 34 78\n" + "".join(f"e {a} {b}\n" for a, b in EDGES + 1)
    ),
    "k.gr": lambda path: path.write_text("p sp 34 78\n" + "".join(f"a {a} {b} 9\n" for a, b in EDGES + 1)),
}


@pytest.mark.filterwarnings("ignore:.*not processed")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_karate_club(name, tmp_path):
    WRITERS[name](tmp_path / name)
    graph = ex.read_graph(tmp_path / name)
    nodes = 35 if name in ("plain.graph", "weighted.metis", "metis.txt") else 34  # See `metis`.
    assert (graph.node_count, graph.edge_count, ex.count_triangles(graph)) == (nodes, 78, 45)


@pytest.mark.filterwarnings("ignore:.*not processed")
@pytest.mark.parametrize("name", [name for name in WRITERS if name != "k.net"])
def test_a_truncated_file_is_refused(name, tmp_path):
    """Pajek is left out: it states no number of edges."""
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ex.InputError, match=name):
        ex.read_graph(path)


BANNER = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mtx", BANNER + "18 14 1\n1 2\n", "18 by 14 matrix.*not square"),
        ("a.mtx", BANNER + "9 9 99999999999\n1 2\n", "promises 99,999,999,999 entries"),
        ("a.mtx", BANNER.replace("coordinate pattern", "array real") + "999999 999999\n1\n", "truncated"),
        ("a.mtx", BANNER + "3 3 2\n1 2\n1 9\n", "Line 4"),
        ("a.mtx", "3 3 1\n1 2\n", "format='edges'"),
        ("a.graph", "99999999999 99999999999\n2\n1\n", "truncated, or is not METIS"),
        ("a.graph", "4 2\n2\n3\n4\n1\n", "4 ends that do not pair up"),
        ("a.graph", "3 2\n2\n1 x\n", "line 3: 'x' is not a node"),
        ("a.graph", "1 2\n2 3\n3 1\n", "line 2.*not a node"),
        ("a.clq", "p edge 3 2\ne 1 2\ne 3\n", "line 3"),
        ("a.net", "*Vertices 4 2\n*Edges\n1 3\n", "bipartite"),
        ("a.net", "*Vertices 2\n*Matrix\n0 1\n1 0\n", r"Pajek section, \*Matrix"),
        ("a.graphml", "<graphml><graph></graph><graph></graph></graphml>", "several graphs"),
        ("a.xlsx", "PK", ".xlsx files are not read"),
        ("a.txt", "digraph G {\n a -> b\n}", "DOT"),
        ("a.txt", "<!DOCTYPE html>\n<p>Not found</p>", "HTML"),
    ],
)
def test_a_file_that_is_not_a_graph_is_refused_with_the_reason(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ex.InputError, match=message):
        ex.read_graph(tmp_path / name)


def test_a_false_size_in_a_header_allocates_nothing(tmp_path):
    (tmp_path / "a.mtx").write_text(BANNER + "99999999999 99999999999 1\n1 99999999999\n")
    assert ex.read_graph(tmp_path / "a.mtx").labels.tolist() == [1, 99999999999]
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<i8", "fortran_order": False, "shape": (10**12, 2)}
        )
    with pytest.raises(ex.InputError, match="not valid"):
        ex.read_graph(tmp_path / "a.npy")


def test_a_wide_array_needs_its_columns_and_format_overrides_a_suffix(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([EDGES[:, 0] * 0, EDGES]))
    with pytest.raises(ex.InputError, match="source="):
        ex.read_graph(tmp_path / "a.npy")
    assert ex.read_graph(tmp_path / "a.npy", source="1", target="2").edge_count == 78
    np.savetxt(tmp_path / "a.graph", EDGES, "%d")
    assert ex.read_graph(tmp_path / "a.graph", format="edges").edge_count == 78


def test_a_stored_zero_is_not_an_edge(tmp_path):
    (tmp_path / "a.mtx").write_text(BANNER.replace("pattern", "real") + "3 3 3\n1 2 1\n2 3 5\n3 1 0\n")
    assert ex.read_graph(tmp_path / "a.mtx").edge_count == 2


@pytest.mark.parametrize("name", ["a.gml", "a.txt"])
@pytest.mark.parametrize(
    "start", ['Creator "graph [" graph [ multigraph 0', "# graph [\nVersion 1.0 graph ["]
)
def test_gml_may_repeat_an_edge_however_it_starts(name, start, tmp_path):
    nodes = 'node [ id 1 label "multigraph 1" ] node [ id 2 label "graph [" ]'
    (tmp_path / name).write_text(f"{start} {nodes} {'edge [ source 1 target 2 ] ' * 2}]")
    graph = ex.read_graph(tmp_path / name)
    assert (sorted(graph.labels), graph.repeats_dropped) == (["graph [", "multigraph 1"], 1)


DECLARED = {
    "a.mtx": BANNER + "5 5 3\n1 2\n2 4\n4 1\n",
    "a.graph": "5 3\n2 4\n1 4\n\n1 2\n",
    "a.clq": "p edge 5 3\ne 1 2\ne 2 4\ne 4 1\n",
    "numbers.net": "*Vertices 5\n*Edges\n1 2\n2 4\n4 1\n",
    "some labels.net": '*Vertices 5\n1 "a"\n2 "b"\n3 "c"\n4 "d"\n*Edgeslist\n1 2 4\n2 4\n',
}
WITH_LONE_NODES = networkx.union(networkx.cycle_graph([1, 2, 4]), networkx.empty_graph([3, 5]))
DECLARED["a.gml"] = "\n".join(networkx.generate_gml(WITH_LONE_NODES))
DECLARED["a.graphml"] = "\n".join(networkx.generate_graphml(WITH_LONE_NODES))
DECLARED["a.net"] = "\n".join(networkx.generate_pajek(WITH_LONE_NODES))


@pytest.mark.parametrize("name", DECLARED)
def test_declared_nodes_with_no_edge_are_kept(name, tmp_path, either_path):
    (tmp_path / name).write_text(DECLARED[name])
    table = ex.node_triangles(ex.read_graph(tmp_path / name))
    assert table.clustering.mean() == networkx.average_clustering(WITH_LONE_NODES) == 0.6
    assert list(map(str, table.index[table.degree == 0])) in (["3", "5"], ["5", "c"])


@pytest.mark.parametrize(
    "text",
    [BANNER + "{0} {0} 1\n1 2\n", "p edge {0} 1\ne 1 2\n", '*Vertices {0}\n1 "a"\n2 "b"\n*Edges\n1 2\n'],
)
def test_too_many_declared_nodes_give_a_count_but_no_table_of_nodes(text, tmp_path):
    (tmp_path / "a.txt").write_text(text.format(3_000_000_000))
    graph = ex.read_graph(tmp_path / "a.txt")
    assert graph.edge_count == 1 and "left out the nodes with no edge" in graph.notes[-1]
    with pytest.raises(ex.InputError, match="nodes with no edge"):
        ex.node_triangles(graph)


def test_parquet_may_hold_numbers_beside_text(tmp_path):
    pd.DataFrame({"a": [1, 2, 3], "b": ["2", "3", "1"]}).to_parquet(tmp_path / "a.parquet")
    assert ex.count_triangles(ex.read_graph(tmp_path / "a.parquet")) == 1
