"""Python's side of a call: what a name refers to, which function lies behind it, and how arguments bind."""

import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import CellType, CodeType, ModuleType
from typing import Any

import numpy as np
from numba import types

from explainer.simulator.frontend import internals
from explainer.simulator.frontend.internals import CPUDispatcher, signature
from explainer.simulator.frontend.refusals import CompileError, NotRunnable, Unsupported, in_words

MODULES = {
    "cuda": "numba.cuda",
    **{name: name for name in ("builtins", "cmath", "math", "numpy", "operator")},
}
PACKAGE = str(Path(__file__).parent.parent)


def look_up(name: str) -> Any:
    """Return the object that a dotted name of the table stands for, or None where this installation lacks it."""
    first, *rest = name.split(".")
    if first not in MODULES:
        return None
    module: Any = import_module(MODULES[first])
    return reduce(lambda owner, member: getattr(owner, member, None), rest, module)


def by_identity(names: Iterable[str]) -> dict[int, str]:
    """Return the table's names, and the namespaces under cuda, by the identity of their objects."""
    spaces = [name.rpartition(".")[0] for name in names if name.startswith("cuda.")]
    return {id(value): name for name in (*spaces, *names) if (value := look_up(name)) is not None}


def full_name(value: Any, name: str) -> str:
    """Return a function's name as the table would have it, whatever it was imported as."""
    own = getattr(value, "__name__", name)
    return next((f"{module}.{own}" for module in MODULES if look_up(f"{module}.{own}") is value), name)


def is_ours(file: str) -> bool:
    """Return whether a line is the simulator's own, so that the user's call of it is the place to report."""
    return file.startswith(PACKAGE)


def python_function(kernel: Any) -> Any:
    """Return the Python function behind a kernel or a device function, or None."""
    function = getattr(kernel, "py_func", kernel)
    return function if inspect.isfunction(function) else None


def options_of(kernel: Any) -> Mapping[str, Any]:
    """Return what was given to cuda.jit, such as `debug` and `launch_bounds`."""
    return getattr(kernel, "given_options", None) or getattr(kernel, "targetoptions", {})


def is_device_function(value: Any) -> bool:
    """Return whether a kernel can call it: it is under cuda.jit or njit, or a user has given it an @overload."""
    if inspect.isfunction(value):
        return is_ours(value.__code__.co_filename) or bool(internals.overloads_of(value))
    return not isinstance(value, ModuleType) and python_function(value) is not None


def implementation(value: Any, args: Sequence[Any], kws: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    """Return the Python function that a call of a device function runs, and the signatures declared for it."""
    if inspect.isfunction(value) and not is_ours(value.__code__.co_filename):
        for choose in internals.overloads_of(value):
            if inspect.isfunction(chosen := choose(*args, **kws)):
                return chosen, []
        raise CompileError(f"no overload of {value.__name__} takes {' and '.join(map(in_words, args))}")
    if isinstance(value, CPUDispatcher) and declared_signatures(value):
        raise CompileError(
            f"{value.__name__} is compiled for the CPU alone; drop its signature, or use cuda.jit"
        )
    return python_function(value), declared_signatures(value)


def declared_signatures(value: Any) -> list[Any]:
    """Return the signatures that a function was given when it was decorated. With none, it takes any types."""
    if internals.takes_new_types(value):
        return list(getattr(value, "declared_signatures", ()))
    compiled = [each.signature for each in value.overloads.values()]
    return [signature(each.return_type, *each.args) for each in compiled]


def best_signature(signatures: Sequence[Any], given: Sequence[Any]) -> Any:
    """Return the signature that takes some types with the least loss, as numba picks it, or None."""
    return plain_context().resolve_overload("", signatures, [types.unliteral(each) for each in given], {})


def declared_for(kernel: Any, given: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the types that a kernel's arguments are converted to."""
    if not (signatures := declared_signatures(kernel)):
        return given
    if (chosen := best_signature(signatures, given)) is None:
        raise CompileError(
            f"no signature of {kernel.py_func.__name__} takes {' and '.join(map(in_words, given))}"
        )
    return tuple(chosen.args)


@cache
def plain_context() -> Any:
    """Return a typing context that knows only how types convert."""
    return internals.PlainContext()


def why_unusable(value: Any, name: str) -> NotRunnable:
    """Return why a kernel cannot use something that is neither in the table nor a value that numba types."""
    module = getattr(value, "__module__", None) or ""
    if module.startswith("numba.") and name.rpartition(".")[2] != "prange":
        return Unsupported(name)
    if type(value).__module__.startswith(("numba.", "cupy", "ctypes")) or isinstance(
        value, np.generic | np.ndarray
    ):
        return Unsupported(f"{name}, a {type(value).__name__}")
    if inspect.isfunction(value) and module.partition(".")[0] not in {
        *sys.stdlib_module_names,
        "numpy",
        "scipy",
    }:
        return CompileError(f"{name} is a plain Python function; put @cuda.jit(device=True) above it")
    if callable(value):
        return CompileError(f"{name} cannot be called in a kernel")
    return CompileError(f"{name} is a {type(value).__name__}, which a kernel cannot use")


def fold(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kws: Mapping[str, Any],
    default: Callable[[Any], Any],
    pack: Callable[[Any], Any] | None = None,
) -> tuple[Any, ...]:
    """Return a call's arguments in the order of the parameters. `*args` becomes one if there is a `pack`."""
    declared = inspect.signature(function)
    try:
        bound = declared.bind(*args, **kws).arguments
    except TypeError as error:
        raise CompileError(f"the arguments do not fit {name.removeprefix('builtins.')}: {error}") from None
    folded: list[Any] = []
    for parameter in declared.parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            rest = bound.get(parameter.name, ())
            folded += [pack(rest)] if pack else rest
        else:
            folded.append(bound[parameter.name] if parameter.name in bound else default(parameter.default))
    return tuple(folded)


def fingerprint(function: Any, seen: set[int] | None = None) -> Hashable:
    """Return a value that changes with anything that compiling would freeze: globals, closures and callees."""
    seen = set() if seen is None else seen
    if id(function) in seen:
        return None
    seen.add(id(function))
    names = _names_used(function.__code__)

    def mark(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, tuple):
            return type(value), tuple(map(mark, value))
        if isinstance(value, ModuleType):
            is_known = value.__name__.partition(".")[0] in {"numba", *MODULES}
            if is_known or id(value) in within:
                return value
            within.add(id(value))
            return value, tuple(mark(vars(value)[name]) for name in names if name in vars(value))
        if callee := python_function(value):
            return value, fingerprint(callee, seen)
        return repr(value) if isinstance(value, float | complex) else (type(value), _hashable(value))

    within: set[int] = set()
    found = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    return function.__code__, tuple(map(mark, [*used, *found, function.__defaults__]))


def _is_filled(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True


def _hashable(value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value  # type: ignore[no-any-return]


def _names_used(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names_used(each)]
    return [*code.co_names, *inner]
