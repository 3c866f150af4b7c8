"""The same plan and the same output as `plain`, with fewer trips to global memory.

- A directory of keys gives a row its range in two loads, in place of two binary searches.
- A block's rows are found once, and staged in shared memory, so that an item's only global loads are its
  candidate and its search.
- Hits are packed by warp ballots, with two barriers a round whatever the block's size.
- A count alone touches no scratch and has no barrier in its rounds.

The scan and the write are `plain`'s. Positions in a relation fit u32, so they are staged as that.
"""

from numba import cuda, int64, uint32

from explainer.kernels import MAX_THREADS, Array
from explainer.kernels.plain import lower_bound, probe

WARP = 32
WARPS = MAX_THREADS // WARP
# With 8 kB of staged rows, shared memory is not what limits the blocks on a multiprocessor.
STAGED_ROWS = 256
STAGED_STARTS = STAGED_ROWS + 1
# What is staged for each row. It is the first index, so a warp's stores fall in different banks.
X, Y, FROM_YZ, SHORTER_START, LONGER_START, LONGER_END = range(6)
STAGED_SHAPE = (6, STAGED_ROWS)


@cuda.jit
def index_keys(column: Array, shift: int, directory: Array) -> None:
    """One thread a bucket: where the keys whose top bits are the bucket's number start in a sorted column."""
    bucket = cuda.grid(1)
    if bucket < len(directory):
        directory[bucket] = lower_bound(column, 0, len(column), int64(bucket) << shift)


@cuda.jit(device=True)
def key_range(column: Array, shift: int, directory: Array, key: int) -> tuple[int, int]:
    """Return a key's range. The directory's last bucket is empty, and stands for every key past the others."""
    bucket = min(key >> shift, len(directory) - 2)
    start, end = directory[bucket], directory[bucket + 1]
    if shift > 0:
        start = lower_bound(column, start, end, key)
        end = lower_bound(column, start, end, key + 1)
    return start, end


@cuda.jit
def plan_rows(
    xy_x: Array, xy_y: Array,
    yz_y: Array, yz_shift: int, yz_directory: Array, xz_x: Array, xz_shift: int, xz_directory: Array,
    yz_start: Array, yz_end: Array, xz_start: Array, xz_end: Array, work: Array,
) -> None:  # fmt: skip
    """One thread a row: look up its two ranges, and take the shorter length as its work."""
    row = cuda.grid(1)
    if row < len(xy_x):
        yz_first, yz_last = key_range(yz_y, yz_shift, yz_directory, int64(xy_y[row]))
        xz_first, xz_last = key_range(xz_x, xz_shift, xz_directory, int64(xy_x[row]))
        yz_start[row], yz_end[row], xz_start[row], xz_end[row] = yz_first, yz_last, xz_first, xz_last
        work[row] = min(yz_last - yz_first, xz_last - xz_first)


@cuda.jit(device=True)
def row_of(prefix: Array, start: int, end: int, item: int) -> int:
    """Return the last position in [start, end) whose prefix is at most the item."""
    return lower_bound(prefix, start, end, item + 1) - 1


@cuda.jit
def find_rows(prefix: Array, first_item: int, end_item: int, unit: int, block_rows: Array) -> None:
    """One thread a block: the rows of its first item and its last."""
    block = cuda.grid(1)
    if block < len(block_rows):
        start = first_item + block * unit
        block_rows[block, 0] = first_row = row_of(prefix, 0, len(prefix), start)
        block_rows[block, 1] = row_of(prefix, first_row, len(prefix), min(start + unit, end_item) - 1)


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
def count_hits(
    xy_x: Array, xy_y: Array, yz_z: Array, xz_z: Array,
    prefix: Array, yz_start: Array, yz_end: Array, xz_start: Array, xz_end: Array,
    first_item: int, end_item: int, unit: int, block_rows: Array,
    scratch_x: Array, scratch_y: Array, scratch_z: Array, block_counts: Array,
) -> None:  # fmt: skip
    """One block for each `unit` items: count their hits, and pack them into scratch unless that is empty."""
    starts = cuda.shared.array(STAGED_STARTS, int64)
    staged = cuda.shared.array(STAGED_SHAPE, uint32)
    warp_sums = cuda.shared.array(WARPS, int64)
    bounds = cuda.shared.array(2, int64)
    thread, threads, block = int64(cuda.threadIdx.x), int64(cuda.blockDim.x), int64(cuda.blockIdx.x)
    lanes = (1 << min(WARP, threads - thread // WARP * WARP)) - 1  # The last warp may be partial.
    lanes_before = (1 << thread % WARP) - 1
    keeps_hits = len(scratch_x) > 0
    if thread == 0:
        bounds[0], bounds[1] = block_rows[block, 0], block_rows[block, 1]
    cuda.syncthreads()
    first_row, end_row = bounds[0], bounds[1] + 1
    tile_start = first_item + block * unit
    block_end = min(tile_start + unit, end_item)
    count = 0  # The block's while hits are kept, and otherwise this warp's.

    while tile_start < block_end:
        rows = min(STAGED_ROWS, end_row - first_row)
        for i in range(thread, rows + 1, threads):
            starts[i] = prefix[first_row + i]
        cuda.syncthreads()
        for i in range(thread, rows, threads):
            if starts[i] < starts[i + 1]:
                row = first_row + i
                yz_first, yz_last, xz_first = yz_start[row], yz_end[row], xz_start[row]
                if yz_last - yz_first == starts[i + 1] - starts[i]:
                    staged[FROM_YZ, i], staged[SHORTER_START, i] = 1, yz_first
                    staged[LONGER_START, i], staged[LONGER_END, i] = xz_first, xz_end[row]
                else:
                    staged[FROM_YZ, i], staged[SHORTER_START, i] = 0, xz_first
                    staged[LONGER_START, i], staged[LONGER_END, i] = yz_first, yz_last
                if keeps_hits:
                    staged[X, i], staged[Y, i] = xy_x[row], xy_y[row]
        tile_end = min(starts[rows], block_end)
        cuda.syncthreads()

        for round_start in range(tile_start, tile_end, threads):
            item = round_start + thread
            i, z, hit = 0, 0, False
            if item < tile_end:
                i = row_of(starts, 0, rows, item)
                position = int64(staged[SHORTER_START, i]) + item - starts[i]
                start, end = int64(staged[LONGER_START, i]), int64(staged[LONGER_END, i])
                if staged[FROM_YZ, i]:
                    z, hit = probe(yz_z, position, xz_z, start, end)
                else:
                    z, hit = probe(xz_z, position, yz_z, start, end)
            ballot = int64(cuda.ballot_sync(lanes, hit)) & lanes
            hits = int64(cuda.popc(ballot))
            if keeps_hits:
                hits_before, hits = scan_warps(warp_sums, hits)
                if hit:
                    slot = block * unit + count + hits_before + int64(cuda.popc(ballot & lanes_before))
                    scratch_x[slot], scratch_y[slot], scratch_z[slot] = staged[X, i], staged[Y, i], z
            count += hits

        first_row += rows
        if tile_end == tile_start:  # A run of rows without work may be any length, so jump it.
            first_row = row_of(prefix, first_row, end_row, tile_start)
        tile_start = tile_end
        cuda.syncthreads()  # Everyone is done with these rows before the next are staged.

    if not keeps_hits:
        _, count = scan_warps(warp_sums, count)
    if thread == 0:
        block_counts[block] = count
