"""A page that leaves the user's machine holds the data that it displays, and no other."""

import base64
import gzip
import re

import numpy as np

import explainer as ex
from explainer import viz
from explainer.cli import main

PROGRAM = """
import numpy as np
from numba import cuda

PASSWORD = "private-constant"  # private-comment

@cuda.jit
def count(total, shown, never_read):
    total[0] += shown[cuda.threadIdx.x]

not_an_argument = np.full(4, 7_654_321)
count[1, 4](np.zeros(1, np.int64), np.full(4, 1234), np.full(4, 7_654_321))
print("private-output")
"""


def unpacked(path):
    """The text of a page, with the compressed frames of its explorers."""
    page = path.read_text()
    frames = re.findall(r'"(H4sI[A-Za-z0-9+/=]+)"', page)
    assert frames
    return page + "".join(gzip.decompress(base64.b64decode(packed)).decode() for packed in frames)


def test_a_report_holds_nothing_else_of_the_program_or_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "private-variable")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "count.py").write_text(PROGRAM)
    assert main(["run", "--report", "report.html", "count.py", "--token", "private-argument"]) == 1
    page = unpacked(tmp_path / "report.html")
    assert "1234" in page and "total[0]" in page
    assert not re.findall(rf"private-\w+|7,?654,?321|{re.escape(str(tmp_path))}", page)


def test_a_saved_layout_holds_its_fields_and_not_the_pasted_text(tmp_path):
    source = '// private-comment\nconst KEY: &str = "private-constant";\n#[repr(C)] struct S { shown: u8 }'
    viz.explore_layout(source).save(tmp_path / "page.html")
    page = unpacked(tmp_path / "page.html")
    assert "shown" in page and "private-" not in page


def test_a_saved_kernel_holds_only_the_part_of_a_large_array_that_the_block_touches(tmp_path):
    def copy_first(values, out):
        out[0] = values[0]

    values = np.full(10_000, 7_654_321)
    values[0] = 1234
    viz.explore_kernel(ex.simulate(copy_first, 1, 1, values, np.zeros(1))).save(tmp_path / "page.html")
    page = unpacked(tmp_path / "page.html")
    assert "1234" in page and not re.search("7,?654,?321", page)
