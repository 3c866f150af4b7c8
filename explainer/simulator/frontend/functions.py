"""Inspect Python objects: what a name refers to, which function a call runs, and how its arguments are matched."""

import inspect
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CellType, CodeType, ModuleType
from typing import Any

import numpy as np
from numba import types

from explainer.base.locations import Location
from explainer.simulator.frontend import internals
from explainer.simulator.frontend.refusals import CompileError, all_in_words

# The modules that a name in the table can start with.
MODULES = ("cuda", "builtins", "cmath", "math", "numpy", "operator")
SIMULATOR_FOLDER = str(Path(__file__).parent.parent)
EMPTY_CELL = CellType()


def look_up(name: str) -> Any:
    """Return the object behind a name such as "cuda.atomic.add", or None if this installation has none."""
    module, *attributes = name.split(".")
    if module not in MODULES:
        return None
    found: Any = import_module("numba.cuda" if module == "cuda" else module)
    for attribute in attributes:
        found = getattr(found, attribute, None)
    return found


def names_by_id(names: Iterable[str]) -> dict[int, str]:
    """Return the table's names and cuda's namespaces by their objects' ids, so any way to import them works."""
    namespaces = [name.rpartition(".")[0] for name in names if name.startswith("cuda.")]
    return {id(value): name for name in (*namespaces, *names) if (value := look_up(name)) is not None}


def full_name(value: Any, imported_name: str) -> str:
    """Return a function's name in the form that the table uses, such as "numpy.zeros"."""
    candidates = (f"{module}.{getattr(value, '__name__', imported_name)}" for module in MODULES)
    return next((name for name in candidates if look_up(name) is value), imported_name)


def is_ours(file: str) -> bool:
    """Return whether a file belongs to the simulator. An error in one is reported at the user's call."""
    return file.startswith(SIMULATOR_FOLDER)


def first_line(function: Any) -> Location:
    """Return where a Python function starts."""
    code = function.__code__
    return Location(code.co_filename, code.co_name, code.co_firstlineno)


def python_function(kernel: Any) -> Any:
    """Return the Python function behind a kernel or a device function, or None."""
    function = getattr(kernel, "py_func", kernel)
    return function if inspect.isfunction(function) else None


def options_of(kernel: Any) -> Mapping[str, Any]:
    """Return the options that were given to cuda.jit, such as `debug` and `launch_bounds`."""
    return getattr(kernel, "given_options", None) or getattr(kernel, "targetoptions", {})


def is_device_function(value: Any) -> bool:
    """Return whether a kernel can call it: it is decorated with cuda.jit or njit, or has a user's @overload."""
    if inspect.isfunction(value):
        return is_ours(value.__code__.co_filename) or bool(internals.overloads_of(value))
    return not isinstance(value, ModuleType) and python_function(value) is not None


def implementation(value: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    """Return the Python function that a call of a device function runs, and the signatures declared for it."""
    if inspect.isfunction(value) and not is_ours(value.__code__.co_filename):
        for overload in internals.overloads_of(value):
            if inspect.isfunction(chosen := overload(*args, **kws)):
                return chosen, []
        raise CompileError(f"no overload of {value.__name__} takes {all_in_words(args)}")
    if isinstance(value, internals.CPUDispatcher) and declared_signatures(value):
        raise CompileError(
            f"{value.__name__} is compiled for the CPU only; remove its signature or use cuda.jit"
        )
    return python_function(value), declared_signatures(value)


def declared_signatures(value: Any) -> list[Any]:
    """Return the signatures in a function's decorator. If there are none, the function takes any types."""
    if internals.takes_new_types(value):
        return list(getattr(value, "declared_signatures", ()))
    compiled = [overload.signature for overload in value.overloads.values()]
    return [internals.signature(signature.return_type, *signature.args) for signature in compiled]


@internals.compiling()
@cache
def plain_context() -> Any:
    """Return a numba typing context that knows only how types convert to each other."""
    return internals.typing.BaseContext()


def best_signature(signatures: Sequence[Any], given: Sequence[Any]) -> Any:
    """Return the signature that numba would pick, which needs the safest casts, or None if none fits."""
    return plain_context().resolve_overload("", signatures, list(map(types.unliteral, given)), {})


def required_signature(name: str, signatures: Sequence[Any], given: Sequence[Any]) -> Any:
    """Return the best of a function's declared signatures, or raise CompileError if none fits."""
    if (chosen := best_signature(signatures, given)) is None:
        raise CompileError(f"no signature of {name} takes {all_in_words(given)}")
    return chosen


def declared_for(kernel: Any, given: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the types that a kernel's arguments are converted to, which differ only if it has a signature."""
    signatures = declared_signatures(kernel)
    return tuple(required_signature(kernel.py_func.__name__, signatures, given).args) if signatures else given


def match_arguments(
    name: str, function: Any, args: Sequence[Any], kws: Mapping[str, Any], omitted: Any, pack: Any = None
) -> tuple[Any, ...]:
    """Return a call's arguments in the order of a function's parameters, or as given if `function` is None.

    An argument that was left out becomes `omitted(default)`. With `pack`, `*args` becomes the single `pack(args)`.
    """
    if function is None:
        return (*args, *kws.values())
    declared = inspect.signature(function)
    try:
        bound = declared.bind(*args, **kws).arguments
    except TypeError as error:
        raise CompileError(f"wrong arguments for {name}: {error}") from None
    matched: list[Any] = []
    for parameter in declared.parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            rest = bound.get(parameter.name, ())
            matched.extend([pack(rest)] if pack else rest)
        else:
            matched.append(bound[parameter.name] if parameter.name in bound else omitted(parameter.default))
    return tuple(matched)


def fingerprint(function: Any, seen_functions: set[int] | None = None) -> Hashable:
    """Return a cache key that changes with anything that compiling freezes: globals, closures and callees."""
    seen = set() if seen_functions is None else seen_functions
    if id(function) in seen:
        return None
    seen.add(id(function))
    names = names_used(function.__code__)
    seen_modules = set()

    def key_of(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, tuple):
            return type(value), tuple(map(key_of, value))
        if isinstance(value, ModuleType):
            if value.__name__.partition(".")[0] in ("numba", *MODULES) or value in seen_modules:
                return value
            seen_modules.add(value)
            return value, tuple(key_of(vars(value)[name]) for name in names if name in vars(value))
        if callee := python_function(value):
            return value, fingerprint(callee, seen)
        if isinstance(value, float | complex):
            return repr(value)  # As numbers, 0.0 equals -0.0 and NaN does not equal itself.
        try:
            hash(value)
        except TypeError:
            return type(value), id(value)
        return type(value), value

    closure = [cell.cell_contents for cell in function.__closure__ or () if cell != EMPTY_CELL]
    used_globals = [function.__globals__[name] for name in names if name in function.__globals__]
    return function.__code__, tuple(map(key_of, [*used_globals, *closure, function.__defaults__]))


def names_used(code: CodeType) -> list[str]:
    """Return the globals and attributes that a function names, including those in its inner functions."""
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for inner in nested for name in names_used(inner))]
