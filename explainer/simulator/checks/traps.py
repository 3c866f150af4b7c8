"""Find what aborts a kernel on a GPU, or keeps it from ending."""

from math import gcd

import numpy as np

from explainer.simulator.checks.collector import Collector, Description
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin
from explainer.simulator.frontend.ir import Site
from explainer.simulator.settings import Settings

WHY_STOPPED = {
    "repeats": "infinite loop: the thread's state repeated after {iterations:,} iterations",
    "waits": "infinite loop: it waits for an atomic, and no thread that could change its value is left",
    "limit": "this loop was stopped after {iterations:,} iterations, and showed no sign of ending",
}
LOCAL_ATOMIC = "Atomics work only on global and shared memory. On a GPU, this kernel aborts."


class Traps(Plugin):
    """Finds exceptions, infinite loops, atomics on local memory, and misaligned addresses."""

    def __init__(self, collector: Collector, settings: Settings) -> None:
        self._collector, self._settings = collector, settings

    def raised(self, site: Site, active: Indices, error: BaseException) -> None:
        name = type(error).__name__
        summary = f"the kernel raises {name}: {error}" if str(error) else f"the kernel raises {name}"
        description = Description(summary, [self._collector.event_at(site, active[0])], raised=name)
        self._collector.add("kernel-error", None, [site], len(active), lambda: description)

    def stopped(self, site: Site, active: Indices, iterations: int, reason: str) -> None:
        notes = []
        if reason == "limit":
            option = self._settings.step_limit_option.format(10 * max(1, self._settings.step_limit))
            notes.append(f"If the loop does end, allow more iterations, for example with {option}")
        summary = WHY_STOPPED[reason].format(iterations=iterations)
        self._collector.add_at_line("step-limit", site, active[:1], summary, *notes)

    def wants_accesses(self, point: AccessPoint) -> bool:
        if _is_local_atomic(point):
            return True
        memory = point.memory
        # numba reads the members of a packed struct byte by byte, so any address will do.
        is_packed = memory.dtype.fields and not memory.dtype.isalignedstruct
        if is_packed or "misaligned" in self._settings.ignore:
            return False
        return gcd(memory.allocation.cell, memory.base) % _alignment(point) != 0

    def access(self, access: Access) -> None:
        point = access.point
        if _is_local_atomic(point):
            problem, count = "is in local memory, and is updated by an atomic", len(access.active)
            self._collector.add_at_access("kernel-error", access, 0, count, problem, LOCAL_ATOMIC)
            return
        offsets, alignment = access.addresses - point.memory.base, _alignment(point)
        misaligned = np.flatnonzero(offsets % alignment)
        if len(misaligned):
            first = misaligned[0]
            byte = offsets[first] % point.memory.pitch if point.memory.pitch else offsets[first]
            rule = f"that type must start at a multiple of {alignment} bytes"
            problem = f"is accessed as {point.site.dtype} at byte {byte:,}, but {rule}"
            self._collector.add_at_access("misaligned", access, first, len(misaligned), problem)


def _is_local_atomic(point: AccessPoint) -> bool:
    return point.site.kind == "atomic" and point.memory.space == "local"


def _alignment(point: AccessPoint) -> int:
    dtype = point.site.dtype
    return int(dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize)
