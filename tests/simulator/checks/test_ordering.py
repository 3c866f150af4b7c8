"""Fences, grid barriers and spin loops order the accesses that CUDA says they do, and no others."""

import pytest
import samples
from numba import cuda, int64
from ordered_kernels import last_block_sums, relay, reverse_across_blocks, under_a_lock, zeros

import explainer as ex

SEEDS = [None, 1, 2]


def kinds(launch):
    return {finding.kind for finding in launch.findings}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lock_needs_its_fence(seed):
    lock, total = zeros(1, 1)
    ex.simulate(under_a_lock, 3, 40, lock, total, True, seed=seed).raise_if_failed()
    assert total[0] == 120
    assert kinds(ex.simulate(under_a_lock, 3, 40, *zeros(1, 1), False, seed=seed)) == {"race"}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_last_block_may_sum_after_a_fence(seed):
    parts, done, total = zeros(640, 1, 1)
    ex.simulate(last_block_sums, 10, 64, parts, done, total, True, seed=seed).raise_if_failed()
    assert total[0] == sum(range(640))
    assert kinds(ex.simulate(last_block_sums, 10, 64, *zeros(640, 1, 1), False, seed=seed)) == {"race"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_of_signals_orders_blocks_only_with_grid_fences(seed):
    values, ready, out = zeros(20, 20, 1)
    ex.simulate(relay, 20, 1, values, ready, out, 2, seed=seed).raise_if_failed()
    assert out[0] == 38
    for fence in (0, 1):
        assert kinds(ex.simulate(relay, 20, 1, *zeros(20, 20, 1), fence, seed=seed)) == {"race"}


def test_a_write_after_the_fence_is_not_published():
    def kernel(flag, value, out):
        if cuda.blockIdx.x == 0:
            cuda.threadfence()
            value[0] = 1
            cuda.atomic.exch(flag, 0, 1)
        else:
            while cuda.atomic.add(flag, 0, 0) == 0:
                pass
            cuda.threadfence()
            out[0] = value[0]

    assert kinds(ex.simulate(kernel, 2, 1, *zeros(1, 1, 1))) == {"race"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_grid_barrier_orders_blocks(seed):
    values, out = zeros(40_000, 40_000)
    ex.simulate(reverse_across_blocks, 400, 100, values, out, True, seed=seed).raise_if_failed()
    assert (out == values[::-1]).all()
    assert kinds(ex.simulate(reverse_across_blocks, 400, 100, values, out, False, seed=seed)) == {"race"}


def test_a_grid_barrier_that_a_block_skips_is_divergent():
    def kernel():
        if cuda.blockIdx.x:
            cuda.cg.this_grid().sync()

    assert kinds(ex.simulate(kernel, 2, 4)) == {"divergent-barrier"}


@pytest.mark.parametrize(("blocks", "threads"), [(1, 1), (8, 64)])
def test_a_spin_on_a_flag_that_nobody_sets_is_stopped(blocks, threads):
    def kernel(flag):
        while cuda.atomic.add(flag, 0, 0) == 0:
            pass

    (finding,) = ex.simulate(kernel, blocks, threads, *zeros(1), step_limit=20_000).findings
    assert finding.kind == "step-limit"


def test_a_race_between_the_first_block_and_the_last_of_many_is_found():
    def kernel(values, out):
        if cuda.grid(1) == 0:
            values[0] = 1
        if cuda.grid(1) == cuda.gridsize(1) - 1:
            out[0] = values[0]

    (finding,) = ex.simulate(kernel, 2000, 128, *zeros(1, 1)).findings
    assert (finding.kind, finding.block, finding.other.block) == ("race", 1999, 0)


def test_other_atomic_orders_are_listed_as_not_checked_only_if_the_result_decides_something():
    assert "other orders" in " ".join(ex.simulate(samples.winner_writes, 1, 4, *zeros(1, 1)).not_checked)

    def count(total):
        cuda.atomic.add(total, 0, 1)

    assert ex.simulate(count, 1, 4, *zeros(1)).not_checked == ()


def test_a_seed_shows_what_a_missing_barrier_can_do():
    def shift(values):
        tile = cuda.shared.array(64, int64)
        thread = cuda.threadIdx.x
        tile[thread] = thread
        values[thread] = tile[max(thread - 1, 0)]

    (values,) = zeros(64)
    assert "race" in kinds(ex.simulate(shift, 1, 64, values, seed=1))
    assert values.tolist() != [0, *range(63)]


def test_a_seed_changes_the_order_of_an_append():
    def append(count, out):
        out[cuda.atomic.add(count, 0, 1)] = cuda.grid(1)

    orders = set()
    for seed in SEEDS:
        count, out = zeros(1, 16)
        ex.simulate(append, 2, 8, count, out, seed=seed).raise_if_failed()
        assert sorted(out) == list(range(16))
        orders.add(tuple(out))
    assert len(orders) == len(SEEDS)


@pytest.mark.parametrize(
    ("release", "waits", "acquire", "expected"),
    [
        (2, True, True, None),
        (0, True, True, "block 0 thread 0 needs a cuda.threadfence() between its access and the atomic"),
        (2, True, False, "block 1 thread 0 needs a cuda.threadfence() after the atomic"),
        (1, True, True, "reaches only its own block"),
        (2, False, True, "has not waited for that signal"),
        (0, True, False, "(to release), and one after the atomic that sees the signal (to acquire)"),
    ],
)
def test_the_message_names_the_fence_that_is_missing(release, waits, acquire, expected):
    def kernel(flag, value, out):
        if cuda.blockIdx.x == 0:
            value[0] = 1
            if release == 1:
                cuda.threadfence_block()
            if release == 2:
                cuda.threadfence()
            cuda.atomic.exch(flag, 0, 1)
        cuda.syncthreads()
        if cuda.blockIdx.x == 1:
            while waits and cuda.atomic.add(flag, 0, 0) == 0:
                pass
            if acquire:
                cuda.threadfence()
            out[0] = value[0]

    launch = ex.simulate(kernel, 2, 1, *zeros(1, 1, 1))
    assert launch.ok if expected is None else expected in launch.findings[0].message


def test_too_many_readers_ordered_by_fences_are_listed_as_not_checked():
    def kernel(value, done, out):
        seen = value[0]
        cuda.threadfence()
        if cuda.atomic.add(done, 0, 1) == cuda.gridsize(1) - 1:
            cuda.threadfence()
            value[0] = out[0] = seen + 1

    few, many = (ex.simulate(kernel, blocks, 1, *zeros(1, 1, 1)) for blocks in (100, 200))
    assert few.ok and many.ok
    assert "more than 128 threads" not in " ".join(few.not_checked)
    assert "more than 128 threads" in " ".join(many.not_checked)
