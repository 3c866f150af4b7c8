"""Applies the atomic operations of many threads. Each depends on the one before, so this is a compiled loop."""

from typing import Any

import numpy as np

from explainer.base.compiling import compiled
from explainer.simulator.engine.events import Indices
from explainer.simulator.frontend.ir import ATOMICS

ADD, SUB, MAX, MIN, NANMAX, NANMIN, AND, OR, XOR, EXCH, INC, DEC, CAS = range(len(ATOMICS))


@compiled
def apply(operation: int, memory: Any, addresses: Indices, order: Indices, values: Any, expected: Any) -> Any:
    """Update `memory` for each thread in `order`. Return the values that the threads found, and those they left."""
    old, new = np.empty_like(values), np.empty_like(values)
    for thread in order:
        found = old[thread] = new[thread] = memory[addresses[thread]]
        value = values[thread]
        # Only integers reach the bitwise operations. The casts let those branches compile for floats too.
        if operation == ADD:
            new[thread] = found + value
        elif operation == SUB:
            new[thread] = found - value
        elif operation in (MAX, MIN, NANMAX, NANMIN):
            is_better = found < value if operation in (MAX, NANMAX) else found > value
            if is_better or (operation in (NANMAX, NANMIN) and np.isnan(found)):
                new[thread] = value
        elif operation == AND:
            new[thread] = np.uint64(found) & np.uint64(value)
        elif operation == OR:
            new[thread] = np.uint64(found) | np.uint64(value)
        elif operation == XOR:
            new[thread] = np.uint64(found) ^ np.uint64(value)
        elif operation == INC:
            new[thread] = np.uint64(0) if found >= value else np.uint64(found) + np.uint64(1)
        elif operation == DEC:
            new[thread] = np.uint64(value) if found == 0 or found > value else np.uint64(found) - np.uint64(1)
        elif operation == EXCH or (operation == CAS and found == expected[thread]):
            new[thread] = value
        memory[addresses[thread]] = new[thread]
    return old, new
