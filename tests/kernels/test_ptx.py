"""Every kernel compiles for an H100, without needing a GPU."""

import inspect
import re
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numba
import pytest
from cases import need
from numba import cuda

import explainer as ex
from explainer import datasets, gpu
from explainer.backends.machines import open_machine
from explainer.backends.run import RunOptions
from explainer.kernels import plain, tuned
from explainer.simulator import Buffer

pytestmark = pytest.mark.toolkit
MODULES = [plain, tuned]
KERNELS = {
    f"{module.__name__.rpartition('.')[2]}.{name}": kernel
    for module in MODULES
    for name, kernel in vars(module).items()
    if hasattr(kernel, "py_func")
    and kernel.py_func.__module__ == module.__name__
    and inspect.signature(kernel.py_func).return_annotation is None
}


@cache
def signatures():
    """The argument types that gpu.py really launches each kernel with."""
    seen = {}

    def as_array(value):
        if isinstance(value, tuple):
            return value._make(map(as_array, value))
        if isinstance(value, Buffer):
            return value.values
        return value.copy() if hasattr(value, "copy") else value

    for kernels in ("plain", "tuned"):
        machine = open_machine("simulator", RunOptions(kernels, threads_per_block=4))
        with patch.object(machine, "run", wraps=machine.run) as run:
            join = gpu.start_join(machine, datasets.lesson_graph().relations(), 8)
            assert join.count() == len(join.rows()) == ex.count_triangles(datasets.lesson_graph())
        for call in run.call_args_list:
            kernel, _, _, *arguments = call.args
            seen.setdefault(kernel, set()).add(tuple(numba.typeof(as_array(value)) for value in arguments))
    return seen


@cache
def compiled(name):
    need(find_spec("numba_cuda"), "numba-cuda, which the dev extra installs on Linux")
    device = SimpleNamespace(compute_capability=(9, 0))
    with patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        kernel = KERNELS[name]
        return [cuda.compile_ptx(kernel.py_func, types, cc=(9, 0))[0] for types in signatures()[kernel]]


def test_every_launched_kernel_is_covered():
    assert set(signatures()) == set(KERNELS.values())


@pytest.mark.parametrize("name", KERNELS)
def test_it_compiles_for_sm_90_with_no_floats(name):
    for ptx in compiled(name):
        assert ".target sm_90" in ptx and ".f64" not in ptx and ".f32" not in ptx


@pytest.mark.parametrize("name", KERNELS)
def test_it_fits_a_block_of_1024_threads_without_spills(name, tmp_path):
    folders = getattr(find_spec("nvidia"), "submodule_search_locations", [])
    ptxas = need([tool for folder in folders for tool in Path(folder).glob("*/bin/ptxas")], "ptxas")[0]
    for ptx in compiled(name):
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [ptxas, "-v", "-arch=sm_90", "--maxrregcount=64", "kernel.ptx"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
