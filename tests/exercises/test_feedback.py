"""The feedback that a student gets, the rules that an instructor can set, and answers that must not pass."""

from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import pytest
from numba import cuda

import explainer as ex
from explainer import exercises
from explainer.exercises.advice import next_step
from explainer.simulator import SourceFinding, device_array

BUILT_IN = [name for lesson in (1, 2, 3, 4) for name in exercises.names(lesson)]

# An edit of the solution, and what the report must say about it.
EDITS = [
    ("round_up", "align * align", "align * align / 1", "whole numbers"),
    (
        "smallest_order",
        "return sorted(fields,",
        "return fields.sort(key=lambda f: -f[1]) or sorted(fields,",
        "changed its input",
    ),
    (
        "count_kernel",
        "end, cuda.blockDim.x):",
        "min(end, start + 4 * cuda.blockDim.x), cuda.blockDim.x):",
        "should be",
    ),
    (
        "count_kernel",
        "start + cuda.threadIdx.x, end, cuda.blockDim.x",
        "start, end * (cuda.threadIdx.x == 0)",
        "over-budget",
    ),
    ("missing_barrier", "tile[thread - 1] if", "values[index - 1] if", "no-shared-memory"),
    (
        "missing_guard",
        "row < len(work)",
        "row < len(work) - 1",
        r"work\[0\] should be \d, but was never written",
    ),
    ("lost_update", "if row < len(keys):", "for row in range(len(keys) * (row == 0)):", "over-budget"),
    ("missing_barrier", "tile[thread - 1] if", "values[index - 1] + 0 * tile[thread] if", "accesses values"),
    ("missing_barrier", "cuda.syncthreads()", "cuda.syncthreads", "without its brackets"),
    ("missing_barrier", "cuda.syncthreads()", "if thread: cuda.syncthreads()", "divergent-barrier"),
    ("missing_barrier", "cuda.syncthreads()", "pass", r"race: .* use tile\[0\] with no barrier"),
    (
        "lost_update",
        "cuda.atomic.add(degrees, keys[row], 1)",
        "degrees[keys[row]] += 1",
        r"race: .*degrees\[",
    ),
    ("scan_tiles", "if cuda.threadIdx.x == 0:", "if True:", r"race: .*tile_totals\[0\]"),
    (
        "scan_tiles",
        "def block_scan(",
        "def mine():\n    pass\nfrom explainer.kernels.plain import block_scan\ndef unused(",
        "borrowed",
    ),
    (
        "scan_tiles",
        "        cuda.syncthreads()\n        stride *= 2",
        "        stride *= 2\n    cuda.syncthreads()",
        r"race: .*sums\[",
    ),
    ("count_hits", "z, hit = probe(plan.yz_z", "z, hit, w = probe(plan.yz_z", "cannot be unpacked"),
    ("shorter_length", "cuda.grid(1)", "cuda.threadIdx.x", "race: .*blocks"),
    ("count_hits", "plan.xy_x[row]", "plan.xy_X[row]", "did you mean xy_x"),
    (
        "count_hits",
        "= block_scan(sums, 1 if hit else 0)",
        "= block_scan(sums, 1) if hit else (0, 0)",
        "divergent-barrier",
    ),
    (
        "count_hits",
        "= count\n",
        "= 9\n",
        r"block_counts\[0\] should be 1, but is 9\s+in .*xy=\[\(0, 1\)\], yz=",
    ),
    ("shorter_length", "min(", "max(", "takes the larger length"),
    ("shorter_length", "if row < len(work):", "for row in range(len(work) * (row == 0)):", "over-budget"),
    ("plan_rows", "x, y = int64", "y, x = int64", "swapped"),
    ("plan_rows", "middle = (start + end) // 2", "middle = start", "over-budget"),
    ("scan_tiles", "running - value", "running", "inclusive"),
    (
        "scan_tiles",
        "prefix[index] = before",
        "prefix[index] = values[index - cuda.threadIdx.x : index].sum()",
        "over-budget",
    ),
    ("add_tile_offsets", "+=", "=", "add to it"),
    (
        "add_tile_offsets",
        "if index < len(prefix):",
        "for index in range(index, min(index + cuda.blockDim.x, len(prefix)) * (cuda.threadIdx.x == 0)):",
        "over-budget",
    ),
    ("probe_items", "yz_start <= xz_end", "yz_start < xz_end", "on a tie"),
    ("probe_items", "found < end and ", "", "should be 0|out-of-bounds"),
    ("count_hits", "yz_start <= xz_end", "yz_start < xz_end", "on a tie"),
    ("count_hits", "items.first + first_slot", "first_slot", "likely-mistake .* start at items.first"),
    ("count_hits", "slot = first_slot", "slot = block_start", "out-of-bounds"),
    ("count_hits", "plan.xy_x[row]", "plan.q[row]", "a Plan has no q in a kernel; it has xy_x, xy_y"),
    ("count_hits", "count + hits_before", "item - block_start", "leaves gaps"),
    ("count_hits", "block_end, cuda.blockDim.x)", "block_start + 1)", "several rounds"),
    ("count_hits", "middle = (start + end) // 2", "middle = start", "over-budget"),
    ("write_triangles", "block * unit + hit", "start + hit", "not at its offset"),
    (
        "write_triangles",
        "cuda.threadIdx.x, end - start, cuda.blockDim.x",
        "(end - start) * (cuda.threadIdx.x == 0)",
        "over-budget",
    ),
]


