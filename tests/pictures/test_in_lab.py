"""The explorers in JupyterLab, on a small laptop's screen, with a real mouse and keys."""

import io
import os

import pytest
from browser import CHROMIUM, KERNEL, mark, middle, new_page, run_all, serving_lab, write_notebook
from cases import need
from matplotlib.image import imread

expect = pytest.importorskip("playwright.sync_api").expect
SET_UP = """import explainer as ex
from explainer import viz
plan = ex.build_plan(*ex.datasets.lesson_graph().relations(), 8)
run = ex.run_plan(plan, "simulator", threads_per_block=4)
large = ex.build_plan(*ex.datasets.kronecker(10).relations())
import numpy as np
from numba import cuda
def transpose(a, out):
    tile = cuda.shared.array((32, 32), np.float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    tile[y, x] = a[y, x]
    out[y, x] = tile[x, y]"""
CELLS = {
    "sums": "viz.explore_prefix_sum(plan)",
    "layout": "viz.explore_layout()",
    "plan": "viz.explore_plan(large)",
    "join": "viz.explore_join(ex.run_plan(large, 'cpu'))",
    "hits": "viz.explore_join(run)",
    "balance": "viz.explore_balance()",
    "kernel": "viz.explore_kernel(ex.run_plan(plan, 'simulator', threads_per_block=1024).launches[-3])",
    "race": "viz.explore_kernel(ex.simulate(transpose, 1, (32, 32), *np.ones((2, 32, 32))))",
    "trace": "viz.explore_trace(next(launch for launch in run.launches if launch.kernel == 'count_hits'), 1, 1)",
}
STILL = "viz.plot_hits(run)"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(home):
    need(CHROMIUM, "chromium on PATH")
    with serving_lab(home) as lab, new_page(1024, 660) as page:
        write_notebook(home / "lessons" / "all.ipynb", SET_UP, *CELLS.values(), STILL)
        run_all(page, lab, "all.ipynb")
        expect.set_options(timeout=30_000)
        yield page


def scroll_to(page, name):
    """Scroll to an explorer, and wait until it has been laid out for the room that it has."""
    page.evaluate(f"jupyterapp.shell.currentWidget.content.scrollToItem({list(CELLS).index(name) + 1})")
    explorer = page.locator(".jp-Cell", has_text=CELLS[name]).locator(".explainer")
    explorer.evaluate("node => node.scrollIntoView()")
    picture = explorer.locator(".explainer-view svg")
    page.wait_for_function("svg => svg.viewBox.baseVal.width < 960", arg=picture.element_handle())
    explorer.evaluate("node => node.scrollIntoView()")
    page.wait_for_timeout(300)
    return explorer


@pytest.mark.parametrize("name", CELLS)
def test_the_picture_and_its_controls_fit_on_one_screen(page, name):
    explorer = scroll_to(page, name)
    if folder := os.environ.get("EXPLAINER_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")
    window = page.locator(".jp-WindowedPanel-outer").bounding_box()
    assert explorer.bounding_box()["height"] <= window["height"]
    assert explorer.evaluate("node => node.scrollWidth <= node.clientWidth + 2")
    assert (
        explorer.locator(".explainer-view svg").evaluate("svg => svg.clientWidth / svg.viewBox.baseVal.width")
        > 0.95
    )


def test_rows_slide_past_the_cuts_before_the_mouse_button_is_released(page):
    explorer = scroll_to(page, "sums")
    caption, cut, later = explorer.locator(".caption"), mark(explorer, "cut0"), mark(explorer, "row2")
    (x, y), cut_was, later_was = middle(mark(explorer, "sum0.1")), middle(cut), middle(later)
    page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x, y - 40, steps=10)
    expect(caption).to_contain_text("The prefix sum is 0 2 7 9")
    assert middle(cut) == cut_was and middle(later)[0] > later_was[0] + 50
    page.mouse.up()
    expect(explorer.locator(".widget-slider", has_text="its work").locator(".widget-readout")).to_have_text(
        "5"
    )

    (x, y), item = middle(mark(explorer, "cut1")), (middle(mark(explorer, "cut1"))[0] - cut_was[0]) / 8
    page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x - 6 * item, y, steps=10)
    expect(caption).to_contain_text("30 items in 6 blocks of 5")
    assert middle(mark(explorer, "cut1"))[0] == pytest.approx(x - 6 * item, abs=2)
    page.mouse.up()

    mark(explorer, "sum0.0").click()
    for _ in range(4):
        page.keyboard.press("+")
    expect(caption).to_contain_text("34 items")
    explorer.locator(".widget-slider", has_text="item").locator(".noUi-handle").press("End")
    expect(caption).to_contain_text("item 33 is at offset 0")


