"""Run a program under the checks, and again in another order if that shows what a race can do."""

from math import prod
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.checks.barriers import Barriers
from explainer.simulator.checks.bounds import Bounds
from explainer.simulator.checks.findings import Findings
from explainer.simulator.checks.initialisation import Initialisation
from explainer.simulator.checks.meter import Meter
from explainer.simulator.checks.races import Races
from explainer.simulator.checks.trace import Tracer
from explainer.simulator.checks.traps import Traps
from explainer.simulator.engine.batch import Run
from explainer.simulator.engine.events import Grid, Indices
from explainer.simulator.engine.execute import Cohorts, execute
from explainer.simulator.engine.memory import Memory, Snapshot
from explainer.simulator.engine.progress import Limit
from explainer.simulator.frontend.ir import Program
from explainer.simulator.host.report import STEP_LIMIT, Settings

# Under a seed, each thread of a racy launch runs by itself if that costs no more than about this.
ONE_BY_ONE_COST = 400_000
FEWEST_COHORTS = 4


def new_run(
    grid: Grid, memories: list[Memory], scalars: list[Any], listeners: Any, settings: Settings
) -> Run:
    """Return what the engine needs. The same settings give the same run."""
    random = None if settings.seed is None else np.random.default_rng(settings.seed)
    limit = Limit(settings.step_limit, is_strict=settings.step_limit < STEP_LIMIT)
    return Run(grid, list(memories), scalars, listeners, limit, random)


class Attempt:
    """One run of the whole grid under every check."""

    def __init__(
        self, program: Program, grid: Grid, given: tuple[list[Memory], list[Any]], settings: Settings,
        cohorts: Cohorts | None = None,
    ) -> None:  # fmt: skip
        self.findings = findings = Findings(grid, settings.ignore)
        self.races, self.meter, self.tracer = (
            Races(findings, program),
            Meter(given[0]),
            Tracer(grid, settings.trace_limit),
        )
        checks = [
            Bounds(findings),
            Initialisation(findings, program),
            self.races,
            Barriers(findings),
            Traps(findings),
        ]
        self.run, self.cohorts = (
            new_run(grid, *given, [findings, *checks, self.meter, self.tracer], settings),
            cohorts,
        )
        try:
            self.has_ended = execute(program, self.run, cohorts)
        finally:
            for memory in self.run.memories[len(given[0]) :]:
                memory.forget()


def attempts(
    program: Program, grid: Grid, given: tuple[list[Memory], list[Any]], settings: Settings
) -> tuple[Attempt, Attempt]:
    """Return the run in lockstep, and the run that the arrays now show. If it is refused, they are as they were."""
    changing = {each.allocation for each in given[0] if each.space == "global" and each.allocation.may_change}
    snapshots = [Snapshot(allocation) for allocation in changing]
    try:
        first = last = Attempt(program, grid, given, settings)
        if cohorts := _cohorts(program, first, settings):
            for snapshot in snapshots:
                snapshot.restore()
            last = Attempt(program, grid, given, settings, cohorts)
            first.findings.keep_also(last.findings)
    except (InputError, MemoryError) as error:
        for snapshot in snapshots:
            snapshot.restore()
        if isinstance(error, InputError):
            raise
        raise InputError(
            "checking this launch takes more memory than is free. Simulate smaller arrays."
        ) from None
    return first, last


def _cohorts(program: Program, first: Attempt, settings: Settings) -> Cohorts | None:
    """Lockstep finds a race, but may hide what it can do. Return a split of the threads that shows it, if so."""
    if not (first.has_ended and first.findings.has("race")) or "activemask" in program.features:
        return None
    if settings.seed is None:
        return None if first.races.has_lost_a_write else _interleaved
    threads = prod(first.run.grid.blocks) * first.run.grid.block_size
    count = min(threads, max(FEWEST_COHORTS, ONE_BY_ONE_COST // first.run.cost))
    return lambda order: order * count // len(order)


def _interleaved(order: Indices) -> Indices:
    """Three cohorts, such that some thread goes before its left neighbour, and some before its right."""
    return (1 - order) % 3
