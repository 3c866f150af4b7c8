"""Controls above a live picture, which leaves a still one where widgets cannot run."""

import base64
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import anywidget
import ipywidgets
import traitlets

from explainer.base.report import ExplainerError
from explainer.files.output import whole_file
from explainer.pictures.drawing import still, svg
from explainer.pictures.drawing.marks import NARROWEST, WIDEST, Sheet
from explainer.pictures.explorers import page

STILL_NOTE = "This is a still picture. Run the cell again to point, click and drag."
# In a page, how many things can be dragged, and by how much either way.
MOST_GESTURES, DRAG_REACH = 33, 6
Values = Mapping[str, Any]


class View(anywidget.AnyWidget):  # type: ignore[misc]
    """The picture in the browser. It shows `frame`, and sends requests to set controls."""

    _esm, _css = page.VIEW, page.STYLE
    frame = traitlets.Dict().tag(sync=True)


class Still(ipywidgets.Image):  # type: ignore[misc]
    """The picture as a PNG. That is slow to make, so it is made when it is read or while it is on show."""

    render: Callable[[], bytes] | None = None

    def __getattribute__(self, name: str) -> Any:
        if name == "value" and (render := self.render):
            self.render = None
            self.value = render()
        return super().__getattribute__(name)

    def outdate(self, render: Callable[[], bytes]) -> None:
        """Say how to make the next picture."""
        self.render = render
        if self._view_count:
            self.send_state("value")


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """What each `explore_*` returns.

    `controls` holds its widgets by name, `caption` says what is shown, and `error` is why nothing is, if so.
    `draw` fills a sheet from the controls' values, and `reconcile` moves the others after one has changed.
    The controls named in `stepping` work in a saved page too.
    """

    # ipywidgets 7 would display itself through this, and leave out the still picture.
    _ipython_display_ = None

    def __init__(
        self,
        controls: Values,
        draw: Callable[[Sheet, Values], None],
        stepping: Sequence[str],
        reconcile: Callable[[str], None] = lambda name: None,
    ) -> None:
        self.controls, self.caption = dict(controls), ""
        self.error: Exception | None = None
        self._draw, self._stepping, self._reconcile = draw, stepping, reconcile
        self._view, self._width, self._is_updating = View(), WIDEST, False
        self._image = Still(format="png", layout={"max_width": "100%"}, _view_count=0)
        layout = {"flex_flow": "row wrap", "align_items": "center", "max_width": f"{WIDEST}px"}
        super().__init__([ipywidgets.Box(list(controls.values()), layout=layout), self._view])
        self.add_class("explainer").children[0].add_class("explainer-controls")
        for name, control in controls.items():
            control.observe(lambda change, name=name: self._update({name: change.new}), "value")
        self._view.on_msg(self._answer)
        self._update({"": None})

    @property
    def image(self) -> Any:
        """An Image widget of the present picture."""
        _ = self._image.value
        return self._image

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file in which hover, clicks and stepping work, with no Python and no network.

        It has at most 1,000 frames, which are those around the present choice.
        """
        if self.error:
            raise self.error
        document = page.whole_page(Path(path).stem, self.as_html())
        with whole_file(Path(path)) as partial:
            partial.write_text(document, "utf-8")

    def as_html(self, most_frames: int | None = None) -> str:
        """Return what `save` writes, as a part of a page."""

        def draw(values: Values) -> tuple[Sheet, bool]:
            try:
                return self._drawn(page.WIDTH, values), False
            except ExplainerError as error:
                return Sheet(caption=f"{type(error).__name__}: {error}"), True

        limited = self._drawn(page.WIDTH, {}).limits
        axes = [
            _axis(name, self.controls[name], name in limited)
            for name in self._stepping
            if name in self.controls
        ]
        interval = self.controls["play"].interval if "play" in self.controls else 0
        with ExitStack() as undo:
            for widget in (self._view, *self.controls.values()):
                undo.enter_context(widget.hold_sync())
                undo.enter_context(_unobserved(widget))
            gestures = list(self._gestures())
        return page.fragment(axes, draw, interval, most_frames or page.MAX_FRAMES, gestures)

    def _gestures(self) -> Iterator[page.Gesture]:
        """Make each drag that the picture offers, and then undo it."""
        offered, before = {}, self._values()
        for live in (mark.live for mark in self._drawn(page.WIDTH, {}).marks):
            if live.drag and live.drag.control not in self._stepping:
                sets = {
                    name: value for name, value in (live.sets or {}).items() if name not in self._stepping
                }
                offered[*sets.items(), live.drag.control] = sets, live.drag
        for sets, (_, name, start, *_) in list(offered.values())[:MOST_GESTURES]:
            control, sheets = self.controls[name], {}
            for value in range(
                max(control.min, start - DRAG_REACH), min(control.max, start + DRAG_REACH) + 1
            ):
                self._update(sets | {name: value})
                sheets[value] = self._drawn(page.WIDTH, {})
            self._update(sets | {name: start})
            self._update({each: before[each] for each in (*self._stepping, *sets) if each in before})
            yield page.Gesture(sets, name, start, sheets)

    def _values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def _drawn(self, width: float, values: Values) -> Sheet:
        sheet = Sheet(width, is_still=False)
        self._draw(sheet, self._values() | dict(values))
        return sheet

    def _answer(self, view: View, request: Values, _: Any) -> None:
        try:
            width, self._width = self._width, min(max(request.get("width", self._width), NARROWEST), WIDEST)
            if request.get("sets") or request.get("adds") or width != self._width:
                self._update(request.get("sets") or {}, request.get("adds") or {})
        finally:  # Even if nothing changed, or the view would go on waiting.
            view.send({"view": request["view"]})

    def _update(self, sets: Values, adds: Values | None = None) -> None:
        if self._is_updating:  # These are our own changes to the controls.
            return
        self._is_updating, self.error, sheet = True, None, Sheet(self._width)
        try:
            for name, value in (*sets.items(), *(adds or {}).items()):
                if name:
                    value = tuple(value) if isinstance(value, list) else value  # JSON has no tuples.
                    self.controls[name].value = (
                        self.controls[name].value + value if name in (adds or {}) else value
                    )
                self._reconcile(name)
            sheet = self._drawn(self._width, {})
            for name, limit in sheet.limits.items():
                self.controls[name].max = limit
        except Exception as error:
            # The last picture is of other values, so it must not stay beside the error.
            self.error, sheet.caption = error, f"{type(error).__name__}: {error}"
            if not isinstance(error, ExplainerError):
                raise
        finally:
            self._is_updating = False
            self._show(sheet)

    def _show(self, sheet: Sheet) -> None:
        self.caption, marks = sheet.caption, "\n".join(svg.elements(sheet.marks))
        frame = {"width": sheet.width, "height": sheet.height, "marks": marks, "is_error": bool(self.error)}
        self._view.frame = frame | {"caption": svg.UNPRINTABLE.sub("\ufffd", sheet.caption)}
        self._image.layout.display = "none" if self.error else None
        self._image.outdate(bytes if self.error else lambda: self._picture().png())

    def _picture(self, *closing: str) -> still.Picture:
        return still.plot(lambda sheet: self._draw(sheet, self._values()), closing=closing)

    def __repr__(self) -> str:
        return f"<Explorer: {self.caption}>"

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if os.environ.get(page.PUBLISHING) and not self.error:
            return {"text/html": self.as_html(page.PUBLISHED_FRAMES)}, {}
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        bundle = {"text/plain": f"{self!r}\n{STILL_NOTE}", "application/vnd.jupyter.widget-view+json": view}
        if not self.error:
            picture = self._picture(STILL_NOTE)
            bundle["image/png"] = base64.b64encode(png := picture.png()).decode()
            bundle |= {"text/html": picture.with_footnote(png)} if picture.footnote else {}
        # Colab renders a third-party widget only if its output has the metadata that anywidget gives it.
        _, metadata = self._view._repr_mimebundle_()
        return bundle, metadata


def _unobserved(widget: Any) -> AbstractContextManager[Any]:
    """Keep a widget's changes from all observers but its own, which tie its value to its index and label."""
    own = {
        name: {
            kind: [each for each in all_ if isinstance(each, traitlets.ObserveHandler)]
            for kind, all_ in kinds.items()
        }
        for name, kinds in widget._trait_notifiers.items()
    }
    return patch.object(widget, "_trait_notifiers", own)


def _axis(name: str, control: Any, has_limit: bool) -> page.Axis:
    values: Sequence[Any]
    if is_slider := hasattr(control, "max"):
        if isinstance(control.value, int):
            values = range(control.min, sys.maxsize if has_limit else control.max + 1)
        else:
            values = [
                control.min + n * control.step
                for n in range(round((control.max - control.min) / control.step) + 1)
            ]
    else:
        values = [option[1] if isinstance(option, tuple) else option for option in control.options]
    if control.value not in values:
        values = [*values, control.value]
    return page.Axis(name, control.description or name, values, values.index(control.value), is_slider)


def compact(least: int = 180) -> dict[str, Any]:
    """Return the options of a control that shares a line with others, and is at least so many pixels wide."""
    layout = {
        "flex": f"1 1 {least}px",
        "width": "auto",
        "max_width": f"{least + 140}px",
        "margin": "1px 10px 1px 0",
    }
    return {"layout": layout, "style": {"description_width": "initial"}}


def slider(name: str, value: int, low: int, high: int) -> Any:
    """Return a slider of whole numbers."""
    return ipywidgets.IntSlider(value, min=low, max=max(low, high), description=name, **compact())
