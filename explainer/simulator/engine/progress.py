"""Tell a long loop from an endless one.

A loop is reviewed each time that its turns double. It is *on course* if the two sides of a test that ends it are
closing in on each other, fast enough to meet, as in every `for` and in `while count < limit`. Then it may go on.
Otherwise it is stopped once it has used up the limit, or at once if it has come round to where it was.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from explainer.simulator.frontend.ir import WARP_SIZE, Loop

FIRST_REVIEW = 16
# Enough to halve any number to nothing, however dear each turn is.
FEWEST_TURNS = 64
# After this many turns, a loop lets other threads go first, in case it waits for them.
LONG_LOOP = 512
# A loop that is on course may still take no more than this many times the limit: by default about half an hour.
LONGEST_COURSE = 1000
# How much later than at the last review a loop may now seem to end, and still be on course.
SLIPPAGE = 1.25


class Limit(NamedTuple):
    """`step_limit`. Under one that `is_strict`, no loop makes more turns than that, even on course."""

    turns: int
    is_strict: bool


class Effort(NamedTuple):
    """What some threads have done: turns of any loop, the steps' cost, and changes to memory."""

    turns: int = 0
    cost: int = 0
    changes: int = 0


class Sight(NamedTuple):
    """A loop at one review. `gaps` has the distance between the sides of each exit's test."""

    turns: int
    effort: Effort
    threads: int
    all_changes: int
    state: bytes
    gaps: Mapping[Any, float]


@dataclass
class Watch:
    """One run of one loop, by threads that had made `effort` when they came to it."""

    effort: Effort
    next_review: int
    turns: int = 0
    is_on_course: bool = False
    sights: tuple[Sight, ...] = ()

    def review(self, loop: Loop, now: Sight, limit: Limit, block_size: int) -> str | None:
        """Return why the loop must stop, which is that it "repeats" or is over its "limit", or else None."""
        self.sights, self.next_review = (*self.sights[-2:], now), next_review(2 * self.turns, limit)
        if limit.is_strict and self.turns > limit.turns:
            return "limit"
        if len(self.sights) < 3:
            return None
        before = self.sights[1]
        turns, cost = now.effort.turns - self.effort.turns, now.effort.cost - self.effort.cost
        ends = [_ends(self.sights, each) for each in loop.exits]
        latest = LONGEST_COURSE * limit.turns * self.turns / cost
        is_waiting = now.all_changes != before.all_changes and now.effort.changes == before.effort.changes
        self.is_on_course = any(end <= min(SLIPPAGE * earlier, latest) for earlier, end in ends)
        if self.is_on_course or now.threads < before.threads or (loop.may_spin and is_waiting):
            return None
        is_unchanged = (now.state, now.all_changes) == (before.state, before.all_changes)
        if is_unchanged and not loop.may_spin and self.turns > 2 * LONG_LOOP:
            return "repeats"
        # A turn counts for each thread of a block, and in a long loop for a warp at least.
        is_long = (
            self.turns >= FEWEST_TURNS
            and turns * max(block_size, WARP_SIZE * (turns > LONG_LOOP)) > limit.turns
        )
        runs_away = not loop.reads_memory and all(_recedes(self.sights, each) for each in loop.exits)
        return "limit" if is_long and (runs_away or cost > limit.turns) else None


def next_review(turns: int, limit: Limit) -> int:
    """Return the turn of a review that is due at `turns`, unless a strict limit comes first."""
    return min(turns, limit.turns + 1) if limit.is_strict else turns


def gap(operands: tuple[Any, ...] | None) -> float:
    """Return how far the furthest thread is from an exit, given the operands of its test."""
    return float(np.max(abs(np.subtract(*operands[1:], dtype=complex)))) if operands else math.nan


def _speeds(sights: tuple[Sight, ...], exit_: Any) -> list[float]:
    return [(a.gaps[exit_] - b.gaps[exit_]) / (b.turns - a.turns) for a, b in (sights[:2], sights[1:])]


def _ends(sights: tuple[Sight, ...], exit_: Any) -> list[float]:
    """Return the turn at which the gap would close, as it seemed at each of the last two reviews."""
    pairs = zip(sights[1:], _speeds(sights, exit_), strict=True)
    return [sight.turns + sight.gaps[exit_] / speed if speed > 0 else math.inf for sight, speed in pairs]


def _recedes(sights: tuple[Sight, ...], exit_: Any) -> bool:
    earlier, later = _speeds(sights, exit_)
    return later < 0 and math.isclose(earlier, later, rel_tol=0.01)
