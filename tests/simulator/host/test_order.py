"""Work that may overlap on a GPU is found, and work that cannot is left alone."""

import asyncio
import gc
import random
import sys
import threading
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError

from explainer import simulator


@cuda.jit
def copy(source, target):
    target[cuda.grid(1)] = source[cuda.grid(1)]


@cuda.jit
def fill_every(array, first, step):
    array[first + step * cuda.grid(1)] = 1


@pytest.fixture
def launches():
    with simulator.enabled() as reports:
        yield reports


def findings(launches):
    return [finding for launch in launches for finding in launch.findings]


def notes(launches):
    return " ".join(note for launch in launches for note in launch.not_checked)


@pytest.mark.parametrize("seed", range(150))
def test_a_race_is_found_exactly_where_no_path_leads_from_one_launch_to_the_other(launches, seed):
    """The oracle is a graph of what waits for what. Every call is issued after all that the host has waited for."""
    pick, waits = random.Random(seed), nx.DiGraph()
    streams, events = (
        [cuda.default_stream(), *(cuda.stream() for _ in range(3))],
        [cuda.event(), cuda.event()],
    )
    arrays, last, uses, awaited = [cuda.to_device(np.zeros(1)) for _ in range(4)], {}, [], []
    for step in range(14):
        action = pick.choices(["launch", "record", "wait", "stream", "event"], [6, 4, 4, 1, 1])[0]
        stream, event = pick.choices(streams, [1, 4, 4, 4])[0], pick.choice(events)
        if action == "event":
            event.synchronize()
            awaited += [last[event]] if event in last else []
            continue
        before = [
            *(streams if stream is streams[0] else (stream, streams[0])),
            *([event] if action == "wait" else []),
        ]
        waits.add_node(step)
        waits.add_edges_from(
            (earlier, step)
            for earlier in [*awaited, *(last[earlier] for earlier in before if earlier in last)]
        )
        last[stream] = step
        if action == "launch":
            source, target = pick.sample(range(4), 2)
            copy[1, 1, stream](arrays[source], arrays[target])
            rivals = [
                other for other, read, written in uses if target in (read, written) or source == written
            ]
            assert launches[-1].ok == all(nx.has_path(waits, other, step) for other in rivals)
            if not launches[-1].ok:
                break
            uses.append((step, source, target))
        elif action == "stream":
            stream.synchronize()
            awaited.append(step)
        else:
            getattr(event, action)(stream)
            last |= {event: step} if action == "record" else {}
    assert not notes(launches)


def test_a_race_names_both_lines_and_the_missing_call(launches):
    array, first, second = cuda.to_device(np.zeros(8)), cuda.stream(), cuda.stream()
    fill_every[1, 4, first](array, 4, 1)
    array[2:].copy_to_host(stream=second)
    (race,) = findings(launches)
    assert (race.kind, race.index, race.other.line) == ("stream-race", 2, race.line - 1)
    assert all(
        words in race.message for words in ("first](array", "stream=second", "event.record", "event.wait")
    )


def test_streams_may_share_an_array_if_they_share_no_byte(launches):
    array = cuda.to_device(np.zeros(8))
    for first in (0, 1):
        fill_every[1, 4, cuda.stream()](array, first, 2)
    assert all(launches)
    fill_every[1, 1, cuda.stream()](array[5:], 0, 1)
    assert not launches[-1].ok


def test_a_race_can_be_suppressed_or_ignored(launches):
    array = cuda.to_device(np.zeros(8))
    for _ in range(2):
        fill_every[1, 4, cuda.stream()](array, 0, 1)  # explainer: ignore[stream-race]
    with simulator.enabled(ignore="stream-race") as ignoring:
        fill_every[1, 4, cuda.stream()](array, 0, 1)
    assert all(launches + ignoring) and "suppressed" in notes(launches) and "ignored" in notes(ignoring)


TOUCHES = [
    "a[1]", "a[:2].sum()", "a + 1", "np.mean(a)", "a.tolist()", "list(a)", "a.item(0)", "str(a)", "a.copy()",
    "a[[0, 1]]", "np.concatenate([a, a])", "a.reshape(2, 4).T[0, 0]", "a.fill(0)", "a.__setitem__(0, 1)",
    "np.add(1, 1, out=a)", "np.copyto(a, 1)",
]  # fmt: skip


