"""Reads of memory that nothing has written, and uses of values that are undefined."""

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled
from explainer.simulator.checks.findings import Findings
from explainer.simulator.engine.events import Access, Indices, Listener, Place
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import Program, Site

UNWRITTEN = "nothing has written it, and on a GPU it holds whatever was there before"


class Initialisation(Listener):
    """Keeps an allocation's `written` bytes up to date, and looks at them on each read."""

    def __init__(self, findings: Findings, program: Program) -> None:
        self._findings, self._origins = findings, program.origins

    def undefined(self, site: Site, active: Indices, origin: int) -> None:
        detail = f"it depends on a value that is undefined, since {self._origins[origin]}"
        self._findings.add_at("uninitialized-read", site, active, detail)

    def hears(self, place: Place) -> bool:
        return place.memory.allocation.written is not None

    def declare(self, memory: Memory, active: Indices) -> None:
        if memory.allocation.written is not None:
            memory.allocation.written.reshape(-1, memory.pitch)[active] = 0

    def access(self, access: Access) -> None:
        place = access.place
        site, written = place.site, place.memory.allocation.written
        count, first = _visit(written, access.addresses, site.dtype.itemsize, site.kind != "read")
        if count and site.reads:
            event = self._findings.of(access, first)
            self._findings.add(
                "uninitialized-read", place.name, [site], count, lambda: (event, UNWRITTEN, None)
            )


@compiled
def _visit(written: NDArray[np.uint8], addresses: Indices, size: int, writes: bool) -> tuple[int, int]:
    """Return how many accesses found a byte unwritten, and the first that did."""
    count, first = 0, 0
    for position in range(len(addresses)):
        start = np.uint64(addresses[position])
        is_whole = np.uint8(1)
        for byte in range(start, start + np.uint64(size)):
            is_whole &= written[byte]
        if not is_whole:
            first = first if count else position
            count += 1
            if writes:
                for byte in range(start, start + np.uint64(size)):
                    written[byte] = 1
    return count, first
