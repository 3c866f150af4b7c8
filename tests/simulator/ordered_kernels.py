"""Kernels whose blocks wait for each other."""

import numpy as np
from numba import cuda, int64


def zeros(*sizes):
    return [np.zeros(size, np.int64) for size in sizes]


def under_a_lock(lock, total, has_fence):
    while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
        pass
    cuda.threadfence()
    total[0] += 1
    if has_fence:
        cuda.threadfence()
    cuda.atomic.exch(lock, 0, 0)


def last_block_sums(parts, done, total, has_fence):
    is_last = cuda.shared.array(1, int64)
    parts[cuda.grid(1)] = cuda.grid(1)
    if has_fence:
        cuda.threadfence()
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        is_last[0] = cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1
        cuda.threadfence()
    cuda.syncthreads()
    if is_last[0]:
        for index in range(cuda.threadIdx.x, len(parts), cuda.blockDim.x):
            cuda.atomic.add(total, 0, parts[index])


def relay(values, ready, out, fence):
    """Each block waits for the next one. `fence` is 0 for none, 1 for a block fence and 2 for a grid fence."""
    block = cuda.blockIdx.x
    carried = 0
    if block + 1 < cuda.gridDim.x:
        while cuda.atomic.add(ready, block + 1, 0) == 0:
            pass
        cuda.threadfence()
        carried = values[block + 1] + values[len(values) - 1]
    values[block] = carried + 1
    if fence == 1:
        cuda.threadfence_block()
    elif fence == 2:
        cuda.threadfence()
    cuda.atomic.exch(ready, block, 1)
    if block == 0:
        out[0] = carried


def reverse_across_blocks(values, out, has_barrier):
    thread = cuda.grid(1)
    values[thread] = thread
    if has_barrier:
        cuda.cg.this_grid().sync()
    out[thread] = values[len(values) - 1 - thread]
