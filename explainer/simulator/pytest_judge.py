"""`pytest --simulate-cuda`: simulate numba.cuda for a whole run, and fail each test whose launches have findings."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from explainer.base.cuda_target import require_cuda_target
from explainer.base.locations import Location
from explainer.base.report import CheckFailed, InputError
from explainer.simulator.findings import NotChecked, SourceFinding
from explainer.simulator.host.report import HostReport, Launch, Summary
from explainer.simulator.settings import Settings

# A GPU raises an exception for these, so a test may expect one.
RAISED_KINDS = ("kernel-error", "invalid-launch")


def start(config: pytest.Config, options: Any) -> object:
    """Simulate numba.cuda until pytest ends, and return the plugin that judges its tests."""
    require_cuda_target()
    from explainer.simulator.host.switch import switched_on

    try:
        settings = Settings.from_options(options, prefix="simulate-")
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    judge, undo = _Judge(settings), ExitStack()
    undo.enter_context(switched_on(judge.runtime))
    config.add_cleanup(undo.close)
    return judge


class _Judge:
    """Charges each finding to the step that was running: an import, or a test's setup, call or teardown."""

    def __init__(self, settings: Settings) -> None:
        from explainer.simulator.host.runtime import Runtime

        self.runtime = Runtime(settings, self._handle)
        self._step, self._whole_run = Summary(), Summary()
        self._findings_of_workers = 0

    def _handle(self, launch: Launch, error: BaseException | None) -> None:
        if error:  # The exception fails the test by itself, unless the test expects it.
            others = [finding for finding in launch.findings if finding.kind not in RAISED_KINDS]
            launch = replace(launch, findings=tuple(others))
        self._step.add(launch)
        self._whole_run.add(launch)

    def _judge(self, outcome: Any, already_shown: tuple[SourceFinding, ...] = ()) -> None:
        step, self._step = self._step, Summary()
        # Under xdist, another process writes the summary, and only plain types can be sent there.
        notes = [
            (str(note), note.reason, note.subject, note.location and note.location[:3])
            for note in step.not_checked
        ]
        outcome.simulated = [step.launches, len(step.findings), notes]
        if not step.findings:
            return
        if not outcome.failed and not already_shown:
            outcome.outcome, outcome.longrepr = "failed", repr(step.report())
            vars(outcome).pop("wasxfail", None)
        elif {finding.identity for finding in step.findings} - {
            finding.identity for finding in already_shown
        }:
            outcome.sections.append(("The simulator's findings", repr(step.report())))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, Any]:
        if call.when == "setup":  # A fixture may leave work for its test to wait for.
            self.runtime.collect_from_children()
        else:
            self.runtime.finish()
        our_failure = None
        if call.excinfo is None and self._step.findings:
            # As the test's only exception, a finding is something that xfail can expect.
            fail = partial(pytest.fail, repr(self._step.report()), pytrace=False)
            our_failure = call.excinfo = pytest.CallInfo.from_call(fail, call.when).excinfo
        outcome = yield
        error = call.excinfo and call.excinfo.value
        if our_failure and call.excinfo is our_failure:
            self._judge(outcome, self._step.findings)
        elif outcome.failed and isinstance(error, CheckFailed) and isinstance(error.report, Launch):
            self._judge(outcome, error.report.findings)
        else:
            self._judge(outcome)
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        outcome = yield
        self._judge(outcome)
        return outcome

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Add what one of xdist's workers found."""
        if hasattr(report, "node") and hasattr(report, "simulated"):
            launches, findings, notes = report.simulated
            self._whole_run.launches += launches
            self._findings_of_workers += findings
            for text, reason, subject, location in notes:
                note = NotChecked(text, reason, subject, location and Location(*location))
                self._whole_run.add(HostReport(not_checked=(note,)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if self._whole_run.not_simulated and session.exitstatus == pytest.ExitCode.OK and not is_worker:
            session.exitstatus = 2

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(self._whole_run.closing_lines(self._findings_of_workers))
