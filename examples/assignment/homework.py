"""The exercises of homework.ipynb. Keep this file in the same folder as the notebook.

It has the test cases, the launches and the budgets. The right answers come from NumPy.
"""

from math import ceil

import numpy as np

from explainer import exercises, simulator

TILE = 32
TILE_ROWS = 8  # A block has TILE by TILE_ROWS threads, so each thread moves 4 elements of a tile.

BINS = 64
BLOCKS = 4
THREADS = 128


def random_matrix(random, rows, columns):
    """Return a matrix whose elements all differ, so that one in the wrong place is always noticed."""
    return random.permutation(rows * columns).reshape(rows, columns).astype(np.float32)


def transpose_cases(random):
    shapes = [(1, 1), (2, 3), (32, 32), (33, 40), (64, 96), random.integers(34, 64, size=2)]
    return [(random_matrix(random, rows, columns),) for rows, columns in shapes]


def count_tiles(matrix):
    """Return how many tiles cover a matrix, across and down."""
    rows, columns = matrix.shape
    return ceil(columns / TILE), ceil(rows / TILE)


def transpose_launch(matrix):
    out = simulator.device_array(matrix.T.shape, np.float32)
    return count_tiles(matrix), (TILE, TILE_ROWS), matrix, out


def transpose_sectors(matrix):
    """Allow for reading and writing in runs of 16 elements. Such a run touches at most 3 sectors."""
    rows, columns = matrix.shape
    return 3 * (rows * ceil(columns / 16) + columns * ceil(rows / 16))


def transpose_bank_conflicts(matrix):
    """Allow 2 for each row of a tile. None is possible, but good kernels with 16 by 16 tiles have that many."""
    across, down = count_tiles(matrix)
    return 2 * TILE * across * down


TRANSPOSE = exercises.define(
    "transpose",
    cases=transpose_cases,
    oracle=np.transpose,
    launch=transpose_launch,
    task="Write transpose(matrix, out), which sets out[column, row] to matrix[row, column], through shared memory.",
    hints=[
        "Copy the block's tile into shared memory, wait until it is all there, and then copy it out.",
        "In both copies, threadIdx.x should choose the column in global memory. Swap the indices of the tile.",
        "The tile at block (x, y) of matrix goes to block (y, x) of out. Each copy needs its own bounds check.",
        "In a tile that is 32 floats wide, a whole column is in one bank. Which width would spread it out?",
    ],
    needs_shared=True,
    max_sectors=transpose_sectors,
    max_bank_conflicts=transpose_bank_conflicts,
)


def random_values(random, length):
    return random.integers(BINS, size=length, dtype=np.int32)


def histogram_cases(random):
    lengths = [1, 5, THREADS + 1, BLOCKS * THREADS, random.integers(2000, 3000)]
    all_equal = np.full(1000, BINS - 1, np.int32)
    return [(random_values(random, length),) for length in lengths] + [(all_equal,)]


def histogram_sectors(values):
    """Allow twice the sectors that hold the values, and one more for each global atomic."""
    return 2 * ceil(values.nbytes / 32) + BLOCKS * BINS


HISTOGRAM = exercises.define(
    "histogram",
    cases=histogram_cases,
    oracle=lambda values: np.bincount(values, minlength=BINS),
    launch=lambda values: (BLOCKS, THREADS, values, np.zeros(BINS, np.int32)),
    task="Write histogram(values, counts), which adds 1 to counts[value] for each value, with few global atomics.",
    hints=[
        "Give each block its own counts in shared memory. Shared memory does not start at zero.",
        "There are three steps: clear the block's counts, count into them, and add them to the global counts.",
        "Each step uses what other threads wrote in the step before. Which updates can happen at the same time?",
    ],
    max_atomics=BLOCKS * BINS,
    max_sectors=histogram_sectors,
)
