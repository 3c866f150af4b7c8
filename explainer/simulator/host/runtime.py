"""The simulated runtime: one object that owns a program's streams, allocations and reports.

`explainer run`, pytest and IPython each start a `Runtime`, and display the reports that it gives them. While one is
open, `switch.py` sends the program's calls of numba.cuda to the functions in this folder, which ask `current()` for it.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakKeyDictionary

import numba
import numpy as np

from explainer.base.locations import Location
from explainer.base.report import CheckFailed, InputError
from explainer.base.tracebacks import is_our_error
from explainer.simulator.buffers import Buffer
from explainer.simulator.checks.footprint import Footprint
from explainer.simulator.findings import HOST_KINDS, NotChecked, SourceFinding
from explainer.simulator.host.callers import caller
from explainer.simulator.host.device_state import DeviceState
from explainer.simulator.host.errors import NOT_PERMITTED, CudaAPIError, CudaDriverError
from explainer.simulator.host.forks import ChildReports
from explainer.simulator.host.report import HostReport, Launch
from explainer.simulator.host.running import PreparedLaunch, run_kernel, split_kinds
from explainer.simulator.host.work import Work
from explainer.simulator.labels import Label, frames_at
from explainer.simulator.settings import Settings

__tracebackhide__ = is_our_error

Handler = Callable[[Launch, BaseException | None], None]
"""It is given each report, and the exception that the program is about to get for it, if any."""

FORKED = "this process was forked after its parent had used the GPU, so it cannot use CUDA"
AVOID_FORK = "Start the processes before the first call of numba.cuda, or start them by the method 'spawn'."
IN_CALLBACK = "a stream callback may not call CUDA"
SIGNAL_FROM_CALLBACK = (
    "Let the callback signal a thread, for example through a queue, and make the call there."
)
PER_THREAD_STREAMS = NotChecked(
    "per-thread default streams, which the program asks for. They were simulated as one legacy default stream, "
    "which orders more work, so some stream races may be missed",
    "per-thread-streams",
)


class Runtime:
    """One that is opened inside another, in the same thread, has its own settings and reports but the same GPU.

    With `watches_others`, its handler also gets the reports of `simulate` and of the runtimes opened inside it.
    """

    def __init__(self, settings: Settings, handle: Handler, watches_others: bool = False) -> None:
        self.settings, self.handle, self.watches_others = settings, handle, watches_others
        self.thread, self.process = threading.current_thread(), os.getpid()
        outer = [runtime for runtime in OPEN if runtime.thread is self.thread]
        self.device: DeviceState = outer[-1].device if outer else DeviceState()
        self.children: ChildReports | None = None

    # What the functions of numba.cuda call.

    @contextmanager
    def cuda_call(self) -> Iterator[DeviceState]:
        """Give the device to one call of the CUDA API, and then report whatever that call revealed."""
        device = self.device
        if device.process not in (None, os.getpid()):
            finding = SourceFinding("invalid-launch", FORKED, (Label(frames_at(caller())),), (AVOID_FORK,))
            self.report(HostReport(findings=(finding,)), CudaDriverError("CUDA initialized before forking"))
        if device.callback_thread == threading.get_ident():
            # numba turns the exception into a warning, so only a finding can make the program fail.
            labels = (Label(frames_at(caller())),)
            device.report(SourceFinding("invalid-launch", IN_CALLBACK, labels, (SIGNAL_FROM_CALLBACK,)))
            raise CudaAPIError(NOT_PERMITTED, f"CUDA_ERROR_NOT_PERMITTED: {IN_CALLBACK}")
        device.process = os.getpid()
        with self.host_access():
            try:
                yield device
            finally:
                device.last_call = time.monotonic()

    @contextmanager
    def host_access(self) -> Iterator[DeviceState]:
        """Give the device to something that is not a CUDA call, and then report whatever it revealed."""
        with self.device.lock:
            try:
                yield self.device
            finally:
                findings, not_checked = self._take_findings()
                if findings or not_checked:
                    self.report(HostReport(findings=findings, not_checked=not_checked))

    @contextmanager
    def work(
        self, operation: str, stream: int, is_awaited: bool = False, is_promised: bool = True
    ) -> Iterator[Work]:
        """Queue an operation on the stream with some handle. If it `is_awaited`, the host waits for it at once."""
        with self.cuda_call() as device:
            if is_awaited:
                device.wait(device.timeline.now(stream), is_promised)
            work = Work(device, self.settings.ignore, operation, None if is_awaited else stream)
            try:
                yield work
            finally:
                work.end()

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for the stream with some handle, or for the whole device."""
        with self.cuda_call() as device:
            device.wait(device.timeline.everything() if stream is None else device.timeline.now(stream))

    def launch(self, launch: PreparedLaunch, stream: int, is_debugged: bool) -> None:
        """Run a kernel as work on a stream. Under `debug=True`, the host waits for it and gets its exception."""
        with self.work(launch.kernel, stream, is_awaited=is_debugged) as work:
            watched = {
                name: array
                for name, array in launch.arrays.items()
                if isinstance(array, Buffer) and array.region and work.begin(array.region, array.values, name)
            }
            footprint = Footprint(watched)
            report, result = run_kernel(launch, self.settings, [footprint] if watched else [])
            # Writes come first, because only they know what the bytes held before the launch.
            for name, kind, spans in sorted(footprint.spans(), key=lambda use: use[1] == "read"):
                buffer, before = watched[name], None
                if kind != "read" and buffer.region.kind != "device":
                    before = np.empty_like(buffer.data)
                    result.snapshots[name].restore([before, np.empty_like(buffer.written)])
                work.use(buffer.region, kind, spans, buffer.values, name, before)
            findings, not_checked = self._take_findings()
        checked, ignored = split_kinds(HOST_KINDS, self.settings)
        report = replace(
            report,
            findings=(*report.findings, *findings),
            checked=(*report.checked, *checked),
            not_checked=(*report.not_checked, *ignored, *not_checked),
        )
        if _asks_for_per_thread_streams():
            self.report(HostReport(not_checked=(PER_THREAD_STREAMS,)))
        if not result.has_finished:  # The program must not go on with unfinished output.
            self.report(report, CheckFailed(repr(report), report))
        self.report(report, result.run.raised if is_debugged else None)

    # Reports.

    def report(self, report: Launch, error: BaseException | None = None) -> None:
        """Give a report to the handler, and then raise `error`, if a GPU would."""
        if not isinstance(report, HostReport):
            _LATEST_LAUNCH.pop(self.thread, None)
            _LATEST_LAUNCH[self.thread] = report
        if self.children and self.process != os.getpid():
            self.children.send(report, error)
        self.collect_from_children()
        self.handle(report, error)
        report_to_watchers(report, error, self)
        if error:
            raise error from None

    def collect_from_children(self) -> None:
        """Give the handler what forked children have reported since the last call."""
        if self.children and self.process == os.getpid():
            for report, error in self.children.receive():
                self.handle(report, error)

    def finish(self) -> None:
        """Let all queued work end, and deliver the last reports. This is for the end of a program or a test."""
        if self.device.process in (None, os.getpid()):
            with self.host_access() as device:
                device.finish_everything()
        self.collect_from_children()

    def _take_findings(self) -> tuple[tuple[SourceFinding, ...], tuple[NotChecked, ...]]:
        taken = tuple(self.device.findings.values()), tuple(self.device.not_checked)
        self.device.findings.clear()
        self.device.not_checked.clear()
        return taken


