"""What a picture calls the user's ids. It never shows a key in place of one.

An id is written whole where there is room. Elsewhere it gets a short *tag*, which the tip explains, or in a
still picture the legend.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, count, product

import numpy as np

from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.drawing.svg import UNPRINTABLE
from explainer.plan import WorkPlan

# A plan with no more rows than this has the same tags in all its pictures.
MAX_STABLE_ROWS = 2000
# In pixels.
WIDEST_TAG, NARROWEST_TAGGED, LONGEST_CELL = 21, 15, 130


class Names:
    """The ids of one plan, and the tags that they have been given in still pictures and in live ones."""

    def __init__(self, plan: WorkPlan) -> None:
        self._labels, relations = plan.labels, (plan.xy, plan.yz, plan.xz)
        self._tags: dict[tuple[bool, int], str] = {}
        self._taken: set[tuple[bool, str]] = set()
        self.whole = lru_cache(maxsize=4096)(self._whole)
        # Some keys stand for all, so that a cell keeps its width whichever are in view.
        widths = [lettering.width(self.whole(key), 11) for key in plan.yz.col1[-32:].tolist()]
        self.typical_room = min(LONGEST_CELL, 6 + max(widths, default=0))
        if max(map(len, relations)) <= MAX_STABLE_ROWS:
            keys = np.unique(np.concatenate([np.asarray(relation) for relation in relations])).tolist()
            for key, is_still in product(
                sorted(keys, key=lambda key: len(self.whole(key)) > 2), (True, False)
            ):
                self.tag(key, is_still)

    def _whole(self, key: int) -> str:
        """Return a key's id on one line, and fenced off if it would reorder the words around it."""
        name = " ".join(
            str(key if self._labels is None or key >= len(self._labels) else self._labels[key]).split()
        )
        name = UNPRINTABLE.sub("\ufffd", name)
        return f"\u2068{name}\u2069" if lettering.runs_leftward(name) else name

    def listed(self, *keys: int) -> str:
        """Return a pair or a triangle, as in (B, E)."""
        return f"({', '.join(map(self.whole, keys))})"

    def tag(self, key: int, is_still: bool) -> str:
        """Return a character or two that stand for one key alone."""
        if (is_still, key) not in self._tags:
            tags = (tag for tag in _tags_for(self.whole(key)) if not is_still or lettering.can_draw(tag))
            self._tags[is_still, key] = next(tag for tag in tags if (is_still, tag) not in self._taken)
            self._taken.add((is_still, self._tags[is_still, key]))
        return self._tags[is_still, key]

    def within(self, sheet: Sheet, key: int, room: float) -> str:
        """Return what to write for a key in a cell so wide: its id, its tag, or nothing."""
        name = self.whole(key)
        if lettering.size_to_fit(name, room - 2) and (not sheet.is_still or lettering.can_draw(name)):
            return name
        if name.isdigit() and not sheet.is_still:  # Letters among numbers would read as ids.
            return "…"
        if room < NARROWEST_TAGGED or not lettering.size_to_fit(
            tag := self.tag(key, sheet.is_still), room - 2
        ):
            return ""
        sheet.legend[tag] = name
        return tag


def _tags_for(name: str) -> Iterator[str]:
    """Yield the id itself if it is short, then its initials, then its first letter with each other, then any."""
    letters = re.findall(r"[^\W\d_]", name[:200])
    initials = re.findall(r"\b[^\W\d_]", name[:200])[:2]
    reminders = ["".join(initials) if len(initials) > 1 else "", *(letters[0] + each for each in letters[1:])]
    own = [name if len(name) <= 2 else "", *reminders, *letters]
    arbitrary = (
        "".join(each) for length in count(1) for each in product(string.ascii_lowercase, repeat=length)
    )
    return chain((tag for tag in own if 0 < lettering.width(tag) <= WIDEST_TAG), arbitrary)
