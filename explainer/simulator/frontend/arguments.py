"""What a launch is given: its types, for translating, and its arrays and numbers, for running."""

import enum
import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from explainer.base.report import InputError
from explainer.simulator.buffers import Buffer
from explainer.simulator.frontend.internals import (
    errors,
)
from explainer.simulator.frontend.ir import Numbers
from explainer.simulator.frontend.refusals import Unsupported
from explainer.simulator.frontend.values import dtype_of


class WrongArgument(InputError):
    """A card would refuse it too."""


def by_name(function: Any, given: Sequence[Any]) -> dict[str, Any]:
    """Return the arguments under the names of the function's parameters."""
    source = function.__code__
    if (
        len(given) == source.co_argcount
        and not source.co_flags & inspect.CO_VARARGS
        and not source.co_kwonlyargcount
    ):
        return dict(zip(source.co_varnames, given, strict=False))
    try:
        bound = inspect.signature(function).bind(*given)
    except TypeError as error:
        raise InputError(f"{function.__name__} cannot take these {len(given)} arguments: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def type_of(name: str, value: Any) -> Any:
    """Return the type that numba gives an argument that is no tuple."""
    value = value.values if isinstance(value, Buffer) else value
    if not (value is None or isinstance(value, np.ndarray | np.generic | int | float | complex | enum.Enum)):
        raise WrongArgument(f"argument {name} is a {type(value).__name__}; pass NumPy arrays and numbers")
    try:
        return numba.typeof(value)
    except (ValueError, NotImplementedError, errors.NumbaError):
        what = f"argument {name}, of {getattr(value, 'dtype', type(value).__name__)}"
        if getattr(value, "dtype", None) == np.float16:
            raise Unsupported(what) from None
        raise WrongArgument(f"a kernel cannot take {what}") from None


def tuple_type(members: Sequence[Any], named: type | None) -> Any:
    """Return the type of a tuple, or of a named one."""
    return types.BaseTuple.from_types(members, named)


def bind(
    named: dict[str, Any], types_: Sequence[Any]
) -> tuple[dict[str, NDArray[Any] | Buffer], list[Numbers]]:
    """Return the arrays by name, and the numbers: each array's shape and strides, and the scalars as their types."""
    arrays: dict[str, NDArray[Any] | Buffer] = {}
    scalars: list[Numbers] = []
    for name, value, type_ in _flattened(named.items(), types_):
        if isinstance(type_, types.Array | types.Record):
            arrays[name] = np.ndarray((), value.dtype, value.data) if isinstance(value, np.void) else value
            values = value.values if isinstance(value, Buffer) else value
            scalars.extend(map(np.int64, (*values.shape, *values.strides)))
        elif value is not None:
            scalars.append(
                np.array(value.value if isinstance(value, enum.Enum) else value).astype(dtype_of(type_))[()]
            )
    return arrays, scalars


def _flattened(named: Iterable[tuple[str, Any]], types_: Iterable[Any]) -> Iterator[tuple[str, Any, Any]]:
    for (name, value), type_ in zip(named, types_, strict=True):
        if isinstance(type_, types.BaseTuple):
            yield from _flattened(parts(name, value), type_)
        else:
            yield name, value, type_


def parts(name: str, value: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each member of a tuple."""
    fields = getattr(value, "_fields", None)
    return ((f"{name}.{fields[i]}" if fields else f"{name}[{i}]", part) for i, part in enumerate(value))
