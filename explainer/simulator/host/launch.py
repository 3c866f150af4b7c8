"""One launch: translate the kernel, check the launch's shape, run it under the checks, and report."""

import linecache
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.checks.barriers import Barriers
from explainer.simulator.checks.bounds import Bounds
from explainer.simulator.checks.findings import KINDS, Findings, Hazard
from explainer.simulator.checks.initialisation import Initialisation
from explainer.simulator.checks.meter import Meter
from explainer.simulator.checks.races import Races
from explainer.simulator.checks.trace import Tracer
from explainer.simulator.engine import execute
from explainer.simulator.engine.batch import MAX_PRINTED_LINES, Run
from explainer.simulator.engine.events import Grid
from explainer.simulator.engine.memory import Memory
from explainer.simulator.engine.scheduler import Stop
from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.program import Program
from explainer.simulator.frontend.refusals import Refused, Unsupported
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host.report import Launch, Settings

MAX_SIMULATED_THREADS = 1 << 26
MAX_BLOCK_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_SHARED_BYTES = 48 * 1024
MAX_LOCAL_BYTES = 512 * 1024
# A racy launch is run again in cohorts if that takes no more than about this many steps, and copies no more bytes.
REPLAY_STEPS = 20_000
REPLAY_BYTES = 1 << 20
FEWEST_COHORTS = 4


class Shape(NamedTuple):
    """What stands between a launch's square brackets."""

    blocks: Any
    threads: Any
    shared_bytes: int = 0


class Outcome(NamedTuple):
    """A launch's report, and the first exception that a thread raised."""

    report: Launch
    raised: BaseException | None = None


def launch(kernel: Any, shape: Shape, given: Sequence[Any], settings: Settings) -> Launch:
    """Return the report of `simulate`. The kernel is translated again if a global that it uses has changed."""
    function = functions.python_function(kernel)
    if function is None:
        raise InputError(f"kernel must be a function, with or without @cuda.jit, not {type(kernel).__name__}")
    grid_of(shape)
    named = arguments.by_name(function, given)
    try:
        kinds = tuple(arguments.type_of(name, value) for name, value in named.items())
        kinds = functions.declared_for(kernel, kinds)
        program = _translated(function, kinds, functions.fingerprint(function))
    except Unsupported as lacking:
        raise lacking.as_input_error() from None
    except Refused as refusal:
        return refused(function.__name__, shape, refusal)
    return run(function.__name__, program, shape, arguments.bind(named, kinds), settings).report


def refused(name: str, shape: Shape | None, refusal: Refused) -> Launch:
    """Return the report of a kernel that numba would not compile."""
    hazard = Hazard("kernel-error", refusal.reason)
    if refusal.where:
        file, function, line = refusal.where
        code = linecache.getline(file, line).split("  #")[0].strip()
        message = f"line {line} of {function}" + f" (`{code}`)" * bool(code) + f": {refusal.reason}"
        hazard = Hazard("kernel-error", message, line, file=file)
    return _not_run(name, shape, hazard)


def run(
    name: str, program: Program, shape: Shape, bound: tuple[Mapping[str, Any], list[Any]], settings: Settings
) -> Outcome:
    """Return the outcome of running a program on what `arguments.bind` gave."""
    grid = grid_of(shape)
    if fault := _fault_of_shape(grid) or _fault_of_resources(program, grid, shape.shared_bytes):
        return Outcome(_not_run(name, shape, Hazard("invalid-launch", fault)))
    threads = prod(grid.blocks) * grid.block_size
    if threads > MAX_SIMULATED_THREADS or prod(grid.blocks) << grid.shift > 2**31:
        raise InputError(
            f"{threads:,} threads are too many to simulate; the limit is {MAX_SIMULATED_THREADS:,}"
        )
    memories = execute.lay_out(program, bound[0], shape.shared_bytes)
    saved = _saved(memories) if _may_replay(program, memories, threads, settings) else None
    attempt = first = _Attempt(program, grid, memories, bound[1], settings)
    if saved is not None and (cohorts := _cohorts(first, threads, settings)):
        for array, copy in saved:
            array[:] = copy
        attempt = _Attempt(program, grid, memories, bound[1], settings, cohorts)
        attempt.findings.keep_also(first.findings)

    print(end="".join(f"{line}\n" for line in attempt.run.printed))
    if attempt.run.unprinted:
        print(f"({attempt.run.unprinted:,} more lines; a launch prints {MAX_PRINTED_LINES:,} at most)")
    not_checked = [*(f"{kind} (ignored)" for kind in settings.ignore), *attempt.findings.not_checked]
    if program.steering and threads > 1:
        line = program.steering.where.line
        not_checked.append(
            f"other orders of the atomic on line {line}, whose result steers threads, so they may differ"
        )
    if attempt.was_stopped or attempt.run.raised:
        not_checked.append(
            "the rest of the launch, which was stopped"
            if attempt.was_stopped
            else "the rest of the threads that raised"
        )
    checked = tuple(kind for kind in KINDS if kind not in settings.ignore)
    findings = attempt.findings.hazards(settings.ignore)
    report = Launch(
        _title(name, shape),
        findings,
        checked,
        tuple(not_checked),
        name,
        attempt.tracer.trace(),
        first.meter.cost(),
    )
    for (
        memory
    ) in memories:  # The trace keeps these for their names and shapes, and must not keep their bytes.
        memory.allocation.renew(np.empty(0, np.uint8))
        memory.starts = None
    return Outcome(report, attempt.run.raised)


