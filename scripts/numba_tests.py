"""Count how many of numba's own tests of kernels pass on our simulator, and on numba's.

They run where numba installed them. This file is also the pytest plugin that picks them and records the outcomes.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

FILES = """
array array_args array_methods atomics blackscholes boolean casting complex complex_kernel constmem cooperative_groups
cuda_jit_no_types device_func enums exception forall freevar frexp_ldexp globals gufunc gufunc_scalar idiv intrinsics
iterators lang laplace localmem mandel math matmul montecarlo nondet operator powi print py2_div_issue random
record_dtype recursion reduction retrieve_autoconverted_arrays slicing sm sm_creation sync transpose ufuncs userexc
vectorize vectorize_complex vectorize_decor vectorize_device vectorize_scalar_arg warp_ops
"""
# A test is left out if its name or its source mentions compiled code, half precision, dates or extension types.
LEFT_OUT = re.compile(
    r"ptx|inspect_|_asm|sass|llvm|declare_device|fp16|float16|\bf2\b|datetime|timedelta|struct_model|TestStruct",
    re.IGNORECASE,
)
SECONDS_PER_TEST = 60
RUNS = {
    "ours": (["--simulate-cuda"], {}),
    "ours, with findings ignored": (["--simulate-cuda", "--simulate-ignore=all"], {}),
    "numba's": ([], {"NUMBA_ENABLE_CUDASIM": "1"}),
}


def pytest_configure() -> None:
    from numba.cuda import testing

    testing.skip_on_cudasim = lambda reason: lambda test: test


def pytest_collection_modifyitems(items: list[Any]) -> None:
    import inspect

    items[:] = [item for item in items if not LEFT_OUT.search(item.name + inspect.getsource(item.function))]


def outcome(tags: set[str]) -> str:
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def outcomes(options: list[str], variables: dict[str, str]) -> Counter[str]:
    modules = [f"numba.cuda.tests.cudapy.test_{name}" for name in FILES.split()]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "-p", Path(__file__).stem]
        command += ["--junitxml=results.xml", "--numprocesses=auto"]
        command += [f"--timeout={SECONDS_PER_TEST}", "--timeout-method=thread", "--max-worker-restart=1000"]
        environment = os.environ | variables | {"PYTHONPATH": str(Path(__file__).resolve().parent)}
        subprocess.run(
            [*command, *options, "--pyargs", *modules], cwd=folder, env=environment, capture_output=True
        )
        tests = ElementTree.parse(Path(folder) / "results.xml").iter("testcase")
        tags = {(test.get("classname"), test.get("name")): {child.tag for child in test} for test in tests}
    return Counter(map(outcome, tags.values()))


if __name__ == "__main__":
    for name, run in RUNS.items():
        counts = outcomes(*run)
        print(
            f"{name}: {counts['passed']} of {counts.total()} pass, and {counts['skipped']} skip", flush=True
        )
