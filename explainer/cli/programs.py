"""Run someone's program with the simulator in place of the GPU."""

import os
import runpy
import sys
import threading
import traceback
from argparse import REMAINDER, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import InputError
from explainer.base.simulator_options import add_options
from explainer.base.tracebacks import LIBRARY_FOLDERS
from explainer.cli.console import command, note
from explainer.cli.reports import report_path, write_report
from explainer.simulator import Launch
from explainer.simulator.checks.lines import Lines
from explainer.simulator.host.report import settings_of
from explainer.simulator.host.sessions import Session, Tally, tell


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, run, with_json=False)
    parser.usage = "explainer run [OPTIONS] (SCRIPT | -m MODULE) [ARGS ...]"
    add_options(parser)
    parser.add_argument(
        "--profile", action="store_true", help="print each kernel's source with its cost by line"
    )
    parser.add_argument("--report", metavar="FILE", help="write the findings and the lines as .json or .html")
    parser.add_argument("-m", dest="module", nargs=REMAINDER, help="a module to run, and its arguments")
    parser.add_argument("script", nargs=REMAINDER, help="a Python file to run, and its arguments")


def run(options: Namespace) -> int:
    """Run a numba.cuda program on the simulator, and exit 1 if it has findings, or 2 if part cannot be simulated."""
    require_cuda_target()
    from explainer.simulator.host.switch import standing_in

    settings, tally = settings_of(options), Tally()
    words = [*(options.module or ()), *options.script]
    if not words:
        raise InputError("run needs a script, or -m and a module")
    if not options.module and not Path(words[0]).exists():
        raise InputError(f"{words[0]}: no such file")

    path, lines = options.report and report_path(options.report, words), dict[Any, Lines]()

    def listen(launch: Launch, _: bool) -> None:
        for finding in tally.add(launch) if os.getpid() == session.process else ():
            note(f"{_place(finding)}{finding}")
        if (options.profile or path) and launch.lines:
            kernel = launch.lines[0].file, launch.lines[0].line
            lines[kernel] = lines.get(kernel, Lines()) + launch.lines

    with standing_in(session := Session(settings, listen)):
        status = _execute(words, bool(options.module))
        if os.getpid() != session.process:  # A forked child has come to the program's end.
            return status
        _wait_for_children(session)
    status = 2 if tally.refusals else status or int(not tally.report().ok)
    for rows in lines.values() if options.profile else ():
        note(f"\n{rows!r}\n")
    note(f"explainer: {tally.summary()}")
    if path:
        write_report(path, words[0], tally, lines, status)
    return status


def _place(finding: Any) -> str:
    """Return the innermost line that is the user's own, as editors link it."""
    own = [frame for frame in finding.stack if not frame.file.startswith(LIBRARY_FOLDERS)]
    return f"{(own or [finding])[-1].file}:{(own or [finding])[-1].line}: " if finding.file else ""


def _execute(words: list[str], is_module: bool) -> int:
    """Do what `python` would, and return its exit status."""
    folder = Path.cwd() if is_module else Path(words[0]).resolve().parent
    others = set(threading.enumerate())
    with patch.object(sys, "argv", words), patch.object(sys, "path", [os.fspath(folder), *sys.path]):
        try:
            if is_module:
                runpy.run_module(words[0], run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(words[0], run_name="__main__")
            status = 0
        except SystemExit as ending:
            status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
            if not isinstance(ending.code, int | None):
                note(ending.code)
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            if "cupy" in f"{getattr(error, 'name', '')} {type(error).__module__}":
                tell(refusals=["CuPy, which needs NVIDIA's libraries and a card"])
            status = 1
        for thread in set(threading.enumerate()) - others:
            # A pool's idle workers end only when Python does.
            if (
                not thread.daemon
                and not type(thread).__module__.startswith("concurrent")
                and "Executor" not in thread.name
            ):
                thread.join()
    return status


def _wait_for_children(session: Session) -> None:
    """Python waits for those of multiprocessing that are no daemons. Others may outlive the summary."""
    if not session.mail:
        return
    import multiprocessing

    import psutil

    for child in multiprocessing.active_children():
        if not child.daemon and not _is_a_servant(child):
            child.join()
    managed = {child.pid for child in multiprocessing.active_children()}
    own = psutil.Process()
    for process in own.children():
        with suppress(psutil.Error):
            if (
                process.pid not in managed
                and process.status() != psutil.STATUS_ZOMBIE
                and process.cmdline() == own.cmdline()
            ):
                tell(notes=["a forked child that was still running when the program ended"])


def _is_a_servant(child: Any) -> bool:
    """An executor's workers and a manager end only when Python does."""
    return str(getattr(getattr(child, "_target", None), "__module__", "")).startswith(
        ("concurrent", "multiprocessing")
    )
