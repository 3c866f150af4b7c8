"""Collect what the checks find during one launch.

Thousands of threads may make one mistake. The collector keeps the first occurrence and counts the rest, so that one
mistake gives one finding.
"""

import itertools
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Access, Grid, Index, Indices, Plugin, Threads
from explainer.simulator.findings import ALWAYS_REPORTED, SCOPES, NotChecked, SourceFinding, suppression
from explainer.simulator.frontend.ir import Site
from explainer.simulator.labels import PAST_VERBS, VERBS, Frame, Label, format_element, frames_at

COLLISION = "Several threads store to one element on the same line, so no barrier can separate them."


class Description(NamedTuple):
    """A check's words for a mistake, and an event for each thread that took part in it."""

    summary: str
    events: Sequence[Event]
    notes: Sequence[str] = ()
    raised: str = ""


@dataclass(eq=False)
class Participant:
    """One thread's part in a finding. `stacks.py` fills in everything after `stack`, from a second run."""

    event: Event
    site: Site
    stack: tuple[Frame, ...]
    lines_run: int = 0
    alias: tuple[str, Index] | None = None
    detail: str = ""

    def label(self, grid: Grid, is_earlier: bool) -> Label:
        """Return it as a finding shows it."""
        event, target = self.event, ""
        if event.kind in VERBS:
            verb = (PAST_VERBS if is_earlier else VERBS)[event.kind]
            if self.alias and not event.location.is_internal:
                target = f"{format_element(*self.alias)}, which is in {event.array}{self.detail}"
            else:
                target = f"{event.element}{self.detail}"
            action = f"{verb} {target}"
        else:
            action = ("waits here" if event.kind in ("barrier", "warp") else "is here") + self.detail
        return Label(
            self.stack,
            who=event.who if prod(grid.blocks) > 1 else f"thread {event.thread}",
            action=action,
            kind=event.kind,
            array=event.array,
            index=event.index,
            block=event.block,
            thread=event.thread,
            value=event.value,
            alias=self.alias,
            lines_run=self.lines_run,
            target=target,
        )


@dataclass(eq=False)
class Entry:
    """A finding while the launch is still running."""

    kind: str
    description: Description
    participants: list[Participant]
    serial: int
    """How many entries were made before it. A second run of the launch makes them in the same order."""
    is_suppressed: bool
    scope: str | None
    is_collision: bool = False
    count: int = 0


