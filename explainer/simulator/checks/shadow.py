"""The race check's shadow memory: for each cell, the fewest earlier accesses that can prove a race with any later one.

Those accesses are *witnesses*. A cell has one linked list of them for reads, one for writes and one for atomics.
- A new access replaces the witnesses of its kind that are ordered before it: what races with them races with it too.
- It is not stored if two witnesses are at least as far from each other as it is from them. No later thread can be in
  both of their blocks, or both of their warps, or be both threads, so it would race with one of them.
- Fences can order even those two. So in a kernel with fences, a list fills up to a limit before anything is omitted.

Without fences there is a shortcut. A read that cannot race, and that leaves two such witnesses, marks its cell *quiet*.
Until the time or the cell's lists change, reads from the newest witness's warp or block are skipped at once.

The compiled loops index with unsigned numbers, so that numba does not test for a negative index.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled, inlined
from explainer.base.memory import allocate
from explainer.simulator.engine.events import Indices

Table = NDArray[np.int32]

# The columns of `heads`: the first witness in each list, and whether a full list has omitted an access.
READ, WRITE, ATOMIC, HAS_OMITTED = range(4)
# Without fences, the last column has `time << 2 | distance` for a quiet cell instead.
QUIET = HAS_OMITTED
# The columns of a witness. Row 0 is special: its NEXT starts the list of free rows, and its TIME counts the used rows.
# POINT is the number of the point in the kernel's code that made the access.
WITNESS_COLUMNS = 6
THREAD, TIME, POINT, NEXT, VALUE_LOW, VALUE_HIGH = range(WITNESS_COLUMNS)
# The columns of a conflict that was found. A copy of its witness starts at the column WITNESS.
POSITION, ADDRESS, IS_SAME_VALUE, WITNESS = range(4)
CONFLICT_COLUMNS = WITNESS + WITNESS_COLUMNS
# The entries of `facts`, which describe one access. It covers CELLS cells, each of 2 ** CELL_SHIFT bytes.
KIND, OWN_POINT, CELL_SHIFT, CELLS, BLOCK_SHIFT, LIST_LIMIT, NOW, GRID_TIME = range(8)
# The columns of a thread's clock: its number, the time of its last barrier, and of its last syncwarp with each lane.
NUMBER, BARRIER, SYNCWARPS = range(3)
# The distances between two threads.
TOGETHER, OTHER_THREAD, OTHER_WARP, OTHER_BLOCK = range(4)
WARP_SHIFT = 5


class Shadow:
    """The witnesses of one allocation. The pages of `heads` take no memory until they are touched."""

    def __init__(self, cells: int) -> None:
        self.heads = np.zeros((cells, 4), np.int32)
        self.witnesses = np.zeros((64, WITNESS_COLUMNS), np.int32)
        self._reserved = 0  # An upper bound on the used rows, which is cheaper to keep than to read.

    def make_room(self, count: int) -> None:
        """Make sure that `count` more witnesses fit."""
        self._reserved += count
        if self._reserved >= len(self.witnesses):
            used = int(self.witnesses[0, TIME])
            self._reserved = used + count
            if 3 * self._reserved >= 2 * len(self.witnesses):
                shape = 2 * self._reserved + 1, WITNESS_COLUMNS
                grown = allocate(shape, np.int32, "checking for races", "Simulate smaller arrays.")
                grown[: used + 1] = self.witnesses[: used + 1]
                self.witnesses = grown


@inlined
def _distance(one: int, other: int, block_shift: int, has_syncwarps: bool) -> int:
    """Return how far apart two threads are. The lanes of a warp count as together if a syncwarp could order them."""
    different_bits = one ^ other
    if different_bits >> block_shift:
        return OTHER_BLOCK
    if different_bits >> WARP_SHIFT:
        return OTHER_WARP
    return OTHER_THREAD if different_bits and not has_syncwarps else TOGETHER


@inlined
def _is_ordered(other: int, time: int, clocks: Table, thread: Any, block_shift: int, grid_time: int) -> bool:
    """Return whether barriers order what thread number `other` did at `time` before what `thread` does now."""
    different_bits = other ^ clocks[thread, NUMBER]
    if not different_bits or time < grid_time:
        return True
    if different_bits >> block_shift:
        return False
    if time < clocks[thread, BARRIER]:
        return True
    may_share_syncwarp = clocks.shape[1] > SYNCWARPS and not different_bits >> WARP_SHIFT
    return may_share_syncwarp and time < clocks[thread, SYNCWARPS + (other & 31)]


@inlined
def _contains(sorted_keys: Indices, key: int) -> bool:
    position = np.searchsorted(sorted_keys, key)
    return bool(position < len(sorted_keys) and sorted_keys[position] == key)


@inlined
def _remove(heads: Table, witnesses: Table, cell: Any, kind: int, previous: Any, row: Any) -> None:
    """Unlink a row from one of a cell's lists, and add it to the free rows."""
    if previous:
        witnesses[previous, NEXT] = witnesses[row, NEXT]
    else:
        heads[cell, kind] = witnesses[row, NEXT]
    witnesses[row, NEXT], witnesses[0, NEXT] = witnesses[0, NEXT], row


