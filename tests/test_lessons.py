"""nbval does not read the lessons' prose. These tests pin its outline, and try whatever it asks a reader to try."""

import json
import linecache
import re
from itertools import pairwise

import nbformat
import numpy as np
import pytest
from cases import DATA, ROOT
from IPython.core.interactiveshell import InteractiveShell
from numba import cuda

import explainer as ex
from explainer import exercises, layouts, simulator, viz
from explainer.pictures.explorers.kernels import Stepping

LESSONS = [nbformat.read(path, 4).cells for path in sorted((ROOT / "notebooks").glob("*.ipynb"))]
PLAN = ex.build_plan(*ex.datasets.lesson_graph().relations(), 8)
STAGES = ["plan_rows", "scan_tiles", "add_tile_offsets", "count_hits", "write_triangles"]


def outline(cells):
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    return re.findall(r"^#+ .*|^\*\*Predict.*", text, re.MULTILINE)


def run(lesson, words, old="", new="", **names):
    """Run the cell that contains `words`, with one edit, and return its variables."""
    (source,) = (
        cell.source for cell in LESSONS[lesson - 1] if cell.cell_type == "code" and words in cell.source
    )
    assert old in source
    names |= {"np": np, "cuda": cuda, "int64": np.int64, "ex": ex, "viz": viz, "layouts": layouts}
    exec(source.replace(old, new), names)
    return names


def says(lesson, words):
    return any(words in cell.source for cell in LESSONS[lesson - 1] if cell.cell_type == "markdown")


def test_each_lessons_sections_and_predicts_are_pinned():
    assert list(map(outline, LESSONS)) == json.loads((DATA / "outlines.json").read_text("utf-8"))


def test_each_predict_comes_directly_before_the_code_that_answers_it():
    for cells in LESSONS:
        for cell, following in pairwise(cells):
            if "\n**Predict" in f"\n{cell.source}":
                assert (
                    cell.source.rpartition("\n")[2].startswith("**Predict") and following.cell_type == "code"
                )


def stored_output(lesson, words):
    """Return the stored text output of the cell that contains `words`."""
    (cell,) = (cell for cell in LESSONS[lesson - 1] if cell.cell_type == "code" and words in cell.source)
    return "".join(output.get("text") or output.data["text/plain"] for output in cell.outputs)


@pytest.mark.parametrize(
    ("code", "output", "prose"),
    [
        ("struct Pair", "Pair is 8 bytes, 3 of padding", "It takes 8 bytes"),
        ("def size_of", "our function: 24 bytes", "from 20 to 24"),
        ("sample.reordered()", "address, count, flag\nSize in that order: 16", "The smallest size is 16"),
        ("on_windows =", "24 bytes, 4 of padding and 20 bytes", "24 bytes on 32-bit Windows, and 20"),
        ('layout("CooperativeMatrixPropertiesKHR"', "56 bytes, 8 of padding", "It takes 56 bytes"),
        ("seen =", "sees:  0\nHeight that the reader sees: 640", "a width of 0 and a height of 640"),
        ("def read_column_a", "16 of structs, 4 of columns, 4 of out", "16 sectors from the structs, and 4"),
    ],
)
def test_1_the_prose_has_the_numbers_that_the_code_gives(code, output, prose):
    assert output in stored_output(1, code) and says(1, prose)


def test_1_dragging_flag_onto_count_gives_the_best_order():
    explorer = viz.explore_layout()
    explorer.controls["field"].value, explorer.controls["position"].value = "flag", 2
    assert says(1, "Drag `flag` onto `count`") and "and 16 in the order" in explorer.caption


def test_1_the_exercises_solution_matches_the_c_header_on_every_target():
    header = layouts.parse_c("struct Long2 { long x; long y; };")
    binding = layouts.parse_rust(exercises.get("long2_binding").solution())
    layouts.compare(header, binding, targets=layouts.TARGETS).raise_if_failed()


def test_1_the_own_data_cell_takes_c_as_text_or_as_a_file(tmp_path):
    vertex, shown = "struct Vertex { char kind; double x; int id; };", []
    (path := tmp_path / "vertex.h").write_text(vertex)
    names = {"display": shown.append, "Path": type(path), "WINDOWS": "x86_64-pc-windows-msvc"}
    for mine in (vertex, str(path)):
        run(1, "is_file_name =", "is_file_name =", f"mine = {mine!r}\nis_file_name =", **names)
    assert says(1, vertex) and [(layout.name, layout.size) for layout in shown] == [("Vertex", 24)] * 2


