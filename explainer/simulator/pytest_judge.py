"""`pytest --simulate-cuda`: the stand-in for a whole run, in which a test fails on a finding of its own."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import InputError
from explainer.simulator.host.report import HostReport, Launch, Settings, settings_of
from explainer.simulator.host.sessions import Session, Tally

RAISED = ("kernel-error", "invalid-launch")


def start(config: pytest.Config, options: Any) -> object:
    """Stand in for numba.cuda until pytest ends, and return the plugin that judges its tests."""
    require_cuda_target()
    from explainer.simulator.host.switch import standing_in

    try:
        settings = settings_of(options, "simulate-")
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    judge, undo = _Judge(settings), ExitStack()
    undo.enter_context(standing_in(judge.session))
    config.add_cleanup(undo.close)
    return judge


class _Judge:
    """Charges each finding to the step that was running: an import, or a test's setup, call or teardown."""

    def __init__(self, settings: Settings) -> None:
        self.session, self._step, self._run = Session(settings, self._listen), Tally(), Tally()
        self._elsewhere = 0  # The findings of xdist's workers.

    def _listen(self, launch: Launch, was_raised: bool) -> None:
        if was_raised:  # That fails the test by itself, unless the test expects it. The other findings stand.
            launch = replace(
                launch, findings=tuple(each for each in launch.findings if each.kind not in RAISED)
            )
        self._step.add(launch)
        self._run.add(launch)

    def _judge(self, outcome: Any, is_told: bool = False) -> None:
        step, self._step = self._step, Tally()
        report = step.report()
        # Under xdist the outcome goes to another process, which writes the summary.
        outcome.simulated = [step.launches, len(report.findings), report.not_checked, list(step.refusals)]
        if report.ok or is_told:
            return
        if outcome.failed:
            outcome.sections.append(("The simulator's findings", repr(report)))
        else:
            outcome.outcome, outcome.longrepr = "failed", repr(report)
            vars(outcome).pop("wasxfail", None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, Any]:
        self.session.collect()
        failure = None
        # As the only exception, a finding is one that xfail can expect.
        if call.excinfo is None and not (report := self._step.report()).ok:
            failing = partial(pytest.fail, repr(report), pytrace=False)
            failure = call.excinfo = pytest.CallInfo.from_call(failing, call.when).excinfo
        outcome = yield
        self._judge(outcome, is_told=failure is not None and call.excinfo is failure)
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        outcome = yield
        self._judge(outcome)
        return outcome

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "node") and hasattr(report, "simulated"):
            launches, findings, notes, refusals = report.simulated
            self._run.launches, self._elsewhere = self._run.launches + launches, self._elsewhere + findings
            others = tuple(note for note in notes if note not in refusals)
            self._run.add(HostReport("", (), (), others, refusals=tuple(refusals)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (
            self._run.refusals
            and session.exitstatus == pytest.ExitCode.OK
            and not hasattr(session.config, "workerinput")
        ):
            session.exitstatus = 2

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(self._run.summary(self._elsewhere))
