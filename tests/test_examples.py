"""The example assignment, as its instructor and its students use it."""

import csv
import html
import inspect
import runpy
import sys

import nbformat
import pytest
from cases import ROOT
from numba import cuda, float32, int32

from explainer import exercises
from explainer.cli import main
from explainer.grading.coursework import Coursework

FOLDER = ROOT / "examples" / "assignment"
NAMES = ("transpose", "histogram")


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """The folder that the guide's command writes its results to."""
    out = tmp_path_factory.mktemp("graded")
    options = ["--out", str(out / "grades.csv"), "--feedback", str(out)]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(FOLDER)
        assert main(["grade", "submissions", "--exercises", "instructor.py", *options]) == 0
    return out


@pytest.fixture(scope="module")
def instructors():
    return {exercise.name: exercise for exercise in Coursework(FOLDER / "instructor.py", None, 1).load()}


def feedback(folder, sample):
    """Return what a sample's page says about the transpose, and about the histogram."""
    _, transpose, histogram = (folder / f"{sample}.html").read_text("utf-8").split("<h2>")
    return [" ".join(html.unescape(part).split()) for part in (transpose, histogram)]


def test_the_samples_get_the_marks_that_the_guide_shows(graded):
    spreadsheet = (graded / "grades.csv").read_text("utf-8-sig")
    assert list(csv.reader(spreadsheet.splitlines())) == [
        ["submission", "transpose", "histogram", "total", "note"],
        ["submissions/racy.ipynb", "0", "0", "0", ""],
        ["submissions/right.ipynb", "6", "4", "10", ""],
        ["submissions/wasteful.ipynb", "0", "0", "0", ""],
    ]
    assert spreadsheet in (ROOT / "docs" / "teaching.md").read_text("utf-8")


def test_the_wasteful_sample_gets_advice_on_each_budget_that_it_is_over(graded):
    transpose, histogram = feedback(graded, "wasteful")
    assert "992 bank conflicts; the budget is 64" in transpose
    assert "advice: bank-conflicts" in transpose and "(32, 33)" in transpose
    assert "512 global atomics; the budget is 256" in histogram
    assert "advice: atomic-contention" in histogram


def test_the_racy_sample_is_shown_the_lines_that_race(graded):
    transpose, histogram = feedback(graded, "racy")
    assert "race: two threads" in transpose and "tile[y + step, x] = matrix[row + step, column]" in transpose
    assert "race: two threads" in histogram and "mine[values[index]] += 1" in histogram
    assert "syncthreads" not in transpose, "the tested fix would be a solution"


def test_the_handout_runs_alone_and_holds_no_solution(tmp_path, monkeypatch, instructors):
    module = (FOLDER / "homework.py").read_text("utf-8")
    (tmp_path / "homework.py").write_text(module, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(exercises, "_DEFINED", {})
    monkeypatch.setattr(exercises, "_LATEST", {})
    cells = [cell for cell in nbformat.read(FOLDER / "homework.ipynb", 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    (tmp_path / "cells.py").write_text(code := "\n".join(cell.source for cell in cells), "utf-8")
    try:
        notebook = runpy.run_path(str(tmp_path / "cells.py"))
    finally:
        sys.modules.pop("homework", None)

    assert [finding.kind for finding in exercises.progress(NAMES).findings] == ["not-tried", "not-tried"]
    for name in NAMES:
        assert exercises.solution(name) == f"{name} has no solution to show."
        assert "syncthreads" in inspect.getsource(instructors[name].solution.py_func)
    assert "syncthreads" not in module + code

    direct = exercises.check("transpose", notebook["direct_transpose"])
    assert "costs 1,152 sectors; the budget is 384" in str(direct), "the prose gives these numbers"
    assert exercises.check("histogram", notebook["direct_histogram"]).findings[0].kind == "over-budget"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", NAMES)
def test_the_instructors_solutions_pass(instructors, name, seed):
    exercises.check(instructors[name], instructors[name].solution, seed).raise_if_failed()


def transpose_in_tiles_of_16(matrix, out):
    tile = cuda.shared.array((16, 17), float32)
    thread = cuda.threadIdx.y * 32 + cuda.threadIdx.x
    y, x = thread // 16, thread % 16
    for quarter in range(4):
        top = cuda.blockIdx.y * 32 + quarter // 2 * 16
        left = cuda.blockIdx.x * 32 + quarter % 2 * 16
        if top + y < matrix.shape[0] and left + x < matrix.shape[1]:
            tile[y, x] = matrix[top + y, left + x]
        cuda.syncthreads()
        if left + y < out.shape[0] and top + x < out.shape[1]:
            out[left + y, top + x] = tile[x, y]
        cuda.syncthreads()


def transpose_with_a_swizzle_and_a_grid_stride_loop(matrix, out):
    tile = cuda.shared.array((32, 32), float32)
    rows, columns = matrix.shape
    x = cuda.threadIdx.x
    for top in range(cuda.blockIdx.y * 32, rows, cuda.gridDim.y * 32):
        for left in range(cuda.blockIdx.x * 32, columns, cuda.gridDim.x * 32):
            for y in range(cuda.threadIdx.y * 4, cuda.threadIdx.y * 4 + 4):
                if top + y < rows and left + x < columns:
                    tile[y, x ^ y] = matrix[top + y, left + x]
            cuda.syncthreads()
            for y in range(cuda.threadIdx.y * 4, cuda.threadIdx.y * 4 + 4):
                if left + y < columns and top + x < rows:
                    out[left + y, top + x] = tile[x, y ^ x]
            cuda.syncthreads()


def histogram_for_each_warp_from_a_chunk_for_each_block(values, counts):
    warp_counts = cuda.shared.array((4, 64), int32)
    thread = cuda.threadIdx.x
    for slot in range(thread, 256, 128):
        warp_counts[slot // 64, slot % 64] = 0
    cuda.syncthreads()
    chunk = (len(values) + 3) // 4
    start = cuda.blockIdx.x * chunk
    for index in range(start + thread, min(start + chunk, len(values)), 128):
        cuda.atomic.add(warp_counts, (thread // 32, values[index]), 1)
    cuda.syncthreads()
    if thread < 64:
        total = 0
        for warp in range(4):
            total += warp_counts[warp, thread]
        cuda.atomic.add(counts, thread, total)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("transpose", transpose_in_tiles_of_16),
        ("transpose", transpose_with_a_swizzle_and_a_grid_stride_loop),
        ("histogram", histogram_for_each_warp_from_a_chunk_for_each_block),
    ],
)
def test_other_good_solutions_pass(instructors, name, kernel):
    exercises.check(instructors[name], kernel, seed=1).raise_if_failed()


def test_a_transpose_that_needs_whole_tiles_fails(instructors):
    def no_bounds_checks(matrix, out):
        tile = cuda.shared.array((32, 33), float32)
        top, left, x = cuda.blockIdx.y * 32, cuda.blockIdx.x * 32, cuda.threadIdx.x
        for y in range(cuda.threadIdx.y, 32, 8):
            tile[y, x] = matrix[top + y, left + x]
        cuda.syncthreads()
        for y in range(cuda.threadIdx.y, 32, 8):
            out[left + y, top + x] = tile[x, y]

    assert exercises.check(instructors["transpose"], no_bounds_checks).findings[0].kind == "out-of-bounds"
