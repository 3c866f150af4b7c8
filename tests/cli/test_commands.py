import json
import os
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import run_python, shared

from explainer import count_join
from explainer.cli import GROUPS, main


@pytest.fixture
def explainer(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k4.txt").write_text("1 2\n1 3\n1 4\n2 3\n2 4\n3 4\n1 2\n")

    def run(line, status=0):
        assert main(line.split() if isinstance(line, str) else line) == status
        return capsys.readouterr()

    return run


def test_the_demo_names_its_backend_and_checks_itself(explainer):
    out = explainer("demo").out
    assert "11 triangles" in out and "Backend: " in out and "Plan check: ok" in out


def test_doctor_says_how_to_get_what_is_missing(explainer):
    backends = json.loads(explainer("doctor --json").out)["backends"]
    assert backends["cpu"]["available"] and all(b["available"] or b["how_to_get"] for b in backends.values())


@pytest.mark.parametrize(("name", "count"), [("facebook_combined", 1612010), ("soc-Slashdot0902", 602592)])
def test_stdout_is_the_published_count_alone(explainer, name, count):
    out, err = explainer(["triangles", str(shared(f"graphs/{name}.txt.gz"))])
    assert out == f"{count}\n" and "backend: cpu" in err


def test_triangles_are_listed_as_csv_or_npy(explainer):
    assert json.loads(explainer("triangles k4.txt --list t.csv --json").out)["repeats_dropped"] == 1
    explainer("triangles k4.txt --list t.npy")
    assert Path("t.csv").read_text() == "x,y,z\n1,2,3\n1,2,4\n1,3,4\n2,3,4\n"
    assert np.load("t.npy").tolist() == [[1, 2, 3], [1, 2, 4], [1, 3, 4], [2, 3, 4]]


def test_join_prints_rows_and_says_what_it_dropped(explainer):
    out, err = explainer("join k4.txt k4.txt k4.txt")
    assert out.splitlines()[:2] == ["x,y,z", "1,2,3"] and "dropped 1 repeated row" in err
    assert explainer("join k4.txt k4.txt k4.txt --count").out == "4\n"
    assert json.loads(explainer("join k4.txt k4.txt k4.txt --json").out)["rows"][-1] == [2, 3, 4]


@pytest.mark.parametrize("saved", ["plan.npz", "plan.json"])
def test_a_saved_plan_verifies(explainer, saved):
    assert "4 items, 2 blocks of 3" in explainer(f"plan k4.txt k4.txt k4.txt --unit 3 --out {saved}").out
    assert "Plan check: ok" in explainer(f"verify {saved}").out
    explainer(f"verify {saved} k4.txt k4.txt k4.txt")


def test_a_failed_check_exits_1(explainer):
    Path("f.json").write_text('{"total_work": 5}')
    (finding,) = json.loads(explainer("verify f.json k4.txt --json", status=1).out)["findings"]
    assert (finding["field"], finding["expected"], finding["found"]) == ("total_work", 4, 5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("triangles absent.txt", "no such file"),
        ("triangles .", "cannot be read"),
        ("triangles k4.txt --list k4.txt", "is an input too"),
        ("triangles k4.txt --list absent/t.csv", "cannot be written"),
        ("plan k4.txt k4.txt", "one graph or the three tables"),
        ("plan k4.txt --unit 0", "block_work_unit"),
        ("verify k4.txt k4.txt", "must end in .npz or .json"),
        ("verify bad.npz k4.txt", "not a .npz"),
        ("verify bad.json k4.txt", "not valid JSON"),
    ],
)
def test_bad_input_exits_2_with_a_message(explainer, line, message):
    for name in ("bad.npz", "bad.json"):
        Path(name).write_text("{")
    out, err = explainer(line, status=2)
    assert not out and message in err


