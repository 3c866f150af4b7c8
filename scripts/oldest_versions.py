"""Print pip constraints that hold each dependency to the floor that pyproject.toml gives it."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in (*project["dependencies"], *project["optional-dependencies"]["c"]):
    print(requirement.partition(",")[0].replace(">=", "=="))