def test_2_more_skew_leaves_more_threads_idle():
    explorer, idle = viz.explore_balance(), []
    for explorer.controls["skew"].value in (0, 1, 2):
        idle.append(int(re.search(r"idle (\d+)%", explorer.caption)[1]))
    assert idle == sorted(set(idle)), explorer.caption


def test_2_later_entries_move_and_the_cuts_stay():
    explorer = viz.explore_prefix_sum(PLAN)
    assert "is 0 2 2 4 5" in explorer.caption
    explorer.controls["row"].value, explorer.controls["work"].value = 1, 5
    assert "is 0 2 7 9 10" in explorer.caption and "blocks of 8" in explorer.caption


def test_2_two_rows_are_shared_between_blocks_and_item_9_is_cdh():
    assert says(2, "the two rows that are shared between blocks")
    assert [PLAN.locate(cut)[0] for cut in (8, 16, 24) if PLAN.locate(cut)[1]] == [5, 10]
    explorer = viz.explore_plan(PLAN)
    explorer.controls["item"].value = 9
    assert "(C, D). Its candidate H comes" in explorer.caption and "is a hit" in explorer.caption


def test_2_the_lessons_own_code_agrees_with_the_library():
    names = {}
    for words in (
        "import bisect_left",
        "graph = ",
        "def letters",
        "def key_range",
        "accumulate(work)",
        "def scan",
    ):
        names = run(2, words, **names)
    names = run(2, "def probe", **names)
    assert names["work"] == PLAN.work.tolist() and names["prefix"] == PLAN.xy_work_prefix.tolist()
    assert names["scan"](names["work"]) == (names["prefix"][:-1], 5) and says(
        2, "the five rounds of the scan"
    )
    assert (
        names["hits"]
        == names["triangles"]
        == list(map(tuple, ex.triangle_join(PLAN.xy, PLAN.yz, PLAN.xz).tolist()))
    )


@pytest.mark.parametrize(
    ("code", "printed", "answer"),
    [
        ("def letters", "Number of triangles: 11", "There are 11."),
        ("def star", "step 1: 1,001,000\nPaths kept in step 2: 0", "Another 1,000 paths"),
        ("xy[3]", "Work of row 3: 1", "Its work is 1."),
        ("warp_work", "idle: 96%", "96%."),
        ("[5, 0, 3, 1]", "[0, 5, 5, 8, 9]", "They are 0, 5, 5, 8 and 9."),
        ("def scan", "1,024 values: 10", "Only 10."),
        ("range(20, 120)", "Number of blocks: 13", "13 blocks"),
        ("row_of_item", "row: 3\nThe lower bound of 3 is: 1", "belongs to row 3."),
        ("every_pair", "Items: 4,913,000,000", "4.9 billion items"),
    ],
)
def test_2_each_answer_says_what_its_cell_prints(code, printed, answer):
    cell, words = next(
        pair for pair in pairwise(LESSONS[1]) if pair[0].cell_type == "code" and code in pair[0].source
    )
    assert cell.metadata.tags == words.metadata.tags == ["answer"]
    assert printed in cell.outputs[0].text and answer in words.source


def test_3_the_threads_diverge_in_the_search_and_meet_at_the_barrier():
    launches = ex.run_plan(PLAN, "simulator", threads_per_block=4).launches
    block = Stepping(next(launch for launch in launches if launch.kernel == "count_hits"), 1)
    diverged, barrier = next(step for step in block.steps if len(step.slots) < 4), block.stops["barrier"][0]
    assert says(3, "separate at an `if` in the search") and diverged.location.function == "lower_bound"
    assert says(3, "drag *step* to 29") and block.steps[29] is diverged
    sums = [
        block.record.latest("sums", address, barrier).value for address in block.record.cells["sums"].tolist()
    ]
    assert (
        len(block.steps[barrier].slots) == 4 and sums == ex.run_plan(PLAN, "cpu").block(1).hits[:4].tolist()
    )


def test_3_the_first_launch_writes_what_the_answer_says():
    out = run(3, "who_am_i[2, 3]", simulator=simulator, **run(3, "def who_am_i"))["out"]
    assert says(3, "0, 1, 2, 10, 11 and 12") and out.tolist() == [0, 1, 2, 10, 11, 12]


