"""The `explainer` command. Results go to stdout, and notes and progress to stderr.

It exits 0 on success, 1 where a check fails, and 2 on bad input, a missing tool or any other trouble.
"""

import argparse
import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import TextIO

from explainer import __version__
from explainer.base.report import ExplainerError

INTERRUPTED, PIPE_CLOSED = 130, 141
# The commands in each module. Only the module of the command that runs is imported, to start faster.
GROUPS = {
    "tour": ("demo", "doctor"),
    "lessons": ("publish", "lab"),
    "joins": ("triangles", "join", "plan", "verify"),
    "programs": ("run",),
    "grading": ("grade",),
    "structs": ("layout", "compare"),
}
DESCRIPTION = """\
Learn how programs run on a GPU, and check your own, without needing a GPU.

explainer has four lessons, which show how a GPU finds the triangles in a
graph. It also finds bugs in numba.cuda programs, counts triangles in your own
data, and checks that Rust or Python structs match their C header.

examples:
  explainer lab                  open the lessons in JupyterLab
  explainer run program.py       find bugs in a numba.cuda program
  explainer triangles edges.csv  count the triangles in a graph"""
EPILOG = """\
Run `explainer COMMAND --help` for a command's options and examples.

The exit status is 0 for success, 1 if a check found a problem, and 2 for bad
input, a missing tool or any other error."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    is_whole_process = arguments is None
    if arguments is None:
        arguments = sys.argv[1:]
        if arguments[:1] != ["run"]:  # A user's program gets the garbage collector that Python would give it.
            _collect_garbage_less_often()
    parser = argparse.ArgumentParser(
        prog="explainer",
        description=DESCRIPTION,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"explainer {__version__}")
    parser.set_defaults(is_whole_process=is_whole_process)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    try:
        try:
            needed = [group for group, names in GROUPS.items() if arguments and arguments[0] in names]
            for group in needed or GROUPS:
                import_module(f"explainer.cli.{group}").add_commands(commands)
            options = parser.parse_args(arguments)
            return int(options.run(options) or 0)
        finally:
            print(end="", flush=True)  # An error in writing is then raised here, and not at exit.
    except ExplainerError as error:
        return _fail(error)
    except MemoryError:
        return _fail("this input needs more memory than is free")
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:  # The reader has closed the pipe, as after `| head`.
        _discard(sys.stdout)
        return PIPE_CLOSED
    except (OSError, UnicodeEncodeError) as error:
        _discard(sys.stdout)
        return _fail(f"{getattr(error, 'filename', None) or 'the output cannot be written'}: {error}")
    except Exception:  # Python would exit 1, and that means that a check has failed.
        return _fail(f"this is a bug in explainer\n{traceback.format_exc()}")


def _collect_garbage_less_often() -> None:
    """Start and exit faster. Imports make many objects and little garbage, and at exit none needs collecting."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _fail(message: object, status: int = 2) -> int:
    try:
        print(f"explainer: {message}", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)
    return status


def _discard(stream: TextIO) -> None:
    """Drop output that cannot be written. Otherwise Python would print an error when it flushes at exit."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