class Collector(Plugin):
    """Keeps one entry for each kind, array and line, or pair of lines. `on_new_entry` is given each one's serial."""

    def __init__(
        self, grid: Grid, ignore: Collection[str], on_new_entry: Callable[[int], None] | None = None
    ) -> None:
        self.grid, self.ignore = grid, ignore
        self.not_checked: dict[NotChecked, None] = {}
        self._on_new_entry = on_new_entry
        self._serials = itertools.count()
        self._entries: dict[tuple[str, Hashable], Entry] = {}
        self._places: dict[tuple[object, ...], Hashable] = {}

    def start(self, threads: Threads) -> None:
        self.numbers = threads.numbers

    # What a check calls.

    def add_at_line(self, kind: str, site: Site, active: Indices, summary: str, *notes: str) -> None:
        """Report that some threads made a mistake that is not about an array."""
        description = Description(summary, [self.event_at(site, active[0])], notes)
        self.add(kind, None, [site], len(active), lambda: description)

    def add_at_access(
        self, kind: str, access: Access, first: int, count: int, problem: str, *notes: str
    ) -> None:
        """Report that `count` threads of an access made a mistake. `first` is the position of one in `access.active`.

        The summary is the name of that thread's element followed by `problem`, such as "is read before it is written".
        """

        def describe() -> Description:
            event = self.event_of(access, first)
            return Description(f"{event.element} {problem}", [event], notes)

        self.add(kind, access.point.name, [access.point.site], count, describe)

    def add(
        self,
        kind: str,
        array: str | None,
        sites: list[Site],
        count: int,
        describe: Callable[[], Description],
        scope: str | None = None,
    ) -> Entry:
        """Report a mistake at one site or between two. `describe` is called only if it is new, or has a wider scope."""
        if (array, *sites) not in self._places:
            self._places[array, *sites] = _place(array, sites)
        key = kind, self._places[array, *sites]
        entry = old = self._entries.get(key)
        if entry is None or _width(scope) > _width(entry.scope):
            description = describe()
            participants = [
                Participant(event, site, frames_at(site.location))
                for event, site in zip(description.events, sites, strict=True)
            ]
            is_suppressed = self._suppresses(kind, sites)
            entry = Entry(kind, description, participants, next(self._serials), is_suppressed, scope)
            if old:
                entry.count, entry.is_collision = old.count, old.is_collision
            self._entries[key] = entry
            if self._on_new_entry:
                self._on_new_entry(entry.serial)
        entry.count += int(count)
        return entry

    def event_at(self, site: Site, thread: int) -> Event:
        """Return the event of a thread, given by its position in the batch, that is at a site."""
        return Event.at(self.grid, site, self.numbers[thread])

    def event_of(self, access: Access, position: int) -> Event:
        """Return the event of one thread of an access."""
        value = np.broadcast_to(access.values, len(access.active))[position]
        number = self.numbers[access.active[position]]
        return Event.of(self.grid, access.point, number, access.addresses[position], value)

    # What is read after the launch.

    def has(self, kind: str) -> bool:
        """Return whether a finding of some kind will be reported."""
        return any(entry.kind == kind and not entry.is_suppressed for entry in self._entries.values())

    def add_races_of(self, other: "Collector") -> list[Entry]:
        """Add and return the races that only another order of the threads showed, and why that run ended early.

        Its other findings are left out, because they are only consequences of the races.
        """
        new = {
            key: entry
            for key, entry in other._entries.items()
            if entry.kind in ("race", *ALWAYS_REPORTED) and key not in self._entries
        }
        self._entries |= new
        return [entry for entry in new.values() if not entry.is_suppressed]

    def entries(self) -> list[Entry]:
        """Return the entries in the order of occurrence, but with narrower races later and same-value races last."""
        kept = []
        for (kind, place), entry in self._entries.items():
            # If some threads store different values, it does not help that other threads store the same one.
            if kind == "same-value-race" and (race := self._entries.get(("race", place))):
                race.is_collision |= entry.is_collision
            elif not entry.is_suppressed:
                kept.append(entry)
        kept.sort(key=lambda entry: (entry.kind == "same-value-race", -_width(entry.scope or "grid")))
        return kept

    def findings(self) -> tuple[SourceFinding, ...]:
        """Return the finished findings."""
        return tuple(self._finding(entry) for entry in self.entries())

    def _finding(self, entry: Entry) -> SourceFinding:
        summary, _, notes, raised = entry.description
        notes = (*notes, COLLISION) if entry.is_collision else tuple(notes)
        labels = tuple(
            participant.label(self.grid, is_earlier=number > 0)
            for number, participant in enumerate(entry.participants)
        )
        return SourceFinding(
            entry.kind, summary, labels, notes, entry.count, entry.scope, entry.is_collision, raised
        )

    def _suppresses(self, kind: str, sites: list[Site]) -> bool:
        """A comment counts on either line of a race, and on any line that called one."""
        note = suppression(kind, [location for site in sites for location in site.location.stack()])
        if note:
            self.not_checked[note] = None
        return note is not None or kind in self.ignore


def _place(array: str | None, sites: list[Site]) -> Hashable:
    """Return what two occurrences of one mistake have in common: their array, and their lines with the callers.

    A call into numba or explainer counts as one line, however many lines and struct members it touches.
    """
    locations = set()
    for site in sites:
        own = [location for location in site.location.stack() if not location.is_internal]
        if own and site.location.is_internal and array:
            array = array.partition(".")[0]
        locations.add(own[-1] if own else site.location)
    return array, frozenset(locations)


def _width(scope: str | None) -> int:
    return SCOPES.index(scope) if scope else -1