def grid_of(shape: Shape) -> Grid:
    """Return a launch's grid, or raise InputError if its sizes are not whole numbers."""
    return Grid(_dimensions("blocks", shape.blocks), _dimensions("threads", shape.threads))


class _Attempt:
    """One run of the whole grid under every check."""

    def __init__(
        self,
        program: Program,
        grid: Grid,
        memories: list[Memory],
        scalars: list[Any],
        settings: Settings,
        cohorts: int = 0,
    ) -> None:
        self.findings = findings = Findings(grid)
        self.meter, self.tracer = Meter(memories), Tracer(grid, settings.trace_limit)
        random = None if settings.seed is None else np.random.default_rng(settings.seed)
        self.run = Run(grid, memories, scalars, (), settings.step_limit, random)
        races = Races(findings, self.run.places, program.features)
        self.run.listeners = (
            findings,
            Bounds(findings),
            Initialisation(findings),
            races,
            Barriers(findings),
            self.meter,
            self.tracer,
        )
        self.was_stopped = False
        try:
            execute.execute(program, self.run, cohorts)
        except Stop:
            self.was_stopped = True


def _may_replay(program: Program, memories: list[Memory], threads: int, settings: Settings) -> bool:
    """Lockstep finds a race, but hides what it can do. So a racy launch is run again, some threads at a time."""
    size = sum(len(memory.allocation.data) for memory in memories if memory.allocation.may_change)
    is_affordable = settings.seed is not None or (threads < REPLAY_STEPS and size <= REPLAY_BYTES)
    return is_affordable and threads > 1 and "activemask" not in program.features


def _cohorts(first: _Attempt, threads: int, settings: Settings) -> int:
    """Return how many cohorts to run a launch again in: one for each thread if that is quick, or 0."""
    if first.was_stopped or not first.findings.has("race"):
        return 0
    affordable = REPLAY_STEPS // first.run.steps
    return (
        threads if affordable >= threads else 0 if settings.seed is None else max(FEWEST_COHORTS, affordable)
    )


def _saved(memories: list[Memory]) -> list[tuple[Any, Any]]:
    changing = {
        memory.allocation for memory in memories if memory.space == "global" and memory.allocation.may_change
    }
    return [
        (array, array.copy()) for each in changing for array in (each.data, each.written) if array is not None
    ]


@lru_cache(maxsize=256)
def _translated(function: Any, kinds: tuple[Any, ...], _fingerprint: Hashable) -> Program:
    return translate(function, kinds)


def _title(name: str, shape: Shape | None) -> str:
    return (
        f"{name}[{shape.blocks}, {shape.threads}] on the simulator" if shape else f"{name} on the simulator"
    )


def _not_run(name: str, shape: Shape | None, hazard: Hazard) -> Launch:
    return Launch(_title(name, shape), (hazard,), (), ("the kernel did not run",), name)


def _dimensions(name: str, value: Any) -> tuple[int, ...]:
    parts = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(parts) <= 3 or not all(isinstance(part, Integral) for part in parts):
        raise InputError(f"{name} must be a whole number, or a tuple of up to three, not {value!r}")
    return tuple(map(int, parts))


def _fault_of_shape(grid: Grid) -> str | None:
    if min(*grid.blocks, *grid.threads) < 1:
        return "a launch needs at least one block and one thread; skip it when there is no work"
    if grid.block_size > MAX_BLOCK_THREADS:
        return f"a block of {grid.block_size:,} threads is over the limit of {MAX_BLOCK_THREADS}"
    for what, shape, limits in (("block", grid.threads, MAX_BLOCK), ("grid", grid.blocks, MAX_GRID)):
        for axis, length, limit in zip("xyz", shape, limits, strict=False):
            if length > limit:
                return f"a {what} of {length:,} along {axis} is over the limit of {limit:,}"
    return None


def _fault_of_resources(program: Program, grid: Grid, shared_bytes: int) -> str | None:
    for space, dynamic, limit in (("shared", shared_bytes, MAX_SHARED_BYTES), ("local", 0, MAX_LOCAL_BYTES)):
        size = dynamic + sum(execute.bytes_of(array) for array in program.declared if array.space == space)
        if size > limit:
            return f"{size:,} bytes of {space} memory is over the limit of {limit:,}"
    threads = prod(grid.blocks) * grid.block_size
    if "grid barrier" in program.features and threads > execute.RESIDENT_THREADS:
        return f"grid.sync() needs all {threads:,} threads running at once; the limit is {execute.RESIDENT_THREADS:,}"
    return None
