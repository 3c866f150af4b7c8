"""Test another implementation of the join (a *port*), and name the rule that it most likely breaks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from explainer.backends.run import PlanRun
from explainer.base.report import Finding, InputError, Report, whole_number
from explainer.base.tables import counted, preview
from explainer.base.tracebacks import brief_if_stopped
from explainer.data.plan_struct import RANGE_ARRAYS
from explainer.data.relation import Relation, Relations
from explainer.plan import WorkPlan, build_plan
from explainer.verify.fields import CHECK_ORDER, NEEDS_UNIT, Mismatch, verify_plan

Pairs: TypeAlias = list[tuple[int, int]]
LARGEST_KEY = 2**32 - 1
EDGE_KEYS = (0, 1, 2**31 - 1, 2**31, 2**31 + 1, LARGEST_KEY - 1, LARGEST_KEY)
MAX_SHRINKING_CALLS = 150


class Case(NamedTuple):
    """The arguments for one call of a port."""

    xy: Pairs
    yz: Pairs
    xz: Pairs
    unit: int

    def relations(self) -> Relations:
        """Return new Relations, so that a port that modifies them cannot affect a later call."""
        xy, yz, xz = (Relation(np.array(pairs, np.uint32).reshape(-1, 2)) for pairs in self[:3])
        return xy, yz, xz

    def with_keys(self, keys: dict[int, int]) -> "Case":
        """Return the case with some keys replaced by others in the same order."""
        xy, yz, xz = ([(keys.get(a, a), keys.get(b, b)) for a, b in pairs] for pairs in self[:3])
        return Case(xy, yz, xz, self.unit)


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
        raise InputError(f"verify_port takes a function, not {type(fn).__name__}; verify_plan takes a result")
    attempt = partial(_attempt, fn)
    all_cases = _cases(whole_number("seed", seed, low=0))
    checked: tuple[str, ...] = CHECK_ORDER
    for case in all_cases:
        if not (report := attempt(case)).ok:
            return Report("Port check", _diagnose(case, report, attempt), not_checked=("larger cases",))
        checked = tuple(name for name in checked if name in report.checked)
    not_checked = tuple(name for name in CHECK_ORDER if name not in checked)
    return Report("Port check", (), (counted(len(all_cases), "case"), *checked), not_checked)


def _diagnose(case: Case, report: Report, attempt: Callable[[Case], Report]) -> tuple[Finding, ...]:
    """Return what is wrong, the smallest case that shows it, and perhaps the rule that was broken."""
    # The reports are kept, since a port that fails only sometimes might pass next time.
    reports = {repr(case): report}

    def fails_alike(smaller: Case) -> bool:
        other = reports[repr(smaller)] = attempt(smaller)
        return not other.ok and _symptom(other) == _symptom(report)

    case = _shrink(case, fails_alike)
    first = reports[repr(case)].findings[0]
    tables = ", ".join(f"{name} = [{preview(getattr(case, name), 8)}]" for name in ("xy", "yz", "xz"))
    smallest = FailingCase("smallest-case", f"{tables}, unit {case.unit}".replace(") (", "), ("), *case)
    rule = _rule_of_keys(case, attempt) or _rule(case, first, attempt)
    return (first, smallest, Finding("likely-rule", rule)) if rule else (first, smallest)


def _cases(seed: int) -> list[Case]:
    """Return the inputs on which ports often go wrong, smallest first."""
    random = np.random.default_rng(seed)

    def pairs(keys: object, rows: int) -> Pairs:
        return sorted({(a, b) for a, b in random.choice(np.array(keys), (rows, 2)).tolist()})

    def ranges(after_y: range | list[int], after_x: range | list[int]) -> tuple[Pairs, Pairs, Pairs]:
        return [(1, 2)], [(2, z) for z in after_y], [(1, z) for z in after_x]

    found = [Case(*chosen, 4) for chosen in product(([], [(1, 2)]), ([], [(2, 3)]), ([], [(1, 3)]))]
    found += [Case([(key, key)], [(key, key)], [(key, key)], 1) for key in EDGE_KEYS]
    # yz is shorter, xz is shorter, or they tie. The hit is at a different offset on each side.
    for sides in (([3, 4], [4, 5]), ([4, 5], [3, 4]), ([4], [3, 4, 5]), ([3, 4, 5], [5])):
        found += [Case(*ranges(*map(list, sides)), unit) for unit in (1, 2)]
    # Absent keys before, between and after those present, which make rows of no work.
    grid = [(x, y) for x, y in product(range(1, 6), repeat=2)]
    found += [Case(grid, [(2, 7), (4, 7), (4, 8)], [(2, 7), (2, 8), (4, 8)], unit) for unit in (1, 3)]
    # The total work is a whole number of blocks, or one item more or less.
    for unit, blocks, difference in product((4, 32), (1, 2), (-1, 0, 1)):
        total = blocks * unit + difference
        found.append(Case(*ranges(range(total), range(total + 3)), unit))
    for keys, rows, unit in product((range(4), range(12), EDGE_KEYS), (6, 40), (1, 5, 64)):
        found.append(Case(pairs(keys, rows), pairs(keys, rows + 3), pairs(keys, rows - 2), unit))
    # A hub across many blocks, more blocks than a block has threads, and more rows than one tile of a scan.
    hub = [(0, 1), (1, 2), (3, 2)], [(2, z) for z in range(0, 3000, 2)], [(1, z) for z in range(0, 6000, 3)]
    found += [Case(*hub, unit) for unit in (1, 64, 1024)]
    found.append(Case(pairs(range(90), 1500), pairs(range(90), 400), pairs(range(90), 500), 1024))
    return sorted(found, key=lambda case: (sum(map(len, case[:3])), build_plan(*case.relations()).total_work))


def _shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Return a case that still fails, after dropping as many rows as MAX_SHRINKING_CALLS attempts allow."""
    candidates = _with_fewer_rows(case)
    for _ in range(MAX_SHRINKING_CALLS):
        if (smaller := next(candidates, None)) is None:
            break
        if fails(smaller):
            case, candidates = smaller, _with_fewer_rows(smaller)
    return case


