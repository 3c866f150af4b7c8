"""`pytest --simulate-cuda`: the stand-in for a whole run, in which a test fails on a finding of its own."""

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import InputError
from explainer.simulator.host.report import TRACE_LIMIT, Launch, Settings
from explainer.simulator.host.sessions import Session, Tally


def start(config: pytest.Config, options: Any) -> object:
    """Stand in for numba.cuda until pytest ends, and return the plugin that judges its tests."""
    require_cuda_target()
    from explainer.simulator.host.switch import standing_in

    try:
        settings = Settings.of(
            options.simulate_ignore, options.simulate_seed, options.simulate_step_limit, TRACE_LIMIT
        )
    except InputError as error:
        raise pytest.UsageError(str(error)) from None
    judge, undo = _Judge(), ExitStack()
    undo.enter_context(standing_in(Session(settings, judge.listen)))
    config.add_cleanup(undo.close)
    return judge


class _Judge:
    """Charges each finding to the step that was running: an import, or a test's setup, call or teardown."""

    def __init__(self) -> None:
        self._step, self._run = Tally(), Tally()

    def listen(self, launch: Launch, was_raised: bool) -> None:
        # What was raised fails the test by itself, unless the test expects it.
        if not was_raised:
            self._step.add(launch)
            self._run.add(launch)

    def _judge(self, outcome: Any) -> None:
        report, self._step = self._step.report(), Tally()
        if report.ok:
            return
        if outcome.failed:
            outcome.sections.append(("The simulator's findings", repr(report)))
        else:
            outcome.outcome, outcome.longrepr = "failed", repr(report)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, Any]:
        # As an exception, a finding is one that xfail can expect.
        if call.excinfo is None and not self._step.report().ok:
            report, self._step = self._step.report(), Tally()
            call.excinfo = pytest.CallInfo.from_call(
                lambda: pytest.fail(repr(report), pytrace=False), call.when
            ).excinfo
        outcome = yield
        self._judge(outcome)
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        outcome = yield
        self._judge(outcome)
        return outcome

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not config.pluginmanager.has_plugin("dsession"):  # Under xdist, other processes launch.
            terminalreporter.write_line(self._run.summary())
