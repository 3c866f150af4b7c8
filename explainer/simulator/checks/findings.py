"""What the simulator finds wrong, with repeats folded into one."""

import linecache
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from explainer.base.report import Finding
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Access, Grid, Index, Indices, Listener, Threads
from explainer.simulator.frontend.ir import Site, Where

KINDS = (
    "out-of-bounds",
    "negative-index",
    "uninitialized-read",
    "race",
    "same-value-race",
    "divergent-barrier",
    "misaligned",
    "invalid-launch",
    "step-limit",
)
# After one of these the launch's output means nothing.
NEVER_WAIVED = ("step-limit", "kernel-error")
WAIVER = re.compile(r"#\s*explainer:\s*ignore\[([^]]*)]")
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
    is_waived: bool
    count: int = 0


class Findings(Listener):
    """Collects hazards: one for each kind, array and line with its callers, or pair of such lines."""

    def __init__(self, grid: Grid, ignore: Collection[str]) -> None:
        self.grid, self._ignore = grid, ignore
        self.not_checked: dict[str, None] = {}
        self._tallies: dict[tuple[str, str | None, frozenset[Where]], _Tally] = {}

    def start(self, threads: Threads) -> None:
        self.numbers = threads.numbers

    def at(self, site: Site, thread: int) -> Event:
        """Return the event of a thread that is at a site, for a finding that is about no array."""
        return Event.at(self.grid, site, self.numbers[thread])

    def of(self, access: Access, position: int) -> Event:
        """Return the event of one of an access's threads."""
        value, thread = np.broadcast_to(access.values, len(access.active))[position], access.active[position]
        return Event.of(self.grid, access.place, self.numbers[thread], access.addresses[position], value)

    def add(
        self, kind: str, array: str | None, sites: list[Site], count: int,
        first: Callable[[], tuple[Event, str, Event | None]],
    ) -> None:  # fmt: skip
        """Count occurrences. `first` gives the first one's event, the end of its sentence, and any other event."""
        key = kind, array, frozenset(site.where for site in sites)
        if key not in self._tallies:
            self._tallies[key] = _Tally(*first(), self._is_waived(kind, sites))
        self._tallies[key].count += count

    def add_at(self, kind: str, site: Site, active: Indices, detail: str) -> None:
        """Count a finding that is about no array."""
        self.add(kind, None, [site], len(active), lambda: (self.at(site, active[0]), detail, None))

    def has(self, kind: str) -> bool:
        """Return whether anything of a kind was found, and not waived."""
        return any(key[0] == kind and not tally.is_waived for key, tally in self._tallies.items())

    def keep_also(self, other: "Findings") -> None:
        """Add the races that only another order showed, and why it ended early. The rest is those races' damage."""
        for key, tally in other._tallies.items():
            if key[0] in ("race", *NEVER_WAIVED):
                self._tallies.setdefault(key, tally)

    def hazards(self) -> tuple[Hazard, ...]:
        """Return the findings in the order in which they first occurred."""
        return tuple(
            _hazard(kind, tally)
            for (kind, *place), tally in self._tallies.items()
            if not tally.is_waived
            # Where some writers disagree, it is no comfort that others happen to agree.
            and not (kind == "same-value-race" and ("race", *place) in self._tallies)
        )

    def _is_waived(self, kind: str, sites: list[Site]) -> bool:
        """A comment on either line of a race, or on a line that called it, waives a finding, and is noted."""
        for where in (where for site in sites for where in site.where.stack() if kind not in NEVER_WAIVED):
            comment = WAIVER.search(linecache.getline(where.file, where.line))
            if comment and kind in comment[1].replace(",", " ").split():
                self.not_checked[f"{kind} on line {where.line} of {where.function} (waived there)"] = None
                return True
        return kind in self._ignore


def _hazard(kind: str, tally: _Tally) -> Hazard:
    event, other = tally.event, tally.other
    message = _sentence(event) + (f", and {_sentence(other)}" if other else "")
    message += f": {tally.detail}" + (f" ({tally.count:,} times)" if tally.count > 1 else "")
    place = event.line, event.block, event.thread, event.array, event.index
    return Hazard(kind, message, *place, other, tally.count, event.file)


def _sentence(event: Event) -> str:
    action = f"{VERBS[event.kind]} {event.element}" if event.kind in VERBS else "is"
    return f"{event.who} {action} at {event.where}"
