"""Work that may overlap on a GPU is found, and work that cannot is left alone."""

import gc
import random
import sys
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from numba import cuda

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


def test_a_use_that_cannot_be_watched_is_named(launches):
    managed, plain, stream = cuda.managed_array(8), np.zeros(8), cuda.stream()
    fill_every[1, 8](managed, 0, 1)
    assert np.asarray(managed)[0] == 1
    cuda.synchronize()
    assert "np.asarray(managed)" in launches[0].not_checked[0]
    with cuda.pinned(plain):
        cuda.to_device(np.ones(8)).copy_to_host(plain, stream)
        assert plain[3] == 1
        stream.synchronize()
    assert "plain[3]" in launches[0].not_checked[1]


def test_a_wait_spares_the_note_and_mapped_memory_needs_one_too(launches):
    plain, stream = np.zeros(8), cuda.stream()
    with cuda.mapped(plain) as mapped:
        with stream.auto_synchronize():
            fill_every[1, 8, stream](mapped, 0, 1)
        assert plain[0] == 1
        fill_every[1, 8, stream](mapped, 0, 1)
        assert plain[1] == 1
    assert [["plain[1]" in note for note in launch.not_checked] for launch in launches] == [[], [True]]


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
