"""The explorers of the join: its prefix sum, its items, its load balance, and the output of a run."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import ipywidgets
import numpy as np

from explainer import datasets
from explainer.backends.run import PlanRun
from explainer.base.report import InputError
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.drawing.still import expect
from explainer.pictures.explorers.explorer import Explorer, Values, compact, slider
from explainer.pictures.explorers.frames import SavedDrag
from explainer.pictures.figures.blocks import BlockDiagram
from explainer.pictures.figures.items import draw_items
from explainer.pictures.figures.naming import KeyNames
from explainer.pictures.figures.output import MAX_WHOLE_BLOCK, PHASES, draw_output, first_stretch
from explainer.pictures.figures.prefix import MAX_SCANNED, draw_sums
from explainer.pictures.measures import largest_block
from explainer.plan import WorkPlan, build_plan

GENERATED_ROWS, GENERATED_KEYS, GENERATED_UNIT = 128, 64, 32
DEFAULT_UNIT, MAX_UNIT = 4, 4096
MIN_GROWTH = 12  # A row's work can be dragged up by at least this much.
MAX_WORK = 2**47  # A browser's slider cannot hold larger sums exactly.
PLAY_MILLISECONDS = 900
# After dragging a row's work in a saved page, a reader is most likely to drag a cut.
SAVED_DRAG = SavedDrag("row", "work", {"unit": 0.5})


def explore_prefix_sum(plan_or_values: WorkPlan | Any) -> Explorer:
    """Return an explorer of the first 32 rows' work and its scan. Drag a row's work or a cut, or click a round.

    >>> explorer = explore_prefix_sum([3, 0, 0, 9])
    >>> explorer.controls["row"].value, explorer.controls["work"].value = 1, 2
    >>> explorer.caption.split(". ")[:2]
    ['The prefix sum is 0 3 5 5 14', 'That makes 14 items in 4 blocks of 4']
    """
    plan = plan_or_values if isinstance(plan_or_values, WorkPlan) else None
    given = plan.work if plan else np.asarray(plan_or_values)
    is_integers = given.ndim == 1 and given.size and given.dtype.kind in "iu"
    if not is_integers or given.min() < 0 or given.max() >= MAX_WORK:
        raise InputError("explore_prefix_sum takes a WorkPlan with rows, or a list of integers in [0, 2^47)")
    values = given[:MAX_SCANNED].tolist()
    growth = max(MIN_GROWTH, sum(values) // 4)
    capacity = sum(values) + growth
    steps = (len(values) - 1).bit_length() + 1
    unit = plan.block_work_unit if plan else DEFAULT_UNIT
    controls = {
        "row": slider("row", 0, 0, len(values) - 1),
        "work": slider("its work", values[0], 0, max(values) + growth),
        "unit": slider("unit", unit, 1, max(unit, capacity)),
        "round": slider("scan step", steps, 0, steps),
        "item": slider("item", 0, 0, 0),
    }

    def reconcile(changed: str) -> None:
        if changed == "work":
            values[controls["row"].value] = controls["work"].value
        controls["work"].value = values[controls["row"].value]

    def draw(sheet: Sheet, now: Values) -> None:
        work = list(now.get("dragged", values))
        draw_sums(sheet, work, now["row"], now["unit"], now["round"], now["item"], capacity)
        if len(values) < len(given):
            sheet.caption = f"These are the first {len(values)} of {len(given):,} rows. {sheet.caption}"

    return Explorer(controls, draw, ["item", "round", "unit"], reconcile, SAVED_DRAG)


def explore_plan(plan: WorkPlan | None = None) -> Explorer:
    """Return an explorer of a plan's blocks, items and graph. With no plan, it generates one with adjustable skew.

    >>> import explainer as ex
    >>> explorer = explore_plan(ex.build_plan(*ex.datasets.lesson_graph().relations(), block_work_unit=8))
    >>> explorer.controls["item"].value = 9
    >>> for sentence in explorer.caption.split(". "):
    ...     print(sentence)
    Selected: Item 9 is in block 1
    It is at offset 3 in row 5, which is (C, D)
    Its candidate H comes from the range of D in yz
    The range of C in xz has it too, so it is a hit.
    """
    controls = _plan_controls(plan) | {"item": slider("item", 0, 0, 0)}
    names = KeyNames(plan or _generated_plan(1))

    def draw(sheet: Sheet, now: Values) -> None:
        draw_items(sheet, _current_plan(plan, now), names, now["item"])

    return Explorer(controls, draw, ["item", "unit", "skew"])


def explore_balance(plan: WorkPlan | None = None) -> Explorer:
    """Return an explorer that compares one thread per row with equal blocks. With no plan, it generates one."""
    controls = _plan_controls(plan) | {"block": slider("block", 0, 0, 0)}

    def draw(sheet: Sheet, now: Values) -> None:
        BlockDiagram(sheet, _current_plan(plan, now)).draw_balance(now["block"])

    return Explorer(controls, draw, ["block", "unit", "skew"])


def _plan_controls(plan: WorkPlan | None) -> dict[str, Any]:
    if plan is None:
        skew = ipywidgets.FloatSlider(1, min=0, max=2, step=0.25, description="skew", **compact())
        return {"skew": skew, "unit": slider("unit", GENERATED_UNIT, 1, 8 * GENERATED_UNIT)}
    expect(plan, WorkPlan, "build_plan")
    largest = max(plan.block_work_unit, min(plan.total_work, MAX_UNIT))
    return {"unit": slider("unit", plan.block_work_unit, 1, largest)}


def _current_plan(plan: WorkPlan | None, now: Values) -> WorkPlan:
    return replace(plan or _generated_plan(now["skew"]), block_work_unit=now["unit"])


@lru_cache(maxsize=16)
def _generated_plan(skew: float) -> WorkPlan:
    return build_plan(*datasets.skewed(GENERATED_ROWS, GENERATED_KEYS, skew))


def explore_join(run: PlanRun) -> Explorer:
    """Return an explorer that follows each hit to the output. Play takes each block through its four phases."""
    expect(run, PlanRun, "run_plan")
    blocks, names = run.plan.block_count, KeyNames(run.plan)
    first_with_hits = int((run.block_counts > 0).argmax()) if blocks else 0
    block = slider("block", first_with_hits, 0, blocks - 1)
    phase = ipywidgets.ToggleButtons(options=PHASES, value=PHASES[-1], style={"button_width": "58px"})
    play = ipywidgets.Play(0, min=-1, max=len(PHASES) * max(blocks, 1) - 1, interval=PLAY_MILLISECONDS)
    controls = {"block": block, "phase": phase, "play": play}
    if largest_block(run.plan) > MAX_WHOLE_BLOCK:
        start = first_stretch(run, block.value)
        controls["stretch"] = slider("stretch", start, 0, start)

    def reconcile(changed: str) -> None:
        if changed == "play":
            block.value, phase.index = divmod(max(play.value, 0), len(PHASES))
        elif phase.value == PHASES[-1]:
            # Play advances as soon as it is pressed, and should then show this block's first phase.
            play.value = block.value * len(PHASES) - 1
        else:
            play.value = block.value * len(PHASES) + phase.index

    def draw(sheet: Sheet, now: Values) -> None:
        draw_output(sheet, run, names, now["block"], now["phase"], now.get("stretch", 0))

    return Explorer(controls, draw, ["phase", "block", "stretch"], reconcile)
