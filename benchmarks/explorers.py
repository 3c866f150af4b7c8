"""One step of each browsing slider, against drawing that picture anew. Both end in a PNG."""

import sys
from collections.abc import Callable
from itertools import cycle
from typing import Any

from timing import race

import explainer as ex
from explainer import datasets, viz
from explainer.pictures.figures.blocks import item_scene


def compare(name: str, explorer: Any, control: str, draw_anew: Callable[[], Any]) -> None:
    slider = explorer.controls[control]
    values = cycle(range(slider.max, -1, -max(1, slider.max // 20)))
    rivals = {"step": lambda: setattr(slider, "value", next(values)), "new": lambda: draw_anew()._repr_png_()}
    step, new = (1e3 * seconds for seconds in race(rivals, repeats=15, answer=lambda _: None).values())
    print(f"{name}, {control}: a step {step:.0f} ms, a new figure {new:.0f} ms, ratio {step / new:.2f}")


def lit_item(plan: ex.WorkPlan) -> Any:
    scene = item_scene(plan)
    scene.light(0)
    return scene.figure


def measure(name: str, graph: ex.Graph, unit: int) -> None:
    plan = ex.build_plan(*graph.relations(), unit)
    run = ex.run_plan(plan, threads_per_block=8)
    compare(name, viz.explore_plan(plan), "item", lambda: lit_item(plan))
    compare(name, viz.explore_join(run), "block", lambda: viz.plot_block_output(run))
    for launch in (launch for launch in run.launches if launch.kernel == "count_hits"):
        compare(name, viz.explore_trace(launch), "step", lambda launch=launch: viz.plot_trace(launch, step=0))
    figures = dict.fromkeys(
        (viz.plot_relations, viz.plot_prefix_sum, viz.plot_blocks, viz.plot_balance), plan
    )
    rivals = {
        plot.__name__: lambda p=plot, r=result: p(r)._repr_png_()
        for plot, result in (figures | {viz.plot_block_output: run}).items()
    }
    print(f"{name}: the slowest figure takes {max(race(rivals, 1, lambda _: None).values()):.2f} s")


if __name__ == "__main__":
    measure("lesson graph", datasets.lesson_graph(), 8)
    for path in sys.argv[1:]:
        measure(path, ex.read_graph(path), 1024)
