"""Each planted bug is found, in any order of the threads."""

import dis

import device_functions
import numpy as np
import pytest
from numba import cuda, int32, int64

import explainer as ex
from explainer import datasets, simulator
from explainer.backends.run import KERNELS


def past_the_end(a):
    a[cuda.grid(1) + 1] = 1


def past_a_slice(a):
    a[:2][cuda.grid(1)] = 1


def before_the_start(a):
    a[cuda.grid(1) - 1] = 1


def unwritten_local(a):
    a[cuda.grid(1)] = cuda.local.array(2, int64)[1]


def left_by_another_block(a):
    tile = cuda.shared.array(4, int64)
    if cuda.blockIdx.x == 0:
        tile[cuda.threadIdx.x] = 1
    a[cuda.grid(1)] = tile[cuda.threadIdx.x]


def atomic_on_unwritten_memory(a):
    cuda.atomic.add(cuda.shared.array(1, int64), 0, 1)


def shuffle_from_a_missing_lane(a):
    a[cuda.grid(1)] = cuda.shfl_down_sync(0xF, 1, 1)


def lost_update(a):
    a[0] += 1


def write_after_read(a):
    neighbour = a[cuda.grid(1) ^ 1]
    a[cuda.grid(1)] = neighbour


def across_blocks(a):
    a[cuda.grid(1)] = 1
    cuda.syncthreads()
    if a[7 - cuda.grid(1)]:
        pass


def atomic_beside_a_read(a):
    cuda.atomic.add(a, 0, a[0])


def syncwarp_of_other_lanes(a):
    index, half = cuda.grid(1), 0b11 << cuda.threadIdx.x // 2 * 2
    a[index] = 1
    cuda.syncwarp(half)
    if a[index ^ 2]:
        pass


def last_writer_differs(a):
    a[0] = cuda.grid(1) == 7


def first_write_differs(a):
    if cuda.grid(1) == 0:
        a[0] = 5
    if cuda.grid(1) in (0, 1):
        a[0] = 1


def shared_flag(a):
    a[0] = 1


def barrier_in_a_branch(a):
    if cuda.threadIdx.x < 2:
        cuda.syncthreads()


def one_line_from_two_branches(a):
    if cuda.threadIdx.x < 2:
        device_functions.wait()
    else:
        device_functions.wait()
        a[cuda.grid(1)] = 1


def ballot_beside_a_barrier(a):
    if cuda.threadIdx.x:
        cuda.ballot_sync(0xFFFFFFFF, True)
    cuda.syncthreads()


def too_much_shared(a):
    cuda.shared.array(6144, int64), cuda.shared.array(1, int32)


def endless_with_a_barrier(a):
    stride = 1
    while stride != 3:
        cuda.syncthreads()
        stride *= 2


def float_index(a):
    a[cuda.grid(1) / 2] = 1


def sized_at_launch(a):
    threads = cuda.blockDim.x
    cuda.shared.array(2 * threads, int64)


def sized_by_an_argument(a):
    cuda.local.array(a.shape[0], a.dtype)


NO_SOURCE = {}
exec("def one_line_loop(a):\n    while True: pass", NO_SOURCE)
BUGS = {
    "out-of-bounds": [past_the_end],
    "negative-index": [before_the_start],
    "uninitialized-read": [
        unwritten_local,
        left_by_another_block,
        atomic_on_unwritten_memory,
        shuffle_from_a_missing_lane,
    ],
    "race": [
        lost_update,
        write_after_read,
        across_blocks,
        atomic_beside_a_read,
        syncwarp_of_other_lanes,
        last_writer_differs,
    ],
    "same-value-race": [shared_flag],
    "divergent-barrier": [barrier_in_a_branch, one_line_from_two_branches, ballot_beside_a_barrier],
    "invalid-launch": [too_much_shared],
    "step-limit": [endless_with_a_barrier, NO_SOURCE["one_line_loop"]],
    "kernel-error": [float_index, sized_at_launch, sized_by_an_argument],
}


def kinds(kernel, **options):
    launch = ex.simulate(kernel, 2, 4, np.zeros(8, np.int64), step_limit=2000, **options)
    return {finding.kind for finding in launch.findings}


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
@pytest.mark.parametrize(("kind", "kernel"), [(kind, kernel) for kind in BUGS for kernel in BUGS[kind]])
def test_a_bug_gives_its_kind_and_no_other(kind, kernel, seed):
    assert kinds(kernel, seed=seed) == {kind}


@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_a_bug_is_still_found_next_to_a_less_serious_one(seed):
    assert "race" in kinds(first_write_differs, seed=seed)
    assert "out-of-bounds" in kinds(past_a_slice, seed=seed)


