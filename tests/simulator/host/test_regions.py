"""Memory is followed from its allocation, through writes and copies, to its end."""

import numpy as np
import pytest
from numba import cuda

from explainer import simulator


@cuda.jit
def copy(source, target):
    target[cuda.grid(1)] = source[cuda.grid(1)]


@pytest.fixture
def launches():
    with simulator.enabled() as reports:
        yield reports


def unwritten(array):
    copy[1, len(array)](array, cuda.device_array(len(array), array.dtype))
    cuda.synchronize()
    return sum(finding.count for finding in simulator.last_launch().findings)


@pytest.mark.parametrize("use", ["copy[1, 4](a, np.zeros(4))", "a[1:].copy_to_host()", "a[0]"])
@pytest.mark.parametrize("end", ["cuda.close()", "cuda.current_context().reset()", "cuda.gpus[0].reset()"])
@pytest.mark.parametrize("kind", ["device", "managed"])
def test_an_array_ends_with_its_context(launches, kind, end, use):
    a = getattr(cuda, f"{kind}_array")(4)
    a[:] = 0
    eval(end)
    assert unwritten(cuda.to_device(np.zeros(4))) == 0
    eval(use)
    assert [finding.kind for launch in launches for finding in launch.findings] == ["use-after-free"]


def test_a_mapped_array_ends_with_its_with(launches):
    host = np.zeros(4)
    with cuda.mapped(host) as array:
        copy[1, 4](np.ones(4), array)
    copy[1, 4](host, np.zeros(4))
    assert all(launches) and host.all()
    copy[1, 4](array, np.zeros(4))
    assert launches[-1].findings[0].kind == "use-after-free" and "cuda.mapped(host)" in repr(launches[-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.complex128])
def test_what_was_never_written_survives_the_way_there_and_back(launches, dtype):
    array = cuda.device_array(8, dtype)
    copy[1, 3](np.ones(3, dtype), array)
    host = array.copy_to_host()
    assert launches[0].ok and "5 of the 8 elements" in launches[0].not_checked[0]
    assert (unwritten(cuda.to_device(host)), unwritten(host[2:4])) == (5, 1)
    host[4:] = 0
    assert unwritten(host) == 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize(
    "write", [lambda a, value: a.fill(value), lambda a, value: np.asarray(a).fill(value)]
)
def test_no_byte_that_the_host_writes_is_taken_for_poison(launches, dtype, write):
    for byte in (0, 0x5A, 0x7F, 0xA7, 0xFF):
        array = cuda.managed_array(19, dtype)
        write(array, np.full(8, byte, np.uint8).view(dtype)[0])
        assert unwritten(array) == 0


def test_the_host_may_write_back_the_very_bytes_that_were_there(launches):
    array = cuda.managed_array(8, np.uint8)
    array[:5] = array[:5].copy()
    assert unwritten(array) == 3


def test_a_structs_padding_need_not_be_written(launches):
    @cuda.jit
    def fill(structs):
        structs[0].tag, structs[0].value = 1, 2

    structs = cuda.device_array(1, np.dtype([("tag", "i1"), ("value", "f8")], align=True))
    fill[1, 1](structs)
    assert structs.copy_to_host().tolist() == [(1, 2)] and not launches[0].not_checked
