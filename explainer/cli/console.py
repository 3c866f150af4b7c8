"""What every command uses to declare itself, and to print its result and its notes."""

import inspect
import json
import logging
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from explainer.base.report import Report


def command(commands: Any, run: Callable[[Namespace], int | None], with_json: bool = True) -> ArgumentParser:
    """Add a command named after its function, whose docstring is its --help, line for line."""
    description = inspect.getdoc(run) or ""
    parser: ArgumentParser = commands.add_parser(
        run.__name__,
        help=description.partition("\n")[0],
        description=description,
        formatter_class=RawDescriptionHelpFormatter,
    )
    if with_json:
        parser.add_argument(
            "--json", action="store_true", help="print the result as JSON, for another program to read"
        )
    parser.set_defaults(run=run)
    return parser


def note(text: object) -> None:
    """Print to stderr, so that stdout has only the result."""
    print(text, file=sys.stderr, flush=True)


def show(options: Namespace, text: object, data: Any) -> None:
    """Print a result: `data` under --json, and otherwise `text`."""
    print(json.dumps(data, default=lambda array: array.tolist()) if options.json else text)


def show_report(options: Namespace, report: Report) -> int:
    """Print a report, and return the exit status: 1 if the check failed."""
    show(options, report, {"ok": report.ok, **asdict(report)})
    return 0 if report.ok else 1


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Print a note the first time that numba has to compile, because a silent pause looks like a hang."""
    logger = logging.getLogger("explainer.base.compiling")

    def announce(_: logging.LogRecord) -> bool:
        note("compiling for this machine; that takes a few seconds, the first time only")
        logger.setLevel(logging.WARNING)  # No more of its records reach this filter.
        return False

    logger.setLevel(logging.DEBUG)
    logger.addFilter(announce)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeFilter(announce)
