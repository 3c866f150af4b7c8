"""Device functions in a module of their own, with `cuda` under another name."""

from numba import cuda as gpu


@gpu.jit(device=True)
def warp_scan(value):
    delta = 1
    while delta < gpu.warpsize:
        before = gpu.shfl_up_sync(0xFFFFFFFF, value, delta)
        if gpu.laneid >= delta:
            value += before
        delta *= 2
    return value


@gpu.jit(device=True)
def wait():
    gpu.syncthreads()
