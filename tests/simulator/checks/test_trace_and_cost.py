"""`launch.trace` lists a launch's events, and `launch.cost` models its memory traffic."""

import numpy as np
import pytest
from numba import cuda, float32

import explainer as ex


def through_shared(values, stride):
    tile = cuda.shared.array(1024, float32)
    tile[cuda.threadIdx.x * stride] = values[cuda.grid(1) * stride]
    cuda.syncthreads()


def launch(stride=1, blocks=2, threads=32, **options):
    return ex.simulate(through_shared, blocks, threads, np.arange(2048, dtype=np.float32), stride, **options)


def test_the_trace_has_every_read_write_and_barrier():
    trace, line = launch(2).trace, through_shared.__code__.co_firstlineno
    assert len(trace) == 3 * 64 and not trace.truncated
    events = trace.of_thread(1, 3)
    assert [(event.kind, event.line - line, event.array, event.index, event.value) for event in events] == [
        ("read", 2, "values", 70, 70.0),
        ("write", 2, "tile", 6, 70.0),
        ("barrier", 3, None, None, None),
    ]


def test_a_seed_decides_the_order():
    assert launch().trace == launch().trace
    assert launch(seed=1).trace == launch(seed=1).trace != launch(seed=2).trace
    assert {launch(seed=seed).trace[0].block for seed in range(8)} == {0, 1}


def test_a_truncated_trace_says_so_and_changes_nothing_else():
    whole, cut = launch(0), launch(0, trace_limit=5)
    assert cut.trace.truncated and len(cut.trace) == 5 and "cut at the first 5" in repr(cut.trace)
    assert cut.findings == whole.findings != () and cut.cost == whole.cost


@pytest.mark.parametrize(
    ("stride", "sectors", "conflicts"), [(0, 1, 0), (1, 4, 0), (2, 8, 1), (3, 12, 0), (32, 32, 31)]
)
def test_a_warps_stride_decides_sectors_and_bank_conflicts(stride, sectors, conflicts):
    cost = launch(stride, blocks=1).cost
    assert cost["values"].loads == cost.global_loads == 32
    assert cost.global_stores == 0
    assert cost["values"].sectors == cost.sectors == sectors
    assert cost["tile"].bank_conflicts == cost.bank_conflicts == conflicts


def test_idle_lanes_lower_the_utilisation():
    def uneven(values):
        for index in range(cuda.threadIdx.x + 1):
            values[cuda.threadIdx.x, index] = 1

    assert ex.simulate(uneven, 1, 32, np.zeros((32, 32))).cost["values"].lane_utilisation == 33 / 64
    assert launch(threads=8).cost.lane_utilisation == 0.25


def test_the_cost_has_the_busiest_threads_work_and_the_barriers():
    def kernel(values, out):
        for index in range(cuda.threadIdx.x + 1):
            out[cuda.grid(1)] += values[index]
        for _ in range(cuda.blockIdx.x + 2):
            cuda.syncthreads()

    cost = ex.simulate(kernel, 2, 5, np.ones(5), np.zeros(10)).cost
    assert (cost.max_thread_loads, cost.max_thread_stores, cost.barriers) == (10, 5, 3)


@pytest.mark.parametrize("limit", [1, 7, 40, 41, 100, 199])
def test_a_truncated_trace_keeps_the_first_blocks_whole(limit):
    def kernel(values):
        for step in range(10):
            values[step, cuda.grid(1)] = step

    whole = ex.simulate(kernel, 5, 4, np.zeros((10, 20)), trace_limit=200).trace
    cut = ex.simulate(kernel, 5, 4, np.zeros((10, 20)), trace_limit=limit).trace
    in_order = sorted(whole, key=lambda event: event.block)
    assert sorted(cut, key=lambda event: event.block) == in_order[:limit]


@pytest.mark.parametrize(("stride", "conflicts"), [(1, 0), (2, 2), (16, 30)])
def test_an_element_of_eight_bytes_takes_two_banks(stride, conflicts):
    def kernel(stride):
        cuda.shared.array(512, np.float64)[cuda.threadIdx.x * stride] = 1

    assert ex.simulate(kernel, 1, 32, stride).cost.bank_conflicts == conflicts


def test_sectors_are_counted_from_the_start_of_a_device_allocation():
    with ex.simulator.enabled():
        values = cuda.to_device(np.zeros(64, np.float32))
    assert [ex.simulate(through_shared, 1, 32, values[start:], 1).cost.sectors for start in (0, 1)] == [4, 5]
