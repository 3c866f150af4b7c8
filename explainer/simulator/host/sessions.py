"""Whom a launch belongs to, and what is kept of it. It imports no numba."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import counted
from explainer.simulator.checks.findings import KINDS
from explainer.simulator.checks.hazards import Hazard
from explainer.simulator.checks.trace import Trace
from explainer.simulator.host.replay import TOO_OLD, Replay
from explainer.simulator.host.report import Launch, Settings

KEPT_TRACES, KEPT_FAILURES = 16, 3
GONE = Replay(TOO_OLD)


@dataclass(frozen=True, eq=False)
class Session:
    """One call of `simulate`, or one use of the stand-in, which alone has a listener.

    `listen` gets each report, and whether the program gets an exception for it too.
    """

    settings: Settings
    listen: Callable[[Launch, bool], None] | None = None
    thread: threading.Thread = field(default_factory=threading.current_thread)

    @property
    def stands_in(self) -> bool:
        """Whether launches behave as numba's do: host arrays are copied, globals freeze, and refusals raise."""
        return self.listen is not None

    def announce(self, launch: Launch, error: BaseException | None = None) -> Launch:
        """Return a report, once the listener has heard of it. The stand-in then raises what a card would."""
        if self.listen:
            _LATEST_OF[self.thread] = launch
            _LATEST.append(launch)
            self.listen(launch, error is not None)
            if error:
                raise error from None
        return launch


OPEN: list[Session] = []
"""The stand-in's sessions, oldest first. With none, numba.cuda is itself."""
_LATEST: deque[Launch] = deque(maxlen=1)
_LATEST_OF: WeakKeyDictionary[threading.Thread, Launch] = WeakKeyDictionary()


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
    """Add a report to a list in which only the latest few have their traces, and can be replayed."""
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
    _findings: dict[Any, Finding] = field(default_factory=dict)
    _not_checked: dict[str, None] = field(default_factory=dict)

    def add(self, launch: Launch) -> list[Finding]:
        """Count a launch, and return its findings that are new."""
        self.launches += 1
        for note in launch.not_checked:
            self._not_checked[
                note if note.endswith(("(ignored)", "(waived there)")) else f"in {launch.kernel}, {note}"
            ] = None
        new = []
        for finding in launch.findings:
            key = _identity(launch, finding)
            if key not in self._findings:
                assert isinstance(finding, Hazard)
                where = f"[in {launch.title.removesuffix(' on the simulator')}]"
                sentences = (*(finding.sentences or [finding.message]), where)
                self._findings[key] = replace(finding, message=" ".join(sentences), sentences=sentences)
                new.append(self._findings[key])
        if new and len(self.failed) < KEPT_FAILURES:
            self.failed.append(launch)
        return new

    def report(self) -> Report:
        """Return all that has been found."""
        checked = tuple(
            kind for kind in KINDS if self.launches and f"{kind} (ignored)" not in self._not_checked
        )
        title = f"{counted(self.launches, 'launch', 'launches')} on the simulator"
        return Report(title, tuple(self._findings.values()), checked, tuple(self._not_checked))

    def summary(self) -> str:
        """Return the counts, and what was not checked."""
        report = self.report()
        counts = f"{report.title}, {counted(len(report.findings), 'finding')}"
        return "\n".join([counts, *(f"  not checked: {note}" for note in report.not_checked)])


def _identity(launch: Launch, hazard: Any) -> Any:
    stacks = (each.stack or [each] for each in (hazard, hazard.other) if each)
    places = frozenset(tuple((frame.file, frame.line) for frame in stack) for stack in stacks)
    return hazard.kind, hazard.array, places, None if hazard.line else launch.kernel
