"""A saved explorer, used in Chromium with a real mouse and keys, and with no Python behind it."""

import pytest
from browser import CHROMIUM, lit, mark, middle, new_page
from cases import need

import explainer as ex
from explainer import datasets, viz
from explainer.pictures.explorers import page as pages

expect = pytest.importorskip("playwright.sync_api").expect
PLAN = ex.build_plan(*datasets.lesson_graph().relations(), 8)


@pytest.fixture(scope="module")
def page():
    need(CHROMIUM, "chromium on PATH")
    with new_page(900, 700, offline=True) as page:
        yield page


@pytest.fixture
def saved(page, tmp_path, monkeypatch):
    errors_and_requests = []
    listeners = {
        "pageerror": lambda error: errors_and_requests.append(error),
        "request": lambda request: errors_and_requests.append(request.url),
    }

    def save(explorer, frames=200):
        monkeypatch.setattr(pages, "MAX_FRAMES", frames)
        explorer.save(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator(".caption")).to_have_text(explorer.caption)
        return page.locator(".explainer-view")

    for event, listener in listeners.items():
        page.on(event, listener)
    yield save
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert set(errors_and_requests) == {(tmp_path / "page.html").as_uri()}


def test_a_scan_cell_highlights_what_it_adds_and_rounds_come_one_at_a_time(saved, page):
    view = saved(viz.explore_prefix_sum([3, 0, 0, 9, 1, 0, 2, 1]))
    mark(view, "sum2.4").hover()
    expect(view.locator(".tip")).to_contain_text("0 + 10 = 10")
    assert {tag for tag in lit(view) if not tag.startswith(("to-", "sum0"))} == {
        *("sum2.4", "sum1.2", "sum1.4", "row1", "row2", "row3", "row4")
    }
    for step in range(5):
        page.locator("input[name=round]").fill(str(step))
        shown = [
            view.locator(f'[data-tags="{tag}"]').count() for tag in ("sum1.0", "sum2.0", "sum3.0", "prefix0")
        ]
        assert shown == [int(place < step) for place in range(4)]
    assert "keeps only" not in page.locator("body").inner_text()


def test_an_item_a_row_a_block_and_an_edge_highlight_one_another(saved, page):
    view = saved(viz.explore_plan(PLAN), 60)
    mark(view, "item9").hover()
    assert {"row5", "block1", "node7", "yz3", "xz2"} <= lit(view)
    ranges = view.locator('[data-tags="ranges9"] text').all_text_contents()
    assert ranges[1:] == ["z in yz", *"EFGH", "candidates", "z in xz", *"DEHI", "searched: a hit"]
    expect(view.locator('[data-tags="ranges9"]')).to_be_visible()
    expect(view.locator('[data-tags="other-ranges"]')).to_be_hidden()
    edge = view.locator('g[data-tags~="row5"][data-tip]')
    for row in (mark(view, "row5"), edge):
        page.mouse.move(*middle(row))
        assert {"item6", "item9", "block0", "block1"} <= lit(view) and "item10" not in lit(view)
        expect(view.locator(".tip")).to_contain_text("z in yz: E, F, G, H")
    page.mouse.click(*middle(edge))
    expect(view.locator(".caption")).to_contain_text("Item 6 is in block 0")
    mark(view, "block2").click()
    assert {f"item{item}" for item in range(16, 24)} == {tag for tag in lit(view) if tag.startswith("item")}
    expect(view.locator(".caption")).to_contain_text("Item 16 is in block 2")
    expect(page.locator("body")).to_contain_text("keeps only the 60 frames")


def test_a_hit_is_highlighted_through_to_the_output_and_play_animates_it(saved, page):
    view = saved(viz.explore_join(ex.run_plan(PLAN, "cpu")))
    mark(view, "hit12").click()
    expect(view.locator(".tip")).to_contain_text("slot 9 of scratch, and then row 2 + 1 = 3")
    assert (
        view.locator("rect.lit").count() == 1 + 3 + 3 and view.locator("g > g > polygon:visible").count() == 2
    )
    expect(view.locator(".caption")).to_contain_text("Block 1 copies 5 triangles")
    page.get_by_text("Play").click()
    expect(view.locator(".caption")).to_contain_text("Block 1 probes")
    assert view.locator('[data-tags~="hit12"][data-tip]').count() == 1
    page.wait_for_function("document.getAnimations().length >= 5 * 3")
    expect(view.locator(".caption")).to_contain_text("Block 2 probes", timeout=20_000)


def test_the_keyboard_alone_can_move_and_select(saved, page):
    view = saved(viz.explore_balance(PLAN), 20)
    view.focus()
    page.keyboard.press("End")
    expect(view.locator(".tip")).to_contain_text("Row 16 has 1 item")
    for key in ("ArrowLeft", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(view.locator(".caption")).to_contain_text("Block 2 has items 16 to 23")
    page.keyboard.press("Escape")
    assert not lit(view)


def test_a_hole_explains_its_padding_and_a_trace_step_can_be_clicked(saved, page):
    view = saved(viz.explore_layout(), 30)
    view.locator(".hatch").first.hover()
    expect(view.locator(".tip")).to_contain_text("address must start at a multiple of 8")
    page.locator("select[name=order]").select_option(label="smallest")
    expect(view.locator(".caption")).to_contain_text("16 in the order address, count, flag")
    launch = ex.run_plan(PLAN, "simulator", threads_per_block=4).launches[0]
    view = saved(viz.explore_trace(launch), 80)
    mark(view, "time3").click()
    expect(view.locator(".caption")).to_contain_text("Step 3: block 0 thread 0")


def test_a_large_plan_has_an_overview_and_says_what_the_page_lacks(saved):
    explorer = viz.explore_plan(ex.build_plan(*datasets.kronecker(10).relations(), 64))
    view = saved(explorer, 5)
    view.locator('[data-tags^="run"]').last.click()
    expect(view.locator(".notice")).to_contain_text("does not have that picture")
    expect(view.locator(".caption")).to_have_text(explorer.caption)


def test_names_stay_text_in_any_script_and_theme(saved, page):
    names = ["王小明", "محمد علي", "</script><img src=x onerror=alert(1)>", '"&amp;$x$', "a\0\ud800"]
    edges = [(a, b) for a in names for b in names if a < b]
    view = saved(viz.explore_plan(ex.build_plan(*ex.Graph(edges).relations())), 5)
    tips = view.locator('[data-tags^="node"]').evaluate_all("all => all.map(node => node.dataset.tip)")
    assert all(any(name in tip for tip in tips) for name in names[:4]) and not page.locator("img").count()
    assert {"王小明", "\u2068محمد علي\u2069"} <= set(view.locator("text").all_text_contents())
    colours = set()
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        colours.add(mark(view, "block0").evaluate("node => getComputedStyle(node).fill"))
    assert colours == {"rgb(51, 34, 136)", "rgb(156, 140, 240)"}
