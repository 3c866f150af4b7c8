"""Explorers of a plan and a run."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import ipywidgets
import numpy as np

from explainer import datasets
from explainer.backends.run import PlanRun
from explainer.base.report import InputError
from explainer.pictures import measures
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.drawing.still import expect
from explainer.pictures.explorers.explorer import Explorer, Values, compact, slider
from explainer.pictures.figures.blocks import draw_balance
from explainer.pictures.figures.items import draw_items
from explainer.pictures.figures.naming import Names
from explainer.pictures.figures.output import MAX_WHOLE_BLOCK, PHASES, draw_output, first_stretch
from explainer.pictures.figures.prefix import MAX_SCANNED, draw_sums
from explainer.plan import WorkPlan, build_plan

GENERATED_ROWS, GENERATED_KEYS, GENERATED_UNIT = 128, 64, 32
MAX_UNIT = 4096
PLAY_MILLISECONDS = 900


class _Plans:
    """The plan that the unit and skew controls describe: the user's own, or else a generated one."""

    def __init__(self, plan: WorkPlan | None) -> None:
        self.controls: dict[str, Any] = {}
        if plan is None:
            self.controls["skew"] = ipywidgets.FloatSlider(
                1, min=0, max=2, step=0.25, description="skew", **compact()
            )
            unit, most = GENERATED_UNIT, 8 * GENERATED_UNIT
        else:
            expect(plan, WorkPlan, "build_plan")
            unit, most = plan.block_work_unit, max(plan.block_work_unit, min(plan.total_work, MAX_UNIT))
        self.controls["unit"] = slider("unit", unit, 1, most)
        self._given = plan

    def at(self, now: Values) -> WorkPlan:
        return replace(self._given or _generated(now["skew"]), block_work_unit=now["unit"])


@lru_cache(maxsize=16)
def _generated(skew: float) -> WorkPlan:
    return build_plan(*datasets.skewed(GENERATED_ROWS, GENERATED_KEYS, skew))


def explore_plan(plan: WorkPlan | None = None) -> Explorer:
    """Return a plan's blocks, items and graph, to point at and click. With no plan it generates one, and adds skew.

    >>> import explainer as ex
    >>> explorer = explore_plan(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    >>> explorer.controls["item"].value = 9
    >>> explorer.caption
    'Item 9 is in block 1. It is offset 3 of row 5, which is (C, D). Its candidate H is a hit.'
    """
    plans = _Plans(plan)
    names = Names(plan or _generated(1))

    def draw(sheet: Sheet, now: Values) -> None:
        draw_items(sheet, plans.at(now), names, now["item"])

    return Explorer(plans.controls | {"item": slider("item", 0, 0, 0)}, draw, ["item", "unit", "skew"])


def explore_balance(plan: WorkPlan | None = None) -> Explorer:
    """Return the two schedules, with rows and blocks to point at. With no plan it generates one, and adds skew."""
    plans = _Plans(plan)

    def draw(sheet: Sheet, now: Values) -> None:
        draw_balance(sheet, plans.at(now), now["block"])

    return Explorer(plans.controls | {"block": slider("block", 0, 0, 0)}, draw, ["block", "unit", "skew"])


def explore_join(run: PlanRun) -> Explorer:
    """Return a run's hits, to follow from candidate to output. Play takes each block through its phases."""
    expect(run, PlanRun, "run_plan")
    blocks, names = run.plan.block_count, Names(run.plan)
    block = slider("block", int((run.block_counts > 0).argmax()) if blocks else 0, 0, blocks - 1)
    phase = ipywidgets.ToggleButtons(options=PHASES, value=PHASES[-1], style={"button_width": "58px"})
    play = ipywidgets.Play(0, min=-1, max=len(PHASES) * max(blocks, 1) - 1, interval=PLAY_MILLISECONDS)
    controls = {"block": block, "phase": phase, "play": play}
    if measures.full_block(run.plan) > MAX_WHOLE_BLOCK:
        start = first_stretch(run, block.value)
        controls["stretch"] = slider("stretch", start, 0, start)

    def reconcile(changed: str) -> None:
        if changed == "play":
            block.value, phase.index = divmod(max(play.value, 0), len(PHASES))
        elif (
            phase.value == PHASES[-1]
        ):  # Play moves on at once, and should start with this block's first phase.
            play.value = block.value * len(PHASES) - 1
        else:
            play.value = block.value * len(PHASES) + phase.index

    def draw(sheet: Sheet, now: Values) -> None:
        draw_output(sheet, run, names, now["block"], now["phase"], now.get("stretch", 0))

    return Explorer(controls, draw, ["phase", "block", "stretch"], reconcile)


UNIT = 4
ROOM_TO_GROW = 12
# A browser's slider holds no more than this exactly.
MAX_WORK = 2**47


def explore_prefix_sum(plan_or_values: WorkPlan | Any) -> Explorer:
    """Return the first 32 rows' work and its scan. Drag a row's work or a block's cut, and point at any sum.

    >>> explorer = explore_prefix_sum([3, 0, 0, 9])
    >>> explorer.controls["row"].value, explorer.controls["work"].value = 1, 2
    >>> explorer.caption.split(". ")[0]
    'The prefix sum is 0 3 5 5 14: 14 items in 4 blocks of 4'
    """
    plan = plan_or_values if isinstance(plan_or_values, WorkPlan) else None
    given = plan.work if plan else np.asarray(plan_or_values)
    is_numbers = given.ndim == 1 and given.size and given.dtype.kind in "iu"
    if not is_numbers or not 0 <= given.min() <= given.max() < MAX_WORK:
        raise InputError(
            "explore_prefix_sum takes a WorkPlan with rows, or a list of whole numbers from 0 up to 2^47"
        )
    values = given[:MAX_SCANNED].tolist()
    growth, steps = max(ROOM_TO_GROW, sum(values) // 4), (len(values) - 1).bit_length() + 1
    unit, room = plan.block_work_unit if plan else UNIT, sum(values) + growth
    row, work = slider("row", 0, 0, len(values) - 1), slider("its work", values[0], 0, max(values) + growth)
    controls = {"row": row, "work": work, "unit": slider("unit", unit, 1, max(unit, room))}
    controls |= {"round": slider("scan step", steps, 0, steps), "item": slider("item", 0, 0, 0)}

    def reconcile(changed: str) -> None:
        if changed == "work":
            values[row.value] = work.value
        work.value = values[row.value]

    def draw(sheet: Sheet, now: Values) -> None:
        draw_sums(sheet, values, now["row"], now["unit"], now["round"], now["item"], room)
        if len(values) < len(given):
            sheet.caption = f"These are the first {len(values)} of {len(given):,} rows. {sheet.caption}"

    return Explorer(controls, draw, ["item", "round"], reconcile)
