"""The picture of a struct's bytes, eight to a line, which makes its padding visible."""

from collections.abc import Iterator, Sequence
from math import ceil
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
from explainer.pictures.drawing.still import expect, new_sheet, to_figure

LINE_BYTES, MAX_MAPPED_BYTES, MAX_BARS = 8, 192, 24
SHADES = (0.2, 0.42, 0.3, 0.52)
TOP = 58
TALLEST_LIVE_MAP = 264  # An explorer's map must leave room on the screen for its controls.


def plot_layout(
    layout: Layout,
    other: Layout | None = None,
    *,
    ax: Axes | None = None,
    data: bytes | None = None,
    titles: tuple[str, ...] = (),
) -> Figure:
    """Return the byte map of a layout, or of two side by side with their differences outlined.

    Padding is hatched, and `data` is written into the bytes. A union or a large struct gets one bar per field.

    >>> from explainer.layouts import catalog
    >>> plot_layout(catalog.layout("DML_BINDING_TABLE_DESC", "i686-pc-windows-msvc"))
    <Figure: DML_BINDING_TABLE_DESC is 24 bytes, 4 of padding>
    """
    layouts = [layout] if other is None else [layout, other]
    for given in layouts:
        expect(given, Layout, "a source's layout()")
    if other is not None and ax is not None:
        raise InputError("two layouts need two panels, so ax= cannot be given")
    sheet = new_sheet(ax)
    draw_layouts(sheet, layouts, titles, data or b"")
    return to_figure(sheet, ax)


def draw_layouts(sheet: Sheet, layouts: list[Layout], titles: Sequence[str] = (), data: bytes = b"") -> None:
    """Draw one layout or two. An explorer always leaves room for two, so the first stays put during a drag."""
    largest = max(layout.size for layout in layouts)
    has_overlaps = any(layout.is_union and len(layout.fields) > 1 for layout in layouts)
    as_map = largest <= MAX_MAPPED_BYTES and not has_overlaps
    bars = min(max(len(layout.fields) for layout in layouts), MAX_BARS)
    lines = max(1, ceil(largest / LINE_BYTES) if as_map else bars)
    still_height = 48 if data else 32
    line_height = still_height if sheet.is_still else min(36, max(13, TALLEST_LIVE_MAP / lines))
    sheet.height = TOP + lines * line_height + 2
    sizes = [f"{counted(layout.size, 'byte')}, {layout.padding:,} of padding" for layout in layouts]
    sheet.summary = f"{layouts[0].name} is {' and '.join(sizes)}"
    marked = _differing_fields(*layouts) if len(layouts) > 1 else [set()]
    room = sheet.width / len(layouts)
    width = room if sheet.is_still else sheet.width / 2
    gutter = 30 if as_map else min(width / 4, 150)
    can_drag = not layouts[0].has_bit_fields
    if len(layouts) > 1:
        sheet.summary += f"; {counted(len(marked[0] | marked[1]), 'field')} marked"
    elif not sheet.is_still:
        prompt = "Drag a field, or point at a hole." if can_drag else "Point at a field or a hole."
        sheet.text((1.5 * width, TOP + 18), prompt, MUTED)
    for side, layout in enumerate(layouts):
        name = f"{lettering.shortened(layout.name, room / 2)} on {layout.target}"
        subtitle = f"{counted(layout.size, 'byte')}, aligned to {layout.align}"
        if not as_map and len(layout.fields) > lines:
            subtitle += f": the first {lines} of {len(layout.fields):,} fields"
        sheet.title(titles[side] if side < len(titles) else name, side * width, room=room)
        sheet.title(subtitle, side * width, 18, room)
        line = Box(side * width + gutter, TOP, width - gutter - 10, line_height)
        if layout.size:
            panel = _Panel(sheet, line, layout, as_map)
            panel.draw_axes_and_holes(with_labels=as_map and not data)
            panel.draw_fields(marked[side], can_drag and side == 0, data=data if as_map else b"")
        else:
            sheet.text(line.at(0.5, 0.5), "It takes no bytes.", MUTED)


def _differing_fields(first: Layout, second: Layout) -> list[set[str]]:
    """Return, for each layout, the names of the fields that the other lacks or places differently."""
    pairing = pair_fields(first, second)
    moved = [(a, b) for a, b in pairing.pairs if (a.offset, a.size, a.bits) != (b.offset, b.size, b.bits)]
    sides = [pairing.unpaired[side] + [pair[side] for pair in moved] for side in (0, 1)]
    return [{field.name for field in side if field.size} for side in sides]


