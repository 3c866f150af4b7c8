"""Reads of memory that nothing has written, and uses of values that are undefined."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from explainer.base.compiling import compiled, inlined
from explainer.simulator.checks.collector import Findings
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin
from explainer.simulator.engine.memory import Memory
from explainer.simulator.frontend.ir import Program, Site

UNWRITTEN = "nothing has written it, and on a GPU it holds whatever was there before"


class Initialisation(Plugin):
    """Keeps an allocation's `written` bytes up to date, and looks at them on each read."""

    def __init__(self, findings: Findings, program: Program) -> None:
        self._findings, self._origins = findings, program.origins

    def undefined(self, site: Site, active: Indices, origin: int) -> None:
        detail = f"it depends on a value that is undefined, since {self._origins[origin]}"
        self._findings.add_at("uninitialized-read", site, active, detail)

    def wants_accesses(self, place: AccessPoint) -> bool:
        # Even if the check is ignored, a later launch may ask what this one wrote.
        is_kept = place.memory.space == "global" and place.site.kind != "read"
        is_wanted = is_kept or "uninitialized-read" not in self._findings.ignore
        return is_wanted and place.memory.allocation.written is not None

    def declare(self, memory: Memory, active: Indices) -> None:
        if memory.allocation.written is not None:
            memory.allocation.written.reshape(-1, memory.pitch)[active] = 0

    def access(self, access: Access) -> None:
        place = access.point
        site, written = place.site, place.memory.allocation.written
        count, first = _visit(written, access.addresses, site.dtype.itemsize, site.kind != "read")
        if count and site.reads:
            event = self._findings.of(access, first)
            self._findings.add(
                "uninitialized-read", place.name, [site], count, lambda: (event, UNWRITTEN, None)
            )


@compiled
def _visit(written: NDArray[np.uint8], addresses: Indices, size: int, writes: bool) -> Any:
    """Return how many accesses found a byte unwritten, and the first that did."""
    # With a constant size, the bytes are read as one word.
    if size == 4:
        return _visit_each(written, addresses, 4, writes)
    return (
        _visit_each(written, addresses, 8, writes)
        if size == 8
        else _visit_each(written, addresses, size, writes)
    )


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
