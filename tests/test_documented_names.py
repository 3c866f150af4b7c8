"""Every name, parameter, attribute, command and option in docs/api.md exists.

The page is read one entry at a time, where an entry is a table row or a paragraph. Each piece of `code` in an entry is
looked up in the module that heads its section. An `.attribute` is looked up on example objects, which the
`examples` fixture lists under a name that the entry mentions.
"""

import builtins
import fnmatch
import inspect
import pathlib
import re
from argparse import ArgumentParser
from ast import literal_eval
from importlib import import_module
from operator import attrgetter
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from cases import ROOT
from numba import cuda

import explainer as ex
from explainer import pytest_plugin
from explainer.base.simulator_options import OPTIONS
from explainer.cli import GROUPS
from explainer.exercises.checker import ExerciseReport

# test_docs.py runs the page's examples.
PAGE = re.sub(r"(?s)```python\n.*?```", "", (ROOT / "docs" / "api.md").read_text())
OPTION = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")
CALL = re.compile(r"(?P<name>[\w.]+)(?:\((?P<parameters>.*)\))?")
MISSING = object()


def racing_kernel(total):
    total[0] += 1


def idle_kernel():
    pass


def counting_kernel(total, values):
    total[0] += values[cuda.grid(1)]


@pytest.fixture(scope="module")
def examples():
    graph = ex.datasets.lesson_graph()
    plan = ex.build_plan(*graph.relations(), 8)
    run = ex.run_plan(plan, "simulator", threads_per_block=4)
    launch = ex.simulate(racing_kernel, 1, 2, np.zeros(1))
    source = ex.layouts.parse_rust("#[repr(C)] struct S { a: u8, b: u32 }")
    layout = source.layout("S")
    plan_explorer = ex.viz.explore_plan()
    return {
        "CheckFailed": [ex.CheckFailed(), launch],
        "Relation": [plan.xy],
        "Graph": [graph],
        "node_triangles": [ex.node_triangles(graph)],
        "WorkPlan": [plan],
        "PlanRun": [run, run.block(0)],
        "simulate": [launch],
        "launch.advice": [launch, SimpleNamespace(launch=launch)],
        "simulator.Advice": ex.simulate(idle_kernel, 2, 1).advice_at_any_size(),
        "simulator.device_array": [ex.simulator.device_array(1, np.int64)],
        "Report": [ex.verify_plan(run, *graph.relations())],
        "Finding": [launch.findings[0]],
        "finding.fix": [SimpleNamespace(finding=launch.findings[0])],
        "simulator.Fix": [ex.simulate(counting_kernel, 1, 2, np.zeros(1), np.ones(2)).findings[0].fix],
        "check": [ExerciseReport("Exercise")],
        "parse_rust": [source],
        "Layout": [layout],
        "Field": [layout["a"]],
        "Hole": [layout.holes[0]],
        "catalog": [ex.layouts.catalog],
        "explore_*": [plan_explorer],
        "explore_layout": [ex.viz.explore_layout()],
        "explore_plan": [plan_explorer],
        "explore_prefix_sum": [ex.viz.explore_prefix_sum(plan)],
        "explore_balance": [ex.viz.explore_balance()],
        # Only a block of over 32 items has the control `stretch`.
        "explore_join": [ex.viz.explore_join(ex.run_plan(ex.build_plan(*ex.datasets.uniform(), 64)))],
        "explore_kernel": [ex.viz.explore_kernel(launch)],
        "explore_trace": [ex.viz.explore_trace(launch, 0, 0)],
    }


def entries(page):
    """Yield the heading of each row or paragraph, and the pieces of code in it."""
    heading = "explainer"
    for entry in re.split(r"\n\n|\n(?=\|)", page):
        if entry.startswith("## "):
            heading = entry.removeprefix("## ").strip("`\n")
        elif pieces := re.findall(r"`([^`]+)`", entry):
            yield heading, entry.startswith("|"), pieces


def look_up(owners, name):
    """Return the attribute with a dotted name from the first owner that has it, or MISSING."""
    for owner in owners:
        try:
            return attrgetter(name)(owner)
        except AttributeError:
            continue
    return MISSING


def parameters_of(function):
    """Return a function's parameters by name. The name of a `**` parameter means nothing to a caller."""
    if function is ex.exercises.define:
        function = ex.exercises.Exercise  # `define` passes its options on.
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {"**" if p.kind is p.VAR_KEYWORD else p.name: p for p in parameters}


def wrong_parameters(function, documented):
    """Yield each documented parameter that is missing, is out of order or has another default."""
    actual = parameters_of(function)
    positional = [name for name in actual if actual[name].kind is not inspect.Parameter.KEYWORD_ONLY]
    last_position = -1
    for text in documented.split(", "):
        name, _, default = ("**" if text.startswith("**") else text.lstrip("*")).partition("=")
        if name in ("", "..."):
            continue
        if name not in actual or (default and actual[name].default != literal_eval(default)):
            yield text
        elif name in positional:
            if positional.index(name) < last_position:
                yield text
            last_position = positional.index(name)


