"""Atomic operations by many threads at once: one after another, in the order given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled
from explainer.simulator.engine.events import Indices
from explainer.simulator.frontend.ir import ATOMICS

ADD, SUB, MAX, MIN, NANMAX, NANMIN, AND, OR, XOR, EXCH, INC, DEC, CAS = range(len(ATOMICS))


def update(
    operation: int,
    cells: NDArray[Any],
    addresses: Indices,
    order: Indices,
    values: NDArray[Any],
    expected: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Apply an operation to `cells`, and return what each thread found there and what it left."""
    old, new = np.empty_like(values), np.empty_like(values)
    if operation < AND:
        _arithmetic(operation, cells, addresses, order, values, old, new)
    else:
        _bitwise(operation, cells, addresses, order, values, expected, old, new)
    return old, new


@compiled
def _arithmetic(
    operation: int, cells: Any, addresses: Indices, order: Indices, values: Any, old: Any, new: Any
) -> None:
    for thread in order:
        found = old[thread] = new[thread] = cells[addresses[thread]]
        value = values[thread]
        if operation == ADD:
            new[thread] = found + value
        elif operation == SUB:
            new[thread] = found - value
        elif (found < value if operation in (MAX, NANMAX) else found > value) or (
            operation >= NANMAX and found != found
        ):
            new[thread] = value
        cells[addresses[thread]] = new[thread]


@compiled
def _bitwise(
    operation: int,
    cells: Any,
    addresses: Indices,
    order: Indices,
    values: Any,
    expected: Any,
    old: Any,
    new: Any,
) -> None:
    for thread in order:
        found = old[thread] = new[thread] = cells[addresses[thread]]
        value = values[thread]
        if operation == AND:
            new[thread] = found & value
        elif operation == OR:
            new[thread] = found | value
        elif operation == XOR:
            new[thread] = found ^ value
        elif operation == INC:
            new[thread] = np.uint64(0) if found >= value else np.uint64(found) + np.uint64(1)
        elif operation == DEC:
            new[thread] = np.uint64(value) if found == 0 or found > value else np.uint64(found) - np.uint64(1)
        elif operation == EXCH or found == expected[thread]:
            new[thread] = value
        cells[addresses[thread]] = new[thread]