def test_a_field_is_dragged_and_the_order_buttons_match_the_order(page):
    explorer = scroll_to(page, "layout")
    flag, count = (explorer.locator(f'[data-tip^="{name}:"]').first for name in ("flag", "count"))
    end = middle(count)
    page.mouse.move(*middle(flag)), page.mouse.down(), page.mouse.move(*end, steps=8)
    expect(explorer.locator(".caption")).to_contain_text("16 in the order address, count, flag")
    page.mouse.up()
    expect(explorer.locator(".mod-active")).to_have_count(0)
    explorer.get_by_role("button", name="declared").click()
    expect(explorer.locator(".caption")).to_contain_text("with 11 of padding")


def test_play_takes_each_block_through_its_phases_and_moves_the_hits(page):
    explorer = scroll_to(page, "hits")
    caption = explorer.locator(".caption")
    mark(explorer, "hit12").click()
    expect(caption).to_contain_text("Block 1 copies 5 triangles")
    explorer.locator(".widget-play button").first.click()
    expect(caption).to_contain_text("Block 1 probes")
    page.wait_for_function("document.getAnimations().length >= 5 * 3")
    expect(caption).to_contain_text("Block 2 probes")
    explorer.locator(".widget-play button").first.click()


def test_save_and_run_work_while_a_picture_has_keyboard_focus(page, home):
    notebook = "jupyterapp.shell.currentWidget.content"
    cell = f"{notebook}.widgets[{list(CELLS).index('sums') + 1}].model"
    page.evaluate(f"{cell}.sharedModel.setSource({CELLS['sums'] + '  # edited'!r})")
    mark(scroll_to(page, "sums"), "sum0.0").click()
    expect(page.locator(".explainer-view:focus")).to_have_count(1)
    page.keyboard.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty", timeout=30_000)
    assert "# edited" in (home / "lessons" / "all.ipynb").read_text()

    for keys in ("Control+Enter", "Shift+Enter"):
        runs = page.evaluate(f"{cell}.executionCount")
        mark(scroll_to(page, "sums"), "sum0.0").click()
        page.keyboard.press(keys)
        page.wait_for_function(f"{cell}.executionCount > {runs}", timeout=30_000)


def test_the_keys_that_a_picture_uses_do_not_reach_the_notebook(page):
    explorer = scroll_to(page, "sums")
    mark(explorer, "sum0.0").click()
    active_cell = "jupyterapp.shell.currentWidget.content.activeCellIndex"
    before = page.evaluate(active_cell)
    for key in ("Enter", "ArrowDown", "ArrowDown", "ArrowUp", "End", "Escape"):
        page.keyboard.press(key)
        expect(explorer.locator(".explainer-view")).to_be_focused()
    assert page.evaluate(active_cell) == before


def test_space_on_a_sum_does_not_scroll_the_notebook(page):
    explorer = scroll_to(page, "sums")
    explorer.locator(".explainer-view").focus()
    mark(explorer, "sum1.3").hover()
    page.evaluate("addEventListener('keydown', (event) => (window.pressed = event), true)")
    page.keyboard.press("Space")
    assert page.evaluate("pressed.defaultPrevented")


def test_an_overview_is_clicked_in_the_dark_theme(page):
    page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
    explorer = scroll_to(page, "plan")
    expect(explorer.locator(".explainer-view")).to_have_css("background-color", "rgb(17, 17, 17)")
    explorer.locator('[data-tags="run20"]').click()
    expect(explorer.locator(".caption")).to_contain_text("Item 20,480 is in block 20.")
    if folder := os.environ.get("EXPLAINER_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/dark.png")


def test_a_still_picture_has_the_background_of_either_theme(page):
    page.evaluate(f"jupyterapp.shell.currentWidget.content.scrollToItem({len(CELLS) + 1})")
    picture = page.locator(".jp-Cell", has_text=STILL).locator("img")
    for theme, background in (("Light", 255), ("Dark", 17)):
        page.evaluate(
            f"jupyterapp.commands.execute('apputils:change-theme', {{theme: 'JupyterLab {theme}'}})"
        )
        expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        page.wait_for_selector("#jupyterlab-splash", state="detached")
        pixels = imread(io.BytesIO(picture.screenshot()))
        assert 255 * pixels[5, -5, :3] == pytest.approx(background, abs=1.5)


def test_with_no_kernel_it_says_to_run_the_cell_again(page):
    explorer = scroll_to(page, "balance")
    expect(explorer.locator(".notice")).to_be_hidden()
    page.evaluate(f"{KERNEL}.restart()")
    explorer.locator(".noUi-handle").first.click()
    expect(explorer.locator(".notice")).to_contain_text("run this cell again")
