"""Distinguishes a long loop from an infinite one, so that the first can finish and the second is stopped quickly.

A loop is checked each time that its iteration count doubles. It is *converging* if the two sides of one of its exit
conditions approach each other fast enough to meet, as in every `for` loop and in `while count < limit`. Such a loop
may continue. Any other loop is stopped when it reaches the step limit, or as soon as its state repeats.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from explainer.simulator.frontend.ir import WARP_SIZE, BasicBlock, Loop

FIRST_CHECK = 16
# A loop may always run this many iterations, however expensive they are. That is enough to halve any integer to zero.
MIN_ITERATIONS = 64
# After this many iterations a loop lets other threads run first, in case it is waiting for them.
LONG_LOOP = 512
# Even a converging loop may cost only this many times the step limit. By default that is about half an hour.
MAX_LIMIT_FACTOR = 1000
# A loop is still converging if its predicted end has moved later by at most this factor since the previous check.
MAX_DELAY_FACTOR = 1.25


class Limit(NamedTuple):
    """The step limit. If it is strict, no loop may run more iterations than `steps`, even a converging one."""

    steps: int
    is_strict: bool

    def next_check(self, iteration: int) -> int:
        """Return `iteration`, or the first iteration past a strict limit if that comes sooner."""
        return min(iteration, self.steps + 1) if self.is_strict else iteration


class WorkDone(NamedTuple):
    """What a thread group has done so far: iterations of all loops, the cost of its steps, and changes to memory."""

    iterations: int
    cost: int
    changes: int


class Checkpoint(NamedTuple):
    """What was measured at one check of a loop."""

    iterations: int
    work: WorkDone
    threads: int
    batch_changes: int  # The changes to memory by any thread of the batch.
    state: bytes  # The values that one iteration passes to the next.
    distances: Mapping[BasicBlock, float]  # For each exit, how far apart the two sides of its condition are.


@dataclass
class LoopProgress:
    """Follows one execution of one loop, and keeps its last three checkpoints."""

    work_at_entry: WorkDone
    next_check: int
    iterations: int = 0
    is_converging: bool = False
    checkpoints: tuple[Checkpoint, ...] = ()

    def check(self, loop: Loop, now: Checkpoint, limit: Limit, block_size: int) -> str | None:
        """Return the reason to stop the loop, "repeats" or "limit", or None if it may continue."""
        self.checkpoints = (*self.checkpoints[-2:], now)
        self.next_check = limit.next_check(2 * self.iterations)
        if limit.is_strict and self.iterations > limit.steps:
            return "limit"
        if len(self.checkpoints) < 3:
            return None
        before = self.checkpoints[1]
        cost = now.work.cost - self.work_at_entry.cost
        affordable_iterations = MAX_LIMIT_FACTOR * limit.steps * self.iterations / cost
        self.is_converging = any(self._approaches(exit_, affordable_iterations) for exit_ in loop.exits)
        has_memory_changed = now.batch_changes != before.batch_changes
        waits_for_others = loop.may_spin and has_memory_changed and now.work.changes == before.work.changes
        if self.is_converging or now.threads < before.threads or waits_for_others:
            return None
        is_unchanged = now.state == before.state and not has_memory_changed
        if is_unchanged and not loop.may_spin and self.iterations > 2 * LONG_LOOP:
            return "repeats"
        # An iteration, of this loop or an inner one, is a step for each thread: for a warp at least, in a long loop.
        iterations = now.work.iterations - self.work_at_entry.iterations
        threads = max(block_size, WARP_SIZE) if iterations > LONG_LOOP else block_size
        if self.iterations < MIN_ITERATIONS or iterations * threads <= limit.steps:
            return None
        is_running_away = not loop.reads_memory and all(map(self._moves_steadily_away, loop.exits))
        return "limit" if is_running_away or cost > limit.steps else None

    def _speeds(self, exit_: BasicBlock) -> list[float]:
        """Return how much closer each iteration came to an exit, in the last two intervals between checks."""
        return [
            (earlier.distances[exit_] - later.distances[exit_]) / (later.iterations - earlier.iterations)
            for earlier, later in (self.checkpoints[:2], self.checkpoints[1:])
        ]

    def _approaches(self, exit_: BasicBlock, affordable_iterations: float) -> bool:
        previous_prediction, prediction = (
            checkpoint.iterations + checkpoint.distances[exit_] / speed if speed > 0 else math.inf
            for checkpoint, speed in zip(self.checkpoints[1:], self._speeds(exit_), strict=True)
        )
        return prediction <= min(MAX_DELAY_FACTOR * previous_prediction, affordable_iterations)

    def _moves_steadily_away(self, exit_: BasicBlock) -> bool:
        earlier, later = self._speeds(exit_)
        return later < 0 and math.isclose(earlier, later, rel_tol=0.01)


def distance_to_exit(test: tuple[Any, ...] | None) -> float:
    """Given an exit's (condition, left, right), return the largest difference between the sides, or NaN if unknown."""
    return float(np.max(abs(np.subtract(*test[1:], dtype=complex)))) if test else math.nan
