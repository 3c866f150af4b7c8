"""The programs in docs/findings.md, and in the simulator's other pages, do what those pages say.

A program is a `py` block whose first line is a comment with its file name. A `console` block has a command that runs
it, and then its output. If that starts with a line of three dots, it is only the end of the output.
In findings.md, each kind has a section with one program, one command, and a `diff` block that corrects the program.
"""

import io
import json
import linecache
import re
import runpy
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from cases import ROOT

from explainer.cli import main
from explainer.simulator.advice.rules import RULES
from explainer.simulator.findings import ALWAYS_REPORTED, HOST_KINDS, KERNEL_KINDS
from explainer.simulator.fixes import search

FINDING_KINDS = sorted({*KERNEL_KINDS, *HOST_KINDS, *ALWAYS_REPORTED})
# Transfers have no rule, because they are counted over a whole program.
ADVICE_KINDS = sorted(["transfers", *(rule.__name__.replace("_", "-") for rule in RULES)])
OMITTED = "...\n"


def read_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


PAGE = read_page("findings")
SECTIONS = dict(re.findall(r"^### `([\w-]+)`\n(.*?)(?=^##|\Z)", PAGE, re.DOTALL | re.MULTILINE))


@pytest.fixture(autouse=True)
def empty_folder_and_no_hurry(tmp_path, monkeypatch):
    """The search for a fix has a time limit, and the output must not depend on how busy the machine is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(search, "SECONDS", 600)
    monkeypatch.setattr(search, "MOST_SECONDS", 600)


def save(program):
    """Write a program to the file that its first line names, and return that name."""
    name = re.match(r"# (\w+\.py)\n", program)[1]
    Path(name).write_text(program)
    linecache.clearcache()
    return name


def run(command):
    """Return what a `python` or `explainer` command prints, with stdout and stderr together as in a terminal."""
    tool, *arguments = command.split()
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        if tool == "python":
            runpy.run_path(*arguments, run_name="__main__")
        else:
            main(arguments)
    return output.getvalue()


def assert_is_real(console, extra_options=""):
    command, quoted = console.removeprefix("$ ").split("\n", 1)
    printed = run(command.replace("explainer run", f"explainer run {extra_options}"))
    if quoted.startswith(OMITTED):
        quoted = quoted.removeprefix(OMITTED)
        printed = printed[-len(quoted) :]
    assert printed == quoted


def corrected(program, diff):
    lines = diff.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    assert program.count(old) == 1
    return program.replace(old, new)


def read_report():
    """Return the exit status, the kinds of finding and the kinds of advice of the latest run."""
    report = json.loads(Path("report.json").read_text())
    findings = {finding["kind"] for finding in report["findings"]}
    return report["status"], findings, {advice["kind"] for advice in report["advice"]}


def test_every_kind_has_a_section_and_a_row_in_the_summary():
    kinds = sorted(FINDING_KINDS + ADVICE_KINDS)
    assert sorted(SECTIONS) == kinds
    assert sorted(re.findall(r"^\| `([\w-]+)` \|", PAGE, re.MULTILINE)) == kinds


@pytest.mark.parametrize("kind", SECTIONS)
def test_a_program_prints_its_kind_as_quoted_and_its_correction_is_clean(kind):
    (program,), (console,), (diff,) = (blocks(name, SECTIONS[kind]) for name in ("py", "console", "diff"))
    save(program)
    assert_is_real(console, "--report report.json")
    assert kind in console
    assert read_report() == ((1, {kind}, set()) if kind in FINDING_KINDS else (0, set(), {kind}))

    printed = run(f"explainer run --report report.json {save(corrected(program, diff))}")
    assert read_report() == (0, set(), set())
    assert printed.endswith("on the simulator, 0 findings\n"), "nothing is left unchecked"


@pytest.mark.parametrize("name", ["simulator", "programs", "debugging"])
def test_the_output_quoted_in_another_page_is_real(name):
    page = read_page(name)
    programs = [code for code in blocks("py", page) if code.startswith("# ")]
    assert programs
    for program, console in zip(programs, blocks("console", page), strict=True):
        assert save(program) in console
        assert_is_real(console)