@inlined
def _push(heads: Table, witnesses: Table, cell: Any, kind: int) -> Any:
    """Link a new row at the head of one of a cell's lists, and return it."""
    row = np.uint32(witnesses[0, NEXT])
    if row:
        witnesses[0, NEXT] = witnesses[row, NEXT]
    else:
        witnesses[0, TIME] += 1
        row = np.uint32(witnesses[0, TIME])
    witnesses[row, NEXT], heads[cell, kind] = heads[cell, kind], row
    return row


@inlined
def _set_conflict(conflicts: Indices, slot: int, details: Any, witnesses: Table, row: Any) -> int:
    """Fill in a row of `conflicts`, if there is room. Return the number of the next row."""
    if slot == len(conflicts):
        return slot
    conflicts[slot, POSITION], conflicts[slot, ADDRESS], conflicts[slot, IS_SAME_VALUE] = details
    for column in range(WITNESS_COLUMNS):
        conflicts[slot, WITNESS + column] = witnesses[row, column]
    return slot + 1


@compiled
def unordered_conflicts(
    heads: Table,
    witnesses: Table,
    clocks: Table,
    facts: Indices,
    active: Indices,
    addresses: Indices,
    chosen: Indices,
) -> list[tuple[int, int, int]]:
    """Return (position, witness's kind, witness's row) for each conflict at `chosen` that no barrier orders."""
    found = []
    block_shift, grid_time = facts[BLOCK_SHIFT], facts[GRID_TIME]
    for position in chosen:
        first = addresses[position] >> facts[CELL_SHIFT]
        for cell in range(first, first + facts[CELLS]):
            for kind in range(3):
                row = heads[cell, kind] if kind != facts[KIND] or kind == WRITE else 0
                while row:
                    other, time = witnesses[row, THREAD], witnesses[row, TIME]
                    if not _is_ordered(other, time, clocks, active[position], block_shift, grid_time):
                        found.append((position, kind, row))
                    row = witnesses[row, NEXT]
    return found


