import re

import networkx
import pytest

import explainer as ex

GRAPH = networkx.Graph([("Ann", "Bo"), ("Bo", "Cy"), ("Ann", "Cy"), ("Cy", "Di")])
GRAPH.add_node("Ed")
FRAME = networkx.to_pandas_adjacency(GRAPH, dtype=int)
SAVED = {
    "pandas": FRAME.to_csv(),
    "floats and tabs": (FRAME / 4).to_csv(sep="\t"),
    "decimal commas": (FRAME / 4).to_csv(sep=";", decimal=","),
    "booleans": FRAME.astype(bool).to_csv(),
    "empty for no edge": FRAME.to_csv().replace("0", ""),
    "a named corner": FRAME.to_csv(index_label="name"),
    "R's write.csv": FRAME.to_csv(quoting=2),
    "R's write.table": FRAME.to_csv(sep=" ", quoting=2, index_label=False),
    "printed": FRAME.to_string(),
    "rows in another order": FRAME[::-1].to_csv(),
    "one half": networkx.to_pandas_adjacency(networkx.DiGraph(list(GRAPH.edges)))
    .reindex(index=FRAME.index, columns=FRAME.columns)
    .to_csv(),
    "a title and a comment": "Friends\n# who knows whom\n\n" + FRAME.to_csv(),
}


def read(tmp_path, text):
    (tmp_path / "matrix.csv").write_text(text)
    return ex.read_graph(tmp_path / "matrix.csv")


def assert_same(graph, expected):
    edges = graph.labels[list(map(list, graph.relations()[0]))].tolist()
    assert set(map(frozenset, edges)) == set(map(frozenset, expected.edges))
    assert sorted(graph.labels) == sorted(expected)


@pytest.mark.parametrize("how", SAVED)
def test_a_labelled_matrix_is_read_with_all_its_nodes(how, tmp_path):
    assert_same(read(tmp_path, SAVED[how]), GRAPH)


@pytest.mark.parametrize("corner", [None, False, "id"])
@pytest.mark.parametrize("names", [range(3), range(1, 6), range(250), "xyz", "uvw", "ab", ["1", "b", "c"]])
def test_any_names_may_head_a_matrix(names, corner, tmp_path):
    expected = networkx.path_graph(names)
    text = networkx.to_pandas_adjacency(expected, dtype=int).to_csv(index_label=corner)
    assert_same(read(tmp_path, text), expected)


@pytest.mark.parametrize(
    "text", [",0,1,2\n0,1,2,5\n1,2,3,5\n2,3,1,5\n", "a,b\na,c\nb,c\n", "1 2 3\n2 3 1\n3 1 1\n"]
)
@pytest.mark.parametrize("decimals", ["", ".0"])
def test_an_edge_list_that_is_square_by_chance_stays_one(text, decimals, tmp_path):
    header, _, rows = text.partition("\n")
    graph = read(tmp_path, header + "\n" + re.sub(r"(?<=,)\d", rf"\g<0>{decimals}", rows))
    assert (graph.edge_count, ex.count_triangles(graph)) == (3, 1) and "matrix" not in str(graph.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAME[:3].to_csv(), "line 1 .*one row and one column"),
        (FRAME.to_csv().replace("Di,0", "Di,#N/A"), "line 5 .*must be a number"),
        (FRAME.to_csv().replace("Di,0", "Di,0,0"), "line 5 .*does not fit"),
        (FRAME.to_csv() + "Total,2,2,3,1,0\n", "line 7 .*does not fit"),
        (FRAME.to_csv().replace(",Bo", ",Bo.1"), "line 3 .*does not fit"),
        (FRAME.to_csv() + "Ed,1,0,0,0,0\n", "line 7 .*repeated"),
    ],
)
def test_a_broken_matrix_is_an_error_with_its_line(text, message, tmp_path):
    with pytest.raises(ex.InputError, match=message):
        read(tmp_path, text)
