"""For each cell of memory, the fewest earlier accesses that can prove any race with a later one.

A cell has a linked list of *witnesses* for reads, one for writes and one for atomics. A new access drops those of
its own kind that are ordered before it, since whatever races with them races with it too. And it is left out if two
witnesses are as far apart as it is from them: no later thread can be in two blocks, or be two threads. Fences can
order even those, so with fences a list may grow to `crowd` witnesses before any are left out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.memory import allocate
from explainer.base.threads import compiled, inlined
from explainer.simulator.engine.events import Indices

READ, WRITE, ATOMIC = range(3)
# The columns of a witness. Row 0 is no witness: its NEXT starts the list of free rows, and its TIME counts used rows.
THREAD, TIME, PLACE, NEXT, VALUE_LOW, VALUE_HIGH = range(6)
# The columns of a clash, which are followed by those of its witness.
POSITION, ADDRESS, IS_SAME_VALUE, WITNESS = range(4)
CLASH_COLUMNS = WITNESS + 6


class Shadow:
    """The witnesses of one allocation. Pages of zeros cost nothing until they are touched."""

    def __init__(self, cells: int) -> None:
        self.heads = np.zeros((cells, 4), np.int32)
        """Each kind's first witness, and last whether any was left out."""
        self.witnesses = np.zeros((64, 6), np.int32)
        self._promised = 0

    def make_room(self, count: int) -> None:
        """Make sure that so many more witnesses fit."""
        self._promised += count
        if self._promised >= len(self.witnesses):
            used = int(self.witnesses[0, TIME])
            self._promised = used + count
            if 3 * self._promised >= 2 * len(self.witnesses):
                grown = allocate(
                    (2 * self._promised + 1, 6), np.int32, "checking races", "Simulate smaller arrays."
                )
                grown[: used + 1] = self.witnesses[: used + 1]
                self.witnesses = grown


@inlined
def _distance(one: int, other: int, shift: int, near: int) -> int:
    """Return 2 for threads of two blocks, 1 for two that only a barrier orders, and else 0."""
    return 2 if (one ^ other) >> shift else 1 if (one ^ other) >> near else 0


@inlined
def _is_ordered(
    other: int, time: int, thread: int, lane: int, clocks: Any, shift: int, grid_time: int
) -> bool:
    """`clocks[thread]` has the time of the thread's last barrier, and then of its last syncwarp with each thread."""
    if other == thread or time < grid_time:
        return True
    if (other ^ thread) >> shift:
        return False
    if time < clocks[lane, 0]:
        return True
    return clocks.shape[1] > 1 and not (other ^ thread) >> 5 and time < clocks[lane, 1 + (other & 31)]


@compiled
def record(
    heads: NDArray[np.int32], witnesses: NDArray[np.int32], clashes: Indices, clocks: NDArray[np.int32], excused: Indices,
    active: Indices, addresses: Indices, bits: NDArray[np.uint64], numbers: Indices,
    kind: int, place: int, cell_shift: int, cells: int, shift: int, now: int, grid_time: int, crowd: int,
) -> tuple[int, bool]:  # fmt: skip
    """Check and record accesses. Return the number of clashes, and whether a race may have been lost in a crowd.

    `excused` has, sorted, `position << 32 | witness` for each pair that a fence orders.
    """
    near = 5 if clocks.shape[1] > 1 else 0
    count, is_unsure = 0, False
    for position in range(len(active)):
        lane = np.uint64(active[position])
        thread, value = numbers[lane], bits[position if len(bits) > 1 else 0]
        low, high = np.int32(value), np.int32(value >> np.uint64(32))
        agreed = False
        for cell in range(
            np.uint64(addresses[position] >> cell_shift),
            np.uint64((addresses[position] >> cell_shift) + cells),
        ):
            first, spread, length, has_other_value = -1, 0, 0, False
            for listed in range(3):
                previous, row, is_new_clash = np.uint32(0), np.uint32(heads[cell, listed]), True
                while row:
                    other, time, following = (
                        witnesses[row, THREAD],
                        witnesses[row, TIME],
                        np.uint32(witnesses[row, NEXT]),
                    )
                    is_ordered, is_excused = (
                        _is_ordered(other, time, thread, lane, clocks, shift, grid_time),
                        False,
                    )
                    if not is_ordered and len(excused) and time < now:
                        key = position << 32 | np.int64(row)
                        is_ordered = is_excused = (
                            excused[min(int(np.searchsorted(excused, key)), len(excused) - 1)] == key
                        )
                        is_unsure |= is_excused and heads[cell, 3] != 0
                    is_same = witnesses[row, VALUE_LOW] == low and witnesses[row, VALUE_HIGH] == high
                    if not is_ordered and (listed != kind or kind == WRITE):
                        is_benign = listed == kind and is_same
                        if (not agreed if is_benign else is_new_clash) and count < len(clashes):
                            clashes[count, POSITION], clashes[count, ADDRESS] = (
                                position,
                                cell << np.uint64(cell_shift),
                            )
                            clashes[count, IS_SAME_VALUE] = is_benign
                            for column in range(6):
                                clashes[count, WITNESS + column] = witnesses[row, column]
                            count += 1
                        agreed, is_new_clash = agreed or is_benign, is_new_clash and is_benign
                    is_dropped = is_ordered and (listed == kind or (is_excused and kind == WRITE))
                    if (
                        is_dropped
                        and listed == WRITE
                        and not is_same
                        and not has_other_value
                        and not is_excused
                    ):
                        is_dropped, has_other_value = False, True  # Proof that not all writes here agree.
                    if is_dropped:
                        if previous:
                            witnesses[previous, NEXT] = following
                        else:
                            heads[cell, listed] = following
                        witnesses[row, NEXT], witnesses[0, NEXT] = witnesses[0, NEXT], row
                    else:
                        previous = row
                        if listed == kind and not is_ordered:
                            first = other if first < 0 else first
                            spread, length = max(spread, _distance(first, other, shift, near)), length + 1
                    row = following
            if spread and spread >= _distance(first, thread, shift, near) and length >= crowd:
                heads[cell, 3] = 1
                continue
            row = np.uint32(witnesses[0, NEXT])
            if row:
                witnesses[0, NEXT] = witnesses[row, NEXT]
            else:
                witnesses[0, TIME] += 1
                row = np.uint32(witnesses[0, TIME])
            witnesses[row, THREAD], witnesses[row, TIME], witnesses[row, PLACE] = thread, now, place
            witnesses[row, VALUE_LOW], witnesses[row, VALUE_HIGH] = low, high
            witnesses[row, NEXT], heads[cell, kind] = heads[cell, kind], row
    return count, is_unsure
