"""The state of one simulated GPU: its streams, its allocations, and the work that the host has not waited for."""

import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, finalize, ref

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from explainer.base.locations import Location
from explainer.simulator.checks.footprint import Spans
from explainer.simulator.findings import NotChecked, SourceFinding, suppression
from explainer.simulator.host import stream_races
from explainer.simulator.host.callers import caller
from explainer.simulator.host.pending import PendingUses
from explainer.simulator.host.regions import Lifetime, Region, allocated_region, root_of
from explainer.simulator.host.timeline import Moment, StreamState, Timeline

# A thread whose innermost Python call is in one of these modules is blocked, perhaps until a callback signals it.
BLOCKING_MODULES = ("threading", "selectors", "queue")
# Otherwise it may be polling a flag, so a callback runs after this many seconds without a CUDA call. The first pause is
# long, so that a program that does not wait at all is caught. Later ones are short, so that a polling loop is not slow.
FIRST_PAUSE, LATER_PAUSE, POLLING_INTERVAL = 0.5, 0.02, 0.002


class Callback(NamedTuple):
    """A function that was queued on a stream, as its work with some `number`."""

    function: Callable[[], object]
    location: Location
    stream: StreamState
    number: int
    moment: Moment


class DeviceState:
    """Whoever calls a method must hold `lock`. Findings gather in `findings` and `not_checked` until they are taken."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.timeline = Timeline()
        self.context = Lifetime()
        self.pending: WeakKeyDictionary[Region, PendingUses] = WeakKeyDictionary()
        self.findings: dict[Any, SourceFinding] = {}
        self.not_checked: dict[NotChecked, None] = {}
        self.process: int | None = None
        """The process that first used the GPU."""
        self.last_call = time.monotonic()
        self.callback_thread: int | None = None
        """The thread that is inside a callback, if one is."""
        self._pageable_regions: dict[int, Region] = {}
        self._pageable_copies: dict[tuple[Location, int], ref[NDArray[Any]]] = {}
        self._callbacks: list[Callback] = []
        self._is_watching, self._pause = False, FIRST_PAUSE

    def report(self, finding: SourceFinding) -> None:
        """Keep a finding, unless a comment on one of its lines suppresses it."""
        if note := suppression(finding.kind, [label.location for label in finding.labels]):
            self.not_checked[note] = None
        else:
            self.findings.setdefault(finding.identity, finding)

    # Host memory.

    def find_region(self, array: Any) -> Region | None:
        """Return the region behind a host array, if there has been a reason to make one."""
        region = allocated_region(array) or self._pageable_regions.get(id(root_of(array)))
        return region if region and region.host_bytes() is not None else None

    def region_of(self, array: NDArray[Any]) -> Region:
        """Return the region behind a host array, and make it if there is none."""
        if (region := self.find_region(array)) is None:
            root = root_of(array)
            low, high = byte_bounds(root)
            region = Region("pageable", low, np.ones(high - low, np.uint8), Lifetime(), ref(root))
            self._pageable_regions[id(root)] = region
            finalize(root, self._pageable_regions.pop, id(root), None)
        return region

    def check_unchanged(
        self, pending: PendingUses, spans: Spans, host: NDArray[np.uint8], is_outside_a_call: bool = False
    ) -> None:
        """Report the work whose bytes, among some spans, the host has changed. One change gives one finding.

        The finding also names the program's current CUDA call, unless this check `is_outside_a_call`.
        """
        uses = pending.take_changes(spans, host)
        if uses and not all(use.is_reported for use, _ in uses):
            self.report(stream_races.changed_by_the_host(*uses[0], None if is_outside_a_call else caller()))
        for use, _ in uses:
            use.is_reported = True

    # Waiting.

    def wait(self, moment: Moment, is_promised: bool = True) -> None:
        """Let the host wait for a moment. CUDA does not promise the wait of an asynchronous copy to pageable memory."""
        if is_promised:
            for (location, _), target in self._pageable_copies.items():
                if target() is None:  # The program was done with the array before it waited.
                    self._note_pageable_copy(location)
            self._pageable_copies.clear()
        self.run_callbacks_before(moment)
        self._finish(moment)

    def finish_everything(self) -> None:
        """Let all work end, because the program has, or a test has."""
        for location, _ in self._pageable_copies:
            self._note_pageable_copy(location)
        self._pageable_copies.clear()
        self.run_callbacks_before(self.timeline.everything())
        for region, pending in self.pending.items():
            for use in pending.uses:
                if region.kind != "device" and use.kind != "read" and not use.is_reported:
                    self._note_unawaited_result(use.location)
        self._finish(self.timeline.everything(), is_outside_a_call=True)

    def _finish(self, moment: Moment, is_outside_a_call: bool = False) -> None:
        if not moment:
            return
        self.timeline.finish(moment)
        for region, pending in list(self.pending.items()):
            host = region.host_bytes()
            for use in pending.uses:
                if host is not None and use.has_finished:
                    self.check_unchanged(pending, use.spans, host, is_outside_a_call)
            pending.remove_finished(host)
            if not pending.uses:
                del self.pending[region]

    def add_pageable_copy(self, location: Location, target: NDArray[Any]) -> None:
        """Remember an asynchronous copy to pageable memory, to see whether the program goes on to wait for it."""
        key = location, target.ctypes.data
        # The program is done with the previous result, and never waited for it.
        if key in self._pageable_copies:
            self._note_pageable_copy(location)
        self._pageable_copies[key] = ref(root_of(target))

    def _note_pageable_copy(self, location: Location) -> None:
        text = (
            f"whether the result of {location.with_code()} arrives in time. The program does not wait for that copy "
            "to pageable memory, and CUDA says only that such a copy might block. Call the stream's synchronize(). "
            "A copy that names no stream uses the one that its array was made with"
        )
        self.not_checked[NotChecked(text, "pageable-copy", location=location)] = None

    def _note_unawaited_result(self, location: Location) -> None:
        text = (
            f"whether the host read the result of {location.with_code()} too early. The program ended without "
            "waiting for that work, so the host still saw the old values, as it may on a GPU"
        )
        self.not_checked[NotChecked(text, "unawaited-result", location=location)] = None

    # Callbacks.

    def add_callback(self, handle: int, function: Callable[[], object]) -> None:
        """Queue a function. It runs when other work needs it to have run, or when the host seems to wait for it."""
        stream, moment = self.timeline.state(handle), self.timeline.enqueue(handle)
        stream.observed = stream.queued
        self._callbacks.append(Callback(function, caller(), stream, stream.queued, moment))
        if not self._is_watching:
            self._is_watching = True
            threading.Thread(target=self._watch, args=[threading.get_ident()], daemon=True).start()

    def run_callbacks_before(self, moment: Moment) -> None:
        for callback in list(self._callbacks):
            if callback.number <= moment.get(callback.stream, 0):
                self._run(callback)

    def _run(self, callback: Callback) -> None:
        """What a callback signals to the program cannot be seen, so once it has run, it counts as a wait."""
        self._callbacks.remove(callback)
        self._finish(callback.moment, is_outside_a_call=True)
        self.callback_thread = threading.get_ident()
        try:
            callback.function()
        except Exception as error:
            text, location = f"Exception in stream callback: {error}", callback.location
            warnings.warn_explicit(text, UserWarning, location.file, location.line)
        finally:
            self.callback_thread = None

    def _watch(self, host_thread: int) -> None:
        """Run callbacks in the background, as the driver does, while the host is doing nothing else with the GPU."""
        while True:
            time.sleep(POLLING_INTERVAL)
            with self.lock:
                if not self._callbacks:
                    self._is_watching = False
                    return
                if _is_blocked(host_thread):
                    self._run(self._callbacks[0])
                elif time.monotonic() - self.last_call > self._pause:
                    location, self._pause = self._callbacks[0].location, LATER_PAUSE
                    text = f"whether the host really waits for the callback on {location}, which ran after a pause"
                    self.not_checked[NotChecked(text, "callback", location=location)] = None
                    self._run(self._callbacks[0])


def _is_blocked(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    return frame is None or frame.f_globals.get("__name__") in BLOCKING_MODULES
