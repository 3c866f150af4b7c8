from bisect import bisect_left, bisect_right
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
from numba import cuda, int64

import explainer as ex
from explainer import exercises

BUILT_IN = [name for lesson in (1, 2, 3) for name in exercises.names(lesson)]


def never_narrows(values, key):
    start, end = 0, len(values)
    while start < end:
        middle = (start + end) // 2
        start, end = (middle, end) if values[middle] < key else (start, middle)
    return start


def steps_left(values, key):
    index = bisect_right(values, key)
    while index and values[index - 1] == key:
        index -= 1
    return index


def aligned_to_size(fields):
    return exercises.get("field_offsets").solution([(size, size) for size, _ in fields])


def long2(fields, attribute="#[repr(C)]"):
    return lambda: f"{attribute} pub struct Long2 {{ {fields} }}"


def one_item_a_thread(hits, unit, counts):
    item = cuda.blockIdx.x * unit + cuda.threadIdx.x
    if cuda.threadIdx.x < unit and item < len(hits):
        cuda.atomic.add(counts, cuda.blockIdx.x, hits[item])


def right_by_luck(hits, unit, counts):
    start = cuda.blockIdx.x * unit
    for item in range(start + cuda.threadIdx.x, min(start + unit, len(hits)), cuda.blockDim.x):
        counts[cuda.blockIdx.x] += hits[item]


def infinite_kernel(hits, unit, counts):
    while hits[0]:
        pass


@cuda.jit
def unguarded(prefix, work):
    work[cuda.grid(1)] = prefix[cuda.grid(1) + 1] - prefix[cuda.grid(1)]


def guarded_by_the_longer(prefix, work):
    if cuda.grid(1) < len(prefix):
        unguarded(prefix, work)


def shift(barrier_from):
    def kernel(values, shifted):
        tile, thread = cuda.shared.array(64, int64), cuda.threadIdx.x
        tile[thread] = values[cuda.grid(1)]
        if thread >= barrier_from:
            cuda.syncthreads()
        shifted[cuda.grid(1)] = tile[thread - 1] if thread else 0

    return kernel


@cuda.jit
def plus_equals(keys, degrees):
    if cuda.grid(1) < len(keys):
        degrees[keys[cuda.grid(1)]] += 1


def one_thread_at_a_time(keys, degrees):
    for thread in range(cuda.blockDim.x):
        if thread == cuda.threadIdx.x:
            plus_equals(keys, degrees)
        cuda.syncthreads()


def lengths(x, y, yz, xz):
    return sum(a == y for a, _ in yz), sum(a == x for a, _ in xz)


