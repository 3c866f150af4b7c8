"""The launches on which the simulator is timed. They use only public names, so they run on any release."""

from collections.abc import Callable

import numpy as np
from numba import cuda, float32

import explainer as ex
from explainer import datasets

SIDE, TILE = 96, 16


@cuda.jit
def tiled_product(a, b, out):
    left, right = cuda.shared.array((TILE, TILE), float32), cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[row, start + x]
        right[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    out[row, column] = total


@cuda.jit
def serial_sum(values, out):
    for index in range(len(values)):
        out[0] += values[index]


@cuda.jit
def endless_count(values):
    index = 1
    while index != 0:
        index += 2


@cuda.jit
def endless_search(values):
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        if values[middle] < 5:
            low = middle
        else:
            high = middle


def product() -> None:
    a, b = np.random.default_rng(0).random((2, SIDE, SIDE), np.float32)
    out = np.zeros_like(a)
    ex.simulate(tiled_product, (SIDE // TILE,) * 2, (TILE, TILE), a, b, out).raise_if_failed()
    np.testing.assert_allclose(out, a @ b, rtol=1e-4)


def long_loop() -> None:
    ex.simulate(serial_sum, 1, 1, np.ones(20_000), np.zeros(1)).raise_if_failed()


def join(graph: ex.Graph, unit: int = 1024, threads: int = 256) -> Callable[[], int]:
    plan = ex.build_plan(*graph.relations(), unit)
    return lambda: len(ex.run_plan(plan, "simulator", threads_per_block=threads).triangles)


def endless(kernel: Callable[..., None], blocks: int, threads: int) -> Callable[[], None]:
    def run() -> None:
        (finding,) = ex.simulate(kernel, blocks, threads, np.arange(8)).findings
        assert finding.kind == "step-limit"

    return run


WORKLOADS = {
    "The tiled product": product,
    "The join on Kronecker 9": join(datasets.kronecker(9)),
    "The join on the lesson graph": join(datasets.lesson_graph(), 8, 4),
    "One thread, 20,000 iterations": long_loop,
    "An endless count, 1 thread": endless(endless_count, 1, 1),
    "An endless count, 64 blocks of 32": endless(endless_count, 64, 32),
    "An endless search, 1 thread": endless(endless_search, 1, 1),
    "An endless search, 64 blocks of 256": endless(endless_search, 64, 256),
}
