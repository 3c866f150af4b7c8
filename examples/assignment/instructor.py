"""The instructor's copy of the exercises. Do not hand this file out.

It adds solutions, points and further cases to the exercises of homework.py. To grade with it:

    explainer grade submissions --exercises instructor.py --out grades.csv --feedback feedback
"""

import homework
import numpy as np
from homework import BINS, TILE, TILE_ROWS
from numba import cuda, float32, int32

from explainer import exercises

PADDED = TILE + 1


@cuda.jit
def transpose(matrix, out):
    tile = cuda.shared.array((TILE, PADDED), float32)
    rows, columns = matrix.shape
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    x = cuda.threadIdx.x
    for y in range(cuda.threadIdx.y, TILE, TILE_ROWS):
        if top + y < rows and left + x < columns:
            tile[y, x] = matrix[top + y, left + x]
    cuda.syncthreads()
    for y in range(cuda.threadIdx.y, TILE, TILE_ROWS):
        if left + y < columns and top + x < rows:
            out[left + y, top + x] = tile[x, y]


@cuda.jit
def histogram(values, counts):
    block_counts = cuda.shared.array(BINS, int32)
    thread = cuda.threadIdx.x
    if thread < BINS:
        block_counts[thread] = 0
    cuda.syncthreads()
    for index in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        cuda.atomic.add(block_counts, values[index], 1)
    cuda.syncthreads()
    if thread < BINS:
        cuda.atomic.add(counts, thread, block_counts[thread])


def further_matrices(random):
    shapes = [(1, 70), (70, 1), (65, 31)]
    return [(homework.random_matrix(random, rows, columns),) for rows, columns in shapes]


def further_values(random):
    one_more_than_the_grid = homework.random_values(random, homework.BLOCKS * homework.THREADS + 1)
    return [(one_more_than_the_grid,), (np.sort(homework.random_values(random, 1500)),)]


def extend(exercise, further_cases, **options):
    """Define an exercise again under the same name, with further cases and options."""

    def cases(random):
        return exercise.cases(random) + further_cases(random)

    exercises.define(**(vars(exercise) | options | {"cases": cases}))


extend(homework.TRANSPOSE, further_matrices, solution=transpose, points=6)
extend(homework.HISTOGRAM, further_values, solution=histogram, points=4)
