"""The work plan of `tri(x, y, z) :- xy(x, y), yz(y, z), xz(x, z)`, and the record of running it.

Each *row* of xy has a range of yz (the same y) and a range of xz (the same x). Its *work* is the shorter
length. Laid end to end, all the work is a line of *items*, which is cut into equal *blocks*. An item picks
a *candidate* z from the shorter range, and it is a *hit* if the other range has that z too.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer import plan_struct
from explainer.columns import Column, Keys
from explainer.relation import Relation, as_relations, read_only
from explainer.report import InputError, whole_number
from explainer.simulator import Launch
from explainer.tables import ShownAsTable, Table, counted, preview

# Signed and 64-bit: total work passes 2^32 on real graphs, and a difference should never wrap.
Numbers: TypeAlias = NDArray[np.int64]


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
    prefix = np.concatenate([[0], np.cumsum(work)])
    return WorkPlan(xy, yz, xz, prefix, yz_start, yz_end, xz_start, xz_end, unit)


def key_ranges(relation: Relation, keys: Keys) -> tuple[Numbers, Numbers]:
    """Return where each key's rows start and end. An absent key has an empty range where it would go."""
    return np.searchsorted(relation.col0, keys, "left"), np.searchsorted(relation.col0, keys, "right")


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
        """Return an item's row, the last one whose prefix is at most the item, and its offset there."""
        item = _one_of(self.total_work, "item", item)
        row = int(np.searchsorted(self.xy_work_prefix, item, "right")) - 1
        return row, item - int(self.xy_work_prefix[row])

    def candidates(self, items: Numbers) -> tuple[Numbers, Keys]:
        """Return each item's row and its candidate z, from the shorter range (yz on a tie)."""
        rows = np.searchsorted(self.xy_work_prefix, items, "right") - 1
        offsets = items - self.xy_work_prefix[rows]
        yz_start, xz_start = self.xy_yz_start[rows], self.xy_xz_start[rows]
        from_yz = self.xy_yz_end[rows] - yz_start <= self.xy_xz_end[rows] - xz_start
        return rows, np.where(from_yz, self.yz.col1[yz_start + offsets], self.xz.col1[xz_start + offsets])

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


class Block(NamedTuple):
    """What one block did, with one entry an item."""

    items: Numbers
    rows: Numbers
    candidates: Keys
    hits: NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class PlanRun(ShownAsTable):
    """What `run_plan` returns. On a device or a simulator, `plan` is the one that the kernels rebuilt."""

    plan: WorkPlan
    triangles: Keys
    block_counts: Numbers
    block_offsets: Numbers
    backend: str
    reason: str
    threads_per_block: int = 256
    launches: tuple[Launch, ...] = ()
    """On the simulator, each launch's report, with its `trace` and `cost`."""

    def block(self, b: int) -> Block:
        """Return block b's items, their rows and candidates, and which of them are in its output."""
        plan = self.plan
        first = _one_of(plan.block_count, "block", b) * plan.block_work_unit
        items = np.arange(first, min(first + plan.block_work_unit, plan.total_work))
        rows, candidates = plan.candidates(items)
        output = self.triangles[self.block_offsets[b] :][: self.block_counts[b]]
        written = set(map(tuple, output.tolist()))
        probes = np.column_stack([plan.xy.col0[rows], plan.xy.col1[rows], candidates]).tolist()
        return Block(items, rows, candidates, np.array([tuple(probe) in written for probe in probes], bool))

    def to_struct(self) -> dict[str, Any]:
        """Return the 13 fields of `WcojTriangleHgWorkPlanU32` as u32. Unused scratch slots are zero."""
        names = (*plan_struct.PLAN_ARRAYS, *plan_struct.SCALARS)
        fields = {name: getattr(self.plan, name) for name in names}
        return plan_struct.to_u32(fields, self.block_counts, self.block_offsets, self.triangles)

    def _table(self) -> Table:
        title = f"PlanRun: {counted(len(self.triangles), 'triangle')} from {counted(self.plan.block_count, 'block')}"
        rows = [(name, preview(getattr(self, name), 24)) for name in plan_struct.BLOCK_ARRAYS]
        return Table(title, rows=rows, notes=[f"Backend: {self.backend} ({self.reason})"])


def _one_of(count: int, what: str, number: int) -> int:
    if count == 0:
        raise InputError(f"this plan has no work, so it has no {what} {number!r}")
    return whole_number(what, number, low=0, high=count - 1)
