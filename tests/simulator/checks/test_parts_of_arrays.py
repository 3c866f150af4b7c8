"""Slices, arrays inside structs, and dynamic shared arrays: the wrong uses are reported, and the right ones pass."""

import numpy as np
import pytest
from numba import cuda, float64, int32

import explainer as ex

LIMB = np.dtype([("length", "f4"), ("angles", "f4", 2)])
BODY = np.dtype([("position", "f4", 3), ("mass", "f4"), ("inertia", "f4", (2, 3)), ("arm", LIMB)])


def kernel_of(statements):
    """Return a kernel with these statements, which are separated by " | "."""
    body = "\n    ".join(["t = cuda.threadIdx.x", *statements.split(" | ")])
    names = {"cuda": cuda, "float64": float64, "int32": int32, "fill": fill, "square": square, "total": total}
    exec(f"def kernel(a, m, bodies, body, out):\n    {body}", names)
    return names["kernel"]


def findings_of(statements, threads=4):
    bodies = np.zeros(8, BODY)
    given = np.ones(4), np.ones((4, 4)), bodies, np.zeros(1, BODY)[0], np.zeros(4)
    return ex.simulate(kernel_of(statements), 1, threads, *given, shared_bytes=64).findings


@pytest.mark.parametrize(
    ("statements", "summary", "count"),
    [
        ("out[t] = a[t - 1 : t + 2].sum()", "a slice of a starts at -1", 1),
        ("out[t] = m[t, t - 2 :].sum()", "a slice of m starts at -2", 2),
        ("out[t] = a[t - 1 :: -1].sum()", "a slice of a starts at -1", 1),
        ("out[t] = a[len(a) - 5 :].sum()", "a slice of a starts at -1", 4),
        ("window = slice(t - 1, t) | m[t][window] = 0", "a slice of m starts at -1", 1),
    ],
)
def test_a_slice_with_a_computed_negative_start_is_reported(statements, summary, count):
    (finding,) = findings_of(statements)
    assert (finding.kind, finding.summary, finding.count) == ("negative-index", summary, count)
    assert finding.thread == 0


@pytest.mark.parametrize(
    "statements",
    [
        "out[t] = a[-2:].sum() + a[-3:t].sum() + a[::-1].sum()",
        "out[t] = a[max(t - 1, 0) : t + 2].sum()",
        "out[t] = a[:: t + 1].sum() + a[:: -t - 1].sum()",
        "out[t] = a[t - 1 + len(a) :].sum()",
    ],
)
def test_other_slices_pass(statements):
    assert not findings_of(statements)


@pytest.mark.parametrize(
    ("target", "element", "shape", "array", "index"),
    [
        ("bodies[5].position[t + 3]", "bodies[5].position[3]", (3,), "bodies.position", (5, 3)),
        ("bodies[0].position[t + 3]", "bodies[0].position[3]", (3,), "bodies.position", (0, 3)),
        ("bodies.position[5, t + 3]", "bodies[5].position[3]", (3,), "bodies.position", (5, 3)),
        ("bodies[5].inertia[2, t]", "bodies[5].inertia[2, 0]", (2, 3), "bodies.inertia", (5, 2, 0)),
        ("bodies[5].inertia[1][t + 3]", "bodies[5].inertia[1, 3]", (2, 3), "bodies.inertia", (5, 1, 3)),
        ("bodies[5].inertia[t + 2][0]", "bodies[5].inertia[2]", (2, 3), "bodies.inertia", (5, 2)),
        ("bodies[5].arm.angles[t + 2]", "bodies[5].arm.angles[2]", (2,), "bodies.arm.angles", (5, 2)),
        ("body.position[t + 3]", "body.position[3]", (3,), "body.position", 3),
        ("bodies[t + 8].position[0]", "bodies[8]", (8,), "bodies", 8),
        ("bodies.position[t + 8, 0]", "bodies[8].position[0]", (8,), "bodies.position", (8, 0)),
        ("bodies.position[:, t + 3]", "bodies[:].position[3]", (3,), "bodies.position", (slice(None), 3)),
        ("m[:, t + 4]", "m[:, 4]", (4, 4), "m", (slice(None), 4)),
        ("bodies.mass[t + 8]", "bodies[8]", (8,), "bodies", 8),
    ],
)
def test_an_overrun_names_the_array_that_is_too_short(target, element, shape, array, index):
    (finding,) = findings_of(f"{target} = 1", threads=1)
    assert finding.summary == f"{element} is outside the array, whose shape is {shape}"
    assert (finding.kind, finding.array, finding.index) == ("out-of-bounds", array, index)


