"""The simulated runtime's options, which are the same for `explainer run`, `%explainer` and pytest."""

from argparse import ArgumentParser
from typing import Any

STEP_LIMIT = 2_000_000
OPTIONS: dict[str, dict[str, Any]] = {
    "ignore": {
        "metavar": "KINDS",
        "default": "",
        "help": "kinds of finding to suppress, separated by commas, or all",
    },
    "seed": {"metavar": "N", "type": int, "help": "shuffle the order of blocks and threads"},
    "step-limit": {
        "metavar": "N",
        "type": int,
        "default": STEP_LIMIT,
        "help": "stop a loop that shows no sign of ending after this many iterations",
    },
}


def add_options(parser: ArgumentParser) -> None:
    """Add the options to a command's parser."""
    for name, details in OPTIONS.items():
        parser.add_argument(f"--{name}", **details)
