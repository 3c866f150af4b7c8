"""The same tests of the kernels, run on the simulator and on a GPU."""

import numpy as np
import pytest
from cases import EDGE_CASES, REFERENCE, check_reference, check_run, run_python

import explainer as ex
from explainer import datasets, gpu
from explainer.backends.machines import open_machine
from explainer.backends.run import KERNELS, RunOptions

BACKENDS = ["simulator", pytest.param("cuda", marks=pytest.mark.gpu)]
everywhere = pytest.mark.parametrize("backend", BACKENDS)
all_kernels = pytest.mark.parametrize("kernels", KERNELS)


@everywhere
@all_kernels
@pytest.mark.parametrize("name", REFERENCE)
def test_every_array_equals_the_reference(name, kernels, backend):
    assert check_reference(name, backend=backend, kernels=kernels, threads_per_block=16).backend == backend


@everywhere
@all_kernels
@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_match_the_oracle(name, kernels, backend):
    check_run(*EDGE_CASES[name], 7, backend=backend, kernels=kernels, threads_per_block=4)


@everywhere
@all_kernels
@pytest.mark.parametrize(
    ("unit", "threads"), [(1, 1), (1, 3), (5, 2), (64, 31), (50, 33), (70, 96), (1024, 1024), (2**70, 7)]
)
def test_any_unit_works_with_any_thread_count(unit, threads, kernels, backend):
    relations = [list(relation) for relation in datasets.uniform(rows=45, keys=9)]
    check_run(*relations, unit, backend=backend, kernels=kernels, threads_per_block=threads)


@everywhere
@all_kernels
@pytest.mark.parametrize("budget", [1, 700])
def test_waves_give_the_same_run(budget, kernels, backend):
    check_reference("skewed", backend=backend, kernels=kernels, threads_per_block=4, memory_budget=budget)


@everywhere
@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_the_scan_is_right_at_any_length(threads, backend):
    machine = open_machine(backend, RunOptions(threads_per_block=threads))
    for length in (0, 1, 2, 3, 7, 8, 9, 63, 64, 65, 130):
        values = np.random.default_rng(length).integers(0, 2**40, length)
        prefix = machine.empty(length + 1, np.int64)
        gpu.exclusive_scan(machine, machine.upload(values), prefix)
        assert machine.download(prefix).tolist() == [0, *np.cumsum(values)]


@everywhere
def test_the_answer_functions_run_on_each_backend(backend):
    graph = datasets.karate_club()
    relations = graph.relations()
    assert ex.count_triangles(graph, backend=backend) == ex.count_join(*relations, backend=backend) == 45
    assert np.array_equal(ex.list_triangles(graph, backend=backend), ex.list_triangles(graph, backend="cpu"))
    batches = list(ex.iter_join(*relations, batch_rows=20, backend=backend))
    assert np.array_equal(np.concatenate(batches), ex.triangle_join(*relations, backend=backend))
    assert ex.triangle_join([], [], [], backend=backend).shape == (0, 3)


@pytest.mark.gpu
@all_kernels
def test_a_large_graph_matches_the_cpu(kernels):
    plan = ex.build_plan(*datasets.kronecker(14).relations())
    run, cpu = ex.run_plan(plan, "cuda", kernels, memory_budget=1 << 24), ex.run_plan(plan, "cpu")
    assert np.array_equal(run.triangles, cpu.triangles)
    assert np.array_equal(run.block_offsets, cpu.block_offsets)


@pytest.mark.gpu
def test_a_device_counts_past_32_bits():
    keys = np.indices((1700, 1700)).reshape(2, -1).T
    assert ex.count_join(keys, keys, keys, backend="cuda") == 1700**3 > 2**32


def test_no_work_means_no_count_or_write_launch():
    run = ex.run_plan(ex.build_plan([(0, 1)], [], []), "simulator")
    assert [launch.kernel for launch in run.launches] == ["plan_rows", "scan_tiles"]


def test_a_plan_too_large_to_simulate_is_refused_at_once():
    with pytest.raises(ex.InputError, match=r"too large to simulate.*backend='cpu'"):
        ex.run_plan(ex.build_plan(*datasets.kronecker(16).relations()), "simulator")


def test_the_kernels_pass_on_numbas_simulator_without_our_simulators_packages():
    code = """
import sys
sys.modules.update(dict.fromkeys(["tree_sitter", "ipywidgets", "nbval"]))
from cases import *
from explainer.backends import device
device.find_gpu = lambda: device.Availability(True, "numba's simulator")  # No backend would take it.
for name in REFERENCE:
    assert check_reference(name, threads_per_block=4).backend == "cuda"
for case in EDGE_CASES.values():
    if len(case[0]) < 100:  # That simulator takes a tenth of a second per block.
        check_run(*case, 7, threads_per_block=3, memory_budget=400)
"""
    run_python(code, NUMBA_ENABLE_CUDASIM="1")


def test_our_simulator_works_beside_numbas():
    code = "from cases import *; check_reference('clique', backend='simulator', threads_per_block=4)"
    run_python(code, NUMBA_ENABLE_CUDASIM="1")


def test_counting_triangles_loads_no_simulator_module_on_the_cpu_or_the_gpu_path():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "psutil", "networkx", "matplotlib", "tree_sitter", "ipywidgets"]))
import explainer as ex
from explainer.backends import choice
edges = [(0, 1), (0, 2), (1, 2)]
print(ex.count_triangles(edges), "numba" in sys.modules)
choice.GPU_MIN_ROWS = 0
print(ex.count_triangles(edges))  # It looks for a GPU, and finds none.
from explainer.backends import device
device.find_gpu = lambda: device.Availability(True, "numba's simulator")
print(ex.run_plan(ex.build_plan(edges, edges, edges), threads_per_block=2).backend)
print([name for name in sys.modules if name.startswith("explainer.simulator")])
"""
    assert run_python(code, NUMBA_ENABLE_CUDASIM="1").splitlines() == ["1 False", "1", "cuda", "[]"]


def test_the_package_and_its_pytest_plugin_load_nothing():
    code = """
import sys, pytest
before = set(sys.modules)
import explainer.pytest_plugin
loaded = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
assert {name for name in loaded if name[0] != "_"} == {"explainer"}, loaded
assert sum(name.startswith("explainer") for name in sys.modules) == 4
"""
    run_python(code)
