"""The same plan and the same output as `plain`, with fewer accesses to global memory.

- A directory of keys gives a row its range in two loads, instead of two binary searches.
- A block's rows are found once, and staged in shared memory, so that an item's only global loads are its
  candidate and its search.
- Hits are packed by warp ballots, with two barriers per round whatever the block's size.
- When only the count is wanted, no scratch is written and the rounds have no barrier.

The scan and write kernels come from `plain`. Positions in a relation fit in a u32, so they are staged as u32.
"""

from typing import NamedTuple

from numba import cuda, int64, uint32

from explainer.kernels import MAX_THREADS, Array
from explainer.kernels.plain import Items, Plan, Scratch, lower_bound

WARP = 32
WARPS = MAX_THREADS // WARP
# With 8 kB of staged rows, shared memory is not what limits the blocks on a multiprocessor.
STAGED_ROWS = 256
STAGED_STARTS = STAGED_ROWS + 1
# The fields that are staged for each row. The field is the first index, so a warp's stores fall in different banks.
X, Y, FROM_YZ, SHORTER_START, LONGER_START, LONGER_LENGTH = range(6)
STAGED_SHAPE = (6, STAGED_ROWS)


class DeviceDirectory(NamedTuple):
    """Where each bucket starts in a column. Key k is in bucket `k >> shift`, or if too large in the empty last one."""

    shift: int
    starts: Array


@cuda.jit
def index_keys(column: Array, directory: DeviceDirectory) -> None:
    """One thread per bucket: find where its keys start in a sorted column."""
    bucket = cuda.grid(1)
    if bucket < len(directory.starts):
        directory.starts[bucket] = lower_bound(column, 0, len(column), int64(bucket) << directory.shift)


@cuda.jit(device=True)
def key_range(column: Array, directory: DeviceDirectory, key: int) -> tuple[int, int]:
    """Return where a key's rows start and end."""
    bucket = min(key >> directory.shift, len(directory.starts) - 2)
    start, end = directory.starts[bucket], directory.starts[bucket + 1]
    if directory.shift > 0:
        start = lower_bound(column, start, end, key)
        end = lower_bound(column, start, end, key + 1)
    return start, end


@cuda.jit
def plan_rows(plan: Plan, work: Array, in_yz: DeviceDirectory, in_xz: DeviceDirectory) -> None:
    """One thread per row: look up its two ranges, and take the shorter length as its work."""
    row = cuda.grid(1)
    if row < len(work):
        yz_start, yz_end = key_range(plan.yz_y, in_yz, int64(plan.xy_y[row]))
        xz_start, xz_end = key_range(plan.xz_x, in_xz, int64(plan.xy_x[row]))
        plan.yz_start[row], plan.yz_end[row] = yz_start, yz_end
        plan.xz_start[row], plan.xz_end[row] = xz_start, xz_end
        work[row] = min(yz_end - yz_start, xz_end - xz_start)


@cuda.jit(device=True)
def row_of(prefix: Array, start: int, end: int, item: int) -> int:
    """Return the last position in [start, end) whose prefix is at most the item."""
    return lower_bound(prefix, start, end, item + 1) - 1


@cuda.jit
def find_rows(prefix: Array, items: Items, block_rows: Array) -> None:
    """One thread per block of count_hits: find the rows of its first and last items."""
    block = cuda.grid(1)
    if block < len(block_rows):
        start = items.first + block * items.unit
        block_rows[block, 0] = first_row = row_of(prefix, 0, len(prefix), start)
        block_rows[block, 1] = row_of(prefix, first_row, len(prefix), min(start + items.unit, items.end) - 1)


@cuda.jit(device=True)
def last_at_most(values: Array, first: int, length: int, key: int) -> int:
    """Return the last of `length` positions from `first` whose value is at most `key`, or else `first`.

    The number of steps depends on the length alone, so the lanes of one row stay together. A GPU's registers
    hold 32 bits, and an unsigned index needs no test for a negative one.
    """
    position, left = uint32(first), uint32(length)
    while left > uint32(1):
        half = uint32(left >> 1)
        middle = uint32(position + half)
        position = middle if values[middle] <= key else position
        left = uint32(left - half)
    return position


@cuda.jit(device=True)
def warp_total(lanes: int, value: int) -> int:
    """Return the sum of `value` over the warp, one bit at a time, which also works for a partial warp."""
    total, bit = 0, 0
    while cuda.any_sync(lanes, value >> bit != 0):
        total += int64(cuda.popc(int64(cuda.ballot_sync(lanes, value >> bit & 1 == 1)) & lanes)) << bit
        bit += 1
    return total


