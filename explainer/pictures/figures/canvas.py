"""The figure, and the few strokes that every drawing is made of. Nothing here touches pyplot or rcParams."""

import base64
import io
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from matplotlib.textpath import TextToPath
from matplotlib.ticker import EngFormatter, MaxNLocator

from explainer.base.report import InputError
from explainer.base.tables import html_text
from explainer.data.columns import Column
from explainer.pictures.drawing.palette import INK, LINE, MUTED, PAPER

Colour = str | tuple[float, float, float]

WIDTH = 10.0
DPI = 96
FONT = 9.0
SMALLEST_FONT = 6.5
# The share of a panel's width that is left once the layout has made room for its labels.
USABLE = 0.86


class Picture(Figure):
    """A Figure that shows itself in Jupyter without pyplot, and whose `repr` gives its key numbers."""

    summary = ""
    footnote = ""
    """Text that the font cannot draw, which is shown under the picture."""

    def __repr__(self) -> str:
        return f"<Figure: {self.summary}>" + f"\n{self.footnote}" * bool(self.footnote)

    def _repr_html_(self) -> str | None:
        if not self.footnote:
            return None
        png = base64.b64encode(self._repr_png_()).decode()
        return f'<img src="data:image/png;base64,{png}">{as_html(self.footnote)}'

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=self.dpi, metadata={"Software": None})
        return png.getvalue()


@dataclass(frozen=True)
class Scene:
    """A drawing in two layers. `light(...)` adds the part that a slider moves, and returns its caption."""

    figure: Figure
    light: Callable[..., str]


def as_html(text: str, style: str = "white-space:pre-wrap") -> str:
    """Return text that goes with a picture."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{html_text(text)}</div>'


def can_draw(text: str) -> bool:
    """Return whether the font has every character, and none of them runs from right to left."""
    if text.isascii():
        return text.replace("\n", "").isprintable()
    font = get_font(findfont(FontProperties()))
    return all(
        font.get_char_index(ord(each)) and unicodedata.bidirectional(each) not in ("R", "AL") for each in text
    )


def drawable(text: object) -> str:
    """Return text with a question mark for each character that matplotlib would warn of."""
    whole = str(text)
    return whole if can_draw(whole) else "".join(each if can_draw(each) else "?" for each in whole)


def new_picture(height: float, summary: str, width: float = WIDTH) -> Picture:
    """Return an empty figure."""
    figure = Picture(figsize=(width, height), dpi=DPI, layout="constrained", facecolor=PAPER)
    figure.summary = summary
    FigureCanvasAgg(figure)
    return figure


def one_panel(ax: Axes | None, height: float, summary: str) -> tuple[Figure, Axes]:
    """Return the user's axes and their figure, or new ones."""
    if ax is None:
        ax = new_picture(height, summary).add_subplot()
    return cast(Figure, ax.get_figure(root=True)), ax


def expect(value: Any, kind: type, source: str) -> None:
    """Raise InputError unless a figure was given the result that it draws."""
    if not isinstance(value, kind):
        raise InputError(f"this picture needs a {kind.__name__}, from {source}, not {type(value).__name__}")


def write(ax: Axes, x: float, y: float, text: object, size: float = FONT, **style: Any) -> Text:
    """Add centred text, taken literally: a dollar sign starts no formula."""
    defaults: dict[str, Any] = {"ha": "center", "va": "center", "color": INK, "zorder": 4}
    return ax.text(x, y, drawable(text), fontsize=size, parse_math=False, **(defaults | style))


def title(ax: Axes, text: str) -> None:
    """Give a panel its title, shrunk if the panel is narrow."""
    widest = max(1.0, *(text_points(line) for line in text.split("\n")))
    size = min(FONT + 1.5, max(SMALLEST_FONT, FONT * panel_points(ax) / widest))
    ax.set_title(drawable(text), loc="left", fontsize=size, color=INK, parse_math=False)


def chart(ax: Axes, xlabel: str, ylabel: str) -> None:
    """Style a panel with two whole-numbered axes."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(LINE)
    ax.tick_params(labelsize=FONT - 0.5, colors=MUTED, length=2)
    for axis, label, ticks in ((ax.xaxis, xlabel, 8), (ax.yaxis, ylabel, 4)):
        axis.set_label_text(label, fontsize=FONT, color=MUTED)
        axis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(EngFormatter(sep=""))


def diagram(
    ax: Axes, x: tuple[float, float], y: tuple[float, float], rows: dict[float, str] | None = None
) -> None:
    """Style a panel with no axes, but for the names of its rows."""
    ax.set(xlim=x, ylim=y, xticks=[], facecolor="none")
    ax.spines[:].set_visible(False)
    ax.set_yticks(list(rows or {}), list(map(drawable, (rows or {}).values())), parse_math=False)
    ax.tick_params(length=0, labelsize=FONT, colors=MUTED)


def boxes(
    ax: Axes, left: Any, top: Any, width: Any, height: Any, colours: Any, **style: Any
) -> PolyCollection:
    """Add many rectangles as one artist. Any of the four measures may be one number for all."""
    x, y, w, h = np.broadcast_arrays(*(np.atleast_1d(part) for part in (left, top, width, height)))
    corners = np.stack([(x, y), (x + w, y), (x + w, y + h), (x, y + h)]).transpose(2, 0, 1)
    defaults: dict[str, Any] = {"edgecolors": PAPER, "linewidths": 0.8}
    collection = PolyCollection(list(corners), facecolors=colours, **(defaults | style))
    ax.add_collection(collection, autolim=False)
    return collection


def nothing_to_draw(ax: Axes, reason: str) -> None:
    """Fill a panel that has no data."""
    diagram(ax, (0, 1), (0, 1))
    write(ax, 0.5, 0.5, reason, color=MUTED)


def panel_points(ax: Axes) -> float:
    """Return about how wide a panel will be, in points."""
    figure = cast(Figure, ax.get_figure(root=True))
    spec = ax.get_subplotspec()
    if spec is None or not isinstance(figure, Picture):
        return float(ax.bbox.width * 72 / figure.dpi)
    ratios = np.array(spec.get_gridspec().get_width_ratios(), float)
    return float(ratios[spec.colspan].sum() / ratios.sum() * figure.get_figwidth() * 72 * USABLE)


@lru_cache(maxsize=4096)
def text_points(text: str, size: float = FONT) -> float:
    """Return the width of a line of text, in points."""
    return float(
        TextToPath().get_text_width_height_descent(drawable(text), FontProperties(size=size), ismath=False)[0]
    )


def size_to_fit(texts: Iterable[object], points: float) -> float | None:
    """Return the largest font at which every text fits in `points`, or None if it would be too small."""
    widest = max(
        (text_points(text) for text in sorted(sorted(set(map(str, texts))), key=len)[-64:]), default=1.0
    )
    size = min(FONT, FONT * (points - 1.5) / max(widest, 1.0))
    return size if size >= SMALLEST_FONT else None


def shortened(text: object, length: int = 14) -> str:
    """Return a label on one line, cut to `length` characters."""
    line = drawable(" ".join(str(text).split()))
    return line if len(line) <= length else f"{line[: length - 1]}…"


def peaks(values: Column, most: int = 600) -> tuple[Column, Column]:
    """Return the edges of at most `most` runs of values, and the largest in each: a hub is never lost."""
    edges = np.unique(np.linspace(0, len(values), min(most, len(values)) + 1).astype(np.int64))
    return edges, np.maximum.reduceat(values, edges[:-1])
