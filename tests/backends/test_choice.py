"""Options, the choice of backend, and what happens when a GPU fails. The GPU is a fake one."""

import json
import re
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from cases import run_python
from numba import cuda

import explainer as ex
from explainer import datasets, gpu
from explainer.backends import choice, device
from explainer.cli import main
from explainer.kernels import plain

KARATE = datasets.karate_club()
PLAN = ex.build_plan(*KARATE.relations(), 4)


class DriverError(Exception):
    code = 2


class FakeDeviceArray(np.ndarray):
    def copy_to_host(self):
        return np.array(self)


class FakeCuda:
    """numba.cuda with a GPU that has `free` bytes, and whose kernels run on our simulator."""

    def __init__(self):
        self.free, self.error, self.capability, self.launched, self.fail_at = 10**9, None, (9, 0), [], None

    def is_available(self):
        return self.error is None

    def cuda_error(self):
        return self.error

    def get_current_device(self):
        return SimpleNamespace(name=b"Fake 100", compute_capability=self.capability)

    def current_context(self):
        return SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=self.free))

    def device_array(self, shape, dtype):
        return self.to_device(np.zeros(shape, dtype))

    def to_device(self, values):
        if values.nbytes > self.free:
            raise DriverError("Call to cuMemAlloc failed")
        array = values.copy().view(FakeDeviceArray)
        self.free -= values.nbytes
        weakref.finalize(array, lambda size: setattr(self, "free", self.free + size), values.nbytes)
        return array

    def compile(self, kernel):
        fake = self

        class Compiled:
            def __getitem__(self, shape):
                name = kernel.py_func.__name__
                fake.launched.append(name)
                if fake.capability < (7, 5):
                    raise RuntimeError("unsupported architecture")
                if (name, fake.launched.count(name)) == fake.fail_at:
                    raise DriverError("Call to cuLaunchKernel failed")
                return lambda *arguments: ex.simulate(kernel, *shape, *arguments).raise_if_failed()

        return Compiled()


@pytest.fixture
def fake_gpu(monkeypatch):
    fake = FakeCuda()
    monkeypatch.setattr(device, "cuda", fake)
    monkeypatch.setattr(device, "_with_register_limit", fake.compile)
    monkeypatch.setattr(device, "_try_gpu", device._try_gpu.__wrapped__)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return fake


def test_auto_takes_a_gpu_for_any_plan_and_for_a_large_answer(fake_gpu, monkeypatch):
    run = ex.run_plan(PLAN, threads_per_block=4)
    assert (run.backend, len(run.triangles)) == ("cuda", 45) and "Fake 100" in run.reason
    for least, launches in ((KARATE.edge_count + 1, 0), (KARATE.edge_count, 1)):
        monkeypatch.setattr(choice, "GPU_MIN_ROWS", least)
        fake_gpu.launched.clear()
        assert ex.count_triangles(KARATE) == 45 and fake_gpu.launched.count("count_hits") == launches


@pytest.mark.parametrize(
    ("inputs", "with_gpu", "without_gpu"),
    [
        ({"row_count": choice.GPU_MIN_ROWS - 1}, ("cpu", False), "cpu"),
        ({"row_count": choice.GPU_MIN_ROWS}, ("cuda", True), "cpu"),
        ({"steps": choice.QUICK_SIMULATION_STEPS}, ("cuda", True), "simulator"),
        ({"steps": choice.QUICK_SIMULATION_STEPS + 1}, ("cuda", True), "cpu"),
        ({"steps": choice.QUICK_SIMULATION_STEPS + 1, "needs_kernels": True}, ("cuda", False), "simulator"),
        ({"needs_kernels": True}, ("cuda", False), "simulator"),
    ],
)
def test_auto_depends_on_the_arguments_and_on_whether_there_is_a_gpu(fake_gpu, inputs, with_gpu, without_gpu):
    chosen = choice.choose_backend("auto", **inputs)
    assert (chosen.backend, chosen.may_fall_back) == with_gpu
    fake_gpu.error = "CUDA_ERROR_NO_DEVICE"
    assert choice.choose_backend("auto", **inputs).backend == without_gpu


def test_the_reason_for_falling_back_does_not_depend_on_its_punctuation():
    error = choice.GpuOutOfMemory("no room. None at all")
    assert choice.Choice("cuda", "", may_fall_back=True).fall_back(error).reason == "no room. None at all"


def test_waves_fit_in_the_free_memory(fake_gpu):
    fake_gpu.free = 5000
    run = ex.run_plan(PLAN, "cuda", threads_per_block=4)
    assert ex.verify_plan(run, *KARATE.relations()).ok and fake_gpu.launched.count("write_triangles") > 1


def test_out_of_memory_falls_back_to_the_cpu_only_under_auto(fake_gpu, monkeypatch):
    fake_gpu.free = 1000
    run = ex.run_plan(PLAN)
    assert (run.backend, len(run.triangles)) == ("cpu", 45)
    assert re.fullmatch(r"the GPU ran out of memory, with no room for \d+ bytes", run.reason)
    monkeypatch.setattr(choice, "GPU_MIN_ROWS", 0)
    assert ex.count_triangles(KARATE) == ex.count_join(*KARATE.relations()) == 45
    assert len(ex.list_triangles(KARATE)) == 45
    for ask in (lambda: ex.run_plan(PLAN, "cuda"), lambda: gpu.run_kernels(PLAN)):
        with pytest.raises(ex.BackendError, match=r"ran out of memory.*backend='cpu'"):
            ask()


