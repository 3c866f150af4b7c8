"""Marks as SVG. This is the only place where a picture's text becomes markup."""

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
    """Return marks as SVG, with the text on top, as it is in a still picture."""
    return [element(mark) for mark in sorted(marks, key=lambda mark: mark.shape == "text")]


def element(mark: Mark) -> str:
    """Return one mark as one element, on one line."""
    shape, place, colour, strength, stroke, live, text, size, style = mark
    data = "" if live is INERT else _data(live)
    if shape in ("shown", "hidden"):
        return f'<g class="{shape}"{data}>{"".join(elements(place))}</g>'
    if shape == "text":
        data += "" if size == FONT else f' font-size="{size}"'
        at = f'x="{place[0]:.1f}" y="{place[1]:.1f}"'
        return f'<text class="{CLASSES[colour]} {style}" {at}{data}>{_text(text)}</text>'
    paint = f'class="{CLASSES[colour]} {"edge" if stroke else shape}"{data}'
    paint += (
        f' stroke-width="{stroke}"' if stroke else "" if strength == 1 else f' fill-opacity="{strength:.2f}"'
    )
    if shape in ("line", "polygon"):
        points = 'points="' + " ".join(f"{x:.1f},{y:.1f}" for x, y in place) + '"'
        if shape == "line" and live.tip:  # A line is too thin to point at, so it gets a wider, unseen one.
            return f'<g {paint}><polyline class="reach" {points}/><polyline {points}/></g>'
        return f"<{'polyline' if shape == 'line' else shape} {paint} {points}/>"
    x, y, width, height = place
    paint += f' rx="{min(width, height) / 2:.1f}"' if shape == "pill" else ""
    return f'<rect {paint} x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def _data(live: Live) -> str:
    data = f' data-tags="{live.tags}"' if live.tags else ""
    if live.tip:
        data += f' data-tip="{_text(live.tip)}" data-lights="{live.lights or live.tags}"'
    if live.sets:
        data += f' data-sets="{escape(json.dumps(live.sets))}"'
    if live.drag:
        across, down = live.drag.per_pixel
        way = "ew-resize" if across else "ns-resize" if down else "grab"
        data += f' cursor="{way}" data-drag="{escape(json.dumps(live.drag))}"'
    if live.comes_from:
        data += ' style="--from:{:.1f}px {:.1f}px"'.format(*live.comes_from)
    return data


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
    return escape(UNPRINTABLE.sub("\ufffd", text)).replace("\n", "&#10;")
