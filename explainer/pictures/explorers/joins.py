"""Explorers of a plan, a run and a trace."""

from dataclasses import replace
from typing import Any

import ipywidgets

from explainer import datasets
from explainer.backends.run import PlanRun
from explainer.pictures.explorers.explorer import WIDE, Explorer, slider
from explainer.pictures.figures.blocks import balance_scene, item_scene
from explainer.pictures.figures.canvas import Scene, expect
from explainer.pictures.figures.output import PHASES, output_scene
from explainer.pictures.figures.traces import trace_scene
from explainer.plan import WorkPlan, build_plan
from explainer.simulator import Launch

GENERATED_ROWS, GENERATED_KEYS, GENERATED_UNIT = 128, 64, 32
MAX_UNIT = 4096
PLAY_MILLISECONDS = 900


class _Plans:
    """The plan that the unit and skew controls describe: the user's own, or else a generated one."""

    def __init__(self, plan: WorkPlan | None) -> None:
        self.controls: dict[str, Any] = {}
        if plan is None:
            options = {"min": 0, "max": 2, "step": 0.25, "continuous_update": False, "layout": WIDE}
            self.controls["skew"] = ipywidgets.FloatSlider(1, description="skew", **options)
            unit, most = GENERATED_UNIT, 8 * GENERATED_UNIT
        else:
            expect(plan, WorkPlan, "build_plan")
            unit, most = plan.block_work_unit, max(plan.block_work_unit, min(plan.total_work, MAX_UNIT))
        self.controls["unit"] = slider("unit", unit, 1, most, is_live=False)
        self._given = plan

    def current(self) -> WorkPlan:
        unit = self.controls["unit"].value
        if self._given:
            return replace(self._given, block_work_unit=unit)
        return build_plan(*datasets.skewed(GENERATED_ROWS, GENERATED_KEYS, self.controls["skew"].value), unit)


def explore_plan(plan: WorkPlan | None = None) -> Explorer:
    """Return sliders for the unit and the item, over a plan. With no plan it generates one, and adds skew.

    >>> import explainer as ex
    >>> explorer = explore_plan(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    >>> explorer.controls["item"].value = 9
    >>> explorer.caption
    'Item 9 is in block 1. It is offset 3 of row 5, which is (C, D). Its candidate H is a hit.'
    """
    plans, item = _Plans(plan), slider("item", 0, 0, 0)

    def draw() -> Scene:
        current = plans.current()
        item.max = max(current.total_work - 1, 0)
        return item_scene(current)

    return Explorer(plans.controls | {"item": item}, draw, lambda scene: scene.light(item.value), ["item"])


def explore_balance(plan: WorkPlan | None = None) -> Explorer:
    """Return a slider for the unit, over the two schedules. With no plan it generates one, and adds skew."""
    plans = _Plans(plan)
    return Explorer(plans.controls, lambda: balance_scene(plans.current()), lambda scene: scene.light())


def explore_join(run: PlanRun) -> Explorer:
    """Return controls for the block and the phase, over a run. Play steps through both."""
    expect(run, PlanRun, "run_plan")
    blocks = run.plan.block_count
    block = slider("block", 0, 0, blocks - 1)
    phase = ipywidgets.ToggleButtons(options=PHASES, value=PHASES[-1], style={"button_width": "70px"})
    play = ipywidgets.Play(
        len(PHASES) - 1, min=0, max=len(PHASES) * max(blocks, 1) - 1, interval=PLAY_MILLISECONDS
    )

    def reconcile(changed: str) -> None:
        if changed == "play":
            block.value, phase.index = divmod(play.value, len(PHASES))
        play.value = block.value * len(PHASES) + phase.index

    def light(scene: Scene) -> str:
        return scene.light(block.value, phase.value) if blocks else "This run has no blocks."

    controls = {"block": block, "phase": phase, "play": play}
    return Explorer(controls, lambda: output_scene(run), light, controls, reconcile)


def explore_trace(launch: Launch, block: Any = None, thread: Any = None) -> Explorer:
    """Return sliders for the block, the thread and its step, over a launch's trace."""
    expect(launch, Launch, "simulate or run.launches")
    traced = launch.trace.threads() or [(0, 0)]

    def choice(name: str, values: set[Any], start: Any) -> Any:
        known = sorted(values if start is None else values | {start})
        value = known[0] if start is None else start
        if isinstance(value, tuple):
            return ipywidgets.Dropdown(
                options=[(str(each), each) for each in known], value=value, description=name
            )
        return ipywidgets.IntSlider(
            value, min=known[0], max=known[-1], description=name, continuous_update=False
        )

    blocks, threads = (
        choice("block", {b for b, _ in traced}, block),
        choice("thread", {t for _, t in traced}, thread),
    )
    step = slider("step", 0, 0, 0)

    def draw() -> Scene:
        step.max = max(len(launch.trace.of_thread(blocks.value, threads.value)) - 1, 0)
        return trace_scene(launch, blocks.value, threads.value)

    controls = {"block": blocks, "thread": threads, "step": step}
    return Explorer(controls, draw, lambda scene: scene.light(step.value), ["step"])
