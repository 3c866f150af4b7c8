"""Kernels with a race, an out-of-bounds read and uncoalesced writes, which several tests share."""

import numpy as np
from numba import cuda, int64

import explainer as ex
from explainer.kernels.plain import lower_bound


def scan(values, out):
    tile = cuda.shared.array(16, int64)
    t = cuda.threadIdx.x
    tile[t] = values[t]
    cuda.syncthreads()
    stride = 1
    while stride < 16:
        left = tile[t - stride] if t >= stride else 0
        tile[t] += left
        cuda.syncthreads()
        stride *= 2
    out[t] = tile[t]


def search(prefix, keys, rows):
    i = cuda.grid(1)
    if i < len(keys):
        n = len(prefix)
        rows[i] = lower_bound(prefix, 0, n + 1, keys[i])


def transpose(a, out):
    x, y = cuda.grid(2)
    if x < a.shape[1] and y < a.shape[0]:
        out[x, y] = a[y, x]
    else:
        print("outside")


def racy_scan(out=None, **options):
    out = np.zeros(16, np.int64) if out is None else out
    return ex.simulate(scan, 1, 16, np.arange(1, 17), out, **options)


def overrun(**options):
    return ex.simulate(search, 4, 64, np.arange(200) * 3, np.arange(250) * 5 // 2, np.zeros(250), **options)


def uncoalesced():
    return ex.simulate(transpose, (2, 8), (32, 8), *np.ones((2, 64, 64), np.float32))


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset
