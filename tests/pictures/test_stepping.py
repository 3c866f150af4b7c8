"""The kernel explorer shows a launch as it ran."""

import numpy as np
import pytest
from browser import CHROMIUM, new_page
from cases import need
from numba import cuda, int64
from planted import line_of, overrun, racy_scan, scan, uncoalesced

import explainer as ex
from explainer import datasets, simulator, viz
from explainer.simulator import debugger
from explainer.simulator.host import recording


def marks(explorer, **controls):
    for name, value in controls.items():
        explorer.controls[name].value = value
    assert explorer.error is None
    return explorer._view.frame["marks"]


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
        words in marks(explorer) for words in ("barrier is missing here", f"reads, line {line_of(scan, 7)}")
    )
    assert "out[0] is 0, as it was before the launch" in marks(explorer, step=0)
    last = marks(explorer, step=explorer.controls["step"].max)
    assert all(
        f"out[{t}] is {value}. It was last written by thread {t}," in last for t, value in enumerate(final)
    )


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
