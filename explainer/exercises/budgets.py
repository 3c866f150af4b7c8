"""Compare a launch's cost with an exercise's budgets, and explain what made it too expensive."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from explainer.base.locations import Location
from explainer.base.report import Finding
from explainer.base.tables import counted
from explainer.exercises.exercise import Case, Exercise
from explainer.simulator import Advice, Launch, users_line


class Total(NamedTuple):
    """Something that is counted over a whole launch, and that an exercise may limit with an `option`."""

    option: str
    noun: str
    space: str
    counter: str
    """The attribute of `ArrayCost` that counts it, for the arrays in that memory space."""
    advice_kinds: tuple[str, ...]
    next_step: str

    def count(self, launch: Launch) -> int:
        return sum(getattr(cost, self.counter) for cost in launch.cost.values() if cost.space == self.space)


SECTORS = Total(
    option="max_sectors",
    noun="sector",
    space="global",
    counter="sectors",
    advice_kinds=("uncoalesced", "reloads"),
    next_step="let neighbouring threads use neighbouring elements of global memory, and load each element once",
)
BANK_CONFLICTS = Total(
    option="max_bank_conflicts",
    noun="bank conflict",
    space="shared",
    counter="bank_conflicts",
    advice_kinds=("bank-conflicts",),
    next_step="work out which banks of shared memory the threads of one warp use",
)
# Shared atomics are left out, because a privatised histogram makes as many of those as a naive one makes global ones.
GLOBAL_ATOMICS = Total(
    option="max_atomics",
    noun="global atomic",
    space="global",
    counter="atomics",
    advice_kinds=("atomic-contention",),
    next_step="combine the updates of a thread or a block before they go to global memory",
)
TOTALS = (SECTORS, BANK_CONFLICTS, GLOBAL_ATOMICS)


@dataclass(frozen=True)
class OverTotal(Finding):
    """A launch that is over the budget for one of its totals."""

    total: Total = field(repr=False)


def check_budgets(exercise: Exercise, case: Case, launch: Launch) -> Iterator[Finding]:
    """Yield a finding for each budget that one thread, or the whole launch, is over."""
    for option, operations, count in (
        ("max_loads", "loads", launch.cost.max_thread_loads),
        ("max_stores", "stores", launch.cost.max_thread_stores),
        ("max_barriers", "barriers", launch.cost.barriers),
    ):
        if (budget := exercise.budget(option, *case)) is not None and count > budget:
            yield Finding("over-budget", f"one thread has {count:,} {operations}; the budget is {budget:,}")
    for total in TOTALS:
        count = total.count(launch)
        if (budget := exercise.budget(total.option, *case)) is not None and count > budget:
            message = f"the launch costs {counted(count, total.noun)}; the budget is {budget:,}"
            yield OverTotal("over-budget", message, total)


def describe_cost(exercise: Exercise, case: Case, launch: Launch) -> str:
    """Return a launch's totals, each with its budget if it has one."""
    parts = []
    for total in TOTALS:
        cost, budget = counted(total.count(launch), total.noun), exercise.budget(total.option, *case)
        parts.append(cost if budget is None else f"{cost} (budget {budget:,})")
    return ", ".join(parts)


def relevant_advice(total: Total, launches: Sequence[Launch]) -> tuple[int, list[Advice]]:
    """Return the position of the first launch that has advice about a total, and that advice.

    If none has any, the advice names the first launch's most expensive line.
    """
    for position, launch in enumerate(launches):
        if advice := [item for item in launch.advice_at_any_size() if item.kind in total.advice_kinds]:
            return position, advice
    return 0, [_most_expensive_line(total, launches[0])]


def _most_expensive_line(total: Total, launch: Launch) -> Advice:
    assert launch.measurements
    counts: Counter[Location] = Counter()
    for part in launch.measurements.traffic:
        if part.space == total.space:
            atomics = part.accesses if part.site.kind == "atomic" else 0
            costs = {SECTORS: part.units, BANK_CONFLICTS: part.conflicts, GLOBAL_ATOMICS: atomics}
            counts[users_line(part.site.location)] += costs[total]
    [(location, count)] = counts.most_common(1)
    message = f"Line {location.line} costs {count:,} of the launch's {counted(counts.total(), total.noun)}."
    return Advice("most-expensive-line", message, location, count)
