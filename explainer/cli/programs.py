"""`explainer run`: run a numba.cuda program on the simulator, and show what was found."""

import os
from argparse import REMAINDER, Namespace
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
    parser.add_argument(
        "--profile", action="store_true", help="print the cost of each line, and advice on speed"
    )
    parser.add_argument("--report", metavar="FILE", help="write the findings and the lines as .json or .html")
    parser.add_argument("--diff", metavar="FILE", help="write the suggested fixes as a patch for `git apply`")
    parser.add_argument("-m", dest="module", nargs=REMAINDER, help="a module to run, and its arguments")
    parser.add_argument("script", nargs=REMAINDER, help="a Python file to run, and its arguments")


def run(options: Namespace) -> int:
    """Run a numba.cuda program on the simulator, and exit 1 if it has findings, or 2 if part cannot be simulated."""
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

    return run_script(words, bool(options.module), settings, handle, conclude, options.is_whole_process)
