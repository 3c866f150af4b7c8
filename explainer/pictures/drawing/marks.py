"""A diagram is a list of marks on a sheet: shapes and text, in pixels, and how each answers the hand.

`still.py` draws a sheet with matplotlib and `svg.py` for the browser, so each diagram is described once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.lettering import FONT, SMALL_FONT
from explainer.pictures.drawing.palette import INK, MUTED, ink_on

NARROWEST, WIDEST = 560, 960
TITLE_HEIGHT = 24
Point = tuple[float, float]


class Box(NamedTuple):
    """A rectangle, from its top left corner."""

    x: float
    y: float
    width: float
    height: float

    def at(self, across: float, down: float) -> Point:
        """Return a point of the box, by shares of its width and height."""
        return self.x + across * self.width, self.y + down * self.height

    def column(self, first: float, count: float = 1) -> "Box":
        """Return the box that covers some of a line of cells, of which this is the first."""
        return Box(self.x + first * self.width, self.y, count * self.width, self.height)

    def lowered(self, by: float, height: float | None = None) -> "Box":
        """Return a box further down."""
        return Box(self.x, self.y + by, self.width, height or self.height)


class Drag(NamedTuple):
    """What dragging does to a control: it changes by so much a pixel, or takes the nearest stop's value."""

    hint: str
    control: str
    value: int
    per_pixel: Point = (0, 0)
    stops: Sequence[tuple[float, ...]] = ()
    """Each is a value, and then a box."""


class Live(NamedTuple):
    """How a mark answers the hand. Tags are words of ours with spaces between, and never a user's text."""

    tags: str = ""
    """What the mark belongs to."""
    tip: str = ""
    """What pointing at it says. Only a mark with a tip can be pointed at."""
    lights: str = ""
    """The tags that pointing at it lights, if not its own."""
    sets: Mapping[str, Any] | None = None
    """The controls' values after a click."""
    drag: Drag | None = None
    comes_from: Point | None = None
    """How far away the mark starts when it first appears."""


INERT = Live()


class Mark(NamedTuple):
    """A box, pill, hatch, line, polygon or text; or a group that is `shown` or `hidden` while it is lit."""

    shape: str
    place: Any
    """A Box, a line's or polygon's points, a text's point, or a group's marks."""
    colour: str = INK
    strength: float = 1
    stroke: float = 0
    """The width of the outline. With none, the shape is filled."""
    live: Live = INERT
    text: str = ""
    size: float = FONT
    style: str = ""
    """Any of start, end, bold and code."""


@dataclass
class Sheet:
    """One drawing. A diagram fits itself to `width`, and leaves its marks, its height and its words here."""

    width: float = WIDEST
    is_still: bool = True
    height: float = 0
    marks: list[Mark] = field(default_factory=list)
    summary: str = ""
    caption: str = ""
    legend: dict[str, str] = field(default_factory=dict)
    """The name behind each short tag that was written."""
    limits: dict[str, int] = field(default_factory=dict)
    """The largest value of each slider whose range depends on the other controls."""

    def cell(self, box: Box, colour: str, strength: float = 1, text: Any = "", live: Live = INERT) -> None:
        """Add a filled box with a gap around it. Its text may be a pair, of a long form and a short."""
        gap = 1 if box.width > 4 else 0
        inner = Box(box.x + gap / 2, box.y + 0.5, max(box.width - gap, 1), box.height - 1)
        self.marks.append(Mark("box", inner, colour, strength, 0, live))
        room, largest = box.width - 2, FONT if box.height > 17 else SMALL_FONT
        if isinstance(text, tuple):
            text = text[0] if lettering.width(text[0], largest) < room - 4 else text[1]
        if text != "" and (size := lettering.size_to_fit(str(text), room, largest)):
            moves, ink = (
                Live(comes_from=live.comes_from) if live.comes_from else INERT,
                ink_on(colour, strength),
            )
            self.marks.append(Mark("text", box.at(0.5, 0.5), ink, 1, 0, moves, str(text), size))

    def shape(self, shape: str, place: Any, colour: str, strength: float = 1, live: Live = INERT) -> None:
        """Add a filled box, pill, hatch or polygon."""
        self.marks.append(Mark(shape, place, colour, strength, 0, live))

    def outline(self, place: Any, colour: str = INK, stroke: float = 2, shape: str = "box") -> None:
        """Add the edge of a box, pill or polygon."""
        self.marks.append(Mark(shape, place, colour, 1, stroke))

    def line(self, points: Sequence[Point], colour: str, stroke: float = 1, live: Live = INERT) -> None:
        """Add a line through some points."""
        self.marks.append(Mark("line", points, colour, 1, stroke, live))

    def text(self, at: Point, text: object, colour: str = INK, style: str = "", size: float = FONT) -> None:
        """Add a line of text, centred unless its style says start or end."""
        self.marks.append(Mark("text", at, colour, 1, 0, INERT, str(text), size, style))

    def note(self, at: Point, text: object, style: str = "") -> None:
        """Add small, quiet text."""
        self.text(at, text, MUTED, style, SMALL_FONT)

    def code(self, at: Point, text: str, room: float, colour: str = INK) -> None:
        """Add a line of source, cut to fit."""
        most = int(room / (SMALL_FONT * lettering.MONOSPACE_EMS))
        self.text(at, text if len(text) <= most else f"{text[: most - 1]}…", colour, "start code", SMALL_FONT)

    def label(self, box: Box, text: str) -> None:
        """Name a line of cells, to its left."""
        self.text((box.x - 7, box.y + box.height / 2), text, MUTED, "end", 11.5)

    def title(self, text: str, x: float = 0, y: float = 0, room: float | None = None) -> None:
        """Add a heading, whose line is TITLE_HEIGHT tall."""
        room = (room or self.width - x) - 4
        size = max(lettering.size_to_fit(text, room, 13.5), SMALL_FONT)
        self.text((x + 2, y + 11), lettering.shortened(text, room, size), INK, "start", size)

    def nothing(self, reason: str) -> None:
        """Finish a drawing that has no data."""
        self.text((self.width / 2, 60), reason, MUTED)
        self.height = 100

    def layer(self, tags: str, when_lit: str = "shown") -> "Sheet":
        """Return a sheet whose marks are "shown" only while one of its tags is lit, or "hidden" only then."""
        layer = Sheet(self.width, self.is_still, legend=self.legend if when_lit == "hidden" else {})
        self.marks.append(Mark(when_lit, layer.marks, live=Live(tags)))
        return layer


def tagged(prefix: str, numbers: Iterable[int]) -> str:
    """Return a tag for each number.

    >>> tagged("row", range(2, 4))
    'row2 row3'
    """
    return " ".join(f"{prefix}{number}" for number in numbers)


def page_of(chosen: int, size: int, count: int) -> range:
    """Return the numbers below `count` that are shown with the chosen one. They stay put while it is among them."""
    first = max(0, min(chosen // size * size, count - size))
    return range(first, min(first + size, count))
