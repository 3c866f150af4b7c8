"""Collect a solution's source with everything that it needs, so that it runs when pasted into an empty cell."""

import ast
import inspect
from textwrap import dedent
from types import ModuleType
from typing import Any

import numba

from explainer.exercises.inspection import python_function


def standalone_source(solution: Any) -> str:
    """Return the imports, constants and functions that a function uses, and then the function."""
    definitions, seen = set(), set()
    sources = []

    def add(function: Any) -> None:
        seen.add(function)
        source = _without_annotations(dedent(inspect.getsource(function)).rstrip())
        known = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        used = [node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
        for name in dict.fromkeys(used):
            if name not in known or name in function.__code__.co_varnames:
                continue
            helper = python_function(known[name])
            if not inspect.isfunction(helper) or helper.__module__ != function.__module__:
                definitions.add(_definition(name, known[name]))
            elif helper not in seen:
                add(helper)
        sources.append(source)

    add(python_function(solution))
    imports_first = sorted(filter(None, definitions), key=lambda line: (" = " in line, line))
    return "\n\n\n".join(["\n".join(imports_first), *sources]).lstrip("\n")


def _definition(name: str, value: Any) -> str:
    """Return the import or assignment that gives `name` its value, or an empty string if there is none."""
    if getattr(numba, name, None) is value:
        return f"from numba import {name}"
    if isinstance(value, int | float | str | tuple | list | dict):
        return f"{name} = {value!r}"
    module, original = getattr(value, "__module__", "__main__"), getattr(value, "__name__", None)
    imported = name if name == original else f"{original} as {name}"
    if isinstance(value, ModuleType):
        return f"import {imported}"
    return f"from {module.lstrip('_')} import {imported}" if original and module != "__main__" else ""


def _without_annotations(source: str) -> str:
    """Return a function's source without type annotations. Only its `def` is rewritten, so comments are kept."""
    try:
        definition = ast.parse(source).body[0]
    except SyntaxError:
        raise OSError("a lambda has no source of its own") from None
    if not isinstance(definition, ast.FunctionDef) or definition.body[0].lineno == definition.lineno:
        return source
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None
    lines = source.splitlines()
    header = f"def {definition.name}({ast.unparse(definition.args)}):"
    end = definition.body[0].lineno - 1
    while not lines[end - 1].split("#")[0].rstrip().endswith(":"):
        end -= 1
    return "\n".join([*lines[: definition.lineno - 1], header, *lines[end:]])
