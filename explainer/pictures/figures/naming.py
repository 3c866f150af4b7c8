"""What a picture calls the user's ids. It never shows a key in place of one.

An id of one or two characters is written as it is. Any other gets a short *tag*, and a legend says which is which.
"""

import string
import textwrap
from collections.abc import Iterator, Sequence
from itertools import chain, count, product

import numpy as np
from matplotlib.axes import Axes

from explainer.data.columns import Column
from explainer.pictures.drawing.palette import MUTED
from explainer.pictures.figures import canvas
from explainer.plan import WorkPlan

TAG_LENGTH = 2
# A plan with no more rows than this has the same tags in all its pictures.
MAX_STABLE_ROWS = 2000
LEGEND_CHARACTERS, LEGEND_LINE_INCHES, LONGEST_NAME = 160, 0.15, 60


class Names:
    """The ids of one plan, as one picture shows them."""

    def __init__(self, plan: WorkPlan) -> None:
        self._labels = plan.labels
        self._tags: dict[int, str] = {}
        self._taken: set[str] = set()
        self._shown: dict[int, None] = {}
        relations = plan.xy, plan.yz, plan.xz
        if max(map(len, relations)) <= MAX_STABLE_ROWS:
            self.tags(np.unique(np.concatenate([np.asarray(relation) for relation in relations])))

    def whole(self, key: int) -> str:
        """Return a key's id, on one line."""
        return " ".join(
            str(key if self._labels is None or key >= len(self._labels) else self._labels[key]).split()
        )

    def tags(self, keys: Column | Sequence[int]) -> list[str]:
        """Return what to write in a small cell for each key."""
        new = {key: self.whole(key) for key in np.unique(keys).tolist() if key not in self._tags}
        for key, name in sorted(new.items(), key=lambda pair: not _is_short(pair[1])):
            self._tags[key] = next(tag for tag in _tags_for(name) if tag not in self._taken)
            self._taken.add(self._tags[key])
        return [self._tags[key] for key in np.asarray(keys).tolist()]

    def show(self, key: int) -> str:
        """Return a key's tag, and put it in the legend."""
        self._shown[int(key)] = None
        return self.tags([key])[0]

    def legend(self, ax: Axes) -> None:
        """Say what the tags that were shown stand for, under the picture."""
        pairs = sorted(
            (self._tags[key], self.whole(key)) for key in self._shown if self._tags[key] != self.whole(key)
        )
        entries = [f"{tag} = {_cut(name)}" for tag, name in pairs if canvas.can_draw(name)]
        others = "   ".join(f"{tag}\xa0=\xa0{name}" for tag, name in pairs if not canvas.can_draw(name))
        words = "   ".join(entry.replace(" ", "\N{NO-BREAK SPACE}") for entry in entries)
        words += "   (The names in other scripts are in the text below.)" * bool(others)
        lines = textwrap.wrap(words.strip(), LEGEND_CHARACTERS, break_on_hyphens=False)
        figure, style = (
            ax.get_figure(root=True),
            {"fontsize": canvas.FONT - 1.5, "color": MUTED, "parse_math": False},
        )
        if lines and isinstance(figure, canvas.Picture):
            figure.set_figheight(figure.get_figheight() + LEGEND_LINE_INCHES * len(lines))
            figure.supxlabel("\n".join(lines), x=0.01, ha="left", **style)
            figure.footnote = others
        elif lines:
            ax.set_xlabel("\n".join(lines), **style)  # type: ignore[arg-type]


def _is_short(name: str) -> bool:
    return 0 < len(name) <= TAG_LENGTH and canvas.can_draw(name)


def _tags_for(name: str) -> Iterator[str]:
    """Yield the id itself if it is short, then its initials, and then any letters."""
    letters = [each for each in name if each.isalpha() and canvas.can_draw(each)]
    initials = [word[0] for word in name.split() if word[0] in letters]
    reminders = ["".join(initials[:TAG_LENGTH])] * (len(initials) > 1) + [
        letters[0] + each for each in letters[1:]
    ]
    arbitrary = (
        "".join(each) for length in count(1) for each in product(string.ascii_lowercase, repeat=length)
    )
    return chain([name] * _is_short(name), reminders, arbitrary)


def _cut(name: str) -> str:
    """Long names often differ only at the end, so the middle goes."""
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 2 :]}"
