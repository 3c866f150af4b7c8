"""The 13 u32 fields of xlog's `WcojTriangleHgWorkPlanU32`: their names and sizes, and how a run fills them."""

from typing import Any, NamedTuple

import numpy as np

from explainer.base.memory import allocate
from explainer.base.report import InputError
from explainer.base.tables import ShownAsTable, Table
from explainer.data.columns import U32_MAX, Column, Keys

RANGE_ARRAYS = ("xy_yz_start", "xy_yz_end", "xy_xz_start", "xy_xz_end")
PLAN_ARRAYS = ("xy_work_prefix", *RANGE_ARRAYS)
BLOCK_ARRAYS = ("block_counts", "block_offsets")
SCRATCH_ARRAYS = ("scratch_x", "scratch_y", "scratch_z")
SCALARS = ("total_work", "block_work_unit", "row_count")
FIELDS = (*PLAN_ARRAYS, *BLOCK_ARRAYS, *SCRATCH_ARRAYS, *SCALARS)


class BufferSize(NamedTuple):
    """The size of one buffer of u32 on the device."""

    length: int
    bytes: int


class Buffers(ShownAsTable, dict[str, BufferSize]):
    """The struct's ten buffers, by name."""

    def _table(self) -> Table:
        title = f"Ten buffers, {sum(buffer.bytes for buffer in self.values()):,} bytes on the device"
        return Table(title, ("buffer", "length", "bytes"), [(name, *size) for name, size in self.items()])


def buffers(row_count: int, block_count: int, block_work_unit: int) -> Buffers:
    """Return the sizes of the ten buffers for a plan of this shape."""
    lengths = {
        "xy_work_prefix": row_count + 1,
        **dict.fromkeys(RANGE_ARRAYS, row_count),
        **dict.fromkeys(BLOCK_ARRAYS, block_count),
        **dict.fromkeys(SCRATCH_ARRAYS, block_count * block_work_unit),
    }
    return Buffers({name: BufferSize(length, 4 * length) for name, length in lengths.items()})


def to_u32(plan_fields: dict[str, Any], counts: Column, offsets: Column, triangles: Keys) -> dict[str, Any]:
    """Return all 13 fields, with each block's triangles back in the scratch slots they were copied from."""
    unit = plan_fields["block_work_unit"]
    slot_count = len(counts) * unit
    sizes = {name: plan_fields[name] for name in SCALARS} | {"the number of scratch slots": slot_count}
    for name, size in sizes.items():
        if size > U32_MAX:
            raise InputError(f"{name} is {size:,}, which does not fit the struct's u32 (at most 2^32 - 1)")
    scratch = allocate((3, slot_count), np.uint32, "the scratch buffers", "Use a smaller plan.")
    scratch[:] = 0
    slots = np.arange(len(triangles)) + np.repeat(np.arange(len(counts)) * unit - offsets, counts)
    scratch[:, slots] = triangles.T
    fields = plan_fields | dict(zip(BLOCK_ARRAYS + SCRATCH_ARRAYS, (counts, offsets, *scratch), strict=True))
    return {name: np.asarray(fields[name], np.uint32)[()] for name in FIELDS}
