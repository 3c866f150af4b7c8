import csv
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import explainer as ex
from explainer.data.columns import object_column
from explainer.files.fields import read_fields, write_fields
from explainer.files.output import FEW_ROWS, refuse_overwriting, whole_file, write_csv, write_rows


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_keeps_the_permissions(mode, tmp_path):
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    with whole_file(path) as partial:
        partial.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_partial_file(stop, tmp_path):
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


@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize(("row", "count"), [([1, 2, 3], 1), ([1, 2, 3], FEW_ROWS + 1), (["a", "b", "c"], 1)])
def test_the_suffix_chooses_the_delimiter(name, delimiter, row, count, tmp_path):
    write_rows(tmp_path / name, [np.array([row] * count)], count, dict.fromkeys("xyz", np.array(row)))
    assert (tmp_path / name).read_text().splitlines() == [
        delimiter.join("xyz"),
        *[delimiter.join(map(str, row))] * count,
    ]


def write_ids(path, ids):
    """Write a row of each id, one row a batch."""
    batches = [np.repeat(ids[i : i + 1], 3).reshape(1, 3) for i in range(len(ids))]
    return write_rows(path, batches, len(ids), dict.fromkeys("xyz", ids))


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.npy"
    path.write_text("old")
    with pytest.raises(ex.InputError, match="these ids are names"):
        write_ids(path, object_column(["ann"]))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through_and_stays_a_link(tmp_path):
    link = tmp_path / "link.csv"
    link.symlink_to("real.csv")
    with whole_file(link) as partial:
        partial.write_text("new")
    assert link.is_symlink() and (tmp_path / "real.csv").read_text() == "new"


def test_a_pipe_may_take_two_outputs_and_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    refuse_overwriting([pipe, None, pipe], [])
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with whole_file(pipe) as partial:
        partial.write_text("rows")
    assert pipe.is_fifo() and os.read(reader, 10) == b"rows"
    os.close(reader)


def test_overwriting_keeps_the_owner(tmp_path, monkeypatch):
    path, owners = tmp_path / "out.csv", []
    path.touch()
    monkeypatch.setattr(os, "chown", lambda _, *owner: owners.append(owner))
    with whole_file(path) as partial:
        partial.touch()
    assert owners == [(path.stat().st_uid, path.stat().st_gid)]


def test_new_names_that_differ_in_case_clash_only_where_the_disk_ignores_case(tmp_path, monkeypatch):
    (tmp_path / "probe").touch()
    outputs = [tmp_path / "new" / "out.csv", tmp_path / "new" / "OUT.csv"]
    if not (tmp_path / "PROBE").exists():
        refuse_overwriting(outputs, [])
        monkeypatch.setattr(
            Path, "exists", lambda path: any(path.name.lower() == p.name.lower() for p in tmp_path.iterdir())
        )
    with pytest.raises(ex.InputError, match="written twice"):
        refuse_overwriting(outputs, [])


def test_an_argument_too_long_to_be_a_file_is_not_an_input(tmp_path):
    (tmp_path / "out.json").touch()
    assert refuse_overwriting([tmp_path / "out.json"], ["x" * 5000, ""]) is None


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-A1", "@ann", "\t=1", "\r=1", "-1+1", "-1.", "+"])
def test_an_id_that_a_spreadsheet_would_run_is_written_as_text(name):
    file = io.StringIO(newline="")
    assert write_csv(file, [np.array([[name, "b", name]], object)]) == {name}
    assert list(csv.reader(io.StringIO(file.getvalue(), newline="")))[1:] == [[f"'{name}", "b", f"'{name}"]]


@pytest.mark.parametrize("name", ["-1", "+1.5", -1, "ann@home", "a=b", "a\r=1+1", "a\n=1+1", "a,=1+1"])
def test_any_other_id_is_written_exactly_and_stays_in_its_cell(name):
    file = io.StringIO(newline="")
    assert write_csv(file, [np.array([[name, "b", "c"]], object)]) == set()
    assert list(csv.reader(io.StringIO(file.getvalue(), newline="")))[1:] == [[str(name), "b", "c"]]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (object_column(["@ann", "=1", "007", "a\rb"]), None),
        (np.array(["@ann", "bo"]), None),
        (np.array([-5, 2**62 + 1]), None),
        (np.array([1, 2**64 - 1], np.uint64), None),
        (object_column([1, 2**64 - 1]), None),
        (np.array(["2020-01-02T03:04"], "datetime64[us]"), None),
        (np.array([], np.int64), None),
        (object_column([1, 2**70]), ["1", str(2**70)]),
        (object_column([1, "ann"]), ["1", "ann"]),
    ],
)
def test_parquet_holds_the_exact_ids_whatever_the_first_batch_has(ids, expected, tmp_path):
    assert write_ids(tmp_path / "out.parquet", ids) == set()
    found = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert found == dict.fromkeys("xyz", expected or ids.tolist())


def test_a_time_is_written_as_a_time(tmp_path):
    ids = np.array(["2020-01-02"], "datetime64[ns]")
    write_ids(tmp_path / "out.csv", ids)
    write_ids(tmp_path / "out.npy", ids)
    assert (tmp_path / "out.csv").read_text().startswith("x,y,z\n2020-01-02")
    assert np.load(tmp_path / "out.npy")[0, 0] == ids[0]
