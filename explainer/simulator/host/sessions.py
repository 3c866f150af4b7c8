"""Whom a launch belongs to, and what is kept of it. It imports no numba."""

import os
import pickle
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any
from weakref import WeakKeyDictionary

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import counted
from explainer.simulator.checks.collector import HOST_KINDS, KINDS
from explainer.simulator.checks.trace import Trace
from explainer.simulator.findings import Hazard
from explainer.simulator.host.recording import TOO_OLD, Replay
from explainer.simulator.host.report import HostReport, Launch, Settings

KEPT_TRACES, KEPT_FAILURES = 16, 3
GONE, IN_A_CHILD = Replay(TOO_OLD), Replay("this launch was in a child process, so it cannot be replayed")


@dataclass(frozen=True, eq=False)
class Session:
    """One call of `simulate`, or one use of the stand-in, which alone has a listener.

    `listen` gets each report, and whether the program gets an exception for it too.
    """

    settings: Settings
    listen: Callable[[Launch, bool], None] | None = None
    thread: threading.Thread = field(default_factory=threading.current_thread)
    process: int = field(default_factory=os.getpid)
    mail: list[IO[bytes]] = field(default_factory=list)
    """Once it has forked, the file to which its children add their reports."""
    watches_others: bool = False
    """Whether it also gets the reports of `simulate`, and of sessions that are opened inside it."""

    @property
    def stands_in(self) -> bool:
        """Whether launches behave as numba's do: host arrays are copied, globals freeze, and refusals raise."""
        return self.listen is not None

    def announce(self, launch: Launch, error: BaseException | None = None) -> Launch:
        """Return a report, once the listener has heard of it. The stand-in then raises what a card would."""
        if self.listen:
            _LATEST_OF[self.thread] = launch
            _LATEST.append(launch)
            self.hear(launch, error is not None)
            if error:
                raise error from None
        else:
            self._report_to_watchers(launch, was_raised=False)
        return launch

    def hear(self, report: Launch, was_raised: bool = False) -> None:
        """Give the listener a report. A forked child's goes to the parent's listener too."""
        if self.process != os.getpid():
            sent = replace(report, trace=Trace(0, total=report.trace.total), replay=IN_A_CHILD)
            os.write(self.mail[0].fileno(), pickle.dumps((sent, was_raised)))
        self.collect()
        if self.listen:
            self.listen(report, was_raised)
        self._report_to_watchers(report, was_raised)

    def _report_to_watchers(self, report: Launch, was_raised: bool) -> None:
        for other in OPEN:
            if other.watches_others and other.listen and other is not self and other.thread in _ancestry():
                other.listen(report, was_raised)

    def collect(self) -> None:
        """Give the listener what forked children have reported since it was last asked."""
        while self.listen and self.mail and self.process == os.getpid():
            start = self.mail[1].tell()
            try:
                message = pickle.load(self.mail[1])
            except (EOFError, pickle.UnpicklingError):  # The rest is still being written, if there is any.
                self.mail[1].seek(start)
                return
            self.listen(*message)

    def close(self) -> None:
        """Collect the last of the children's reports."""
        self.collect()
        if self.mail and self.process == os.getpid():
            for file in self.mail:
                file.close()


OPEN: list[Session] = []
"""The stand-in's sessions, oldest first. With none, numba.cuda is itself."""
_LATEST: deque[Launch] = deque(maxlen=1)
_LATEST_OF: WeakKeyDictionary[threading.Thread, Launch] = WeakKeyDictionary()


def _before_a_fork() -> None:
    for session in (each for each in OPEN if not each.mail):
        with NamedTemporaryFile() as file:  # It lives on without a name, for as long as it is open.
            session.mail.extend(Path(file.name).open(mode) for mode in ("ab", "rb"))  # noqa: SIM115


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_a_fork)


def tell(findings: Sequence[Hazard] = (), notes: Iterable[str] = (), refusals: Sequence[str] = ()) -> None:
    """Give this thread's session news of the host, if there is any, and if there is a session."""
    if OPEN and (findings or notes or refusals):
        report = HostReport(
            "The host, on the simulator", tuple(findings), (), tuple(notes), refusals=tuple(refusals)
        )
        current().hear(report)


def current() -> Session:
    """Return this thread's newest session, or else that of the thread that started it, or else any."""
    if not (sessions := OPEN[::-1]):
        raise InputError("the simulator no longer stands in for numba.cuda, so this cannot be launched")
    return next((each for thread in _ancestry() for each in sessions if each.thread is thread), sessions[0])


