"""`launch.lines` counts the runs and the memory cost of each source line."""

import json
import subprocess
import sys
from collections import Counter
from math import ceil

import numpy as np
import pytest
from numba import cuda
from planted import line_of, overrun, transpose, uncoalesced

import explainer as ex


def test_an_uncoalesced_line_stands_out_and_one_that_never_ran_is_marked():
    lines = uncoalesced().lines
    rows = {row.line - line_of(transpose, 0): row for row in lines}
    assert {line: row.runs for line, row in rows.items()} == {1: 4096, 2: 4096, 3: 4096, 5: 0}
    assert (rows[3].sectors, rows[3].fewest_sectors, rows[3].lane_utilisation) == (4096 + 512, 1024, 1)
    assert (
        "← never ran" in " ".join(repr(lines).split())
        and "never ran." in repr(lines)
        and "100%  █████ " in repr(lines)
    )
    assert "x &lt; a.shape" in lines._repr_html_()


def test_the_tables_fit_a_terminal_lose_no_source_and_leave_out_empty_columns():
    def long_line(values, out):
        i = cuda.grid(1)
        out[i] = values[i] + values[i + 1] + values[i + 2] + values[i + 3] + values[i + 4] + values[i + 5]

    launch = ex.simulate(long_line, 1, 32, np.zeros(40), np.zeros(32))
    text = repr(launch.lines)
    assert max(map(len, f"{text}\n{launch.cost!r}".splitlines())) <= 100
    assert launch.lines[1].source.strip() in " ".join(text.split())
    assert "needed" in text and "conflicts" not in text
    assert text.endswith("A call includes its function's cost.")


def test_sectors_are_blamed_on_the_global_array_and_conflicts_on_the_shared_one():
    def by_columns(out):
        tile = cuda.shared.array((32, 32), np.float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        tile[y, x] = x
        cuda.syncthreads()
        out[x, y] = tile[x, y]

    launch = ex.simulate(by_columns, 1, (32, 32), np.zeros((32, 32), np.float32))
    messages = {advice.kind: advice.message for advice in launch.advice_at_any_size()}
    assert "writes out with a stride of 32" in messages["uncoalesced"]
    assert "1,024 sectors, but the data would fit in 128" in messages["uncoalesced"]
    assert "32-way bank conflict in the shared array tile" in messages["bank-conflicts"]


@pytest.mark.parametrize(("padding", "conflicts"), [(0, 30), (1, 0)])
def test_bank_conflicts_of_eight_byte_elements_are_counted_for_each_half_of_a_warp(padding, conflicts):
    shape = 16, 16 + padding

    def by_columns():
        tile = cuda.shared.array(shape, np.float64)
        tile[cuda.threadIdx.x, cuda.threadIdx.y] = 0

    cost = ex.simulate(by_columns, 1, (16, 2)).cost["tile"]
    assert (cost.bank_conflicts, cost.requests) == (conflicts, 1)


def test_the_kernels_lines_add_up_to_the_cost_because_a_call_includes_its_function():
    launch = overrun()
    own, called = (
        [row.sectors for row in launch.lines if row.function == name] for name in ("search", "lower_bound")
    )
    assert sum(own) == launch.cost.sectors and 0 < sum(called) < max(own)
    assert [row.runs for row in launch.lines + launch.lines] == [2 * row.runs for row in launch.lines]
    assert {row.function for row in launch.lines} == {"search", "lower_bound"}


@pytest.mark.parametrize("seed", range(5))
def test_sectors_and_conflicts_depend_on_a_warps_distinct_addresses(seed):
    def gather(values, picks):
        tile = cuda.shared.array(512, np.float32)
        tile[picks[cuda.threadIdx.x]] = 0
        print(values[picks[cuda.threadIdx.x]])

    picks = np.random.default_rng(seed).integers(2 ** (5 + seed), size=32)
    _, shared, wide = ex.simulate(gather, 1, 32, np.zeros(512, np.float32), picks, ignore="all").lines
    assert shared.bank_conflicts == np.bincount(np.unique(picks) % 32).max() - 1
    assert (wide.sectors, wide.fewest_sectors) == (8 + len({*picks // 8}), 8 + ceil(len({*picks}) / 8))


PROGRAM = """
def helper(n):
    if n % 2:
        return 1
    return 2

def kernel(out, n):
    total = 0
    while True:
        total += 1
        if total > n:
            break
        if total == 2:
            continue
        pass
    for i in range(n):
        total += helper(i) if i else 3
        if total < 0:
            total = 0
    while total > 3:
        total -= 2
    out[0] = total
"""


@pytest.mark.parametrize("n", [0, 5])
def test_runs_are_what_pythons_own_tracing_counts(n, tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    names, counts = {}, Counter()
    exec(compile(PROGRAM, path, "exec"), names)

    def trace(frame, event, _):
        counts[frame.f_lineno] += event == "line"
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    names["kernel"]([0], n)
    sys.settrace(before)
    names["helper"] = cuda.jit(device=True)(names["helper"])
    lines = ex.simulate(names["kernel"], 1, 1, np.zeros(1), n).lines
    assert {row.line: row.runs for row in lines if row.runs} == +counts


def test_coverage_counts_kernel_lines_and_branches_as_it_would_plain_python(tmp_path):
    pytest.importorskip("coverage")
    for name in ("plain", "simulated", "omitted"):
        (tmp_path / f"{name}.py").write_text(PROGRAM)
    (tmp_path / "main.py").write_text("""
import numpy, plain, simulated, omitted, explainer
from numba import cuda
plain.kernel([0], 3)
for module in (simulated, omitted):
    module.helper = cuda.jit(device=True)(module.helper)
    explainer.simulate(module.kernel, 1, 1, numpy.zeros(1), 3)
""")
    for arguments in (["run", "--branch", "--include=plain.py,simulated.py", "main.py"], ["json"]):
        subprocess.run([sys.executable, "-m", "coverage", *arguments], cwd=tmp_path, check=True)
    files = json.loads((tmp_path / "coverage.json").read_text())["files"]
    assert files.keys() == {"plain.py", "simulated.py"} and files["plain.py"]["missing_lines"] == [19]
    assert files["simulated.py"] == files["plain.py"]
