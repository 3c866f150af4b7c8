"""How far a student has got."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from explainer.base.report import Finding, Report
from explainer.base.tables import Table


@dataclass(frozen=True, repr=False)
class Progress(Report):
    """A Report with a finding for each exercise that is `failing` or `not-tried`. `checked` has those done."""

    rows: tuple[tuple[str, str, str], ...] = ()

    def _table(self) -> Table:
        if not self.rows:
            return super()._table()
        return Table(f"{self.title}: {len(self.checked)} of {len(self.rows)} done", rows=self.rows)


def summarise(reports: Mapping[str, Report | None], lessons: Sequence[str]) -> Progress:
    """Return the standing of some exercises, from each one's latest report. All those of `lessons` are shown."""
    rows = []
    for name, report in reports.items():
        kind = "unfinished" if report is None else report.findings[0].kind if report.findings else ""
        rows.append((name, *{"unfinished": ("not tried", ""), "": ("done", "")}.get(kind, ("failing", kind))))
    findings = [Finding(state.replace(" ", "-"), name) for name, state, _ in rows if state != "done"]
    if not rows:
        findings = [Finding("not-tried", "no exercise has been checked; run the cells above first")]
    done = tuple(name for name, state, _ in rows if state == "done")
    shown = {name: (name, "not checked", "run its cell") for name in lessons} | {row[0]: row for row in rows}
    unseen = tuple(name for name in lessons if name not in reports)
    return Progress("Exercises", tuple(findings), done, unseen, tuple(shown.values()))
