"""Run a join's blocks in waves that fit the machine's memory, and put the waves' outputs together."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explainer.backends.choice import Choice
from explainer.backends.join_launch import with_labels
from explainer.backends.machine import Machine
from explainer.backends.run import PlanRun
from explainer.base.memory import allocate_triangles
from explainer.data.columns import Column, Keys
from explainer.kernels import Array
from explainer.kernels.plain import Items, Plan, Scratch
from explainer.plan import Numbers, WorkPlan

MAX_BLOCKS = 2**31 - 1
# An item takes three u32 of scratch, and as many of output if it is a hit.
BYTES_PER_ITEM = 24
# A block has a count, an offset and two rows.
BYTES_PER_BLOCK = 32


class Wave(NamedTuple):
    """The output of some consecutive blocks. `offsets` count from the wave's start, and end with its total."""

    offsets: Numbers
    triangles: Keys


class Waves:
    """A planned join on a machine. `count` and `write` are gpu.py's steps for one wave."""

    def __init__(
        self,
        machine: Machine,
        plan: Plan,
        unit: int,
        count: Callable[[Items, Scratch], Array],
        write: Callable[[Items, Scratch, Array], Array],
    ) -> None:
        self._machine, self._plan, self._count, self._write = machine, plan, count, write
        self._total_work = machine.last(plan.prefix)
        self._unit = max(1, min(unit, self._total_work))
        self._room = machine.room()

    def count(self) -> int:
        """Return the number of triangles. Only each wave's total leaves the machine."""
        needs_scratch = not self._machine.counts_without_scratch
        waves = self._cut(BYTES_PER_ITEM * needs_scratch)
        scratch = self._scratch(waves if needs_scratch else [])
        return sum(self._machine.last(self._count(items, scratch)) for items in waves)

    def pieces(self) -> Iterator[Keys]:
        """Yield the sorted triangles a wave at a time."""
        return (wave.triangles for wave in self._waves())

    def rows(self, labels: Column | None = None) -> NDArray[Any]:
        """Return the sorted triangles, as keys or as their labels."""
        return self._whole(labels).triangles

    def record(self, given: WorkPlan, choice: Choice) -> PlanRun:
        """Return the whole run, with the plan that the kernels made of the given one's relations."""
        machine, plan = self._machine, self._plan
        offsets, triangles = self._whole()
        arrays = plan.prefix, plan.yz_start, plan.yz_end, plan.xz_start, plan.xz_end
        prefix, yz_start, yz_end, xz_start, xz_end = map(machine.download, arrays)
        own = WorkPlan(
            given.xy, given.yz, given.xz, prefix, yz_start, yz_end, xz_start, xz_end, given.block_work_unit
        )
        idle = [each.__name__ for each in machine.stages if each.__name__ not in machine.stages_run]
        unused = (
            f"; this plan did not need your {' or '.join(idle)}" if machine.checks_stages and idle else ""
        )
        launches = tuple(with_labels(launch, given.labels) for launch in machine.launches)
        where = choice.backend, choice.reason + unused, machine.threads, launches
        return PlanRun(own, triangles, np.diff(offsets), offsets[:-1], *where)

    def _cut(self, bytes_per_item: int) -> list[Items]:
        """Return the items of each wave. With no work there is no wave, and so no launch."""
        blocks = self._room // (bytes_per_item * self._unit + BYTES_PER_BLOCK)
        length, total = min(max(1, blocks), MAX_BLOCKS) * self._unit, self._total_work
        return [Items(first, min(first + length, total), self._unit) for first in range(0, total, length)]

    def _scratch(self, waves: list[Items]) -> Scratch:
        """Return scratch for these waves to take turns with. The first is the largest."""
        return Scratch._make(self._machine.empty(waves[0].end if waves else 0, np.uint32) for _ in "xyz")

    def _waves(self) -> Iterator[Wave]:
        waves = self._cut(BYTES_PER_ITEM)
        scratch, download = self._scratch(waves), self._machine.download
        for items in waves:
            offsets = self._count(items, scratch)
            yield Wave(download(offsets), download(self._write(items, scratch, offsets)))

    def _whole(self, labels: Column | None = None) -> Wave:
        if labels is None and len(self._cut(BYTES_PER_ITEM)) == 1:
            return next(self._waves())
        # Counting first refuses a result that cannot fit, and saves holding it twice.
        triangles = allocate_triangles(self.count(), np.uint32 if labels is None else labels.dtype)
        offsets, written = [np.zeros(1, np.int64)], 0
        for wave in self._waves():
            offsets.append(wave.offsets[1:] + written)
            rows = wave.triangles if labels is None else labels[wave.triangles]
            triangles[written : written + len(rows)] = rows
            written += len(rows)
        return Wave(np.concatenate(offsets), triangles)
