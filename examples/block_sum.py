"""A reduction with a missing barrier. `explainer run examples/block_sum.py` finds it, and suggests the fix."""

import numpy as np
from numba import cuda


@cuda.jit
def block_sum(values, total):
    s = cuda.shared.array(128, np.int64)
    t = cuda.threadIdx.x
    s[t] = values[t]
    cuda.syncthreads()
    stride = 64
    while stride > 0:
        if t < stride:
            s[t] += s[t + stride]
        stride //= 2
    if t == 0:
        total[0] = s[0]


total = np.zeros(1, np.int64)
block_sum[1, 128](np.arange(128), total)
print(f"The sum is {total[0]}, and should be {sum(range(128))}.")
