"""Open the published lessons in Chromium, as on a phone, and use everything on each page."""

import sys
from pathlib import Path

import nbformat
from playwright.sync_api import Page, expect

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browser import new_page

PHONE = 390
TOO_WIDE = """elements => elements
    .filter(element => element.scrollWidth > element.clientWidth + 1)
    .map(element => element.innerText.slice(0, 60) || element.className)"""


def check_answers(page: Page, notebook: Path) -> int:
    """Check that every Predict has a closed fold, and that no fold hides an explorer."""
    answers = page.locator(".answer").count()
    assert answers >= page.get_by_text("Predict:", exact=True).count() > 0, notebook
    assert not page.locator("details[open], details .explainer-page").count(), notebook
    tagged = [cell for cell in nbformat.read(notebook, 4).cells if "answer" in cell.metadata.get("tags", ())]
    folded_text = page.locator(".answer .text_cell").count()
    assert folded_text == sum(cell.cell_type == "markdown" for cell in tagged) or not tagged, notebook
    return answers


def check_exercises(page: Page, notebook: Path) -> int:
    """Check that each exercise offers hints and a solution, and that the notebook downloads from disk."""
    boxes = page.locator("aside").all()
    for box in boxes:
        assert box.locator(".hint").count() and box.locator(".solution pre").count(), box.inner_text()
    assert not page.get_by_text("needs local modules").count(), f"{notebook} needs a local module"
    with page.expect_download() as started:
        boxes[0].get_by_role("link", name="download this notebook").click()
    assert started.value.suggested_filename == notebook.name
    assert Path(started.value.path()).read_bytes() == notebook.read_bytes(), notebook
    return len(boxes)


def check_explorers(page: Page) -> int:
    explorers = page.locator(".explainer-page").all()
    for explorer in explorers:
        expect(explorer.locator("[data-tip]").first).to_be_attached()
        before = explorer.locator("svg").inner_html()
        control = explorer.locator("input, select").first
        control.press("End" if control.input_value() == "0" else "Home")
        assert explorer.locator("svg").inner_html() != before, page.url
    return len(explorers)


def check_width(page: Page) -> None:
    """Open every fold. Check that nothing needs scrolling sideways, and that each figure can be enlarged."""
    for summary in page.locator("summary").all():
        summary.click()
    for figure in page.locator(".fitted:has(img)").all():
        button = figure.locator("+ button")
        button.click()
        assert figure.locator("img").bounding_box()["width"] > PHONE, page.url
        button.click()
    too_wide = page.locator("html, pre, .fitted, .output_subarea, .text_cell_render").evaluate_all(TOO_WIDE)
    assert not too_wide, f"too wide in {page.url}: {too_wide}"


def check(site: Path) -> None:
    with new_page(PHONE, 800) as page:
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        for path in sorted(site.glob("*.html")):
            page.goto(path.absolute().as_uri())
            summary = f"{path.name}: {path.stat().st_size // 1000} kB"
            if path.name == "index.html":
                assert all(words in page.inner_text("main") for words in ("pip install", "explainer lab 01_"))
            else:
                notebook = path.with_suffix(".ipynb")
                summary += f", {check_answers(page, notebook)} answers"
                summary += f", {check_exercises(page, notebook)} exercises, {check_explorers(page)} explorers"
            check_width(page)
            for link in page.locator("a").evaluate_all("links => links.map(a => a.getAttribute('href'))"):
                assert (site / link.partition("#")[0]).exists(), f"{path} links to {link}"
            print(summary)
        assert not errors, errors
        assert all(url.startswith(("file:", "data:", "blob:")) for url in urls), urls


if __name__ == "__main__":
    check(Path(sys.argv[1]))
