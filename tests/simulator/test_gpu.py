"""A GPU and the simulator give the same results for the same kernels."""

import numpy as np
import ordered_kernels as ordering
import pytest
import random_programs
import samples
from numba import cuda
from statements import ONLY_ON_A_GPU, PORTABLE, arguments, kernel_of

import explainer as ex

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")]


def copies(values):
    return [np.copy(value) if isinstance(value, np.ndarray) else value for value in values]


def random_launch(seed):
    body = cuda.jit(device=True)(random_programs.program(seed, seed % 2)[0])
    given = (*random_programs.outputs(), *random_programs.columns(seed))
    return lambda *arrays: body(cuda.grid(1), *arrays), 2, random_programs.THREADS // 2, given


LAUNCHES = {
    **{code: lambda code=code: (kernel_of(code), 1, 1, arguments()) for code in (*PORTABLE, *ONLY_ON_A_GPU)},
    **{sample[0].__name__: lambda sample=sample: sample[:4] for sample in samples.VALUES},
    **{f"random {seed}": lambda seed=seed: random_launch(seed) for seed in range(4)},
    "lock": lambda: (ordering.under_a_lock, 3, 1, (*ordering.zeros(1, 1), True)),
    "last block": lambda: (ordering.last_block_sums, 10, 64, (*ordering.zeros(640, 1, 1), True)),
    "grid barrier": lambda: (ordering.reverse_across_blocks, 4, 64, (*ordering.zeros(256, 256), True)),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_gpu_gives_the_same_output_as_the_simulator(name):
    kernel, blocks, threads, given = LAUNCHES[name]()
    simulated, real = copies(given), copies(given)
    ex.simulate(kernel, blocks, threads, *simulated).raise_if_failed()
    cuda.jit(kernel)[blocks, threads](*real)
    for ours, theirs in zip(map(np.asarray, simulated), map(np.asarray, real), strict=True):
        for field in ours.dtype.names or [...]:
            # A GPU fuses multiplications with additions, and has its own math library.
            if ours[field].dtype.kind in "fc":
                np.testing.assert_allclose(ours[field], theirs[field], rtol=1e-6)
            else:
                np.testing.assert_array_equal(ours[field], theirs[field])
