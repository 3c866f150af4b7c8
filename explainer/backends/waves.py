"""Split a join's blocks into waves, each of which fits in device memory, and put the waves' outputs together."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.backends.choice import Choice
from explainer.backends.device import Machine
from explainer.backends.run import PlanRun
from explainer.base.memory import allocate_triangles
from explainer.data.columns import Column, Keys
from explainer.data.plan_struct import PLAN_ARRAYS
from explainer.kernels import Array
from explainer.kernels.plain import Items, Plan, Scratch
from explainer.plan import Numbers, WorkPlan

MAX_BLOCKS = 2**31 - 1
# An item takes three u32 of scratch, and three more of output if it is a hit.
BYTES_PER_ITEM = 24
# A block has a count, an offset, and the numbers of its first and last rows.
BYTES_PER_BLOCK = 32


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
        self._available_bytes = machine.available_bytes()

    def count(self) -> int:
        """Return the number of triangles. Only each wave's total is copied to the host."""
        if self._machine.options.kernels == "tuned":  # Given empty scratch, the tuned count_hits only counts.
            waves, scratch = self._split(bytes_per_item=0), self._scratch([])
        else:
            waves = self._split()
            scratch = self._scratch(waves)
        return sum(self._machine.last(self._count(items, scratch)) for items in waves)

    def pieces(self) -> Iterator[Keys]:
        """Yield the sorted triangles one wave at a time."""
        return (triangles for _, triangles in self._waves())

    def rows(self, labels: Column | None = None) -> NDArray[Any]:
        """Return the sorted triangles, as keys or as their labels."""
        _, triangles = self._all_waves(labels)
        return triangles

    def record(self, given: WorkPlan, choice: Choice) -> PlanRun:
        """Return the whole run, with the plan that the kernels built from the relations of `given`."""
        machine, plan = self._machine, self._plan
        offsets, triangles = self._all_waves()
        on_device = plan.prefix, plan.yz_start, plan.yz_end, plan.xz_start, plan.xz_end
        arrays = dict(zip(PLAN_ARRAYS, map(machine.download, on_device), strict=True))
        built = WorkPlan(given.xy, given.yz, given.xz, block_work_unit=given.block_work_unit, **arrays)
        reason = choice.reason
        if machine.unused_stages:
            reason += f"; this plan did not need your {' or '.join(machine.unused_stages)}"
        counts, starts, launches = np.diff(offsets), offsets[:-1], tuple(machine.launches)
        return PlanRun(built, triangles, counts, starts, choice.backend, reason, machine.threads, launches)

    def _split(self, bytes_per_item: int = BYTES_PER_ITEM) -> list[Items]:
        """Return the items of each wave. With no work there is no wave, and so no launch."""
        blocks = self._available_bytes // (bytes_per_item * self._unit + BYTES_PER_BLOCK)
        length, total = min(max(1, blocks), MAX_BLOCKS) * self._unit, self._total_work
        return [Items(first, min(first + length, total), self._unit) for first in range(0, total, length)]

    def _scratch(self, waves: list[Items]) -> Scratch:
        """Return scratch that every one of these waves can reuse. The first wave is the largest."""
        return Scratch._make(self._machine.empty(waves[0].end if waves else 0, np.uint32) for _ in "xyz")

    def _waves(self) -> Iterator[tuple[Numbers, Keys]]:
        """Yield each wave's block offsets, which start at 0 and end with its total, and its triangles."""
        waves = self._split()
        scratch, download = self._scratch(waves), self._machine.download
        for items in waves:
            offsets = self._count(items, scratch)
            yield download(offsets), download(self._write(items, scratch, offsets))

    def _all_waves(self, labels: Column | None = None) -> tuple[Numbers, NDArray[Any]]:
        if labels is None and len(self._split()) == 1:
            return next(self._waves())
        # Count first, so that a result too large for memory is refused, and the rows are never held twice.
        triangles = allocate_triangles(self.count(), np.uint32 if labels is None else labels.dtype)
        offsets, written = [np.zeros(1, np.int64)], 0
        for wave_offsets, keys in self._waves():
            offsets.append(wave_offsets[1:] + written)
            rows = keys if labels is None else labels[keys]
            triangles[written : written + len(rows)] = rows
            written += len(rows)
        return np.concatenate(offsets), triangles
