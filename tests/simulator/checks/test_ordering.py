"""Fences, grid barriers and spins order what they should, and nothing more."""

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
def test_order_passes_along_a_chain_but_a_block_fence_does_not_reach(seed):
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
def test_a_wait_that_no_one_ends_is_stopped(blocks, threads):
    def kernel(flag):
        while cuda.atomic.add(flag, 0, 0) == 0:
            pass

    (finding,) = ex.simulate(kernel, blocks, threads, *zeros(1), step_limit=20_000).findings
    assert finding.kind == "step-limit"


def test_a_race_between_the_first_block_and_the_last_of_many():
    def kernel(values, out):
        if cuda.grid(1) == 0:
            values[0] = 1
        if cuda.grid(1) == cuda.gridsize(1) - 1:
            out[0] = values[0]

    (finding,) = ex.simulate(kernel, 2000, 128, *zeros(1, 1)).findings
    assert (finding.kind, finding.block, finding.other.block) == ("race", 1999, 0)


def test_an_atomic_that_steers_is_named_and_one_that_counts_is_not():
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
