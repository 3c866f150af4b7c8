"""Check a plan and its output, ours or anyone's, against an independent oracle."""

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

# Each is computed from those before it, so the first wrong one is the place to look.
CHECK_ORDER = (
    "row_count",
    *RANGE_ARRAYS,
    "xy_work_prefix",
    "total_work",
    *BLOCK_ARRAYS,
    *SCRATCH_ARRAYS,
    "triangles",
)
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
    if "block_work_unit" not in fields and {*BLOCK_ARRAYS, *SCRATCH_ARRAYS} & set(fields):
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
    if values.ndim == 0 or values.shape[1:] != ((3,) if name == "triangles" else ()):
        raise InputError(
            f"{name} must have shape {'(n, 3)' if name == 'triangles' else '(n,)'}, not {values.shape}"
        )
    return values.astype(np.int64, copy=False)


def _check_plan(fields: dict[str, Any], oracle: Oracle) -> Iterator[Mismatch]:
    expected = {"row_count": len(oracle.xy), **oracle.ranges, "xy_work_prefix": oracle.prefix}
    for name, right in (expected | {"total_work": oracle.total_work}).items():
        if name in fields:
            yield from _compare(
                name, right, fields[name], oracle.prefix[1:] if name == "xy_work_prefix" else None
            )


def _check_output(fields: dict[str, Any], oracle: Oracle, unit: int) -> Iterator[Mismatch]:
    if not {*BLOCK_ARRAYS, *SCRATCH_ARRAYS, "triangles"} & set(fields):
        return
    unit = min(unit, oracle.total_work + 1)
    # Hits are kept only so far as there is something to compare them with, and one more shows that some lack.
    keep = max(
        (len(fields[name]) + 1 for name in (*SCRATCH_ARRAYS, "triangles") if name in fields), default=0
    )
    output = oracle.output(unit if {*BLOCK_ARRAYS, *SCRATCH_ARRAYS} & set(fields) else None, keep)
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
    needed = sum(
        int(last * unit + output.block_counts[last]) for last in np.flatnonzero(output.block_counts)[-1:]
    )
    scratch = {}
    for axis, name in enumerate(SCRATCH_ARRAYS):
        if name in fields and (length := len(fields[name])) < needed:
            message = f"{name}: expected at least {needed} slots, found {length}"
            yield Mismatch("wrong-length", message, name, None, needed, length)
        elif name in fields:
            scratch[axis] = fields[name][slots]
    if scratch:
        names = [SCRATCH_ARRAYS[axis] for axis in scratch]
        found = np.column_stack(list(scratch.values()))
        yield from _compare_scratch(names, output.triangles[:, list(scratch)], found, blocks, slots)


def _compare(name: str, expected: Any, found: Any, inclusive: Values | None = None) -> Iterator[Mismatch]:
    """Yield the first difference, with its cause where the whole field fits one."""
    if np.array_equal(expected, found):
        return
    kind, cause = "wrong-value", ""
    if inclusive is not None and _is_inclusive(found, inclusive):
        kind = "inclusive-prefix"
        cause = (
            ". This is an inclusive prefix sum; the exclusive one starts at 0 and leaves each entry's own out"
        )
    elif np.shape(expected) == np.shape(found) and np.array_equal(expected % 2**32, found % 2**32):
        kind, cause = "wrapped", ". The sum has wrapped at 2^32; it needs more than 32 bits"
    if np.ndim(expected) == 0:
        yield Mismatch(
            kind, f"{name}: expected {expected}, found {found}{cause}", name, None, expected, found
        )
        return
    shared = min(len(expected), len(found))
    wrong = np.flatnonzero(expected[:shared] != found[:shared])
    lengths = f"expected {len(expected)} entries, found {len(found)}"
    if not len(wrong):
        kind = kind if cause else "wrong-length"
        yield Mismatch(kind, f"{name}: {lengths}{cause}", name, None, len(expected), len(found))
        return
    index = int(wrong[0])
    message = f"{name}[{index}]: expected {expected[index]}, found {found[index]}"
    message += f" (the first of {len(wrong):,} wrong entries)" if len(wrong) > 1 else ""
    message += f"; {lengths}" if len(expected) != len(found) else ""
    yield Mismatch(kind, message + cause, name, index, int(expected[index]), int(found[index]))


