"""Whole programs get their verdicts from `explainer run`."""

import tomllib

import pytest
from cases import DATA

from explainer.cli import main

SAMPLES = tomllib.loads((DATA / "verdicts.toml").read_text())


@pytest.mark.parametrize("program", SAMPLES["program"], ids=lambda program: program["name"])
def test_a_program_gets_its_verdict(program, tmp_path, capsys):
    (tmp_path / "program.py").write_text(SAMPLES["prelude"] + program["code"])
    status = main(["run", *program.get("args", []), str(tmp_path / "program.py")])
    printed, said = capsys.readouterr()
    said = said.replace(str(tmp_path), "")
    assert status in program["exit"] and program.get("prints", "") in printed, said
    assert all(word in said for word in program.get("says", [])), said
