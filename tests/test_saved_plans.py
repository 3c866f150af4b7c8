"""Plans that a release saved keep opening. That release wrote these fixtures, so never edit them."""

import json

import pytest
from cases import DATA

from explainer.cli import main


@pytest.mark.parametrize("name", ["plan.npz", "plan.json"])
def test_all_13_fields_of_a_saved_plan_still_verify(name, capsys):
    assert main(["verify", str(DATA / "released" / "b170ad6" / name), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert len(report["checked"]) == 13 and report["not_checked"] == []
