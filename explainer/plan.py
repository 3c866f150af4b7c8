"""The whole join, `tri(x, y, z) :- xy(x, y), yz(y, z), xz(x, z)`, in plain NumPy.

Each *row* of xy has a range of yz (the same y) and a range of xz (the same x). Its *work* is the shorter
length. Laid end to end, all the work is a line of *items*, which is cut into equal *blocks*. An item picks
a *candidate* z from the shorter range, and it is a *hit* if the other range has that z too. The blocks'
counts of hits, summed, give the position where each block writes.

kernels/plain.py has the same steps for one thread, and gpu.py launches them.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer.base.report import one_of, whole_number
from explainer.base.tables import ShownAsTable, Table, counted, preview
from explainer.data import plan_struct
from explainer.data.columns import Column, Keys
from explainer.data.relation import Relation, as_relations, read_only

# Signed and 64-bit: total work passes 2^32 on real graphs, and a difference should never wrap.
Numbers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]


def build_plan(xy: Any, yz: Any, xz: Any, block_work_unit: int = 1024) -> "WorkPlan":
    """Return the work plan for joining three relations of u32 keys.

    >>> edges = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    >>> plan = build_plan(edges, edges, edges, block_work_unit=3)
    >>> plan.xy_work_prefix.tolist(), plan.block_count
    ([0, 2, 3, 3, 4, 4, 4], 2)
    """
    unit = whole_number("block_work_unit", block_work_unit, low=1)
    xy, yz, xz = as_relations(xy, yz, xz)
    yz_start, yz_end = key_ranges(yz, xy.col1)
    xz_start, xz_end = key_ranges(xz, xy.col0)
    work = np.minimum(yz_end - yz_start, xz_end - xz_start)
    return WorkPlan(xy, yz, xz, exclusive_scan(work), yz_start, yz_end, xz_start, xz_end, unit)


def key_ranges(relation: Relation, keys: Keys) -> tuple[Numbers, Numbers]:
    """Return where each key's rows start and end. An absent key has an empty range where it would go."""
    return np.searchsorted(relation.col0, keys, "left"), np.searchsorted(relation.col0, keys, "right")


def exclusive_scan(values: Numbers) -> Numbers:
    """Return the sum of the values before each one, and last the total."""
    return np.concatenate([[0], np.cumsum(values)])


@dataclass(frozen=True, eq=False, repr=False)
class WorkPlan(ShownAsTable):
    """What `build_plan` returns. Its arrays are read-only."""

    xy: Relation
    yz: Relation
    xz: Relation
    xy_work_prefix: Numbers
    xy_yz_start: Numbers
    xy_yz_end: Numbers
    xy_xz_start: Numbers
    xy_xz_end: Numbers
    block_work_unit: int

    def __post_init__(self) -> None:
        for name in plan_struct.PLAN_ARRAYS:
            read_only(getattr(self, name))

    @property
    def row_count(self) -> int:
        """The number of rows of xy."""
        return len(self.xy)

    @property
    def work(self) -> Numbers:
        """Each row's work."""
        return np.diff(self.xy_work_prefix)

    @property
    def total_work(self) -> int:
        """The number of items."""
        return int(self.xy_work_prefix[-1])

    @property
    def block_count(self) -> int:
        """The number of blocks; the last may be partial."""
        return -(-self.total_work // self.block_work_unit)

    @property
    def labels(self) -> Column | None:
        """The labels of xy's keys, if it has any."""
        return self.xy.labels

    def locate(self, item: int) -> tuple[int, int]:
        """Return an item's row, and its offset there."""
        row, offset = locate(self, np.array(one_of(self.total_work, "item", item)))
        return int(row), int(offset)

    def candidates(self, items: Numbers) -> tuple[Numbers, Keys]:
        """Return each item's row and its candidate z."""
        rows, offsets = locate(self, items)
        return rows, candidates(self, rows, offsets)

    def buffers(self) -> plan_struct.Buffers:
        """Return the `length` and device `bytes` of each of the struct's ten buffers, by name."""
        return plan_struct.buffers(self.row_count, self.block_count, self.block_work_unit)

    def _table(self) -> Table:
        title = (
            f"WorkPlan: {counted(self.row_count, 'row')}, {counted(self.total_work, 'item')}, "
            f"{counted(self.block_count, 'block')} of {self.block_work_unit:,}"
        )
        return Table(
            title, rows=[(name, preview(getattr(self, name), 24)) for name in plan_struct.PLAN_ARRAYS]
        )


def locate(plan: WorkPlan, items: Numbers) -> tuple[Numbers, Numbers]:
    """Return each item's row, the last one whose prefix is at most the item, and its offset there."""
    rows = np.searchsorted(plan.xy_work_prefix, items, "right") - 1
    return rows, items - plan.xy_work_prefix[rows]


def candidates(plan: WorkPlan, rows: Numbers, offsets: Numbers) -> Keys:
    """Return the z at each offset of its row's shorter range, which is yz's on a tie."""
    yz_start, xz_start = plan.xy_yz_start[rows], plan.xy_xz_start[rows]
    from_yz = plan.xy_yz_end[rows] - yz_start <= plan.xy_xz_end[rows] - xz_start
    return np.asarray(np.where(from_yz, plan.yz.col1[yz_start + offsets], plan.xz.col1[xz_start + offsets]))


def probe(plan: WorkPlan, rows: Numbers, z: Keys) -> Flags:
    """Return which candidates are hits: those that both of their row's ranges have."""
    in_yz = range_has(plan.yz.col1, plan.xy_yz_start[rows], plan.xy_yz_end[rows], z)
    return in_yz & range_has(plan.xz.col1, plan.xy_xz_start[rows], plan.xy_xz_end[rows], z)


def range_has(values: Keys, start: Numbers, end: Numbers, z: Keys) -> Flags:
    """Return whether each sorted, non-empty `values[start:end]` has its z: many binary searches at once."""
    while (end - start > 1).any():
        middle = (start + end) // 2
        is_past = values[middle] > z
        start, end = np.where(is_past, start, middle), np.where(is_past, middle, end)
    return np.equal(values[start], z)


def block_items(plan: WorkPlan, block: int) -> Numbers:
    """Return the items that a block owns."""
    first = block * plan.block_work_unit
    return np.arange(first, min(first + plan.block_work_unit, plan.total_work))


def block_triangles(plan: WorkPlan, block: int) -> Keys:
    """Return a block's hits as rows of (x, y, z), in item order."""
    rows, z = plan.candidates(block_items(plan, block))
    hits = probe(plan, rows, z)
    return np.stack([plan.xy.col0[rows[hits]], plan.xy.col1[rows[hits]], z[hits]], axis=1)


def join(plan: WorkPlan) -> tuple[Keys, Numbers, Numbers]:
    """Return the triangles, and each block's count and offset: count, scan, write.

    >>> edges = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    >>> [part.tolist() for part in join(build_plan(edges, edges, edges, block_work_unit=3))]
    [[[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]], [3, 1], [0, 3]]
    """
    scratch = [block_triangles(plan, block) for block in range(plan.block_count)]
    counts = np.array([len(hits) for hits in scratch], np.int64)
    offsets = exclusive_scan(counts)
    triangles = np.empty((offsets[-1], 3), np.uint32)
    for block, hits in enumerate(scratch):  # Any order would do.
        triangles[offsets[block] : offsets[block + 1]] = hits
    return triangles, counts, offsets[:-1]
