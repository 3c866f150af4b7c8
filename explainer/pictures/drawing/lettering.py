"""Measures text, so that a diagram can fit it into a cell, and finds the text that matplotlib cannot draw.

Python cannot measure a browser's text, so both renderers use the widths of DejaVu Sans, a fairly wide font.
"""

import unicodedata
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, get_font
from PIL import ImageFont

FAMILY = "DejaVu Sans"
FONT, SMALL_FONT, SMALLEST_FONT = 12.0, 10.5, 9.0  # In pixels.
MONOSPACE_EMS = 0.61
_FONT_FILE = findfont(FontProperties(family=[FAMILY], weight="normal", style="normal"))


@lru_cache(maxsize=4096)
def _in_font(character: str) -> bool:
    return character.isprintable() and get_font(_FONT_FILE).get_char_index(ord(character)) != 0


@lru_cache(maxsize=4096)
def _ems(character: str) -> float:
    """Return a character's width as a fraction of the font size. It is an estimate if the font lacks it."""
    if _in_font(character) and (length := ImageFont.truetype(_FONT_FILE, 1000).getlength(character)):
        return length / 1000
    if unicodedata.category(character) in ("Mn", "Cf"):  # Combining accents and formatting characters.
        return 0
    return 1.05 if unicodedata.east_asian_width(character) in ("W", "F") else 0.72


def is_right_to_left(text: str) -> bool:
    """Return whether any of the text is written from right to left."""
    return not text.isascii() and not {"R", "AL"}.isdisjoint(map(unicodedata.bidirectional, text))


def can_draw(text: str) -> bool:
    """Return whether matplotlib would draw the text correctly."""
    return all(map(_in_font, text)) and not is_right_to_left(text)


def drawable(text: str) -> str:
    """Return the text with a question mark in place of each character that matplotlib cannot draw."""
    return "".join(character if can_draw(character) else "?" for character in text)


@lru_cache(maxsize=16384)
def width(text: str, size: float = FONT) -> float:
    """Return the approximate width of a line of text, in pixels."""
    return size * sum(map(_ems, text))


@lru_cache(maxsize=16384)
def size_to_fit(text: str, room: float, largest: float = FONT) -> float:
    """Return the largest font size at which the text fits in `room` pixels, or 0 if that is too small to read."""
    half_pixels = int(2 * FONT * room / max(width(text), 1))
    size = min(largest, half_pixels / 2)
    return size if size >= SMALLEST_FONT else 0


def shortened(text: object, room: float, size: float = FONT) -> str:
    """Return the text on one line, with its end cut off if it is wider than `room` pixels."""
    kept = line = " ".join(str(text).split())[:400]
    while kept and width(line, size) > room:
        kept = kept[: -1 - len(kept) // 40]  # Long text is cut in larger steps.
        line = f"{kept}…" if kept else ""
    return line
