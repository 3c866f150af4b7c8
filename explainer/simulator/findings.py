"""What the simulator finds wrong, with repeats folded into one."""

from collections.abc import Collection
from dataclasses import dataclass

from explainer.base.report import Finding
from explainer.simulator.trace import Access, Event, Index

KINDS = (
    "out-of-bounds",
    "negative-index",
    "uninitialized-read",
    "race",
    "same-value-race",
    "divergent-barrier",
    "invalid-launch",
    "step-limit",
)
VERBS = {"read": "reads", "write": "writes", "atomic": "atomically updates"}


@dataclass(frozen=True)
class Hazard(Finding):
    """A finding in a kernel, at its first occurrence. For a race, `other` is the earlier access."""

    line: int | None = None
    block: Index | None = None
    thread: Index | None = None
    array: str | None = None
    index: Index | None = None
    other: Event | None = None
    count: int = 1


@dataclass
class _Tally:
    access: Access
    detail: str
    other: Access | None
    count: int = 0


class Findings:
    """Collects hazards: one for each kind, array and line, or pair of lines."""

    def __init__(self, ignore: Collection[str]) -> None:
        self._ignore = ignore
        self._tallies: dict[tuple[str, str | None, frozenset[tuple[str, int]]], _Tally] = {}

    def add(self, kind: str, access: Access, detail: str = "", other: Access | None = None) -> None:
        """Count one occurrence. `detail` finishes the sentence that says who did what."""
        site, other_site = access[0], (other or access)[0]
        key = kind, site.array, frozenset({(site.file, site.line), (other_site.file, other_site.line)})
        if key not in self._tallies:
            self._tallies[key] = _Tally(access, detail, other)
        self._tallies[key].count += 1

    def hazards(self) -> tuple[Hazard, ...]:
        """Return the findings in the order in which they first occurred."""
        return tuple(
            _hazard(kind, tally)
            for (kind, *place), tally in self._tallies.items()
            if kind not in self._ignore
            # Where some writers disagree, it is no comfort that others happen to agree.
            and not (kind == "same-value-race" and ("race", *place) in self._tallies)
        )


def _hazard(kind: str, tally: _Tally) -> Hazard:
    event = Event.of(tally.access)
    other = Event.of(tally.other) if tally.other else None
    message = _sentence(event) + (f", and {_sentence(other)}" if other else "")
    message += f": {tally.detail}" + (f" ({tally.count:,} times)" if tally.count > 1 else "")
    place = event.line, event.block, event.thread, event.array, event.index
    return Hazard(kind, message, *place, other, tally.count)


def _sentence(event: Event) -> str:
    action = f"{VERBS[event.kind]} {event.element}" if event.kind in VERBS else "is"
    return f"{event.who} {action} at {event.where}"