def test_3_the_steps_in_python_give_the_kernels_output():
    join = ex.run_plan(PLAN, "cpu")
    names = run(3, "# 1. Count", plan=PLAN, run=join)
    assert says(3, "They find 2, 5 and 3") and names["counts"][:3] == [2, 5, 3]
    assert np.array_equal(names["output"], join.triangles)


def test_3_the_seed_changes_the_order_of_an_append_but_not_of_the_join(capsys):
    join = ex.run_plan(PLAN, "cpu")
    run(3, "append[4, 8]", plan=PLAN, simulator=simulator, run=join, **run(3, "def append"))
    orders = {tuple(items.split()) for items in re.findall(r"\[(.*)\]", capsys.readouterr().out)}
    assert len(orders) == 3 and len(set(map(frozenset, orders))) == 1
    for seed in range(3):
        seeded = ex.run_plan(PLAN, "simulator", threads_per_block=4, seed=seed)
        assert np.array_equal(seeded.triangles, join.triangles)


def test_3_the_race_spoils_some_outputs_is_always_reported_and_goes_with_the_barrier(capsys):
    names = run(3, "def subtract_first(")
    assert says(3, "Threads 1 and 2 read") and (abs(names["out"]) > 10**18).nonzero()[0].tolist() == [1, 2]
    explorer = viz.explore_kernel(names["report"])
    assert explorer.caption.startswith("race:") and explorer.controls["thread"].value == 0
    capsys.readouterr()
    names = run(3, "def try_eight_orders", **names)
    printed = capsys.readouterr().out
    assert 0 < printed.count("is wrong") < 8 and printed.count("race") == 8
    run(3, "def subtract_first_fixed", **names)
    assert capsys.readouterr().out.count("is right; findings: none") == 8


def test_3_the_tuned_kernels_give_the_same_output_with_the_loads_that_the_answer_gives():
    runs = run(3, "plot_traffic", datasets=ex.datasets)["runs"]
    plain, tuned = (sum(launch.cost.global_loads for launch in join.launches) for join in runs.values())
    assert np.array_equal(runs["plain"].triangles, runs["tuned"].triangles)
    assert says(3, f"they make {tuned:,} loads where the plain kernels make {plain:,}")


def test_3_verify_plan_leaves_no_field_unchecked():
    graph = ex.datasets.lesson_graph()
    fields = run(3, "run.to_struct()", graph=graph, run=ex.run_plan(PLAN, "cpu"))["fields"]
    report = ex.verify_plan(fields, *graph.relations())
    assert report.ok and not report.not_checked


def test_4_a_guard_fixes_the_first_launch():
    with simulator.enabled() as launches:
        run(4, "def double")
        run(4, "def double", "    doubled[index] =", "    if index < len(values): doubled[index] =")
    assert [launch.ok for launch in launches] == [False, True] and launches[0].findings[0].count == 3


def edited(stage, *edits):
    source, names = exercises.solution(stage).rpartition("\n")[0], {}
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, names)
    return names[stage]


ROWS_ONCE = (
    "    count = 0\n",
    """    count, rows = 0, cuda.shared.array(2, int64)
    if cuda.threadIdx.x == 0:
        rows[0] = lower_bound(plan.prefix, 0, len(plan.prefix), block_start + 1) - 1
        rows[1] = lower_bound(plan.prefix, 0, len(plan.prefix), block_end)
    cuda.syncthreads()
""",
)
SEARCH = "row = lower_bound(plan.prefix, 0, len(plan.prefix), item + 1) - 1"
SHARED_ROWS = (
    "    # All threads make",
    """    near, span = cuda.shared.array(256, int64), rows[1] - rows[0]
    for place in range(cuda.threadIdx.x, span if FITS else 0, cuda.blockDim.x):
        near[place] = plan.prefix[rows[0] + place]
    cuda.syncthreads()
    # All threads make""",
)
IN_SHARED = SEARCH, f"{SEARCH} if not FITS else rows[0] + lower_bound(near, 0, span, item + 1) - 1"
IN_A_LINE = """for number in range(cuda.threadIdx.x, 3 * (end - start), cuda.blockDim.x):
        slot, axis = block * unit + number // 3, number % 3
        value = scratch.x[slot] if axis == 0 else scratch.y[slot] if axis == 1 else scratch.z[slot]
        triangles[start + number // 3, axis] = value
    for hit in range(0):"""
