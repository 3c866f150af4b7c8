"""The options that decide how launches are checked, whether they came as arguments or from a command line."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from explainer.base.report import unknown_name, whole_number
from explainer.base.simulator_options import STEP_LIMIT
from explainer.simulator.findings import ALWAYS_REPORTED, HOST_KINDS, KERNEL_KINDS

TRACE_LIMIT = 200_000


@dataclass(frozen=True)
class Settings:
    """The options of `simulate`, after they have been checked."""

    ignore: tuple[str, ...]
    seed: int | None
    step_limit: int
    trace_limit: int
    step_limit_option: str = "step_limit={}"
    """How the user sets the step limit where they are, with {} in the place of the number."""

    @classmethod
    def of(
        cls,
        ignore: str | Iterable[str] = (),
        seed: int | None = None,
        step_limit: int = STEP_LIMIT,
        trace_limit: int = TRACE_LIMIT,
    ) -> Self:
        """Return the settings, or raise InputError for one that is wrong."""
        return cls(
            _ignored_kinds(ignore),
            None if seed is None else whole_number("seed", seed, low=0),
            whole_number("step_limit", step_limit, low=0),
            whole_number("trace_limit", trace_limit, low=0),
        )

    @classmethod
    def from_options(cls, options: Namespace, prefix: str = "", command: str = "") -> Self:
        """Return the settings of a command line. pytest's options have a `prefix`, and IPython's follow a `command`."""
        prefixed = [f"{prefix}{name}".replace("-", "_") for name in ("ignore", "seed", "step-limit")]
        values = [getattr(options, name) for name in prefixed]
        return replace(cls.of(*values), step_limit_option=f"{command} --{prefix}step-limit {{}}".strip())


def _ignored_kinds(ignore: str | Iterable[str]) -> tuple[str, ...]:
    known = [*KERNEL_KINDS, *HOST_KINDS]
    kinds = sorted(ignore.replace(",", " ").split() if isinstance(ignore, str) else ignore)
    if kinds == ["all"]:
        kinds = known
    for kind in kinds:
        if kind not in known:
            raise unknown_name("kind of finding", kind, known)
    return tuple(kind for kind in kinds if kind not in ALWAYS_REPORTED)