@pytest.mark.parametrize(
    ("target", "summary"),
    [
        ("bodies[5].position[t - 1]", "bodies[5].position[-1] has a negative index"),
        ("bodies[5].position[1:][t + 2]", "index 2 is outside a view of bodies.position whose shape is (2,)"),
        ("bodies[2:4][t + 2].mass", "index 2 is outside a view of bodies whose shape is (2,)"),
    ],
)
def test_other_bad_indices_in_structs_are_described(target, summary):
    (finding,) = findings_of(f"{target} = 1", threads=1)
    assert finding.summary == summary


@cuda.jit(device=True)
def fill(t):
    cuda.shared.array(0, float64)[t] = 5


@cuda.jit(device=True)
def square(t):
    values = cuda.shared.array(0, float64)
    values[t] *= values[t]


@cuda.jit(device=True)
def total(t):
    scratch = cuda.shared.array(0, float64)
    scratch[t] = t
    cuda.syncthreads()
    return scratch[:4].sum()


LOWS = "lows = cuda.shared.array(0, float64)"
BOTH = f"{LOWS} | highs = cuda.shared.array(0, float64)"
COUNTS = f"{LOWS} | counts = cuda.shared.array(0, int32)"
SYNC = "cuda.syncthreads()"


@pytest.mark.parametrize(
    ("statements", "element", "other"),
    [
        (f"{BOTH} | lows[t] = 1 | highs[t] = 2 | out[t] = highs[t] - lows[t]", "lows[0]", "highs"),
        (f"{BOTH} | lows[t] = 1 | highs[t] = 2 | out[t] = lows[t] - highs[t]", "lows[0]", "highs"),
        (
            f"{COUNTS} | lows[t] = 1 | {SYNC} | counts[7:][t] = 2 | {SYNC} | out[t] = lows[t] + counts[7]",
            "lows[3]",
            "counts",
        ),
        (
            f"{COUNTS} | counts[2 * t] = 0 | lows[t] = 2 | out[t] = lows[t] | {SYNC} | "
            "cuda.atomic.add(counts, 0, 1)",
            "counts[0]",
            "lows",
        ),
        (f"{LOWS} | lows[t] = 1 | out[t] = total(t) + lows[t]", "lows[0]", "scratch"),
    ],
)
def test_dynamic_shared_arrays_that_overwrite_each_other_are_reported(statements, element, other):
    (finding,) = findings_of(statements)
    assert finding.kind == "uninitialized-read"
    assert finding.summary.startswith(f"{element} has lost its value, because a store to {other} ")


ONE_PHASE_EACH = f"lows[t] = 1 | out[t] += lows[t] | {SYNC} | counts[t] = 2 | out[t] += counts[t] | {SYNC}"


@pytest.mark.parametrize(
    "statements",
    [
        f"{COUNTS} | x, y = lows[:4], counts[8:] | x[t] = 1 | y[t] = 2 | out[t] = x[t] + y[t]",
        f"{COUNTS} | {ONE_PHASE_EACH} | {ONE_PHASE_EACH}",
        f"{COUNTS} | lows[t] = 1 | out[t] = counts[2 * t + 1] + lows[t]",
        f"{LOWS} | lows[t] = 3 | square(t) | out[t] = lows[t]",
        f"{LOWS} | lows[t] = 0 | fill(t) | out[t] = lows[t]",
    ],
    ids=["disjoint slices", "phases", "the bits of a float", "updated by a function", "filled by a function"],
)
def test_deliberate_sharing_of_dynamic_shared_memory_passes(statements):
    assert not findings_of(statements)
