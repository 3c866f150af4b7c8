"""`explainer run`: run a numba.cuda program on the simulator, and show what was found."""

import gc
import os
from argparse import REMAINDER, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from explainer.base.cuda_target import require_cuda_target
from explainer.base.report import InputError
from explainer.base.simulator_options import add_options
from explainer.cli.console import command, note

# The system keeps only the low byte of an exit status, so 256 would mean success.
EXIT_STATUSES = 256


def add_commands(commands: Any) -> None:
    """Declare this file's commands."""
    parser = command(commands, run, with_json=False)
    parser.usage = "explainer run [OPTIONS] (SCRIPT | -m MODULE) [ARGS ...]"
    add_options(parser)
    add = parser.add_argument
    profile = "also print what each line of a kernel costs, and advice on making it faster"
    add("--profile", action="store_true", help=profile)
    add("--report", metavar="FILE", help="also write the findings and the costs to a .json or .html file")
    add("--diff", metavar="FILE", help="write the suggested fixes to this file, as a patch for `git apply`")
    add("-m", dest="module", nargs=REMAINDER, help="run a module in place of a script, as `python -m` does")
    add(
        "script",
        metavar="SCRIPT",
        nargs=REMAINDER,
        help="the Python file to run, followed by its own arguments",
    )


def run(options: Namespace) -> int:
    """Find bugs in a numba.cuda program, without a GPU.

    Runs the program as Python would, but its kernels run on a simulator that
    checks every memory access. Each bug that it finds, such as a race or an
    out-of-bounds access, is called a finding and is shown with its source line.
    Put explainer's options before the script, and the script's own after it.

    The exit status is 2 if part of the program could not be simulated. Otherwise
    it is the program's own if that failed, 1 if there is a finding, and else 0.

    examples:
      explainer run program.py
      explainer run --profile program.py --size 256
      explainer run --diff fixes.diff program.py
    """
    with _starting_quickly() if options.is_whole_process else nullcontext():
        require_cuda_target()
        from explainer.cli.reports import patch_path, report_path, write_patch, write_report
        from explainer.simulator import Launch, Lines, Settings, Summary
        from explainer.simulator.scripts import run_script

    settings = Settings.from_options(options)
    words = [*(options.module or ()), *options.script]
    if not words:
        raise InputError("run needs a script, or -m and a module")
    if not options.module and not Path(words[0]).exists():
        raise InputError(f"{words[0]}: no such file")
    path = options.report and report_path(options.report, words)
    patch_file, folder = options.diff and patch_path(options.diff, words, path), Path.cwd()

    summary, process = Summary(), os.getpid()
    kernels: dict[tuple[str, int], Lines] = {}

    def handle(launch: Launch) -> None:
        if os.getpid() != process:  # A forked child's reports are sent to the parent, which prints them.
            return
        new = summary.add(launch)
        for position, finding in enumerate(new):
            note(f"{finding.shown_after(new[:position])}\n")
        if (options.profile or path) and launch.lines:
            kernel = launch.lines[0].file, launch.lines[0].line
            kernels[kernel] = kernels.get(kernel, Lines()) + launch.lines

    def conclude(status: int) -> int:
        if summary.not_simulated:
            status = 2
        elif summary.findings and status % EXIT_STATUSES == 0:
            status = 1
        if options.profile:
            for lines in kernels.values():
                note(f"\n{lines!r}\n")
            note(f"{summary.advice!r}\n")
        note(f"explainer: {summary.closing_lines()}")
        if not options.profile and (
            mention := summary.advice.in_one_line("run again with --profile to read it")
        ):
            note(mention)
        if path:
            write_report(path, words[0], summary, list(kernels.values()), status)
        if patch_file:
            write_patch(patch_file, summary, folder)
        return status

    status = run_script(words, bool(options.module), settings, handle, conclude, options.is_whole_process)
    if options.is_whole_process:
        gc.freeze()  # The program's garbage has been collected, so Python need not look for more as it exits.
    return status


@contextmanager
def _starting_quickly() -> Iterator[None]:
    """Keep the garbage collector away from what this block imports, which is many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
