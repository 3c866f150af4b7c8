"""Chooses and draws the frames of a saved page. A frame is the picture for one setting of the controls.

There are usually too many settings to draw them all. So a setting's cost grows with its distance from the saved
one, and the cheapest are drawn. The distances of different controls are multiplied, which lets one control go
far on its own, and several go a shorter way together.
"""

import heapq
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from explainer.pictures.drawing.marks import Sheet

# Readers move the first control (the step, item or block) most, so a step along it costs less than along another.
FIRST_AXIS_WEIGHT = 0.25
# Frames of drags, for each frame of the axes that is allowed. There are more things to drag than there are axes.
DRAGS_PER_FRAME = 1.5
Draw = Callable[[Mapping[str, Any]], Sheet]
Position = tuple[int, ...]  # For each axis, an index into its values.
Arrangement = tuple[Any, ...]  # What dragging changes: the fields in order, or the work of each row.


class Axis(NamedTuple):
    """A control that works in a saved page. The frames form a grid with one axis for each such control."""

    name: str
    title: str
    values: Sequence[Any]
    current: int  # An index into `values`.
    is_slider: bool


class SavedDrag(NamedTuple):
    """A drag that changes an arrangement. To draw its result, the explorer is given the value "dragged"."""

    selector: str  # The control that says which thing is dragged.
    control: str  # The control that the drag changes.
    weights: Mapping[str, float]  # The axes that can move after a drag, and the cost of a step along each.
    order_axis: str = ""  # If the drag reorders things, the axis whose ready-made orders it replaces.


class SavedFrame(NamedTuple):
    """A sheet, and the setting that it shows."""

    at: Position
    sheet: Sheet
    arrangement: Arrangement = ()
    is_dragged: bool = False


def axis_of(name: str, control: Any, sheet: Sheet) -> Axis:
    """Return a control's axis. If the sheet's `limits` name the control, its maximum varies from frame to frame."""
    values: Sequence[Any]
    if hasattr(control, "options"):
        values = [option[1] if isinstance(option, tuple) else option for option in control.options]
    elif isinstance(control.value, int):
        values = range(control.min, sys.maxsize if name in sheet.limits else control.max + 1)
    else:
        values = np.arange(control.min, control.max + control.step / 2, control.step).tolist()
    if control.value not in values:
        values = [*values, control.value]
    title = control.description or name
    return Axis(name, title, values, values.index(control.value), is_slider=hasattr(control, "max"))


def frames_of(
    axes: list[Axis], draw: Draw, drag: SavedDrag | None, controls: Mapping[str, Any], most: int
) -> Iterator[SavedFrame]:
    """Yield the current frame first. There are up to `most` frames of the axes, and then those of drags."""
    arrangements = {}
    for at, sheet in islice(_cheapest_first(axes, draw), most):
        arrangements[at] = _arrangement(sheet, drag) if drag else ()
        yield SavedFrame(at, sheet, arrangements[at])
    if drag:
        chosen = islice(_cheapest_drags(axes, arrangements, drag, controls), int(most * DRAGS_PER_FRAME))
        for arrangement, at, thing in sorted(chosen):  # Similar frames compress well side by side.
            sheet = draw(_values_at(axes, at) | {"dragged": arrangement, drag.selector: thing})
            yield SavedFrame(at, sheet, arrangement, is_dragged=True)


def _values_at(axes: list[Axis], at: Position) -> dict[str, Any]:
    return {axis.name: axis.values[index] for axis, index in zip(axes, at, strict=True)}


def _cost(at: Position, origin: Position, weights: Sequence[float]) -> float:
    steps = zip(at, origin, weights, strict=True)
    return prod(1 + weight * abs(index - first) for index, first, weight in steps)


