"""The widget behind every `explore_*`: controls above a picture that is redrawn whenever they change."""

import base64
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from explainer.base.report import ExplainerError
from explainer.files.output import whole_file
from explainer.pictures.drawing import still, svg
from explainer.pictures.drawing.marks import NARROWEST, WIDEST, Sheet
from explainer.pictures.explorers import page
from explainer.pictures.explorers.frames import SavedDrag, axis_of, frames_of

STILL_NOTE = "This is a still picture. Run the cell again to point, click and drag."
Values = Mapping[str, Any]


class BrowserView(anywidget.AnyWidget):  # type: ignore[misc]
    """The picture in the browser (view.js). It shows `frame`, and sends requests to change the controls."""

    _esm, _css = page.VIEW_SCRIPT, page.STYLE
    frame = traitlets.Dict().tag(sync=True)


class LazyImage(ipywidgets.Image):  # type: ignore[misc]
    """The picture as a PNG. Rendering is slow, so it is done only when the image is read or is on screen."""

    render: Callable[[], bytes] | None = None

    def __getattribute__(self, name: str) -> Any:
        if name == "value" and (render := self.render):
            self.render = None
            self.value = render()
        return super().__getattribute__(name)

    def invalidate(self, render: Callable[[], bytes]) -> None:
        """Mark the image as out of date. `render` makes the new one."""
        self.render = render
        if self._view_count:
            self.send_state("value")


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """What each `explore_*` returns.

    `controls` holds its widgets by name, `caption` describes the picture, and `error` is set if drawing failed.
    `draw` fills a sheet from the controls' values. The controls named in `saved_controls` work in a saved page.
    `reconcile` updates the other controls after the named one changes. It is called once with "" at the start.
    `saved_drag` describes a drag that changes more than one control's value, so that a saved page can follow it.
    """

    # ipywidgets 7 would display itself through this, and leave out the still picture.
    _ipython_display_ = None

    def __init__(
        self,
        controls: Values,
        draw: Callable[[Sheet, Values], None],
        saved_controls: Sequence[str],
        reconcile: Callable[[str], None] = lambda name: None,
        saved_drag: SavedDrag | None = None,
    ) -> None:
        self.controls = dict(controls)
        self.error: Exception | None = None
        self._draw, self._reconcile = draw, reconcile
        self._saved_controls = [name for name in saved_controls if name in controls]
        self._saved_drag = saved_drag
        self._width = WIDEST
        self._is_updating = False
        self._view = BrowserView()
        self._image = LazyImage(format="png", layout={"max_width": "100%"}, _view_count=0)
        layout = {"flex_flow": "row wrap", "align_items": "center", "max_width": f"{WIDEST}px"}
        super().__init__([ipywidgets.Box(list(controls.values()), layout=layout), self._view])
        self.add_class("explainer").children[0].add_class("explainer-controls")
        for name, control in controls.items():
            control.observe(lambda change, name=name: self._update({name: change.new}), "value")
        self._view.on_msg(self._handle_request)
        self._update({"": None})

    @property
    def image(self) -> Any:
        """An Image widget of the current picture."""
        _ = self._image.value  # Reading the value renders it.
        return self._image

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file in which pointing, clicking and dragging work, with no Python and no network.

        Its pictures are drawn in advance, for the settings nearest to the controls' current values.
        """
        if self.error:
            raise self.error
        document = page.whole_page(Path(path).stem, self.as_html())
        with whole_file(Path(path)) as partial:
            partial.write_text(document, "utf-8")

    def as_html(self, most_frames: int | None = None) -> str:
        """Return what `save` writes, as a fragment to put in another page."""

        def draw(values: Values) -> Sheet:
            try:
                return self._sheet(page.WIDTH, values)
            except ExplainerError as error:
                return _error_sheet(error)

        sheet = self._sheet(page.WIDTH, {})
        axes = [axis_of(name, self.controls[name], sheet) for name in self._saved_controls]
        drag = self._saved_drag
        working = {*self._saved_controls, "play", *((drag.selector, drag.control) if drag else ())}
        settings = {
            "interval": self.controls["play"].interval if "play" in self.controls else 0,
            "drag": drag and drag._asdict(),
            # Only their titles are saved: a text box may hold more than the picture shows.
            "disabled": [
                control.description for name, control in self.controls.items() if name not in working
            ],
        }
        frames = frames_of(axes, draw, drag, self.controls, most_frames or page.MAX_FRAMES)
        return page.fragment(axes, frames, settings)

    def _values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def _sheet(self, width: float, overrides: Values, is_still: bool = False) -> Sheet:
        sheet = Sheet(width, is_still)
        self._draw(sheet, self._values() | dict(overrides))
        return sheet

    def _handle_request(self, view: BrowserView, request: Values, _buffers: Any) -> None:
        try:
            old_width = self._width
            self._width = min(max(request.get("width", old_width), NARROWEST), WIDEST)
            if request.get("sets") or request.get("adds") or self._width != old_width:
                self._update(request.get("sets") or {}, request.get("adds"))
        finally:  # Reply even if nothing changed, or the view would go on waiting.
            view.send({"view": request["view"]})

    def _update(self, sets: Values, adds: Values | None = None) -> None:
        """Set some controls, add to others, and redraw."""
        if self._is_updating:  # This call was triggered by our own change to a control.
            return
        self._is_updating, self.error = True, None
        sheet = Sheet(self._width)
        try:
            for name, value in sets.items():
                if name:  # JSON turns a tuple into a list.
                    self.controls[name].value = tuple(value) if isinstance(value, list) else value
                self._reconcile(name)
            for name, change in (adds or {}).items():
                self.controls[name].value += change
                self._reconcile(name)
            sheet = self._sheet(self._width, {})
            for name, limit in sheet.limits.items():
                self.controls[name].max = limit
        except Exception as error:
            # The previous picture shows other values, so the error replaces it.
            self.error, sheet = error, _error_sheet(error)
            if not isinstance(error, ExplainerError):
                raise
        finally:
            self._is_updating = False
            self._show(sheet)

    def _show(self, sheet: Sheet) -> None:
        self.caption = sheet.caption
        self._view.frame = page.frame(sheet) | {"marks": "\n".join(svg.elements(sheet.marks))}
        self._image.layout.display = "none" if self.error else None
        self._image.invalidate(lambda: b"" if sheet.is_error else self._picture().png())

    def _picture(self, last_line: str = "") -> still.Picture:
        return still.to_figure(self._sheet(WIDEST, {}, is_still=True), last_line=last_line)

    def __repr__(self) -> str:
        return f"<Explorer: {self.caption}>"

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if os.environ.get(page.PUBLISHING) and not self.error:
            return {"text/html": self.as_html()}, {}
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        bundle = {"text/plain": f"{self!r}\n{STILL_NOTE}", "application/vnd.jupyter.widget-view+json": view}
        if not self.error:  # Viewers that cannot run widgets show a still picture.
            picture = self._picture(STILL_NOTE)
            png = picture.png()
            bundle["image/png"] = base64.b64encode(png).decode()
            if picture.footnote:
                bundle["text/html"] = picture.with_footnote(png)
        # Colab renders a third-party widget only if its output has the metadata that anywidget gives it.
        _, metadata = self._view._repr_mimebundle_()
        return bundle, metadata


def _error_sheet(error: Exception) -> Sheet:
    # Our own messages are written for the reader. Any other error is a bug, and its class helps to find it.
    caption = str(error) if isinstance(error, ExplainerError) else f"{type(error).__name__}: {error}"
    return Sheet(caption=caption, is_error=True)


def compact(min_width: int = 180) -> dict[str, Any]:
    """Return the keyword arguments that let a control share a line with others."""
    widths = {"flex": f"1 1 {min_width}px", "width": "auto", "max_width": f"{min_width + 140}px"}
    return {"layout": widths | {"margin": "1px 10px 1px 0"}, "style": {"description_width": "initial"}}


def slider(name: str, value: int, low: int, high: int) -> Any:
    """Return an integer slider."""
    return ipywidgets.IntSlider(value, min=low, max=max(low, high), description=name, **compact())
