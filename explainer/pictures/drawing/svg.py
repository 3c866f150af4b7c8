"""Renders marks as SVG. Only here does a picture's text become markup, so this is where it is escaped."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from html import escape

from explainer.pictures.drawing.lettering import FONT
from explainer.pictures.drawing.marks import INERT, Live, Mark
from explainer.pictures.drawing.palette import ON_DARK

CLASSES = {colour: f"c{number}" for number, colour in enumerate(ON_DARK)}
COLOUR_RULES = "".join(
    f".explainer-view .{name} {{ color: light-dark({colour}, {ON_DARK[colour]}); }}\n"
    for colour, name in CLASSES.items()
)
UNPRINTABLE = re.compile("[\0-\t\x0b-\x1f\ud800-\udfff]")


def elements(marks: Iterable[Mark]) -> list[str]:
    """Return one line of SVG for each mark. Text comes last, so that it is on top as in a still picture."""
    return [_element(mark) for mark in sorted(marks, key=lambda mark: mark.shape == "text")]


def _element(mark: Mark) -> str:
    shape, place, colour, strength, stroke, live, text, size, style = mark
    data = "" if live is INERT else _data_attributes(live)
    if shape in ("shown", "hidden"):
        return f'<g class="{shape}"{data}>{"".join(elements(place))}</g>'
    if shape == "text":
        at = f'x="{place[0]:.1f}" y="{place[1]:.1f}"'
        font = "" if size == FONT else f' font-size="{size}"'
        return f'<text class="{CLASSES[colour]} {style}" {at}{data}{font}>{_escaped(text)}</text>'
    paint = f'class="{CLASSES[colour]} {"edge" if stroke else shape}"{data}'
    if stroke:
        paint += f' stroke-width="{stroke}"'
    elif strength != 1:
        paint += f' fill-opacity="{strength:.2f}"'
    if shape in ("line", "polygon"):
        points = 'points="' + " ".join(f"{x:.1f},{y:.1f}" for x, y in place) + '"'
        if shape == "line" and live.tip:  # A line is too thin to point at, so add a wider, invisible one.
            return f'<g {paint}><polyline class="reach" {points}/><polyline {points}/></g>'
        return f"<{'polyline' if shape == 'line' else shape} {paint} {points}/>"
    x, y, width, height = place
    radius = f' rx="{min(width, height) / 2:.1f}"' if shape == "pill" else ""
    return f'<rect {paint}{radius} x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def _data_attributes(live: Live) -> str:
    """Return the attributes from which view.js learns how a mark responds."""
    data = f' data-tags="{live.tags}"' if live.tags else ""
    if live.tip:
        data += f' data-tip="{_escaped(live.tip)}" data-lights="{live.lights or live.tags}"'
    if live.sets:
        data += f' data-sets="{escape(json.dumps(live.sets))}"'
    if live.drag:
        resize = "ew-resize" if live.drag.per_pixel[0] else "ns-resize"
        cursor = resize if any(live.drag.per_pixel) else "grab"
        data += f' cursor="{cursor}" data-drag="{escape(json.dumps(live.drag))}"'
    if live.comes_from:
        data += ' style="--from:{:.1f}px {:.1f}px"'.format(*live.comes_from)
    return data


@lru_cache(maxsize=4096)
def _escaped(text: str) -> str:
    return escape(UNPRINTABLE.sub("\ufffd", text)).replace("\n", "&#10;")
