"""Who is listening to the stand-in's launches, and what is kept of them. It imports no numba."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from explainer.base.report import Finding, InputError, Report
from explainer.base.tables import counted
from explainer.simulator.checks.findings import KINDS
from explainer.simulator.checks.trace import Trace
from explainer.simulator.host.report import Launch, Settings

KEPT_TRACES = 16


class Session(NamedTuple):
    """One use of the stand-in. `listen` gets each report, and whether the program got an exception for it too."""

    settings: Settings
    listen: Callable[[Launch, bool], None]


SESSIONS: list[Session] = []
"""Launches belong to the last. With none, numba.cuda is itself."""
LATEST: deque[Launch] = deque(maxlen=1)


def announce(launch: Launch, was_raised: bool = False) -> None:
    """Pass a report to the current session."""
    LATEST.append(launch)
    SESSIONS[-1].listen(launch, was_raised)


def last_launch() -> Launch:
    """Return the report of the stand-in's latest launch, for `viz.explore_trace` and `viz.plot_sectors`."""
    if not LATEST:
        raise InputError("no kernel has been launched yet under simulator.enabled() or %load_ext explainer")
    return LATEST[0]


def keep(launches: list[Launch], launch: Launch) -> None:
    """Add a report to a list in which only the latest few have their traces."""
    launches.append(launch)
    if len(launches) > KEPT_TRACES:
        old = launches[-KEPT_TRACES - 1]
        launches[-KEPT_TRACES - 1] = replace(old, trace=Trace(0, total=old.trace.total))


@dataclass
class Tally:
    """Many launches as one report. A finding that recurs on the same lines is kept once."""

    launches: int = 0
    _findings: dict[Any, Finding] = field(default_factory=dict)
    _not_checked: dict[str, None] = field(default_factory=dict)

    def add(self, launch: Launch) -> list[Finding]:
        """Count a launch, and return its findings that are new."""
        self.launches += 1
        for note in launch.not_checked:
            self._not_checked[note if note.endswith("(ignored)") else f"in {launch.kernel}, {note}"] = None
        new = []
        for finding in launch.findings:
            key = _identity(launch, finding)
            if key not in self._findings:
                self._findings[key] = replace(
                    finding, message=f"{launch.title.removesuffix(' on the simulator')}: {finding.message}"
                )
                new.append(self._findings[key])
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
    places = frozenset((each.file, each.line) for each in (hazard, hazard.other) if each)
    return hazard.kind, hazard.array, places, None if hazard.line else launch.kernel
