"""One graph, saved in the ways that people save it. Its answer is two triangles."""

import bz2
import gzip
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from cases import DATA

import explainer as ex
from explainer.cli import main

EDGES = [(1, 2), (2, 3), (3, 1), (3, 4), (4, 1), (5, 4)]
NAMES = ["", "Erdős, Paul", "NA", 'Ann "A" Lee', "C#", "null"]


def lines(pattern, end="\n"):
    return "".join(pattern.format(a, b, row=row) + end for row, (a, b) in enumerate(EDGES))


def frame(names=range(6), columns=("a", "b")):
    return pd.DataFrame([(names[a], names[b]) for a, b in EDGES], columns=columns)


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="edges.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ex.read_graph(tmp_path / name, **options)

    return save_and_read


def assert_same(graph, names=range(6)):
    found = {frozenset(pair) for pair in graph.labels[list(map(list, graph.relations()[0]))].tolist()}
    assert found == {frozenset((names[a], names[b])) for a, b in EDGES} and ex.count_triangles(graph) == 2


SAVED = {
    "spaces": lines("  {}   {} "),
    "tabs and spaces": lines("{}\t{}").replace("\t", " ", 1),
    "commas": lines("{}, {}"),
    "semicolons and decimal commas": lines("{};{};0,5"),
    "spaces and decimal commas": lines("{} {} 0,5"),
    "quoted": '"a","b"\n' + lines('"{}","{}"'),
    "CRLF and a BOM": "\ufeff" + lines("{},{}", "\r\n"),
    "CR": lines("{} {}", "\r"),
    "CR CR LF": lines("{}\t{}", "\r\r\n"),
    "no last line end": lines("{} {}").rstrip(),
    "comments": "# a, b\n% c\n" + lines("{} {} # note\n// more") + "# end",
    "empty rows": "\n,,\n" + lines("{},{},\n,,\n  "),
    "a title": "Friends of the club, 2024\n\nfirst,second\n" + lines("{},{}"),
    "a padded title": "Friends;;\nfirst;second;w\n" + lines("{};{};1"),
    "a sentence": "Edges of my network\n" + lines("{} {}"),
    "one number": "5\n" + lines("{} {}"),
    "a spreadsheet's separator line": "sep=;\n" + lines("{};{}"),
    "floats": lines("{}.0,{}.0"),
    "savetxt": lines("{:.18e} {:.18e}"),
    "networkx": lines("{} {} {{'weight': 1, 'kind': 'a b'}}"),
    "weights that come and go": lines("{} {}").replace("\n", " 0.5\n", 2),
    "Source and Target anywhere": "Weight,Target,Label,Source\n" + lines("9,{1},x y,{0}"),
    "Gephi": "Id,Source,Target\n" + lines("{row},{},{}"),
    "pandas": frame().to_csv(),
    "pandas' default names": frame(columns=(0, 1)).to_csv(),
    "pandas twice": frame().reset_index(names="Unnamed: 0").to_csv(sep="\t"),
    "trailing comments with each marker": lines("{},{} % a, b").replace("%", "//", 2),
    "a line break in the header": '"first\nend",second,note\n' + lines("{},{},x"),
    "notes of several lines": "source,target,note\n"
    + lines('{},{},"one\n\n# two, or three, or so\n% ""4"""'),
    "notes from the first row on": lines('{}\t{}\t"one\n// two"'),
    "R": '"a" "b"\n' + lines('"{row}" {} {}'),
}


@pytest.mark.parametrize("how", SAVED)
def test_every_way_of_saving_gives_the_same_graph(how, read):
    assert_same(read(SAVED[how]))


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("header", [False, ["Source", "Target"]])
@pytest.mark.parametrize(
    "names", [NAMES, ["", "a", "7", "b", "c", "d"], [2**63 + k for k in range(6)], [k - 3 for k in range(6)]]
)
def test_ids_come_back_as_they_were_written(names, header, separator, read):
    assert_same(read(frame(names).to_csv(sep=separator, header=header, index=False)), names)


def test_a_tiny_file_may_have_more_columns_than_rows(read):
    assert ex.count_triangles(read("1 2 1 2001\n2 3 1 2002\n3 1 2 2003\n")) == 1