def test_iter_join_resumes_on_the_cpu_when_the_gpu_runs_out_of_memory(fake_gpu, monkeypatch):
    relations = datasets.kronecker(7).relations()
    expected = ex.triangle_join(*relations)
    monkeypatch.setattr(choice, "GPU_MIN_ROWS", 0)
    fake_gpu.free, fake_gpu.fail_at = 100_000, ("write_triangles", 2)
    assert np.array_equal(np.concatenate(list(ex.iter_join(*relations, batch_rows=100))), expected)
    assert fake_gpu.launched.count("write_triangles") == 2


def test_the_command_reports_falling_back_to_the_cpu(fake_gpu, monkeypatch, tmp_path, capsys):
    np.savetxt(tmp_path / "edges.txt", np.asarray(KARATE.relations()[0]), "%d")
    monkeypatch.setattr(choice, "GPU_MIN_ROWS", 0)
    fake_gpu.free = 1000
    assert main(["triangles", str(tmp_path / "edges.txt"), "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["backend"] == "cpu" and "backend: cpu (the GPU ran out of memory" in err


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (
            {"error": "Call to cuInit results in CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"},
            "SYSTEM_DRIVER_MISMATCH",
        ),
        ({"error": "\nCUDA driver library cannot be found."}, "no CUDA GPU found"),
        ({"error": "Call to cuInit results in CUDA_ERROR_NO_DEVICE (100)"}, "no CUDA GPU found"),
        ({"is_available": lambda: False}, "NVVM, is missing"),
        (
            {"capability": (7, 0)},
            "unsupported architecture. This GPU has compute capability 7.0, so it needs the cuda12",
        ),
        ({"free": 0}, "ran out of memory"),
    ],
)
def test_a_run_and_the_doctor_say_why_there_is_no_gpu(fake_gpu, state, cause, capsys):
    vars(fake_gpu).update(state)
    run = ex.run_plan(PLAN, threads_per_block=4)
    assert run.backend == "simulator" and cause in run.reason
    assert main(["doctor"]) == 0 and cause in capsys.readouterr().out
    with pytest.raises(ex.BackendError, match=r"cuda12.*Pascal and Volta"):
        ex.count_triangles(KARATE, backend="cuda")


def test_finding_a_gpu_restores_the_alias_that_numba_cuda_needs(fake_gpu, monkeypatch):
    monkeypatch.setattr(np, "row_stack", None, raising=False)
    monkeypatch.delattr(np, "row_stack")
    assert device.find_gpu().available and vars(np)["row_stack"] is np.vstack


def test_without_a_gpu_auto_simulates_only_what_is_quick(fake_gpu):
    fake_gpu.error = "CUDA_ERROR_NO_DEVICE"
    large = ex.run_plan(ex.build_plan(*datasets.kronecker(14).relations()))
    assert large.backend == "cpu" and "too large to simulate" in large.reason


@pytest.mark.parametrize("backend", ["cpu", "simulator", "cuda"])
@pytest.mark.parametrize("field", ["xy_yz_start", "xy_xz_end", "xy_work_prefix"])
def test_every_backend_makes_its_own_plan_of_the_relations(fake_gpu, backend, field):
    corrupt = ex.WorkPlan(**vars(PLAN) | {field: np.zeros_like(getattr(PLAN, field))})
    assert ex.verify_plan(ex.run_plan(corrupt, backend, threads_per_block=4), *KARATE.relations()).ok


@pytest.mark.parametrize("backend", choice.BACKENDS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "gpu"}, "unknown backend 'gpu'"),
        ({"kernels": "fast"}, "unknown kernels 'fast'"),
        ({"threads_per_block": 0}, "threads_per_block .* from 1 to 1,024, not 0"),
        ({"threads_per_block": 1025}, "threads_per_block"),
        ({"memory_budget": 0}, "memory_budget"),
        ({"seed": "one"}, "seed"),
        ({"plan": KARATE}, "must be a WorkPlan"),
    ],
)
def test_a_bad_option_is_named_on_every_backend(backend, options, message):
    with pytest.raises(ex.InputError, match=message):
        ex.run_plan(**{"plan": PLAN, "backend": backend} | options)


@pytest.mark.parametrize("first", ["import numba", "import numba.cuda", "import explainer.gpu"])
@pytest.mark.parametrize(
    "switch", ["os.environ['NUMBA_ENABLE_CUDASIM'] = '1'", "numba.config.ENABLE_CUDASIM = 1"]
)
def test_numbas_simulator_may_be_switched_on_late(first, switch):
    run_python(f"""
import os, numba
{first}
{switch}
numba.config.reload_config()
from cases import check_reference
check_reference("clique", threads_per_block=2)
""")


def test_auto_never_takes_numbas_simulator_whose_threads_may_not_share_an_array():
    code = """
from cases import check_reference
from explainer import gpu
for kernels in ("plain", "tuned"):
    run = check_reference("clique", threads_per_block=4, kernels=kernels)
    print(run.backend, gpu.run_kernels(run.plan, kernels=kernels, threads_per_block=4).backend)
"""
    assert run_python(code, NUMBA_ENABLE_CUDASIM="1").split() == ["simulator"] * 4


def test_a_users_kernel_does_not_fall_back_to_the_cpu(fake_gpu):
    fake_gpu.fail_at = "plan_rows", 1
    with pytest.raises(ex.BackendError, match="out of memory"):
        ex.run_plan(PLAN, kernels={"plan_rows": plain.plan_rows})


def test_a_users_outputs_hold_a_poison_value_on_a_gpu_until_written(fake_gpu):
    with pytest.raises(ex.CheckFailed, match="never written"):
        ex.run_plan(PLAN, "cuda", {"plan_rows": cuda.jit(lambda plan, work: None)})


def test_a_users_options_survive_the_limit_on_registers():
    options = device._with_register_limit(cuda.jit(fastmath=True)(lambda: None)).targetoptions
    assert options["fastmath"] and options["max_registers"] == 64
