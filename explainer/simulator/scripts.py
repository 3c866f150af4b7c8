"""Run a Python script or module as `python` would, with the simulated runtime in place of the GPU."""

import multiprocessing
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from explainer.base.locations import OUR_FOLDER
from explainer.base.report import ExplainerError
from explainer.base.tracebacks import users_line
from explainer.simulator.host.report import Launch
from explainer.simulator.host.runtime import Runtime, report_not_checked
from explainer.simulator.host.switch import switched_on
from explainer.simulator.settings import Settings


def run_script(
    command: list[str], is_module: bool, settings: Settings, handle: Callable[[Launch], None]
) -> int:
    """Run a script with its arguments, give each report to `handle`, and return the script's exit status."""

    def handle_and_mark(launch: Launch, error: BaseException | None) -> None:
        if error and launch.findings:
            vars(error)["was_reported"] = True
        handle(launch)

    with switched_on(Runtime(settings, handle_and_mark)) as runtime:
        status = _execute(command, is_module)
        if runtime.children and os.getpid() == runtime.process:
            _wait_for_children()
    return status


def _execute(command: list[str], is_module: bool) -> int:
    folder = Path.cwd() if is_module else Path(command[0]).resolve().parent
    threads_before = set(threading.enumerate())
    with patch.object(sys, "argv", command), patch.object(sys, "path", [os.fspath(folder), *sys.path]):
        try:
            if is_module:
                runpy.run_module(command[0], run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(command[0], run_name="__main__")
            status = 0
        except SystemExit as ending:
            status = _exit_status(ending)
        except Exception as error:
            _print_exception(error)
            if "cupy" in f"{getattr(error, 'name', '')} {type(error).__module__}":
                report_not_checked("CuPy, which needs NVIDIA's libraries and a GPU", "not-simulated", "CuPy")
            status = 1
        for thread in set(threading.enumerate()) - threads_before:
            # The idle workers of a pool end only when Python does.
            is_in_pool = type(thread).__module__.startswith("concurrent") or "Executor" in thread.name
            if not thread.daemon and not is_in_pool:
                thread.join()
    return status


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
        print(
            f"The program stopped{where}, with {type(error).__name__} for the finding above.", file=sys.stderr
        )
        return
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    shown = traceback.TracebackException(type(error), error, frames)
    if isinstance(error, ExplainerError):  # It was raised on purpose, so our own lines would not help.
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(OUR_FOLDER)]
    shown.print()


def _wait_for_children() -> None:
    """Wait for the children that Python would wait for, and note any other forked child that is still running."""
    for child in multiprocessing.active_children():
        # The workers of an executor, and a manager, end only when Python does.
        target_module = str(getattr(getattr(child, "_target", None), "__module__", ""))
        if not child.daemon and not target_module.startswith(("concurrent", "multiprocessing")):
            child.join()
    managed = {child.pid for child in multiprocessing.active_children()}
    parent = psutil.Process()
    for process in parent.children():
        with suppress(psutil.Error):
            is_fork = process.status() != psutil.STATUS_ZOMBIE and process.cmdline() == parent.cmdline()
            if is_fork and process.pid not in managed:
                report_not_checked(
                    "a forked child that was still running when the program ended", "child-process"
                )
