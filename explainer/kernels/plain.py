"""The join on a GPU, one kernel a step: plan the rows, scan their work, count the hits, write them.

Keys are u32 and all else is int64. A key is cast before any arithmetic, because numba turns a mix of
unsigned and signed integers into floats. No atomic decides a position, so every run gives the same output.
"""

from numba import cuda, int64

from explainer.kernels import MAX_THREADS, Array


@cuda.jit(device=True)
def lower_bound(values: Array, start: int, end: int, key: int) -> int:
    """Return the first position in [start, end) whose value is at least `key`, or else `end`."""
    while start < end:
        middle = (start + end) // 2
        if values[middle] < key:
            start = middle + 1
        else:
            end = middle
    return start


@cuda.jit(device=True)
def block_scan(sums: Array, value: int) -> tuple[int, int]:
    """Return the sum of `value` over the threads before this one, and over the whole block.

    Every thread of the block must call it. After the round with stride s, a slot holds the sum of the
    2s values that end there.
    """
    thread = cuda.threadIdx.x
    running = value
    sums[thread] = running
    cuda.syncthreads()
    stride = 1
    while stride < cuda.blockDim.x:
        if thread >= stride:
            running += sums[thread - stride]
        cuda.syncthreads()  # Everyone has read this round before anyone writes the next.
        sums[thread] = running
        cuda.syncthreads()
        stride *= 2
    total = sums[cuda.blockDim.x - 1]
    cuda.syncthreads()  # The next call may now reuse `sums`.
    return running - value, total


@cuda.jit
def plan_rows(
    xy_x: Array, xy_y: Array, yz_y: Array, xz_x: Array,
    yz_start: Array, yz_end: Array, xz_start: Array, xz_end: Array, work: Array,
) -> None:  # fmt: skip
    """One thread a row: find its two ranges, and take the shorter length as its work."""
    row = cuda.grid(1)
    if row < len(xy_x):
        x, y = int64(xy_x[row]), int64(xy_y[row])
        yz_start[row] = yz_first = lower_bound(yz_y, 0, len(yz_y), y)
        yz_end[row] = yz_last = lower_bound(yz_y, yz_first, len(yz_y), y + 1)
        xz_start[row] = xz_first = lower_bound(xz_x, 0, len(xz_x), x)
        xz_end[row] = xz_last = lower_bound(xz_x, xz_first, len(xz_x), x + 1)
        work[row] = min(yz_last - yz_first, xz_last - xz_first)


@cuda.jit
def scan_tiles(values: Array, prefix: Array, tile_totals: Array) -> None:
    """One block a tile: the exclusive prefix sum within it. `prefix` has one entry more than `values`."""
    sums = cuda.shared.array(MAX_THREADS, int64)
    index = cuda.grid(1)
    before, total = block_scan(sums, values[index] if index < len(values) else 0)
    if index < len(prefix):
        prefix[index] = before
    if cuda.threadIdx.x == 0:
        tile_totals[cuda.blockIdx.x] = total


@cuda.jit
def add_tile_offsets(prefix: Array, tile_offsets: Array) -> None:
    """Finish a scan of several tiles: add to each what the tiles before it sum to."""
    index = cuda.grid(1)
    if index < len(prefix):
        prefix[index] += tile_offsets[cuda.blockIdx.x]


@cuda.jit(device=True)
def probe(
    shorter: Array, position: int, longer: Array, start: int, end: int
) -> tuple[int, bool]:  # fmt: skip
    """Return the candidate at `position` of the shorter side, and whether the longer range has it."""
    z = int64(shorter[position])
    found = lower_bound(longer, start, end, z)
    return z, found < end and longer[found] == z


@cuda.jit
def count_hits(
    xy_x: Array, xy_y: Array, yz_z: Array, xz_z: Array,
    prefix: Array, yz_start: Array, yz_end: Array, xz_start: Array, xz_end: Array,
    first_item: int, end_item: int, unit: int,
    scratch_x: Array, scratch_y: Array, scratch_z: Array, block_counts: Array,
) -> None:  # fmt: skip
    """One block for each `unit` items: probe them, and pack the hits into scratch in item order."""
    sums = cuda.shared.array(MAX_THREADS, int64)
    first_slot = cuda.blockIdx.x * unit
    block_start = first_item + first_slot
    block_end = min(block_start + unit, end_item)
    count = 0
    # All threads make the same number of rounds, so all of them reach every barrier.
    for round_start in range(block_start, block_end, cuda.blockDim.x):
        item = round_start + cuda.threadIdx.x
        row, z, hit = 0, 0, False
        if item < block_end:
            row = lower_bound(prefix, 0, len(prefix), item + 1) - 1
            offset = item - prefix[row]
            yz_first, yz_last, xz_first, xz_last = yz_start[row], yz_end[row], xz_start[row], xz_end[row]
            if yz_last - yz_first <= xz_last - xz_first:
                z, hit = probe(yz_z, yz_first + offset, xz_z, xz_first, xz_last)
            else:
                z, hit = probe(xz_z, xz_first + offset, yz_z, yz_first, yz_last)
        hits_before, round_hits = block_scan(sums, 1 if hit else 0)
        if hit:
            slot = first_slot + count + hits_before
            scratch_x[slot], scratch_y[slot], scratch_z[slot] = xy_x[row], xy_y[row], z
        count += round_hits
    if cuda.threadIdx.x == 0:
        block_counts[cuda.blockIdx.x] = count


@cuda.jit
def write_triangles(
    scratch_x: Array, scratch_y: Array, scratch_z: Array,
    block_counts: Array, block_offsets: Array, unit: int, triangles: Array,
) -> None:  # fmt: skip
    """Each block copies its scratch rows to its own stretch of the output."""
    block = cuda.blockIdx.x
    for hit in range(cuda.threadIdx.x, block_counts[block], cuda.blockDim.x):
        slot, row = block * unit + hit, block_offsets[block] + hit
        triangles[row, 0] = scratch_x[slot]
        triangles[row, 1] = scratch_y[slot]
        triangles[row, 2] = scratch_z[slot]
