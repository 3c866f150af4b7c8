import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import explainer as ex
from explainer.files.fields import read_fields, write_fields
from explainer.files.output import FEW_ROWS, whole_file, write_rows


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_keeps_who_may_read(mode, tmp_path):
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    with whole_file(path) as partial:
        partial.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_being_stopped_leaves_nothing_behind(stop, tmp_path):
    code = f"""
import pathlib, signal
from explainer.files.output import whole_file
signal.signal({stop:d}, signal.SIG_DFL)
with whole_file(pathlib.Path("out.csv")) as partial:
    partial.write_text("half")
    signal.raise_signal({stop:d})
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 128 + stop
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("arguments", [["layout", "cudaTextureDesc"], ["--version"]])
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_stdout_is_one_line_and_exit_2(arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [sys.executable, "-m", "explainer", *arguments]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_any_one_damaged_bit_of_an_npz_is_harmless_or_an_input_error(tmp_path):
    path, fields = tmp_path / "plan.npz", {"block_counts": np.arange(12), "total_work": np.uint32(7)}
    write_fields(path, fields)
    whole, refused = path.read_bytes(), 0
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(read_fields(path), fields)
        except ex.InputError:
            refused += 1
    assert refused > 4 * len(whole)


@pytest.mark.parametrize(("name", "sign"), [("a.tsv", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize(("row", "count"), [([1, 2, 3], 1), ([1, 2, 3], FEW_ROWS + 1), (["a", "b", "c"], 1)])
def test_the_suffix_chooses_the_delimiter(name, sign, row, count, tmp_path):
    write_rows(tmp_path / name, [np.array([row] * count)], count)
    assert (tmp_path / name).read_text().splitlines() == [
        sign.join("xyz"),
        *[sign.join(map(str, row))] * count,
    ]
