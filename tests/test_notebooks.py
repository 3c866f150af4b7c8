"""The notebooks as they are stored, and as a student meets them in a browser. nbval checks their outputs."""

import os
import re
import urllib.error
import urllib.request

import nbformat
import pytest
from browser import CHROMIUM, new_page, run_all, serving_lab
from cases import ROOT, need

import explainer as ex
from explainer import exercises
from explainer.cli import main

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_it_is_small_and_has_a_still_picture_for_each_explorer(path):
    assert path.stat().st_size < 1_000_000 and "jupyter.widget" not in path.read_text()
    cells = [
        cell
        for cell in nbformat.read(path, 4).cells
        if cell.cell_type == "code" and "viz.explore_" in cell.source
    ]
    assert cells and all("image/png" in cell.outputs[-1].data for cell in cells)


def test_every_exercise_is_in_a_lesson():
    checked = re.findall(r'exercises.check\(\\"(\w+)', "".join(path.read_text() for path in NOTEBOOKS))
    assert sorted(checked) == sorted(name for name in exercises.names() if exercises.get(name).task)


def test_lab_never_overwrites_a_students_work(tmp_path):
    (tmp_path / NOTEBOOKS[0].name).write_text("mine")
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / NOTEBOOKS[0].name).read_text() == "mine"
    copy, original = (nbformat.read(path, 4).cells for path in (tmp_path / NOTEBOOKS[2].name, NOTEBOOKS[2]))
    assert [cell.source for cell in copy] == [cell.source for cell in original]
    assert not any(cell.get("outputs") for cell in copy) and any(cell.get("outputs") for cell in original)


@pytest.mark.parametrize("path", NOTEBOOKS[1:], ids=lambda path: path.stem)
def test_the_own_data_cell_takes_a_files_name(path, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n王小明,Alexandra\nAlexandra,Bo\nBo,王小明\n", "utf-8")
    (cell,) = (cell.source for cell in nbformat.read(path, 4).cells if cell.source.startswith("mine ="))
    names = {"ex": ex, "viz": ex.viz, "kernels": {}, "display": print, "mine": str(tmp_path / "edges.csv")}
    exec(cell.partition("\n\n")[2], names)
    assert ex.count_triangles(names["yours"]) == 1


def test_the_demo_saves_its_pictures(tmp_path):
    assert main(["demo", "--figures", str(tmp_path / "new")]) == 0
    assert {path.read_bytes()[:4] for path in (tmp_path / "new").iterdir()} == {b"\x89PNG"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The address of `explainer lab`, with its token."""
    with serving_lab(tmp_path_factory.mktemp("lab")) as address:
        yield address


def test_lab_refuses_a_request_without_its_token(lab):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(lab.replace("/lab?token=", "/api/contents?other="))


@each_notebook
def test_in_a_browser_it_runs_and_a_slider_changes_the_picture(path, lab):
    from playwright.sync_api import expect

    need(CHROMIUM, "chromium on PATH")
    with new_page(1400, 16_000) as page:  # Tall enough that JupyterLab renders every cell.
        run_all(page, lab, path.name)
        explorers = page.locator(".explainer:has(.explainer-view)")
        expect(explorers).to_have_count(path.read_text().count("viz.explore_"), timeout=60_000)
        assert not page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count()
        for explorer in explorers.all():
            picture, caption = explorer.locator(".explainer-view svg"), explorer.locator(".caption")
            before, words = picture.inner_html(), caption.inner_text()
            sliders = explorer.locator(".widget-slider")
            steps = sliders.filter(
                has_text=re.compile(r"^\s*step")
            )  # A kernel's caption is of the step, whichever thread is chosen.
            (steps if steps.count() else sliders).last.locator(".noUi-handle").press("ArrowRight")
            expect(caption).not_to_have_text(words, timeout=60_000)
            assert picture.inner_html() != before
        page.evaluate("jupyterapp.commands.execute('docmanager:save')")
        saved = page.request.get(lab.replace("/lab?", f"/api/contents/{path.name}?")).text()
        assert "image/png" in saved and "jupyter.widget-view" not in saved
        if folder := os.environ.get("EXPLAINER_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{path.stem}.png")