def pasted(name, old="", new=""):
    names = {}
    assert old in exercises.solution(name)
    exec(exercises.solution(name).rpartition("\n")[0].replace(old, new) + "\n", names)  # Without its check.
    return names[name]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_solution_runs_when_pasted_into_an_empty_cell(name):
    exercises.check(name, pasted(name), seed=7).raise_if_failed()


@pytest.mark.parametrize(("name", "old", "new", "reason"), EDITS)
def test_a_mistake_or_a_shortcut_fails_for_its_own_reason(name, old, new, reason):
    with pytest.raises(ex.CheckFailed, match=reason):
        exercises.check(name, pasted(name, old, new)).raise_if_failed()


def test_an_exception_has_its_line_and_an_unwritten_helper_is_named():
    def locate(prefix, item):
        return unwritten(prefix, item) - 1

    text = repr(exercises.check("locate", locate))
    assert "of locate (`return unwritten(prefix, item) - 1`)" in text
    assert "unwritten, which is not written yet" in text


def unwritten(values, key): ...


def test_an_infinite_loop_prints_little_and_names_no_option(capsys):
    def function_loop(offset, align):
        while True:
            print(offset)

    def kernel_loop(hits, unit, counts):
        while True:
            print(unit)

    for name, function in (("round_up", function_loop), ("count_kernel", kernel_loop)):
        text = repr(exercises.check(name, function))
        assert "closer" in text and "step_limit" not in text
        assert len(capsys.readouterr().out.splitlines()) == 21


def test_a_loop_that_reaches_the_step_limit_gets_our_note(monkeypatch):
    def counts_up(prefix, work):
        while work[0] >= 0 or prefix[0] >= 0:
            prefix[0] += 1

    monkeypatch.setattr("explainer.exercises.attempts.KERNEL_STEP_LIMIT", 1000)
    report = exercises.check("missing_guard", counts_up)
    assert "step_limit=" in repr(report.launch)
    assert "closer to its end" in repr(report) and "step_limit" not in repr(report)


def test_a_kernels_finding_keeps_its_source_and_gains_the_case():
    def unguarded(prefix, work):
        work[cuda.grid(1)] = prefix[1] - prefix[0]

    report = exercises.check("missing_guard", unguarded)
    finding, original = report.findings[0], report.launch.findings[0]
    assert isinstance(finding, SourceFinding) and finding.labels == original.labels
    assert finding.notes[:-1] == original.notes
    assert finding.notes[-1].startswith("The failing case is missing_guard[1, 2] with prefix=[0, ")
    for shown in (repr(report), report._repr_html_()):
        assert "work[cuda.grid(1)] = prefix[1] - prefix[0]" in shown and finding.notes[-1] in shown


