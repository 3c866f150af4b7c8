"""An explorer as HTML that needs no Python and no network: its frames, with each distinct mark stored once."""

import base64
import gzip
import heapq
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from explainer.base.tables import html_text
from explainer.pictures.drawing import svg
from explainer.pictures.drawing.marks import Mark, Sheet

VIEW, STAND_IN, RULES = (
    files(__package__).joinpath(name).read_text("utf-8") for name in ("view.js", "page.js", "view.css")
)
STYLE = RULES + svg.COLOUR_RULES
MAX_FRAMES, PUBLISHED_FRAMES, WIDTH = 1000, 400, 860
PUBLISHING = "EXPLAINER_PUBLISHING"
"""The variable by which `explainer publish` has each explorer show itself as such HTML."""
Places = tuple[int, ...]


class Axis(NamedTuple):
    """A control that works in a page: its values, and the place among them of the present one."""

    name: str
    title: str
    values: Sequence[Any]
    present: int
    is_slider: bool


class Gesture(NamedTuple):
    """A drag of a control that is no axis. It has a frame for each value, with all else as it is at present."""

    sets: Mapping[str, Any]
    control: str
    start: int
    sheets: Mapping[int, Sheet]


def fragment(
    axes: Sequence[Axis],
    draw: Callable[[Mapping[str, Any]], tuple[Sheet, bool]],
    interval: int,
    most: int,
    gestures: Sequence[Gesture],
) -> str:
    """Return the HTML of one explorer. `draw` also says whether it failed, and `interval` is Play's, or 0."""
    pool: dict[str, int] = {}
    frames: list[dict[str, Any]] = []
    names, note = {axis.name for axis in axes} | {each.control for each in gestures}, ""

    def stored(sheet: Sheet, is_error: bool = False) -> dict[str, Any]:
        runs: list[list[int]] = []
        for element in svg.elements(_offline(mark, names) for mark in sheet.marks):
            place = pool.setdefault(element, len(pool))
            runs.append([runs.pop()[0] if runs and runs[-1][1] == place else place, place + 1])
        return {"runs": runs, "height": sheet.height, "caption": sheet.caption, "is_error": is_error}

    for at, sheet, is_error in _outward(axes, draw):
        if len(frames) == most:
            note = f"<p>This page keeps only the {most:,} frames around the choice at which it was saved.</p>"
            break
        frames.append({"at": at} | stored(sheet, is_error))
    drags = [
        each._replace(sheets={value: stored(sheet) for value, sheet in each.sheets.items()})._asdict()  # type: ignore[misc]
        for each in gestures
    ]
    columns = list(zip(*(frame["at"] for frame in frames), strict=True))
    for frame in frames:
        frame["at"] = [place - min(column) for place, column in zip(frame["at"], columns, strict=True)]
    described = []
    for axis, column in zip(axes, columns, strict=True):
        values = list(axis.values[min(column) : max(column) + 1])
        labels = ["by hand" if value is None else str(value) for value in values]
        described.append(
            {
                "name": axis.name,
                "title": axis.title,
                "isSlider": axis.is_slider,
                "values": values,
                "labels": labels,
            }
        )
    data = {"pool": list(pool), "frames": frames, "axes": described, "width": WIDTH, "interval": interval}
    packed = base64.b64encode(
        gzip.compress(json.dumps(data | {"drags": drags}).encode(), 6, mtime=0)
    ).decode()
    start = f'standIn(document.currentScript.previousSibling, "{packed}");'
    script = f"(() => {{{VIEW.partition('export default')[0]}{STAND_IN}{start}}})()"
    return f'<style>{STYLE}</style><div class="explainer-page"></div><script>{script}</script>{note}'


def whole_page(title: str, body: str) -> str:
    """Return a document, in the reader's light or dark theme."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>{html_text(title)}</title>'
        '<body style="color-scheme: light dark; color: CanvasText; background: light-dark(#fff, #111); '
        f'font: 14px system-ui, sans-serif; max-width: {WIDTH}px; margin: 16px auto; padding: 0 8px">'
        f"{body}</body></html>"
    )


def _outward(
    axes: Sequence[Axis], draw: Callable[[Mapping[str, Any]], tuple[Sheet, bool]]
) -> Iterator[tuple[Places, Sheet, bool]]:
    """Yield the frames from the present one outward, going all along the first axis before moving on another."""
    start = tuple(axis.present for axis in axes)
    waiting, seen = [(0, 0, start)], {start}
    while waiting:
        at = heapq.heappop(waiting)[2]
        values = {axis.name: axis.values[place] for axis, place in zip(axes, at, strict=True)}
        sheet, is_error = draw(values)
        # A slider with a limit counts from 0, so its places are its values.
        ends = [sheet.limits.get(axis.name, len(axis.values) - 1) for axis in axes]
        near = [tuple(map(min, at, ends))]
        if near[0] == at:
            yield at, sheet, is_error
            steps = (
                (n, place + by) for n, place in enumerate(at) for by in (-1, 1) if 0 <= place + by <= ends[n]
            )
            near = [(*at[:n], place, *at[n + 1 :]) for n, place in steps]
        for each in set(near) - seen:
            first, *others = (abs(a - b) for a, b in zip(each, start, strict=True))
            heapq.heappush(waiting, (sum(others), first, each))
            seen.add(each)


def _offline(mark: Mark, names: set[str]) -> Mark:
    """Offer no gesture that needs Python."""
    live = mark.live
    if (not live.sets and not live.drag) or (live.drag and live.drag.control in names):
        return mark
    sets = {name: value for name, value in (live.sets or {}).items() if name in names}
    return mark._replace(live=live._replace(sets=sets, drag=None))
