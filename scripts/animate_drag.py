"""Make the README's animation, by dragging in JupyterLab with a real mouse."""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
from browser import mark, middle, new_page, run_all, serving_lab, write_notebook  # noqa: E402

CELL = """import explainer as ex
ex.viz.explore_prefix_sum(ex.build_plan(*ex.datasets.lesson_graph().relations(), 8))"""
POINTER = [(0, 0), (0, 17), (4, 13), (7, 19), (10, 18), (7, 12), (12, 12)]


def record(page) -> list[tuple[Image.Image, int]]:
    view = page.locator(".explainer-view")
    view.wait_for()
    page.wait_for_timeout(1500)
    area, frames = view.bounding_box(), []

    def move(x: float, y: float, milliseconds: int = 160) -> None:
        page.mouse.move(x, y)
        page.wait_for_timeout(350)
        frame = Image.open(io.BytesIO(page.screenshot(clip=area))).convert("RGB")
        corners = [(x - area["x"] + across, y - area["y"] + down) for across, down in POINTER]
        ImageDraw.Draw(frame).polygon(corners, "black", "white")  # A screenshot has no pointer.
        frames.append((frame, milliseconds))

    for tag, (across, down), steps in (("sum0.1", (0, -8), 6), ("cut1", (-14, 0), 10)):
        x, y = middle(mark(view, tag))
        move(x, y, 1100)
        page.mouse.down()
        for step in range(1, steps + 1):
            move(x + step * across, y + step * down, 900 if step == steps else 180)
        page.mouse.up()
    for tag in ("sum2.6", "sum3.10", "sum4.17"):
        move(*middle(mark(view, tag)), 1200)
    return frames


with TemporaryDirectory() as home, serving_lab(Path(home)) as lab, new_page(1280, 900) as page:
    write_notebook(Path(home, "lessons", "drag.ipynb"), CELL)
    run_all(page, lab, "drag.ipynb")
    images, durations = zip(*record(page), strict=True)
palette = images[-1].quantize(128)
first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
target = ROOT / "docs" / "drag.gif"
first.save(target, save_all=True, append_images=rest, duration=durations, loop=0)
print(f"{target.name}: {target.stat().st_size // 1000} kB")
