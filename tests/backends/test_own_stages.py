"""A user's kernels run in place of the plain ones, and a wrong one is reported before the next stage runs."""

import inspect
import re

import numpy as np
import pytest
from cases import ROOT

import explainer as ex
from explainer import datasets, viz
from explainer.backends.stages import STAGES
from explainer.kernels import plain

PLAN = ex.build_plan(*datasets.lesson_graph().relations(), block_work_unit=8)


def edited(stage, old="", new=""):
    source, names = inspect.getsource(getattr(plain, stage).py_func), dict(vars(plain))
    assert old in source
    exec(source.replace(old, new).replace(f"def {stage}", "def mine"), names)
    return names["mine"]


@pytest.mark.parametrize("budget", [1, 1 << 30])
def test_correct_kernels_give_the_plain_run_which_can_be_drawn(budget):
    run = ex.run_plan(PLAN, "simulator", {stage: edited(stage) for stage in STAGES}, 4, memory_budget=budget)
    ex.verify_plan(run, PLAN.xy, PLAN.yz, PLAN.xz).raise_if_failed()
    reference = ex.run_plan(PLAN, "simulator", "plain", 4, memory_budget=budget)
    assert repr(viz.plot_traffic({"a": run})) == repr(viz.plot_traffic({"a": reference}))
    assert {launch.kernel for launch in run.launches} == set(STAGES) and run.reason == "asked for"


@pytest.mark.parametrize(
    ("stage", "old", "new", "message"),
    [
        ("plan_rows", "min(", "1000 + min(", r"work\[0\]: expected 2, found 1002"),
        ("plan_rows", "row < len(work)", "row < len(work) - 1", "never written"),
        ("plan_rows", "work: Array", "work, more", r"takes \(plan, work\)"),
        ("scan_tiles", "= before", "= -before", r"prefix\[1\]"),
        ("add_tile_offsets", "index < len(prefix)", "True", "out-of-bounds"),
        ("count_hits", "= count\n", "= -count\n", r"block_counts\[0\]"),
        ("count_hits", "count + hits_before", "count", "race"),
        ("count_hits", "count = 0", "count = cuont", "kernel-error"),
        ("count_hits", "count = 0", "count = 0\n    while count < 1: pass", "step-limit"),
        ("write_triangles", "= scratch.z[slot]", "= scratch.z[slot]; scratch.z[slot] = 99", "changed-input"),
    ],
)
def test_a_wrong_stage_is_named(stage, old, new, message):
    with pytest.raises(ex.CheckFailed, match=f"(?s)^Your {stage},.*{message}") as raised:
        ex.run_plan(PLAN, "simulator", {stage: edited(stage, old, new)}, 4)
    assert not raised.value.report.ok


def test_a_stage_that_was_not_needed_is_named():
    kernels = {"add_tile_offsets": lambda prefix, offsets: None, "plan_rows": plain.plan_rows}
    assert ex.run_plan(PLAN, kernels=kernels).reason.endswith("did not need your add_tile_offsets")


def test_a_users_kernels_never_run_on_the_cpu():
    large = ex.build_plan(*datasets.kronecker(16).relations())
    with pytest.raises(ex.InputError, match="too large to simulate"):
        ex.run_plan(large, kernels={"plan_rows": plain.plan_rows})
    for backend, kernels in (
        ("cpu", {"plan_rows": plain.plan_rows}),
        ("auto", {"plan": plain.plan_rows}),
        ("auto", {"plan_rows": np.sum}),
    ):
        with pytest.raises(ex.InputError):
            ex.run_plan(PLAN, backend, kernels)


def test_the_manuals_examples_print_what_it_shows_and_its_fixes_work(capsys):
    page = (ROOT / "docs" / "porting.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.DOTALL)
    fixes = [("2 * ", ""), ("xy.col1 + 1", 'xy.col1, side="right"')]
    for (code, shown), fix in zip(examples, fixes, strict=True):
        exec(code, {})
        assert capsys.readouterr().out == shown
        exec(code.replace(*fix), {})
        assert "FAILED" not in capsys.readouterr().out
