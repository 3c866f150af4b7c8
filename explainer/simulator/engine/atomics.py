"""Atomic operations by many lanes at once: one after another, in the order given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.threads import compiled
from explainer.simulator.engine.events import Lanes

NAMES = ("add", "sub", "max", "min", "nanmax", "nanmin", "and_", "or_", "xor", "exch", "inc", "dec", "cas")
ADD, SUB, MAX, MIN, NANMAX, NANMIN, AND, OR, XOR, EXCH, INC, DEC, CAS = range(len(NAMES))


def update(
    operation: int,
    cells: NDArray[Any],
    addresses: Lanes,
    order: Lanes,
    values: NDArray[Any],
    expected: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Apply an operation to `cells`, and return what each lane found there and what it left."""
    old, new = np.empty_like(values), np.empty_like(values)
    if operation < AND:
        _arithmetic(operation, cells, addresses, order, values, old, new)
    else:
        _bitwise(operation, cells, addresses, order, values, expected, old, new)
    return old, new


@compiled
def _arithmetic(
    operation: int, cells: Any, addresses: Lanes, order: Lanes, values: Any, old: Any, new: Any
) -> None:
    for lane in order:
        found = old[lane] = new[lane] = cells[addresses[lane]]
        value = values[lane]
        if operation == ADD:
            new[lane] = found + value
        elif operation == SUB:
            new[lane] = found - value
        elif (found < value if operation in (MAX, NANMAX) else found > value) or (
            operation >= NANMAX and found != found
        ):
            new[lane] = value
        cells[addresses[lane]] = new[lane]


@compiled
def _bitwise(
    operation: int, cells: Any, addresses: Lanes, order: Lanes, values: Any, expected: Any, old: Any, new: Any
) -> None:
    for lane in order:
        found = old[lane] = new[lane] = cells[addresses[lane]]
        value = values[lane]
        if operation == AND:
            new[lane] = found & value
        elif operation == OR:
            new[lane] = found | value
        elif operation == XOR:
            new[lane] = found ^ value
        elif operation == INC:
            new[lane] = np.uint64(0) if found >= value else np.uint64(found) + np.uint64(1)
        elif operation == DEC:
            new[lane] = np.uint64(value) if found == 0 or found > value else np.uint64(found) - np.uint64(1)
        elif operation == EXCH or found == expected[lane]:
            new[lane] = value
        cells[addresses[lane]] = new[lane]