def test_advice_does_not_depend_on_a_messages_wording():
    unwritten = exercises.check("missing_guard", pasted("missing_guard", "len(work)", "0")).findings[0]
    wrong = exercises.check("missing_guard", pasted("missing_guard", "- prefix[row]", "+ 1")).findings[0]
    assert "which thread should write" in next_step(replace(unwritten, message=wrong.message))
    assert "and compare" in next_step(replace(wrong, message=unwritten.message))


def test_a_hint_names_the_next_one_and_accepts_a_function():
    assert "exercises.hint('round_up', 2)" in exercises.hint(pasted("round_up"))
    assert "exercises.solution('round_up')" in exercises.hint("round_up", 2)


def transposing(mistake):
    def kernel(out, matrix):
        tile = cuda.shared.array(0, np.int64)
        x, y = cuda.grid(2)
        tile[8 * y + x] = matrix[y, x]
        cuda.syncthreads()
        out[y, x] = tile[8 * x + y] + (mistake == 1 and x == 5 and y == 6)
        if mistake == 2:
            matrix[y, x] = 0
        if mistake == 3:
            cuda.syncthreads()

    return kernel


def test_an_instructors_kernel_has_budgets_dynamic_memory_and_any_output():
    exercise = exercises.Exercise(
        "transpose",
        [np.arange(64).reshape(8, 8)],
        np.transpose,
        launch=lambda matrix: (1, (8, 8), device_array((8, 8), np.int64), matrix),
        answer=0,
        shared_bytes=lambda matrix: matrix.nbytes,
        max_barriers=1,
        needs_shared=True,
    )
    expected = ["ok", "out[6, 5] should be 46, but is 47", "changed its input", "2 barriers"]
    for mistake, words in enumerate(expected):
        text = repr(exercises.check(exercise, transposing(mistake)))
        assert words in text and len(text) < 400


@pytest.mark.parametrize(
    "options", [{"max_loads": 0}, {"answer": 0}, {"max_reads": len, "launch": len}, {"max_load": 1}]
)
def test_an_option_that_would_be_ignored_is_an_error(options):
    with pytest.raises(ex.InputError):
        exercises.define("ignored", [1], abs, **options)


def test_progress_follows_the_latest_check(monkeypatch):
    monkeypatch.setattr(exercises, "_LATEST", {})
    assert not exercises.progress().ok
    exercises.check("round_up", min)
    exercises.check("locate", unwritten)
    assert [finding.kind for finding in exercises.progress().findings] == ["failing", "not-tried"]
    for name in ("round_up", "locate"):
        exercises.check(name, pasted(name))
    assert exercises.progress().ok and "1 of 4 done" in repr(exercises.progress(exercises.names(1)))


def test_progress_lists_the_rest_of_a_started_lesson(monkeypatch):
    monkeypatch.setattr(exercises, "_LATEST", {})
    exec(exercises.solution("shorter_length"), {})  # It ends with its own check.
    assert "1 of 7 done" in repr(exercises.progress()) and len(exercises.progress().not_checked) == 6


def test_after_a_restart_progress_says_to_run_the_cells_again(monkeypatch):
    monkeypatch.setattr(exercises, "_LATEST", {})
    report = exercises.progress(["locate"])
    assert not report.ok and report.rows == (("locate", "not checked", "run its cell"),)
    assert "A restart forgets" in repr(report)
    exercises.check("locate", unwritten)
    report = exercises.progress(["locate"])
    assert report.rows == (("locate", "not tried", ""),) and "restart" not in repr(report)


def test_an_object_that_equals_everything_is_no_answer():
    assert not exercises.check("round_up", lambda offset, align: ANY).ok


def test_a_kernel_without_its_decorator_passes_with_a_reminder():
    kernel = pasted("missing_guard")
    reports = [exercises.check("missing_guard", function) for function in (kernel, kernel.py_func)]
    assert all(reports) and ["@cuda.jit" in repr(report) for report in reports] == [False, True]
