"""The exercises of lesson 3 that are kernels. They are graded on the simulator."""

from collections.abc import Iterator
from itertools import product
from typing import Any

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


def _blocks(count: int, size: int) -> int:
    return -(-count // size)


def _numbers(values: list[int]) -> Any:
    return np.array(values, np.int64)


def _hit_cases(random: Generator) -> Iterator[Case]:
    yield from (([1] * items, unit, threads) for items, unit, threads in product((1, 2, 3), repeat=3))
    for unit, threads in ((8, 8), (8, 3), (5, 32), (50, 16), (64, 64), (200, 8)):
        yield random.integers(2, size=3 * unit + int(random.integers(1, unit))).tolist(), unit, threads


def _hits_by_block(hits: list[int], unit: int, threads: int) -> list[int]:
    return [sum(hits[start : start + unit]) for start in range(0, len(hits), unit)]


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
        _hits_by_block,
        count_kernel,
        "count_kernel(hits, unit, block_counts): hits holds a 0 or 1 for each item, and block_counts starts at "
        "zero. Block b adds up its `unit` items, with however many threads it has.",
        [
            "Block b owns the items from b * unit up to (b + 1) * unit, cut at len(hits).",
            "Let thread t take items t, t + blockDim.x, ... of its block, and add with cuda.atomic.add.",
        ],
        {
            "the unit is not the thread count: a thread may have several items, or none": lambda hits, unit, threads: [
                sum(hits[start : start + min(unit, threads)]) for start in range(0, len(hits), unit)
            ],
            "the unit is not the thread count: a block starts at item blockIdx.x * unit": lambda hits, unit, threads: [
                sum(hits[b * threads : (b + 1) * threads]) for b in range(_blocks(len(hits), unit))
            ],
        },
        launch=lambda hits, unit, threads: (
            _blocks(len(hits), unit),
            threads,
            _numbers(hits),
            unit,
            np.zeros(_blocks(len(hits), unit), np.int64),
        ),
        max_loads=lambda hits, unit, threads: 2 * (_blocks(unit, threads) + threads) + 8,
    ),
    Exercise(
        "missing_guard",
        _row_cases,
        lambda work, threads: work,
        missing_guard,
        "missing_guard(prefix, work): one thread a row sets work[row] to prefix[row + 1] - prefix[row].",
        [
            "Threads come in whole blocks, so there are often more threads than rows.",
            "prefix is one longer than work.",
        ],
        launch=lambda work, threads: (
            _blocks(len(work), threads),
            threads,
            np.cumsum([0, *work]),
            device_array(len(work), np.int64),
        ),
        max_loads=6,
    ),
    Exercise(
        "missing_barrier",
        _tile_cases,
        lambda values, threads: [values[i - 1] if i % threads else 0 for i in range(len(values))],
        missing_barrier,
        "missing_barrier(values, shifted): through shared memory, each thread takes its left neighbour's value, "
        "and a block's first thread takes 0. A block has up to 64 threads.",
        [
            "A thread reads what another wrote. What makes sure that it has been written?",
            "Every thread must reach it.",
        ],
        launch=lambda values, threads: (
            len(values) // threads,
            threads,
            _numbers(values),
            device_array(len(values), np.int64),
        ),
        max_loads=6,
        needs_shared=True,
        own_elements=True,
    ),
    Exercise(
        "lost_update",
        _row_cases,
        lambda keys, threads: [keys.count(key) for key in range(KEYS)],
        lost_update,
        "lost_update(keys, degrees): one thread a row adds 1 to degrees[keys[row]].",
        [
            "`+=` is a read and then a write, and another thread can come between them.",
            "Use cuda.atomic.add.",
        ],
        launch=lambda keys, threads: (
            _blocks(len(keys), threads),
            threads,
            _numbers(keys),
            np.zeros(KEYS, np.int64),
        ),
        max_loads=4 * KEYS,
    ),
)
