"""The drawing model: a diagram is a list of marks (shapes and text, placed in pixels) on a `Sheet`.

`still.py` renders a sheet with matplotlib and `svg.py` renders it for the browser, so a diagram is written once.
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
    """A rectangle. `x` and `y` are its top left corner."""

    x: float
    y: float
    width: float
    height: float

    def at(self, across: float, down: float) -> Point:
        """Return a point, given as fractions of the width and height. The centre is `at(0.5, 0.5)`."""
        return self.x + across * self.width, self.y + down * self.height

    def split(self, count: float) -> "Box":
        """Divide this box into a row of `count` equal cells, and return the first."""
        return Box(self.x, self.y, self.width / count, self.height)

    def column(self, first: float, count: float = 1) -> "Box":
        """Treat this box as cell 0 of a row, and return the box that covers `count` cells from `first`."""
        return Box(self.x + first * self.width, self.y, count * self.width, self.height)

    def lowered(self, by: float, height: float | None = None) -> "Box":
        """Return this box moved down, and with a new height if one is given."""
        return Box(self.x, self.y + by, self.width, height or self.height)


class Drag(NamedTuple):
    """How dragging a mark changes a control: by `per_pixel` from `value`, or to the nearest stop's value."""

    hint: str  # It completes "Drag to ..." in the tooltip.
    control: str
    value: int
    per_pixel: Point = (0, 0)
    stops: Sequence[tuple[float, ...]] = ()  # Each is (value, x, y, width, height).


class Live(NamedTuple):
    """How a mark responds to the pointer. Tags are names separated by spaces, and never hold a user's text."""

    tags: str = ""  # The groups that the mark belongs to.
    tip: str = ""  # Its tooltip. Only a mark with a tooltip can be pointed at.
    lights: str = ""  # The tags to highlight while it is pointed at. The default is its own tags.
    sets: Mapping[str, Any] | None = None  # The values that a click gives to the controls.
    drag: Drag | None = None
    comes_from: Point | None = None  # A new mark slides into place from this offset.


INERT = Live()


class Mark(NamedTuple):
    """One box, pill, hatch, line, polygon or text. The shapes "shown" and "hidden" are layers of other marks."""

    shape: str
    place: Any  # A Box, the points of a line or polygon, the point of a text, or the marks of a layer.
    colour: str = INK
    strength: float = 1  # The opacity of the fill.
    stroke: float = 0  # The width of the outline. With 0, the shape is filled instead.
    live: Live = INERT
    text: str = ""
    size: float = FONT
    style: str = ""  # First "start" or "end", then "bold" or "code". All are optional.


@dataclass
class Sheet:
    """One drawing. A diagram fits itself to `width` and adds its marks, its height and its description."""

    width: float = WIDEST
    is_still: bool = True
    height: float = 0
    marks: list[Mark] = field(default_factory=list)
    summary: str = ""  # The key numbers, for a figure's repr.
    caption: str = ""  # The text under an explorer.
    is_error: bool = False  # Whether the caption is an error message, shown in place of the drawing.
    legend: dict[str, str] = field(default_factory=dict)  # The full name for each abbreviation.
    limits: dict[str, int] = field(default_factory=dict)  # Slider maximums that depend on other controls.
    # Values of the controls that a saved page should hold, however far they are from the current ones.
    destinations: list[Mapping[str, Any]] = field(default_factory=list)

    def cell(self, box: Box, colour: str, strength: float = 1, text: Any = "", live: Live = INERT) -> None:
        """Add a filled box with a gap around it. `text` may be a pair: a long form, and a short one."""
        gap = 1 if box.width > 4 else 0
        inner = Box(box.x + gap / 2, box.y + 0.5, max(box.width - gap, 1), box.height - 1)
        self.shape("box", inner, colour, strength, live)
        room = box.width - 2
        largest = FONT if box.height > 17 else SMALL_FONT
        if isinstance(text, tuple):
            text = text[0] if lettering.width(text[0], largest) < room - 4 else text[1]
        if text != "" and (size := lettering.size_to_fit(str(text), room, largest)):
            motion = Live(comes_from=live.comes_from) if live.comes_from else INERT
            ink = ink_on(colour, strength)
            self.marks.append(Mark("text", box.at(0.5, 0.5), ink, 1, 0, motion, str(text), size))

    def shape(self, shape: str, place: Any, colour: str, strength: float = 1, live: Live = INERT) -> None:
        """Add a filled box, pill, hatch or polygon."""
        self.marks.append(Mark(shape, place, colour, strength, 0, live))

    def outline(self, place: Any, colour: str = INK, stroke: float = 2, shape: str = "box") -> None:
        """Add the outline of a box, pill or polygon."""
        self.marks.append(Mark(shape, place, colour, stroke=stroke))

    def line(self, points: Sequence[Point], colour: str, stroke: float = 1, live: Live = INERT) -> None:
        """Add a line through the points."""
        self.marks.append(Mark("line", points, colour, 1, stroke, live))

    def text(self, at: Point, text: object, colour: str = INK, style: str = "", size: float = FONT) -> None:
        """Add a line of text. It is centred on the point, unless its style is "start" or "end"."""
        self.marks.append(Mark("text", at, colour, text=str(text), size=size, style=style))

    def note(self, at: Point, text: object, style: str = "") -> None:
        """Add small grey text."""
        self.text(at, text, MUTED, style, SMALL_FONT)

    def code(self, at: Point, text: str, room: float, colour: str = INK) -> None:
        """Add a line of source code, cut to fit in `room` pixels."""
        most = int(room / (SMALL_FONT * lettering.MONOSPACE_EMS))
        self.text(at, text if len(text) <= most else f"{text[: most - 1]}…", colour, "start code", SMALL_FONT)

    def label(self, box: Box, text: str) -> None:
        """Add a label to the left of a box."""
        self.text((box.x - 7, box.y + box.height / 2), text, MUTED, "end", 11.5)

    def title(self, text: str, x: float = 0, y: float = 0, room: float | None = None) -> None:
        """Add a heading, which takes TITLE_HEIGHT pixels."""
        room = (room or self.width - x) - 4
        size = max(lettering.size_to_fit(text, room, 13.5), SMALL_FONT)
        self.text((x + 2, y + 11), lettering.shortened(text, room, size), INK, "start", size)

    def nothing(self, reason: str) -> None:
        """Finish a drawing that has no data, by saying why."""
        self.text((self.width / 2, 60), reason, MUTED)
        self.height = 100

    def layer(self, tags: str, when_lit: str = "shown") -> "Sheet":
        """Return a sheet whose marks are "shown", or else "hidden", only while one of `tags` is highlighted."""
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
    """Divide `range(count)` into pages of `size`, and return the page with `chosen`. The last page is kept full."""
    first = max(0, min(chosen // size * size, count - size))
    return range(first, min(first + size, count))
