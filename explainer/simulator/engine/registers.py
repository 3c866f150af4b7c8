"""The registers of a batch.

A register remembers the threads that last used it, and their values packed together. While the same threads go on
together, reading and writing it costs nothing, and a value that they all share stays one number. Only when other
threads come is it spread out over an array of the whole batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explainer.simulator.engine.events import Indices
from explainer.simulator.frontend.ir import Numbers


class Registers:
    """`held[r]` is (threads, values). A compiled block uses it directly where its own threads are that very object."""

    def __init__(self, zeros: Sequence[Numbers], everyone: Indices) -> None:
        self.held: list[tuple[Any, Numbers]] = [(None, zero) for zero in zeros]
        self._everyone = everyone
        self._spread: list[Any] = [None] * len(zeros)
        self._already_spread: list[Any] = [None] * len(zeros)

    def read(self, register: int, active: Indices) -> Numbers:
        """Return a register's values for any threads."""
        values = self.held[register][1]
        if self._spread[register] is None and not values.ndim:
            return values
        spread = self._settle(register)
        values = spread[active] if len(active) > 1 else spread[active[0]]
        self.held[register] = self._already_spread[register] = active, values
        return values

    def write(self, register: int, active: Indices, values: Numbers) -> None:
        """Set a register for some threads, and keep what it holds for the others."""
        if active is self._everyone:
            self._spread[register] = None
        elif self.held[register][0] is not None:
            self._settle(register)
        self.held[register] = active, values

    def _settle(self, register: int) -> Any:
        held = active, values = self.held[register]
        if held is not self._already_spread[register]:
            if active is self._everyone and values.ndim:
                self._spread[register] = values.copy()
            else:
                if self._spread[register] is None:
                    self._spread[register] = np.zeros(len(self._everyone), values.dtype)
                self._spread[register][active] = values
            self._already_spread[register] = held
        return self._spread[register]
