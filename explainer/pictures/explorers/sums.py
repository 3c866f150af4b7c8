"""The explorer of the prefix sum."""

from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.pictures.explorers.explorer import Explorer, slider
from explainer.pictures.figures.canvas import Scene
from explainer.pictures.figures.prefix import MAX_SCANNED
from explainer.pictures.figures.sums import sums_scene
from explainer.plan import WorkPlan

UNIT = 4
ROOM_TO_GROW = 12
# A browser's slider holds no more than this exactly.
MAX_WORK = 2**47


def explore_prefix_sum(plan_or_values: WorkPlan | Any) -> Explorer:
    """Return sliders for a row's work, the unit, the scan's round and an item, over the first 32 rows.

    >>> explorer = explore_prefix_sum([3, 0, 0, 9])
    >>> explorer.controls["row"].value, explorer.controls["work"].value = 1, 2
    >>> explorer.caption.split(". ")[0]
    'The prefix sum is 0 3 5 5 14: 14 items in 4 blocks of 4'
    """
    plan = plan_or_values if isinstance(plan_or_values, WorkPlan) else None
    given = plan.work if plan else np.asarray(plan_or_values)
    if (
        given.ndim != 1
        or not given.size
        or given.dtype.kind not in "iu"
        or not 0 <= given.min() <= given.max() < MAX_WORK
    ):
        raise InputError(
            "explore_prefix_sum takes a WorkPlan with rows, or a list of whole numbers from 0 up to 2^47"
        )
    values = given[:MAX_SCANNED].astype(np.int64)
    rounds, most = (len(values) - 1).bit_length(), int(values.max()) + ROOM_TO_GROW
    first_unit = plan.block_work_unit if plan else UNIT
    row = slider("row", 0, 0, len(values) - 1, is_live=False)
    work = slider("its work", int(values[0]), 0, most, is_live=False)
    unit = slider("unit", first_unit, 1, max(first_unit, int(values.sum()) + ROOM_TO_GROW), is_live=False)
    reached, item = slider("scan round", rounds, 0, rounds), slider("item", 0, 0, 0)
    cut = f"These are the first {len(values)} of {len(given):,} rows. " * (len(values) < len(given))

    def reconcile(changed: str) -> None:
        if changed == "work":
            values[row.value] = work.value
        work.value, item.max = int(values[row.value]), max(int(values.sum()) - 1, 0)

    def draw() -> Scene:
        return sums_scene(values, row.value, unit.value)

    controls = {"row": row, "work": work, "unit": unit, "round": reached, "item": item}
    return Explorer(
        controls,
        draw,
        lambda scene: cut + scene.light(reached.value, item.value),
        ["round", "item"],
        reconcile,
    )
