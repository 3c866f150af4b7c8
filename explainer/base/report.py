"""What a check returns, and what the library raises."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import ClassVar

from explainer.base.tables import ShownAsTable, Table, counted
from explainer.base.tracebacks import brief_traceback


class ExplainerError(Exception):
    """The base of every error that this library raises on purpose."""

    _render_traceback_ = brief_traceback


class InputError(ExplainerError, ValueError):
    """Input that cannot be used. The message names the cause and the place."""


class BackendError(ExplainerError):
    """A backend or a tool that was asked for is missing. The message says how to get it."""


class GpuOutOfMemory(BackendError):
    """The GPU has too little free memory. `reason` is the message without its advice."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.reason}. Free some, or use backend='cpu'"


class CheckFailed(ExplainerError, AssertionError):
    """Raised by `Report.raise_if_failed`, with that `report`."""

    def __init__(self, message: str = "", report: "Report | None" = None) -> None:
        super().__init__(message)
        self.report = report


@dataclass(frozen=True)
class Finding:
    """One thing that a check found wrong: `kind` is for programs and `message` for people."""

    has_own_layout: ClassVar[bool] = False
    """Whether a report shows it as a block, by its `str()` or its HTML, and not as a row of a table."""
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    def shown_after(self, earlier: Sequence["Finding"]) -> "Finding":
        """Return the finding as it should be shown below some others, without what they have already said."""
        return self


@dataclass(frozen=True, repr=False)
class Report(ShownAsTable):
    """The result of a check: its findings, and what it did and did not look at.

    >>> Report("Totals", (Finding("wrong-value", "expected 3, found 4"),), checked=("total_work",))
    Totals: FAILED, 1 finding
      wrong-value  expected 3, found 4
    Checked: total_work
    """

    title: str
    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def __bool__(self) -> bool:
        # Without this, `assert report` could never fail.
        return self.ok

    def raise_if_failed(self) -> None:
        """Raise `CheckFailed`, an `AssertionError`, with this report as its message unless it is ok."""
        if not self.ok:
            raise CheckFailed(repr(self), self)

    def _verdict(self) -> str:
        return "ok" if self.ok else f"FAILED, {counted(len(self.findings), 'finding')}"

    def _table(self) -> Table:
        lists = {"Checked": self.checked, "Not checked": self.not_checked}
        blocks = [finding for finding in self.findings if finding.has_own_layout]
        return Table(
            f"{self.title}: {self._verdict()}",
            blocks=[finding.shown_after(blocks[:position]) for position, finding in enumerate(blocks)],
            rows=[(finding.kind, finding.message) for finding in self.findings if not finding.has_own_layout],
            notes=[f"{heading}: {', '.join(names)}" for heading, names in lists.items() if names],
        )


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `known`, with the nearest or all of them.

    >>> unknown_name("backend", "cdua", ["cpu", "cuda"])
    InputError("unknown backend 'cdua'; did you mean 'cuda'? Known: cpu, cuda")
    """
    names = list(known)
    matches = get_close_matches(str(name), names, n=1)
    nearest = f" did you mean {matches[0]!r}?" if matches else ""
    listed = ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")
    return InputError(f"unknown {what} {name!r};{nearest} Known: {listed or 'none'}")


def whole_number(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return number
    span = f"from {low:,} up" if high is None else f"from {low:,} to {high:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def one_of(count: int, what: str, number: object) -> int:
    """Return `number` as an int, if a plan with `count` items or blocks has one with that number."""
    if count == 0:
        raise InputError(f"this plan has no work, so it has no {what} {number!r}")
    return whole_number(what, number, low=0, high=count - 1)
