"""Find barriers and warp operations at which some threads wait for others that never arrive."""

from explainer.simulator.checks.collector import Collector, Description
from explainer.simulator.engine.events import Indices, Plugin, Wait
from explainer.simulator.frontend.ir import WARP_SIZE, Site

KIND = "divergent-barrier"
AFTER_RETURN = "A GPU usually releases a barrier when the other threads return, but CUDA does not promise to."
IN_WHILE_CONDITION = (
    "This version of Python compiles a while condition twice, and `continue` jumps to the second copy. So this line is "
    "two different barriers. Write `while True:`, and put the test and a `break` inside the loop."
)


class Barriers(Plugin):
    """The engine notices that no thread can go on. This check explains why."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def outside_mask(self, site: Site, active: Indices, mask: int) -> None:
        lane = self._collector.numbers[active[0]] % WARP_SIZE
        summary = f"lane {lane} calls a warp operation whose mask, {mask:#010x}, does not include that lane"
        self._collector.add_at_line(KIND, site, active, summary)

    def stuck(self, waiting: Wait, absent: int, elsewhere: Wait | None, count: int) -> None:
        sites = [waiting.site, elsewhere.site] if elsewhere else [waiting.site]
        self._collector.add(KIND, None, sites, count, lambda: self._describe(waiting, absent, elsewhere))

    def _describe(self, waiting: Wait, absent: int, elsewhere: Wait | None) -> Description:
        event = self._collector.event_at(waiting.site, waiting.thread)
        missing = self._collector.event_at((elsewhere or waiting).site, absent)
        is_same_block = missing.block == event.block
        who = f"thread {missing.thread}" if is_same_block else missing.who
        if waiting.mask is not None:
            waits = f"this warp operation waits for the lanes in mask {waiting.mask:#010x}"
        else:
            waits = f"this barrier waits for the whole {'block' if is_same_block else 'grid'}"
        if elsewhere:
            notes = [IN_WHILE_CONDITION] if _is_one_while_condition(waiting.site, elsewhere.site) else []
            return Description(f"{waits}, but {who} is waiting somewhere else", [event, missing], notes)
        notes = [AFTER_RETURN] if waiting.mask is None and is_same_block else []
        return Description(f"{waits}, but {who} finishes the kernel without reaching it", [event], notes)


def _is_one_while_condition(one: Site, other: Site) -> bool:
    is_in_while = any(location.code.lstrip().startswith("while") for location in one.location.stack())
    return one.location == other.location and is_in_while
