"""Choose which of the simulator's fixes an exercise may offer.

The simulator tests a fix on one launch, and cannot know whether the answer is right. An exercise has an oracle, so it
offers a fix only if the edited kernel passes the whole exercise.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

from explainer.exercises.attempts import CaseResult
from explainer.simulator import SourceFinding, watched
from explainer.simulator.diffs import LazySuggestion, Suggestion


def fix_that_passes(failures: Sequence[CaseResult], passes: Callable[[Any], bool]) -> LazySuggestion:
    """Return a search for a fix whose kernel `passes`. Nothing runs until the fix is wanted."""
    findings = [failure.errors[0] for failure in failures if isinstance(failure.errors[0], SourceFinding)]
    # The smallest case may not show the whole mistake: with two threads, a scan's loop has only one iteration.
    # Each search may take seconds, so only the smallest, the middle and the largest failing cases are tried.
    positions = sorted({0, len(findings) // 2, len(findings) - 1}) if findings else []
    return LazySuggestion(partial(_search, [findings[position] for position in positions], passes))


def _search(findings: Sequence[SourceFinding], passes: Callable[[Any], bool]) -> Suggestion:
    rejected = []
    for finding in findings:
        if finding.fix is None or finding.fix.changes in rejected:
            continue
        # The student has already seen what the kernel prints, and `%explore` must not open these launches.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), watched():
            if passes(finding.fix.kernel):
                return Suggestion(finding.fix)
        rejected.append(finding.fix.changes)
    return Suggestion()


def with_suggestion(result: CaseResult, suggestion: LazySuggestion) -> CaseResult:
    """Return a case whose findings, and those of its launch, offer this in place of the simulator's own fix."""

    def changed(findings: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(
            replace(finding, suggestion=suggestion) if isinstance(finding, SourceFinding) else finding
            for finding in findings
        )

    launch = result.launch
    if launch is not None:
        launch = replace(launch, findings=changed(launch.findings))
    return result._replace(errors=changed(result.errors), launch=launch)
