"""Turns the join's keys back into the user's names, so that a picture never shows a key in place of a name.

A name that does not fit is abbreviated. The tooltip gives it in full, or in a still picture the legend does.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, product

import numpy as np

from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.drawing.svg import UNPRINTABLE
from explainer.plan import WorkPlan

MAX_STABLE_ROWS = 2000  # Up to this size, a plan has the same abbreviations in all its pictures.
WIDEST_ABBREVIATION, NARROWEST_CELL, WIDEST_CELL = 21, 15, 130  # In pixels.


class KeyNames:
    """The names of one plan's keys. Still pictures have their own abbreviations, since their font is limited."""

    def __init__(self, plan: WorkPlan) -> None:
        self._labels = plan.labels
        self._abbreviations: dict[tuple[bool, int], str] = {}
        self._taken: set[tuple[bool, str]] = set()
        self.full = lru_cache(maxsize=4096)(self._full)
        # A fixed sample of keys decides the cell width, so that it does not change with the keys in view.
        widths = [lettering.width(self.full(key), 11) for key in plan.yz.col1[-32:].tolist()]
        self.cell_width = min(WIDEST_CELL, 6 + max(widths, default=0))
        relations = plan.xy, plan.yz, plan.xz
        if max(map(len, relations)) <= MAX_STABLE_ROWS:
            keys = np.unique(np.concatenate([np.asarray(relation) for relation in relations])).tolist()
            keys.sort(key=lambda key: len(self.full(key)) > 2)  # Short names go first, and keep themselves.
            for key, is_still in product(keys, (True, False)):
                self.abbreviation(key, is_still)

    def _full(self, key: int) -> str:
        """Return a key's name on one line. Right-to-left text is isolated, or it would reorder nearby words."""
        label = key if self._labels is None or key >= len(self._labels) else self._labels[key]
        name = UNPRINTABLE.sub("\ufffd", " ".join(str(label).split()))
        return f"\u2068{name}\u2069" if lettering.is_right_to_left(name) else name

    def listed(self, *keys: int) -> str:
        """Return the names of a pair or a triangle, as in (B, E)."""
        return f"({', '.join(map(self.full, keys))})"

    def abbreviation(self, key: int, is_still: bool) -> str:
        """Return a character or two that no other key uses."""
        if (is_still, key) not in self._abbreviations:
            for short in _abbreviations_of(self.full(key)):
                if (is_still, short) not in self._taken and (not is_still or lettering.can_draw(short)):
                    break
            self._abbreviations[is_still, key] = short
            self._taken.add((is_still, short))
        return self._abbreviations[is_still, key]

    def fitted(self, sheet: Sheet, key: int, width: float) -> str:
        """Return what to write for a key in a cell of this width: its name, its abbreviation, or nothing."""
        name = self.full(key)
        if lettering.size_to_fit(name, width - 2) and (not sheet.is_still or lettering.can_draw(name)):
            return name
        if name.isdigit() and not sheet.is_still:  # Letters among numbers would be mistaken for names.
            return "…"
        if width >= NARROWEST_CELL:
            short = self.abbreviation(key, sheet.is_still)
            if lettering.size_to_fit(short, width - 2):
                sheet.legend[short] = name
                return short
        return ""


def _abbreviations_of(name: str) -> Iterator[str]:
    """Yield abbreviations without end, starting with those that are most like the name."""
    letters = re.findall(r"[^\W\d_]", name[:200])
    initials = re.findall(r"\b[^\W\d_]", name[:200])[:2]
    choices = [name if len(name) <= 2 else "", "".join(initials) if len(initials) == 2 else ""]
    choices += [letters[0] + letter for letter in letters[1:]] + letters
    yield from (short for short in choices if 0 < lettering.width(short) <= WIDEST_ABBREVIATION)
    for length in count(1):
        yield from map("".join, product(string.ascii_lowercase, repeat=length))
