"""`simulate` and `kernel[...]` are one path."""

import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from numba import cuda

import explainer as ex
from explainer import simulator
from explainer.simulator.checks import shadow


@cuda.jit
def bump(a):
    a[cuda.grid(1)] += 1


def test_simulate_takes_the_runtimes_arrays_and_is_not_one_of_its_launches():
    with simulator.enabled() as launches:
        values = cuda.to_device(np.arange(4))
        assert ex.simulate(bump, 1, 4, values).ok and not launches
    assert values.copy_to_host().tolist() == [1, 2, 3, 4]


def test_each_thread_has_its_own_session():
    both, seen = threading.Barrier(2), {}

    def work(threads):
        with simulator.enabled() as launches:
            both.wait()
            bump[1, threads](np.zeros(2))
            both.wait()
        seen[threads] = [launch.ok for launch in launches]

    workers = [threading.Thread(target=work, args=(threads,)) for threads in (2, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, workers))
    assert seen == {2: [True], 3: [False]}


def test_a_launch_that_runs_out_of_memory_leaves_the_arrays_as_they_were(monkeypatch):
    def scarce(shape, *_):
        if shape[0] > 200_000:
            raise MemoryError
        return np.empty(shape, np.int32)

    monkeypatch.setattr(shadow, "allocate", scarce)
    values = np.arange(1 << 18)
    with pytest.raises(ex.InputError, match="more memory than is free"):
        ex.simulate(bump, 1 << 10, 1 << 8, values)
    assert (values == np.arange(1 << 18)).all()


def test_without_numbas_cuda_target_each_way_in_says_what_to_install():
    program = """
import sys
sys.modules["numba.cuda"] = None
import explainer as ex
plan = ex.build_plan(*ex.datasets.lesson_graph().relations())
for use in (
    lambda: ex.simulate(lambda: None, 1, 1),
    lambda: ex.simulator.enabled().__enter__(),
    lambda: ex.run_plan(plan, "simulator"),
    lambda: ex.exercises.check("count_kernel", lambda a, b, c: None),
):
    try:
        use()
    except ex.BackendError as error:
        print("pip install numba-cuda" in str(error))
print(len(ex.run_plan(plan).triangles))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == [*["True"] * 4, "11"], done.stderr


@pytest.mark.parametrize("index", [3, 4], ids=["right", "with a finding"])
@pytest.mark.parametrize("way", ["simulate", "runtime"])
def test_arrays_are_freed_without_waiting_for_the_collector(way, index):
    def kernel(pair, index):
        pair[0][index] = pair[1]

    def launch():
        if way == "simulate":
            ex.simulate(kernel, 1, 1, (array := np.zeros(4), 1), index)
            return weakref.ref(array)
        with simulator.enabled():
            cuda.jit(kernel)[1, 1]((array := cuda.to_device(np.zeros(4)), 1), index)
        return weakref.ref(array.gpu_data.data)

    launch()
    gc.disable()
    try:
        assert launch()() is None
    finally:
        gc.enable()
