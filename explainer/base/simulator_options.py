"""The stand-in's options, for `explainer run`, `%explainer` and pytest."""

from argparse import ArgumentParser
from typing import Any

STEP_LIMIT = 2_000_000
OPTIONS: dict[str, dict[str, Any]] = {
    "ignore": {"metavar": "KINDS", "default": "", "help": "kinds of finding to waive, with commas, or all"},
    "seed": {"metavar": "N", "type": int, "help": "shuffle the order of blocks and threads"},
    "step-limit": {
        "metavar": "N",
        "type": int,
        "default": STEP_LIMIT,
        "help": "the most turns of a loop that shows no sign of ending",
    },
}


def add_options(parser: ArgumentParser) -> None:
    """Declare them."""
    for name, details in OPTIONS.items():
        parser.add_argument(f"--{name}", **details)