TRICKS = {
    "Search the whole column": (
        "plan_rows",
        (", yz_start, len", ", 0, len"),
        (", xz_start, len", ", 0, len"),
    ),
    "Find the block's rows once": (
        "count_hits",
        ROWS_ONCE,
        (SEARCH, "row = lower_bound(plan.prefix, rows[0], rows[1], item + 1) - 1"),
    ),
    "Search in shared memory": ("count_hits", ROWS_ONCE, SHARED_ROWS, IN_SHARED, ("FITS", "span <= 256")),
    "Write neighbouring elements": (
        "write_triangles",
        ("for hit in range(cuda.threadIdx.x, end - start, cuda.blockDim.x):", IN_A_LINE),
    ),
}


@pytest.mark.parametrize("trick", TRICKS)
def test_4_each_optimisation_passes_and_uses_fewer_sectors(trick):
    stage, kernel = TRICKS[trick][0], edited(*TRICKS[trick])
    exercises.check(stage, kernel).raise_if_failed()
    skewed = ex.build_plan(*ex.datasets.kronecker(scale=9).relations(), 256)
    runs = (ex.run_plan(skewed, "simulator", kernels, 64) for kernels in ({stage: kernel}, "plain"))
    own, plain = (sum(launch.cost.sectors for launch in join.launches) for join in runs)
    assert says(4, trick) and own < plain


def test_4_rows_that_overflow_shared_memory_fail_and_can_be_stepped_through():
    report = exercises.check(
        "count_hits", edited("count_hits", ROWS_ONCE, SHARED_ROWS, IN_SHARED, ("FITS", "True"))
    )
    assert "near[256]" in report.findings[0].message and "near[256]" in viz.explore_kernel(report).caption


def tuning(kernels, threads=16):
    """Run the cell that starts "Make it cheaper", and return its variables and the advice that it shows."""
    edit = "threads_per_block = 16", f"threads_per_block = {threads}"
    names = run(4, "advised =", *edit, passing=kernels.copy, datasets=ex.datasets)
    return names, list(names["advised"])


@pytest.mark.parametrize("broken", [[], ["count_hits"], STAGES])
def test_4_a_stage_that_does_not_pass_is_named_and_your_bar_stays(broken, capsys):
    names, _ = tuning({stage: exercises.get(stage).solution for stage in STAGES if stage not in broken})
    assert re.findall(r"Your (\w+) does not pass", capsys.readouterr().out) == broken
    scores = run(4, "scores =", **names)["scores"]
    assert scores[f"yours ({5 - len(broken)} of 5 stages)"] is names["your_run"]


def test_4_following_the_advice_removes_it(capsys):
    kernels = {"write_triangles": edited("write_triangles")}
    assert [advice.kind for advice in tuning(kernels)[1]] == ["block-size"]
    assert "the library's count_hits, your write_triangles:" in capsys.readouterr().out
    assert says(4, "set `threads_per_block` to 64") and not tuning(kernels, 64)[1]


def test_4_a_wasteful_kernel_of_the_students_gets_advice_of_its_own():
    one_thread = (
        "range(cuda.threadIdx.x, end - start, cuda.blockDim.x)",
        "range(end - start if cuda.threadIdx.x == 0 else 0)",
    )
    _, advice = tuning({"write_triangles": edited("write_triangles", one_thread)}, 64)
    assert [item.kind for item in advice] == ["divergence"]


@pytest.mark.parametrize("threads", [16, 64])
def test_4_the_cost_table_shows_what_the_ideas_say_that_it_does(threads):
    names, _ = tuning({}, threads)
    launches = {launch.kernel: launch for launch in names["your_run"].launches}

    def sectors(stage, words):
        (row,) = (row for row in launches[stage].lines if words in linecache.getline(row.file, row.line))
        return row.sectors

    for relation in ("yz", "xz"):
        assert sectors("plan_rows", f"= {relation}_end =") > sectors("plan_rows", f"= {relation}_start =")
    writes = [row for row in launches["write_triangles"].lines if row.sectors][-3:]
    assert [round(row.sectors / row.fewest_sectors) for row in writes] == [2, 2, 2]
    own_lines = [row.sectors for row in launches["count_hits"].lines if row.function == "count_hits"]
    assert sectors("count_hits", "row = lower_bound") in sorted(own_lines)[-3:]
    assert max(launches, key=lambda stage: launches[stage].cost.sectors) == "count_hits"


