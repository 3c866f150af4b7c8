"""A solution's source, with all that it needs to run when it is pasted into a cell."""

import ast
import inspect
from textwrap import dedent
from types import ModuleType
from typing import Any

import numba


def pasteable(solution: Any) -> str:
    """Return the imports, constants and functions that a function uses, and then the function."""
    preamble: dict[str, None] = {}
    functions: dict[Any, str] = {}

    def add(function: Any) -> None:
        functions[function] = ""
        source = _without_annotations(dedent(inspect.getsource(function)).rstrip())
        known = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        used = [node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
        for name in dict.fromkeys(used):
            if name not in known or name in function.__code__.co_varnames:
                continue
            helper = getattr(known[name], "py_func", known[name])
            if inspect.isfunction(helper) and helper.__module__ == function.__module__:
                if helper not in functions:
                    add(helper)
            else:
                preamble[_binding(name, known[name])] = None
        del functions[function]
        functions[function] = source

    add(getattr(solution, "py_func", solution))
    header = "\n".join(sorted(filter(None, preamble), key=lambda line: (" = " in line, line)))
    return "\n\n\n".join(filter(None, [header, *functions.values()]))


def _binding(name: str, value: Any) -> str:
    if getattr(numba, name, None) is value:
        return f"from numba import {name}"
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + (f" as {name}" if name != value.__name__ else "")
    if isinstance(value, int | float | str | tuple | list | dict):
        return f"{name} = {value!r}"
    module, own = getattr(value, "__module__", "__main__"), getattr(value, "__name__", None)
    return (
        f"from {module.lstrip('_')} import {own}" + (f" as {name}" if name != own else "")
        if own and module != "__main__"
        else ""
    )


def _without_annotations(source: str) -> str:
    """Rewrite only the `def` line, so that comments stay."""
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
    end = max(
        n
        for n in range(definition.lineno, definition.body[0].lineno)
        if lines[n - 1].split("#")[0].rstrip().endswith(":")
    )
    return "\n".join([*lines[: definition.lineno - 1], header, *lines[end:]])
