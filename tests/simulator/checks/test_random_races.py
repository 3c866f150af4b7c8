"""On random scripts of accesses and barriers, the race check agrees with comparing every pair of accesses."""

from itertools import combinations, product

import numpy as np
import pytest
from numba import cuda

import explainer as ex

NOTHING, READ, WRITE, ATOMIC, READ_HALF = range(5)
NO_BARRIER, WARP_BARRIER, BLOCK_BARRIER = range(3)
BLOCKS, THREADS, STEPS = 2, 64, 6


def run_script(actions, cells, barriers, values, halves, out):
    thread = cuda.grid(1)
    for step in range(len(barriers)):
        action, cell = actions[step, thread], cells[step, thread]
        if action == READ:
            out[thread] = values[cell]
        elif action == WRITE:
            values[cell] = 1000 * step + thread
        elif action == ATOMIC:
            cuda.atomic.add(values, cell, 1)
        elif action == READ_HALF:
            out[thread] = halves[2 * cell + 1]
        if barriers[step] == WARP_BARRIER:
            cuda.syncwarp()
        elif barriers[step] == BLOCK_BARRIER:
            cuda.syncthreads()


def has_race(actions, cells, barriers):
    for (early, one), (late, other) in combinations(np.argwhere(actions).tolist(), 2):
        both = {actions[early, one], actions[late, other]}
        between = set(barriers[early:late])
        is_ordered = (
            one == other
            or (BLOCK_BARRIER in between and one // THREADS == other // THREADS)
            or (WARP_BARRIER in between and one // 32 == other // 32)
        )
        is_harmless = both <= {READ, READ_HALF} or both == {ATOMIC}
        if cells[early, one] == cells[late, other] and not is_ordered and not is_harmless:
            return True
    return False


@pytest.mark.parametrize("seed", [None, 5])
def test_races_are_those_that_brute_force_finds(seed):
    random, outcomes = np.random.default_rng(0), []
    for threads, count in list(product(([0, 1, 2], [0, 1, 33, 34], [0, 1, 33, 64]), (2, 3, 5, 8))) * 25:
        actions, cells = np.zeros((2, STEPS, BLOCKS * THREADS), np.int64)
        chosen = random.integers(STEPS, size=count), random.choice(threads, count)
        actions[chosen] = random.choice([READ, READ, WRITE, ATOMIC, READ_HALF], count)
        cells[chosen] = random.integers(2, size=count)
        barriers, values = random.integers(3, size=STEPS), np.zeros(2, np.int64)
        out = np.zeros(BLOCKS * THREADS, np.int64)
        arguments = actions, cells, barriers, values, values.view(np.int32), out
        launch = ex.simulate(run_script, BLOCKS, THREADS, *arguments, seed=seed, trace_limit=0)
        outcomes.append(has_race(actions, cells, barriers))
        assert {finding.kind for finding in launch.findings} == ({"race"} if outcomes[-1] else set())
    assert 0.2 < np.mean(outcomes) < 0.8
