"""Ordinary host code behaves as it would with a GPU."""

import gc
import tracemalloc
from collections import namedtuple

import numba
import numpy as np
import pytest
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float64

import explainer as ex
from explainer import datasets, simulator
from explainer.backends.device import find_gpu

FACTOR = 2


@cuda.jit
def copy(source, target):
    index = cuda.grid(1)
    if index < len(target):
        target[index] = source[index]


@pytest.fixture
def launches():
    with simulator.enabled() as reports:
        yield reports


def kinds(launch):
    return {finding.kind for finding in launch.findings}


def unwritten(array):
    """Return how many of a 1-D array's elements a kernel finds uninitialised."""
    copy.forall(len(array))(array, cuda.device_array(len(array), array.dtype))
    return sum(finding.count for finding in simulator.last_launch().findings)


def test_everything_is_put_back_even_after_an_error():
    before = dict(vars(cuda)), dict(vars(type(copy)))
    with pytest.raises(ZeroDivisionError), simulator.enabled():
        exec("from numba.cuda import to_device as imported_meanwhile", globals())
        assert cuda.to_device is not before[0]["to_device"]
        cuda.jit("void(int64[:])")(lambda values: None)
        raise ZeroDivisionError
    assert {name: getattr(cuda, name) for name in before[0]} == before[0] and vars(type(copy)) == before[1]
    assert globals().pop("imported_meanwhile") is cuda.to_device


def test_an_inner_use_has_its_own_settings_and_reports(launches):
    with simulator.enabled(ignore="all") as inner:
        copy[1, 4](np.ones(2), np.ones(4))
    copy[1, 4](np.ones(2), np.ones(4))
    assert [len(inner), len(launches), inner[0].ok, launches[0].ok] == [1, 1, True, False]


def test_host_arrays_are_copied_there_and_back_one_by_one(launches):
    values, pair = np.arange(4), np.zeros(1, [("a", "i4"), ("b", "f8", 2)])

    @cuda.jit
    def kernel(source, both, record):
        both.target[cuda.grid(1)] = source[3 - cuda.grid(1)]
        cuda.atomic.add(record.b, 1, both.amount)

    kernel[1, 4](values, namedtuple("Both", "target amount")(values, 0.5), pair[0])
    assert values.tolist() == [3, 2, 1, 0] and pair["b"].tolist() == [[0, 2]] and launches[0].ok
    with pytest.raises(ValueError, match="non-contiguous"):
        copy[1, 2](values[::2], values)


def test_hints_skip_a_copy(launches):
    source, target = np.ones(2), np.zeros(2)
    copy[1, 2](source, cuda.In(target))
    assert not target.any()
    copy[1, 2](cuda.Out(source), target)
    assert kinds(launches[1]) == {"uninitialized-read"}


def test_views_share_memory_and_copies_do_not(launches):
    host = np.arange(12.0).reshape(3, 4)
    device = cuda.to_device(host)
    transposed = device.T
    copy[1, 3](np.full(3, -1.0), device[:, 1])
    device.reshape(2, 6)[1, 4:] = 7
    assert np.array_equal(transposed.copy_to_host(), host.T)
    host[:, 1], host[2, 2:] = -1, 7
    assert np.array_equal(device.copy_to_host(), host) and device[2, 3] == 7
    assert np.array_equal(device[1:, ::2].copy_to_host(), host[1:, ::2])
    copy[1, 3](device.ravel()[1:], device[0, :3])
    assert kinds(launches[-1]) == {"race"}


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda array: array + 1, TypeError),
        (lambda array: array[[0, 1]], TypeError),
        (lambda array: array[9], IndexError),
        (lambda array: array.sum(), AttributeError),
        (lambda array: array.copy_to_host(np.zeros(4, np.int8)), TypeError),
        (lambda array: array.copy_to_device(np.zeros(5)), ValueError),
        (lambda array: array[::2].copy_to_device(np.zeros(2)), ValueError),
        (lambda array: copy(array, array), ValueError),
        (lambda array: copy[1, 4](array), TypeError),
        (lambda array: copy[1.5, 4](array, array), TypeError),
        (lambda array: copy[1, 4, 64](array, array), TypeError),
        (lambda array: copy[1, 2048](array, array), CudaAPIError),
        (lambda array: copy[0, 1](array, array), CudaAPIError),
        (lambda array: cuda.device_array(2**50), CudaAPIError),
        (lambda array: cuda.select_device(1), IndexError),
    ],
)
def test_what_a_gpu_refuses_raises(launches, misuse, error):
    with pytest.raises(error):
        misuse(cuda.to_device(np.zeros(4)))


@pytest.mark.parametrize(
    "use",
    [
        lambda: cuda.declare_device("f", "int32()"),
        lambda: cuda.jit(link=["f.cu"])(lambda: None),
        lambda: copy.inspect_asm(),
        lambda: (lambda captured: cuda.jit(lambda: print(captured[0]))[1, 1]())(cuda.device_array(1)),
        lambda: cuda.device_array(1).get_ipc_handle(),
    ],
)
def test_what_is_lacking_is_named(launches, use):
    with pytest.raises(ex.InputError, match=r"does not support .*may be fine on a GPU"):
        use()


