"""Imports point down, never go in a circle, and never reach for a private name. Hidden ones count too."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from cases import ROOT

from explainer.simulator.findings import KERNEL_KINDS

LAYERS = """cli pytest_plugin grading exercises viz pictures verify join gpu backends kernels plan datasets files data
simulator layouts base"""
KNOW_NOTHING_OF_JOINS = {"simulator": {"simulator", "base"}, "layouts": {"layouts", "base"}}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / "explainer").rglob("*.py")
}


def imports(tree):
    """Yield (module, name) for each import of our own, wherever it stands."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name in TREES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            for alias in node.names if node.module in TREES else ():
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in TREES else (node.module, alias.name)


def part(module):
    return module.split(".")[1]


def test_every_part_has_its_place():
    assert {part(module) for module in TREES if "." in module} == {*LAYERS.split(), "__main__"}


def test_imports_point_down():
    order = ["__main__", *LAYERS.split()]
    for module in TREES.keys() - {"explainer"}:
        allowed = KNOW_NOTHING_OF_JOINS.get(part(module), order[order.index(part(module)) :])
        for imported, _ in imports(TREES[module]):
            is_allowed = part(module) == "cli" if imported == "explainer" else part(imported) in allowed
            assert is_allowed, f"{module} imports {imported}"


def test_no_files_import_each_other_in_a_circle():
    graph = {module: {imported for imported, _ in imports(tree)} for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_module_reaches_into_anothers_private_names():
    def defined(tree):
        nodes = list(ast.walk(tree))
        stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        names = [getattr(node, "id", None) or getattr(node, "attr", "") for node in stored]
        names += [node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        return {name for name in names if name.startswith("_") and not name.endswith("_")}

    private = {module: defined(tree) for module, tree in TREES.items()}
    anyones = set().union(*private.values())
    for module, tree in TREES.items():
        assert not [name for _, name in imports(tree) if name in anyones], module
        reached = {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "super()")
        }
        assert not reached & anyones - private[module], module


def test_each_part_of_the_simulator_is_unaware_of_those_after_it():
    order = """buffers frontend engine diffs patches labels excerpts rendering findings
    settings recording checks advice fixes host
    debugger json_report endings scripts notebook pytest_judge""".split()  # noqa: SIM905
    inside = {module: order.index(module.split(".")[2]) for module in TREES if ".simulator." in module}
    for module, place in inside.items():
        assert all(inside.get(imported, 0) <= place for imported, _ in imports(TREES[module])), module


def test_one_file_has_numbas_private_names():
    def is_private(node):
        text = ast.unparse(node)
        return text.startswith(("from numba.core", "import numba.core", "from numba.cuda."))

    found = {
        module for module, tree in TREES.items() if ".simulator" in module and any(map(is_private, tree.body))
    }
    assert found == {"explainer.simulator.frontend.internals"}


def test_the_engine_knows_no_kind_of_finding():
    for module in (name for name in TREES if ".engine" in name):
        assert not {
            getattr(node, "value", None) for node in ast.walk(TREES[module]) if isinstance(node, ast.Constant)
        } & {*KERNEL_KINDS}


def test_code_outside_a_tool_imports_only_its_top_level_modules():
    insides = {"simulator": {"frontend", "engine", "checks", "host"}, "layouts": {"c", "rust"}}
    for module, tree in TREES.items():
        for imported, _ in imports(tree):
            tool, folder = [*imported.split("."), "", ""][1:3]
            if folder in insides.get(tool, ()):
                assert module.startswith(f"explainer.{tool}"), f"{module} imports {imported}"


def test_no_class_name_is_defined_twice_unless_it_mirrors_numbas_or_pytorchs():
    def is_mirror(module, name):
        return ".simulator.host." in module and name in ("Stream", "Event", "Device", "Context")

    counts = Counter(
        node.name
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef) and not is_mirror(module, node.name)
    )
    assert [name for name, count in counts.items() if count > 1] == []
