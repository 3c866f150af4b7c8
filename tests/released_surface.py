"""Describe the surface that each release's docs/api.md promised, as the importable explainer has it now.

Run under a release, with its commit as the argument, this printed its surface.json in tests/fixtures/released.
"""

import argparse
import inspect
import json
import sys
from importlib import import_module
from unittest.mock import patch

from explainer import cli

FIRST = {
    "explainer": """InputError BackendError CheckFailed ExplainerError Relation Graph Graph.relations read_graph
        triangle_join count_join iter_join count_triangles list_triangles build_plan WorkPlan WorkPlan.locate
        WorkPlan.candidates WorkPlan.buffers run_plan PlanRun PlanRun.to_struct PlanRun.block verify_plan simulate
        Report Report.raise_if_failed Finding""",
    "explainer.gpu": "run_kernels",
    "explainer.simulator": "device_array",
    "explainer.datasets": """lesson_graph karate_club les_miserables kronecker kronecker_edges uniform skewed
        looped_star hubs""",
    "explainer.layouts": """parse_rust RustSource.layout parse_c CSource.layout Layout Layout.members
        Layout.reordered Layout.pack Layout.unpack Field Hole compare Difference host_target catalog.names
        catalog.layout catalog.entry catalog.source""",
    "explainer.viz": """plot_layout plot_relations plot_growth plot_prefix_sum plot_scan plot_blocks plot_balance
        plot_hits plot_block_output plot_trace plot_sectors plot_traffic explore_layout explore_plan
        explore_balance explore_join explore_trace""",
    "explainer.exercises": "check names get hint solution define Exercise",
}
SECOND = {
    "explainer": "node_triangles verify_port",
    "explainer.simulator": "enabled last_launch",
    "explainer.viz": "explore_prefix_sum",
    "explainer.exercises": "progress",
}
RELEASES = {"b170ad6": [FIRST], "2b38703": [FIRST, SECOND]}


def parameters(module, name):
    value = import_module(module)
    for part in name.split("."):
        value = getattr(value, part)
    if isinstance(value, type) and issubclass(value, Exception):
        return [[base.__name__, "BASE", ""] for base in value.__mro__]
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


def flags():
    with patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        try:
            cli.main([])
        except SystemExit:
            (commands,) = parse.call_args.args[0]._subparsers._group_actions
    return {
        name: {
            flag: [str(action.nargs), str(action.default), sorted(action.choices or ())]
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, parser in commands.choices.items()
    }


if __name__ == "__main__":
    modules = [each for added in RELEASES[sys.argv[1]] for each in added.items()]
    calls = {f"{m}:{name}": parameters(m, name) for m, names in modules for name in names.split()}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in (calls | {"flags": flags()}).items()]
    print("{\n" + ",\n".join(lines) + "\n}")
