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
import pytest
from cases import run_python, shared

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
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as process:
        while process.poll() is None and not any(path.stat().st_size for path in Path().glob(".partial-*/*")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert Path("out.csv").read_text() == "old" and not list(Path().glob(".partial-*"))
