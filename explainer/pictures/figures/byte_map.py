"""A struct's bytes, eight to a line."""

from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.report import InputError
from explainer.base.tables import counted
from explainer.layouts import Field, Layout
from explainer.layouts.pairing import pair_fields, plain_name
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Box, Drag, Live, Sheet
from explainer.pictures.drawing.palette import ALERT, BLUE, INK, LINE, MUTED, PAPER
from explainer.pictures.drawing.still import expect, plot

LINE_BYTES, MAX_MAPPED_BYTES, MAX_LISTED_FIELDS = 8, 192, 24
SHADES = (0.2, 0.42, 0.3, 0.52)
TOP = 58
# An explorer's map must leave room on the screen for its controls.
TALLEST_LIVE_MAP = 264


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
        expect(each, Layout, "a source's layout()")
    if other is not None and ax is not None:
        raise InputError("two layouts take two panels, so ax= cannot be given")
    return plot(lambda sheet: draw_layouts(sheet, layouts, titles, data), ax)


def draw_layouts(sheet: Sheet, layouts: list[Layout], titles: tuple[str, ...], data: bytes | None) -> None:
    """Draw one layout or two. In a live picture the first one's fields can be dragged, so it keeps its place."""
    overlaps = any(each.is_union and len(each.fields) > 1 for each in layouts)
    size, fields = max(each.size for each in layouts), max(len(each.fields) for each in layouts)
    as_map = size <= MAX_MAPPED_BYTES and not overlaps
    lines = max(1, -(-size // LINE_BYTES) if as_map else min(fields, MAX_LISTED_FIELDS))
    tall = 48 if data else 32 if sheet.is_still else min(36, max(13, TALLEST_LIVE_MAP / lines))
    sizes = " and ".join(f"{counted(each.size, 'byte')}, {each.padding:,} of padding" for each in layouts)
    sheet.summary, sheet.height = f"{layouts[0].name} is {sizes}", TOP + lines * tall + 2
    marked = _differing(*layouts) if len(layouts) > 1 else [set()]
    room = sheet.width / len(layouts)
    wide = room if sheet.is_still else sheet.width / 2
    if len(layouts) > 1:
        sheet.summary += f"; {counted(len(marked[0] | marked[1]), 'field')} marked"
    elif not sheet.is_still:
        sheet.text((1.5 * wide, TOP + 18), "Drag a field, or point at a hole.", MUTED)
    for side, each in enumerate(layouts):
        name, gutter = (
            f"{lettering.shortened(each.name, room / 2)} on {each.target}",
            30 if as_map else min(wide / 4, 150),
        )
        more = (
            ""
            if as_map or len(each.fields) <= lines
            else f": the first {lines} of {len(each.fields):,} fields"
        )
        sheet.title(titles[side] if side < len(titles) else name, side * wide, room=room)
        sheet.title(f"{counted(each.size, 'byte')}, aligned to {each.align}{more}", side * wide, 18, room)
        panel = _Panel(sheet, Box(side * wide + gutter, TOP, wide - gutter - 10, tall), each, as_map)
        if each.size:
            panel.draw_holes(is_named=not data)
            panel.draw_fields(marked[side], not side, data if as_map else None)
        else:
            sheet.text(panel.line.at(0.5, 0.5), "It takes no bytes.", MUTED)


def _differing(first: Layout, second: Layout) -> list[set[str]]:
    pairing = pair_fields(first, second)
    moved = [(a, b) for a, b in pairing.pairs if (a.offset, a.size, a.bits) != (b.offset, b.size, b.bits)]
    sides = ([*pairing.only_first, *(a for a, _ in moved)], [*pairing.only_second, *(b for _, b in moved)])
    return [{member.name for member in side if member.size} for side in sides]


class _Panel(NamedTuple):
    """One layout, from its first `line` down: a map of its bytes, or else a bar for each field."""

    sheet: Sheet
    line: Box
    layout: Layout
    as_map: bool

    def boxes(self, start: float, end: float, bars: range = range(0)) -> Iterator[Box]:
        """Yield a box for each line of the map that some bytes are on, or else one across some of the bars."""
        tall, size = self.line.height, self.layout.size
        if not self.as_map:
            across = self.line.column(start / size, (end - start) / size)
            yield across.lowered(bars.start * tall + 1, len(bars) * tall - 2)
        while self.as_map and start < end:
            line, left = divmod(start, LINE_BYTES)
            width = min(end - start, LINE_BYTES - left)
            yield self.line.column(left / LINE_BYTES, width / LINE_BYTES).lowered(line * tall + 1, tall - 2)
            start += width

    def draw_holes(self, is_named: bool) -> None:
        sheet, line, layout, as_map = self
        heads = {(byte + 0.5) / LINE_BYTES: f"+{byte}" for byte in range(LINE_BYTES)}
        for share, text in (heads if as_map else {0: "byte 0", 0.96: f"{layout.size:,}"}).items():
            sheet.note((line.x + share * line.width, TOP - 8), text)
        for offset in range(0, layout.size if as_map else 0, LINE_BYTES):
            sheet.label(line.lowered(offset / LINE_BYTES * line.height), str(offset))
        for hole in layout.holes[: None if as_map else 2 * MAX_LISTED_FIELDS]:
            tip = f"A hole of {counted(hole.size, 'byte')} at offset {hole.offset:,}: {hole.reason}."
            bars = range(len(layout.fields[:MAX_LISTED_FIELDS]))
            for box in self.boxes(hole.offset, hole.offset + hole.size, bars):
                sheet.shape("hatch", box, LINE, 1, Live(f"hole{line.x:.0f}.{hole.offset}", tip))
                if as_map and is_named and box.width > 70:
                    x, y = box.at(0.5, 0.5)
                    sheet.shape("box", Box(x - 28, y - 7, 56, 14), PAPER)
                    sheet.text((x, y), "padding", MUTED)

    def draw_fields(self, marked: set[str], can_move: bool, data: bytes | None) -> None:
        sheet, line, layout, as_map = self
        # A field keeps its number, and so its shade, when the fields are reordered.
        numbers = {name: n for n, name in enumerate(sorted((f.name for f in layout.fields), key=plain_name))}
        places = []
        for position, member in enumerate(layout.fields[: None if as_map else MAX_LISTED_FIELDS]):
            first, bits = member.bits or (0, 8 * member.size)
            span = member.offset + first / 8, member.offset + (first + bits) / 8
            places.append(list(self.boxes(*span, range(position, position + 1))))
        stops = [(position, *box) for position, pieces in enumerate(places) for box in pieces]
        for position, (member, pieces) in enumerate(zip(layout.fields, places, strict=False)):
            where = f"{counted(member.size, 'byte')} at offset {member.offset:,}, aligned to {member.align}."
            live = Live(f"field{numbers[member.name]}", f"{member.name}: {member.type_name}\n{where}")
            if can_move and not sheet.is_still:
                drag = Drag("move it", "position", position, stops=stops)
                live = live._replace(sets={"field": member.name}, drag=drag)
            if not as_map:
                sheet.label(
                    line.lowered(position * line.height),
                    lettering.shortened(member.name, min(line.width / 3.2, 140)),
                )
            for box in pieces:
                sheet.cell(box, BLUE, SHADES[numbers[member.name] % len(SHADES)], "", live)
                if member.name in marked or not as_map:  # A bar may be too thin to see without an edge.
                    inside = Box(box.x + 1, box.y + 1, max(box.width - 2, 1), box.height - 2)
                    sheet.outline(inside, ALERT if member.name in marked else BLUE, 1.6)
                if as_map:
                    is_widest = box == max(pieces, key=lambda each: each.width)
                    _name(sheet, box.lowered(-9 if data else 0), member, is_widest)
        for offset, value in enumerate((data or b"")[: layout.size]):
            at = next(self.boxes(offset, offset + 1)).at(0.5, 0.74)
            sheet.text(at, f"{value:02x}", INK if value else MUTED, "code bold" if value else "code", 11)


def _name(sheet: Sheet, box: Box, member: Field, is_widest: bool) -> None:
    typed, room = f"{member.name}: {member.type_name}", box.width - 6
    has_room = is_widest and lettering.size_to_fit(typed, room) >= lettering.SMALL_FONT
    text = typed if has_room else lettering.shortened(member.name, room, lettering.SMALLEST_FONT)
    if size := lettering.size_to_fit(text, room, min(12, box.height - 1)):
        sheet.text(box.at(0.5, 0.5), text, size=size)
