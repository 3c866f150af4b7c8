"""Typical correct kernels give the right answer and have no findings."""

import math

import device_functions
import numba
import numpy as np
import pytest
from numba import cuda, float32, int32, uint8
from numba.cuda import syncthreads, threadIdx

import explainer as ex

FULL = 0xFFFFFFFF
TABLE = np.array([10, 20, 30])
seeds = pytest.mark.parametrize("seed", [None, 1, 2])


def run(kernel, *launch, **options):
    report = ex.simulate(kernel, *launch, **options)
    report.raise_if_failed()
    return report


@seeds
def test_a_tiled_matrix_product_matches_numpy(seed):
    size = 4

    @cuda.jit
    def product(a, b, out):
        left, right = (
            cuda.shared.array((size, size), float32),
            cuda.shared.array(shape=(size, size), dtype=float32),
        )
        column, row = cuda.grid(2)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for start in range(0, a.shape[1], size):
            left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
            right[y][x] = b[start + y, column] if column < b.shape[1] and start + y < b.shape[0] else 0
            cuda.syncthreads()
            for k in range(size):
                total += left[y, k] * right[k, x]
            cuda.syncthreads()
        if row < out.shape[0] and column < out.shape[1]:
            out[row, column] = total

    a, b = np.random.default_rng(0).random((2, 7, 9), np.float32)
    out = np.zeros((7, 7), np.float32)
    run(product, (2, 2), (size, size), a, b.T, out, seed=seed)
    np.testing.assert_allclose(out, a @ b.T, rtol=1e-5)


@seeds
def test_a_reduction_in_dynamic_shared_memory_may_finish_with_syncwarp(seed):
    def reduce(values, total):
        sums = cuda.shared.array(0, values.dtype)
        thread, stride = threadIdx.x, cuda.blockDim.x // 2
        sums[thread] = 0
        for index in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            sums[thread] += values[index]
        syncthreads()
        while stride:
            if thread < stride:
                sums[thread] += sums[thread + stride]
            if stride > 32:
                device_functions.wait()
            else:
                numba.cuda.syncwarp()
            stride //= 2
        if thread == 0:
            cuda.atomic.add(total, 0, sums[0])

    total = np.zeros(1)
    run(reduce, 3, 128, np.arange(1000.0), total, shared_bytes=1024, seed=seed)
    assert total[0] == 499_500


@seeds
def test_a_double_buffered_scan_works_in_place(seed):
    def scan(values, out):
        buffers = cuda.shared.array((2, 16), numba.types.int64)
        current, following, thread = buffers[0], buffers[1, :], cuda.threadIdx.x
        current[thread] = values[thread]
        cuda.syncthreads()
        for stride in (1, 2, 4, 8):
            following[thread] = current[thread] + (current[thread - stride] if thread >= stride else 0)
            current, following = following, current
            cuda.syncthreads()
        out[thread] = current[thread]

    values = np.arange(16)
    run(scan, 1, 16, values, values, seed=seed)
    assert values.tolist() == np.arange(16).cumsum().tolist()


@seeds
def test_an_atomic_histogram_matches_numpy(seed):
    def histogram(values, counts):
        local = cuda.shared.array(4, np.int32)
        if cuda.threadIdx.x == 0:
            local[:] = 0
        cuda.syncthreads()
        cuda.atomic.add(local, values[cuda.grid(1)], 1)
        cuda.syncthreads()
        if cuda.threadIdx.x < 4:
            cuda.atomic.add(counts, (0, cuda.threadIdx.x), local[cuda.threadIdx.x])

    values, counts = np.random.default_rng(0).integers(4, size=60), np.zeros((1, 4), np.uint32)
    run(histogram, 3, 20, values, counts, seed=seed)
    assert counts[0].tolist() == np.bincount(values).tolist()


@seeds
def test_warp_votes_and_shuffles_give_each_lane_its_result(seed):
    def warps(out):
        thread = cuda.threadIdx.x
        out[thread, 0] = device_functions.warp_scan(1)
        out[thread, 1] = cuda.popc(cuda.ballot_sync(FULL, thread % 2) & cuda.lanemask_lt())
        out[thread, 2:5] = (
            cuda.shfl_sync(-1, thread, 3),
            cuda.shfl_down_sync(FULL, thread, 1),
            cuda.shfl_xor_sync(FULL, thread, 1),
        )
        out[thread, 5] = (
            cuda.syncthreads_count(int32(thread < 40))
            + cuda.syncthreads_and(thread)
            + 2 * cuda.syncthreads_or(thread)
        )
        if cuda.laneid < 4:
            out[thread, 6] = cuda.all_sync(0xF, thread < 32) + 2 * cuda.any_sync(0xF, thread == 33)

    out = np.zeros((64, 7), np.int64)
    run(warps, 1, 64, out, seed=seed)
    assert out[[2, 31, 35]].tolist() == [
        [3, 1, 3, 3, 3, 42, 1],
        [32, 15, 3, 31, 30, 42, 0],
        [4, 1, 35, 36, 34, 42, 2],
    ]


