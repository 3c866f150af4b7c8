"""The report of a launch, and the options that shape it."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from explainer.base.report import Report, unknown_name, whole_number
from explainer.simulator.checks.cost import Cost
from explainer.simulator.checks.findings import KINDS, NEVER_WAIVED
from explainer.simulator.checks.lines import Lines
from explainer.simulator.checks.trace import Trace
from explainer.simulator.host.replay import Replay

TRACE_LIMIT = 200_000


@dataclass(frozen=True, repr=False)
class Launch(Report):
    """The report of one simulated launch, with everything that it did and what that would cost."""

    kernel: str = ""
    trace: Trace = field(default_factory=lambda: Trace(0), compare=False)
    cost: Cost = field(default_factory=Cost, compare=False)
    labels: Any = field(default=None, compare=False)
    """What the kernel's keys stand for, if whoever launched it knows. Only pictures use them."""
    lines: Lines = field(default_factory=Lines, compare=False)
    replay: Replay = field(default_factory=Replay, compare=False)


@dataclass(frozen=True)
class Settings:
    """The options of `simulate`, checked."""

    ignore: tuple[str, ...]
    seed: int | None
    step_limit: int
    trace_limit: int

    @classmethod
    def of(
        cls, ignore: str | Iterable[str], seed: int | None, step_limit: int, trace_limit: int
    ) -> "Settings":
        """Return the settings, or raise InputError for one that is wrong."""
        names = ignore.replace(",", " ").split() if isinstance(ignore, str) else list(ignore)
        for kind in names if names != ["all"] else ():
            if kind not in KINDS:
                raise unknown_name("kind of finding", kind, KINDS)
        kinds = tuple(
            kind for kind in (KINDS if names == ["all"] else sorted(names)) if kind not in NEVER_WAIVED
        )
        seed = None if seed is None else whole_number("seed", seed, low=0)
        limits = (
            whole_number("step_limit", step_limit, low=0),
            whole_number("trace_limit", trace_limit, low=0),
        )
        return cls(kinds, seed, *limits)


def settings_of(options: Namespace, trace_limit: int = TRACE_LIMIT) -> Settings:
    """Return a command line's options, checked."""
    return Settings.of(options.ignore, options.seed, options.step_limit, trace_limit)
