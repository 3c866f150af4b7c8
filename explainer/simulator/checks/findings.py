"""What the simulator finds wrong, with repeats folded into one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from explainer.base.report import Finding
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Grid, Index, Indices, Listener, Site, Threads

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
    file: str | None = None


@dataclass
class _Tally:
    event: Event
    detail: str
    other: Event | None
    count: int = 0


class Findings(Listener):
    """Collects hazards: one for each kind, array and line, or pair of lines."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.not_checked: dict[str, None] = {}
        self._tallies: dict[tuple[str, str | None, frozenset[Any]], _Tally] = {}

    def start(self, threads: Threads) -> None:
        self.numbers = threads.numbers

    def fault(self, kind: str, site: Site, active: Indices, detail: str) -> None:
        self.add(kind, None, [site], len(active), lambda: (self.at(site, active[0]), detail, None))

    def at(self, site: Site, thread: int) -> Event:
        """Return the event of a thread that is at a site, for a finding that is about no array."""
        return Event.at(self.grid, site, self.numbers[thread])

    def add(
        self,
        kind: str,
        array: str | None,
        sites: list[Site],
        count: int,
        first: Callable[[], tuple[Event, str, Event | None]],
    ) -> None:
        """Count occurrences. `first` gives the first one's event, the end of its sentence, and any other event."""
        key = kind, array, frozenset((site.where.file, site.where.line) for site in sites)
        if key not in self._tallies:
            self._tallies[key] = _Tally(*first())
        self._tallies[key].count += count

    def has(self, kind: str) -> bool:
        """Return whether anything of a kind was found."""
        return any(key[0] == kind for key in self._tallies)

    def keep_also(self, other: "Findings") -> None:
        """Add what another run of the same launch found and this one did not."""
        self._tallies |= {key: tally for key, tally in other._tallies.items() if key not in self._tallies}
        self.not_checked |= other.not_checked

    def hazards(self, ignore: Collection[str]) -> tuple[Hazard, ...]:
        """Return the findings in the order in which they first occurred."""
        return tuple(
            _hazard(kind, tally)
            for (kind, *place), tally in self._tallies.items()
            if kind not in ignore
            # Where some writers disagree, it is no comfort that others happen to agree.
            and not (kind == "same-value-race" and ("race", *place) in self._tallies)
        )


def _hazard(kind: str, tally: _Tally) -> Hazard:
    event, other = tally.event, tally.other
    message = _sentence(event) + (f", and {_sentence(other)}" if other else "")
    message += f": {tally.detail}" + (f" ({tally.count:,} times)" if tally.count > 1 else "")
    place = event.line, event.block, event.thread, event.array, event.index
    return Hazard(kind, message, *place, other, tally.count, event.file)


def _sentence(event: Event) -> str:
    action = f"{VERBS[event.kind]} {event.element}" if event.kind in VERBS else "is"
    return f"{event.who} {action} at {event.where}"