def test_the_row_names_that_r_writes_are_not_ids(read):
    assert ex.count_triangles(read('"V1" "V2"\n"1" "A" "B"\n"2" "B" "C"\n"3" "A" "C"\n')) == 1


def test_an_accent_is_one_letter_however_it_is_encoded(read):
    assert ex.count_triangles(read("Zo\u00eb,b\nb,c\nc,Zoe\u0308\n")) == 1


def test_compressed_files_and_other_encodings_are_read(read):
    assert_same(read(gzip.compress(lines("{} {}").encode()), "e.txt.gz"))
    assert_same(read(bz2.compress(lines("{} {}").encode()), "e.bz2"))
    assert_same(read(lines("{} {}").encode("utf-16"), encoding="utf-16"))


def test_what_was_taken_and_dropped_is_reported(read):
    graph = read("Report\nw,from,to\n" + lines("1,{},{}") + "1,2,1\n1,5,5\n")
    assert graph.notes == ("skipped line 1, a title", "took columns 'from' and 'to'")
    assert (graph.self_loops_dropped, graph.repeats_dropped) == (1, 1)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (lines("{row},{},{}"), "row numbers", {"source": 1, "target": 2}),
        ("id,a,b\n" + lines("{0},{0},{1}"), "not clear which", {"source": "a", "target": "b"}),
        ("5 6\n" + lines("{} {}"), "numbers of nodes and edges", {"header": True}),
        (lines("{} {}").replace("\n", " 9\n", 1), "line 1.*3 columns", {"source": 0, "target": 1}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, options, read):
    with pytest.raises(ex.InputError, match=rf"{message}.*{next(iter(options))}="):
        read(content)
    assert_same(read(content, **options))


def test_hashtags_and_words_among_numbers_need_their_options(read):
    tags = ["", *(f"#{letter}" for letter in "ab"), *"cde"]
    for names, option in ((tags, {"comment": ""}), (["", "1", "2", "3", "4", "x"], {"text_ids": True})):
        content = frame(names).to_csv(header=False, index=False)
        with pytest.raises(ex.InputError, match=f"{next(iter(option))}="):
            read(content)
        assert_same(read(content, **option), names)


