"""Renders a sheet as a matplotlib Figure, without using pyplot or changing rcParams."""

import base64
import io
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path

from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.pictures.drawing import dark_theme, lettering
from explainer.pictures.drawing.marks import WIDEST, Mark, Sheet
from explainer.pictures.drawing.palette import PAPER

DPI = 96
NARROWEST_AXES = 440  # On narrower axes, the whole drawing is scaled down.
LONGEST_NAME = 60
ALIGNMENTS = {"start": "left", "end": "right"}


class Picture(Figure):
    """A Figure that Jupyter can display without pyplot, and whose `repr` gives its key numbers."""

    summary = ""
    footnote = ""  # Names that the font cannot draw, shown as text under the picture.

    def __repr__(self) -> str:
        return f"<Figure: {self.summary}>\n{self.footnote}".rstrip()

    def _repr_html_(self) -> str | None:
        return self.with_footnote(self.png()) if self.footnote else None

    def png(self) -> bytes:
        """Return the picture as the bytes of a PNG file."""
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=self.dpi, metadata=dark_theme.METADATA)
        return png.getvalue()

    def _repr_png_(self) -> bytes:
        dark_theme.send_style()
        return self.png()

    def with_footnote(self, png: bytes) -> str:
        """Return HTML that shows the picture above its footnote."""
        image = f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        return f'{image}<div class="tex2jax_ignore mathjax_ignore">{html_text(self.footnote)}</div>'


def expect(value: Any, kind: type, source: str) -> None:
    """Raise InputError unless the argument has the type that a picture draws."""
    if not isinstance(value, kind):
        raise InputError(f"this picture needs a {kind.__name__}, from {source}, not {type(value).__name__}")


def new_picture(height: float, summary: str) -> Picture:
    """Return an empty figure that is `height` pixels tall."""
    figure = Picture(figsize=(WIDEST / DPI, height / DPI), dpi=DPI, layout="constrained", facecolor=PAPER)
    figure.summary = summary
    FigureCanvasAgg(figure)
    return figure


def new_sheet(ax: Axes | None, summary: str = "") -> Sheet:
    """Return an empty sheet that fits the user's axes, or a new figure if there are none."""
    width = WIDEST if ax is None else ax.bbox.width / ax.figure.dpi * DPI
    return Sheet(min(max(width, NARROWEST_AXES), WIDEST), summary=summary)


def to_figure(sheet: Sheet, ax: Axes | None = None, last_line: str = "") -> Picture:
    """Render a finished sheet and its legend, on the user's axes or in a new figure."""
    entries, undrawable = [], []
    for abbreviation, name in sorted(sheet.legend.items()):
        if lettering.can_draw(name):
            entries.append(f"{abbreviation} = {_without_middle(name)}")
        else:
            undrawable.append(f"{abbreviation}\xa0=\xa0{name}")
    if undrawable and ax is None:
        entries.append("(The names in other scripts are in the text below.)")
    for line in filter(None, [*_wrapped(entries, sheet.width - 8), last_line]):
        sheet.note((2, sheet.height + 10), line, "start")
        sheet.height += 17
    if ax is None:
        figure = new_picture(sheet.height + 2, sheet.summary)
        figure.set_layout_engine("constrained", w_pad=0, h_pad=0)
        figure.footnote = " \xa0 ".join(undrawable)
        ax = figure.add_subplot(position=(0, 0, 1, 1))
    _paint(ax, sheet)
    return cast(Picture, ax.get_figure(root=True))


def _without_middle(name: str) -> str:
    """Shorten a long name in the middle, since long names often differ only at the end."""
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 2 :]}"


def _wrapped(entries: list[str], room: float) -> list[str]:
    lines = entries[:1]
    for entry in entries[1:]:
        if lettering.width(f"{lines[-1]}    {entry}", lettering.SMALL_FONT + 1) < room:
            lines[-1] += f"    {entry}"
        else:
            lines.append(entry)
    return lines


def _visible(marks: list[Mark]) -> Iterator[Mark]:
    """Yield the marks that are visible while nothing is highlighted."""
    for mark in marks:
        if mark.shape == "hidden":
            yield from _visible(mark.place)
        elif mark.shape != "shown":
            yield mark


def _paint(ax: Axes, sheet: Sheet) -> None:
    ax.set(xlim=(0, sheet.width), ylim=(sheet.height + 2, 0), aspect="equal", anchor="N")
    ax.set_axis_off()
    scale = min(ax.bbox.width / sheet.width, ax.bbox.height / (sheet.height + 2))
    points_per_pixel = 72 / ax.figure.dpi * scale
    marks = list(_visible(sheet.marks))
    hatched = [mark for mark in marks if mark.shape == "hatch"]
    plain = [mark for mark in marks if mark.shape not in ("hatch", "text")]
    for shapes, hatch in ((hatched, "////"), (plain, None)):
        fills = [to_rgba(mark.colour, 0 if mark.stroke or hatch else mark.strength) for mark in shapes]
        collection = PathCollection([_path(mark) for mark in shapes], facecolors=fills, hatch=hatch)
        collection.set_edgecolor([mark.colour for mark in shapes])
        collection.set_linewidth([mark.stroke * points_per_pixel for mark in shapes])
        ax.add_collection(collection, autolim=False)
    for mark in (mark for mark in marks if mark.shape == "text"):
        style: dict[str, Any] = {
            "ha": ALIGNMENTS.get(mark.style.partition(" ")[0], "center"),
            "weight": "bold" if "bold" in mark.style else "normal",
            "family": f"{lettering.FAMILY} Mono" if "code" in mark.style else lettering.FAMILY,
            "size": mark.size * points_per_pixel,
            "parse_math": False,  # A dollar sign in a user's text must not start a formula.
        }
        x, baseline = mark.place[0], mark.place[1] + 0.36 * mark.size
        ax.text(x, baseline, lettering.drawable(mark.text), color=mark.colour, in_layout=False, **style)


def _path(mark: Mark) -> Path:
    if mark.shape == "line":
        return Path(mark.place)
    if mark.shape == "polygon":
        corners = list(mark.place)
    elif mark.shape == "pill":  # Two half circles.
        box, angles = mark.place, np.linspace(-np.pi / 2, np.pi / 2, 13)
        right_end = min(box.width, box.height) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
        right_end[:, 0] += max(box.width - box.height, 0) / 2
        corners = list(np.concatenate([right_end, -right_end]) + box.at(0.5, 0.5))
    else:
        corners = [mark.place.at(*corner) for corner in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return Path([*corners, corners[0]], closed=True)