def _cheapest_first(axes: list[Axis], draw: Draw) -> Iterator[tuple[Position, Sheet]]:
    """Yield the grid's frames outward from the current one, and from its destinations."""
    start = tuple(axis.current for axis in axes)
    weights = [FIRST_AXIS_WEIGHT, *[1] * (len(axes) - 1)]
    queue, seen = [(0.0, start, start)], {start}
    while queue:
        _, at, origin = heapq.heappop(queue)
        sheet = draw(_values_at(axes, at))
        for sets in sheet.destinations if at == start else ():
            target = tuple(
                axis.values.index(sets[axis.name]) if axis.name in sets else axis.current for axis in axes
            )
            if target not in seen:
                heapq.heappush(queue, (0, target, target))
                seen.add(target)
        # A slider with a limit counts from 0, so its indices are its values.
        ends = [sheet.limits.get(axis.name, len(axis.values) - 1) for axis in axes]
        neighbours = {tuple(map(min, at, ends))}  # If the position is past a limit, try the limit.
        if at in neighbours:
            yield at, sheet
            for number, index in enumerate(at):
                for moved in (max(index - 1, 0), min(index + 1, ends[number])):
                    neighbours.add((*at[:number], moved, *at[number + 1 :]))
        for neighbour in neighbours - seen:
            heapq.heappush(queue, (_cost(neighbour, origin, weights), neighbour, origin))
            seen.add(neighbour)


def _arrangement(sheet: Sheet, drag: SavedDrag) -> Arrangement:
    """Read the arrangement from the marks that can be dragged."""
    values = {
        live.sets[drag.selector]: live.drag.value
        for live in (mark.live for mark in sheet.marks)
        if live.sets and live.drag and live.drag.control == drag.control
    }
    if drag.order_axis:
        return tuple(sorted(values, key=values.__getitem__))
    return tuple(values[thing] for thing in sorted(values))


def _cheapest_drags(
    axes: list[Axis], grid: Mapping[Position, Arrangement], drag: SavedDrag, controls: Mapping[str, Any]
) -> Iterator[tuple[Arrangement, Position, Any]]:
    """Yield each result of dragging that the grid lacks: the arrangement, its position, and the thing dragged."""
    start = tuple(axis.current for axis in axes)
    weights = [drag.weights.get(axis.name, 0) for axis in axes]
    fixed = [number for number, axis in enumerate(axes) if axis.name not in drag.weights]

    def results_from(at: Position) -> Iterator[tuple[float, Arrangement, Position, Any]]:
        if drag.order_axis:
            results = _reorderings(grid[at])
        else:
            results = _changes(grid[at], controls[drag.selector].value, controls[drag.control].max)
        for rank, (arrangement, thing) in enumerate(results, 1):
            yield rank * _cost(at, start, weights), arrangement, at, thing

    def picture(arrangement: Arrangement, at: Position) -> tuple[Any, ...]:
        return arrangement, *(at[number] for number, axis in enumerate(axes) if axis.name != drag.order_axis)

    seen = {picture(arrangement, at) for at, arrangement in grid.items()}
    bases = [at for at in grid if all(at[number] == start[number] for number in fixed)]
    for _, arrangement, at, thing in heapq.merge(*map(results_from, bases)):
        if picture(arrangement, at) not in seen:
            seen.add(picture(arrangement, at))
            yield arrangement, at, thing


def _reorderings(first: Arrangement) -> Iterator[tuple[Arrangement, Any]]:
    """Yield the orders that one drag makes, then those that take two, and so on."""
    orders, seen = [first], {first}
    for order in orders:  # The list grows while it is read.
        for thing, place in product(order, range(len(order))):
            others = [other for other in order if other != thing]
            moved = (*others[:place], thing, *others[place:])
            if moved not in seen:
                seen.add(moved)
                orders.append(moved)
                yield moved, thing


def _changes(first: Arrangement, chosen: int, largest: int) -> Iterator[tuple[Arrangement, Any]]:
    """Yield the results of changing one number. Small changes, and those near the chosen number, come first."""

    def changes_of(index: int) -> Iterator[tuple[int, int, int]]:
        for distance in count(1):
            values = [first[index] + distance, first[index] - distance]
            allowed = [value for value in values if 0 <= value <= largest]
            if not allowed:
                return
            yield from ((distance * (1 + abs(index - chosen)), index, value) for value in allowed)

    for _, index, value in heapq.merge(*map(changes_of, range(len(first)))):
        yield (*first[:index], value, *first[index + 1 :]), index
