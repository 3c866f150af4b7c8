"""Bar charts of any number of values, and the overview strip above a picture that shows only part of its data."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from explainer.data.columns import Column
from explainer.pictures.drawing.marks import Box, Live, Sheet
from explainer.pictures.drawing.palette import FAINT, INK, LINE, MUTED

BAR_PIXELS = 5
OVERVIEW_HEIGHT = 52
DescribeBin = Callable[[range], tuple[float, Live]]  # It returns the height and behaviour of a bin's bar.


def bins_of(count: int, max_bins: float) -> list[range]:
    """Divide `range(count)` into bins of nearly equal size, one for each bar."""
    bins = max(1, min(count, int(max_bins)))
    return [range(*ends) for ends in pairwise(count * number // bins for number in range(bins + 1))]


def peaks(values: Column, bins: list[range]) -> list[int]:
    """Return the largest value in each bin. A mean would hide the one large value that matters."""
    return list(np.maximum.reduceat(values, [indices.start for indices in bins]).tolist())


def named(noun: str, numbers: range) -> str:
    """Return a range in words.

    >>> named("row", range(3, 4)), named("row", range(3, 1001))
    ('row 3', 'rows 3 to 1,000')
    """
    return f"{noun} {numbers[0]:,}" if len(numbers) == 1 else f"{noun}s {numbers[0]:,} to {numbers[-1]:,}"


def draw_bars(
    sheet: Sheet, area: Box, fractions: Sequence[float], colours: Sequence[str], lives: Sequence[Live] = ()
) -> None:
    """Draw bars whose heights are fractions of the area's. The pointer can be anywhere in a bar's column."""
    for index, (fraction, colour) in enumerate(zip(fractions, colours, strict=True)):
        column = area.split(len(fractions)).column(index)
        if fraction:
            height = max(fraction * area.height, 1.5)
            width = column.width - 1 if column.width > 7 else column.width + 0.5  # Thin bars get no gap.
            sheet.shape("box", Box(column.x, area.y + area.height - height, width, height), colour)
        if lives:
            sheet.shape("box", column, INK, 0, lives[index])
    sheet.line([area.at(0, 1), area.at(1, 1)], LINE)


def draw_overview(
    sheet: Sheet, area: Box, heading: str, noun: str, count: int, shown: range, describe: DescribeBin
) -> None:
    """Draw all `count` things as a strip of bars, and outline the ones that are shown below it."""
    strip = area.lowered(14, OVERVIEW_HEIGHT - 24)
    bins = bins_of(count, area.width / BAR_PIXELS)
    heights, lives = zip(*map(describe, bins), strict=True)
    is_shown = [indices.start < shown.stop and shown.start < indices.stop for indices in bins]
    sheet.note((area.x + 2, area.y + 6), heading, "start")
    sheet.note((area.x + area.width, area.y + 6), f"below: {named(noun, shown)}", "end")
    sheet.shape("box", strip, FAINT, 0.6)
    tallest = max(heights) or 1
    colours = [MUTED if in_view else LINE for in_view in is_shown]
    draw_bars(sheet, strip, [height / tallest for height in heights], colours, lives)
    sheet.outline(strip.split(len(bins)).column(is_shown.index(True), sum(is_shown)), INK, 1.5)
