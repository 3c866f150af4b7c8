"""The report of one launch, and the summary of a whole program's launches."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from explainer.base.locations import Location
from explainer.base.report import Report
from explainer.base.tables import Table, counted
from explainer.simulator.advice import rules
from explainer.simulator.advice.items import Advice, AdviceList
from explainer.simulator.advice.profile import Profile
from explainer.simulator.advice.transfers import RepeatedCopies, Transfer, inputs_copied_back
from explainer.simulator.checks.cost import Cost
from explainer.simulator.checks.lines import Lines
from explainer.simulator.checks.measurements import Measurements
from explainer.simulator.checks.trace import Trace
from explainer.simulator.engine.events import ONE_THREAD, Grid
from explainer.simulator.findings import HOST_KINDS, KERNEL_KINDS, NotChecked, SourceFinding
from explainer.simulator.recording import TOO_OLD, Recording

KEPT_TRACES = 16
KEPT_FAILURES = 3
SEE_ADVICE = "to read it, print this launch's .advice"
DISCARDED = Recording.unavailable(TOO_OLD)


@dataclass(frozen=True, repr=False)
class Launch(Report):
    """The report of one simulated launch, with everything that it did and what that would cost."""

    findings: tuple[SourceFinding, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()
    kernel: str = ""
    name: str = ""
    """The launch as it would be written: `reduce[4, 64]`."""
    grid: Grid = field(default=ONE_THREAD, compare=False)
    trace: Trace = field(default_factory=lambda: Trace(0), compare=False)
    cost: Cost = field(default_factory=Cost, compare=False)
    lines: Lines = field(default_factory=Lines, compare=False)
    recording: Recording = field(default_factory=Recording, compare=False)
    measurements: Measurements | None = field(default=None, compare=False)
    location: Location = field(default=Location("", "", 0), compare=False)
    """The line that launched the kernel."""
    transfers: tuple[Transfer, ...] = field(default=(), compare=False)

    @cached_property
    def advice(self) -> AdviceList:
        """What would make this launch slow on a GPU, with the most important first. A toy launch gets none."""
        profile = self._profile()
        return self.advice_at_any_size() if profile and not rules.is_toy(profile) else AdviceList()

    def advice_at_any_size(self) -> AdviceList:
        """Return the advice that the launch would get if it were not a toy."""
        profile = self._profile()
        return AdviceList([*rules.advise(profile), *inputs_copied_back(self.transfers)] if profile else ())

    def _profile(self) -> Profile | None:
        if self.measurements is None:
            return None
        return Profile(self.measurements, self.grid, self.location, self.recording)

    def _table(self) -> Table:
        table, mention = super()._table(), self.advice.in_one_line(SEE_ADVICE)
        return replace(table, notes=[*table.notes, mention]) if mention else table

    def without_trace(self) -> "Launch":
        """Return the report without the two parts that take much memory: its trace and its recording."""
        trace, checked = _shared_parts(self.trace.total, self.checked)
        return replace(self, trace=trace, checked=checked, recording=DISCARDED, transfers=())


@lru_cache(maxsize=64)
def _shared_parts(events: int, checked: tuple[str, ...]) -> tuple[Trace, tuple[str, ...]]:
    """Return an empty trace and the kinds that were checked. The many reports of a loop share them, to save memory."""
    return Trace(0, total=events), checked


@dataclass(frozen=True, repr=False)
class HostReport(Launch):
    """What the simulated runtime found in host code, between two launches."""

    title: str = "The host, on the simulator"


def append_report(launches: list[Launch], report: Launch) -> None:
    """Add a report to a list of launches, of which only the latest few keep their traces and recordings.

    Only those, and the first to fail, can suggest fixes.

    A report on the host joins the launch before it, or else the next launch. Until there is one, it stands alone.
    """
    if launches and isinstance(report, HostReport):
        report = _merged(launches.pop(), report)
    elif launches and isinstance(launches[-1], HostReport):
        report = _merged(report, launches.pop())
    launches.append(report)
    if len(launches) > KEPT_TRACES:
        position = len(launches) - KEPT_TRACES - 1
        old = launches[position].without_trace()
        # A search for a fix keeps the launch's saved arguments alive.
        if old.findings and any(launch.findings for launch in islice(launches, position)):
            old = replace(old, findings=tuple(finding.with_fix(None) for finding in old.findings))
        launches[position] = old


def _merged(launch: Launch, host: Launch) -> Launch:
    known = {finding.identity for finding in launch.findings}
    new = [finding for finding in host.findings if finding.identity not in known]
    not_checked = tuple(dict.fromkeys((*launch.not_checked, *host.not_checked)))
    return replace(launch, findings=(*launch.findings, *new), not_checked=not_checked)


class Summary:
    """Many launches as one report. A finding that occurs again on the same lines is kept once."""

    def __init__(self) -> None:
        self.launches = 0
        self.failed: list[Launch] = []
        """The first few launches that had a new finding in their kernel."""
        self._findings: dict[Any, SourceFinding] = {}
        self._not_checked: dict[Any, NotChecked] = {}
        self._copies = RepeatedCopies()
        self._largest_launches: dict[tuple[str, Location], Launch] = {}

    def add(self, launch: Launch) -> list[SourceFinding]:
        """Count a launch or a report on the host, and return those of its findings that are new."""
        if not isinstance(launch, HostReport):
            self.launches += 1
        self._keep_for_advice(launch)
        for note in launch.not_checked:
            if launch.kernel and note.reason not in ("ignored", "suppressed"):
                note = NotChecked(
                    f"in {launch.kernel}, {note}", note.reason, launch.kernel + note.subject, note.location
                )
            self._not_checked.setdefault(note.identity, note)
        new = []
        for finding in launch.findings:
            if finding.identity not in self._findings:
                new.append(replace(finding, launch_name=launch.name))
                self._findings[finding.identity] = new[-1]
        if len(self.failed) < KEPT_FAILURES and any(finding.kind not in HOST_KINDS for finding in new):
            self.failed.append(launch)
        return new

    def _keep_for_advice(self, launch: Launch) -> None:
        """Of the launches of one kernel from one line, the largest stands for them all."""
        self._copies.add(launch.transfers)
        if launch.measurements:
            key = launch.kernel, launch.location
            old = self._largest_launches.get(key)
            if not (old and old.measurements) or sum(launch.measurements.threads) > sum(
                old.measurements.threads
            ):
                self._largest_launches[key] = replace(launch, trace=Trace(0), findings=())

    @property
    def advice(self) -> AdviceList:
        """The advice for the whole program, with one item for each kind and line."""
        items: dict[tuple[str, Location], Advice] = {}
        of_launches = AdviceList(
            advice for launch in self._largest_launches.values() for advice in launch.advice
        )
        for advice in (*self._copies.advice(), *of_launches):
            items.setdefault((advice.kind, advice.location), advice)
        return AdviceList(items.values())

    @property
    def findings(self) -> tuple[SourceFinding, ...]:
        return tuple(self._findings.values())

    @property
    def not_checked(self) -> tuple[NotChecked, ...]:
        """The notes, with those about what could not be simulated last."""
        return tuple(sorted(self._not_checked.values(), key=lambda note: note.reason == "not-simulated"))

    @property
    def not_simulated(self) -> list[NotChecked]:
        return [note for note in self.not_checked if note.reason == "not-simulated"]

    def report(self) -> Report:
        """Return everything that has been found."""
        ignored = {note.subject for note in self.not_checked if note.reason == "ignored"}
        checked = [kind for kind in (*KERNEL_KINDS, *HOST_KINDS) if self.launches and kind not in ignored]
        title = f"{counted(self.launches, 'launch', 'launches')} on the simulator"
        return Report(title, self.findings, tuple(checked), self.not_checked)

    def closing_lines(self, more_findings: int = 0) -> str:
        """Return the counts, followed by what was not checked."""
        lines = [f"{self.report().title}, {counted(len(self._findings) + more_findings, 'finding')}"]
        for note in self.not_checked:
            lines.append(f"  not {'simulated' if note.reason == 'not-simulated' else 'checked'}: {note}")
        return "\n".join(lines)
