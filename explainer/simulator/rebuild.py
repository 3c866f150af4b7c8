"""Rebuild a function over its own copy of the names it uses, so that nothing global is ever patched."""

import builtins
import dis
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.allocations import Allocator, scalar
from explainer.simulator.intrinsics import Cuda
from explainer.simulator.loops import StepCounter, counting
from explainer.simulator.memory import narrowing

# Python would run these, and numba would not compile them for a GPU.
REFUSED_BUILTINS = ("list", "dict", "set", "sorted", "reversed", "sum", "any", "all", "open", "input")
REFUSED_INSTRUCTIONS = {
    "BUILD_LIST": "a list (use cuda.local.array or a tuple)",
    "BUILD_MAP": "a dict",
    "BUILD_CONST_KEY_MAP": "a dict",
    "BUILD_SET": "a set",
    "IMPORT_NAME": "an import",
    "YIELD_VALUE": "a generator",
    "STORE_GLOBAL": "an assignment to a global",
}


class Rebuilder:
    """Copies a kernel and what it calls, with loops counted and numba.cuda swapped for the simulator's."""

    def __init__(self, counter: StepCounter, cuda: Cuda, allocator: Allocator) -> None:
        self._counter, self._cuda, self._allocator = counter, cuda, allocator
        self._rebuilt: dict[FunctionType, FunctionType] = {}
        self.files: set[str] = set()
        # For `from numba.cuda import syncthreads`, under whatever name.
        real = vars(sys.modules["numba.cuda"]) if "numba.cuda" in sys.modules else {}
        self._cuda_names = {id(value): name for name, value in real.items() if callable(value)}

    def function(self, original: FunctionType) -> FunctionType:
        """Return the copy of one function."""
        if original in self._rebuilt:
            return self._rebuilt[original]
        code = original.__code__
        _refuse_uncompilable(code)
        self.files.add(code.co_filename)
        names = {"__builtins__": builtins, "__name__": original.__module__}
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(counting(code, self._counter), names, None, None, cells)
        copy.__defaults__, copy.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
        self._rebuilt[original] = copy  # Before its names are filled in, since it may call itself.
        used = dict.fromkeys(step.argval for step in instructions(code) if step.opname == "LOAD_GLOBAL")
        for name in used:
            if name in original.__globals__ or hasattr(builtins, name):
                names[name] = self.translate(
                    name, original.__globals__.get(name, getattr(builtins, name, None))
                )
        for name, cell, given in zip(code.co_freevars, cells, original.__closure__ or (), strict=True):
            cell.cell_contents = self.translate(name, given.cell_contents)
        return copy

    def translate(self, name: str, value: Any) -> Any:
        """Return what the copy finds under `name`."""
        if isinstance(value, ModuleType):
            return self._cuda if value.__name__ == "numba.cuda" else _Module(value, self.translate)
        if isinstance(value, np.ndarray):
            return self._allocator.constant(name, value)
        if not callable(value):
            return scalar(value)
        if (dtype := _number_type(value)) is not None:
            return _Cast(dtype)
        if cuda_name := self._cuda_names.get(id(value)):
            return getattr(self._cuda, cuda_name)
        library = (getattr(value, "__module__", None) or "").partition(".")[0]
        if library == "math":
            return _without_errors(value)
        function = python_function(value)
        if function and function.__module__ and function.__module__.startswith(("numba.", "numpy")):
            return _refusal(f"{library}'s {function.__name__}")
        if function:
            return self.function(function)
        is_refused_builtin = name in REFUSED_BUILTINS and value is getattr(builtins, name)
        if is_refused_builtin or (library in ("numba", "numpy") and not isinstance(value, np.ufunc)):
            return _refusal(name)
        return value


def python_function(kernel: Any) -> FunctionType | None:
    """Return the Python function of a kernel or device function, decorated or not."""
    function = getattr(kernel, "py_func", kernel)
    return function if isinstance(function, FunctionType) else None


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code` and of the functions defined in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


class _Module:
    """A module whose members are translated as the kernel reaches them."""

    def __init__(self, module: ModuleType, translate: Callable[[str, Any], Any]) -> None:
        self._module, self._translate = module, translate

    def __getattr__(self, name: str) -> Any:
        member = self._translate(f"{self._module.__name__}.{name}", getattr(self._module, name))
        setattr(self, name, member)
        return member


class _Cast:
    """A number type such as `int32`: it converts a value, and names an array's dtype."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype, self._narrow = dtype, narrowing(dtype)
        self._is_plain = dtype.kind in "iu" and dtype != np.uint64

    def __call__(self, value: Any) -> Any:
        return self._narrow(value) if self._is_plain else scalar(self.dtype.type(self._narrow(value)))


def _number_type(value: Any) -> np.dtype[Any] | None:
    if isinstance(value, type) and issubclass(value, np.number | np.bool_):
        return np.dtype(value)
    if type(value).__module__.startswith("numba") and type(value).__name__ in (
        "Integer",
        "Float",
        "Complex",
        "Boolean",
    ):
        return np.dtype(str(value))
    return None


def _without_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function of `math` as a GPU has it: it gives inf or NaN, and rounds a float to a float."""
    name = function.__name__
    twin = getattr(np, name, lambda *_: np.nan)

    def call(*arguments: Any) -> Any:
        try:
            result = function(*arguments)
        except (OverflowError, ValueError):
            return np.float64(twin(*arguments))
        return np.float64(result) if name in ("floor", "ceil", "trunc") else scalar(result)

    return call


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(f"the simulator does not support {name} in a kernel")

    return refuse


def _refuse_uncompilable(code: CodeType) -> None:
    steps = list(instructions(code))
    # `f(*pair)` builds a list on the way, and so does an `assert` that pytest has rewritten.
    if any(step.opname == "CALL_FUNCTION_EX" or str(step.argval).startswith("@py") for step in steps):
        return
    for step in steps:
        if step.opname in REFUSED_INSTRUCTIONS:
            place = f"line {step.positions and step.positions.lineno} of {code.co_name}"
            raise InputError(f"a kernel cannot have {REFUSED_INSTRUCTIONS[step.opname]} ({place})")
