"""numba-cuda's real compiler agrees on what is a kernel, and on the type of each variable."""

from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import patch

import numba
import pytest
import random_programs
import samples
from cases import need
from numba import cuda
from statements import LACKING, ONLY_ON_A_GPU, PORTABLE, REFUSED, arguments, kernel_of

from explainer.simulator.frontend.names.table import context

pytestmark = pytest.mark.toolkit
KERNELS = {
    **{statement: (kernel_of(statement), arguments()) for statement in (*PORTABLE, *ONLY_ON_A_GPU)},
    **{sample[0].__name__: (sample[0], sample[3]) for sample in samples.VALUES},
    **{
        f"random {seed}": (
            random_programs.program(seed, seed % 2)[0],
            (0, *random_programs.outputs(), *random_programs.columns(seed)),
        )
        for seed in range(4)
    },
}


def compile_for_a_gpu(kernel, given):
    """Return the types that the compiler gave the kernel's variables."""
    need(find_spec("numba_cuda"), "numba-cuda, which the dev extra installs on Linux")
    from numba.cuda import compiler

    results, compile_cuda = [], compiler.compile_cuda

    def recording(*args, **kwargs):
        results.append(compile_cuda(*args, **kwargs))
        return results[-1]

    device = SimpleNamespace(compute_capability=(9, 0))
    with (
        patch("numba.cuda.dispatcher.get_current_device", return_value=device),
        patch.object(compiler, "compile_cuda", recording),
    ):
        cuda.compile_ptx(kernel, tuple(map(numba.typeof, given)), cc=(9, 0))
    return results[-1].type_annotation.typemap


def named(types):
    """Return the types that each of the user's variables takes. SSA numbers their versions in no fixed way."""
    plain = (numba.types.Number, numba.types.Boolean, numba.types.Array, numba.types.BaseTuple)
    pairs = ((name.split(".")[0], numba.types.unliteral(kind)) for name, kind in types.items())
    return {
        (name, str(kind))
        for name, kind in pairs
        if isinstance(kind, plain)
        and name.isidentifier()
        and not name.startswith(("bool", "arg", "closure__"))
    }


@pytest.mark.parametrize("name", KERNELS)
def test_what_runs_compiles_with_the_same_types(name):
    kernel, given = KERNELS[name]
    theirs = compile_for_a_gpu(kernel, given)
    with context().session():
        ours = context().typed(kernel, tuple(map(numba.typeof, given))).types
    assert named(ours) == named(theirs) != set()


@pytest.mark.parametrize("statement", LACKING)
def test_what_the_simulator_lacks_does_compile(statement):
    assert compile_for_a_gpu(kernel_of(statement), arguments())


@pytest.mark.parametrize(
    ("kernel", "given"),
    [
        *(pytest.param(kernel_of(statement), arguments(), id=statement) for statement in REFUSED),
        *(pytest.param(sample[0], sample[3], id=sample[0].__name__) for sample in samples.REFUSED),
    ],
)
def test_what_is_refused_does_not_compile(kernel, given):
    with pytest.raises(Exception) as raised:  # Typing, lowering and the linker each have their own.
        compile_for_a_gpu(kernel, given)
    assert any("numba" in str(entry.path) for entry in raised.traceback)
