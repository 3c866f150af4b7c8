"""Controls above a picture that redraws fast, and that leaves a still picture where widgets cannot run."""

import base64
import io
from collections.abc import Callable, Collection, Mapping
from typing import Any

import ipywidgets
import numpy as np
from PIL import Image

from explainer.base.report import ExplainerError
from explainer.pictures.drawing.palette import ALERT
from explainer.pictures.figures.canvas import Scene, as_html

WIDE = {"width": "420px"}


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """What each `explore_*` returns.

    `controls` holds its widgets by name, `caption` says what is shown, and `error` is why nothing is, if so.
    A control named in `browsing` only moves the lit layer, over a saved copy of the rest.
    """

    # ipywidgets 7 would display itself through this, and leave out the still picture.
    _ipython_display_ = None

    def __init__(
        self,
        controls: Mapping[str, Any],
        draw: Callable[[], Scene],
        light: Callable[[Scene], str],
        browsing: Collection[str] = (),
        reconcile: Callable[[str], None] = lambda name: None,
    ) -> None:
        self.controls, self.caption = dict(controls), ""
        self.error: Exception | None = None
        self.image = ipywidgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})
        self._words, self._footnote = ipywidgets.HTML(), ipywidgets.HTML()
        self._draw, self._light, self._browsing, self._reconcile = draw, light, browsing, reconcile
        self._scene: Scene | None = None
        self._is_updating = False
        row = ipywidgets.Box(
            list(controls.values()), layout={"flex_flow": "row wrap", "align_items": "center"}
        )
        super().__init__([row, self._words, self.image, self._footnote])
        for name, control in controls.items():
            control.observe(lambda _, name=name: self._update(name), "value")
        self._update("")

    def _update(self, changed: str) -> None:
        if self._is_updating:  # `reconcile` is moving the other controls.
            return
        self._is_updating = True
        try:
            self._reconcile(changed)
            if self._scene is None or changed not in self._browsing:
                self._scene = None
                self._scene = self._prepared(self._draw())
            self._show(self._lit(self._scene), None)
        except Exception as error:
            self._show(f"{type(error).__name__}: {error}", error)
            if not isinstance(error, ExplainerError):
                raise
        finally:
            self._is_updating = False

    def _prepared(self, scene: Scene) -> Scene:
        canvas: Any = scene.figure.canvas
        canvas.draw()
        self._background = canvas.copy_from_bbox(scene.figure.bbox)
        return scene

    def _lit(self, scene: Scene) -> str:
        canvas: Any = scene.figure.canvas
        before = {id(artist) for ax in scene.figure.axes for artist in ax.get_children()}
        canvas.restore_region(self._background)
        try:
            caption = self._light(scene)
        finally:
            added = [
                artist for ax in scene.figure.axes for artist in ax.get_children() if id(artist) not in before
            ]
            for artist in sorted(added, key=lambda artist: artist.zorder):
                scene.figure.draw_artist(artist)
                artist.remove()
        png = io.BytesIO()
        Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(png, "png", compress_level=1)
        self.image.value = png.getvalue()
        return caption

    def _show(self, caption: str, error: Exception | None) -> None:
        self.caption, self.error = caption, error
        style = f"color:{ALERT};white-space:pre-wrap" if error else "line-height:1.4"
        self._words.value = as_html(caption, style)
        footnote = getattr(self._scene.figure, "footnote", "") if self._scene and not error else ""
        self._footnote.value, self._footnote.layout.display = as_html(footnote), None if footnote else "none"
        # The last picture is of other values, so it must not stay beside the error.
        self.image.layout.display = "none" if error else None

    def __repr__(self) -> str:
        return f"<Explorer: {self.caption}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        still = {} if self.error else {"image/png": base64.b64encode(self.image.value).decode()}
        if still and self._footnote.layout.display != "none":
            still["text/html"] = (
                f'<img src="data:image/png;base64,{still["image/png"]}">{self._footnote.value}'
            )
        return {"text/plain": repr(self), **still, "application/vnd.jupyter.widget-view+json": view}


def slider(name: str, value: int, low: int, high: int, is_live: bool = True) -> Any:
    """Return a slider of whole numbers. One that needs a new figure is not live: it waits to be let go."""
    return ipywidgets.IntSlider(
        value, min=low, max=max(low, high), description=name, continuous_update=is_live, layout=WIDE
    )
