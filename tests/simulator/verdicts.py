"""Run a sample of tests/fixtures with `explainer run`, and hold it to its verdict."""

import re
import subprocess
import sys
import tomllib

import pytest
from cases import DATA

from explainer.cli import main


def samples(name, keep=lambda code: True):
    """Return a mark that gives a test each program of a file."""
    table = tomllib.loads((DATA / name).read_text())
    programs = [
        program | {"code": table.get("prelude", "") + program["code"]}
        for program in table["program"]
        if keep(program["code"])
    ]
    return pytest.mark.parametrize("program", programs, ids=lambda program: program["name"])


def assert_verdict(program, folder, capsys):
    """Fail, with all that a program said, if that is not its verdict."""
    (folder / "program.py").write_text(program["code"])
    arguments = ["run", *program.get("args", []), str(folder / "program.py")]
    if re.search(r"atexit|os\._exit", program["code"]):  # These need a process of their own.
        done = subprocess.run([sys.executable, "-m", "explainer", *arguments], capture_output=True, text=True)
        status, printed, said = done.returncode, done.stdout, done.stderr
    else:
        status = main(arguments)
        printed, said = capsys.readouterr()
    said = said.replace(str(folder), "")
    if not (
        status in program["exit"]
        and program.get("prints", "") in printed
        and all(word in said for word in program.get("says", []))
        and len(said) <= program.get("most", len(said))
        and not any(word in said for word in program.get("never", []))
    ):
        pytest.fail(f"exit {status}\n{printed}{said}")
