"""How wide text is, and whether matplotlib can draw it.

Python cannot measure a browser's text, so both use the widths of DejaVu Sans, which is wider than most.
"""

import unicodedata
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, get_font
from PIL import ImageFont

FAMILY = "DejaVu Sans"
# In pixels.
FONT, SMALL_FONT, SMALLEST_FONT = 12.0, 10.5, 9.0
MONOSPACE_EMS = 0.61


@lru_cache(maxsize=4096)
def _ems(character: str) -> float | None:
    """Return a character's width as a share of the font's size, or None if the font lacks it."""
    path = findfont(FontProperties(family=[FAMILY], weight="normal", style="normal"))
    is_there = character.isprintable() and get_font(path).get_char_index(ord(character))
    return ImageFont.truetype(path, 1000).getlength(character) / 1000 if is_there else None


def runs_leftward(text: str) -> bool:
    """Return whether any of the text is written from right to left."""
    return not text.isascii() and any(unicodedata.bidirectional(each) in ("R", "AL") for each in text)


def can_draw(text: str) -> bool:
    """Return whether matplotlib would draw the text rightly."""
    return all(_ems(each) is not None for each in text) and not runs_leftward(text)


def drawable(text: object) -> str:
    """Return text with a question mark for each character that matplotlib would warn of."""
    return "".join(each if can_draw(each) else "?" for each in str(text))


@lru_cache(maxsize=16384)
def width(text: str, size: float = FONT) -> float:
    """Return about how wide a line of text is, in pixels."""

    def guess(each: str) -> float:
        is_wide = unicodedata.east_asian_width(each) in "WF"
        return 0 if unicodedata.category(each) in ("Mn", "Cf") else 1.05 if is_wide else 0.72

    return size * sum(_ems(each) or guess(each) for each in text)


@lru_cache(maxsize=16384)
def size_to_fit(text: str, room: float, largest: float = FONT) -> float:
    """Return the largest font at which the text fits in `room` pixels, or 0 if that is too small to read."""
    size = min(largest, int(2 * FONT * room / max(width(text), 1)) / 2)
    return size if size >= SMALLEST_FONT else 0


def shortened(text: object, room: float, size: float = FONT) -> str:
    """Return text on one line, with its end cut off if it is wider than `room` pixels."""
    whole = line = " ".join(str(text).split())[:400]
    while line and width(line if line == whole else f"{line}…", size) > room:
        line = line[: -1 - len(line) // 40]
    return line if line == whole or not line else f"{line}…"
