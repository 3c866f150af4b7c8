"""An instructor's own notebook, as a site. `make test-site` does the four lessons."""

import nbformat
import pytest
from browser import CHROMIUM, mark, middle, new_page
from cases import need
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from explainer.cli import main

CELLS = [
    new_markdown_cell("# Sums <b>& more\n\nSee [this](mine.ipynb). ![far](http://127.0.0.1:9/far.png)"),
    new_markdown_cell("Some words.\n\n**Predict:** what is the total?"),
    new_code_cell(
        "from explainer import exercises, viz\nassert 3 + 9 == 12\nviz.explore_prefix_sum([3, 0, 9])"
    ),
    new_markdown_cell("It is twelve.\n\n## Your turn"),
    new_code_cell("def round_up(offset, align): ...\n\nexercises.check('round_up', round_up)"),
    new_code_cell("print('left' + ' out')", metadata={"tags": ["notebook-only"]}),
]


def test_a_notebook_becomes_a_page_with_a_hidden_answer_and_a_working_drag(tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    need(CHROMIUM, "chromium on PATH")
    nbformat.write(new_notebook(cells=CELLS), tmp_path / "mine.ipynb")
    assert main(["publish", str(tmp_path / "mine.ipynb"), "--out", str(tmp_path / "site")]) == 0
    with new_page(1024, 900) as page:
        failures = []
        page.on("requestfailed", lambda request: failures.append(request.failure))
        page.goto((tmp_path / "site" / "index.html").as_uri())
        page.get_by_role("link", name="Sums <b>& more").click()
        text = page.inner_text("main")
        assert all(words in text for words in ("Your turn", "explore_prefix_sum", "round_up(offset, align):"))
        assert not any(words in text for words in ("twelve", "== 12", "left out", "not done yet"))
        assert page.get_by_role("link", name="this", exact=True).get_attribute("href") == "mine.html"
        assert (tmp_path / "site" / page.locator("aside a").get_attribute("href")).exists()
        page.get_by_text("Show the answer").click()
        x, y = middle(mark(page, "sum0.1"))
        page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x, y - 16, steps=4), page.mouse.up()
        expect(page.locator(".caption")).to_contain_text("The prefix sum is 0 3 5 14")
        page.keyboard.press("+")
        expect(page.locator(".caption")).to_contain_text("The prefix sum is 0 3 6 15")
        assert set(failures) <= {"csp"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.ipynb", None, "cannot be read"),
        ("text.ipynb", "words", "not a Jupyter notebook"),
        ("index.ipynb", nbformat.writes(new_notebook()), "two pages"),
        (
            "wrong.ipynb",
            nbformat.writes(new_notebook(cells=[new_code_cell("1 / 0")])),
            "`1 / 0` raised ZeroDivision",
        ),
    ],
    ids=["absent", "text", "index", "wrong"],
)
def test_a_bad_notebook_is_named_and_nothing_is_written(name, content, cause, tmp_path, capsys):
    if content:
        (tmp_path / name).write_text(content)
    assert main(["publish", str(tmp_path / name), "--out", str(tmp_path / "site")]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.glob("site/*"))
