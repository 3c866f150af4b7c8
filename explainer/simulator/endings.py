"""See to it that a program's launches are all checked and reported, however the program ends."""

import atexit
import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn
from unittest.mock import patch

import psutil

from explainer.simulator.host.runtime import Runtime, report_not_checked

Conclude = Callable[[int], int]
"""It is given the program's own exit status. It shows the results, and returns the status to exit with."""


def run_exit_handlers() -> None:
    """Do now what Python does when a program ends, so that any launch made on the way is still simulated."""
    for stop_thread_pool in reversed(vars(threading)["_threading_atexits"]):
        stop_thread_pool()
    while threads := [thread for thread in threading.enumerate() if _is_awaited(thread)]:
        threads[0].join()
    atexit._run_exitfuncs()  # This also waits for the children that multiprocessing started.
    gc.collect()  # An object's __del__ may launch a kernel too.


def _is_awaited(thread: threading.Thread) -> bool:
    return not thread.daemon and thread is not threading.current_thread()


def note_running_children() -> None:
    """Report that a forked child is not checked if it is still running, since nobody will read its reports."""
    managed = {child.pid for child in multiprocessing.active_children()}
    parent = psutil.Process()
    for process in parent.children():
        with suppress(psutil.Error):
            is_fork = process.status() != psutil.STATUS_ZOMBIE and process.cmdline() == parent.cmdline()
            if is_fork and process.pid not in managed:
                text = "a forked child that was still running when the program ended"
                report_not_checked(text, "child-process")


@contextmanager
def catching_hard_exits(runtime: Runtime, conclude: Conclude) -> Iterator[None]:
    """Show the results before `os._exit` or `os.exec...` ends the process, which they do with no clean-up."""
    exit_at_once = os._exit

    def final_status(status: int) -> int:
        runtime.finish()
        # A forked child has sent its reports to the parent, which will show them.
        return conclude(status) if os.getpid() == runtime.process else status

    def hard_exit(status: int) -> NoReturn:
        try:
            status = final_status(status)
        except Exception as error:  # The program does not expect this call to return.
            print(f"explainer: {error}", file=sys.stderr, flush=True)
            status = 2
        exit_at_once(status)

    def replace_process(execute: Callable[..., Any], path: Any, *arguments: Any) -> None:
        # os.execvp tries each folder of PATH in turn, so most calls fail and the program goes on.
        if os.getpid() == runtime.process and os.access(path, os.X_OK):
            report_not_checked(f"{os.fsdecode(path)}, which replaces this program", "child-process")
            if status := final_status(0):
                exit_at_once(status)
        execute(path, *arguments)

    with ExitStack() as undo:
        for module in (os, sys.modules[os.name]):
            undo.enter_context(patch.object(module, "_exit", hard_exit))
        for name in ("execv", "execve"):
            undo.enter_context(patch.object(os, name, partial(replace_process, getattr(os, name))))
        yield