def test_each_atomic_returns_the_old_value():
    def atomics(cells, old):
        a = cuda.atomic
        old[:6] = (
            a.sub(cells, 0, 7),
            a.max(cells, 1, 9),
            a.min(cells, 2, 1),
            a.exch(cells, 3, 2),
            a.inc(cells, 4, 6),
            a.dec(cells, 5, 9),
        )
        old[6:] = (
            a.cas(cells, 6, 6, 0),
            a.compare_and_swap(cells[7:], 5, 0),
            a.and_(cells, 8, 3),
            a.xor(cells, 9, 3),
        )

    cells, old = np.full(10, 6, np.uint32), np.zeros(10, np.int64)
    run(atomics, 1, 1, cells, old)
    assert cells.tolist() == [2**32 - 1, 9, 1, 2, 0, 5, 0, 6, 2, 5] and set(old) == {6}


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_bitwise_atomics_keep_the_sign_and_the_high_bits(dtype):
    def combine(cells, values):
        value = values[cuda.grid(1)]
        cuda.atomic.and_(cells, 0, value)
        cuda.atomic.or_(cells, 1, value)
        cuda.atomic.xor(cells, 2, value)

    values, cells = np.array([-3, -(2**30) - 5, -17]).astype(dtype), np.array([-1, 0, 0]).astype(dtype)
    run(combine, 1, 3, cells, values)
    assert list(cells) == [ufunc.reduce(values) for ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)]


def test_a_three_dimensional_launch_can_use_local_and_constant_arrays():
    def fill(out):
        x, y, z = cuda.grid(3)
        digits = cuda.local.array(3, int32)
        digits[0], digits[1], digits[2] = x, y, z
        for digit, weight in zip(digits, cuda.const.array_like(TABLE)):  # noqa: B905
            out[x, y, z] += math.sqrt(digit * digit) * weight

    out = np.zeros((4, 3, 2), order="F")
    run(fill, (2, 1, 2), (2, 3, 1), out)
    assert np.array_equal(out, np.tensordot(TABLE, np.indices(out.shape), 1))


def test_numbers_behave_as_numba_compiles_them():
    def arithmetic(small, wide, signed, out, floats):
        out[0] = small[0] + small[0]
        small[1] = small[0] + 100
        out[1] = uint8(small[0] * 3) + int32(2**31)
        out[2] = (signed[0] * 6364136223846793005) >> 33
        wide[1] = (wide[0] * wide[0]) >> np.uint64(40)
        out[3] = -2.7
        floats[1] = 1 / floats[0]

    def arrays():
        return (
            np.array([200, 0], np.uint8),
            np.array([2**63 + 12345, 0], np.uint64),
            np.array([12345]),
            np.zeros(4, np.int64),
            np.zeros(2, np.float32),
        )

    simulated, compiled = arrays(), arrays()
    run(arithmetic, 1, 1, *simulated)
    numba.njit(error_model="numpy")(arithmetic)(*compiled)
    assert [array.tolist() for array in simulated] == [array.tolist() for array in compiled]


def test_floats_overflow_and_divide_by_zero_as_on_a_gpu():
    def kernel(out):
        zero = cuda.grid(1)
        out[:] = (
            1 / (1 + math.exp(1000)),
            1.0 / zero,
            (zero - 2.0) ** 0.5,
            math.log(zero),
            math.acos(2),
            2.0**3,
        )

    out = np.zeros(6)
    run(kernel, 1, 1, out)
    np.testing.assert_array_equal(out, [0, np.inf, np.nan, -np.inf, np.nan, 8])


def test_a_local_constant_may_size_an_array():
    def kernel(out):
        out[cuda.grid(1)] = 0
        rows = 4
        thread, columns = cuda.threadIdx.x, 2
        out[thread] = cuda.shared.array((rows, columns), out.dtype).size

    out = np.zeros(1)
    run(kernel, 1, 1, out)
    assert out[0] == 8


def test_simulating_does_not_replace_the_cuda_module():
    run(lambda: cuda.syncthreads(), 1, 2)
    assert cuda is numba.cuda is device_functions.gpu


def test_a_barrier_in_a_device_function_can_be_used_in_a_loop():
    def kernel(out):
        tile = cuda.shared.array(256, int32)
        for _ in range(3):
            tile[cuda.threadIdx.x] = 1
            device_functions.wait()
            out[cuda.grid(1)] += tile[255 - cuda.threadIdx.x]
            cuda.syncthreads()

    cost = run(kernel, 2, 256, np.zeros(512)).cost
    assert list(cost) == ["out", "tile"] and cost.lane_utilisation == 1
