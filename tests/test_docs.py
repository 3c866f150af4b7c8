import re

import numpy as np
import pytest
from cases import ROOT

import explainer as ex
from explainer import exercises
from explainer.cli import main
from explainer.simulator.host import checking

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


def test_the_check_in_the_simulators_readme_reports_a_nan_and_nothing_else(monkeypatch):
    page = (ROOT / "explainer" / "simulator" / "README.md").read_text()
    example = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    monkeypatch.setattr(checking, "Barriers", example["NanStores"])

    def copy(source, target):
        target[0] = source[0]

    assert ex.simulate(copy, 1, 1, np.ones(1), np.ones(1)).ok
    (finding,) = ex.simulate(copy, 1, 1, np.full(1, np.nan), np.ones(1)).findings
    assert (finding.kind, finding.summary) == ("nan-store", "target[0] is set to NaN")


def test_the_readmes_finding_is_what_the_command_prints(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        r"```console\n\$ explainer (.*?)\n(.*?)```", PAGES[0].read_text(), re.DOTALL
    ).groups()
    assert main(command.split()) == 1
    assert capsys.readouterr().err.startswith(shown)
