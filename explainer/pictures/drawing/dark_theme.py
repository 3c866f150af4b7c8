"""Makes still pictures follow JupyterLab's dark theme.

A PNG is always drawn on white, which suits slides and keeps one copy of it in a notebook. In a dark theme, a style
sheet inverts its lightness and keeps its hues. The style sheet knows our pictures by the metadata that they start with.
"""

import base64
from functools import cache

METADATA = {"Software": "explainer"}
# Base64 encodes three bytes at a time. The chunk's type is at byte 37 of a PNG, so byte 39 is its third letter.
SIGNATURE = base64.b64encode(b"XtSoftware\0explain").decode()
# Inverting by 93% turns white into the theme's own background. Inverting also turns each hue, so turn it back.
INVERTING_RULE = f'img[src*="{SIGNATURE}"] {{ filter: invert(93.3%) hue-rotate(180deg); }}'
STYLE = f'[data-jp-theme-light="false"] {INVERTING_RULE}'


@cache
def send_style() -> object:
    """Send the style sheet to the browser, once. A widget brings its style along even if it is never displayed."""
    import anywidget

    class DarkThemeStyle(anywidget.AnyWidget):  # type: ignore[misc]
        _esm, _css = "export default { render() {} };", STYLE

    return DarkThemeStyle()
