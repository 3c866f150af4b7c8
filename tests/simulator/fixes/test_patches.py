"""A fix keeps the user's file as it was written, and searching for one changes nothing."""

import json
import runpy
import subprocess

import numpy as np
import pytest

import explainer as ex
from explainer.cli import main
from explainer.simulator.fixes import search

IMPORT = "from numba import cuda"
KERNEL = """\
@cuda.jit
def reverse(a, n):  # café
    s = cuda.shared.array(8, np.int64)
    t = cuda.threadIdx.x
    if t < n:  # Only the first n.
        s[t] = a[ t ]
        # Now backwards.
        a[t] = s[n-1-t]"""
FIXED = KERNEL.replace("a[ t ]\n", "a[ t ]\n    cuda.syncthreads()\n    if t < n:\n")
LAUNCH = "reverse[1, 8](np.arange(6), 6)"


def program(kernel=KERNEL, imports=IMPORT, launch=LAUNCH):
    return f"import numpy as np\n{imports}\n\n{kernel}\n\n{launch}\n"


@pytest.fixture
def patched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def patched(content, name="program.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["run", "--diff", "fixes.diff", "--report", "report.json", str(path)]) == 1
        subprocess.run(["git", "apply", "fixes.diff"], check=True, cwd=tmp_path)
        return path.read_bytes()

    return patched


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("    ", "  ").rstrip().encode(),
        lambda text: text.replace("\n\n", "\n\f\n").encode(),
    ],
)
def test_a_patch_keeps_comments_spacing_encoding_and_line_ends(patched, save):
    assert patched(save(program())) == save(program(FIXED))


@pytest.mark.parametrize("name", ["my kernels/é.py", 'a "b".py'])
def test_a_patch_applies_whatever_the_file_is_called(patched, name):
    assert patched(program(), name).decode() == program(FIXED)


@pytest.mark.parametrize(
    ("kernel", "last_words"),
    [
        (KERNEL, "is not a file inside the current folder.\nSo fixes.diff is empty.\n"),
        (FIXED, "fixes.diff is empty, because there is no fix to suggest.\n"),
    ],
)
def test_an_empty_patch_gives_its_true_reason(tmp_path, monkeypatch, capsys, kernel, last_words):
    (tmp_path / "program.py").write_text(program(kernel), "utf-8")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    main(["run", "--diff", "fixes.diff", "../program.py"])
    assert capsys.readouterr().err.endswith(last_words)


@pytest.mark.parametrize(
    ("imports", "prefix"),
    [
        ("from numba import cuda as gpu", "gpu."),
        ("import numba as nb, numba.cuda", "nb.cuda."),
        ("from numba.cuda import jit, shared, syncthreads, threadIdx", ""),
    ],
)
def test_a_fix_spells_cuda_as_the_program_does(patched, imports, prefix):
    before, after = (program(kernel.replace("cuda.", prefix), imports) for kernel in (KERNEL, FIXED))
    assert patched(before).decode() == after


def test_one_patch_fixes_two_kernels_and_a_kernel_in_a_closure(patched, tmp_path):
    def two(kernel):
        inner = "".join(f"    {line}\n" for line in kernel.replace("(8,", "(size,").splitlines())
        return program(f"{kernel}\n\ndef make(size):\n{inner}    return reverse\n", IMPORT, both)

    both = f"{LAUNCH}\n{LAUNCH.replace('reverse', 'make(8)')}"
    assert patched(two(KERNEL)).decode() == two(FIXED)
    fixes = [finding["fix"] for finding in json.loads((tmp_path / "report.json").read_text())["findings"]]
    assert all("barrier" in fix["description"] and "--- a/program.py" in fix["diff"] for fix in fixes)


def test_a_patch_applies_to_a_kernel_that_ends_its_file_with_no_newline(patched, tmp_path):
    module = tmp_path / "ends_abruptly.py"
    text = f"{IMPORT}\n@cuda.jit\ndef count(total):\n    total[0] += 1"
    module.write_text(text)
    patched("import numpy as np\nfrom ends_abruptly import count\ncount[1, 4](np.zeros(1))")
    assert module.read_text().rstrip() == text.replace("total[0] += 1", "cuda.atomic.add(total, 0, 1)")


@pytest.mark.parametrize("name", ["program.py", "other.py", "report.json"])
def test_the_patch_never_replaces_a_program_or_the_report(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "program.py").write_text(program())
    assert main(["run", "--diff", name, "--report", "report.json", "program.py"]) == 2
    assert "--diff" in capsys.readouterr().err and (tmp_path / "program.py").read_text() == program()


@pytest.fixture
def load(tmp_path):
    def load(kernel):
        (tmp_path / "kernel.py").write_text(program(kernel, launch=""))
        return runpy.run_path(str(tmp_path / "kernel.py"))["reverse"]

    return load


def test_the_search_runs_once_when_asked_and_neither_prints_nor_changes_arrays(load, capsys, monkeypatch):
    searches, run_search = [], search.Search.__call__
    monkeypatch.setattr(search.Search, "__call__", lambda self: searches.append(self) or run_search(self))
    values = np.arange(6)
    launch = ex.simulate(load(f"{KERNEL}\n    print(t)"), 1, 8, values, 6)
    assert len(capsys.readouterr().out.split()) == 8 and not searches
    values[:] = 7
    assert all(finding.fix for finding in launch.findings) and "fix: add a barrier" in repr(launch)
    assert len(searches) == 1 and (values == 7).all() and not capsys.readouterr().out


def test_a_search_uses_the_globals_of_the_launch(load):
    kernel = load(f"SIZE = 8\n{KERNEL.replace('(8,', '(SIZE,')}")
    launch = ex.simulate(kernel, 1, 8, np.arange(6), 6)
    kernel.py_func.__globals__["SIZE"] = 1
    assert launch.findings[0].fix


def test_a_search_that_runs_out_of_time_offers_nothing_and_says_so(load, monkeypatch):
    monkeypatch.setattr(search, "MOST_SECONDS", 0)
    finding = ex.simulate(load(KERNEL), 1, 8, np.arange(6), 6).findings[0]
    assert finding.fix is None and "not enough time" in str(finding)


def test_a_finding_is_still_shown_if_the_search_itself_fails(load, monkeypatch):
    monkeypatch.setitem(search.PROPOSERS, "race", [lambda problem: 1 / 0])
    finding = ex.simulate(load(KERNEL), 1, 8, np.arange(6), 6).findings[0]
    assert finding.fix is None and "s[n-1-t]" in str(finding) and "ZeroDivisionError" in str(finding)
