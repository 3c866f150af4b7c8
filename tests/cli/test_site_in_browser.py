"""A published page, opened from disk on a phone, and its download, opened with `explainer lab`."""

import nbformat
import pytest
from browser import CHROMIUM, new_page, serving_lab
from cases import need
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from explainer import exercises
from explainer.cli import main

expect = pytest.importorskip("playwright.sync_api").expect
PHONE = 390
NAME = "week #1 é.ipynb"
WIDE_TABLE = "| " + "column | " * 14 + "\n|" + "---|" * 14 + "\n| " + "1234567 | " * 14
CELLS = [
    new_markdown_cell(f"# Sums\n\nAdd the 数字.\n\n{WIDE_TABLE}\n\n**Predict:** what is the total?"),
    new_code_cell(
        f"from explainer import exercises, layouts, viz\nprint('{'long ' * 40}')\n"
        "viz.plot_layout(layouts.catalog.layout('cudaTextureDesc', layouts.TARGETS[0]))",
        metadata={"tags": ["answer"]},
    ),
    new_code_cell("def round_up(offset, align): ...\n\nexercises.check('round_up', round_up)"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need(CHROMIUM, "chromium on PATH")
    folder = tmp_path_factory.mktemp("site")
    nbformat.write(new_notebook(cells=CELLS), folder / NAME)
    assert main(["publish", str(folder / NAME), "--out", str(folder / "site")]) == 0
    return folder / "site"


@pytest.fixture(scope="module")
def phone(site):
    with new_page(PHONE, 800, has_touch=True) as page:
        yield page


@pytest.fixture
def page(phone, site):
    phone.goto((site / "index.html").as_uri())
    phone.get_by_role("link", name="Sums").click()
    phone.wait_for_url("**/week*.html")
    return phone


def right_edge(locator):
    return locator.evaluate("element => element.getBoundingClientRect().right")


def test_an_exercise_leads_to_the_instructions_for_installing_and_starting(page):
    page.get_by_role("link", name="how to install explainer").click()
    page.wait_for_url("**/index.html#install")
    expect(page.get_by_role("heading", name="Install explainer and start")).to_be_in_viewport()
    assert "pip install" in page.inner_text("main") and f"explainer lab '{NAME}'" in page.inner_text("main")


def test_each_hint_and_the_solution_open_separately(page):
    first, second = (hint.replace("`", "") for hint in exercises.get("round_up").hints[:2])
    box, solution = page.locator("aside"), exercises.solution("round_up")
    assert not any(text in box.inner_text() for text in (first, second, solution))
    page.get_by_text("Show hint 1").tap()
    assert first in box.inner_text() and second not in box.inner_text()
    page.get_by_text("Show the solution").tap()
    assert solution in box.inner_text()


@pytest.mark.parametrize("selector", ["img", "table"])
def test_a_wide_thing_fits_the_screen_until_it_is_enlarged(page, selector):
    page.get_by_text("Show the answer").tap()
    wide, button = page.locator(selector), page.locator(f".fitted:has({selector}) + button")
    expect(button).to_have_text("Enlarge")
    assert right_edge(wide) <= PHONE
    button.tap()
    assert right_edge(wide) > 1.5 * PHONE and page.evaluate("document.documentElement.scrollWidth") == PHONE
    button.tap()
    assert right_edge(wide) <= PHONE


def test_a_still_figure_follows_the_readers_theme(page):
    page.emulate_media(color_scheme="dark")
    assert "invert" in page.locator("img").evaluate("image => getComputedStyle(image).filter")
    page.emulate_media(color_scheme="light")
    expect(page.locator("img")).to_have_css("filter", "none")


def test_long_lines_of_code_and_output_wrap(page):
    page.get_by_text("Show the answer").tap()
    overflows = page.locator("pre").evaluate_all(
        "blocks => blocks.map(pre => pre.scrollWidth - pre.clientWidth)"
    )
    assert set(overflows) == {0}


def test_the_download_is_saved_from_disk_and_explainer_lab_opens_it(page, site, tmp_path):
    with page.expect_download() as started:
        page.locator("aside").get_by_role("link", name="download this notebook").tap()
    saved = tmp_path / "downloads" / started.value.suggested_filename
    started.value.save_as(saved)
    assert saved.name == NAME and saved.read_bytes() == (site / NAME).read_bytes()
    with serving_lab(tmp_path, saved) as address:
        page.goto(address)
        expect(page.locator(".jp-Notebook")).to_contain_text("Add the 数字.", timeout=120_000)
    assert list(saved.parent.glob("*.ipynb")) == [saved]
