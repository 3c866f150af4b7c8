"""The stand-in's options, for `explainer run` and for `%explainer`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from explainer.simulator.host.report import STEP_LIMIT, TRACE_LIMIT, Settings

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


def settings_of(options: Namespace, trace_limit: int = TRACE_LIMIT) -> Settings:
    """Return them, checked."""
    return Settings.of(options.ignore, options.seed, options.step_limit, trace_limit)