@compiled
def record(
    heads: Table,
    witnesses: Table,
    clocks: Table,
    facts: Indices,
    active: Indices,
    addresses: Indices,
    values: NDArray[np.uint64],
    fenced_pairs: Indices,  # Sorted: `position << 32 | row` for each thread and witness that fences order.
    conflicts: Indices,
) -> tuple[int, bool]:
    """Check and record an access. Return how many `conflicts` it filled in, and whether a full list may hide a race."""
    own_kind, point, cell_shift, cells, block_shift, list_limit, now, grid_time = facts
    count, may_hide_race = 0, False
    has_syncwarps = clocks.shape[1] > SYNCWARPS
    may_be_quiet = own_kind == READ and not list_limit and not has_syncwarps
    for position in range(len(active)):
        thread, start = np.uint64(active[position]), np.uint64(addresses[position] >> cell_shift)
        number = clocks[thread, NUMBER]
        if may_be_quiet and cells == 1 and heads[start, QUIET] >> 2 == now:
            different_bits = witnesses[np.uint32(heads[start, READ]), THREAD] ^ number
            if not different_bits >> (WARP_SHIFT if heads[start, QUIET] & 3 == OTHER_THREAD else block_shift):
                continue
        value, has_same_value_race = values[position if len(values) > 1 else 0], False
        low, high = np.int32(value), np.int32(value >> np.uint64(32))
        for cell in range(start, start + np.uint64(cells)):
            # The unordered witnesses of this kind: the first one's thread, how far apart they are, and how many.
            first, spread, length = -1, TOGETHER, 0
            has_kept_other_value, is_quiet = False, may_be_quiet
            if not list_limit:
                heads[cell, QUIET] = 0
            for kind in range(3):
                previous, row = np.uint32(0), np.uint32(heads[cell, kind])
                farthest, slot = TOGETHER, count  # Each list reports one race: that with the farthest thread.
                while row:
                    other, time = witnesses[row, THREAD], witnesses[row, TIME]
                    following, is_fenced = np.uint32(witnesses[row, NEXT]), False
                    is_ordered = _is_ordered(other, time, clocks, thread, block_shift, grid_time)
                    if kind != READ:  # It must be ordered before the whole block, and not only this thread.
                        is_quiet &= is_ordered and time < max(grid_time, clocks[thread, BARRIER])
                    if not is_ordered and len(fenced_pairs) and time < now:
                        is_ordered = is_fenced = _contains(fenced_pairs, position << 32 | np.int64(row))
                        may_hide_race |= is_fenced and heads[cell, HAS_OMITTED] != 0
                    is_same = witnesses[row, VALUE_LOW] == low and witnesses[row, VALUE_HIGH] == high

                    # Report a race.
                    if not is_ordered and (kind != own_kind or own_kind == WRITE):
                        is_same_value_race = kind == own_kind and is_same
                        details = position, cell << np.uint64(cell_shift), is_same_value_race
                        distance = _distance(other, number, block_shift, False)
                        if is_same_value_race and not has_same_value_race:
                            has_same_value_race = True
                            count = _set_conflict(conflicts, count, details, witnesses, row)
                        elif not is_same_value_race and distance > farthest:
                            slot = count if farthest == TOGETHER else slot
                            farthest = distance
                            count = max(count, _set_conflict(conflicts, slot, details, witnesses, row))

                    # Remove the witness if this access replaces it, but keep one write of a different value.
                    is_replaced = is_ordered and (kind == own_kind or (is_fenced and own_kind == WRITE))
                    if is_replaced and kind == WRITE and not (is_same or has_kept_other_value or is_fenced):
                        is_replaced, has_kept_other_value = False, True
                    if is_replaced:
                        _remove(heads, witnesses, cell, kind, previous, row)
                    else:
                        previous = row
                        if kind == own_kind and not is_ordered:
                            first = other if first < 0 else first
                            spread = max(spread, _distance(first, other, block_shift, has_syncwarps))
                            length += 1
                    row = following

            # Store this access, unless the existing witnesses can prove any race that it could.
            distance = _distance(first, number, block_shift, has_syncwarps) if first >= 0 else TOGETHER
            if spread != TOGETHER and spread >= distance and length >= list_limit:
                heads[cell, HAS_OMITTED] = list_limit > 0
            else:
                row = _push(heads, witnesses, cell, own_kind)
                witnesses[row, THREAD], witnesses[row, TIME], witnesses[row, POINT] = number, now, point
                witnesses[row, VALUE_LOW], witnesses[row, VALUE_HIGH] = low, high
                spread, distance = max(spread, distance), TOGETHER
            if is_quiet and spread != TOGETHER and distance != OTHER_BLOCK:
                heads[cell, QUIET] = now << 2 | min(spread, OTHER_WARP)
    return count, may_hide_race
