"""A program passes its own assertion after its patch, or else gets no patch."""

import linecache
import subprocess

from verdicts import samples

from explainer.cli import main


@samples("fixes.toml")
def test_a_patch_is_offered_exactly_where_it_makes_the_program_pass(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "program.py"
    script.write_text(program["code"])
    assert main(["run", "--diff", "fixes.diff", str(script)]) == 1
    assert script.read_text() == program["code"]
    if program["fix"] == "none":
        assert (tmp_path / "fixes.diff").read_text() == ""
    else:
        subprocess.run(["git", "apply", "fixes.diff"], check=True)
        linecache.checkcache(str(script))
        assert main(["run", str(script)]) == 0