WRONG = [
    ("round_up", lambda offset, align: offset + align - offset % align, "already a multiple"),
    ("round_up", lambda offset, align: offset - offset % align, "rounds down"),
    ("field_offsets", lambda fields: np.cumsum([0] + [size for size, _ in fields])[:-1], "no holes"),
    ("field_offsets", aligned_to_size, "aligns each field to its size"),
    ("smallest_order", lambda fields: fields, "declared order"),
    ("smallest_order", lambda fields: sorted(fields, reverse=True), "sorts by size"),
    ("smallest_order", lambda fields: [], "wrong-answer"),
    (
        "long2_binding",
        long2("x: i64, y: i64"),
        "neither field.*windows-msvc, `x: i64` takes 8 bytes, but C's long takes 4",
    ),
    ("long2_binding", long2("x: i32, y: i32"), "linux-gnu, `x: i32` takes 4 bytes, but C's long takes 8"),
    ("long2_binding", long2("x: isize, y: isize"), "x86_64-pc-windows-msvc, `x: isize` takes 8"),
    ("long2_binding", long2("x: c_long, y: i64"), "x is now right on every target, but y is not"),
    ("long2_binding", long2("x: i64, y: c_long"), "y is now right on every target, but x is not"),
    ("long2_binding", long2("x: c_ulong, y: c_ulong"), "can be negative"),
    ("long2_binding", long2("y: c_long, x: c_long"), "x and then y"),
    ("long2_binding", long2("x: long, y: long"), "did you mean c_long"),
    ("long2_binding", long2("x: c_long, y: c_long", "#[repr(C, packed)]"), "aligned to 1, but C's"),
    ("long2_binding", long2("x: c_long, y: c_long", ""), "has no repr"),
    ("long2_binding", long2("pub x: i64, pub y: i64"), "still the original"),
    ("long2_binding", lambda: 8, "as a string, not int"),
    ("lower_bound", bisect_right, "wrong bound"),
    ("lower_bound", lambda values, key: sum(value < key for value in values), "too-many-reads"),
    ("lower_bound", lambda values, key: (np.asarray(values) < key).sum(), "too-many-reads"),
    ("lower_bound", steps_left, "too-many-reads"),
    ("lower_bound", partial(never_narrows), "step-limit"),
    ("lower_bound", lambda values, key: values[0], "IndexError"),
    ("row_work", lambda *row: max(lengths(*row)), "longer range"),
    ("row_work", lambda *row: lengths(*row)[0], "always uses the range in yz"),
    ("exclusive_scan", np.cumsum, "inclusive scan"),
    ("exclusive_scan", lambda values: [0, *accumulate(values)][:-1], "total is missing"),
    ("locate", lambda prefix, item: (row := bisect_left(prefix, item), item - prefix[row]), "wrong bound"),
    (
        "locate",
        lambda prefix, item: (row := sum(p <= item for p in prefix) - 1, item - prefix[row]),
        "too-many-reads",
    ),
    ("block_offsets", accumulate, "inclusive scan"),
    ("block_offsets", partial(accumulate, initial=0), "one entry per block"),
    ("count_kernel", one_item_a_thread, "the unit is not the thread count"),
    ("count_kernel", right_by_luck, "race"),
    ("count_kernel", infinite_kernel, "step-limit"),
    ("missing_guard", unguarded, "out-of-bounds"),
    ("missing_guard", guarded_by_the_longer, "out-of-bounds"),
    ("missing_barrier", shift(99), "race"),
    ("missing_barrier", shift(1), "divergent-barrier"),
    ("lost_update", plus_equals, "no barrier can separate them"),
    ("lost_update", one_thread_at_a_time, "threads of different blocks use degrees"),
]


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_solution_passes_and_has_two_known_wrong_answers(name):
    for seed in range(3):
        exercises.check(name, exercises.get(name).solution, seed).raise_if_failed()
    assert f"def {name}(" in exercises.solution(name) and "Hint 1" in exercises.hint(name)
    assert sum(wrong[0] == name for wrong in WRONG) >= 2


@pytest.mark.parametrize(
    ("name", "function", "reason"), WRONG, ids=lambda value: value if isinstance(value, str) else ""
)
def test_a_wrong_answer_fails_for_its_own_reason(name, function, reason):
    with pytest.raises(ex.CheckFailed, match=reason):
        exercises.check(name, function).raise_if_failed()


@pytest.mark.parametrize("function", [bisect_left, np.searchsorted])
def test_a_librarys_binary_search_passes(function):
    assert exercises.check("lower_bound", function).ok


@pytest.mark.parametrize("lesson", [1, 2, 3, 4])
def test_a_built_in_name_cannot_be_defined_again(lesson):
    name = exercises.names(lesson)[0]
    with pytest.raises(ex.InputError, match="is a built-in exercise"):
        exercises.define(name, [1], abs)
    assert exercises.get(name).solution is not None


def test_the_smallest_failing_input_is_shown():
    finding = exercises.check("lower_bound", bisect_right).findings[0]
    assert (finding.case, finding.expected, finding.found) == (([1], 1), 0, 1)


def test_a_one_line_infinite_loop_is_stopped_even_if_it_catches_exceptions():
    names = {}
    exec("def f(*_):\n    try:\n        while True: pass\n    except Exception:\n        return 0", names)
    assert exercises.check("round_up", names["f"]).findings[0].kind == "step-limit"


@pytest.mark.parametrize("name", ["locate", "lost_update"])
def test_an_unfinished_exercise_says_so(name):
    def blank(first, second):
        """To do."""

    def refuses(first, second):
        raise NotImplementedError

    for function in (blank, refuses, lambda first, second: ...):
        report = exercises.check(name, function)
        assert not report.ok and report.findings[0].kind == "unfinished" and "not done yet" in repr(report)


def test_an_instructor_defines_an_exercise_in_a_few_lines():
    seen = []
    exercises.define("mean", lambda random: [(random.random(n).tolist(),) for n in range(1, 6)], np.mean)
    for seed in (1, 1, 2):
        exercises.check(
            "mean", lambda values: seen.append(values) or sum(values) / len(values), seed
        ).raise_if_failed()
    assert seen[:5] == seen[5:10] != seen[10:]
    assert not exercises.check("mean", max).ok and "no solution" in exercises.solution("mean")
    with pytest.raises(ex.InputError, match="no cases"):
        exercises.check(exercises.Exercise("none", [], max), max)
    with pytest.raises(ex.InputError, match="did you mean 'lower_bound'"):
        exercises.check("lowerbound", max)
