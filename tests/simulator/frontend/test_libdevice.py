import math

import numpy as np
import pytest
from numba import cuda

import explainer as ex


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("fast_sinf", np.float32([0.5]), math.sin(0.5)),
        ("rsqrt", [0.25], 2),
        ("normcdf", [0.0], 0.5),
        ("round", [-2.5], -3),
        ("rint", [-2.5], -2),
        ("cospi", [3.0], -1),
        ("saturatef", np.float32([1.5]), 1),
        ("float_as_int", np.float32([1]), 0x3F800000),
        ("double2int_ru", [1.25], 2),
        ("clz", np.int32([1]), 31),
        ("umulhi", np.int32([-1, 2]), 1),
        ("mulhi", np.int32([-1, 2]), -1),
    ],
)
def test_a_function_gives_its_documented_value(name, given, expected):
    function, out = getattr(cuda.libdevice, name), np.zeros(1)

    def kernel(out, given):
        out[0] = function(*given)

    assert ex.simulate(kernel, 1, 1, out, tuple(given)).ok and out[0] == pytest.approx(expected)
