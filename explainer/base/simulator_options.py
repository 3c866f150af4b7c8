"""The simulated runtime's options, which are the same for `explainer run`, `%explainer` and pytest."""

from argparse import ArgumentParser
from typing import Any

STEP_LIMIT = 2_000_000
OPTIONS: dict[str, dict[str, Any]] = {
    "ignore": {
        "metavar": "KINDS",
        "default": "",
        "help": "do not report these kinds of finding (bug). Separate them with commas, as in "
        "race,uninitialized-read, or write all",
    },
    "seed": {
        "metavar": "N",
        "type": int,
        "help": "run blocks and threads in a random order, to see whether the results depend on it. "
        "The same N gives the same order",
    },
    "step-limit": {
        "metavar": "N",
        "type": int,
        "default": STEP_LIMIT,
        "help": "stop a kernel's loop if it shows no sign of ending after N iterations "
        f"(default: {STEP_LIMIT})",
    },
}


def add_options(parser: ArgumentParser) -> None:
    """Add the options to a command's parser."""
    for name, details in OPTIONS.items():
        parser.add_argument(f"--{name}", **details)
