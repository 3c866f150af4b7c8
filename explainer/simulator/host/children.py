"""Child processes. Only a forked one has the simulated runtime, so any other is listed as not checked."""

import multiprocessing.process
import os
import re
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any
from unittest.mock import patch

from explainer.simulator.host.callers import caller, frames, is_users
from explainer.simulator.host.runtime import report_not_checked

RUNS_PYTHON = re.compile(r"python|\.py\b|torchrun|mpirun|mpiexec|loky")


def note_other_children(undo: ExitStack) -> None:
    """Until `undo` closes, note each new process that may launch kernels of its own."""
    for owner, name, describe in (
        (subprocess.Popen, "__init__", lambda _, args=(), *__, **___: _command(args)),
        (os, "system", _command),
        (multiprocessing.process.BaseProcess, "start", _start_method),
    ):
        undo.enter_context(patch.object(owner, name, _noting(getattr(owner, name), describe)))


def _noting(start: Callable[..., Any], describe: Callable[..., str]) -> Callable[..., Any]:
    @wraps(start)
    def noting(*args: Any, **options: Any) -> Any:
        result = start(*args, **options)
        if child := describe(*args, **options):
            location = caller()
            text = f"the child process that {location.with_code()} starts ({child}), which has no simulator"
            report_not_checked(text, "child-process", child, location)
        return result

    return noting


def _command(command: Any) -> str:
    """Libraries run `uname` and the like, which are worth no note."""
    text = " ".join(map(str, command)) if isinstance(command, list | tuple) else str(command)
    direct = next(
        frame for frame in frames() if frame.f_globals.get("__name__") not in (__name__, "subprocess")
    )
    return " ".join(text.split())[:80] if is_users(direct) or RUNS_PYTHON.search(text) else ""


def _start_method(process: Any) -> str:
    method = getattr(process, "_start_method", None) or multiprocessing.get_start_method()
    return "" if method == "fork" else f"by {method}, and not by fork"
