"""Find reads of memory that nothing has written, and uses of values that are undefined."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled, inlined
from explainer.simulator.checks.collector import Collector
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import Program, Site

KIND = "uninitialized-read"
UNWRITTEN = "On a GPU, new memory is not cleared: it holds whatever was there before."


class Initialisation(Plugin):
    """Keeps an allocation's `written` bytes up to date, and looks at them on each read."""

    def __init__(self, collector: Collector, program: Program) -> None:
        self._collector, self._origins = collector, program.origins

    def undefined(self, site: Site, active: Indices, origin: int) -> None:
        summary = f"this line uses a value that is undefined, because {self._origins[origin]}"
        self._collector.add_at_line(KIND, site, active, summary)

    def wants_accesses(self, point: AccessPoint) -> bool:
        # Even if the check is ignored, a later launch may ask what this one wrote.
        is_kept = point.memory.space == "global" and point.site.kind != "read"
        is_wanted = is_kept or KIND not in self._collector.ignore
        return is_wanted and point.memory.allocation.written is not None

    def declare(self, memory: Memory, active: Indices) -> None:
        if memory.allocation.written is not None:
            memory.allocation.written.reshape(-1, memory.pitch)[active] = 0

    def access(self, access: Access) -> None:
        point = access.point
        site, written = point.site, point.memory.allocation.written
        count, first = _visit(written, access.addresses, site.dtype.itemsize, site.kind != "read")
        if count and site.reads:
            problem = "is read before anything has written it"
            self._collector.add_at_access(KIND, access, first, count, problem, UNWRITTEN)


@compiled
def _visit(written: NDArray[np.uint8], addresses: Indices, size: int, writes: bool) -> Any:
    """Return how many accesses found a byte unwritten, and the first that did."""
    # With a constant size, the bytes are read as one word.
    if size == 4:
        return _visit_each(written, addresses, 4, writes)
    if size == 8:
        return _visit_each(written, addresses, 8, writes)
    return _visit_each(written, addresses, size, writes)


@inlined
def _visit_each(written: NDArray[np.uint8], addresses: Indices, size: int, writes: bool) -> tuple[int, int]:
    count, first = 0, 0
    for position in range(len(addresses)):
        start, is_whole = np.uint64(addresses[position]), np.uint8(1)
        for byte in range(size):
            is_whole &= written[start + np.uint64(byte)]
        if not is_whole:
            first = first if count else position
            count += 1
            for byte in range(size if writes else 0):
                written[start + np.uint64(byte)] = 1
    return count, first
