"""Find indices that are out of bounds or negative, and slices that have a negative start."""

from itertools import pairwise

from explainer.simulator.checks.collector import Collector, Description
from explainer.simulator.engine.events import BadIndex, Indices, Plugin
from explainer.simulator.engine.memory import Memory, Part
from explainer.simulator.frontend.ir import Site
from explainer.simulator.labels import format_element

NEGATIVE = "A negative index counts from the end of the array. In a kernel, that usually means that a guard is missing."
NEGATIVE_START = (
    "A negative start counts from the end of the array, so the slice may be empty. "
    "To stop at the first element, use max(start, 0). To count from the end, add the array's length."
)


class Bounds(Plugin):
    """The engine notices a bad index. This check describes it in terms of the array that the kernel was given."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def bad_index(self, bad_index: BadIndex) -> None:
        kind = "out-of-bounds" if bad_index.is_outside else "negative-index"
        array, count = bad_index.memory.name, len(bad_index.active)
        self._collector.add(kind, array, [bad_index.site], count, lambda: self._describe(bad_index))

    def negative_slice(self, site: Site, memory: Memory, active: Indices, start: int) -> None:
        event = self._collector.event_at(site, active[0])._replace(array=memory.name, space=memory.space)
        description = Description(f"a slice of {memory.name} starts at {start}", [event], [NEGATIVE_START])
        self._collector.add("negative-index", memory.name, [site], len(active), lambda: description)

    def _describe(self, bad_index: BadIndex) -> Description:
        parts = _parts_down_to_the_indexed_array(bad_index)
        array = parts[-1]
        index = _index_in_whole_array(bad_index, array)
        shown = bad_index.index if index is None else index
        event = self._collector.event_at(bad_index.site, bad_index.active[0])._replace(
            array=array.name, index=shown[0] if len(shown) == 1 else shown, space=bad_index.memory.space
        )
        element = event.element if index is None else _as_written(parts, index)
        if not bad_index.is_outside:
            return Description(f"{element} has a negative index", [event], [NEGATIVE])
        if index is None:
            view = f"a view of {array.name} whose shape is {bad_index.shape}"
            return Description(f"index {event.index} is outside {view}", [event])
        shape = _shape_that_is_overrun(parts, index)
        return Description(f"{element} is outside the array, whose shape is {shape}", [event])


def _parts_down_to_the_indexed_array(bad_index: BadIndex) -> list[Part]:
    """Return the whole array. If the last index runs along an array inside a struct, add the fields down to that."""
    parts = list(bad_index.memory.parts_at(bad_index.address))
    length, stride = bad_index.shape[-1], abs(bad_index.strides[-1])
    if (length, stride) in zip(parts[0].shape, map(abs, parts[0].strides), strict=True):
        return parts[:1]
    for depth, (outer, field) in enumerate(pairwise(parts), 1):
        for axis in range(len(outer.shape), len(field.shape)):
            if (
                stride >= field.strides[axis]
                and (length - 1) * stride < field.shape[axis] * field.strides[axis]
            ):
                return parts[: depth + 1]
    return parts[:1]


def _index_in_whole_array(bad_index: BadIndex, array: Part) -> tuple[int, ...] | None:
    """Return the index as one of the whole array. An index into a slice or a reshaped view has no such form."""
    used = list(zip(bad_index.shape, bad_index.strides, strict=True))
    indexed = [axis for axis, position in enumerate(bad_index.index) if not isinstance(position, slice)]
    for fixed in range(len(array.shape) - len(bad_index.index) + 1):  # In a[1][3], the first index is fixed.
        own = [(array.shape[fixed + axis], array.strides[fixed + axis]) for axis in indexed]
        if own == used and not any(array.position[fixed:]):
            return (*array.position[:fixed], *bad_index.index)
    return None


def _own_axes(parts: list[Part]) -> list[slice]:
    """Return the axes that each part adds to those of the struct that holds it."""
    return [slice(*ends) for ends in pairwise([0, *(len(part.shape) for part in parts)])]


def _as_written(parts: list[Part], index: tuple[int, ...]) -> str:
    """Return an element as in `bodies[5].position[3]`."""
    names = [parts[0].name, *(part.name.rpartition(".")[2] for part in parts[1:])]
    return ".".join(
        format_element(name, index[axes]) for name, axes in zip(names, _own_axes(parts), strict=True)
    )


def _shape_that_is_overrun(parts: list[Part], index: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of the outermost array that the index is outside."""
    shape = parts[-1].shape
    for axes in _own_axes(parts)[:-1]:
        pairs = zip(index[axes], shape[axes], strict=False)
        if any(isinstance(position, int) and not -length <= position < length for position, length in pairs):
            return shape[axes]
    return shape[_own_axes(parts)[-1]]
