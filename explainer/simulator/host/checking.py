"""Run a program under the checks, and again in another order if that shows what a race can do."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from explainer.base.report import InputError
from explainer.base.simulator_options import STEP_LIMIT
from explainer.simulator.checks.barriers import Barriers
from explainer.simulator.checks.bounds import Bounds
from explainer.simulator.checks.collector import Findings
from explainer.simulator.checks.initialisation import Initialisation
from explainer.simulator.checks.meter import Meter
from explainer.simulator.checks.races import Races
from explainer.simulator.checks.stacks import Stacks
from explainer.simulator.checks.trace import Tracer
from explainer.simulator.checks.traps import Traps
from explainer.simulator.engine.batch import Run
from explainer.simulator.engine.events import Grid, Indices, Plugin
from explainer.simulator.engine.execute import Grouping, execute
from explainer.simulator.engine.memory import Memory, Snapshot
from explainer.simulator.engine.progress import Limit
from explainer.simulator.frontend.ir import Program
from explainer.simulator.host.recording import Replay, copied
from explainer.simulator.host.report import Settings

# Under a seed, each thread of a racy launch runs by itself if that costs no more than about this.
ONE_BY_ONE_COST = 400_000
FEWEST_COHORTS = 4


class Job(NamedTuple):
    """All that decides a run but the arrays. Without `cohorts` it is in lockstep."""

    program: Program
    grid: Grid
    scalars: list[Any]
    settings: Settings
    cohorts: Grouping | None = None

    def run(self, memories: list[Memory], plugins: Sequence[Plugin]) -> tuple[Run, bool]:
        """Return the run, and whether it came to its end."""
        seed, turns = self.settings.seed, self.settings.step_limit
        limit, random = (
            Limit(turns, turns < STEP_LIMIT),
            None if seed is None else np.random.default_rng(seed),
        )
        run = Run(self.grid, list(memories), self.scalars, plugins, limit, random)
        try:
            return run, execute(self.program, run, self.cohorts)
        finally:
            for memory in run.memories[len(memories) :]:
                memory.forget()


class Attempt:
    """One run of the whole grid under every check. With `stacks` it is a replay, which measures nothing."""

    def __init__(
        self, job: Job, memories: list[Memory], stacks: Stacks | None = None, also: Sequence[Plugin] = ()
    ) -> None:
        program, grid, _, settings, _ = self.job = job
        self.findings = findings = Findings(grid, settings.ignore, stacks.noticed if stacks else None)
        self.races, self.meter = Races(findings, program), Meter(program, memories)
        self.tracer = Tracer(grid, settings.trace_limit)
        checks = [
            findings,
            Bounds(findings),
            Initialisation(findings, program),
            Barriers(findings),
            Traps(findings, settings.step_limit_as_typed),
        ]
        if not {"race", "same-value-race"} <= set(settings.ignore):
            checks.insert(3, self.races)
        plugins = [stacks, *checks] if stacks else [*checks, self.meter, self.tracer, *also]
        self.run, self.has_ended = job.run(memories, plugins)


def attempts(job: Job, memories: list[Memory], also: Sequence[Plugin]) -> tuple[Attempt, Attempt, Replay]:
    """Return the run in lockstep, the run that the arrays now show, and its replay. If refused, they are unchanged."""
    changing = {each.allocation for each in memories if each.space == "global" and each.allocation.may_change}
    snapshots = [Snapshot(allocation) for allocation in changing]
    try:
        first = last = Attempt(job, memories, also=also)
        if cohorts := _cohorts(job.program, first, job.settings):
            for snapshot in snapshots:
                snapshot.restore()
            last = Attempt(job._replace(cohorts=cohorts), memories)
    except (InputError, MemoryError) as error:
        for snapshot in snapshots:
            snapshot.restore()
        if isinstance(error, InputError):
            raise
        raise InputError(
            "checking this launch takes more memory than is free. Simulate smaller arrays."
        ) from None
    found, later = first.findings.tallies(), first.findings.keep_also(last.findings)
    replay = Replay(grid=job.grid, run=last.job.run, breakpoint=last.meter.first_breakpoint)
    with suppress(InputError, MemoryError):  # The findings stand without their variables.
        for attempt, tallies in ((first, found), (last, [each for each in later if not each.is_waived])):
            if tallies:
                Attempt(attempt.job, copied(memories, snapshots), Stacks(job.grid, tallies))
        is_wanted = bool(found or later) or replay.breakpoint is not None
        replay.keep(memories, snapshots, last.tracer.total, is_wanted)
    return first, last, replay


def _cohorts(program: Program, first: Attempt, settings: Settings) -> Grouping | None:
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
