"""The figure, and the few strokes that every drawing is made of. Nothing here touches pyplot or rcParams."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import TextToPath
from matplotlib.ticker import EngFormatter, MaxNLocator

from explainer.base.report import InputError
from explainer.data.columns import Column
from explainer.pictures.figures.palette import INK, LINE, MUTED, PAPER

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

    def __repr__(self) -> str:
        return f"<Figure: {self.summary}>"

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=self.dpi, metadata={"Software": None})
        return png.getvalue()


@dataclass(frozen=True)
class Scene:
    """A drawing in two layers. `light(...)` adds the part that a slider moves, and returns its caption."""

    figure: Figure
    light: Callable[..., str]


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
    return ax.text(x, y, str(text), fontsize=size, parse_math=False, **(defaults | style))


def title(ax: Axes, text: str) -> None:
    """Give a panel its title, shrunk if the panel is narrow."""
    widest = max(1.0, *(text_points(line) for line in text.split("\n")))
    size = min(FONT + 1.5, max(SMALLEST_FONT, FONT * panel_points(ax) / widest))
    ax.set_title(text, loc="left", fontsize=size, color=INK, parse_math=False)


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
    ax.set_yticks(list(rows or {}), list((rows or {}).values()), parse_math=False)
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
    return float(TextToPath().get_text_width_height_descent(text, FontProperties(size=size), ismath=False)[0])


def size_to_fit(texts: Iterable[object], points: float) -> float | None:
    """Return the largest font at which every text fits in `points`, or None if it would be too small."""
    widest = max((text_points(text) for text in sorted(map(str, texts), key=len)[-8:]), default=1.0)
    size = min(FONT, FONT * (points - 1.5) / max(widest, 1.0))
    return size if size >= SMALLEST_FONT else None


def shortened(text: object, length: int = 14) -> str:
    """Return a label on one line, cut to `length` characters."""
    line = " ".join(str(text).split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def names_of(keys: Sequence[int] | Column, labels: Column | None) -> list[str]:
    """Return what the pictures call each key."""
    return [shortened(key if labels is None or key >= len(labels) else labels[key]) for key in keys]


def short_names(keys: Column, labels: Column | None) -> dict[int, str]:
    """Return what to write in a small cell for each key: its label if every label is short, or else the key."""
    is_short = labels is not None and len(labels) <= 1000 and all(len(str(label)) <= 2 for label in labels)
    return dict(zip(keys.tolist(), names_of(keys, labels if is_short else None), strict=True))


def peaks(values: Column, most: int = 600) -> tuple[Column, Column]:
    """Return the edges of at most `most` runs of values, and the largest in each: a hub is never lost."""
    edges = np.unique(np.linspace(0, len(values), min(most, len(values)) + 1).astype(np.int64))
    return edges, np.maximum.reduceat(values, edges[:-1])
