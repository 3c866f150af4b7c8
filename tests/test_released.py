"""What was released keeps working. Each folder of tests/fixtures/released was written by that commit: never edit it."""

import json

import numpy as np
import pytest
from cases import DATA, run_python
from released_surface import RELEASES, flags, parameters

import explainer as ex
from explainer import datasets, exercises, layouts, simulator, viz
from explainer.cli import main

RELEASED = DATA / "released"
SURFACES = {commit: json.loads((RELEASED / commit / "surface.json").read_text()) for commit in RELEASES}
FLAGS = {commit: surface.pop("flags") for commit, surface in SURFACES.items()}


@pytest.mark.parametrize(
    ("commit", "name"), [(commit, name) for commit in RELEASES for name in SURFACES[commit]]
)
def test_every_released_call_still_binds(commit, name):
    then, now = SURFACES[commit][name], parameters(*name.split(":"))
    assert [parameter for parameter in then if parameter not in now] == []
    positional = [parameter for parameter in then if parameter[1].startswith("POSITIONAL")]
    assert now[: len(positional)] == positional
    assert all(parameter[2] != "required" for parameter in now if parameter not in then)


@pytest.mark.parametrize(
    ("commit", "command"), [(commit, name) for commit in RELEASES for name in FLAGS[commit]]
)
def test_every_released_flag_is_still_taken(commit, command):
    now = flags()[command]
    for flag, (count, default, choices) in FLAGS[commit][command].items():
        assert now[flag][:2] == [count, default] and set(choices) <= set(now[flag][2]), flag


def test_every_released_attribute_is_still_there():
    graph = datasets.lesson_graph()
    plan = ex.build_plan(*graph.relations(), 8)
    run = ex.run_plan(plan, "simulator", threads_per_block=4)
    launch = run.launches[0]
    source = layouts.parse_rust("#[repr(C)] struct S { a: u8, b: u32 }")
    layout = source.layout("S")

    def racing(total):
        total[0] += 1

    promised = [
        (ex, "datasets exercises gpu layouts simulator viz"),
        (plan.xy, "col0 col1 labels repeats_dropped"),
        (graph, "labels node_count edge_count self_loops_dropped repeats_dropped notes"),
        (plan, "xy yz xz labels work block_count xy_work_prefix total_work block_work_unit row_count"),
        (plan, "xy_yz_start xy_yz_end xy_xz_start xy_xz_end"),
        (run, "triangles block_counts block_offsets plan backend reason threads_per_block launches"),
        (run.block(0), "items rows candidates hits"),
        (launch, "ok findings checked not_checked trace cost kernel"),
        (launch.trace, "truncated"),
        (launch.trace[0], "kind block thread line array index value"),
        (launch.cost, "global_loads global_stores sectors bank_conflicts lane_utilisation"),
        (launch.cost["work"], "loads stores atomics requests sectors bank_conflicts lane_utilisation"),
        (ex.simulate(racing, 1, 2, np.zeros(1)).findings[0], "kind message line block thread array index other count"),
        (simulator.device_array(1, np.int64), "values"),
        (ex.CheckFailed(), "report"),
        (ex.node_triangles(graph), "degree triangles clustering"),
        (source, "names"),
        (layouts, "TARGETS"),
        (layout, "name target size align fields holes padding notes smallest_order dtype"),
        (layout["a"], "name offset size align type_name bits"),
        (layout.holes[0], "offset size reason"),
    ]  # fmt: skip
    assert [name for value, names in promised for name in names.split() if not hasattr(value, name)] == []


def test_every_released_explorer_keeps_its_controls():
    run = ex.run_plan(
        ex.build_plan(*datasets.lesson_graph().relations(), 8), "simulator", threads_per_block=4
    )
    promised = [
        (viz.explore_layout(), "source struct target order field position"),
        (viz.explore_plan(), "unit item skew"),
        (viz.explore_prefix_sum(run.plan), "row work unit round item"),
        (viz.explore_balance(), "unit skew"),
        (viz.explore_join(run), "block phase play"),
        (viz.explore_trace(run.launches[0], 0, 0), "block thread step"),
    ]
    for explorer, controls in promised:
        assert set(controls.split()) <= set(explorer.controls)
        assert explorer.image.value and explorer.caption is not None and not explorer.error


@pytest.mark.parametrize("name", ["plan.npz", "plan.json"])
def test_a_saved_plan_still_verifies_whole(name, capsys):
    assert main(["verify", str(RELEASED / "b170ad6" / name), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert len(report["checked"]) == 13 and report["not_checked"] == []


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/0*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_the_code_of_a_released_notebook_runs_unchanged(path, tmp_path):
    # In IPython, since one loads the extension, and in a process of its own, since that replaces numba's names.
    printed = run_python(
        "import json\n"
        "from IPython import InteractiveShell\n"
        "shell = InteractiveShell.instance()\n"
        f"for cell in json.load(open({str(path)!r})):\n"
        "    shell.run_cell(cell).raise_error()\n"
        "print(shell.user_ns['exercises'].__name__)",
        IPYTHONDIR=str(tmp_path),
    )
    assert printed.endswith(f"{exercises.__name__}\n")