@pytest.mark.parametrize("touch", TOUCHES)
@pytest.mark.parametrize("kind", ["pinned", "mapped", "managed"])
def test_the_host_must_wait_for_work_on_its_memory(launches, kind, touch):
    a, stream = getattr(cuda, f"{kind}_array")(8), cuda.stream()
    for waits in (True, False):
        if kind == "pinned":
            cuda.to_device(np.ones(8)).copy_to_host(a, stream)
        else:
            fill_every[1, 8, stream](a, 0, 1)
        if waits:
            stream.synchronize()
        eval(touch)
        assert [finding.kind for finding in findings(launches)] == ([] if waits else ["stream-race"])
    assert "synchronize()" in findings(launches)[0].message


def test_the_host_may_use_what_the_work_does_not_change(launches):
    source, target, stream = cuda.pinned_array(8), cuda.managed_array(8), cuda.stream()
    source[:], target[:] = 1, 2
    copy[1, 4, stream](cuda.to_device(source, stream), target)
    assert (source.sum(), target[4:].sum(), len(target), np.zeros_like(target).shape) == (8, 8, 8, (8,))
    assert not findings(launches) and not notes(launches)
    source[0] = 3
    assert "the host writes" in findings(launches)[0].message


def test_calls_that_wait_by_themselves_need_nothing_more(launches):
    managed, plain, stream = cuda.managed_array(8), np.zeros(8), cuda.stream()
    copy[1, 8, stream](plain, managed)
    managed[0] = 1
    cuda.to_device(plain, stream).copy_to_host(plain, stream)
    fill_every[1, 8, stream](managed, 0, 1)
    cuda.to_device(plain).copy_to_host()
    assert managed.sum() == 8 and not findings(launches) and not notes(launches)


def test_a_result_is_held_back_until_the_host_waits(launches):
    managed, pageable, stream = cuda.managed_array(8), np.zeros(8), cuda.stream()
    managed[:] = 0
    fill_every[1, 4](managed, 0, 2)
    assert np.asarray(managed).tolist() == [0] * 8
    cuda.synchronize()
    assert np.asarray(managed).tolist() == [1, 0] * 4
    with cuda.pinned(pageable):
        cuda.to_device(np.ones(8)).copy_to_host(pageable, stream)
        assert pageable[3] == 0
        stream.synchronize()
    assert pageable[3] == 1 and not findings(launches) and not notes(launches)


def test_later_work_sees_a_result_that_the_host_cannot(launches):
    first, second, stream = np.zeros(8), cuda.managed_array(8), cuda.stream()
    second[:] = 0
    with cuda.mapped(first) as mapped:
        fill_every[1, 8, stream](mapped, 0, 1)
        copy[1, 4, stream](mapped[:4], mapped[4:])
        copy[1, 8, stream](mapped, second)
        assert not first.any() and not np.asarray(second).any()
        stream.synchronize()
    assert first.all() and second.all() and not findings(launches)


@pytest.mark.parametrize("seed", range(60))
def test_a_program_that_waits_gets_the_results_of_running_in_order(launches, seed):
    """The oracle is NumPy. Each stream has half of the array, in which its launches overlap in every way."""
    pick, managed, expected = random.Random(seed), cuda.managed_array(32), np.arange(32.0)
    managed[:] = expected
    streams, event = [cuda.stream(), cuda.stream()], cuda.event()
    for _ in range(12):
        half = pick.randrange(2)
        source, target = (
            slice(16 * half + 4 * pick.randrange(2) + odd, None, 2) for odd in pick.sample([0, 1], 2)
        )
        count = pick.randint(1, 6)
        copy[1, count, streams[half]](managed[source][:count], managed[target][:count])
        expected[target][:count] = expected[source][:count]
        if pick.random() < 0.3:
            event.record(streams[half])
        if pick.random() < 0.2:
            event.synchronize()
        if pick.random() < 0.2:
            streams[half].synchronize()
            own = slice(16 * half, 16 * half + 16)
            assert np.array_equal(np.asarray(managed)[own], expected[own])
            np.asarray(managed)[own] = expected[own] = expected[own] + 100
    cuda.synchronize()
    assert np.array_equal(managed, expected) and not findings(launches)


