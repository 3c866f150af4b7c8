"""Saves an explorer as HTML that needs no Python and no network.

Every frame is drawn in advance, and page.js picks the one that matches the controls. Neighbouring frames
share most of their marks, so each distinct SVG element is stored once, in a pool.
"""

import base64
import gzip
import heapq
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from explainer.base.tables import html_text
from explainer.pictures.drawing import svg
from explainer.pictures.drawing.marks import Mark, Sheet

VIEW_SCRIPT = files(__package__).joinpath("view.js").read_text("utf-8")
PAGE_SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")
STYLE = files(__package__).joinpath("view.css").read_text("utf-8") + svg.COLOUR_RULES
MAX_FRAMES, PUBLISHED_FRAMES, WIDTH = 1000, 400, 860
# `explainer publish` sets this environment variable, to make explorers display themselves as saved HTML.
PUBLISHING = "EXPLAINER_PUBLISHING"
Draw = Callable[[Mapping[str, Any]], Sheet]
Position = tuple[int, ...]  # For each axis, an index into its values.


class Axis(NamedTuple):
    """A control that works in a saved page. The frames form a grid with one axis for each such control."""

    name: str
    title: str
    values: Sequence[Any]
    current: int  # An index into `values`.
    is_slider: bool


class SavedDrag(NamedTuple):
    """A drag of a control that is not an axis. It has a frame for each value, with the axes unchanged."""

    sets: Mapping[str, Any]
    control: str
    start: int
    sheets: Mapping[int, Sheet]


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


def frame(sheet: Sheet) -> dict[str, Any]:
    """Return what view.js needs to show a sheet, apart from the marks."""
    caption = svg.UNPRINTABLE.sub("\ufffd", sheet.caption)
    return {"width": sheet.width, "height": sheet.height, "caption": caption, "is_error": sheet.is_error}


def fragment(axes: list[Axis], draw: Draw, interval: int, max_frames: int, drags: list[SavedDrag]) -> str:
    """Return the HTML of one explorer. `interval` is Play's time per frame in milliseconds, or 0 for no Play."""
    pool: dict[str, int] = {}
    controls = {axis.name for axis in axes} | {drag.control for drag in drags}

    def store(sheet: Sheet) -> dict[str, Any]:
        """Add a sheet's elements to the pool, and return a frame that lists them as [start, end) runs."""
        runs: list[list[int]] = []
        for element in svg.elements(_limited_to(controls, mark) for mark in sheet.marks):
            index = pool.setdefault(element, len(pool))
            if runs and runs[-1][1] == index:
                runs[-1][1] += 1
            else:
                runs.append([index, index + 1])
        return frame(sheet) | {"runs": runs}

    sheets = _nearest_first(axes, draw)
    frames = {position: store(sheet) for position, sheet in islice(sheets, max_frames)}
    data: dict[str, Any] = {"interval": interval, "axes": [], "drags": []}
    for drag in drags:
        dragged = {value: store(sheet) for value, sheet in drag.sheets.items()}
        data["drags"].append(drag._asdict() | {"sheets": dragged})
    # Trim each axis to the values that have a frame.
    lows, highs = np.min(list(frames), axis=0), np.max(list(frames), axis=0)
    for axis, low, high in zip(axes, lows, highs, strict=True):
        values = list(axis.values[low : high + 1])
        labels = ["custom" if value is None else str(value) for value in values]
        data["axes"].append(axis._asdict() | {"values": values, "labels": labels})
    data["frames"] = [stored | {"at": (position - lows).tolist()} for position, stored in frames.items()]
    data["pool"] = list(pool)

    packed = base64.b64encode(gzip.compress(json.dumps(data).encode(), 6, mtime=0)).decode()
    start = f'showSavedExplorer(document.currentScript.previousSibling, "{packed}");'
    script = f"(() => {{{VIEW_SCRIPT.partition('export default')[0]}{PAGE_SCRIPT}{start}}})()"
    html = f'<style>{STYLE}</style><div class="explainer-page"></div><script>{script}</script>'
    if next(sheets, None):
        html += f"<p>This page keeps only the {max_frames:,} frames nearest to the one that was saved.</p>"
    return html


def whole_page(title: str, body: str) -> str:
    """Return a complete HTML document, which follows the reader's light or dark theme."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>{html_text(title)}</title>'
        '<body style="color-scheme: light dark; color: CanvasText; background: light-dark(#fff, #111); '
        f'font: 14px system-ui, sans-serif; max-width: {WIDTH}px; margin: 16px auto; padding: 0 8px">'
        f"{body}</body></html>"
    )


def _nearest_first(axes: list[Axis], draw: Draw) -> Iterator[tuple[Position, Sheet]]:
    """Yield the frames outward from the current one, and from its destinations.

    The first axis is finished before another one moves.
    """
    start = tuple(axis.current for axis in axes)
    queue, seen = [(0, 0, start, start)], {start}
    while queue:
        *_, position, origin = heapq.heappop(queue)
        sheet = draw({axis.name: axis.values[index] for axis, index in zip(axes, position, strict=True)})
        for sets in sheet.destinations if position == start else ():
            target = tuple(
                axis.values.index(sets[axis.name]) if axis.name in sets else axis.current for axis in axes
            )
            if target not in seen:
                heapq.heappush(queue, (0, 0, target, target))
                seen.add(target)
        # A slider with a limit counts from 0, so its indices are its values.
        ends = [sheet.limits.get(axis.name, len(axis.values) - 1) for axis in axes]
        neighbours = {tuple(map(min, position, ends))}  # If the position is past a limit, try the limit.
        if position in neighbours:
            yield position, sheet
            for number, index in enumerate(position):
                for moved in (max(index - 1, 0), min(index + 1, ends[number])):
                    neighbours.add((*position[:number], moved, *position[number + 1 :]))
        for neighbour in neighbours - seen:
            distances = [abs(index - first) for index, first in zip(neighbour, origin, strict=True)]
            heapq.heappush(queue, (sum(distances[1:]), distances[0], neighbour, origin))
            seen.add(neighbour)


def _limited_to(controls: set[str], mark: Mark) -> Mark:
    """Return the mark without the clicks and drags of other controls, which would need Python."""
    live = mark.live
    if (not live.sets and not live.drag) or (live.drag and live.drag.control in controls):
        return mark
    sets = {name: value for name, value in (live.sets or {}).items() if name in controls}
    return mark._replace(live=live._replace(sets=sets, drag=None))
