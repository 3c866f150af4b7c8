"""Saves an explorer as HTML that needs no Python and no network.

The frames are drawn in advance (frames.py), and page.js picks the one that matches the controls. Neighbouring
frames share most of their marks, so each distinct SVG element is stored once, in a pool.
"""

import base64
import gzip
import json
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import numpy as np

from explainer.base.tables import html_text
from explainer.pictures.drawing import svg
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.explorers.frames import Axis, SavedFrame

VIEW_SCRIPT = files(__package__).joinpath("view.js").read_text("utf-8")
PAGE_SCRIPT = files(__package__).joinpath("page.js").read_text("utf-8")
STYLE = files(__package__).joinpath("view.css").read_text("utf-8") + svg.COLOUR_RULES
# Enough for every step of every thread in the lessons' small kernels, and few enough to draw in seconds.
MAX_FRAMES = 1000
WIDTH = 860
# `explainer publish` sets this environment variable, to make explorers display themselves as saved HTML.
PUBLISHING = "EXPLAINER_PUBLISHING"


def frame(sheet: Sheet) -> dict[str, Any]:
    """Return what view.js needs to show a sheet, apart from the marks."""
    caption = svg.UNPRINTABLE.sub("\ufffd", sheet.caption)
    return {"width": sheet.width, "height": sheet.height, "caption": caption, "is_error": sheet.is_error}


def fragment(axes: list[Axis], frames: Iterable[SavedFrame], settings: Mapping[str, Any]) -> str:
    """Return the HTML of one explorer, which opens at the first frame. `settings` are passed on to page.js."""
    pool: dict[str, int] = {}
    stored: list[dict[str, Any]] = [
        frame(sheet)
        | {"at": at, "limits": sheet.limits, "arrangement": arrangement, "is_dragged": is_dragged}
        | {"runs": _add_to_pool(pool, sheet)}
        for at, sheet, arrangement, is_dragged in frames
    ]
    # Trim each axis to the values that have a frame.
    positions = np.array([saved["at"] for saved in stored])
    lows, highs = positions.min(axis=0), positions.max(axis=0)
    trimmed = []
    for axis, low, high in zip(axes, lows, highs, strict=True):
        values = list(axis.values[low : high + 1])
        labels = ["custom" if value is None else str(value) for value in values]
        last = max(saved["limits"].get(axis.name, len(axis.values) - 1) for saved in stored)
        is_partial = bool(low > 0 or high < last)
        trimmed.append(axis._asdict() | {"values": values, "labels": labels, "is_partial": is_partial})
    for saved, at in zip(stored, (positions - lows).tolist(), strict=True):
        saved["at"] = at
    stored[1:] = sorted(
        stored[1:], key=lambda saved: (saved["is_dragged"], saved["arrangement"], saved["at"])
    )

    data = json.dumps(
        {**settings, "axes": trimmed, "frames": stored, "pool": list(pool)}, separators=(",", ":")
    )
    packed = base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()
    start = f'showSavedExplorer(document.currentScript.previousSibling, "{packed}");'
    script = f"(() => {{{VIEW_SCRIPT.partition('export default')[0]}{PAGE_SCRIPT}{start}}})()"
    return f'<style>{STYLE}</style><div class="explainer-page"></div><script>{script}</script>'


def _add_to_pool(pool: dict[str, int], sheet: Sheet) -> list[list[int]]:
    """Add a sheet's elements to the pool, and return their indices as runs: [start, length]."""
    runs: list[list[int]] = []
    for element in svg.elements(sheet.marks):
        index = pool.setdefault(element, len(pool))
        if runs and sum(runs[-1]) == index:
            runs[-1][1] += 1
        else:
            runs.append([index, 1])
    return runs


def whole_page(title: str, body: str) -> str:
    """Return a complete HTML document, which follows the reader's light or dark theme."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>{html_text(title)}</title>'
        '<body style="color-scheme: light dark; color: CanvasText; background: light-dark(#fff, #111); '
        f'font: 14px system-ui, sans-serif; max-width: {WIDTH}px; margin: 16px auto; padding: 0 8px">'
        f"{body}</body></html>"
    )