def test_4_only_an_odd_width_has_no_bank_conflicts():
    conflicts = run(4, "def bank_conflicts")["bank_conflicts"]
    assert [conflicts(columns) for columns in range(4, 10)] == [3, 0, 1, 0, 7, 0]


def test_4_a_stages_total_counts_its_device_functions_once():
    names = run(4, "def launches_of", **tuning({}, 64)[0])
    for stage in STAGES:
        table = sum(launch.lines for launch in names["launches_of"](names["your_run"], stage))
        own_lines = sum(row.sectors for row in table if row.function == stage)
        assert names["sectors"](names["your_run"], stage) == own_lines > 0


def test_4_a_round_of_the_scan_needs_a_barrier_between_its_read_and_its_write():
    write, kinds = "    sums[thread] += left", []
    for barrier in ("", "    cuda.syncthreads()\n"):
        kernel = run(4, "def one_round", write, barrier + write)["one_round"]
        kinds.append([finding.kind for finding in ex.simulate(kernel, 1, 8, np.arange(8)).findings])
    assert kinds == [["race"], []]


def test_4_the_example_of_tiles_is_what_the_kernels_compute():
    prefix, totals = np.zeros(9, np.int64), np.zeros(3, np.int64)
    ex.simulate(
        exercises.get("scan_tiles").solution, 3, 3, np.array([3, 0, 0, 9, 1, 0, 2, 1]), prefix, totals
    )
    rows = {"`prefix`, after step 1": prefix.copy(), "`tile_totals`, after step 1": totals}
    rows["`tile_offsets`, after step 2"] = offsets = totals.cumsum() - totals
    ex.simulate(exercises.get("add_tile_offsets").solution, 3, 3, prefix, offsets)
    rows["`prefix`, after step 3"] = prefix
    for label, numbers in rows.items():
        tiles = " | ".join(", ".join(map(str, tile)) for tile in numbers.reshape(3, -1))
        assert says(4, f"| {label} | {tiles} |")


def test_4_the_karate_clubs_counts_do_not_depend_on_the_threads():
    karate = ex.build_plan(*ex.datasets.karate_club().relations(), 16)
    few, many = (ex.run_plan(karate, "simulator", threads_per_block=n).block_counts for n in (8, 32))
    assert few.tolist() == many.tolist() and says(4, f"known to have {few.sum()} triangles")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("ex.read_graph('edgse.csv')", "edgse.csv"),
        ("ex.layouts.parse_rust('#[repr(C)] struct L { x: clong }').layout('L')", "clong"),
        ("ex.Graph([('Ann' 'Bo'), ('Bo', 'Cy')])", "InputError"),
        ("ex.verify_port(stop)", "it was stopped"),
    ],
)
def test_a_mistake_shows_its_message_and_the_users_line(code, cause, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    shell = InteractiveShell(user_ns={"ex": ex, "stop": stop})
    shell.run_cell(f"pass\n{code}")
    printed = capsys.readouterr().out.splitlines()
    assert (
        len(printed) == 2
        and cause in printed[0]
        and (code in printed[1] or "KeyboardInterrupt" in printed[1])
    )


@pytest.mark.parametrize(("stride", "sectors", "conflicts"), [(1, 4, 0), (2, 8, 1), (32, 32, 31)])
def test_the_docs_table_of_strides(stride, sectors, conflicts):
    def strided(a, stride):
        tile = cuda.shared.array(1024, np.float32)
        tile[stride * cuda.threadIdx.x] = a[stride * cuda.threadIdx.x]

    cost = ex.simulate(strided, 1, 32, np.zeros(1024, np.float32), stride).cost
    assert (cost.sectors, cost.bank_conflicts) == (sectors, conflicts)


def test_3_play_starts_with_the_clicked_blocks_first_phase():
    controls = viz.explore_join(ex.run_plan(PLAN, "cpu")).controls
    for block in (0, 3, 1):
        controls["phase"].index, controls["block"].value = len(controls["phase"].options) - 1, block
        controls["play"].value += 1
        assert (controls["block"].value, controls["phase"].index) == (block, 0)


def test_4_an_exercise_can_be_stepped_through_whatever_its_verdict():
    def caption(*edits):
        return viz.explore_kernel(
            exercises.check("add_tile_offsets", edited("add_tile_offsets", *edits))
        ).caption

    assert "ok. This is one of its cases" in caption() and "should be" in caption(("+=", "-="))
    with pytest.raises(ex.InputError, match=r"did you mean cuda\.blockIdx"):
        caption(("blockIdx", "blockidx"))
