"""For each cell of memory, the fewest earlier accesses that can prove any race with a later one.

A cell has a linked list of *witnesses* for reads, one for writes and one for atomics. A new access drops those of
its own kind that are ordered before it, since whatever races with them races with it too. And it is left out if two
witnesses are as far apart as it is from them: no later thread is in two blocks or two warps, or is two threads.
Fences can order even those, so with fences a list may grow to a *crowd* of witnesses before any are left out.

Without fences, a read that races with nothing, and leaves two such witnesses, makes its cell *quiet*. Until time moves
on or the cell is next looked at, reads from the newest one's warp or block would be left out, and are passed over.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled, inlined
from explainer.base.memory import allocate
from explainer.simulator.engine.events import Indices

Table = NDArray[np.int32]

READ, WRITE, ATOMIC, WAS_CROWDED = range(4)
# Without fences that column has the time at which the cell became quiet, and in its low bits for what distance.
QUIET = WAS_CROWDED
# The columns of a witness. Row 0 is no witness: its NEXT starts the list of free rows, and its TIME counts used rows.
THREAD, TIME, PLACE, NEXT, VALUE_LOW, VALUE_HIGH = range(6)
# The columns of a clash, which are followed by those of its witness.
POSITION, ADDRESS, IS_SAME_VALUE, WITNESS = range(4)
CLASH_COLUMNS = WITNESS + 6
# The *facts* of an instruction on an array. A cell has 2 ** CELL_SHIFT bytes, and an access covers CELLS of them.
KIND, OWN_PLACE, CELL_SHIFT, CELLS, BLOCK_SHIFT, CROWD, NOW, GRID_TIME = range(8)
# The columns of a thread's clock: its number, its last barrier, and its last syncwarp with each lane.
NUMBER, BARRIER, SYNCWARPS = range(3)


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
                rows = 2 * self._promised + 1
                grown = allocate((rows, 6), np.int32, "checking races", "Simulate smaller arrays.")
                grown[: used + 1] = self.witnesses[: used + 1]
                self.witnesses = grown


@inlined
def _distance(one: int, other: int, shift: int, near: int) -> int:
    """Return 3 for threads of two blocks, 2 for two warps, 1 for two that only a barrier orders, and else 0."""
    apart = one ^ other
    return 3 if apart >> shift else 2 if apart >> 5 else 1 if apart >> near else 0


@inlined
def _is_ordered(other: int, time: int, clocks: Table, thread: Any, shift: int, grid_time: int) -> bool:
    """Return whether barriers put a witness before what a thread of the batch does now."""
    apart = other ^ clocks[thread, NUMBER]
    if not apart or time < grid_time:
        return True
    if apart >> shift:
        return False
    if time < clocks[thread, BARRIER]:
        return True
    return clocks.shape[1] > SYNCWARPS and not apart >> 5 and time < clocks[thread, SYNCWARPS + (other & 31)]


@inlined
def _is_listed(key: int, keys: Indices) -> bool:
    low, high = 0, len(keys)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if keys[middle] > key else (middle, high)
    return bool(keys[low] == key)


@inlined
def _drop(heads: Table, witnesses: Table, cell: Any, listed: int, previous: Any, row: Any) -> None:
    if previous:
        witnesses[previous, NEXT] = witnesses[row, NEXT]
    else:
        heads[cell, listed] = witnesses[row, NEXT]
    witnesses[row, NEXT], witnesses[0, NEXT] = witnesses[0, NEXT], row


@inlined
def _push(heads: Table, witnesses: Table, cell: Any, listed: int) -> Any:
    """Return a new row at the head of a list."""
    row = np.uint32(witnesses[0, NEXT])
    if row:
        witnesses[0, NEXT] = witnesses[row, NEXT]
    else:
        witnesses[0, TIME] += 1
        row = np.uint32(witnesses[0, TIME])
    witnesses[row, NEXT], heads[cell, listed] = heads[cell, listed], row
    return row


@inlined
def _note(
    clashes: Indices, count: int, position: int, address: Any, is_same: bool, witnesses: Table, row: Any
) -> int:
    if count == len(clashes):
        return count
    clashes[count, POSITION], clashes[count, ADDRESS], clashes[count, IS_SAME_VALUE] = (
        position,
        address,
        is_same,
    )
    for column in range(6):
        clashes[count, WITNESS + column] = witnesses[row, column]
    return count + 1


@compiled
def suspects(
    heads: Table,
    witnesses: Table,
    clocks: Table,
    facts: Indices,
    active: Indices,
    addresses: Indices,
    chosen: Indices,
) -> list[tuple[int, int, int]]:
    """Return the position, the list and the row of each conflict of the chosen accesses that no barrier orders."""
    found = []
    for position in chosen:
        first = addresses[position] >> facts[CELL_SHIFT]
        for cell in range(first, first + facts[CELLS]):
            for listed in range(3):
                row = heads[cell, listed] if listed != facts[KIND] or listed == WRITE else 0
                while row:
                    other, time = witnesses[row, THREAD], witnesses[row, TIME]
                    if not _is_ordered(
                        other, time, clocks, active[position], facts[BLOCK_SHIFT], facts[GRID_TIME]
                    ):
                        found.append((position, listed, row))
                    row = witnesses[row, NEXT]
    return found


@compiled
def record(
    heads: Table, witnesses: Table, clocks: Table, facts: Indices, active: Indices, addresses: Indices,
    bits: NDArray[np.uint64], excused: Indices, clashes: Indices,
) -> tuple[int, bool]:  # fmt: skip
    """Check and record accesses. Return the number of clashes, and whether a race may have been lost in a crowd.

    `excused` has, sorted, `position << 32 | witness` for each pair that a fence orders.
    """
    kind, place, cell_shift, cells, shift, crowd, now, grid_time = facts
    near, count, is_unsure = 5 if clocks.shape[1] > SYNCWARPS else 0, 0, False
    may_be_quiet = kind == READ and not crowd and not near
    for position in range(len(active)):
        thread, start = np.uint64(active[position]), np.uint64(addresses[position] >> cell_shift)
        number = clocks[thread, NUMBER]
        if may_be_quiet and cells == 1 and heads[start, QUIET] >> 2 == now:
            apart = witnesses[np.uint32(heads[start, READ]), THREAD] ^ number
            if not apart >> (5 if heads[start, QUIET] & 3 == 1 else shift):
                continue
        value, agreed = bits[position if len(bits) > 1 else 0], False
        low, high = np.int32(value), np.int32(value >> np.uint64(32))
        for cell in range(start, start + np.uint64(cells)):
            first, spread, length, has_other_value, is_settled = -1, 0, 0, False, may_be_quiet
            if not crowd:
                heads[cell, QUIET] = 0
            for listed in range(3):
                previous, row, widest, noted = np.uint32(0), np.uint32(heads[cell, listed]), 0, 0
                while row:
                    other, time = witnesses[row, THREAD], witnesses[row, TIME]
                    following, is_excused = np.uint32(witnesses[row, NEXT]), False
                    is_ordered = _is_ordered(other, time, clocks, thread, shift, grid_time)
                    if (
                        listed != READ
                    ):  # Is it ordered before every thread of the block, and not only this one?
                        is_settled &= is_ordered and time < max(grid_time, clocks[thread, BARRIER])
                    if not is_ordered and len(excused) and time < now:
                        is_ordered = is_excused = _is_listed(position << 32 | np.int64(row), excused)
                        is_unsure |= is_excused and heads[cell, WAS_CROWDED] != 0
                    is_same = witnesses[row, VALUE_LOW] == low and witnesses[row, VALUE_HIGH] == high
                    if not is_ordered and (listed != kind or kind == WRITE):
                        address, width = cell << np.uint64(cell_shift), _distance(other, number, shift, 0)
                        if listed == kind and is_same:
                            if not agreed:
                                count = _note(clashes, count, position, address, True, witnesses, row)
                            agreed = True
                        elif width > widest:  # One clash for each list: that with the furthest thread.
                            noted, widest = noted if widest else count, width
                            count = max(
                                count, _note(clashes, noted, position, address, False, witnesses, row)
                            )
                    is_dropped = is_ordered and (listed == kind or (is_excused and kind == WRITE))
                    if is_dropped and listed == WRITE and not (is_same or has_other_value or is_excused):
                        is_dropped, has_other_value = False, True  # Proof that not all writes here agree.
                    if is_dropped:
                        _drop(heads, witnesses, cell, listed, previous, row)
                    else:
                        previous = row
                        if listed == kind and not is_ordered:
                            first = other if first < 0 else first
                            spread, length = max(spread, _distance(first, other, shift, near)), length + 1
                    row = following
            distance = _distance(first, number, shift, near) if first >= 0 else 0
            if spread and spread >= distance and length >= crowd:
                heads[cell, WAS_CROWDED] = crowd > 0
            else:
                row, spread = _push(heads, witnesses, cell, kind), max(spread, distance)
                witnesses[row, THREAD], witnesses[row, TIME], witnesses[row, PLACE] = number, now, place
                witnesses[row, VALUE_LOW], witnesses[row, VALUE_HIGH], distance = low, high, 0
            if is_settled and spread and distance <= 2:
                heads[cell, QUIET] = now << 2 | min(spread, 2)
    return count, is_unsure