OPEN: list[Runtime] = []
"""The runtimes that are switched on, oldest first. While there is none, numba.cuda is untouched."""
_LATEST_LAUNCH: WeakKeyDictionary[threading.Thread, Launch] = WeakKeyDictionary()


def current() -> Runtime:
    """Return this thread's newest runtime, or else that of the thread that started it, or else the newest of all.

    An array can still be copied after its runtime has closed. That gets a temporary runtime, which reports nothing.
    """
    newest_first = OPEN[::-1]
    own = (runtime for thread in _ancestry() for runtime in newest_first if runtime.thread is thread)
    return (
        next(own, newest_first[0]) if newest_first else Runtime(Settings.of(), lambda _report, _error: None)
    )


def report_not_checked(text: str, reason: str, subject: str = "", location: Location | None = None) -> None:
    """Report to the current runtime that something was not checked, or with the reason "not-simulated", not run."""
    if OPEN:
        current().report(HostReport(not_checked=(NotChecked(text, reason, subject, location),)))


def report_to_watchers(
    report: Launch, error: BaseException | None = None, source: Runtime | None = None
) -> None:
    """Give a report to the other runtimes that watch this thread."""
    for runtime in OPEN:
        if runtime.watches_others and runtime is not source and runtime.thread in _ancestry():
            runtime.handle(report, error)


def last_launch() -> Launch:
    """Return the latest launch of this thread's runtime, or else of any. It outlives the runtime."""
    if not _LATEST_LAUNCH:
        raise InputError("no kernel has been launched yet under simulator.enabled() or %load_ext explainer")
    own = (_LATEST_LAUNCH[thread] for thread in _ancestry() if thread in _LATEST_LAUNCH)
    return next(own, list(_LATEST_LAUNCH.values())[-1])


def _ancestry() -> Iterator[threading.Thread]:
    thread: threading.Thread | None = threading.current_thread()
    while thread:
        yield thread
        thread = getattr(thread, "started_by", None)
    yield threading.main_thread()


def _asks_for_per_thread_streams() -> bool:
    is_in_environment = os.environ.get("NUMBA_CUDA_PER_THREAD_DEFAULT_STREAM", "0") not in ("", "0")
    return is_in_environment or bool(getattr(numba.config, "CUDA_PER_THREAD_DEFAULT_STREAM", False))


def _prepare_for_fork() -> None:
    for runtime in OPEN:
        runtime.children = runtime.children or ChildReports()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_for_fork)
