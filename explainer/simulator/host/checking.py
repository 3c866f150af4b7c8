"""Run one launch under all the checks, and gather the results. To add a check, add it to `Checks`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

from explainer.base.report import InputError
from explainer.simulator.checks.barriers import Barriers
from explainer.simulator.checks.bounds import Bounds
from explainer.simulator.checks.collector import Collector, Entry
from explainer.simulator.checks.initialisation import Initialisation
from explainer.simulator.checks.meter import Meter
from explainer.simulator.checks.overlaps import Overlaps
from explainer.simulator.checks.races import Races
from explainer.simulator.checks.stacks import Stacks
from explainer.simulator.checks.trace import Trace, Tracer
from explainer.simulator.checks.traps import Traps
from explainer.simulator.engine.batch import Run
from explainer.simulator.engine.events import Indices, Plugin
from explainer.simulator.engine.execute import Grouping
from explainer.simulator.engine.memory import Memory, Snapshot
from explainer.simulator.findings import NotChecked, SourceFinding
from explainer.simulator.recording import TOO_LARGE, KernelCall, Recording

# With a seed, each thread of a racy launch runs by itself if that takes no more than about this many instructions.
ONE_BY_ONE_COST = 400_000
FEWEST_THREAD_GROUPS = 4
OUT_OF_MEMORY = "checking this launch takes more memory than is free. Simulate smaller arrays."


class Checks:
    """A new set of checks for one run, and the collector that they report to."""

    def __init__(self, call: KernelCall, on_new_entry: Callable[[int], None] | None = None) -> None:
        ignore = call.settings.ignore
        self.collector = collector = Collector(call.grid, ignore, on_new_entry)
        self.races = Races(collector, call.program)
        ignores_races = "race" in ignore and "same-value-race" in ignore
        self.plugins: list[Plugin] = [
            collector,
            Bounds(collector),
            Initialisation(collector, call.program),
            *([] if ignores_races else [self.races]),
            Barriers(collector),
            Traps(collector, call.settings),
        ]
        if len(call.program.dynamic_memories) > 1:
            self.plugins.append(Overlaps(collector, call.program))


class CheckedRun:
    """One run of the whole grid, with the checks, the cost meter and the tracer."""

    def __init__(self, call: KernelCall, memories: list[Memory], more_plugins: Sequence[Plugin]) -> None:
        self.call, self.checks = call, Checks(call)
        self.meter = Meter(call.program, memories)
        self.tracer = Tracer(call.grid, call.settings.trace_limit)
        plugins = [*self.checks.plugins, self.meter, self.tracer, *more_plugins]
        self.run, self.has_finished = call.run(memories, plugins)


class LaunchResult(NamedTuple):
    """What checking a launch gave. `run` and `trace` belong to the run whose output the arrays now hold."""

    findings: tuple[SourceFinding, ...]
    not_checked: tuple[NotChecked, ...]
    meter: Meter
    trace: Trace
    run: Run
    has_finished: bool
    recording: Recording
    snapshots: dict[str, Snapshot]
    """What each array that the kernel may change held before the launch."""


def check_launch(
    call: KernelCall, memories: list[Memory], more_plugins: Sequence[Plugin], progress: Plugin
) -> LaunchResult:
    """Run a launch in lockstep, and again in another order if that shows what a race can do.

    `more_plugins` watch only the first run, and `progress` watches every run.
    If the launch cannot be simulated, raise InputError and leave the arrays as they were.
    """
    recording = Recording(call, memories)
    snapshots = recording.snapshots_by_name()
    try:
        first = last = CheckedRun(call, memories, [*more_plugins, progress])
        if grouping := _grouping_that_shows_a_race(first):
            recording.undo()
            recording.call = call._replace(grouping=grouping)
            last = CheckedRun(recording.call, memories, [progress])
    except InputError:
        recording.undo()
        raise
    except MemoryError:
        recording.undo()
        raise InputError(OUT_OF_MEMORY) from None
    except KeyboardInterrupt as stop:  # The explorer can still replay the launch from its start.
        with suppress(MemoryError):
            recording.keep(0, is_needed=True)
            vars(stop)["recording"] = recording
        raise

    collector = first.checks.collector
    entries = collector.entries()
    later_entries = collector.add_races_of(last.checks.collector)
    recording.first_breakpoint = last.meter.first_breakpoint
    _add_variables(recording, first.call, entries, progress)
    _add_variables(recording, last.call, later_entries, progress)
    try:
        is_needed = bool(entries or later_entries) or recording.first_breakpoint is not None
        recording.keep(last.tracer.total, is_needed)
    except MemoryError:
        recording.discard(TOO_LARGE)
    not_checked = (*collector.not_checked, *_not_checked(last))
    return LaunchResult(
        collector.findings(),
        not_checked,
        first.meter,
        last.tracer.trace(),
        last.run,
        last.has_finished,
        recording,
        snapshots,
    )


def _add_variables(recording: Recording, call: KernelCall, entries: list[Entry], progress: Plugin) -> None:
    if entries:
        stacks = Stacks(call.grid, entries)
        with suppress(InputError, MemoryError):  # The findings still stand without their variables.
            recording.rerun([stacks, *Checks(call, stacks.fill_in).plugins, progress], call)


def _grouping_that_shows_a_race(lockstep: CheckedRun) -> Grouping | None:
    """Lockstep finds every race, but may still give the right output. If so, return an order that would not."""
    program, grid = lockstep.call.program, lockstep.call.grid
    has_race = lockstep.has_finished and lockstep.checks.collector.has("race")
    # What activemask() returns depends on which threads run together, so another order would change right results too.
    if not has_race or "activemask" in program.features:
        return None
    if lockstep.call.settings.seed is None:
        return None if lockstep.checks.races.has_lost_a_write else _interleaved
    threads = prod(grid.blocks) * grid.block_size
    groups = min(threads, max(FEWEST_THREAD_GROUPS, ONE_BY_ONE_COST // lockstep.run.cost))
    return lambda order: order * groups // len(order)


def _interleaved(order: Indices) -> Indices:
    """Return three thread groups, so that some thread runs before its left neighbour and some before its right."""
    return (1 - order) % 3


def _not_checked(last: CheckedRun) -> Iterator[NotChecked]:
    grid, atomic = last.call.grid, last.call.program.deciding_atomic
    if atomic and prod(grid.blocks) * grid.block_size > 1:
        text = (
            f"other orders of the atomic on line {atomic.location.line}: "
            "its result decides what threads do, so they may do something else on a GPU"
        )
        yield NotChecked(text, "atomic-order", location=atomic.location)
    if not last.has_finished:
        yield NotChecked("the rest of the launch, which was stopped", "stopped")
    elif last.run.raised:
        yield NotChecked("the rest of the threads that raised", "raised")
