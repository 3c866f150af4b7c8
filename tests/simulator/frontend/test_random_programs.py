"""Random programs give, bit for bit, what numba compiles them to."""

import numba
import numpy as np
import pytest
from numba import cuda
from random_programs import THREADS, columns, outputs, program

import explainer as ex


@pytest.mark.parametrize("has_control_flow", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_gives_what_njit_gives(seed, has_control_flow):
    body, source = program(seed, has_control_flow)
    compiled, simulated, expected, given = (
        numba.njit(error_model="numpy")(body),
        outputs(),
        outputs(),
        columns(seed),
    )
    for thread in range(THREADS):
        compiled(thread, *expected, *given)
    ex.simulate(
        lambda *arrays: compiled(cuda.grid(1), *arrays), 2, THREADS // 2, *simulated, *given
    ).raise_if_failed()
    for ours, numbas in zip(simulated, expected, strict=True):
        np.testing.assert_array_equal(ours, numbas, source)
