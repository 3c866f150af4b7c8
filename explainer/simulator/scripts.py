"""Run a Python script or module as `python` would, with the simulated runtime in place of the GPU."""

import os
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from explainer.base.locations import OUR_FOLDER
from explainer.base.report import ExplainerError
from explainer.base.tracebacks import users_line
from explainer.simulator import endings
from explainer.simulator.host.report import Launch
from explainer.simulator.host.runtime import Runtime, report_not_checked
from explainer.simulator.host.switch import switched_on
from explainer.simulator.settings import Settings


def run_script(
    command: list[str],
    is_module: bool,
    settings: Settings,
    handle: Callable[[Launch], None],
    conclude: endings.Conclude,
    is_whole_process: bool,
) -> int:
    """Run a script with its arguments, give each report to `handle`, and return what `conclude` makes of its status.

    If the process ends when the script does, which `is_whole_process` says, its exit handlers are checked too.
    """

    def handle_and_mark(launch: Launch, error: BaseException | None) -> None:
        if error and launch.findings:
            vars(error)["was_reported"] = True
        handle(launch)

    runtime = Runtime(settings, handle_and_mark)
    folder = Path.cwd() if is_module else Path(command[0]).resolve().parent
    with (
        switched_on(runtime),
        endings.catching_hard_exits(runtime, conclude),
        patch.object(sys, "argv", command),
        patch.object(sys, "path", [os.fspath(folder), *sys.path]),
    ):
        status = _execute(command[0], is_module)
        if is_whole_process:
            endings.run_exit_handlers()
        if runtime.children and os.getpid() == runtime.process:
            endings.note_running_children()
    return conclude(status) if os.getpid() == runtime.process else status


def _execute(name: str, is_module: bool) -> int:
    try:
        if is_module:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(name, run_name="__main__")
    except SystemExit as ending:
        return _exit_status(ending)
    except Exception as error:
        _print_exception(error)
        if "cupy" in f"{getattr(error, 'name', '')} {type(error).__module__}":
            report_not_checked("CuPy, which needs NVIDIA's libraries and a GPU", "not-simulated", "CuPy")
        return 1
    return 0


def _exit_status(ending: SystemExit) -> int:
    if isinstance(ending.code, int | None):
        return ending.code or 0
    print(ending.code, file=sys.stderr)
    return 1


def _print_exception(error: Exception) -> None:
    """Print a traceback without the frames that started the script. Do not repeat a finding that was just printed."""
    if vars(error).get("was_reported"):
        location = users_line(error)
        where = f" at {location.with_code()}" if location else ""
        name = type(error).__name__
        print(f"The finding above raised {name}, which stopped the program{where}.", file=sys.stderr)
        return
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    shown = traceback.TracebackException(type(error), error, frames)
    if isinstance(error, ExplainerError):  # It was raised on purpose, so our own lines would not help.
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(OUR_FOLDER)]
    shown.print()
