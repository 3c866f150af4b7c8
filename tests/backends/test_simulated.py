from collections import Counter

import explainer as ex
from explainer import simulator
from explainer.backends.simulated import JoinLaunch


def test_each_kernel_has_its_own_trace_limit(monkeypatch):
    monkeypatch.setattr(simulator, "TRACE_LIMIT", 50)
    plan = ex.build_plan(*ex.datasets.karate_club().relations(), 16)
    kept = Counter()
    for launch in ex.run_plan(plan, "simulator", threads_per_block=4).launches:
        kept[launch.kernel] += len(launch.trace)
    assert kept == dict.fromkeys(
        ["plan_rows", "scan_tiles", "add_tile_offsets", "count_hits", "write_triangles"], 50
    )


def test_each_launch_carries_the_plans_labels():
    graph = ex.datasets.lesson_graph()
    for launch in ex.run_plan(ex.build_plan(*graph.relations()), "simulator").launches:
        assert isinstance(launch, JoinLaunch) and launch.labels is graph.labels


def test_the_seed_reaches_the_launches():
    plan = ex.build_plan(*ex.datasets.karate_club().relations(), 16)
    firsts = [
        ex.run_plan(plan, "simulator", "plain", 4, seed=seed).launches[0].trace[0] for seed in (1, 1, 2)
    ]
    assert firsts[0] == firsts[1] != firsts[2]
