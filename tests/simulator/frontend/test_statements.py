"""What people write in kernels runs with numba's values, or is refused in a sentence."""

import numba
import numpy as np
import pytest
import samples
from numba import cuda
from statements import LACKING, ONLY_ON_A_GPU, PORTABLE, REFUSED, arguments, kernel_of

import explainer as ex


def copied(given):
    return [np.copy(argument) if isinstance(argument, np.ndarray) else argument for argument in given]


@pytest.mark.parametrize("statement", PORTABLE)
def test_a_statement_gives_what_njit_gives(statement):
    simulated, compiled = arguments(), arguments()
    ex.simulate(kernel_of(statement), 1, 1, *simulated).raise_if_failed()
    numba.njit(kernel_of(statement))(*compiled)
    for ours, numbas in zip(simulated, compiled, strict=True):
        for name in ours.dtype.names or [...]:
            np.testing.assert_allclose(ours[name], numbas[name], rtol=1e-14)


@pytest.mark.parametrize("statement", ONLY_ON_A_GPU)
def test_a_statement_for_a_gpu_gives_its_value(statement):
    given = arguments()
    ex.simulate(kernel_of(statement), 1, 1, *given).raise_if_failed()
    assert given[-1][0] == ONLY_ON_A_GPU[statement]


@pytest.mark.parametrize("statement", REFUSED)
def test_a_refusal_is_one_sentence_with_its_line_and_nothing_runs(statement):
    given = arguments()
    (finding,) = ex.simulate(kernel_of(f"o[3] = 1 | {statement}"), 1, 1, *given).findings
    assert finding.kind == "kernel-error" and finding.line in (3, 4) and not given[-1].any()
    assert REFUSED[statement] in finding.summary
    assert "\n" not in finding.summary and len(finding.summary) < 250


@pytest.mark.parametrize("statement", LACKING)
def test_what_the_simulator_lacks_is_not_called_a_fault(statement):
    with pytest.raises(ex.InputError, match=r"line 2 of kernel.*may be fine on a GPU"):
        ex.simulate(kernel_of(statement), 1, 1, *arguments())


@pytest.mark.parametrize("sample", samples.REFUSED, ids=lambda sample: sample[0].__name__)
def test_a_reported_kernel_that_numba_refuses_is_refused(sample):
    *launch, given = sample
    assert [finding.kind for finding in ex.simulate(*launch, *given).findings] == ["kernel-error"]


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("sample", samples.VALUES, ids=lambda sample: sample[0].__name__)
def test_a_reported_kernel_gives_its_value(sample, seed):
    *launch, given, expected = sample
    given = copied(given)
    ex.simulate(*launch, *given, seed=seed).raise_if_failed()
    assert given[-1][0] == expected


def test_a_struct_or_a_named_tuple_can_be_an_argument():
    def kernel(body, pair, out):
        out[0] = body.at[2] + pair[0][1] * pair[1]

    out = np.zeros(1)
    ex.simulate(kernel, 1, 1, arguments()[4][1], (np.arange(3), 10), out).raise_if_failed()
    assert out[0] == 15


def test_each_thread_may_choose_another_array():
    def kernel(even, odd):
        thread = cuda.grid(1)
        chosen = odd if thread % 2 else even[::-1]
        chosen[thread // 2] = thread

    even, odd = np.zeros(3), np.zeros(3)
    ex.simulate(kernel, 2, 3, even, odd).raise_if_failed()
    assert (even.tolist(), odd.tolist()) == ([4, 2, 0], [1, 3, 5])


def test_print_writes_a_line_for_each_thread(capsys):
    ex.simulate(lambda: print("thread {", cuda.grid(1), 0.5), 1, 2)
    assert capsys.readouterr().out == "thread { 0 0.500000\nthread { 1 0.500000\n"


def test_a_changed_global_is_seen():
    kernel, given = kernel_of("o[0] = WIDTH"), arguments()
    for kernel.__globals__["WIDTH"] in (1, 2.5):
        ex.simulate(kernel, 1, 1, *given)
        assert given[-1][0] == kernel.__globals__["WIDTH"]


def test_an_exception_is_a_finding_with_its_line():
    (finding,) = ex.simulate(kernel_of("assert cuda.grid(1) < 3, 'too far'"), 1, 8, *arguments()).findings
    assert (finding.kind, finding.line, finding.thread, finding.count) == ("kernel-error", 2, 3, 5)
    assert "AssertionError: too far" in finding.message
