"""The simulated runtime allows and refuses what numba does. The real class needs no driver until it copies."""

import ctypes
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda
from numba.cuda.cudadrv import devicearray, devices

from explainer import simulator
from explainer.simulator.frontend.internals import device_attribute_names

VIEWS = ["a", "a[1:]", "a[:, 0]", "a[:, 1:3]", "a[::2]", "a[1]", "a[1, ::2]", "a[:1]", "a[:0]"]
USES = """v|v.ravel()|v.ravel("F")|v.reshape(-1)|v.reshape(v.size)|v.reshape(1, v.size)|v.reshape(v.size, 1, order="F")
v.reshape(5, 7)|v.squeeze()|v.squeeze(0)|v.view(np.int64)|v.view(np.int32)|[part.shape for part in v.split(2)]
v.flags["C_CONTIGUOUS"]|v.flags.c_contiguous|v.is_f_contiguous()|v.alloc_size|v.nbytes|len(v)|v.itemsize|v.sum|v.astype
v.flatten|v.copy|v + 1|-v|v[9]|v[..., 0:1]|v[None]|v[[0]]|v[0.5]|v[:, :, :]|v.transpose((0, 0))"""


class Pointer(SimpleNamespace):
    """Enough of the driver's memory for views."""

    def __init__(self, size=96):
        address = ctypes.c_void_p(256)
        super().__init__(__cuda_memory__=True, device_pointer=address, device_ctypes_pointer=address)
        self.owner, self._cuda_memsize_ = self, size

    def view(self, start, stop=None):
        return Pointer((self._cuda_memsize_ if stop is None else stop) - start)


def outcome(code, array):
    try:
        result = eval(code[1], {"np": np, "v": eval(code[0], {"a": array})})
    except Exception:
        return "refused"
    return (
        (result.shape, result.dtype, result.size and result.squeeze().strides)
        if hasattr(result, "bind")
        else result
    )


@pytest.mark.parametrize("order", "CF")
def test_a_device_array_answers_as_the_real_one_does(order, monkeypatch):
    if not hasattr(devicearray, "DeviceNDArray") or not hasattr(devices, "_runtime"):
        pytest.skip("numba's simulator is on")
    monkeypatch.setattr(type(devices._runtime), "ensure_context", lambda _: np.errstate())
    monkeypatch.setattr(devices, "get_context", lambda: None)
    host = np.zeros((3, 4), order=order)
    cases = list(itertools.product(VIEWS, USES.replace("\n", "|").split("|")))
    real = devicearray.DeviceNDArray(host.shape, host.strides, host.dtype, gpu_data=Pointer())
    expected = {case: outcome(case, real) for case in cases}
    assert 0.2 < list(expected.values()).count("refused") / len(cases) < 0.8
    with simulator.enabled():
        found = {case: outcome(case, cuda.to_device(host)) for case in cases}
    assert {case: (expected[case], found[case]) for case in cases if expected[case] != found[case]} == {}


def test_every_attribute_of_a_device_has_a_value():
    with simulator.enabled():
        device = cuda.get_current_device()
        values = {name: getattr(device, name) for name in device_attribute_names()}
        assert len(values) > 80 and all(type(value) is int for value in values.values())
        assert (values["WARP_SIZE"], values["TOTAL_CONSTANT_MEMORY"]) == (32, 65536) and values["CLOCK_RATE"]
        assert not hasattr(device, "WRAP_SIZE")


@pytest.mark.parametrize(
    ("blocks", "shape", "noted"),
    [(1, (np.int64(2),), ""), (np.int64(1), 2, "launch's size"), (1, np.int32(2), "whole shape")],
)
def test_what_only_numba_cuda_refuses_is_noted(blocks, shape, noted):
    with simulator.enabled() as launches:
        cuda.jit(lambda array: None)[blocks, 1](cuda.device_array(shape))
    (launch,) = launches
    assert launch.ok and [noted in note for note in launch.not_checked] == ([True] if noted else [])


def test_a_kernel_with_a_grid_barrier_is_cooperative():
    def waits():
        cuda.cg.this_grid().sync()

    with simulator.enabled():
        kernels = [cuda.jit("void()")(function) for function in (lambda: None, waits)]
        assert [kernel.overloads[()].cooperative for kernel in kernels] == [False, True]
