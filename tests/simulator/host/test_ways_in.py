"""The command, the pytest plugin and the notebook extension, each in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
from cases import run_python

from explainer.base.tracebacks import brief_if_stopped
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
    heading, *details, summary = done.stderr.splitlines()
    assert "kernel.py:8: race" in heading and "  8 | total[0] += 1" in details
    assert done.stderr.count(": race") == 1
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


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("with suppress(Exception): cuda.jit(lambda a: a.argmax())[1, 1](np.zeros(2))", 2, "not simulated"),
        ("with suppress(Exception): count.inspect_asm()\nlaunch(4)", 2, "inspect_asm"),
        ("with suppress(Exception): cuda.device_array(1).get_ipc_handle()", 2, "get_ipc_handle"),
        ("assert not hasattr(cuda.device_array(1), 'get_ipc_handle')", 0, "0 findings"),
        ("with suppress(Exception): cuda.jit(lambda a: None)[1, 1]('text')", 0, "0 findings"),
        ("with suppress(ImportError): import cupy", 0, "CuPy"),
        ("with mp.get_context('fork').Pool(2) as pool: pool.map(kernel.launch, [1, 4, 4])", 1, "3 launches"),
        ("if not os.fork(): launch(4); os._exit(0)\nos.wait()", 1, "race"),
        ("child = mp.get_context('spawn').Process(); child.start(); child.join()", 0, "by spawn"),
        ("subprocess.run([sys.executable, '-V'])", 0, "child process"),
    ],
)
def test_the_summary_hides_nothing(folder, capsys, monkeypatch, code, status, said):
    imports = "import kernel, os, subprocess, multiprocessing as mp\nfrom contextlib import suppress\n"
    program = f"{imports}from kernel import *\nif __name__ == '__main__':\n{textwrap.indent(code, ' ')}"
    (folder / "program.py").write_text(program)
    monkeypatch.setitem(sys.modules, "kernel", None)
    del sys.modules["kernel"]
    assert main(["run", str(folder / "program.py")]) == status
    assert said in capsys.readouterr().err


def test_no_other_outcome_of_a_test_hides_a_finding(folder):
    (folder / "test_it.py").write_text("""
import pytest
from kernel import *
@cuda.jit(debug=True, opt=False)
def racy_and_raising(total):
    total[0] += 1
    raise KeyError
@cuda.jit
def spin(a):
    while a[0] >= 0: a[0] = (a[0] + 1) % 1000
def test_raises():
    with pytest.raises(KeyError): racy_and_raising[1, 4](np.zeros(1))
def test_skips(): launch(4); pytest.skip()
def test_gives_up(): launch(4); pytest.xfail()
@pytest.mark.xfail
def test_fails_otherwise(): launch(4); assert False
@pytest.mark.xfail(raises=KeyError)
def test_expects_another(): launch(4)
def test_spins(): spin[1, 1](np.zeros(1, np.int64))
def test_lacking():
    with pytest.raises(Exception): count.inspect_asm()
""")
    said = python(folder, "pytest", "--simulate-cuda", "--simulate-step-limit=100", "-n1").stdout
    assert "6 failed, 1 passed" in said and "--simulate-step-limit" in said and "step_limit=" not in said
    done = python(folder, "pytest", "--simulate-cuda", "-k", "lacking")
    assert done.returncode == 2 and "not simulated: a kernel's inspect_asm" in done.stdout


FAILING_KERNELS = """
import numpy as np
from numba import cuda

@cuda.jit
def spin(values):
    i = 1
    while i != 0:
        i += 2

@cuda.jit
def halve(values):
    values[0] = values[1 / 2]
"""


@pytest.mark.parametrize(("kernel", "words"), [("spin", "no sign of ending"), ("halve", "is a float")])
def test_run_prints_an_error_once_and_without_our_traceback(folder, capsys, kernel, words):
    (folder / "failing.py").write_text(f"{FAILING_KERNELS}{kernel}[1, 1](np.zeros(2))")
    assert main(["run", "--step-limit", "100", str(folder / "failing.py")]) == 1
    said = capsys.readouterr().err
    assert said.count(words) == 1 and "Traceback" not in said and "stopped the program at line 14" in said


def test_a_notebook_shows_an_error_once_and_names_the_option_as_a_magic():
    run_python(f"""
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

def cell(code):
    with capture_output() as shown:
        shell.run_cell(code)
    return shown.stdout + "".join(output.data["text/plain"] for output in shown.outputs)

shell = InteractiveShell.instance()
cell("%load_ext explainer\\n%explainer --step-limit 100")
assert "random order" in cell("%explainer --help")
cell({FAILING_KERNELS!r})
said = cell("spin[1, 1](np.zeros(2))")
assert said.count("no sign of ending") == 1 and "%explainer --step-limit 1000" in said, said
said = cell("halve[1, 1](np.zeros(2))")
assert said.count("is a float") == 1 and "cell:12: kernel-error" in said and "simulator/" not in said, said
""")


@pytest.mark.parametrize("generated", ["<string>", "<steps>", "numpy/random/_generator.pyx"])
def test_the_stop_button_names_the_users_line_and_never_generated_code(generated):
    @brief_if_stopped()
    def slow():
        exec(compile("raise KeyboardInterrupt", generated, "exec"), {})

    with pytest.raises(KeyboardInterrupt) as stop:
        slow()
    assert stop.value._render_traceback_()[-1].startswith(
        f"at line {slow.__wrapped__.__code__.co_firstlineno + 2} of slow"
    )