@pytest.mark.parametrize(
    "out", ["in.json", "absent/../in.json", "soft.json", "hard.json", "here/in.json", "deep/../../in.json"]
)
@pytest.mark.parametrize(
    "line",
    [
        "triangles in.json --list OUT",
        "triangles in.json --per-node OUT",
        "join in.json k4.txt k4.txt --out OUT",
        "join k4.txt k4.txt soft.json --out OUT",
        "plan in.json --out OUT",
        "plan k4.txt in.json k4.txt --out OUT",
    ],
)
def test_no_command_writes_over_its_input_however_its_path_is_written(explainer, line, out):
    Path("in.json").write_text("1 2\n2 3\n1 3\n")
    Path("soft.json").symlink_to("in.json")
    Path("hard.json").hardlink_to("in.json")
    Path("here").symlink_to(".")
    Path("a/b").mkdir(parents=True)
    Path("deep").symlink_to("a/b")
    assert "is an input too" in explainer(line.replace("OUT", out) + " --format edges", status=2).err
    assert Path("in.json").read_text() == "1 2\n2 3\n1 3\n"


@pytest.mark.parametrize("second", ["out.csv", "absent/../out.csv", "link.csv"])
def test_two_outputs_cannot_share_a_file(explainer, second):
    Path("link.csv").symlink_to("out.csv")
    assert "written twice" in explainer(f"triangles k4.txt --list out.csv --per-node {second}", status=2).err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    "line",
    [
        "link.json program.py",
        "data.json program.py data.json",
        "data.json program.py --data=data.json",
        "data.json program.py -ddata.json",
        "data.json -m program data.json",
        "result.json program.py --out result.json",
    ],
)
def test_a_report_replaces_neither_the_program_nor_a_file_that_it_is_given(explainer, line):
    Path("program.py").write_text("print('ran')")
    Path("link.json").symlink_to("program.py")
    Path("data.json").write_text("[]")
    out, err = explainer(f"run --report {line}", status=2)
    assert not out and "is an input too" in err
    assert Path("data.json").read_text() == "[]" and Path("program.py").read_text() == "print('ran')"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("triangles absent.txt --list t.xlsx", "not written as .xlsx"),
        ("triangles absent.txt --list t.JSON.gz", "not written as .json"),
        ("triangles absent.txt --list t.parquet.gz", "leave out .gz"),
        ("triangles absent.txt --per-node t.feather", "not written as .feather"),
        ("triangles absent.txt --per-node t.npy", "--per-node needs"),
        ("join absent.txt absent.txt absent.txt --out t.csv.zip", "not written as .zip"),
        ("plan absent.txt --out t.csv", "must end in .npz or .json"),
    ],
)
def test_an_output_named_for_another_format_is_refused_before_the_input_is_read(explainer, line, message):
    assert message in explainer(line, status=2).err


@pytest.mark.parametrize("name", ["rows", "rows.txt", "rows.dat", "rows.2024"])
def test_a_name_that_promises_no_format_gets_csv(explainer, name):
    explainer(f"triangles k4.txt --list {name}")
    assert Path(name).read_text().startswith("x,y,z\n1,2,3\n")


@pytest.mark.parametrize(
    "line", ["triangles at.csv --list", "triangles at.csv --per-node", "join at.csv at.csv at.csv --out"]
)
def test_a_command_says_when_csv_escaped_an_id_and_parquet_keeps_it(explainer, line):
    Path("at.csv").write_text("source,target\n@ann,bo\nbo,cy\n@ann,cy\n")
    assert "put a ' before 1 id" in explainer(f"{line} out.csv").err
    assert "put a '" not in explainer(f"{line} out.parquet").err
    text, exact = pd.read_csv("out.csv"), pd.read_parquet("out.parquet")
    assert (text.iloc[0, 0], exact.iloc[0, 0]) == ("'@ann", "@ann")
    pd.testing.assert_frame_equal(text.replace("'@ann", "@ann"), exact, check_dtype=False)


def test_join_says_when_it_escaped_an_id_on_stdout(explainer):
    Path("at.csv").write_text("source,target\n@ann,bo\nbo,cy\n@ann,cy\n")
    out, err = explainer("join at.csv at.csv at.csv")
    assert out == "x,y,z\n'@ann,bo,cy\n" and "such as '@ann'" in err
    assert "put a '" not in explainer("join k4.txt k4.txt k4.txt").err


def test_each_parquet_column_of_a_join_has_its_own_type(explainer):
    for name, text in {"xy": "x,y\n1,tea", "yz": "y,z\ntea,-7", "xz": "x,z\n1,-7"}.items():
        Path(name).write_text(text)
    explainer("join xy yz xz --out out.parquet")
    assert pd.read_parquet("out.parquet").to_dict("records") == [{"x": 1, "y": "tea", "z": -7}]