LONG = "".join(f"{k} {k * 7 % 1000}\n" for k in range(5000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# c\n1 2\n\n3\n2 3\n", "line 4.*one is missing"),
        ("1,2\r\r\n,3\r\r\n2,3\r\r\n", "line 2.*one is missing"),
        ("1\t2\t7\n2\t\t7\n3\t1\t7\n", "line 2.*one is missing"),
        ("1 x\n2 3\n3 1\n", "line 1.*'x' is not a number"),
        ("1 2\n2 3\nTotal 2\n", "line 3.*'Total' is not a number"),
        ("1,2\n#N/A,3\n3,1\n", "line 2.*not a number"),
        ("source,weight\na,1\n", "not clear which"),
        ("1 2\n2.5 3\n", "line 2.*not a whole number"),
        ("1,2\n1.23457E+15,3\n", "line 2.*spreadsheet has rounded"),
        ('a,b\n"c,d\ne,f\n', "line 2.*quotation mark"),
        ("a,b\nSmith, J,b\nb,c\n", "line 2.*needs quotes"),
        ("New York Boston\nBoston Rome\nRome Paris\n", "line 1.*a space in it needs quotes"),
        ("Ann Lee Bo Chen\nAnn Lee Cy Diaz\n", "line 1.*spaces in them"),
        ("from to\nAnn Lee Bo Chen\nBo Chen Cy Diaz\n", "line 2.*spaces in them"),
        ('source,target,note\na,b,"x\ny\nz"\nb,,w\n', "line 5.*one is missing"),
        ('source,target,note\na,b,"5 inch\nb,c,x\nc,a,6"\n', "line 2.*quotation mark"),
        (LONG + "7\n", "line 5001.*one is missing"),
        (LONG + "7 oops\n", "line 5001.*not a number"),
        (LONG + "1 2 3 4\n", "line 5001.*4 columns"),
        ("1 2 3 4\n2 3\n3 4\n", "adjacency list"),
        ("0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n", "adjacency matrix"),
        ("0,1,2,3\n0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n", "adjacency"),
        ("1 2 3 3 4\n2 3 1 4 1\n", "along its rows"),
        ("0 5 2\n5 0 7\n2 7 0\n", "adjacency matrix"),
        ("1 2 3 4\n2 1 3 4\n3 1 2 4\n4 3 2 1\n", "adjacency"),
        ("1: 2 3\n2: 1 3\n3: 1 2\n", "adjacency list"),
        ("from,to\na,b\nfrom,to\nb,c\n", "header comes again"),
        ("(0, 0) (0, 1)\n(0, 1) (1, 1)\n", "brackets|not a number"),
        ("from,to\n1,2\n2,NULL\n1,NULL\n", "line 3.*not a number"),
        ("4 3 3\n1 2 1\n2 3 1\n3 1 1\n", "not square"),
        ("(1, 2)\n(2, 3)\n(3, 1)\n", "brackets"),
        ("% bip unweighted\n1 1\n", "marked bipartite"),
        ("", "is empty"),
        ("# only this\n", "no edges"),
        ("source,target\n", "no edges"),
        ("1\n2\n", "two ids"),
        ("é a\n".encode("cp1252"), "encoding="),
        ("1 2\n".encode("utf-16-le"), "encoding="),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_broken_file_is_an_error_with_its_line(content, message, read):
    with pytest.raises(ex.InputError, match=message):
        read(content)


def test_a_truncated_gzip_is_reported_as_truncated(read):
    with pytest.raises(ex.InputError, match="truncated"):
        read(gzip.compress(LONG.encode())[:-30], "e.gz")


def test_join_numbers_three_tables_together_and_writes_no_formula(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    big = 2**53
    Path("xy.csv").write_text("user,drink\n=1+1,7\n=1+1,7\nBo,tea\nCy,tea\n")
    Path("yz.csv").write_text(f"drink,cafe\n7,{big}\n7,{big + 1}\n")
    Path("xz.csv").write_text(f"user,cafe\n=1+1,{big + 1}\n")
    assert main(["join", "xy.csv", "yz.csv", "xz.csv", "--out", "out.csv"]) == 0
    assert Path("out.csv").read_text() == f"x,y,z\n'=1+1,7,{big + 1}\n"
    assert "dropped 1 repeated row" in capsys.readouterr().err
    assert (
        main(["join", "xy.csv", "yz.csv", "xz.csv", "--out", "out.npy"]) == 2 and not Path("out.npy").exists()
    )


def test_headers_that_would_join_with_each_other_are_not_taken_for_keys(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "xy": "user,item\nann,tea\n",
        "yz": "item,tag\ntea,hot\n",
        "xz": "user,tag\nann,hot\n",
    }.items():
        Path(name).write_text(text)
    assert main(["join", "xy", "yz", "xz"]) == 2 and "--header" in capsys.readouterr().err
    assert (
        main(["join", "xy", "yz", "xz", "--header"]) == 0
        and capsys.readouterr().out == "x,y,z\nann,tea,hot\n"
    )


@pytest.mark.parametrize(
    "case", tomllib.loads((DATA / "misread.toml").read_text("utf-8"))["file"], ids=lambda case: case["name"]
)
def test_a_file_that_was_once_misread_is_read_correctly_or_refused(case, read):
    try:
        graph = read(case["text"], case["name"])
    except ex.InputError as error:
        assert case["may_refuse"] and case["says"] in str(error)
    else:
        assert (ex.count_triangles(graph), graph.edge_count) == (case["triangles"], case["edges"])
        assert case.get("note", "") in " ".join(graph.notes)
        assert len(ex.node_triangles(graph)) == case.get("nodes", graph.node_count)


@pytest.mark.parametrize("repeats", [1, 500])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "0.5,{},{}"),
        ("", "1700000000 {} {}"),
        ("", "Mon;{};{}"),
        ("", "{} -> {}"),
        ("year,a,b\n", "2020,{},{}"),
        ("", "{} {} 2 99"),
    ],
)
def test_the_ends_are_the_columns_that_share_ids(header, row, repeats, read):
    assert_same(read(header + lines(row) * repeats))


@pytest.mark.parametrize("before", [3, 2501])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7", "missing"),
        ("7,", "missing"),
        ("7,8,9", "3 columns"),
        ("7,oops", "not a number"),
        ("7,08", "one id or two"),
        ("7,8.5", "not a whole number"),
        ('"7,8', "quotation mark"),
    ],
)
def test_a_broken_row_is_an_error_on_any_line(row, cause, before, read):
    with pytest.raises(ex.InputError, match=f"line {before + 1} .*{cause}"):
        read("1,8\n" * before + row + "\n" + lines("{},{}"), delimiter=",")


