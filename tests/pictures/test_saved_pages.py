"""A saved explorer, used in Chromium with a real mouse, keys and touches, and with no Python behind it."""

import pytest
from browser import CHROMIUM, lit, mark, middle, new_page
from cases import need

import explainer as ex
from explainer import datasets, viz
from explainer.pictures.explorers import page as pages
from explainer.pictures.figures.prefix import DRAG_PIXELS_PER_ITEM

expect = pytest.importorskip("playwright.sync_api").expect
PLAN = ex.build_plan(*datasets.lesson_graph().relations(), 8)


@pytest.fixture(scope="module")
def page():
    need(CHROMIUM, "chromium on PATH")
    with new_page(900, 700, offline=True, has_touch=True) as page:
        page.set_default_timeout(20_000)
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
    page.set_viewport_size({"width": 900, "height": 700})
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert set(errors_and_requests) == {(tmp_path / "page.html").as_uri()}


def field(view, name):
    return view.locator(f'[data-tip^="{name}:"][data-drag]').first


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=6)
    page.mouse.up()


def swipe(page, start, end, steps=10):
    """Drag with a finger, as a touch screen reports it."""
    screen = page.context.new_cdp_session(page)
    for step in range(steps + 1):
        x, y = (first + (last - first) * step / steps for first, last in zip(start, end, strict=True))
        kind = "touchMove" if step else "touchStart"
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def raised(view, row, by):
    """Return where to press and where to let go, to add to a row's work."""
    x, y = middle(mark(view, f"sum0.{row}"))
    return (x, y), (x, y - by * DRAG_PIXELS_PER_ITEM * view.bounding_box()["width"] / pages.WIDTH)


def caption_with(explorer, **values):
    for name, value in values.items():
        explorer.controls[name].value = value
    return explorer.caption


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


def test_an_item_a_row_a_block_and_an_edge_highlight_one_another(saved, page):
    view = saved(viz.explore_plan(PLAN), 100)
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
    assert "frames" not in page.locator("body").inner_text()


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


def test_a_large_plan_has_an_overview_and_says_what_the_page_lacks(saved, page):
    explorer = viz.explore_plan(ex.build_plan(*datasets.kronecker(10).relations(), 64))
    view = saved(explorer, 5)
    view.locator('[data-tags^="run"]').last.click()
    expect(view.locator(".tip")).to_contain_text("To choose this, run the notebook.")
    expect(view.locator('[data-tags^="run"]').last).to_have_css("cursor", "not-allowed")
    expect(page.locator(".message")).to_contain_text("Run the notebook")
    expect(page.locator(".limits")).to_contain_text("Run the notebook for more values of “item” and “unit”")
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


def test_drags_of_fields_add_up_and_the_order_outlasts_a_change_of_target_or_struct(saved, page):
    view = saved(viz.explore_layout(), 500)
    caption, target = view.locator(".caption"), "i686-unknown-linux-gnu"
    drag(page, middle(field(view, "flag")), middle(field(view, "address")))
    expect(caption).to_contain_text("address, flag, count")
    page.locator("select[name=target]").select_option(label=target)
    expect(caption).to_contain_text(target)
    expect(caption).to_contain_text("address, flag, count")
    expect(page.locator("select[name=order] option:checked")).to_have_text("dragged")
    drag(page, middle(field(view, "count")), middle(field(view, "flag")))
    expect(caption).to_contain_text("address, count, flag")
    page.locator("select[name=struct]").select_option(label="hipResourceViewDesc")
    drag(page, middle(field(view, "width")), middle(field(view, "format")))
    expect(caption).to_contain_text("width, format, height")
    page.locator("select[name=struct]").select_option(label="Sample")
    expect(caption).to_contain_text("address, count, flag")
    expect(page.locator(".message")).to_be_hidden()
    expect(page.locator("input:disabled")).to_have_value("only in the notebook")
    page.get_by_text("Start again").click()
    expect(caption).to_have_text(viz.explore_layout().caption)


def test_a_cut_can_be_dragged_after_a_rows_work_and_an_undone_drag_is_announced(saved, page):
    explorer = viz.explore_prefix_sum(PLAN)
    view = saved(explorer, 500)
    drag(page, *raised(view, 1, 5))
    expect(view.locator(".caption")).to_have_text(caption_with(explorer, row=1, work=5))
    (left, _), (x, y) = middle(mark(view, "block0")), middle(mark(view, "cut0"))
    drag(page, (x, y), ((left + x) / 2, y))
    expect(view.locator(".caption")).to_have_text(caption_with(explorer, unit=6))
    expect(page.locator(".message")).to_be_hidden()
    drag(page, *raised(view, 0, 2))
    expect(page.locator(".message")).to_contain_text("had to undo your earlier drag")
    caption_with(explorer, work=0)
    expect(view.locator(".caption")).to_have_text(caption_with(explorer, row=0, work=4))


def test_every_thread_of_the_lessons_kernel_can_be_chosen_at_a_late_step(saved, page):
    launches = ex.run_plan(PLAN, "simulator", threads_per_block=4).launches
    explorer = viz.explore_kernel(next(launch for launch in launches if launch.kernel == "count_hits"), 1)
    saved(explorer, pages.MAX_FRAMES)
    page.locator("input[name=step]").fill("150")
    for thread in "23":
        page.locator("input[name=thread]").fill(thread)
        expect(page.locator("output")).to_have_text(["150", thread])
    expect(page.locator(".message")).to_be_hidden()
    expect(page.locator(".limits")).to_have_count(0)


def test_a_control_that_must_move_for_another_is_named(saved, page):
    saved(viz.explore_plan(PLAN), 40)
    page.locator("input[name=item]").press("End")
    page.locator("input[name=unit]").press("End")
    item = page.locator("output").first.inner_text()
    expect(page.locator(".message")).to_contain_text(f"the page had to set “item” to {item}.")


def test_on_a_phone_the_picture_fits_can_be_enlarged_and_follows_a_finger(saved, page):
    page.set_viewport_size({"width": 390, "height": 700})
    explorer = viz.explore_prefix_sum(PLAN)
    view = saved(explorer, 100)
    page.evaluate("document.body.style.paddingBottom = '2000px'")
    for part in page.locator("svg, input, button").all():
        box = part.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 390
    page.get_by_text("Enlarge").tap()
    assert view.bounding_box()["width"] == pages.WIDTH
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    swipe(page, *raised(view, 0, 6))
    expect(view.locator(".caption")).to_have_text(caption_with(explorer, work=8))
    page.get_by_text("Fit to screen").tap()
    swipe(page, *raised(view, 0, -4))
    expect(view.locator(".caption")).to_have_text(caption_with(explorer, work=4))
    assert page.evaluate("scrollY") == 0
    x, y = middle(mark(view, "prefix3"))
    swipe(page, (x, y), (x, y - 100))  # This cannot be dragged, so the page scrolls.
    page.wait_for_function("scrollY > 0")
    expect(view.locator(".caption")).to_have_text(explorer.caption)


def test_space_with_nothing_to_click_does_not_scroll_the_page(saved, page):
    view = saved(viz.explore_prefix_sum(PLAN), 2)
    page.evaluate("addEventListener('keydown', (event) => (window.pressed = event), true)")
    view.focus()
    mark(view, "probe10").hover()
    assert mark(view, "probe10").get_attribute("data-sets") is None
    page.keyboard.press("Space")
    assert page.evaluate("pressed.defaultPrevented")