def _with_fewer_rows(case: Case) -> Iterator[Case]:
    count = max(map(len, case[:3]))
    while count:
        for name, pairs in zip(("xy", "yz", "xz"), case[:3], strict=True):
            for start in range(0, len(pairs), count)[:8]:
                yield case._replace(**{name: pairs[:start] + pairs[start + count :]})  # type: ignore[arg-type]
        count //= 2


def _attempt(fn: Callable[..., Any], case: Case) -> Report:
    try:
        result = fn(*case.relations(), case.unit)
    except (Exception, SystemExit) as error:
        return Report("", (Finding("error", f"it raised {type(error).__name__}: {str(error)[:600]}"),))
    if isinstance(result, Mapping) and NEEDS_UNIT & set(result):
        result = {"block_work_unit": case.unit, **result}
    plan = result.plan if isinstance(result, PlanRun) else result
    unit = getattr(plan, "block_work_unit", None)
    if isinstance(plan, Mapping):
        unit = plan.get("block_work_unit")
    if unit is not None and np.ravel(unit).tolist() != [case.unit]:
        return Report("", (Finding("wrong-unit", f"it was given a unit of {case.unit}, and used {unit}"),))
    try:
        return verify_plan(result, *case.relations())
    except InputError as error:
        return Report("", (Finding("bad-result", f"its result cannot be checked: {error}"),))


def _symptom(report: Report) -> tuple[str, str]:
    return report.findings[0].kind, getattr(report.findings[0], "field", "")


def _rule_of_keys(case: Case, attempt: Callable[[Case], Report]) -> str | None:
    """Only the keys' order should matter, so if the case passes with other keys in that order, they are the cause."""
    keys = sorted({key for pairs in case[:3] for pair in pairs for key in pair})
    small = {key: rank + 1 for rank, key in enumerate(keys)}
    if list(small.values()) == keys or not attempt(case.with_keys(small)).ok:
        return None
    if keys[-1] == LARGEST_KEY and attempt(case.with_keys({key: key - 1 for key in keys if key > 2**31})).ok:
        return "2^32 - 1 is a key like any other: key + 1 wraps to 0 in 32 bits, and it cannot mean 'none'"
    if keys[-1] >= 2**31 and attempt(case.with_keys({key: small[key] + len(keys) for key in keys if key})).ok:
        return "keys are unsigned: from 2^31 they become negative in a signed 32-bit number, and a float32 rounds them"
    if keys[0] == 0 and attempt(case.with_keys({key: key + 1 for key in keys if key < LARGEST_KEY})).ok:
        return "0 is a key like any other, so it cannot mean 'none'"
    return "keys may be any u32, and need not be small or consecutive"


def _rule(case: Case, finding: Finding, attempt: Callable[[Case], Report]) -> str | None:
    """Return the rule for the first wrong field. The case has been shrunk, so all that is left in it may matter."""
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
        return "there are total_work / unit blocks, rounded up, each with a count, an offset and unit slots"
    if finding.field == "block_offsets":
        return "a block's offset is the sum of the counts of the blocks before it"
    return _rule_of_hits(plan, lambda unit: attempt(case._replace(unit=unit)).ok)


def _rule_of_hits(plan: WorkPlan, is_right_with: Callable[[int], bool]) -> str:
    if is_right_with(plan.total_work + 1):
        for row in np.flatnonzero(plan.work > 1):
            in_yz = plan.yz.col1[plan.xy_yz_start[row] : plan.xy_yz_end[row]]
            in_xz = plan.xz.col1[plan.xy_xz_start[row] : plan.xy_xz_end[row]]
            if len(in_yz) == len(in_xz) and (in_yz != in_xz).any():
                return "if the two ranges are equally long, the tie goes to yz, which gives the candidates"
        return "block b owns the items from b * unit, so a row may span many blocks, and packs from slot b * unit"
    if is_right_with(1):
        return "a block probes all its items, which may be more than its threads, and packs every hit"
    if not plan.work.all():
        return "an item's row is the last one whose prefix is at most the item: rows of no work have no items"
    return "a candidate comes from the shorter range, and is a hit only if the row's own other range has it"
