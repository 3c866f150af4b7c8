"""Slow programs get their advice, with its evidence, and good ones get none."""

import json
import math
import pickle

import numpy as np
import pytest
from numba import cuda, float32, float64
from verdicts import samples

import explainer as ex
from explainer import simulator
from explainer.cli import main

SIZE, SCALE = 8192, 0.1


def advice_for(code, folder):
    script, report = folder / "program.py", folder / "report.json"
    script.write_text(code)
    assert main(["run", "--report", str(report), str(script)]) == 0
    advice = json.loads(report.read_text())["advice"]
    assert all(item["file"] == str(script) and f"Line {item['line']} " in item["message"] for item in advice)
    return advice


def assert_kinds(program, advice):
    kinds, lacks = {item["kind"] for item in advice}, program.get("lacks", [])
    assert kinds >= set(program.get("has", [])) and not (kinds if lacks == "all" else kinds & set(lacks))


@samples("advice.toml")
def test_a_program_gets_its_advice_and_still_succeeds(program, tmp_path, capsys):
    advice = advice_for(program["code"], tmp_path)
    assert_kinds(program, advice)
    assert capsys.readouterr().err.count("Advice on speed") == bool(advice)


@samples("more_advice.toml")
def test_a_program_gets_a_remedy_that_works_or_no_advice(program, tmp_path, tmp_path_factory):
    code = program["code"]
    advice = advice_for(code, tmp_path)
    assert_kinds(program, advice)
    if advice:
        assert program["says"] in advice[0]["message"]
        for old, new in program["edits"]:
            assert old in code
            code = code.replace(old, new)
        assert advice_for(code, tmp_path_factory.mktemp("repaired")) == []


def literal(x, _):
    x[cuda.grid(1)] *= 0.1


def constant(x, _):
    x[cuda.grid(1)] *= SCALE


def argument(x, factor):
    x[cuda.grid(1)] *= factor


def pi(x, _):
    x[cuda.grid(1)] *= math.pi


def integer(x, _):
    x[cuda.grid(1)] = 2 * x[cuda.grid(1)] + float32(1)


def accumulator(x, _):
    total = 0.0
    for _step in range(3):
        total += x[cuda.grid(1)]
    x[cuda.grid(1)] = total


def deliberate(x, _):
    total = float64(0)
    for _step in range(3):
        total += x[cuda.grid(1)]
    x[cuda.grid(1)] = total / 3


def narrowed(x, _):
    x[cuda.grid(1)] = float32(x[cuda.grid(1)] * 2) + x[cuda.grid(1)]


def converted_once(x, factor):
    x[cuda.grid(1)] *= float32(factor / 3)


@pytest.mark.parametrize(
    ("kernel", "remedy"),
    [
        (literal, "0.1"),
        (constant, "SCALE"),
        (argument, "factor"),
        (pi, "math.pi"),
        (integer, "2"),
        (accumulator, "0.0"),
    ],
)
def test_float64_advice_names_its_cause(kernel, remedy):
    launch = ex.simulate(kernel, SIZE // 128, 128, np.ones(SIZE, np.float32), 0.1)
    (advice,) = launch.advice
    assert launch.ok and advice.kind == "float64" and advice.message.endswith(f"Write float32({remedy}).")
    assert "Advice on speed (float64)" in repr(launch)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [(deliberate, np.float32), (narrowed, np.float32), (converted_once, np.float32), (literal, np.float64)],
)
def test_float64_that_is_wanted_or_free_gets_no_advice(kernel, dtype):
    assert ex.simulate(kernel, SIZE // 128, 128, np.ones(SIZE, dtype), 0.1).advice == []


def test_one_thread_that_does_everything_is_told_of_the_grid_and_not_of_its_empty_warp():
    def double(a):
        for i in range(a.size):
            a[i] += a[i]

    (advice,) = ex.simulate(double, 1, 1, np.ones(1000, np.float32)).advice_at_any_size()
    assert advice.kind == "grid-size" and "only 1 block of 1 thread " in advice.message


def transpose_with(padding):
    shape = 32, 32 + padding

    def transpose(a):
        tile = cuda.shared.array(shape, float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        tile[y, x] = a[cuda.blockIdx.x, y, x]
        cuda.syncthreads()
        a[cuda.blockIdx.x, y, x] = tile[x, y]

    return ex.simulate(transpose, 16, (32, 32), np.ones((16, 32, 32), np.float32))


def test_the_conflicts_that_advice_reports_for_a_padding_are_those_of_the_padded_kernel():
    plain, padded = transpose_with(0), transpose_with(1)
    (advice,) = plain.advice
    assert "(32, 33)" in advice.message and padded.advice == []
    assert f"from {plain.cost.bank_conflicts:,} to {padded.cost.bank_conflicts}." in advice.message


def test_a_report_with_advice_can_be_pickled():
    launch = transpose_with(0)
    assert launch.advice and pickle.loads(pickle.dumps(launch.without_trace())).ok


@cuda.jit
def copy(source, target):
    target[cuda.grid(1)] = source[cuda.grid(1)]


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_copy_in_a_loop_is_needless_unless_the_host_changed_the_data(is_changed):
    source = np.ones(4 * SIZE, np.float32)
    with simulator.watched() as summary:
        target = cuda.device_array_like(source)
        for _ in range(4):
            source[5] += is_changed
            copy[128, 256](cuda.to_device(source), target)
    assert [advice.kind for advice in summary.advice] == ([] if is_changed else ["transfers"])
