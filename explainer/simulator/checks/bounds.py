"""Find indices that are out of bounds, or negative."""

from explainer.simulator.checks.collector import Collector, Description
from explainer.simulator.engine.events import BadIndex, Plugin

NEGATIVE = "A negative index counts from the end of the array. In a kernel, that usually means that a guard is missing."


class Bounds(Plugin):
    """The engine notices a bad index. This check describes it in terms of the array that the kernel was given."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def bad_index(self, bad_index: BadIndex) -> None:
        kind = "out-of-bounds" if bad_index.is_outside else "negative-index"
        array, count = bad_index.memory.name, len(bad_index.active)
        self._collector.add(kind, array, [bad_index.site], count, lambda: self._describe(bad_index))

    def _describe(self, bad_index: BadIndex) -> Description:
        memory = bad_index.memory
        index = _index_in_whole_array(bad_index)
        shown = bad_index.index if index is None else index
        event = self._collector.event_at(bad_index.site, bad_index.active[0])._replace(
            array=memory.name, index=shown[0] if len(shown) == 1 else shown, space=memory.space
        )
        if not bad_index.is_outside:
            return Description(f"{event.element} has a negative index", [event], [NEGATIVE])
        if index is None:
            view = f"a view of {memory.name} whose shape is {bad_index.shape}"
            return Description(f"index {event.index} is outside {view}", [event])
        return Description(f"{event.element} is outside the array, whose shape is {memory.shape}", [event])


def _index_in_whole_array(bad_index: BadIndex) -> tuple[int, ...] | None:
    """Return the index as one of the whole array. An index into a slice or a reshaped view has no such form."""
    memory, view = bad_index.memory, (bad_index.shape, bad_index.strides)
    start = memory.element(bad_index.address)[2]
    given = len(bad_index.index)
    if view == (memory.shape[:given], memory.strides[:given]) and not any(start):
        return bad_index.index
    fixed = len(memory.shape) - len(bad_index.shape)  # In a[1][3], the first index is fixed.
    if fixed > 0 and view == (memory.shape[fixed:], memory.strides[fixed:]):
        return (*start[:fixed], *bad_index.index)
    return None