@pytest.mark.parametrize(
    "yz", ["y,z\n2,3", "z,y\n3,2", "Z,w,Y\n3,9,2", "x,y\n2,3", "target,source\n3,2", "a,b\n2,3"]
)
def test_the_command_and_the_functions_follow_the_same_column_names(explainer, yz):
    tables = {"xy": "y,x\n2,1", "yz": yz, "xz": "x,z\n1,3"}
    for name, text in tables.items():
        Path(name).write_text(text)
    assert explainer("join xy yz xz --count").out == "1\n"
    assert count_join(*map(pd.read_csv, tables)) == 1
    for name in tables:
        pd.read_csv(name).to_parquet(f"{name}.parquet")
    assert explainer("join xy.parquet yz.parquet xz.parquet --count").out == "1\n"


def test_layout_prints_a_table_with_its_holes(explainer):
    assert "(hole)" in explainer("layout hipResourceViewDesc --target x86_64-pc-windows-msvc").out
    assert len(json.loads(explainer("layout cudaTextureDesc --target all --json").out)["layouts"]) == 9
    assert "unspecified" in explainer("layout WcojTriangleHgWorkPlanU32").out
    Path("two.rs").write_text("#[repr(C)] struct A { a: u8, b: u16 } struct B { a: u8 }")
    out, err = explainer("layout two.rs")
    assert "4 bytes" in out and "B has no repr(C)" in err
    assert "did you mean" in explainer("layout cudaTexturDesc", status=2).err


def test_compare_exits_by_what_it_found(explainer):
    Path("count.h").write_text("#ifndef N\n#define N 1\n#endif")
    Path("a.h").write_text('#include "count.h"\nstruct S { int a[N]; }; struct Alone { int a; };')
    Path("a.rs").write_text("#[repr(C)] struct S { a: [i32; 2] }")
    assert "Alone (only in C)" in explainer("compare a.h a.rs -D N=2 -I .").out
    assert json.loads(explainer("compare a.h a.rs --json", status=1).out)["findings"][0]["field"] == "a"
    assert "nothing was compared" in explainer("compare a.h a.rs --ignore S", status=2).err


def test_a_first_compilation_says_so_and_the_next_run_does_not(explainer, tmp_path):
    command = [sys.executable, "-m", "explainer", "plan", "k4.txt", "--backend", "cpu", "--out", "plan.npz"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2)]
    assert [(run.returncode, run.stderr.count("compiling")) for run in runs] == [(0, 1), (0, 0)]


@pytest.mark.parametrize(
    "text", ["1 2\n2 3\n3 1\n", "from,to\nZoë,b\nb,B\nB,Zoë\n", "1.0 9e9 1\n9e9 3 1\n3 1 1\n"]
)
def test_a_small_graph_needs_neither_numba_nor_pandas(text, tmp_path):
    (tmp_path / "e.txt").write_text(text, "utf-8")
    code = f"""
import os, sys
from explainer.cli import main
os.chdir({str(tmp_path)!r})
main(["triangles", "e.txt", "--list", "out.csv"])
print({{"numba", "pandas"}} & set(sys.modules))
main(["triangles", "e.txt", "--per-node", "out.csv"])
main(["join", "e.txt", "e.txt", "e.txt", "--count"])
print("numba" in sys.modules)
"""
    assert run_python(code).split() == ["1", "set()", "1", "0", "False"]


def test_each_command_is_found_in_its_own_file():
    for group, names in GROUPS.items():
        commands = ArgumentParser().add_subparsers()
        import_module(f"explainer.cli.{group}").add_commands(commands)
        assert tuple(commands.choices) == names


def test_ctrl_c_stops_a_long_stream_and_leaves_the_old_file(explainer):
    np.savetxt("all.txt", np.indices((900, 900)).reshape(2, -1).T, "%d")
    Path("out.csv").write_text("old")
    command = [sys.executable, "-m", "explainer", "join", *["all.txt"] * 3, "--out", "out.csv"]
    # A shell's background job inherits SIGINT ignored.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
        while process.poll() is None and not any(path.stat().st_size for path in Path().glob(".partial-*/*")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert Path("out.csv").read_text() == "old" and not list(Path().glob(".partial-*"))