@pytest.mark.parametrize("kind", ["read", "write"])
@pytest.mark.parametrize("waits", [True, False])
def test_a_change_that_nobody_saw_is_found_at_the_wait_or_at_the_end(kind, waits):
    with simulator.enabled() as launches:
        pinned, array, stream = cuda.pinned_array(8), cuda.to_device(np.zeros(8)), cuda.stream()
        pinned[:] = 1
        array.copy_to_device(pinned, stream) if kind == "read" else array.copy_to_host(pinned, stream)
        memoryview(pinned)[5] = 2.0
        if waits:
            stream.synchronize()
    (race,) = findings(launches)
    assert (race.kind, race.index, race.labels[0].kind, len(race.labels)) == (
        "stream-race",
        5,
        kind,
        1 + waits,
    )


def test_a_write_that_was_seen_is_not_reported_again_at_the_wait(launches):
    pinned, stream = cuda.pinned_array(8), cuda.stream()
    pinned[:] = 1
    cuda.to_device(pinned, stream)
    pinned[0] = 2
    stream.synchronize()
    assert len(findings(launches)) == 1


def test_double_buffering_passes(launches):
    staging, stream, total = cuda.pinned_array((2, 8)), cuda.stream(), cuda.to_device(np.zeros((6, 8)))
    copied = [cuda.event(), cuda.event()]
    for chunk in range(6):
        copied[chunk % 2].synchronize()
        np.asarray(staging)[chunk % 2] = chunk
        total[chunk].copy_to_device(staging[chunk % 2], stream)
        copied[chunk % 2].record(stream)
    assert total.copy_to_host()[:, 0].tolist() == list(range(6)) and not findings(launches)


def test_polling_is_a_wait_and_an_ignored_answer_is_not(launches):
    managed, done = cuda.managed_array(8), cuda.event()
    fill_every[1, 8](managed, 0, 1)
    done.record()
    done.query()
    done.query()
    assert np.asarray(managed)[0] != 1
    while not done.query():
        pass
    assert managed[0] == 1 and not findings(launches)


@pytest.mark.parametrize("way", ["event", "flag", "future", "synchronize"])
def test_waiting_for_a_callback_is_a_wait(launches, way):
    managed, stream, done, seen = cuda.managed_array(8), cuda.stream(), threading.Event(), []

    async def wait():
        await stream.async_done()

    fill_every[1, 8, stream](managed, 0, 1)
    stream.add_callback(lambda *_: (seen.append(managed[0]), done.set()))
    assert not seen
    while way == "flag" and not seen:
        pass
    {"event": done.wait, "future": lambda: asyncio.run(wait()), "synchronize": stream.synchronize}.get(
        way, list
    )()
    assert seen == [1] and managed[1] == 1 and not findings(launches)


def test_a_callback_runs_before_later_work_and_may_not_call_cuda(launches):
    pinned, stream = cuda.pinned_array(8), cuda.stream()
    stream.add_callback(lambda *_: pinned.fill(7))
    assert cuda.to_device(pinned, stream).copy_to_host()[0] == 7 and not findings(launches)
    stream.add_callback(lambda *_: cuda.synchronize())
    with pytest.warns(UserWarning, match="may not call CUDA"):
        stream.synchronize()


@pytest.mark.parametrize("waits", ["never", "too late", "in time"])
def test_relying_on_a_copy_to_pageable_memory_to_block_is_named(waits):
    with simulator.enabled() as launches:
        array, stream, result = cuda.device_array(8), cuda.stream(), np.zeros(8)
        for _ in range(1 if waits == "never" else 2):
            fill_every[1, 8, stream](array, 0, 1)
            array.copy_to_host(result, stream)
            if waits == "in time":
                stream.synchronize()
        if waits == "too late":
            stream.synchronize()
    assert ("pageable" in notes(launches)) == (waits != "in time") and not findings(launches)


