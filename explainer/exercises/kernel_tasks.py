"""The kernel exercises of lesson 3: first their solutions, then their cases. They are checked on the simulator."""

from collections.abc import Iterator
from itertools import accumulate, product
from math import ceil

import numpy as np
from numba import cuda, int64
from numpy.random import Generator

from explainer.exercises.exercise import Case, Exercise
from explainer.kernels import Array
from explainer.simulator import device_array

KEYS = 4


@cuda.jit
def count_kernel(hits: Array, unit: int, block_counts: Array) -> None:
    start = cuda.blockIdx.x * unit
    end = min(start + unit, len(hits))
    for item in range(start + cuda.threadIdx.x, end, cuda.blockDim.x):
        cuda.atomic.add(block_counts, cuda.blockIdx.x, hits[item])


@cuda.jit
def missing_guard(prefix: Array, work: Array) -> None:
    row = cuda.grid(1)
    if row < len(work):
        work[row] = prefix[row + 1] - prefix[row]


@cuda.jit
def missing_barrier(values: Array, shifted: Array) -> None:
    tile = cuda.shared.array(64, int64)
    thread, index = cuda.threadIdx.x, cuda.grid(1)
    tile[thread] = values[index]
    cuda.syncthreads()
    shifted[index] = tile[thread - 1] if thread > 0 else 0


@cuda.jit
def lost_update(keys: Array, degrees: Array) -> None:
    row = cuda.grid(1)
    if row < len(keys):
        cuda.atomic.add(degrees, keys[row], 1)


def _hit_cases(random: Generator) -> Iterator[Case]:
    for items, unit, threads in product((1, 2, 3), repeat=3):
        yield [1] * items, unit, threads
    for unit, threads in ((8, 8), (8, 3), (5, 32), (50, 16), (64, 64), (200, 8)):
        yield random.integers(2, size=3 * unit + int(random.integers(1, unit))).tolist(), unit, threads


def _block_sums(hits: list[int], unit: int, stride: int, length: int) -> list[int]:
    """Return each block's sum, if block b adds `length` items from `b * stride`. Both should equal the unit."""
    return [sum(hits[block * stride :][:length]) for block in range(ceil(len(hits) / unit))]


def _launch_count_kernel(hits: list[int], unit: int, threads: int) -> Case:
    blocks = ceil(len(hits) / unit)
    return blocks, threads, np.array(hits, np.int64), unit, np.zeros(blocks, np.int64)


def _thread_per_row(rows: list[int], threads: int, source: list[int], output: Array) -> Case:
    """Return the launch of a kernel that reads `source` and writes `output`, with enough threads for the rows."""
    return ceil(len(rows) / threads), threads, np.array(source, np.int64), output


def _row_cases(random: Generator) -> Iterator[Case]:
    for rows, threads in ((1, 1), (1, 2), (2, 2), (3, 2), (8, 4), (37, 8), (70, 64)):
        yield random.integers(KEYS, size=rows).tolist(), threads
    yield [1, 1], 1
    yield [1, 1], 2


def _tile_cases(random: Generator) -> Iterator[Case]:
    for blocks, threads in ((1, 1), (1, 2), (2, 2), (3, 5), (2, 64)):
        yield random.integers(1, 10, size=blocks * threads).tolist(), threads


EXERCISES = (
    Exercise(
        "count_kernel",
        _hit_cases,
        lambda hits, unit, threads: _block_sums(hits, unit, stride=unit, length=unit),
        count_kernel,
        task="count_kernel(hits, unit, block_counts): hits holds a 0 or 1 for each item, and block_counts starts "
        "at zero. Each block adds up its `unit` items, whatever its number of threads.",
        hints=[
            "The items of block b start at b * unit. They end before (b + 1) * unit, or before len(hits) if that "
            "is less. Here b is cuda.blockIdx.x.",
            "Let the threads take turns: with 3 threads, thread 1 takes items 1, 4, 7, ... of its block. That is a "
            "range whose step is cuda.blockDim.x. Add each item with cuda.atomic.add.",
        ],
        mistakes={
            "the unit is not the thread count: a thread may have several items, or none": (
                lambda hits, unit, threads: _block_sums(hits, unit, stride=unit, length=min(unit, threads))
            ),
            "the unit is not the thread count: a block starts at item blockIdx.x * unit": (
                lambda hits, unit, threads: _block_sums(hits, unit, stride=threads, length=threads)
            ),
        },
        launch=_launch_count_kernel,
        max_loads=lambda hits, unit, threads: 2 * (ceil(unit / threads) + threads) + 8,
    ),
    Exercise(
        "missing_guard",
        _row_cases,
        lambda work, threads: work,
        missing_guard,
        task="missing_guard(prefix, work): one thread per row sets work[row] to prefix[row + 1] - prefix[row].",
        hints=[
            "Threads are launched in whole blocks, so there are often more threads than rows.",
            "A thread that has no row should do nothing. There are len(work) rows; prefix has one more element.",
        ],
        launch=lambda work, threads: _thread_per_row(
            work, threads, [0, *accumulate(work)], device_array(len(work), np.int64)
        ),
        max_loads=6,
        fix_as_hint=True,
    ),
    Exercise(
        "missing_barrier",
        _tile_cases,
        lambda values, threads: [values[i - 1] if i % threads else 0 for i in range(len(values))],
        missing_barrier,
        task="missing_barrier(values, shifted): each thread takes its left neighbour's value through shared "
        "memory, and a block's first thread takes 0. A block has up to 64 threads.",
        hints=[
            "One thread reads what another wrote. What makes sure that the write happens first?",
            "Add a barrier, cuda.syncthreads(), in a place that every thread of the block reaches.",
        ],
        launch=lambda values, threads: _thread_per_row(
            values, threads, values, device_array(len(values), np.int64)
        ),
        max_loads=6,
        needs_shared=True,
        own_elements=True,
        fix_as_hint=True,
    ),
    Exercise(
        "lost_update",
        _row_cases,
        lambda keys, threads: [keys.count(key) for key in range(KEYS)],
        lost_update,
        task="lost_update(keys, degrees): one thread per row adds 1 to degrees[keys[row]].",
        hints=[
            "`+=` is a read and then a write, and another thread can write between the two.",
            "cuda.atomic.add(array, index, amount) reads, adds and writes as one step.",
        ],
        launch=lambda keys, threads: _thread_per_row(keys, threads, keys, np.zeros(KEYS, np.int64)),
        max_loads=4 * KEYS,
        fix_as_hint=True,
    ),
)
