"""Check a plan and its output, from this package or any other program, against an independent oracle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explainer.backends.run import PlanRun
from explainer.base.report import Finding, InputError, Report, unknown_name, whole_number
from explainer.data.plan_struct import BLOCK_ARRAYS, PLAN_ARRAYS, RANGE_ARRAYS, SCALARS, SCRATCH_ARRAYS
from explainer.data.relation import distinct_tables, key_columns
from explainer.plan import WorkPlan
from explainer.verify.oracle import Oracle, Output

Values: TypeAlias = NDArray[np.int64]

OUTPUT_ARRAYS = (*BLOCK_ARRAYS, *SCRATCH_ARRAYS, "triangles")
# Each field is computed from those before it, so the first wrong one is the place to look.
CHECK_ORDER = ("row_count", *RANGE_ARRAYS, "xy_work_prefix", "total_work", *OUTPUT_ARRAYS)
NEEDS_UNIT = {*BLOCK_ARRAYS, *SCRATCH_ARRAYS}
DEFAULT_UNIT = 1024


@dataclass(frozen=True)
class Mismatch(Finding):
    """The first wrong entry of a field. `index` is None for a scalar or a length."""

    field: str
    index: int | None
    expected: Any
    found: Any


def verify_plan(run_or_fields: Any, xy: Any, yz: Any, xz: Any) -> Report:
    """Return the report of checking a PlanRun, a WorkPlan, or a mapping of field names to values.

    A mapping may hold any of the struct's 13 fields, and `triangles`. Order within a block and unused scratch
    slots are not checked. Without `block_work_unit`, blocks are of 1024 and triangles may be in any order.

    >>> edges = [(0, 1), (0, 2), (1, 2)]
    >>> print(verify_plan({"xy_work_prefix": [0, 1, 2, 1]}, edges, edges, edges).findings[0])
    wrong-value: xy_work_prefix[2]: expected 1, found 2
    """
    fields = _read_fields(run_or_fields)
    given = [name for name in CHECK_ORDER if name in fields]
    if not given:
        raise InputError(f"there is nothing to check; give any of {', '.join(CHECK_ORDER)}")
    unit = whole_number("block_work_unit", fields.get("block_work_unit", DEFAULT_UNIT), low=1)
    tables, order = distinct_tables(xy, yz, xz)
    columns = [key_columns(pairs, name) for name, pairs in tables.items()]
    oracle = Oracle(*(columns[table] for table in order))
    findings = (*_check_plan(fields, oracle), *_check_output(fields, oracle, unit))
    not_checked = [name for name in CHECK_ORDER if name not in fields]
    if "block_work_unit" not in fields and NEEDS_UNIT & set(fields):
        not_checked.append(f"block_work_unit (not given, so taken as {DEFAULT_UNIT})")
    return Report("Plan check", findings, tuple(given), tuple(not_checked))


def _read_fields(source: Any) -> dict[str, Any]:
    if isinstance(source, PlanRun):
        outputs = {name: getattr(source, name) for name in (*BLOCK_ARRAYS, "triangles")}
        return _read_fields(source.plan) | _read_fields(outputs)
    if isinstance(source, WorkPlan):
        source = {name: getattr(source, name) for name in (*PLAN_ARRAYS, *SCALARS)}
    if not isinstance(source, Mapping):
        raise InputError(f"verify_plan takes a PlanRun or a mapping of fields, not {type(source).__name__}")
    for name in source:
        if name not in (*CHECK_ORDER, "block_work_unit"):
            raise unknown_name("field", name, (*CHECK_ORDER, "block_work_unit"))
    return {name: _read_field(name, source[name]) for name in source}


def _read_field(name: str, value: Any) -> Any:
    if name in SCALARS and type(value) is int:
        return value
    try:
        values = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths") from None
    if values.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold whole numbers, not {values.dtype} values")
    if values.dtype.kind == "f" and (broken := ~np.isfinite(values) | (values != np.floor(values))).any():
        raise InputError(f"{name}[{broken.argmax()}] is {values.flat[broken.argmax()]}, not a whole number")
    if name in SCALARS:
        if values.size != 1:
            raise InputError(f"{name} must be one number, and has shape {values.shape}")
        return int(values.item())
    if name == "triangles" and not values.size:
        values = values.reshape(0, 3)
    row_shape, shape_text = ((3,), "(n, 3)") if name == "triangles" else ((), "(n,)")
    if values.ndim == 0 or values.shape[1:] != row_shape:
        raise InputError(f"{name} must have shape {shape_text}, not {values.shape}")
    return values.astype(np.int64, copy=False)


def _check_plan(fields: dict[str, Any], oracle: Oracle) -> Iterator[Mismatch]:
    expected = {"row_count": len(oracle.xy), **oracle.ranges}
    expected |= {"xy_work_prefix": oracle.prefix, "total_work": oracle.total_work}
    for name in expected:
        if name in fields:
            inclusive = oracle.prefix[1:] if name == "xy_work_prefix" else None
            yield from _compare(name, expected[name], fields[name], inclusive)


def _check_output(fields: dict[str, Any], oracle: Oracle, unit: int) -> Iterator[Mismatch]:
    if fields.keys().isdisjoint(OUTPUT_ARRAYS):
        return
    unit = min(unit, oracle.total_work + 1)
    # Keep only as many hits as there are entries to compare them with, and one more to show that some are missing.
    lengths = [len(fields[name]) for name in (*SCRATCH_ARRAYS, "triangles") if name in fields]
    keep = max(lengths, default=-1) + 1
    output = oracle.output(unit if NEEDS_UNIT & set(fields) else None, keep)
    counts, offsets = output.block_counts, output.block_ends - output.block_counts
    if "block_counts" in fields:
        yield from _compare("block_counts", counts, fields["block_counts"])
    if "block_offsets" in fields:
        yield from _compare("block_offsets", offsets, fields["block_offsets"], output.block_ends)
    if set(SCRATCH_ARRAYS) & set(fields):
        yield from _check_scratch(fields, output, offsets, unit)
    if "triangles" in fields:
        blocks = output.items // unit if "block_work_unit" in fields else None
        yield from _compare_triangles(oracle, output, fields["triangles"], blocks)


def _check_scratch(fields: dict[str, Any], output: Output, offsets: Values, unit: int) -> Iterator[Mismatch]:
    blocks = output.items // unit
    slots = blocks * unit + np.arange(len(blocks)) - offsets[blocks]
    used_blocks = np.flatnonzero(output.block_counts)
    needed = int(used_blocks[-1] * unit + output.block_counts[used_blocks[-1]]) if len(used_blocks) else 0
    scratch = {}
    for axis, name in enumerate(SCRATCH_ARRAYS):
        if name in fields and (length := len(fields[name])) < needed:
            message = f"{name}: expected at least {needed} slots, found {length}"
            yield Mismatch("wrong-length", message, name, None, needed, length)
        elif name in fields:
            scratch[axis] = fields[name][slots]
    if not scratch:
        return
    expected, found = output.triangles[:, list(scratch)], np.column_stack(list(scratch.values()))
    missing, extra = _unmatched(expected, found, blocks)
    if len(extra):
        # Both sides have equally many rows in each block, so their first unmatched rows are in the same block.
        wanted, row, slot = expected[missing[0]], found[extra[0]], int(slots[extra[0]])
        column = int(np.argmax(wanted != row))
        name = SCRATCH_ARRAYS[list(scratch)[column]]
        message = f"{name}[{slot}]: expected {wanted[column]}, found {row[column]}. "
        message += f"Block {blocks[extra[0]]} holds {_row(row)} and lacks {_row(wanted)}"
        yield Mismatch("wrong-value", message, name, slot, int(wanted[column]), int(row[column]))


def _compare(name: str, expected: Any, found: Any, inclusive: Values | None = None) -> Iterator[Mismatch]:
    """Yield the first difference, and its cause if one mistake explains the whole field."""
    if np.array_equal(expected, found):
        return
    kind, cause = "wrong-value", ""
    # Only the start is compared, since a buffer of row_count + 1 entries may hold anything in its last.
    if inclusive is not None and inclusive.any() and np.array_equal(found[: len(inclusive)], inclusive):
        kind = "inclusive-prefix"
        cause = ". This is an inclusive prefix sum; an exclusive one starts at 0 and omits the current value"
    elif np.shape(expected) == np.shape(found) and np.array_equal(expected % 2**32, found % 2**32):
        kind, cause = "wrapped", ". The sum has wrapped at 2^32; it needs more than 32 bits"
    if np.ndim(expected) == 0:
        message = f"{name}: expected {expected}, found {found}{cause}"
        yield Mismatch(kind, message, name, None, expected, found)
        return
    common = min(len(expected), len(found))
    wrong = np.flatnonzero(expected[:common] != found[:common])
    lengths = f"expected {len(expected)} entries, found {len(found)}"
    if not len(wrong):
        kind = kind if cause else "wrong-length"
        yield Mismatch(kind, f"{name}: {lengths}{cause}", name, None, len(expected), len(found))
        return
    index = int(wrong[0])
    message = f"{name}[{index}]: expected {expected[index]}, found {found[index]}"
    if len(wrong) > 1:
        message += f" (the first of {len(wrong):,} wrong entries)"
    if len(expected) != len(found):
        message += f"; {lengths}"
    yield Mismatch(kind, message + cause, name, index, int(expected[index]), int(found[index]))


def _unmatched(expected: NDArray[Any], found: Values, blocks: Values | None = None) -> tuple[Values, Values]:
    """Match equal rows one to one, within blocks if given. Return the unmatched rows' positions on each side."""
    import pandas as pd

    if np.array_equal(expected, found):
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def numbered(rows: NDArray[Any]) -> Any:  # Numbering a row's repeats makes every row distinct.
        frame = pd.DataFrame(rows.astype(np.int64)).assign(block=0 if blocks is None else blocks)
        return pd.MultiIndex.from_frame(frame.assign(repeat=frame.groupby(list(frame)).cumcount()))

    right, given = numbered(expected), numbered(found)
    return np.flatnonzero(~right.isin(given)), np.flatnonzero(~given.isin(right))