def test_a_finding_says_who_where_and_how_often():
    (finding,) = ex.simulate(past_the_end, 2, 8, np.zeros(8)).findings
    line = past_the_end.__code__.co_firstlineno + 1
    assert (finding.line, finding.block, finding.thread, finding.array, finding.index) == (line, 0, 7, "a", 8)
    assert finding.count == 9 and f"{line} | a[cuda.grid(1) + 1] = 1\n" in finding.message
    assert "block 0 thread 7 writes a[8]" in finding.message and "This happened 9 times." in finding.message


def test_a_chained_index_is_reported_whole():
    def kernel(a):
        a[1][3] = 0

    assert ex.simulate(kernel, 1, 1, np.zeros((2, 3))).findings[0].index == (1, 3)


def test_a_race_names_both_sides_and_loses_an_update():
    total = np.zeros(1, np.int64)
    (finding,) = ex.simulate(lost_update, 2, 1, total).findings
    assert total[0] == 1 and (finding.block, finding.other.block, finding.other.kind) == (0, 1, "read")


def test_overlapping_arguments_race():
    def copy(source, target):
        target[cuda.grid(1)] = source[cuda.grid(1)]

    values = np.arange(9)
    assert ex.simulate(copy, 1, 8, values, values).ok
    assert ex.simulate(copy, 1, 4, values[::2], values[1::2]).ok
    assert not ex.simulate(copy, 1, 8, values[1:], values).ok
    assert not ex.simulate(copy, 1, 2, values[:2], values.view(np.int32)).ok


def test_a_device_buffer_stays_uninitialised_until_it_is_written():
    buffer = simulator.device_array(2, np.int64)
    assert ex.simulate(lost_update, 1, 1, buffer).findings[0].kind == "uninitialized-read"
    assert ex.simulate(lost_update, 1, 1, buffer).ok and buffer.values[1] != 0


@pytest.mark.parametrize(
    "launch", [(0, 1), (1, 0), (1, 1025), (1, (32, 33)), (1, (1, 1, 65)), ((1, 70_000), 1)]
)
def test_an_invalid_launch_does_not_run(launch):
    values = np.zeros(1)
    assert ex.simulate(shared_flag, *launch, values).findings[0].kind == "invalid-launch" and not values[0]


@pytest.mark.parametrize(
    ("check", "ignored"),
    [("races.Races", "race,same-value-race"), ("initialisation.Initialisation", "uninitialized-read")],
)
def test_a_check_that_is_ignored_does_not_run(monkeypatch, check, ignored):
    def kernel(out):
        tile = cuda.shared.array(4, np.int64)
        tile[0] = out[0] = tile[1]

    handled = []
    monkeypatch.setattr(
        f"explainer.simulator.checks.{check}.access", lambda _, access: handled.append(access)
    )
    ex.simulate(kernel, 1, 4, np.zeros(1), ignore=ignored)
    assert not handled
    ex.simulate(kernel, 1, 4, np.zeros(1))
    assert handled


