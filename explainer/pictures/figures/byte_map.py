"""A struct's bytes, eight to a line."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts import Field, Layout
from explainer.layouts.pairing import pair_fields, plain_name
from explainer.pictures.drawing.palette import ALERT, LINE, MUTED, PAPER, RELATIONS, tint
from explainer.pictures.figures import canvas
from explainer.pictures.figures.canvas import boxes, write

LINE_BYTES = 8
MAX_MAPPED_BYTES = 192
MAX_LISTED_FIELDS = 24
SHADES = (0.2, 0.42, 0.3, 0.52)
HOLE: dict[str, Any] = {"edgecolors": LINE, "hatch": "////", "linewidths": 0}


def plot_layout(
    layout: Layout,
    other: Layout | None = None,
    *,
    ax: Axes | None = None,
    data: bytes | None = None,
    titles: tuple[str, ...] = (),
) -> Figure:
    """Return the byte map of a layout, or of two side by side with their differences outlined.

    Padding is hatched, and `data` is written into the bytes. A union or a large struct gets a bar a field.

    >>> from explainer.layouts import catalog
    >>> plot_layout(catalog.layout("DML_BINDING_TABLE_DESC", "i686-pc-windows-msvc"))
    <Figure: DML_BINDING_TABLE_DESC is 24 bytes, 4 of padding>
    """
    layouts = [layout] if other is None else [layout, other]
    for each in layouts:
        canvas.expect(each, Layout, "a source's layout()")
    if other is not None and ax is not None:
        raise InputError("two layouts take two panels, so ax= cannot be given")
    as_map = all(each.size <= MAX_MAPPED_BYTES and not _overlaps(each) for each in layouts)
    lines = max(
        -(-each.size // LINE_BYTES) if as_map else min(len(each.fields), MAX_LISTED_FIELDS)
        for each in layouts
    )
    height = 0.85 + (0.5 if data else 0.34) * max(lines, 1)
    summary = " and ".join(f"{counted(each.size, 'byte')}, {each.padding:,} of padding" for each in layouts)
    summary = f"{layout.name} is {summary}"
    marked: list[set[str]] = [set()]
    if other is None:
        figure, ax = canvas.one_panel(ax, height, summary)
        panels = [ax]
    else:
        marked = _differing(layout, other)
        figure = canvas.new_picture(
            height, f"{summary}; {counted(len(marked[0] | marked[1]), 'field')} marked"
        )
        panels = list(figure.subplots(1, 2))
    for position, (panel, each) in enumerate(zip(panels, layouts, strict=True)):
        name = (
            titles[position]
            if position < len(titles)
            else f"{canvas.shortened(each.name, 36)} on {each.target}"
        )
        canvas.title(panel, f"{name}\n{counted(each.size, 'byte')}, aligned to {each.align}")
        if not each.size:
            canvas.nothing_to_draw(panel, "It takes no bytes.")
        elif as_map:
            _draw_map(panel, each, lines, marked[position], data)
        else:
            _draw_bars(panel, each, lines, marked[position])
    return figure


def _overlaps(layout: Layout) -> bool:
    return layout.is_union and len(layout.fields) > 1


def _differing(first: Layout, second: Layout) -> list[set[str]]:
    pairing = pair_fields(first, second)
    moved = [(a, b) for a, b in pairing.pairs if (a.offset, a.size, a.bits) != (b.offset, b.size, b.bits)]
    sides = ([*pairing.only_first, *(a for a, _ in moved)], [*pairing.only_second, *(b for _, b in moved)])
    return [{member.name for member in side if member.size} for side in sides]


def _shade(layout: Layout, member: Field) -> canvas.Colour:
    """A field keeps its shade when the fields are reordered."""
    return tint(
        RELATIONS["xy"],
        SHADES[
            sorted(plain_name(f.name) for f in layout.fields).index(plain_name(member.name)) % len(SHADES)
        ],
    )


def _pieces(start: float, end: float) -> Iterator[tuple[float, int, float]]:
    """Yield the left edge, line and width of each part of a span of bytes."""
    while start < end:
        line, left = divmod(start, LINE_BYTES)
        width = min(end - start, LINE_BYTES - left)
        yield left, int(line), width
        start += width


def _draw_map(ax: Axes, layout: Layout, lines: int, marked: set[str], data: bytes | None) -> None:
    rows = {line + 0.5: str(line * LINE_BYTES) for line in range(-(-layout.size // LINE_BYTES))}
    canvas.diagram(ax, (-0.03, LINE_BYTES + 0.03), (lines + 0.03, -0.55), rows)
    byte = canvas.panel_points(ax) / LINE_BYTES
    for column in range(LINE_BYTES):
        write(ax, column + 0.5, -0.27, f"+{column}", canvas.FONT - 1.5, color=MUTED)
    level = 0.32 if data else 0.5
    for hole in layout.holes:
        for left, line, width in _pieces(hole.offset, hole.offset + hole.size):
            boxes(ax, left, line + 0.04, width, 0.92, PAPER, **HOLE)
            if width > 1 and not data:
                write(
                    ax,
                    left + width / 2,
                    line + level,
                    "padding",
                    color=MUTED,
                    bbox={"color": PAPER, "pad": 1.5},
                )
    for member in layout.fields:
        first, bits = member.bits or (0, 8 * member.size)
        pieces = list(_pieces(member.offset + first / 8, member.offset + (first + bits) / 8))
        for left, line, width in pieces:
            style = (
                {"edgecolors": ALERT, "linewidths": 1.6, "zorder": 3}
                if member.name in marked
                else {"linewidths": 1.6}
            )
            inset = 0.025 if member.name in marked and width > 0.2 else 0
            boxes(
                ax,
                left + inset,
                line + 0.04 + inset,
                width - 2 * inset,
                0.92 - 2 * inset,
                [_shade(layout, member)],
                **style,
            )
            is_widest = (left, line, width) == max(pieces, key=lambda piece: piece[2])
            names = [f"{member.name}: {member.type_name}"] * is_widest + [member.name]
            names += [
                canvas.shortened(member.name, length)
                for length in range(min(len(member.name), 40) - 1, 2, -1)
            ]
            for name in names:
                if size := canvas.size_to_fit([name], byte * width - 4):
                    if size < canvas.FONT - 1 and name == names[0] != member.name:
                        continue
                    write(ax, left + width / 2, line + level, name, size)
                    break
    for offset, value in enumerate((data or b"")[: layout.size]):
        line, column = divmod(offset, LINE_BYTES)
        ink: dict[str, Any] = {"weight": "bold"} if value else {"color": MUTED}
        write(ax, column + 0.5, line + 0.72, f"{value:02x}", canvas.FONT - 1, family="monospace", **ink)


def _draw_bars(ax: Axes, layout: Layout, lines: int, marked: set[str]) -> None:
    shown = layout.fields[:MAX_LISTED_FIELDS]
    more = (
        f" (the first {len(shown)} of {len(layout.fields):,} fields)"
        if len(shown) < len(layout.fields)
        else ""
    )
    canvas.chart(ax, f"byte{more}", "")
    ax.set(xlim=(0, layout.size), ylim=(lines, 0))
    names = [canvas.shortened(member.name, 20) for member in shown]
    ax.set_yticks([line + 0.5 for line in range(len(shown))], names, parse_math=False)
    for hole in layout.holes:
        boxes(ax, hole.offset, 0, hole.size, lines, PAPER, **HOLE)
    for line, member in enumerate(shown):
        edge = ALERT if member.name in marked else RELATIONS["xy"]
        boxes(
            ax,
            member.offset,
            line + 0.15,
            member.size,
            0.7,
            [_shade(layout, member)],
            edgecolors=edge,
            linewidths=1.2,
        )
