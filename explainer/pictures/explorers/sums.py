"""The explorer of the prefix sum."""

from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.pictures.drawing.marks import Sheet
from explainer.pictures.explorers.explorer import Explorer, Values, slider
from explainer.pictures.figures.prefix import MAX_SCANNED
from explainer.pictures.figures.sums import draw_sums
from explainer.plan import WorkPlan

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
