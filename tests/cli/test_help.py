"""Every command's --help stands alone, and `lab` says what is wrong with its argument."""

import re
import shlex
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

from explainer.cli import DESCRIPTION, GROUPS, main

PARSER = ArgumentParser(prog="explainer")
COMMANDS = PARSER.add_subparsers()
for group in GROUPS:
    import_module(f"explainer.cli.{group}").add_commands(COMMANDS)
EXAMPLE = re.compile(r"^  explainer (.+?)(?:  .*)?$", re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS.choices)
def test_a_command_has_examples_that_parse_and_help_for_every_argument(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        main([name, "--help"])
    text = capsys.readouterr().out
    examples = [PARSER.parse_args(shlex.split(example)) for example in EXAMPLE.findall(text)]
    assert {example.run.__name__ for example in examples} == {name}
    assert [action.dest for action in COMMANDS.choices[name]._actions if not action.help] == []
    assert max(map(len, text.partition("\n\n")[2].splitlines())) <= 80


def test_the_examples_of_explainer_itself_parse():
    examples = [PARSER.parse_args(shlex.split(example)) for example in EXAMPLE.findall(DESCRIPTION)]
    assert [example.run.__name__ for example in examples] == ["lab", "run", "triangles"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.ipynb", "no such file"),
        ("words.ipynb", "is not a Jupyter notebook"),
        ("saved.json", "Rename it so that it ends in .ipynb"),
        ("words.ipynb --copy-only", "give it a folder"),
    ],
)
def test_lab_refuses_a_file_that_it_cannot_open_and_writes_nothing(
    arguments, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("words.ipynb").write_text("words")
    Path("saved.json").write_text('{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}')
    assert main(["lab", *arguments.split()]) == 2 and cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["saved.json", "words.ipynb"]
