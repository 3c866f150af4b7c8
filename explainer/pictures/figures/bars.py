"""A bar for each number, or for each run of them where there are many. It serves as an overview too."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from explainer.data.columns import Column
from explainer.pictures.drawing.marks import INERT, Box, Live, Sheet
from explainer.pictures.drawing.palette import FAINT, INK, LINE, MUTED

BAR_PIXELS = 5
OVERVIEW_HEIGHT = 52


def runs_of(count: int, most: float) -> list[range]:
    """Return the numbers below `count` in nearly equal runs, of which there are at most `most`."""
    parts = max(1, min(count, int(most)))
    return [range(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def peaks(values: Column, runs: list[range]) -> list[int]:
    """Return the largest value in each run, so that a hub is never lost."""
    return list(np.maximum.reduceat(values, [run.start for run in runs]).tolist())


def spelt(noun: str, run: range) -> str:
    """Return some consecutive things in words.

    >>> spelt("row", range(3, 4)), spelt("row", range(3, 1001))
    ('row 3', 'rows 3 to 1,000')
    """
    return f"{noun} {run.start:,}" if len(run) == 1 else f"{noun}s {run.start:,} to {run.stop - 1:,}"


def draw_bars(
    sheet: Sheet, area: Box, shares: Sequence[float], colours: Sequence[str], lives: Sequence[Live] = ()
) -> None:
    """Draw bars whose heights are shares of the area's. The whole column above each answers the hand."""
    for place, (share, colour) in enumerate(zip(shares, colours, strict=True)):
        column = area._replace(width=area.width / len(shares)).column(place)
        if share:
            height = max(share * area.height, 1.5)
            bar = Box(
                column.x,
                area.y + area.height - height,
                column.width + (-1 if column.width > 7 else 0.5),
                height,
            )
            sheet.shape("box", bar, colour)
        if lives and lives[place] is not INERT:
            sheet.shape("box", column, INK, 0, lives[place])
    sheet.line([area.at(0, 1), area.at(1, 1)], LINE)


def draw_overview(
    sheet: Sheet,
    area: Box,
    noun: str,
    count: int,
    shown: range,
    bar: Callable[[range], tuple[float, Live]],
    heading: str,
) -> None:
    """Draw all `count` things in a strip, and mark those that are shown below it. `bar` describes a run of them."""
    strip, runs = area.lowered(14, OVERVIEW_HEIGHT - 24), runs_of(count, area.width / BAR_PIXELS)
    heights, lives = zip(*map(bar, runs), strict=True)
    is_shown = [run.start < shown.stop and shown.start < run.stop for run in runs]
    sheet.note((area.x + 2, area.y + 6), heading, "start")
    sheet.note((area.x + area.width, area.y + 6), f"below: {spelt(noun, shown)}", "end")
    sheet.shape("box", strip, FAINT, 0.6)
    tallest = max(heights) or 1
    draw_bars(
        sheet,
        strip,
        [each / tallest for each in heights],
        [MUTED if each else LINE for each in is_shown],
        lives,
    )
    window = strip._replace(width=strip.width / len(runs)).column(is_shown.index(True), sum(is_shown))
    sheet.outline(window, INK, 1.5)
