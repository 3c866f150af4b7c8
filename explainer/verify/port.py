"""Judge a whole implementation of the join, on inputs of our choosing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from explainer.backends.run import PlanRun
from explainer.base.report import Finding, InputError, Report, whole_number
from explainer.base.tables import counted, preview
from explainer.base.tracebacks import brief_if_stopped
from explainer.data.plan_struct import BLOCK_ARRAYS, RANGE_ARRAYS, SCRATCH_ARRAYS
from explainer.plan import WorkPlan, build_plan
from explainer.verify.fields import CHECK_ORDER, Mismatch, verify_plan
from explainer.verify.port_cases import LARGEST_KEY, Case, cases, shrunk


@dataclass(frozen=True)
class FailingCase(Finding):
    """The smallest input that was found to fail: lists of pairs, and the unit."""

    xy: Any
    yz: Any
    xz: Any
    block_work_unit: int


@brief_if_stopped()
def verify_port(fn: Callable[..., Any], seed: int = 0) -> Report:
    """Return the report of trying `fn(xy, yz, xz, block_work_unit)` on seeded cases that cover the join's rules.

    `fn` gets three Relations, and returns what `verify_plan` takes. An exception in it is a finding.

    >>> from explainer import build_plan
    >>> def port(xy, yz, xz, unit):
    ...     return {"xy_work_prefix": build_plan(xy, yz, xz).work.cumsum()}
    >>> verify_port(port).ok
    False
    """
    if not callable(fn):
        raise InputError(
            f"verify_port takes a function, not {type(fn).__name__}; verify_plan checks one result"
        )
    attempt, tried, checked = (
        partial(_attempt, fn),
        cases(whole_number("seed", seed, low=0)),
        set(CHECK_ORDER),
    )
    for case in tried:
        if not (report := attempt(case)).ok:
            break
        checked &= set(report.checked)
    else:
        names = [name for name in CHECK_ORDER if name in checked]
        unchecked = tuple(name for name in CHECK_ORDER if name not in checked)
        return Report("Port check", (), (counted(len(tried), "case"), *names), unchecked)

    reports = {repr(case): report}  # A port that fails only sometimes is not asked twice.

    def fails_alike(smaller: Case) -> bool:
        other = reports[repr(smaller)] = attempt(smaller)
        return not other.ok and _symptom(other) == _symptom(report)

    case = shrunk(case, fails_alike)
    first = reports[repr(case)].findings[0]
    tables = ", ".join(f"{name} = [{preview(getattr(case, name), 8)}]" for name in ("xy", "yz", "xz"))
    smallest = FailingCase("smallest-case", f"{tables}, unit {case.unit}".replace(") (", "), ("), *case)
    rule = _rule_of_keys(case, attempt) or _rule(case, first, attempt)
    findings = first, smallest, *([Finding("likely-rule", rule)] if rule else [])
    return Report("Port check", findings, (), ("larger cases",))


def _attempt(fn: Callable[..., Any], case: Case) -> Report:
    try:
        result = fn(*case.relations(), case.unit)
    except (Exception, SystemExit) as error:
        return Report("", (Finding("error", f"it raised {type(error).__name__}: {str(error)[:600]}"),))
    if isinstance(result, Mapping) and {*BLOCK_ARRAYS, *SCRATCH_ARRAYS} & set(result):
        result = {"block_work_unit": case.unit, **result}
    plan = result.plan if isinstance(result, PlanRun) else result
    unit = (
        plan.get("block_work_unit") if isinstance(plan, Mapping) else getattr(plan, "block_work_unit", None)
    )
    if unit is not None and np.ravel(unit).tolist() != [case.unit]:
        return Report("", (Finding("wrong-unit", f"it was given a unit of {case.unit}, and used {unit}"),))
    try:
        return verify_plan(result, *case.relations())
    except InputError as error:
        return Report("", (Finding("bad-result", f"its result cannot be checked: {error}"),))


def _symptom(report: Report) -> tuple[str, str]:
    return report.findings[0].kind, getattr(report.findings[0], "field", "")


def _rule_of_keys(case: Case, attempt: Callable[[Case], Report]) -> str | None:
    """Only the order of the keys should matter. So if other keys in that order cure it, the keys were the cause."""
    keys = sorted({key for pairs in case[:3] for pair in pairs for key in pair})
    small = {key: rank + 1 for rank, key in enumerate(keys)}
    if list(small.values()) == keys or not attempt(case.renamed(small)).ok:
        return None
    if keys[-1] == LARGEST_KEY and attempt(case.renamed({key: key - 1 for key in keys if key > 2**31})).ok:
        return "2^32 - 1 is a key like any other: key + 1 wraps to 0 in 32 bits, and it cannot mean 'none'"
    if keys[-1] >= 2**31 and attempt(case.renamed({key: small[key] + len(keys) for key in keys if key})).ok:
        return "keys are unsigned: from 2^31 they turn negative in a signed 32-bit number, and a float32 rounds them"
    if keys[0] == 0 and attempt(case.renamed({key: key + 1 for key in keys if key < LARGEST_KEY})).ok:
        return "0 is a key like any other, so it cannot mean 'none'"
    return "keys may be any u32, and need not be small or consecutive"


def _rule(case: Case, finding: Finding, attempt: Callable[[Case], Report]) -> str | None:
    """Return the rule behind the first wrong field. What is left in a shrunk case is likely to matter."""
    plan = build_plan(*case.relations(), case.unit)
    if finding.kind == "error" and not plan.total_work:
        return "a relation may be empty and a key absent: then there is no work, no block and no launch"
    if not isinstance(finding, Mismatch):
        return None
    if finding.field in RANGE_ARRAYS:
        side = finding.field.split("_")[1]
        start, end = (getattr(plan, f"xy_{side}_{edge}") for edge in ("start", "end"))
        if finding.index is not None and start[finding.index] == end[finding.index]:
            return "an absent key has an empty range, at the place where the key would go"
        return f"a row's range in {side} is [start, end), of the pairs that start with its {side[0]}"
    if finding.kind == "inclusive-prefix" and finding.field == "xy_work_prefix":
        return "a prefix sum is exclusive: it starts at 0"
    if finding.field == "row_count":
        return "row_count is the number of rows of xy"
    if finding.field in ("xy_work_prefix", "total_work"):
        return "a row's work is the length of its shorter range; the prefix has one entry more than there are rows"
    if finding.kind == "wrong-length":
        return (
            "there are total_work / unit blocks, rounded up, each with one count, one offset and unit slots"
        )
    if finding.field == "block_offsets":
        return "a block's offset is the sum of the counts of the blocks before it"
    return _rule_of_hits(plan, lambda unit: attempt(case._replace(unit=unit)).ok)


def _rule_of_hits(plan: WorkPlan, is_right_with: Callable[[int], bool]) -> str:
    if is_right_with(plan.total_work + 1):
        ties = (plan.xy_yz_end - plan.xy_yz_start == plan.xy_xz_end - plan.xy_xz_start) & (plan.work > 1)
        swapped = replace(plan, yz=plan.xz, xz=plan.yz, xy_yz_start=plan.xy_xz_start, xy_yz_end=plan.xy_xz_end,
                          xy_xz_start=plan.xy_yz_start, xy_xz_end=plan.xy_yz_end)  # fmt: skip
        items = np.arange(plan.total_work)
        if ties.any() and (plan.candidates(items)[1] != swapped.candidates(items)[1]).any():
            return (
                "where the two ranges are as long as each other, the tie goes to yz: it gives the candidates"
            )
        return "block b owns the items from b * unit, so a row may span many blocks, and packs from slot b * unit"
    if is_right_with(1):
        return "a block probes all its items, which may be more than its threads, and packs every hit"
    if not plan.work.all():
        return "an item's row is the last one whose prefix is at most the item: rows of no work own nothing"
    return "a candidate comes from the shorter range, and is a hit only if the row's own other range has it"
