"""Read facts from the bytecode of a student's function. Its source is not always available."""

import dis
import inspect
from itertools import pairwise
from typing import Any

EMPTY_BODY = ("RESUME", "NOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST", "POP_TOP", "STORE_FAST")


def python_function(function: Any) -> Any:
    """Return the Python function inside a `@cuda.jit` kernel. Anything else is returned unchanged."""
    return getattr(function, "py_func", function)


def parameter_names(function: Any) -> tuple[str, ...]:
    """Return the names of a function's positional parameters, or none if it is not written in Python."""
    if not inspect.isfunction(function := python_function(function)):
        return ()
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def file_of(function: Any) -> str | None:
    """Return the file or notebook cell that defines a function, or None if it is not a Python function."""
    function = python_function(function)
    return function.__code__.co_filename if inspect.isfunction(function) else None


def is_empty(function: Any) -> bool:
    """Return whether a function's body is only `...`, `pass` or a docstring."""
    instructions = _instructions(function)
    constants = [step.argval for step in instructions if "CONST" in step.opname]
    does_nothing = all(step.opname in EMPTY_BODY for step in instructions)
    return bool(instructions) and does_nothing and all(value in (None, ...) for value in constants)


def empty_helpers(function: Any) -> list[str]:
    """Return the names of the global functions that a function uses and that are still empty."""
    used = dict.fromkeys(step.argval for step in _instructions(function) if step.opname == "LOAD_GLOBAL")
    return [name for name in used if is_empty(python_function(function).__globals__.get(name))]


def uncalled_barrier_line(kernel: Any) -> int | None:
    """Return the line of a `cuda.syncthreads` that has no brackets after it, if there is one."""
    for step, following in pairwise(_instructions(kernel)):
        if step.argval == "syncthreads" and following.opname == "POP_TOP" and step.positions:
            return step.positions.lineno
    return None


def divides_without_rounding(function: Any) -> bool:
    """Return whether a function uses `/`, and neither ceil nor floor."""
    operators = {step.argrepr for step in _instructions(function)}
    rounds = any(step.argval in ("ceil", "floor") for step in _instructions(function))
    return bool(operators & {"/", "/="}) and not rounds


def _instructions(function: Any) -> list[dis.Instruction]:
    code = getattr(python_function(function), "__code__", None)
    return list(dis.get_instructions(code)) if code else []
