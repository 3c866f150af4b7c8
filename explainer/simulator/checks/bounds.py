"""Indices that are out of bounds, or negative."""

from explainer.simulator.checks.findings import Findings
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import Listener, Stray


class Bounds(Listener):
    """Words a stray index in terms of the array that the user named."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def stray(self, stray: Stray) -> None:
        kind = "out-of-bounds" if stray.is_outside else "negative-index"
        self._findings.add(
            kind, stray.memory.name, [stray.site], len(stray.active), lambda: self._describe(stray)
        )

    def _describe(self, stray: Stray) -> tuple[Event, str, None]:
        memory, index = stray.memory, stray.index
        _, _, start = memory.element(stray.address)
        fixed = len(memory.shape) - len(stray.shape)
        if (stray.shape, stray.strides) == (
            memory.shape[: len(index)],
            memory.strides[: len(index)],
        ) and not any(start):
            whose = f"its shape is {memory.shape}"
        elif fixed > 0 and (stray.shape, stray.strides) == (memory.shape[fixed:], memory.strides[fixed:]):
            index, whose = (*start[:fixed], *index), f"its shape is {memory.shape}"  # As in a[1][3].
        else:
            lengths = f"length{'s' if len(stray.shape) != 1 else ''} {', '.join(map(str, stray.shape))}"
            whose = f"the part of it that is indexed here has the {lengths}"
        detail = (
            whose
            if stray.is_outside
            else "a negative index counts from the end, which usually means a missing guard"
        )
        event = self._findings.at(stray.site, stray.active[0])
        return (
            event._replace(
                array=memory.name, index=index[0] if len(index) == 1 else index, space=memory.space
            ),
            detail,
            None,
        )
