"""`%load_ext explainer`: the stand-in for the rest of a notebook, with a report under each cell that launches."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from explainer.base.report import InputError, Report
from explainer.base.simulator_options import add_options
from explainer.simulator.host.report import Launch, settings_of
from explainer.simulator.host.sessions import Session, Tally, current, last_launch
from explainer.simulator.host.switch import standing_in


class Extension:
    """What is switched on in one shell."""

    def __init__(self, shell: Any, explore: Callable[[Report], Any]) -> None:
        self._chosen: Report | None = None
        self._heard: list[Launch] = []  # The cell's last two reports.
        self._shell, self._undo, self._cell = shell, ExitStack(), Tally()
        self.configure("")
        shell.events.register("post_run_cell", self._show)
        shell.register_magic_function(self.configure, magic_name="explainer")
        shell.register_magic_function(
            lambda _: explore(last_launch() if self._chosen is None else self._chosen), magic_name="explore"
        )

    def configure(self, line: str) -> None:
        """%explainer [--ignore KINDS] [--seed N] [--step-limit N] sets the options of later launches."""
        parser = MagicArgumentParser("%explainer")
        add_options(parser)
        try:
            settings = settings_of(parser.parse_argstring(line))
        except InputError as error:
            raise UsageError(str(error)) from None
        self._undo.close()
        self._undo.enter_context(standing_in(Session(settings, self._listen)))

    def close(self) -> None:
        """Put everything back."""
        self._undo.close()
        self._shell.events.unregister("post_run_cell", self._show)
        for name in ("explainer", "explore"):
            del self._shell.magics_manager.magics["line"][name]

    def _listen(self, launch: Launch, _: bool) -> None:
        self._cell.add(launch)
        self._heard = [*self._heard[-1:], launch]

    def _show(self, outcome: Any) -> None:
        current().collect()
        cell, self._cell = self._cell, Tally()
        if isinstance(result := getattr(outcome, "result", None), Report) and hasattr(result, "launch"):
            self._chosen = result  # An exercise's.
        heard, self._heard = self._heard, []
        if heard:
            is_one_launch = len(heard) == cell.launches == 1
            display(heard[0] if is_one_launch else cell.report())
            self._chosen = cell.failed[0] if cell.failed else None
            if cell.failed and cell.failed[0].replay.memories is not None:
                print("Run %explore to step through it.")
