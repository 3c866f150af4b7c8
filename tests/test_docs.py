import re

import pytest
from cases import ROOT

import explainer as ex
from explainer import exercises

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs_and_each_print_shows_what_its_comment_says(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(exercises, "_DEFINED", {})
    printed = []
    exec(code, {"print": lambda *values: printed.append(" ".join(map(str, values)))})
    promised = re.findall(r"print\(.*  # (.*)", code)
    assert promised, "an example shows its result"
    for comment, output in zip(promised, printed, strict=True):
        assert re.search(rf"(?<!\w){re.escape(comment)}(?!\w)", output), output


def test_every_public_name_is_in_the_reference():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text()))
    for module in (ex, ex.datasets, ex.exercises, ex.gpu, ex.layouts, ex.viz):
        assert set(module.__all__) <= words


def test_every_link_leads_to_a_file():
    for page in PAGES:
        for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"(?s)```.*?```", "", page.read_text())):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
