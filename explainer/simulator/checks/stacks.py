"""Add variables to findings, by following their threads through a second run of the launch.

Keeping every thread's variables would make every launch slow. A launch is deterministic, so the second run meets the
same mistakes in the same order, and by then it is known which threads matter.
"""

from typing import NamedTuple

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.checks.collector import Entry, Participant
from explainer.simulator.checks.variables import Follower, Scopes, values_at
from explainer.simulator.engine.events import Access, BadIndex, Grid, Indices, StopLaunch
from explainer.simulator.engine.memory import Memory, index_at
from explainer.simulator.labels import ArrayValue, Frame, as_tuple, format_element

# A loop that was stopped is shown at this visit to its line, so that it need not run to the limit again.
ENOUGH_VISITS = 100


class ThreadState(NamedTuple):
    """A followed thread at one moment, and the address that it was accessing then, if any."""

    location: Location
    scopes: Scopes
    lines_run: int
    address: int | None


class Stacks(Follower):
    """It must come before the checks in the list of plugins. Their collector calls `fill_in` for each new entry."""

    def __init__(self, grid: Grid, entries: list[Entry]) -> None:
        participants = [participant for entry in entries for participant in entry.participants]
        numbers = [grid.number(member.event.block, member.event.thread) for member in participants]
        followed, slots = np.unique(numbers, return_inverse=True)
        super().__init__(followed)
        self._slot_of = dict(zip(participants, slots.tolist(), strict=True))
        self._unfilled = {entry.serial: entry for entry in entries}
        self._stopped_loop = next((entry for entry in entries if entry.kind == "step-limit"), None)
        self._visits = 0
        self._latest_line: dict[int, Location] = {}
        self._latest_access: Access | BadIndex | None = None
        self._earlier: dict[Participant, ThreadState] = {}

    def line(self, location: Location, active: Indices) -> None:
        super().line(location, active)
        slots = self.among(active)[1].tolist()
        self._latest_line.update(dict.fromkeys(slots, location))
        if self._stopped_loop:
            looping = self._stopped_loop.participants[0]
            if location == looping.site.location and self._slot_of[looping] in slots:
                self._visits += 1
                if self._visits == ENOUGH_VISITS:
                    looping.detail = f" repeatedly, and is shown at its {ENOUGH_VISITS}th visit"
                    self.fill_in(self._stopped_loop.serial)

    def bad_index(self, bad_index: BadIndex) -> None:
        self._latest_access = bad_index

    def access(self, access: Access) -> None:
        """Remember the earlier side of each race, which is that thread's latest access to the element."""
        self._latest_access = access
        for entry in self._unfilled.values():
            earlier = entry.participants[-1]
            if entry.scope and earlier.site is access.point.site:
                state = self._state_of(earlier)
                if state.address is None:
                    continue
                if access.point.memory.element(state.address)[2] == as_tuple(earlier.event.index):
                    self._earlier[earlier] = state

    def fill_in(self, serial: int) -> None:
        """Record the variables of an entry that has just occurred again. After the last one, end the run."""
        if serial not in self._unfilled:
            return
        for participant in self._unfilled.pop(serial).participants:
            location, scopes, lines_run, address = self._earlier.get(participant) or self._state_of(
                participant
            )
            slot = self._slot_of[participant]
            participant.stack = tuple(Frame(call, values_at(call, scopes, slot)) for call in location.stack())
            participant.lines_run = lines_run
            self._find_alias(participant, address)
        if not self._unfilled:
            raise StopLaunch

    def _state_of(self, participant: Participant) -> ThreadState:
        slot, location = self._slot_of[participant], participant.site.location
        # In a recursive function, only the thread's latest line knows all of its callers.
        latest = self._latest_line.get(slot, location)
        if latest._replace(caller=None) == location._replace(caller=None):
            location = latest
        address = None
        if isinstance(access := self._latest_access, Access):
            positions, slots = self.among(access.active)
            address = next(iter(access.addresses[positions[slots == slot]].tolist()), None)
        return ThreadState(location, self.scopes, int(self.lines_run[slot]), address)

    def _find_alias(self, participant: Participant, address: int | None) -> None:
        """Find the variable through which the line reaches the array, if that has another name or is a view."""
        memory = next((memory for memory in self.memories if memory.name == participant.event.array), None)
        if memory is None or participant.event.index is None:
            return
        for name, view in participant.stack[-1].used_variables():
            if not (isinstance(view, ArrayValue) and view.name == memory.name and view.shape):
                continue
            index = self._bad_index_in(view, memory) if address is None else _index_in(view, memory, address)
            if index is not None:
                if format_element(name, index) != participant.event.element:
                    participant.alias = name, index
                return

    def _bad_index_in(self, view: ArrayValue, memory: Memory) -> tuple[int, ...] | None:
        bad = self._latest_access
        if not isinstance(bad, BadIndex):
            return None
        is_this_view = bad.address == memory.start + view.start and bad.shape == view.shape[: len(bad.index)]
        return bad.index if is_this_view else None


def _index_in(view: ArrayValue, memory: Memory, address: int) -> tuple[int, ...] | None:
    """Return the index that an address has in a view, if it lies in that view."""
    offset = (address % memory.pitch if memory.pitch else address) - memory.start - view.start
    index, remainder = index_at(offset, view.shape, view.strides)
    is_inside = all(0 <= position < length for position, length in zip(index, view.shape, strict=True))
    return index if is_inside and remainder < memory.dtype.itemsize else None
