"""The join on a GPU, one kernel a stage: plan the rows, scan their work, count the hits, write them.

Keys are u32 and all else is int64. A key is cast as it is loaded: numba makes arithmetic on two u32 a uint64,
and a variable that is given a uint64 here and an int64 there becomes a float64, which cannot index.
No atomic decides a position, so every run gives the same output.
"""

from typing import NamedTuple

from numba import cuda, int64

from explainer.kernels import MAX_THREADS, Array


class Plan(NamedTuple):
    """The three relations' columns, each row's two ranges, and the prefix sum of the rows' work."""

    xy_x: Array
    xy_y: Array
    yz_y: Array
    yz_z: Array
    xz_x: Array
    xz_z: Array
    yz_start: Array
    yz_end: Array
    xz_start: Array
    xz_end: Array
    prefix: Array


class Items(NamedTuple):
    """The items of one launch, from `first` up to `end`. Each block takes `unit` of them."""

    first: int
    end: int
    unit: int


class Scratch(NamedTuple):
    """A slot for every item of a launch. Block b packs its hits from slot `b * unit`."""

    x: Array
    y: Array
    z: Array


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
def plan_rows(plan: Plan, work: Array) -> None:
    """One thread a row: fill in its two ranges, and take the shorter length as its work."""
    row = cuda.grid(1)
    if row < len(work):
        x, y = int64(plan.xy_x[row]), int64(plan.xy_y[row])
        plan.yz_start[row] = yz_start = lower_bound(plan.yz_y, 0, len(plan.yz_y), y)
        plan.yz_end[row] = yz_end = lower_bound(plan.yz_y, yz_start, len(plan.yz_y), y + 1)
        plan.xz_start[row] = xz_start = lower_bound(plan.xz_x, 0, len(plan.xz_x), x)
        plan.xz_end[row] = xz_end = lower_bound(plan.xz_x, xz_start, len(plan.xz_x), x + 1)
        work[row] = min(yz_end - yz_start, xz_end - xz_start)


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
def probe(shorter: Array, position: int, longer: Array, start: int, end: int) -> tuple[int, bool]:
    """Return the candidate at `position` of the shorter side, and whether the longer range has it."""
    z = int64(shorter[position])
    found = lower_bound(longer, start, end, z)
    return z, found < end and longer[found] == z


@cuda.jit
def count_hits(plan: Plan, items: Items, scratch: Scratch, block_counts: Array) -> None:
    """One block for each `unit` items: probe them, and pack the hits into scratch in item order."""
    sums = cuda.shared.array(MAX_THREADS, int64)
    first_slot = cuda.blockIdx.x * items.unit
    block_start = items.first + first_slot
    block_end = min(block_start + items.unit, items.end)
    count = 0
    # All threads make the same number of rounds, so all of them reach every barrier.
    for round_start in range(block_start, block_end, cuda.blockDim.x):
        item = round_start + cuda.threadIdx.x
        row, z, hit = 0, 0, False
        if item < block_end:
            row = lower_bound(plan.prefix, 0, len(plan.prefix), item + 1) - 1
            offset = item - plan.prefix[row]
            yz_start, yz_end = plan.yz_start[row], plan.yz_end[row]
            xz_start, xz_end = plan.xz_start[row], plan.xz_end[row]
            if yz_end - yz_start <= xz_end - xz_start:
                z, hit = probe(plan.yz_z, yz_start + offset, plan.xz_z, xz_start, xz_end)
            else:
                z, hit = probe(plan.xz_z, xz_start + offset, plan.yz_z, yz_start, yz_end)
        hits_before, round_hits = block_scan(sums, 1 if hit else 0)
        if hit:
            slot = first_slot + count + hits_before
            scratch.x[slot], scratch.y[slot], scratch.z[slot] = plan.xy_x[row], plan.xy_y[row], z
        count += round_hits
    if cuda.threadIdx.x == 0:
        block_counts[cuda.blockIdx.x] = count


@cuda.jit
def write_triangles(scratch: Scratch, unit: int, block_offsets: Array, triangles: Array) -> None:
    """Each block copies its hits from scratch to the output, from its own offset up to the next block's."""
    block = cuda.blockIdx.x
    start, end = block_offsets[block], block_offsets[block + 1]
    for hit in range(cuda.threadIdx.x, end - start, cuda.blockDim.x):
        slot = block * unit + hit
        triangles[start + hit, 0] = scratch.x[slot]
        triangles[start + hit, 1] = scratch.y[slot]
        triangles[start + hit, 2] = scratch.z[slot]
