"""Threads that wait for others that never come."""

import linecache

from explainer.simulator.checks.collector import Findings
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Indices, Plugin, Wait
from explainer.simulator.frontend.ir import WARP_SIZE, Site

KIND = "divergent-barrier"
RETURNED = "Cards release a barrier from threads that have returned, but CUDA does not promise that they will"
TWICE = (
    "This Python compiles a while condition twice, and `continue` goes to the other copy, so this is two barriers. "
    "Write `while True:` with the test, and a `break`, inside it"
)


class Barriers(Plugin):
    """Finds barriers and warp operations that some of their threads miss."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def outside_mask(self, site: Site, active: Indices, mask: int) -> None:
        lane = self._findings.numbers[active[0]] % WARP_SIZE
        self._findings.add_at(KIND, site, active, f"its own lane, {lane}, is not in the mask {mask:#010x}")

    def stuck(self, waiting: Wait, absent: int, elsewhere: Wait | None, count: int) -> None:
        findings = self._findings

        def describe() -> tuple[Event, str, Event | None]:
            event, missing = findings.at(waiting.site, waiting.thread), findings.at(waiting.site, absent)
            whom = "its whole block" if missing.block == event.block else "the whole grid"
            if waiting.mask is not None:
                whom = f"the lanes in mask {waiting.mask:#010x}"
            if elsewhere:
                cause = f". {TWICE}" if _is_one_while_condition(waiting.site, elsewhere.site) else ""
                detail = f"the first waits for {whom}, and the second is waiting elsewhere{cause}"
                return event, detail, findings.at(elsewhere.site, absent)
            who = f"thread {missing.thread}" if missing.block == event.block else missing.who
            cause = f". {RETURNED}" if whom == "its whole block" else ""
            return (
                event,
                f"it waits for {whom}, but {who} has left the kernel without coming here{cause}",
                None,
            )

        findings.add(KIND, None, [each.site for each in (waiting, elsewhere) if each], count, describe)


def _is_one_while_condition(one: Site, other: Site) -> bool:
    lines = (linecache.getline(location.file, location.line).lstrip() for location in one.location.stack())
    return one.location == other.location and any(line.startswith("while") for line in lines)
