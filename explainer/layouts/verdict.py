"""What a comparison returns."""

from dataclasses import dataclass

from explainer.base.report import Finding, Report

OUT_OF_SCOPE = (
    "function signatures", "statics", "aliases that no struct uses", "what pointers point to",
    "constants that are not integers", "the bits inside bit-field storage",
)  # fmt: skip


@dataclass(frozen=True)
class Difference(Finding):
    """One way in which the two sides differ, and the targets on which they do. `field` may be a dotted path.

    For a value, `struct` is its enum, type or module, and `field` its name.
    """

    struct: str
    field: str | None
    targets: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Verdict(Report):
    """A Report whose headline says how much it covers."""

    out_of_scope: tuple[str, ...] = OUT_OF_SCOPE

    def _verdict(self) -> str:
        verdict = "ok as far as checked" if self.ok and self.not_checked else super()._verdict()
        return f"{verdict}. Out of scope: {', '.join(self.out_of_scope)}"
