"""A program passes its own assertion after its patch, or else gets no patch."""

import linecache
import subprocess

import pytest
from verdicts import samples

from explainer.cli import main


@pytest.fixture
def check_patch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def check_patch(program):
        script = tmp_path / "program.py"
        script.write_text(program["code"])
        assert main(["run", "--diff", "fixes.diff", str(script)]) == 1
        assert script.read_text() == program["code"]
        assert "internal error" not in capsys.readouterr().err
        if program["fix"] == "none":
            assert (tmp_path / "fixes.diff").read_text() == ""
        else:
            subprocess.run(["git", "apply", "fixes.diff"], check=True)
            linecache.checkcache(str(script))
            assert main(["run", str(script)]) == 0

    return check_patch


@samples("fixes.toml")
def test_a_patch_is_offered_exactly_where_it_makes_the_program_pass(program, check_patch):
    check_patch(program)


@samples("more_fixes.toml")
def test_the_same_holds_for_kernels_in_many_styles(program, check_patch):
    check_patch(program)