class _Panel(NamedTuple):
    """One layout, drawn from the box `line` downward: as a map of its bytes, or else as one bar per field."""

    sheet: Sheet
    line: Box
    layout: Layout
    as_map: bool

    def boxes(self, start: float, end: float, first_bar: int = 0, bars: int = 1) -> Iterator[Box]:
        """Yield the boxes of a range of bytes: one on each line of the map, or else one that spans `bars`."""
        height = self.line.height
        if not self.as_map:
            span = self.line.split(self.layout.size).column(start, end - start)
            yield span.lowered(first_bar * height + 1, bars * height - 2)
        while self.as_map and start < end:
            line, column = divmod(start, LINE_BYTES)
            count = min(end - start, LINE_BYTES - column)
            yield self.line.split(LINE_BYTES).column(column, count).lowered(line * height + 1, height - 2)
            start += count

    def draw_axes_and_holes(self, with_labels: bool) -> None:
        sheet, line, layout, as_map = self
        headings = {(byte + 0.5) / LINE_BYTES: f"+{byte}" for byte in range(LINE_BYTES)}
        for across, text in (headings if as_map else {0: "byte 0", 0.96: f"{layout.size:,}"}).items():
            sheet.note(line.lowered(-8).at(across, 0), text)
        if as_map:
            for offset in range(0, layout.size, LINE_BYTES):
                sheet.label(line.lowered(offset / LINE_BYTES * line.height), str(offset))
        for hole in layout.holes if as_map else layout.holes[: 2 * MAX_BARS]:
            tip = f"A hole of {counted(hole.size, 'byte')} at offset {hole.offset:,}: {hole.reason}."
            for box in self.boxes(hole.offset, hole.offset + hole.size, bars=len(layout.fields[:MAX_BARS])):
                sheet.shape("hatch", box, LINE, 1, Live(f"hole{line.x:.0f}.{hole.offset}", tip))
                if with_labels and box.width > 70:
                    x, y = box.at(0.5, 0.5)
                    sheet.shape("box", Box(x - 28, y - 7, 56, 14), PAPER)
                    sheet.text((x, y), "padding", MUTED)

    def draw_fields(self, marked: set[str], can_drag: bool, data: bytes) -> None:
        sheet, line, layout, as_map = self
        # Fields are numbered alphabetically, so that each keeps its shade when they are reordered.
        names = sorted((field.name for field in layout.fields), key=plain_name)
        numbers = {name: number for number, name in enumerate(names)}
        field_boxes = []
        for position, field in enumerate(layout.fields if as_map else layout.fields[:MAX_BARS]):
            first_bit, bits = field.bits or (0, 8 * field.size)
            start = field.offset + first_bit / 8
            field_boxes.append(list(self.boxes(start, start + bits / 8, position)))
        stops = [(position, *box) for position, boxes in enumerate(field_boxes) for box in boxes]
        for position, (field, boxes) in enumerate(zip(layout.fields, field_boxes, strict=False)):
            where = f"{counted(field.size, 'byte')} at offset {field.offset:,}, aligned to {field.align}."
            live = Live(f"field{numbers[field.name]}", f"{field.name}: {field.type_name}\n{where}")
            if can_drag:
                drag = Drag("move it", "position", position, stops=stops)
                live = live._replace(sets={"field": field.name}, drag=drag)
            if not as_map:
                name = lettering.shortened(field.name, min(line.width / 3.2, 140))
                sheet.label(line.lowered(position * line.height), name)
            for box in boxes:
                sheet.cell(box, BLUE, SHADES[numbers[field.name] % len(SHADES)], "", live)
                if field.name in marked or not as_map:  # A bar may be too thin to see without an outline.
                    inside = Box(box.x + 1, box.y + 1, max(box.width - 2, 1), box.height - 2)
                    sheet.outline(inside, ALERT if field.name in marked else BLUE, 1.6)
                if as_map:
                    is_widest = box == max(boxes, key=lambda other: other.width)
                    _draw_name(sheet, box.lowered(-9 if data else 0), field, with_type=is_widest)
        for offset, value in enumerate(data[: layout.size]):
            at = next(self.boxes(offset, offset + 1)).at(0.5, 0.74)
            sheet.text(at, f"{value:02x}", INK if value else MUTED, "code bold" if value else "code", 11)


def _draw_name(sheet: Sheet, box: Box, field: Field, with_type: bool) -> None:
    room = box.width - 6
    text = f"{field.name}: {field.type_name}"
    if not with_type or lettering.size_to_fit(text, room) < lettering.SMALL_FONT:
        text = lettering.shortened(field.name, room, lettering.SMALLEST_FONT)
    if size := lettering.size_to_fit(text, room, min(12, box.height - 1)):
        sheet.text(box.at(0.5, 0.5), text, size=size)
