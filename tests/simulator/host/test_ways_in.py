"""The command, the pytest plugin and the notebook extension, each in a process of its own."""

import json
import os
import subprocess
import sys

import pytest
from cases import run_python

from explainer.cli import main

KERNEL = """
import sys
import numpy as np
from numba import cuda

@cuda.jit("void(int64[:])")
def count(total):
    total[0] += 1

def launch(threads):
    count[1, threads](np.zeros(1, np.int64))
"""


def python(folder, *words, **variables):
    command, environment = [sys.executable, "-m", *words], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    script = "import sys, kernel\nprint(__name__, sys.argv[1:])\nfor _ in range(3): kernel.launch(4)\nexec(sys.argv[1])"
    (tmp_path / "script.py").write_text(script)
    return tmp_path


@pytest.mark.parametrize("cudasim", ["0", "1"])
def test_run_prints_a_finding_once_and_exits_1(folder, cudasim):
    done = python(folder, "explainer", "run", "script.py", "pass", "--seed", NUMBA_ENABLE_CUDASIM=cudasim)
    assert (done.returncode, done.stdout) == (1, "__main__ ['pass', '--seed']\n")
    finding, summary = done.stderr.splitlines()
    assert "kernel.py:8: race" in finding and "total[0] += 1" in finding
    assert summary == "explainer: 3 launches on the simulator, 1 finding"


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("pass", 0, "not checked: race (ignored)"),
        ("sys.exit(7)", 7, "0 findings"),
        ("open('')", 1, "FileNotFound"),
    ],
)
def test_run_passes_the_programs_ending_through(folder, ending, status, said):
    done = python(
        folder, "explainer", "run", "--ignore", "race,same-value-race", "-m", "script", ending, "-x"
    )
    assert (
        done.returncode == status
        and said in done.stderr
        and "runpy" not in done.stderr
        and "-x" in done.stdout
    )


@pytest.mark.parametrize("words", [[], ["absent.py"], ["--ignore", "rase", "script.py"]])
def test_run_refuses_bad_options_in_a_line(folder, words):
    done = python(folder, "explainer", "run", *words)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1


def test_run_profiles_and_reports(folder, capsys):
    (script := folder / "both.py").write_text(f"{KERNEL}for _ in range(3): launch(4)")
    for name in ("report.json", "report.html"):
        assert main(["run", "--profile", "--report", str(folder / name), str(script)]) == 1
    said, report = capsys.readouterr().err, json.loads((folder / "report.json").read_text())
    assert said.startswith(f"{script}:8: race") and "count, by line" in said
    ((finding,), (kernel,)) = report["findings"], report["kernels"]
    assert (report["ok"], finding["kind"], finding["line"], finding["scope"]) == (False, "race", 8, "warp")
    assert finding["other"]["stack"][0]["function"] == "count" and kernel["lines"][0]["runs"] == 12
    assert all(
        words in (folder / "report.html").read_text() for words in ("by line", "explainer-page", "total[0]")
    )
    for name, cause in (("report.txt", "ends in .json"), ("absent/report.json", "no folder")):
        assert (
            main(["run", "--report", str(folder / name), str(script)]) == 2
            and cause in capsys.readouterr().err
        )


def test_a_test_fails_on_a_finding_of_its_own(folder):
    (folder / "conftest.py").write_text("import kernel")
    (folder / "test_it.py").write_text("""
import pytest, unittest
from kernel import launch
def test_racy(): launch(4)
def test_fine(): launch(1)
def test_racy_again(): launch(4)
@pytest.mark.xfail(strict=True)
def test_known(): launch(4)
def test_expected_refusal():
    with pytest.raises(Exception, match="over the limit"): launch(2000)
class Old(unittest.TestCase):
    def test_racy(self): launch(4)
""")
    said = python(folder, "pytest", "--simulate-cuda").stdout
    assert "3 failed, 2 passed, 1 xfailed" in said and "total[0] += 1" in said and "test_fine" not in said
    said = python(folder, "pytest", "--simulate-cuda", "--simulate-ignore=all", "-k", "racy").stdout
    assert "3 passed" in said


def test_a_notebook_shows_a_report_under_the_cell_that_launches():
    run_python(f"""
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from numba import cuda

def cell(code):
    with capture_output() as shown:
        shell.run_cell(code).raise_error()
    return "".join(output.data["text/plain"] for output in shown.outputs)

shell, numbas = InteractiveShell.instance(), cuda.to_device
assert cell("%load_ext explainer") == cell({KERNEL!r}) == ""
assert "count[1, 4] on the simulator: FAILED" in cell("launch(4)")
assert "9 launches on the simulator: FAILED, 1 finding" in cell("for _ in range(9): launch(4)")
assert "race" in shell.run_line_magic("explore", "").caption
assert cell("pass") == cell("%explainer --ignore all --seed 1") == ""
assert "simulator: ok" in cell("launch(4)")
cell("%unload_ext explainer")
assert cuda.to_device is numbas
""")
