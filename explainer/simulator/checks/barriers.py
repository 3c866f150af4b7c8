"""Threads that wait for others that never come."""

from explainer.simulator.checks.findings import Findings
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Listener, Wait


class Barriers(Listener):
    """Words what the interpreter has caught."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def stuck(self, waiting: Wait, absent: int, elsewhere: Wait | None, count: int) -> None:
        findings = self._findings

        def describe() -> tuple[Event, str, Event | None]:
            event, missing = findings.at(waiting.site, waiting.thread), findings.at(waiting.site, absent)
            whom = "its whole block" if missing.block == event.block else "the whole grid"
            if waiting.mask is not None:
                whom = f"the lanes in mask {waiting.mask:#010x}"
            if elsewhere:
                return (
                    event,
                    f"the first waits for {whom}, and the second is waiting elsewhere",
                    findings.at(elsewhere.site, absent),
                )
            who = f"thread {missing.thread}" if missing.block == event.block else missing.who
            return event, f"it waits for {whom}, but {who} has returned", None

        findings.add(
            "divergent-barrier", None, [each.site for each in (waiting, elsewhere) if each], count, describe
        )
