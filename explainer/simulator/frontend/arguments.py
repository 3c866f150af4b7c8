"""A launch's arguments: their numba types for compiling, and their arrays and numbers for running."""

import enum
import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from explainer.base.report import InputError
from explainer.simulator.buffers import Buffer
from explainer.simulator.frontend.internals import errors, is_extension
from explainer.simulator.frontend.ir import Numbers
from explainer.simulator.frontend.refusals import Unsupported
from explainer.simulator.frontend.values import dtype_of


class WrongArgument(InputError):
    """An argument that numba would also reject on a real GPU."""


def by_name(function: Any, given: Sequence[Any]) -> dict[str, Any]:
    """Return the arguments under the names of the function's parameters."""
    code = function.__code__
    has_plain_parameters = not (code.co_flags & inspect.CO_VARARGS or code.co_kwonlyargcount)
    if has_plain_parameters and len(given) == code.co_argcount:  # This is much faster than inspect.signature.
        return dict(zip(code.co_varnames, given, strict=False))
    try:
        bound = inspect.signature(function).bind(*given)
    except TypeError as error:
        raise InputError(f"{function.__name__} cannot take these {len(given)} arguments: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def type_of(name: str, value: Any) -> Any:
    """Return the type that numba gives an argument that is not a tuple."""
    value = value.values if isinstance(value, Buffer) else value
    if not (value is None or isinstance(value, np.ndarray | np.generic | int | float | complex | enum.Enum)):
        if is_extension(value):
            raise Unsupported(f"argument {name}, whose type is defined with numba.extending")
        raise WrongArgument(f"argument {name} is a {type(value).__name__}; pass NumPy arrays and numbers")
    try:
        return numba.typeof(value)
    except (ValueError, NotImplementedError, errors.NumbaError):
        what = f"argument {name}, of {getattr(value, 'dtype', type(value).__name__)}"
        if getattr(value, "dtype", None) == np.float16:
            raise Unsupported(what) from None
        raise WrongArgument(f"a kernel cannot take {what}") from None


def tuple_type(members: Sequence[Any], named: type | None) -> Any:
    """Return the numba type of a tuple. `named` is its class if it is a named tuple."""
    return types.BaseTuple.from_types(members, named)


def bind(named: dict[str, Any], argument_types: Sequence[Any]) -> tuple[dict[str, Any], list[Numbers]]:
    """Return the arrays by name, and a flat list of numbers: each scalar, and each array's shape and strides."""
    arrays = {}
    numbers: list[Numbers] = []
    for name, value, type_ in _flatten(named.items(), argument_types):
        if isinstance(type_, types.Array | types.Record):
            arrays[name] = np.ndarray((), value.dtype, value.data) if isinstance(value, np.void) else value
            array = value.values if isinstance(value, Buffer) else value
            numbers.extend(map(np.int64, (*array.shape, *array.strides)))
        elif value is not None:
            number = value.value if isinstance(value, enum.Enum) else value
            numbers.append(np.array(number).astype(dtype_of(type_))[()])
    return arrays, numbers


def _flatten(named: Iterable[tuple[str, Any]], types_: Iterable[Any]) -> Iterator[tuple[str, Any, Any]]:
    for (name, value), type_ in zip(named, types_, strict=True):
        if isinstance(type_, types.BaseTuple):
            yield from _flatten(parts(name, value), type_)
        else:
            yield name, value, type_


def parts(name: str, value: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each member of a tuple."""
    fields = getattr(value, "_fields", None)
    return ((f"{name}.{fields[i]}" if fields else f"{name}[{i}]", part) for i, part in enumerate(value))
