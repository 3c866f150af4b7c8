"""What the tuned kernels save, by the simulator's count. tests/test_gpu.py checks their results."""

import numpy as np
import pytest

import explainer as ex
from explainer import datasets, gpu
from explainer.backends.machines import open_machine
from explainer.backends.run import KERNELS, RunOptions


@pytest.mark.parametrize(
    "relations",
    [datasets.kronecker(7).relations(), datasets.skewed(600, 200, 1.2)],
    ids=["kronecker", "zipf"],
)
def test_the_tuned_kernels_make_at_most_half_the_global_loads_on_skewed_data(relations):
    plain, tuned = (ex.run_plan(ex.build_plan(*relations), "simulator", kernels, 32) for kernels in KERNELS)
    assert np.array_equal(plain.triangles, tuned.triangles)
    loads = [sum(launch.cost.global_loads for launch in run.launches) for run in (plain, tuned)]
    assert 2 * loads[1] <= loads[0]


@pytest.mark.parametrize("threads", [1, 33, 64])
def test_a_count_uses_no_scratch_and_may_run_in_waves(threads):
    machine = open_machine("simulator", RunOptions("tuned", threads, memory_budget=64, seed=threads))
    join = gpu.start_join(machine, datasets.karate_club().relations(), 20)
    assert join.count() == 45
    counting = [launch for launch in machine.launches if launch.kernel == "count_hits"]
    assert len(counting) == 3 and all(launch.cost.global_stores <= 2 for launch in counting)


def test_a_block_with_more_rows_than_it_can_stage_stages_them_in_several_tiles():
    relations = datasets.uniform(700, 300)
    run = ex.run_plan(ex.build_plan(*relations, 10**6), "simulator", "tuned", 48, seed=0)
    assert run.plan.block_count == 1 and len(run.triangles)
    ex.verify_plan(run, *relations).raise_if_failed()
