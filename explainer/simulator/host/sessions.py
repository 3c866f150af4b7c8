"""Decide whom a launch belongs to, and deliver its report to them. This file imports no numba."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO
from weakref import WeakKeyDictionary

from explainer.base.locations import Location
from explainer.base.report import ExplainerError, InputError
from explainer.base.tracebacks import is_our_error
from explainer.simulator.findings import NotChecked, SourceFinding
from explainer.simulator.host.report import HostReport, Launch
from explainer.simulator.settings import Settings

__tracebackhide__ = is_our_error


@dataclass(frozen=True, eq=False)
class Session:
    """One call of `simulate`, or one use of the simulated runtime. Only the second has a `handle`.

    `handle` is given each report, and the exception that the program is about to get for it, if any.
    """

    settings: Settings
    handle: Callable[[Launch, BaseException | None], None] | None = None
    watches_others: bool = False
    """Whether it also gets the reports of `simulate`, and of sessions that are opened inside it."""
    thread: threading.Thread = field(default_factory=threading.current_thread)
    process: int = field(default_factory=os.getpid)
    queue: list[IO[bytes]] = field(default_factory=list)
    """After a fork, the two ends of the file through which children send their reports: to append, and to read."""

    @property
    def is_runtime(self) -> bool:
        """Whether launches behave as numba's do: host arrays are copied, globals freeze, and bad launches raise."""
        return self.handle is not None

    @property
    def has_forked(self) -> bool:
        return bool(self.queue)

    def report_launch(self, launch: Launch, error: BaseException | None = None) -> Launch:
        """Deliver a launch's report, and return it. The simulated runtime then raises `error`, as a GPU would."""
        if not self.is_runtime:
            self._report_to_watchers(launch, None)
            return launch
        _LATEST_OF[self.thread] = launch
        _LATEST.append(launch)
        self.deliver(launch, error)
        if error:
            raise error from None
        return launch

    def deliver(self, report: Launch, error: BaseException | None = None) -> None:
        """Give a report to the handler. In a forked child, send it to the parent's handler too."""
        if self.process != os.getpid():
            message = report.without_trace(), error and ExplainerError(str(error))
            os.write(self.queue[0].fileno(), pickle.dumps(message))
        self.collect_from_children()
        if self.handle:
            self.handle(report, error)
        self._report_to_watchers(report, error)

    def _report_to_watchers(self, report: Launch, error: BaseException | None) -> None:
        for other in OPEN:
            if other.watches_others and other.handle and other is not self and other.thread in _ancestry():
                other.handle(report, error)

    def collect_from_children(self) -> None:
        """Give the handler what forked children have reported since the last call."""
        while self.handle and self.has_forked and self.process == os.getpid():
            start = self.queue[1].tell()
            try:
                message = pickle.load(self.queue[1])
            except (EOFError, pickle.UnpicklingError):  # The rest is still being written, if there is any.
                self.queue[1].seek(start)
                return
            self.handle(*message)

    def close(self) -> None:
        """Collect the children's last reports."""
        self.collect_from_children()
        if self.process == os.getpid():
            for file in self.queue:
                file.close()


OPEN: list[Session] = []
"""The sessions of the simulated runtime, oldest first. While there is none, numba.cuda is untouched."""
_LATEST: deque[Launch] = deque(maxlen=1)
_LATEST_OF: WeakKeyDictionary[threading.Thread, Launch] = WeakKeyDictionary()


def _open_queues() -> None:
    for session in OPEN:
        if not session.has_forked:
            with NamedTemporaryFile() as file:  # It lives on without a name, for as long as it is open.
                session.queue.extend(Path(file.name).open(mode) for mode in ("ab", "rb"))  # noqa: SIM115


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_open_queues)


def report_from_host(findings: Iterable[SourceFinding], not_checked: Iterable[NotChecked]) -> None:
    """Report host-side findings to the current session, if there is one."""
    report = HostReport(findings=tuple(findings), not_checked=tuple(not_checked))
    if OPEN and (report.findings or report.not_checked):
        current().deliver(report)


def report_not_checked(text: str, reason: str, subject: str = "", location: Location | None = None) -> None:
    """Report to the current session that something was not checked, or with the reason "not-simulated", not run."""
    report_from_host((), [NotChecked(text, reason, subject, location)])


def current() -> Session:
    """Return this thread's newest session, or else that of the thread that started it, or else the newest of all."""
    newest_first = OPEN[::-1]
    if not newest_first:
        raise InputError("the simulated runtime has been switched off, so this cannot be launched")
    own = (session for thread in _ancestry() for session in newest_first if session.thread is thread)
    return next(own, newest_first[0])


def last_launch() -> Launch:
    """Return the report of the simulated runtime's latest launch, for `viz.explore_kernel` and `viz.plot_sectors`."""
    if not _LATEST:
        raise InputError("no kernel has been launched yet under simulator.enabled() or %load_ext explainer")
    return next((_LATEST_OF[thread] for thread in _ancestry() if thread in _LATEST_OF), _LATEST[0])


def _ancestry() -> Iterator[threading.Thread]:
    thread: threading.Thread | None = threading.current_thread()
    while thread:
        yield thread
        thread = getattr(thread, "started_by", None)
    yield threading.main_thread()