def _is_inclusive(found: Values, inclusive: Values) -> bool:
    # A buffer of row_count + 1 entries may hold anything in its last.
    return bool(inclusive.any()) and np.array_equal(found[: len(inclusive)], inclusive)


def _unmatched(expected: NDArray[Any], found: Values, blocks: Values | None = None) -> tuple[Values, Values]:
    """Pair equal rows off one to one, within blocks if given. Return the positions left over on each side."""
    import pandas as pd

    if np.array_equal(expected, found):
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def numbered(rows: NDArray[Any]) -> Any:
        frame = pd.DataFrame(rows.astype(np.int64)).assign(block=0 if blocks is None else blocks)
        return pd.MultiIndex.from_frame(frame.assign(repeat=frame.groupby(list(frame)).cumcount()))

    right, given = numbered(expected), numbered(found)
    return np.flatnonzero(~right.isin(given)), np.flatnonzero(~given.isin(right))


def _compare_scratch(
    names: list[str], expected: NDArray[Any], found: Values, blocks: Values, slots: Values
) -> Iterator[Mismatch]:
    missing, extra = _unmatched(expected, found, blocks)
    if not len(extra):
        return
    # Both sides have as many rows in each block, so the first left over on each are of the same block.
    wanted, row = expected[missing[0]], found[extra[0]]
    axis, slot = int(np.argmax(wanted != row)), int(slots[extra[0]])
    message = (
        f"{names[axis]}[{slot}]: expected {wanted[axis]}, found {row[axis]}. "
        f"Block {blocks[extra[0]]} holds {_row(row)} and lacks {_row(wanted)}"
    )
    yield Mismatch("wrong-value", message, names[axis], slot, int(wanted[axis]), int(row[axis]))


def _compare_triangles(
    oracle: Oracle, output: Output, found: Values, blocks: Values | None
) -> Iterator[Mismatch]:
    expected = output.triangles
    missing, extra = _unmatched(expected, found)
    if len(expected) < output.total:  # A row that matches none of those kept may be one of the others.
        others = extra[oracle.are_triangles(found[extra])]
        others = others[_unmatched(expected, found[others])[1]]
        extra = np.setdiff1d(extra, others[np.unique(found[others], axis=0, return_index=True)[1]])
    lacking = output.total - len(found) + len(extra)
    wanted = _row(expected[missing[0]]) if len(missing) else None
    totals = f" ({lacking:,} missing and {len(extra):,} extra; the join has {output.total:,} rows)"
    if len(extra):
        index, row = int(extra[0]), _row(found[extra[0]])
        fault = "a repeat" if oracle.are_triangles(found[extra[:1]])[0] else "not a triangle"
        message = f"triangles[{index}]: expected {wanted or 'no more rows'}, found {row}, which is {fault}"
        yield Mismatch("wrong-triangle", message + totals, "triangles", index, wanted, row)
    elif len(missing):
        index = int(missing[0])
        message = f"triangles[{index}]: expected {wanted}, found nowhere"
        yield Mismatch("missing-triangle", message + totals, "triangles", index, wanted, None)
    elif blocks is not None:
        missing, extra = _unmatched(expected, found, blocks)
        if len(extra):
            index, wanted, row = int(extra[0]), _row(expected[missing[0]]), _row(found[extra[0]])
            message = (
                f"triangles[{index}]: expected one of block {blocks[index]}'s, such as {wanted}, found {row}"
            )
            yield Mismatch("wrong-block", f"{message} from another block", "triangles", index, wanted, row)


def _row(values: NDArray[Any]) -> tuple[int, ...]:
    return tuple(values.tolist())