@cuda.jit(device=True)
def scan_warps(warp_sums: Array, value: int) -> tuple[int, int]:
    """Return the sum of a warp's `value` over the warps before this one, and over all. Every thread calls it."""
    warp = cuda.threadIdx.x // WARP
    if cuda.threadIdx.x % WARP == 0:
        warp_sums[warp] = value
    cuda.syncthreads()
    before, total = 0, 0
    for other in range((cuda.blockDim.x + WARP - 1) // WARP):
        if other == warp:
            before = total
        total += warp_sums[other]
    cuda.syncthreads()
    return before, total


@cuda.jit
def count_hits(plan: Plan, items: Items, scratch: Scratch, block_counts: Array, block_rows: Array) -> None:
    """One block for each `unit` items: count their hits, and pack them into scratch unless that is empty."""
    starts = cuda.shared.array(STAGED_STARTS, int64)
    staged = cuda.shared.array(STAGED_SHAPE, uint32)
    warp_sums = cuda.shared.array(WARPS, int64)
    bounds = cuda.shared.array(2, int64)
    thread, threads, block = int64(cuda.threadIdx.x), int64(cuda.blockDim.x), int64(cuda.blockIdx.x)
    lanes = (1 << min(WARP, threads - thread // WARP * WARP)) - 1  # The last warp may be partial.
    lanes_before = (1 << thread % WARP) - 1
    keeps_hits = len(scratch.x) > 0
    if thread == 0:
        bounds[0], bounds[1] = block_rows[block, 0], block_rows[block, 1]
    cuda.syncthreads()
    first_row, end_row = bounds[0], bounds[1] + 1
    tile_start = items.first + block * items.unit
    block_end = min(tile_start + items.unit, items.end)
    count = 0  # The block's hits if they are kept, and otherwise only this thread's.

    while tile_start < block_end:
        rows = min(STAGED_ROWS, end_row - first_row)
        for i in range(thread, rows + 1, threads):
            starts[i] = plan.prefix[first_row + i]
        cuda.syncthreads()
        for i in range(thread, rows, threads):
            if starts[i] < starts[i + 1]:
                row = first_row + i
                yz_first, yz_last, xz_first = plan.yz_start[row], plan.yz_end[row], plan.xz_start[row]
                if yz_last - yz_first == starts[i + 1] - starts[i]:
                    staged[FROM_YZ, i], staged[SHORTER_START, i] = 1, yz_first
                    staged[LONGER_START, i], staged[LONGER_LENGTH, i] = xz_first, plan.xz_end[row] - xz_first
                else:
                    staged[FROM_YZ, i], staged[SHORTER_START, i] = 0, xz_first
                    staged[LONGER_START, i], staged[LONGER_LENGTH, i] = yz_first, yz_last - yz_first
                if keeps_hits:
                    staged[X, i], staged[Y, i] = plan.xy_x[row], plan.xy_y[row]
        tile_end = min(starts[rows], block_end)
        cuda.syncthreads()

        for round_start in range(tile_start, tile_end, threads):
            item = round_start + thread
            slot, z, hit = uint32(0), uint32(0), False
            if item < tile_end:
                slot = last_at_most(starts, 0, rows, item)
                shorter, longer = (plan.yz_z, plan.xz_z) if staged[FROM_YZ, slot] else (plan.xz_z, plan.yz_z)
                z = shorter[uint32(staged[SHORTER_START, slot] + uint32(item - starts[slot]))]
                found = last_at_most(longer, staged[LONGER_START, slot], staged[LONGER_LENGTH, slot], z)
                hit = longer[found] == z
            if keeps_hits:
                ballot = int64(cuda.ballot_sync(lanes, hit)) & lanes
                hits_before, hits = scan_warps(warp_sums, int64(cuda.popc(ballot)))
                if hit:
                    place = block * items.unit + count + hits_before + int64(cuda.popc(ballot & lanes_before))
                    scratch.x[place], scratch.y[place], scratch.z[place] = staged[X, slot], staged[Y, slot], z
                count += hits
            elif hit:
                count += 1

        first_row += rows
        if tile_end == tile_start:  # A run of rows without work may be very long, so skip it with a search.
            first_row = row_of(plan.prefix, first_row, end_row, tile_start)
        tile_start = tile_end
        cuda.syncthreads()  # All threads are done with these rows before the next are staged.

    if not keeps_hits:
        _, count = scan_warps(warp_sums, warp_total(lanes, count))
    if thread == 0:
        block_counts[block] = count