def last_launch() -> Launch:
    """Return the report of the stand-in's latest launch, for `viz.explore_trace` and `viz.plot_sectors`."""
    if not _LATEST:
        raise InputError("no kernel has been launched yet under simulator.enabled() or %load_ext explainer")
    return next((_LATEST_OF[thread] for thread in _ancestry() if thread in _LATEST_OF), _LATEST[0])


def _ancestry() -> Iterator[threading.Thread]:
    thread: threading.Thread | None = threading.current_thread()
    while thread:
        yield thread
        thread = getattr(thread, "started_by", None)
    yield threading.main_thread()


def keep(launches: list[Launch], launch: Launch) -> None:
    """Add a report to a list in which only the latest few have their traces, and can be replayed.

    News of the host joins the launch before it, or else the one after it. Until there is one, it stands alone.
    """
    is_news = isinstance(launch, HostReport)
    if launches and (is_news or isinstance(launches[-1], HostReport)):
        own, news = (launches.pop(), launch) if is_news else (launch, launches.pop())
        findings = {each.message: each for each in (*own.findings, *news.findings)}
        notes = dict.fromkeys((*own.not_checked, *news.not_checked, *getattr(news, "refusals", ())))
        launch = replace(own, findings=tuple(findings.values()), not_checked=tuple(notes))
    launches.append(launch)
    if len(launches) > KEPT_TRACES:
        old = launches[-KEPT_TRACES - 1]
        launches[-KEPT_TRACES - 1] = replace(old, trace=Trace(0, total=old.trace.total), replay=GONE)


@dataclass
class Tally:
    """Many launches as one report. A finding that recurs on the same lines is kept once."""

    launches: int = 0
    failed: list[Launch] = field(default_factory=list)
    """The first few launches that had a new finding."""
    refusals: dict[str, None] = field(default_factory=dict)
    """What could not be simulated."""
    _findings: dict[Any, Finding] = field(default_factory=dict)
    _not_checked: dict[str, str] = field(default_factory=dict)

    def add(self, launch: Launch) -> list[Finding]:
        """Count a launch, and return its findings that are new."""
        is_news = isinstance(launch, HostReport)
        self.launches += not is_news
        self.refusals |= dict.fromkeys(getattr(launch, "refusals", ()))
        for note in launch.not_checked:
            note = (
                note
                if is_news or note.endswith(("(ignored)", "(waived there)"))
                else f"in {launch.kernel}, {note}"
            )
            without_counts = re.sub(r"^[\d,]+ of the [\d,]+", "", note)
            self._not_checked.setdefault(without_counts, note)
        new = []
        for finding in launch.findings:
            key = _identity(launch, finding)
            if key not in self._findings:
                assert isinstance(finding, Hazard)
                location = f"[in {launch.title.removesuffix(' on the simulator')}]"
                sentences = (*(finding.sentences or [finding.message]), *([] if is_news else [location]))
                self._findings[key] = replace(finding, message=" ".join(sentences), sentences=sentences)
                new.append(self._findings[key])
        if len(self.failed) < KEPT_FAILURES and any(each.kind not in HOST_KINDS for each in new):
            self.failed.append(launch)
        return new

    def report(self) -> Report:
        """Return all that has been found."""
        checked = tuple(
            kind
            for kind in (*KINDS, *HOST_KINDS)
            if self.launches and f"{kind} (ignored)" not in self._not_checked
        )
        title = f"{counted(self.launches, 'launch', 'launches')} on the simulator"
        return Report(
            title, tuple(self._findings.values()), checked, (*self._not_checked.values(), *self.refusals)
        )

    def summary(self, more_findings: int = 0) -> str:
        """Return the counts, and what was not checked."""
        report = self.report()
        counts = f"{report.title}, {counted(len(report.findings) + more_findings, 'finding')}"
        notes = (
            f"  not {'simulated' if note in self.refusals else 'checked'}: {note}"
            for note in report.not_checked
        )
        return "\n".join([counts, *notes])


def _identity(launch: Launch, hazard: Any) -> Any:
    stacks = (each.stack or [each] for each in (hazard, hazard.other) if each)
    places = frozenset(tuple((frame.file, frame.line) for frame in stack) for stack in stacks)
    return hazard.kind, hazard.array, places, None if hazard.line else launch.kernel
