"""The one way in which a kernel is launched, by `simulate` and by `kernel[blocks, threads](...)` alike."""

import linecache
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import prod
from typing import Any

from explainer.base.report import CheckFailed, InputError
from explainer.base.tracebacks import brief_if_stopped
from explainer.simulator.checks.findings import KINDS
from explainer.simulator.checks.hazards import Hazard
from explainer.simulator.engine.batch import MAX_PRINTED_LINES
from explainer.simulator.engine.execute import lay_out
from explainer.simulator.frontend import arguments, functions
from explainer.simulator.frontend.ir import Program
from explainer.simulator.frontend.refusals import Refused, Unsupported
from explainer.simulator.frontend.translate import translate
from explainer.simulator.host import resources
from explainer.simulator.host.attempts import Attempt, Job, attempts
from explainer.simulator.host.covering import tell_coverage
from explainer.simulator.host.errors import INVALID_VALUE, CudaAPIError, TypingError
from explainer.simulator.host.placing import Placed
from explainer.simulator.host.report import Launch, Settings
from explainer.simulator.host.resources import Shape
from explainer.simulator.host.sessions import Session


@brief_if_stopped()
def launch(
    session: Session, kernel: Any, shape: Shape, given: Sequence[Any], notes: Sequence[str] = ()
) -> Launch:
    """Return a launch's report, which the session hears of too. `notes` are more things that are not checked."""
    if (function := functions.python_function(kernel)) is None:
        raise InputError(f"kernel must be a function, with or without @cuda.jit, not {type(kernel).__name__}")
    name, grid, options = function.__name__, shape.grid(), functions.options_of(kernel)
    refusals: list[Launch] = []
    with refusing(session, kernel, shape, refusals):
        placed = Placed(kernel, given, copies_host_arrays=session.stands_in)
        program = program_of(session, kernel, placed.types)
    if refusals:
        return refusals[0]
    if fault := resources.fault(program, shape, options.get("launch_bounds")):
        report = _not_run(name, shape, Hazard("invalid-launch", fault))
        return session.announce(report, CudaAPIError(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: {fault}"))

    arrays, scalars = arguments.bind(placed.named, placed.types)
    memories = lay_out(program, arrays, shape.shared_bytes)
    try:
        first, last, replay = attempts(Job(program, grid, scalars, session.settings), memories)
    finally:
        for memory in memories:
            memory.forget()
    print(end="".join(f"{line}\n" for line in last.run.printed))
    if last.run.unprinted:
        print(f"({last.run.unprinted:,} more lines; a launch prints {MAX_PRINTED_LINES:,} at most)")
    checked = tuple(kind for kind in KINDS if kind not in session.settings.ignore)
    findings = tuple(tally.hazard() for tally in first.findings.tallies())
    not_checked = (*_not_checked(program, first, last, session.settings), *notes)
    report = Launch(
        _title(name, shape), findings, checked, not_checked, name, last.tracer.trace(), first.meter.cost(),
        lines=first.meter.lines(), replay=replay,
    )  # fmt: skip
    tell_coverage(first.meter.paths, lambda: (program, tuple(map(bool, first.meter.threads))))
    session.announce(report, last.run.raised if options.get("debug") else None)
    if session.stands_in and not last.has_ended:  # The program must not go on with unfinished output.
        raise CheckFailed(repr(report), report)
    placed.copy_back()
    return report


def program_of(session: Session, kernel: Any, types: tuple[Any, ...]) -> Program:
    """Return a kernel's program. Under the stand-in its globals freeze, as they do when numba compiles it."""
    function, is_debugged = functions.python_function(kernel), bool(functions.options_of(kernel).get("debug"))
    if not session.stands_in:
        return _translated(function, types, is_debugged, functions.fingerprint(function))
    frozen: dict[Any, Program] = vars(kernel).setdefault("simulated_programs", {})
    if types not in frozen:
        frozen[types] = translate(function, types, is_debugged)
    return frozen[types]


@contextmanager
def refusing(
    session: Session, kernel: Any, shape: Shape | None = None, refusals: Any = None
) -> Iterator[None]:
    """Report a kernel that numba would not compile. The stand-in raises as numba does; else it joins `refusals`."""
    try:
        yield
    except Unsupported as missing:
        raise missing.as_input_error() from None
    except Refused as refusal:
        hazard = Hazard("kernel-error", refusal.reason)
        if where := refusal.where:
            code = linecache.getline(where.file, where.line).split("  #")[0].strip()
            place = f"line {where.line} of {where.function}" + (f" (`{code}`)" if code else "")
            hazard = Hazard("kernel-error", f"{place}: {refusal.reason}", where.line, file=where.file)
        report = _not_run(functions.python_function(kernel).__name__, shape, hazard)
        session.announce(report, TypingError(hazard.message, highlighting=False))
        refusals.append(report)


@lru_cache(maxsize=256)
def _translated(function: Any, types: tuple[Any, ...], is_debugged: bool, _fingerprint: Hashable) -> Program:
    return translate(function, types, is_debugged)


def _not_checked(program: Program, first: Attempt, last: Attempt, settings: Settings) -> Iterator[str]:
    yield from (f"{kind} (ignored)" for kind in settings.ignore)
    yield from first.findings.not_checked
    if program.steering and prod(first.run.grid.blocks) * first.run.grid.block_size > 1:
        line = program.steering.where.line
        yield f"other orders of the atomic on line {line}, whose result steers threads, so they may differ"
    if not last.has_ended:
        yield "the rest of the launch, which was stopped"
    elif last.run.raised:
        yield "the rest of the threads that raised"


def _title(name: str, shape: Shape | None) -> str:
    return (
        f"{name}[{shape.blocks}, {shape.threads}] on the simulator" if shape else f"{name} on the simulator"
    )


def _not_run(name: str, shape: Shape | None, hazard: Hazard) -> Launch:
    return Launch(_title(name, shape), (hazard,), (), ("the kernel did not run",), name)
