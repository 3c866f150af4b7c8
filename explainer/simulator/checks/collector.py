"""What the simulator finds wrong, with repeats folded into one."""

import itertools
import linecache
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.checks.trace import Event
from explainer.simulator.checks.variables import Frame
from explainer.simulator.engine.events import Access, Grid, Indices, Plugin, Threads
from explainer.simulator.findings import SCOPES, Hazard, Side, sentences_of
from explainer.simulator.frontend.ir import Site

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
HOST_KINDS = ("stream-race", "use-after-free")
"""Only the stand-in looks for these."""
# After one of these the launch's output means nothing.
NEVER_WAIVED = ("step-limit", "kernel-error")
COLLISION = ". Several threads store to one element on one line, so no barrier can part them"
WAIVER = re.compile(r"#\s*explainer:\s*ignore\[([^]]*)]")


@dataclass
class Tally:
    """A finding so far, with the one or two threads of its first occurrence, or for a race its first widest."""

    kind: str
    sides: list[Side]
    sites: list[Site]
    detail: str
    serial: int
    """How many were described before it, which is the same in a replay."""
    is_waived: bool
    scope: str | None
    is_collision: bool = False
    count: int = 0

    def hazard(self) -> Hazard:
        """Return it in words."""
        own, other = [*self.sides, None][:2]
        assert own is not None
        detail = own.remark or self.detail
        if self.scope:
            detail = f"the race is {SCOPES[self.scope]}; {detail}{COLLISION if self.is_collision else ''}"
        sentences = [*sentences_of(own)]
        if other:
            sentences[-1] += "; and"
            sentences += sentences_of(other)
        sentences[-1] += ":"
        sentences.append(detail + (f" ({self.count:,} times)" if self.count > 1 else ""))
        return Hazard(
            self.kind, " ".join(sentences), own.line, own.block, own.thread, own.array, own.index, other, self.count,
            own.file, own.stack, self.scope, own, self.is_collision, tuple(sentences),
        )  # fmt: skip


class Findings(Plugin):
    """Collects hazards: one for each kind, array and line with its callers, or pair of such lines."""

    def __init__(
        self, grid: Grid, ignore: Collection[str], noticed: Callable[[int], None] | None = None
    ) -> None:
        self.grid, self.ignore, self._noticed, self._serials = grid, ignore, noticed, itertools.count()
        self.not_checked: dict[str, None] = {}
        self._tallies: dict[tuple[str, str | None, frozenset[Location]], Tally] = {}

    def start(self, threads: Threads) -> None:
        self.numbers = threads.numbers

    def at(self, site: Site, thread: int) -> Event:
        """Return the event of a thread that is at a site, for a finding that is about no array."""
        return Event.at(self.grid, site, self.numbers[thread])

    def of(self, access: Access, position: int) -> Event:
        """Return the event of one of an access's threads."""
        value, thread = np.broadcast_to(access.values, len(access.active))[position], access.active[position]
        return Event.of(self.grid, access.point, self.numbers[thread], access.addresses[position], value)

    def add(
        self, kind: str, array: str | None, sites: list[Site], count: int,
        first: Callable[[], tuple[Event, str, Event | None]], scope: str | None = None,
    ) -> Tally:  # fmt: skip
        """Count occurrences. `first` gives the first one's event, the end of its sentence, and any other event."""
        key = kind, array, frozenset(site.location for site in sites)
        old = tally = self._tallies.get(key)
        if tally is None or _width(scope) > _width(tally.scope):
            event, detail, other = first()
            sides = [Side(*each) for each in (event, other) if each]
            for side, site in zip(sides, sites, strict=True):
                side.stack = tuple(Frame(*location[:3]) for location in site.location.stack())
            tally = Tally(
                kind, sides, sites, detail, next(self._serials), self._is_waived(kind, sites), scope
            )
            tally.count, tally.is_collision = (old.count, old.is_collision) if old else (0, False)
            self._tallies[key] = tally
            if self._noticed:
                self._noticed(tally.serial)
        tally.count += count
        return tally

    def add_at(self, kind: str, site: Site, active: Indices, detail: str) -> None:
        """Count a finding that is about no array."""
        self.add(kind, None, [site], len(active), lambda: (self.at(site, active[0]), detail, None))

    def has(self, kind: str) -> bool:
        """Return whether anything of a kind was found, and not waived."""
        return any(key[0] == kind and not tally.is_waived for key, tally in self._tallies.items())

    def keep_also(self, other: "Findings") -> list[Tally]:
        """Add and return the races that only another order showed, and why it ended early. The rest is damage."""
        new = {
            key: tally
            for key, tally in other._tallies.items()
            if key[0] in ("race", *NEVER_WAIVED) and key not in self._tallies
        }
        self._tallies |= new
        return list(new.values())

    def tallies(self) -> list[Tally]:
        """Return the findings as they first occurred, but with narrower races later, and harmless ones last."""
        for (kind, *place), tally in self._tallies.items():
            if kind == "same-value-race" and (race := self._tallies.get(("race", *place))):  # type: ignore[arg-type]
                race.is_collision |= tally.is_collision
        kept = [
            tally
            for (kind, *place), tally in self._tallies.items()
            if not tally.is_waived
            # Where some writers disagree, it is no comfort that others happen to agree.
            and not (kind == "same-value-race" and ("race", *place) in self._tallies)
        ]
        return sorted(
            kept, key=lambda tally: (tally.kind == "same-value-race", -_width(tally.scope or "grid"))
        )

    def _is_waived(self, kind: str, sites: list[Site]) -> bool:
        """A comment on either line of a race, or on a line that called it, waives a finding, and is noted."""
        if note := waiver(kind, [location for site in sites for location in site.location.stack()]):
            self.not_checked[note] = None
        return bool(note) or kind in self.ignore


def waiver(kind: str, places: Iterable[tuple[Any, ...]]) -> str:
    """Return the note on a comment that waives a kind at any of some files, functions and lines, if there is one."""
    for file, function, line, *_ in places if kind not in NEVER_WAIVED else ():
        comment = WAIVER.search(linecache.getline(file, line))
        if comment and kind in comment[1].replace(",", " ").split():
            return f"{kind} on line {line} of {function} (waived there)"
    return ""


def _width(scope: str | None) -> int:
    return [None, *SCOPES].index(scope)
