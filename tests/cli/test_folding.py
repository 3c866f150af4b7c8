"""Which parts of a published page are folded away."""

from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from explainer import viz
from explainer.cli import site

ANSWER = {"tags": ["answer"]}
PREDICT = "**Predict:** what is the total?"


def printed(text):
    return new_output("stream", text=text)


@pytest.fixture(scope="module")
def explorer():
    return new_output("display_data", {"text/html": viz.explore_prefix_sum([1, 2]).as_html(1)})


def page_of(*cells):
    cells = [new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    titles = {"week": site.PageTitle("Week", "")}
    html = site.lesson_page(
        new_notebook(cells=cells), Path("week.ipynb"), titles, site.Download("week.ipynb", "{}", [])
    )
    return BeautifulSoup(html, "html.parser").main


def words(element):
    return " ".join(element.get_text().split())


def folds(page):
    return [words(fold) for fold in page.select("details")]


def test_only_tagged_cells_are_folded_and_an_output_shares_a_fold_with_its_words():
    page = page_of(
        PREDICT,
        "Think first.",
        new_code_cell("setup()", outputs=[printed("ready")]),
        new_code_cell("total()", outputs=[printed("12")], metadata=ANSWER),
        new_markdown_cell(
            "<details><summary>Show the answer</summary>\n\nIt is *twelve*.\n\n</details>", metadata=ANSWER
        ),
        "More teaching.",
        PREDICT,
        new_code_cell("other()", outputs=[printed("13")]),
    )
    assert folds(page) == ["Show the answer 12 It is twelve."] and page.select_one("details em")
    assert all(text in words(page) for text in ("Think first.", "ready", "total()", "More teaching.", "13"))


@pytest.mark.parametrize(
    ("source", "outermost"),
    [
        ("Twelve.\n\n## Why\n\nAdd.", "Show the answer Twelve. Why Add."),
        ("<details><summary>Why?</summary>\n\nAdd.\n\n</details>", "Why? Add."),
        (
            "<details><summary>Why?</summary>\n\nAdd.\n\n</details>\n\nTwelve.",
            "Show the answer Why? Add. Twelve.",
        ),
    ],
)
def test_all_of_a_tagged_markdown_cell_is_folded(source, outermost):
    page = page_of(new_markdown_cell(source, metadata=ANSWER))
    assert folds(page)[0] == words(page) == outermost


def test_html_in_an_untagged_markdown_cell_keeps_its_structure():
    page = page_of("N<sup>1.5</sup>\n\n<details><summary>Hint</summary>\n\nAdd.\n\n</details>")
    assert page.sup.text == "1.5" and folds(page) == ["Hint Add."]


def test_a_tagged_cell_with_no_output_has_no_empty_fold():
    assert folds(page_of(new_code_cell("total = 12", metadata=ANSWER))) == []


def test_with_no_tag_what_follows_a_predict_is_folded_up_to_the_next_heading():
    page = page_of(
        PREDICT,
        new_code_cell("assert total() == 12\ntotal()", outputs=[printed("12")]),
        new_code_cell("check(12)"),
        "It is twelve.\n\n## Next",
    )
    assert folds(page) == ["Show the answer 12 check(12) It is twelve."] and "assert" not in words(page)


@pytest.mark.parametrize("metadata", [{}, ANSWER])
def test_an_explorer_is_never_folded(metadata, explorer):
    page = page_of(
        PREDICT,
        new_code_cell("first()", outputs=[printed("12"), explorer], metadata=metadata),
        new_code_cell("second()", outputs=[explorer], metadata=metadata),
        new_markdown_cell("It is twelve.", metadata=metadata),
    )
    assert len(page.select(".explainer-page")) == 2 and not page.select("details .explainer-page")
    assert (folds(page)[0], folds(page)[-1]) == ("Show the answer 12", "Show the answer It is twelve.")


def test_the_index_does_not_quote_an_answer():
    cells = [new_markdown_cell("# Sums"), new_markdown_cell("It is twelve.", metadata=ANSWER)]
    assert site.title_of(new_notebook(cells=cells), Path("week.ipynb")) == ("Sums", "")
