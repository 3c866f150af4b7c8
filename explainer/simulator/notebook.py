"""`%load_ext explainer`: simulate numba.cuda for the rest of a notebook, and show a report under each cell."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from explainer.base.report import InputError, Report
from explainer.base.simulator_options import add_options
from explainer.base.tracebacks import brief_traceback
from explainer.simulator.host.report import Launch, Summary
from explainer.simulator.host.runtime import Runtime, last_launch
from explainer.simulator.host.switch import switched_on
from explainer.simulator.settings import Settings


class Extension:
    """The extension's state in one shell. `explore` makes the explorer that `%explore` shows."""

    def __init__(self, shell: Any, explore: Callable[[Report], Any]) -> None:
        self._shell, self._explore, self._undo = shell, explore, ExitStack()
        self._cell = Summary()
        self._last_two_reports: list[Launch] = []
        self._to_explore: Report | None = None
        self._runtime = self._undo.enter_context(switched_on(Runtime(Settings.of(), self._handle)))
        self.configure("")
        shell.events.register("post_run_cell", self._show_report)
        shell.register_magic_function(self.configure, magic_name="explainer")
        shell.register_magic_function(self.explore, magic_name="explore")

    def configure(self, line: str) -> None:
        """%explainer [--ignore KINDS] [--seed N] [--step-limit N] sets the options of later launches."""
        parser = MagicArgumentParser("%explainer")
        add_options(parser)
        try:
            self._runtime.settings = Settings.from_options(parser.parse_argstring(line), command="%explainer")
        except InputError as error:
            raise UsageError(str(error)) from None

    def explore(self, _line: str) -> Any:
        """%explore steps through the latest launch."""
        return self._explore(last_launch() if self._to_explore is None else self._to_explore)

    def close(self) -> None:
        """Give numba.cuda back, and remove the magics."""
        self._undo.close()
        self._shell.events.unregister("post_run_cell", self._show_report)
        for name in ("explainer", "explore"):
            del self._shell.magics_manager.magics["line"][name]

    def _handle(self, launch: Launch, error: BaseException | None) -> None:
        self._cell.add(launch)
        self._last_two_reports = [*self._last_two_reports[-1:], launch]
        if error:  # The report has the details, so the traceback should not repeat them.
            vars(error)["_render_traceback_"] = partial(brief_traceback, error, "the report below says why")

    def _show_report(self, outcome: Any) -> None:
        self._runtime.collect_from_children()
        cell, self._cell = self._cell, Summary()
        reports, self._last_two_reports = self._last_two_reports, []
        result = getattr(outcome, "result", None)
        if isinstance(result, Report) and hasattr(result, "launch"):  # An exercise's report.
            self._to_explore = result
        if reports:
            is_one_launch = len(reports) == cell.launches == 1
            display(reports[0] if is_one_launch else cell.report())
            self._to_explore = cell.failed[0] if cell.failed else None
            if cell.failed and not cell.failed[0].recording.why_unavailable:
                print("Run %explore to step through it.")
