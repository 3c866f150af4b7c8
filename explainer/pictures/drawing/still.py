"""Marks as a matplotlib Figure. Nothing here touches pyplot or rcParams."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator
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
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import WIDEST, Mark, Sheet
from explainer.pictures.drawing.palette import MUTED, PAPER

DPI = 96
# On axes of fewer pixels than this, the whole drawing shrinks.
NARROWEST_AXES = 440
LONGEST_NAME = 60


class Picture(Figure):
    """A Figure that shows itself in Jupyter without pyplot, and whose `repr` gives its key numbers."""

    summary = ""
    footnote = ""
    """Text that the font cannot draw, which is shown under the picture."""

    def __repr__(self) -> str:
        return f"<Figure: {self.summary}>\n{self.footnote}".rstrip()

    def _repr_html_(self) -> str | None:
        return self.with_footnote(self.png()) if self.footnote else None

    def _repr_png_(self) -> bytes:
        return self.png()

    def png(self) -> bytes:
        """Return the picture as a PNG file's bytes."""
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=self.dpi, metadata={"Software": None})
        return png.getvalue()

    def with_footnote(self, png: bytes) -> str:
        """Return HTML of the picture above its footnote."""
        image = f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        return f'{image}<div class="tex2jax_ignore mathjax_ignore">{html_text(self.footnote)}</div>'


def new_picture(height: float, summary: str) -> Picture:
    """Return an empty figure, so many pixels tall."""
    figure = Picture(figsize=(WIDEST / DPI, height / DPI), dpi=DPI, layout="constrained", facecolor=PAPER)
    figure.summary = summary
    FigureCanvasAgg(figure)
    return figure


def expect(value: Any, kind: type, source: str) -> None:
    """Raise InputError unless a figure was given the result that it draws."""
    if not isinstance(value, kind):
        raise InputError(f"this picture needs a {kind.__name__}, from {source}, not {type(value).__name__}")


def plot(draw: Callable[[Sheet], None], ax: Axes | None = None, closing: Iterable[str] = ()) -> Picture:
    """Return a diagram as a figure, on the user's axes if given, with its legend and any closing lines."""
    room = WIDEST if ax is None else ax.bbox.width / ax.figure.dpi * DPI
    sheet = Sheet(min(max(room, NARROWEST_AXES), WIDEST))
    draw(sheet)
    pairs = sorted(sheet.legend.items())
    entries = [f"{tag} = {_cut(name)}" for tag, name in pairs if lettering.can_draw(name)]
    footnote = " \xa0 ".join(f"{tag}\xa0=\xa0{name}" for tag, name in pairs if not lettering.can_draw(name))
    if footnote and ax is None:
        entries.append("(The names in other scripts are in the text below.)")
    for line in (*_lines(entries, sheet.width - 8), *closing):
        sheet.text((2, sheet.height + 10), line, MUTED, "start", lettering.SMALL_FONT)
        sheet.height += 17
    if ax is None:
        figure = new_picture(sheet.height + 2, sheet.summary)
        figure.set_layout_engine("constrained", w_pad=0, h_pad=0)
        figure.footnote, ax = footnote, figure.add_subplot(position=(0, 0, 1, 1))
    _paint(ax, sheet)
    return cast(Picture, ax.get_figure(root=True))


def _cut(name: str) -> str:
    """Long names often differ only at the end, so the middle goes."""
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 2 :]}"


def _lines(entries: list[str], room: float) -> list[str]:
    lines: list[str] = []
    for entry in entries:
        fits = lines and lettering.width(f"{lines[-1]}    {entry}", lettering.SMALL_FONT + 1) < room
        lines.append(f"{lines.pop()}    {entry}" if fits else entry)
    return lines


def _at_rest(marks: list[Mark]) -> Iterator[Mark]:
    for mark in marks:
        if mark.shape != "shown":
            yield from _at_rest(mark.place) if mark.shape == "hidden" else (mark,)


def _paint(ax: Axes, sheet: Sheet) -> None:
    ax.set(xlim=(0, sheet.width), ylim=(sheet.height + 2, 0), aspect="equal", anchor="N")
    ax.set_axis_off()
    points = 72 / ax.figure.dpi * min(ax.bbox.width / sheet.width, ax.bbox.height / (sheet.height + 2))
    marks = list(_at_rest(sheet.marks))
    for hatch in ("////", None):
        shapes = [mark for mark in marks if mark.shape != "text" and (mark.shape == "hatch") == bool(hatch)]
        collection = PathCollection(
            [_path(mark) for mark in shapes],
            facecolors=[
                to_rgba(mark.colour, 0 if mark.stroke or hatch else mark.strength) for mark in shapes
            ],
            edgecolors=[mark.colour for mark in shapes],
            linewidths=[mark.stroke * points for mark in shapes],
            hatch=hatch,
        )
        ax.add_collection(collection, autolim=False)
    for mark in (mark for mark in marks if mark.shape == "text"):
        style: dict[str, Any] = {
            "ha": "left" if "start" in mark.style else "right" if "end" in mark.style else "center",
            "weight": "bold" if "bold" in mark.style else "normal",
            "family": lettering.FAMILY + (" Mono" if "code" in mark.style else ""),
            "size": mark.size * points,
        }
        # Taken literally, so that a dollar sign starts no formula.
        x, y, text = mark.place[0], mark.place[1] + 0.36 * mark.size, lettering.drawable(mark.text)
        ax.text(x, y, text, color=mark.colour, parse_math=False, in_layout=False, **style)


def _path(mark: Mark) -> Path:
    if mark.shape == "line":
        return Path(mark.place)
    if mark.shape == "polygon":
        corners = list(mark.place)
    elif mark.shape == "pill":
        (x, y, width, height), turn = mark.place, np.linspace(-np.pi / 2, np.pi / 2, 13)
        end = min(width, height) / 2 * np.column_stack([np.cos(turn), np.sin(turn)])
        end[:, 0] += max(width - height, 0) / 2
        corners = list(np.concatenate([end, -end]) + np.array([x + width / 2, y + height / 2]))
    else:
        corners = [mark.place.at(*corner) for corner in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return Path([*corners, corners[0]], closed=True)