def test_what_is_unwritten_follows_slices_and_copies(launches):
    array = cuda.device_array_like(np.zeros(8, np.int32))
    assert unwritten(array) == 8
    array[:3] = 1
    array[6:].copy_to_device(np.zeros(2, np.int32))
    assert (unwritten(array), unwritten(array[2:4])) == (3, 1)
    other = cuda.to_device(np.zeros(8, np.int32))
    other.copy_to_device(array)
    assert unwritten(other) == 3 and unwritten(cuda.to_device(np.zeros(5), copy=False)) == 5


@pytest.mark.parametrize("name", ["pinned_array", "mapped_array", "managed_array"])
def test_the_hosts_own_arrays_are_unwritten_until_either_side_writes(launches, name):
    array = getattr(cuda, name)(6, np.float32)
    assert unwritten(array) == 6
    array[:2] = 1
    copy[1, 1](np.full(1, 5, np.float32), array[2:3])
    assert unwritten(array) == 3 and array[2] == 5


def test_a_signature_is_checked_at_once_and_converts(launches):
    with pytest.raises(numba.TypingError, match="a whole array"):
        cuda.jit("void(float32[:])")(lambda values: print(values + 1))
    assert kinds(launches[0]) == {"kernel-error"}

    @cuda.jit("int32(float32)", device=True)
    def whole(value):
        return value + 0.75 if value > 0 else whole(-value)

    @cuda.jit("void(float64[:], int8)")
    def kernel(out, small):
        out[0], out[1] = whole(out[0]), small

    out = np.array([-(2.0**24) - 1, 0])
    kernel[1, 1](out, 257)
    assert out.tolist() == [2**24, 1]
    with pytest.raises(numba.TypingError, match="no signature of kernel takes a 1-D array of float32"):
        kernel[1, 1](out.astype(np.float32), 1)


def test_globals_freeze_at_the_first_launch(launches, monkeypatch):
    @cuda.jit
    def scale(values):
        values[0] *= FACTOR

    values = np.ones(1)
    for factor in (3, 5):
        monkeypatch.setitem(globals(), "FACTOR", factor)
        scale[1, 1](values)
    assert values[0] == 9


@pytest.mark.parametrize("debug", [False, True])
def test_an_exception_reaches_the_host_only_under_debug(launches, debug):
    @cuda.jit(debug=debug, opt=False)
    def kernel():
        raise KeyError("no")

    try:
        kernel[1, 1]()
        assert not debug
    except KeyError:
        assert debug
    assert kinds(launches[0]) == {"kernel-error"}


def test_streams_dynamic_memory_and_events(launches):
    @cuda.jit
    def size(out):
        out[0] = len(cuda.shared.array(0, np.int32))

    stream, start, end, out = cuda.stream(), cuda.event(), cuda.event(), cuda.device_array(1)
    with stream.auto_synchronize():
        start.record(stream)
        size[1, 1, stream, 40](out)
        end.record(stream)
    assert out[0] == 10 and not launches[0].not_checked
    with pytest.warns(UserWarning, match="not GPU time"):
        assert cuda.event_elapsed_time(start, end) > 0


def test_the_device_says_that_it_is_simulated_and_is_never_taken_for_a_gpu(launches, capsys):
    assert cuda.is_available() and cuda.detect() and "simulated" in capsys.readouterr().out
    with cuda.gpus[0]:
        free, total = cuda.current_context().get_memory_info()
        cuda.current_context().deallocations.clear()
    assert 0 < free <= total and "simulated" in cuda.select_device(0).name == cuda.list_devices()[0].name
    plan = ex.build_plan(*datasets.lesson_graph().relations())
    assert not find_gpu().available and ex.run_plan(plan).backend == "simulator" and not launches
    with pytest.raises(ex.BackendError, match="the simulated runtime has replaced"):
        ex.run_plan(plan, "cuda")


def test_numbas_reduce_generators_and_ufuncs_run_without_findings(launches):
    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = xoroshiro128p_uniform_float64(states, cuda.grid(1))

    @numba.vectorize(["float64(float64, float64)"], target="cuda")
    def add(one, other):
        return one + other

    @numba.guvectorize(["void(float64[:], float64[:])"], "(n)->()", target="cuda")
    def total(row, out):
        out[0] = row.sum()

    out = cuda.device_array(1000)
    draw[10, 100](create_xoroshiro128p_states(1000, seed=1), out)
    values = out.copy_to_host()
    assert len(set(values)) == 1000 and abs(values.mean() - 0.5) < 0.05
    assert cuda.reduce(lambda one, other: one + other)(out) == pytest.approx(values.sum())
    assert np.array_equal(add(out, 1.0).copy_to_host(), values + 1)
    assert total(values.reshape(10, 100)) == pytest.approx(values.reshape(10, 100).sum(axis=1))
    assert len(launches) > 4 and all(launches)


def test_the_last_launch_can_be_drawn(launches):
    copy[2, 32](np.ones(64), np.ones(64))
    assert simulator.last_launch() is launches[0] and ex.viz.plot_sectors(launches[0]).axes


def test_a_loop_of_launches_keeps_neither_traces_nor_arrays(launches):
    def memory_after(count):
        for _ in range(count):
            copy[8, 256](np.ones(20_000), np.ones(2048))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    memory_after(1)
    tracemalloc.start()
    try:
        early, late = memory_after(20), memory_after(200)
    finally:
        tracemalloc.stop()
    assert early < 2_500_000 and late - early < 200 * 3000
    assert len(launches[-1].trace) == launches[0].trace.total == 4096 and launches[0].trace.truncated
