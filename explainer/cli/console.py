"""How every command is declared and how it speaks."""

import json
import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from explainer.base.report import Report


def command(commands: Any, run: Callable[[Namespace], int | None], with_json: bool = True) -> ArgumentParser:
    """Add a command named and described by its function."""
    parser: ArgumentParser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    if with_json:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)
    return parser


def note(text: object) -> None:
    """Tell the user something that is not the result."""
    print(text, file=sys.stderr, flush=True)


def show(options: Namespace, text: object, data: Any) -> None:
    """Print a result, for a person or for a script."""
    print(json.dumps(data, default=lambda array: array.tolist()) if options.json else text)


def show_report(options: Namespace, report: Report) -> int:
    """Print a report, and return the exit status that it calls for."""
    show(options, report, {"ok": report.ok, **asdict(report)})
    return 0 if report.ok else 1


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say so, once, if numba has to compile: a silent pause looks like a hang."""
    logger = logging.getLogger("explainer.base.compiling")

    def announce(_: logging.LogRecord) -> bool:
        note("compiling for this machine; that takes a few seconds, the first time only")
        logger.setLevel(logging.NOTSET)
        logger.removeFilter(announce)
        return False

    logger.setLevel(logging.DEBUG)
    logger.addFilter(announce)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeFilter(announce)
