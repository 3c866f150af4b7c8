"""Give findings their stacks, by following their threads through a replay under the same checks."""

import numpy as np

from explainer.base.locations import Location
from explainer.simulator.checks.collector import Tally
from explainer.simulator.checks.variables import ArrayValue, Follower, Moment
from explainer.simulator.engine.events import Access, AccessPoint, BadIndex, Grid, Indices, StopLaunch
from explainer.simulator.engine.memory import index_at
from explainer.simulator.findings import Side
from explainer.simulator.frontend.ir import Site

# A loop that was stopped is shown at this visit to its line, so that it need not run to the limit again.
ENOUGH_VISITS = 100


class Stacks(Follower):
    """It must hear each access before the checks do. They tell it what they have `noticed`, in the same order."""

    def __init__(self, grid: Grid, tallies: list[Tally]) -> None:
        numbers = {id(side): grid.number(side.block, side.thread) for each in tallies for side in each.sides}
        super().__init__(np.unique(list(numbers.values())))
        self._slot = {key: int(self.numbers.searchsorted(number)) for key, number in numbers.items()}
        self._wanted, self._visits = {tally.serial: tally for tally in tallies}, 0
        self._endless = next((tally for tally in tallies if tally.kind == "step-limit"), None)
        self._wheres: dict[int, Location] = {}
        self._touch: Access | BadIndex | None = None
        self._earlier: dict[int, tuple[Moment, int, int]] = {}

    def wants_accesses(self, place: AccessPoint) -> bool:
        return True

    def line(self, location: Location, active: Indices) -> None:
        super().line(location, active)
        slots = self.among(active)[1].tolist()
        self._wheres.update(dict.fromkeys(slots, location))
        if (
            (loop := self._endless)
            and location == loop.sites[0].location
            and self._slot[id(loop.sides[0])] in slots
        ):
            self._visits += 1
            if self._visits == ENOUGH_VISITS:
                loop.sides[0].when = f" for the {ENOUGH_VISITS}th time"
                self.noticed(loop.serial)

    def bad_index(self, bad_index: BadIndex) -> None:
        self._touch = bad_index

    def access(self, access: Access) -> None:
        self._touch = access
        for tally in self._wanted.values():  # The other side of a race is its latest access to that element.
            if tally.scope and tally.sites[1] is access.point.site:
                side, memory = tally.sides[1], access.point.memory
                address = self._address(access, slot := self._slot[id(side)])
                if address is not None and side.is_at(memory, address):
                    self._earlier[id(side)] = self._now(slot, tally.sites[1]), self.lines_run[slot], address

    def noticed(self, serial: int) -> None:
        """Fill in the sides of a finding that has just occurred, and end the replay after the last."""
        if not (tally := self._wanted.pop(serial, None)):
            return
        for side, site in zip(tally.sides, tally.sites, strict=True):
            slot = self._slot[id(side)]
            now = self._now(slot, site), self.lines_run[slot], self._address(self._touch, slot)
            moment, lines_run, address = self._earlier.get(id(side), now)
            side.stack, side.lines_run = moment.stack(), int(lines_run)
            if side.array and (address is not None or isinstance(self._touch, BadIndex)):
                self._name(side, address)
        if not self._wanted:
            raise StopLaunch

    def _now(self, slot: int, site: Site) -> Moment:
        """In a function that calls itself, only the thread's latest line knows all its callers."""
        location = self._wheres.get(slot, site.location)
        return Moment(slot, location if location[:3] == site.location[:3] else site.location, self.scopes)

    def _address(self, touch: Access | BadIndex | None, slot: int) -> int | None:
        if not isinstance(touch, Access):
            return None
        positions, slots = self.among(touch.active)
        return next(iter(touch.addresses[positions[slots == slot]].tolist()), None)

    def _name(self, side: Side, address: int | None) -> None:
        """Call the array what the line calls it."""
        memory, bad_index = (
            next((each for each in self.memories if each.name == side.array), None),
            self._touch,
        )
        views = {
            name: value
            for name, value in side.stack[-1].named(side.source)
            if isinstance(value, ArrayValue) and value.name == side.array and value.shape
        }
        for name, view in views.items() if memory else ():
            assert memory is not None
            if address is not None:
                offset = (address % memory.pitch if memory.pitch else address) - memory.start - view.start
                index, rest = index_at(offset, view.shape, view.strides)
                is_its = rest < memory.dtype.itemsize and all(
                    map(range.__contains__, map(range, view.shape), index)
                )
            else:
                assert isinstance(bad_index, BadIndex)
                index = bad_index.index
                is_its = (view.start + memory.start, view.shape[: len(index)]) == (
                    bad_index.address,
                    bad_index.shape,
                )
            if is_its:
                element = side._replace(array=name, index=index).element
                if element != side.element:
                    side.written_as = element
                    if address is None and isinstance(bad_index, BadIndex) and bad_index.is_outside:
                        side.remark = f"its shape is {view.shape}"
                return
