"""The kernel explorer shows a launch as it ran."""

import html
import math
import re

import numpy as np
import pytest
from browser import CHROMIUM, new_page
from cases import need
from numba import cuda, float32, int64
from planted import line_of, overrun, racy_scan, scan, uncoalesced

import explainer as ex
from explainer import datasets, simulator, viz
from explainer.simulator import debugger, recording


def marks(explorer, **controls):
    for name, value in controls.items():
        explorer.controls[name].value = value
    assert explorer.error is None
    return explorer._view.frame["marks"]


def tips(explorer, **controls):
    return [html.unescape(tip) for tip in re.findall('data-tip="([^"]*)"', marks(explorer, **controls))]


def sheet_of(explorer, width=590):
    return explorer._sheet(width, {})


def click(explorer, tag):
    (sets,) = [mark.live.sets for mark in sheet_of(explorer).marks if mark.live.tags == tag]
    explorer._update(sets)


def transposed(is_racy=False, side=32):
    def transpose(a, out):
        tile = cuda.shared.array((side, side), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        tile[y, x] = a[y, x]
        if not is_racy:
            cuda.syncthreads()
        out[y, x] = tile[x, y]

    return ex.simulate(transpose, 1, (32, 32), *np.ones((2, 32, 32), np.float32))


def test_it_opens_at_the_finding_in_its_block():
    explorer = viz.explore_kernel(overrun())
    assert [explorer.controls[name].value for name in ("block", "thread")] == [3, 46]
    assert "middle = 200" in explorer.caption and "values[200] is outside" in marks(explorer)
    assert "outside" not in marks(explorer, block=0) and explorer.controls["step"].value == 0


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_a_race_is_drawn_and_the_last_step_has_the_launchs_own_output(seed):
    out = np.zeros(16, np.int64)
    launch, final = racy_scan(out, seed=seed), out.tolist()
    out[:] = -1
    explorer = viz.explore_kernel(launch)
    assert all(
        words in marks(explorer)
        for words in ("The fix adds this line:&#10;cuda.syncthreads()", f"reads, line {line_of(scan, 7)}")
    )
    assert "out[0] is 0, as it was before the launch" in marks(explorer, step=0)
    last = marks(explorer, step=explorer.controls["step"].max)
    assert all(
        f"out[{t}] is {value}. It was last written by thread {t}," in last for t, value in enumerate(final)
    )


@pytest.mark.parametrize("seed", [None, 0, 1, 2, 3])
def test_a_race_is_told_in_the_present_since_the_replay_may_run_either_access_first(seed):
    def reverse(values, out):
        t = cuda.threadIdx.x
        values[t] = t
        out[t] = values[7 - t]

    explorer = viz.explore_kernel(ex.simulate(reverse, 1, 8, *np.zeros((2, 8), np.int64), seed=seed))
    for text in (explorer.caption, "\n".join(tips(explorer))):
        assert sorted(re.findall(r"thread \d (\w+) values\[", text)) == ["reads", "writes"]


def test_the_tested_fix_is_shown_under_the_line_that_it_follows():
    launch = racy_scan()
    explorer, fix = viz.explore_kernel(launch), launch.findings[0].fix
    (added,) = [line for hunk in fix.hunks(0) for line in hunk]
    rows = [mark.live.tags for mark in sheet_of(explorer).marks if mark.live.tags.startswith(("line", "fix"))]
    assert rows[rows.index("fix") - 1] == f"line{added.location.line}"
    assert explorer.caption.endswith(f"Fix: {fix.description}. With this change, the launch has no findings.")
    assert "The fix adds" not in marks(explorer, step=0) and "This launch has 1 finding." in explorer.caption


def test_a_long_fix_is_shown_whole_and_takes_the_place_of_the_arrays():
    def kernel(a, out):
        tile = cuda.shared.array(64, int64)
        t = cuda.threadIdx.x
        if t >= len(a):
            return
        value = a[t]
        if value < 0:
            value = -value
        if value > 9:
            value = 9
        tile[t] = value
        cuda.syncthreads()
        if t == 0:
            total = 0
            for k in range(len(a)):
                total += tile[k]
            cuda.atomic.add(out, 0, total)

    launch = ex.simulate(kernel, 1, 64, np.arange(36), np.zeros(1))
    added = [line for hunk in launch.findings[0].fix.hunks(0) for line in hunk if line.sign == "+"]
    sheet = sheet_of(viz.explore_kernel(launch))
    assert len([mark for mark in sheet.marks if mark.live.tags == "fix"]) == len(added) > 6
    assert sheet.height < 400 and any("The fix fills" in mark.text for mark in sheet.marks)
    assert "thread 36 finishes" in sheet.caption and any(mark.text == "28 returned" for mark in sheet.marks)


def test_a_race_between_blocks_has_no_fix_and_one_click_goes_to_the_other_block():
    def kernel(out):
        out[0] = cuda.blockIdx.x

    explorer = viz.explore_kernel(ex.simulate(kernel, 2, 1, np.zeros(1)))
    assert "Fix" not in explorer.caption and "The fix adds" not in marks(explorer)
    block = explorer.controls["block"].value
    click(explorer, "goh")
    assert explorer.controls["block"].value == 1 - block and explorer.caption.startswith("race")


def test_one_click_goes_to_the_other_access_and_another_comes_back():
    launch = racy_scan()
    explorer, visited = viz.explore_kernel(launch), set()
    for _ in range(2):
        click(explorer, "goh")
        thread = explorer.controls["thread"].value
        (current,) = [
            mark for mark in sheet_of(explorer).marks if mark.strength == 0.3 and "line" in mark.live.tags
        ]
        visited.add((thread, current.live.tags))
    assert visited == {(label.thread, f"line{label.line}") for label in launch.findings[0].labels}


def test_a_tile_is_a_grid_in_which_a_warp_writes_a_row_and_reads_a_column():
    explorer = viz.explore_kernel(transposed())

    def warps_cells(step):
        marks(explorer, step=step, thread=(5, 2))
        drawn = sheet_of(explorer).marks
        cells = [mark for mark in drawn if re.fullmatch(r"g\d+-\d+-\d+", mark.live.tags)]
        assert len(cells) == 32 * 32 and min(mark.place.width for mark in cells) > 3
        (outline,) = [mark.place for mark in drawn if mark.stroke == 1.8]
        own = min(cells, key=lambda mark: math.dist(mark.place.at(0.5, 0.5), outline.at(0.5, 0.5)))
        return own.live.tip.split()[0], {mark.live.tip.split()[0] for mark in cells if mark.strength == 1}

    assert warps_cells(2) == ("tile[2,5]", {f"tile[2,{x}]" for x in range(32)})
    assert warps_cells(explorer.controls["step"].max) == ("tile[5,2]", {f"tile[{x},2]" for x in range(32)})
    assert explorer.caption.endswith("This launch has no findings.")
    assert any("out[y, x]" in tip and "bank conflicts: 992" in tip for tip in tips(explorer))
    assert ">992</text>" in marks(explorer) and ">128</text>" in marks(explorer)


def test_a_large_tile_has_several_elements_in_each_cell():
    assert "2×2 per cell" in marks(viz.explore_kernel(transposed(side=64)))


def test_what_is_computed_from_poison_is_labelled_and_other_large_values_are_not():
    def kernel(out):
        tile = cuda.shared.array(2, int64)
        large = out[1] + 2**62
        loaded = tile[0]
        out[0] = loaded + 2
        tile[1] = large > 0

    explorer = viz.explore_kernel(ex.simulate(kernel, 1, 1, np.array([0, 2**40])))
    last = tips(explorer, step=explorer.controls["step"].max)
    labelled = [tip for tip in last if "comes from an uninitialised" in tip and "\nloaded" not in tip]
    assert [tip.split(",")[0] for tip in labelled] == [
        "Thread 0: loaded = 6510615555426900570",
        "out[0] is 6510615555426900572",
    ]
    assert not re.search(r">6510\d*…?</text>", marks(explorer))


def test_threads_that_will_finish_without_a_barrier_are_marked_at_it():
    def kernel(a):
        if cuda.threadIdx.x < 64:
            cuda.syncthreads()
        a[cuda.threadIdx.x] = 1

    explorer = viz.explore_kernel(ex.simulate(kernel, 1, 128, np.zeros(128)))
    assert "Thread 64: will skip it" in marks(explorer) and "64 threads finish without it" in explorer.caption


def test_threads_are_active_or_waiting_or_have_returned():
    def kernel():
        if cuda.threadIdx.x == 0:
            return
        if cuda.threadIdx.x < 3:
            cuda.syncthreads()

    explorer = viz.explore_kernel(ex.simulate(kernel, 1, 4))
    assert "Thread 1: at a barrier" in marks(explorer) and "divergent-barrier" in explorer.caption
    assert "Thread 0: returned" in marks(explorer, step=explorer.controls["step"].max)


def test_a_write_by_another_block_is_shown():
    def kernel(a):
        mine = cuda.local.array(1, int64)
        if cuda.threadIdx.x == 0:
            mine[0] = cuda.atomic.add(a, 0, 1)
            a[1 + cuda.blockIdx.x] = a[1 + cuda.blockIdx.x] + mine[0]

    explorer = viz.explore_kernel(ex.simulate(kernel, 40, 1024, np.zeros(41, np.int64)), block=39)
    assert "a[0] is 32. It was last written by block 31 thread 0" in marks(explorer, step=0)
    assert "mine[0] is 39." in marks(explorer, step=explorer.controls["step"].max)


def test_a_breakpoint_picks_the_block_and_the_steps_of_a_long_loop(monkeypatch):
    def kernel(a):
        for iteration in range(300):
            a[cuda.grid(1)] += 1
            if iteration == 200 and cuda.blockIdx.x == 1:
                breakpoint()

    monkeypatch.setattr(debugger, "MAX_STEPS", 40)
    launch = ex.simulate(kernel, 2, 2, np.zeros(4, np.int64))
    explorer = viz.explore_kernel(launch)
    assert launch.ok and explorer.controls["block"].value == 1 and explorer.controls["step"].max == 39
    assert "iteration = 200" in marks(explorer) and "a[2] is 201." in marks(explorer)
    assert "too many" in explorer.caption


def test_every_step_of_a_run_can_be_drawn():
    plan = ex.build_plan(*datasets.lesson_graph().relations(), 8)
    for launch in ex.run_plan(plan, "simulator", "tuned", 32).launches:
        explorer = viz.explore_kernel(launch)
        assert all(marks(explorer, step=step) for step in range(0, explorer.controls["step"].max + 1, 3))


def test_what_cannot_be_replayed_says_why(monkeypatch):
    def why(launch):
        return str(viz.explore_kernel(launch).error)

    def touch(a):
        a[0] = 1

    with simulator.enabled() as launches:
        for _ in range(17):
            cuda.jit(touch)[1, 1](np.zeros(1))
    assert "too old" in why(launches[0]) and why(launches[1]) == "None"
    assert "touches little" in why(ex.simulate(touch, 1, 1, np.zeros(10**5)))
    assert "did not run" in why(ex.simulate(touch, 0, 1, np.zeros(1)))
    monkeypatch.setattr(recording, "MAX_KEPT_BYTES", 1000)
    first, second, large = (ex.simulate(touch, 1, 2, np.zeros(size)) for size in (100, 100, 200))
    assert "too old" in why(first) and why(second) == "None" and "too large" in why(large)
    assert "a" in large.findings[0].stack[0].variables
    with pytest.raises(ex.InputError, match="block must be"):
        viz.explore_kernel(second, block=1)


def test_in_a_saved_page_one_click_goes_to_the_other_access(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    need(CHROMIUM, "chromium on PATH")
    explorer = viz.explore_kernel(transposed(is_racy=True))
    (tmp_path / "page.html").write_text(explorer.as_html(4), "utf-8")
    click(explorer, "goh")
    with new_page(1024, 660) as page:
        page.goto((tmp_path / "page.html").as_uri())
        page.locator("[data-tags=goh]").click(force=True)
        expect(page.locator("select option:checked")).to_have_text(str(explorer.controls["thread"].value))
        expect(page.locator("output")).to_have_text(str(explorer.controls["step"].value))


def test_in_a_saved_page_a_line_and_a_thread_can_be_clicked(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    need(CHROMIUM, "chromium on PATH")
    (tmp_path / "page.html").write_text(viz.explore_kernel(uncoalesced(), (1, 0)).as_html(12), "utf-8")
    with new_page(1024, 660) as page:
        page.goto((tmp_path / "page.html").as_uri())
        page.locator("[data-tip^='out[x, y]']").click(force=True)
        expect(page.locator(".caption")).to_contain_text("Step 2")
        page.locator("[data-tip^='Thread (1, 0): active']").click(force=True)
        expect(page.locator("select option:checked")).to_have_text("(1, 0)")
