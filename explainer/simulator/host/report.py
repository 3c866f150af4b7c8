"""The report of a launch, and the options that shape it."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from explainer.base.report import Report, unknown_name, whole_number
from explainer.base.simulator_options import OPTIONS
from explainer.simulator.checks.collector import HOST_KINDS, KINDS, NEVER_WAIVED
from explainer.simulator.checks.cost import Cost
from explainer.simulator.checks.lines import Lines
from explainer.simulator.checks.trace import Trace
from explainer.simulator.host.recording import Replay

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


@dataclass(frozen=True, repr=False)
class HostReport(Launch):
    """What the stand-in has to say between two launches. `refusals` are what it could not simulate."""

    refusals: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    """The options of `simulate`, checked."""

    ignore: tuple[str, ...]
    seed: int | None
    step_limit: int
    trace_limit: int
    step_limit_as_typed: str = "step_limit="

    @classmethod
    def of(
        cls, ignore: str | Iterable[str], seed: int | None, step_limit: int, trace_limit: int
    ) -> "Settings":
        """Return the settings, or raise InputError for one that is wrong."""
        names = ignore.replace(",", " ").split() if isinstance(ignore, str) else list(ignore)
        known = (*KINDS, *HOST_KINDS)
        for kind in names if names != ["all"] else ():
            if kind not in known:
                raise unknown_name("kind of finding", kind, known)
        kinds = tuple(
            kind for kind in (known if names == ["all"] else sorted(names)) if kind not in NEVER_WAIVED
        )
        seed = None if seed is None else whole_number("seed", seed, low=0)
        limits = (
            whole_number("step_limit", step_limit, low=0),
            whole_number("trace_limit", trace_limit, low=0),
        )
        return cls(kinds, seed, *limits)


def settings_of(options: Namespace, prefix: str = "") -> Settings:
    """Return a command line's options, checked. Under pytest their names have a prefix."""
    ignore, seed, limit = (vars(options)[f"{prefix}{name}".replace("-", "_")] for name in OPTIONS)
    return replace(Settings.of(ignore, seed, limit, TRACE_LIMIT), step_limit_as_typed=f"--{prefix}step-limit")