def test_per_thread_default_streams_are_named(launches, monkeypatch):
    monkeypatch.setenv("NUMBA_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    fill_every[1, 8](cuda.device_array(8), 0, 1)
    assert "per-thread default streams" in notes(launches)


@pytest.mark.parametrize("stream", ["default", "own"])
def test_a_launch_with_a_pinned_argument_waits_only_on_the_default_stream(launches, stream):
    pinned = cuda.pinned_array(8)
    pinned[:] = 0
    fill_every[1, 8, cuda.stream() if stream == "own" else 0](pinned, 0, 1)
    assert (pinned[0], len(findings(launches))) == ((0, 1) if stream == "own" else (1, 0))


def test_an_event_has_a_time_only_where_the_driver_has_one(launches):
    start, end, untimed, array = cuda.event(), cuda.event(), cuda.event(timing=False), cuda.device_array(8)
    start.record()
    untimed.record()
    for event, cause in ((end, "not been recorded"), (untimed, "timing=False")):
        with pytest.raises(CudaAPIError, match=cause):
            start.elapsed_time(event)
    fill_every[1, 8](array, 0, 1)
    end.record()
    with pytest.raises(CudaAPIError, match="NOT_READY"):
        start.elapsed_time(end)
    end.synchronize()
    with pytest.warns(UserWarning, match="not GPU time"):
        assert start.elapsed_time(end) > 0


def test_numba_cudas_own_handlers_catch_an_invalid_launch(launches):
    core = pytest.importorskip("cuda.core._utils.cuda_utils")
    for blocks, threads, error in ((1, 2048, core.CUDAError), (1, 2048, CudaAPIError), (0, 1, ValueError)):
        with pytest.raises(error):
            fill_every[blocks, threads](cuda.device_array(8), 0, 1)


def test_runtimes_in_two_threads_do_not_wait_for_each_other():
    def other_runtime():
        with simulator.enabled():
            cuda.synchronize()

    with simulator.enabled() as launches:
        managed, thread = cuda.managed_array(8), threading.Thread(target=other_runtime)
        fill_every[1, 8](managed, 0, 1)
        thread.start()
        thread.join()
        managed.sum()
    assert [finding.kind for finding in findings(launches)] == ["stream-race"]


def test_an_external_stream_is_known_by_its_handle(launches):
    array, own = cuda.to_device(np.zeros(8)), cuda.stream()
    for stream in (
        own,
        cuda.external_stream(int(own)),
        cuda.external_stream(0),
        *map(cuda.external_stream, (77, 77)),
    ):
        fill_every[1, 8, stream](array, 0, 1)
    assert all(launches)
    fill_every[1, 8, cuda.external_stream(78)](array, 0, 1)
    assert not launches[-1].ok


def test_a_pipeline_that_never_waits_keeps_its_memory_flat(launches):
    array, first, second, done = cuda.to_device(np.zeros(8)), cuda.stream(), cuda.stream(), cuda.event()
    host = cuda.pinned_array(8)

    def memory_after(count):
        for _ in range(count):
            for stream in (first, second):
                done.wait(stream)
                array.copy_to_host(host, stream)
                done.record(stream)
        gc.collect()
        # Python's cache of attributes holds up to 4,096 names, and NumPy makes a new one for each `.ctypes`.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = memory_after(200), memory_after(400)
    finally:
        tracemalloc.stop()
    assert late - early < 10_000 and not launches


def test_a_launch_on_a_slice_costs_what_the_slice_does(launches):
    """Pages that are set aside and never touched cost nothing, so it counts those that are."""
    usage = pytest.importorskip("resource")
    large = cuda.managed_array(8_000_000)
    large[:8] = 0
    copy[1, 8](large[:8], large[-8:])
    before = usage.getrusage(usage.RUSAGE_SELF).ru_minflt
    copy[1, 8](large[:8], large[-8:])
    assert usage.getrusage(usage.RUSAGE_SELF).ru_minflt - before < 200 and all(launches)


@pytest.mark.parametrize("key", [5, slice(8, 16), np.int64(-1)], ids=repr)
def test_a_write_by_the_host_beside_queued_work_costs_what_its_elements_do(launches, key):
    large = cuda.pinned_array(1_000_000)
    cuda.to_device(np.ones(4)).copy_to_host(large[:4], stream=cuda.stream())
    tracemalloc.start()
    try:
        large[key] = 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < large.nbytes / 100 and not findings(launches)


def test_waiting_for_large_chunks_takes_less_memory_than_they_do(launches):
    large, stream = cuda.pinned_array((4, 100_000)), cuda.stream()
    ones = cuda.to_device(np.ones(100_000))
    for row in (0, 2):
        ones.copy_to_host(large[row], stream=stream)
    np.asarray(large)[2, 7:] = 5
    tracemalloc.start()
    try:
        stream.synchronize()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < large.nbytes and (large[::2] == 1).all()
    assert ["element [7]" in finding.summary for finding in findings(launches)] == [True]
