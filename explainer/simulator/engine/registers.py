"""The registers of a batch.

A register remembers the lanes that last used it, and their values packed together. While the same lanes go on
together, reading and writing it costs nothing, and a value that they all share stays one number. Only when other
lanes come is it spread out over an array of the whole batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explainer.simulator.engine.events import Lanes, Numbers


class Registers:
    """`held[r]` is (lanes, values). A compiled block uses it directly where its own lanes are that very object."""

    def __init__(self, zeros: Sequence[Numbers], everyone: Lanes) -> None:
        self.held: list[tuple[Any, Numbers]] = [(None, zero) for zero in zeros]
        self._everyone = everyone
        self._spread: list[Any] = [None] * len(zeros)
        self._already_spread: list[Any] = [None] * len(zeros)

    def read(self, register: int, lanes: Lanes) -> Numbers:
        """Return a register's values for any lanes."""
        values = self.held[register][1]
        if self._spread[register] is None and not values.ndim:
            return values
        spread = self._settle(register)
        values = spread[lanes] if len(lanes) > 1 else spread[lanes[0]]
        self.held[register] = self._already_spread[register] = lanes, values
        return values

    def write(self, register: int, lanes: Lanes, values: Numbers) -> None:
        """Set a register for some lanes, and keep what it holds for the others."""
        if lanes is self._everyone:
            self._spread[register] = None
        elif self.held[register][0] is not None:
            self._settle(register)
        self.held[register] = lanes, values

    def _settle(self, register: int) -> Any:
        held = lanes, values = self.held[register]
        if held is not self._already_spread[register]:
            if lanes is self._everyone and values.ndim:
                self._spread[register] = values.copy()
            else:
                if self._spread[register] is None:
                    self._spread[register] = np.zeros(len(self._everyone), values.dtype)
                self._spread[register][lanes] = values
            self._already_spread[register] = held
        return self._spread[register]
