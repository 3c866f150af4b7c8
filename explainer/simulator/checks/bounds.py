"""Indices that are out of bounds, or negative."""

from explainer.simulator.checks.collector import Findings
from explainer.simulator.checks.trace import Event
from explainer.simulator.engine.events import BadIndex, Plugin


class Bounds(Plugin):
    """Words a stray index in terms of the array that the user named."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def bad_index(self, bad_index: BadIndex) -> None:
        kind = "out-of-bounds" if bad_index.is_outside else "negative-index"
        self._findings.add(
            kind,
            bad_index.memory.name,
            [bad_index.site],
            len(bad_index.active),
            lambda: self._describe(bad_index),
        )

    def _describe(self, bad_index: BadIndex) -> tuple[Event, str, None]:
        memory, index = bad_index.memory, bad_index.index
        _, _, start = memory.element(bad_index.address)
        fixed = len(memory.shape) - len(bad_index.shape)
        if (bad_index.shape, bad_index.strides) == (
            memory.shape[: len(index)],
            memory.strides[: len(index)],
        ) and not any(start):
            whose = f"its shape is {memory.shape}"
        elif fixed > 0 and (bad_index.shape, bad_index.strides) == (
            memory.shape[fixed:],
            memory.strides[fixed:],
        ):
            index, whose = (*start[:fixed], *index), f"its shape is {memory.shape}"  # As in a[1][3].
        else:
            lengths = (
                f"length{'s' if len(bad_index.shape) != 1 else ''} {', '.join(map(str, bad_index.shape))}"
            )
            whose = f"the part of it that is indexed here has the {lengths}"
        detail = (
            whose
            if bad_index.is_outside
            else "a negative index counts from the end, which usually means a missing guard"
        )
        event = self._findings.at(bad_index.site, bad_index.active[0])
        return (
            event._replace(
                array=memory.name, index=index[0] if len(index) == 1 else index, space=memory.space
            ),
            detail,
            None,
        )