def _compare_triangles(
    oracle: Oracle, output: Output, found: Values, blocks: Values | None
) -> Iterator[Mismatch]:
    expected = output.triangles
    missing, extra = _unmatched(expected, found)
    if len(expected) < output.total:  # An unmatched row may be a triangle that the oracle did not keep.
        valid = extra[oracle.are_triangles(found[extra])]
        _, not_kept = _unmatched(expected, found[valid])
        _, first_copies = np.unique(found[valid[not_kept]], axis=0, return_index=True)
        extra = np.setdiff1d(extra, valid[not_kept][first_copies])
    missing_count = output.total - len(found) + len(extra)
    wanted = _row(expected[missing[0]]) if len(missing) else None
    totals = f" ({missing_count:,} missing and {len(extra):,} extra; the join has {output.total:,} rows)"
    if len(extra):
        index, row = int(extra[0]), _row(found[extra[0]])
        problem = "a repeat" if oracle.are_triangles(found[extra[:1]])[0] else "not a triangle"
        message = f"triangles[{index}]: expected {wanted or 'no more rows'}, found {row}, which is {problem}"
        yield Mismatch("wrong-triangle", message + totals, "triangles", index, wanted, row)
    elif len(missing):
        index = int(missing[0])
        message = f"triangles[{index}]: expected {wanted}, found nowhere"
        yield Mismatch("missing-triangle", message + totals, "triangles", index, wanted, None)
    elif blocks is not None:
        missing, extra = _unmatched(expected, found, blocks)
        if len(extra):
            index, wanted, row = int(extra[0]), _row(expected[missing[0]]), _row(found[extra[0]])
            message = f"triangles[{index}]: expected one of block {blocks[index]}'s, such as {wanted}, "
            message += f"found {row} from another block"
            yield Mismatch("wrong-block", message, "triangles", index, wanted, row)


def _row(values: NDArray[Any]) -> tuple[int, ...]:
    return tuple(values.tolist())