def missing_from_module(module, is_row, pieces, examples):
    """Yield the pieces of one entry that the module, and the entry's example objects, do not have."""
    names = [piece.partition("(")[0] for piece in pieces]
    objects = [example for name in names for example in examples.get(name, ())]
    # A row may mention the parameters of its own function, and a paragraph those of any in its section.
    functions = [look_up([module], name) for name in (names[:1] if is_row else module.__all__)]
    parameters = {name for function in functions for name in parameters_of(function)}
    controls = {name for example in objects for name in getattr(example, "controls", ())}
    for piece in pieces:
        if piece.startswith('"'):
            continue  # A value, not a name.
        if piece.endswith("*"):
            exists = bool(fnmatch.filter(module.__all__, piece))
        elif piece.endswith("="):
            exists = piece.removesuffix("=") in parameters
        elif piece.startswith("["):
            exists = look_up(objects, "__getitem__") is not MISSING
        elif is_row and piece != pieces[0] and piece in (controls or parameters):
            exists = True
        else:
            name, documented = CALL.fullmatch(piece).group("name", "parameters")
            owners = objects if name.startswith(".") else [module, *objects, builtins, pathlib]
            value = look_up(owners, name.lstrip("."))
            exists = value is not MISSING
            if exists and documented:
                yield from (f"{name}({text})" for text in wrong_parameters(value, documented))
        if not exists:
            yield piece


def missing_from_commands(is_row, pieces):
    """Yield the command and the options of one entry that the command line does not take."""
    commands = ArgumentParser().add_subparsers()
    for group in GROUPS:
        import_module(f"explainer.cli.{group}").add_commands(commands)
    parsers = list(commands.choices.values())
    if is_row:
        name = pieces[0].split()[0]
        if name not in commands.choices:
            yield name
            return
        parsers = [commands.choices[name]]
    for option in OPTION.findall(" ".join(pieces)):
        if not any(option in parser._option_string_actions for parser in parsers):
            yield option


def missing_from_magics(pieces):
    """Yield the magics and the options of one entry that the notebook extension does not have."""
    shell = MagicMock()
    ex.load_ipython_extension(shell)
    ex.unload_ipython_extension(shell)
    magics = [call.kwargs["magic_name"] for call in shell.register_magic_function.call_args_list]
    text = " ".join(pieces)
    yield from (
        name for name in re.findall(r"%(\w+)", text) if name not in (*magics, "load_ext", "unload_ext")
    )
    yield from (option for option in OPTION.findall(text) if option.removeprefix("--") not in OPTIONS)


def missing_from_pytest(pieces):
    """Yield the options of one entry that the pytest plugin does not add."""
    parser = MagicMock()
    pytest_plugin.pytest_addoption(parser)
    options = [call.args[0] for call in parser.getgroup().addoption.call_args_list]
    yield from (option for option in OPTION.findall(" ".join(pieces)) if option not in options)


def missing_names(page, examples):
    missing = []
    for heading, is_row, pieces in entries(page):
        if heading == "Commands":
            missing += missing_from_commands(is_row, pieces)
        elif heading == "In a notebook":
            missing += missing_from_magics(pieces)
        elif heading == "In pytest":
            missing += missing_from_pytest(pieces)
        else:
            missing += missing_from_module(import_module(heading), is_row, pieces, examples)
    return missing


def test_everything_in_the_reference_exists(examples):
    assert {"explainer", "explainer.layouts", "Commands"} <= {heading for heading, _, _ in entries(PAGE)}
    assert not list(missing_names(PAGE, examples))


@pytest.mark.parametrize(
    ("heading", "entry", "missing"),
    [
        ("`explainer`", "| `count_squares(graph)` | |", "count_squares(graph)"),
        ("`explainer`", "It raises `NoSuchError`.", "NoSuchError"),
        ("`explainer`", "Each takes `colour=`.", "colour="),
        ("`explainer`", "| `count_triangles(network)` | |", "count_triangles(network)"),
        ("`explainer`", "| `count_join(yz, xy, xz)` | |", "count_join(xy)"),
        ("`explainer`", "| `iter_join(xy, yz, xz, batch_rows=5)` | |", "iter_join(batch_rows=5)"),
        ("`explainer`", "| `Graph(edges)` | `.labels`, `.col0` |", ".col0"),
        ("`explainer`", "| `WorkPlan` | `.locate(thing)` |", ".locate(thing)"),
        ("`explainer`", "| `Finding` | `.other.heap` |", ".other.heap"),
        ("`explainer.datasets`", "| `karate_club()`, `count_triangles()` | |", "count_triangles()"),
        ("`explainer.viz`", "| `explore_plan(plan=None)` | `unit`, `phase` |", "phase"),
        ("`explainer.viz`", "A `draw_*` returns a picture.", "draw_*"),
        ("Commands", "| `squares FILE` | |", "squares"),
        ("Commands", "| `triangles FILE [--list OUT] [--count]` | |", "--count"),
        ("In a notebook", "| `%advice`, `%profile` | |", "profile"),
        ("In a notebook", "| `%explainer [--seed N] [--diff FILE]` | |", "--diff"),
        ("In pytest", "| `--simulate-cuda`, `--simulate-torch` | |", "--simulate-torch"),
    ],
)
def test_a_documented_name_that_does_not_exist_is_found(heading, entry, missing, examples):
    assert missing_names(f"## {heading}\n\n{entry}", examples) == [missing]
