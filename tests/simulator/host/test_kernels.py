"""Gufuncs, extensions and statements that do not compile behave as they do with numba."""

import numba
import numba.cuda.extending
import numba.extending
import numpy as np
import pytest
from numba import cuda, types
from numba.core.errors import UnsupportedBytecodeError

import explainer as ex
from explainer import simulator
from explainer.simulator.frontend.internals import BYTECODE_ERRORS
from explainer.simulator.host.runtime import Runtime
from explainer.simulator.host.switch import switched_on
from explainer.simulator.settings import Settings


def advance(step, state, out):
    state[0] += step[0]
    out[0] = state[0]


def add(step, state, out):
    out[0] = state[0] + step[0]


@pytest.mark.parametrize(
    ("function", "on_device", "final", "named"),
    [(advance, False, 1, ["state"]), (advance, True, 2, []), (add, False, 1, [])],
)
def test_a_gufunc_that_writes_a_host_input_gets_a_note(function, on_device, final, named):
    notes = []
    with switched_on(Runtime(Settings.of(), lambda report, _: notes.extend(report.not_checked))):
        gufunc = numba.guvectorize(["(f8[:], f8[:], f8[:])"], "(n),(n)->(n)", target="cuda")(function)
        state = cuda.to_device(np.ones((3, 1))) if on_device else np.ones((3, 1))
        gufunc(np.ones((3, 1)), state)
        assert state[2, 0] == final
    assert [note.subject for note in notes if note.reason == "gufunc-input"] == named


class BoxType(types.Type):
    pass


@pytest.mark.parametrize("extending", [numba.extending, numba.cuda.extending], ids=["numba", "numba.cuda"])
@pytest.mark.parametrize("use", ["class", "function", "global", "argument", "intrinsic"])
def test_an_extension_is_not_simulated(extending, use):
    if not hasattr(extending, "typeof_impl"):
        pytest.skip("only numba-cuda has an extension API of its own")

    class Box:
        pass

    def make_box():
        pass

    @extending.intrinsic
    def clock(context):
        return types.int64(), None

    box = Box()
    extending.typeof_impl.register(Box)(lambda value, context: BoxType("Box"))
    for maker in (Box, make_box):
        extending.type_callable(maker)(lambda context: lambda: BoxType("Box"))
    kernel = {
        "class": lambda _: print(Box().x),
        "function": lambda _: print(make_box().x),
        "global": lambda _: print(box.x),
        "argument": lambda given: print(given.x),
        "intrinsic": lambda _: print(clock()),
    }[use]
    with pytest.raises(ex.InputError, match="may be fine on a GPU"):
        ex.simulate(kernel, 1, 1, box if use == "argument" else 0)


def test_a_class_that_numba_does_not_know_is_the_users_error():
    class Plain:
        pass

    (finding,) = ex.simulate(lambda: print(Plain().x), 1, 1).findings
    assert (finding.kind, finding.summary) == ("kernel-error", "Plain cannot be called in a kernel")


@pytest.mark.parametrize("in_device_function", [False, True])
def test_an_import_in_a_kernel_raises_numbas_error(in_device_function):
    def root(out):
        import math

        out[0] = math.sqrt(2)

    with simulator.enabled():
        helper = cuda.jit(device=True)(root)
        kernel = cuda.jit((lambda out: helper(out)) if in_device_function else root)
        with pytest.raises(UnsupportedBytecodeError, match="import math") as raised:
            kernel[1, 1](np.zeros(1))
    assert all(isinstance(raised.value, error_type) for error_type in BYTECODE_ERRORS)