def test_an_unfamiliar_header_is_noted_shown_and_can_be_overridden(read):
    text = frame(NAMES, ("person", "friend")).to_csv(index=False)
    assert_same(graph := read(text), NAMES)
    assert "header=False" in graph.notes[0] and "header=False" in graph._repr_html_()
    assert read(text, header=False).node_count == 7 and read("a,b\nc,d\n").edge_count == 2


@pytest.mark.parametrize(
    ("xz", "status", "printed"),
    [
        ("z,x\nhot,ann\n", 0, "ann,7,hot"),
        ("w,Z,X\n1,hot,ann\n", 0, "ann,7,hot"),
        ("y,z\nann,hot\n", 2, "given as xz"),
    ],
)
def test_join_follows_headers_named_x_y_and_z(xz, status, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in {"xy": "x,y\nann,7\n", "yz": "y,z\n7.0,hot\n", "xz": xz}.items():
        Path(name).write_text(text)
    assert main(["join", "xy", "yz", "xz"]) == status and printed in "".join(capsys.readouterr())
    Path("yz").write_text("y,z\n007,hot\n")
    assert main(["join", "xy", "yz", "xz"]) == 2


def test_per_node_writes_a_table_with_no_formula(tmp_path):
    (tmp_path / "e.csv").write_text("=a,b\nb,c\nc,=a\n")
    assert main(["triangles", f"{tmp_path}/e.csv", "--per-node", f"{tmp_path}/n.csv"]) == 0
    assert (tmp_path / "n.csv").read_text().splitlines()[:2] == [
        "node,degree,triangles,clustering",
        "'=a,2,1,1.0",
    ]


@pytest.mark.parametrize("delimiter", "\t,; ")
@pytest.mark.parametrize("comment", ["  # met, at school", " % old", " // see above"])
@pytest.mark.parametrize("rows", [1, 6])
def test_a_trailing_comment_is_not_part_of_a_name(delimiter, comment, rows, read):
    names = ["", "Ann", "Bo", "Cy", "Di", "Ed"]
    text = frame(names).to_csv(sep=delimiter, header=False, index=False)
    text = text.replace("\n", f"{comment}\n", rows)
    assert_same(read(text, comment=comment.split()[0]), names)
    if (delimiter, rows) == (
        " ",
        6,
    ) and "," in comment:  # Every line has a comma, which may be the delimiter.
        with pytest.raises(ex.InputError, match="# may start a comment"):
            read(text)
    else:
        assert_same(read(text), names)


def test_a_comment_marker_inside_a_name_is_kept_or_needs_an_option(read):
    names = ["", "Flat #1", "Flat #2", "C#", "Di", "50%"]
    assert_same(read(frame(names).to_csv(header=False, index=False)), names)
    assert "Bo # 2" in read('Ann,Bo\nAnn,"Bo # 2"\n').labels
    for name, cut in (("Bo #friend", "Bo"), ("Di # new", "Di")):
        with pytest.raises(ex.InputError, match=r"line 2.*# may start a comment.*comment="):
            read(text := f"Ann,Bo\nAnn,{name}\n")
        assert name in read(text, comment="").labels and {*read(text, comment="#").labels} == {
            "Ann",
            "Bo",
            cut,
        }


@pytest.mark.parametrize("delimiter", ["§", "→", "\x1f", ":"])
def test_any_character_may_be_the_delimiter(delimiter, read):
    names = ["", f"a{delimiter}b", "two\nlines", "é", "d", "e"]
    text = frame(names, ("source", "target")).to_csv(sep=delimiter, index=False)
    assert_same(read(text, delimiter=delimiter), names)
    with pytest.raises(ex.InputError, match=r"line 3.*one is missing"):
        read(f"1{delimiter}2\n2{delimiter}3\n3\n", delimiter=delimiter)


@pytest.mark.parametrize("delimiter", ",\t ")
@pytest.mark.parametrize("header", [False, ["source", "target"]])
@pytest.mark.parametrize("name", ["//app:main", "%TEMP%", "#tag", "#1", "#-x", "%.o", "% change", "# items"])
@pytest.mark.parametrize("node", [1, 3, 5])
def test_a_row_that_starts_like_a_comment_is_never_dropped(node, name, header, delimiter, read):
    names = ["", *"abcde"]
    names[node] = name
    text = frame(names).to_csv(sep=delimiter, header=header, index=False)
    assert_same(read(text, comment=""), names)
    if text.count('"'):
        assert_same(read(text), names)
    else:
        line = [source for source, _ in EDGES].index(node) + 1 + bool(header)
        with pytest.raises(ex.InputError, match=f"line {line}: it may be a comment or an edge"):
            read(text)


@pytest.mark.parametrize("comment", ["# met, at school", "# a,b", "#", "#----", "// one, two, three"])
def test_a_plain_comment_among_names_needs_no_option(comment, read):
    names = ["", *"abcde"]
    assert_same(
        read(f"{comment}\n".join(["", *frame(names).to_csv(index=False, header=False).splitlines(True)])),
        names,
    )


@pytest.mark.parametrize("row", ["//a,//b", "#1,#2", "#tag,1"])
def test_a_row_of_names_among_numbers_is_not_a_comment(row, read):
    with pytest.raises(ex.InputError, match="line 7: it may be a comment or an edge"):
        read(lines("{},{}") + row)


def test_a_header_or_a_numbered_edge_may_be_commented_out(read):
    assert_same(read("#from to\n" + lines("{} {}") + "#5 1\n#TODO! check these\n"))
    assert_same(graph := read("#person,friend\n" + frame(NAMES).to_csv(index=False, header=False)), NAMES)
    assert "line 1 for a comment" in graph.notes[0]


@pytest.mark.parametrize(
    "error", ["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#SPILL!", "#¡VALOR!", "#NV", "Err:502"]
)
@pytest.mark.parametrize("row", ["{0},{1}", "{1},{0}", "{1},{1}"])
@pytest.mark.parametrize("delimiter", [",", ", ", "\t", " "])
@pytest.mark.parametrize("ids", ["abc", "123"])
def test_a_spreadsheet_error_value_is_not_a_node(ids, delimiter, row, error, read):
    text = "source,target\n{0},{1}\n{1},{2}\n{2},{0}\n".format(*ids) + row.format(ids[0], error)
    with pytest.raises(ex.InputError, match=r"line 5\b"):
        read(text.replace(",", delimiter))


@pytest.mark.parametrize(
    "lookalike", ["Ann\u00a0Lee", "Ann\u202fLee", "Ann Lee\u200b", "\u200eAnn Lee\u00a0"]
)
def test_names_that_look_alike_are_one_node(lookalike, read):
    text = f"source,target\nAnn Lee,Bo\nBo,Cy\n{lookalike},Cy\n"
    assert sorted(read(text).labels) == ["Ann Lee", "Bo", "Cy"]
    assert read(text, text_ids=True).node_count == 4


def test_a_no_break_space_in_a_number_is_an_error_with_its_line(read):
    with pytest.raises(ex.InputError, match=r"line 7 .*not a number"):
        read(lines("{};{}") + "1\u00a0000;2\n")


def test_scientific_notation_is_read_unless_it_may_be_rounded(read):
    assert ex.count_triangles(read("1e+05 2\n2 3\n3 100000\n")) == 1
    for rounded in ("1.23E+05", "1.23457e+06"):
        with pytest.raises(ex.InputError, match=r"line 2 .*rounded"):
            read(f"2 3\n{rounded} 2\n")


def test_pandas_numbered_header_above_names_is_not_an_edge(read):
    assert_same(read(frame(NAMES, (0, 1)).to_csv(index=False)), NAMES)


@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize(
    ("blank", "delimiter"), [("\u00a0", None), ("\u3000,\f", None), ("::", ":"), ('"":\u00a0', ":")]
)
def test_a_line_of_only_spaces_and_delimiters_is_blank(blank, delimiter, header, read):
    names = ["", *"abcde"]
    rows = frame(names).to_csv(sep=delimiter or ",", header=False, index=False).splitlines()
    text = "".join(f"{blank}\n{row}\n" for row in rows)
    assert_same(read(text, delimiter=delimiter, header=header), names)
