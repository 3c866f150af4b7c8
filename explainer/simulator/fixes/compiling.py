"""Make a copy of a kernel and of its device functions, in which some functions have been edited."""

import ast
import inspect
import linecache
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import finalize

from numba import cuda

from explainer.simulator.fixes.source import Source
from explainer.simulator.frontend import functions

_DRAFT_NUMBERS = count(1)


@dataclass(eq=False)
class CopiedDeviceFunction:
    """Has what the frontend reads from a function that was decorated with cuda.jit."""

    py_func: FunctionType
    declared_signatures: list[Any]


def copy_kernel(kernel: Any, codes: Mapping[FunctionType, CodeType]) -> dict[FunctionType, FunctionType]:
    """Return a copy of a kernel and of each of the user's device functions that it calls, by their originals.

    A function in `codes` gets that code. Each copy has its own globals, so that later changes do not affect it.
    """
    copies: dict[FunctionType, FunctionType] = {}
    cuda_members = set(map(id, vars(cuda).values()))

    def copy_value(value: Any) -> Any:
        function = None if isinstance(value, ModuleType) else getattr(value, "py_func", None)
        if not inspect.isfunction(function) or functions.first_line(function).is_installed:
            return value
        return CopiedDeviceFunction(copy_function(function), functions.declared_signatures(value))

    def copy_function(function: FunctionType) -> FunctionType:
        if function not in copies:
            original = function.__code__
            code, old_cells = codes.get(function, original), function.__closure__ or ()
            cells = {name: CellType() for name in code.co_freevars}
            names: dict[str, Any] = {}
            copies[function] = FunctionType(code, names, None, function.__defaults__, tuple(cells.values()))
            for name, cell in zip(original.co_freevars, old_cells, strict=True):
                if name in cells:
                    cells[name].cell_contents = copy_value(cell.cell_contents)
            used = functions.names_used(original)
            for name, value in list(function.__globals__.items()):
                if name in used:
                    names[name] = copy_value(value)
                elif isinstance(value, ModuleType) or id(value) in cuda_members:  # An edit may need it.
                    names[name] = value
        return copies[function]

    copy_function(kernel)
    return copies


def compile_source(source: Source) -> CodeType:
    """Return the code of an edited function. It has a made-up file, whose lines are those of the source."""
    file, name = f"<edited function {next(_DRAFT_NUMBERS)}>", source.node.name
    closure = source.function.__code__.co_freevars
    # The function is compiled inside another, whose parameters stand for its closure.
    tree: Any = ast.parse(
        f"def outer({', '.join(closure)}): {'pass' if name in closure else f'global {name}'}"
    )
    tree.body[0].body.append(source.node)
    with warnings.catch_warnings(action="ignore"):
        outer = _inner_code(compile(tree, file, "exec"), "outer")
    code = _inner_code(outer, name)
    linecache.cache[file] = (0, None, [f"{line}\n" for line in source.lines], file)
    finalize(code, linecache.cache.pop, file, None)
    return code


def is_up_to_date(source: Source) -> bool:
    """Return whether a function's text is still what was compiled. Its file may have been edited since."""

    def outline(code: CodeType) -> tuple[Any, ...]:
        numbers = [constant for constant in code.co_consts if isinstance(constant, int | float)]
        return code.co_varnames, code.co_names, numbers

    # pytest rewrites the `assert` statements of a test file, and so adds names of its own.
    has_assert = any(isinstance(node, ast.Assert) for node in ast.walk(source.node))
    return has_assert or outline(compile_source(source)) == outline(source.function.__code__)


def _inner_code(code: CodeType, name: str) -> CodeType:
    return next(inner for inner in code.co_consts if isinstance(inner, CodeType) and inner.co_name == name)
