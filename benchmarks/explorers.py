"""Time the explorers: a redraw in Python, and the delay from a pointer event to the paint in JupyterLab."""

import sys
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from timing import time_runs

import explainer as ex
from explainer import datasets, viz

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import browser

LESSON = ex.build_plan(*datasets.lesson_graph().relations(), 8)
# This records the time from the latest pointer event to the paint after each change of the picture.
STOPWATCH = """view => {
    let moved;
    window.waits = [];
    view.addEventListener("pointermove", (event) => (moved = event.timeStamp), true);
    const painted = () => requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - moved)));
    new MutationObserver(painted).observe(view.firstChild, { subtree: true, childList: true, attributes: true });
}"""


def redraws(name: str, plan: ex.WorkPlan) -> None:
    run = ex.run_plan(plan, threads_per_block=8)
    counting = [launch for launch in run.launches if launch.kernel == "count_hits"]
    explorers = [
        (viz.explore_prefix_sum, plan, "work"),
        (viz.explore_plan, plan, "item"),
        (viz.explore_plan, plan, "unit"),
        (viz.explore_balance, plan, "unit"),
        (viz.explore_join, run, "block"),
    ]
    if counting:
        explorers.append((viz.explore_trace, counting[0], "step"))
    if plan is LESSON:
        explorers.append((lambda _: viz.explore_layout(), None, "position"))
    for explore, data, control in explorers:
        slider = explore(data).controls[control]
        values = cycle(range(slider.max, slider.min - 1, -max(1, slider.max // 20)))
        runs = {
            "redraw": lambda slider=slider, values=values: setattr(slider, "value", next(values)),
            "figure": lambda: viz.plot_prefix_sum(LESSON)._repr_png_(),
        }
        redraw, figure = (1e3 * seconds for seconds in time_runs(runs, 15, lambda _: None).values())
        title = f"{name}, {explore.__name__.replace('<lambda>', 'explore_layout')}, {control}"
        print(
            f"{title}: {redraw:.1f} ms, against {figure:.0f} for plot_prefix_sum, ratio {redraw / figure:.2f}"
        )


def wait_after(page: Any, x: float, y: float, steps: int = 1) -> float:
    """Move the pointer, and return how long after it stopped the picture last changed."""
    page.evaluate("waits.length = 0")
    page.mouse.move(x, y, steps=steps)
    page.wait_for_function("waits.length")
    page.wait_for_timeout(400)
    return page.evaluate("waits.at(-1)")


def in_chromium(home: Path) -> None:
    with browser.serving_lab(home) as lab, browser.new_page(1400, 900) as page:
        cell = "import explainer as ex\nplan = ex.build_plan(*ex.datasets.lesson_graph().relations(), 8)\n"
        cell += "ex.viz.explore_prefix_sum(plan)"
        browser.write_notebook(home / "lessons" / "timed.ipynb", cell)
        browser.run_all(page, lab, "timed.ipynb")
        view = page.locator(".explainer-view")
        browser.mark(view, "sum0.1").hover()
        page.wait_for_timeout(1000)
        view.evaluate(STOPWATCH)
        hovers = [wait_after(page, *browser.middle(browser.mark(view, f"sum3.{row}"))) for row in range(20)]
        x, y = browser.middle(browser.mark(view, "sum0.1"))
        page.mouse.move(x, y)
        page.mouse.down()
        drags = [wait_after(page, x, y - 8 * work) for work in [*range(1, 11), *range(9, 0, -1)]]
        sweeps = [wait_after(page, x, y - 8 * work, steps=11) for work in (12, 1) * 5]
    measured = {"a hover": hovers, "a step of a drag": drags, "the end of a fast drag": sweeps}
    for name, waits in measured.items():
        print(f"pointer to paint, {name}: median {median(waits):.0f} ms, worst {max(waits):.0f} ms")


if __name__ == "__main__":
    redraws("lesson graph", LESSON)
    for path in sys.argv[1:]:
        redraws(Path(path).name, ex.build_plan(*ex.read_graph(path).relations()))
    if not browser.CHROMIUM:
        raise SystemExit("the times in a browser need chromium on PATH")
    with TemporaryDirectory() as folder:
        in_chromium(Path(folder))
