"""The `explainer` command. Results go to stdout, and notes and progress to stderr.

It exits 0 on success, 1 where a check fails, and 2 on bad input or a missing tool.
"""

import argparse
import os
import sys
from collections.abc import Sequence

from explainer import __version__
from explainer.cli import joins, lessons, structs, tour
from explainer.report import ExplainerError

INTERRUPTED, PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="explainer", description="See and verify how a GPU runs a worst-case-optimal triangle join."
    )
    parser.add_argument("--version", action="version", version=f"explainer {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (tour, lessons, joins, structs):
        group.add_commands(commands)
    options = parser.parse_args(arguments)
    try:
        status = int(options.run(options) or 0)
        sys.stdout.flush()
        return status
    except ExplainerError as error:
        print(f"explainer: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("explainer: this input needs more memory than is free", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("explainer: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Python's last flush must not complain of it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
