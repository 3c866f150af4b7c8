"""The kernel explorer's grids: a shared array of two or more dimensions, with what one step does to it."""

from itertools import product
from math import ceil, prod

import numpy as np

from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Box, Live, Sheet
from explainer.pictures.drawing.palette import ALERT, INK, LINE
from explainer.pictures.figures.elements import WARP, Elements

# With more rows or columns than this, the cells would be too small to see, so each stands for several elements.
MOST_CELLS = 36
LARGEST_CELL_WIDTH, LARGEST_CELL_HEIGHT = 40, 22
# A cell of at least this size has room for its value.
READABLE_WIDTH, READABLE_HEIGHT = 22, 12
MARGIN, HEADING = 20, 27


def draw_tile(sheet: Sheet, area: Box, elements: Elements, name: str) -> float:
    """Draw an array within an area, and return where it ends. Its last axis runs across, and all others down."""
    memory, uses = elements.record.counter.points[name].memory, elements.uses(name)
    rows, columns = prod(memory.shape[:-1]), memory.shape[-1]
    first = int(elements.record.cells[name][0]) // memory.pitch * memory.pitch + memory.start
    addresses = (first + memory.strides[-1] * np.arange(rows * columns).reshape(rows, columns)).tolist()
    tall, wide = ceil(rows / MOST_CELLS), ceil(columns / MOST_CELLS)
    down, across = ceil(rows / tall), ceil(columns / wide)
    height = min((area.height - HEADING) / down, LARGEST_CELL_HEIGHT)
    width = min((area.width - MARGIN) / across, LARGEST_CELL_WIDTH)
    if width < READABLE_WIDTH or height < READABLE_HEIGHT:
        width = height = min(width, height)
    cell = Box(area.x + MARGIN, area.y + HEADING, width, height)
    heading = f"{name} {list(memory.shape)}"
    if tall * wide > 1:
        heading += f", {tall}×{wide} per cell"
    sheet.note((area.x + 6, area.y + 6), lettering.shortened(heading, area.width, 10), "start")
    whole = Box(cell.x, cell.y, across * width, down * height)
    for column, side in {0: 0, columns - 1: 1}.items():
        sheet.note((whole.at(side, 0)[0], cell.y - 7), column, "end" if side else "start")
    for row, at in {0: 0, rows - 1: down - 1}.items():
        sheet.note((cell.x - 3, cell.y + (at + 0.5) * height), row, "end")
    sheet.outline(whole, LINE, 1)
    outlines, faulty = [], elements.finding_address(name)
    for row, column in product(range(down), range(across)):
        box = Box(cell.x + column * width, cell.y + row * height, width, height)
        lines = addresses[row * tall : (row + 1) * tall]
        part = [address for line in lines for address in line[column * wide : (column + 1) * wide]]
        # A cell of several elements shows the one that matters most.
        address = part[0]
        if len(part) > 1:
            address = max(part, key=lambda address: (address == faulty, elements.closeness(uses, address)))
        look = elements.look(name, address)
        text = look.text if height >= READABLE_HEIGHT and len(part) == 1 else ""
        live = Live(f"g{int(area.x)}-{row}-{column}", look.tip, look.tags, look.sets)
        if look.is_uninitialised and address not in uses:
            sheet.shape("hatch", box, LINE, 1, live)
        else:  # A small cell needs its full colour to stand out.
            is_strong = not text and elements.closeness(uses, address) >= WARP
            sheet.cell(box, look.colour, 1 if is_strong else look.strength, text, live)
        if address == faulty:
            outlines.append((box, ALERT))
        if look.is_the_threads:
            outlines.append((box, INK))
    for box, colour in outlines:
        gap = 3 if colour == ALERT else 0.5
        sheet.outline(Box(box.x - gap, box.y - gap, width + 2 * gap, height + 2 * gap), colour, 1.8)
    return whole.y + whole.height
