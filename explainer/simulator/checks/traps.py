"""What ends a kernel on a card, or never lets it end."""

from math import gcd

import numpy as np

from explainer.simulator.checks.collector import Findings
from explainer.simulator.engine.events import Access, AccessPoint, Indices, Plugin
from explainer.simulator.frontend.ir import Site

STOPPED = {
    "repeats": "after {turns:,} turns this loop has come round to where it was, so it never ends.",
    "waits": "this loop waits on an atomic, and no thread is left that changes anything.",
    "limit": "this loop was stopped after {turns:,} turns, with no end in sight. "
    "If this loop does end, raise {option}",
}


class Traps(Plugin):
    """Finds exceptions, endless loops, atomics on local memory, and addresses that do not suit their type."""

    def __init__(self, findings: Findings, limit_option: str) -> None:
        self._findings, self._option = findings, limit_option

    def raised(self, site: Site, active: Indices, error: BaseException) -> None:
        self._findings.add_at("kernel-error", site, active, f"{type(error).__name__}: {error}")

    def stopped(self, site: Site, active: Indices, turns: int, reason: str) -> None:
        self._findings.add_at(
            "step-limit", site, active[:1], STOPPED[reason].format(turns=turns, option=self._option)
        )

    def wants_accesses(self, place: AccessPoint) -> bool:
        memory = place.memory
        is_packed = (
            memory.dtype.fields and not memory.dtype.isalignedstruct
        )  # numba reads those byte by byte.
        may_be_misaligned = gcd(memory.allocation.cell, memory.base) % _alignment(place) and not is_packed
        return bool(may_be_misaligned and "misaligned" not in self._findings.ignore) or _is_local_atomic(
            place
        )

    def access(self, access: Access) -> None:
        place, size = access.point, _alignment(access.point)
        if _is_local_atomic(place):
            detail = "atomics do not work on local memory, and the compiler turns the kernel into a trap"
            self._add("kernel-error", access, np.arange(len(access.active)), detail)
        elif len(wrong := np.flatnonzero((access.addresses - place.memory.base) % size)):
            byte = (access.addresses[wrong[0]] - place.memory.base) % (place.memory.pitch or 2**62)
            detail = f"a {place.site.dtype} must start at a multiple of {size} bytes, and this one is at byte {byte:,}"
            self._add("misaligned", access, wrong, detail)

    def _add(self, kind: str, access: Access, chosen: Indices, detail: str) -> None:
        event = self._findings.of(access, chosen[0])
        self._findings.add(
            kind, access.point.name, [access.point.site], len(chosen), lambda: (event, detail, None)
        )


def _is_local_atomic(place: AccessPoint) -> bool:
    return place.site.kind == "atomic" and place.memory.space == "local"


def _alignment(place: AccessPoint) -> int:
    dtype = place.site.dtype
    return int(dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize)