def test_ignore_suppresses_a_kind_and_says_so():
    report = ex.simulate(shared_flag, 1, 4, np.zeros(1), ignore=["same-value-race"])
    assert report.ok and report.not_checked == ("same-value-race (ignored)",)
    assert kinds(last_writer_differs, ignore="same-value-race") == {"race"}
    with pytest.raises(ex.InputError, match="did you mean 'race'"):
        kinds(lost_update, ignore=["races"])


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (lambda a: print(a.argmax()), "does not support an array's argmax .* may be fine on a GPU"),
        (lambda a, b: None, "cannot take"),
        (print, "must be a function"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(kernel, name):
    with pytest.raises(ex.InputError, match=name):
        kinds(kernel)


def test_a_launch_too_large_to_simulate_is_refused():
    with pytest.raises(ex.InputError, match="too many to simulate"):
        ex.simulate(shared_flag, 10**6, 1024, np.zeros(1))


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("seed", range(4))
def test_our_own_kernels_have_no_findings(seed, kernels):
    plan = ex.build_plan(*datasets.karate_club().relations(), 50)
    run = ex.run_plan(plan, "simulator", kernels, 40, seed=seed)
    assert len(run.triangles) == 45 and len(run.launches) >= 6
    assert all(launch.ok and len(launch.trace) and launch.cost.global_stores for launch in run.launches)


def test_each_batch_of_blocks_has_shared_memory_of_its_own():
    def kernel():
        cuda.shared.array(1024, int32)[cuda.threadIdx.x] = cuda.blockIdx.x

    assert ex.simulate(kernel, 40, 1024).ok


def test_a_local_array_is_new_each_time_that_it_is_made():
    def kernel(out):
        for iteration in range(2):
            mine = cuda.local.array(1, int64)
            if iteration == 0:
                mine[0] = 1
            out[iteration] = mine[0]

    assert [finding.kind for finding in ex.simulate(kernel, 1, 1, np.zeros(2)).findings] == [
        "uninitialized-read"
    ]


@pytest.mark.parametrize("half", [0, 1])
def test_an_element_is_unwritten_if_any_of_its_bytes_is(half):
    def kernel(a, half, out):
        a.view(int32)[half] = 1
        out[0] = a[0]

    launch = ex.simulate(kernel, 1, 1, simulator.device_array(1, np.int64), half, np.zeros(1))
    assert [finding.kind for finding in launch.findings] == ["uninitialized-read"]


def test_repeated_findings_are_merged_by_line_and_by_caller():
    @cuda.jit(device=True)
    def past(a):
        return a[len(a)]

    def kernel(a):
        for iteration in range(3):
            a[1 + iteration] = 1
        a[4] = past(a)
        past(a)

    assert [finding.count for finding in ex.simulate(kernel, 1, 1, np.zeros(1)).findings] == [3, 1, 1, 1]


def test_a_comment_suppresses_one_line_and_one_kind():
    def kernel(a):
        a[0] = 1  # explainer: ignore[same-value-race, negative-index]
        a[1] = 1  # explainer: ignore[out-of-bounds]
        a[2] = 1

    launch, first = ex.simulate(kernel, 1, 2, np.zeros(3)), kernel.__code__.co_firstlineno
    assert [finding.line - first for finding in launch.findings] == [2, 3]
    assert launch.not_checked == (f"same-value-race on line {first + 1} of kernel (suppressed by a comment)",)


def test_a_suppressing_comment_works_on_a_calling_line_and_on_either_side_of_a_race():
    @cuda.jit(device=True)
    def peek(a):
        return a[0]

    def kernel(a, out):
        out[cuda.grid(1)] = peek(a)  # explainer: ignore[race]
        if cuda.grid(1) == 1:
            a[0] = 1

    assert ex.simulate(kernel, 1, 2, np.zeros(1), np.zeros(2)).ok


def test_an_early_return_has_a_note_that_cuda_does_not_promise_to_release_the_barrier():
    assert "CUDA does not promise" in ex.simulate(barrier_in_a_branch, 1, 4, 0).findings[0].message


def test_a_barrier_in_a_while_condition_with_continue_is_explained():
    def kernel():
        iterations = 0
        while cuda.syncthreads_or(int32(iterations < 3)):
            iterations += 1
            if cuda.threadIdx.x:
                continue
            iterations += 0

    def two_barriers():
        while cuda.threadIdx.x and cuda.syncthreads_or(0):
            pass
        cuda.syncthreads()

    # Python 3.14 compiles the condition once, so there it is one barrier, and right.
    copies = [instruction.argval for instruction in dis.get_instructions(kernel)].count("syncthreads_or")
    causes = ["while True" in finding.message for finding in ex.simulate(kernel, 1, 4).findings]
    assert causes == {1: [], 2: [True]}[copies]
    assert "while True" not in ex.simulate(two_barriers, 1, 4).findings[0].message


@pytest.mark.parametrize("use", ["a[0] = copy", "a[value] = 1", "a[0] = 1 if value + 1 else 2", "value *= 2"])
def test_an_undefined_value_is_a_finding_only_where_it_matters(use):
    names = {}
    exec(f"def kernel(a):\n    if a[0]:\n        value = a[1]\n    copy = value\n    {use}", names)
    found = ex.simulate(names["kernel"], 1, 1, np.zeros(2, np.int64)).findings
    assert [(finding.kind, finding.line) for finding in found] == (
        [] if "*=" in use else [("uninitialized-read", 5)]
    )
    assert ex.simulate(names["kernel"], 1, 1, np.ones(2, np.int64)).ok


@pytest.mark.parametrize(("start", "is_right"), [(2, True), (1, False)])
def test_a_view_of_a_device_array_must_be_aligned(start, is_right):
    def kernel(a, start):
        a[start : start + 2].view(int64)[0] = 1

    found = ex.simulate(kernel, 1, 1, simulator.device_array(4, np.int32), start).findings
    assert [finding.kind for finding in found] == ([] if is_right else ["misaligned"])


def test_shared_arrays_are_padded_before_they_are_counted():
    def kernel():
        cuda.shared.array(1, int32), cuda.shared.array(6143, int64), cuda.shared.array(1, int32)

    assert "49,156 bytes" in ex.simulate(kernel, 1, 1).findings[0].message


@pytest.mark.parametrize(("mask", "kinds_found"), [(0, []), (1, ["uninitialized-read"])])
def test_an_undefined_value_survives_a_shuffle_but_not_a_mask_of_zero(mask, kinds_found):
    def kernel(a, mask):
        value = cuda.shfl_down_sync(0xF, a[0], 1)
        a[1 + cuda.threadIdx.x] = cuda.shfl_sync(0xF, value, 3) & mask

    launch = ex.simulate(kernel, 1, 4, np.zeros(5, np.int64), mask)
    assert [finding.kind for finding in launch.findings] == kinds_found
