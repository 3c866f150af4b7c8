"""`%load_ext explainer`: simulate numba.cuda for the rest of a notebook, and show a report under each cell."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from explainer.base.report import InputError, Report
from explainer.base.simulator_options import add_options
from explainer.base.tables import html_text
from explainer.base.tracebacks import brief_traceback
from explainer.simulator.advice.items import AdviceList, boxed
from explainer.simulator.host.report import HostReport, Launch, Summary
from explainer.simulator.host.runtime import OPEN, Runtime
from explainer.simulator.host.switch import switched_on
from explainer.simulator.settings import Settings

NO_LAUNCH = "there is no launch to explore yet. Launch a kernel first"
STOPPED_EARLY = "the latest launch was stopped before it could be saved. Launch it again"
SEE_ADVICE = "to read it, run %advice in a new cell."


@dataclass(frozen=True, repr=False)
class CellReport(Report):
    """The report under a cell. Its last line mentions the cell's advice, if there is any."""

    mention: str = ""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.mention}".rstrip()

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (boxed(html_text(self.mention)) if self.mention else "")


class Extension:
    """The extension's state in one shell. `explore` makes the explorer that `%explore` shows."""

    def __init__(self, shell: Any, explore: Callable[[Report], Any]) -> None:
        self._shell, self._explore, self._undo = shell, explore, ExitStack()
        self._cell = Summary()
        self._watched = Summary()
        """The running cell's launches, including those of `simulate`, which `_cell` lacks."""
        self._to_advise_on: Summary | None = None
        self._last_two_reports: list[Launch] = []
        self._to_explore: Report | str = NO_LAUNCH
        """What `%explore` opens, or why there is nothing."""
        self._holds_a_failure = False
        # This one also learns of the launches of `simulate`, whose reports the user displays.
        self._undo.enter_context(switched_on(Runtime(Settings.of(), self._remember, watches_others=True)))
        self._runtime = self._undo.enter_context(switched_on(Runtime(Settings.of(), self._handle)))
        self.configure("")
        shell.events.register("post_run_cell", self._show_report)
        shell.register_magic_function(self.configure, magic_name="explainer")
        shell.register_magic_function(self.explore, magic_name="explore")
        shell.register_magic_function(self.advice, magic_name="advice")

    def configure(self, line: str) -> None:
        """Set how the simulator checks the kernels that you launch from now on.

        An option that you leave out goes back to its default. `%explainer --help` lists the options.

        Example: %explainer --ignore uninitialized-read --seed 1
        """
        parser = MagicArgumentParser("%explainer", description=inspect.getdoc(self.configure))
        add_options(parser)
        if {"-h", "--help"} & set(line.split()):
            print(parser.format_help())
            return
        try:
            self._runtime.settings = Settings.from_options(parser.parse_argstring(line), command="%explainer")
        except InputError as error:
            raise UsageError(str(error)) from None

    @no_var_expand  # type: ignore[untyped-decorator]
    def explore(self, line: str) -> Any:
        """%explore [LAUNCH] steps through a launch or an exercise's report.

        By default it takes the latest cell that launched anything: its first launch with a finding, or else its last.
        """
        report = self._evaluate(line.strip()) if line.strip() else self._to_explore
        self._holds_a_failure = False
        if isinstance(report, str):
            raise UsageError(report)
        return self._explore(report)

    def advice(self, line: str) -> AdviceList:
        """%advice shows the advice on speed for the latest cell that launched anything."""
        if line.strip():
            raise UsageError("%advice takes no arguments. For a launch that you hold, use launch.advice")
        summary = self._watched if self._watched.launches else self._to_advise_on
        if summary is None:
            raise UsageError("there is no launch to give advice on yet. Launch a kernel first")
        return summary.advice

    def _evaluate(self, expression: str) -> Report:
        try:
            value = self._shell.ev(expression)
        except Exception as error:
            raise UsageError(f"%explore could not evaluate `{expression}`: {error}") from None
        if not isinstance(value, Launch) and not _is_from_exercise(value):
            raise UsageError(
                f"%explore takes one launch or an exercise's report, but `{expression}` is of type "
                f"{type(value).__name__}. Give it what ex.simulate returns, or one of run.launches"
            )
        return cast(Report, value)

    def close(self) -> None:
        """Give numba.cuda back, and remove the magics."""
        self._undo.close()
        self._shell.events.unregister("post_run_cell", self._show_report)
        for name in ("explainer", "explore", "advice"):
            del self._shell.magics_manager.magics["line"][name]

    def _remember(self, launch: Launch, _error: BaseException | None) -> None:
        # An exercise watches its own trial launches, and then announces the one that is worth exploring.
        is_a_trial = sum(runtime.watches_others for runtime in OPEN) > 1
        if isinstance(launch, HostReport) or is_a_trial:
            return
        self._watched.add(launch)
        if not self._holds_a_failure:
            self._to_explore, self._holds_a_failure = launch, not launch.ok

    def _handle(self, launch: Launch, error: BaseException | None) -> None:
        self._cell.add(launch)
        self._last_two_reports = [*self._last_two_reports[-1:], launch]
        if error:  # The report has the details, so the traceback should not repeat them.
            vars(error)["_render_traceback_"] = partial(brief_traceback, error, "the report below says why")

    def _show_report(self, outcome: Any) -> None:
        self._runtime.collect_from_children()
        cell, self._cell = self._cell, Summary()
        watched, self._watched = self._watched, Summary()
        if watched.launches:
            self._to_advise_on = watched
        reports, self._last_two_reports = self._last_two_reports, []
        result, error = getattr(outcome, "result", None), getattr(outcome, "error_in_exec", None)
        self._holds_a_failure = False
        if _is_from_exercise(result):
            self._to_explore = cast(Report, result)
        elif isinstance(error, KeyboardInterrupt) and hasattr(error, "_render_traceback_"):
            self._to_explore = getattr(
                error, "launch", STOPPED_EARLY
            )  # The stop button interrupted our code.
        if reports:
            is_one_launch = len(reports) == cell.launches == 1
            report = reports[0] if is_one_launch else cell.report()
            mention = watched.advice.in_one_line(SEE_ADVICE)
            display(CellReport(report.title, report.findings, report.checked, report.not_checked, mention))
            if cell.failed and not cell.failed[0].recording.why_unavailable:
                print("Run %explore to step through it.")


def _is_from_exercise(value: object) -> bool:
    return isinstance(value, Report) and hasattr(value, "launch")
